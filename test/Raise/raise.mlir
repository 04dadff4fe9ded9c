// RUN: ssm-opt %s --split-input-file --verify-diagnostics --ssm-inline \
// RUN:   --ssm-specialize=bindings=n=16,p=8,v=bf16 --ssm-raise | FileCheck %s

// The weight and the query's scale leave the GEMMs' operands.
// CHECK-LABEL: @recurrence
// CHECK-DAG:   %[[Q:.*]] = ssm.load %q
// CHECK-DAG:   %[[K:.*]] = ssm.load %k
// CHECK-DAG:   %[[V:.*]] = ssm.load %v
// CHECK-DAG:   %[[G:.*]] = ssm.load %g
// CHECK:       %[[O:.*]], %{{.*}} = ssm.mimo_chunk along t keys [n] values [p] ranks []
// CHECK-SAME:    (%[[Q]], %[[K]], %[[V]]) log_decay(%[[G]]) weight(%[[G]]) self_weight(%[[G]])
// CHECK:       arith.mulf %[[G]], %[[O]]
ssm.kernel @recurrence(in %q[t, n], in %k[t, n], in %v[t, p], in %g[t], out %y[t, p]) {
  ssm.axis n max 256
  ssm.axis p max 256
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %g_t = ssm.load %g
  %decay = math.exp %g_t : f32
  %weighed = arith.mulf %g_t, %k_t : f32
  %outer = arith.mulf %v_t, %weighed : f32
  // expected-remark @below {{runs in chunks, as linear attention}}
  %S, %last = ssm.recurrence along t (%decay, %outer)
  %q_t = ssm.load %q
  %scaled = arith.mulf %q_t, %g_t : f32
  %o = ssm.contract %S, %scaled over [n]
  ssm.store %o, %y
}

// -----

// An affine scan that keeps its decay as a logarithm, read before each update.
// CHECK-LABEL: @scan
// CHECK:       ssm.carry along t chunk max 16
// CHECK-NOT:   ssm.scan along t
ssm.kernel @scan(in %q[t, n], in %k[t, n], in %v[t, p], in %g[t, n], out %y[t, p]) {
  ssm.axis n max 256
  ssm.axis p max 256
  %q_t = ssm.load %q
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %g_t = ssm.load %g
  %outer = arith.mulf %k_t, %v_t : f32
  // expected-remark @below {{runs in chunks, as a sum of outer products}}
  %all:4 = ssm.scan along t exclusive (%g_t, %outer) identity(0.0 : f32, 0.0 : f32) {
  ^bb0(%g1: f32, %x1: f32, %g2: f32, %x2: f32):
    %sum = arith.addf %g1, %g2 : f32
    %decay = math.exp %g2 : f32
    %x = math.fma %decay, %x1, %x2 : f32
    ssm.yield %sum, %x : f32, f32
  }
  %o = ssm.contract %all#1, %q_t over [n]
  ssm.store %o, %y
}

// -----

// The author asks for f32 keys to be rounded. The step loads them itself.
// CHECK-LABEL: @carry
// CHECK:       ssm.carry along t chunk max 64
// CHECK:         ssm.solve
// CHECK-NOT:   ssm.raise
ssm.kernel @carry(in %k[t, n], in %v[t], in %u[t, p], out %y[t, p], out %last[n, p]) {
  ssm.axis n max 256
  ssm.axis p max 256
  %zero = arith.constant 0.0 : f32
  // expected-remark @below {{runs in chunks, as the delta rule}}
  %o, %end = ssm.carry along t chunk 1 as i at %now states(%S = %zero : f32) {
    %k_t = ssm.load %k[t = %now]
    %u_t = ssm.load %u[t = %now]
    %known = ssm.contract %S, %k_t over [n]
    %error = arith.subf %u_t, %known : f32
    %next = math.fma %error, %k_t, %S : f32
    %read = ssm.contract %next, %k_t over [n]
    ssm.yield %read, %next : f32, f32
  } {ssm.raise = true}
  ssm.store %o, %y
  ssm.store %end, %last
}

// -----

// CHECK-LABEL:    @left_alone
// CHECK-COUNT-5:  ssm.recurrence
ssm.kernel @left_alone(in %k[t, n], in %v[t, p], in %u[t, p], in %g[t],
                       out %y1[t, p], out %y2[t, p], out %y3[t, p], out %y4[t, p],
                       out %all[t, n, p], out %y5[t, p]) {
  ssm.axis n max 256
  ssm.axis p max 256
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %u_t = ssm.load %u
  %g_t = ssm.load %g
  %decay = math.exp %g_t : f32
  %outer = arith.mulf %k_t, %v_t : f32

  %S1:2 = ssm.recurrence along t (%decay, %outer) {ssm.raise = false}
  %o1 = ssm.contract %S1#0, %k_t over [n]
  ssm.store %o1, %y1

  // expected-remark @below {{runs step by step: its decay is not of the form exp(x)}}
  %S2:2 = ssm.recurrence along t (%g_t, %outer)
  %o2 = ssm.contract %S2#0, %k_t over [n]
  ssm.store %o2, %y2

  %exact = arith.mulf %k_t, %u_t : f32
  // expected-remark @below {{its keys and values are f32, and GEMMs would round them to tf32}}
  %S3:2 = ssm.recurrence along t (%decay, %exact)
  %o3 = ssm.contract %S3#0, %k_t over [n]
  ssm.store %o3, %y3

  // expected-remark @below {{each step's state is used whole, and not only in sums over 'n'}}
  %S4:2 = ssm.recurrence along t (%decay, %outer)
  %o4 = ssm.contract %S4#0, %k_t over [n]
  ssm.store %o4, %y4
  ssm.store %S4#0, %all

  %squashed = math.tanh %outer : f32
  // expected-remark @below {{'math.tanh' varies over both axes of the state, and is no outer product}}
  %S5:2 = ssm.recurrence along t (%decay, %squashed)
  %o5 = ssm.contract %S5#0, %k_t over [n]
  ssm.store %o5, %y5
}

// -----

ssm.kernel @misplaced(in %v[n, p], out %y[n, p]) {
  // expected-error @below {{expected 'ssm.raise' to be true or false, on a recurrence, a scan or a carry}}
  %x = ssm.load %v {ssm.raise = true}
  ssm.store %x, %y
}

// -----

ssm.kernel @run_time_values(in %k[t, n], in %v[t, c], in %other[p], out %y[t, c]) {
  ssm.axis n max 256
  ssm.axis p max 256
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %decay = arith.constant 0.5 : f32
  %outer = arith.mulf %k_t, %v_t : f32
  // expected-remark @below {{runs step by step: axis 'c' is not static}}
  %S, %last = ssm.recurrence along t (%decay, %outer)
  %o = ssm.contract %S, %k_t over [n]
  ssm.store %o, %y
}
