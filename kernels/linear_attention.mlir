// Linear attention with a decay for each head, for each key, or both: GLA, HGRN2,
// RetNet and Lightning attention.
//
//   S_t = exp(log_decay_t + key_log_decay_t) * S_{t-1} + outer(v_t, k_t)
//   y_t = scale * S_t q_t

func.func private @add_if(i1, f32, f32) -> f32

ssm.kernel @linear_attention(
    in %q[b, t, g, n], in %k[b, t, g, n], in %v[b, t, h, p],
    in optional %log_decay[b, t, h], in optional %key_log_decay[b, t, h, n],
    in optional %h0[seq, h, p, n], in optional %cu_seqlens[bounds] : int,
    out %y[b, t, h, p] like %v, out %h_last[seq, h, p, n] : f32,
    scalar %scale : f32 = 1.0) {
  ssm.axis n max 256
  ssm.axis p max 1024
  ssm.factor h = g x j
  ssm.sequences seq in [b, t] at %cu_seqlens

  %q_t = ssm.load %q
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %start = ssm.load %h0
  %of_head = ssm.load %log_decay
  %one = arith.constant 1.0 : f32
  %plain:2 = ssm.mimo_chunk along t keys [n] values [p] ranks []
      (%q_t, %k_t, %v_t) log_decay(%of_head) weight(%one) self_weight(%one)
      init(%start) like %v

  %of_key = ssm.load %key_log_decay
  %has_head = ssm.present %log_decay
  %both = func.call @add_if(%has_head, %of_key, %of_head) : (i1, f32, f32) -> f32
  %keyed:2 = ssm.carry along t chunk max 16 as i at %first
      inputs(%q_i = %q_t : f32, %k_i = %k_t : f32, %v_i = %v_t : f32, %g_i = %both : f32)
      states(%S = %start : f32) {
    ssm.axis u like i
    %o, %next = ssm.call @attention_chunk[i, u, n](%q_i, %k_i, %v_i, %g_i, %S)
        : (f32, f32, f32, f32, f32) -> (f32, f32) like %v
    ssm.yield %o, %next : f32, f32
  }

  %has_key = ssm.present %key_log_decay
  %read = arith.select %has_key, %keyed#0, %plain#0 : f32
  %last = arith.select %has_key, %keyed#1, %plain#1 : f32
  %y_t = arith.mulf %read, %scale : f32
  ssm.store %y_t, %y
  ssm.store %last, %h_last
}
