// The chunks of a carry along p do not divide those of its launch.
// call: {"arch": "sm_120", "schedule": null, "backward": true}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [1, 33, 8, 1, 2, 1, 1], "strides": [528, 16, 2, 2, 1, 1, 1], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "float32", "shape": [1, 33, 1, 2, 1], "strides": [66, 2, 2, 1, 1], "offset": 0}
// call: {"name": "in2", "is_output": false, "dtype": "float32", "shape": [1, 33, 1, 2, 1], "strides": [66, 2, 2, 1, 1], "offset": 0}
// call: {"name": "in3", "is_output": false, "dtype": "float32", "shape": [1, 33, 1, 1], "strides": [33, 1, 1, 1], "offset": 0}
// call: {"name": "in4", "is_output": false, "dtype": "float32", "shape": [1, 33], "strides": [33, 1], "offset": 0}
// call: {"name": "in5", "is_output": false, "dtype": "float32", "shape": [1, 33], "strides": [33, 1], "offset": 0}
// call: {"name": "in6", "is_output": false, "dtype": "float32", "shape": [1, 33, 8], "strides": [264, 8, 1], "offset": 0}
// call: {"name": "in7", "is_output": false, "dtype": "float32", "shape": [1, 33, 8, 2, 1], "strides": [528, 16, 2, 1, 1], "offset": 0}
// call: {"name": "in8", "is_output": false, "dtype": "float32", "shape": [1, 33, 1, 1, 1], "strides": [33, 1, 1, 1, 1], "offset": 0}
// call: {"name": "out9", "is_output": true, "dtype": "float32", "shape": [1, 33, 8, 1, 2, 1], "strides": [528, 16, 2, 2, 1, 1], "offset": 0}
// call: {"name": "out10", "is_output": true, "dtype": "float32", "shape": [1, 33, 1, 2, 1, 1], "strides": [66, 2, 2, 1, 1, 1], "offset": 0}
// call: {"name": "size_row", "is_output": false, "dtype": "int32", "shape": [1, 33], "strides": [33, 1], "offset": 0}
// call: {"name": "cu_seqlens", "is_output": false, "dtype": "int32", "shape": [3], "strides": [1], "offset": 0}
ssm.kernel @random(
    in %in0[b, t, m, r, half, n, p],
    in %in1[b, t, r, half, n],
    in %in2[b, t, r, half, n],
    in %in3[b, t, r, p],
    in %in4[b, t],
    in %in5[b, t],
    in %in6[b, t, m],
    in %in7[b, t, m, half, n],
    in %in8[b, t, r, n, p],
    out %out9[b, t, m, r, half, p] : f32,
    out %out10[b, t, r, half, n, p] : f32,
    in %size_row[b, t] : int,
    in %cu_seqlens[bounds] : int) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.axis r max 8
  ssm.axis half max 2
  ssm.axis m max 256
  ssm.sequences seq in [b, t] at %cu_seqlens
  %v2_out = ssm.load %in1
  %v3_out = ssm.load %in2
  %v4_out = ssm.load %in3
  %v5_out = ssm.load %in4
  %v6_out = ssm.load %in5
  %v7_out = ssm.load %in6
  %v8_square = arith.mulf %v5_out, %v5_out : f32
  %v8_rate = arith.constant -0.1 : f32
  %v8_log = arith.mulf %v8_square, %v8_rate : f32
  %v8_out, %v8_last = ssm.mimo_chunk along t keys [half, n] values [p] ranks [r] (%v2_out, %v3_out, %v4_out)
      log_decay(%v8_log) weight(%v6_out) self_weight(%v6_out) turn(%v7_out over m) pairs(half, n) like %in0
  %v9_out = ssm.load %in7
  %v10_out, %v10_last = ssm.carry along p chunk 5 as inner10 at %v10_start
      inputs(%v10_xi = %v8_out : f32) states(%v10_state = %v9_out : f32) {
    %v10_half = arith.constant 0.5 : f32
    %v10_shifted = arith.addf %v10_xi, %v10_state : f32
    %v10_sum = ssm.reduce add %v10_xi over [inner10]
    %v10_next = math.fma %v10_half, %v10_state, %v10_sum : f32
    ssm.yield %v10_shifted, %v10_next : f32, f32
  }
  %v11_out = ssm.load %in8
  %v12_out = ssm.contract %v10_out, %v11_out over [n] like %in0
  %v13_position = ssm.index r
  %v13_period = arith.constant 7 : i64
  %v13_phase = arith.remsi %v13_position, %v13_period : i64
  %v13_wanted = arith.constant 1 : i64
  %v13_if = arith.cmpi eq, %v13_phase, %v13_wanted : i64
  ssm.store %v12_out, %out9 if %v13_if
  ssm.store %v3_out, %out10
}
