// RUN: ssm-opt %s --split-input-file --verify-diagnostics --ssm-inline --ssm-check

ssm.kernel @of_itself(in %x[n]) {
  // expected-error @+1 {{expected a twin of another axis}}
  ssm.axis n like n
}

// -----

ssm.kernel @with_limit(in %x[n]) {
  ssm.axis n max 8
  // expected-error @+1 {{is a twin, so it takes no extent and no limit}}
  ssm.axis u like n max 4
}

// -----

ssm.kernel @taken_name(in %x[n, u]) {
  ssm.axis n max 8
  // expected-error @+1 {{a twin needs a fresh name}}
  ssm.axis u like n
}

// -----

ssm.kernel @of_a_twin(in %x[n]) {
  ssm.axis n max 8
  ssm.axis u like n
  // expected-error @+1 {{is a twin itself}}
  ssm.axis w like u
}

// -----

ssm.kernel @of_a_run_time_axis(in %x[t]) {
  // expected-error @+1 {{is neither static nor a chunk's}}
  ssm.axis u like t
}

// -----

ssm.kernel @yielded(in %x[t], out %y[t]) {
  %v = ssm.load %x
  %w = ssm.carry along t chunk 4 as i at %start inputs(%v_i = %v : f32) {
    ssm.axis u like i
    // expected-note @+1 {{axis 'u' comes from here}}
    %column = ssm.index u
    %v_u = ssm.take %v_i[i = %column] : f32
    // expected-error @+1 {{what a carry yields}}
    ssm.yield %v_u : f32
  }
  ssm.store %w, %y
}

// -----

ssm.kernel @odd_chunk(in %x[t]) {
  // expected-error @+1 {{expected the longest chunk to be a power of two}}
  ssm.carry along t chunk max 24 as i at %start {
    ssm.yield
  }
}

// -----

ssm.kernel @solve_without_twin(in %a[i, u], in %b[i], out %y[i]) {
  ssm.axis i max 8
  ssm.axis u max 8
  %matrix = ssm.load %a
  %rhs = ssm.load %b
  // expected-error @+1 {{must be a twin of the rows; declare it with `ssm.axis u like i`}}
  %x = ssm.solve %matrix, %rhs along i over u
  ssm.store %x, %y
}
