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

/// Builds the load of a state as it was before the chunk at `start`.
using StateLoader =
    function_ref<Value(FoldingBuilder &, BlockArgument state, Value start)>;

/// Makes `carry` load each checkpoint among its inputs.
void loadCheckpoints(CarryOp carry, StateLoader load);

/// Builds a carry that loads the states of `carry` instead of passing them on,
/// so that it can run in either direction. `copies` maps what it uses, and
/// gains its outputs.
CarryOp buildReplay(FoldingBuilder &builder, CarryOp carry, IRMapping &copies,
                    StateLoader load);

/// Declares the axis that numbers the chunks along `axis`.
StringAttr declareChunks(AxisTable &table, StringAttr name, StringAttr axis,
                         int64_t chunk);

/// Replaces `scan` by a carry that scans each chunk.
CarryOp chunkScan(ScanOp scan, int64_t chunk);

/// Builds a copy of a store of each chunk's state, for `state` at `position`
/// along `axis`.
StoreOp storeChunkState(FoldingBuilder &builder, StoreOp store, StringAttr axis,
                        Value position, Value state);

class Checkpoints {
public:
  explicit Checkpoints(AxisTable &table) : table(table) {}

  /// Loads `state` as it was before the chunk at `start`. The first load makes
  /// its carry save it.
  Value load(FoldingBuilder &builder, BlockArgument state, Value start);
  bool areSavedBy(Operation *carry) const { return counters.contains(carry); }

private:
  AxisTable &table;
  /// The axis that numbers each carry's chunks.
  DenseMap<Operation *, StringAttr> counters;
  DenseMap<Value, Scratch> buffers;
};

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_CHECKPOINTS_H
