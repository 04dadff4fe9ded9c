// From `arith` and `math` ops to scalar programs.

#ifndef SSM_LIB_INTERPRETER_SCALARCODE_H
#define SSM_LIB_INTERPRETER_SCALARCODE_H

#include "Arrays/Scalars.h"
#include "mlir/IR/Operation.h"
#include "llvm/Support/Error.h"

namespace mlir::ssm::interpreter {

/// The value of an integer or float attribute.
Scalar getScalar(Attribute attribute);

/// A program from the op's operands to its result.
llvm::Expected<ScalarProgram> compileOp(Operation *op);

/// A program from the block's arguments to its terminator's operands.
llvm::Expected<ScalarProgram> compileBlock(Block &block);

/// An error that starts with the location of `op`.
llvm::Error makeError(Operation *op, const Twine &message);

} // namespace mlir::ssm::interpreter

#endif // SSM_LIB_INTERPRETER_SCALARCODE_H
