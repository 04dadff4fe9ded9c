// RUN: ssm-opt %s --split-input-file --verify-diagnostics | ssm-opt --split-input-file | FileCheck %s

// Words come back in one order, with the warps that the threads imply.
// CHECK: #ssm.schedule<"chunked tile.c=64 threads=c:32+t:2 warps=2 chunk=24">
module attributes {test.value = #ssm.schedule<"chunk=24 threads=c:32+t:2 tile.c=64 chunked">} {}

// -----

// Words of an earlier scheduler are read and dropped.
// CHECK: #ssm.schedule<"serial warps=8">
module attributes {test.value = #ssm.schedule<"serial fill=2 warps=8 narrow=1 shrink=1">} {}

// -----

// expected-error @below {{unknown schedule word 'fast'}}
module attributes {test.value = #ssm.schedule<"serial fast">} {}

// -----

// expected-error @below {{expected a power of two from 1 to 32 for the schedule's 'warps', not '3'}}
module attributes {test.value = #ssm.schedule<"warps=3">} {}

// -----

// expected-error @below {{expected a power of two from 1 to 32 for the schedule's 'warps', not '64'}}
module attributes {test.value = #ssm.schedule<"warps=64">} {}

// -----

// expected-error @below {{expected a number from 1 to 16384 for the schedule's 'chunk', not '0'}}
module attributes {test.value = #ssm.schedule<"chunk=0">} {}

// -----

// expected-error @below {{expected a number from 0 to 16 for the schedule's 'stages', not 'many'}}
module attributes {test.value = #ssm.schedule<"stages=many">} {}

// -----

// expected-error @below {{expected a number from 0 to 1 for the schedule's 'aligned', not ''}}
module attributes {test.value = #ssm.schedule<"aligned">} {}

// -----

// expected-error @below {{expected a power of two from 1 to 16384 for the schedule's 'tile.c', not '48'}}
module attributes {test.value = #ssm.schedule<"tile.c=48">} {}

// -----

// expected-error @below {{expected a power of two from 1 to 16384 for the schedule's 'threads', not '0'}}
module attributes {test.value = #ssm.schedule<"threads=c:0">} {}

// -----

// expected-error @below {{expected at most 1024 threads in 'threads=c:64+t:32'}}
module attributes {test.value = #ssm.schedule<"threads=c:64+t:32">} {}

// -----

// expected-error @below {{expected '>'}}
module attributes {test.value = #ssm.schedule<4>} {}
