// state_update for a serving engine: packed tokens, a slot for each draft token,
// and a pool that may be narrow.

!pool = !ssm.buffer<f32, [slot, h, p, n]>
!scales = !ssm.buffer<f32, [slot, h, p]>
!seed = !ssm.buffer<i64, [seeds]>
!drafts = !ssm.buffer<i64, [seq, drafts]>
!dst_drafts = !ssm.buffer<i64, [seq, dst_drafts]>
!per_sequence = !ssm.buffer<i64, [seq]>

func.func private @add_if(i1, f32, f32) -> f32
func.func private @softplus_if(i1, f32) -> f32
func.func private @load_state(!pool, !scales, i64, i1) -> f32
func.func private @store_state(f32, !pool, !scales, !seed, i64, i1)
func.func private @find_source(!drafts, !per_sequence, i64) -> (i64, i1)
func.func private @find_target(!drafts, !dst_drafts, i64, i64) -> (i64, i1)

ssm.kernel @ssd_decode(
    inout %state[slot, h, p, n], in %x[b, t, h, p], in %dt[b, t, h, p],
    in %A[h, p, n], in %B[b, t, g, n], in %C[b, t, g, n],
    in optional %D[h, p], in optional %z[b, t, h, p], in optional %dt_bias[h, p],
    in optional %slots[seq, drafts] : int, in optional %cu_seqlens[bounds] : int,
    in optional %accepted[seq] : int, in optional %dst_slots[seq, dst_drafts] : int,
    inout optional %state_scale[slot, h, p], in optional %seed[seeds] : int,
    out %y[b, t, h, p] like %x,
    option %dt_softplus : i1 = false, scalar %pad_slot : i64 = -1) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.factor h = g x j
  ssm.sequences seq in [b, t] at %cu_seqlens

  %own, %live = func.call @find_source(%slots, %accepted, %pad_slot)
      : (!drafts, !per_sequence, i64) -> (i64, i1)
  %start = func.call @load_state(%state, %state_scale, %own, %live)
      : (!pool, !scales, i64, i1) -> f32
  %speculates = ssm.present %accepted
  %keeps_each = arith.andi %speculates, %live : i1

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
  %states, %last = ssm.carry along t chunk 1 as token at %now
      inputs(%a = %decay : f32, %u = %input : f32) states(%S = %start : f32) {
    %next = math.fma %a, %S, %u : f32
    %place, %has_place = func.call @find_target(%slots, %dst_slots, %now, %pad_slot)
        : (!drafts, !dst_drafts, i64, i64) -> (i64, i1)
    %keeps = arith.andi %keeps_each, %has_place : i1
    func.call @store_state(%next, %state, %state_scale, %seed, %place, %keeps)
        : (f32, !pool, !scales, !seed, i64, i1) -> ()
    ssm.yield %next, %next : f32, f32
  }
  %c0 = arith.constant 0 : i64
  %target, %has_target = func.call @find_target(%slots, %dst_slots, %c0, %pad_slot)
      : (!drafts, !dst_drafts, i64, i64) -> (i64, i1)
  %length = ssm.extent t
  %has_tokens = arith.cmpi sgt, %length, %c0 : i64
  %has_both = arith.andi %live, %has_target : i1
  %moves = arith.andi %has_both, %has_tokens : i1
  %false = arith.constant false
  %keeps_last = arith.select %speculates, %false, %moves : i1
  func.call @store_state(%last, %state, %state_scale, %seed, %target, %keeps_last)
      : (f32, !pool, !scales, !seed, i64, i1) -> ()

  %C_t = ssm.load %C
  %terms = arith.mulf %states, %C_t : f32
  %readout = ssm.reduce add %terms over [n]
  %gain = ssm.load %D
  %has_skip = ssm.present %D
  %z_t = ssm.load %z
  %has_gate = ssm.present %z
  %y_t = ssm.call @skip_and_gate[](%readout, %x_t, %has_skip, %gain, %has_gate, %z_t)
      : (f32, f32, i1, f32, i1, f32) -> f32
  ssm.store %y_t, %y
}
