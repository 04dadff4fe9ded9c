// A write after a loop without stores reuses the shared memory of its scans.
// call: {"arch": "sm_89", "schedule": null, "backward": false}
// call: {"name": "in0", "is_output": false, "dtype": "bfloat16", "shape": [2, 3], "strides": [0, 1], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "bfloat16", "shape": [32, 3], "strides": [3, 1], "offset": 0}
// call: {"name": "out2", "is_output": true, "dtype": "bfloat16", "shape": [2, 32, 3], "strides": [192, 6, 1], "offset": 8}
// call: {"name": "out3", "is_output": true, "dtype": "bfloat16", "shape": [32, 3], "strides": [3, 1], "offset": 0}
ssm.kernel @random(
    in %in0[t, n],
    in %in1[c, n],
    out %out2[t, c, n] : f32,
    out %out3[c, n] : f32) {
  ssm.axis n max 256
  %v0_out = ssm.load %in0
  %v1_a = math.tanh %v0_out : f32
  %v1_out = math.exp %v1_a : f32
  %v2_out = arith.subf %v1_out, %v0_out : f32
  %v3_out = ssm.load %in1
  %v4_decay = math.tanh %v2_out : f32
  %v4_out, %v4_last = ssm.recurrence along t (%v4_decay, %v2_out) init(%v3_out)
  %v5_position = ssm.index t
  %v5_period = arith.constant 50 : i64
  %v5_phase = arith.remsi %v5_position, %v5_period : i64
  %v5_wanted = arith.constant 1 : i64
  %v5_if = arith.cmpi ne, %v5_phase, %v5_wanted : i64
  %v5_out, %v5_flags, %v5_last, %v5_flag = ssm.scan along t (%v4_out, %v5_if)
      identity(0.0 : f32, false) {
  ^bb0(%v5_x0: f32, %v5_reset0: i1, %v5_x1: f32, %v5_reset1: i1):
    %v5_both = arith.addf %v5_x0, %v5_x1 : f32
    %v5_sum = arith.select %v5_reset1, %v5_x1, %v5_both : f32
    %v5_reset = arith.ori %v5_reset0, %v5_reset1 : i1
    ssm.yield %v5_sum, %v5_reset : f32, i1
  }
  %v6_out = arith.addf %v2_out, %v5_last : f32
  %v7_here = ssm.index n
  %v7_by = arith.constant -6 : i64
  %v7_at = arith.addi %v7_here, %v7_by : i64
  %v7_out = ssm.take %v6_out[n = %v7_at] : f32
  ssm.store %v7_out, %out2
  ssm.store %v3_out, %out3
}
