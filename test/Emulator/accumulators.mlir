// RUN: test-emulator %s | FileCheck %s

// A and B are all ones, so that each product adds 16.
!global = !llvm.ptr<1>
!shared = !llvm.ptr<3>

gpu.module @kernels {
  llvm.mlir.global external @shared() {addr_space = 3 : i32} : !llvm.array<0 x i8>

  // The results: a sum that was waited for, one that was read early, and one
  // that its wait did not cover. NaN converts to 0.
  // CHECK: waits: 16 0 0
  llvm.func @waits(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 128, out = 3}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %ones = llvm.mlir.constant(0x3f803f80 : i32) : i32
    %b = llvm.mlir.constant(0x80040 : i64) : i64
    %shared = llvm.mlir.addressof @shared : !shared
    %mine = llvm.getelementptr %shared[%tid] : (!shared, i32) -> !shared, i32
    llvm.store %ones, %mine : i32, !shared
    nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}
    nvvm.barrier0
    ptx.wgmma_fence
    %x:4 = ptx.wgmma bf16 n 8 a(%ones, %ones, %ones, %ones : i32, i32, i32, i32) b(%b)
    nvvm.wgmma.commit.group.sync.aligned
    %y:4 = ptx.wgmma bf16 n 8 a(%ones, %ones, %ones, %ones : i32, i32, i32, i32) b(%b)
    nvvm.wgmma.commit.group.sync.aligned
    %waited:2 = ptx.wgmma_wait 1 (%x#0, %y#0 : f32, f32)
    ptx.wgmma_wait 0
    %0 = llvm.fptosi %waited#0 : f32 to i32
    %1 = llvm.fptosi %x#1 : f32 to i32
    %2 = llvm.fptosi %waited#1 : f32 to i32
    %second = llvm.getelementptr %out[1] : (!global) -> !global, i32
    %third = llvm.getelementptr %out[2] : (!global) -> !global, i32
    llvm.store %0, %out : i32, !global
    llvm.store %1, %second : i32, !global
    llvm.store %2, %third : i32, !global
    llvm.return
  }

  // CHECK: error: kernel 'one_warp', block 0, warp 0, ptx.wgmma_fence #1 at {{.*}}: needs a warpgroup of 128 threads
  llvm.func @one_warp(%in: !global, %out: !global) attributes {nvvm.kernel} {
    ptx.wgmma_fence
    llvm.return
  }

  // CHECK: error: kernel 'one_warp_skips', block 0, warp 3, ptx.wgmma #1 at {{.*}}: divergent warpgroup
  llvm.func @one_warp_skips(%in: !global, %out: !global)
      attributes {nvvm.kernel, test.launch = {threads = 128}} {
    %tid = nvvm.read.ptx.sreg.tid.x : i32
    %most = llvm.mlir.constant(96 : i32) : i32
    %b = llvm.mlir.constant(0x80040 : i64) : i64
    %takes_part = llvm.icmp "slt" %tid, %most : i32
    llvm.cond_br %takes_part, ^multiply, ^exit
  ^multiply:
    ptx.wgmma_fence
    %x:4 = ptx.wgmma bf16 n 8 a(%b : i64) b(%b)
    nvvm.wgmma.commit.group.sync.aligned
    ptx.wgmma_wait 0
    llvm.br ^exit
  ^exit:
    llvm.return
  }
}
