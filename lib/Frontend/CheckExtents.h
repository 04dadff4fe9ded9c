// The limits on extents, which keep all later arithmetic on them in range.

#ifndef SSM_FRONTEND_CHECKEXTENTS_H
#define SSM_FRONTEND_CHECKEXTENTS_H

#include "SSM/SSMOps.h"

namespace mlir::ssm {

/// Refuses a constant extent or requirement whose arithmetic overflows. It must
/// run before folding, which wraps round.
LogicalResult checkExtentArithmetic(KernelOp kernel);

/// Holds the static extents of a folded kernel, and their products, against
/// their limits.
LogicalResult checkStaticExtents(KernelOp kernel);

/// Makes a call fail if it gives a declared axis an extent past 32 bits.
void limitRunTimeExtents(KernelOp kernel);

} // namespace mlir::ssm

#endif // SSM_FRONTEND_CHECKEXTENTS_H
