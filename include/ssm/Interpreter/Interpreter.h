#ifndef SSM_INTERPRETER_INTERPRETER_H
#define SSM_INTERPRETER_INTERPRETER_H

#include "mlir/IR/BuiltinOps.h"
#include "ssm/Interpreter/HostTensor.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <variant>

namespace mlir::ssm {

/// A call's arguments by name. A scalar that is left out takes its default; an
/// `i1` is given as an integer.
struct HostArguments {
  llvm::StringMap<HostTensor> tensors;
  llvm::StringMap<std::variant<int64_t, double>> scalars;
};

// `module` holds one specialised kernel, as `prepareKernel` or a later pass on
// the ssm dialect leaves it.

/// The shape of each `out` buffer that the variant has. `arguments` need not
/// hold the outputs. It also checks the inputs' shapes and each `ssm.require`.
llvm::Expected<llvm::StringMap<llvm::SmallVector<int64_t>>>
inferOutputShapes(ModuleOp module, const HostArguments &arguments);

/// Runs the kernel in f64. `arguments` holds every buffer that the variant has.
llvm::Error interpretKernel(ModuleOp module, const HostArguments &arguments);

/// Tests on seeded random tuples that each scan's combiner is associative and
/// that its identity is one. The message starts with the scan's location.
llvm::Error checkCombiners(ModuleOp module);

} // namespace mlir::ssm

#endif // SSM_INTERPRETER_INTERPRETER_H
