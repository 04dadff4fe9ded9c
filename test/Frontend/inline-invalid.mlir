// RUN: ssm-opt %s --split-input-file --verify-diagnostics --ssm-inline

// expected-error @below {{function 'gelu' has no body; the prelude has softplus, sigmoid}}
func.func private @gelu(f32) -> f32
ssm.kernel @k(scalar %s : f32) {
  %r = func.call @gelu(%s) : (f32) -> f32
}

// -----

// expected-error @below {{the prelude's 'silu' has type '(f32) -> f32'}}
func.func private @silu(f32, f32) -> f32
ssm.kernel @k(scalar %s : f32) {
  %r = func.call @silu(%s, %s) : (f32, f32) -> f32
}

// -----

func.func @ping(%s: f32) -> f32 {
  %r = func.call @pong(%s) : (f32) -> f32
  return %r : f32
}
func.func @pong(%s: f32) -> f32 {
  // expected-error @below {{function 'ping' is recursive}}
  %r = func.call @ping(%s) : (f32) -> f32
  return %r : f32
}
ssm.kernel @k(scalar %s : f32) {
  %r = func.call @ping(%s) : (f32) -> f32
}

// -----

// expected-error @below {{expected one block that ends in a return}}
func.func @blocks(%s: f32) -> f32 {
  return %s : f32
^other:
  return %s : f32
}
ssm.kernel @k(scalar %s : f32) {
  %r = func.call @blocks(%s) : (f32) -> f32
}
