// The core form computes what the source says.
// RUN: ssm-opt %s --pass-pipeline="builtin.module(builtin.module(ssm-check,ssm-specialize,ssm-expand-recurrence,ssm-expand-axes,ssm-expand-take))" \
// RUN:   | test-interpreter | FileCheck %s --match-full-lines

// CHECK: shifts.ahead: 6 10 15 -1 -1
// CHECK: shifts.behind: 0 1 3 6 10
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @shifts(in %x[t], out %ahead[t], out %behind[t]) {
    %one = arith.constant 1 : i64
    %two = arith.constant 2 : i64
    %keep = arith.constant 1.0 : f32
    %edge = arith.constant -1.0 : f32
    %v = ssm.load %x
    %sum, %total = ssm.recurrence along t (%keep, %v)
    %now = ssm.index t
    %later = arith.addi %now, %two : i64
    %a = ssm.take %sum[t = %later] else %edge : f32
    ssm.store %a, %ahead
    %earlier = arith.subi %now, %one : i64
    %b = ssm.take %sum[t = %earlier] : f32
    ssm.store %b, %behind
  }
}

// Parts of 3 are cut again into parts of 2, so padding lies inside the buffer.
// CHECK: nested.count: 5
// CHECK: nested.pairs: 3 3 9 0
// CHECK: nested.top: -1
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @nested(in %x[t], out %count[], out %pairs[chunks, j], out %top[]) {
    %two = arith.constant 2 : i64
    %three = arith.constant 3 : i64
    %one = arith.constant 1.0 : f32
    ssm.axis i = %three
    ssm.axis k = %two
    ssm.factor t = chunks x i padded
    ssm.factor i = j x k padded
    %positions = ssm.reduce add %one over [t]
    ssm.store %positions, %count
    %v = ssm.load %x
    %pair = ssm.reduce add %v over [k]
    ssm.store %pair, %pairs
    %negated = arith.negf %v : f32
    %largest = ssm.reduce max %negated over [t]
    ssm.store %largest, %top
  }
}
