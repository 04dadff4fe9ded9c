// Where the shared tiles of a launch, or of a role, lie.

#ifndef SSM_LIB_TILE_PLACEMENT_H
#define SSM_LIB_TILE_PLACEMENT_H

#include "ssm/Tile/Launches.h"

namespace mlir::ssm::tile {

int64_t getAlignment(AllocOp alloc);

/// Gives the tiles that `block` allocates offsets from `start` on, and returns
/// their size. With `sharesInLoops`, they share memory within an iteration too.
int64_t placeTiles(Block &block, int64_t start, bool sharesInLoops);

/// The least size that they can have.
int64_t measureTiles(Block &block);

} // namespace mlir::ssm::tile

#endif // SSM_LIB_TILE_PLACEMENT_H
