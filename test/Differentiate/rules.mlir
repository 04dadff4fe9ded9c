// Each rule agrees with finite differences.
// RUN: test-rewrites %s --extents t=5,c=6,g=2,m=2 | FileCheck %s

func.func private @rotate(f32, f32) -> f32
func.func private @silu(f32) -> f32

// CHECK: functions agrees: d_x{{$}}
ssm.kernel @functions(in %x[t], out %y[t]) {
  %two = arith.constant 2.0 : f32
  %v = ssm.load %x
  %positive = arith.addf %v, %two : f32
  %a = math.log %positive : f32
  %b = math.sqrt %a : f32
  %c = math.expm1 %b : f32
  %d = math.log1p %c : f32
  %e = math.exp2 %d : f32
  %f = math.rsqrt %e : f32
  %g = math.log2 %f : f32
  %h = math.sin %g : f32
  %i = math.exp %h : f32
  %j = math.cos %i : f32
  %k = math.tanh %j : f32
  ssm.store %k, %y
}

// CHECK: arithmetic agrees: d_x d_w{{$}}
ssm.kernel @arithmetic(in %x[t], in %w[c], out %y[t, c]) {
  %two = arith.constant 2.0 : f32
  %a = ssm.load %x
  %b = ssm.load %w
  %c = arith.subf %two, %b : f32
  %d = arith.divf %a, %c : f32
  %e = math.fma %d, %a, %b : f32
  %f = math.absf %e : f32
  %g = math.copysign %f, %a : f32
  %h = arith.maximumf %g, %b : f32
  %i = arith.minnumf %h, %d : f32
  %j = math.floor %a : f32
  %k = arith.addf %i, %j : f32
  %l = arith.addf %k, %g : f32
  ssm.store %l, %y
}

// An exponential that overflows inside a sigmoid makes no NaN.
// CHECK: saturated_gate agrees: d_x{{$}}
ssm.kernel @saturated_gate(in %x[t], out %y[t]) {
  %far = arith.constant -2000.0 : f32
  %v = ssm.load %x
  %z = arith.addf %v, %far : f32
  %gate = func.call @silu(%z) : (f32) -> f32
  %sum = arith.addf %gate, %v : f32
  ssm.store %sum, %y
}

// CHECK: broadcasts agrees: d_x d_unused=0{{$}}
ssm.kernel @broadcasts(in %x[t], in %unused[c], out %y[t, c], out %z[]) {
  %v = ssm.load %x
  ssm.store %v, %y
  %sum = ssm.reduce add %v over [t, c]
  ssm.store %sum, %z
}

// Every position of c ties.
// CHECK: extremes agrees: d_x d_w=0{{$}}
ssm.kernel @extremes(in %x[t, n], in %w[c], out %y[t]) {
  %v = ssm.load %x
  %top = ssm.reduce max %v over [n, c]
  %bottom = ssm.reduce min %v over [t]
  %sum = ssm.reduce add %bottom over [n]
  %both = arith.mulf %top, %sum : f32
  ssm.store %both, %y
}

// CHECK: contraction agrees: d_q d_k d_bias{{$}}
ssm.kernel @contraction(in %q[t, n], in %k[n, c], in %bias[b, n], out %y[b, t, c, n]) {
  %a = ssm.load %q
  %b = ssm.load %k
  %c = ssm.load %bias
  %product = ssm.contract %a, %b over [n] into %c
  ssm.store %product, %y
}

// CHECK: padding agrees: d_x d_fill{{$}}
ssm.kernel @padding(in %x[t], in %fill[], out %y[], out %z[]) {
  %two = arith.constant 2 : i64
  ssm.axis i = %two
  ssm.factor t = chunks x i padded
  %other = ssm.load %fill
  %v = ssm.load %x else %other
  %e = math.exp %v : f32
  %real = ssm.contract %e, %v over [t]
  ssm.store %real, %y
  %all = ssm.reduce add %e over [chunks, i]
  ssm.store %all, %z
}

// CHECK: shifts agrees: d_x d_edge{{$}}
ssm.kernel @shifts(in %x[t, n], in %edge[n], out %y[t, n], out %z[t, n]) {
  %one = arith.constant 1 : i64
  %now = ssm.index t
  %before = arith.subi %now, %one : i64
  %first = ssm.load %edge
  %previous = ssm.load %x[t = %before] else %first
  %current = ssm.load %x
  %h, %last = ssm.recurrence along t (%current, %previous)
  %length = ssm.extent t
  %mirrored = arith.subi %length, %now : i64
  %square = arith.mulf %current, %current : f32
  %flipped = ssm.take %square[t = %mirrored] else %last : f32
  ssm.store %flipped, %y
  %next = arith.addi %now, %one : i64
  %ahead = ssm.take %h[t = %next] : f32
  ssm.store %ahead, %z[t = %before]
}

// CHECK: convolution agrees: d_x d_w{{$}}
ssm.kernel @convolution(in %x[t], in %w[n], out %y[t]) {
  %now = ssm.index t
  %tap = ssm.index n
  %then = arith.subi %now, %tap : i64
  %v = ssm.load %x[t = %then]
  %weight = ssm.load %w
  %term = arith.mulf %v, %weight : f32
  %sum = ssm.reduce add %term over [n]
  ssm.store %sum, %y
}

// CHECK: rotary agrees: d_x d_angles{{$}}
ssm.kernel @rotary(in %x[t, c], in %angles[t, m], out %y[t, c], out %y_last[c]) {
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  ssm.axis half = %two
  ssm.factor c = half x i
  %pair = ssm.index i
  %angle = ssm.load %angles[m = %pair]
  %v = ssm.load %x
  %turned = func.call @rotate(%v, %angle) : (f32, f32) -> f32
  ssm.store %turned, %y
  %length = ssm.extent t
  %end = arith.subi %length, %one : i64
  %last = ssm.take %turned[t = %end] : f32
  ssm.store %last, %y_last
}

// A gather along a static axis.
// CHECK: lookup agrees: d_table{{$}}
ssm.kernel @lookup(in %table[n], in %rows[c] : int, out %y[c]) {
  ssm.axis n max 8
  %row = ssm.load %rows
  %v = ssm.load %table[n = %row]
  ssm.store %v, %y
}

// CHECK: segments agrees: d_x{{$}}
ssm.kernel @segments(in %x[t, c], in %marks[t] : int, out %y[t, c]) {
  %one = arith.constant 1 : i64
  %mark = ssm.load %marks
  %starts = arith.cmpi sgt, %mark, %one : i64
  %v = ssm.load %x
  %r:4 = ssm.scan along t reverse exclusive (%starts, %v)
      identity(false, 0.0 : f32) {
  ^bb0(%f1: i1, %v1: f32, %f2: i1, %v2: f32):
    %f = arith.ori %f1, %f2 : i1
    %sum = arith.addf %v1, %v2 : f32
    %kept = arith.select %f2, %v2, %sum : f32
    ssm.yield %f, %kept : i1, f32
  }
  %both = arith.mulf %r#1, %r#3 : f32
  ssm.store %both, %y
}

// The adjoints of the two components are coupled, and the inputs are one value.
// CHECK: whole_tuple agrees: d_x d_start{{$}}
ssm.kernel @whole_tuple(in %x[t, c], in %start[c], out %y[t, c]) {
  %v = ssm.load %x
  %s = ssm.load %start
  %r:4 = ssm.scan along t (%v, %v) init(%s, %s) identity(1.0 : f32, 0.0 : f32) {
  ^bb0(%a1: f32, %x1: f32, %a2: f32, %x2: f32):
    %a = arith.mulf %a1, %a2 : f32
    %term = arith.mulf %a1, %x2 : f32
    %sum = arith.addf %x1, %term : f32
    ssm.yield %a, %sum : f32, f32
  }
  %total = arith.addf %r#1, %r#2 : f32
  ssm.store %total, %y
}

// CHECK: running_maximum agrees: d_x{{$}}
ssm.kernel @running_maximum(in %x[t, c], out %y[t, c]) {
  %v = ssm.load %x
  %r:2 = ssm.scan along t (%v) identity(0xFF800000 : f32) {
  ^bb0(%earlier: f32, %later: f32):
    %top = arith.maximumf %earlier, %later : f32
    ssm.yield %top : f32
  }
  %twice:2 = ssm.recurrence along c reverse (%v, %r#0)
  ssm.store %twice#0, %y
}
