// Where a result depends on the very bits of a computed float.

#ifndef SSM_ANALYSIS_ROUNDING_H
#define SSM_ANALYSIS_ROUNDING_H

#include "SSM/SSMOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::ssm {

/// Marks arithmetic that may be done in f16 too, as it stays within its range.
constexpr arith::FastMathFlags staysInF16 =
    arith::FastMathFlags::afn | arith::FastMathFlags::ninf;

/// If `op` compares a value with its own maximum or minimum, and that value may
/// round differently where it is computed again, the op that takes the extreme.
ReduceOp findFragileExtreme(Operation *op);

} // namespace mlir::ssm

#endif // SSM_ANALYSIS_ROUNDING_H
