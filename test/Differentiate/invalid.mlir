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

ssm.kernel @carry(in %x[t], out %y[t]) {
  %v = ssm.load %x
  // expected-error @+1 {{cannot differentiate ssm.carry}}
  %w = ssm.carry along t chunk 1 as i at %start inputs(%vi = %v : f32) {
    ssm.yield %vi : f32
  }
  ssm.store %w, %y
}

// -----

ssm.kernel @store_in_carry(in %x[t], out %y[t]) {
  // expected-error @+1 {{cannot differentiate ssm.carry}}
  ssm.carry along t chunk 1 as i at %start {
    %v = ssm.load %x[t = %start]
    ssm.store %v, %y[t = %start]
    ssm.yield
  }
}

// -----

ssm.kernel @gather(in %x[row], in %rows[b] : int, out %y[b]) {
  %row = ssm.load %rows
  // expected-error @+1 {{cannot differentiate this gather along axis 'row'}}
  %v = ssm.load %x[row = %row]
  ssm.store %v, %y
}

// -----

ssm.kernel @scatter(in %x[b], in %rows[b] : int, out %y[b]) {
  %row = ssm.load %rows
  %v = ssm.load %x
  // expected-error @+1 {{cannot differentiate a scatter}}
  ssm.store %v, %y[b = %row]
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
