#ifndef SSM_RUNTIME_TENSORMAP_H
#define SSM_RUNTIME_TENSORMAP_H

#include "ssm/Runtime/Bundle.h"

#include <algorithm>
#include <array>

namespace ssm::runtime {

/// A tensor map in one call. The driver encodes it for a GPU, and the emulator
/// reads it as it is. Dimensions go from the innermost.
struct TensorMapDescription {
  uint64_t address;
  /// The strides count bytes.
  std::array<uint64_t, maxTensorMapRank> extents, strides;
  std::array<uint32_t, maxTensorMapRank> box;
  uint8_t rank, elementBytes, swizzleBytes;

  bool isEmpty() const {
    return std::count(extents.begin(), extents.begin() + rank, 0) != 0;
  }
};

} // namespace ssm::runtime

#endif // SSM_RUNTIME_TENSORMAP_H
