#ifndef SSM_TOOLS_SSM_RUN_GPU_H
#define SSM_TOOLS_SSM_RUN_GPU_H

#include "ssm/Driver/Arguments.h"

namespace mlir::ssm {

struct Outcome {
  /// The outputs and the in-place buffers.
  NamedTensors results;
  /// The name of the schedule that ran.
  std::string schedule;
  /// Whether it was the general candidate's.
  bool general = false;
  /// The cost model's estimate, or 0 if there is none.
  double microseconds = 0;
};

/// The outcome of a call, but for its results.
Outcome explainCall(const ssm_kernel &kernel, ArrayRef<const void *> pointers);

/// Runs the call on the first GPU, and leaves `arguments` as they are.
Outcome runOnGpu(const ssm_kernel &kernel, Arguments &arguments);

struct Timing {
  /// The median over replays, for one call.
  double microseconds = 0;
  /// The size of the call's buffers; one that is in place counts twice.
  size_t bytes = 0;
};

/// Times replays of a CUDA graph whose calls take turns on copies of the
/// arguments, so that the L2 cache does not help.
Timing timeOnGpu(const ssm_kernel &kernel, Arguments &arguments);

} // namespace mlir::ssm

#endif // SSM_TOOLS_SSM_RUN_GPU_H
