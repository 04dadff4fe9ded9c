// RUN: ssm-opt %s --split-input-file --verify-diagnostics %{prepare} --ssm-tile \
// RUN:   --mlir-print-local-scope | FileCheck %s

// The run-time axis is the grid. The static one is padded, and masked for the sum.
// CHECK-LABEL: plan.func @rows
// CHECK: %[[B:.*]] = plan.extent "b"
// CHECK: tile.launch %[[B]] "{{.*}}" #tile.layout<[n = 16]>
// CHECK:   %[[VIEW:.*]] = tile.view {{.*}} : !tile.view<f32, #tile.layout<[n = 16]>>
// CHECK:   tile.load %[[VIEW]]
// CHECK:   %[[MASKED:.*]] = arith.select
// CHECK:   %[[SUM:.*]] = tile.reduce "add" %[[MASKED]]
// CHECK:   tile.store %[[SUM]]
ssm.kernel @rows(in %x[b, n], out %y[b]) {
  %size = arith.constant 12 : i64
  ssm.axis n = %size
  ssm.launch "warps=1" {
    %v = ssm.load %x
    %e = math.exp2 %v : f32
    %sum = ssm.reduce add %e over [n]
    ssm.store %sum, %y
  }
}

// -----

// CHECK-LABEL: plan.func @walk
// CHECK: %[[T:.*]] = plan.extent "t"
// CHECK: %[[LAST:.*]] = tile.loop %[[T]] by 4 as "i" reverse
// CHECK: tile.store %[[LAST]]
ssm.kernel @walk(in %x[t], out %y[], scalar %init : f32) {
  ssm.launch "warps=1" {
    %last = ssm.carry along t reverse chunk 4 as i at %start states(%s = %init : f32) {
      %next = arith.addf %s, %s : f32
      ssm.yield %next : f32
    }
    ssm.store %last, %y
  }
}

// -----

ssm.kernel @unscheduled(in %x[t], out %y[t]) {
  // expected-error @below {{ssm-tile needs a schedule for each launch; run ssm-choose-schedule first}}
  ssm.launch {
    %v = ssm.load %x
    ssm.store %v, %y
  }
}

// -----

ssm.kernel @unfused(in %x[t], out %y[], scalar %init : f32) {
  ssm.launch "" {
    // expected-error @below {{ssm-tile needs all work along the walked axis in one carry; run ssm-fuse-carries first}}
    %v = ssm.load %x
    %last = ssm.carry along t chunk 1 as i at %start inputs(%x_t = %v : f32) states(%s = %init : f32) {
      ssm.yield %x_t : f32
    }
    ssm.store %last, %y
  }
}

// -----

ssm.kernel @nested(in %x[t, u], out %y[], scalar %init : f32) {
  ssm.launch "" {
    %last = ssm.carry along t chunk 1 as i at %start states(%s = %init : f32) {
      // expected-error @below {{a carry inside another cannot be compiled}}
      %next = ssm.carry along u chunk 1 as j at %from states(%r = %s : f32) {
        %twice = arith.addf %r, %r : f32
        ssm.yield %twice : f32
      }
      ssm.yield %next : f32
    }
    ssm.store %last, %y
  }
}

// -----

ssm.kernel @run_time_sum(in %x[t, c], out %y[t]) {
  ssm.launch "" {
    ssm.carry along t chunk 1 as i at %start {
      %v = ssm.load %x[t = %start]
      // expected-error @below {{expected "c" to be a static axis here}}
      %sum = ssm.reduce add %v over [c]
      ssm.store %sum, %y[t = %start]
      ssm.yield
    }
  }
}

// -----

ssm.kernel @too_large(in %x[i, j, k], out %y[i, j, k]) {
  %size = arith.constant 64 : i64
  ssm.axis i = %size
  ssm.axis j = %size
  ssm.axis k = %size
  ssm.launch "warps=1" {
    // expected-error @below {{a block would hold 262144 elements of this value}}
    %v = ssm.load %x
    ssm.store %v, %y
  }
}

// -----

ssm.kernel @unexpanded(in %key[n], out %y[p]) {
  %size = arith.constant 16 : i64
  ssm.axis t = %size
  ssm.axis n = %size
  ssm.axis p = %size
  ssm.launch "" {
    %k = ssm.load %key
    %w = arith.constant 1.0 : f32
    // expected-error @below {{ssm-tile needs a kernel without ssm.mimo_chunk; run ssm-expand-mimo first}}
    %o, %last = ssm.mimo_chunk along t keys [n] values [p] ranks []
        (%k, %k, %w) log_decay(%w) weight(%w) self_weight(%w) like %key
    %sum = ssm.reduce add %o over [t]
    ssm.store %sum, %y
  }
}
