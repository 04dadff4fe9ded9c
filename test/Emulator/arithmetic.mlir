// RUN: test-emulator %s | FileCheck %s
// RUN: test-emulator %s --seed=7 | FileCheck %s

!global = !llvm.ptr<1>

gpu.module @kernels {

  // CHECK: division_by_zero: -1{{$}}
  llvm.func @division_by_zero(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 1, out = 1}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c5 = llvm.mlir.constant(5 : i32) : i32
    %value = llvm.sdiv %c5, %tid : i32
    llvm.store %value, %out : i32, !global
    llvm.return
  }

  // CHECK: division_overflow: -2147483648{{$}}
  llvm.func @division_overflow(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 1, out = 1}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %least = llvm.mlir.constant(-2147483648 : i32) : i32
    %divisor = llvm.sub %tid, %c1 : i32
    %value = llvm.sdiv %least, %divisor : i32
    llvm.store %value, %out : i32, !global
    llvm.return
  }

  // CHECK: flushed: 0{{$}}
  llvm.func @flushed(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 1, out = 1}} {
    %x = llvm.mlir.constant(-130.0 : f32) : f32
    %y = llvm.call_intrinsic "llvm.nvvm.ex2.approx.ftz"(%x) : (f32) -> f32
    %value = llvm.bitcast %y : f32 to i32
    llvm.store %value, %out : i32, !global
    llvm.return
  }

  // CHECK: denormal: 524288{{$}}
  llvm.func @denormal(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 1, out = 1}} {
    %x = llvm.mlir.constant(-130.0 : f32) : f32
    %y = llvm.call_intrinsic "llvm.nvvm.ex2.approx"(%x) : (f32) -> f32
    %value = llvm.bitcast %y : f32 to i32
    llvm.store %value, %out : i32, !global
    llvm.return
  }

  // 257 and 259 become 256 and 260: 0x43824380.
  // CHECK: bf16_ties_to_even: 1132610432{{$}}
  llvm.func @bf16_ties_to_even(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 1, out = 1}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c257 = llvm.mlir.constant(257 : i32) : i32
    %bits = llvm.add %tid, %c257 : i32
    %x = llvm.uitofp %bits : i32 to f32
    %step = llvm.mlir.constant(dense<[0.0, 2.0]> : vector<2xf32>) : vector<2xf32>
    %one = llvm.bitcast %x : f32 to vector<1xf32>
    %two = llvm.shufflevector %one, %one [0, 0] : vector<1xf32>
    %sum = llvm.fadd %two, %step : vector<2xf32>
    %pair = llvm.fptrunc %sum : vector<2xf32> to vector<2xbf16>
    %value = llvm.bitcast %pair : vector<2xbf16> to i32
    llvm.store %value, %out : i32, !global
    llvm.return
  }

  // CHECK: tf32_ties_away: 2050{{$}}
  llvm.func @tf32_ties_away(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 1, out = 1}} {
    %x = llvm.mlir.constant(2049.0 : f32) : f32
    %bits = nvvm.convert.float.to.tf32 %x {rnd = #nvvm.fp_rnd_mode<rna>}
    %y = llvm.bitcast %bits : i32 to f32
    %value = llvm.fptosi %y : f32 to i32
    llvm.store %value, %out : i32, !global
    llvm.return
  }

  // CHECK: error: kernel 'unknown': cannot emulate nvvm.read.ptx.sreg.clock #1 at
  llvm.func @unknown(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %value = nvvm.read.ptx.sreg.clock : i32
    llvm.return
  }

  // CHECK: error: kernel 'too_many_threads' is launched with 2048 threads, but takes from 1 to 1024
  llvm.func @too_many_threads(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 2048}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %value = llvm.add %tid, %tid : i32
    llvm.return
  }
}
