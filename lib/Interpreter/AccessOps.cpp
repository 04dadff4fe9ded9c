// Evaluates the ops that read or write by position.

#include "Evaluator.h"

using llvm::Error;

namespace mlir::ssm::interpreter {

Error Evaluator::evaluate(ScratchOp op) {
  ArrayRef<StringAttr> axes = op.getType().getAxes();
  if (Error error = requireAxes(op, axes))
    return error;
  // NaN, so that a read of what no launch wrote shows.
  const Array &memory = scratch.emplace_back(arrays.fill(
      getDimensions(axes), std::numeric_limits<double>::quiet_NaN()));
  HostTensor tensor{memory.elements.get(), HostTensor::Type::F64};
  for (Dimension dimension : memory.dimensions) {
    tensor.shape.push_back(dimension.size);
    tensor.strides.push_back(dimension.stride);
  }
  tensors[op] = tensor;
  return Error::success();
}

template <typename Op>
llvm::Expected<Evaluator::Access>
Evaluator::getAccess(Op op, const HostTensor &tensor) {
  Access access{{}, op.getCondition() ? get(op.getCondition()) : Array(true)};
  ArrayRef<StringAttr> axes = op.getBuffer().getType().getAxes();
  for (StringAttr axis : axes) {
    Value index = op.getIndex(axis);
    access.indices.push_back(index ? get(index) : getPositions(getAxis(axis)));
  }

  // The lowering drops the check of an index that is said to be in bounds.
  if (llvm::is_contained(tensor.shape, 0))
    return access;
  for (auto [axis, index, size] :
       llvm::zip(axes, access.indices, tensor.shape)) {
    if (!op.isInBounds(axis))
      continue;
    auto holdsAnywhere = [&](const Array &flags) {
      return bool(
          *arrays.reduce("arith.ori", false, flags, flags.dimensions).elements);
    };
    Array strays = arrays.map("arith.cmpi.uge", {index, Array(size)});
    if (!holdsAnywhere(strays))
      continue;
    strays = arrays.map("arith.andi", {strays, access.condition});
    if (holdsAnywhere(
            arrays.map("arith.andi", {strays, getLivePositions(strays)})))
      return makeError(op, "the index of axis '" + axis.getValue() +
                               "' is marked in_bounds, but is out of bounds");
  }
  return access;
}

Error Evaluator::evaluate(LoadOp op) {
  Array fallback = get(op.getFallback());
  auto tensor = tensors.find(op.getBuffer());
  if (tensor == tensors.end())
    return set(op->getResults(), fallback);
  llvm::Expected<Access> access = getAccess(op, tensor->second);
  if (!access)
    return access.takeError();
  return set(op->getResults(),
             arrays.load({tensor->second, access->indices, access->condition},
                         fallback));
}

Error Evaluator::evaluate(StoreOp op) {
  auto tensor = tensors.find(op.getBuffer());
  if (tensor == tensors.end())
    return Error::success();
  llvm::Expected<Access> access = getAccess(op, tensor->second);
  if (!access)
    return access.takeError();
  Array value = get(op.getValue());
  SmallVector<Array> operands = access->indices;
  operands.append({access->condition, value});
  Array condition =
      arrays.map("arith.andi", {access->condition, getLivePositions(operands)});
  if (!arrays.isExhausted())
    ArrayFactory::store({tensor->second, access->indices, condition}, value);
  return Error::success();
}

Error Evaluator::evaluate(TakeOp op) {
  if (Error error = requireAxes(op, op.getAxisAttr()))
    return error;
  const Axis &axis = getAxis(op.getAxisAttr());
  Array index = get(op.getIndex());
  Array valid = arrays.map(
      "arith.cmpi.ult",
      {index, arrays.map("arith.maxsi", {axis.extent, Array(int64_t{0})})});
  return set(op->getResults(),
             arrays.take(get(op.getValue()), axis.dimension.axis, index, valid,
                         get(op.getFallback())));
}

} // namespace mlir::ssm::interpreter
