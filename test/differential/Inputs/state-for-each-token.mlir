// The states vary over a packed axis, which residuals have no place for.
// call: {"arch": "sm_90a", "schedule": null, "backward": true}
// call: {"name": "in0", "is_output": false, "dtype": "float32", "shape": [1, 2, 1, 1], "strides": [2, 1, 1, 1], "offset": 0}
// call: {"name": "in1", "is_output": false, "dtype": "int32", "shape": [1, 2, 1], "strides": [2, 1, 1], "offset": 0}
// call: {"name": "in2", "is_output": false, "dtype": "float32", "shape": [3, 1, 1], "strides": [1, 1, 1], "offset": 0}
// call: {"name": "in3", "is_output": false, "dtype": "float32", "shape": [1, 2, 1], "strides": [2, 1, 1], "offset": 0}
// call: {"name": "in4", "is_output": false, "dtype": "float32", "shape": [1, 2, 1], "strides": [2, 1, 1], "offset": 0}
// call: {"name": "in5", "is_output": false, "dtype": "float32", "shape": [1, 2], "strides": [2, 1], "offset": 0}
// call: {"name": "out6", "is_output": true, "dtype": "bfloat16", "shape": [1, 2, 1, 1], "strides": [4, 2, 2, 1], "offset": 1}
// call: {"name": "out7", "is_output": true, "dtype": "float16", "shape": [1, 2, 1, 1], "strides": [2, 1, 2, 2], "offset": 0}
// call: {"name": "size_row", "is_output": false, "dtype": "int32", "shape": [1, 2], "strides": [2, 1], "offset": 0}
// call: {"name": "cu_seqlens", "is_output": false, "dtype": "int32", "shape": [4], "strides": [1], "offset": 0}
ssm.kernel @random(
    in %in0[b, t, n, p],
    in %in1[b, t, p] : int,
    in %in2[seq, n, p],
    in %in3[b, t, n],
    in %in4[b, t, p],
    in %in5[b, t],
    out %out6[b, t, n, p] : f32,
    out %out7[b, t, n, p] : f32,
    in %size_row[b, t] : int,
    in %cu_seqlens[bounds] : int) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.sequences seq in [b, t] at %cu_seqlens
  %v0_out = ssm.load %in0
  %v1_at = ssm.load %in1
  %v1_out = ssm.load %in2[n = %v1_at] else %v0_out
  %v2_out = ssm.load %in3
  %v3_out, %v3_last = ssm.carry along p chunk max 16 as inner3 at %v3_start
      inputs(%v3_xi = %v1_out : f32) states(%v3_state = %v2_out : f32) {
    ssm.axis inner3_twin like inner3
    %v3_share = arith.constant 0.25 : f32
    %v3_known = arith.mulf %v3_share, %v3_state : f32
    %v3_wanted = arith.subf %v3_xi, %v3_known : f32
    %v3_written = ssm.solve %v3_share, %v3_wanted along inner3 over inner3_twin
    %v3_sum = ssm.reduce add %v3_written over [inner3]
    %v3_next = arith.addf %v3_state, %v3_sum : f32
    ssm.yield %v3_written, %v3_next : f32, f32
  }
  %v4_out = ssm.load %in4
  %v5_out = ssm.contract %v3_out, %v4_out over [t] like %in0
  %v6_out = ssm.load %in5
  %v7_out = arith.mulf %v5_out, %v6_out : f32
  ssm.store %v7_out, %out6
  ssm.store %v0_out, %out7
}
