#ifndef SSM_PIPELINE_REGISTRATION_H
#define SSM_PIPELINE_REGISTRATION_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::ssm {

/// Adds every dialect that the compiler reads or writes.
void registerDialects(DialectRegistry &registry);

/// Makes every pass and pipeline available by name.
void registerPasses();

} // namespace mlir::ssm

#endif // SSM_PIPELINE_REGISTRATION_H
