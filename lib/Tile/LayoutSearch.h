#ifndef SSM_LIB_TILE_LAYOUTSEARCH_H
#define SSM_LIB_TILE_LAYOUTSEARCH_H

#include "ssm/Tile/Launches.h"

namespace mlir::ssm::tile {

/// The layout that each value is computed in, where one has been fixed.
using HomeLayouts = DenseMap<Value, LinearLayout>;

/// Estimates, in instructions a thread, the work of some ops in any layout, and
/// finds the layout in which it is least.
class LayoutSearch {
public:
  /// Considers layouts of a tile with these bits.
  LayoutSearch(const Launch &launch, const HomeLayouts &homes, Coord bits)
      : launch(launch), homes(homes), bits(bits) {}

  /// Counts all that computes `value`, back to loads and to values with a home.
  void addCone(Value value);
  /// Counts `weight` for each element that a thread holds of such a tile.
  void addWork(Coord tileBits, int64_t weight) { work[tileBits] += weight; }
  void addGlobalAccess(ViewOp view);
  /// Counts the shuffles of a reduction, or of a scan, which stays in a warp.
  void addCrossing(Coord crossed, bool isScan);

  /// Whether something counted is converted from its home.
  bool readsHomes() const { return !sources.empty(); }
  int64_t getCost(const LinearLayout &layout) const;
  LinearLayout findBest() const;

private:
  void noteContiguous(ViewOp view);
  int64_t getGlobalCost(ViewOp view, const LinearLayout &layout) const;
  int64_t getWindowCost(ArrayRef<WindowOp> shared,
                        const LinearLayout &layout) const;
  LinearLayout arrange(ArrayRef<Coord> axes, ArrayRef<unsigned> counts,
                       unsigned vectorBits) const;

  const Launch &launch;
  const HomeLayouts &homes;
  Coord bits;
  DenseSet<Value> seen;
  llvm::SmallMapVector<Coord, int64_t, 8> work;
  SmallVector<ViewOp> global, staged;
  /// The windows of each view.
  llvm::SmallMapVector<Value, SmallVector<WindowOp, 4>, 2> windows;
  SmallVector<Value> sources;
  Coord crossed = 0, scanned = 0, contiguous = 0;
  uint64_t contiguousVolume = 0;
};

} // namespace mlir::ssm::tile

#endif // SSM_LIB_TILE_LAYOUTSEARCH_H
