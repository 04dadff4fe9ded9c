// RUN: ssm-opt %s --split-input-file --verify-diagnostics %{prepare} --ssm-split-axes | FileCheck %s

// CHECK-LABEL: @tiles
// CHECK:     ssm.axis c.block =
// CHECK:     ssm.axis c.tile = {{.*}} max 32
// CHECK:     ssm.launch
// CHECK-NOT:   ssm.index c{{$}}
// CHECK:       %[[WITHIN:.*]] = ssm.index c.tile
// CHECK:       %[[C:.*]] = arith.addi %{{.*}}, %[[WITHIN]]
// CHECK:       ssm.load %x[c = %[[C]]]
ssm.kernel @tiles(in %x[c], out %y[c]) {
  ssm.launch "tile.c=32" {
    %v = ssm.load %x
    ssm.store %v, %y
  }
}

// -----

// CHECK-LABEL: @partial_sums
// CHECK: %[[PART:.*]] = ssm.reduce add %{{.*}} over [c.tile]
// CHECK: ssm.store %[[PART]], %[[SCRATCH:[a-z_0-9]+]]
// CHECK: %[[PARTS:.*]] = ssm.load %[[SCRATCH]]
// CHECK: ssm.reduce add %[[PARTS]] over [c.block]
ssm.kernel @partial_sums(in %x[t, c], out %y[]) {
  ssm.launch "tile.c=32" {
    %v = ssm.load %x
    %h, %last = ssm.recurrence along t (%v, %v)
    %sum = ssm.reduce add %last over [c]
    ssm.store %sum, %y
  }
}

// -----

// CHECK-LABEL: @chunked
// CHECK: ssm.processors
// CHECK: ssm.scan along t.tile
// CHECK: ssm.store
// CHECK: ssm.scan along t.block exclusive
// CHECK: ssm.store
// CHECK: %[[H:.*]]:4 = ssm.scan along t.tile
// CHECK: ssm.store %[[H]]#1, %y
ssm.kernel @chunked(in %x[t], out %y[t]) {
  ssm.launch "chunked" {
    %v = ssm.load %x
    %h, %last = ssm.recurrence along t (%v, %v)
    ssm.store %h, %y
  }
}

// -----

// CHECK-LABEL: @look_back
// CHECK-NOT: ssm.scratch
// CHECK:     ssm.axis t.tile = {{.*}} max 64
// CHECK-NOT: ssm.scratch
// CHECK:     ssm.scan along t.tile
// CHECK:     ssm.scan along t.block exclusive
// CHECK:     look_back
// CHECK:     ssm.scan along t.tile
ssm.kernel @look_back(in %x[t], out %y[t]) {
  ssm.launch "lookback chunk=64" {
    %v = ssm.load %x
    %h, %last = ssm.recurrence along t (%v, %v)
    ssm.store %h, %y
  }
}

// -----

ssm.kernel @unknown_axis(in %x[c], out %y[c]) {
  // expected-error @below {{the schedule tiles "d", but nothing varies over such an axis}}
  ssm.launch "tile.d=32" {
    %v = ssm.load %x
    ssm.store %v, %y
  }
}

// -----

ssm.kernel @scanned_axis(in %x[t], out %y[t]) {
  ssm.launch "tile.t=32" {
    %v = ssm.load %x
    // expected-error @below {{the schedule tiles "t", which this op needs whole}}
    %h, %last = ssm.recurrence along t (%v, %v)
    ssm.store %h, %y
  }
}

// -----

ssm.kernel @integers(in %x[t] : int, out %y[t] : int) {
  ssm.launch "lookback" {
    %v = ssm.load %x
    // expected-error @below {{the 'lookback' schedule takes scans of floats only}}
    %sum:2 = ssm.scan along t (%v) identity(0 : i64) {
    ^bb0(%a: i64, %b: i64):
      %both = arith.addi %a, %b : i64
      ssm.yield %both : i64
    }
    ssm.store %sum#0, %y
  }
}

// -----

ssm.kernel @carry(in %x[t], out %y[], scalar %init : f32) {
  ssm.launch "lookback" {
    %v = ssm.load %x
    // expected-error @below {{the 'lookback' schedule cannot split ssm.carry}}
    %last = ssm.carry along t chunk 1 as i at %start inputs(%x_t = %v : f32) states(%s = %init : f32) {
      ssm.yield %x_t : f32
    }
    ssm.store %last, %y
  }
}
