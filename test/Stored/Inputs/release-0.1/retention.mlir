// Retention (Sun et al., 2023): linear attention in which each head forgets at
// its own fixed rate.
//
//   S_t = gamma * S_{t-1} + k_t' v_t
//   y_t = q_t S_t / sqrt(n)
//
// It takes dense and packed batches, and `--backward` derives its gradients.

ssm.kernel @retention(
    in %q[b, t, h, n], in %k[b, t, h, n], in %v[b, t, h, p], in %log_gamma[h],
    in optional %h0[seq, h, p, n], in optional %cu_seqlens[bounds] : int,
    out %y[b, t, h, p] like %v, out %h_last[seq, h, p, n] : f32) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.sequences seq in [b, t] at %cu_seqlens

  %q_t = ssm.load %q
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %log_decay = ssm.load %log_gamma
  %start = ssm.load %h0
  %one = arith.constant 1.0 : f32
  %readout, %S = ssm.mimo_chunk along t keys [n] values [p] ranks []
      (%q_t, %k_t, %v_t) log_decay(%log_decay) weight(%one) self_weight(%one)
      init(%start) like %v
  ssm.store %S, %h_last

  %extent = ssm.extent n
  %width = arith.sitofp %extent : i64 to f32
  %scale = math.rsqrt %width : f32
  %y_t = arith.mulf %readout, %scale : f32
  ssm.store %y_t, %y
}
