// What a pass on tiles needs of the passes before it.

#ifndef SSM_TILE_FORM_H
#define SSM_TILE_FORM_H

#include "mlir/IR/BuiltinOps.h"
#include "ssm/Tile/Launches.h"

namespace mlir::ssm::tile {

/// The steps towards per-thread code. Each includes those above it, and is a
/// property of the ops, so a pass that has nothing to do may be left out.
enum class Form : uint8_t {
  Tiled,
  LaidOut,
  Staged,
  Pipelined,
  Connected,
  Allocated,
  Swizzled,
  Synchronized
};

/// Fails unless every launch in `module` has the form `needed`, and shows no
/// trace of the step to `tooLate` or of a later one. It names the pass that
/// `pass` must follow or precede.
LogicalResult requireForm(ModuleOp module, StringRef pass, Form needed,
                          std::optional<Form> tooLate = std::nullopt);

/// The first access that `tile-place-barriers` would put a barrier before, or
/// null. Shared memory must be allocated.
Operation *findMissingBarrier(const Launch &launch);

} // namespace mlir::ssm::tile

#endif // SSM_TILE_FORM_H
