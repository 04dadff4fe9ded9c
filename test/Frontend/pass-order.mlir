// A pass that is run too early or too late names the one that it needs.
// RUN: not ssm-opt %s --ssm-check 2>&1 | FileCheck %s --check-prefix=CALLS
// RUN: not ssm-opt %s --ssm-print-axes 2>&1 | FileCheck %s --check-prefix=CALLS
// RUN: not ssm-opt %s --ssm-specialize 2>&1 | FileCheck %s --check-prefix=CALLS
// RUN: not ssm-opt %s --ssm-differentiate 2>&1 | FileCheck %s --check-prefix=CALLS
// RUN: not ssm-opt %s --ssm-expand-recurrence 2>&1 | FileCheck %s --check-prefix=CALLS
// CALLS: error: ssm-{{.*}} needs a kernel without calls; run ssm-inline first

// RUN: not ssm-opt %s --ssm-inline --ssm-expand-sequences 2>&1 | FileCheck %s --check-prefix=SOURCE
// RUN: not ssm-opt %s --ssm-inline --ssm-expand-axes 2>&1 | FileCheck %s --check-prefix=SOURCE
// RUN: not ssm-opt %s --ssm-inline --ssm-approximate-math 2>&1 | FileCheck %s --check-prefix=SOURCE
// SOURCE: error: ssm-{{.*}} needs a specialised kernel; run ssm-specialize or ssm-differentiate first

// RUN: ssm-opt %s --ssm-inline --ssm-specialize=bindings=cu=i32 -o %t.bound
// RUN: not ssm-opt %t.bound --ssm-differentiate 2>&1 | FileCheck %s --check-prefix=BOUND
// BOUND: error: expected a source kernel for ssm-differentiate, but the kernel is already specialised

// RUN: not ssm-opt %t.bound --ssm-expand-axes 2>&1 | FileCheck %s --check-prefix=SEQUENCES
// SEQUENCES: error: ssm-expand-axes needs a kernel without ssm.sequences; run ssm-expand-sequences first

// RUN: not ssm-opt %t.bound --ssm-expand-sequences --ssm-expand-take 2>&1 | FileCheck %s --check-prefix=AXES
// AXES: error: ssm-expand-take needs unfactored axes and an index for each; run ssm-expand-axes first

// DEFINE: %{core} = --ssm-expand-recurrence --ssm-expand-sequences --ssm-expand-axes --ssm-expand-take
// RUN: not ssm-opt %t.bound %{core} --ssm-choose-schedule --ssm-expand-take 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: error: ssm-expand-take needs a kernel without a schedule; run it before ssm-choose-schedule

// A second run changes nothing.
// RUN: ssm-opt %t.bound %{core} -o %t.once
// RUN: ssm-opt %t.bound %{core} --ssm-inline %{core} | diff - %t.once

// Without ssm-check, the pass that binds a variant applies the rules.
// RUN: sed 's/ssm.index c/ssm.index other/' %s > %t.bad
// RUN: not ssm-opt %t.bad --ssm-inline --ssm-specialize 2>&1 | FileCheck %s --check-prefix=RULES
// RUN: not ssm-opt %t.bad --ssm-inline --ssm-differentiate 2>&1 | FileCheck %s --check-prefix=RULES
// RULES: error: axis 'other' has no extent here

func.func private @sigmoid(f32) -> f32

ssm.kernel @k(in %x[b, t, c], in optional %cu[bounds] : int, out %y[b, t, c]) {
  ssm.sequences seq in [b, t] at %cu
  %channel = ssm.index c
  %input = arith.sitofp %channel : i64 to f32
  %v = ssm.load %x
  %decay = func.call @sigmoid(%v) : (f32) -> f32
  %h:2 = ssm.recurrence along t (%decay, %input)
  ssm.store %h#0, %y
}
