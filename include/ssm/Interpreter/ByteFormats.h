// Floats in one byte. Encoding rounds to nearest and saturates.

#ifndef SSM_INTERPRETER_BYTEFORMATS_H
#define SSM_INTERPRETER_BYTEFORMATS_H

#include "llvm/ADT/APFloat.h"

#include <algorithm>
#include <cmath>

namespace mlir::ssm {

/// NaN gives 0.
inline int8_t encodeI8(double value) {
  return static_cast<int8_t>(
      std::isnan(value) ? 0 : std::nearbyint(std::clamp(value, -127.0, 127.0)));
}

inline uint8_t encodeE4M3(double value) {
  llvm::APFloat narrow(std::clamp(value, -448.0, 448.0));
  bool inexact = false;
  narrow.convert(llvm::APFloat::Float8E4M3FN(),
                 llvm::APFloat::rmNearestTiesToEven, &inexact);
  return narrow.bitcastToAPInt().getZExtValue();
}

inline double decodeE4M3(uint8_t bits) {
  return llvm::APFloat(llvm::APFloat::Float8E4M3FN(), llvm::APInt(8, bits))
      .convertToDouble();
}

} // namespace mlir::ssm

#endif // SSM_INTERPRETER_BYTEFORMATS_H
