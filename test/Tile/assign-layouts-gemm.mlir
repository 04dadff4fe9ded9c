// RUN: ssm-opt %s --tile-assign-layouts --mlir-print-local-scope | FileCheck %s

#space = #tile.layout<[j = 16, k = 16, m = 16, n = 16]>
#km = #tile.layout<[k = 16, m = 16]>
#kn = #tile.layout<[k = 16, n = 16]>
#mn = #tile.layout<[m = 16, n = 16]>
#jn = #tile.layout<[j = 16, n = 16]>
#jm = #tile.layout<[j = 16, m = 16]>
!km = tensor<16x16xf16, #km>
!kn = tensor<16x16xf16, #kn>
!jn = tensor<16x16xf16, #jn>
!mn = tensor<16x16xf32, #mn>
!jm = tensor<16x16xf32, #jm>

// Each operand has the fragment of mma.sync: a lane holds a pair along the inner
// axis, four lanes cover a row of eight, and the other lane bits pick the row.
// The right one, which every warp needs, is computed once and converted.
// CHECK-LABEL: @fragments
// CHECK:      %[[B:.*]] = tile.convert
// CHECK:      tile.mma %{{.*}}, %[[B]] into
// CHECK-SAME:   [k = 16, m = 16], [k 2, k 4, m 1, m 2, m 4]>>,
// CHECK-SAME:   [k = 16, n = 16], [k 2, k 4, n 1, n 2, n 4]>> to
// CHECK-SAME:   [m = 16, n = 16], [n 2, n 4, m 1, m 2, m 4]>>
func.func @fragments(%n: i64, %ok: i1, %k: i32, %half: f16, %zero: f32) {
  tile.launch %n "warps=1" #space {
    %a = tile.broadcast %half : f16 to !km
    %b = tile.broadcast %half : f16 to !kn
    %into = tile.broadcast %zero : f32 to !mn
    %c = tile.mma %a, %b into %into : !km, !kn to !mn
    %view = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {contiguous = "n", vector = 2} : !tile.view<f32, #mn>
    tile.store %c, %view : !mn, !tile.view<f32, #mn>
  }
  return
}

// One GEMM's result is the next one's left operand where it is.
// CHECK-LABEL: @chain
// CHECK:      %[[SCORES:.*]] = tile.mma
// CHECK-NEXT: %[[NARROW:.*]] = arith.truncf %[[SCORES]]
// CHECK:      tile.mma %[[NARROW]],
func.func @chain(%n: i64, %ok: i1, %k: i32, %half: f16, %zero: f32) {
  tile.launch %n "warps=1" #space {
    %a = tile.broadcast %half : f16 to !km
    %b = tile.broadcast %half : f16 to !kn
    %into = tile.broadcast %zero : f32 to !mn
    %scores = tile.mma %a, %b into %into : !km, !kn to !mn
    %narrow = arith.truncf %scores : !mn to tensor<16x16xf16, #mn>
    %values = tile.broadcast %half : f16 to !jn
    %start = tile.broadcast %zero : f32 to !jm
    %c = tile.mma %narrow, %values into %start : tensor<16x16xf16, #mn>, !jn to !jm
    %view = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {contiguous = "j", vector = 2} : !tile.view<f32, #jm>
    tile.store %c, %view : !jm, !tile.view<f32, #jm>
  }
  return
}

// Summed over its rows, it must move between lanes, and does so once it is narrow.
// CHECK-LABEL: @transposed
// CHECK:      %[[NARROW:.*]] = arith.truncf
// CHECK-NEXT: %[[MOVED:.*]] = tile.convert %[[NARROW]] {{.*}} [n 2, n 4, m 1, m 2, m 4]>> to {{.*}} [m 2, m 4, n 1, n 2, n 4]>>
// CHECK:      tile.mma %[[MOVED]],
func.func @transposed(%n: i64, %ok: i1, %k: i32, %half: f16, %zero: f32) {
  tile.launch %n "warps=1" #space {
    %a = tile.broadcast %half : f16 to !km
    %b = tile.broadcast %half : f16 to !kn
    %into = tile.broadcast %zero : f32 to !mn
    %scores = tile.mma %a, %b into %into : !km, !kn to !mn
    %narrow = arith.truncf %scores : !mn to tensor<16x16xf16, #mn>
    %values = tile.broadcast %half : f16 to tensor<16x16xf16, #jm>
    %start = tile.broadcast %zero : f32 to tensor<16x16xf32, #jn>
    %c = tile.mma %narrow, %values into %start : tensor<16x16xf16, #mn>, tensor<16x16xf16, #jm> to tensor<16x16xf32, #jn>
    %view = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {contiguous = "j", vector = 2} : !tile.view<f32, #jn>
    tile.store %c, %view : tensor<16x16xf32, #jn>, !tile.view<f32, #jn>
  }
  return
}

// A state that a GEMM adds to stays in the accumulator's layout.
// CHECK-LABEL: @state
// CHECK:      tile.loop {{.*}} -> tensor<16x16xf32, #tile.layout<[m = 16, n = 16], [n 2, n 4, m 1, m 2, m 4]>>
// CHECK-NEXT: ^bb0({{.*}}, %[[STATE:.*]]: tensor
// CHECK:      %[[DECAYED:.*]] = arith.mulf %[[STATE]], %[[STATE]]
// CHECK-NEXT: %[[NEXT:.*]] = tile.mma {{.*}} into %[[DECAYED]]
// CHECK-NEXT: tile.yield %[[NEXT]]
func.func @state(%n: i64, %ok: i1, %k: i32, %half: f16, %zero: f32) {
  tile.launch %n "warps=1" #space {
    %init = tile.broadcast %zero : f32 to !mn
    %last = tile.loop %n by 16 as "k" (%init) : (!mn) -> !mn {
    ^bb0(%iteration: i32, %start: i64, %count: i32, %state: !mn):
      %a = tile.broadcast %half : f16 to !km
      %b = tile.broadcast %half : f16 to !kn
      %decayed = arith.mulf %state, %state : !mn
      %next = tile.mma %a, %b into %decayed : !km, !kn to !mn
      tile.yield %next : !mn
    }
    %view = tile.view %n if %ok strides[%n, %n] from[%k, %k] to[%k, %k] {contiguous = "n", vector = 2} : !tile.view<f32, #mn>
    tile.store %last, %view : !mn, !tile.view<f32, #mn>
  }
  return
}
