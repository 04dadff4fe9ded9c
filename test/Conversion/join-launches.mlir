// RUN: ssm-opt %s --split-input-file --verify-diagnostics --plan-join-launches | FileCheck %s

// CHECK:      %[[M:.*]] = plan.extent "m"
// CHECK:      %[[N:.*]] = plan.extent "n"
// CHECK:      %[[EARLIER:.*]] = arith.maxsi %[[M]]
// CHECK:      %[[LATER:.*]] = arith.maxsi %[[N]]
// CHECK:      %[[ALL:.*]] = arith.addi %[[EARLIER]], %[[LATER]]
// CHECK:      plan.launch @kernels::@a blocks %[[ALL]] threads 128 shared 64
// CHECK-SAME:   (%[[M]], %[[N]], %[[EARLIER]] : i64, i64, i64){{$}}
// CHECK-NOT:  plan.launch
plan.func @f attributes {signature = [], types = [], schedule = "s"} {
  %m = plan.extent "m"
  %n = plan.extent "n"
  plan.launch @kernels::@a blocks %m threads 128 shared 0 (%m : i64)
  plan.launch @kernels::@b blocks %n threads 128 shared 64 (%n : i64) {ssm.joins}
}

// The second function's blocks still count from 0.
// CHECK:      llvm.func @a(%{{.*}}: i64, %{{.*}}: i64, %[[START:.*]]: i64)
// CHECK:        %[[FIRST:.*]] = llvm.trunc %[[START]]
// CHECK:        %[[BLOCK:.*]] = nvvm.read.ptx.sreg.ctaid.x
// CHECK:        %[[NUMBER:.*]] = llvm.sub %[[BLOCK]], %[[FIRST]]
// CHECK:        llvm.cond_br
// CHECK:        llvm.mul %[[NUMBER]], %[[NUMBER]]
// CHECK-NOT:  llvm.func
gpu.module @kernels {
  llvm.func @a(%x: i64) {
    llvm.return
  }
  llvm.func @b(%y: i64) {
    %block = nvvm.read.ptx.sreg.ctaid.x : i32
    %square = llvm.mul %block, %block : i32
    llvm.return
  }
}

// -----

plan.func @f attributes {signature = [], types = [], schedule = "s"} {
  %n = plan.extent "n"
  plan.launch @kernels::@a blocks %n threads 128 shared 0 ()
  // expected-error @below {{can only join a launch of another function with the same threads}}
  plan.launch @kernels::@b blocks %n threads 64 shared 0 () {ssm.joins}
}

gpu.module @kernels {
  llvm.func @a() {
    llvm.return
  }
  llvm.func @b() {
    llvm.return
  }
}
