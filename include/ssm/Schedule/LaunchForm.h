// What a pass on launches needs of the passes before it.

#ifndef SSM_SCHEDULE_LAUNCHFORM_H
#define SSM_SCHEDULE_LAUNCHFORM_H

#include "SSM/SSMOps.h"

namespace mlir::ssm {

/// Each is a property of the ops in a launch, and not a record of what has run.
/// So a pass that has nothing to do may be left out.
enum class LaunchForm : uint8_t {
  /// Every launch has a schedule.
  Scheduled,
  ChunksSet,
  SolvesExpanded,
  GradientsExpanded,
  ExtremesSaved,
  /// The walked axis is cut up, if the strategy says so.
  WalkSplit,
  MimoExpanded,
  /// One loop in one direction and one grid serve all ops, and no block reads
  /// what another writes.
  Outlined,
  ScansChunked,
  Fused
};

/// Fails unless `kernel` has been scheduled and its scheduled launches have all
/// of `forms`, and names the pass that `pass` must follow.
LogicalResult requireLaunches(KernelOp kernel, ArrayRef<LaunchForm> forms,
                              StringRef pass);

} // namespace mlir::ssm

#endif // SSM_SCHEDULE_LAUNCHFORM_H
