// The rules for stores, loads and takes, which invert an index.

#include "Derivation.h"

#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace mlir::ssm;

namespace {
/// An index that is one axis's position, or its negation, plus terms that do
/// not vary over that axis. No two positions then give the same index.
struct Shift {
  StringAttr axis;
  bool negated = false;
  /// Each term, and whether it is subtracted.
  SmallVector<std::pair<Value, bool>> offsets;
};
} // namespace

static std::optional<Shift> matchShift(Value index, StringAttr axis,
                                       const AxisAnalysis &analysis) {
  Shift shift{axis};
  while (Operation *op = index.getDefiningOp()) {
    if (auto position = dyn_cast<IndexOp>(op))
      return position.getAxisAttr() == axis ? std::optional(shift)
                                            : std::nullopt;
    if (!isa<arith::AddIOp, arith::SubIOp>(op))
      break;
    bool onRight = analysis.variesOver(op->getOperand(1), axis);
    if (onRight && analysis.variesOver(op->getOperand(0), axis))
      break;
    bool rightNegated = shift.negated != isa<arith::SubIOp>(op);
    shift.offsets.emplace_back(op->getOperand(onRight ? 0 : 1),
                               onRight ? shift.negated : rightNegated);
    if (onRight)
      shift.negated = rightNegated;
    index = op->getOperand(onRight ? 1 : 0);
  }
  return std::nullopt;
}

/// The position along the shifted axis at which the index is `target`.
static Value createInverse(AdjointBuilder &builder, const Shift &shift,
                           Value target) {
  for (auto [offset, subtracted] : shift.offsets)
    target = subtracted ? Value(arith::AddIOp::create(builder, target, offset))
                        : Value(arith::SubIOp::create(builder, target, offset));
  if (!shift.negated)
    return target;
  return arith::SubIOp::create(
      builder, arith::ConstantIntOp::create(builder, 0, 64), target);
}

/// Whether two of `axes` have a factor in common, which makes a diagonal.
static bool shareFactors(KernelOp kernel, ArrayRef<StringAttr> axes) {
  size_t count = 0;
  for (StringAttr axis : axes)
    count += getLeafAxes(kernel, axis).size();
  return count != getLeafAxes(kernel, axes).size();
}

/// Turns the adjoint of `source[axis = index]` into a term for `source`, whose
/// other positions vary over the `pinned` axes.
void Derivation::undoIndex(Operation *op, Term &term, StringAttr axis,
                           Value index, const AxisSet &pinned,
                           Targets &targets) {
  AxisSet leaves = getLeafAxes(kernel, axis);
  auto isFreeOfAxis = [&](const AxisSet &domain) {
    return llvm::none_of(
        leaves, [&](StringAttr leaf) { return domain.contains(leaf); });
  };
  for (StringAttr shifted : analysis.getAxes(index)) {
    AxisSet domain = term.domain;
    domain.remove(shifted);
    std::optional<Shift> shift = matchShift(index, shifted, analysis);
    if (!shift || pinned.contains(shifted) || !isFreeOfAxis(domain))
      continue;
    domain.set_union(leaves);
    Value inverse =
        createInverse(builder, *shift, IndexOp::create(builder, axis));
    term = {TakeOp::create(builder, term.value, shifted, inverse, Value()),
            domain};
    return;
  }

  // Each element sums over the positions that read it, in a fixed order.
  if (!isFreeOfAxis(term.domain)) {
    targets.emplace_back(axis, getOrCreateTwin(op, axis, ".target"));
    axis = targets.back().second;
    leaves = getLeafAxes(kernel, axis);
  }
  Value isRead = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, index,
                                       IndexOp::create(builder, axis));
  term.value = builder.keepIf(isRead, term.value);
  term.domain.set_union(leaves);
}

/// Sums over the readers' positions along each target, which frees its name.
void Derivation::reachTargets(Term &term, const Targets &targets) {
  AxisSet readers =
      getLeafAxes(kernel, llvm::to_vector(llvm::make_first_range(targets)));
  AxisSet summed = readers;
  summed.remove_if([&](StringAttr a) { return !term.domain.contains(a); });
  if (!summed.empty())
    term.value = ReduceOp::create(
        builder, ReduceKind::Add, term.value,
        getAxesAttr(kernel.getContext(), summed.getArrayRef()));
  for (auto [axis, twin] : targets) {
    term.value = createRename(builder, term.value, twin, axis);
    term.domain.remove(twin);
  }
  term.domain.set_union(readers);
}

LogicalResult Derivation::seed(StoreOp op) {
  Value buffer = op.getBuffer();
  if (isSavedOutput(buffer))
    return success();
  if (op->getParentOp() != kernel)
    return emitError(op.getLoc(),
                     "cannot differentiate a store inside a carry; "
                     "yield the value, and store it outside");
  if (llvm::count_if(buffer.getUsers(), llvm::IsaPred<StoreOp>) > 1)
    return emitError(op.getLoc(), "cannot differentiate an output that has "
                                  "several stores; select the value instead");

  AxisSet domain;
  for (StringAttr axis : op.getBuffer().getType().getAxes())
    if (!op.getIndex(axis))
      domain.set_union(getLeafAxes(kernel, axis));
  // An element that is written twice is unspecified, so none counts as such.
  for (Value index : op.getIndices())
    domain.set_union(analysis.getAxes(index));

  builder.setLoc(op.getLoc());
  give(op.getValue(),
       LoadOp::create(builder, buffer, getAxisNames(op.getIndexed()),
                      op.getIndices(), op.getCondition()),
       domain);
  return success();
}

LogicalResult Derivation::pullBack(LoadOp op, Value adjoint) {
  Location loc = op.getLoc();
  ArrayRef<StringAttr> axes = op.getBuffer().getType().getAxes();
  SmallVector<StringAttr> indexed = getAxisNames(op.getIndexed());
  auto natural = llvm::filter_to_vector(
      axes, [&](StringAttr axis) { return !op.getIndex(axis); });

  if (op.getFallback()) {
    Value isRead =
        createConjunction(builder, loc, op.getCondition(),
                          createIsNotPadding(builder, loc, kernel, natural));
    for (auto [axis, index] : llvm::zip(indexed, op.getIndices()))
      isRead = createConjunction(builder, loc, isRead,
                                 createInBounds(builder, loc, index, axis));
    give(op.getFallback(), builder.keepUnless(isRead, adjoint), getDomain(op));
  }
  if (!active.contains(op.getBuffer()))
    return success();
  if (shareFactors(kernel, axes))
    return emitError(loc,
                     "cannot differentiate a load from a buffer whose axes "
                     "share a factor");

  Term term{builder.keepIf(op.getCondition(), adjoint), getDomain(op)};
  if (op->getParentOp() == kernel)
    giveToBuffer(op, term, op.getIndices());
  else
    loadsInCarry.emplace_back(op, term);
  return success();
}

void Derivation::giveToBuffer(LoadOp op, Term term, ValueRange indices) {
  AxisSet placed = getLeafAxes(
      kernel, llvm::filter_to_vector(
                  op.getBuffer().getType().getAxes(),
                  [&](StringAttr axis) { return !op.getIndex(axis); }));
  Targets targets;
  for (auto [number, axis] : llvm::enumerate(getAxisNames(op.getIndexed()))) {
    AxisSet pinned = placed;
    for (Value later : indices.drop_front(number + 1))
      pinned.set_union(analysis.getAxes(later));
    size_t known = targets.size();
    undoIndex(op, term, axis, indices[number], pinned, targets);
    placed.set_union(getLeafAxes(
        kernel, targets.size() > known ? targets.back().second : axis));
  }
  reachTargets(term, targets);
  give(op.getBuffer(), term.value, term.domain);
}

LogicalResult Derivation::pullBack(TakeOp op, Value adjoint) {
  StringAttr axis = op.getAxisAttr();
  AxisSet domain = getDomain(op);
  Value isRead = createInBounds(builder, op.getLoc(), op.getIndex(), axis);
  if (op.getFallback())
    give(op.getFallback(), builder.keepUnless(isRead, adjoint), domain);
  if (!active.contains(op.getValue()))
    return success();

  AxisSet pinned = getDomain(op.getValue());
  Term term{adjoint, domain};
  Targets targets;
  if (pinned.remove(axis))
    undoIndex(op, term, axis, op.getIndex(), pinned, targets);
  else
    term.value = builder.keepIf(isRead, adjoint);
  reachTargets(term, targets);
  give(op.getValue(), term.value, term.domain);
  return success();
}
