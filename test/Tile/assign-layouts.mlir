// RUN: ssm-opt %s --split-input-file --verify-diagnostics --tile-assign-layouts=remarks \
// RUN:   --mlir-print-local-scope | FileCheck %s

#ij = #tile.layout<[i = 32, j = 32]>
!tile = tensor<32x32xf32, #ij>
!view = !tile.view<f32, #ij>

// Lanes lie along the contiguous axis, above a vector's elements.
// CHECK-LABEL: @copy
// CHECK:     tile.load {{.*}} -> tensor<32x32xf32, #tile.layout<[i = 32, j = 32], [j 4, j 8, j 16, i 1, i 2]>>
// CHECK-NOT: tile.convert
// CHECK:     tile.store
func.func @copy(%n: i64, %ok: i1, %k: i32) {
  tile.launch %n "warps=1" #ij {
    %rows = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {contiguous = "j", vector = 4} : !view
    %x = tile.load %rows : (!view) -> !tile
    %y = arith.mulf %x, %x : !tile
    tile.store %y, %rows : !tile, !view
  }
  return
}

// -----

#ij = #tile.layout<[i = 32, j = 32]>
!tile = tensor<32x32xf32, #ij>
!view = !tile.view<f32, #ij>

// CHECK-LABEL: @transpose
// CHECK: tile.convert {{.*}} [j 4, j 8, j 16, {{.*}} to {{.*}} [i 4, i 8,
func.func @transpose(%n: i64, %ok: i1, %k: i32) {
  tile.launch %n "warps=1" #ij {
    %rows = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {contiguous = "j", vector = 4} : !view
    %columns = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {contiguous = "i", vector = 4} : !view
    // expected-remark @below {{converted through shared memory}}
    %x = tile.load %rows : (!view) -> !tile
    tile.store %x, %columns : !tile, !view
  }
  return
}
