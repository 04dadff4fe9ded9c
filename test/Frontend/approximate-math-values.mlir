// Each expansion is within 4e-7 of its function, relative to the result.
// RUN: test-rewrites %s --approximate --extents c=4000 | FileCheck %s

func.func private @softplus(f32) -> f32

// CHECK: near_zero agrees: expm1 log1p quotient tanh{{$}}
ssm.kernel @near_zero(in %x[c], out %expm1[c], out %log1p[c], out %tanh[c],
                      out %quotient[c]) {
  %v = ssm.load %x
  %a = math.expm1 %v : f32
  ssm.store %a, %expm1
  %b = math.log1p %v : f32
  ssm.store %b, %log1p
  %c = math.tanh %v : f32
  ssm.store %c, %tanh
  %d = arith.divf %v, %c : f32
  ssm.store %d, %quotient
}

// CHECK: steps agrees: log step{{$}}
ssm.kernel @steps(in %x[c], out %step[c], out %log[c]) {
  %ten = arith.constant 10.0 : f32
  %v = ssm.load %x
  %wide = arith.mulf %v, %ten : f32
  %soft = func.call @softplus(%wide) : (f32) -> f32
  ssm.store %soft, %step
  %size = math.absf %wide : f32
  %order = math.log %size : f32
  ssm.store %order, %log
}
