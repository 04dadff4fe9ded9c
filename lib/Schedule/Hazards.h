// Finds the accesses to an in-place buffer that may meet at one element.

#ifndef SSM_LIB_SCHEDULE_HAZARDS_H
#define SSM_LIB_SCHEDULE_HAZARDS_H

#include "ssm/Analysis/AxisAnalysis.h"
#include "ssm/Schedule/AxisTable.h"

namespace mlir::ssm::in_place {

/// A load or a store of an `inout` buffer.
struct Access {
  Operation *op;
  Value buffer, condition;
  ValueRange indices;
  ArrayAttr inBounds;
  CarryOp carry;
};

/// Two accesses that may reach one element from different positions of `axis`.
struct Hazard {
  Access earlier, later;
  StringAttr axis;
  /// Whether only one of them varies over the axis.
  bool isOneSided = false;
  /// The later one's position less the earlier one's, if that is fixed.
  std::optional<int64_t> distance;
};

SmallVector<Hazard> findHazards(Block *body, const AxisTable &table,
                                const AxisAnalysis &analysis);

} // namespace mlir::ssm::in_place

#endif // SSM_LIB_SCHEDULE_HAZARDS_H
