// RUN: ssm-opt %s --split-input-file --verify-diagnostics %{prepare} --ssm-chunk-scans \
// RUN:   --ssm-outline-launches --canonicalize | FileCheck %s

// CHECK-LABEL: @one_walk
// CHECK-NOT:   ssm.scratch
// CHECK:       ssm.launch
// CHECK-NOT:   ssm.launch
ssm.kernel @one_walk(in %x[t], out %y[t], out %y_last[]) {
  ssm.launch "chunk=8" {
    %v = ssm.load %x
    %h, %last = ssm.recurrence along t (%v, %v)
    ssm.store %h, %y
    ssm.store %last, %y_last
  }
}

// -----

// The first launch saves one state a chunk, and the second replays from there.
// CHECK-LABEL: @both_directions
// CHECK: %[[SAVED:.*]] = ssm.scratch : !ssm.buffer<f32, [t.chunk.{{.*}}]>
// CHECK: ssm.launch
// CHECK:   ssm.carry along t chunk 8
// CHECK:     ssm.store %{{.*}}, %[[SAVED]]
// CHECK: ssm.launch
// CHECK:   ssm.load %[[SAVED]]
// CHECK:   ssm.scan along t.chunk
// CHECK:   ssm.carry along t reverse chunk 8
ssm.kernel @both_directions(in %x[t], out %y[t]) {
  ssm.launch "chunk=8" {
    %v = ssm.load %x
    %h:2 = ssm.recurrence along t (%v, %v)
    %g:2 = ssm.recurrence along t reverse (%v, %h#0)
    ssm.store %g#0, %y
  }
}

// -----

// CHECK-LABEL: @another_axis
// CHECK: %[[PASSED:.*]] = ssm.scratch : !ssm.buffer<f32, [c]>
// CHECK: ssm.launch "
// CHECK:   ssm.store %{{.*}}, %[[PASSED]]
// CHECK: ssm.launch {
// CHECK:   ssm.load %[[PASSED]]
// CHECK:   ssm.reduce add %{{.*}} over [c]
ssm.kernel @another_axis(in %x[t, c], out %y[]) {
  ssm.launch "chunk=8" {
    %v = ssm.load %x
    %h, %last = ssm.recurrence along t (%v, %v)
    %sum = ssm.reduce add %last over [c]
    ssm.store %sum, %y
  }
}

// -----

ssm.kernel @in_place(inout %x[t]) {
  ssm.launch "chunk=8" {
    // expected-error @below {{the work on an in-place buffer must fit one launch}}
    %v = ssm.load %x
    %h:2 = ssm.recurrence along t (%v, %v)
    %g:2 = ssm.recurrence along t reverse (%v, %h#0)
    ssm.store %g#0, %x
  }
}

// -----

// CHECK-LABEL: @replayed_integers
// CHECK: ssm.scratch : !ssm.buffer<i64, [t.chunk.{{.*}}]>
ssm.kernel @replayed_integers(in %x[t] : int, out %y[t]) {
  ssm.launch "chunk=8" {
    %v = ssm.load %x
    %sum:2 = ssm.scan along t (%v) identity(0 : i64) {
    ^bb0(%a: i64, %b: i64):
      %both = arith.addi %a, %b : i64
      ssm.yield %both : i64
    }
    %f = arith.sitofp %sum#0 : i64 to f32
    %g:2 = ssm.recurrence along t reverse (%f, %f)
    ssm.store %g#0, %y
  }
}

// -----

// CHECK-LABEL: @passed_integers
// CHECK: ssm.scratch : !ssm.buffer<i64, []>
ssm.kernel @passed_integers(in %x[t] : int, out %y[t] : int) {
  ssm.launch "chunk=8" {
    %v = ssm.load %x
    %sum:2 = ssm.scan along t (%v) identity(0 : i64) {
    ^bb0(%a: i64, %b: i64):
      %both = arith.addi %a, %b : i64
      ssm.yield %both : i64
    }
    %share = arith.divsi %v, %sum#1 : i64
    ssm.store %share, %y
  }
}

// -----

// A sum over two walked axes, as an expansion may leave, takes a launch for each.
// CHECK-LABEL: @two_walked_axes
// CHECK:       ssm.launch
// CHECK:         ssm.reduce max %{{.*}} over [c]
// CHECK:       ssm.launch
// CHECK:         ssm.reduce max %{{.*}} over [t]
ssm.kernel @two_walked_axes(in %x[t, c], out %y[]) {
  ssm.launch "chunk=8" {
    %v = ssm.load %x
    %largest = ssm.reduce max %v over [t, c]
    ssm.store %largest, %y
  }
}
