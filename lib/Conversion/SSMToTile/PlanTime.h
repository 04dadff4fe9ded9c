#ifndef SSM_LIB_CONVERSION_SSMTOTILE_PLANTIME_H
#define SSM_LIB_CONVERSION_SSMTOTILE_PLANTIME_H

#include "HostBuilder.h"

namespace mlir::ssm {

/// Builds the nanoseconds that a call expects of `launch`, which has its times,
/// on a grid of that many `blocks`.
Value buildLaunchTime(LaunchOp launch, Value blocks, HostBuilder &host,
                      const AxisTable &table);

} // namespace mlir::ssm

#endif // SSM_LIB_CONVERSION_SSMTOTILE_PLANTIME_H
