// From a source kernel to the core form of one of its variants.
//
// A variant is a list of `name=value` words, of which a later one overrides an
// earlier. Errors go to the context's diagnostic handler.

#ifndef SSM_FRONTEND_FRONTEND_H
#define SSM_FRONTEND_FRONTEND_H

#include "SSM/SSMOps.h"
#include "mlir/Pass/PassManager.h"

#include <string>
#include <vector>

namespace mlir::ssm {

/// The kernel of a module, which must hold exactly one.
FailureOr<KernelOp> getOnlyKernel(ModuleOp module);

/// Inlines and checks `module`. Its kernel is left with the signature and the
/// axis declarations of every variant: of its derivative if `backward`, and
/// then the rest of the body means nothing.
LogicalResult prepareSignature(ModuleOp module, bool backward);

/// Adds the passes that `prepareKernel` runs on an inlined, checked kernel.
void addCoreFormPasses(OpPassManager &passes, ArrayRef<std::string> bindings,
                       bool backward, bool exactStrides);

/// Rewrites `module` into the core form, which docs/language.md describes: of
/// the kernel's derivative if `backward`, and relying on the variant's strides
/// if `exactStrides`.
LogicalResult prepareKernel(ModuleOp module, ArrayRef<std::string> bindings,
                            bool backward, bool exactStrides);

/// The words of the variant that `bindings` select, with every default spelled
/// out and in a fixed order, so that equal variants have equal lists.
FailureOr<std::vector<std::string>>
completeBindings(ModuleOp source, ArrayRef<std::string> bindings,
                 bool backward);

} // namespace mlir::ssm

#endif // SSM_FRONTEND_FRONTEND_H
