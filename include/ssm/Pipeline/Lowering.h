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

/// What sets one candidate of a variant apart from the others.
struct Recipe {
  bool exactStrides;
  std::string words;
};

/// Registers `ssm-lower`, which is `lowerCandidate` without its retries.
void registerLoweringPipeline();

/// The candidates of the one kernel in `source`. A call runs the first whose
/// assumptions and preferences hold, or failing that the first whose
/// assumptions hold. Errors go to the context's diagnostic handler.
FailureOr<std::vector<Recipe>> listCandidates(ModuleOp source,
                                              const LoweringOptions &options);

/// Lowers one of them to a `plan.func` and the `gpu.module` that it launches.
FailureOr<OwningOpRef<ModuleOp>> lowerCandidate(ModuleOp source,
                                                const LoweringOptions &options,
                                                const Recipe &recipe);

} // namespace mlir::ssm

#endif // SSM_PIPELINE_LOWERING_H
