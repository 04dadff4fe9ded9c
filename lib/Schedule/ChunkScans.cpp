#include "Rewriting.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_CHUNKSCANSPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

static void chunkScan(ScanOp scan, int64_t chunk) {
  FoldingBuilder builder(scan);
  llvm::SmallBitVector live = getLiveMembers(scan);
  SmallVector<Value> inits;
  for (unsigned member : live.set_bits())
    inits.push_back(scan.getInits()[member]);
  CarryOp carry =
      buildCarry(builder, scan.getAxisAttr(), chunk, scan.getReverse(),
                 scan.getInputs(), inits, scan.getInputs().getTypes());

  builder.setInsertionPointToStart(carry.getBody());
  SmallVector<Value> starts = llvm::map_to_vector(
      scan.getIdentity(), [&](Attribute one) { return builder.constant(one); });
  for (auto [state, member] : llvm::zip(carry.getStates(), live.set_bits()))
    starts[member] = state;
  ScanOp inner =
      buildScanLike(builder, scan, carry.getInnerAttr(), carry.getChunkInputs(),
                    starts, scan.getExclusive());
  SmallVector<Value> yielded = inner.getPrefixes();
  for (auto [last, member] : llvm::zip(carry.getFinals(), live.set_bits())) {
    yielded.push_back(inner.getFinals()[member]);
    scan.getFinals()[member].replaceAllUsesWith(last);
  }
  YieldOp::create(builder, yielded);
  scan.getPrefixes().replaceAllUsesWith(carry.getOutputs());
  scan.erase();
}

namespace {
struct ChunkScans : ssm::impl::ChunkScansPassBase<ChunkScans> {
  void runOnOperation() override {
    if (failed(requireLaunches(
            getOperation(),
            {LaunchForm::GradientsExpanded, LaunchForm::WalkSplit},
            getArgument())))
      return signalPassFailure();
    AxisTable table(getOperation());
    auto rewrite = [&](LaunchOp launch, Schedule &schedule) {
      if (schedule.strategy == Strategy::LookBack)
        return success();
      StringAttr walked = table.getWalkedAxis(launch.getBody());
      auto scans = llvm::to_vector(launch.getOps<ScanOp>());
      for (ScanOp scan : scans)
        if (scan.getAxisAttr() == walked)
          chunkScan(scan, schedule.chunk);
      return success();
    };
    if (failed(forEachScheduled(getOperation(), rewrite)))
      signalPassFailure();
  }
};
} // namespace
