// RUN: test-interpreter %s | FileCheck %s --match-full-lines

// CHECK: take.y: 3 4 5 9 9
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @take(in %x[t] : f32, out %y[t] : f32) specialized {
    %c2 = arith.constant 2 : i64
    %f9 = arith.constant 9.0 : f32
    %v = ssm.load %x
    %now = ssm.index t
    %next = arith.addi %now, %c2 : i64
    %w = ssm.take %v[t = %next] else %f9 : f32
    ssm.store %w, %y
  }
}

// CHECK: slots.pool: 10 2 30
// CHECK: slots.y: 3 7 1 7
module attributes {test.inputs = {
    slots = dense<[2, -1, 0, 3]> : tensor<4xi64>,
    pool = dense<[1.0, 2.0, 3.0]> : tensor<3xf64>,
    gain = 10.0}} {
  ssm.kernel @slots(in %slots[b] : i64, inout %pool[slot] : f32, out %y[b] : f32, scalar %gain : f32 = 1.0) specialized {
    %f7 = arith.constant 7.0 : f32
    %row = ssm.load %slots
    %v = ssm.load %pool[slot = %row] else %f7
    ssm.store %v, %y
    %w = arith.mulf %v, %gain : f32
    ssm.store %w, %pool[slot = %row]
  }
}

// CHECK: scratch.y: 1 2 3 nan nan
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @scratch(in %x[t] : f32, out %y[t] : f32) specialized {
    %f4 = arith.constant 4.0 : f32
    %partial = ssm.scratch : !ssm.buffer<f32, [t]>
    ssm.launch {
      %v = ssm.load %x
      %small = arith.cmpf olt, %v, %f4 : f32
      ssm.store %v, %partial if %small
    }
    ssm.launch {
      %v = ssm.load %partial
      ssm.store %v, %y
    }
  }
}

// Division by zero does not trap.
// CHECK: division.y: 4 -3 0
module attributes {test.inputs = {
    x = dense<[2, -2, 0]> : tensor<3xi64>}} {
  ssm.kernel @division(in %x[t] : i64, out %y[t] : f32) specialized {
    %c7 = arith.constant 7 : i64
    %v = ssm.load %x
    %q = arith.ceildivsi %c7, %v : i64
    %w = arith.sitofp %q : i64 to f32
    ssm.store %w, %y
  }
}

// CHECK: booleans.y: 0 -1 0
module attributes {test.inputs = {
    x = dense<[0, 1, 2]> : tensor<3xi64>}} {
  ssm.kernel @booleans(in %x[t] : i64, out %y[t] : f32) specialized {
    %c0 = arith.constant 0 : i64
    %c1 = arith.constant 1 : i64
    %v = ssm.load %x
    %a = arith.cmpi sgt, %v, %c0 : i64
    %b = arith.cmpi sgt, %v, %c1 : i64
    %sum = arith.addi %a, %b : i1
    %w = arith.sitofp %sum : i1 to f32
    ssm.store %w, %y
  }
}
