#ifndef SSM_LAYOUT_LINEARLAYOUT_H
#define SSM_LAYOUT_LINEARLAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/bit.h"

#include <cstdint>

namespace mlir::ssm {

/// A position in a tile: the bits of its index along each axis, side by side.
/// A set of such bits, such as those of one axis, has this type too.
using Coord = uint64_t;

constexpr unsigned laneBits = 5;
constexpr unsigned warpSize = 1U << laneBits;

inline Coord lowestBit(Coord bits) { return bits & -bits; }
/// The number of positions that `bits` can spell.
inline uint64_t countPositions(Coord bits) {
  return uint64_t{1} << llvm::popcount(bits);
}
/// The set bits of `bits`, lowest first.
llvm::SmallVector<Coord> splitBits(Coord bits);
/// Spreads the low bits of `value` over the set bits of `mask`.
Coord depositBits(uint64_t value, Coord mask);
/// Gathers the bits of `coord` under `mask` into the low bits.
uint64_t extractBits(Coord coord, Coord mask);
/// Every position that `bits` can spell, in increasing order.
llvm::SmallVector<Coord> enumeratePositions(Coord bits);

/// A linear map over GF(2): bit `i` of the input contributes `bases[i]`, and
/// contributions combine by exclusive or.
///
/// Take a tile of 4 rows and 4 columns, with the column in bits 0 and 1 of a
/// position and the row in bits 2 and 3.
///
/// As a map from thread numbers, {0b0010, 0b0100, 0} gives thread 1 column 2,
/// thread 2 row 1, and thread 4 the same elements as thread 0. The bits that no
/// thread bit reaches, here 0b1001, number each thread's registers.
///
/// As a map from shared-memory offsets, {0b0001, 0b0010, 0b0101, 0b1010} is the
/// swizzle that stores column `c` of row `r` at offset `4 * r + (c ^ r)`.
class LinearLayout {
public:
  LinearLayout() = default;
  explicit LinearLayout(llvm::ArrayRef<Coord> bases) : bases(bases) {}

  llvm::ArrayRef<Coord> getBases() const { return bases; }
  Coord operator[](unsigned bit) const { return bases[bit]; }
  unsigned size() const { return bases.size(); }
  bool operator==(const LinearLayout &) const = default;

  Coord apply(uint64_t input) const;
  /// The output bits that some input can set.
  Coord getSupport() const;
  /// The dimension of the image.
  unsigned getRank() const;
  /// The input bits whose basis meets `outputs`.
  uint64_t getInputsReaching(Coord outputs) const;

  /// Drops the output bits outside `mask`.
  LinearLayout restrictTo(Coord mask) const;
  /// Keeps the lowest `count` input bits.
  LinearLayout takeFront(unsigned count) const;
  /// This map followed by `next`.
  LinearLayout then(const LinearLayout &next) const;
  /// Undoes a map whose image is all that its support can spell.
  LinearLayout invert() const;

private:
  llvm::SmallVector<Coord, 12> bases;
};

} // namespace mlir::ssm

#endif // SSM_LAYOUT_LINEARLAYOUT_H
