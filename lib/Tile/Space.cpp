#include "ssm/Tile/Space.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

Space::Space(LayoutAttr axes, unsigned warps)
    : axes(axes), threadBits(laneBits + llvm::Log2_32(warps)) {
  Coord next = 1;
  for (auto [axis, size] : llvm::zip(axes.getAxes(), axes.getSizes())) {
    bits[axis] = next * (size - 1);
    next *= size;
  }
}

StringAttr Space::getWarpAxis(MLIRContext *context, unsigned bit) {
  return StringAttr::get(context, "warp." + Twine(bit));
}

StringAttr Space::getLaneAxis(MLIRContext *context, unsigned bit) {
  return StringAttr::get(context, "warp.lane" + Twine(bit));
}

Coord Space::getWarpAxisBit(unsigned threadBit) const {
  MLIRContext *context = axes.getContext();
  return getBits(threadBit < laneBits
                     ? getLaneAxis(context, threadBit)
                     : getWarpAxis(context, threadBit - laneBits));
}

SmallVector<Coord> Space::splitAxes(Coord mask) const {
  SmallVector<Coord> result;
  for (StringAttr axis : axes.getAxes())
    if (getBits(axis) & mask)
      result.push_back(getBits(axis));
  return result;
}

const std::pair<Coord, LinearLayout> &Space::decode(LayoutAttr layout) const {
  auto [entry, isNew] = decoded.try_emplace(layout);
  if (!isNew)
    return entry->second;
  Coord mask = 0;
  SmallVector<Coord> bases;
  if (layout) {
    for (StringAttr axis : layout.getAxes())
      mask |= getBits(axis);
    for (uint64_t basis : layout.getBases())
      bases.push_back(depositBits(basis, mask));
  } else {
    bases.resize(threadBits);
  }
  return entry->second = {mask, LinearLayout(bases)};
}

Coord Space::getRegisters(Value value) const {
  const auto &[mask, layout] = decode(getLayout(value.getType()));
  return mask & ~layout.getSupport();
}

LayoutAttr Space::getAttr(Coord mask, const LinearLayout &layout) const {
  SmallVector<StringAttr> names;
  SmallVector<int64_t> sizes;
  for (auto [axis, size] : llvm::zip(axes.getAxes(), axes.getSizes())) {
    if (getBits(axis) & mask) {
      names.push_back(axis);
      sizes.push_back(size);
    }
  }
  SmallVector<uint64_t> bases;
  for (Coord basis : layout.getBases())
    bases.push_back(extractBits(basis, mask));
  return LayoutAttr::get(axes.getContext(), names, sizes, bases);
}

Type Space::getType(Type element, Coord mask,
                    const LinearLayout &layout) const {
  if (!mask)
    return element;
  LayoutAttr attr = getAttr(mask, layout);
  return RankedTensorType::get(attr.getSizes(), element, attr);
}

Coord Space::exchange(RenameOp rename, Coord coord) const {
  Coord source = getBits(rename.getSource());
  Coord result = getBits(rename.getResult());
  Coord from = source & ~result;
  Coord to = result & ~source;
  return (coord & ~(from | to)) | depositBits(extractBits(coord, from), to) |
         depositBits(extractBits(coord, to), from);
}

LinearLayout Space::exchange(RenameOp rename,
                             const LinearLayout &layout) const {
  return LinearLayout(llvm::map_to_vector(
      layout.getBases(), [&](Coord bit) { return exchange(rename, bit); }));
}

Coord Space::getVectorBits(ViewOp view) const {
  return depositBits(view.getVector() - 1, getBits(view.getContiguousAttr()));
}
