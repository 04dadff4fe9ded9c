// The short convolution before a scan, with its own weights for each channel.
//
//   y_t = bias + sum over i of weight[i] * x[t - past + i], then SiLU if `silu`
//
// Steps before a sequence come from x0, or are zero. A step reads only those
// with its own `seq_idx`, and its y is zero where `mask` is.

func.func private @add_if(i1, f32, f32) -> f32
func.func private @silu(f32) -> f32

ssm.kernel @causal_conv(
    in %x[b, t, c], in %weight[c, w], in optional %bias[c],
    in optional %x0[seq, c, past], in optional %cu_seqlens[bounds] : int,
    in optional %seq_idx[b, t] : int, in optional %mask[b, t] : int,
    out %y[b, t, c] like %x, out %x_last[seq, c, past] like %x,
    option %silu : i1 = false) {
  ssm.axis w max 8
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %width = ssm.extent w
  %reach = arith.subi %width, %c1 : i64
  ssm.axis past = %reach
  ssm.sequences seq in [b, t] at %cu_seqlens

  %now = ssm.index t
  %tap = ssm.index w
  %back = arith.subi %tap, %reach : i64
  %then = arith.addi %now, %back : i64
  %column = arith.addi %now, %tap : i64
  %recent = ssm.load %x[t = %then]
  %older = ssm.load %x0[past = %column]
  %has_start = ssm.present %x0
  %input = func.call @add_if(%has_start, %recent, %older) : (i1, f32, f32) -> f32

  %own = ssm.load %seq_idx
  %other = ssm.load %seq_idx[t = %then]
  %is_related = arith.cmpi eq, %own, %other : i64
  %zero = arith.constant 0.0 : f32
  %seen = arith.select %is_related, %input, %zero : f32

  %factor = ssm.load %weight
  %terms = arith.mulf %seen, %factor : f32
  %sum = ssm.reduce add %terms over [w]
  %offset = ssm.load %bias
  %has_bias = ssm.present %bias
  %biased = func.call @add_if(%has_bias, %sum, %offset) : (i1, f32, f32) -> f32
  %soft = func.call @silu(%biased) : (f32) -> f32
  %active = arith.select %silu, %soft, %biased : f32
  %flag = ssm.load %mask
  %has_mask = ssm.present %mask
  %is_off = arith.cmpi eq, %flag, %c0 : i64
  %is_padding = arith.andi %has_mask, %is_off : i1
  %y_t = arith.select %is_padding, %zero, %active : f32
  ssm.store %y_t, %y

  %length = ssm.extent t
  %age = ssm.index past
  %kept_column = arith.addi %age, %length : i64
  %kept_step = arith.subi %kept_column, %reach : i64
  %inherited = ssm.load %x0[past = %kept_column]
  %last = ssm.load %x[t = %kept_step] else %inherited
  ssm.store %last, %x_last
}
