// RUN: ssm-run %s --random t=3 -D repeats=5 --device emulator --check
// RUN: not ssm-run %s --random t=3 -D repeats=4294967296 --device emulator 2>&1 | FileCheck %s
// RUN: not ssm-run %s --random t=3 -D repeats=-1099511627775 --device emulator 2>&1 | FileCheck %s

// CHECK: error: the extent of 'i' must fit 32 bits
ssm.kernel @k(in %x[t], out %y[t], scalar %repeats : i64) {
  ssm.axis i = %repeats
  %v = ssm.load %x
  %sum = ssm.reduce add %v over [i]
  ssm.store %sum, %y
}
