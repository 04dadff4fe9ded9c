// The IR in the descriptions is abridged. The lit tests have it in full.

include "mlir/Pass/PassBase.td"

def WriteInlinePtxPass : Pass<"ssm-write-inline-ptx"> {
  let summary = "Writes out the instructions that LLVM has no intrinsic for";
  let description = [{
    The `ptx` dialect's ops, `nvvm.mbarrier.try_wait.parity`,
    `nvvm.barrier.arrive` and each copy with `ssm.whole_line` become `llvm.inline_asm`.

    ```mlir
    // Before
    %done = ptx.wgmma_wait 1 (%sum : f32)
    // After
    %done = llvm.inline_asm has_side_effects "wgmma.wait_group.sync.aligned 1;", ...
    ```
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def GenerateCodePass : Pass<"ssm-generate-code", "::mlir::ModuleOp"> {
  let summary = "Compiles per-thread code to PTX or a cubin";
  let description = [{
    Input: `gpu.module`s in the `llvm` and `nvvm` dialects. Output: a
    `gpu.binary` in place of each. With `cubin` it runs `ptxas`, and reports
    each kernel's registers and spills in a remark.

    ```mlir
    // Before
    gpu.module @kernels { llvm.func @scan(...) { ... } }
    // After
    gpu.binary @kernels [#gpu.object<#nvvm.target<...>, ...>]
    ```
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect",
                           "::mlir::NVVM::NVVMDialect"];
  let options = [
    Option<"arch", "arch", "std::string", "\"sm_90a\"", "The architecture">,
    Option<"cubin", "cubin", "bool", "false", "Assemble the PTX">
  ];
}
