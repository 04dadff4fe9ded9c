// causal_conv for a serving engine: each sequence starts from the inputs in its
// slot of a pool, and leaves its last ones there.
//
// Only the first `past` steps of a sequence read the pool. They are a store of
// their own, so the many blocks that share the other steps never touch it.

func.func private @add_if(i1, f32, f32) -> f32
func.func private @silu(f32) -> f32

ssm.func @activate[w](%input: f32, %weight: f32, %has_bias: i1, %bias: f32, %silu: i1) {
  %terms = arith.mulf %input, %weight : f32
  %sum = ssm.reduce add %terms over [w]
  %biased = func.call @add_if(%has_bias, %sum, %bias) : (i1, f32, f32) -> f32
  %soft = func.call @silu(%biased) : (f32) -> f32
  %result = arith.select %silu, %soft, %biased : f32
  ssm.yield %result : f32
}

ssm.kernel @causal_conv_prefill(
    inout %state[slot, c, past], in %x[b, t, c], in %weight[c, w], in optional %bias[c],
    in optional %slots[seq] : int, in optional %cu_seqlens[bounds] : int,
    in optional %has_initial[seq] : int,
    in optional %snapshot_slots[seq] : int, in optional %snapshot_offsets[seq] : int,
    out %y[b, t, c] like %x,
    option %silu : i1 = false, scalar %pad_slot : i64 = -1) {
  ssm.axis w max 8
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %width = ssm.extent w
  %reach = arith.subi %width, %c1 : i64
  ssm.axis past = %reach
  ssm.sequences seq in [b, t] at %cu_seqlens

  %has_snapshots = ssm.present %snapshot_slots
  %has_offsets = ssm.present %snapshot_offsets
  %paired = arith.cmpi eq, %has_snapshots, %has_offsets : i1
  ssm.require %paired, "snapshot_slots and snapshot_offsets come together"

  %factor = ssm.load %weight
  %offset = ssm.load %bias
  %has_bias = ssm.present %bias
  %tap = ssm.index w
  %back = arith.subi %tap, %reach : i64
  %now = ssm.index t
  %then = arith.addi %now, %back : i64
  %input = ssm.load %x[t = %then]
  %y_t = ssm.call @activate[w](%input, %factor, %has_bias, %offset, %silu)
      : (f32, f32, i1, f32, i1) -> f32
  %is_late = arith.cmpi sge, %now, %reach : i64
  ssm.store %y_t, %y if %is_late

  %row = ssm.index seq
  %own = ssm.load %slots else %row
  %has_slots = ssm.present %slots
  %live = ssm.call @is_live[slot](%own, %has_slots, %pad_slot) : (i64, i1, i64) -> i1
  %flag = ssm.load %has_initial else %c1
  %continues = arith.cmpi ne, %flag, %c0 : i64
  %reads = arith.andi %live, %continues : i1

  %age = ssm.index past
  %column = arith.addi %age, %tap : i64
  %step = arith.addi %age, %back : i64
  %older = ssm.load %state[slot = %own, past = %column] if %reads
  %early_input = ssm.load %x[t = %step] else %older
  %early = ssm.call @activate[w](%early_input, %factor, %has_bias, %offset, %silu)
      : (f32, f32, i1, f32, i1) -> f32
  ssm.store %early, %y[t = %age]

  %length = ssm.extent t
  %last_column = arith.addi %age, %length : i64
  %last_step = arith.subi %last_column, %reach : i64
  %last_older = ssm.load %state[slot = %own, past = %last_column] if %reads
  %last = ssm.load %x[t = %last_step] else %last_older

  %count = ssm.load %snapshot_offsets
  %snapshot_column = arith.addi %age, %count : i64
  %snapshot_step = arith.subi %snapshot_column, %reach : i64
  %snapshot_older = ssm.load %state[slot = %own, past = %snapshot_column] if %reads
  %snapshot = ssm.load %x[t = %snapshot_step] else %snapshot_older
  %target = ssm.load %snapshot_slots
  %has_target = ssm.call @is_live[slot](%target, %has_snapshots, %pad_slot) : (i64, i1, i64) -> i1
  %index = arith.subi %count, %c1 : i64
  %is_reached = arith.cmpi ult, %index, %length : i64
  %is_asked = arith.andi %has_snapshots, %is_reached : i1
  %is_possible = arith.andi %has_target, %live : i1
  %snaps = arith.andi %is_asked, %is_possible : i1
  ssm.store %snapshot, %state[slot = %target] if %snaps
  ssm.store %last, %state[slot = %own] if %live
}
