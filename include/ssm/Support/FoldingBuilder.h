#ifndef SSM_SUPPORT_FOLDINGBUILDER_H
#define SSM_SUPPORT_FOLDINGBUILDER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace mlir::ssm {

/// Builds scalar arithmetic, folded where possible. Integers are signed.
class FoldingBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Predicate = arith::CmpIPredicate;

  /// Inserts before `op`, at its location.
  explicit FoldingBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Value constant(Attribute value) {
    return arith::ConstantOp::create(*this, cast<TypedAttr>(value));
  }
  Value integer(int64_t value, Type type) {
    return constant(getIntegerAttr(type, value));
  }
  Value i1(bool value) { return constant(getBoolAttr(value)); }
  Value i32(int64_t value) { return integer(value, getI32Type()); }
  Value i64(int64_t value) { return integer(value, getI64Type()); }
  Value f32(float value) { return constant(getF32FloatAttr(value)); }
  Value zero(Type type) { return constant(getZeroAttr(type)); }

  Value add(Value a, Value b) { return createOrFold<arith::AddIOp>(a, b); }
  Value sub(Value a, Value b) { return createOrFold<arith::SubIOp>(a, b); }
  Value mul(Value a, Value b) { return createOrFold<arith::MulIOp>(a, b); }
  Value rem(Value a, Value b) { return createOrFold<arith::RemSIOp>(a, b); }
  Value min(Value a, Value b) { return createOrFold<arith::MinSIOp>(a, b); }
  Value max(Value a, Value b) { return createOrFold<arith::MaxSIOp>(a, b); }
  Value ceilDiv(Value a, Value b) {
    return createOrFold<arith::CeilDivSIOp>(a, b);
  }
  Value bitAnd(Value a, Value b) { return createOrFold<arith::AndIOp>(a, b); }
  Value bitOr(Value a, Value b) { return createOrFold<arith::OrIOp>(a, b); }
  Value bitXor(Value a, Value b) { return createOrFold<arith::XOrIOp>(a, b); }
  Value compare(Predicate predicate, Value a, Value b) {
    return createOrFold<arith::CmpIOp>(predicate, a, b);
  }
  Value equals(Value a, int64_t b) {
    return compare(Predicate::eq, a, integer(b, a.getType()));
  }
  Value select(Value condition, Value a, Value b) {
    return createOrFold<arith::SelectOp>(condition, a, b);
  }
  /// Narrows an integer, or widens one that is not negative.
  Value resize(Value value, unsigned width) {
    unsigned from = value.getType().getIntOrFloatBitWidth();
    if (from == width)
      return value;
    Type type = getIntegerType(width);
    return from < width ? createOrFold<arith::ExtUIOp>(type, value)
                        : createOrFold<arith::TruncIOp>(type, value);
  }

  Value addF(Value a, Value b) { return createOrFold<arith::AddFOp>(a, b); }
  Value subF(Value a, Value b) { return createOrFold<arith::SubFOp>(a, b); }
  Value mulF(Value a, Value b) { return createOrFold<arith::MulFOp>(a, b); }
};

} // namespace mlir::ssm

#endif // SSM_SUPPORT_FOLDINGBUILDER_H
