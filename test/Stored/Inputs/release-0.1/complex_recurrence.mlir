// A diagonal recurrence on complex numbers, as in S5 and the LRU:
//
//   h_t = a_t * h_{t-1} + x_t
//
// A step is the map h -> a * h + x, held as four floats. The combiner composes
// two such maps.

func.func private @multiply(%a: f32, %b: f32, %c: f32, %d: f32) -> (f32, f32) {
  %ac = arith.mulf %a, %c : f32
  %bd = arith.mulf %b, %d : f32
  %ad = arith.mulf %a, %d : f32
  %bc = arith.mulf %b, %c : f32
  %re = arith.subf %ac, %bd : f32
  %im = arith.addf %ad, %bc : f32
  return %re, %im : f32, f32
}

ssm.kernel @complex_recurrence(
    in %a_re[b, t, c], in %a_im[b, t, c], in %x_re[b, t, c], in %x_im[b, t, c],
    out %h_re[b, t, c] like %x_re, out %h_im[b, t, c] like %x_re) {
  %ar = ssm.load %a_re
  %ai = ssm.load %a_im
  %xr = ssm.load %x_re
  %xi = ssm.load %x_im
  %maps:4, %last:4 = ssm.scan along t (%ar, %ai, %xr, %xi)
      identity(1.0 : f32, 0.0 : f32, 0.0 : f32, 0.0 : f32) {
  ^bb0(%ar1: f32, %ai1: f32, %xr1: f32, %xi1: f32,
       %ar2: f32, %ai2: f32, %xr2: f32, %xi2: f32):
    %a:2 = func.call @multiply(%ar2, %ai2, %ar1, %ai1)
        : (f32, f32, f32, f32) -> (f32, f32)
    %kept:2 = func.call @multiply(%ar2, %ai2, %xr1, %xi1)
        : (f32, f32, f32, f32) -> (f32, f32)
    %re = arith.addf %kept#0, %xr2 : f32
    %im = arith.addf %kept#1, %xi2 : f32
    ssm.yield %a#0, %a#1, %re, %im : f32, f32, f32, f32
  }
  ssm.store %maps#2, %h_re
  ssm.store %maps#3, %h_im
}
