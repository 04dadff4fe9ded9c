#ifndef SSM_LIB_SCHEDULE_LISTSCHEDULES_H
#define SSM_LIB_SCHEDULE_LISTSCHEDULES_H

#include "SSM/Schedule.h"
#include "Workload.h"
#include "ssm/Support/Target.h"

#include <vector>

namespace mlir::ssm {

/// The schedules that are worth pricing. They are `base` with its tiles,
/// threads, chunk and pipeline filled in. Without `exactStrides`, they favour
/// short code.
std::vector<Schedule> listSchedules(const Workload &work, const Schedule &base,
                                    const Target &target, bool exactStrides);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_LISTSCHEDULES_H
