// RUN: ssm-opt %s --verify-diagnostics --tile-place-barriers --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=tile.barrier

#i = #tile.layout<[i = 32]>
#lanes = #tile.layout<[i = 32], [i 1, i 2, i 4, i 8, i 16]>
!tile = tensor<32xf32, #lanes>
!shared = !tile.shared<f32, #lanes>
!view = !tile.view<f32, #i>

// CHECK-LABEL: @reuse
func.func @reuse(%n: i64, %x: !tile) {
  tile.launch %n "warps=1" #i {
    %first = tile.alloc {offset = 0} : !shared
    %apart = tile.alloc {offset = 128} : !shared
    %same_bytes = tile.alloc {offset = 0} : !shared
    // CHECK-COUNT-2: tile.write
    tile.write %x, %first : !tile, !shared
    tile.write %x, %apart : !tile, !shared
    // CHECK-NEXT: tile.barrier
    // CHECK-COUNT-2: tile.read
    %a = tile.read %apart : !shared to !tile
    %b = tile.read %first : !shared to !tile
    // CHECK-NEXT: tile.barrier
    // CHECK-NEXT: tile.write
    tile.write %x, %same_bytes : !tile, !shared
  }
  return
}

// A write must also wait for the previous iteration's read.
// CHECK-LABEL: @loop
// CHECK:      tile.barrier
// CHECK-NEXT: tile.write
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.read
func.func @loop(%n: i64, %x: !tile) {
  tile.launch %n "warps=1" #i {
    %buffer = tile.alloc {offset = 0} : !shared
    tile.loop %n by 32 as "i" () : () -> () {
    ^bb0(%iteration: i32, %start: i64, %count: i32):
      tile.write %x, %buffer : !tile, !shared
      %y = tile.read %buffer : !shared to !tile
      tile.yield
    }
  }
  return
}

// CHECK-LABEL: @in_place
// CHECK:      tile.store
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.load
func.func @in_place(%n: i64, %ok: i1, %k: i32, %x: !tile) {
  tile.launch %n "warps=1" #i {
    %view = tile.view %n if %ok strides[%n] from[%k] to[%k] {in_place = "state", vector = 1} : !view
    tile.store %x, %view : !tile, !view
    %y = tile.load %view : (!view) -> !tile
  }
  return
}

// -----

func.func @unallocated(%n: i64) {
  tile.launch %n "warps=1" #tile.layout<[i = 32]> {
    // expected-error @below {{needs an offset for each shared tile; run tile-allocate-shared first}}
    %buffer = tile.alloc : !tile.shared<f32, #tile.layout<[i = 32]>>
  }
  return
}
