// Keeps the operands of a mimo_chunk's f16 GEMMs within the range of f16.
//
// States, scores and weighted values may be far larger or smaller than the
// inputs and outputs are. Each tile of them is divided by a power of two on its
// way into a GEMM, which changes none of its digits. The power comes from a
// bound: the largest q, k and v cost much less to find than the largest of each
// result, and f16 has 29 binades to spare.
//
// With any other precision, sizes and exponents are null and no op is added.

#ifndef SSM_LIB_SCHEDULE_SCALING_H
#define SSM_LIB_SCHEDULE_SCALING_H

#include "ChunkTerms.h"

namespace mlir::ssm {

/// Stands for `value * 2^exponent`. A null exponent is 0.
struct Scaled {
  Value value, exponent;
  /// A bound on the magnitude of what it stands for, where one is needed.
  Value size;
};

/// Bounds on the weights of a chunk.
struct WeightSizes {
  /// On each element of the mask, and on the sum of the weights at the end.
  Value mask, kept;
};

class Scaling {
public:
  Scaling(FoldingBuilder &builder, MimoChunkOp mimo);

  bool isNeeded() const { return isF16; }

  Value add(Value x, Value y) const;
  Value subtract(Value x, Value y) const;
  /// `value * 2^exponent`.
  Value apply(Value value, Value exponent) const;

  /// The exponent that leaves `source`, a query or a key, room to be turned.
  Value getHeadroom(Value source) const;
  /// `value / 2^headroom`, applied to the smallest factors of its terms.
  Value makeRoom(Value value, Value headroom) const;

  /// Whether the blocks of several heads would each measure the same queries
  /// and keys.
  bool sharesKeys(const AxisTable &table) const;
  /// The size of a query or a key at each step, from an earlier launch.
  Value saveSize(Value source, AxisTable &table) const;
  /// A query or a key that has its headroom, with its size in the chunk.
  Scaled measureKeys(Value value, Value headroom, const ChunkTerms &terms,
                     Value savedSize = {}) const;
  /// A value over the rows and the value axes, as a GEMM's operand. `source` is
  /// the same outside the chunk.
  Scaled fitValues(Value value, Value source, const ChunkTerms &terms) const;
  WeightSizes measureWeights(const ChunkTerms &terms) const;
  /// The contraction of `x` and `y`.
  Scaled multiply(Scaled x, Scaled y, ArrayRef<StringAttr> axes,
                  const ChunkTerms &terms) const;
  /// `scores` times the mask, as a GEMM's operand.
  Scaled fitScores(Scaled scores, WeightSizes weights,
                   const ChunkTerms &terms) const;

  /// The state that a walk starts from.
  Scaled fitState(Value init) const;
  /// The exponent and the size of the state after a chunk.
  Scaled boundNextState(Scaled state, Scaled k, Scaled v, WeightSizes weights,
                        const ChunkTerms &terms) const;
  /// What takes `state` through the chunk's decay and to the exponent of
  /// `next`.
  Value getDecay(Scaled state, Scaled next, const ChunkTerms &terms) const;

private:
  Value findLargest(Value value, ArrayRef<StringAttr> axes,
                    arith::FastMathFlags flags = {}) const;
  Value timesCount(Value value, ArrayRef<StringAttr> axes) const;
  Value chooseExponent(Value size, float lowest) const;
  Scaled fit(Scaled x, float lowest) const;

  FoldingBuilder &b;
  MimoChunkOp mimo;
  SmallVector<StringAttr> values;
  bool isF16;
};

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_SCALING_H
