// One carry walks n, and the steps of another sum over it.
// call: {"arch": "sm_120", "schedule": null, "backward": true}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [1, 1, 1], "strides": [1, 1, 1], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "float32", "shape": [1, 1], "strides": [1, 1], "offset": 0}
// call: {"name": "in8", "is_output": false, "dtype": "float32", "shape": [1, 1, 1, 1], "strides": [1, 1, 1, 1], "offset": 0}
// call: {"name": "in9", "is_output": false, "dtype": "float32", "shape": [1, 1, 1], "strides": [1, 1, 1], "offset": 0}
// call: {"name": "in10", "is_output": false, "dtype": "float32", "shape": [1, 1, 1, 1], "strides": [1, 1, 1, 1], "offset": 0}
// call: {"name": "in11", "is_output": false, "dtype": "float32", "shape": [1, 1], "strides": [1, 1], "offset": 0}
// call: {"name": "out12", "is_output": true, "dtype": "float32", "shape": [1, 1, 1], "strides": [1, 1, 1], "offset": 0}
ssm.kernel @random(
    in %in0[t, g, n],
    in %in1[t, j],
    in %in8[t, g, j, n],
    in %in9[t, j, n],
    in %in10[t, g, j, p],
    in %in11[h, n],
    out %out12[t, h, p] : f32) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.factor h = g x j
  %v0_out = ssm.load %in0
  %v1_out = ssm.load %in1
  %v2_out, %v2_last = ssm.carry along n chunk 16 as inner2 at %v2_start
      inputs(%v2_xi = %v0_out : f32) states(%v2_state = %v1_out : f32) {
    %v2_half = arith.constant 0.5 : f32
    %v2_shifted = arith.addf %v2_xi, %v2_state : f32
    %v2_sum = ssm.reduce add %v2_xi over [inner2]
    %v2_next = math.fma %v2_half, %v2_state, %v2_sum : f32
    ssm.yield %v2_shifted, %v2_next : f32, f32
  }
  %v11_out = ssm.load %in8
  %v12_out = ssm.load %in9
  %v13_out = ssm.load %in10
  %v14_out = ssm.load %in11
  %v15_true = arith.constant true
  %v15_key = ssm.call @l2_normalize_if[n](%v15_true, %v12_out) : (i1, f32) -> f32
  %v15_beta = ssm.call @sigmoid_if[](%v15_true, %v2_last) : (i1, f32) -> f32
  %v15_bounded = math.tanh %v0_out : f32
  %v15_square = arith.mulf %v15_bounded, %v15_bounded : f32
  %v15_rate = arith.constant -8.0 : f32
  %v15_log = arith.mulf %v15_square, %v15_rate : f32
  %v15_out, %v15_last = ssm.carry along t chunk 1 as inner15 at %v15_start
      inputs(%v15_qi = %v11_out : f32, %v15_ki = %v15_key : f32, %v15_vi = %v13_out : f32, %v15_bi = %v15_beta : f32, %v15_gi = %v15_log : f32)
      states(%v15_S = %v14_out : f32) {
    %v15_a = math.exp %v15_gi : f32
    %v15_kept = arith.mulf %v15_a, %v15_S : f32
    %v15_products = arith.mulf %v15_kept, %v15_ki : f32
    %v15_known = ssm.reduce add %v15_products over [n]
    %v15_error = arith.subf %v15_vi, %v15_known : f32
    %v15_written = arith.mulf %v15_error, %v15_bi : f32
    %v15_next = math.fma %v15_written, %v15_ki, %v15_kept : f32
    %v15_terms = arith.mulf %v15_next, %v15_qi : f32
    %v15_o = ssm.reduce add %v15_terms over [n]
    ssm.yield %v15_o, %v15_next : f32, f32
  }
  ssm.store %v15_out, %out12
}
