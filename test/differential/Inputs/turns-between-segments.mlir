// A carry walks the axis from which the turns between segments take their angles.
// call: {"arch": "sm_90a", "schedule": null, "backward": false}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [1, 64, 1, 4, 5], "strides": [1280, 20, 20, 5, 1], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "float32", "shape": [1, 64, 4, 2, 1], "strides": [512, 8, 2, 1, 1], "offset": 0}
// call: {"name": "in2", "is_output": false, "dtype": "float32", "shape": [1, 64, 4, 1], "strides": [256, 4, 1, 1], "offset": 0}
// call: {"name": "in3", "is_output": false, "dtype": "float32", "shape": [1, 64, 4, 5], "strides": [1280, 20, 5, 1], "offset": 0}
// call: {"name": "in4", "is_output": false, "dtype": "float32", "shape": [1, 64], "strides": [64, 1], "offset": 0}
// call: {"name": "in5", "is_output": false, "dtype": "float32", "shape": [1, 64], "strides": [64, 1], "offset": 0}
// call: {"name": "in6", "is_output": false, "dtype": "float32", "shape": [1, 64], "strides": [64, 1], "offset": 0}
// call: {"name": "out8", "is_output": true, "dtype": "float32", "shape": [1, 64, 1, 4, 2, 5], "strides": [2560, 40, 40, 10, 5, 1], "offset": 0}
// call: {"name": "size_row", "is_output": false, "dtype": "int32", "shape": [1, 64], "strides": [64, 1], "offset": 0}
// call: {"name": "cu_seqlens", "is_output": false, "dtype": "int32", "shape": [4], "strides": [1], "offset": 0}
ssm.kernel @random(
    in %in0[b, t, m, r, p],
    in %in1[b, t, r, half, n],
    in %in2[b, t, r, n],
    in %in3[b, t, r, p],
    in %in4[b, t],
    in %in5[b, t],
    in %in6[b, t],
    out %out8[b, t, m, r, half, p] : f32,
    in %size_row[b, t] : int,
    in %cu_seqlens[bounds] : int) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.axis r max 8
  ssm.axis half max 2
  ssm.axis m max 256
  ssm.sequences seq in [b, t] at %cu_seqlens
  %v1_out = ssm.load %in1
  %v2_out = ssm.load %in2
  %v3_out = ssm.load %in3
  %v4_out = ssm.load %in4
  %v5_out = ssm.load %in5
  %v6_out = ssm.load %in6
  %v7_square = arith.mulf %v4_out, %v4_out : f32
  %v7_rate = arith.constant -0.1 : f32
  %v7_log = arith.mulf %v7_square, %v7_rate : f32
  %v7_out, %v7_last = ssm.mimo_chunk along t keys [half, n] values [p] ranks [r] (%v1_out, %v2_out, %v3_out)
      log_decay(%v7_log) weight(%v5_out) self_weight(%v6_out) turn(%v5_out over m) pairs(half, n) like %in0
  %v8_out = arith.negf %v7_out : f32
  %v10_out = arith.negf %v8_out : f32
  %v11_out, %v11_last = ssm.carry along m chunk 2 as inner11 at %v11_start
      inputs(%v11_xi = %v10_out : f32) states(%v11_state = %v6_out : f32) {
    %v11_half = arith.constant 0.5 : f32
    %v11_shifted = arith.addf %v11_xi, %v11_state : f32
    %v11_sum = ssm.reduce add %v11_xi over [inner11]
    %v11_next = math.fma %v11_half, %v11_state, %v11_sum : f32
    ssm.yield %v11_shifted, %v11_next : f32, f32
  }
  ssm.store %v11_out, %out8
}
