#ifndef SSM_LIB_DRIVER_DESCRIBE_H
#define SSM_LIB_DRIVER_DESCRIBE_H

#include "ssm/Driver/Source.h"

namespace mlir::ssm {

/// The JSON of `ssm_source_describe`.
std::string describe(const Source &source, const Words &bindings);

} // namespace mlir::ssm

#endif // SSM_LIB_DRIVER_DESCRIBE_H
