// RUN: test-interpreter %s | FileCheck %s --match-full-lines

// CHECK: scan.y: 1 3 6 10 15
// CHECK: scan.last: 15
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @scan(in %x[t] : f32, out %y[t] : f32, out %last[] : f32) specialized {
    %v = ssm.load %x
    %all, %end = ssm.scan along t (%v) identity(0.0 : f32) {
    ^bb0(%earlier: f32, %later: f32):
      %both = arith.addf %earlier, %later : f32
      ssm.yield %both : f32
    }
    ssm.store %all, %y
    ssm.store %end, %last
  }
}

// CHECK: reverse_exclusive.y: 240 120 40 10 2
// CHECK: reverse_exclusive.last: 240
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @reverse_exclusive(in %x[t] : f32, out %y[t] : f32, out %last[] : f32) specialized {
    %f2 = arith.constant 2.0 : f32
    %v = ssm.load %x
    %all, %end = ssm.scan along t reverse exclusive (%v) init(%f2) identity(1.0 : f32) {
    ^bb0(%earlier: f32, %later: f32):
      %both = arith.mulf %earlier, %later : f32
      ssm.yield %both : f32
    }
    ssm.store %all, %y
    ssm.store %end, %last
  }
}

// CHECK: empty.y:
// CHECK: empty.last: 7
module attributes {test.inputs = {
    x = dense<> : tensor<0xf64>}} {
  ssm.kernel @empty(in %x[t] : f32, out %y[t] : f32, out %last[] : f32) specialized {
    %f7 = arith.constant 7.0 : f32
    %v = ssm.load %x
    %all, %end = ssm.scan along t (%v) init(%f7) identity(0.0 : f32) {
    ^bb0(%earlier: f32, %later: f32):
      %both = arith.addf %earlier, %later : f32
      ssm.yield %both : f32
    }
    ssm.store %all, %y
    ssm.store %end, %last
  }
}

// A sum of an invariant value multiplies it by the extents.
// CHECK: reduce.top: 5 -1
// CHECK: reduce.count: 6
module attributes {test.inputs = {
    x = dense<[[1.0, 5.0, 2.0], [-3.0, -1.0, -2.0]]> : tensor<2x3xf64>}} {
  ssm.kernel @reduce(in %x[b, t] : f32, out %top[b] : f32, out %count[] : f32) specialized {
    %f1 = arith.constant 1.0 : f32
    %v = ssm.load %x
    %max = ssm.reduce max %v over [t]
    ssm.store %max, %top
    %sum = ssm.reduce add %f1 over [b, t]
    ssm.store %sum, %count
  }
}

// CHECK: contract.y: 119 122 143 150
module attributes {test.inputs = {
    a = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf64>,
    b = dense<[[5.0, 6.0], [7.0, 8.0]]> : tensor<2x2xf64>}} {
  ssm.kernel @contract(in %a[i, k] : f32, in %b[k, j] : f32, out %y[i, j] : f32) specialized {
    %f100 = arith.constant 100.0 : f32
    %l = ssm.load %a
    %r = ssm.load %b
    %p = ssm.contract %l, %r over [k] into %f100
    ssm.store %p, %y
  }
}

// The short chunk lies at the end of the axis, in either direction.
// CHECK: carry.y: 13 14 8 9 5
// CHECK: carry.last: 15
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @carry(in %x[t] : f32, out %y[t] : f32, out %last[] : f32) specialized {
    %f0 = arith.constant 0.0 : f32
    %v = ssm.load %x
    %all, %end = ssm.carry along t reverse chunk 2 as i at %start
        inputs(%vi = %v : f32) states(%s = %f0 : f32) {
      %shifted = arith.addf %vi, %s : f32
      %sum = ssm.reduce add %vi over [i]
      %next = arith.addf %s, %sum : f32
      ssm.yield %shifted, %next : f32, f32
    }
    ssm.store %all, %y
    ssm.store %end, %last
  }
}

// CHECK: in_place.x: 11 13 16 20 25
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @in_place(inout %x[t] : f32) specialized {
    %c1 = arith.constant 1 : i64
    %f10 = arith.constant 10.0 : f32
    ssm.carry along t chunk 1 as i at %now {
      %before = arith.subi %now, %c1 : i64
      %a = ssm.load %x[t = %before] else %f10
      %b = ssm.load %x[t = %now]
      %sum = arith.addf %a, %b : f32
      ssm.store %sum, %x[t = %now]
      ssm.yield
    }
  }
}

// The decayed states are 2 and 16, and the sums over ranks 3 and 7.
// CHECK: mimo.y: 10 20 138 184
// CHECK: mimo.last: 86
module attributes {test.inputs = {
    x = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf64>}} {
  ssm.kernel @mimo(in %x[t, r] : f32, out %y[t, r] : f32, out %last[] : f32) specialized {
    %c1 = arith.constant 1 : i64
    %c2 = arith.constant 2 : i64
    %f1 = arith.constant 1.0 : f32
    %f4 = arith.constant 4.0 : f32
    %f10 = arith.constant 10.0 : f32
    ssm.axis n = %c2
    ssm.axis p = %c1
    %v = ssm.load %x
    %half = arith.constant -0.6931471805 : f32
    %all, %end = ssm.mimo_chunk along t keys [n] values [p] ranks [r] (%v, %f1, %v)
        log_decay(%half) weight(%f10) self_weight(%f1) init(%f4)
    ssm.store %all, %y
    ssm.store %end, %last
  }
}

// The extent of i varies over block; positions past it take no part.
// CHECK: ragged.y: 6 5 3 9 5
// CHECK: ragged.sums: 6 9
// CHECK: ragged.walked: 6 9
module attributes {test.inputs = {
    x = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf64>}} {
  ssm.kernel @ragged(in %x[t] : f32, out %y[t] : f32, out %sums[block] : f32, out %walked[block] : f32) specialized {
    %c3 = arith.constant 3 : i64
    %f0 = arith.constant 0.0 : f32
    %f100 = arith.constant 100.0 : f32
    %length = ssm.extent t
    %blocks = arith.ceildivsi %length, %c3 : i64
    ssm.axis block = %blocks
    ssm.launch {
      %block = ssm.index block
      %first = arith.muli %block, %c3 : i64
      %left = arith.subi %length, %first : i64
      %size = arith.minsi %left, %c3 : i64
      ssm.axis i = %size max 3
      %i = ssm.index i
      %at = arith.addi %first, %i : i64
      %v = ssm.load %x[t = %at] else %f100
      %all, %end = ssm.scan along i reverse (%v) identity(0.0 : f32) {
      ^bb0(%earlier: f32, %later: f32):
        %both = arith.addf %earlier, %later : f32
        ssm.yield %both : f32
      }
      ssm.store %all, %y[t = %at]
      %sum = ssm.reduce add %v over [i]
      ssm.store %sum, %sums
      %total = ssm.carry along i chunk 1 as j at %start
          inputs(%vj = %v : f32) states(%s = %f0 : f32) {
        %next = arith.addf %s, %vj : f32
        ssm.yield %next : f32
      }
      ssm.store %total, %walked
    }
  }
}
