// The delta rule, with a decay for each head, for each key, or both: DeltaNet,
// Gated DeltaNet and KDA.
//
//   S   = exp(log_decay_t + key_log_decay_t) * S_{t-1}
//   S_t = S + outer(beta_t * (v_t - S k_t), k_t)
//   y_t = scale * S_t q_t
//
// What a step writes depends on what the steps before it wrote. In a chunk, that
// is a triangular system.

func.func private @add_if(i1, f32, f32) -> f32

// With one decay a head, it scales the GEMMs' results.
ssm.func @chunk[i, n](%q: f32, %k: f32, %v: f32, %beta: f32, %log_decay: f32, %S: f32) {
  ssm.axis u like i
  %row = ssm.index i
  %column = ssm.index u
  %lowest = arith.constant -32.0 : f32
  %log:4 = ssm.call @log_decays[i](%log_decay, %lowest) : (f32, f32) -> (f32, f32, f32, f32)
  %decay:4 = ssm.call @decays[i](%log_decay) : (f32) -> (f32, f32, f32, f32)
  %zero = arith.constant 0.0 : f32
  %is_later = arith.cmpi sgt, %row, %column : i64
  %log_u = ssm.take %log#1[i = %column] : f32
  %gap = arith.subf %log#1, %log_u : f32
  %passed = arith.select %is_later, %gap, %zero : f32
  %between = math.exp %passed : f32

  %k_u = ssm.take %k[i = %column] : f32
  %kk = ssm.contract %k, %k_u over [n]
  %overlap = arith.mulf %kk, %between : f32
  %matrix = arith.mulf %overlap, %beta : f32
  %Sk = ssm.contract %S, %k over [n]
  %known = arith.mulf %Sk, %decay#1 : f32
  %error = arith.subf %v, %known : f32
  %wanted = arith.mulf %error, %beta : f32
  %written = ssm.solve %matrix, %wanted along i over u

  %qk = ssm.contract %q, %k_u over [n]
  %weighed = arith.mulf %qk, %between : f32
  %is_seen = arith.cmpi sge, %row, %column : i64
  %scores = arith.select %is_seen, %weighed, %zero : f32
  %Sq = ssm.contract %S, %q over [n]
  %old = arith.mulf %Sq, %decay#1 : f32
  %written_u = ssm.take %written[i = %column] : f32
  %o = ssm.contract %written_u, %scores over [u] into %old
  %lasting = arith.mulf %written, %decay#2 : f32
  %kept = arith.mulf %S, %decay#3 : f32
  %next = ssm.contract %lasting, %k over [i] into %kept
  ssm.yield %o, %next : f32, f32
}

// With a decay for each key, it scales their operands.
ssm.func @keyed_chunk[i, n](%q: f32, %k: f32, %v: f32, %beta: f32, %log_decay: f32, %S: f32) {
  ssm.axis u like i
  %false = arith.constant false
  %decay:4 = ssm.call @decays[i](%log_decay) : (f32) -> (f32, f32, f32, f32)
  %overlap:2 = ssm.call @decayed_products[i, u, n](%k, %k, %log_decay, %false)
      : (f32, f32, f32, i1) -> (f32, f32)
  %matrix = arith.mulf %overlap#0, %beta : f32
  %k_decayed = arith.mulf %k, %decay#1 : f32
  %known = ssm.contract %S, %k_decayed over [n]
  %error = arith.subf %v, %known : f32
  %wanted = arith.mulf %error, %beta : f32
  %written = ssm.solve %matrix, %wanted along i over u
  %o, %next = ssm.call @attention_chunk[i, u, n](%q, %k, %written, %log_decay, %S)
      : (f32, f32, f32, f32, f32) -> (f32, f32)
  ssm.yield %o, %next : f32, f32
}

ssm.kernel @delta_rule(
    in %q[b, t, g, n], in %k[b, t, g, n], in %v[b, t, h, p], in %beta[b, t, h],
    in optional %log_decay[b, t, h], in optional %key_log_decay[b, t, h, n],
    in optional %h0[seq, h, p, n], in optional %cu_seqlens[bounds] : int,
    in optional %A_log[h], in optional %dt_bias[h], in optional %key_dt_bias[h, n],
    out %y[b, t, h, p] like %v, out %h_last[seq, h, p, n] : f32,
    scalar %scale : f32 = 1.0, option %l2_norm : i1 = false,
    option %beta_sigmoid : i1 = false) {
  ssm.axis n max 256
  ssm.axis p max 256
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
    %o, %next = ssm.call @chunk[i, n](%q_i, %k_i, %v_i, %beta_i, %g_i, %S)
        : (f32, f32, f32, f32, f32, f32) -> (f32, f32) like %v wide
    ssm.yield %o, %next : f32, f32
  }
  %keyed:2 = ssm.carry along t chunk max 16 as i at %first
      inputs(%q_i = %q_t : f32, %k_i = %k_t : f32, %v_i = %v_t : f32,
             %beta_i = %beta_t : f32, %g_i = %both : f32) states(%S = %start : f32) {
    %o, %next = ssm.call @keyed_chunk[i, n](%q_i, %k_i, %v_i, %beta_i, %g_i, %S)
        : (f32, f32, f32, f32, f32, f32) -> (f32, f32) like %v wide
    ssm.yield %o, %next : f32, f32
  }

  %read = arith.select %has_key, %keyed#0, %plain#0 : f32
  %last = arith.select %has_key, %keyed#1, %plain#1 : f32
  %y_t = arith.mulf %read, %scale : f32
  ssm.store %y_t, %y
  ssm.store %last, %h_last
}
