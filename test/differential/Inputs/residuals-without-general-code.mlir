// With residuals, no candidate for these strides fits.
// call: {"arch": "sm_89", "schedule": null, "backward": false}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [300, 1, 32], "strides": [32, 32, 1], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "float32", "shape": [300, 1], "strides": [1, 1], "offset": 0}
// call: {"name": "in2", "is_output": false, "dtype": "float32", "shape": [300, 32], "strides": [32, 1], "offset": 0}
// call: {"name": "in3", "is_output": false, "dtype": "float32", "shape": [300], "strides": [1], "offset": 0}
// call: {"name": "in4", "is_output": false, "dtype": "float32", "shape": [300], "strides": [1], "offset": 0}
// call: {"name": "in5", "is_output": false, "dtype": "float32", "shape": [300], "strides": [1], "offset": 0}
// call: {"name": "in6", "is_output": false, "dtype": "float32", "shape": [300, 1, 32], "strides": [1, 9632, 301], "offset": 1}
// call: {"name": "in7", "is_output": false, "dtype": "float32", "shape": [1], "strides": [1], "offset": 0}
// call: {"name": "out9", "is_output": true, "dtype": "float32", "shape": [1, 32], "strides": [32, 1], "offset": 0}
ssm.kernel @random(
    in %in0[t, n, p],
    in %in1[t, n],
    in %in2[t, p],
    in %in3[t],
    in %in4[t],
    in %in5[t],
    in %in6[t, n, p],
    in %in7[n],
    out %out9[n, p] : f32) {
  ssm.axis n max 256
  ssm.axis p max 256
  %v0_out = ssm.load %in0
  %v1_position = ssm.index p
  %v1_period = arith.constant 3 : i64
  %v1_phase = arith.remsi %v1_position, %v1_period : i64
  %v1_wanted = arith.constant 1 : i64
  %v1_if = arith.cmpi eq, %v1_phase, %v1_wanted : i64
  %v1_out, %v1_flags, %v1_last, %v1_flag = ssm.scan along p exclusive (%v0_out, %v1_if)
      identity(0.0 : f32, false) {
  ^bb0(%v1_x0: f32, %v1_reset0: i1, %v1_x1: f32, %v1_reset1: i1):
    %v1_both = arith.addf %v1_x0, %v1_x1 : f32
    %v1_sum = arith.select %v1_reset1, %v1_x1, %v1_both : f32
    %v1_reset = arith.ori %v1_reset0, %v1_reset1 : i1
    ssm.yield %v1_sum, %v1_reset : f32, i1
  }
  %v2_out = ssm.load %in1
  %v3_out = ssm.load %in2
  %v4_out = ssm.load %in3
  %v5_out = ssm.load %in4
  %v6_out = ssm.load %in5
  %v7_square = arith.mulf %v4_out, %v4_out : f32
  %v7_rate = arith.constant -0.1 : f32
  %v7_log = arith.mulf %v7_square, %v7_rate : f32
  %v7_out, %v7_last = ssm.mimo_chunk along t keys [n] values [p] ranks [] (%v2_out, %v1_last, %v3_out)
      log_decay(%v7_log) weight(%v5_out) self_weight(%v6_out) like %in0
  %v8_out = ssm.load %in6
  %v9_out = ssm.contract %v7_out, %v8_out over [t] like %in0
  %v10_out = ssm.load %in7
  %v11_out = arith.mulf %v9_out, %v10_out : f32
  ssm.store %v11_out, %out9
}
