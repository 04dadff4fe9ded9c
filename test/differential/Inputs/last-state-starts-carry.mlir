// The last state of one split walk is the first of another.
// call: {"arch": "sm_86", "schedule": null, "backward": true}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [1, 1], "strides": [1, 1], "offset": 0}
// call: {"name": "in2", "is_output": false, "dtype": "float32", "shape": [1, 1, 1], "strides": [1, 1, 1], "offset": 0}
// call: {"name": "in8", "is_output": false, "dtype": "float32", "shape": [1, 1, 1], "strides": [1, 1, 1], "offset": 0}
// call: {"name": "in9", "is_output": false, "dtype": "float32", "shape": [1, 1, 1], "strides": [1, 1, 1], "offset": 0}
// call: {"name": "in10", "is_output": false, "dtype": "float32", "shape": [1, 1, 1], "strides": [1, 1, 1], "offset": 0}
// call: {"name": "in11", "is_output": false, "dtype": "float32", "shape": [1, 1, 1], "strides": [1, 1, 1], "offset": 0}
// call: {"name": "out12", "is_output": true, "dtype": "float32", "shape": [1, 1, 1], "strides": [1, 1, 1], "offset": 0}
// call: {"name": "in_v2_out", "is_output": false, "dtype": "float32", "shape": [1, 1, 1], "strides": [1, 1, 1], "offset": 0}
ssm.kernel @random(
    in %in0[t, p],
    in %in2[t, h, n],
    in %in8[t, h, n],
    in %in9[t, h, n],
    in %in10[t, g, p],
    in %in11[t, g, j],
    out %out12[t, h, p] : f32,
    in %in_v2_out[t, g, p]) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.factor h = g x j
  %v2_out = ssm.load %in_v2_out
  %v3_out, %v3_last = ssm.scan along t (%v2_out) identity(0.0 : f32) {
  ^bb0(%v3_earlier: f32, %v3_later: f32):
    %v3_both = arith.addf %v3_earlier, %v3_later : f32
    ssm.yield %v3_both : f32
  }
  %v5_out = ssm.load %in2
  %v11_out = ssm.load %in8
  %v12_out = ssm.load %in9
  %v13_out = ssm.load %in10
  %v14_out = ssm.load %in11
  %v15_true = arith.constant true
  %v15_key = ssm.call @l2_normalize_if[n](%v15_true, %v12_out) : (i1, f32) -> f32
  %v15_beta = ssm.call @sigmoid_if[](%v15_true, %v14_out) : (i1, f32) -> f32
  %v15_bounded = math.tanh %v5_out : f32
  %v15_square = arith.mulf %v15_bounded, %v15_bounded : f32
  %v15_rate = arith.constant -0.05 : f32
  %v15_log = arith.mulf %v15_square, %v15_rate : f32
  %v15_out, %v15_last = ssm.carry along t chunk max 16 as inner15 at %v15_start
      inputs(%v15_qi = %v11_out : f32, %v15_ki = %v15_key : f32, %v15_vi = %v13_out : f32, %v15_bi = %v15_beta : f32, %v15_gi = %v15_log : f32)
      states(%v15_S = %v3_last : f32) {
    %v15_read = arith.negf %v15_ki : f32
    %v15_write = arith.mulf %v15_ki, %v15_bi : f32
    %v15_o, %v15_next = ssm.call @low_rank_chunk[inner15, n](%v15_qi, %v15_ki, %v15_vi, %v15_gi, %v15_read, %v15_write, %v15_S)
        : (f32, f32, f32, f32, f32, f32, f32) -> (f32, f32) like %in0 wide
    ssm.yield %v15_o, %v15_next : f32, f32
  }
  ssm.store %v15_out, %out12
}
