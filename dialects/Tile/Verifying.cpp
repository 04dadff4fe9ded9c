#include "Tile/Verifying.h"

using namespace mlir;
using namespace mlir::ssm;

ArrayRef<StringAttr> tile::getAxes(Value value) {
  LayoutAttr layout = getLayout(value.getType());
  return layout ? layout.getAxes() : ArrayRef<StringAttr>();
}

SmallVector<StringAttr> tile::getOwnAxes(Value value, Value other) {
  return llvm::filter_to_vector(getAxes(value), [&](StringAttr axis) {
    return !llvm::is_contained(getAxes(other), axis);
  });
}

int64_t tile::getSize(Value value, StringAttr axis) {
  for (auto [index, own] : llvm::enumerate(getAxes(value)))
    if (own == axis)
      return getLayout(value.getType()).getSizes()[index];
  return 1;
}

LogicalResult tile::verifyElement(Operation *op, StringRef role, Value value,
                                  Type element) {
  if (getElementType(value.getType()) == element)
    return success();
  return op->emitOpError("expected the ")
         << role << " to have elements of type " << element;
}

LogicalResult tile::verifyLike(Operation *op, StringRef role, Value value,
                               Value model, Type element) {
  if (!value)
    return success();
  if (getAxes(value) != getAxes(model))
    return op->emitOpError("expected the ")
           << role << " to have the axes [" << getAxes(model) << "]";
  return verifyElement(op, role, value, element);
}

LogicalResult tile::verifyGather(Operation *op, Value source, StringAttr axis,
                                 Value index) {
  Value result = op->getResult(0);
  if (getSize(source, axis) == 1)
    return op->emitOpError("expected the source to have the axis ") << axis;
  for (StringAttr lost : getOwnAxes(source, result))
    if (lost != axis)
      return op->emitOpError("expected the result to have the axis ") << lost;
  return verifyLike(op, "index", index, result,
                    IntegerType::get(op->getContext(), 32));
}

LogicalResult tile::verifySignals(Operation *op, Value signals) {
  if (getAxes(signals).empty() &&
      getElementType(signals.getType()).isInteger(64))
    return success();
  return op->emitOpError("expected signals of one i64 in each slot");
}
