#ifndef SSM_CODEGEN_PASSES_H
#define SSM_CODEGEN_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::ssm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ssm/CodeGen/Passes.h.inc"

} // namespace mlir::ssm

#endif // SSM_CODEGEN_PASSES_H
