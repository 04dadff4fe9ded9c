#include "ssm/Tile/Launches.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

static bool dependsOnPositionAlone(Value value, LoopOp loop) {
  if (value.getParentBlock() != loop.getBody())
    return true;
  Operation *op = value.getDefiningOp();
  if (!op)
    return !llvm::is_contained(loop.getStates(), value);
  return (isa<ViewOp>(op) || isa<arith::ArithDialect>(op->getDialect())) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return dependsOnPositionAlone(operand, loop);
         });
}

bool Launch::isStaged(LoadOp load) const {
  auto loop = dyn_cast<LoopOp>(load->getParentOp());
  return loop && schedule.stages > 0 && !load.getMask() && !load.getOffsets() &&
         !getView(load).getInPlace() &&
         dependsOnPositionAlone(load.getView(), loop);
}

LinearLayout Launch::getCoalescedLayout(ViewOp view) const {
  Coord contiguous = space.getBits(view.getContiguousAttr());
  SmallVector<Coord> bases = splitBits(contiguous & ~space.getVectorBits(view));
  bases.append(splitBits(space.getBits(view.getType()) & ~contiguous));
  bases.resize(space.getThreadBits());
  return LinearLayout(bases);
}

SharedUse Launch::getSharedUse(Operation *access) const {
  if (auto copy = dyn_cast<CopyOp>(access))
    return {space.getLinear(copy.getThreads()),
            static_cast<unsigned>(getView(copy).getVector())};
  // A mask is stored one byte at a time.
  Value tile =
      isa<WriteOp>(access) ? access->getOperand(0) : access->getResult(0);
  LinearLayout threads = space.getLinear(tile);
  unsigned maxVector = getElementType(tile.getType()).isInteger(1) ? 1 : ~0U;
  // `stmatrix` has no predicate to leave repeated elements to one thread.
  if (isa<WriteOp>(access))
    return {threads, maxVector, !llvm::is_contained(threads.getBases(), 0)};
  auto read = cast<ReadOp>(access);
  if (read.getIndex())
    return {threads.restrictTo(space.getBits(read.getBuffer()) &
                               ~space.getBits(read.getAxisAttr())),
            1};
  SharedUse use{threads, maxVector, true};
  if (std::optional<StringRef> operand = read.getOperand())
    use.operand =
        operand == "a" ? SharedUse::Operand::A : SharedUse::Operand::B;
  return use;
}

LogicalResult
tile::forEachLaunch(Operation *root,
                    function_ref<LogicalResult(const Launch &)> rewrite) {
  WalkResult result = root->walk([&](LaunchOp op) -> WalkResult {
    FailureOr<Schedule> schedule = Schedule::parse(op.getSchedule(), op);
    if (failed(schedule))
      return failure();
    return rewrite({op, *schedule, Space(op.getSpace(), schedule->warps)});
  });
  return failure(result.wasInterrupted());
}

void tile::eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

ViewOp tile::getView(Operation *op) {
  for (Value operand : op->getOperands())
    if (auto view = operand.getDefiningOp<ViewOp>())
      return view;
  return nullptr;
}
