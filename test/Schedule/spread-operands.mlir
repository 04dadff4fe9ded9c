// RUN: ssm-opt %s --split-input-file --ssm-spread-operands | FileCheck %s

// CHECK-LABEL: @summed_axis
// CHECK: %[[A:.*]] = ssm.load %a
// CHECK: %[[B:.*]] = ssm.load %b
// CHECK: ssm.index k
// CHECK: %[[SPREAD:.*]] = arith.select %{{.*}}, %[[A]], %
// CHECK: ssm.contract %[[SPREAD]], %[[B]] over [k]
ssm.kernel @summed_axis(in %a[m], in %b[k, n], out %y[m, n]) {
  %lhs = ssm.load %a
  %rhs = ssm.load %b
  %sum = ssm.contract %lhs, %rhs over [k]
  ssm.store %sum, %y
}

// -----

// With one side, it is no GEMM.
// CHECK-LABEL: @one_side
// CHECK-NOT: arith.select
ssm.kernel @one_side(in %a[], in %b[k, n], out %y[n]) {
  %lhs = ssm.load %a
  %rhs = ssm.load %b
  %sum = ssm.contract %lhs, %rhs over [k]
  ssm.store %sum, %y
}

// -----

// CHECK-LABEL: @values
// CHECK: %[[K:.*]] = ssm.load %k
// CHECK: %[[V:.*]] = ssm.load %v
// CHECK: ssm.index p
// CHECK: %[[WIDE:.*]] = arith.select %{{.*}}, %[[V]], %
// CHECK: ssm.index t
// CHECK: %[[LONG:.*]] = arith.select %{{.*}}, %[[WIDE]], %
// CHECK: ssm.mimo_chunk {{.*}}(%[[K]], %[[K]], %[[LONG]])
ssm.kernel @values(in %k[t, n], in %v[], in %a[t], in %like[p], out %y[t, p]) {
  ssm.axis n max 16
  ssm.axis p max 16
  %key = ssm.load %k
  %value = ssm.load %v
  %decay = ssm.load %a
  %o, %S = ssm.mimo_chunk along t keys [n] values [p] ranks [] (%key, %key, %value)
      log_decay(%decay) weight(%decay) self_weight(%decay) like %v
  ssm.store %o, %y
}
