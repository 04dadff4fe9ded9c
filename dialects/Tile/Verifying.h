// Checks that the verifiers of several ops share.

#ifndef TILE_VERIFYING_H
#define TILE_VERIFYING_H

#include "Tile/TileOps.h"

namespace mlir::ssm::tile {

/// The axes of a tile, a view or a shared tile; none for a scalar.
ArrayRef<StringAttr> getAxes(Value value);

/// The axes of `value` that `other` lacks.
SmallVector<StringAttr> getOwnAxes(Value value, Value other);

/// The positions along `axis`, or 1 if `value` lacks it.
int64_t getSize(Value value, StringAttr axis);

/// Fails unless `value`, the op's `role`, has elements of type `element`.
LogicalResult verifyElement(Operation *op, StringRef role, Value value,
                            Type element);

/// The same, and unless it has the axes of `model`. A null value passes.
LogicalResult verifyLike(Operation *op, StringRef role, Value value,
                         Value model, Type element);

/// Fails unless `index` picks a position along `axis` of `source` for each
/// element of the op's result.
LogicalResult verifyGather(Operation *op, Value source, StringAttr axis,
                           Value index);

/// Fails unless `signals` is a ring of mbarriers.
LogicalResult verifySignals(Operation *op, Value signals);

} // namespace mlir::ssm::tile

#endif // TILE_VERIFYING_H
