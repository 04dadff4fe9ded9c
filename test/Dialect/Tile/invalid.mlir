// RUN: ssm-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected a power of two above 1 as the size of "i"}}
#layout = #tile.layout<[i = 3]>

// -----

// expected-error @below {{expected distinct axes, sorted by name}}
#layout = #tile.layout<[j = 2, i = 2]>

// -----

// expected-error @below {{expected axes of at most 63 bits in all}}
#layout = #tile.layout<[i = 4294967296, j = 4294967296]>

// -----

// expected-error @below {{expected a position along an axis}}
#layout = #tile.layout<[i = 2], [j 1]>

// -----

func.func @broadcast(%x: tensor<2xf32, #tile.layout<[i = 2]>>) {
  // expected-error @below {{expected the result to have all of the source's axes}}
  %y = tile.broadcast %x : tensor<2xf32, #tile.layout<[i = 2]>> to tensor<2xf32, #tile.layout<[j = 2]>>
  return
}

// -----

func.func @view(%n: i64, %ok: i1) {
  // expected-error @below {{expected a stride and two bounds for each axis}}
  %view = tile.view %n if %ok strides[] from[] to[] {vector = 1} : !tile.view<f32, #tile.layout<[i = 2]>>
  return
}

// -----

func.func @loop(%n: i64, %init: f32) {
  // expected-error @below {{expected each state to keep its type}}
  %last = tile.loop %n by 4 as "i" (%init) : (f32) -> f32 {
  ^bb0(%iteration: i32, %start: i64, %count: i32, %state: f32):
    tile.yield %count : i32
  }
  return
}
