#ifndef SSM_DIALECTS_PLAN_PLANOPS_H
#define SSM_DIALECTS_PLAN_PLANOPS_H

#include "SSM/SSMAttrs.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Plan/PlanDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "Plan/PlanTypes.h.inc"

#define GET_OP_CLASSES
#include "Plan/PlanOps.h.inc"

#endif // SSM_DIALECTS_PLAN_PLANOPS_H
