// RUN: test-emulator %s | FileCheck %s
// RUN: test-emulator %s --seed=7 | FileCheck %s

!global = !llvm.ptr<1>
!shared = !llvm.ptr<3>

gpu.module @kernels {
  llvm.mlir.global external @shared() {addr_space = 3 : i32} : !llvm.array<0 x i8>

  // CHECK: waits: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
  llvm.func @waits(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %from = llvm.getelementptr %in[%tid] : (!global, i32) -> !global, i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    nvvm.cp.async.shared.global %mine, %from, 4, cache = ca : !shared, !global
    nvvm.cp.async.commit.group
    nvvm.cp.async.commit.group
    nvvm.cp.async.wait.group 1
    %value = llvm.load %mine : !shared -> i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // CHECK: error: kernel 'dropped_wait'
  // CHECK-SAME: read of byte 0 after an async copy by thread 0 (nvvm.cp.async.shared.global #1 at {{.*}}) that is still in flight
  llvm.func @dropped_wait(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %from = llvm.getelementptr %in[%tid] : (!global, i32) -> !global, i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    nvvm.cp.async.shared.global %mine, %from, 4, cache = ca : !shared, !global
    nvvm.cp.async.commit.group
    nvvm.barrier0
    %value = llvm.load %mine : !shared -> i32
    llvm.return
  }

  // CHECK: error: kernel 'dropped_commit'
  // CHECK-SAME: read of byte 0 after an async copy by thread 0 (nvvm.cp.async.shared.global #1 at {{.*}}) that is still in flight
  llvm.func @dropped_commit(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %from = llvm.getelementptr %in[%tid] : (!global, i32) -> !global, i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    nvvm.cp.async.shared.global %mine, %from, 4, cache = ca : !shared, !global
    nvvm.cp.async.wait.group 0
    %value = llvm.load %mine : !shared -> i32
    llvm.return
  }

  // CHECK: error: kernel 'waits_for_too_few'
  // CHECK-SAME: read of byte 0 after an async copy by thread 0 (nvvm.cp.async.shared.global #1 at {{.*}}) that is still in flight
  llvm.func @waits_for_too_few(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %from = llvm.getelementptr %in[%tid] : (!global, i32) -> !global, i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    nvvm.cp.async.shared.global %mine, %from, 4, cache = ca : !shared, !global
    nvvm.cp.async.commit.group
    nvvm.cp.async.wait.group 1
    %value = llvm.load %mine : !shared -> i32
    llvm.return
  }

  // CHECK: error: kernel 'barrier_before_wait'
  // CHECK-SAME: read of byte 0 after a write by thread 0 ({{.*}}) with no barrier between
  llvm.func @barrier_before_wait(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %from = llvm.getelementptr %in[%tid] : (!global, i32) -> !global, i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    nvvm.cp.async.shared.global %mine, %from, 4, cache = ca : !shared, !global
    nvvm.cp.async.commit.group
    nvvm.barrier0
    nvvm.cp.async.wait.group 0
    %value = llvm.load %mine : !shared -> i32
    %other = llvm.load %shared : !shared -> i32
    llvm.return
  }

  // The rest is zero-filled, and a source size of 0 reads nothing.
  // CHECK: source_size: 252 253 0 0 0 0 0 0 0
  llvm.func @source_size(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c0 = llvm.mlir.constant(0 : i32) : i32
    %c4 = llvm.mlir.constant(4 : i32) : i32
    %c8 = llvm.mlir.constant(8 : i32) : i32
    %c252 = llvm.mlir.constant(252 : i32) : i32
    %c999 = llvm.mlir.constant(999 : i32) : i32
    %first = llvm.mul %tid, %c4 : i32
    %mine = llvm.getelementptr %shared[%first] : (!shared, i32) -> !shared, i32
    %live = llvm.icmp "eq" %tid, %c0 : i32
    %size = llvm.select %live, %c8, %c0 : i1, i32
    %index = llvm.select %live, %c252, %c999 : i1, i32
    %from = llvm.getelementptr %in[%index] : (!global, i32) -> !global, i32
    nvvm.cp.async.shared.global %mine, %from, 16, cache = cg, %size : !shared, !global, i32
    nvvm.cp.async.commit.group
    nvvm.cp.async.wait.group 0
    nvvm.barrier0
    %word = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    %value = llvm.load %word : !shared -> i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // CHECK: error: kernel 'source_overwritten'
  // CHECK-SAME: the source was overwritten while the copy was in flight
  llvm.func @source_overwritten(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %from = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    nvvm.cp.async.shared.global %mine, %from, 4, cache = ca : !shared, !global
    nvvm.cp.async.commit.group
    llvm.store %c1, %from : i32, !global
    nvvm.cp.async.wait.group 0
    llvm.return
  }
}
