// RUN: ssm-opt %s --split-input-file --verify-diagnostics | ssm-opt --split-input-file | FileCheck %s
// RUN: ssm-opt %s --split-input-file --verify-diagnostics --ssm-write-inline-ptx | FileCheck %s --check-prefix=PTX

llvm.func @every_op(%d: i64, %r: i32, %c: f32) {
  // CHECK: ptx.wgmma_fence (%{{.*}}, %{{.*}} : f32, i32)
  // PTX: "wgmma.fence.sync.aligned;", "=f,=r,0,1,~{memory}"
  %f:2 = ptx.wgmma_fence (%c, %r : f32, i32)
  // CHECK: ptx.wgmma bf16 n 8 a(%{{.*}} : i64) transpose_a b(%{{.*}}){{$}}
  // PTX: m64n8k16.f32.bf16.bf16 {$0, $1, $2, $3}, $4, $5, 0, 1, 1, 1, 0;", "=f,=f,=f,=f,l,l,~{memory}"
  %x:4 = ptx.wgmma bf16 n 8 a(%d : i64) transpose_a b(%d)
  // CHECK: ptx.wgmma f16 n 8 a(%{{.*}} : i32, i32, i32, i32) b(%{{.*}}) transpose_b acc(
  // PTX: m64n8k16.f32.f16.f16 {$0, $1, $2, $3}, {$8, $9, $10, $11}, $12, 1, 1, 1, 1;", "=f,=f,=f,=f,0,1,2,3,r,r,r,r,l,~{memory}"
  %y:4 = ptx.wgmma f16 n 8 a(%r, %r, %r, %r : i32, i32, i32, i32) b(%d) transpose_b acc(%x#0, %x#1, %x#2, %x#3)
  // CHECK: ptx.settle (%{{.*}} : f32)
  // PTX: @odd nanosleep.u32 0; }", "=f,0,~{memory}"
  %s = ptx.settle (%c : f32)
  // CHECK: ptx.wgmma_wait 1 (%{{.*}} : f32)
  // PTX: "wgmma.wait_group.sync.aligned 1;", "=f,0,~{memory}"
  %z = ptx.wgmma_wait 1 (%y#0 : f32)
  llvm.return
}

// -----

llvm.func @f(%d: i64) {
  // expected-error @below {{expects n to be a multiple of 8 from 8 to 256}}
  %x:2 = ptx.wgmma bf16 n 4 a(%d : i64) b(%d)
}

// -----

llvm.func @f(%d: i64) {
  // expected-error @below {{expects bf16, f16 or f32 elements}}
  %x:4 = ptx.wgmma f64 n 8 a(%d : i64) b(%d)
  llvm.return
}

// -----

llvm.func @f(%d: i64) {
  // expected-error @below {{cannot transpose f32}}
  %x:4 = ptx.wgmma f32 n 8 a(%d : i64) b(%d) transpose_b
  llvm.return
}

// -----

llvm.func @f(%d: i64, %c: f32) {
  // expected-error @below {{expects no accumulators or 4}}
  %x:4 = ptx.wgmma f16 n 8 a(%d : i64) b(%d) acc(%c)
  llvm.return
}

// -----

llvm.func @f(%d: i64, %r: i32) {
  // expected-error @below {{expects A to be one i64 or four i32}}
  %x:4 = ptx.wgmma f16 n 8 a(%r : i32) b(%d)
  llvm.return
}

// -----

llvm.func @f(%d: i64, %r: i32) {
  // expected-error @below {{cannot transpose an A that is in registers}}
  %x:4 = ptx.wgmma f16 n 8 a(%r, %r, %r, %r : i32, i32, i32, i32) transpose_a b(%d)
  llvm.return
}
