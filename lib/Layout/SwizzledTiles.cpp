#include "ssm/Layout/SwizzledTiles.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::ssm;
using llvm::ArrayRef;
using llvm::SmallVector;

static LinearLayout swizzle(ArrayRef<Coord> order, unsigned rowBytes,
                            unsigned bytes) {
  SmallVector<Coord> bases(order);
  unsigned piece = llvm::Log2_32(16 / bytes);
  for (unsigned bit = 0; 32U << bit <= rowBytes; ++bit)
    bases[piece + 3 + bit] ^= order[piece + bit];
  return LinearLayout(bases);
}

std::optional<LinearLayout> ssm::arrangeInRows(ArrayRef<Coord> major,
                                               ArrayRef<Coord> minor,
                                               Coord others, unsigned bytes) {
  ArrayRef<Coord> row = major.take_front(llvm::Log2_32(128 / bytes));
  // TMA's rows lie along one axis, and half a row serves as well.
  if (bytes << row.size() == 128 &&
      row.back() != row.front() << (row.size() - 1) &&
      row[row.size() - 2] == row.front() << (row.size() - 2))
    row = row.drop_back();
  unsigned rowBytes = bytes << row.size();
  if (rowBytes < 32 || minor.size() < 3)
    return std::nullopt;
  SmallVector<Coord> order(row);
  llvm::append_range(order, minor);
  llvm::append_range(order, major.drop_front(row.size()));
  order.append(splitBits(others));
  return swizzle(order, rowBytes, bytes);
}

std::optional<SwizzledTile> SwizzledTile::match(const LinearLayout &layout,
                                                unsigned bytes) {
  SwizzledTile tile;
  Coord seen = 0;
  for (Coord basis : layout.getBases()) {
    tile.order.push_back(basis & ~seen);
    seen |= basis;
  }
  if (!llvm::all_of(tile.order, llvm::has_single_bit<Coord>))
    return std::nullopt;
  for (unsigned rowBytes : {32, 64, 128}) {
    if (uint64_t{bytes} << layout.size() < 8 * rowBytes ||
        swizzle(tile.order, rowBytes, bytes) != layout)
      continue;
    tile.bytes = bytes;
    tile.rowBytes = rowBytes;
    tile.addresses = LinearLayout(
        llvm::map_to_vector(LinearLayout(tile.order).invert().getBases(),
                            [&](Coord offset) { return offset * bytes; }));
    return tile;
  }
  return std::nullopt;
}

std::optional<SwizzledTile::Descriptor>
SwizzledTile::describe(ArrayRef<Coord> rows, ArrayRef<Coord> k) const {
  // The step of the first of `bits`, if each further one doubles it.
  auto getStep = [&](ArrayRef<Coord> bits) -> std::optional<uint64_t> {
    uint64_t step = bits.empty() ? 16 : addresses.apply(bits.front());
    for (auto [index, bit] : llvm::enumerate(bits))
      if (addresses.apply(bit) != step << index)
        return std::nullopt;
    return step;
  };
  bool isTransposed = rows.front() == order.front();
  ArrayRef<Coord> major = isTransposed ? rows : k;
  ArrayRef<Coord> minor = isTransposed ? k : rows;
  ArrayRef<Coord> inRow = major.take_front(llvm::Log2_32(rowBytes / bytes));
  std::optional<uint64_t> leading = getStep(major.drop_front(inRow.size()));
  std::optional<uint64_t> stride = getStep(minor.drop_front(3));
  if (getStep(inRow) != bytes || getStep(minor.take_front(3)) != rowBytes ||
      !leading || !stride)
    return std::nullopt;
  uint64_t mode = 8 - llvm::Log2_32(rowBytes);
  return Descriptor{*leading >> 4 << 16 | *stride >> 4 << 32 | mode << 62,
                    isTransposed};
}
