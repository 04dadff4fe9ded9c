// RUN: test-interpreter %s | FileCheck %s --match-full-lines

// CHECK: extents: error: axis 't' has extent 1 in 'z', but 5 in 'x'
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>,
    z = dense<[1.0]> : tensor<1xf64>}} {
  ssm.kernel @extents(in %x[t] : f32, in %z[t] : f32) specialized {
    %v = ssm.load %x
  }
}

// CHECK: rank: error: 'x' has rank 1, but needs 2
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @rank(in %x[b, t] : f32) specialized {
    %v = ssm.load %x
  }
}

// CHECK: integers: error: 'x' must hold integers
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @integers(in %x[t] : i32) specialized {
    %v = ssm.load %x
  }
}

// CHECK: missing: error: 'z' is missing
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @missing(in %x[t] : f32, in %z[t] : f32) specialized {
    %v = ssm.load %x
  }
}

// CHECK: unknown: error: the variant has no buffer 'z'
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>,
    z = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @unknown(in %x[t] : f32) specialized {
    %v = ssm.load %x
  }
}

// CHECK: static_axis: error: {{.*}}errors.mlir:{{[0-9]+:[0-9]+}}: axis 't' must have extent 4, but has 5 in 'x'
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @static_axis(in %x[t] : f32) specialized {
    %c4 = arith.constant 4 : i64
    ssm.axis t = %c4
  }
}

// CHECK: require: error: t is too long
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @require(in %x[t] : f32) specialized {
    %c4 = arith.constant 4 : i64
    %length = ssm.extent t
    %fits = arith.cmpi sle, %length, %c4 : i64
    ssm.require %fits, "t is too long"
  }
}

// CHECK: false_promise: error: {{.*}}errors.mlir:{{[0-9]+:[0-9]+}}: the index of axis 't' is marked in_bounds, but is out of bounds
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @false_promise(in %x[t] : f32, out %y[t] : f32) specialized {
    %c5 = arith.constant 5 : i64
    %v = ssm.load %x[t = %c5] in_bounds [t]
    ssm.store %v, %y
  }
}

// CHECK: too_large: error: {{.*}}errors.mlir:{{[0-9]+:[0-9]+}}: the interpreter holds every value in full, and would need more than {{[0-9]+}} MiB; use smaller sizes
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @too_large(in %x[t] : f32) specialized {
    %c1000000 = arith.constant 1000000 : i64
    ssm.axis i = %c1000000
    ssm.axis j = %c1000000
    %i = ssm.index i
    %j = ssm.index j
    %sum = arith.addi %i, %j : i64
  }
}

// CHECK: difference: error: {{.*}}errors.mlir:{{[0-9]+:[0-9]+}}: the combiner is not associative: for a = {{.*}}
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @difference(in %x[t] : f32) specialized {
    %v = ssm.load %x
    %all, %end = ssm.scan along t (%v) identity(0.0 : f32) {
    ^bb0(%earlier: f32, %later: f32):
      %both = arith.subf %earlier, %later : f32
      ssm.yield %both : f32
    }
  }
}

// CHECK: wrong_identity: error: {{.*}}errors.mlir:{{[0-9]+:[0-9]+}}: (0) is not the combiner's identity: combined with (-{{.*}}) it gives (0)
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @wrong_identity(in %x[t] : f32) specialized {
    %v = ssm.load %x
    %all, %end = ssm.scan along t (%v) identity(0.0 : f32) {
    ^bb0(%earlier: f32, %later: f32):
      %both = arith.maximumf %earlier, %later : f32
      ssm.yield %both : f32
    }
  }
}

// CHECK: identity_twice: error: {{.*}}errors.mlir:{{[0-9]+:[0-9]+}}: (-inf) is not the combiner's identity: combined with itself it gives ({{-?}}nan)
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @identity_twice(in %x[t] : f32) specialized {
    %v = ssm.load %x
    %all, %end = ssm.scan along t (%v) identity(0xFF800000 : f32) {
    ^bb0(%earlier: f32, %later: f32):
      %high = arith.maximumf %earlier, %later : f32
      %zero = arith.subf %high, %high : f32
      %both = arith.addf %high, %zero : f32
      ssm.yield %both : f32
    }
  }
}
