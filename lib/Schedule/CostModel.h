// Prices a workload under a schedule, on one architecture.

#ifndef SSM_LIB_SCHEDULE_COSTMODEL_H
#define SSM_LIB_SCHEDULE_COSTMODEL_H

#include "SSM/Schedule.h"
#include "Workload.h"
#include "ssm/Schedule/LaunchTime.h"
#include "ssm/Support/Target.h"

namespace mlir::ssm {

/// A block's positions along each of a workload's axes.
SmallVector<int64_t> getTileSizes(const Workload &work,
                                  const Schedule &schedule);

struct Resources {
  /// For each thread: its registers, and the instructions of its code.
  double registers = 0, instructions = 0;
  double sharedBytes = 0;
  /// The registers that the assembler may give a thread.
  double registerLimit = 0;
};

struct LaunchCost {
  Resources resources;
  /// In nanoseconds.
  BlockTimes<double> times;
};

/// `sharedScale` corrects the estimate of shared memory.
LaunchCost estimateCost(const Workload &work, const Schedule &schedule,
                        const Target &target, double sharedScale = 1);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_COSTMODEL_H
