// Schedules in which warps have roles, and their price.

#ifndef SSM_LIB_SCHEDULE_ROLES_H
#define SSM_LIB_SCHEDULE_ROLES_H

#include "CostModel.h"

namespace mlir::ssm {

/// The ways to give roles to `plain`, a schedule for a loop of GEMMs.
std::vector<Schedule> listRoles(const Workload &work, const Schedule &plain);

/// What `estimateCost` gives for a schedule that has roles.
LaunchCost estimateRoles(const Workload &work, const Schedule &schedule,
                         const Target &target, double sharedScale);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_ROLES_H
