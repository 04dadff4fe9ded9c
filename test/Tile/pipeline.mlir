// RUN: ssm-opt %s --tile-pipeline | FileCheck %s

#i = #tile.layout<[i = 32]>
#lanes = #tile.layout<[i = 32], [i 1, i 2, i 4, i 8, i 16]>
!tile = tensor<32xf32, #lanes>
!shared = !tile.shared<f32, #lanes>
!view = !tile.view<f32, #i>

// Two copies are in flight ahead of the one that is read.
// CHECK: %[[RING:.*]] = tile.alloc {slots = 3 : i64}
// CHECK: tile.copy {{.*}}, %[[RING]][
// CHECK: tile.commit
// CHECK: tile.copy {{.*}}, %[[RING]][
// CHECK: tile.commit
// CHECK: tile.loop
// CHECK:   tile.wait 1 for %[[RING]]
// CHECK:   tile.copy {{.*}}, %[[RING]][
// CHECK:   tile.commit
// CHECK:   tile.read %[[RING]][
// CHECK: tile.wait 0 for %[[RING]]
func.func @ring(%n: i64, %ok: i1, %k: i32) {
  tile.launch %n "warps=1 stages=3" #i {
    %buffer = tile.alloc : !shared
    tile.loop %n by 32 as "i" () : () -> () {
    ^bb0(%iteration: i32, %start: i64, %count: i32):
      %view = tile.view %start if %ok strides[%n] from[%k] to[%count] {contiguous = "i", vector = 1} : !view
      tile.copy #lanes %view, %buffer : !view, !shared
      %x = tile.read %buffer : !shared to !tile
      tile.store %x, %view : !tile, !view
      tile.yield
    }
  }
  return
}
