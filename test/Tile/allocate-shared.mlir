// RUN: ssm-opt %s --tile-allocate-shared | FileCheck %s

#i = #tile.layout<[i = 32]>
#lanes = #tile.layout<[i = 32], [i 1, i 2, i 4, i 8, i 16]>
!tile = tensor<32xf32, #lanes>
!shared = !tile.shared<f32, #lanes>
!view = !tile.view<f32, #i>

// CHECK-LABEL: @in_turn
// CHECK-COUNT-2: tile.alloc {offset = 0 : i64}
// CHECK:         shared = 128
func.func @in_turn(%n: i64) {
  tile.launch %n "warps=1" #i {
    %first = tile.alloc : !shared
    %second = tile.alloc : !shared
    %x = tile.read %first : !shared to !tile
    tile.write %x, %second : !tile, !shared
  }
  return
}

// CHECK-LABEL: @in_a_loop
// CHECK: tile.alloc {offset = 256 : i64}
// CHECK: tile.alloc {offset = 0 : i64, slots = 2
// CHECK: shared = 384
func.func @in_a_loop(%n: i64) {
  tile.launch %n "warps=1" #i {
    %single = tile.alloc : !shared
    %ring = tile.alloc {slots = 2} : !shared
    tile.loop %n by 32 as "i" () : () -> () {
    ^bb0(%iteration: i32, %start: i64, %count: i32):
      %x = tile.read %ring[%iteration] : !shared to !tile
      tile.write %x, %single : !tile, !shared
      tile.yield
    }
  }
  return
}
