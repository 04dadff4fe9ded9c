// RUN: ssm-opt %s --split-input-file --verify-diagnostics --ssm-check

ssm.kernel @k(in %x[t]) {
  %v = ssm.load %x
  // expected-error @below {{axis 'n' has no extent here}}
  %w = ssm.reduce add %v over [n]
}

// -----

ssm.kernel @k(out %y[n], scalar %s : f32) {
  // expected-error @below {{axis 'n' has no extent here}}
  ssm.store %s, %y
}

// -----

ssm.kernel @k(in %x[t]) {
  // expected-error @below {{axis 'b' has no extent here}}
  ssm.factor t = a x b
}

// -----

ssm.kernel @k(in %x[t, chunks]) {
  // expected-error @below {{axis 'i' has no extent here}}
  ssm.factor t = chunks x i padded
}

// -----

ssm.kernel @k(in %x[n]) {
  ssm.axis n max 4
  // expected-error @below {{axis 'n' is declared twice}}
  ssm.axis n max 8
}

// -----

ssm.kernel @k() {
  // expected-error @below {{axis 'n' needs '= %extent', since no input names it}}
  ssm.axis n max 4
}

// -----

ssm.kernel @k(in %n[n]) {
  // expected-error @below {{axis 'n' is static and has an argument's name}}
  ssm.axis n max 4
}

// -----

ssm.kernel @k(in %x[h], in %w[g]) {
  // expected-error @below {{axis 'h' is used before it is factored}}
  %v = ssm.load %x
  ssm.factor h = g x j
}

// -----

ssm.kernel @k(in %x[h], in %w[g]) {
  ssm.factor h = g x j
  // expected-error @below {{axis 'h' is factored twice}}
  ssm.factor h = g x i
}

// -----

ssm.kernel @k(in %x[h], in %w[g]) {
  ssm.factor h = g x j
  // expected-error @below {{axis 'h' is already factored}}
  ssm.factor j = h x i
}

// -----

ssm.kernel @k(in %x[h], in %w[g]) {
  ssm.factor h = g x j
  // expected-error @below {{axis 'g' would be a factor of 'h' twice}}
  ssm.factor j = g x i
}

// -----

ssm.kernel @k(in %x[h], in %w[g]) {
  ssm.factor h = g x j
  %v = ssm.load %x
  // expected-error @below {{axis 'h' is factored, so ssm.recurrence must name one of its factors}}
  %r:2 = ssm.recurrence along h (%v, %v)
}

// -----

ssm.kernel @k(in %x[t, n, i], scalar %s : f32) {
  ssm.factor n = j x i padded
  // expected-error @below {{axis 'n' is padded}}
  %o:2 = ssm.mimo_chunk along t keys [n] values [] ranks [] (%s, %s, %s)
      log_decay(%s) weight(%s) self_weight(%s)
}

// -----

ssm.kernel @k(in %x[t, i]) {
  // expected-error @below {{axis 'i' already exists}}
  ssm.carry along t chunk 4 as i at %start {
    ssm.yield
  }
}

// -----

ssm.kernel @k(in %x[t]) {
  ssm.carry along t chunk 4 as i at %start {
    // expected-error @below {{axis 't' is not visible inside the carry that walks it}}
    %v = ssm.load %x
    ssm.yield
  }
}

// -----

ssm.kernel @k(in %x[t]) {
  // expected-note @below {{axis 't' comes from here}}
  %v = ssm.load %x
  %r = ssm.carry along t chunk 4 as i at %start {
    // expected-error @below {{inside the carry, a value that is not an input must not vary over axis 't'}}
    ssm.yield %v : f32
  }
}

// -----

ssm.kernel @k(in %x[t]) {
  // expected-note @below {{axis 't' comes from here}}
  %v = ssm.load %x
  // expected-error @below {{an initial state must not vary over axis 't'}}
  %r = ssm.carry along t chunk 1 as i at %start states(%s = %v : f32) {
    ssm.yield %s : f32
  }
}

// -----

ssm.kernel @k(in %x[t], scalar %s : f32) {
  %r = ssm.carry along t chunk 4 as i at %start states(%state = %s : f32) {
    %v = ssm.load %x[t = %start]
    // expected-note @below {{axis 'i' comes from here}}
    %i = ssm.index i
    %next = arith.sitofp %i : i64 to f32
    // expected-error @below {{a next state must not vary over axis 'i'}}
    ssm.yield %next : f32
  }
}

// -----

ssm.kernel @k(in %x[t]) {
  // expected-note @below {{axis 't' comes from here}}
  %v = ssm.load %x
  // expected-error @below {{the init must not vary over axis 't'}}
  %r:2 = ssm.recurrence along t (%v, %v) init(%v)
}

// -----

ssm.kernel @k(in %x[t], in %w[n], out %y[t]) {
  %v = ssm.load %x
  // expected-note @below {{axis 'n' comes from here}}
  %u = ssm.load %w
  %p = arith.mulf %v, %u : f32
  // expected-error @below {{the stored value varies over axis 'n', but its place in 'y' does not}}
  ssm.store %p, %y
}

// -----

ssm.kernel @k(in %x[t], out %y[], scalar %s : f32) {
  // expected-note @below {{axis 't' comes from here}}
  %v = ssm.load %x
  %c = arith.cmpf ogt, %v, %s : f32
  // expected-error @below {{the condition varies over axis 't'}}
  ssm.store %s, %y if %c
}

// -----

ssm.kernel @k(in %x[t, n, p], scalar %s : f32) {
  // expected-note @below {{axis 'p' comes from here}}
  %v = ssm.load %x
  // expected-error @below {{q and k must not vary over axis 'p'}}
  %o:2 = ssm.mimo_chunk along t keys [n] values [p] ranks [] (%v, %s, %s)
      log_decay(%s) weight(%s) self_weight(%s)
}

// -----

ssm.kernel @k(in %x[t, n, p], scalar %s : f32) {
  // expected-note @below {{axis 'n' comes from here}}
  %v = ssm.load %x
  // expected-error @below {{the decay and the weights must not vary over axis 'n'}}
  %o:2 = ssm.mimo_chunk along t keys [n] values [p] ranks [] (%s, %s, %s)
      log_decay(%v) weight(%s) self_weight(%s)
}

// -----

ssm.kernel @k(in %x[t, half, i, m, p], in %a[t, m], in %b[t, p], scalar %s : f32) {
  // expected-error @below {{axis 'half' cannot hold pairs, since it is not an unfactored axis of the keys}}
  %o:2 = ssm.mimo_chunk along t keys [i] values [p] ranks [] (%s, %s, %s)
      log_decay(%s) weight(%s) self_weight(%s) turn(%s over m) pairs(half, i)
}

// -----

ssm.kernel @k(in %x[t, half, i, m, p], in %a[t, m], in %b[t, p], in %c[n], scalar %s : f32) {
  ssm.factor n = half x i
  // expected-error @below {{axis 'half' holds keys, values or ranks, so it cannot hold the angles}}
  %o:2 = ssm.mimo_chunk along t keys [n] values [p] ranks [] (%s, %s, %s)
      log_decay(%s) weight(%s) self_weight(%s) turn(%s over half) pairs(half, i)
}

// -----

ssm.kernel @k(in %x[t, half, i, m, p], in %a[t, m], in %b[t, p], scalar %s : f32) {
  // expected-note @below {{axis 'm' comes from here}}
  %v = ssm.load %a
  // expected-error @below {{q, k, v and the init must not vary over axis 'm'}}
  %o:2 = ssm.mimo_chunk along t keys [half, i] values [p] ranks [] (%v, %s, %s)
      log_decay(%s) weight(%s) self_weight(%s) turn(%s over m) pairs(half, i)
}

// -----

ssm.kernel @k(in %x[t, half, i, m, p], in %a[t, m], in %b[t, p], scalar %s : f32) {
  // expected-note @below {{axis 'p' comes from here}}
  %v = ssm.load %b
  // expected-error @below {{the angle must not vary over axis 'p'}}
  %o:2 = ssm.mimo_chunk along t keys [half, i] values [p] ranks [] (%s, %s, %s)
      log_decay(%s) weight(%s) self_weight(%s) turn(%v over m) pairs(half, i)
}
