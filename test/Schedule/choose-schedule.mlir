// RUN: ssm-opt %s %{prepare} --ssm-choose-schedule | FileCheck %s --check-prefixes=CHECK,SERIAL
// RUN: ssm-opt %s %{prepare} --ssm-choose-schedule="words=parallel" | FileCheck %s --check-prefixes=CHECK,PARALLEL
// RUN: ssm-opt %s %{prepare} --ssm-choose-schedule="words='tile.c=32 threads=c:32+t:2 chunk=6'" \
// RUN:   --ssm-choose-schedule | FileCheck %s --check-prefixes=CHECK,PINNED
// RUN: ssm-opt %s %{prepare} --ssm-choose-schedule="words=lookback" | FileCheck %s --check-prefixes=CHECK,LOOKBACK

// What the host computes stays outside the launch.
// CHECK:         ssm.require
// SERIAL:        ssm.launch "serial {{.*}}threads=c:{{[0-9]+}} warps
// PARALLEL:      ssm.launch "parallel {{.*}}threads={{.*}}t:{{[0-9]+}}
// LOOKBACK:      ssm.launch "lookback {{.*}}+t:{{32|64|128|256}} warps={{[48]}} chunk=256
// PINNED:        ssm.launch "serial tile.c=32 threads=c:32+t:2 warps=2 chunk=6
// CHECK:           ssm.scan
// CHECK:           ssm.store
// CHECK-NOT:     ssm.launch
ssm.kernel @scan(in %x[t, c], out %y[t, c], scalar %ready : i1) {
  ssm.require %ready, "not ready"
  %v = ssm.load %x
  %h, %last = ssm.recurrence along t (%v, %v)
  ssm.store %h, %y
}

// RUN: not ssm-opt %s --ssm-choose-schedule 2> %t
// RUN: not ssm-opt %s %{prepare} --ssm-choose-schedule=words=fast 2>> %t
// RUN: not ssm-opt %s %{prepare} --ssm-choose-schedule=words=warps=3 2>> %t
// RUN: not ssm-opt %s %{prepare} --ssm-choose-schedule=words=chunk=0 2>> %t
// RUN: not ssm-opt %s %{prepare} --ssm-choose-schedule=words=threads=c:64+t:32 2>> %t
// RUN: FileCheck %s --check-prefix=ERROR < %t
// ERROR: error: ssm-choose-schedule needs a specialised kernel
// ERROR: error: unknown schedule word 'fast'
// ERROR: error: expected a power of two from 1 to 32 for the schedule's 'warps', not '3'
// ERROR: error: expected a number from 1 to 16384 for the schedule's 'chunk', not '0'
// ERROR: error: expected at most 1024 threads in 'threads=c:64+t:32'
