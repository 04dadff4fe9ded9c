#ifndef SSM_INTERPRETER_HOSTTENSOR_H
#define SSM_INTERPRETER_HOSTTENSOR_H

#include "llvm/ADT/SmallVector.h"

#include <cstdint>

namespace mlir::ssm {

/// A strided view of host memory. Its type need not be the variant's storage
/// type: an F64 output receives unrounded results.
struct HostTensor {
  /// An I8 holds floats that are whole numbers.
  enum class Type : uint8_t { F64, F32, F16, BF16, I64, I32, Bool, I8, E4M3 };

  void *data = nullptr;
  Type type = Type::F32;
  llvm::SmallVector<int64_t> shape;
  /// In elements.
  llvm::SmallVector<int64_t> strides;
};

} // namespace mlir::ssm

#endif // SSM_INTERPRETER_HOSTTENSOR_H
