#ifndef SSM_LIB_FRONTEND_REQUIREMENTS_H
#define SSM_LIB_FRONTEND_REQUIREMENTS_H

#include "SSM/SSMOps.h"

namespace mlir::ssm {

/// Ends each requirement's message with the static extents that it depends on,
/// which folding is about to hide. The runtime adds the others.
void describeStaticExtents(KernelOp kernel);

} // namespace mlir::ssm

#endif // SSM_LIB_FRONTEND_REQUIREMENTS_H
