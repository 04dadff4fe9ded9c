// RUN: ssm-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected 'in', 'out', 'inout', 'option' or 'scalar'}}
ssm.kernel @k(input %x[c]) {
}

// -----

// expected-error @below {{the buffer names axis 'c' twice}}
ssm.kernel @k(in %x[c, c]) {
}

// -----

// expected-error @below {{expected the name of an axis}}
ssm.kernel @k(in %x[3]) {
}

// -----

// expected-error @below {{argument 'x' cannot be stored as 'f64'}}
ssm.kernel @k(in %x[c] : f64) {
}

// -----

// expected-error @below {{argument 'y' is like 'x', which must be another buffer of 'f32'}}
ssm.kernel @k(in %x[c] : int, out %y[c] like %x) {
}

// -----

// expected-error @below {{argument 'y' is like 'nothing'}}
ssm.kernel @k(out %y[c] like %nothing) {
}

// -----

// expected-error @below {{argument 'x' has no axis "t"}}
ssm.kernel @k(in %x[c] : f32 contiguous t) {
}

// -----

// expected-error @below {{argument 'o' must be f32, i64 or i1}}
ssm.kernel @k(option %o : i32) {
}

// -----

// expected-error @below {{give it a default instead of 'optional'}}
ssm.kernel @k(option optional %o : i1) {
}

// -----

// expected-error @below {{argument 'o' needs a default of type 'f32'}}
ssm.kernel @k(option %o : f32 = true) {
}

// -----

// expected-error @below {{expected a buffer of f32 or i64, not of 'f16'}}
func.func private @f(!ssm.buffer<f16, [c]>)

// -----

ssm.kernel @k() {
  // expected-error @below {{expected '= %extent' or 'max' and a limit}}
  ssm.axis n
}

// -----

ssm.kernel @k() {
  // expected-error @below {{expected a limit of at least 1}}
  ssm.axis n max 0
}

// -----

ssm.kernel @k() {
  // expected-error @below {{names axis 'i' twice}}
  ssm.factor n = i x i
}

// -----

ssm.kernel @k(in %x[c]) {
  // expected-error @below {{expected a buffer of the kernel, but '%y' is not one}}
  %v = ssm.load %y
}

// -----

ssm.kernel @k(in %x[c], scalar %i : i64) {
  // expected-error @below {{indexes axis 't', which '!ssm.buffer<f32, [c]>' does not have}}
  %v = ssm.load %x[t = %i]
}

// -----

ssm.kernel @k(in %x[c], scalar %i : i64) {
  // expected-error @below {{names axis 'c' twice}}
  %v = ssm.load %x[c = %i, c = %i]
}

// -----

ssm.kernel @k(in %x[c]) {
  %v = ssm.load %x
  // expected-error @below {{names axis 'c' twice}}
  %w = ssm.reduce add %v over [c, c]
}

// -----

ssm.kernel @k(in %x[c], in %i[c] : int) {
  %v = ssm.load %x
  // expected-error @below {{expected 'like' to name a buffer of floats}}
  %w = ssm.contract %v, %v over [c] like %i
}

// -----

ssm.kernel @k(in %x[c]) {
  %v = ssm.load %x
  // expected-error @below {{expected a precision of f32, tf32, f16 or bf16}}
  %w = ssm.contract %v, %v over [c] precision f64
}

// -----

ssm.kernel @k(in %x[t, n]) {
  %v = ssm.load %x
  // expected-error @below {{names axis 'n' twice}}
  %o:2 = ssm.mimo_chunk along t keys [n] values [n] ranks [] (%v, %v, %v)
      log_decay(%v) weight(%v) self_weight(%v)
}

// -----

ssm.kernel @k(in %x[t]) {
  %v = ssm.load %x
  // expected-error @below {{expected as many inputs, inits and identity elements}}
  %r:2 = ssm.scan along t (%v, %v) identity(0.0 : f32) {
  ^bb0(%a: f32, %b: f32):
    ssm.yield %a : f32
  }
}

// -----

ssm.kernel @k(in %x[t]) {
  %v = ssm.load %x
  // expected-error @below {{expected a combiner that takes the earlier tuple and the later one}}
  %r:2 = ssm.scan along t (%v) identity(0.0 : f32) {
  ^bb0(%a: f32):
    ssm.yield %a : f32
  }
}

// -----

ssm.kernel @k(in %x[t]) {
  %v = ssm.load %x
  // expected-error @below {{expected a combiner that yields 'f32'}}
  %r:2 = ssm.scan along t (%v) identity(0.0 : f32) {
  ^bb0(%a: f32, %b: f32):
    ssm.yield %a, %b : f32, f32
  }
}

// -----

ssm.kernel @k(in %x[t]) {
  // expected-error @below {{expected a fresh name for the axis of a chunk}}
  ssm.carry along t chunk 4 as t at %start {
    ssm.yield
  }
}

// -----

ssm.kernel @k(in %x[t]) {
  // expected-error @below {{expected the body to end in ssm.yield}}
  ssm.carry along t chunk 4 as i at %start {
  }
}

// -----

ssm.kernel @k(scalar %s : f32) {
  %r = ssm.carry along t chunk 4 as i at %start states(%state = %s : f32) {
    // expected-error @below {{expected the outputs and then the next states: 'f32'}}
    ssm.yield %start : i64
  }
}

// -----

ssm.kernel @position_count(scalar %at : i64, option %live : i1 = true) {
  ssm.launch "serial" {
    // expected-error @below {{expected one position for each of one or more axes}}
    ssm.position [b, t] = [%at] of item if %live
  }
}

// -----

ssm.kernel @two_positions(scalar %at : i64, option %live : i1 = true) {
  ssm.launch "serial" {
    ssm.position [b] = [%at] of item if %live
    // expected-error @below {{expected at most one in a launch}}
    ssm.position [t] = [%at] of item if %live
  }
}
