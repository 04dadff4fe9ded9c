// RUN: ssm-opt %s --split-input-file --verify-diagnostics %{prepare} --ssm-expand-mimo \
// RUN:   | FileCheck %s --implicit-check-not=ssm.mimo_chunk --implicit-check-not=ssm.contract

// Two GEMMs sum over the keys, and two over the chunk's steps.
// CHECK:     ssm.carry along t chunk 32
// CHECK-DAG:   ssm.contract {{.*}} over [n]
// CHECK-DAG:   ssm.contract {{.*}} over [n]
// CHECK-DAG:   ssm.contract {{.*}} over [t.{{.*}}]
// CHECK-DAG:   ssm.contract {{.*}} over [t.{{.*}}]
ssm.kernel @attention(in %key[t, n], in %x[t, p], in %a[t], out %y[t, p]) {
  %size = arith.constant 16 : i64
  ssm.axis n = %size
  ssm.axis p = %size
  ssm.launch "chunk=32" {
    %k = ssm.load %key
    %v = ssm.load %x
    %w = ssm.load %a
    %o, %last = ssm.mimo_chunk along t keys [n] values [p] ranks []
        (%k, %k, %v) log_decay(%w) weight(%w) self_weight(%w) like %x
    ssm.store %o, %y
  }
}

// -----

// A segment's summary takes longer chunks, unless it computes its keys.
// CHECK-LABEL: @summaries
// CHECK:         ssm.carry along t chunk 64
// CHECK-COUNT-4:   ssm.contract
// CHECK:         ssm.carry along t chunk 32
// CHECK-COUNT-4:   ssm.contract
ssm.kernel @summaries(in %key[t, n], in %x[t, p], in %a[t], out %loaded[p, n], out %computed[p, n]) {
  %size = arith.constant 16 : i64
  ssm.axis n = %size
  ssm.axis p = %size
  ssm.launch "chunk=32 wgmma=1" {
    %k = ssm.load %key
    %v = ssm.load %x
    %w = ssm.load %a
    %o, %first = ssm.mimo_chunk along t keys [n] values [p] ranks []
        (%k, %k, %v) log_decay(%w) weight(%w) self_weight(%w) {precision = bf16, summary}
    ssm.store %first, %loaded
    %square = arith.mulf %k, %k : f32
    %p, %second = ssm.mimo_chunk along t keys [n] values [p] ranks []
        (%square, %square, %v) log_decay(%w) weight(%w) self_weight(%w) {precision = bf16, summary}
    ssm.store %second, %computed
  }
}

// -----

ssm.kernel @run_time_keys(in %key[t, n], in %x[t, p], in %a[t], out %y[t, p]) {
  ssm.launch "chunk=32" {
    %k = ssm.load %key
    %v = ssm.load %x
    %w = ssm.load %a
    // expected-error @below {{expected the keys, ranks and angles to be static axes, but "n" has no}}
    %o, %last = ssm.mimo_chunk along t keys [n] values [p] ranks []
        (%k, %k, %v) log_decay(%w) weight(%w) self_weight(%w) like %x
    ssm.store %o, %y
  }
}

// -----

// The state turns by the chunk's angles, and q and k by those after their step.
// CHECK-LABEL: @turning
// CHECK:     ssm.carry along t chunk 32
// CHECK:       %[[REST:.*]]:2 = ssm.scan along t.chunk reverse exclusive
// CHECK:       math.cos %[[REST]]#0
// CHECK:       math.fma %[[REST]]#1
// CHECK-COUNT-4: ssm.contract
ssm.kernel @turning(in %key[t, half, i], in %x[t, p], in %a[t], in %angles[t, i],
                    out %y[t, p]) {
  %two = arith.constant 2 : i64
  %size = arith.constant 16 : i64
  ssm.axis half = %two
  ssm.axis i = %size
  ssm.axis p = %size
  ssm.launch "chunk=32" {
    %k = ssm.load %key
    %v = ssm.load %x
    %w = ssm.load %a
    %angle = ssm.load %angles
    %o, %last = ssm.mimo_chunk along t keys [half, i] values [p] ranks []
        (%k, %k, %v) log_decay(%w) weight(%w) self_weight(%w)
        turn(%angle over i) pairs(half, i) like %x
    ssm.store %o, %y
  }
}

// -----

ssm.kernel @triples(in %key[t, half, i], in %a[t], out %y[t]) {
  %three = arith.constant 3 : i64
  ssm.axis half = %three
  ssm.axis i = %three
  %k = ssm.load %key
  %w = ssm.load %a
  // expected-error @below {{axis 'half' must have extent 2, to make pairs}}
  %o, %last = ssm.mimo_chunk along t keys [half, i] values [] ranks []
      (%k, %k, %w) log_decay(%w) weight(%w) self_weight(%w)
      turn(%w over i) pairs(half, i)
  ssm.store %o, %y
}
