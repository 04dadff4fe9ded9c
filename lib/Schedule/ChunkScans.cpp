#include "Checkpoints.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"

#include <numeric>

namespace mlir::ssm {
#define GEN_PASS_DEF_CHUNKSCANSPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

/// Moves a store of `member` at every few steps into the carry. Its first index
/// is the position over that interval.
static void storeStates(FoldingBuilder &b, StoreOp store, CarryOp carry,
                        ScanOp inner, unsigned member) {
  auto chunk = static_cast<int64_t>(carry.getChunk());
  int64_t interval = *getConstantIntValue(
      store.getIndices().front().getDefiningOp()->getOperand(1));
  for (int64_t step = 0; step < chunk; step += std::gcd(chunk, interval)) {
    Value state = inner.getInits()[member];
    // A take would send all steps through shared memory. This sum folds away
    // where a thread has them all.
    if (step) {
      StringAttr steps = carry.getInnerAttr();
      Value isDue =
          b.equals(IndexOp::create(b, steps), step - !inner.getExclusive());
      state = ReduceOp::create(
          b, ReduceKind::Add,
          b.select(isDue, inner.getPrefixes()[member], b.f32(-0.0F)),
          getAxesAttr(b.getContext(), steps));
    }
    Value position = b.add(carry.getStart(), b.i64(step));
    StoreOp copy =
        storeChunkState(b, store, carry.getAxisAttr(), position, state);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(copy);
    Value condition = chunk % interval ? copy.getCondition() : Value();
    if (step)
      condition = createConjunction(
          b, b.getLoc(), condition,
          createInBounds(b, b.getLoc(), position, carry.getAxisAttr()));
    copy.getConditionMutable().clear();
    if (condition)
      copy.getConditionMutable().assign(condition);
  }
  store.erase();
}

CarryOp ssm::chunkScan(ScanOp scan, int64_t chunk) {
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
    for (Operation *user : llvm::to_vector(scan.getFinals()[member].getUsers()))
      if (auto store = dyn_cast<StoreOp>(user); store && store.getEachChunk())
        storeStates(builder, store, carry, inner, member);
    scan.getFinals()[member].replaceAllUsesWith(last);
  }
  YieldOp::create(builder, yielded);
  scan.getPrefixes().replaceAllUsesWith(carry.getOutputs());
  scan.erase();
  return carry;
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
