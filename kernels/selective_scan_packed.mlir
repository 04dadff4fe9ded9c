// selective_scan on a batch that may be packed, and in either direction.
//
// A step whose `resets` is not zero forgets the state that comes into it.

func.func private @add_if(i1, f32, f32) -> f32
func.func private @gate_if(i1, f32, f32) -> f32
func.func private @softplus_if(i1, f32) -> f32

ssm.kernel @selective_scan_packed(
    in %u[b, t, c], in %dt[b, t, c], in %A[c, n],
    in %B[b, t, g, n], in %C[b, t, g, n],
    in optional %D[c], in optional %z[b, t, c], in optional %dt_bias[c],
    in optional %h0[seq, c, n], in optional %cu_seqlens[bounds] : int,
    in optional %resets[b, t] : int,
    out %y[b, t, c] like %u, out %h_last[seq, c, n] : f32,
    option %dt_softplus : i1 = false, option %reverse : i1 = false) {
  ssm.axis n max 256
  ssm.factor c = g x j
  ssm.sequences seq in [b, t] at %cu_seqlens

  %dt_t = ssm.load %dt
  %bias = ssm.load %dt_bias
  %has_bias = ssm.present %dt_bias
  %biased = func.call @add_if(%has_bias, %dt_t, %bias) : (i1, f32, f32) -> f32
  %step = func.call @softplus_if(%dt_softplus, %biased) : (i1, f32) -> f32

  %u_t = ssm.load %u
  %rate = ssm.load %A
  %B_t = ssm.load %B
  %C_t = ssm.load %C
  %start = ssm.load %h0
  %reset = ssm.load %resets
  %c0 = arith.constant 0 : i64
  %forgets = arith.cmpi ne, %reset, %c0 : i64
  %readout, %last = ssm.call @selective_recurrence[t, n](
      %u_t, %step, %rate, %B_t, %C_t, %start, %forgets, %reverse)
      : (f32, f32, f32, f32, f32, f32, i1, i1) -> (f32, f32)

  %gain = ssm.load %D
  %has_skip = ssm.present %D
  %skip = arith.mulf %gain, %u_t : f32
  %sum = func.call @add_if(%has_skip, %readout, %skip) : (i1, f32, f32) -> f32

  %z_t = ssm.load %z
  %has_gate = ssm.present %z
  %y_t = func.call @gate_if(%has_gate, %sum, %z_t) : (i1, f32, f32) -> f32
  ssm.store %y_t, %y
  ssm.store %last, %h_last
}
