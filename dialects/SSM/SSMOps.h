#ifndef SSM_SSMOPS_H
#define SSM_SSMOPS_H

#include "SSM/SSMAttrs.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "SSM/SSMDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "SSM/SSMTypes.h.inc"

#include "SSM/SSMInterfaces.h.inc"

#define GET_OP_CLASSES
#include "SSM/SSMOps.h.inc"

namespace mlir::ssm {

/// What the signature says of `value`, or null if it is no kernel's argument.
ArgumentAttr getArgumentInfo(Value value);

/// Converts between a list of axes and the attribute that holds it.
SmallVector<StringAttr> getAxisNames(ArrayAttr axes);
ArrayAttr getAxesAttr(MLIRContext *context, ArrayRef<StringAttr> axes);

/// The source's axis that the compiler derived `axis` from, by which a message
/// or a schedule's word names it. A derived name is that one with a suffix,
/// which is there only to be read: `ssm.axis` says what the axis is for.
StringRef getSourceAxis(StringRef axis);

} // namespace mlir::ssm

#endif // SSM_SSMOPS_H
