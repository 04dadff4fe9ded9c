// delta_rule for a serving engine, with the pool and the snapshots of ssd_prefill.

!pool = !ssm.buffer<f32, [slot, h, p, n]>
!scales = !ssm.buffer<f32, [slot, h, p]>
!snapshots = !ssm.buffer<f32, [snapshot, h, p, n]>
!seed = !ssm.buffer<i64, [seeds]>
!per_sequence = !ssm.buffer<i64, [seq]>
!head_gates = !ssm.buffer<f32, [b, t, h]>
!key_gates = !ssm.buffer<f32, [b, t, h, n]>
!per_head = !ssm.buffer<f32, [h]>
!per_key = !ssm.buffer<f32, [h, n]>

func.func private @load_state(!pool, !scales, i64, i1) -> f32
func.func private @store_state(f32, !pool, !scales, !seed, i64, i1)
func.func private @find_slot(!per_sequence, !per_sequence, i64) -> (i64, i1, i1)
func.func private @store_snapshot(
    f32, !pool, !scales, !seed, !snapshots, !per_sequence, i64, i64, i1)
func.func private @load_gates(!head_gates, !key_gates, !per_head, !per_head, !per_key) -> (f32, f32)

ssm.kernel @delta_rule_prefill(
    inout %state[slot, h, p, n], in %q[b, t, g, n], in %k[b, t, g, n], in %v[b, t, h, p],
    in %beta[b, t, h], in optional %log_decay[b, t, h], in optional %key_log_decay[b, t, h, n],
    in optional %A_log[h], in optional %dt_bias[h], in optional %key_dt_bias[h, n],
    in optional %slots[seq] : int, in optional %cu_seqlens[bounds] : int,
    in optional %has_initial[seq] : int,
    in optional %snapshot_slots[seq] : int, in optional %snapshot_offsets[seq] : int,
    inout optional %snapshots[snapshot, h, p, n],
    inout optional %state_scale[slot, h, p], in optional %seed[seeds] : int,
    out %y[b, t, h, p] like %v,
    scalar %scale : f32 = 1.0, option %l2_norm : i1 = false, option %beta_sigmoid : i1 = false,
    option %beta_scale : f32 = 1.0, scalar %pad_slot : i64 = -1,
    option %snapshot_interval : i64 = 0, option %snapshot_aligned : i1 = false) {
  ssm.axis n max 256
  ssm.axis p max 1024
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

  %q_raw = ssm.load %q
  %k_raw = ssm.load %k
  %q_t = ssm.call @l2_normalize_if[n](%l2_norm, %q_raw) : (i1, f32) -> f32
  %k_t = ssm.call @l2_normalize_if[n](%l2_norm, %k_raw) : (i1, f32) -> f32
  %v_t = ssm.load %v
  %beta_raw = ssm.load %beta
  %beta_unit = ssm.call @sigmoid_if[](%beta_sigmoid, %beta_raw) : (i1, f32) -> f32
  %beta_t = arith.mulf %beta_unit, %beta_scale : f32
  %of_head, %both = func.call @load_gates(%log_decay, %key_log_decay, %A_log, %dt_bias,
                                          %key_dt_bias)
      : (!head_gates, !key_gates, !per_head, !per_head, !per_key) -> (f32, f32)

  %has_key = ssm.present %key_log_decay
  %may_snap = arith.andi %snaps, %live : i1
  %false = arith.constant false
  %plain_snaps = arith.select %has_key, %false, %may_snap : i1
  %keyed_snaps = arith.andi %has_key, %may_snap : i1
  %plain:2 = ssm.carry along t chunk max 64 as i at %first
      inputs(%q_i = %q_t : f32, %k_i = %k_t : f32, %v_i = %v_t : f32,
             %beta_i = %beta_t : f32, %g_i = %of_head : f32) states(%S = %start : f32) {
    ssm.axis u like i
    %written = ssm.call @delta_writes[i, u, n](%k_i, %v_i, %beta_i, %g_i, %S)
        : (f32, f32, f32, f32, f32) -> f32 like %v wide
    %o = ssm.call @read_chunk[i, u, n](%q_i, %k_i, %written, %g_i, %S)
        : (f32, f32, f32, f32, f32) -> f32 like %v wide
    %whole = ssm.call @write_chunk[i](%k_i, %written, %g_i, %S)
        : (f32, f32, f32, f32) -> f32 like %v wide
    %is_here, %number, %is_early = ssm.call @find_cut[i](%first, %offset, %snapshot_interval)
        : (i64, i64, i64) -> (i1, i64, i1)
    %part, %rest = ssm.call @write_in_parts[i](%k_i, %written, %g_i, %S, %is_early)
        : (f32, f32, f32, f32, i1) -> (f32, f32) like %v wide
    %cut = arith.select %snapshot_aligned, %whole, %part : f32
    %next = arith.select %cuts, %rest, %whole : f32
    %wanted = arith.andi %plain_snaps, %is_here : i1
    func.call @store_snapshot(%cut, %state, %state_scale, %seed, %snapshots, %snapshot_slots,
                              %number, %pad_slot, %wanted)
        : (f32, !pool, !scales, !seed, !snapshots, !per_sequence, i64, i64, i1) -> ()
    ssm.yield %o, %next : f32, f32
  }
  %keyed:2 = ssm.carry along t chunk max 16 as i at %first
      inputs(%q_i = %q_t : f32, %k_i = %k_t : f32, %v_i = %v_t : f32,
             %beta_i = %beta_t : f32, %g_i = %both : f32) states(%S = %start : f32) {
    ssm.axis w like i
    %written = ssm.call @keyed_delta_writes[i, w, n](%k_i, %v_i, %beta_i, %g_i, %S)
        : (f32, f32, f32, f32, f32) -> f32 like %v wide
    %o, %whole = ssm.call @attention_chunk[i, w, n](%q_i, %k_i, %written, %g_i, %S)
        : (f32, f32, f32, f32, f32) -> (f32, f32) like %v wide
    %is_here, %number, %is_early = ssm.call @find_cut[i](%first, %offset, %snapshot_interval)
        : (i64, i64, i64) -> (i1, i64, i1)
    %part, %rest = ssm.call @write_in_parts[i](%written, %k_i, %g_i, %S, %is_early)
        : (f32, f32, f32, f32, i1) -> (f32, f32) like %v wide
    %cut = arith.select %snapshot_aligned, %whole, %part : f32
    %next = arith.select %cuts, %rest, %whole : f32
    %wanted = arith.andi %keyed_snaps, %is_here : i1
    func.call @store_snapshot(%cut, %state, %state_scale, %seed, %snapshots, %snapshot_slots,
                              %number, %pad_slot, %wanted)
        : (f32, !pool, !scales, !seed, !snapshots, !per_sequence, i64, i64, i1) -> ()
    ssm.yield %o, %next : f32, f32
  }

  %read = arith.select %has_key, %keyed#0, %plain#0 : f32
  %last = arith.select %has_key, %keyed#1, %plain#1 : f32
  func.call @store_state(%last, %state, %state_scale, %seed, %own, %live)
      : (f32, !pool, !scales, !seed, i64, i1) -> ()
  %y_t = arith.mulf %read, %scale : f32
  ssm.store %y_t, %y
}
