// Ops on values.

#include "SSM/SSMAttrs.h"
#include "Tile/Verifying.h"

using namespace mlir;
using namespace mlir::ssm::tile;

/// Fails unless the result's elements are of the first operand's type.
static LogicalResult verifySameElement(Operation *op) {
  return verifyElement(op, "result", op->getResult(0),
                       getElementType(op->getOperand(0).getType()));
}

LogicalResult IotaOp::verify() {
  if (getAxes(getResult()).size() != 1)
    return emitOpError("expected a result with one axis");
  return verifyElement(*this, "result", getResult(),
                       IntegerType::get(getContext(), 32));
}

LogicalResult BroadcastOp::verify() {
  if (!getLayout(getType()) || !getOwnAxes(getSource(), getResult()).empty())
    return emitOpError("expected the result to have all of the source's axes");
  return verifySameElement(*this);
}

LogicalResult ConvertOp::verify() {
  return verifyLike(*this, "result", getResult(), getSource(),
                    getElementType(getSource().getType()));
}

LogicalResult RenameOp::verify() {
  if (getOwnAxes(getSource(), getResult()).size() != 1 ||
      getOwnAxes(getResult(), getSource()).size() != 1)
    return emitOpError("expected exactly one axis to change its name");
  return verifySameElement(*this);
}

LogicalResult SliceOp::verify() {
  SmallVector<StringAttr> sliced = getOwnAxes(getSource(), getResult());
  if (sliced.size() != 1 || !getOwnAxes(getResult(), getSource()).empty())
    return emitOpError("expected the result to have all axes but one");
  if (getPosition() >= static_cast<uint64_t>(getSize(getSource(), sliced[0])))
    return emitOpError("expected a position along ") << sliced[0];
  return verifySameElement(*this);
}

LogicalResult GatherOp::verify() {
  return failure(
      failed(verifyGather(*this, getSource(), getAxisAttr(), getIndex())) ||
      failed(verifySameElement(*this)));
}

LogicalResult ReduceOp::verify() {
  if (!ssm::symbolizeReduceKind(getKind()))
    return emitOpError("expected the kind 'add', 'max' or 'min'");
  if (!isa<FloatType>(getElementType(getSource().getType())) ||
      !isa<FloatType>(getElementType(getType())))
    return emitOpError("expected floats");
  if (getOwnAxes(getSource(), getResult()).empty())
    return emitOpError("expected an axis that the result lacks");
  // Each warp's part has a position of its own, once there are layouts.
  for (StringAttr axis : getOwnAxes(getResult(), getSource()))
    if (getLayout(getType()).getBases().empty() ||
        getSize(getResult(), axis) != 2)
      return emitOpError("expected the source to have the axis ") << axis;
  return success();
}

static LogicalResult verifyGemmTypes(Operation *op, Value a, Value b) {
  return failure(failed(verifyElement(op, "second operand", b,
                                      getElementType(a.getType()))) ||
                 failed(verifyElement(op, "result", op->getResult(0),
                                      Float32Type::get(op->getContext()))));
}

static LogicalResult verifyGemmAxes(Operation *op, LayoutAttr a, LayoutAttr b) {
  ArrayRef<StringAttr> result = getAxes(op->getResult(0));
  auto getSummed = [&](LayoutAttr operand) {
    return llvm::filter_to_vector(operand.getAxes(), [&](StringAttr axis) {
      return !llvm::is_contained(result, axis);
    });
  };
  if (!a || !b || getSummed(a).empty() || getSummed(a) != getSummed(b))
    return op->emitOpError("expected both operands to have each summed axis");
  for (StringAttr axis : result)
    if (!llvm::is_contained(a.getAxes(), axis) &&
        !llvm::is_contained(b.getAxes(), axis))
      return op->emitOpError("expected an operand to have the axis ") << axis;
  return success();
}

LogicalResult MmaOp::verify() {
  if (!isa<Float16Type, BFloat16Type, Float32Type>(
          getElementType(getA().getType())))
    return emitOpError("expected operands of f16, bf16 or f32");
  return failure(failed(verifyGemmTypes(*this, getA(), getB())) ||
                 failed(verifyGemmAxes(*this, getLayout(getA().getType()),
                                       getLayout(getB().getType()))));
}

LogicalResult WgmmaOp::verify() {
  Type element = getElementType(getA().getType());
  if (!isa<Float16Type, BFloat16Type, Float32Type>(element))
    return emitOpError("expected operands of f16, bf16 or f32");
  bool isShared = isa<SharedType>(getA().getType());
  if (isShared != getALayout().has_value() || (getASlot() && !isShared))
    return emitOpError("expected a layout for 'a' if it is shared, and neither "
                       "a layout nor a slot if it is not");
  if (getM().size() != 6 || getK().size() != (element.isF32() ? 3 : 4) ||
      getN().size() < 3 || getN().size() > 8)
    return emitOpError(
        "expected 6 bits of m, 3 to 8 of n and 4 of k, or 3 for f32");
  return failure(failed(verifyGemmTypes(*this, getA(), getB())) ||
                 failed(verifyGemmAxes(
                     *this, getALayout().value_or(getLayout(getA().getType())),
                     getBLayout())));
}

SmallVector<std::pair<Value, MutableOperandRange>> WgmmaOp::getSharedReads() {
  SmallVector<std::pair<Value, MutableOperandRange>> reads;
  reads.emplace_back(getB(), getBSlotMutable());
  if (getALayout())
    reads.emplace_back(getA(), getASlotMutable());
  return reads;
}

/// Checks the tuples of a scan or a look-back against its combiner.
template <typename Op>
static LogicalResult verifyTuples(Op op) {
  auto tuple = llvm::map_to_vector(op.getInputs().getTypes(), getElementType);
  auto isNumberOf = [](Attribute element, Type type) {
    return isa<IntegerAttr, FloatAttr>(element) &&
           cast<TypedAttr>(element).getType() == type;
  };
  if (tuple.empty() || op.getInits().size() != tuple.size() ||
      !llvm::all_of_zip(op.getIdentity(), tuple, isNumberOf))
    return op.emitOpError(
        "expected an init and an identity for each of one or more inputs");
  for (auto [input, init, element] :
       llvm::zip(op.getInputs(), op.getInits(), tuple))
    if (failed(verifyLike(op, "inputs", input, op.getInputs()[0], element)) ||
        failed(verifyLike(op, "inits", init, op.getInits()[0], element)))
      return failure();

  Block &combiner = *op.getBody();
  if (!llvm::equal(combiner.getArgumentTypes(),
                   llvm::concat<Type>(tuple, tuple)) ||
      combiner.empty() || !isa<YieldOp>(combiner.back()) ||
      !llvm::equal(combiner.back().getOperandTypes(), tuple))
    return op.emitOpError("expected a combiner from two tuples to one of ")
           << tuple;
  return success();
}

LogicalResult ScanOp::verify() {
  if (failed(verifyTuples(*this)))
    return failure();
  if (!llvm::equal(getOwnAxes(getInputs()[0], getInits()[0]),
                   ArrayRef<StringAttr>{getAxisAttr()}) ||
      !getOwnAxes(getInits()[0], getInputs()[0]).empty())
    return emitOpError("expected the inputs to have the inits' axes and ")
           << getAxisAttr();
  if (!llvm::equal(getResultTypes(),
                   getOperands().drop_back(getScratch().size()).getTypes()))
    return emitOpError("expected results like the inputs and then the inits");
  if (holdsBarrier() && getScratch().size() != getInputs().size())
    return emitOpError("expected a scratch tile for each input, or none");
  return success();
}

bool ScanOp::holdsBarrier() { return !getScratch().empty(); }

LogicalResult LookBackOp::verify() {
  if (failed(verifyTuples(*this)))
    return failure();
  if (!llvm::equal(getInputs().getTypes(), getResultTypes()) ||
      !llvm::equal(getInits().getTypes(), getResultTypes()))
    return emitOpError("expected inputs, inits and results of the same types");
  // A record has four bytes beside each flag.
  for (Value input : getInputs())
    if (failed(verifyElement(*this, "inputs", input,
                             Float32Type::get(getContext()))))
      return failure();
  return success();
}
