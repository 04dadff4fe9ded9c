#ifndef SSM_LIB_TILE_TENSORMAPS_H
#define SSM_LIB_TILE_TENSORMAPS_H

#include "ssm/Tile/Launches.h"

namespace mlir::ssm::tile {

/// Whether a tensor map can describe `view`, and the copy engine is worth it.
bool suitsCopyEngine(const Launch &launch, ViewOp view);

/// Gives `buffer` a layout that the copy engine can move to or from `view`, and
/// builds the map. It is null if no such layout suits the buffer's users.
Value buildTensorMap(const Launch &launch, ViewOp view, Value buffer);

} // namespace mlir::ssm::tile

#endif // SSM_LIB_TILE_TENSORMAPS_H
