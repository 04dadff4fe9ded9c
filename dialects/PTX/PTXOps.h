#ifndef SSM_DIALECTS_PTX_PTXOPS_H
#define SSM_DIALECTS_PTX_PTXOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"

#include "PTX/PTXDialect.h.inc"

#define GET_OP_CLASSES
#include "PTX/PTXOps.h.inc"

namespace mlir::ssm::ptx {

/// Builds inline assembly that has side effects, and returns its results. Its
/// text numbers the results and then the operands. The first `tied` operands
/// share the registers of the first results.
SmallVector<Value> buildAssembly(ImplicitLocOpBuilder &builder, StringRef text,
                                 TypeRange results, ValueRange operands,
                                 unsigned tied = 0);

/// Refuses an `nvvm` op with a predicate, which translation would drop.
LogicalResult checkUnpredicated(Operation *root);

} // namespace mlir::ssm::ptx

#endif // SSM_DIALECTS_PTX_PTXOPS_H
