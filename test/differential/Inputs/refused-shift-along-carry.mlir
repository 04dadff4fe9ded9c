// A launch that is split off walks the static axis of the shifted load.
// call: {"arch": "sm_90a", "schedule": null, "backward": false}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [1, 100, 24, 1], "strides": [100, 1, 100, 2400], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "float32", "shape": [1, 100, 24], "strides": [2400, 24, 1], "offset": 0}
// call: {"name": "in2", "is_output": false, "dtype": "float32", "shape": [100, 24], "strides": [24, 1], "offset": 0}
// call: {"name": "in3", "is_output": false, "dtype": "float32", "shape": [1, 100, 1], "strides": [100, 1, 1], "offset": 0}
// call: {"name": "in4", "is_output": false, "dtype": "float32", "shape": [1, 24], "strides": [1, 1], "offset": 0}
// call: {"name": "in5", "is_output": false, "dtype": "float32", "shape": [1], "strides": [0], "offset": 0}
// call: {"name": "in6", "is_output": false, "dtype": "float32", "shape": [1, 100, 24], "strides": [2400, 24, 1], "offset": 0}
// call: {"name": "in7", "is_output": false, "dtype": "float32", "shape": [1, 100, 1], "strides": [400, 4, 1], "offset": 1}
// call: {"name": "in8", "is_output": false, "dtype": "float32", "shape": [1], "strides": [1], "offset": 0}
// call: {"name": "in9", "is_output": false, "dtype": "float32", "shape": [1, 100], "strides": [108, 1], "offset": 1}
// call: {"name": "in10", "is_output": false, "dtype": "int64", "shape": [1, 100, 24, 1], "strides": [100, 1, 0, 1], "offset": 0}
// call: {"name": "in11", "is_output": false, "dtype": "float32", "shape": [100, 1], "strides": [1, 1], "offset": 0}
// call: {"name": "state", "is_output": false, "dtype": "float32", "shape": [1, 100, 24, 1], "strides": [2400, 24, 1, 1], "offset": 0}
ssm.kernel @random(
    in %in0[b, t, n, p],
    in %in1[b, t, n],
    in %in2[t, n],
    in %in3[b, t, p],
    in %in4[b, n],
    in %in5[b],
    in %in6[b, t, n],
    in %in7[b, t, p],
    in %in8[b],
    in %in9[b, t],
    in %in10[b, t, n, p] : int,
    in %in11[t, p],
    inout %state[b, t, n, p]) {
  ssm.axis n max 256
  ssm.axis p max 256
  %v1_out = ssm.load %in1
  %v2_out = ssm.load %in2
  %v3_out = ssm.load %in3
  %v4_out = ssm.load %in4
  %v5_out = ssm.load %in5
  %v6_true = arith.constant true
  %v6_key = ssm.call @l2_normalize_if[n](%v6_true, %v2_out) : (i1, f32) -> f32
  %v6_beta = ssm.call @sigmoid_if[](%v6_true, %v5_out) : (i1, f32) -> f32
  %v6_bounded = math.tanh %v4_out : f32
  %v6_square = arith.mulf %v6_bounded, %v6_bounded : f32
  %v6_rate = arith.constant -0.05 : f32
  %v6_log = arith.mulf %v6_square, %v6_rate : f32
  %v6_out, %v6_last = ssm.carry along t chunk max 16 as inner6 at %v6_start
      inputs(%v6_qi = %v1_out : f32, %v6_ki = %v6_key : f32, %v6_vi = %v3_out : f32, %v6_bi = %v6_beta : f32, %v6_gi = %v6_log : f32)
      states(%v6_S = %v5_out : f32) {
    ssm.axis inner6_twin like inner6
    %v6_o, %v6_next = ssm.call @attention_chunk[inner6, inner6_twin, n](%v6_qi, %v6_ki, %v6_vi, %v6_gi, %v6_S)
        : (f32, f32, f32, f32, f32) -> (f32, f32) like %in0
    ssm.yield %v6_o, %v6_next : f32, f32
  }
  %v7_out = ssm.load %in6
  %v8_out = ssm.load %in7
  %v9_out = ssm.load %in8
  %v10_out = ssm.load %in9
  %v11_square = arith.mulf %v9_out, %v9_out : f32
  %v11_rate = arith.constant -0.1 : f32
  %v11_log = arith.mulf %v11_square, %v11_rate : f32
  %v11_out, %v11_last = ssm.mimo_chunk along t keys [n] values [p] ranks [] (%v4_out, %v7_out, %v8_out)
      log_decay(%v11_log) weight(%v10_out) self_weight(%v5_out) init(%v6_last) like %in0
  %v12_at = ssm.load %in10
  %v12_out = ssm.load %in11[p = %v12_at] else %v11_out
  %v13_out, %v13_last = ssm.carry along n chunk 16 as inner13 at %v13_start
      inputs(%v13_xi = %v12_out : f32) states(%v13_state = %v10_out : f32) {
    %v13_half = arith.constant 0.5 : f32
    %v13_shifted = arith.addf %v13_xi, %v13_state : f32
    %v13_sum = ssm.reduce add %v13_xi over [inner13]
    %v13_next = math.fma %v13_half, %v13_state, %v13_sum : f32
    ssm.yield %v13_shifted, %v13_next : f32, f32
  }
  %v14_here = ssm.index n
  %v14_by = arith.constant -6 : i64
  %v14_at = arith.addi %v14_here, %v14_by : i64
  %v14_old = ssm.load %state[n = %v14_at]
  %v14_new = arith.addf %v14_old, %v13_out : f32
  ssm.store %v14_new, %state
}
