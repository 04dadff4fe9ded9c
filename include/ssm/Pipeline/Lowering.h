#ifndef SSM_PIPELINE_LOWERING_H
#define SSM_PIPELINE_LOWERING_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "ssm/Schedule/Scheduler.h"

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
  /// Schedules that replace the model's for the strategy that each starts with,
  /// unless words are pinned.
  std::vector<std::string> tuned;
  /// Whether to add the candidates that take unaligned rows or any strides.
  bool anyStrides = true;
  /// Whether to give the reason for each schedule, as a remark.
  bool explains = true;
  /// Whether a forward saves residuals, and a backward reads them.
  bool residuals = false;
};

/// Runs a pipeline on a module that is in no other.
using PipelineRunner = function_ref<LogicalResult(OpPassManager &, ModuleOp)>;

/// With a pass manager of its own.
LogicalResult runAlone(OpPassManager &passes, ModuleOp module);

/// The candidates of the one kernel in `source`, in the order in which a call
/// considers them. Errors go to the context's diagnostic handler.
FailureOr<std::vector<Recipe>> listCandidates(ModuleOp source,
                                              const LoweringOptions &options);

/// Lowers one of them to a `plan.func` and the `gpu.module` that it launches.
/// If no schedule fits, that is an error where it `isNeeded`, and otherwise the
/// result is null.
FailureOr<OwningOpRef<ModuleOp>> lowerCandidate(ModuleOp source,
                                                const LoweringOptions &options,
                                                const Recipe &recipe,
                                                bool isNeeded,
                                                PipelineRunner run = runAlone);

/// Registers `ssm-lower`, which does both.
void registerLoweringPipeline();

} // namespace mlir::ssm

#endif // SSM_PIPELINE_LOWERING_H
