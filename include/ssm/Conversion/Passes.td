// The IR in the descriptions is abridged. The lit tests have it in full.

include "mlir/Pass/PassBase.td"

def TilePass : Pass<"ssm-tile", "::mlir::ModuleOp"> {
  let summary = "Gives each axis a role, and turns values into tiles";
  let description = [{
    Takes a kernel whose launches are scheduled and fused, and gives a
    `plan.func` with a `tile.launch` for each. Bounded axes become tile axes,
    padded to a power of two; a carry becomes a loop; the other axes make up the
    grid. Indices become views with bounds, and padding is masked wherever an op
    works across it. What the code relies on of strides and alignment becomes
    the plan's assumptions.

    ```mlir
    // Before
    ssm.launch "..." {
      ssm.carry along t chunk 16 as t.chunk at %start ... {
        %v = ssm.load %x[b = %b, t = %t, c = %c]
    // After
    %length = plan.extent "t"
    tile.launch %blocks "..." {
      tile.loop %length by 16 as "t.chunk" ... {
        %view = tile.view %address if %valid strides[...] from[...] to[...]
        %v = tile.load %view : ... -> tensor<128x16xf32, #tile.layout<...>>
    ```
  }];
  let dependentDialects = ["::mlir::ssm::tile::TileDialect",
                           "::mlir::ssm::plan::PlanDialect"];
}

def ConvertTileToNVVMPass : Pass<"convert-tile-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Writes out the code that each thread runs";
  let description = [{
    Takes launches with layouts, allocated shared memory and barriers. Each
    becomes a `plan.launch` of a function in the `llvm` and `nvvm` dialects. An
    element is computed when it is first needed, which keeps few values live.

    ```mlir
    // Before
    tile.launch %blocks "warps=4" {
      tile.barrier
      %v = tile.read %buffer
    // After
    plan.launch @kernels::@scan blocks %blocks threads 128 shared 16384 (...)
    llvm.func @scan(...) {
      nvvm.barrier0
      %v0 = llvm.load %address : !llvm.ptr<3> -> ...
    ```
  }];
  let options = [Option<"arch", "arch", "std::string", [{"sm_80"}],
                        "The target architecture">];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::ssm::ptx::PTXDialect",
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"];
}

def JoinLaunchesPass : Pass<"plan-join-launches", "::mlir::ModuleOp"> {
  let summary = "Runs independent launches in one grid (internal)";
  let description = [{
    Takes launches of per-thread code. Each one with `ssm.joins` becomes further
    blocks of the one before it, whose function branches on the block's number.

    ```mlir
    // Before
    plan.launch @kernels::@a blocks %m threads 128 shared 0 (%x : i64)
    plan.launch @kernels::@b blocks %n threads 128 shared 64 (%y : i64) {ssm.joins}
    // After
    %both = arith.addi %m, %n : i64
    plan.launch @kernels::@a blocks %both threads 128 shared 64 (%x, %y, %m : i64, i64, i64)
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"];
}

def PredicateAccessesPass
    : Pass<"nvvm-predicate-accesses", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Turns masked loads and stores into predicated instructions";
  let description = [{
    Each mask must be all true or all false. LLVM would branch around the access
    and sink the value's computation into the branch, which keeps all of its
    inputs live.

    ```mlir
    // Before
    llvm.intr.masked.store %v, %to, %mask
    // After
    llvm.inline_asm has_side_effects "@$4 st.shared.v4.b32 [$5], {$0, $1, $2, $3};", ...
    ```
  }];
}
