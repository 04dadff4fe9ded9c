#include "ssm/Tile/Form.h"
#include "ssm/Tile/Passes.h"
#include "ssm/Tile/ThreadOrder.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_PLACEGEMMWAITSPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

namespace {
class WaitPlacer {
public:
  explicit WaitPlacer(const Launch &launch) : launch(launch) {}
  void run(Block &block);

private:
  Operation *issue(WgmmaOp first);
  size_t countNeeded(Operation *op) const;
  void wait(Operation *point, size_t count);

  const Launch &launch;
  /// For each GEMM, and each op that is put off until it is done: how many of
  /// the block's GEMMs must be. Those that add to each other count as one.
  llvm::MapVector<Operation *, size_t> needs;
  size_t issued = 0, finished = 0;
};
} // namespace

size_t WaitPlacer::countNeeded(Operation *op) const {
  size_t count = 0;
  for (Value operand : op->getOperands())
    count = std::max(count, needs.lookup(operand.getDefiningOp()));
  if (auto release = dyn_cast<ReleaseOp>(op))
    for (Value tile : release.getTiles())
      for (Operation *user : tile.getUsers())
        if (isa<WgmmaOp>(user))
          count = std::max(count, needs.lookup(user));
  return count;
}

/// Waits before `point` until `count` GEMMs are done.
void WaitPlacer::wait(Operation *point, size_t count) {
  if (count <= finished)
    return;
  // What is small, or must be read before a barrier, is computed meanwhile.
  llvm::SetVector<Value> meanwhile;
  if (isa<BarrierOp>(point))
    meanwhile.insert_range(findLiveValues(point, /*onlyReads=*/true));
  for (auto [op, needed] : needs)
    if (needed <= count && isa<WgmmaOp>(op))
      for (Operation *user : op->getUsers())
        if (user->hasTrait<OpTrait::Elementwise>() && needs.contains(user))
          for (Value operand : user->getOperands())
            if (operand.getDefiningOp<BroadcastOp>())
              meanwhile.insert(operand);
  meanwhile.remove_if([&](Value value) {
    return !isTileOrScalar(value.getType()) ||
           needs.contains(value.getDefiningOp());
  });

  OpBuilder builder(point);
  if (!meanwhile.empty())
    EvaluateOp::create(builder, point->getLoc(), meanwhile.getArrayRef());
  WgmmaWaitOp::create(builder, point->getLoc(), issued - count);
  finished = count;
  for (Operation *op : llvm::make_first_range(needs))
    if (!isa<WgmmaOp>(op))
      op->moveBefore(point);
  needs.remove_if([&](const auto &entry) { return entry.second <= count; });
}

/// Whether `mma` can take over the accumulators of `earlier` in flight.
static bool canChain(WgmmaOp earlier, WgmmaOp mma) {
  return mma.getInto() == earlier && earlier->hasOneUse() &&
         mma.getM() == earlier.getM() && mma.getN() == earlier.getN();
}

/// Issues `first` and the independent GEMMs after it behind one fence, and
/// returns the last. The assembler would wait for one GEMM before the next
/// one's registers are written.
Operation *WaitPlacer::issue(WgmmaOp first) {
  wait(first, issued);
  WgmmaOp last = first;
  needs[first] = ++issued;
  for (Operation *op = first->getNextNode();
       op && (isa<WgmmaOp, ReleaseOp>(op) || !launch.isEager(op));
       op = op->getNextNode()) {
    auto mma = dyn_cast<WgmmaOp>(op);
    if (!mma) {
      if (size_t count = countNeeded(op))
        needs[op] = count;
      continue;
    }
    auto waits = llvm::count_if(op->getOperands(), [&](Value operand) {
      return needs.contains(operand.getDefiningOp());
    });
    if (waits > 1 || (waits && !canChain(last, mma)))
      break;
    mma.setJoins(true);
    needs[last = mma] = issued += !waits;
  }
  return last;
}

void WaitPlacer::run(Block &block) {
  for (Operation *op = block.empty() ? nullptr : &block.front(); op;
       op = op->getNextNode()) {
    if (auto mma = dyn_cast<WgmmaOp>(op))
      op = issue(mma);
    else if (holdsBarrier(op) || isa<LoopOp, YieldOp>(op))
      wait(op, issued);
    else if (launch.isEager(op) && !isa<ReleaseOp>(op))
      wait(op, countNeeded(op));
    else if (size_t count = countNeeded(op))
      needs[op] = count;
    // The assembler would wait for a running GEMM at the end of a basic block.
    if (auto evaluate = dyn_cast<EvaluateOp>(op); evaluate && issued > finished)
      evaluate.setSettles(false);
  }
}

LogicalResult tile::placeGemmWaits(const Launch &launch) {
  launch.root->walk([&](Block *block) {
    if (!block->getOps<WgmmaOp>().empty() &&
        block->getOps<WgmmaWaitOp>().empty())
      WaitPlacer(launch).run(*block);
  });
  return success();
}

namespace {
struct PlaceGemmWaits : ssm::impl::PlaceGemmWaitsPassBase<PlaceGemmWaits> {
  void runOnOperation() override {
    if (failed(
            requireForm(getOperation(), getArgument(), Form::Synchronized)) ||
        failed(forEachRole(getOperation(), placeGemmWaits)))
      signalPassFailure();
  }
};
} // namespace
