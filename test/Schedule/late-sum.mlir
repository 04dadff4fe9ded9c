// A launch that outlining makes must not cut a sum, which would need a further one.
// RUN: ssm-run %s --backward --check --device emulator --random t=9,h=2,p=128,g=2,n=16,j=1 \
// RUN:   -D d_y=f32 -D d_scores=f32 --schedule "chunked warps=1 stages=2"

ssm.kernel @late_sum(
    in %x[t, h, p],
    in %w[g, n, p],
    out %y[t, h, n, p] : f32,
    out %scores[g, j, n] : f32) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.factor h = g x j
  %input = ssm.load %x
  %g_decay = math.tanh %input : f32
  %g_out, %g_products, %g_last, %g_product = ssm.scan along g (%input, %g_decay)
      identity(0.0 : f32, 1.0 : f32) {
  ^bb0(%g_x0: f32, %g_a0: f32, %g_x1: f32, %g_a1: f32):
    %g_sum = math.fma %g_a1, %g_x0, %g_x1 : f32
    %g_a = arith.mulf %g_a0, %g_a1 : f32
    ssm.yield %g_sum, %g_a : f32, f32
  }
  %total = ssm.reduce add %g_out over [g, t]
  %weight = ssm.load %w
  %score = ssm.contract %total, %weight over [p] like %x
  %t_decay = math.tanh %input : f32
  %t_out, %t_products, %t_last, %t_product = ssm.scan along t (%score, %t_decay)
      identity(0.0 : f32, 1.0 : f32) {
  ^bb0(%t_x0: f32, %t_a0: f32, %t_x1: f32, %t_a1: f32):
    %t_sum = math.fma %t_a1, %t_x0, %t_x1 : f32
    %t_a = arith.mulf %t_a0, %t_a1 : f32
    ssm.yield %t_sum, %t_a : f32, f32
  }
  ssm.store %t_out, %y
  ssm.store %score, %scores
}
