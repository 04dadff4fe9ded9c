// RWKV-7's recurrence. Each term comes from the state before the step.
//
//   S_t = exp(key_log_decay_t) * S + outer(S read_t, write_t) + outer(v_t, k_t)
//   y_t = scale * S_t q_t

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
    %o, %next = ssm.call @low_rank_chunk[i, n](%q_i, %k_i, %v_i, %g_i, %read_i, %write_i, %S)
        : (f32, f32, f32, f32, f32, f32, f32) -> (f32, f32) like %v wide
    ssm.yield %o, %next : f32, f32
  }
  %y_t = arith.mulf %result, %scale : f32
  ssm.store %y_t, %y
  ssm.store %last, %h_last
}
