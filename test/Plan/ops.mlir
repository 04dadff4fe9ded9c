// RUN: ssm-opt %s --split-input-file --verify-diagnostics | ssm-opt --split-input-file | FileCheck %s

// CHECK-LABEL: plan.func @every_op
plan.func @every_op attributes {
    signature = [#ssm.argument<name = "x", kind = in, storage = f32>,
                 #ssm.argument<name = "gain", kind = scalar>],
    types = [!ssm.buffer<f32, [b, t]>, f32], schedule = "serial"} {
  // CHECK: %[[T:.*]] = plan.extent "t"
  %t = plan.extent "t"
  // CHECK: plan.define "j", %[[T]]
  plan.define "j", %t
  // CHECK: plan.stride "x", 1
  %stride = plan.stride "x", 1
  %x = plan.address "x"
  // CHECK: plan.scalar "gain" : f32
  %gain = plan.scalar "gain" : f32
  %processors = plan.processors
  %ok = arith.cmpi slt, %t, %processors : i64
  // CHECK: plan.require %{{.*}}, "too long"
  plan.require %ok, "too long"
  plan.assume %ok
  plan.prefer %ok
  // CHECK: plan.workspace %[[T]] zeroed
  %flags = plan.workspace %t zeroed
  // CHECK: plan.launch @kernels::@f blocks %[[T]] threads 128 shared 64 overlap (%{{.*}}, %{{.*}} : i64, f32)
  plan.launch @kernels::@f blocks %t threads 128 shared 64 overlap (%x, %gain : i64, f32)
}

// -----

// expected-error @below {{expects a signature of #ssm.argument attributes}}
plan.func @f attributes {signature = ["x"], types = [f32], schedule = "s"} {}

// -----

// expected-error @below {{expects one type for each argument}}
plan.func @f attributes {signature = [], types = [f32], schedule = "s"} {}

// -----

// expected-error @below {{expects to be inside a plan.func}}
%0 = plan.address "x"

// -----

plan.func @f attributes {signature = [], types = [], schedule = "s"} {
  // expected-error @below {{names 'x', which is not an argument}}
  %0 = plan.address "x"
}

// -----

plan.func @f attributes {signature = [#ssm.argument<name = "x", kind = scalar>], types = [f32], schedule = "s"} {
  // expected-error @below {{expects 'x' to be a buffer}}
  %0 = plan.address "x"
}

// -----

plan.func @f attributes {signature = [#ssm.argument<name = "x", kind = scalar>], types = [f32], schedule = "s"} {
  // expected-error @below {{expects the argument's type, 'f32'}}
  %0 = plan.scalar "x" : i64
}

// -----

plan.func @f attributes {signature = [#ssm.argument<name = "x", kind = in>], types = [!ssm.buffer<f32, [t]>], schedule = "s"} {
  // expected-error @below {{expects a dimension below 1}}
  %0 = plan.stride "x", 1
}

// -----

%0 = arith.constant 16 : i64
// expected-error @below {{expects 1 to 5 extents}}
%1 = plan.tensor_map %0 extents [] strides [] element 2 box [] swizzle 0

// -----

%0 = arith.constant 16 : i64
// expected-error @below {{expects a box of rank 2 and 1 strides}}
%1 = plan.tensor_map %0 extents [%0, %0] strides [] element 2 box [8, 8] swizzle 0

// -----

%0 = arith.constant 16 : i64
// expected-error @below {{expects elements of 1, 2, 4 or 8 bytes}}
%1 = plan.tensor_map %0 extents [%0] strides [] element 3 box [16] swizzle 0

// -----

%0 = arith.constant 16 : i64
// expected-error @below {{expects a swizzle of 0, 32, 64 or 128 bytes}}
%1 = plan.tensor_map %0 extents [%0] strides [] element 2 box [8] swizzle 16

// -----

%0 = arith.constant 16 : i64
// expected-error @below {{expects each side of the box to be from 1 to 256}}
%1 = plan.tensor_map %0 extents [%0] strides [] element 2 box [512] swizzle 0

// -----

%0 = arith.constant 16 : i64
// expected-error @below {{expects the box's rows to be a multiple of 16 bytes}}
%1 = plan.tensor_map %0 extents [%0] strides [] element 2 box [4] swizzle 0

// -----

%0 = arith.constant 16 : i64
// expected-error @below {{expects the box's rows to be as wide as the swizzle}}
%1 = plan.tensor_map %0 extents [%0] strides [] element 2 box [32] swizzle 128
