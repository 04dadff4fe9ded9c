// RUN: ssm-opt %s --split-input-file --verify-diagnostics --ssm-specialize \
// RUN:   --ssm-expand-recurrence --ssm-expand-axes --ssm-expand-take

// expected-error @below {{the kernel is already specialised}}
ssm.kernel @k() specialized {
}

// -----

// expected-error @below {{option 'chunk' has no default; bind it with chunk=VALUE}}
ssm.kernel @k(option %chunk : i64) {
}

// -----

ssm.kernel @k(option %n : i64 = -1) {
  // expected-error @below {{axis 'i' has the negative extent -1}}
  ssm.axis i = %n
}

// -----

ssm.kernel @k(in %x[t]) {
  %n = ssm.extent t
  // expected-error @below {{axis 'i' has a limit, so its extent must be a constant}}
  ssm.axis i = %n max 8
}

// -----

ssm.kernel @k(in optional %x[t]) {
  %given = ssm.present %x
  // expected-error @below {{x is needed after all}}
  ssm.require %given, "x is needed after all"
}

// -----

ssm.kernel @k(in %x[h], in optional %w[g]) {
  // expected-error @below {{in this variant nothing gives the extent of axis 'g'}}
  ssm.factor h = g x j
}

// -----

ssm.kernel @k(option %two : i64 = 2, option %odd : i64 = 7) {
  ssm.axis half = %two
  ssm.axis n = %odd
  // expected-error @below {{the extent of 'n' must be a multiple of that of 'half'}}
  ssm.factor n = half x i
}

// -----

ssm.kernel @k(in %x[t], inout %y[], scalar %i : i64) {
  %v = ssm.load %x
  // expected-note @below {{it depends on this}}
  %h:2 = ssm.recurrence along t (%v, %v)
  // expected-error @below {{cannot be recomputed at another position of the run-time axis 't', and a kernel with an in-place buffer cannot wait}}
  %w = ssm.take %h#0[t = %i] : f32
  ssm.store %w, %y
}

// -----

ssm.kernel @k(option %n : i64 = 9223372036854775807) {
  // expected-error @below {{axis 'i' has extent 9223372036854775807, past the limit of 2147483647}}
  ssm.axis i = %n max 9223372036854775807
}

// -----

ssm.kernel @k(option %n : i64 = 2097152) {
  ssm.axis i = %n
  %side = ssm.extent i
  %area = arith.muli %side, %side : i64
  // expected-note @below {{it overflows here}}
  %wraps_to_zero = arith.muli %area, %area : i64
  // expected-error @below {{the operand of ssm.axis overflows 64-bit arithmetic}}
  ssm.axis j = %wraps_to_zero
}

// -----

ssm.kernel @k(out %y[i, j], option %n : i64 = 2000000) {
  ssm.axis i = %n
  ssm.axis j = %n
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{the static axes 'i', 'j' have 2^42 positions together}}
  ssm.store %zero, %y
}

// -----

ssm.kernel @k(in %x[t], out %y[t]) {
  %v = ssm.load %x
  // expected-error @below {{a chunk of 4294967296 is past the limit of 2147483647}}
  %same = ssm.carry along t chunk 4294967296 as i at %start inputs(%part = %v : f32) {
    ssm.yield %part : f32
  }
  ssm.store %same, %y
}
