// Decode: one step of mamba3's recurrence, on its four states in pools.

func.func private @add_if(i1, f32, f32) -> f32
func.func private @gate_if(i1, f32, f32) -> f32
func.func private @rms_normalize(f32, f32) -> f32
func.func private @rotate(f32, f32) -> f32
func.func private @sigmoid(f32) -> f32
func.func private @wrap_angle(f32) -> f32

ssm.kernel @mamba3_step(
    inout %angle_state[slot, h, m], inout %state[slot, h, p, n],
    inout %k_state[slot, r, h, n], inout %v_state[slot, h, p],
    in %q[b, r, g, n], in %k[b, r, g, n], in %v[b, h, p],
    in %q_bias[h, r, n], in %k_bias[h, r, n], in %angles[b, h, m],
    in %adt[b, h], in %dt[b, h], in %trap[b, h],
    in optional %mimo_v[h, r, p], in optional %mimo_o[h, r, p],
    in optional %z[b, h, p], in optional %mimo_z[h, r, p], in optional %D[h],
    in optional %norm_weight[h, p], in optional %slots[b] : int,
    out %y[b, h, p] like %v, out %y_ranks[b, r, h, p] like %v,
    option %adjacent_pairs : i1 = false, option %rms_norm : i1 = false,
    scalar %norm_eps : f32 = 1.0e-5, scalar %pad_slot : i64 = -1) {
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

  // A row is padding unless its slot is real. `ult` rules out negative ones.
  %row = ssm.index b
  %place = ssm.load %slots else %row
  %has_slots = ssm.present %slots
  %differs = arith.cmpi ne, %place, %pad_slot : i64
  %unmarked = arith.select %has_slots, %differs, %true : i1
  %pool_size = ssm.extent slot
  %in_pool = arith.cmpi ult, %place, %pool_size : i64
  %live = arith.andi %unmarked, %in_pool : i1

  // Pairs past m load zeros, and so never turn.
  %pair = ssm.index i
  %angle_before = ssm.load %angle_state[slot = %place, m = %pair] if %live
  %S_before = ssm.load %state[slot = %place] if %live
  %K_before = ssm.load %k_state[slot = %place] if %live
  %v_before = ssm.load %v_state[slot = %place] if %live

  %step = ssm.load %dt
  %raw = ssm.load %angles[m = %pair]
  %half_turns = math.tanh %raw : f32
  %pi = arith.constant 3.14159274 : f32
  %half_turn = arith.mulf %step, %pi : f32
  %unwrapped = math.fma %half_turns, %half_turn, %angle_before : f32
  %angle = func.call @wrap_angle(%unwrapped) : (f32) -> f32

  %q_t = ssm.load %q
  %q_offset = ssm.load %q_bias
  %q_biased = arith.addf %q_t, %q_offset : f32
  %Q = func.call @rotate(%q_biased, %angle) : (f32, f32) -> f32
  %k_t = ssm.load %k
  %k_offset = ssm.load %k_bias
  %k_biased = arith.addf %k_t, %k_offset : f32
  %K = func.call @rotate(%k_biased, %angle) : (f32, f32) -> f32
  %v_t = ssm.load %v
  %v_ranks = ssm.load %mimo_v else %one
  %W = arith.mulf %v_t, %v_ranks : f32
  %W_before = arith.mulf %v_before, %v_ranks : f32

  // The weights scale W, which is much smaller than S.
  %log_decay = ssm.load %adt
  %decay = math.exp %log_decay : f32
  %trap_t = ssm.load %trap
  %negated = arith.negf %trap_t : f32
  %own_share = func.call @sigmoid(%trap_t) : (f32) -> f32
  %previous_share = func.call @sigmoid(%negated) : (f32) -> f32
  %own = arith.mulf %own_share, %step : f32
  %previous = arith.mulf %previous_share, %step : f32
  %decayed_previous = arith.mulf %previous, %decay : f32
  %dose = arith.mulf %own, %W : f32
  %dose_before = arith.mulf %decayed_previous, %W_before : f32
  %outer = arith.mulf %dose, %K : f32
  %outers = math.fma %dose_before, %K_before, %outer : f32
  %input = ssm.reduce add %outers over [r]
  %S = math.fma %decay, %S_before, %input : f32

  ssm.store %angle, %angle_state[slot = %place, m = %pair] if %live
  ssm.store %S, %state[slot = %place] if %live
  ssm.store %K, %k_state[slot = %place] if %live
  ssm.store %v_t, %v_state[slot = %place] if %live

  %products = arith.mulf %Q, %S : f32
  %readout = ssm.reduce add %products over [n]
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
  %gated = func.call @gate_if(%has_gate, %ungated, %Z) : (i1, f32, f32) -> f32
  %zero = arith.constant 0.0 : f32
  %O = arith.select %live, %gated, %zero : f32

  %o_ranks = ssm.load %mimo_o
  %terms = arith.mulf %O, %o_ranks : f32
  %y_t = ssm.reduce add %terms over [r]
  %merged = ssm.present %mimo_o
  %separate = arith.xori %merged, %true : i1
  ssm.store %y_t, %y if %merged
  ssm.store %O, %y_ranks if %separate
}
