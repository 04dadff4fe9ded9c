#ifndef SSM_FRONTEND_SIMPLIFY_H
#define SSM_FRONTEND_SIMPLIFY_H

#include "SSM/SSMOps.h"

namespace mlir::ssm {

/// Canonicalises, folds static extents and merges equal values. It fails if
/// that shows a requirement to be false or an extent to be past its limit.
LogicalResult simplifyKernel(KernelOp kernel);

} // namespace mlir::ssm

#endif // SSM_FRONTEND_SIMPLIFY_H
