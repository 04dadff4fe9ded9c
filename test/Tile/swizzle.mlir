// RUN: ssm-opt %s --split-input-file --tile-swizzle --mlir-print-local-scope | FileCheck %s

#ij = #tile.layout<[i = 32, j = 32]>
!rows = tensor<32x32xf32, #tile.layout<[i = 32, j = 32], [j 1, j 2, j 4, j 8, j 16]>>
!columns = tensor<32x32xf32, #tile.layout<[i = 32, j = 32], [i 1, i 2, i 4, i 8, i 16]>>
!shared = !tile.shared<f32, #ij>

// No plain order serves both rows and columns, so some offset bit moves both.
// CHECK: tile.alloc {{.*}} [{{.*}}i {{[0-9]+}} + j {{[0-9]+}}
func.func @transpose(%n: i64, %value: f32) {
  tile.launch %n "warps=1" #ij {
    %buffer = tile.alloc : !shared
    %x = tile.broadcast %value : f32 to !rows
    tile.write %x, %buffer : !rows, !shared
    %y = tile.read %buffer : !shared to !columns
  }
  return
}

// -----

#ij = #tile.layout<[i = 32, j = 32]>
#lines = #tile.layout<[i = 32, j = 32], [j 4, j 8, j 16, i 1, i 2]>
!columns = tensor<32x32xf32, #tile.layout<[i = 32, j = 32], [i 1, i 2, i 4, i 8, i 16]>>
!shared = !tile.shared<f32, #ij>
!view = !tile.view<f32, #ij>

// The 128 bytes that a copy takes from one line stay in one row of the banks,
// though the read would put its own lanes there.
// CHECK-LABEL: @copied
// CHECK: tile.alloc {{.*}} [j 1, j 2, j 4, j 8, j 16, i 1 + j 4, i 2 + j 8, i 4 + j 16,
func.func @copied(%n: i64, %ok: i1, %k: i32) {
  tile.launch %n "warps=1" #ij {
    %buffer = tile.alloc : !shared
    %view = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {contiguous = "j", vector = 4} : !view
    tile.copy #lines %view, %buffer : !view, !shared
    %y = tile.read %buffer : !shared to !columns
  }
  return
}
