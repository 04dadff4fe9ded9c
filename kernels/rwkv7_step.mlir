// Decode: each token takes one step of rwkv7's recurrence, on a state in a
// pool. Without a pool, a row starts from h0.

ssm.kernel @rwkv7_step(
    inout optional %state[slot, h, p, n], in %q[b, t, h, n], in %k[b, t, h, n], in %v[b, t, h, p],
    in %key_log_decay[b, t, h, n], in %read[b, t, h, n], in %write[b, t, h, n],
    in optional %slots[b] : int, in optional %h0[b, h, p, n],
    out %y[b, t, h, p] like %v, out %h_last[b, h, p, n] like %h0,
    scalar %scale : f32 = 1.0, scalar %pad_slot : i64 = -1) {
  ssm.axis n max 256
  ssm.axis p max 256

  %row = ssm.index b
  %own = ssm.load %slots else %row
  %has_slots = ssm.present %slots
  %in_pool = ssm.call @is_live[slot](%own, %has_slots, %pad_slot) : (i64, i1, i64) -> i1
  %is_pooled = ssm.present %state
  %true = arith.constant true
  %live = arith.select %is_pooled, %in_pool, %true : i1
  %given = ssm.load %h0
  %start = ssm.load %state[slot = %own] if %live else %given

  %log_decay = ssm.load %key_log_decay
  %decay = math.exp %log_decay : f32
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %read_t = ssm.load %read
  %write_t = ssm.load %write
  %states, %last = ssm.carry along t chunk 1 as token at %now
      inputs(%a = %decay : f32, %key = %k_t : f32, %value = %v_t : f32,
             %from = %read_t : f32, %to = %write_t : f32) states(%S = %start : f32) {
    %products = arith.mulf %S, %from : f32
    %recalled = ssm.reduce add %products over [n]
    %kept = arith.mulf %a, %S : f32
    %moved = math.fma %recalled, %to, %kept : f32
    %next = math.fma %value, %key, %moved : f32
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
