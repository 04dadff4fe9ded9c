// A kernel as the lowering leaves it: y = gain * x, where y has twice x's
// length and repeats it. It has two candidates, which share nothing.

#x = #ssm.argument<name = "x", kind = in, storage = f32, contiguous = "t">
#y = #ssm.argument<name = "y", kind = out, storage = f32, contiguous = "twice">
#gain = #ssm.argument<name = "gain", kind = scalar, value = 1.0 : f32>
!x = !ssm.buffer<f32, [t]>
!y = !ssm.buffer<f32, [twice]>

module {
  plan.func @scale attributes {signature = [#x, #y, #gain], types = [!x, !y, f32], schedule = "wide"} {
    %c0 = arith.constant 0 : i64
    %c2 = arith.constant 2 : i64
    %c32 = arith.constant 32 : i64
    %t = plan.extent "t"
    %doubled = arith.muli %t, %c2 : i64
    plan.define "twice", %doubled
    %rest = arith.remsi %t, %c32 : i64
    %whole = arith.cmpi eq, %rest, %c0 : i64
    plan.assume %whole
    %processors = plan.processors
    %long = arith.cmpi sge, %t, %processors : i64
    plan.prefer %long
    %x = plan.address "x"
    %y = plan.address "y"
    %xs = plan.stride "x", 0
    %ys = plan.stride "y", 0
    %gain = plan.scalar "gain" : f32
    %bias = plan.workspace %c32 zeroed
    %blocks = arith.divsi %doubled, %c32 : i64
    plan.launch @kernels::@wide blocks %blocks threads 32 shared 128 overlap
        (%x, %xs, %y, %ys, %t, %gain, %bias : i64, i64, i64, i64, i64, f32, i64)
  }
  gpu.module @kernels {
    llvm.mlir.global external @shared() {addr_space = 3 : i32, alignment = 1024 : i64} : !llvm.array<0 x i8>
    llvm.func @wide(%x: !llvm.ptr<1>, %xs: i64, %y: !llvm.ptr<1>, %ys: i64, %t: i64, %gain: f32, %bias: !llvm.ptr<1>)
        attributes {nvvm.kernel, ssm.bank_conflicts = 0 : i64, ssm.gemm_bank_conflicts = 0 : i64} {
      %c32 = llvm.mlir.constant(32 : i32) : i32
      %block = nvvm.read.ptx.sreg.ctaid.x : i32
      %thread = nvvm.read.ptx.sreg.tid.x : i32
      %first = llvm.mul %block, %c32 : i32
      %narrow = llvm.add %first, %thread : i32
      %i = llvm.zext %narrow : i32 to i64
      %j = llvm.urem %i, %t : i64
      %from = llvm.mul %j, %xs : i64
      %to = llvm.mul %i, %ys : i64
      %source = llvm.getelementptr %x[%from] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
      %target = llvm.getelementptr %y[%to] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
      %loaded = llvm.load %source : !llvm.ptr<1> -> f32
      %shared = llvm.mlir.addressof @shared : !llvm.ptr<3>
      %slot = llvm.getelementptr %shared[%thread] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, f32
      llvm.store %loaded, %slot : f32, !llvm.ptr<3>
      nvvm.barrier0
      %value = llvm.load %slot : !llvm.ptr<3> -> f32
      %zero = llvm.load %bias : !llvm.ptr<1> -> f32
      %scaled = llvm.intr.fma(%value, %gain, %zero) : (f32, f32, f32) -> f32
      llvm.store %scaled, %target : f32, !llvm.ptr<1>
      llvm.return
    }
  }
}

module {
  plan.func @scale attributes {signature = [#x, #y, #gain], types = [!x, !y, f32], schedule = "narrow"} {
    %c2 = arith.constant 2 : i64
    %c7 = arith.constant 7 : i64
    %t = plan.extent "t"
    %doubled = arith.muli %t, %c2 : i64
    plan.define "twice", %doubled
    %allowed = arith.cmpi ne, %t, %c7 : i64
    plan.require %allowed, "t must not be 7"
    %x = plan.address "x"
    %y = plan.address "y"
    %xs = plan.stride "x", 0
    %ys = plan.stride "y", 0
    %gain = plan.scalar "gain" : f32
    plan.launch @kernels::@narrow blocks %doubled threads 1 shared 0
        (%x, %xs, %y, %ys, %t, %gain : i64, i64, i64, i64, i64, f32)
  }
  gpu.module @kernels {
    llvm.func @narrow(%x: !llvm.ptr<1>, %xs: i64, %y: !llvm.ptr<1>, %ys: i64, %t: i64, %gain: f32)
        attributes {nvvm.kernel, ssm.bank_conflicts = 0 : i64, ssm.gemm_bank_conflicts = 0 : i64} {
      %block = nvvm.read.ptx.sreg.ctaid.x : i32
      %i = llvm.zext %block : i32 to i64
      %j = llvm.urem %i, %t : i64
      %from = llvm.mul %j, %xs : i64
      %to = llvm.mul %i, %ys : i64
      %source = llvm.getelementptr %x[%from] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
      %target = llvm.getelementptr %y[%to] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
      %value = llvm.load %source : !llvm.ptr<1> -> f32
      %scaled = llvm.fmul %value, %gain : f32
      llvm.store %scaled, %target : f32, !llvm.ptr<1>
      llvm.return
    }
  }
}
