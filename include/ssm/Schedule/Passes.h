#ifndef SSM_SCHEDULE_PASSES_H
#define SSM_SCHEDULE_PASSES_H

#include "SSM/SSMOps.h"
#include "SSM/Schedule.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Pass/Pass.h"

namespace mlir::ssm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ssm/Schedule/Passes.h.inc"

/// The strategies that some shape would want for a kernel in core form, in the
/// order in which a call tries them.
SmallVector<Strategy> listStrategies(KernelOp kernel);
/// The strategy that is tolerable at every shape.
Strategy getGeneralStrategy(KernelOp kernel);

} // namespace mlir::ssm

#endif // SSM_SCHEDULE_PASSES_H
