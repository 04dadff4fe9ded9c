// RUN: ssm-opt %s --ssm-expand-recurrence | FileCheck %s

ssm.kernel @scans(in %x[t], out %y[t], out %y_last[], scalar %decay : f32) {
  // CHECK: %[[V:.*]] = ssm.load %x
  %v = ssm.load %x
  // CHECK-NEXT: %[[ONE:.*]] = arith.constant 1.0
  // CHECK-NEXT: %[[ZERO:.*]] = arith.constant 0.0
  // CHECK-NEXT: %[[R:.*]]:4 = ssm.scan along t reverse (%decay, %[[V]]) init(%[[ONE]], %[[ZERO]]) identity(1.000000e+00 : f32, 0.000000e+00 : f32)
  // CHECK-NEXT: ^bb0(%[[A1:.*]]: f32, %[[X1:.*]]: f32, %[[A2:.*]]: f32, %[[X2:.*]]: f32):
  // CHECK-NEXT: %[[A:.*]] = arith.mulf %[[A2]], %[[A1]]
  // CHECK-NEXT: %[[KEPT:.*]] = arith.mulf %[[A2]], %[[X1]]
  // CHECK-NEXT: %[[X:.*]] = arith.addf %[[KEPT]], %[[X2]]
  // CHECK-NEXT: ssm.yield %[[A]], %[[X]]
  %h, %last = ssm.recurrence along t reverse (%decay, %v)
  // CHECK: ssm.store %[[R]]#1, %y
  // CHECK: ssm.store %[[R]]#3, %y_last
  ssm.store %h, %y
  ssm.store %last, %y_last

  // CHECK: %[[UNIT:.*]] = arith.constant 1.0
  // CHECK-NEXT: ssm.scan along t (%[[V]]) init(%[[UNIT]])
  %product:2 = ssm.scan along t (%v) identity(1.0 : f32) {
  ^bb0(%earlier: f32, %later: f32):
    %both = arith.mulf %earlier, %later : f32
    ssm.yield %both : f32
  }
}

// Its arithmetic gives NaN for two identities, so it passes over one of them.
// CHECK-LABEL: @guarded(
ssm.kernel @guarded(in %x[t], out %y[t]) {
  %v = ssm.load %x
  // CHECK: ^bb0(%[[A:.*]]: f32, %[[B:.*]]: f32):
  // CHECK: arith.cmpf oeq, %[[A]]
  // CHECK: arith.cmpf oeq, %[[B]]
  // CHECK: %[[BOTH:.*]] = arith.andi
  // CHECK: %[[SUM:.*]] = arith.addf
  // CHECK: %[[RESULT:.*]] = arith.select %[[BOTH]], %[[A]], %[[SUM]]
  // CHECK: ssm.yield %[[RESULT]]
  %s:2 = ssm.scan along t (%v) identity(0xFF800000 : f32) {
  ^bb0(%a: f32, %b: f32):
    %high = arith.maximumf %a, %b : f32
    %low = arith.minimumf %a, %b : f32
    %gap = arith.subf %low, %high : f32
    %power = math.exp %gap : f32
    %rest = math.log1p %power : f32
    %both = arith.addf %high, %rest : f32
    ssm.yield %both : f32
  }
  ssm.store %s#0, %y
}

// CHECK-LABEL: @unguarded(
ssm.kernel @unguarded(in %x[t], out %y[t]) {
  %v = ssm.load %x
  // CHECK: ^bb0(
  // CHECK-NEXT: arith.maximumf
  // CHECK-NEXT: ssm.yield
  %s:2 = ssm.scan along t (%v) identity(0xFF800000 : f32) {
  ^bb0(%a: f32, %b: f32):
    %high = arith.maximumf %a, %b : f32
    ssm.yield %high : f32
  }
  ssm.store %s#0, %y
}
