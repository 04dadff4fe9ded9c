#ifndef SSM_FRONTEND_PASSES_H
#define SSM_FRONTEND_PASSES_H

#include "SSM/SSMOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Pass/Pass.h"

namespace mlir::ssm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ssm/Frontend/Passes.h.inc"

} // namespace mlir::ssm

#endif // SSM_FRONTEND_PASSES_H
