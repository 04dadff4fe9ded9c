// The core of Mamba-3, with r inputs and outputs a step.
//
//   Q_t, K_t = rotate(q_t + q_bias), rotate(k_t + k_bias)
//   W_t = v_t * mimo_v
//   l_t = sigmoid(trap_t)
//   S_t = exp(adt_t) * (S_{t-1} + (1 - l_t) * dt_t * K_{t-1}' W_{t-1})
//         + l_t * dt_t * K_t' W_t
//   O_t = (Q_t S_t + D * W_t) * silu(z_t * mimo_z)
//   y_t = sum over r of O_t * mimo_o; without mimo_o, y_ranks_t = O_t

func.func private @add_if(i1, f32, f32) -> f32
func.func private @gate_if(i1, f32, f32) -> f32
func.func private @rotate(f32, f32) -> f32

ssm.kernel @mimo_forward(
    in %q[b, t, r, g, n], in %k[b, t, r, g, n], in %v[b, t, h, p],
    in %q_bias[h, r, n], in %k_bias[h, r, n], in %mimo_v[h, r, p],
    in %angles[b, t, h, m], in %adt[b, h, t], in %dt[b, h, t], in %trap[b, h, t],
    in optional %mimo_o[h, r, p], in optional %z[b, t, h, p],
    in optional %mimo_z[h, r, p], in optional %D[h],
    out %y[b, t, h, p] like %v, out %y_ranks[b, t, r, h, p] like %v,
    out %h_last[b, h, n, p] : f32, out %k_last[b, r, h, n] like %v) {
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.axis r max 8
  ssm.axis m max 128
  ssm.axis half = %two
  ssm.factor n = half x i
  ssm.factor h = g x j

  %turned = ssm.extent m
  %pairs = ssm.extent i
  %fits = arith.cmpi sle, %turned, %pairs : i64
  ssm.require %fits, "angles must have at most n / 2 elements a head"
  %has_gate = ssm.present %z
  %has_gate_ranks = ssm.present %mimo_z
  %together = arith.cmpi eq, %has_gate, %has_gate_ranks : i1
  ssm.require %together, "z and mimo_z must be given together"

  // Pairs past m load an angle of zero.
  %pair = ssm.index i
  %angle = ssm.load %angles[m = %pair]
  %q_t = ssm.load %q
  %q_offset = ssm.load %q_bias
  %q_biased = arith.addf %q_t, %q_offset fastmath<afn> : f32
  %Q = func.call @rotate(%q_biased, %angle) : (f32, f32) -> f32
  %k_t = ssm.load %k
  %k_offset = ssm.load %k_bias
  %k_biased = arith.addf %k_t, %k_offset fastmath<afn> : f32
  %K = func.call @rotate(%k_biased, %angle) : (f32, f32) -> f32
  %v_t = ssm.load %v
  %v_ranks = ssm.load %mimo_v
  %W = arith.mulf %v_t, %v_ranks fastmath<afn> : f32

  %step = ssm.load %dt
  %trap_t = ssm.load %trap
  %own, %previous, %later = ssm.call @trapezoid_weights[t](%trap_t, %step)
      : (f32, f32) -> (f32, f32, f32)

  %log_decay = ssm.load %adt
  %readout, %S = ssm.mimo_chunk along t keys [n] values [p] ranks [r]
      (%Q, %K, %W) log_decay(%log_decay) weight(%later) self_weight(%own) like %v
  ssm.store %S, %h_last
  %length = ssm.extent t
  %end = arith.subi %length, %one : i64
  %K_end = ssm.take %K[t = %end] : f32
  ssm.store %K_end, %k_last

  %gain = ssm.load %D
  %has_skip = ssm.present %D
  %skip = arith.mulf %gain, %W : f32
  %sum = func.call @add_if(%has_skip, %readout, %skip) : (i1, f32, f32) -> f32
  %z_t = ssm.load %z
  %z_ranks = ssm.load %mimo_z
  %Z = arith.mulf %z_t, %z_ranks : f32
  %O = func.call @gate_if(%has_gate, %sum, %Z) : (i1, f32, f32) -> f32

  %o_ranks = ssm.load %mimo_o
  %terms = arith.mulf %O, %o_ranks : f32
  %y_t = ssm.reduce add %terms over [r]
  %true = arith.constant true
  %merged = ssm.present %mimo_o
  %separate = arith.xori %merged, %true : i1
  ssm.store %y_t, %y if %merged
  ssm.store %O, %y_ranks if %separate
}
