#ifndef SSM_LIB_SCHEDULE_TURNS_H
#define SSM_LIB_SCHEDULE_TURNS_H

#include "Rewriting.h"

namespace mlir::ssm {

/// A value at the two positions along `half`; or a cosine and a sine.
struct Pair {
  Value x, y;
};

/// Builds the rotations of a mimo_chunk that has an angle.
class Turns {
public:
  Turns(FoldingBuilder &builder, MimoChunkOp mimo)
      : b(builder), angles(mimo.getAnglesAttr()), halves(mimo.getHalvesAttr()),
        pairs(mimo.getPairsAttr()) {}

  static Pair multiply(FoldingBuilder &b, Pair pair, Pair rotation,
                       arith::FastMathFlags flags = {});

  /// The halves of a value that is held already.
  Pair split(Value value) const;
  /// The halves of one that is better loaded or computed a half at a time.
  Pair recompute(Value value) const;
  Value join(Pair pair) const;

  /// The cosine and sine of `angle`, for each pair. Angles that are wrapped and
  /// then summed over a chunk are small enough for the instructions.
  Pair getRotation(Value angle) const;
  Pair invert(Pair rotation) const;
  /// Turns a GEMM's operand, which may be done in its type. In f16, it needs
  /// headroom.
  Value turnOperand(Pair operand, Pair rotation) const;
  /// Turns a GEMM's result, in f32.
  Value turn(Value value, Pair rotation) const;
  Value turnState(Value state, Pair rotation) const;
  /// Makes each pair `(x, y)` into `(-y, x)`: the slope of a turn.
  Value turnByRightAngle(Value value) const;
  /// A value over the pairs, as one over the angles.
  Value atAngles(Value value) const;

private:
  Value atPairs(Value value, float fallback) const;

  FoldingBuilder &b;
  StringAttr angles, halves, pairs;
};

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_TURNS_H
