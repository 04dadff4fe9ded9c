#ifndef SSM_LIB_DRIVER_LOWERVARIANT_H
#define SSM_LIB_DRIVER_LOWERVARIANT_H

#include "Session.h"

namespace mlir::ssm {

/// A candidate in a session of its own, so that each can have a thread.
struct OwnedCandidate : LoweredCandidate {
  std::unique_ptr<Session> session;
};

/// Lowers a variant's candidates side by side. There is at least one.
std::vector<OwnedCandidate> lowerVariant(const Source &source,
                                         const CompileOptions &options);

} // namespace mlir::ssm

#endif // SSM_LIB_DRIVER_LOWERVARIANT_H
