// Keeps the order of the accesses to a buffer that is updated in place.
//
// Only the threads of one block can wait for each other. So where two accesses
// reach one element from different positions of an axis, and one of them is a
// store, one block must own that axis.

#ifndef SSM_LIB_SCHEDULE_INPLACE_H
#define SSM_LIB_SCHEDULE_INPLACE_H

#include "SSM/Schedule.h"
#include "ssm/Analysis/AxisAnalysis.h"
#include "ssm/Schedule/AxisTable.h"

namespace mlir::ssm {

/// The axes that one block must own for the accesses in `body`.
AxisSet getInPlaceAxes(Block *body, const AxisTable &table,
                       const AxisAnalysis &analysis);

/// Whether `body` has one loop of GEMMs, and in-place buffers only give its
/// first states and take what its last ones give. Such a walk can be split: an
/// earlier launch copies the first states before any block writes.
bool walksBetweenInPlaceAccesses(Block *body, const AxisTable &table,
                                 const AxisAnalysis &analysis);

/// Sends the first states of such a walk through scratch.
void saveFirstStates(Block *body, AxisTable &table);

/// Refuses a launch whose blocks or chunks would change that order.
LogicalResult checkInPlaceOrder(LaunchOp launch, const Schedule &schedule,
                                const AxisTable &table);

/// The same for a `part` that was split off a launch whose walk along `axis`
/// kept the order.
LogicalResult checkInPlaceWalk(LaunchOp part, StringAttr axis,
                               const AxisTable &table);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_INPLACE_H
