// Each sequence's sum of its steps, which are activated as in ssd. With `rate`, or with log
// decays as the steps, that is the logarithm of the whole sequence's decay.

func.func private @softplus_if(i1, f32) -> f32

ssm.kernel @log_decay(
    in %dt[b, t, h, c], in optional %dt_bias[h, c], in optional %rate[h],
    in optional %cu_seqlens[bounds] : int, in optional %resets[b, t] : int,
    out %total[seq, h, c] : f32,
    option %dt_softplus : i1 = false,
    scalar %dt_min : f32 = 0xFF800000,    // minus infinity
    scalar %dt_max : f32 = 0x7F800000) {  // infinity
  ssm.sequences seq in [b, t] at %cu_seqlens

  %raw = ssm.load %dt
  %bias = ssm.load %dt_bias
  %biased = arith.addf %raw, %bias : f32
  %soft = func.call @softplus_if(%dt_softplus, %biased) : (i1, f32) -> f32
  %floored = arith.maximumf %soft, %dt_min : f32
  %step = arith.minimumf %floored, %dt_max : f32

  %one = arith.constant 1.0 : f32
  %factor = ssm.load %rate else %one
  %log_kept = arith.mulf %step, %factor : f32
  %reset = ssm.load %resets
  %c0 = arith.constant 0 : i64
  %forgets = arith.cmpi ne, %reset, %c0 : i64
  %log_nothing = arith.constant 0xFF800000 : f32
  %term = arith.select %forgets, %log_nothing, %log_kept : f32
  %sum = ssm.reduce add %term over [t]
  ssm.store %sum, %total
}
