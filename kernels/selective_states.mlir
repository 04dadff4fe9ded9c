// h_t = exp(dt_t * A) * h_{t-1} + dt_t * u_t * B_t

ssm.kernel @selective_states(
    in %u[b, t, c], in %dt[b, t, c], in %A[c, n], in %B[b, t, n],
    out %h[b, t, c, n] like %u) {
  ssm.axis n max 256

  %u_t = ssm.load %u
  %step = ssm.load %dt
  %rate = ssm.load %A
  %B_t = ssm.load %B
  %log_decay = arith.mulf %step, %rate : f32
  %decay = math.exp %log_decay : f32
  %dose = arith.mulf %step, %u_t : f32
  %input = arith.mulf %dose, %B_t : f32
  %state, %last = ssm.recurrence along t (%decay, %input)
  ssm.store %state, %h
}
