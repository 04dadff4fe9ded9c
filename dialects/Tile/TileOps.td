#ifndef TILE_OPS_TD
#define TILE_OPS_TD

include "SSM/SSMBase.td"
include "Tile/TileBase.td"
include "Tile/TileInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

include "Tile/TileControlOps.td"
include "Tile/TileComputeOps.td"
include "Tile/TileMemoryOps.td"
include "Tile/TileOrderOps.td"
include "Tile/TileRoleOps.td"

#endif // TILE_OPS_TD
