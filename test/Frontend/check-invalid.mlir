// RUN: ssm-opt %s --split-input-file --verify-diagnostics --ssm-check

// expected-error @below {{expected an ssm.kernel or a function}}
%c = arith.constant 0 : i64

// -----

// expected-error @below {{the name 'a; b' must be a letter followed by letters, digits or underscores}}
ssm.kernel @"a; b"() {
}

// -----

// expected-error @below {{the name 'x.y' must be}}
ssm.kernel @k(in %x.y[c]) {
}

// -----

// expected-error @below {{the name 'c*/' must be}}
ssm.kernel @k(in %x["c*/"]) {
}

// -----

ssm.kernel @k(scalar %i : i64) {
  // expected-error @below {{the name 't.chunk' must be}}
  ssm.axis t.chunk = %i
}

// -----

// expected-error @below {{expected a source kernel}}
ssm.kernel @k() specialized {
}

// -----

// expected-error @below {{strides belong to a variant}}
ssm.kernel @k(in %x[c] contiguous c) {
}

// -----

ssm.kernel @k(scalar %s : f32) {
  // expected-error @below {{'math.erf' is not part of the kernel language}}
  %e = math.erf %s : f32
}

// -----

ssm.kernel @k(scalar %c : i1) {
  // expected-error @below {{'scf.if' is not part of the kernel language}}
  scf.if %c {
  }
}

// -----

ssm.kernel @k() {
  // expected-error @below {{'ssm.launch' is not part of the kernel language}}
  ssm.launch {
  }
}

// -----

ssm.kernel @k() {
  // expected-error @below {{expected a value of type f32, i64 or i1, not 'f64'}}
  %c = arith.constant 1.0 : f64
}

// -----

ssm.kernel @k(in %x[t]) {
  %v = ssm.load %x
  %r:2 = ssm.scan along t (%v) identity(0.0 : f32) {
  ^bb0(%a: f32, %b: f32):
    // expected-error @below {{a combiner may hold only arith and math ops}}
    %i = ssm.index t
    ssm.yield %a : f32
  }
}

// -----

ssm.kernel @k(in %x[t]) {
  ssm.carry along t chunk 4 as i at %start {
    // expected-error @below {{ssm.axis must not be inside a carry}}
    ssm.axis j = %start
    ssm.yield
  }
}

// -----

ssm.kernel @k(out %x[]) {
  // expected-error @below {{ssm.load cannot use the 'out' buffer 'x'; declare it 'inout'}}
  %v = ssm.load %x
}

// -----

ssm.kernel @k(in %x[], scalar %s : f32) {
  // expected-error @below {{ssm.store cannot use the 'in' buffer 'x'}}
  ssm.store %s, %x
}

// -----

ssm.kernel @k(in %x[c], scalar %i : i64) {
  // expected-error @below {{only the compiler may write 'in_bounds'}}
  %v = ssm.load %x[c = %i] in_bounds [c]
}

// -----

ssm.kernel @k(in %x[] : int) {
  // expected-note @below {{the host cannot compute this}}
  %v = ssm.load %x
  %w = arith.addi %v, %v : i64
  // expected-error @below {{the operand of ssm.axis must be integer arithmetic on extents}}
  ssm.axis n = %w
}

// -----

ssm.kernel @k(in %x[t]) {
  // expected-note @below {{the host cannot compute this}}
  %i = ssm.index t
  %n = ssm.extent t
  %ok = arith.cmpi slt, %i, %n : i64
  // expected-error @below {{the operand of ssm.require must be}}
  ssm.require %ok, "never"
}

// -----

ssm.kernel @k(scalar %s : f32) {
  // expected-error @below {{only the compiler may write 'ssm.costly'}}
  %r = arith.negf %s {ssm.costly} : f32
}

// -----

ssm.kernel @k() {
  %n = arith.constant 4 : i64
  // expected-error @below {{only the compiler may write 'blocks'}}
  ssm.axis t = %n {blocks}
}

// -----

ssm.kernel @k(in %x[t]) {
  %v = ssm.load %x
  // expected-error @below {{only the compiler may write 'look_back'}}
  %sum:2 = ssm.scan along t exclusive (%v) identity(0.0 : f32) {
  ^bb0(%earlier: f32, %later: f32):
    ssm.yield %later : f32
  } {look_back}
}
