#include "ssm/Tile/Form.h"
#include "ssm/Tile/Launches.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_PLACEBARRIERSPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

namespace {
/// The ops that have touched memory since the last barrier.
using Pending = llvm::SetVector<Operation *>;

class BarrierPlacer {
public:
  BarrierPlacer(const Space &space, bool onlyChecks)
      : space(space), onlyChecks(onlyChecks) {}
  void run(const Launch &launch);

  /// The first op that was found to need a barrier.
  Operation *unguarded = nullptr;

private:
  Pending visit(Block &block, Pending pending);
  bool conflictInPlace(Operation *earlier, Operation *later) const;
  bool conflict(Operation *earlier, Operation *later) const;

  const Space &space;
  bool onlyChecks;
};
} // namespace

/// Channels have their own signals.
static auto getBuffers(Operation *op) {
  return llvm::make_filter_range(op->getOperands(), [](Value operand) {
    return isa<SharedType>(operand.getType()) && !isChannel(operand);
  });
}

static bool overlap(Value a, Value b) {
  auto startsBeforeEnd = [](Value first, Value second) {
    auto other = second.getDefiningOp<AllocOp>();
    return *first.getDefiningOp<AllocOp>().getOffset() <
           *other.getOffset() + other.getSlots() * other.getSlotBytes();
  };
  return startsBeforeEnd(a, b) && startsBeforeEnd(b, a);
}

bool BarrierPlacer::conflictInPlace(Operation *earlier,
                                    Operation *later) const {
  ViewOp first = getView(earlier);
  ViewOp second = getView(later);
  if (!first || !second || !first.getInPlace() ||
      first.getInPlace() != second.getInPlace() ||
      (isa<LoadOp>(earlier) && isa<LoadOp>(later)))
    return false;
  // Program order is enough where one thread owns an element in both.
  auto getTile = [](Operation *op) {
    return isa<LoadOp>(op) ? Value(op->getResult(0)) : op->getOperand(0);
  };
  return !first.getNatural() || !second.getNatural() ||
         getLayout(getTile(earlier).getType()) !=
             getLayout(getTile(later).getType()) ||
         llvm::is_contained(space.getLinear(getTile(later)).getBases(), 0);
}

/// An asynchronous copy may write from its issue on, and has written once it
/// has been waited for. So a copy counts as the later op, and a wait as the
/// earlier.
bool BarrierPlacer::conflict(Operation *earlier, Operation *later) const {
  if (conflictInPlace(earlier, later))
    return true;
  if (isa<CopyOp, TensorCopyOp, AwaitOp, InitSignalsOp>(earlier) ||
      isa<WaitOp, AwaitOp>(later) ||
      (isa<SharedReadOpInterface>(later) && !isa<WriteOp, WaitOp>(earlier)))
    return false;
  // In a loop, a write takes the slot that its iteration does not read. One
  // before the loop cannot tell which slot the block's previous turn ended on.
  auto write = dyn_cast<WriteOp>(later);
  bool takesOtherSlot =
      write && write.getSlot() &&
      (isa<LoopOp>(write->getParentOp()) || isa<WriteOp>(earlier));
  for (Value a : getBuffers(earlier))
    for (Value b : getBuffers(later))
      if (overlap(a, b) && !(a == b && takesOtherSlot))
        return true;
  return false;
}

Pending BarrierPlacer::visit(Block &block, Pending pending) {
  if (block.empty())
    return pending;
  for (Operation *op = &block.front(); op; op = op->getNextNode()) {
    if (auto loop = dyn_cast<LoopOp>(op)) {
      // The second visit sees what the previous iteration left pending.
      pending.set_union(visit(*loop.getBody(), pending));
      pending.set_union(visit(*loop.getBody(), pending));
      continue;
    }
    auto conflicts = [&](Operation *earlier) { return conflict(earlier, op); };
    if (llvm::any_of(pending, conflicts)) {
      if (!unguarded)
        unguarded = op;
      if (onlyChecks)
        break;
      // Place it ahead of the reads and arithmetic that lead up to a write,
      // whose results would otherwise be held over it. What it conflicts with
      // may be inside a loop.
      Operation *next = op;
      for (Operation *previous = op->getPrevNode();
           previous && !isa<SharedReadOpInterface>(op) &&
           !conflicts(previous) && !holdsBarrier(previous) &&
           !isa<LoopOp>(previous) &&
           (isa<ReadOp>(previous) || isMemoryEffectFree(previous));
           previous = previous->getPrevNode())
        next = previous;
      OpBuilder builder(next);
      op = BarrierOp::create(builder, op->getLoc());
    }
    if (holdsBarrier(op))
      pending.clear();
    if (getView(op) || !getBuffers(op).empty())
      pending.insert(op);
  }
  return pending;
}

void BarrierPlacer::run(const Launch &launch) {
  Pending left = visit(launch.getBody(), {});
  if (auto role = dyn_cast<RoleOp>(launch.root); role && role.getTurns())
    visit(launch.getBody(), left);
}

Operation *tile::findMissingBarrier(const Launch &launch) {
  BarrierPlacer checker(launch.space, /*onlyChecks=*/true);
  checker.run(launch);
  for (RoleOp role : launch.getBody().getOps<RoleOp>())
    checker.run(launch.getRole(role));
  return checker.unguarded;
}

static LogicalResult placeBarriers(const Launch &launch) {
  BarrierPlacer(launch.space, /*onlyChecks=*/false).run(launch);
  return success();
}

namespace {
struct PlaceBarriers : ssm::impl::PlaceBarriersPassBase<PlaceBarriers> {
  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Allocated)))
      return signalPassFailure();
    if (failed(forEachRole(getOperation(), placeBarriers)))
      signalPassFailure();
  }
};
} // namespace
