#ifndef SSM_TILE_PASSES_H
#define SSM_TILE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::ssm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ssm/Tile/Passes.h.inc"

} // namespace mlir::ssm

#endif // SSM_TILE_PASSES_H
