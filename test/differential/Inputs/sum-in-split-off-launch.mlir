// A launch that is split off must not cut a sum into segments.
// call: {"arch": "sm_120", "schedule": "lookback", "backward": true}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [1, 3, 8], "strides": [24, 8, 1], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "float16", "shape": [1, 3], "strides": [0, 1], "offset": 0}
// call: {"name": "in2", "is_output": false, "dtype": "float32", "shape": [1, 3], "strides": [3, 1], "offset": 0}
// call: {"name": "in3", "is_output": false, "dtype": "float32", "shape": [1, 3, 1], "strides": [3, 1, 1], "offset": 0}
// call: {"name": "out4", "is_output": true, "dtype": "float32", "shape": [1, 3, 1, 8], "strides": [24, 8, 8, 1], "offset": 0}
ssm.kernel @random(
    in %in0[t, h, n],
    in %in1[t, h],
    in %in2[t, g],
    in %in3[t, g, j],
    out %out4[t, g, j, n] : f32) {
  ssm.axis n max 256
  ssm.factor h = g x j
  %v1_out = ssm.load %in1
  %v3_out = ssm.load %in2
  %v4_decay = math.tanh %v3_out : f32
  %v4_out, %v4_last = ssm.recurrence along g reverse (%v4_decay, %v1_out)
  %v5_out = ssm.reduce min %v1_out over [g, j]
  %v6_out = arith.negf %v5_out : f32
  %v7_out = ssm.load %in3
  %v8_out = ssm.contract %v6_out, %v7_out over [t] like %in0
  %v9_out = arith.addf %v8_out, %v4_last : f32
  ssm.store %v9_out, %out4
}
