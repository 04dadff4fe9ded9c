// delta_rule_step for a serving engine, with the pool of ssd_decode and the
// draft tree of state_update.

!pool = !ssm.buffer<f32, [slot, h, p, n]>
!scales = !ssm.buffer<f32, [slot, h, p]>
!seed = !ssm.buffer<i64, [seeds]>
!drafts = !ssm.buffer<i64, [seq, drafts]>
!dst_drafts = !ssm.buffer<i64, [seq, dst_drafts]>
!per_sequence = !ssm.buffer<i64, [seq]>
!head_gates = !ssm.buffer<f32, [b, t, h]>
!key_gates = !ssm.buffer<f32, [b, t, h, n]>
!per_head = !ssm.buffer<f32, [h]>
!per_key = !ssm.buffer<f32, [h, n]>

func.func private @load_state(!pool, !scales, i64, i1) -> f32
func.func private @store_state(f32, !pool, !scales, !seed, i64, i1)
func.func private @find_source(!drafts, !per_sequence, i64) -> (i64, i1)
func.func private @find_target(!drafts, !dst_drafts, i64, i64) -> (i64, i1)
func.func private @load_gates(!head_gates, !key_gates, !per_head, !per_head, !per_key) -> (f32, f32)

ssm.kernel @delta_rule_decode(
    inout %state[slot, h, p, n], in %q[b, t, g, n], in %k[b, t, g, n], in %v[b, t, h, p],
    in %beta[b, t, h], in optional %log_decay[b, t, h], in optional %key_log_decay[b, t, h, n],
    in optional %A_log[h], in optional %dt_bias[h], in optional %key_dt_bias[h, n],
    in optional %slots[seq, drafts] : int, in optional %cu_seqlens[bounds] : int,
    in optional %accepted[seq] : int, in optional %dst_slots[seq, dst_drafts] : int,
    inout optional %state_scale[slot, h, p], in optional %seed[seeds] : int,
    inout optional %cache[cache_slot, steps, h, p, n], in optional %cache_slots[seq] : int,
    in optional %parents[b, t] : int,
    out %y[b, t, h, p] like %v,
    scalar %scale : f32 = 1.0, option %l2_norm : i1 = false, option %beta_sigmoid : i1 = false,
    option %beta_scale : f32 = 1.0, scalar %pad_slot : i64 = -1,
    option %write_state : i1 = true) {
  ssm.axis n max 256
  ssm.axis p max 1024
  ssm.factor h = g x j
  ssm.sequences seq in [b, t] at %cu_seqlens

  %true = arith.constant true
  %has_cache = ssm.present %cache
  %has_parents = ssm.present %parents
  %can_branch = arith.select %has_parents, %has_cache, %true : i1
  ssm.require %can_branch, "parents needs cache"

  %own, %live = func.call @find_source(%slots, %accepted, %pad_slot)
      : (!drafts, !per_sequence, i64) -> (i64, i1)
  %start = func.call @load_state(%state, %state_scale, %own, %live)
      : (!pool, !scales, i64, i1) -> f32
  %speculates = ssm.present %accepted
  %writes = arith.andi %live, %write_state : i1
  %keeps_each = arith.andi %speculates, %writes : i1
  %line = ssm.load %cache_slots else %own

  %q_raw = ssm.load %q
  %k_raw = ssm.load %k
  %q_t = ssm.call @l2_normalize_if[n](%l2_norm, %q_raw) : (i1, f32) -> f32
  %k_t = ssm.call @l2_normalize_if[n](%l2_norm, %k_raw) : (i1, f32) -> f32
  %v_t = ssm.load %v
  %beta_raw = ssm.load %beta
  %beta_unit = ssm.call @sigmoid_if[](%beta_sigmoid, %beta_raw) : (i1, f32) -> f32
  %beta_t = arith.mulf %beta_unit, %beta_scale : f32
  %of_head, %both = func.call @load_gates(%log_decay, %key_log_decay, %A_log, %dt_bias,
                                          %key_dt_bias)
      : (!head_gates, !key_gates, !per_head, !per_head, !per_key) -> (f32, f32)
  %decay = math.exp %both : f32
  %none = arith.constant -1 : i64
  %parent = ssm.load %parents else %none
  %states, %last = ssm.carry along t chunk 1 as token at %now
      inputs(%a = %decay : f32, %key = %k_t : f32, %value = %v_t : f32, %gain = %beta_t : f32,
             %from = %parent : i64) states(%latest = %start : f32) {
    // The state of token t - 1 is at hand; an earlier one's is in the cache.
    %before = arith.addi %now, %none : i64
    %earlier = arith.cmpi slt, %from, %before : i64
    %reload = arith.andi %earlier, %live : i1
    %S = ssm.load %cache[cache_slot = %line, steps = %from] if %reload else %latest
    %next = ssm.call @delta_step[n](%key, %value, %gain, %a, %S) : (f32, f32, f32, f32, f32) -> f32
    ssm.store %next, %cache[cache_slot = %line, steps = %now] if %live
    %place, %has_place = func.call @find_target(%slots, %dst_slots, %now, %pad_slot)
        : (!drafts, !dst_drafts, i64, i64) -> (i64, i1)
    %keeps = arith.andi %keeps_each, %has_place : i1
    func.call @store_state(%next, %state, %state_scale, %seed, %place, %keeps)
        : (f32, !pool, !scales, !seed, i64, i1) -> ()
    ssm.yield %next, %next : f32, f32
  }
  %c0 = arith.constant 0 : i64
  %target, %has_target = func.call @find_target(%slots, %dst_slots, %c0, %pad_slot)
      : (!drafts, !dst_drafts, i64, i64) -> (i64, i1)
  %length = ssm.extent t
  %has_tokens = arith.cmpi sgt, %length, %c0 : i64
  %has_both = arith.andi %writes, %has_target : i1
  %moves = arith.andi %has_both, %has_tokens : i1
  %false = arith.constant false
  %keeps_last = arith.select %speculates, %false, %moves : i1
  func.call @store_state(%last, %state, %state_scale, %seed, %target, %keeps_last)
      : (f32, !pool, !scales, !seed, i64, i1) -> ()

  %terms = arith.mulf %states, %q_t : f32
  %readout = ssm.reduce add %terms over [n]
  %y_t = arith.mulf %readout, %scale : f32
  ssm.store %y_t, %y
}
