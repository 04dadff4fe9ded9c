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

// log(exp(a) + exp(b)), in a form that takes infinities, and so does its gradient.
func.func @logaddexp(%a: f32, %b: f32) -> f32 {
  %larger = arith.maximumf %a, %b : f32
  %size = math.absf %larger : f32
  %infinity = arith.constant 0x7F800000 : f32
  %is_infinite = arith.cmpf oeq, %size, %infinity : f32
  %difference = arith.subf %a, %b : f32
  %distance = math.absf %difference : f32
  %gap = arith.select %is_infinite, %infinity, %distance : f32
  %below = arith.negf %gap : f32
  %ratio = math.exp %below : f32
  %excess = math.log1p %ratio : f32
  %result = arith.addf %larger, %excess : f32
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

// x, through which no gradient passes.
ssm.func @detach[](%x: f32) {
  %same = math.copysign %x, %x {ssm.detached} : f32
  ssm.yield %same : f32
}

// x over its length along n if `wanted`, else x.
ssm.func @l2_normalize_if[n](%wanted: i1, %x: f32) {
  %epsilon = arith.constant 1.0e-6 : f32
  %square = arith.mulf %x, %x : f32
  %sum = ssm.reduce add %square over [n]
  %padded = arith.addf %sum, %epsilon : f32
  %scale = math.rsqrt %padded : f32
  %unit = arith.mulf %x, %scale : f32
  %result = arith.select %wanted, %unit, %x : f32
  ssm.yield %result : f32
}

// sigmoid(x) if `wanted`, else x.
ssm.func @sigmoid_if[](%wanted: i1, %x: f32) {
  %squashed = func.call @sigmoid(%x) : (f32) -> f32
  %result = arith.select %wanted, %squashed, %x : f32
  ssm.yield %result : f32
}

// -exp(log_rate) * softplus(x + bias) if `wanted`, else x.
ssm.func @log_gate_if[](%wanted: i1, %x: f32, %bias: f32, %log_rate: f32) {
  %biased = arith.addf %x, %bias : f32
  %step = func.call @softplus(%biased) : (f32) -> f32
  %rate = math.exp %log_rate : f32
  %negated = arith.negf %rate : f32
  %gate = arith.mulf %step, %negated : f32
  %result = arith.select %wanted, %gate, %x : f32
  ssm.yield %result : f32
}

// The trapezoid rule splits a step between its own input, which gets sigmoid(trap)
// of it, and the input before. The results are those two weights, and what its own
// input weighs once the next step has added its share.
ssm.func @trapezoid_weights[t](%trap: f32, %step: f32) {
  %negated = arith.negf %trap : f32
  %own_share = func.call @sigmoid(%trap) : (f32) -> f32
  %previous_share = func.call @sigmoid(%negated) : (f32) -> f32
  %own = arith.mulf %own_share, %step : f32
  %previous = arith.mulf %previous_share, %step : f32
  %one = arith.constant 1 : i64
  %now = ssm.index t
  %next = arith.addi %now, %one : i64
  %from_next = ssm.take %previous[t = %next] : f32
  %later = arith.addf %own, %from_next : f32
  ssm.yield %own, %previous, %later : f32, f32, f32
}

// The sums of x up to and including each position of i, and the total.
ssm.func @running_sum[i](%x: f32) {
  %sums, %total = ssm.scan along i (%x) identity(0.0 : f32) {
  ^bb0(%earlier: f32, %later: f32):
    %both = arith.addf %earlier, %later : f32
    ssm.yield %both : f32
  }
  ssm.yield %sums, %total : f32, f32
}

// The log decays from the start of a chunk to before each step and to after it,
// from after it to the end, and over the whole chunk. A step's counts as at least
// `lowest`, or the differences of the sums would cancel.
ssm.func @log_decays[i](%log_decay: f32, %lowest: f32) {
  %step = arith.maximumf %log_decay, %lowest : f32
  %after, %whole = ssm.call @running_sum[i](%step) : (f32) -> (f32, f32)
  %before = arith.subf %after, %step : f32
  %rest = arith.subf %whole, %after : f32
  ssm.yield %before, %after, %rest, %whole : f32, f32, f32, f32
}

// The same four as factors.
ssm.func @decays[i](%log_decay: f32) {
  %lowest = arith.constant -32.0 : f32
  %log:4 = ssm.call @log_decays[i](%log_decay, %lowest) : (f32, f32) -> (f32, f32, f32, f32)
  %before = math.exp %log#0 : f32
  %after = math.exp %log#1 : f32
  %rest = math.exp %log#2 : f32
  %whole = math.exp %log#3 : f32
  ssm.yield %before, %after, %rest, %whole : f32, f32, f32, f32
}

// The decays from the middle of a chunk of at most 16 to before each step and to
// after it, and from after it to the middle. To keep them in range, a log decay
// counts as at least -9 here.
ssm.func @centred_decays[i](%log_decay: f32) {
  %lowest = arith.constant -9.0 : f32
  %log:4 = ssm.call @log_decays[i](%log_decay, %lowest) : (f32, f32) -> (f32, f32, f32, f32)
  // The floor keeps the gradient out, whose terms here would cancel.
  %half = arith.constant 0.5 : f32
  %halfway = arith.mulf %log#3, %half : f32
  %middle = math.floor %halfway : f32
  %log_before = arith.subf %log#0, %middle : f32
  %log_after = arith.subf %log#1, %middle : f32
  %log_back = arith.subf %middle, %log#1 : f32
  %before = math.exp %log_before : f32
  %after = math.exp %log_after : f32
  %back = math.exp %log_back : f32
  ssm.yield %before, %after, %back : f32, f32, f32
}

// The sum over n of x[i] * y[u], decayed from after step u to after step i, or to
// before it if `early`, and 0 where u comes later. All keys share the decay.
ssm.func @decayed_scores[i, u, n](%x: f32, %y: f32, %log_decay: f32, %early: i1) {
  %lowest = arith.constant -32.0 : f32
  %log:4 = ssm.call @log_decays[i](%log_decay, %lowest) : (f32, f32) -> (f32, f32, f32, f32)
  %row = ssm.index i
  %column = ssm.index u
  %lag = arith.extui %early : i1 to i64
  %first = arith.addi %column, %lag : i64
  %is_far = arith.cmpi sgt, %row, %first : i64
  %is_seen = arith.cmpi sge, %row, %first : i64
  %zero = arith.constant 0.0 : f32
  %until = arith.select %early, %log#0, %log#1 : f32
  %since = ssm.take %log#1[i = %column] : f32
  %gap = arith.subf %until, %since : f32
  %passed = arith.select %is_far, %gap, %zero : f32
  %between = math.exp %passed : f32
  %y_u = ssm.take %y[i = %column] : f32
  %products = ssm.contract %x, %y_u over [n]
  %decayed = arith.mulf %products, %between : f32
  %scores = arith.select %is_seen, %decayed, %zero : f32
  ssm.yield %scores : f32
}

// The same with a decay for each key, which the operands take, in a chunk of at
// most 16. The first result has the pairs with a decay between them, and the second
// those with none.
ssm.func @decayed_products[i, u, n](%x: f32, %y: f32, %log_decay: f32, %early: i1) {
  %before, %after, %y_factor = ssm.call @centred_decays[i](%log_decay) : (f32) -> (f32, f32, f32)
  %x_factor = arith.select %early, %before, %after : f32
  %x_scaled = arith.mulf %x, %x_factor : f32
  %y_scaled = arith.mulf %y, %y_factor : f32

  %row = ssm.index i
  %column = ssm.index u
  %y_far = ssm.take %y_scaled[i = %column] : f32
  %y_near = ssm.take %y[i = %column] : f32
  %far = ssm.contract %x_scaled, %y_far over [n] wide
  %near = ssm.contract %x, %y_near over [n] wide
  %lag = arith.extui %early : i1 to i64
  %first = arith.addi %column, %lag : i64
  %is_far = arith.cmpi sgt, %row, %first : i64
  %is_near = arith.cmpi eq, %row, %first : i64
  %zero = arith.constant 0.0 : f32
  %decayed = arith.select %is_far, %far, %zero : f32
  %undecayed = arith.select %is_near, %near, %zero : f32
  ssm.yield %decayed, %undecayed : f32, f32
}

// In such a chunk, each step adds outer(v, k) to a state. The results are what q
// reads of those terms after each step, and what is left of them at the end.
ssm.func @decayed_writes[i, u, n](%q: f32, %k: f32, %v: f32, %log_decay: f32) {
  %false = arith.constant false
  %past, %own = ssm.call @decayed_products[i, u, n](%q, %k, %log_decay, %false)
      : (f32, f32, f32, i1) -> (f32, f32)
  %scores = arith.addf %past, %own : f32
  %column = ssm.index u
  %v_u = ssm.take %v[i = %column] : f32
  %read = ssm.contract %v_u, %scores over [u] wide
  %decay:4 = ssm.call @decays[i](%log_decay) : (f32) -> (f32, f32, f32, f32)
  %k_decayed = arith.mulf %k, %decay#2 : f32
  %left = ssm.contract %v, %k_decayed over [i] wide
  ssm.yield %read, %left : f32, f32
}

// The same with the state S that the chunk starts from: a chunk of linear attention.
ssm.func @attention_chunk[i, u, n](%q: f32, %k: f32, %v: f32, %log_decay: f32, %S: f32) {
  %decay:4 = ssm.call @decays[i](%log_decay) : (f32) -> (f32, f32, f32, f32)
  %q_decayed = arith.mulf %q, %decay#1 : f32
  %old = ssm.contract %S, %q_decayed over [n] wide
  %kept = arith.mulf %S, %decay#3 : f32
  %new, %left = ssm.call @decayed_writes[i, u, n](%q, %k, %v, %log_decay)
      : (f32, f32, f32, f32) -> (f32, f32)
  %read = arith.addf %old, %new : f32
  %next = arith.addf %kept, %left : f32
  ssm.yield %read, %next : f32, f32
}

// The decay from after step u to after a later step i, and 1 for other pairs.
ssm.func @decay_between[i, u](%log_decay: f32) {
  %row = ssm.index i
  %column = ssm.index u
  %lowest = arith.constant -32.0 : f32
  %log:4 = ssm.call @log_decays[i](%log_decay, %lowest) : (f32, f32) -> (f32, f32, f32, f32)
  %zero = arith.constant 0.0 : f32
  %is_later = arith.cmpi sgt, %row, %column : i64
  %log_u = ssm.take %log#1[i = %column] : f32
  %gap = arith.subf %log#1, %log_u : f32
  %passed = arith.select %is_later, %gap, %zero : f32
  %between = math.exp %passed : f32
  ssm.yield %between : f32
}

// What q reads after each step of S = exp(log_decay) * S + outer(v, k), if all keys
// share the decay.
ssm.func @read_chunk[i, u, n](%q: f32, %k: f32, %v: f32, %log_decay: f32, %S: f32) {
  %row = ssm.index i
  %column = ssm.index u
  %decay:4 = ssm.call @decays[i](%log_decay) : (f32) -> (f32, f32, f32, f32)
  %between = ssm.call @decay_between[i, u](%log_decay) : (f32) -> f32
  %k_u = ssm.take %k[i = %column] : f32
  %qk = ssm.contract %q, %k_u over [n]
  %weighed = arith.mulf %qk, %between : f32
  %is_seen = arith.cmpi sge, %row, %column : i64
  %zero = arith.constant 0.0 : f32
  %scores = arith.select %is_seen, %weighed, %zero : f32
  %Sq = ssm.contract %S, %q over [n]
  %old = arith.mulf %Sq, %decay#1 : f32
  %v_u = ssm.take %v[i = %column] : f32
  %o = ssm.contract %v_u, %scores over [u] into %old
  ssm.yield %o : f32
}

// The state after those steps. The decay scales v.
ssm.func @write_chunk[i](%k: f32, %v: f32, %log_decay: f32, %S: f32) {
  %decay:4 = ssm.call @decays[i](%log_decay) : (f32) -> (f32, f32, f32, f32)
  %lasting = arith.mulf %v, %decay#2 : f32
  %kept = arith.mulf %S, %decay#3 : f32
  %next = ssm.contract %lasting, %k over [i] into %kept
  ssm.yield %next : f32
}

// What each step of a chunk of the delta rule writes, which is beta * (v - S k):
//
//   S = exp(log_decay) * S;  S += outer(beta * (v - S k), k)
//
// What a step writes depends on what the steps before it wrote, which makes a
// triangular system. All keys share the decay, so it scales the GEMMs' results.
ssm.func @delta_writes[i, u, n](%k: f32, %v: f32, %beta: f32, %log_decay: f32, %S: f32) {
  %column = ssm.index u
  %decay:4 = ssm.call @decays[i](%log_decay) : (f32) -> (f32, f32, f32, f32)
  %between = ssm.call @decay_between[i, u](%log_decay) : (f32) -> f32
  %k_u = ssm.take %k[i = %column] : f32
  %kk = ssm.contract %k, %k_u over [n]
  %overlap = arith.mulf %kk, %between : f32
  %matrix = arith.mulf %overlap, %beta : f32
  %Sk = ssm.contract %S, %k over [n]
  %known = arith.mulf %Sk, %decay#1 : f32
  %error = arith.subf %v, %known : f32
  %wanted = arith.mulf %error, %beta : f32
  %written = ssm.solve %matrix, %wanted along i over u
  ssm.yield %written : f32
}

// The whole chunk: what q reads after each step, and the last state.
ssm.func @delta_chunk[i, n](%q: f32, %k: f32, %v: f32, %beta: f32, %log_decay: f32, %S: f32) {
  ssm.axis u like i
  %written = ssm.call @delta_writes[i, u, n](%k, %v, %beta, %log_decay, %S)
      : (f32, f32, f32, f32, f32) -> f32
  %o = ssm.call @read_chunk[i, u, n](%q, %k, %written, %log_decay, %S)
      : (f32, f32, f32, f32, f32) -> f32
  %next = ssm.call @write_chunk[i](%k, %written, %log_decay, %S) : (f32, f32, f32, f32) -> f32
  ssm.yield %o, %next : f32, f32
}

// The same two with a decay for each key, which scales the operands. The chunk is at most 16.
ssm.func @keyed_delta_writes[i, u, n](%k: f32, %v: f32, %beta: f32, %log_decay: f32, %S: f32) {
  %false = arith.constant false
  %decay:4 = ssm.call @decays[i](%log_decay) : (f32) -> (f32, f32, f32, f32)
  %overlap:2 = ssm.call @decayed_products[i, u, n](%k, %k, %log_decay, %false)
      : (f32, f32, f32, i1) -> (f32, f32)
  %matrix = arith.mulf %overlap#0, %beta : f32
  %k_decayed = arith.mulf %k, %decay#1 : f32
  %known = ssm.contract %S, %k_decayed over [n]
  %error = arith.subf %v, %known : f32
  %wanted = arith.mulf %error, %beta : f32
  %written = ssm.solve %matrix, %wanted along i over u
  ssm.yield %written : f32
}

ssm.func @keyed_delta_chunk[i, n](%q: f32, %k: f32, %v: f32, %beta: f32, %log_decay: f32,
                                  %S: f32) {
  ssm.axis u like i
  %written = ssm.call @keyed_delta_writes[i, u, n](%k, %v, %beta, %log_decay, %S)
      : (f32, f32, f32, f32, f32) -> f32
  %o, %next = ssm.call @attention_chunk[i, u, n](%q, %k, %written, %log_decay, %S)
      : (f32, f32, f32, f32, f32) -> (f32, f32)
  ssm.yield %o, %next : f32, f32
}

// A chunk of at most 16 steps whose transition is diagonal plus rank one, as RWKV-7's is.
//
//   S = exp(log_decay) * S + outer(S read, write) + outer(v, k)
//
// What a step recalls, S read, depends on what the steps before it recalled.
ssm.func @low_rank_chunk[i, n](%q: f32, %k: f32, %v: f32, %log_decay: f32, %read: f32,
                               %write: f32, %S: f32) {
  ssm.axis u like i
  %true = arith.constant true
  %decay:4 = ssm.call @decays[i](%log_decay) : (f32) -> (f32, f32, f32, f32)
  %with_k:2 = ssm.call @decayed_products[i, u, n](%read, %k, %log_decay, %true)
      : (f32, f32, f32, i1) -> (f32, f32)
  %with_write:2 = ssm.call @decayed_products[i, u, n](%read, %write, %log_decay, %true)
      : (f32, f32, f32, i1) -> (f32, f32)
  %of_values = arith.addf %with_k#0, %with_k#1 : f32
  %of_recalled = arith.addf %with_write#0, %with_write#1 : f32
  %matrix = arith.negf %of_recalled : f32

  %read_decayed = arith.mulf %read, %decay#0 : f32
  %old = ssm.contract %S, %read_decayed over [n]
  %column = ssm.index u
  %v_u = ssm.take %v[i = %column] : f32
  %direct = ssm.contract %v_u, %of_values over [u] into %old
  %recalled = ssm.solve %matrix, %direct along i over u

  %from_v:2 = ssm.call @attention_chunk[i, u, n](%q, %k, %v, %log_decay, %S)
      : (f32, f32, f32, f32, f32) -> (f32, f32)
  %from_recalled:2 = ssm.call @decayed_writes[i, u, n](%q, %write, %recalled, %log_decay)
      : (f32, f32, f32, f32) -> (f32, f32)
  %o = arith.addf %from_v#0, %from_recalled#0 : f32
  %next = arith.addf %from_v#1, %from_recalled#1 : f32
  ssm.yield %o, %next : f32, f32
}

// Whether a row's slot is in the pool, and is not the one that marks padding.
ssm.func @is_live[slot](%own: i64, %has_slots: i1, %pad_slot: i64) {
  %true = arith.constant true
  %differs = arith.cmpi ne, %own, %pad_slot : i64
  %unmarked = arith.select %has_slots, %differs, %true : i1
  %size = ssm.extent slot
  %in_pool = arith.cmpi ult, %own, %size : i64
  %live = arith.andi %unmarked, %in_pool : i1
  ssm.yield %live : i1
}

// Mamba-1's recurrence along t, from the last step if `reverse`: what C reads of
// each state, and the last state. A step that `forgets` starts from zero.
ssm.func @selective_recurrence[t, n](%u: f32, %step: f32, %rate: f32, %B: f32, %C: f32,
                                     %start: f32, %forgets: i1, %reverse: i1) {
  %log_decay = arith.mulf %step, %rate : f32
  %kept = math.exp %log_decay : f32
  %zero = arith.constant 0.0 : f32
  %decay = arith.select %forgets, %zero, %kept : f32
  %dose = arith.mulf %step, %u : f32
  %input = arith.mulf %dose, %B : f32
  %forward:2 = ssm.recurrence along t (%decay, %input) init(%start)
  %backward:2 = ssm.recurrence along t reverse (%decay, %input) init(%start)
  %h = arith.select %reverse, %backward#0, %forward#0 : f32
  %last = arith.select %reverse, %backward#1, %forward#1 : f32
  %terms = arith.mulf %h, %C : f32
  %readout = ssm.reduce add %terms over [n]
  ssm.yield %readout, %last : f32, f32
}
