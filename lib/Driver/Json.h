#ifndef SSM_LIB_DRIVER_JSON_H
#define SSM_LIB_DRIVER_JSON_H

#include "llvm/Support/JSON.h"

namespace mlir::ssm {

/// Parses a user's text, or throws an error that starts with `subject`.
llvm::json::Value parseJson(llvm::StringRef text, const llvm::Twine &subject);

} // namespace mlir::ssm

#endif // SSM_LIB_DRIVER_JSON_H
