// The delta rule, with a decay for each head, for each key, or both: DeltaNet,
// Gated DeltaNet and KDA.
//
//   S   = exp(log_decay_t + key_log_decay_t) * S_{t-1}
//   S_t = S + outer(beta_t * (v_t - S k_t), k_t)
//   y_t = scale * S_t q_t

func.func private @add_if(i1, f32, f32) -> f32

ssm.kernel @delta_rule(
    in %q[b, t, g, n], in %k[b, t, g, n], in %v[b, t, h, p], in %beta[b, t, h],
    in optional %log_decay[b, t, h], in optional %key_log_decay[b, t, h, n],
    in optional %h0[seq, h, p, n], in optional %cu_seqlens[bounds] : int,
    in optional %A_log[h], in optional %dt_bias[h], in optional %key_dt_bias[h, n],
    out %y[b, t, h, p] like %v, out %h_last[seq, h, p, n] : f32,
    scalar %scale : f32 = 1.0, option %l2_norm : i1 = false,
    option %beta_sigmoid : i1 = false) {
  ssm.axis n max 256
  ssm.axis p max 1024
  ssm.factor h = g x j
  ssm.sequences seq in [b, t] at %cu_seqlens

  %q_raw = ssm.load %q
  %k_raw = ssm.load %k
  %q_t = ssm.call @l2_normalize_if[n](%l2_norm, %q_raw) : (i1, f32) -> f32
  %k_t = ssm.call @l2_normalize_if[n](%l2_norm, %k_raw) : (i1, f32) -> f32
  %v_t = ssm.load %v
  %beta_raw = ssm.load %beta
  %beta_t = ssm.call @sigmoid_if[](%beta_sigmoid, %beta_raw) : (i1, f32) -> f32

  %is_raw = ssm.present %A_log
  %has_head = ssm.present %log_decay
  %has_key = ssm.present %key_log_decay
  %rate = ssm.load %A_log
  %head_raw = ssm.load %log_decay
  %head_bias = ssm.load %dt_bias
  %key_raw = ssm.load %key_log_decay
  %key_bias = ssm.load %key_dt_bias
  %head_gate = ssm.call @log_gate_if[](%is_raw, %head_raw, %head_bias, %rate)
      : (i1, f32, f32, f32) -> f32
  %of_key = ssm.call @log_gate_if[](%is_raw, %key_raw, %key_bias, %rate)
      : (i1, f32, f32, f32) -> f32
  %of_head = arith.select %has_head, %head_gate, %head_raw : f32
  %both = func.call @add_if(%has_head, %of_key, %of_head) : (i1, f32, f32) -> f32

  %start = ssm.load %h0
  %plain:2 = ssm.carry along t chunk max 64 as i at %first
      inputs(%q_i = %q_t : f32, %k_i = %k_t : f32, %v_i = %v_t : f32,
             %beta_i = %beta_t : f32, %g_i = %of_head : f32) states(%S = %start : f32) {
    %o, %next = ssm.call @delta_chunk[i, n](%q_i, %k_i, %v_i, %beta_i, %g_i, %S)
        : (f32, f32, f32, f32, f32, f32) -> (f32, f32) like %v wide
    ssm.yield %o, %next : f32, f32
  }
  %keyed:2 = ssm.carry along t chunk max 16 as i at %first
      inputs(%q_i = %q_t : f32, %k_i = %k_t : f32, %v_i = %v_t : f32,
             %beta_i = %beta_t : f32, %g_i = %both : f32) states(%S = %start : f32) {
    %o, %next = ssm.call @keyed_delta_chunk[i, n](%q_i, %k_i, %v_i, %beta_i, %g_i, %S)
        : (f32, f32, f32, f32, f32, f32) -> (f32, f32) like %v wide
    ssm.yield %o, %next : f32, f32
  }

  %read = arith.select %has_key, %keyed#0, %plain#0 : f32
  %last = arith.select %has_key, %keyed#1, %plain#1 : f32
  %y_t = arith.mulf %read, %scale : f32
  ssm.store %y_t, %y
  ssm.store %last, %h_last
}
