// RUN: test-emulator %s | FileCheck %s
// RUN: test-emulator %s --seed=7 | FileCheck %s

!global = !llvm.ptr<1>
!shared = !llvm.ptr<3>

gpu.module @kernels {
  llvm.mlir.global external @shared() {addr_space = 3 : i32} : !llvm.array<0 x i8>

  // CHECK: masked: 252 253 254 255 9 9 9
  llvm.func @masked(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c4 = llvm.mlir.constant(4 : i32) : i32
    %c252 = llvm.mlir.constant(252 : i32) : i32
    %index = llvm.add %tid, %c252 : i32
    %from = llvm.getelementptr %in[%index] : (!global, i32) -> !global, i32
    %live = llvm.icmp "slt" %tid, %c4 : i32
    %mask = llvm.bitcast %live : i1 to vector<1xi1>
    %fill = llvm.mlir.constant(dense<9> : vector<1xi32>) : vector<1xi32>
    %loaded = llvm.intr.masked.load %from, %mask, %fill {alignment = 4 : i32}
        : (!global, vector<1xi1>, vector<1xi32>) -> vector<1xi32>
    %value = llvm.bitcast %loaded : vector<1xi32> to i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // CHECK: error: kernel 'read_past_the_end', block 0, thread 4, llvm.intr.masked.load #1 at {{.*}}memory.mlir:
  // CHECK-SAME: out-of-bounds global read of 4 bytes at byte 1024 of 'in', which has 1024 bytes
  llvm.func @read_past_the_end(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c5 = llvm.mlir.constant(5 : i32) : i32
    %c252 = llvm.mlir.constant(252 : i32) : i32
    %index = llvm.add %tid, %c252 : i32
    %from = llvm.getelementptr %in[%index] : (!global, i32) -> !global, i32
    %live = llvm.icmp "slt" %tid, %c5 : i32
    %mask = llvm.bitcast %live : i1 to vector<1xi1>
    %fill = llvm.mlir.constant(dense<9> : vector<1xi32>) : vector<1xi32>
    %loaded = llvm.intr.masked.load %from, %mask, %fill {alignment = 4 : i32}
        : (!global, vector<1xi1>, vector<1xi32>) -> vector<1xi32>
    %value = llvm.bitcast %loaded : vector<1xi32> to i32
    llvm.return
  }

  // CHECK: error: kernel 'write_before_the_start', block 0, thread 0,
  // CHECK-SAME: out-of-bounds global write of 4 bytes at byte -4 of 'out'
  llvm.func @write_before_the_start(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %index = llvm.sub %tid, %c1 : i32
    %to = llvm.getelementptr %out[%index] : (!global, i32) -> !global, i32
    llvm.store %tid, %to : i32, !global
    llvm.return
  }

  // CHECK: global write of 4 bytes at byte 0 of 'in', which is read-only
  llvm.func @write_to_an_input(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %c1 = llvm.mlir.constant(1 : i32) : i32
    llvm.store %c1, %in : i32, !global
    llvm.return
  }

  // CHECK: misaligned global read of 16 bytes at byte 8 of 'in': the address must be a multiple of 16
  llvm.func @misaligned_global(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %c2 = llvm.mlir.constant(2 : i32) : i32
    %from = llvm.getelementptr %in[%c2] : (!global, i32) -> !global, i32
    %value = llvm.load %from : !global -> vector<4xi32>
    llvm.return
  }

  // CHECK: thread 16, {{.*}} out-of-bounds shared read of 4 bytes at byte 1024; the block has 1024 bytes
  llvm.func @past_shared_memory(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c16 = llvm.mlir.constant(16 : i32) : i32
    %index = llvm.mul %tid, %c16 : i32
    %word = llvm.getelementptr %shared[%index] : (!shared, i32) -> !shared, i32
    %value = llvm.load %word : !shared -> i32
    llvm.return
  }

  // CHECK: thread 1, {{.*}} misaligned shared read of 8 bytes at byte 4
  llvm.func @misaligned_shared(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %index = llvm.mul %tid, %c1 : i32
    %word = llvm.getelementptr %shared[%index] : (!shared, i32) -> !shared, i32
    %value = llvm.load %word : !shared -> vector<2xi32>
    llvm.return
  }

  // CHECK: odd_stride:
  // CHECK-NEXT: 1 shared accesses, 0 extra wavefronts
  llvm.func @odd_stride(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c3 = llvm.mlir.constant(3 : i32) : i32
    %index = llvm.mul %tid, %c3 : i32
    %word = llvm.getelementptr %shared[%index] : (!shared, i32) -> !shared, i32
    %value = llvm.load %word : !shared -> i32
    llvm.return
  }

  // CHECK: stride_of_eight:
  // CHECK-NEXT: 1 shared accesses, 7 extra wavefronts
  // CHECK-NEXT: conflict: llvm.load #1 at
  llvm.func @stride_of_eight(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c8 = llvm.mlir.constant(8 : i32) : i32
    %index = llvm.mul %tid, %c8 : i32
    %word = llvm.getelementptr %shared[%index] : (!shared, i32) -> !shared, i32
    %value = llvm.load %word : !shared -> i32
    llvm.return
  }

  // CHECK: broadcast:
  // CHECK-NEXT: 1 shared accesses, 0 extra wavefronts
  llvm.func @broadcast(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c0 = llvm.mlir.constant(0 : i32) : i32
    %index = llvm.mul %tid, %c0 : i32
    %word = llvm.getelementptr %shared[%index] : (!shared, i32) -> !shared, i32
    %value = llvm.load %word : !shared -> i32
    llvm.return
  }

  // CHECK: dense_vectors:
  // CHECK-NEXT: 1 shared accesses, 0 extra wavefronts
  llvm.func @dense_vectors(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c4 = llvm.mlir.constant(4 : i32) : i32
    %index = llvm.mul %tid, %c4 : i32
    %word = llvm.getelementptr %shared[%index] : (!shared, i32) -> !shared, i32
    %value = llvm.load %word : !shared -> vector<4xi32>
    llvm.return
  }

  // Each quarter of the warp takes two wavefronts.
  // CHECK: sparse_vectors:
  // CHECK-NEXT: 1 shared accesses, 4 extra wavefronts
  llvm.func @sparse_vectors(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c8 = llvm.mlir.constant(8 : i32) : i32
    %index = llvm.mul %tid, %c8 : i32
    %word = llvm.getelementptr %shared[%index] : (!shared, i32) -> !shared, i32
    %value = llvm.load %word : !shared -> vector<4xi32>
    llvm.return
  }
}
