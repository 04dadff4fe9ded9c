// Candidates would differ in the size of their residuals.
// call: {"arch": "sm_100", "schedule": null, "backward": false}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [1, 64, 16, 40], "strides": [40960, 640, 40, 1], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "float32", "shape": [1, 64, 16], "strides": [1024, 16, 1], "offset": 0}
// call: {"name": "in2", "is_output": false, "dtype": "float32", "shape": [1, 64, 16], "strides": [1024, 16, 1], "offset": 0}
// call: {"name": "in3", "is_output": false, "dtype": "float32", "shape": [1, 64, 40], "strides": [2624, 41, 1], "offset": 8}
// call: {"name": "in4", "is_output": false, "dtype": "float32", "shape": [1, 64], "strides": [64, 1], "offset": 0}
// call: {"name": "in5", "is_output": false, "dtype": "float32", "shape": [1, 64], "strides": [64, 1], "offset": 0}
// call: {"name": "in6", "is_output": false, "dtype": "float32", "shape": [1, 16], "strides": [16, 1], "offset": 0}
// call: {"name": "out7", "is_output": true, "dtype": "float32", "shape": [1, 64, 40], "strides": [2560, 40, 1], "offset": 0}
// call: {"name": "size_row", "is_output": false, "dtype": "int32", "shape": [1, 64], "strides": [64, 1], "offset": 0}
// call: {"name": "cu_seqlens", "is_output": false, "dtype": "int32", "shape": [2], "strides": [0], "offset": 0}
ssm.kernel @random(
    in %in0[b, t, n, p],
    in %in1[b, t, n],
    in %in2[b, t, n],
    in %in3[b, t, p],
    in %in4[b, t],
    in %in5[b, t],
    in %in6[seq, n],
    out %out7[b, t, p] : f32,
    in %size_row[b, t] : int,
    in %cu_seqlens[bounds] : int) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.sequences seq in [b, t] at %cu_seqlens
  %v2_out = ssm.load %in1
  %v3_out = ssm.load %in2
  %v4_out = ssm.load %in3
  %v5_out = ssm.load %in4
  %v6_out = ssm.load %in5
  %v7_out = ssm.load %in6
  %v8_true = arith.constant true
  %v8_key = ssm.call @l2_normalize_if[n](%v8_true, %v3_out) : (i1, f32) -> f32
  %v8_beta = ssm.call @sigmoid_if[](%v8_true, %v6_out) : (i1, f32) -> f32
  %v8_bounded = math.tanh %v5_out : f32
  %v8_square = arith.mulf %v8_bounded, %v8_bounded : f32
  %v8_rate = arith.constant -0.05 : f32
  %v8_log = arith.mulf %v8_square, %v8_rate : f32
  %v8_out, %v8_last = ssm.carry along t chunk max 64 as inner8 at %v8_start
      inputs(%v8_qi = %v2_out : f32, %v8_ki = %v8_key : f32, %v8_vi = %v4_out : f32, %v8_bi = %v8_beta : f32, %v8_gi = %v8_log : f32)
      states(%v8_S = %v7_out : f32) {
    %v8_o, %v8_next = ssm.call @delta_chunk[inner8, n](%v8_qi, %v8_ki, %v8_vi, %v8_bi, %v8_gi, %v8_S)
        : (f32, f32, f32, f32, f32, f32) -> (f32, f32) like %in0 wide
    ssm.yield %v8_o, %v8_next : f32, f32
  }
  ssm.store %v8_out, %out7
}
