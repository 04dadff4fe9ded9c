// DEFINE: %{words} = serial tile.c=128 threads=c:128 chunk=8
// DEFINE: %{schedule} = ssm-opt %s --split-input-file %{prepare} --ssm-choose-schedule="words={%{words}}" \
// DEFINE:   --ssm-split-axes --ssm-chunk-scans --ssm-fuse-carries
// RUN: %{schedule} --ssm-estimate-times | FileCheck %s
// RUN: %{schedule} --ssm-estimate-times=arch=sm_86 | FileCheck %s

// The pass adds the times, and changes nothing else.
// RUN: %{schedule} > %t.before
// RUN: %{schedule} --ssm-estimate-times | sed 's/ {times = #ssm.times<[^>]*>}//' | diff %t.before -

// They depend on the architecture.
// RUN: %{schedule} --ssm-estimate-times=arch=sm_86 > %t.consumer
// RUN: %{schedule} --ssm-estimate-times=arch=sm_90a > %t.hopper
// RUN: not cmp -s %t.consumer %t.hopper

// RUN: not %{schedule} --ssm-estimate-times=arch=sm_70 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: {{.*}}sm_70

// Each iteration of a loop computes, waits and moves bytes.
// CHECK-LABEL: @walk
// CHECK:       ssm.carry along t
// CHECK:       times = #ssm.times<busy = {{[0-9]+}}, busy_each = {{[1-9][0-9]*}},
// CHECK-SAME:    latency = {{[0-9]+}}, latency_each = {{[1-9][0-9]*}},
// CHECK-SAME:    memory = {{[0-9]+}}, memory_each = {{[1-9][0-9]*}}, resident = {{[1-9][0-9]*}}>
ssm.kernel @walk(in %x[t, c], out %y[t, c]) {
  %v = ssm.load %x
  %h, %last = ssm.recurrence along t (%v, %v)
  ssm.store %h, %y
}

// -----

// What is stored after the loop is paid for once.
// CHECK-LABEL: @last_state
// CHECK:       times = #ssm.times<{{.*}} memory = {{[1-9][0-9]*}}, memory_each = {{[1-9][0-9]*}},
ssm.kernel @last_state(in %x[t, c], out %y[c]) {
  %v = ssm.load %x
  %h, %last = ssm.recurrence along t (%v, %v)
  ssm.store %last, %y
}
