// RUN: ssm-opt %s --ssm-specialize=bindings=n=4 | FileCheck %s --check-prefix=BARE
// RUN: ssm-opt %s --ssm-specialize="bindings=n=2,x=bf16,x.contiguous=t,bias=f16,bias.broadcast=m,m=5,rows=i64,twice=true,total=none,n=8 exact-strides" | FileCheck %s --check-prefix=FULL

// BARE:      in %x[t, n] : f32 contiguous n,
// BARE-NEXT: in optional %bias[t, m],
// BARE-NEXT: in optional %rows[t] : int,
// BARE-NEXT: out %y[t, n] : f32 contiguous n,
// BARE-NEXT: out %copy[t, n],
// BARE-NEXT: out %total[t] : f32 contiguous t,
// BARE-NEXT: option %twice : i1 = false) specialized {
// BARE:      ssm.axis n = %c4_i64 max 8
// BARE-NEXT: ssm.axis m = %c0_i64 max 8
// BARE-NEXT: %[[V:.*]] = ssm.load %x
// BARE-NEXT: ssm.store %[[V]], %y
// BARE-NEXT: ssm.contract %[[V]], %[[V]] over [n] precision f32

// FULL:      in %x[t, n] : bf16 contiguous t,
// FULL-NEXT: in optional %bias[t, m] : f16 contiguous t broadcast [m],
// FULL-NEXT: in optional %rows[t] : i64 contiguous t,
// FULL-NEXT: out %y[t, n] : bf16 contiguous t,
// FULL-NEXT: out %copy[t, n] : bf16 contiguous t,
// FULL-NEXT: out %total[t],
// FULL-NEXT: option %twice : i1 = true) specialized exact_strides {
// FULL:      ssm.axis n = %c8_i64 max 8
// FULL-NEXT: ssm.axis m = %c5_i64 max 8
// FULL:      %[[SUM:.*]] = arith.addf
// FULL-NEXT: ssm.store %[[SUM]], %y
// FULL-NEXT: ssm.store %[[SUM]], %copy{{$}}
// FULL-NEXT: }
ssm.kernel @variants(in %x[t, n], in optional %bias[t, m],
    in optional %rows[t] : int, out %y[t, n] like %x, out %copy[t, n] like %y,
    out %total[t] : f32, option %twice : i1 = false) {
  ssm.axis n max 8
  ssm.axis m max 8
  %v = ssm.load %x
  %b = ssm.load %bias
  %offset = ssm.reduce add %b over [m]
  %sum = arith.addf %v, %offset : f32
  %has_bias = ssm.present %bias
  %w = arith.select %has_bias, %sum, %v : f32
  ssm.store %w, %y
  ssm.store %w, %copy if %twice
  %dot = ssm.contract %w, %w over [n] like %x
  ssm.store %dot, %total
}
