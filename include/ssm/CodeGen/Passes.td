include "mlir/Pass/PassBase.td"

def GenerateCodePass : Pass<"ssm-generate-code", "::mlir::ModuleOp"> {
  let summary = "Compiles per-thread code to PTX or a cubin";
  let description = [{
    Input: `gpu.module`s in the `llvm` and `nvvm` dialects. Output: a
    `gpu.binary` in place of each. With `cubin` it runs `ptxas`, and reports
    each kernel's registers and spills in a remark.
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect",
                           "::mlir::NVVM::NVVMDialect"];
  let options = [
    Option<"arch", "arch", "std::string", "\"sm_90a\"", "The architecture">,
    Option<"cubin", "cubin", "bool", "false", "Assemble the PTX">
  ];
}
