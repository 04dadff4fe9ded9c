// The states of a carry before each chunk, saved for a walk in the other
// direction.

#ifndef SSM_LIB_SCHEDULE_CHECKPOINTS_H
#define SSM_LIB_SCHEDULE_CHECKPOINTS_H

#include "Rewriting.h"

namespace mlir::ssm {

/// The state whose value before each chunk `input` is, if it is an input of a
/// carry that walks the same chunks the other way. Otherwise null.
BlockArgument matchCheckpoint(OpOperand &input);

/// Whether `carry` is run only for its checkpoints.
bool onlyGivesCheckpoints(CarryOp carry);

/// Whether the checkpoints of `carry` may be rounded as its outputs are.
bool allowsNarrowCheckpoints(CarryOp carry);

/// Whether saving `value` at each step beats a replay of the `state` behind it.
bool isCheaperToSave(Value value, Value state, const AxisTable &table,
                     const AxisAnalysis &analysis);

class Checkpoints {
public:
  explicit Checkpoints(AxisTable &table) : table(table) {}

  /// Loads `state` as it was before the chunk at `start`. The first load makes
  /// its carry save it.
  Value load(FoldingBuilder &builder, BlockArgument state, Value start);
  bool areSavedBy(Operation *carry) const { return counters.contains(carry); }

  /// Makes `carry` load each checkpoint among its inputs.
  void loadInputs(CarryOp carry);

private:
  AxisTable &table;
  /// The axis that numbers each carry's chunks.
  DenseMap<Operation *, StringAttr> counters;
  DenseMap<Value, Scratch> buffers;
};

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_CHECKPOINTS_H
