#ifndef TILE_TILEOPS_H
#define TILE_TILEOPS_H

#include "SSM/SSMAttrs.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Tile/TileDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Tile/TileAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "Tile/TileTypes.h.inc"

namespace mlir::ssm::tile {

bool isTileOrScalar(Type type);

/// The layout of a tile, a view or a shared tile; null for a scalar.
LayoutAttr getLayout(Type type);

/// The element type of a tile, a view or a shared tile; a scalar's own type.
Type getElementType(Type type);

/// The bytes that an element of `type` takes in memory.
unsigned getElementBytes(Type type);

} // namespace mlir::ssm::tile

#include "Tile/TileInterfaces.h.inc"

#define GET_OP_CLASSES
#include "Tile/TileOps.h.inc"

#endif // TILE_TILEOPS_H
