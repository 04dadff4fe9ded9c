// Takes the step out of a walk, and puts the kernel back in order afterwards.

#ifndef SSM_LIB_RAISE_UNROLLING_H
#define SSM_LIB_RAISE_UNROLLING_H

#include "Terms.h"

namespace mlir::ssm::raising {

/// The last states of a recurrence, a scan or a one-step carry. Other ops have
/// none.
ValueRange getLastStates(Operation *op);

/// Writes the step of `walk` in front of it, in terms of placeholders for one
/// of its states, and moves the uses of its results there. The step's matrix
/// axes are left unset. On failure `obstacle` says why.
FailureOr<Step> unrollStep(WalkOpInterface walk, unsigned state,
                           std::string &obstacle);

/// Erases dead ops, and moves each op that is used too early up to its first
/// user. It fails on a cycle, or if that would move an access past a store.
LogicalResult restoreOrder(KernelOp kernel);

} // namespace mlir::ssm::raising

#endif // SSM_LIB_RAISE_UNROLLING_H
