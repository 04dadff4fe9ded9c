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
  /// The registers that the assembler may give a thread, and is likely to.
  double registerLimit = 0, givenRegisters = 0;
};

struct LaunchCost {
  Resources resources;
  /// In nanoseconds.
  BlockTimes<double> times;
  /// What a block adds to the launches that outlining will split off, as
  /// nanoseconds of one SM.
  Phases<double> elsewhere;
  /// The nanoseconds in which an iteration's stores leave the SM.
  double storing = 0;
};

/// `sharedScale` corrects the estimate of shared memory.
LaunchCost estimateCost(const Workload &work, const Schedule &schedule,
                        const Target &target, double sharedScale = 1);

struct Estimate {
  double nanoseconds;
  Limits<double> limits;
};

/// The time of `work` on a call with these extents, which stands for its
/// neighbours too. It counts what the strategy will add, unless the launch
/// `isSplit` already.
Estimate estimateTime(const Workload &work, const Schedule &schedule,
                      const LaunchCost &cost, ArrayRef<int64_t> tiles,
                      ArrayRef<double> extents, const Target &target,
                      bool isSplit);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_COSTMODEL_H
