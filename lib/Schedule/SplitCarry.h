// Shares the work of a carry among blocks.

#ifndef SSM_LIB_SCHEDULE_SPLITCARRY_H
#define SSM_LIB_SCHEDULE_SPLITCARRY_H

#include "Linearity.h"
#include "Splitting.h"

namespace mlir::ssm {

/// Why `carry` cannot be split into segments, or nothing if it can.
std::optional<StringRef> findObstacleToSplit(CarryOp carry,
                                             const AxisTable &table,
                                             const AxisAnalysis &analysis);

/// Makes `carry` walk one segment, from the state that those before it leave.
void splitCarry(CarryOp carry, Split split, AxisTable &table);

/// Makes the sums over `axis` in `carry` run over a tile of it, and adds up the
/// blocks' `shares` of the results afterwards.
void splitSums(CarryOp carry, const Linearity &shares, StringAttr axis,
               Split split);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_SPLITCARRY_H
