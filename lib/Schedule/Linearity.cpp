#include "Linearity.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

void Linearity::addTerms(MutableArrayRef<OpOperand> terms) {
  for (OpOperand &term : terms)
    if (!contains(term.get()) && !matchPattern(term.get(), m_AnyZeroFloat()))
      offsets.insert(&term);
}

/// The first two operands are factors, and any other is added to the product.
bool Linearity::visitProduct(Operation *op, bool isSeed) {
  int factors =
      contains(op->getOperand(0)) + contains(op->getOperand(1)) + isSeed;
  if (!factors)
    offsets.insert(&op->getOpOperand(0));
  addTerms(op->getOpOperands().drop_front(2));
  return factors <= 1;
}

/// The combiner must be linear in the members that the seeds reach.
bool Linearity::visitScan(ScanOp scan) {
  size_t width = scan.getInputs().size();
  llvm::SmallBitVector members(width);
  for (OpOperand &use : scan->getOpOperands())
    if (contains(use.get()))
      members.set(use.getOperandNumber() % width);
  Block *combiner = scan.getBody();
  for (size_t known = 0; std::exchange(known, members.count()) != known;) {
    SmallVector<Value> arguments;
    for (BlockArgument argument : combiner->getArguments())
      if (members[argument.getArgNumber() % width])
        arguments.push_back(argument);
    Linearity inside(arguments);
    if (!llvm::all_of(combiner->without_terminator(),
                      [&](Operation &op) { return inside.visit(&op); }))
      return false;
    for (OpOperand &yielded : combiner->getTerminator()->getOpOperands())
      if (inside.contains(yielded.get()))
        members.set(yielded.getOperandNumber());
      else if (members[yielded.getOperandNumber()])
        return false;
    if (members.count() == known && !inside.offsets.empty())
      return false;
  }
  for (OpOperand &use : scan->getOpOperands())
    if (members[use.getOperandNumber() % width])
      addTerms(use);
  for (OpResult result : scan.getResults())
    if (members[result.getResultNumber() % width])
      reached.insert(result);
  return llvm::all_of(members.set_bits(), [&](unsigned member) {
    return matchPattern(scan.getIdentity()[member], m_AnyZeroFloat());
  });
}

bool Linearity::visit(Operation *op) {
  auto isReached = [&](Value value) { return contains(value); };
  bool isSeed = op->getNumResults() == 1 && seeds.contains(op->getResult(0));
  if (!isSeed && llvm::none_of(op->getOperands(), isReached))
    return true;
  if (auto scan = dyn_cast<ScanOp>(op))
    return visitScan(scan);
  reached.insert_range(op->getResults());
  MutableArrayRef<OpOperand> operands = op->getOpOperands();
  return TypeSwitch<Operation *, bool>(op)
      .Case<arith::AddFOp, arith::SubFOp, arith::NegFOp>([&](auto) {
        addTerms(operands);
        return true;
      })
      .Case([&](arith::SelectOp) {
        addTerms(operands.drop_front());
        return true;
      })
      .Case([&](TakeOp) {
        addTerms(operands.front());
        addTerms(operands.drop_front(2));
        return true;
      })
      .Case<arith::MulFOp, math::FmaOp, ContractOp>(
          [&](auto) { return visitProduct(op, isSeed); })
      .Case([&](arith::DivFOp divide) { return !contains(divide.getRhs()); })
      .Case([&](SolveOp solve) { return !contains(solve.getMatrix()); })
      .Case([&](ReduceOp reduce) {
        return reduce.getKind() == ReduceKind::Add &&
               isSeed != contains(reduce.getValue());
      })
      .Default(false);
}

std::optional<Linearity>
Linearity::trace(CarryOp carry, ArrayRef<Operation *> ops, ValueRange seeds) {
  Linearity found(seeds);
  MutableArrayRef<OpOperand> next =
      carry.getBody()->getTerminator()->getOpOperands().take_back(
          carry.getInits().size());
  for (bool grew = true; std::exchange(grew, false);) {
    found.offsets.clear();
    if (!llvm::all_of(ops, [&](Operation *op) { return found.visit(op); }))
      return std::nullopt;
    for (auto [state, yielded] : llvm::zip(carry.getStates(), next)) {
      if (found.contains(yielded.get()))
        grew |= found.reached.insert(state).second;
      else if (found.contains(state))
        found.addTerms(yielded);
    }
  }
  return found;
}

SmallVector<Operation *> ssm::getStateCone(CarryOp carry) {
  SmallVector<Operation *> roots;
  for (Value next : carry.getNextStates())
    if (Operation *op = next.getDefiningOp(); op && op->getParentOp() == carry)
      roots.push_back(op);
  return getCone(carry.getBody(), roots);
}

AxisSet ssm::findMixedAxes(CarryOp carry, const AxisAnalysis &analysis) {
  AxisSet own, mixed;
  DenseSet<Value> dependent;
  for (Value state : carry.getStates()) {
    own.set_union(analysis.getAxes(state));
    dependent.insert(state);
  }
  for (Operation *op : getStateCone(carry)) {
    auto depends = [&](Value value) { return dependent.contains(value); };
    if (llvm::none_of(op->getOperands(), depends))
      continue;
    dependent.insert_range(op->getResults());
    // What a contraction only adds to its sum stays where it is.
    if (isa<ContractOp>(op) &&
        llvm::none_of(op->getOperands().take_front(2), depends))
      continue;
    for (StringAttr axis : getCombinedAxes(op))
      if (own.contains(axis))
        mixed.insert(axis);
  }
  return mixed;
}

bool ssm::isAffine(CarryOp carry) {
  return llvm::all_of(carry.getInits().getTypes(), llvm::IsaPred<FloatType>) &&
         Linearity::trace(carry, getStateCone(carry), carry.getStates());
}

std::optional<Linearity> ssm::traceShares(CarryOp carry, StringAttr axis,
                                          const AxisAnalysis &analysis) {
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(carry.getBody()->without_terminator()));
  SmallVector<Value> sums;
  for (Operation *op : ops) {
    if (!llvm::is_contained(getCombinedAxes(op), axis))
      continue;
    if (!isa<SumOpInterface>(op))
      return std::nullopt;
    sums.push_back(op->getResult(0));
  }
  std::optional<Linearity> shares = Linearity::trace(carry, ops, sums);
  // A position of the axis would need every block's share.
  for (Operation *op : ops)
    for (Value result : op->getResults())
      if (shares && shares->contains(result) &&
          analysis.variesOver(result, axis))
        return std::nullopt;
  return shares;
}
