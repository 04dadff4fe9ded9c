#ifndef SSM_LIB_SCHEDULE_CHUNKTERMS_H
#define SSM_LIB_SCHEDULE_CHUNKTERMS_H

#include "Rewriting.h"

namespace mlir::ssm {

/// Whether the keys need arithmetic between memory and the GEMMs.
bool computesKeys(MimoChunkOp mimo);

/// Whether the GEMMs round their operands to 16 bits.
bool hasNarrowOperands(MimoChunkOp mimo);

/// Refuses a mimo_chunk whose state a block cannot hold.
LogicalResult checkStaticAxes(MimoChunkOp mimo, const AxisTable &table);

SmallVector<StringAttr> joinAxes(ArrayRef<StringAttr> x,
                                 ArrayRef<StringAttr> y);

ScanOp buildSumScan(FoldingBuilder &b, StringAttr axis, Value value,
                    bool reverse);

/// What the formulas for one chunk of a mimo_chunk have in common. A *row* is a
/// step and a rank; a *column* is the same under other names, for the keys.
class ChunkTerms {
public:
  ChunkTerms(FoldingBuilder &builder, MimoChunkOp mimo,
             ArrayRef<StringAttr> rows, ArrayRef<StringAttr> columns,
             Value logDecay, Value weight, Value selfWeight);

  Value atColumn(Value value) const { return rename(value, rows, columns); }
  Value atRow(Value value) const { return rename(value, columns, rows); }
  /// For a value that has no ranks.
  Value atColumnStep(Value value) const {
    return rename(value, rows.front(), columns.front());
  }
  Value atRowStep(Value value) const {
    return rename(value, columns.front(), rows.front());
  }
  Value contract(Value lhs, Value rhs, ArrayRef<StringAttr> axes,
                 Value into = {}) const;
  Value sum(Value value, ArrayRef<StringAttr> axes) const;
  /// The running sums along the steps, in the recurrence's order or against it.
  ScanOp buildRunningSum(Value value, bool backwards) const;

  SmallVector<StringAttr> rows, columns, keys;
  Value log2Decay, weight, selfWeight;
  /// Whether a row's step is after a column's, and whether it is the same.
  Value isAfter, isSame;
  /// The decay from a column's step to a later row's; from the start of the
  /// chunk to a step; from a step to the end; and over the whole chunk.
  Value between, sinceStart, untilEnd, throughout;
  /// The weight of a column in a row.
  Value mask;

private:
  Value rename(Value value, ArrayRef<StringAttr> from,
               ArrayRef<StringAttr> to) const;

  FoldingBuilder &b;
  TypeAttr precision;
  bool reverse;
};

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_CHUNKTERMS_H
