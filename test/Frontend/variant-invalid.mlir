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

ssm.kernel @k(in %x[t], out %y[], scalar %i : i64) {
  %v = ssm.load %x
  // expected-note @below {{it depends on this}}
  %h:2 = ssm.recurrence along t (%v, %v)
  // expected-error @below {{cannot be recomputed at another position of the run-time axis 't'}}
  %w = ssm.take %h#0[t = %i] : f32
  ssm.store %w, %y
}
