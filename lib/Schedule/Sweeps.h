#ifndef SSM_LIB_SCHEDULE_SWEEPS_H
#define SSM_LIB_SCHEDULE_SWEEPS_H

#include "Scaling.h"

namespace mlir::ssm {

/// Loads of what a sweep has saved for a chunk, and of its state at the end.
struct Swept {
  Scaled saved;
  Value last;
};

/// A walk that starts from zero need not save that. It matters where many
/// packed sequences have only one chunk.
bool skipsFirstState(Value init, StringAttr chunks, const AxisTable &table);

/// Builds a launch ahead of that of `op`, which walks the axis for a
/// mimo_chunk's state, or against it for that of a mimo_gradient. `chunks`
/// numbers the chunks of `schedule`. States among the residuals need no launch.
Swept buildSweep(Operation *op, const Schedule &schedule, StringAttr chunks,
                 AxisTable &table);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_SWEEPS_H
