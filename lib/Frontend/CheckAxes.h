#ifndef SSM_FRONTEND_CHECKAXES_H
#define SSM_FRONTEND_CHECKAXES_H

#include "SSM/SSMOps.h"

namespace mlir::ssm {

/// Checks that each axis is in scope where it is named, and that no value
/// varies over an axis that its user cannot take.
LogicalResult checkAxes(KernelOp kernel);

/// Checks that a kernel that declares sequences means the same when they are
/// packed. Its axes must have been checked.
LogicalResult checkSequences(KernelOp kernel);

} // namespace mlir::ssm

#endif // SSM_FRONTEND_CHECKAXES_H
