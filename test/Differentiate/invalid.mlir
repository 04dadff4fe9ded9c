// RUN: ssm-opt %s --split-input-file --verify-diagnostics --ssm-differentiate
// RUN: not ssm-opt %kernels/mimo_forward.mlir --ssm-inline --ssm-differentiate=bindings=n=2,p=2,r=1,m=1,d_y=f32 2>&1 | FileCheck %s

// CHECK: error: 'd_y' is given, but this variant does not have that output

// expected-error @+1 {{cannot differentiate a kernel that updates 'state' in place}}
ssm.kernel @in_place(inout %state[c]) {
}

// -----

// expected-error @+1 {{the gradient of 'x' needs this argument's name}}
ssm.kernel @taken(in %x[c], in %d_x[c]) {
}

// -----

ssm.kernel @store_in_carry(in %x[t], out %y[t]) {
  ssm.carry along t chunk 1 as i at %start {
    %v = ssm.load %x[t = %start]
    // expected-error @+1 {{cannot differentiate a store inside a carry}}
    ssm.store %v, %y[t = %start]
    ssm.yield
  }
}

// -----

ssm.kernel @load_at_twins(in %x[t], out %y[t]) {
  %w = ssm.carry along t chunk 4 as i at %start {
    ssm.axis u like i
    %row = ssm.index i
    %column = ssm.index u
    %at = arith.addi %row, %column : i64
    // expected-error @+1 {{cannot differentiate a load at two positions of a chunk}}
    %v = ssm.load %x[t = %at]
    %sum = ssm.reduce add %v over [u]
    ssm.yield %sum : f32
  }
  ssm.store %w, %y
}

// -----

ssm.kernel @overwritten(in %x[b], out %y[b], scalar %again : i1) {
  %v = ssm.load %x
  // expected-error @+1 {{cannot differentiate an output that has several stores}}
  ssm.store %v, %y
  ssm.store %v, %y if %again
}

// -----

ssm.kernel @diagonal(in %x[h, g], out %y[h]) {
  ssm.factor h = g x j
  // expected-error @+1 {{a buffer whose axes share a factor}}
  %v = ssm.load %x
  ssm.store %v, %y
}
