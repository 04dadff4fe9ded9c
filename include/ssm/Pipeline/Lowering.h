#ifndef SSM_PIPELINE_LOWERING_H
#define SSM_PIPELINE_LOWERING_H

#include "mlir/IR/BuiltinOps.h"
#include "ssm/Support/Target.h"

#include <string>
#include <vector>

namespace mlir::ssm {

struct LoweringOptions {
  /// The variant, as the `name=value` words of `ssm-specialize`.
  std::vector<std::string> bindings;
  Target target;
  /// Lower the kernel's derivative in its place.
  bool backward = false;
  /// Words that pin the schedule or a part of it. With none, the compiler
  /// builds each schedule that some run-time shape would want.
  std::vector<std::string> schedule;
  /// Schedules that replace the heuristic's for the strategy that each starts
  /// with, unless words are pinned.
  std::vector<std::string> tuned;
  /// Whether to add the candidate that takes any strides.
  bool anyStrides = true;
};

/// Registers `ssm-lower`, which makes one candidate of `lowerKernel`.
void registerLoweringPipeline();

/// Lowers the one kernel in `source` to per-thread code, once for each
/// candidate. A result holds a `plan.func` and the `gpu.module` that it
/// launches. A call runs the first candidate whose assumptions and preferences
/// hold, or failing that the first whose assumptions hold. Errors go to the
/// context's diagnostic handler.
FailureOr<std::vector<OwningOpRef<ModuleOp>>>
lowerKernel(ModuleOp source, const LoweringOptions &options);

} // namespace mlir::ssm

#endif // SSM_PIPELINE_LOWERING_H
