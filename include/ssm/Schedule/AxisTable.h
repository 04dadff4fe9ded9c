#ifndef SSM_SCHEDULE_AXISTABLE_H
#define SSM_SCHEDULE_AXISTABLE_H

#include "SSM/SSMOps.h"
#include "ssm/Support/FoldingBuilder.h"

namespace mlir::ssm {

/// Whether `op` is a scan whose positions are blocks of one launch.
bool isLookBack(Operation *op);

/// Whether the host can compute `value` from a call's sizes and scalars.
bool isHostValue(Value value);

/// Whether `buffer` is an argument that is both loaded and stored.
bool isUpdatedInPlace(Value buffer);

/// The axes that `op` works across, less those whose positions stay apart.
SmallVector<StringAttr> getCombinedAxes(Operation *op);

/// The ops of a launch's body, less those that only find a block's position.
llvm::iterator_range<Block::iterator> getWork(Block *body);

/// The loop of a launch whose carries are fused, or null.
CarryOp findWalk(LaunchOp launch);

/// The name of the axis of one chunk of `axis`.
StringAttr getChunkAxis(StringAttr axis);

/// How the positions of all sequences along an axis lie side by side. The axes
/// `NAME.first` and `NAME.total` hold the two values, as their extents.
struct Packing {
  StringAttr sequence;
  /// For the positions within a segment, the axis that numbers the segments.
  /// Each of those then counts as a sequence.
  StringAttr segment;
  /// Where the current sequence starts, and a host value past every position.
  Value first, total;
};

/// The declarations of a kernel's axes.
///
/// An axis is *bounded* when its extent has a compile-time limit, so a block
/// can hold all of it. An op that works across any other axis *walks* it, in a
/// loop; so does every op across an axis that a carry walks. The rest are
/// spread over the grid.
class AxisTable {
public:
  explicit AxisTable(KernelOp kernel);

  /// The value that defines the extent, or null if the buffers give it.
  Value getDefinition(StringAttr axis) const;
  std::optional<int64_t> getBound(StringAttr axis) const;
  /// The axis that `axis` is a twin of, or else itself.
  StringAttr getModel(StringAttr axis) const;
  /// Whether an op that works across `axis` walks it.
  bool needsWalk(StringAttr axis) const;
  /// Whether the extent of another axis depends on the position along `axis`.
  /// A block that uses that other axis must keep to one such position.
  bool sizesOthers(StringAttr axis) const { return sizing.contains(axis); }
  /// The axes that `op` walks.
  SmallVector<StringAttr> getWalkedAxes(Operation *op) const;
  /// The axis that the loop of a launch with this body walks, or would walk
  /// first.
  StringAttr getWalkedAxis(Block *body) const;
  bool numbersBlocks(StringAttr axis) const;
  /// Whether `axis` is the part of another that one block has.
  bool isSegment(StringAttr axis) const;
  std::optional<Packing> getPacking(StringAttr axis) const;

  /// A builder for declarations and host code, ahead of every launch.
  FoldingBuilder getHostBuilder() const;
  /// Builds a host value that the axis's extent never exceeds.
  Value buildLargestExtent(FoldingBuilder &builder, StringAttr axis) const;
  /// Declares an axis named `name`, with a number added if that is taken.
  StringAttr declare(const Twine &name, Value extent,
                     std::optional<int64_t> bound = std::nullopt);
  /// Declares a twin of the static `axis`.
  StringAttr declareTwin(StringAttr axis, StringRef suffix);
  /// Declares the part of `axis` that one block has.
  StringAttr declareTile(StringAttr axis, Value extent,
                         std::optional<int64_t> bound);
  /// Declares the axis that numbers the tiles of `axis`. It is never empty, and
  /// counts as unbounded even if `count` is a constant.
  StringAttr declareBlocks(StringAttr axis, Value count);
  /// The same for tiles of `size` of `whole`. If that is packed, so are they:
  /// `count` is then the most that a sequence has, and a sequence no longer
  /// than `uncut` has one.
  StringAttr declarePackedBlocks(StringAttr axis, Value count, StringAttr whole,
                                 Value size, Value uncut = {});
  void declarePacking(StringAttr axis, Value first, Value total);

  /// The axis of the cuts between the tiles that `blocks` numbers, or null.
  /// Those of a packed axis's tiles are declared with them, and are packed too.
  StringAttr getCuts(StringAttr blocks) const;
  bool numbersCuts(StringAttr axis) const;
  StringAttr declareCuts(StringAttr blocks);

private:
  void record(AxisOp declaration);

  KernelOp kernel;
  DenseMap<StringAttr, AxisOp> declarations;
  DenseSet<StringAttr> carried, sizing;
};

} // namespace mlir::ssm

#endif // SSM_SCHEDULE_AXISTABLE_H
