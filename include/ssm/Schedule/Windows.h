// Loads that read the same elements at neighbouring positions, as the taps of a
// convolution do.

#ifndef SSM_SCHEDULE_WINDOWS_H
#define SSM_SCHEDULE_WINDOWS_H

#include "ssm/Analysis/AxisAnalysis.h"
#include "ssm/Schedule/AxisTable.h"

namespace mlir::ssm {

/// An index as `position along + shift + sum of step * tap + start`.
struct Window {
  StringAttr along;
  int64_t shift = 0;
  /// Static axes, each with its step.
  SmallVector<std::pair<StringAttr, int64_t>> taps;
  /// The other terms, each with its factor.
  SmallVector<std::pair<Value, int64_t>> start;

  /// The axis of the buffer that it indexes.
  StringAttr dimension;
  /// The first of the loads that differ only in their shifts and taps, and the
  /// distance from the first to the last element that they read for a position.
  Operation *leader = nullptr;
  int64_t reach = 0;
};

using Windows = DenseMap<Operation *, Window>;

/// Takes `index` apart, if it goes up in steps of one along some axis.
std::optional<Window> matchWindow(Value index, const AxisTable &table);

/// The loads under `body` that have taps, or that read a buffer at three shifts
/// or more.
Windows findWindows(Block *body, const AxisTable &table,
                    const AxisAnalysis &analysis);

} // namespace mlir::ssm

#endif // SSM_SCHEDULE_WINDOWS_H
