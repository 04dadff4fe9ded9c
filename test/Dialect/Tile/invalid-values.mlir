// RUN: ssm-opt %s --verify-diagnostics

#i = #tile.layout<[i = 2]>
#nk = #tile.layout<[k = 16, n = 8]>
!i = tensor<2xf32, #i>
!j = tensor<2xf32, #tile.layout<[j = 2]>>
!ij = tensor<2x2xf32, #tile.layout<[i = 2, j = 2]>>
!ints = tensor<2xi32, #i>
!half = tensor<2xf16, #i>
!mk = tensor<16x64xf16, #tile.layout<[k = 16, m = 64]>>
!mn = tensor<64x8xf32, #tile.layout<[m = 64, n = 8]>>
!b = !tile.shared<f16, #nk>
!shared = !tile.shared<f32, #i>

func.func @iota_axes(%n: i64) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a result with one axis}}
    %r = tile.iota : i32
  }
  return
}

func.func @iota_element(%n: i64) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the result to have elements of type 'i32'}}
    %r = tile.iota : !i
  }
  return
}

func.func @broadcast_axes(%n: i64, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the result to have all of the source's axes}}
    %r = tile.broadcast %i : !i to !j
  }
  return
}

func.func @broadcast_element(%n: i64, %f: f32) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the result to have elements of type 'f32'}}
    %r = tile.broadcast %f : f32 to !ints
  }
  return
}

func.func @convert(%n: i64, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the result to have the axes ["i"]}}
    %r = tile.convert %i : !i to !j
  }
  return
}

func.func @rename(%n: i64, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected exactly one axis to change its name}}
    %r = tile.rename %i : !i to !ij
  }
  return
}

func.func @slice_axes(%n: i64, %ij: !ij) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the result to have all axes but one}}
    %r = tile.slice %ij[0] : !ij to f32
  }
  return
}

func.func @slice_position(%n: i64, %ij: !ij) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a position along "j"}}
    %r = tile.slice %ij[2] : !ij to !i
  }
  return
}

func.func @gather_axis(%n: i64, %i: !i, %ints: !ints) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the source to have the axis "j"}}
    %r = tile.gather %i["j" = %ints] : (!i, !ints) -> !i
  }
  return
}

func.func @gather_loses(%n: i64, %ij: !ij, %ints: !ints) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the result to have the axis "j"}}
    %r = tile.gather %ij["i" = %ints] : (!ij, !ints) -> !i
  }
  return
}

func.func @gather_index(%n: i64, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the index to have elements of type 'i32'}}
    %r = tile.gather %i["i" = %i] : (!i, !i) -> !i
  }
  return
}

func.func @reduce_kind(%n: i64, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the kind 'add', 'max' or 'min'}}
    %r = tile.reduce "mul" %i : !i to f32
  }
  return
}

func.func @reduce_integers(%n: i64, %ints: !ints) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected floats}}
    %r = tile.reduce "add" %ints : !ints to i32
  }
  return
}

func.func @reduce_nothing(%n: i64, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected an axis that the result lacks}}
    %r = tile.reduce "add" %i : !i to !i
  }
  return
}

func.func @reduce_adds(%n: i64, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the source to have the axis "j"}}
    %r = tile.reduce "add" %i : !i to !j
  }
  return
}

func.func @mma_integers(%n: i64, %f: f32, %ints: !ints) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected operands of f16, bf16 or f32}}
    %r = tile.mma %ints, %ints into %f : !ints, !ints to f32
  }
  return
}

func.func @mma_mixed(%n: i64, %f: f32, %i: !i, %half: !half) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the second operand to have elements of type 'f16'}}
    %r = tile.mma %half, %i into %f : !half, !i to f32
  }
  return
}

func.func @mma_summed(%n: i64, %i: !i, %ij: !ij) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected both operands to have each summed axis}}
    %r = tile.mma %ij, %i into %i : !ij, !i to !i
  }
  return
}

func.func @mma_result(%n: i64, %i: !i, %j: !j) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected an operand to have the axis "j"}}
    %r = tile.mma %i, %i into %j : !i, !i to !j
  }
  return
}

func.func @wgmma_f32(%n: i64, %ij: !ij, %mn: !mn, %b: !b) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{4 of k, or 3 for f32}}
    %r = tile.wgmma %ij, %b into %mn {b_layout = #nk, m = array<i64: 1, 2, 4, 8, 16, 32>,
        n = array<i64: 1, 2, 4>, k = array<i64: 1, 2, 4, 8>} : !ij, !b to !mn
  }
  return
}

func.func @wgmma_layout(%n: i64, %mk: !mk, %mn: !mn, %b: !b) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a layout for 'a' if it is shared}}
    %r = tile.wgmma %mk, %b into %mn {a_layout = #nk, b_layout = #nk, m = array<i64: 1, 2, 4, 8, 16, 32>,
        n = array<i64: 1, 2, 4>, k = array<i64: 1, 2, 4, 8>} : !mk, !b to !mn
  }
  return
}

func.func @wgmma_bits(%n: i64, %mk: !mk, %mn: !mn, %b: !b) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected 6 bits of m, 3 to 8 of n and 4 of k}}
    %r = tile.wgmma %mk, %b into %mn {b_layout = #nk, m = array<i64: 1, 2>,
        n = array<i64: 1, 2, 4>, k = array<i64: 1, 2, 4, 8>} : !mk, !b to !mn
  }
  return
}

func.func @scan_identity(%n: i64, %f: f32, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected an init and an identity for each of one or more inputs}}
    %r:2 = tile.scan "i" (%i) init(%f) identity [] {
    ^bb0(%x: f32, %y: f32):
      tile.yield %x : f32
    } : (!i, f32) -> (!i, f32)
  }
  return
}

func.func @scan_combiner(%n: i64, %f: f32, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a combiner from two tuples to one of 'f32'}}
    %r:2 = tile.scan "i" (%i) init(%f) identity [0.0 : f32] {
    ^bb0(%x: f32):
      tile.yield %x : f32
    } : (!i, f32) -> (!i, f32)
  }
  return
}

func.func @scan_axis(%n: i64, %f: f32, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the inputs to have the inits' axes and "j"}}
    %r:2 = tile.scan "j" (%i) init(%f) identity [0.0 : f32] {
    ^bb0(%x: f32, %y: f32):
      tile.yield %x : f32
    } : (!i, f32) -> (!i, f32)
  }
  return
}

func.func @scan_results(%n: i64, %f: f32, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected results like the inputs and then the inits}}
    %r = tile.scan "i" (%i) init(%f) identity [0.0 : f32] {
    ^bb0(%x: f32, %y: f32):
      tile.yield %x : f32
    } : (!i, f32) -> !i
  }
  return
}

func.func @scan_scratch(%n: i64, %f: f32, %i: !i, %buffer: !shared) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a scratch tile for each input, or none}}
    %r:2 = tile.scan "i" (%i) init(%f) scratch(%buffer, %buffer) identity [0.0 : f32] {
    ^bb0(%x: f32, %y: f32):
      tile.yield %x : f32
    } : (!i, f32, !shared, !shared) -> (!i, f32)
  }
  return
}

func.func @look_back_types(%n: i64, %k: i32, %f: f32, %i: !i) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected inputs, inits and results of the same types}}
    %r = tile.look_back %n at %k (%i) init(%f) identity [0.0 : f32] {
    ^bb0(%x: f32, %y: f32):
      tile.yield %x : f32
    } : (!i), (f32) -> !i
  }
  return
}

func.func @look_back_element(%n: i64, %k: i32) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the inputs to have elements of type 'f32'}}
    %r = tile.look_back %n at %k (%k) init(%k) identity [0 : i32] {
    ^bb0(%x: i32, %y: i32):
      tile.yield %x : i32
    } : (i32), (i32) -> i32
  }
  return
}
