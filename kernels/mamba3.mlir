// A whole Mamba-3 layer core: mimo_forward with the angles summed here, and with
// the four states that let one call continue another.
//
//   angle_t  = angle_{t-1} + pi * tanh(angles_t) * dt_t
//   Q_t, K_t = rotate(q_t + q_bias), rotate(k_t + k_bias), by angle_t
//   W_t = v_t * mimo_v
//   l_t = sigmoid(trap_t)
//   S_t = exp(adt_t) * (S_{t-1} + (1 - l_t) * dt_t * K_{t-1}' W_{t-1})
//         + l_t * dt_t * K_t' W_t
//   O_t = norm(Q_t S_t + D * W_t) * silu(z_t * mimo_z)
//   y_t = sum over r of O_t * mimo_o; without mimo_o, y_ranks_t = O_t
//
// To turn every later q and k is to turn the state the other way. So the
// recurrence holds S_t turned back by angle_t, and needs only each step's turn.

func.func private @add_if(i1, f32, f32) -> f32
func.func private @gate_if(i1, f32, f32) -> f32
func.func private @rms_normalize(f32, f32) -> f32
func.func private @turn(f32, f32, f32) -> f32
func.func private @wrap_angle(f32) -> f32

// Turns pair i of x by angle i, if there is one.
func.func @rotate_first(%x: f32, %angle: f32) -> f32 {
  %one = arith.constant 1.0 : f32
  %pair = ssm.index i
  %cosines = math.cos %angle : f32
  %sines = math.sin %angle : f32
  %cos = ssm.take %cosines[m = %pair] else %one : f32
  %sin = ssm.take %sines[m = %pair] : f32
  %result = func.call @turn(%x, %cos, %sin) : (f32, f32, f32) -> f32
  return %result : f32
}

func.func @drop_whole_turns(%turns: f32) -> f32 {
  %whole = math.roundeven %turns : f32
  %result = arith.subf %turns, %whole : f32
  return %result : f32
}

// The sum of `turns` along t, in radians and less whole turns. A plain f32 sum
// would drift. Here whole ticks of 2^-22 turns are summed modulo one turn, which
// f32 does exactly, and their tiny remainders apart.
func.func @sum_turns(%turns: f32) -> f32 {
  %ticks_per_turn = arith.constant 4194304.0 : f32
  %tick = arith.constant 2.384185791015625e-7 : f32
  %scaled = arith.mulf %turns, %ticks_per_turn : f32
  %ticks = math.roundeven %scaled : f32
  %coarse = arith.mulf %ticks, %tick : f32
  %fine = arith.subf %turns, %coarse : f32
  %coarse_sums, %coarse_total = ssm.scan along t (%coarse) identity(0.0 : f32) {
  ^bb0(%earlier: f32, %later: f32):
    %both = arith.addf %earlier, %later : f32
    %rest = func.call @drop_whole_turns(%both) : (f32) -> f32
    ssm.yield %rest : f32
  }
  %fine_total = ssm.reduce add %fine over [t]
  %turn = arith.constant 6.28318548 : f32
  %total = arith.addf %coarse_total, %fine_total : f32
  %radians = arith.mulf %total, %turn : f32
  return %radians : f32
}

ssm.kernel @mamba3(
    in %q[b, t, r, g, n], in %k[b, t, r, g, n], in %v[b, t, h, p],
    in %q_bias[h, r, n], in %k_bias[h, r, n], in %angles[b, t, h, m],
    in %adt[b, h, t], in %dt[b, h, t], in %trap[b, h, t],
    in optional %mimo_v[h, r, p], in optional %mimo_o[h, r, p],
    in optional %z[b, t, h, p], in optional %mimo_z[h, r, p], in optional %D[h],
    in optional %norm_weight[h, p],
    in optional %angle0[seq, h, m], in optional %h0[seq, h, p, n],
    in optional %k0[seq, r, h, n], in optional %v0[seq, h, p],
    in optional %cu_seqlens[bounds] : int,
    out %y[b, t, h, p] like %v, out %y_ranks[b, t, r, h, p] like %v,
    out %angle_last[seq, h, m] : f32, out %h_last[seq, h, p, n] : f32,
    out %k_last[seq, r, h, n] like %v, out %v_last[seq, h, p] like %v,
    option %adjacent_pairs : i1 = false, option %rms_norm : i1 = false,
    scalar %norm_eps : f32 = 1.0e-5) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c2 = arith.constant 2 : i64
  %one = arith.constant 1.0 : f32
  %true = arith.constant true
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.axis r max 8
  ssm.axis m max 128
  ssm.axis half = %c2
  ssm.factor n = half x i swapped %adjacent_pairs
  ssm.factor h = g x j
  ssm.sequences seq in [b, t] at %cu_seqlens

  %turned = ssm.extent m
  %pairs = ssm.extent i
  %fits = arith.cmpi sle, %turned, %pairs : i64
  ssm.require %fits, "angles must have at most n / 2 elements a head"
  %has_gate = ssm.present %z
  %has_gate_ranks = ssm.present %mimo_z
  %gate_is_whole = arith.select %has_gate_ranks, %has_gate, %true : i1
  ssm.require %gate_is_whole, "mimo_z needs z"
  %has_norm_weight = ssm.present %norm_weight
  %norm_is_whole = arith.select %has_norm_weight, %rms_norm, %true : i1
  ssm.require %norm_is_whole, "norm_weight needs rms_norm"
  %continues = ssm.present %k0
  %has_v0 = ssm.present %v0
  %together = arith.cmpi eq, %continues, %has_v0 : i1
  ssm.require %together, "k0 and v0 must be given together"

  %step = ssm.load %dt
  %raw = ssm.load %angles
  %half_turns = math.tanh %raw : f32
  %half = arith.constant 0.5 : f32
  %half_step = arith.mulf %step, %half : f32
  %turns = arith.mulf %half_turns, %half_step : f32
  %total = func.call @sum_turns(%turns) : (f32) -> f32
  %offset = ssm.load %angle0
  %has_offset = ssm.present %angle0
  %angle_end = func.call @add_if(%has_offset, %total, %offset)
      : (i1, f32, f32) -> f32
  %minus_pi = arith.constant -3.14159274 : f32
  %back_step = arith.mulf %step, %minus_pi : f32
  %back = arith.mulf %half_turns, %back_step : f32

  %q_t = ssm.load %q
  %q_offset = ssm.load %q_bias
  %q_biased = arith.addf %q_t, %q_offset fastmath<afn> : f32
  %k_t = ssm.load %k
  %k_offset = ssm.load %k_bias
  %k_biased = arith.addf %k_t, %k_offset fastmath<afn> : f32
  %v_t = ssm.load %v
  %v_ranks = ssm.load %mimo_v else %one
  %W = arith.mulf %v_t, %v_ranks fastmath<afn> : f32

  %trap_t = ssm.load %trap
  %own, %previous, %later = ssm.call @trapezoid_weights[t](%trap_t, %step)
      : (f32, f32) -> (f32, f32, f32)

  // The last key of the call before still has the first step's share to add.
  %S_before = ssm.load %h0
  %K_before = ssm.load %k0
  %v_before = ssm.load %v0
  %W_before = arith.mulf %v_before, %v_ranks : f32
  %outer = ssm.contract %W_before, %K_before over [r] like %v
  %from_first = ssm.take %previous[t = %c0] : f32
  %owed = arith.mulf %outer, %from_first : f32
  %given = func.call @add_if(%continues, %S_before, %owed)
      : (i1, f32, f32) -> f32
  %back_offset = arith.negf %offset : f32
  %turned_back = func.call @rotate_first(%given, %back_offset) : (f32, f32) -> f32
  %start = arith.select %has_offset, %turned_back, %given : f32

  %log_decay = ssm.load %adt
  %readout, %last = ssm.mimo_chunk along t keys [n] values [p] ranks [r]
      (%q_biased, %k_biased, %W) log_decay(%log_decay)
      weight(%later) self_weight(%own) turn(%back over m) pairs(half, i)
      init(%start) like %v

  %gain = ssm.load %D
  %has_skip = ssm.present %D
  %skip = arith.mulf %gain, %W : f32
  %raw_O = func.call @add_if(%has_skip, %readout, %skip) : (i1, f32, f32) -> f32
  %unit_O = func.call @rms_normalize(%raw_O, %norm_eps) : (f32, f32) -> f32
  %norm_gain = ssm.load %norm_weight else %one
  %normed_O = arith.mulf %unit_O, %norm_gain : f32
  %ungated = arith.select %rms_norm, %normed_O, %raw_O : f32
  %z_t = ssm.load %z
  %z_ranks = ssm.load %mimo_z else %one
  %Z = arith.mulf %z_t, %z_ranks : f32
  %O = func.call @gate_if(%has_gate, %ungated, %Z) : (i1, f32, f32) -> f32

  %o_ranks = ssm.load %mimo_o
  %terms = arith.mulf %O, %o_ranks : f32
  %y_t = ssm.reduce add %terms over [r]
  %merged = ssm.present %mimo_o
  %separate = arith.xori %merged, %true : i1
  ssm.store %y_t, %y if %merged
  ssm.store %O, %y_ranks if %separate

  // A sequence with no steps passes its states on.
  %length = ssm.extent t
  %is_empty = arith.cmpi eq, %length, %c0 : i64
  %end = arith.subi %length, %c1 : i64
  %k_end = ssm.take %k_biased[t = %end] : f32
  %K_end = func.call @rotate_first(%k_end, %angle_end) : (f32, f32) -> f32
  %S_end = func.call @rotate_first(%last, %angle_end) : (f32, f32) -> f32
  %S = arith.select %is_empty, %S_before, %S_end : f32
  %K_after = arith.select %is_empty, %K_before, %K_end : f32
  %v_after = ssm.take %v_t[t = %end] else %v_before : f32
  %angle_after = func.call @wrap_angle(%angle_end) : (f32) -> f32
  ssm.store %angle_after, %angle_last
  ssm.store %S, %h_last
  ssm.store %K_after, %k_last
  ssm.store %v_after, %v_last
}
