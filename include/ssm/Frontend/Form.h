// What a frontend pass needs of the passes before it.

#ifndef SSM_FRONTEND_FORM_H
#define SSM_FRONTEND_FORM_H

#include "SSM/SSMOps.h"

namespace mlir::ssm {

/// The steps towards the core form. Each includes those above it.
enum class Form : uint8_t {
  Inlined,
  Specialized,
  SequencesExpanded,
  AxesExpanded
};

/// Fails unless `kernel` has no calls, and names the pass that removes them.
LogicalResult requireNoCalls(KernelOp kernel, StringRef pass);

/// Fails unless `kernel` has `form` and no schedule yet, and names the pass
/// that `pass` must follow or precede.
LogicalResult requireForm(KernelOp kernel, Form form, StringRef pass);

/// Checks the rules of the language, as `ssm-check` does. A check leaves no
/// trace, so a `pass` that needs a source kernel makes its own.
LogicalResult checkSource(KernelOp kernel, StringRef pass);

} // namespace mlir::ssm

#endif // SSM_FRONTEND_FORM_H
