// Steps that several frontend passes share.

#ifndef SSM_FRONTEND_REWRITES_H
#define SSM_FRONTEND_REWRITES_H

#include "SSM/SSMOps.h"

#include <string>

namespace mlir::ssm {

/// Canonicalises, folds static extents and merges equal values. It fails if
/// that shows a requirement to be false or an extent to be past its limit.
LogicalResult simplifyKernel(KernelOp kernel);

/// Binds a variant, and leaves each wanted output present, stored or not.
LogicalResult bindVariant(KernelOp kernel, ArrayRef<std::string> bindings,
                          bool exactStrides);

/// Gives each new twin its model's extent, and simplifies the kernel.
LogicalResult bindTwins(KernelOp kernel);

/// Inlines the calls of the prelude in `kernel`.
LogicalResult inlinePrelude(KernelOp kernel);

/// What `ssm-raise` does.
LogicalResult raiseRecurrences(KernelOp kernel);

/// Removes the prelude's `detach`, which matters only to the derivative.
void dropDetaches(KernelOp kernel);

/// Makes absent each output that nothing stores to.
void dropUnstoredOutputs(KernelOp kernel);

/// Gives a source kernel the name and the signature of its derivative. Until
/// the body is differentiated, a store to the input `d_y` marks the value that
/// `d_y` is the gradient of, and one to the input `y` the value saved in it.
LogicalResult declareGradients(KernelOp kernel);

/// Writes each recurrence as a scan, gives each scan inits, and guards its
/// identity.
void expandRecurrences(KernelOp kernel);

/// `value` at a position of a static axis, recomputed there if it can be.
Value recomputeAt(ImplicitLocOpBuilder &builder, Value value, StringAttr axis,
                  Value index, Value fallback = {});

/// Gives a new `scan` its combiner's block, and moves `builder` into it.
Block *createCombiner(OpBuilder &builder, ScanOp scan);

/// The same direction as `angle`, between -pi and pi.
Value reduceAngle(ImplicitLocOpBuilder &builder, Value angle);

/// The `x` for which `value` is `1 / (1 + exp(x))`, a sigmoid of `-x`, or null.
Value matchLogistic(Value value);

} // namespace mlir::ssm

#endif // SSM_FRONTEND_REWRITES_H
