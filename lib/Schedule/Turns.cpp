#include "Turns.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Analysis/Rounding.h"
#include "ssm/Frontend/Rewrites.h"

using namespace mlir;
using namespace mlir::ssm;

Pair Turns::multiply(FoldingBuilder &b, Pair pair, Pair rotation,
                     arith::FastMathFlags flags) {
  auto times = [&](Value x, Value y) -> Value {
    return arith::MulFOp::create(b, x, y, flags);
  };
  Value xCos = times(pair.x, rotation.x);
  Value xSin = times(pair.x, rotation.y);
  Value yCos = times(pair.y, rotation.x);
  Value ySin = times(pair.y, rotation.y);
  return {arith::SubFOp::create(b, xCos, ySin, flags),
          arith::AddFOp::create(b, xSin, yCos, flags)};
}

Pair Turns::split(Value value) const {
  return {TakeOp::create(b, value, halves, b.i64(0), Value()),
          TakeOp::create(b, value, halves, b.i64(1), Value())};
}

Pair Turns::recompute(Value value) const {
  return {recomputeAt(b, value, halves, b.i64(0)),
          recomputeAt(b, value, halves, b.i64(1))};
}

Value Turns::join(Pair pair) const {
  return b.select(b.equals(IndexOp::create(b, halves), 0), pair.x, pair.y);
}

Value Turns::atPairs(Value value, float fallback) const {
  if (angles == pairs)
    return value;
  return TakeOp::create(b, value, angles, IndexOp::create(b, pairs),
                        b.f32(fallback));
}

Value Turns::atAngles(Value value) const {
  if (angles == pairs)
    return value;
  return TakeOp::create(b, value, pairs, IndexOp::create(b, angles), Value());
}

Pair Turns::getRotation(Value angle) const {
  constexpr auto instruction = arith::FastMathFlags::afn;
  return {atPairs(math::CosOp::create(b, angle, instruction), 1),
          atPairs(math::SinOp::create(b, angle, instruction), 0)};
}

Pair Turns::invert(Pair rotation) const {
  return {rotation.x, arith::NegFOp::create(b, rotation.y)};
}

Value Turns::turnOperand(Pair operand, Pair rotation) const {
  return join(multiply(b, operand, rotation, staysInF16));
}

Value Turns::turn(Value value, Pair rotation) const {
  return join(multiply(b, split(value), rotation));
}

Value Turns::turnState(Value state, Pair rotation) const {
  // A thread holds whole rows, so this folds away the work on unturned pairs.
  Value isTurned =
      createInBounds(b, b.getLoc(), IndexOp::create(b, pairs), angles);
  return b.select(isTurned, turn(state, rotation), state);
}

Value Turns::turnByRightAngle(Value value) const {
  auto [x, y] = split(value);
  return join({arith::NegFOp::create(b, y), x});
}
