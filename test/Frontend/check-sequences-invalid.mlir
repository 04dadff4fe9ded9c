// RUN: ssm-opt %s --split-input-file --ssm-check --verify-diagnostics

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int) {
  // expected-error @+1 {{expected an input of integers with one axis}}
  ssm.sequences seq in [b, t] at %x
}

// -----

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int) {
  // expected-error @+1 {{no input names axis 'u'}}
  ssm.sequences seq in [b, u] at %cu
}

// -----

// expected-error @+1 {{a buffer must name both 'b' and 't' or neither}}
ssm.kernel @k(in %x[b, t], in %cu[bounds] : int, in %s[b]) {
  ssm.sequences seq in [b, t] at %cu
}

// -----

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int) {
  ssm.sequences seq in [b, t] at %cu
  // expected-error @+1 {{sequences are declared twice}}
  ssm.sequences seq in [b, t] at %cu
}

// -----

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int) {
  // expected-error @+1 {{axis 'b' is used before ssm.sequences}}
  %v = ssm.load %x
  ssm.sequences seq in [b, t] at %cu
}

// -----

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int) {
  ssm.sequences seq in [b, t] at %cu
  // expected-error @+1 {{axis 't' belongs to ssm.sequences}}
  ssm.axis t max 8
}

// -----

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int) {
  ssm.sequences seq in [b, t] at %cu
  %v = ssm.load %x
  // expected-error @+1 {{ssm.reduce would mix sequences}}
  %s = ssm.reduce add %v over [b]
}

// -----

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int) {
  ssm.sequences seq in [b, t] at %cu
  %c = arith.constant 0 : i64
  // expected-error @+1 {{ssm.load would mix sequences}}
  %v = ssm.load %x[b = %c]
}

// -----

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int) {
  ssm.sequences seq in [b, t] at %cu
  %v = arith.constant 1.0 : f32
  // expected-error @+1 {{axis 't' is ragged}}
  %o, %s = ssm.mimo_chunk along bounds keys [t] values [] ranks []
      (%v, %v, %v) log_decay(%v) weight(%v) self_weight(%v)
}

// -----

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int) {
  ssm.sequences seq in [b, t] at %cu
  // expected-note @+1 {{the host cannot compute this}}
  %n = ssm.extent t
  // expected-error @+1 {{must be integer arithmetic on extents}}
  ssm.axis u = %n
}

// -----

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int, in %w[g], scalar %flip : i1 = false) {
  // expected-error @+1 {{the order of factors must be a constant}}
  ssm.factor t = g x j swapped %flip
}

// -----

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int, option %flip : i1 = false) {
  // expected-error @+1 {{cannot be both padded and swapped}}
  ssm.factor t = g x j padded swapped %flip
}

// -----

ssm.kernel @k(in %x[b, t], in %cu[bounds] : int) {
  %v = ssm.load %x
  // expected-error @+1 {{expected the first result of an ssm.mimo_chunk}}
  %d:8 = ssm.mimo_gradient %v (%v, %v)
}
