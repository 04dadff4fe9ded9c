// RUN: ssm-opt %s --split-input-file --verify-diagnostics | ssm-opt --split-input-file | FileCheck %s

// CHECK: #ssm.times<busy = 0, busy_each = 2, latency = 3, latency_each = 4, memory = 5, memory_each = 16777216, resident = 1>
module attributes {test.value = #ssm.times<busy = 0, busy_each = 2, latency = 3, latency_each = 4, memory = 5, memory_each = 16777216, resident = 1>} {}

// -----

// expected-error @below {{expected times from 0 to 16777216}}
module attributes {test.value = #ssm.times<busy = -1, busy_each = 2, latency = 3, latency_each = 4, memory = 5, memory_each = 6, resident = 7>} {}

// -----

// expected-error @below {{expected times from 0 to 16777216}}
module attributes {test.value = #ssm.times<busy = 1, busy_each = 16777217, latency = 3, latency_each = 4, memory = 5, memory_each = 6, resident = 7>} {}

// -----

// expected-error @below {{expected times from 0 to 16777216}}
module attributes {test.value = #ssm.times<busy = 1, busy_each = 2, latency = 16777217, latency_each = 4, memory = 5, memory_each = 6, resident = 7>} {}

// -----

// expected-error @below {{expected times from 0 to 16777216}}
module attributes {test.value = #ssm.times<busy = 1, busy_each = 2, latency = 3, latency_each = -1, memory = 5, memory_each = 6, resident = 7>} {}

// -----

// expected-error @below {{expected times from 0 to 16777216}}
module attributes {test.value = #ssm.times<busy = 1, busy_each = 2, latency = 3, latency_each = 4, memory = -1, memory_each = 6, resident = 7>} {}

// -----

// expected-error @below {{expected times from 0 to 16777216}}
module attributes {test.value = #ssm.times<busy = 1, busy_each = 2, latency = 3, latency_each = 4, memory = 5, memory_each = 16777217, resident = 7>} {}

// -----

// expected-error @below {{expected at least one resident block}}
module attributes {test.value = #ssm.times<busy = 1, busy_each = 2, latency = 3, latency_each = 4, memory = 5, memory_each = 6, resident = 0>} {}
