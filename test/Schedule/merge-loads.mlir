// DEFINE: %{merge} = --ssm-expand-axes --ssm-merge-loads --cse
// RUN: ssm-opt %s --split-input-file --ssm-specialize="bindings=z=2 exact-strides=true" %{merge} | FileCheck %s

// With any strides, or with a third member, there is no pair.
// RUN: ssm-opt %s --split-input-file --ssm-specialize="bindings=z=2 exact-strides=false" %{merge} \
// RUN:   | FileCheck %s --check-prefix=APART --implicit-check-not=ssm.take
// RUN: ssm-opt %s --split-input-file --ssm-specialize="bindings=z=3 exact-strides=true" %{merge} \
// RUN:   | FileCheck %s --check-prefix=APART --implicit-check-not=ssm.take
// APART-LABEL:   @both_members
// APART-COUNT-2: ssm.load %x

// CHECK-LABEL: @both_members
// CHECK-DAG:   %[[C0:.*]] = arith.constant 0 : i64
// CHECK-DAG:   %[[C1:.*]] = arith.constant 1 : i64
// CHECK:       %[[Z:.*]] = ssm.index z
// CHECK:       %[[PAIR:.*]] = ssm.load %x[t = %{{.*}}, z = %[[Z]]] in_bounds [t, z]
// CHECK-NEXT:  %[[RE:.*]] = ssm.take %[[PAIR]][z = %[[C0]]]
// CHECK-NEXT:  %[[IM:.*]] = ssm.take %[[PAIR]][z = %[[C1]]]
// CHECK-NEXT:  arith.subf %[[RE]], %[[IM]]
ssm.kernel @both_members(in %x[t, z], out %y[t]) {
  ssm.axis z max 4
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %re = ssm.load %x[z = %c0]
  %im = ssm.load %x[z = %c1]
  %difference = arith.subf %re, %im : f32
  ssm.store %difference, %y
}

// -----

// CHECK-LABEL: @not_contiguous
// CHECK:       ssm.load %x[z = %c1
// CHECK-NOT:   ssm.take
ssm.kernel @not_contiguous(in %x[z, t], out %y[t]) {
  ssm.axis z max 4
  %c1 = arith.constant 1 : i64
  %v = ssm.load %x[z = %c1]
  ssm.store %v, %y
}

// -----

// CHECK-LABEL: @past_the_pair
// CHECK:       ssm.load %x[t = %{{.*}}, z = %c2
// CHECK-NOT:   ssm.take
ssm.kernel @past_the_pair(in %x[t, z], out %y[t]) {
  ssm.axis z max 4
  %c2 = arith.constant 2 : i64
  %v = ssm.load %x[z = %c2]
  ssm.store %v, %y
}

// -----

// CHECK-LABEL: @run_time_member
// CHECK:       ssm.load %x[t = %{{.*}}, z = %member]
// CHECK-NOT:   ssm.take
ssm.kernel @run_time_member(in %x[t, z], out %y[t], scalar %member : i64 = 0) {
  ssm.axis z max 4
  %v = ssm.load %x[z = %member]
  ssm.store %v, %y
}

// -----

// CHECK-LABEL: @in_place
// CHECK:       ssm.load %x[t = %{{.*}}, z = %c1
// CHECK-NOT:   ssm.take
ssm.kernel @in_place(inout %x[t, z]) {
  ssm.axis z max 4
  %c1 = arith.constant 1 : i64
  %v = ssm.load %x[z = %c1]
  ssm.store %v, %x[z = %c1]
}
