// RUN: ssm-opt %s --ssm-lower=schedule=serial -o /dev/null \
// RUN:   --mlir-print-ir-after=ssm-group-launches 2>&1 | FileCheck %s
// RUN: ssm-run %s --device emulator --check --random s=9,t=3000,c=40,d=300
// RUN: ssm-run %s --device emulator --check --random s=9,t=3000,c=0,d=5

// Each sum takes two launches. The first ones share a grid, and so do the second.
// CHECK:      ssm.load %x
// CHECK-NOT:  ssm.joins
// CHECK:      ssm.load %z
// CHECK:      ssm.joins
// CHECK:      ssm.store %{{.*}}, %of_x
// CHECK-NOT:  ssm.joins
// CHECK:      ssm.store %{{.*}}, %of_z
// CHECK:      ssm.joins
ssm.kernel @sums(in %a[s, c, d], in %x[t, c], in %z[t, d], out %h[s, c, d],
                 out %of_x[c], out %of_z[d]) {
  %a_t = ssm.load %a
  %h_t, %last = ssm.recurrence along s (%a_t, %a_t)
  ssm.store %h_t, %h
  %x_t = ssm.load %x
  %first = ssm.reduce add %x_t over [t]
  %z_t = ssm.load %z
  %second = ssm.reduce add %z_t over [t]
  ssm.store %first, %of_x
  ssm.store %second, %of_z
}
