// Decode: each token takes one step of selective_scan's recurrence, on a state
// in a pool. With `parents`, the tokens of a row form a draft tree.

func.func private @add_if(i1, f32, f32) -> f32
func.func private @gate_if(i1, f32, f32) -> f32
func.func private @softplus_if(i1, f32) -> f32

ssm.kernel @state_update(
    inout %state[slot, h, p, n], in %x[b, t, h, p], in %dt[b, t, h, p],
    in %A[h, p, n], in %B[b, t, g, n], in %C[b, t, g, n],
    in optional %D[h, p], in optional %z[b, t, h, p], in optional %dt_bias[h, p],
    in optional %slots[b] : int,
    inout optional %cache[cache_slot, steps, h, p, n],
    in optional %cache_slots[b] : int, in optional %parents[b, t] : int,
    out %y[b, t, h, p] like %x,
    option %dt_softplus : i1 = false, scalar %pad_slot : i64 = -1,
    option %write_state : i1 = true) {
  ssm.axis p max 256
  ssm.axis n max 256
  ssm.factor h = g x j

  %true = arith.constant true
  %has_cache = ssm.present %cache
  %has_parents = ssm.present %parents
  %can_branch = arith.select %has_parents, %has_cache, %true : i1
  ssm.require %can_branch, "parents needs cache"
  %tokens = ssm.extent t
  %room = ssm.extent steps
  %fits = arith.cmpi sle, %tokens, %room : i64
  %can_cache = arith.select %has_cache, %fits, %true : i1
  ssm.require %can_cache, "t must not exceed the steps of cache"

  // A row is padding unless its slots are real. `ult` rules out negative ones.
  %row = ssm.index b
  %own = ssm.load %slots else %row
  %has_slots = ssm.present %slots
  %differs = arith.cmpi ne, %own, %pad_slot : i64
  %unmarked = arith.select %has_slots, %differs, %true : i1
  %pool_size = ssm.extent slot
  %in_pool = arith.cmpi ult, %own, %pool_size : i64
  %has_state = arith.andi %unmarked, %in_pool : i1
  %line = ssm.load %cache_slots else %own
  %cache_size = ssm.extent cache_slot
  %in_cache = arith.cmpi ult, %line, %cache_size : i64
  %has_line = arith.select %has_cache, %in_cache, %true : i1
  %live = arith.andi %has_state, %has_line : i1

  %dt_t = ssm.load %dt
  %bias = ssm.load %dt_bias
  %has_bias = ssm.present %dt_bias
  %biased = func.call @add_if(%has_bias, %dt_t, %bias) : (i1, f32, f32) -> f32
  %step = func.call @softplus_if(%dt_softplus, %biased) : (i1, f32) -> f32

  %x_t = ssm.load %x
  %rate = ssm.load %A
  %B_t = ssm.load %B
  %log_decay = arith.mulf %step, %rate : f32
  %decay = math.exp %log_decay : f32
  %dose = arith.mulf %step, %x_t : f32
  %input = arith.mulf %dose, %B_t : f32

  %none = arith.constant -1 : i64
  %parent = ssm.load %parents else %none
  %start = ssm.load %state[slot = %own] if %live
  %states, %last = ssm.carry along t chunk 1 as token at %now
      inputs(%a = %decay : f32, %u = %input : f32, %from = %parent : i64)
      states(%latest = %start : f32) {
    // The state of token t - 1 is at hand; an earlier one's is in the cache.
    %before = arith.addi %now, %none : i64
    %real = arith.cmpi sgt, %from, %none : i64
    %earlier = arith.cmpi slt, %from, %before : i64
    %branches = arith.andi %real, %earlier : i1
    %reload = arith.andi %branches, %live : i1
    %old = ssm.load %cache[cache_slot = %line, steps = %from] if %reload
        else %latest
    %kept = arith.mulf %a, %old : f32
    %new = arith.addf %kept, %u : f32
    ssm.store %new, %cache[cache_slot = %line, steps = %now] if %live
    ssm.yield %new, %new : f32, f32
  }
  %write = arith.andi %live, %write_state : i1
  ssm.store %last, %state[slot = %own] if %write

  %C_t = ssm.load %C
  %terms = arith.mulf %states, %C_t : f32
  %readout = ssm.reduce add %terms over [n]

  %gain = ssm.load %D
  %has_skip = ssm.present %D
  %skip = arith.mulf %gain, %x_t : f32
  %sum = func.call @add_if(%has_skip, %readout, %skip) : (i1, f32, f32) -> f32

  %z_t = ssm.load %z
  %has_gate = ssm.present %z
  %gated = func.call @gate_if(%has_gate, %sum, %z_t) : (i1, f32, f32) -> f32
  %zero = arith.constant 0.0 : f32
  %y_t = arith.select %live, %gated, %zero : f32
  ssm.store %y_t, %y
}
