// RUN: ssm-opt %s --tile-order-ops | FileCheck %s

#space = #tile.layout<[k = 16, m = 64, n = 8]>
#kn = #tile.layout<[k = 16, n = 8]>
!a = tensor<16x64xf16, #tile.layout<[k = 16, m = 64], [k 2, k 4, m 1, m 2, m 4, m 16, m 32]>>
!b = tensor<16x8xf16, #tile.layout<[k = 16, n = 8], [k 2, k 4, n 1, n 2, n 4, 0, 0]>>
!c = tensor<64x8xf32, #tile.layout<[m = 64, n = 8], [n 2, n 4, m 1, m 2, m 4, m 16, m 32]>>
!shared = !tile.shared<f16, #kn>
!view = !tile.view<f32, #tile.layout<[m = 64, n = 8]>>
#m = array<i64: 16, 32, 64, 128, 256, 512>
#n = array<i64: 1024, 2048, 4096>
#k = array<i64: 1, 2, 4, 8>

// An accumulator comes first, so that an operand is read just before its GEMM.
// CHECK-LABEL: @accumulator_first
// CHECK:      tile.write
// CHECK-NEXT: %[[INTO:.*]] = arith.negf
// CHECK-NEXT: %[[B:.*]] = tile.read
// CHECK-NEXT: tile.mma %{{.*}}, %[[B]] into %[[INTO]]
func.func @accumulator_first(%n: i64, %ok: i1, %k: i32, %a: !a, %b: !b, %c: !c) {
  tile.launch %n "warps=4" #space {
    %buffer = tile.alloc : !shared
    tile.write %b, %buffer : !b, !shared
    %read = tile.read %buffer : !shared to !b
    %into = arith.negf %c : !c
    %sum = tile.mma %a, %read into %into : !a, !b to !c
    %view = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {vector = 1} : !view
    tile.store %sum, %view : !c, !view
  }
  return
}

// Warpgroup GEMMs start together, and run while the first result is stored. The
// one that only the next iteration needs starts last.
// CHECK-LABEL: @start_early
// CHECK:      ^bb0({{.*}}, %[[STATE:.*]]: tensor
// CHECK-NEXT: %[[FIRST:.*]] = tile.wgmma
// CHECK-NEXT: %[[SECOND:.*]] = tile.wgmma
// CHECK-NEXT: %[[NEXT:.*]] = tile.wgmma {{.*}} into %[[STATE]]
// CHECK-NEXT: tile.store %[[FIRST]]
// CHECK-NEXT: tile.store %[[SECOND]]
// CHECK-NEXT: tile.yield %[[NEXT]]
func.func @start_early(%n: i64, %ok: i1, %k: i32, %a: !a, %c: !c) {
  tile.launch %n "warps=4" #space {
    %b = tile.alloc : !shared
    %view = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {vector = 1} : !view
    %last = tile.loop %n by 16 as "k" (%c) : (!c) -> !c {
    ^bb0(%iteration: i32, %start: i64, %count: i32, %state: !c):
      %next = tile.wgmma %a, %b into %state {b_layout = #kn, m = #m, n = #n, k = #k} : !a, !shared to !c
      %first = tile.wgmma %a, %b into %c {b_layout = #kn, m = #m, n = #n, k = #k} : !a, !shared to !c
      tile.store %first, %view : !c, !view
      %second = tile.wgmma %a, %b into %c {b_layout = #kn, m = #m, n = #n, k = #k} : !a, !shared to !c
      tile.store %second, %view : !c, !view
      tile.yield %next : !c
    }
  }
  return
}

// The results of five would not fit, so each is used up before the next starts.
// CHECK-LABEL: @one_at_a_time
// CHECK-COUNT-5: tile.wgmma {{.*[[:space:]]+(%.* = tile.view.*[[:space:]]+)?}}tile.store
func.func @one_at_a_time(%n: i64, %ok: i1, %k: i32, %a: !a, %c: !c) {
  tile.launch %n "warps=4" #space {
    %b = tile.alloc : !shared
    %view = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {vector = 1} : !view
    %0 = tile.wgmma %a, %b into %c {b_layout = #kn, m = #m, n = #n, k = #k} : !a, !shared to !c
    %1 = tile.wgmma %a, %b into %c {b_layout = #kn, m = #m, n = #n, k = #k} : !a, !shared to !c
    %2 = tile.wgmma %a, %b into %c {b_layout = #kn, m = #m, n = #n, k = #k} : !a, !shared to !c
    %3 = tile.wgmma %a, %b into %c {b_layout = #kn, m = #m, n = #n, k = #k} : !a, !shared to !c
    %4 = tile.wgmma %a, %b into %c {b_layout = #kn, m = #m, n = #n, k = #k} : !a, !shared to !c
    tile.store %0, %view : !c, !view
    tile.store %1, %view : !c, !view
    tile.store %2, %view : !c, !view
    tile.store %3, %view : !c, !view
    tile.store %4, %view : !c, !view
  }
  return
}
