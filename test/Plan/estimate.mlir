// RUN: ssm-opt %s --split-input-file --verify-diagnostics | ssm-opt --split-input-file | FileCheck %s

// CHECK: %[[TIME:.*]] = arith.constant 1000
// CHECK: plan.estimate %[[TIME]] tier 2
plan.func @f attributes {signature = [], types = [], schedule = "s"} {
  %time = arith.constant 1000 : i64
  plan.estimate %time tier 2
}

// -----

plan.func @f attributes {signature = [], types = [], schedule = "s"} {
  %time = arith.constant 1000 : i64
  // expected-error @below {{attribute 'tier' failed to satisfy constraint}}
  plan.estimate %time tier 3
}

// -----

plan.func @f attributes {signature = [], types = [], schedule = "s"} {
  %time = arith.constant 1000 : i64
  // expected-error @below {{attribute 'tier' failed to satisfy constraint}}
  plan.estimate %time tier -1
}

// -----

plan.func @f attributes {signature = [], types = [], schedule = "s"} {
  %time = arith.constant 1000.0 : f32
  // expected-error @below {{operand #0 must be 64-bit signless integer}}
  "plan.estimate"(%time) <{tier = 0 : i64}> : (f32) -> ()
}
