#include "ssm/Tile/ThreadOrder.h"

using namespace mlir;
using namespace mlir::ssm;

SmallVector<Value> tile::findLiveValues(Operation *point, bool onlyReads) {
  Block *block = point->getBlock();
  SmallVector<Value> live;
  DenseSet<Operation *> fromShared;
  for (Operation &op : llvm::make_range(block->begin(), point->getIterator())) {
    if (isa<ReadOp>(op) ? !isChannel(op.getOperand(0))
                        : llvm::any_of(op.getOperands(), [&](Value operand) {
                            return fromShared.contains(operand.getDefiningOp());
                          }))
      fromShared.insert(&op);
    if (onlyReads && !fromShared.contains(&op))
      continue;
    for (Value result : op.getResults())
      if (llvm::any_of(result.getUsers(), [&](Operation *user) {
            return !block->findAncestorOpInBlock(*user)->isBeforeInBlock(point);
          }))
        live.push_back(result);
  }
  return live;
}

bool tile::sumsSteps(const Space &space, ReduceOp reduce, Coord walked) {
  return space.getRegisters(reduce.getSource()) & walked &
         ~space.getBits(reduce.getResult());
}
