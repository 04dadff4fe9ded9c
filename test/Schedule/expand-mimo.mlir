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
