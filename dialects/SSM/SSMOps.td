#ifndef SSM_OPS_TD
#define SSM_OPS_TD

include "SSM/SSMBase.td"
include "SSM/SSMInterfaces.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

include "SSM/SSMKernelOps.td"
include "SSM/SSMAccessOps.td"
include "SSM/SSMCrossAxisOps.td"
include "SSM/SSMFunctionOps.td"

#endif // SSM_OPS_TD
