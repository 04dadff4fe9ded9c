// Ways for a block to work out which packed sequence is its own. What they
// build runs before the block has a position along the sequences.

#ifndef SSM_LIB_SCHEDULE_FINDSEQUENCE_H
#define SSM_LIB_SCHEDULE_FINDSEQUENCE_H

#include "Rewriting.h"

namespace mlir::ssm {

using Positions = llvm::SmallMapVector<StringAttr, Value, 2>;

/// Computes `value`, which is part of an axis's extent, at other `positions`.
Value buildAt(FoldingBuilder &b, Value value, const Positions &positions,
              const AxisTable &table);

/// The last sequence that starts at or before `slot` of a packed axis. Whatever
/// the bounds hold, it is one of the sequences. `isNeeded` is from outside the
/// launch; where it is false, nothing is searched.
Value searchSequence(FoldingBuilder &b, const Packing &packing, Value slot,
                     Value isNeeded, AxisTable &table);

/// The sequence that starts in that `place`, if the longer of neighbours go
/// first. `length` is the extent of the axis that a block walks.
Value rankSequence(FoldingBuilder &b, const Packing &packing, Value place,
                   Value length, AxisTable &table);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_FINDSEQUENCE_H
