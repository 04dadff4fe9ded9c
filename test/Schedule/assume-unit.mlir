// RUN: ssm-opt %s --ssm-specialize --ssm-expand-axes --ssm-assume-unit=axis=j | FileCheck %s
// RUN: not ssm-opt %s --ssm-specialize --ssm-expand-axes --ssm-assume-unit=axis=h 2>&1 \
// RUN:   | FileCheck %s --check-prefix=GIVEN

// CHECK: ssm.require {{.*}}the extent of 'j' must be 1
// CHECK: ssm.axis j = %c1_i64
// GIVEN: error: expected an axis 'h' whose extent the host derives
ssm.kernel @sum_of_heads(in %x[h], in %w[g], out %y[g]) {
  ssm.factor h = g x j
  %head = ssm.load %x
  %sum = ssm.reduce add %head over [j]
  ssm.store %sum, %y
}
