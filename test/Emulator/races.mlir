// RUN: test-emulator %s | FileCheck %s
// RUN: test-emulator %s --seed=7 | FileCheck %s

!global = !llvm.ptr<1>
!shared = !llvm.ptr<3>

gpu.module @kernels {
  llvm.mlir.global external @shared() {addr_space = 3 : i32} : !llvm.array<0 x i8>

  // CHECK: across_warps: 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
  llvm.func @across_warps(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {blocks = 3, threads = 64, out = 64}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c32 = llvm.mlir.constant(32 : i32) : i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    llvm.store %tid, %mine : i32, !shared
    nvvm.barrier0
    %partner = llvm.xor %tid, %c32 : i32
    %theirs = llvm.getelementptr %shared[%partner] : (!shared, i32) -> !shared, i32
    %value = llvm.load %theirs : !shared -> i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // CHECK: error: kernel 'dropped_barrier', block 0,
  // CHECK-SAME: shared-memory race: {{(read|write)}} of byte {{[0-9]+}} after a {{(read|write)}} by thread {{[0-9]+}} ({{.*}}) with no barrier between
  llvm.func @dropped_barrier(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 64, out = 64}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c32 = llvm.mlir.constant(32 : i32) : i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    llvm.store %tid, %mine : i32, !shared
    %partner = llvm.xor %tid, %c32 : i32
    %theirs = llvm.getelementptr %shared[%partner] : (!shared, i32) -> !shared, i32
    %value = llvm.load %theirs : !shared -> i32
    llvm.return
  }

  // CHECK: within_a_warp: 1 0 3 2 5 4 7 6 9 8 11 10 13 12 15 14 17 16 19 18 21 20 23 22 25 24 27 26 29 28 31 30
  llvm.func @within_a_warp(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    llvm.store %tid, %mine : i32, !shared
    %all = llvm.mlir.constant(-1 : i32) : i32
    nvvm.bar.warp.sync %all : i32
    %partner = llvm.xor %tid, %c1 : i32
    %theirs = llvm.getelementptr %shared[%partner] : (!shared, i32) -> !shared, i32
    %value = llvm.load %theirs : !shared -> i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // CHECK: error: kernel 'dropped_warp_barrier', block 0, thread 0, llvm.load #1 at {{.*}}races.mlir:[[@LINE+11]]:14:
  // CHECK-SAME: read of byte 4 after a write by thread 1 (llvm.store #1 at {{.*}}) with no barrier between
  llvm.func @dropped_warp_barrier(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    llvm.store %tid, %mine : i32, !shared
    %partner = llvm.xor %tid, %c1 : i32
    %theirs = llvm.getelementptr %shared[%partner] : (!shared, i32) -> !shared, i32
    %value = llvm.load %theirs : !shared -> i32
    llvm.return
  }

  // CHECK: error: kernel 'too_narrow_a_barrier'
  // CHECK-SAME: shared-memory race: {{(read|write)}} of byte {{[0-9]+}} after a {{(read|write)}} by thread {{[0-9]+}} ({{.*}}) with no barrier between
  llvm.func @too_narrow_a_barrier(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 64, out = 64}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c32 = llvm.mlir.constant(32 : i32) : i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    llvm.store %tid, %mine : i32, !shared
    %all = llvm.mlir.constant(-1 : i32) : i32
    nvvm.bar.warp.sync %all : i32
    %partner = llvm.xor %tid, %c32 : i32
    %theirs = llvm.getelementptr %shared[%partner] : (!shared, i32) -> !shared, i32
    %value = llvm.load %theirs : !shared -> i32
    llvm.return
  }

  // CHECK: error: kernel 'write_after_read'
  // CHECK-SAME: shared-memory race: {{(read|write)}} of byte {{[0-9]+}} after a {{(read|write)}} by thread {{[0-9]+}} ({{.*}}) with no barrier between
  llvm.func @write_after_read(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 64, out = 64}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c32 = llvm.mlir.constant(32 : i32) : i32
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    llvm.store %tid, %mine : i32, !shared
    nvvm.barrier0
    %partner = llvm.xor %tid, %c32 : i32
    %theirs = llvm.getelementptr %shared[%partner] : (!shared, i32) -> !shared, i32
    %value = llvm.load %theirs : !shared -> i32
    llvm.store %value, %mine : i32, !shared
    llvm.return
  }

  // CHECK: equal_writes: 7 7 7
  llvm.func @equal_writes(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 64, out = 64}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c7 = llvm.mlir.constant(7 : i32) : i32
    llvm.store %c7, %shared : i32, !shared
    nvvm.barrier0
    %value = llvm.load %shared : !shared -> i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // CHECK: error: kernel 'unequal_writes'
  // CHECK-SAME: write of byte 0 after a write of another value by thread 0
  llvm.func @unequal_writes(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    llvm.store %tid, %shared : i32, !shared
    llvm.return
  }

  // CHECK: halves_of_a_word: 0
  llvm.func @halves_of_a_word(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %half = llvm.trunc %tid : i32 to i16
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i16
    llvm.store %half, %mine : i16, !shared
    llvm.return
  }

  // All ones is NaN in every float type.
  // CHECK: poisoned: -1 -1 -1
  llvm.func @poisoned(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %value = llvm.load %shared : !shared -> i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }
}
