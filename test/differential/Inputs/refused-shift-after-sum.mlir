// The sum along t gets a launch of its own, and no block then walks t for the shifted load.
// call: {"arch": "sm_90a", "schedule": null, "backward": false}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [136, 1], "strides": [1, 1], "offset": 0}
// call: {"name": "state", "is_output": false, "dtype": "float32", "shape": [136, 1], "strides": [1, 1], "offset": 0}
ssm.kernel @random(
    in %in0[t, c],
    inout %state[t, c]) {
  %v0_out = ssm.load %in0
  %v1_out = ssm.reduce min %v0_out over [t]
  %v2_out = arith.negf %v1_out : f32
  %v4_out = arith.negf %v2_out : f32
  %v5_out = arith.negf %v4_out : f32
  %v6_here = ssm.index t
  %v6_by = arith.constant 1 : i64
  %v6_at = arith.addi %v6_here, %v6_by : i64
  %v6_old = ssm.load %state[t = %v6_at]
  %v6_new = arith.addf %v6_old, %v5_out : f32
  ssm.store %v6_new, %state
}
