// Decode: causal_conv on a few tokens a sequence, whose earlier inputs are in a
// pool. A slot holds them oldest first, and where they end depends on the form:
//
//   plain          at its last column, and all columns move up
//   `accepted`     at column accepted + past - 2, and the tokens are appended
//                  so that the next call can go back to any of them
//   `positions`    just before that position, in a ring
//
// With `parents`, the tokens of a sequence form a draft tree.

func.func private @add_if(i1, f32, f32) -> f32
func.func private @silu(f32) -> f32

// x modulo a positive `size`, which is never negative.
func.func private @wrap(%x: i64, %size: i64) -> i64 {
  %rest = arith.remsi %x, %size : i64
  %raised = arith.addi %rest, %size : i64
  %result = arith.remsi %raised, %size : i64
  return %result : i64
}

ssm.kernel @causal_conv_step(
    inout %state[slot, c, held], in %x[b, t, c], in %weight[c, w], in optional %bias[c],
    in optional %slots[seq] : int, in optional %cu_seqlens[bounds] : int,
    in optional %accepted[seq] : int, in optional %positions[seq] : int,
    inout optional %cache[cache_slot, steps, c, past], in optional %cache_slots[seq] : int,
    in optional %parents[b, t] : int,
    out %y[b, t, c] like %x,
    option %silu : i1 = false, scalar %pad_slot : i64 = -1) {
  ssm.axis w max 8
  ssm.axis held max 256
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %width = ssm.extent w
  %reach = arith.subi %width, %c1 : i64
  ssm.axis past = %reach
  ssm.sequences seq in [b, t] at %cu_seqlens

  %true = arith.constant true
  %room = ssm.extent held
  %fits = arith.cmpi sge, %room, %reach : i64
  ssm.require %fits, "state must hold at least w - 1 inputs"
  %speculates = ssm.present %accepted
  %is_ring = ssm.present %positions
  %both = arith.andi %speculates, %is_ring : i1
  %one_form = arith.xori %both, %true : i1
  ssm.require %one_form, "accepted and positions exclude each other"
  %has_cache = ssm.present %cache
  %has_parents = ssm.present %parents
  %can_branch = arith.select %has_parents, %has_cache, %true : i1
  ssm.require %can_branch, "parents needs cache"

  %row = ssm.index seq
  %own = ssm.load %slots else %row
  %has_slots = ssm.present %slots
  %live = ssm.call @is_live[slot](%own, %has_slots, %pad_slot) : (i64, i1, i64) -> i1
  %line = ssm.load %cache_slots else %own

  %taken = ssm.load %accepted
  %behind = arith.subi %taken, %c1 : i64
  %resumed = arith.maxsi %behind, %c0 : i64
  %spare = arith.subi %room, %reach : i64
  %first = arith.select %speculates, %resumed, %spare : i64
  %age = ssm.index past
  %in_line = arith.addi %first, %age : i64
  %position = ssm.load %positions
  %ahead = arith.addi %position, %in_line : i64
  %in_ring = func.call @wrap(%ahead, %room) : (i64, i64) -> i64
  %source = arith.select %is_ring, %in_ring, %in_line : i64
  %start = ssm.load %state[slot = %own, held = %source] if %live

  // Column j gets token j + shift. Before token 0 come the slot's own inputs.
  %column = ssm.index held
  %length = ssm.extent t
  %slid = arith.subi %length, %room : i64
  %appended = arith.subi %c1, %reach : i64
  %shift = arith.select %speculates, %appended, %slid : i64
  %token_in_line = arith.addi %column, %shift : i64
  %end = arith.addi %position, %length : i64
  %distance = arith.subi %column, %end : i64
  %turned = func.call @wrap(%distance, %room) : (i64, i64) -> i64
  %token_in_ring = arith.addi %turned, %slid : i64
  %token = arith.select %is_ring, %token_in_ring, %token_in_line : i64
  %old_end = arith.addi %first, %reach : i64
  %old_column = arith.addi %token, %old_end : i64
  %old = ssm.load %state[slot = %own, held = %old_column] if %live
  %new = ssm.load %x[t = %token] else %old

  %x_t = ssm.load %x
  %none = arith.constant -1 : i64
  %parent = ssm.load %parents else %none
  %old_weight = ssm.load %weight[w = %age]
  %history, %final = ssm.carry along t chunk 1 as step at %now
      inputs(%input = %x_t : f32, %from = %parent : i64) states(%latest = %start : f32) {
    // The window after token t - 1 is at hand; an earlier one's is in the cache.
    %before = arith.addi %now, %none : i64
    %real = arith.cmpi sgt, %from, %none : i64
    %earlier = arith.cmpi slt, %from, %before : i64
    %branches = arith.andi %real, %earlier : i1
    %reload = arith.andi %branches, %live : i1
    %window = ssm.load %cache[cache_slot = %line, steps = %from] if %reload else %latest
    %terms = arith.mulf %window, %old_weight : f32
    %sum = ssm.reduce add %terms over [past]
    %newer = arith.addi %age, %c1 : i64
    %next = ssm.take %window[past = %newer] else %input : f32
    ssm.store %next, %cache[cache_slot = %line, steps = %now] if %live
    ssm.yield %sum, %next : f32, f32
  }

  %is_new = arith.cmpi sge, %token, %c0 : i64
  %is_given = arith.cmpi slt, %token, %length : i64
  %has_tokens = arith.cmpi sgt, %length, %c0 : i64
  %is_appended = arith.andi %is_given, %has_tokens : i1
  %changes_in_line = arith.select %speculates, %is_appended, %true : i1
  %changes = arith.select %is_ring, %is_new, %changes_in_line : i1
  %write = arith.andi %live, %changes : i1
  ssm.store %new, %state[slot = %own] if %write

  %own_weight = ssm.load %weight[w = %reach]
  %total = math.fma %x_t, %own_weight, %history : f32
  %offset = ssm.load %bias
  %has_bias = ssm.present %bias
  %biased = func.call @add_if(%has_bias, %total, %offset) : (i1, f32, f32) -> f32
  %soft = func.call @silu(%biased) : (f32) -> f32
  %active = arith.select %silu, %soft, %biased : f32
  %zero = arith.constant 0.0 : f32
  %y_t = arith.select %live, %active, %zero : f32
  ssm.store %y_t, %y
}
