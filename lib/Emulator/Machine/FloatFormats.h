// The narrow float formats, as bit patterns. Narrowing rounds to nearest.

#ifndef SSM_LIB_EMULATOR_MACHINE_FLOATFORMATS_H
#define SSM_LIB_EMULATOR_MACHINE_FLOATFORMATS_H

#include <bit>
#include <cmath>
#include <cstdint>

namespace mlir::ssm::emulator {

inline float widenBF16(uint32_t bits) {
  return std::bit_cast<float>(bits << 16);
}

inline uint32_t narrowToBF16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline float widenF16(uint32_t bits) {
  return std::bit_cast<_Float16>(static_cast<uint16_t>(bits));
}

inline uint32_t narrowToF16(float value) {
  return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
}

/// The 13 low bits of an f32, which a tf32 lacks.
constexpr uint32_t tf32DroppedBits = 0x1fff;

inline float widenTF32(uint32_t bits) {
  return std::bit_cast<float>(bits & ~tf32DroppedBits);
}

/// A tie goes away from zero, or else to even.
template <bool tiesAway>
uint32_t narrowToTF32(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  uint32_t half = tf32DroppedBits / 2 + (tiesAway ? 1 : bits >> 13 & 1);
  return (std::isnan(value) ? 0x7fffffff : bits + half) & ~tf32DroppedBits;
}

} // namespace mlir::ssm::emulator

#endif // SSM_LIB_EMULATOR_MACHINE_FLOATFORMATS_H
