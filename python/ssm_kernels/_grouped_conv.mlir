// causal_conv and SiLU on channels that lie in groups with gaps between them, as
// in a projection that interleaves each head's queries, keys and values. With
// `l2_norm`, each group then gets the length 1.

func.func private @silu(f32) -> f32

ssm.kernel @grouped_conv(
    in %x[b, t, g, c], in %weight[g, c, w], in optional %cu_seqlens[bounds] : int,
    out %y[b, t, g, c] like %x, option %l2_norm : i1 = false) {
  ssm.axis w max 8
  ssm.axis c max 4096
  ssm.sequences seq in [b, t] at %cu_seqlens
  %c1 = arith.constant 1 : i64
  %width = ssm.extent w
  %reach = arith.subi %width, %c1 : i64
  %now = ssm.index t
  %tap = ssm.index w
  %back = arith.subi %tap, %reach : i64
  %then = arith.addi %now, %back : i64
  %input = ssm.load %x[t = %then]
  %factor = ssm.load %weight
  %terms = arith.mulf %input, %factor : f32
  %sum = ssm.reduce add %terms over [w]
  %active = func.call @silu(%sum) : (f32) -> f32
  %y_t = ssm.call @l2_normalize_if[c](%l2_norm, %active) : (i1, f32) -> f32
  ssm.store %y_t, %y
}
