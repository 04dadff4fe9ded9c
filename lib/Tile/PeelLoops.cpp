#include "ssm/Tile/Form.h"
#include "ssm/Tile/Passes.h"
#include "ssm/Tile/ThreadOrder.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_PEELLOOPSPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

static Value stripBroadcasts(Value value) {
  while (auto broadcast = value.getDefiningOp<BroadcastOp>())
    value = broadcast.getSource();
  return value;
}

static void peel(const Space &space, LoopOp loop) {
  // The extents from outside that the body masks tiles by.
  llvm::SmallMapVector<Value, int64_t, 4> sizes;
  for (arith::CmpIOp compare : loop.getOps<arith::CmpIOp>()) {
    Value position = stripBroadcasts(compare.getLhs());
    Value extent = stripBroadcasts(compare.getRhs());
    // The last tile of an axis has the least of its size and what is left.
    auto narrowed = extent.getDefiningOp<arith::TruncIOp>();
    if (position.getDefiningOp<IotaOp>() && !space.getBits(extent) &&
        narrowed && narrowed.getIn().getDefiningOp<arith::MinSIOp>() &&
        extent.getParentBlock() != loop.getBody())
      sizes[extent] =
          static_cast<int64_t>(countPositions(space.getBits(position)));
  }
  if (loop.getChunk() == 1 && sizes.empty())
    return;
  auto builder = OpBuilder::atBlockBegin(loop.getBody());
  PeelOp::create(builder, loop.getLoc(), llvm::to_vector(sizes.keys()),
                 llvm::to_vector(sizes.values()));
}

LogicalResult tile::peelLoops(const Launch &launch) {
  for (LoopOp loop : launch.getBody().getOps<LoopOp>())
    if (launch.schedule.peel && loop.getOps<PeelOp>().empty())
      peel(launch.space, loop);
  return success();
}

namespace {
struct PeelLoops : ssm::impl::PeelLoopsPassBase<PeelLoops> {
  void runOnOperation() override {
    if (failed(
            requireForm(getOperation(), getArgument(), Form::Synchronized)) ||
        failed(forEachRole(getOperation(), peelLoops)))
      signalPassFailure();
  }
};
} // namespace
