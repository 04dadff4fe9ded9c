// RUN: ssm-opt %s --canonicalize --cse | FileCheck %s

// CHECK-LABEL: @constant_conditions(
ssm.kernel @constant_conditions(in %x[c], out %y[c], out %z[c], scalar %s : f32) {
  %true = arith.constant true
  %false = arith.constant false
  // CHECK: %[[V:.*]] = ssm.load %x{{$}}
  %v = ssm.load %x if %true
  %w = ssm.load %x if %false else %s
  // CHECK-NEXT: ssm.store %[[V]], %y{{$}}
  ssm.store %v, %y if %true
  ssm.store %v, %z if %false
  // CHECK-NEXT: ssm.store %s, %z
  ssm.store %w, %z
}

// Only loads of an input merge across a store.
// CHECK-LABEL: @effects(
ssm.kernel @effects(in %x[c], inout %state[c]) {
  // CHECK: %[[X:.*]] = ssm.load %x
  // CHECK-NEXT: ssm.load %state
  // CHECK: ssm.store
  // CHECK-NEXT: %[[S:.*]] = ssm.load %state
  // CHECK-NEXT: arith.addf %[[X]], %[[S]]
  %a = ssm.load %x
  %b = ssm.load %state
  %ab = arith.addf %a, %b : f32
  ssm.store %ab, %state
  %c = ssm.load %x
  %d = ssm.load %state
  %cd = arith.addf %c, %d : f32
  ssm.store %cd, %state
}

// CHECK-LABEL: @dead_state(
ssm.kernel @dead_state(in %x[t], in %w[t], out %y[t], scalar %s : f32) {
  %v = ssm.load %x
  %u = ssm.load %w
  // CHECK-NOT: ssm.load %w
  // CHECK: ssm.carry {{.*}} inputs(%[[VI:[^ ]*]] = %{{[^ ]*}} : f32) states(%[[SUM:[^ ]*]] = %s : f32) {
  // CHECK-NEXT: %[[NEXT:.*]] = arith.addf %[[SUM]], %[[VI]]
  // CHECK-NEXT: ssm.yield %[[NEXT]], %[[NEXT]] : f32, f32
  %r:4 = ssm.carry along t chunk 1 as i at %start
      inputs(%vi = %v : f32, %ui = %u : f32)
      states(%product = %s : f32, %sum = %s : f32) {
    %more = arith.mulf %product, %ui : f32
    %next = arith.addf %sum, %vi : f32
    ssm.yield %more, %next, %more, %next : f32, f32, f32, f32
  }
  ssm.store %r#1, %y
}
