// From a source kernel to the core form of one of its variants.
//
// A variant is a list of `name=value` words, of which a later one overrides an
// earlier. Errors go to the context's diagnostic handler.

#ifndef SSM_FRONTEND_FRONTEND_H
#define SSM_FRONTEND_FRONTEND_H

#include "SSM/SSMOps.h"

#include <string>
#include <vector>

namespace mlir::ssm {

/// The kernel of a module, which must hold exactly one.
FailureOr<KernelOp> getOnlyKernel(ModuleOp module);

/// Inlines and checks `module`. Its kernel is left with the signature and the
/// axis declarations of every variant: of its derivative if `backward`, and
/// then the rest of the body means nothing.
LogicalResult prepareSignature(ModuleOp module, bool backward);

/// Rewrites `module` into the core form, which docs/language.md describes: of
/// the kernel's derivative if `backward`, and relying on the variant's strides
/// if `exactStrides`.
LogicalResult prepareKernel(ModuleOp module, ArrayRef<std::string> bindings,
                            bool backward, bool exactStrides);

/// A tensor that a call would pass.
struct ExampleTensor {
  std::string name;
  /// "f32", "f16", "bf16", "i32" or "i64".
  std::string type;
  std::vector<int64_t> sizes;
  /// In elements. Empty means dense, with the last axis contiguous.
  std::vector<int64_t> strides;
};

/// The words that bind the variant of `source` which takes `tensors`. Every
/// required input must be among them; outputs may be. Append the options.
FailureOr<std::vector<std::string>>
deriveBindings(ModuleOp source, ArrayRef<ExampleTensor> tensors, bool backward);

/// The words of the variant that `bindings` select, with every default spelled
/// out and in a fixed order, so that equal variants have equal lists.
FailureOr<std::vector<std::string>>
completeBindings(ModuleOp source, ArrayRef<std::string> bindings,
                 bool backward);

} // namespace mlir::ssm

#endif // SSM_FRONTEND_FRONTEND_H
