// RUN: ssm-opt %s --tile-swizzle --mlir-print-local-scope | FileCheck %s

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
