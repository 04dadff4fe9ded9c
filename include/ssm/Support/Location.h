#ifndef SSM_SUPPORT_LOCATION_H
#define SSM_SUPPORT_LOCATION_H

#include "mlir/IR/Location.h"

#include <string>

namespace mlir::ssm {

/// `file:line:column`, then the callers, for a message that is no diagnostic.
std::string describeLocation(Location location);

} // namespace mlir::ssm

#endif // SSM_SUPPORT_LOCATION_H
