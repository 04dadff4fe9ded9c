// RUN: ssm-opt %s --tile-stage-shared | FileCheck %s --implicit-check-not=tile.convert

#ij = #tile.layout<[i = 32, j = 32]>
!rows = tensor<32x32xf32, #tile.layout<[i = 32, j = 32], [j 1, j 2, j 4, j 8, j 16]>>
!columns = tensor<32x32xf32, #tile.layout<[i = 32, j = 32], [i 1, i 2, i 4, i 8, i 16]>>
!mixed = tensor<32x32xf32, #tile.layout<[i = 32, j = 32], [i 1, i 2, j 4, j 8, j 16]>>
!view = !tile.view<f32, #ij>

// CHECK-LABEL: @conversions
// CHECK:     %[[BUFFER:.*]] = tile.alloc
// CHECK:     %[[X:.*]] = tile.load
// CHECK:     tile.write %[[X]], %[[BUFFER]]
// CHECK-NOT: tile.write
// CHECK-COUNT-2: tile.read %[[BUFFER]]
func.func @conversions(%n: i64, %ok: i1, %k: i32) {
  tile.launch %n "warps=1" #ij {
    %view = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {contiguous = "j", vector = 1} : !view
    %x = tile.load %view : (!view) -> !rows
    %a = tile.convert %x : !rows to !columns
    %b = tile.convert %x : !rows to !mixed
    tile.store %a, %view : !columns, !view
    tile.store %b, %view : !mixed, !view
  }
  return
}

// CHECK-LABEL: @loop_input
// CHECK: %[[BUFFER:.*]] = tile.alloc
// CHECK: tile.loop
// CHECK:   tile.copy {{.*}}, %[[BUFFER]]
// CHECK:   %[[X:.*]] = tile.read %[[BUFFER]]
// CHECK:   tile.store %[[X]]
func.func @loop_input(%n: i64, %ok: i1, %k: i32) {
  tile.launch %n "warps=1 stages=2" #ij {
    tile.loop %n by 32 as "i" () : () -> () {
    ^bb0(%iteration: i32, %start: i64, %count: i32):
      %view = tile.view %start if %ok strides[%n, %n] from[%k, %k] to[%count, %k] {contiguous = "j", vector = 4} : !view
      %x = tile.load %view : (!view) -> !rows
      tile.store %x, %view : !rows, !view
      tile.yield
    }
  }
  return
}
