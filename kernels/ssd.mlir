// The core of Mamba-2: selective_scan's recurrence with one decay a head.
//
//   step_t = dt_t + dt_bias, then softplus if `dt_softplus`, then clamped
//   S_t    = exp(step_t * A) * S_{t-1} + step_t * x_t' B_t
//   y_t    = (S_t C_t + D * x_t) * silu(z_t)
//
// A step whose `resets` is not zero forgets S_{t-1}.

func.func private @add_if(i1, f32, f32) -> f32
func.func private @gate_if(i1, f32, f32) -> f32
func.func private @softplus_if(i1, f32) -> f32

ssm.kernel @ssd(
    in %x[b, t, h, p], in %dt[b, t, h], in %A[h],
    in %B[b, t, g, n], in %C[b, t, g, n],
    in optional %D[h, p], in optional %z[b, t, h, p], in optional %dt_bias[h],
    in optional %h0[seq, h, p, n], in optional %cu_seqlens[bounds] : int,
    in optional %resets[b, t] : int,
    out %y[b, t, h, p] like %x, out %h_last[seq, h, p, n] : f32,
    option %dt_softplus : i1 = false,
    scalar %dt_min : f32 = 0xFF800000,    // minus infinity
    scalar %dt_max : f32 = 0x7F800000) {  // infinity
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.factor h = g x j
  ssm.sequences seq in [b, t] at %cu_seqlens

  %dt_t = ssm.load %dt
  %bias = ssm.load %dt_bias
  %has_bias = ssm.present %dt_bias
  %biased = func.call @add_if(%has_bias, %dt_t, %bias) : (i1, f32, f32) -> f32
  %soft = func.call @softplus_if(%dt_softplus, %biased) : (i1, f32) -> f32
  %floored = arith.maximumf %soft, %dt_min : f32
  %step = arith.minimumf %floored, %dt_max : f32

  %rate = ssm.load %A
  %log_kept = arith.mulf %step, %rate : f32
  %reset = ssm.load %resets
  %c0 = arith.constant 0 : i64
  %forgets = arith.cmpi ne, %reset, %c0 : i64
  %log_nothing = arith.constant -100.0 : f32
  %log_decay = arith.select %forgets, %log_nothing, %log_kept : f32
  %x_t = ssm.load %x
  %B_t = ssm.load %B
  %C_t = ssm.load %C
  %start = ssm.load %h0
  %readout, %S = ssm.mimo_chunk along t keys [n] values [p] ranks []
      (%C_t, %B_t, %x_t) log_decay(%log_decay) weight(%step) self_weight(%step)
      init(%start) like %x
  ssm.store %S, %h_last

  %gain = ssm.load %D
  %has_skip = ssm.present %D
  %skip = arith.mulf %gain, %x_t : f32
  %sum = func.call @add_if(%has_skip, %readout, %skip) : (i1, f32, f32) -> f32

  %z_t = ssm.load %z
  %has_gate = ssm.present %z
  %y_t = func.call @gate_if(%has_gate, %sum, %z_t) : (i1, f32, f32) -> f32
  ssm.store %y_t, %y
}
