// RWKV-7's recurrence. Each term comes from the state before the step.
//
//   S_t = exp(key_log_decay_t) * S + outer(S read_t, write_t) + outer(v_t, k_t)
//   y_t = scale * S_t q_t
//
// What a step recalls, S read_t, depends on what the steps before it recalled. In
// a chunk, that is a triangular system.

ssm.func @chunk[i, n](%q: f32, %k: f32, %v: f32, %log_decay: f32, %read: f32, %write: f32,
                      %S: f32) {
  ssm.axis u like i
  %true = arith.constant true
  %decay:4 = ssm.call @decays[i](%log_decay) : (f32) -> (f32, f32, f32, f32)
  %with_k:2 = ssm.call @decayed_products[i, u, n](%read, %k, %log_decay, %true)
      : (f32, f32, f32, i1) -> (f32, f32)
  %with_write:2 = ssm.call @decayed_products[i, u, n](%read, %write, %log_decay, %true)
      : (f32, f32, f32, i1) -> (f32, f32)
  %of_values = arith.addf %with_k#0, %with_k#1 : f32
  %of_recalled = arith.addf %with_write#0, %with_write#1 : f32
  %matrix = arith.negf %of_recalled : f32

  %read_decayed = arith.mulf %read, %decay#0 : f32
  %old = ssm.contract %S, %read_decayed over [n]
  %column = ssm.index u
  %v_u = ssm.take %v[i = %column] : f32
  %direct = ssm.contract %v_u, %of_values over [u] into %old
  %recalled = ssm.solve %matrix, %direct along i over u

  %from_v:2 = ssm.call @attention_chunk[i, u, n](%q, %k, %v, %log_decay, %S)
      : (f32, f32, f32, f32, f32) -> (f32, f32)
  %from_recalled:2 = ssm.call @decayed_writes[i, u, n](%q, %write, %recalled, %log_decay)
      : (f32, f32, f32, f32) -> (f32, f32)
  %o = arith.addf %from_v#0, %from_recalled#0 : f32
  %next = arith.addf %from_v#1, %from_recalled#1 : f32
  ssm.yield %o, %next : f32, f32
}

ssm.kernel @rwkv7(
    in %q[b, t, h, n], in %k[b, t, h, n], in %v[b, t, h, p], in %key_log_decay[b, t, h, n],
    in %read[b, t, h, n], in %write[b, t, h, n],
    in optional %h0[seq, h, p, n], in optional %cu_seqlens[bounds] : int,
    out %y[b, t, h, p] like %v, out %h_last[seq, h, p, n] : f32,
    scalar %scale : f32 = 1.0) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.sequences seq in [b, t] at %cu_seqlens

  %q_t = ssm.load %q
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %g_t = ssm.load %key_log_decay
  %read_t = ssm.load %read
  %write_t = ssm.load %write
  %start = ssm.load %h0
  %result, %last = ssm.carry along t chunk max 16 as i at %first
      inputs(%q_i = %q_t : f32, %k_i = %k_t : f32, %v_i = %v_t : f32, %g_i = %g_t : f32,
             %read_i = %read_t : f32, %write_i = %write_t : f32) states(%S = %start : f32) {
    %o, %next = ssm.call @chunk[i, n](%q_i, %k_i, %v_i, %g_i, %read_i, %write_i, %S)
        : (f32, f32, f32, f32, f32, f32, f32) -> (f32, f32) like %v wide
    ssm.yield %o, %next : f32, f32
  }
  %y_t = arith.mulf %result, %scale : f32
  ssm.store %y_t, %y
  ssm.store %last, %h_last
}
