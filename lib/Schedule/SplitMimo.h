// Shares the walk of a mimo_chunk among the blocks of its segments.

#ifndef SSM_LIB_SCHEDULE_SPLITMIMO_H
#define SSM_LIB_SCHEDULE_SPLITMIMO_H

#include "Splitting.h"

namespace mlir::ssm {

/// Makes `mimo` walk one segment. Each segment that another follows is summed
/// up first, and a scan of those sums gives the state at each cut. So an axis
/// of one segment passes nothing through scratch.
void splitMimo(MimoChunkOp mimo, Split split, AxisTable &table);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_SPLITMIMO_H
