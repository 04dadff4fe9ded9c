// One role of a persistent block has nothing to do in the loop.
// call: {"arch": "sm_90a", "schedule": "roles=1 ahead=104 crew=2 persist=1", "backward": false}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [16], "strides": [1], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "float32", "shape": [48, 64], "strides": [64, 1], "offset": 0}
// call: {"name": "in2", "is_output": false, "dtype": "float32", "shape": [16, 48], "strides": [48, 1], "offset": 0}
// call: {"name": "out3", "is_output": true, "dtype": "float32", "shape": [16, 64], "strides": [1, 16], "offset": 0}
// call: {"name": "size_g", "is_output": false, "dtype": "int32", "shape": [3], "strides": [0], "offset": 0}
ssm.kernel @random(
    in %in0[t],
    in %in1[h, n],
    in %in2[t, h],
    out %out3[t, n] : f32,
    in %size_g[g] : int) {
  ssm.axis n max 256
  ssm.factor h = g x j
  %v0_out = ssm.load %in0
  %v1_out = ssm.load %in1
  %v2_out, %v2_last = ssm.carry along t chunk 5 as inner2 at %v2_start
      inputs(%v2_xi = %v0_out : f32) states(%v2_state = %v1_out : f32) {
    %v2_half = arith.constant 0.5 : f32
    %v2_shifted = arith.addf %v2_xi, %v2_state : f32
    %v2_sum = ssm.reduce add %v2_xi over [inner2]
    %v2_next = math.fma %v2_half, %v2_state, %v2_sum : f32
    ssm.yield %v2_shifted, %v2_next : f32, f32
  }
  %v3_out = ssm.load %in2
  %v4_out = ssm.contract %v2_out, %v3_out over [j] like %in0
  %v5_out = ssm.reduce add %v4_out over [g]
  ssm.store %v5_out, %out3
}
