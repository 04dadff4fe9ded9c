// The inverse behind an ssm.solve, which may be computed once and saved.

#ifndef SSM_LIB_SCHEDULE_SOLVES_H
#define SSM_LIB_SCHEDULE_SOLVES_H

#include "Rewriting.h"

namespace mlir::ssm {

/// Builds the inverse ahead of `solve`. It is also that of its transpose.
Value buildInverse(SolveOp solve);

/// Replaces `solve` by a product with `inverse`.
void applyInverse(SolveOp solve, Value inverse);

/// The first solve of `carry`, if all of them have one matrix over its chunk.
SolveOp findOnlyMatrix(CarryOp carry);

/// The axes of that matrix, less its rows and columns.
SmallVector<StringAttr> getMatrixAxes(SolveOp solve);

/// Declares a buffer for an inverse at each position of `chunks` and `axes`.
ScratchOp declareInverses(SolveOp solve, StringAttr chunks,
                          ArrayRef<StringAttr> axes, AxisTable &table);

/// Makes `carry` store each chunk's inverse there, or load it in place of its
/// solves.
void storeInverses(CarryOp carry, Value buffer, const AxisTable &table);
void loadInverses(CarryOp carry, Value buffer);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_SOLVES_H
