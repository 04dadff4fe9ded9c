// Global and shared memory.

#include "Tile/Verifying.h"

using namespace mlir;
using namespace mlir::ssm::tile;

LogicalResult ViewOp::verify() {
  if (getStrides().size() != getAxes(getResult()).size())
    return emitOpError("expected a stride and two bounds for each axis");
  int64_t run = getSize(getResult(), getContiguousAttr());
  if (getContiguous() && run == 1)
    return emitOpError("expected the contiguous axis to be one of the view's");
  if (!llvm::isPowerOf2_64(getVector()) ||
      getVector() > static_cast<uint64_t>(run))
    return emitOpError("expected a vector that divides the contiguous axis");
  if (getNatural() && !getInPlace())
    return emitOpError("expected a natural view to name its in-place buffer");
  return success();
}

/// Checks `tile`, the op's `role`, against the memory that it comes from or
/// goes to.
static LogicalResult verifyTransfer(Operation *op, StringRef role, Value tile,
                                    Value memory) {
  return verifyLike(op, role, tile, memory, getElementType(memory.getType()));
}

template <typename Op>
static LogicalResult verifyAccess(Op op, StringRef role, Value tile) {
  Builder builder(op.getContext());
  Value view = op.getView();
  return failure(
      failed(verifyTransfer(op, role, tile, view)) ||
      failed(verifyLike(op, "mask", op.getMask(), view, builder.getI1Type())) ||
      failed(verifyLike(op, "offsets", op.getOffsets(), view,
                        builder.getI64Type())));
}

LogicalResult LoadOp::verify() {
  return verifyAccess(*this, "result", getResult());
}

LogicalResult WindowOp::verify() {
  if (getTaps().size() != getSteps().size())
    return emitOpError("expected a step for each tap");
  SmallVector<StringAttr> axes(getAxes(getView()));
  if (!llvm::is_contained(axes, getAxisAttr()))
    return emitOpError("expected to slide along an axis of the view");
  llvm::append_range(axes, getTaps().getAsRange<StringAttr>());
  if (!std::ranges::is_permutation(axes, getAxes(getResult())))
    return emitOpError("expected a result over the view's axes and the taps");
  return verifyElement(*this, "result", getResult(),
                       getElementType(getView().getType()));
}

LogicalResult StoreOp::verify() {
  return verifyAccess(*this, "value", getValue());
}

int64_t AllocOp::getSlotBytes() {
  return llvm::alignTo(llvm::product_of(getType().getLayout().getSizes()) *
                           getElementBytes(getType()),
                       16);
}

LogicalResult AllocOp::verify() {
  if (!getType().getElementType().isIntOrFloat())
    return emitOpError("expected a tile of numbers");
  if (getOffset().value_or(0) % 16)
    return emitOpError("expected an offset that is a multiple of 16");
  LayoutAttr layout = getType().getLayout();
  if (size_t bits = layout.getBases().size();
      bits && bits != llvm::Log2_64(llvm::product_of(layout.getSizes())))
    return emitOpError("expected a basis for each bit of an element's offset");
  return success();
}

LogicalResult WriteOp::verify() {
  return verifyTransfer(*this, "value", getValue(), getBuffer());
}

LogicalResult ReadOp::verify() {
  if (getOperand() && getOperand() != "a" && getOperand() != "b")
    return emitOpError("expected the operand 'a' or 'b'");
  if (!getIndex() != !getAxis())
    return emitOpError("expected an index together with its axis");
  if (!getIndex())
    return verifyTransfer(*this, "result", getResult(), getBuffer());
  return failure(
      failed(verifyGather(*this, getBuffer(), getAxisAttr(), getIndex())) ||
      failed(verifyElement(*this, "result", getResult(),
                           getBuffer().getType().getElementType())));
}

SmallVector<std::pair<Value, MutableOperandRange>> ReadOp::getSharedReads() {
  return {{getBuffer(), getSlotMutable()}};
}

LogicalResult CopyOp::verify() {
  if (getThreads().getAxes() != getAxes(getView()))
    return emitOpError("expected the threads to lie along the view's axes");
  if (getSlot() && getMap())
    return emitOpError("expected a tile.tensor_copy for a slot and a map");
  return verifyTransfer(*this, "buffer", getBuffer(), getView());
}

LogicalResult TensorCopyOp::verify() {
  if (getBuffer().getType().getLayout().getBases().empty())
    return emitOpError("expected a buffer with a layout");
  return failure(
      failed(verifyTransfer(*this, "buffer", getBuffer(), getView())) ||
      failed(verifySignals(*this, getSignals())));
}

LogicalResult TensorStoreOp::verify() {
  if (!getMap() != !getBase())
    return emitOpError("expected a map together with its base");
  return verifyTransfer(*this, "buffer", getBuffer(), getView());
}

SmallVector<std::pair<Value, MutableOperandRange>>
TensorStoreOp::getSharedReads() {
  return {{getBuffer(), getSlotMutable()}};
}
