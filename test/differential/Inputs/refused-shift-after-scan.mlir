// The same, after a scan.
// call: {"arch": "sm_120", "schedule": null, "backward": false}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [50, 1], "strides": [1, 1], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "float32", "shape": [], "strides": [], "offset": 0}
// call: {"name": "in3", "is_output": false, "dtype": "float32", "shape": [50, 1], "strides": [1, 1], "offset": 0}
// call: {"name": "state", "is_output": false, "dtype": "float32", "shape": [50], "strides": [1], "offset": 0}
// call: {"name": "in_v1_out", "is_output": false, "dtype": "float32", "shape": [50, 1], "strides": [1, 1], "offset": 0}
ssm.kernel @random(
    in %in0[t, c],
    in %in1[],
    in %in3[t, c],
    inout %state[t],
    in %in_v1_out[t, c]) {
  %v1_out = ssm.load %in_v1_out
  %v2_out = ssm.load %in1
  %v3_out, %v3_last = ssm.scan along t reverse (%v1_out) init(%v2_out) identity(0.0 : f32) {
  ^bb0(%v3_earlier: f32, %v3_later: f32):
    %v3_both = arith.addf %v3_earlier, %v3_later : f32
    ssm.yield %v3_both : f32
  }
  %v6_out = arith.negf %v3_last : f32
  %v7_out = ssm.load %in3
  %v8_out = ssm.contract %v6_out, %v7_out over [c] like %in0
  %v9_here = ssm.index t
  %v9_by = arith.constant -3 : i64
  %v9_at = arith.addi %v9_here, %v9_by : i64
  %v9_old = ssm.load %state[t = %v9_at]
  %v9_new = arith.addf %v9_old, %v8_out : f32
  ssm.store %v9_new, %state
}
