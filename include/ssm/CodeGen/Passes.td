include "mlir/Pass/PassBase.td"

def WriteInlinePtxPass : Pass<"ssm-write-inline-ptx"> {
  let summary = "Writes out the instructions that LLVM has no intrinsic for";
  let description = [{
    The `ptx` dialect's ops, `nvvm.mbarrier.try_wait.parity` and
    `nvvm.barrier.arrive` become `llvm.inline_asm`.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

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
