// RUN: test-emulator %s | FileCheck %s
// RUN: test-emulator %s --seed=7 | FileCheck %s

!global = !llvm.ptr<1>
!shared = !llvm.ptr<3>

gpu.module @kernels {
  llvm.mlir.global external @shared() {addr_space = 3 : i32} : !llvm.array<0 x i8>

  // In segments of 8 lanes.
  // CHECK: shuffle_up: 0 1 0 1 2 3 4 5 8 9 8 9 10 11 12 13 16 17 16 17 18 19 20 21 24 25 24 25 26 27 28 29
  llvm.func @shuffle_up(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c2 = llvm.mlir.constant(2 : i32) : i32
    %c6144 = llvm.mlir.constant(6144 : i32) : i32
    %all = llvm.mlir.constant(-1 : i32) : i32
    %value = nvvm.shfl.sync up %all, %tid, %c2, %c6144 : i32 -> i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // CHECK: shuffle_down: 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 29 30 31
  llvm.func @shuffle_down(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c3 = llvm.mlir.constant(3 : i32) : i32
    %c31 = llvm.mlir.constant(31 : i32) : i32
    %all = llvm.mlir.constant(-1 : i32) : i32
    %value = nvvm.shfl.sync down %all, %tid, %c3, %c31 : i32 -> i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // CHECK: butterfly: 5 4 7 6 1 0 3 2 13 12 15 14 9 8 11 10 21 20 23 22 17 16 19 18 29 28 31 30 25 24 27 26
  llvm.func @butterfly(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c5 = llvm.mlir.constant(5 : i32) : i32
    %c31 = llvm.mlir.constant(31 : i32) : i32
    %all = llvm.mlir.constant(-1 : i32) : i32
    %value = nvvm.shfl.sync bfly %all, %tid, %c5, %c31 : i32 -> i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // CHECK: shuffle_index: 3 3 3 3 3 3 3 3 11 11 11 11 11 11 11 11 19 19 19 19 19 19 19 19 27 27 27 27 27 27 27 27
  llvm.func @shuffle_index(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c3 = llvm.mlir.constant(3 : i32) : i32
    %c6175 = llvm.mlir.constant(6175 : i32) : i32
    %all = llvm.mlir.constant(-1 : i32) : i32
    %value = nvvm.shfl.sync idx %all, %tid, %c3, %c6175 : i32 -> i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // CHECK: ballot: 7 7 7
  llvm.func @ballot(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c3 = llvm.mlir.constant(3 : i32) : i32
    %all = llvm.mlir.constant(-1 : i32) : i32
    %low = llvm.icmp "slt" %tid, %c3 : i32
    %value = nvvm.vote.sync ballot %all, %low -> i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    llvm.store %value, %to : i32, !global
    llvm.return
  }

  // CHECK: error: kernel 'divergent_shuffle', block 0, thread 0, nvvm.shfl.sync #1
  // CHECK-SAME: divergent warp: thread 16 waits at nvvm.barrier0 #1
  llvm.func @divergent_shuffle(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %c16 = llvm.mlir.constant(16 : i32) : i32
    %c31 = llvm.mlir.constant(31 : i32) : i32
    %low = llvm.icmp "slt" %tid, %c16 : i32
    llvm.cond_br %low, ^low, ^high
  ^low:
    %all = llvm.mlir.constant(-1 : i32) : i32
    %value = nvvm.shfl.sync bfly %all, %tid, %c1, %c31 : i32 -> i32
    llvm.return
  ^high:
    nvvm.barrier0
    llvm.return
  }

  // CHECK: error: kernel 'half_a_warp_at_a_barrier'
  // CHECK-SAME: divergent warp: thread 16 has exited
  llvm.func @half_a_warp_at_a_barrier(%in: !global, %out: !global)
      attributes {nvvm.kernel} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c16 = llvm.mlir.constant(16 : i32) : i32
    %low = llvm.icmp "slt" %tid, %c16 : i32
    llvm.cond_br %low, ^low, ^high
  ^low:
    nvvm.barrier0
    llvm.return
  ^high:
    llvm.return
  }

  // CHECK: error: kernel 'two_barriers'
  // CHECK-SAME: divergent barrier: another warp waits at nvvm.barrier0
  llvm.func @two_barriers(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 64}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c32 = llvm.mlir.constant(32 : i32) : i32
    %low = llvm.icmp "slt" %tid, %c32 : i32
    llvm.cond_br %low, ^low, ^high
  ^low:
    nvvm.barrier0
    llvm.return
  ^high:
    nvvm.barrier0
    llvm.return
  }

  // CHECK: error: kernel 'deadlock', block 0, warp 0, nvvm.barrier0 #1
  // CHECK-SAME: deadlock: too few threads reach this barrier; thread 32 has exited
  llvm.func @deadlock(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 64}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %c32 = llvm.mlir.constant(32 : i32) : i32
    %low = llvm.icmp "slt" %tid, %c32 : i32
    llvm.cond_br %low, ^low, ^high
  ^low:
    nvvm.barrier0
    llvm.return
  ^high:
    llvm.return
  }

  // CHECK: named_barrier: 7 0
  llvm.func @named_barrier(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 64}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %shared = llvm.mlir.addressof @shared : !shared
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %c7 = llvm.mlir.constant(7 : i32) : i32
    %c32 = llvm.mlir.constant(32 : i32) : i32
    %c64 = llvm.mlir.constant(64 : i32) : i32
    %low = llvm.icmp "slt" %tid, %c32 : i32
    llvm.cond_br %low, ^low, ^high
  ^low:
    llvm.store %c7, %shared : i32, !shared
    llvm.call_intrinsic "llvm.nvvm.barrier.cta.arrive.aligned.count"(%c1, %c64) : (i32, i32) -> ()
    llvm.return
  ^high:
    nvvm.barrier id = %c1 number_of_threads = %c64
    %value = llvm.load %shared : !shared -> i32
    llvm.store %value, %out : i32, !global
    llvm.return
  }

  // CHECK: by_ticket: 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 31
  llvm.func @by_ticket(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {blocks = 31, threads = 1}} {
    %c0 = llvm.mlir.constant(0 : i32) : i32
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %c31 = llvm.mlir.constant(31 : i32) : i32
    %counter = llvm.getelementptr %out[%c31] : (!global, i32) -> !global, i32
    %me = llvm.atomicrmw add %counter, %c1 monotonic : !global, i32
    %first = llvm.icmp "eq" %me, %c0 : i32
    %before = llvm.sub %me, %c1 : i32
    %flag = llvm.getelementptr %out[%before] : (!global, i32) -> !global, i32
    llvm.cond_br %first, ^publish(%c0 : i32), ^poll
  ^poll:
    %seen = llvm.load %flag atomic acquire {alignment = 4 : i64} : !global -> i32
    %unset = llvm.icmp "eq" %seen, %c0 : i32
    llvm.cond_br %unset, ^poll, ^publish(%seen : i32)
  ^publish(%prefix: i32):
    %next = llvm.add %prefix, %c1 : i32
    %mine = llvm.getelementptr %out[%me] : (!global, i32) -> !global, i32
    llvm.store %next, %mine atomic release {alignment = 4 : i64} : i32, !global
    llvm.return
  }

  // A GPU need not start blocks in order.
  // CHECK: error: kernel 'by_block_index'
  // CHECK-SAME: endless spin
  llvm.func @by_block_index(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {blocks = 31, threads = 1}} {
    %c0 = llvm.mlir.constant(0 : i32) : i32
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %me = nvvm.read.ptx.sreg.ctaid.x : i32
    %first = llvm.icmp "eq" %me, %c0 : i32
    %before = llvm.sub %me, %c1 : i32
    %flag = llvm.getelementptr %out[%before] : (!global, i32) -> !global, i32
    llvm.cond_br %first, ^publish(%c0 : i32), ^poll
  ^poll:
    %seen = llvm.load %flag atomic acquire {alignment = 4 : i64} : !global -> i32
    %unset = llvm.icmp "eq" %seen, %c0 : i32
    llvm.cond_br %unset, ^poll, ^publish(%seen : i32)
  ^publish(%prefix: i32):
    %next = llvm.add %prefix, %c1 : i32
    %mine = llvm.getelementptr %out[%me] : (!global, i32) -> !global, i32
    llvm.store %next, %mine atomic release {alignment = 4 : i64} : i32, !global
    llvm.return
  }

  // Each block runs once: 0 + 1 + ... + 65535.
  // CHECK: many_blocks: 2147450880 2147450880
  llvm.func @many_blocks(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {blocks = 65536, threads = 2}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %block = nvvm.read.ptx.sreg.ctaid.x : i32
    %to = llvm.getelementptr %out[%tid] : (!global, i32) -> !global, i32
    %old = llvm.atomicrmw add %to, %block monotonic : !global, i32
    llvm.return
  }
}
