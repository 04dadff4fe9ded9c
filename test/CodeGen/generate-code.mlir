// RUN: ssm-opt %s --ssm-generate-code=arch=sm_90a | FileCheck %s
// RUN: ssm-opt %s --ssm-generate-code="arch=sm_120 cubin" 2>&1 | FileCheck %s --check-prefix=CUBIN
// RUN: not ssm-opt %s --ssm-generate-code=arch=sm_80 2>&1 | FileCheck %s --check-prefix=OLD
// RUN: not ssm-opt %s --ssm-generate-code=arch=sm_75 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not env SSM_PTXAS=%t.absent ssm-opt %s --ssm-generate-code=cubin 2>&1 | FileCheck %s --check-prefix=NO-PTXAS

// Shared pointers have 32 bits, and the loop keeps its one store.
// CHECK:      gpu.binary @kernels
// CHECK-SAME: .version 8.7\0A.target sm_90a
// CHECK-SAME: .entry fill
// CHECK-SAME: griddepcontrol.wait
// CHECK-SAME: st.shared.b32 \09[%r{{[0-9]+}}]
// CHECK-NOT:  st.shared

// CUBIN:    remark: fill: {{[1-9][0-9]*}} registers, 0 bytes spilled
// CUBIN:    gpu.binary @kernels {{.*}}"\7FELF
// OLD:      error: 'nvvm.griddepcontrol' op does not exist on sm_80
// UNKNOWN:  error: unknown architecture 'sm_75'; expected one of sm_80,
// NO-PTXAS: error: '{{.*}}.absent' cannot be run:

gpu.module @kernels {
  llvm.mlir.global external @shared() {addr_space = 3 : i32} : !llvm.array<0 x i8>
  llvm.func @fill(%value: f32) attributes {nvvm.kernel} {
    %step = llvm.mlir.constant(32 : i32) : i32
    %end = llvm.mlir.constant(256 : i32) : i32
    %base = llvm.mlir.addressof @shared : !llvm.ptr<3>
    %thread = nvvm.read.ptx.sreg.tid.x : i32
    nvvm.griddepcontrol wait
    llvm.br ^loop(%thread : i32)
  ^loop(%i: i32):
    %slot = llvm.getelementptr %base[%i] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, f32
    llvm.store %value, %slot : f32, !llvm.ptr<3>
    %next = llvm.add %i, %step : i32
    %more = llvm.icmp "slt" %next, %end : i32
    llvm.cond_br %more, ^loop(%next : i32), ^done
  ^done:
    llvm.return
  }
}
