#ifndef SSM_LIB_TILE_FORESIGHT_H
#define SSM_LIB_TILE_FORESIGHT_H

#include "ssm/Tile/Launches.h"

namespace mlir::ssm::tile {

/// Whether a channel can take the place of this load or store in a loop.
bool suitsChannel(const Launch &launch, Operation *access);

/// Finds what a loop of GEMMs can compute ahead of its largest state: all that
/// neither depends on that state nor has its rows. Without GEMMs, only what is
/// small.
class Foresight {
public:
  Foresight(const Launch &launch, LoopOp loop, bool takesGemms);

  /// Whether the warps that run ahead should make this store.
  bool takes(StoreOp store) const;
  /// Whether they should pass `value` on, if the state's warps need it.
  bool passesOn(Value value) const;

private:
  /// Each includes those above it.
  enum class Cost : uint8_t {
    /// Any role has it for a read of a channel and some masking.
    Free,
    /// It takes only arithmetic on small values and free ones.
    Elementwise,
    Early,
    Late
  };
  Cost getCost(Value value) const { return costs.lookup(value); }
  Cost judge(Operation *op) const;
  bool isSmall(Value value) const;
  /// Whether its axes alone leave it to the state's warps.
  bool isLate(Value value) const;

  const Launch &launch;
  LoopOp loop;
  bool takesGemms;
  Coord rows = 0;
  DenseMap<Value, Cost> costs;
};

} // namespace mlir::ssm::tile

#endif // SSM_LIB_TILE_FORESIGHT_H
