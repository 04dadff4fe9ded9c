// RUN: ssm-opt %s --tile-order-ops | FileCheck %s

#i = #tile.layout<[i = 32]>
#lanes = #tile.layout<[i = 32], [i 1, i 2, i 4, i 8, i 16]>
!tile = tensor<32xf32, #lanes>
!shared = !tile.shared<f32, #lanes>
!view = !tile.view<f32, #i>

// Two trips through shared memory come together, for one barrier to serve both.
// CHECK-COUNT-2: tile.load
// CHECK-COUNT-2: tile.write
// CHECK:         tile.read
// CHECK:         tile.store
// CHECK:         tile.read
// CHECK:         tile.store
func.func @two_trips(%n: i64, %ok: i1, %k: i32) {
  tile.launch %n "warps=1" #i {
    %first = tile.alloc : !shared
    %second = tile.alloc : !shared
    %view = tile.view %n if %ok strides[%n] from[%k] to[%k] {contiguous = "i", vector = 1} : !view
    %x = tile.load %view : (!view) -> !tile
    tile.write %x, %first : !tile, !shared
    %a = tile.read %first : !shared to !tile
    tile.store %a, %view : !tile, !view
    %y = tile.load %view : (!view) -> !tile
    tile.write %y, %second : !tile, !shared
    %b = tile.read %second : !shared to !tile
    tile.store %b, %view : !tile, !view
  }
  return
}

// A block that has no work ends before any access.
// CHECK-LABEL: @exits_first
// CHECK:       tile.load
// CHECK:       tile.exit unless
// CHECK:       tile.load
// CHECK:       tile.store
func.func @exits_first(%n: i64, %ok: i1, %k: i32) {
  tile.launch %n "warps=1" #i {
    %view = tile.view %n if %ok strides[%n] from[%k] to[%k] {contiguous = "i", vector = 1} : !view
    %flags = tile.view %n if %ok strides[] from[] to[] {vector = 1} : !tile.view<i32, #tile.layout<[]>>
    %flag = tile.load %flags : (!tile.view<i32, #tile.layout<[]>>) -> i32
    %live = arith.cmpi ne, %flag, %k : i32
    tile.exit unless %live
    %x = tile.load %view : (!view) -> !tile
    tile.store %x, %view : !tile, !view
  }
  return
}
