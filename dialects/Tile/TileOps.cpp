// The generated code of the ops.

#include "Tile/TileOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace mlir::ssm::tile;

#include "Tile/TileInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "Tile/TileOps.cpp.inc"
