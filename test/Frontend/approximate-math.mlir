// RUN: ssm-opt %s --ssm-inline --ssm-specialize --ssm-approximate-math | FileCheck %s

func.func private @silu(f32) -> f32
func.func private @softplus(f32) -> f32

// CHECK-LABEL: @decay(
ssm.kernel @decay(in %dt[b, t, c], in %A[c, n], out %y[b, t, c, n]) {
  // CHECK: %[[LOG2E:.*]] = arith.constant 1.44269502
  // CHECK: %[[DT:.*]] = ssm.load %dt
  // CHECK: %[[A:.*]] = ssm.load %A
  // CHECK-NEXT: %[[RATE:.*]] = arith.mulf %[[A]], %[[LOG2E]]
  // CHECK-NEXT: %[[POWER:.*]] = arith.mulf %[[DT]], %[[RATE]]
  // CHECK-NEXT: math.exp2 %[[POWER]] fastmath<afn>
  %step = ssm.load %dt
  %rate = ssm.load %A
  %log = arith.mulf %rate, %step : f32
  %decay = math.exp %log : f32
  ssm.store %decay, %y
}

// CHECK-LABEL: @step(
ssm.kernel @step(in %x[c], out %y[c]) {
  // CHECK: ssm.load
  // CHECK-NEXT: arith.maxnumf
  // CHECK-NEXT: math.absf
  // CHECK-NEXT: arith.mulf
  // CHECK-NEXT: math.exp2
  // CHECK-COUNT-7: math.fma
  // CHECK-NEXT: arith.mulf
  // CHECK-NEXT: arith.addf
  // CHECK-NEXT: ssm.store
  %v = ssm.load %x
  %w = func.call @softplus(%v) : (f32) -> f32
  ssm.store %w, %y
}

// CHECK-LABEL: @angle(
ssm.kernel @angle(in %x[c], out %y[c]) {
  // CHECK: ssm.load
  // CHECK-NEXT: math.fma
  // CHECK-NEXT: arith.addf
  // CHECK-NEXT: math.fma
  // CHECK-NEXT: %[[REST:.*]] = math.fma
  // CHECK-NEXT: %[[SIN:.*]] = math.sin %[[REST]] fastmath<afn>
  // CHECK-NEXT: %[[COS:.*]] = math.cos %[[REST]] fastmath<afn>
  // CHECK-NEXT: %[[SECANT:.*]] = arith.divf %{{.*}}, %[[COS]] fastmath<afn>
  // CHECK-NEXT: arith.mulf %[[SIN]], %[[SECANT]]
  %v = ssm.load %x
  %sin = math.sin %v : f32
  %cos = math.cos %v : f32
  %tan = arith.divf %sin, %cos : f32
  ssm.store %tan, %y
}

// CHECK-LABEL: @narrow_gate(
ssm.kernel @narrow_gate(in %z[c], out %y[c] : bf16) {
  // CHECK: %[[HALF:.*]] = arith.mulf
  // CHECK-NEXT: %[[TANH:.*]] = math.tanh %[[HALF]] fastmath<afn>
  // CHECK-NEXT: math.fma %[[HALF]], %[[TANH]], %[[HALF]]
  %v = ssm.load %z
  %gate = func.call @silu(%v) : (f32) -> f32
  ssm.store %gate, %y
}

// CHECK-LABEL: @summed_gates(
// CHECK: math.tanh
ssm.kernel @summed_gates(in %z[c, r], out %y[c] : bf16) {
  %v = ssm.load %z
  %gate = func.call @silu(%v) : (f32) -> f32
  %sum = ssm.reduce add %gate over [r]
  ssm.store %sum, %y
}

// CHECK-LABEL: @wide_gate(
// CHECK-NOT: math.tanh
ssm.kernel @wide_gate(in %z[c], out %y[c] : f32) {
  %v = ssm.load %z
  %gate = func.call @silu(%v) : (f32) -> f32
  ssm.store %gate, %y
}

// CHECK-LABEL: @gated_state(
// CHECK-NOT: math.tanh
ssm.kernel @gated_state(in %z[t], out %y[t] : bf16) {
  %v = ssm.load %z
  %gate = func.call @silu(%v) : (f32) -> f32
  %h, %last = ssm.recurrence along t (%gate, %v)
  ssm.store %h, %y
}
