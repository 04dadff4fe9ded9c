// Helpers for every kernel. A kernel file declares the ones that it calls, as in
// `func.func private @silu(f32) -> f32`, and the compiler links them.

// log(1 + exp(x)), in a form that neither overflows nor loses a small result.
func.func @softplus(%x: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %positive = arith.cmpf ogt, %x, %zero : f32
  %negated = arith.negf %x : f32
  %below = arith.select %positive, %negated, %x : f32
  %above = arith.select %positive, %x, %zero : f32
  %e = math.exp %below : f32
  %excess = math.log1p %e : f32
  %result = arith.addf %above, %excess : f32
  return %result : f32
}

// 1 / (1 + exp(-x))
func.func @sigmoid(%x: f32) -> f32 {
  %one = arith.constant 1.0 : f32
  %negated = arith.negf %x : f32
  %e = math.exp %negated : f32
  %sum = arith.addf %e, %one : f32
  %result = arith.divf %one, %sum : f32
  return %result : f32
}

// x * sigmoid(x)
func.func @silu(%x: f32) -> f32 {
  %s = func.call @sigmoid(%x) : (f32) -> f32
  %result = arith.mulf %x, %s : f32
  return %result : f32
}

// x + term if `wanted`, else x. Unlike a zero term, an unwanted one costs
// nothing and cannot turn an infinity into NaN.
func.func @add_if(%wanted: i1, %x: f32, %term: f32) -> f32 {
  %sum = arith.addf %x, %term : f32
  %result = arith.select %wanted, %sum, %x : f32
  return %result : f32
}

// x * silu(z) if `wanted`, else x.
func.func @gate_if(%wanted: i1, %x: f32, %z: f32) -> f32 {
  %gate = func.call @silu(%z) : (f32) -> f32
  %gated = arith.mulf %x, %gate : f32
  %result = arith.select %wanted, %gated, %x : f32
  return %result : f32
}

// softplus(x) if `wanted`, else x.
func.func @softplus_if(%wanted: i1, %x: f32) -> f32 {
  %soft = func.call @softplus(%x) : (f32) -> f32
  %result = arith.select %wanted, %soft, %x : f32
  return %result : f32
}

// Turns each pair of x along the caller's axis `half`, of extent 2.
// `afn` lets this be done in bf16 where the result goes to a bf16 GEMM.
func.func @turn(%x: f32, %cos: f32, %sin: f32) -> f32 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %first = ssm.take %x[half = %c0] : f32
  %second = ssm.take %x[half = %c1] : f32
  %first_cos = arith.mulf %first, %cos fastmath<afn> : f32
  %first_sin = arith.mulf %first, %sin fastmath<afn> : f32
  %second_cos = arith.mulf %second, %cos fastmath<afn> : f32
  %second_sin = arith.mulf %second, %sin fastmath<afn> : f32
  %new_first = arith.subf %first_cos, %second_sin fastmath<afn> : f32
  %new_second = arith.addf %first_sin, %second_cos fastmath<afn> : f32
  %half = ssm.index half
  %is_first = arith.cmpi eq, %half, %c0 : i64
  %result = arith.select %is_first, %new_first, %new_second : f32
  return %result : f32
}

func.func @rotate(%x: f32, %angle: f32) -> f32 {
  %cos = math.cos %angle : f32
  %sin = math.sin %angle : f32
  %result = func.call @turn(%x, %cos, %sin) : (f32, f32, f32) -> f32
  return %result : f32
}

// x over its root mean square along the caller's axis `p`.
func.func @rms_normalize(%x: f32, %epsilon: f32) -> f32 {
  %square = arith.mulf %x, %x : f32
  %sum = ssm.reduce add %square over [p]
  %extent = ssm.extent p
  %count = arith.sitofp %extent : i64 to f32
  %mean = arith.divf %sum, %count : f32
  %padded = arith.addf %mean, %epsilon : f32
  %scale = math.rsqrt %padded : f32
  %result = arith.mulf %x, %scale : f32
  return %result : f32
}

// The same direction, from 0 up to 2 pi. With 2 pi in two parts, an angle that
// is wrapped again and again does not drift.
func.func @wrap_angle(%angle: f32) -> f32 {
  %per_turn = arith.constant 0.159154937 : f32
  %minus_turn = arith.constant -6.28318548 : f32
  %excess = arith.constant 1.74845553e-7 : f32
  %turns = arith.mulf %angle, %per_turn : f32
  %whole = math.floor %turns : f32
  %rest = math.fma %whole, %minus_turn, %angle : f32
  %result = math.fma %whole, %excess, %rest : f32
  return %result : f32
}
