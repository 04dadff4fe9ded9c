#include "ssm/Tile/Form.h"
#include "ssm/Tile/Passes.h"
#include "ssm/Tile/ThreadOrder.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_PLACEEVALUATIONSPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

/// Has all that the ops from `first` to the next barrier consume computed one
/// step of the chunk at a time. One consumer at a time, each step's
/// intermediate values would stay live until the last consumer had had them.
/// Returns the last op that it has dealt with.
static Operation *interleaveSteps(const Launch &launch, Operation *first,
                                  Coord walked, DenseSet<Value> &interleaved) {
  const Space &space = launch.space;
  SmallVector<Value> roots, sums;
  DenseSet<Operation *> blocked;
  SmallVector<Operation *> ready;
  for (Operation *op = first;
       op && !isa<BarrierOp, AwaitOp, WaitOp, YieldOp>(op);
       op = op->getNextNode()) {
    auto isReady = [&](Value value) {
      return !blocked.contains(value.getDefiningOp());
    };
    if (isa<ScanOp>(op) && launch.isEager(op))
      break;
    // A copy keeps its place among the reads of its ring.
    bool moves = isa<CopyOp, TensorCopyOp, CommitOp>(op) || !launch.isEager(op);
    if (!moves || !llvm::all_of(op->getOperands(), isReady))
      blocked.insert(op);
    else
      ready.push_back(op);
    if (auto reduce = dyn_cast<ReduceOp>(op); reduce && isReady(reduce)) {
      if (!sumsSteps(space, reduce, walked)) {
        roots.push_back(reduce);
      } else if (!interleaved.contains(reduce)) {
        sums.push_back(reduce);
        // What uses a sum of the steps must wait for the last of them.
        blocked.insert(op);
      }
    }
    if (isa<StoreOp, WriteOp>(op) && isReady(op->getOperand(0)))
      roots.push_back(op->getOperand(0));
  }
  llvm::erase_if(roots, [&](Value v) { return !(space.getBits(v) & walked); });
  roots.append(sums);
  if (roots.size() < 2)
    return first;
  interleaved.insert_range(sums);
  Operation *last = first;
  for (Operation *op : llvm::drop_begin(ready)) {
    op->moveAfter(last);
    last = op;
  }
  OpBuilder builder(last->getNextNode());
  return InterleaveOp::create(builder, first->getLoc(), roots);
}

static void interleaveSteps(const Launch &launch, LoopOp loop) {
  Coord walked = launch.space.getBits(loop.getAxisAttr());
  if (llvm::none_of(loop.getOps<ScanOp>(), [&](ScanOp scan) {
        return launch.space.getRegisters(scan.getInputs().front()) & walked;
      }))
    return;
  DenseSet<Value> interleaved;
  bool isDone = false;
  for (Operation *op = &loop.getBody()->front(); op->getNextNode();
       op = op->getNextNode()) {
    if (launch.isEager(op))
      isDone &= isa<StoreOp, WriteOp>(op);
    else if (!std::exchange(isDone, true))
      op = interleaveSteps(launch, op, walked, interleaved);
  }
}

/// Ends the lives of GEMMs' results as early as it can.
static void consumeResults(const Launch &launch, Block &block) {
  constexpr uint64_t fewestRegisters = 8;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    // It adds to a large state, and much of the iteration is still to come.
    bool settles = isa<arith::AddFOp>(op) &&
                   llvm::all_of(op.getUsers(), llvm::IsaPred<YieldOp>) &&
                   countPositions(launch.space.getRegisters(op.getResult(0))) >=
                       fewestRegisters &&
                   std::any_of(op.getIterator(), block.end(),
                               llvm::IsaPred<BarrierOp, WgmmaOp>);
    if (!settles && !isa<ReduceOp>(op))
      continue;
    OpBuilder builder(op.getNextNode());
    EvaluateOp::create(builder, op.getLoc(), op.getResult(0), settles);
  }
}

LogicalResult tile::placeEvaluations(const Launch &launch) {
  launch.root->walk([&](Block *block) {
    if (llvm::any_of(*block,
                     llvm::IsaPred<EvaluateOp, InterleaveOp, WgmmaWaitOp>))
      return;
    if (auto loop = dyn_cast<LoopOp>(block->getParentOp()))
      interleaveSteps(launch, loop);
    if (!block->getOps<WgmmaOp>().empty())
      consumeResults(launch, *block);
  });
  return success();
}

namespace {
struct PlaceEvaluations
    : ssm::impl::PlaceEvaluationsPassBase<PlaceEvaluations> {
  void runOnOperation() override {
    if (failed(
            requireForm(getOperation(), getArgument(), Form::Synchronized)) ||
        failed(forEachRole(getOperation(), placeEvaluations)))
      signalPassFailure();
  }
};
} // namespace
