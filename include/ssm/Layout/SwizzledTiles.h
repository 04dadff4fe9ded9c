// The arrangements of shared memory that Hopper's hardware reads and writes.

#ifndef SSM_LAYOUT_SWIZZLEDTILES_H
#define SSM_LAYOUT_SWIZZLEDTILES_H

#include "ssm/Layout/LinearLayout.h"

#include <optional>

namespace mlir::ssm {

/// The map from element offsets to positions for rows of up to 128 bytes of
/// `major`, one for each position of `minor`, and then all else. Each row's
/// 16-byte pieces are exchanged by the address bits from 128 up. There is none
/// if a row would be under 32 bytes, or there would be under 8 rows.
std::optional<LinearLayout> arrangeInRows(llvm::ArrayRef<Coord> major,
                                          llvm::ArrayRef<Coord> minor,
                                          Coord others, unsigned bytes);

/// Such an arrangement, as the hardware is told of it.
class SwizzledTile {
public:
  /// Recognises a result of `arrangeInRows`.
  static std::optional<SwizzledTile> match(const LinearLayout &layout,
                                           unsigned bytes);

  unsigned getRowBytes() const { return rowBytes; }
  /// The position bits, from the lowest address up.
  llvm::ArrayRef<Coord> getOrder() const { return order; }
  /// From a position to its address before the swizzle.
  const LinearLayout &getAddresses() const { return addresses; }

  /// How `wgmma` finds one instruction's operand.
  struct Descriptor {
    /// All but the address.
    uint64_t bits;
    bool isTransposed;
  };
  /// `rows` are the bits of the operand's m or n, and `k` has four.
  std::optional<Descriptor> describe(llvm::ArrayRef<Coord> rows,
                                     llvm::ArrayRef<Coord> k) const;

private:
  llvm::SmallVector<Coord> order;
  LinearLayout addresses;
  unsigned bytes = 0, rowBytes = 0;
};

} // namespace mlir::ssm

#endif // SSM_LAYOUT_SWIZZLEDTILES_H
