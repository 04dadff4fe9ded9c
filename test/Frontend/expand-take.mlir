// RUN: ssm-opt %s --ssm-specialize --ssm-expand-recurrence --ssm-expand-axes \
// RUN:   --ssm-expand-take | FileCheck %s --implicit-check-not=ssm.take

// CHECK-LABEL: @recomputed(
ssm.kernel @recomputed(in %x[b, t], out %y[b], scalar %at : i64,
                       scalar %other : f32) {
  // CHECK: %[[V:.*]] = ssm.load %x[b = %{{.*}}, t = %at] in_bounds [b]{{$}}
  // CHECK: %[[E:.*]] = math.exp %[[V]]
  // CHECK: %[[VALID:.*]] = arith.cmpi ult, %at
  // CHECK: arith.select %[[VALID]], %[[E]], %other
  %v = ssm.load %x
  %e = math.exp %v : f32
  %w = ssm.take %e[t = %at] else %other : f32
  ssm.store %w, %y
}

// CHECK-LABEL: @in_bounds(
ssm.kernel @in_bounds(in %x[half], out %y[]) {
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  ssm.axis half = %two
  // CHECK: %[[V:.*]] = ssm.load %x[half = %c1_i64] in_bounds [half]
  // CHECK-NEXT: ssm.store %[[V]]
  %v = ssm.load %x
  %second = ssm.take %v[half = %one] : f32
  ssm.store %second, %y
}

// Recomputing inside the sum would confuse its position with the index.
// CHECK-LABEL: @captured(
ssm.kernel @captured(in %x[i, j], out %y[j]) {
  %four = arith.constant 4 : i64
  ssm.axis i = %four
  %v = ssm.load %x
  // CHECK: %[[SUM:.*]] = ssm.reduce add
  // CHECK: ssm.take %[[SUM]][i =
  %sum = ssm.reduce add %v over [j]
  %column = ssm.index j
  %w = ssm.take %sum[i = %column] : f32
  ssm.store %w, %y
}

// CHECK-LABEL: @shifted_scan(
ssm.kernel @shifted_scan(in %x[t], out %y[t]) {
  %one = arith.constant 1 : i64
  %v = ssm.load %x
  // CHECK: %[[H:.*]]:4 = ssm.scan along t (
  // CHECK: ssm.scan along t reverse exclusive (%{{.*}}, %[[H]]#1)
  %h, %last = ssm.recurrence along t (%v, %v)
  %now = ssm.index t
  %next = arith.addi %now, %one : i64
  %w = ssm.take %h[t = %next] : f32
  ssm.store %w, %y
}

// The take stays, ahead of the product that would spread it over the taps.
// CHECK-LABEL: @far_from_scan(
ssm.kernel @far_from_scan(in %x[t], in %w[k], out %y[t, k]) {
  %v = ssm.load %x
  %weight = ssm.load %w
  // CHECK: %[[H:.*]]:4 = ssm.scan along t (
  // CHECK: %[[FAR:.*]] = ssm.take %[[H]]#1[t =
  // CHECK: arith.mulf %[[FAR]]
  %h, %last = ssm.recurrence along t (%v, %v)
  %term = arith.mulf %h, %weight : f32
  %now = ssm.index t
  %tap = ssm.index k
  %at = arith.addi %now, %tap : i64
  %taken = ssm.take %term[t = %at] : f32
  ssm.store %taken, %y
}
