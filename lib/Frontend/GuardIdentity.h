#ifndef SSM_FRONTEND_GUARDIDENTITY_H
#define SSM_FRONTEND_GUARDIDENTITY_H

#include "SSM/SSMOps.h"

namespace mlir::ssm {

/// Makes the combiner pass over its identity wherever its arithmetic would give
/// NaN. Any other combiner stays as it is.
void guardIdentity(ScanOp scan);

} // namespace mlir::ssm

#endif // SSM_FRONTEND_GUARDIDENTITY_H
