#ifndef SSM_LIB_SCHEDULE_DESCRIBEWORK_H
#define SSM_LIB_SCHEDULE_DESCRIBEWORK_H

#include "Workload.h"
#include "ssm/Analysis/AxisAnalysis.h"
#include "ssm/Schedule/AxisTable.h"

namespace mlir::ssm {

/// Counts the work of `body`: a launch's, at any point up to tiling, or that of
/// a kernel which has none yet.
Workload describeWork(Block *body, const AxisTable &table,
                      const AxisAnalysis &analysis);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_DESCRIBEWORK_H
