// RUN: ssm-opt %s --ssm-inline | FileCheck %s --implicit-check-not=func.

func.func private @silu(f32) -> f32

// A function with a body hides the prelude's, but not from the prelude itself.
func.func @sigmoid(%x: f32) -> f32 {
  %y = math.tanh %x : f32
  return %y : f32
}

func.func @read(%buffer: !ssm.buffer<f32, [c]>) -> f32 {
  %v = ssm.load %buffer : !ssm.buffer<f32, [c]>
  %w = func.call @sigmoid(%v) : (f32) -> f32
  return %w : f32
}

ssm.kernel @calls(in %x[c], out %y[c]) {
  // CHECK: %[[V:.*]] = ssm.load %x{{$}}
  // CHECK-NEXT: %[[W:.*]] = math.tanh %[[V]]
  %w = func.call @read(%x) : (!ssm.buffer<f32, [c]>) -> f32
  // CHECK: math.exp
  // CHECK: %[[S:.*]] = arith.mulf %[[W]]
  %s = func.call @silu(%w) : (f32) -> f32
  // CHECK-NEXT: ssm.store %[[S]], %y
  ssm.store %s, %y
}
