// The part of the prelude for states that live in a serving engine's pool.

!pool = !ssm.buffer<f32, [slot, h, p, n]>
!scales = !ssm.buffer<f32, [slot, h, p]>
!snapshots = !ssm.buffer<f32, [snapshot, h, p, n]>
!seed = !ssm.buffer<i64, [seeds]>
!drafts = !ssm.buffer<i64, [seq, drafts]>
!dst_drafts = !ssm.buffer<i64, [seq, dst_drafts]>
!per_sequence = !ssm.buffer<i64, [seq]>
!head_gates = !ssm.buffer<f32, [b, t, h]>
!key_gates = !ssm.buffer<f32, [b, t, h, n]>
!per_head = !ssm.buffer<f32, [h]>
!per_key = !ssm.buffer<f32, [h, n]>

// A number from 0 up to 1 that looks random, by SplitMix64's finaliser.
ssm.func @uniform[](%seed: i64, %counter: i64) {
  %golden = arith.constant 0x9E3779B97F4A7C15 : i64
  %first = arith.constant 0xBF58476D1CE4E5B9 : i64
  %second = arith.constant 0x94D049BB133111EB : i64
  %c27 = arith.constant 27 : i64
  %c30 = arith.constant 30 : i64
  %c41 = arith.constant 41 : i64
  %stepped = arith.muli %counter, %golden : i64
  %a = arith.addi %seed, %stepped : i64
  %a_high = arith.shrui %a, %c30 : i64
  %a_mixed = arith.xori %a, %a_high : i64
  %b = arith.muli %a_mixed, %first : i64
  %b_high = arith.shrui %b, %c27 : i64
  %b_mixed = arith.xori %b, %b_high : i64
  %c = arith.muli %b_mixed, %second : i64
  %top = arith.shrui %c, %c41 : i64
  %whole = arith.sitofp %top : i64 to f32
  %unit = arith.constant 0x34000000 : f32  // 2^-23
  %result = arith.mulf %whole, %unit : f32
  ssm.yield %result : f32
}

// One of x's two neighbours in a type with those `ssm.limits`. If `chance` is
// uniform from 0 up to 1, the result's mean is x.
ssm.func @round_randomly[](%x: f32, %chance: f32, %epsilon: f32, %smallest: f32) {
  %size = math.absf %x : f32
  %log = math.log2 %size : f32
  %exponent = math.floor %log : f32
  %power = math.exp2 %exponent : f32
  %relative = arith.mulf %power, %epsilon : f32
  %floating = arith.maxnumf %relative, %smallest : f32
  %zero = arith.constant 0.0 : f32
  %floats = arith.cmpf ogt, %epsilon, %zero : f32
  %gap = arith.select %floats, %floating, %smallest : f32

  %steps = arith.divf %x, %gap : f32
  %below = math.floor %steps : f32
  %excess = arith.subf %steps, %below : f32
  %rises = arith.cmpf ogt, %excess, %chance : f32
  %one = arith.constant 1.0 : f32
  %above = arith.addf %below, %one : f32
  %chosen = arith.select %rises, %above, %below : f32
  %result = arith.mulf %chosen, %gap : f32
  ssm.yield %result : f32
}

// A uniform number for each element of a slot's state. It is the sum, modulo 1,
// of one for its row and one for its column, so an element costs no hash, and
// yet any two are independent.
ssm.func @state_noise[h, p, n](%seed: i64, %slot: i64) {
  %head = ssm.index h
  %row = ssm.index p
  %column = ssm.index n
  %heads = ssm.extent h
  %rows = ssm.extent p
  %columns = ssm.extent n
  %earlier = arith.muli %slot, %heads : i64
  %matrix = arith.addi %earlier, %head : i64
  %lines = arith.addi %rows, %columns : i64
  %first = arith.muli %matrix, %lines : i64
  %of_row = arith.addi %first, %row : i64
  %past_rows = arith.addi %first, %rows : i64
  %of_column = arith.addi %past_rows, %column : i64
  %a = ssm.call @uniform[](%seed, %of_row) : (i64, i64) -> f32
  %b = ssm.call @uniform[](%seed, %of_column) : (i64, i64) -> f32
  %sum = arith.addf %a, %b : f32
  %one = arith.constant 1.0 : f32
  %wraps = arith.cmpf oge, %sum, %one : f32
  %wrapped = arith.subf %sum, %one : f32
  %result = arith.select %wraps, %wrapped, %sum : f32
  ssm.yield %result : f32
}

// The state in a slot if `wanted`, else zero. An 8-bit one has a scale for each row.
func.func @load_state(%state: !pool, %scales: !scales, %slot: i64, %wanted: i1) -> f32 {
  %limit:3 = ssm.limits %state : !pool
  %small = arith.constant 1024.0 : f32
  %is_byte = arith.cmpf olt, %limit#0, %small : f32
  %is_scaled = ssm.present %scales : !scales
  %agree = arith.cmpi eq, %is_byte, %is_scaled : i1
  ssm.require %agree, "an i8 or e4m3 state needs state_scale, and no other takes it"
  %stored = ssm.load %state : !pool[slot = %slot] if %wanted
  %one = arith.constant 1.0 : f32
  %scale = ssm.load %scales : !scales[slot = %slot] if %wanted else %one
  %result = arith.mulf %stored, %scale : f32
  return %result : f32
}

// Puts S there if `wanted`. With a seed, it is rounded at random.
func.func @store_state(%S: f32, %state: !pool, %scales: !scales, %seed: !seed,
                       %slot: i64, %wanted: i1) {
  %largest, %epsilon, %smallest = ssm.limits %state : !pool
  %size = math.absf %S : f32
  %peak = ssm.reduce max %size over [n]
  %ratio = arith.divf %peak, %largest : f32
  %least = arith.constant 0x00800000 : f32  // 2^-126, whose reciprocal is finite
  %normal = arith.maximumf %ratio, %least : f32
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %is_empty = arith.cmpf oeq, %peak, %zero : f32
  %scale = arith.select %is_empty, %one, %normal : f32
  %inverse = arith.divf %one, %scale : f32
  %shrunk = arith.mulf %S, %inverse : f32
  %is_scaled = ssm.present %scales : !scales
  %exact = arith.select %is_scaled, %shrunk, %S : f32

  %c0 = arith.constant 0 : i64
  %key = ssm.load %seed : !seed[seeds = %c0]
  %chance = ssm.call @state_noise[h, p, n](%key, %slot) : (i64, i64) -> f32
  %rounded = ssm.call @round_randomly[](%exact, %chance, %epsilon, %smallest)
      : (f32, f32, f32, f32) -> f32
  %is_random = ssm.present %seed : !seed
  %result = arith.select %is_random, %rounded, %exact : f32
  ssm.store %result, %state : !pool[slot = %slot] if %wanted
  ssm.store %scale, %scales : !scales[slot = %slot] if %wanted
  return
}

// The slot that a decoding row starts from, and whether it is live: the entry of
// its last accepted token, or its first entry, or else its own number.
func.func @find_source(%slots: !drafts, %accepted: !per_sequence, %pad_slot: i64) -> (i64, i1) {
  %c0 = arith.constant 0 : i64
  %none = arith.constant -1 : i64
  %count = ssm.load %accepted : !per_sequence
  %before = arith.addi %count, %none : i64
  %entry = arith.maxsi %before, %c0 : i64
  %listed = ssm.load %slots : !drafts[drafts = %entry] else %none
  %has_slots = ssm.present %slots : !drafts
  %row = ssm.index seq
  %slot = arith.select %has_slots, %listed, %row : i64
  %live = ssm.call @is_live[slot](%slot, %has_slots, %pad_slot) : (i64, i1, i64) -> i1
  return %slot, %live : i64, i1
}

// The same for where its state goes: that entry of `dst_slots`, or else of `slots`.
func.func @find_target(%slots: !drafts, %dst_slots: !dst_drafts, %entry: i64, %pad_slot: i64)
    -> (i64, i1) {
  %none = arith.constant -1 : i64
  %listed = ssm.load %slots : !drafts[drafts = %entry] else %none
  %moved = ssm.load %dst_slots : !dst_drafts[dst_drafts = %entry] else %none
  %has_slots = ssm.present %slots : !drafts
  %moves = ssm.present %dst_slots : !dst_drafts
  %row = ssm.index seq
  %own = arith.select %has_slots, %listed, %row : i64
  %slot = arith.select %moves, %moved, %own : i64
  %is_listed = arith.ori %has_slots, %moves : i1
  %live = ssm.call @is_live[slot](%slot, %is_listed, %pad_slot) : (i64, i1, i64) -> i1
  return %slot, %live : i64, i1
}

// A prefilled sequence's slot, whether that is live, and whether to start from it.
func.func @find_slot(%slots: !per_sequence, %has_initial: !per_sequence, %pad_slot: i64)
    -> (i64, i1, i1) {
  %row = ssm.index seq
  %slot = ssm.load %slots : !per_sequence else %row
  %has_slots = ssm.present %slots : !per_sequence
  %live = ssm.call @is_live[slot](%slot, %has_slots, %pad_slot) : (i64, i1, i64) -> i1
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %flag = ssm.load %has_initial : !per_sequence else %c1
  %continues = arith.cmpi ne, %flag, %c0 : i64
  %reads = arith.andi %live, %continues : i1
  return %slot, %live, %reads : i64, i1, i1
}

// States are wanted after `offset` steps, if that is positive, and after each
// further `interval`, if that is not 0. For the chunk i that begins at `start`:
// whether one falls in it, which one, and whether each step comes before it.
ssm.func @find_cut[i](%start: i64, %offset: i64, %interval: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %repeats = arith.cmpi sgt, %interval, %c0 : i64
  %period = arith.maxsi %interval, %c1 : i64
  %ahead = arith.subi %offset, %start : i64
  %behind = arith.subi %period, %ahead : i64
  %late = arith.maxsi %behind, %c0 : i64
  %passed = arith.divsi %late, %period : i64
  %number = arith.select %repeats, %passed, %c0 : i64
  %skipped = arith.muli %number, %period : i64
  %count = arith.addi %ahead, %skipped : i64
  %last = arith.subi %count, %c1 : i64
  %length = ssm.extent i
  %is_inside = arith.cmpi ult, %last, %length : i64
  %is_asked = arith.cmpi sgt, %offset, %c0 : i64
  %is_here = arith.andi %is_inside, %is_asked : i1
  %end = arith.select %is_here, %count, %length : i64
  %step = ssm.index i
  %is_early = arith.cmpi slt, %step, %end : i64
  ssm.yield %is_here, %number, %is_early : i1, i64, i1
}

// `write_chunk` in two parts: the state after the steps that are early, and
// after the others too. The second takes the place of the first in registers.
// With a decay for each key, swap k and v.
ssm.func @write_in_parts[i](%k: f32, %v: f32, %log_decay: f32, %S: f32, %is_early: i1) {
  %zero = arith.constant 0.0 : f32
  %early_v = arith.select %is_early, %v, %zero : f32
  %early_log = arith.select %is_early, %log_decay, %zero : f32
  %late_v = arith.select %is_early, %zero, %v : f32
  %late_log = arith.select %is_early, %zero, %log_decay : f32
  %cut = ssm.call @write_chunk[i](%k, %early_v, %early_log, %S) : (f32, f32, f32, f32) -> f32
  %next = ssm.call @write_chunk[i](%k, %late_v, %late_log, %cut) : (f32, f32, f32, f32) -> f32
  ssm.yield %cut, %next : f32, f32
}

// Refuses snapshots that are asked for in part, or so often that two could fall in one chunk.
// Gives the offset, or 0 if it is not `aligned` as it should be, and whether it may cut a chunk.
ssm.func @check_snapshots[](%has_slots: i1, %has_offsets: i1, %offset: i64, %interval: i64,
                            %aligned: i1) {
  %paired = arith.cmpi eq, %has_slots, %has_offsets : i1
  ssm.require %paired, "snapshot_slots and snapshot_offsets come together"
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %is_once = arith.cmpi eq, %interval, %c0 : i64
  %is_sparse = arith.cmpi sge, %interval, %c64 : i64
  %is_valid = arith.ori %is_once, %is_sparse : i1
  ssm.require %is_valid, "snapshot_interval must be 0 or at least 64"

  %c63 = arith.constant 63 : i64
  %both = arith.ori %offset, %interval : i64
  %excess = arith.andi %both, %c63 : i64
  %is_off_grid = arith.cmpi ne, %excess, %c0 : i64
  %is_dropped = arith.andi %aligned, %is_off_grid : i1
  %kept = arith.select %is_dropped, %c0, %offset : i64
  %false = arith.constant false
  %cuts = arith.select %aligned, %false, %has_offsets : i1
  ssm.yield %kept, %cuts : i64, i1
}

// Stores snapshot `number` of a sequence: in `snapshots` if that is given, else in the pool.
func.func @store_snapshot(%S: f32, %state: !pool, %scales: !scales, %seed: !seed,
                          %snapshots: !snapshots, %slots: !per_sequence, %number: i64,
                          %pad_slot: i64, %wanted: i1) {
  %c0 = arith.constant 0 : i64
  %first = ssm.load %slots : !per_sequence
  %target = arith.addi %first, %number : i64
  %is_listed = arith.cmpi sge, %first, %c0 : i64
  %is_asked = arith.andi %wanted, %is_listed : i1
  ssm.store %S, %snapshots : !snapshots[snapshot = %target] if %is_asked
  %true = arith.constant true
  %is_apart = ssm.present %snapshots : !snapshots
  %is_pooled = arith.xori %is_apart, %true : i1
  %is_real = arith.cmpi ne, %first, %pad_slot : i64
  %has_place = arith.andi %is_pooled, %is_real : i1
  %stores = arith.andi %is_asked, %has_place : i1
  func.call @store_state(%S, %state, %scales, %seed, %target, %stores)
      : (f32, !pool, !scales, !seed, i64, i1) -> ()
  return
}

// The delta rule's log decays, from raw gates if there is a `log_rate`: that of
// a head, and its sum with that of each key.
func.func @load_gates(%of_head: !head_gates, %of_key: !key_gates, %log_rate: !per_head,
                      %head_bias: !per_head, %key_bias: !per_key) -> (f32, f32) {
  %is_raw = ssm.present %log_rate : !per_head
  %has_head = ssm.present %of_head : !head_gates
  %has_key = ssm.present %of_key : !key_gates
  %rate = ssm.load %log_rate : !per_head
  %head_raw = ssm.load %of_head : !head_gates
  %head_shift = ssm.load %head_bias : !per_head
  %key_raw = ssm.load %of_key : !key_gates
  %key_shift = ssm.load %key_bias : !per_key
  %head_gate = ssm.call @log_gate_if[](%is_raw, %head_raw, %head_shift, %rate)
      : (i1, f32, f32, f32) -> f32
  %key = ssm.call @log_gate_if[](%is_raw, %key_raw, %key_shift, %rate) : (i1, f32, f32, f32) -> f32
  %head = arith.select %has_head, %head_gate, %head_raw : f32
  %with_head = func.call @add_if(%has_head, %key, %head) : (i1, f32, f32) -> f32
  %both = arith.select %has_key, %with_head, %head : f32
  return %head, %both : f32, f32
}

// One step of the delta rule.
ssm.func @delta_step[n](%k: f32, %v: f32, %beta: f32, %decay: f32, %S: f32) {
  %kept = arith.mulf %decay, %S : f32
  %products = arith.mulf %kept, %k : f32
  %known = ssm.reduce add %products over [n]
  %error = arith.subf %v, %known : f32
  %written = arith.mulf %error, %beta : f32
  %next = math.fma %written, %k, %kept : f32
  ssm.yield %next : f32
}

// Mamba's output from what C reads: plus D * x, and times silu(z), where those are given.
ssm.func @skip_and_gate[](%read: f32, %x: f32, %has_D: i1, %D: f32, %has_z: i1, %z: f32) {
  %skip = arith.mulf %D, %x : f32
  %sum = func.call @add_if(%has_D, %read, %skip) : (i1, f32, f32) -> f32
  %y = func.call @gate_if(%has_z, %sum, %z) : (i1, f32, f32) -> f32
  ssm.yield %y : f32
}
