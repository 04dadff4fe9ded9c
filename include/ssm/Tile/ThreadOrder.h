// The steps that say when a thread does its work. Each does nothing to a block
// that has had it, so the conversion to per-thread code can catch up on them.

#ifndef SSM_TILE_THREADORDER_H
#define SSM_TILE_THREADORDER_H

#include "ssm/Tile/Launches.h"

namespace mlir::ssm::tile {

LogicalResult placeEvaluations(const Launch &launch);
LogicalResult placeGemmWaits(const Launch &launch);
LogicalResult peelLoops(const Launch &launch);

/// What is defined before `point` in its block, and used from there on. With
/// `onlyReads`, just what comes from shared memory that a barrier there frees.
SmallVector<Value> findLiveValues(Operation *point, bool onlyReads);

/// Whether a thread holds several of the terms of `reduce` along `walked`.
bool sumsSteps(const Space &space, ReduceOp reduce, Coord walked);

} // namespace mlir::ssm::tile

#endif // SSM_TILE_THREADORDER_H
