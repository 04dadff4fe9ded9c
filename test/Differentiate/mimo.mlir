// RUN: test-rewrites %s --extents t=4,p=2 | FileCheck %s

// CHECK: reversed agrees: d_q d_k d_v d_a d_w d_own d_s{{$}}
ssm.kernel @reversed(in %q[t, r, n], in %k[t, r, n], in %v[t, r, p], in %a[t],
                     in %w[t], in %own[t], in %s[n, p], out %o[t, r, p],
                     out %last[n, p]) {
  %0 = ssm.load %q
  %1 = ssm.load %k
  %2 = ssm.load %v
  %3 = ssm.load %a
  %4 = ssm.load %w
  %5 = ssm.load %own
  %6 = ssm.load %s
  %7, %8 = ssm.mimo_chunk along t reverse keys [n] values [p] ranks [r]
      (%0, %1, %2) log_decay(%3) weight(%4) self_weight(%5) init(%6)
  ssm.store %7, %o
  ssm.store %8, %last
}

// CHECK: shared_state agrees: d_q d_k d_v d_a{{$}}
ssm.kernel @shared_state(in %q[t, h, n], in %k[t, n], in %v[t, p], in %a[t],
                         out %o[t, h, p], out %last[n, p]) {
  %0 = ssm.load %q
  %1 = ssm.load %k
  %2 = ssm.load %v
  %3 = ssm.load %a
  %4, %5 = ssm.mimo_chunk along t keys [n] values [p] ranks []
      (%0, %1, %2) log_decay(%3) weight(%3) self_weight(%3)
  ssm.store %4, %o
  ssm.store %5, %last
}

// CHECK: invariant agrees: d_x d_unused=0{{$}}
ssm.kernel @invariant(in %x[], in %unused[t, r, n, p], out %o[t, r, p],
                      out %last[n, p]) {
  %half = arith.constant 0.5 : f32
  %0 = ssm.load %x
  %1, %2 = ssm.mimo_chunk along t keys [n] values [p] ranks [r]
      (%0, %half, %0) log_decay(%0) weight(%half) self_weight(%0) init(%0)
  ssm.store %1, %o
  ssm.store %2, %last
}

// CHECK: clamped agrees: d_x d_a=0{{$}}
ssm.kernel @clamped(in %x[t, n], in %a[t], out %o[t]) {
  %low = arith.constant -100.0 : f32
  %one = arith.constant 1.0 : f32
  %0 = ssm.load %x
  %1 = ssm.load %a
  %2 = arith.addf %1, %low : f32
  %3, %4 = ssm.mimo_chunk along t keys [n] values [] ranks []
      (%0, %0, %one) log_decay(%2) weight(%one) self_weight(%one)
  ssm.store %3, %o
}
