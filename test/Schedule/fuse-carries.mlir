// RUN: ssm-opt %s --split-input-file --verify-diagnostics %{prepare} --ssm-chunk-scans \
// RUN:   --ssm-fuse-carries | FileCheck %s --implicit-check-not=ssm.carry

// Two scans and a sum become three states of one loop.
// CHECK: ssm.load %gain
// CHECK: %[[FINALS:.*]]:3 = ssm.carry along t chunk 8 as t.chunk at %{{[a-z0-9]*}} states(
// CHECK:   ssm.load %x
// CHECK:   ssm.scan along t.chunk
// CHECK:   ssm.scan along t.chunk
// CHECK:   ssm.store %{{.*}}, %y
// CHECK:   ssm.reduce add %{{.*}} over [t.chunk]
// CHECK: ssm.store %[[FINALS]]#2, %total
ssm.kernel @fused(in %x[t], in %gain[], out %y[t], out %total[]) {
  ssm.launch "chunk=8" {
    %v = ssm.load %x
    %a = ssm.load %gain
    %h:2 = ssm.recurrence along t (%a, %v)
    %g:2 = ssm.recurrence along t (%a, %h#0)
    ssm.store %g#0, %y
    %sum = ssm.reduce add %g#0 over [t]
    ssm.store %sum, %total
  }
}

// -----

ssm.kernel @needs_the_end(in %x[t], out %y[t]) {
  ssm.launch "chunk=8" {
    %v = ssm.load %x
    %sum = ssm.reduce add %v over [t]
    // expected-error @below {{this op is inside the walk of "t", but must follow the end of that walk; run ssm-outline-launches first}}
    %share = arith.divf %v, %sum : f32
    ssm.store %share, %y
  }
}

// -----

ssm.kernel @other_chunks(in %x[t], out %y[], scalar %init : f32) {
  ssm.launch "chunk=8" {
    %first = ssm.carry along t chunk 2 as i at %start states(%s = %init : f32) {
      ssm.yield %s : f32
    }
    // expected-error @below {{expected chunks of 2, as in the other carries along "t"}}
    %second = ssm.carry along t chunk 4 as j at %start states(%s = %init : f32) {
      ssm.yield %s : f32
    }
    %both = arith.addf %first, %second : f32
    ssm.store %both, %y
  }
}

// -----

ssm.kernel @needs_the_whole(in %key[t, n], out %y[t, n]) {
  %size = arith.constant 16 : i64
  ssm.axis n = %size
  ssm.axis p = %size
  ssm.launch "chunk=8" {
    %k = ssm.load %key
    %w = arith.constant 1.0 : f32
    // expected-error @below {{ssm-fuse-carries needs a kernel without ssm.mimo_chunk; run ssm-expand-mimo first}}
    %o, %last = ssm.mimo_chunk along t keys [n] values [p] ranks []
        (%k, %k, %w) log_decay(%w) weight(%w) self_weight(%w) like %key
    ssm.store %o, %y
  }
}

// -----

// A sum of one GEMM a step is that GEMM's accumulator.
// CHECK: ssm.carry along t chunk 1 as t.chunk at %{{[a-z0-9]*}} states(%[[SUM:[a-z0-9]*]] =
// CHECK:   %[[NEXT:.*]] = ssm.contract {{.*}} into %[[SUM]]
// CHECK:   ssm.yield %[[NEXT]]
ssm.kernel @products(in %a[t, m, k], in %b[t, n, k], out %y[m, n]) {
  %size = arith.constant 16 : i64
  ssm.axis m = %size
  ssm.axis n = %size
  ssm.axis k = %size
  ssm.launch "chunk=1" {
    %left = ssm.load %a
    %right = ssm.load %b
    %product = ssm.contract %left, %right over [k]
    %sum = ssm.reduce add %product over [t]
    ssm.store %sum, %y
  }
}
