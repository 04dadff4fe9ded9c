// The discardable attributes that a source file may have.

#ifndef SSM_SOURCEATTRS_H
#define SSM_SOURCEATTRS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::ssm {

/// On a recurrence, a scan or a carry: whether `ssm-raise` should raise it
/// whatever its operands' types, or leave it alone.
constexpr llvm::StringLiteral raiseAttrName = "ssm.raise";

/// On the `math.copysign` that is the prelude's `detach`: no gradient passes.
constexpr llvm::StringLiteral detachedAttrName = "ssm.detached";

} // namespace mlir::ssm

#endif // SSM_SOURCEATTRS_H
