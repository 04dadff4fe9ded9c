// Where a result depends on the very bits of a computed float.

#ifndef SSM_ANALYSIS_ROUNDING_H
#define SSM_ANALYSIS_ROUNDING_H

#include "SSM/SSMOps.h"

namespace mlir::ssm {

/// If `op` compares a value with its own maximum or minimum, and that value may
/// round differently where it is computed again, the op that takes the extreme.
ReduceOp findFragileExtreme(Operation *op);

} // namespace mlir::ssm

#endif // SSM_ANALYSIS_ROUNDING_H
