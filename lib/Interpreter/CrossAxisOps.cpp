// Evaluates the ops that combine the positions of an axis.

#include "Evaluator.h"

#include "llvm/Support/SaveAndRestore.h"

using llvm::Error;

namespace mlir::ssm::interpreter {

Dimensions Evaluator::getDimensions(ArrayRef<StringAttr> axes) const {
  Dimensions dimensions;
  for (StringAttr axis : axes)
    dimensions.push_back(getAxis(axis).dimension);
  return dimensions;
}

/// Puts `padding` past the extent of each ragged axis among `axes`.
Array Evaluator::padWith(Scalar padding, Array value,
                         ArrayRef<StringAttr> axes) {
  for (StringAttr name : axes)
    if (const Axis &axis = getAxis(name); axis.isRagged())
      value = arrays.map(
          "arith.select",
          {arrays.map("arith.cmpi.slt", {getPositions(axis), axis.extent}),
           value, Array(padding)});
  return value;
}

Array Evaluator::contract(const Array &lhs, const Array &rhs,
                          ArrayRef<StringAttr> axes) {
  return arrays.contract(padWith(0.0, lhs, axes), padWith(0.0, rhs, axes),
                         getDimensions(axes));
}

Error Evaluator::evaluate(ReduceOp op) {
  SmallVector<StringAttr> axes = getAxisNames(op.getAxes());
  if (Error error = requireAxes(op, axes))
    return error;
  auto fold = [&](StringRef function, double identity) {
    return set(op->getResults(),
               arrays.reduce(function, identity,
                             padWith(identity, get(op.getValue()), axes),
                             getDimensions(axes)));
  };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (op.getKind()) {
  case ReduceKind::Add:
    return fold("arith.addf", 0);
  case ReduceKind::Max:
    return fold("arith.maximumf", -infinity);
  case ReduceKind::Min:
    return fold("arith.minimumf", infinity);
  }
  llvm_unreachable("an unknown kind of reduction");
}

Error Evaluator::evaluate(ContractOp op) {
  SmallVector<StringAttr> axes = getAxisNames(op.getAxes());
  if (Error error = requireAxes(op, axes))
    return error;
  Array sum = contract(get(op.getLhs()), get(op.getRhs()), axes);
  return set(op->getResults(),
             arrays.map("arith.addf", {sum, get(op.getInto())}));
}

/// By substitution: each row that is final leaves those that follow it.
Error Evaluator::evaluate(SolveOp op) {
  if (Error error = requireAxes(op, op.getCrossedAxes()))
    return error;
  const Axis &rows = getAxis(op.getRowsAttr());
  unsigned columns = getAxis(op.getColumnsAttr()).dimension.axis;
  Array matrix = get(op.getMatrix()), solution = get(op.getRhs());
  int64_t size = rows.dimension.size;
  for (int64_t step = 0; step + 1 < size; ++step) {
    int64_t row = op.getReverse() ? size - 1 - step : step;
    Array follows = arrays.map(
        "arith.andi",
        {arrays.map(op.getReverse() ? "arith.cmpi.slt" : "arith.cmpi.sgt",
                    {getPositions(rows), Array(row)}),
         arrays.map("arith.cmpi.slt", {Array(row), rows.extent})});
    Array term =
        arrays.map("arith.mulf", {matrix.at(columns, row),
                                  solution.at(rows.dimension.axis, row)});
    solution = arrays.map(
        "arith.select",
        {follows, arrays.map("arith.subf", {solution, term}), solution});
  }
  return set(op->getResults(), solution);
}

Error Evaluator::evaluate(ScanOp op) {
  if (Error error = requireAxes(op, op.getAxisAttr()))
    return error;
  auto [combiner, isNew] = programs.try_emplace(op);
  if (isNew)
    if (Error error = compileBlock(*op.getBody()).moveInto(combiner->second))
      return error;
  SmallVector<Array> inits = get(op.getInits());
  if (inits.empty())
    for (Attribute identity : op.getIdentity())
      inits.emplace_back(getScalar(identity));

  const Axis &axis = getAxis(op.getAxisAttr());
  SmallVector<Array> results =
      arrays.scan({combiner->second, get(op.getInputs()), inits, axis.dimension,
                   axis.extent, op.getReverse(), op.getExclusive()});
  if (axis.isUnit)
    for (Array &result : results)
      result = result.at(axis.dimension.axis, 0);
  return set(op.getResults(), results);
}

Error Evaluator::evaluate(CarryOp op) {
  if (Error error = requireAxes(op, op.getAxisAttr()))
    return error;
  const Axis walked = getAxis(op.getAxisAttr());
  Dimension whole = walked.dimension;
  Dimension part{axisCount++,
                 op.getFlexible() ? 1 : static_cast<int64_t>(op.getChunk())};
  int64_t chunks = llvm::divideCeilSigned(whole.size, part.size);
  SmallVector<Array> inputs = get(op.getInputs()), states = get(op.getInits());
  SmallVector<SmallVector<Array>> outputs(op.getOutputs().size());

  for (int64_t step = 0; step < chunks; ++step) {
    int64_t start = (op.getReverse() ? chunks - 1 - step : step) * part.size;
    Axis inner{
        {part.axis, std::min(part.size, whole.size - start)},
        arrays.map("arith.minsi",
                   {arrays.map("arith.subi", {walked.extent, Array(start)}),
                    Array(part.size)}),
        part.size == 1};
    llvm::SaveAndRestore outer(scope);
    scope.axes[op.getInnerAttr()] = inner;
    Array active = arrays.map("arith.cmpi.sgt", {inner.extent, Array(false)});
    scope.active = arrays.map("arith.andi", {scope.active, active});

    values[op.getStart()] = Array(start);
    for (auto [argument, input] : llvm::zip(op.getChunkInputs(), inputs))
      values[argument] = inner.isUnit
                             ? input.at(whole.axis, start)
                             : input.slice(whole.axis, start, inner.dimension);
    for (auto [argument, state] : llvm::zip(op.getStates(), states))
      values[argument] = state;
    if (Error error = evaluateBlock(*op.getBody()))
      return error;

    for (auto [pieces, yielded] : llvm::zip(outputs, op.getYieldedOutputs()))
      pieces.push_back(get(yielded));
    for (auto [state, yielded] : llvm::zip(states, op.getNextStates())) {
      Array next = get(yielded);
      if (next.find(part.axis))
        return makeError(op, "a state varies over the carry's fresh axis");
      state = walked.isRagged()
                  ? arrays.map("arith.select", {active, next, state})
                  : next;
    }
  }

  for (auto [result, pieces] : llvm::zip(op.getOutputs(), outputs)) {
    if (op.getReverse())
      std::reverse(pieces.begin(), pieces.end());
    Array output = arrays.concatenate(pieces, part, whole);
    values[result] = walked.isUnit ? output.at(whole.axis, 0) : output;
  }
  return set(op.getFinals(), states);
}

} // namespace mlir::ssm::interpreter
