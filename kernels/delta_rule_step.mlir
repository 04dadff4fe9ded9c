// Decode: each token takes one step of delta_rule's recurrence, on a state in a
// pool. Without a pool, a row starts from h0.

!head_gates = !ssm.buffer<f32, [b, t, h]>
!key_gates = !ssm.buffer<f32, [b, t, h, n]>
!per_head = !ssm.buffer<f32, [h]>
!per_key = !ssm.buffer<f32, [h, n]>

func.func private @load_gates(!head_gates, !key_gates, !per_head, !per_head, !per_key) -> (f32, f32)

ssm.kernel @delta_rule_step(
    inout optional %state[slot, h, p, n], in %q[b, t, g, n], in %k[b, t, g, n], in %v[b, t, h, p],
    in %beta[b, t, h], in optional %log_decay[b, t, h], in optional %key_log_decay[b, t, h, n],
    in optional %A_log[h], in optional %dt_bias[h], in optional %key_dt_bias[h, n],
    in optional %slots[b] : int, in optional %h0[b, h, p, n],
    out %y[b, t, h, p] like %v, out %h_last[b, h, p, n] like %h0,
    scalar %scale : f32 = 1.0, scalar %pad_slot : i64 = -1,
    option %l2_norm : i1 = false, option %beta_sigmoid : i1 = false) {
  ssm.axis n max 256
  ssm.axis p max 1024
  ssm.factor h = g x j

  %row = ssm.index b
  %own = ssm.load %slots else %row
  %has_slots = ssm.present %slots
  %in_pool = ssm.call @is_live[slot](%own, %has_slots, %pad_slot) : (i64, i1, i64) -> i1
  %is_pooled = ssm.present %state
  %true = arith.constant true
  %live = arith.select %is_pooled, %in_pool, %true : i1
  %given = ssm.load %h0
  %start = ssm.load %state[slot = %own] if %live else %given

  %q_raw = ssm.load %q
  %k_raw = ssm.load %k
  %q_t = ssm.call @l2_normalize_if[n](%l2_norm, %q_raw) : (i1, f32) -> f32
  %k_t = ssm.call @l2_normalize_if[n](%l2_norm, %k_raw) : (i1, f32) -> f32
  %v_t = ssm.load %v
  %beta_raw = ssm.load %beta
  %beta_t = ssm.call @sigmoid_if[](%beta_sigmoid, %beta_raw) : (i1, f32) -> f32
  %gates:2 = func.call @load_gates(%log_decay, %key_log_decay, %A_log, %dt_bias, %key_dt_bias)
      : (!head_gates, !key_gates, !per_head, !per_head, !per_key) -> (f32, f32)
  %decay = math.exp %gates#1 : f32

  %states, %last = ssm.carry along t chunk 1 as token at %now
      inputs(%a = %decay : f32, %key = %k_t : f32, %value = %v_t : f32, %gain = %beta_t : f32)
      states(%S = %start : f32) {
    %next = ssm.call @delta_step[n](%key, %value, %gain, %a, %S) : (f32, f32, f32, f32, f32) -> f32
    ssm.yield %next, %next : f32, f32
  }
  ssm.store %last, %state[slot = %own] if %live
  %is_alone = arith.xori %is_pooled, %true : i1
  ssm.store %last, %h_last if %is_alone

  %terms = arith.mulf %states, %q_t : f32
  %readout = ssm.reduce add %terms over [n]
  %scaled = arith.mulf %readout, %scale : f32
  %zero = arith.constant 0.0 : f32
  %y_t = arith.select %live, %scaled, %zero : f32
  ssm.store %y_t, %y
}
