// Sequences have different numbers of segments, and only the last of each counts.
// call: {"arch": "sm_86", "schedule": "chunked", "backward": true}
// call: {"name": "in2", "is_output": false, "dtype": "int32", "shape": [1, 1, 16], "strides": [16, 16, 1], "offset": 0}
// call: {"name": "in3", "is_output": false, "dtype": "float32", "shape": [1, 1, 1, 16], "strides": [16, 16, 16, 1], "offset": 0}
// call: {"name": "in4", "is_output": false, "dtype": "float32", "shape": [1, 16], "strides": [16, 1], "offset": 0}
// call: {"name": "in5", "is_output": false, "dtype": "int64", "shape": [2, 16], "strides": [16, 1], "offset": 0}
// call: {"name": "in6", "is_output": false, "dtype": "bfloat16", "shape": [1, 1, 1, 16], "strides": [16, 16, 16, 1], "offset": 0}
// call: {"name": "in7", "is_output": false, "dtype": "bfloat16", "shape": [2, 1, 16], "strides": [16, 16, 1], "offset": 0}
// call: {"name": "out8", "is_output": true, "dtype": "bfloat16", "shape": [1, 1, 1, 16], "strides": [16, 16, 16, 1], "offset": 0}
// call: {"name": "in_v2_out", "is_output": false, "dtype": "float32", "shape": [1, 1, 1, 16], "strides": [16, 16, 16, 1], "offset": 0}
// call: {"name": "size_row", "is_output": false, "dtype": "int64", "shape": [1, 1], "strides": [1, 1], "offset": 0}
// call: {"name": "cu_seqlens", "is_output": false, "dtype": "int64", "shape": [3], "strides": [1], "offset": 0}
ssm.kernel @random(
    in %in2[b, t, n] : int,
    in %in3[b, t, c, n],
    in %in4[c, n],
    in %in5[seq, n] : int,
    in %in6[b, t, c, n],
    in %in7[seq, c, n],
    out %out8[b, t, c, n] : f32,
    in %in_v2_out[b, t, c, n],
    in %size_row[b, t] : int,
    in %cu_seqlens[bounds] : int) {
  ssm.axis n max 256
  ssm.sequences seq in [b, t] at %cu_seqlens
  %v2_out = ssm.load %in_v2_out
  %v3_at = ssm.load %in2
  %v3_out = ssm.load %in3[t = %v3_at] else %v2_out
  %v4_out = ssm.load %in4
  %v5_out, %v5_last = ssm.carry along t chunk max 16 as inner5 at %v5_start
      inputs(%v5_xi = %v3_out : f32) states(%v5_state = %v4_out : f32) {
    ssm.axis inner5_twin like inner5
    %v5_share = arith.constant 0.25 : f32
    %v5_known = arith.mulf %v5_share, %v5_state : f32
    %v5_wanted = arith.subf %v5_xi, %v5_known : f32
    %v5_written = ssm.solve %v5_share, %v5_wanted along inner5 over inner5_twin
    %v5_sum = ssm.reduce add %v5_written over [inner5]
    %v5_next = arith.addf %v5_state, %v5_sum : f32
    ssm.yield %v5_written, %v5_next : f32, f32
  }
  %v6_here = ssm.index t
  %v6_by = arith.constant -6 : i64
  %v6_at = arith.addi %v6_here, %v6_by : i64
  %v6_out = ssm.take %v5_out[t = %v6_at] : f32
  %v7_at = ssm.load %in5
  %v7_out = ssm.load %in6[t = %v7_at] else %v6_out
  %v8_out = ssm.load %in7
  %v9_out = arith.mulf %v7_out, %v8_out : f32
  ssm.store %v9_out, %out8
}
