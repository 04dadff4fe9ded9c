// A replay with chunks of 1 feeds a carry with longer ones.
// call: {"arch": "sm_89", "schedule": null, "backward": true}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [2, 2, 24, 1], "strides": [48, 24, 1, 1], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "float32", "shape": [24], "strides": [1], "offset": 0}
// call: {"name": "in8", "is_output": false, "dtype": "float32", "shape": [2, 24], "strides": [24, 1], "offset": 0}
// call: {"name": "in9", "is_output": false, "dtype": "float32", "shape": [2, 24], "strides": [24, 1], "offset": 0}
// call: {"name": "in10", "is_output": false, "dtype": "float32", "shape": [2, 1], "strides": [1, 1], "offset": 0}
// call: {"name": "in11", "is_output": false, "dtype": "float32", "shape": [2], "strides": [1], "offset": 0}
// call: {"name": "in12", "is_output": false, "dtype": "float32", "shape": [24, 1], "strides": [1, 1], "offset": 0}
// call: {"name": "in13", "is_output": false, "dtype": "float32", "shape": [2, 2, 24, 1], "strides": [48, 24, 1, 1], "offset": 0}
// call: {"name": "in14", "is_output": false, "dtype": "float32", "shape": [2], "strides": [1], "offset": 0}
// call: {"name": "out20", "is_output": true, "dtype": "float32", "shape": [2, 2, 1], "strides": [2, 1, 1], "offset": 0}
ssm.kernel @random(
    in %in0[t, half, n, p],
    in %in1[n],
    in %in8[t, n],
    in %in9[t, n],
    in %in10[t, p],
    in %in11[t],
    in %in12[n, p],
    in %in13[t, half, n, p],
    in %in14[t],
    out %out20[t, half, p] : f32) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.axis half max 2
  %v1_out = ssm.load %in1
  %v9_out = ssm.load %in8
  %v10_out = ssm.load %in9
  %v11_out = ssm.load %in10
  %v12_out = ssm.load %in11
  %v13_true = arith.constant true
  %v13_key = ssm.call @l2_normalize_if[n](%v13_true, %v10_out) : (i1, f32) -> f32
  %v13_beta = ssm.call @sigmoid_if[](%v13_true, %v12_out) : (i1, f32) -> f32
  %v13_bounded = math.tanh %v9_out : f32
  %v13_square = arith.mulf %v13_bounded, %v13_bounded : f32
  %v13_rate = arith.constant -8.0 : f32
  %v13_log = arith.mulf %v13_square, %v13_rate : f32
  %v13_out, %v13_last = ssm.carry along t chunk max 16 as inner13 at %v13_start
      inputs(%v13_qi = %v9_out : f32, %v13_ki = %v13_key : f32, %v13_vi = %v11_out : f32, %v13_bi = %v13_beta : f32, %v13_gi = %v13_log : f32)
      states(%v13_S = %v1_out : f32) {
    %v13_o, %v13_next = ssm.call @keyed_delta_chunk[inner13, n](%v13_qi, %v13_ki, %v13_vi, %v13_bi, %v13_gi, %v13_S)
        : (f32, f32, f32, f32, f32, f32) -> (f32, f32) like %in0 wide
    ssm.yield %v13_o, %v13_next : f32, f32
  }
  %v14_out = ssm.load %in12
  %v15_out, %v15_last = ssm.carry along t chunk 1 as inner15 at %v15_start
      inputs(%v15_xi = %v13_out : f32) states(%v15_state = %v14_out : f32) {
    %v15_half = arith.constant 0.5 : f32
    %v15_sum = math.fma %v15_half, %v15_state, %v15_xi : f32
    %v15_next = math.tanh %v15_sum : f32
    ssm.yield %v15_sum, %v15_next : f32, f32
  }
  %v16_out = ssm.load %in13
  %v17_decay = math.tanh %v16_out : f32
  %v17_out, %v17_products, %v17_last, %v17_product = ssm.scan along t reverse (%v15_out, %v17_decay)
      identity(0.0 : f32, 1.0 : f32) {
  ^bb0(%v17_x0: f32, %v17_a0: f32, %v17_x1: f32, %v17_a1: f32):
    %v17_sum = math.fma %v17_a1, %v17_x0, %v17_x1 : f32
    %v17_a = arith.mulf %v17_a0, %v17_a1 : f32
    ssm.yield %v17_sum, %v17_a : f32, f32
  }
  %v18_out = ssm.load %in14
  %v19_out, %v19_last = ssm.scan along n reverse (%v17_out) init(%v18_out) identity(0.0 : f32) {
  ^bb0(%v19_earlier: f32, %v19_later: f32):
    %v19_both = arith.addf %v19_earlier, %v19_later : f32
    ssm.yield %v19_both : f32
  }
  ssm.store %v19_last, %out20
}
