// ssd for a serving engine: each sequence starts from its slot of a pool and ends
// there, and can leave snapshots of its state on the way.

!pool = !ssm.buffer<f32, [slot, h, p, n]>
!scales = !ssm.buffer<f32, [slot, h, p]>
!snapshots = !ssm.buffer<f32, [snapshot, h, p, n]>
!seed = !ssm.buffer<i64, [seeds]>
!per_sequence = !ssm.buffer<i64, [seq]>

func.func private @add_if(i1, f32, f32) -> f32
func.func private @softplus_if(i1, f32) -> f32
func.func private @load_state(!pool, !scales, i64, i1) -> f32
func.func private @store_state(f32, !pool, !scales, !seed, i64, i1)
func.func private @find_slot(!per_sequence, !per_sequence, i64) -> (i64, i1, i1)
func.func private @store_snapshot(
    f32, !pool, !scales, !seed, !snapshots, !per_sequence, i64, i64, i1)

ssm.kernel @ssd_prefill(
    inout %state[slot, h, p, n], in %x[b, t, h, p], in %dt[b, t, h], in %A[h],
    in %B[b, t, g, n], in %C[b, t, g, n],
    in optional %D[h, p], in optional %z[b, t, h, p], in optional %dt_bias[h],
    in optional %slots[seq] : int, in optional %cu_seqlens[bounds] : int,
    in optional %has_initial[seq] : int,
    in optional %snapshot_slots[seq] : int, in optional %snapshot_offsets[seq] : int,
    inout optional %snapshots[snapshot, h, p, n],
    inout optional %state_scale[slot, h, p], in optional %seed[seeds] : int,
    out %y[b, t, h, p] like %x,
    option %dt_softplus : i1 = false,
    scalar %dt_min : f32 = 0xFF800000,    // minus infinity
    scalar %dt_max : f32 = 0x7F800000,    // infinity
    scalar %pad_slot : i64 = -1, option %snapshot_interval : i64 = 0,
    option %snapshot_aligned : i1 = false) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.factor h = g x j
  ssm.sequences seq in [b, t] at %cu_seqlens

  %snaps = ssm.present %snapshot_offsets
  %has_places = ssm.present %snapshot_slots
  %given_offset = ssm.load %snapshot_offsets
  %offset, %cuts = ssm.call @check_snapshots[](%has_places, %snaps, %given_offset,
                                               %snapshot_interval, %snapshot_aligned)
      : (i1, i1, i64, i64, i1) -> (i64, i1)
  %own, %live, %reads = func.call @find_slot(%slots, %has_initial, %pad_slot)
      : (!per_sequence, !per_sequence, i64) -> (i64, i1, i1)
  %start = func.call @load_state(%state, %state_scale, %own, %reads)
      : (!pool, !scales, i64, i1) -> f32

  %dt_t = ssm.load %dt
  %bias = ssm.load %dt_bias
  %has_bias = ssm.present %dt_bias
  %biased = func.call @add_if(%has_bias, %dt_t, %bias) : (i1, f32, f32) -> f32
  %soft = func.call @softplus_if(%dt_softplus, %biased) : (i1, f32) -> f32
  %floored = arith.maximumf %soft, %dt_min : f32
  %step = arith.minimumf %floored, %dt_max : f32
  %rate = ssm.load %A
  %log_decay = arith.mulf %step, %rate : f32
  %x_t = ssm.load %x
  %B_t = ssm.load %B
  %C_t = ssm.load %C
  %plain:2 = ssm.mimo_chunk along t keys [n] values [p] ranks []
      (%C_t, %B_t, %x_t) log_decay(%log_decay) weight(%step) self_weight(%step)
      init(%start) like %x

  // Only a carry shows the states between its chunks.
  %may_snap = arith.andi %snaps, %live : i1
  %shown:2 = ssm.carry along t chunk max 64 as i at %first
      inputs(%q = %C_t : f32, %k = %B_t : f32, %x_i = %x_t : f32, %step_i = %step : f32,
             %log_i = %log_decay : f32) states(%S = %start : f32) {
    ssm.axis u like i
    %v = arith.mulf %x_i, %step_i : f32
    %o = ssm.call @read_chunk[i, u, n](%q, %k, %v, %log_i, %S)
        : (f32, f32, f32, f32, f32) -> f32 like %x wide
    %whole = ssm.call @write_chunk[i](%k, %v, %log_i, %S) : (f32, f32, f32, f32) -> f32 like %x wide
    %is_here, %number, %is_early = ssm.call @find_cut[i](%first, %offset, %snapshot_interval)
        : (i64, i64, i64) -> (i1, i64, i1)
    %part, %rest = ssm.call @write_in_parts[i](%k, %v, %log_i, %S, %is_early)
        : (f32, f32, f32, f32, i1) -> (f32, f32) like %x wide
    %cut = arith.select %snapshot_aligned, %whole, %part : f32
    %next = arith.select %cuts, %rest, %whole : f32
    %wanted = arith.andi %may_snap, %is_here : i1
    func.call @store_snapshot(%cut, %state, %state_scale, %seed, %snapshots, %snapshot_slots,
                              %number, %pad_slot, %wanted)
        : (f32, !pool, !scales, !seed, !snapshots, !per_sequence, i64, i64, i1) -> ()
    ssm.yield %o, %next : f32, f32
  }
  %readout = arith.select %snaps, %shown#0, %plain#0 : f32
  %last = arith.select %snaps, %shown#1, %plain#1 : f32
  func.call @store_state(%last, %state, %state_scale, %seed, %own, %live)
      : (f32, !pool, !scales, !seed, i64, i1) -> ()

  %gain = ssm.load %D
  %has_skip = ssm.present %D
  %z_t = ssm.load %z
  %has_gate = ssm.present %z
  %y_t = ssm.call @skip_and_gate[](%readout, %x_t, %has_skip, %gain, %has_gate, %z_t)
      : (f32, f32, i1, f32, i1, f32) -> f32
  ssm.store %y_t, %y
}
