#ifndef SSM_TILE_SPACE_H
#define SSM_TILE_SPACE_H

#include "Tile/TileOps.h"
#include "ssm/Layout/LinearLayout.h"

namespace mlir::ssm::tile {

/// Gives every axis of a launch its own bits of a `Coord`, so that sets of axes
/// are masks and the layouts of different tiles can be compared.
class Space {
public:
  Space(LayoutAttr axes, unsigned warps);

  /// The axis that stands for warp bit `bit` in the partial results of warps.
  static StringAttr getWarpAxis(MLIRContext *context, unsigned bit);
  /// The same for a lane bit. Only some launches have these.
  static StringAttr getLaneAxis(MLIRContext *context, unsigned bit);

  unsigned getThreadBits() const { return threadBits; }
  /// The bits of an axis; none if its tile is a single position.
  Coord getBits(StringAttr axis) const { return bits.lookup(axis); }
  Coord getWarpAxisBit(unsigned threadBit) const;
  bool hasLaneAxes() const { return getWarpAxisBit(0); }
  /// The bits of all axes of a tile, a view or a shared tile.
  Coord getBits(Type type) const { return decode(getLayout(type)).first; }
  Coord getBits(Value value) const { return getBits(value.getType()); }
  /// The bits of each axis that `mask` meets.
  SmallVector<Coord> splitAxes(Coord mask) const;

  /// The assigned layout. A scalar's maps every thread to zero.
  LinearLayout getLinear(LayoutAttr layout) const {
    return decode(layout).second;
  }
  LinearLayout getLinear(Value value) const {
    return getLinear(getLayout(value.getType()));
  }
  /// The bits that number each thread's elements of `value`.
  Coord getRegisters(Value value) const;

  LayoutAttr getAttr(Coord mask, const LinearLayout &layout = {}) const;
  /// A tile over the axes in `mask`, or a scalar if there are none.
  Type getType(Type element, Coord mask, const LinearLayout &layout = {}) const;

  bool isResize(RenameOp rename) const {
    return countPositions(getBits(rename.getSource())) !=
           countPositions(getBits(rename.getResult()));
  }
  /// Exchanges the positions along the two axes of a rename.
  Coord exchange(RenameOp rename, Coord coord) const;
  LinearLayout exchange(RenameOp rename, const LinearLayout &layout) const;

  /// The bits of the runs that one instruction may move of `view`.
  Coord getVectorBits(ViewOp view) const;

private:
  const std::pair<Coord, LinearLayout> &decode(LayoutAttr layout) const;

  LayoutAttr axes;
  unsigned threadBits;
  DenseMap<StringAttr, Coord> bits;
  mutable DenseMap<Attribute, std::pair<Coord, LinearLayout>> decoded;
};

} // namespace mlir::ssm::tile

#endif // SSM_TILE_SPACE_H
