// RUN: ssm-opt %s --ssm-check --ssm-specialize --ssm-expand-sequences --canonicalize --cse | FileCheck %s --check-prefix=DENSE
// RUN: ssm-opt %s --ssm-check --ssm-specialize=bindings=cu=i32 --ssm-expand-sequences --canonicalize --cse | FileCheck %s --check-prefix=PACKED

// DENSE: %[[ROWS:.*]] = ssm.extent b
// DENSE: ssm.axis seq = %[[ROWS]]
// DENSE: ssm.load %x[t = %{{[0-9]+}}]{{$}}
// DENSE: ssm.reduce add %{{.*}} over [t]
// DENSE: %[[ROW:.*]] = ssm.index b
// DENSE: ssm.store %{{.*}}, %sums[seq = %[[ROW]]]
// DENSE-NOT: ssm.store

// PACKED: ssm.require %{{.*}}, "with 'cu', the extent of 'b' must be 1"
// PACKED: ssm.require %{{.*}}, "'cu' must not be empty"
// PACKED: %[[STEPS:.*]] = ssm.extent t
// PACKED: %[[START:.*]] = arith.minsi %{{.*}}, %[[STEPS]]
// PACKED: arith.subi %{{.*}}, %[[START]]
// PACKED: %[[LENGTH:.*]] = arith.minsi %{{.*}}, %[[STEPS]]
// PACKED: ssm.axis t.packed = %[[LENGTH]]
// PACKED: %[[INSIDE:.*]] = arith.cmpi ult, %[[NEXT:[0-9]+]],
// PACKED: %[[PLACE:.*]] = arith.addi %[[START]], %[[NEXT]]
// PACKED: ssm.load %x[t = %[[PLACE]], b = %{{.*}}] in_bounds [b, t] if %[[INSIDE]]
// PACKED: ssm.reduce add %{{.*}} over [t.packed]
// PACKED: %[[OUTSIDE:.*]] = arith.ori
// PACKED: ssm.store %{{.*}}, %y[b = %{{.*}}] in_bounds [b] if %[[OUTSIDE]]
ssm.kernel @following(in %x[b, t], in optional %cu[bounds] : int,
                      out %y[b, t], out %sums[seq]) {
  ssm.sequences seq in [b, t] at %cu
  %one = arith.constant 1 : i64
  %now = ssm.index t
  %next = arith.addi %now, %one : i64
  %v = ssm.load %x[t = %next]
  ssm.store %v, %y
  %sum = ssm.reduce add %v over [t]
  ssm.store %sum, %sums
}
