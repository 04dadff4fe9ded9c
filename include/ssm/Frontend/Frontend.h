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

/// Every string in `root`, among which are the names of its axes.
DenseSet<StringAttr> collectNames(Operation *root);

/// Adds the passes that specialise an inlined kernel, or differentiate it.
void addVariantPasses(OpPassManager &passes, ArrayRef<std::string> bindings,
                      bool backward, bool exactStrides, bool raise);

/// Adds those, and the rest of the way to the core form.
void addCoreFormPasses(OpPassManager &passes, ArrayRef<std::string> bindings,
                       bool backward, bool exactStrides, bool raise = true);

/// Rewrites `module` into the core form, which docs/language.md describes: of
/// the kernel's derivative if `backward`, and relying on the variant's strides
/// if `exactStrides`. Nothing is raised, so it is a reference for what is.
LogicalResult prepareKernel(ModuleOp module, ArrayRef<std::string> bindings,
                            bool backward, bool exactStrides);

/// The words of the variant that `bindings` select, with every default spelled
/// out and in a fixed order, so that equal variants have equal lists.
FailureOr<std::vector<std::string>>
completeBindings(ModuleOp source, ArrayRef<std::string> bindings,
                 bool backward);

} // namespace mlir::ssm

#endif // SSM_FRONTEND_FRONTEND_H
