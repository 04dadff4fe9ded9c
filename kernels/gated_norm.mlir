// The gated RMS norm after a scan, over each group of channels.
//
//   norm(u) = u / sqrt(mean over c of u^2 + eps) * weight + bias
//   y       = norm(x * gate) if `gate_first`, else norm(x) * gate
//
// The gate is silu(z), or sigmoid(z) with `sigmoid_gate`.

func.func private @add_if(i1, f32, f32) -> f32
func.func private @sigmoid(f32) -> f32

ssm.kernel @gated_norm(
    in %x[b, t, g, c], in %weight[g, c], in optional %z[b, t, g, c], in optional %bias[g, c],
    out %y[b, t, g, c] like %x,
    scalar %eps : f32 = 1.0e-5, option %gate_first : i1 = true,
    option %sigmoid_gate : i1 = false) {
  ssm.axis c max 32768

  %z_t = ssm.load %z
  %opening = func.call @sigmoid(%z_t) : (f32) -> f32
  %soft = arith.mulf %z_t, %opening : f32
  %gate = arith.select %sigmoid_gate, %opening, %soft : f32
  %has_gate = ssm.present %z
  %is_early = arith.andi %has_gate, %gate_first : i1
  %is_late = arith.xori %has_gate, %is_early : i1

  %x_t = ssm.load %x
  %gated_x = arith.mulf %x_t, %gate : f32
  %u = arith.select %is_early, %gated_x, %x_t : f32
  %square = arith.mulf %u, %u : f32
  %sum = ssm.reduce add %square over [c]
  %extent = ssm.extent c
  %count = arith.sitofp %extent : i64 to f32
  %mean = arith.divf %sum, %count : f32
  %padded = arith.addf %mean, %eps : f32
  %scale = math.rsqrt %padded : f32
  %unit = arith.mulf %u, %scale : f32

  %gain = ssm.load %weight
  %weighed = arith.mulf %unit, %gain : f32
  %offset = ssm.load %bias
  %has_bias = ssm.present %bias
  %normed = func.call @add_if(%has_bias, %weighed, %offset) : (i1, f32, f32) -> f32
  %gated = arith.mulf %normed, %gate : f32
  %y_t = arith.select %is_late, %gated, %normed : f32
  ssm.store %y_t, %y
}
