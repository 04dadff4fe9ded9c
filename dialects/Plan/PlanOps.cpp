#include "Plan/PlanOps.h"

#include "SSM/SSMOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "Plan/PlanDialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "Plan/PlanTypes.cpp.inc"

#define GET_OP_CLASSES
#include "Plan/PlanOps.cpp.inc"

namespace mlir::ssm::plan {

void PlanDialect::initialize() {
  addTypes<TensorMapType>();
  addOperations<
#define GET_OP_LIST
#include "Plan/PlanOps.cpp.inc"
      >();
}

std::optional<unsigned> FuncOp::lookupArgument(StringRef name) {
  for (auto [index, argument] : llvm::enumerate(getSignature()))
    if (cast<ArgumentAttr>(argument).getName() == name)
      return index;
  return std::nullopt;
}

LogicalResult FuncOp::verify() {
  if (!llvm::all_of(getSignature(), llvm::IsaPred<ArgumentAttr>))
    return emitOpError("expects a signature of #ssm.argument attributes");
  if (getSignature().size() != getTypes().size())
    return emitOpError("expects one type for each argument");
  return success();
}

/// The type of the argument that `op` names, or null after an error.
static Type getArgumentType(Operation *op, StringRef name) {
  auto function = op->getParentOfType<FuncOp>();
  if (!function) {
    op->emitOpError("expects to be inside a plan.func");
    return {};
  }
  std::optional<unsigned> index = function.lookupArgument(name);
  if (!index) {
    op->emitOpError("names '") << name << "', which is not an argument";
    return {};
  }
  return cast<TypeAttr>(function.getTypes()[*index]).getValue();
}

static BufferType getBufferType(Operation *op, StringRef name) {
  Type type = getArgumentType(op, name);
  if (type && !isa<BufferType>(type))
    op->emitOpError("expects '") << name << "' to be a buffer";
  return dyn_cast_if_present<BufferType>(type);
}

LogicalResult StrideOp::verify() {
  BufferType type = getBufferType(*this, getBuffer());
  if (!type)
    return failure();
  if (getDimension() >= type.getAxes().size())
    return emitOpError("expects a dimension below ") << type.getAxes().size();
  return success();
}

LogicalResult AddressOp::verify() {
  return success(getBufferType(*this, getBuffer()) != nullptr);
}

LogicalResult ScalarOp::verify() {
  Type type = getArgumentType(*this, getName());
  if (!type)
    return failure();
  if (type != getType())
    return emitOpError("expects the argument's type, ") << type;
  return success();
}

LogicalResult TensorMapOp::verify() {
  size_t rank = getExtents().size();
  if (rank < 1 || rank > 5)
    return emitOpError("expects 1 to 5 extents");
  if (getBox().size() != rank || getStrides().size() != rank - 1)
    return emitOpError("expects a box of rank ")
           << rank << " and " << rank - 1 << " strides";
  if (!llvm::is_contained({1U, 2U, 4U, 8U}, getElementBytes()))
    return emitOpError("expects elements of 1, 2, 4 or 8 bytes");
  if (!llvm::is_contained({0U, 32U, 64U, 128U}, getSwizzle()))
    return emitOpError("expects a swizzle of 0, 32, 64 or 128 bytes");
  if (llvm::any_of(getBox(), [](int64_t n) { return n < 1 || n > 256; }))
    return emitOpError("expects each side of the box to be from 1 to 256");
  uint64_t rowBytes = getBox().front() * getElementBytes();
  if (rowBytes % 16)
    return emitOpError("expects the box's rows to be a multiple of 16 bytes");
  if (getSwizzle() && rowBytes != getSwizzle())
    return emitOpError("expects the box's rows to be as wide as the swizzle");
  return success();
}

} // namespace mlir::ssm::plan
