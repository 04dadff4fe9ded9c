// RUN: ssm-opt %s --ssm-lower="bindings=p=8,bounds=i32 schedule=serial" -o /dev/null \
// RUN:   --mlir-print-ir-after=ssm-order-sequences 2>&1 | FileCheck %s
// RUN: ssm-opt %s --ssm-lower="bindings=p=8 schedule=serial" -o /dev/null \
// RUN:   --mlir-print-ir-after=ssm-order-sequences 2>&1 | FileCheck %s --check-prefix=DENSE

// A block counts the rivals ahead of each slot, and takes the slot of its rank.
// CHECK:     ssm.launch
// CHECK:       ssm.index seq.place
// CHECK:       ssm.reduce add %{{.*}} over [seq.rival]
// CHECK:       ssm.reduce add %{{.*}} over [seq.slot]
// CHECK:       arith.addi {{.*}} {ssm.position = ["seq", "seq.place"]}
// CHECK:       ssm.carry along t.packed

// The launch that zeroes the steps outside every sequence tiles those steps.
// CHECK:     ssm.launch
// CHECK-NOT:   ssm.position
// CHECK:       ssm.index t.tile

// DENSE:     ssm.launch
// DENSE-NOT: ssm.position
ssm.kernel @sum(in %x[b, t, h, p], in optional %bounds[places] : int, out %y[b, t, h, p]) {
  ssm.axis p max 8
  ssm.sequences seq in [b, t] at %bounds
  %one = arith.constant 1.0 : f32
  %v = ssm.load %x
  %h, %last = ssm.recurrence along t (%one, %v)
  ssm.store %h, %y
}
