#ifndef SSM_LIB_TILE_ANCHORS_H
#define SSM_LIB_TILE_ANCHORS_H

#include "LayoutSearch.h"
#include "ssm/Layout/Fragments.h"

namespace mlir::ssm::tile {

/// Fixes the layouts of the ops that cannot work in just any, and passes them
/// on to elementwise consumers.
class Anchors {
public:
  explicit Anchors(const Launch &launch);

  /// The layouts of a reduction's source, and of each warp's result.
  struct Reduction {
    LinearLayout source, partial;
    /// The warp and lane axes that the partial result varies over.
    Coord warps = 0;
  };

  GemmLayouts getGemm(MmaOp mma) const;
  const Reduction &getReduction(ReduceOp op) const { return reductions.at(op); }

  /// The cheapest layout in which to compute `value` just once.
  LinearLayout spread(Value value);

  HomeLayouts homes;

private:
  void decodeSchedule();
  void visit(Block &block);
  void visitLoop(LoopOp loop);
  void visitMma(MmaOp mma);
  void visitScan(ScanOp scan);
  bool sumsLanesInShared(const LinearLayout &source, Coord reduced,
                         Coord results) const;
  void visitReduce(ReduceOp reduce);
  std::optional<LinearLayout> findHome(ValueRange values) const;
  bool followsSchedule(Value value) const;

  const Launch &launch;
  const Space &space;
  /// What the schedule's `threads` say, if anything.
  std::optional<LinearLayout> scheduled;
  /// The axis of the loop's chunks.
  Coord walked = 0;
  bool hasScan = false;
  DenseMap<Operation *, Reduction> reductions;
  SmallVector<std::pair<Coord, LinearLayout>> spreads;
};

} // namespace mlir::ssm::tile

#endif // SSM_LIB_TILE_ANCHORS_H
