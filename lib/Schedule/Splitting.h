// Cuts an axis into blocks and the positions within one.

#ifndef SSM_LIB_SCHEDULE_SPLITTING_H
#define SSM_LIB_SCHEDULE_SPLITTING_H

#include "Rewriting.h"

namespace mlir::ssm {

struct Split {
  StringAttr block, tile;
  /// The host value that is the extent of every tile but the last.
  Value size;
};

/// Declares the two axes. `bound` is `size` where the tile is to be static.
/// With `isEven`, every sequence of a packed axis gets as many tiles.
Split declareSplit(AxisTable &table, StringAttr axis, Value size,
                   std::optional<int64_t> bound, bool isEven = false);

/// The same for segments, whose `size` is not static. A packed sequence no
/// longer than `uncut` stays whole.
Split declareSegments(AxisTable &table, StringAttr axis, Value size,
                      Value uncut = {});

/// Spells each position along `axis` in `launch` by the split's axes.
void applySplit(LaunchOp launch, StringAttr axis, Split split);

/// Makes a scan into a sum of each tile, a scan of those sums, and a scan of
/// each tile from there. They meet in scratch buffers, or by a look-back.
void splitScan(ScanOp scan, Split split, bool lookBack, AxisTable &table);

/// The same for the segments of packed sequences. Only a segment that a cut
/// follows is summed up. The scan stays, and ends in each segment's last state.
void splitPackedScan(ScanOp scan, Split split, AxisTable &table);

/// No block holds the whole of a walked axis, so a later launch gathers.
void splitTake(TakeOp take, AxisTable &table);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_SPLITTING_H
