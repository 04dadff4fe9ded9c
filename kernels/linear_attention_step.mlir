// Decode: each token takes one step of linear_attention's recurrence, on a state in a
// pool. Without a pool, a row starts from h0.

func.func private @add_if(i1, f32, f32) -> f32

ssm.kernel @linear_attention_step(
    inout optional %state[slot, h, p, n], in %q[b, t, g, n], in %k[b, t, g, n], in %v[b, t, h, p],
    in optional %log_decay[b, t, h], in optional %key_log_decay[b, t, h, n],
    in optional %slots[b] : int, in optional %h0[b, h, p, n],
    out %y[b, t, h, p] like %v, out %h_last[b, h, p, n] like %h0,
    scalar %scale : f32 = 1.0, scalar %pad_slot : i64 = -1) {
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

  %of_head = ssm.load %log_decay
  %of_key = ssm.load %key_log_decay
  %has_key = ssm.present %key_log_decay
  %both = func.call @add_if(%has_key, %of_head, %of_key) : (i1, f32, f32) -> f32
  %decay = math.exp %both : f32
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %states, %last = ssm.carry along t chunk 1 as token at %now
      inputs(%a = %decay : f32, %key = %k_t : f32, %value = %v_t : f32)
      states(%S = %start : f32) {
    %kept = arith.mulf %a, %S : f32
    %next = math.fma %value, %key, %kept : f32
    ssm.yield %next, %next : f32, f32
  }
  ssm.store %last, %state[slot = %own] if %live
  %is_alone = arith.xori %is_pooled, %true : i1
  ssm.store %last, %h_last if %is_alone

  %q_t = ssm.load %q
  %terms = arith.mulf %states, %q_t : f32
  %readout = ssm.reduce add %terms over [n]
  %scaled = arith.mulf %readout, %scale : f32
  %zero = arith.constant 0.0 : f32
  %y_t = arith.select %live, %scaled, %zero : f32
  ssm.store %y_t, %y
}
