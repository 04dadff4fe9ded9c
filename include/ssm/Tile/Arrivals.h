// Who arrives at the mbarriers of a channel between roles.

#ifndef SSM_TILE_ARRIVALS_H
#define SSM_TILE_ARRIVALS_H

#include "ssm/Tile/Launches.h"

namespace mlir::ssm::tile {
/// Whether each thread of `role` arrives when it releases `tiles`, or one lane
/// of each warp. A thread that touches a tile itself says so itself, which is
/// the only order that compute-sanitizer's racecheck follows. A lane is enough
/// where only TMA and wgmma do.
inline bool arrivesPerThread(RoleOp role, ValueRange tiles) {
  return llvm::any_of(tiles, [&](Value tile) {
    return llvm::any_of(tile.getUsers(), [&](Operation *user) {
      auto copy = dyn_cast<CopyOp>(user);
      return role->isAncestor(user) &&
             (isa<ReadOp, WriteOp>(user) || (copy && !copy.getMap()));
    });
  });
}
} // namespace mlir::ssm::tile

#endif // SSM_TILE_ARRIVALS_H
