// Only the general candidate takes the call, and its code is long.
// call: {"arch": "sm_120", "schedule": null, "backward": true}
// call: {"name": "in2", "is_output": false, "dtype": "bfloat16", "shape": [6, 24, 16], "strides": [384, 16, 1], "offset": 0}
// call: {"name": "in4", "is_output": false, "dtype": "float32", "shape": [4, 6, 24], "strides": [144, 24, 1], "offset": 0}
// call: {"name": "in5", "is_output": false, "dtype": "float32", "shape": [4, 2, 24], "strides": [48, 24, 1], "offset": 0}
// call: {"name": "in6", "is_output": false, "dtype": "float32", "shape": [4, 2, 16], "strides": [32, 16, 1], "offset": 0}
// call: {"name": "in7", "is_output": false, "dtype": "float32", "shape": [4, 2, 24], "strides": [48, 24, 1], "offset": 0}
// call: {"name": "in8", "is_output": false, "dtype": "float32", "shape": [4, 6], "strides": [6, 1], "offset": 0}
// call: {"name": "out9", "is_output": true, "dtype": "float32", "shape": [4, 6, 16], "strides": [96, 16, 1], "offset": 0}
// call: {"name": "size_g", "is_output": false, "dtype": "int32", "shape": [3], "strides": [1], "offset": 0}
ssm.kernel @random(
    in %in2[h, n, p],
    in %in4[t, h, n],
    in %in5[t, j, n],
    in %in6[t, j, p],
    in %in7[t, j, n],
    in %in8[t, h],
    out %out9[t, h, p] : f32,
    in %size_g[g] : int) {
  ssm.axis n max 256
  ssm.axis p max 256
  ssm.factor h = g x j
  %v4_out = ssm.load %in2
  %v9_out = ssm.load %in4
  %v10_out = ssm.load %in5
  %v11_out = ssm.load %in6
  %v12_out = ssm.load %in7
  %v13_out = ssm.load %in8
  %v14_true = arith.constant true
  %v14_key = ssm.call @l2_normalize_if[n](%v14_true, %v10_out) : (i1, f32) -> f32
  %v14_beta = ssm.call @sigmoid_if[](%v14_true, %v13_out) : (i1, f32) -> f32
  %v14_bounded = math.tanh %v12_out : f32
  %v14_square = arith.mulf %v14_bounded, %v14_bounded : f32
  %v14_rate = arith.constant -8.0 : f32
  %v14_log = arith.mulf %v14_square, %v14_rate : f32
  %v14_out, %v14_last = ssm.carry along t chunk 1 as inner14 at %v14_start
      inputs(%v14_qi = %v9_out : f32, %v14_ki = %v14_key : f32, %v14_vi = %v11_out : f32, %v14_bi = %v14_beta : f32, %v14_gi = %v14_log : f32)
      states(%v14_S = %v4_out : f32) {
    %v14_s0 = arith.mulf %v14_vi, %v14_vi : f32
    %v14_s1 = math.tanh %v14_s0 : f32
    %v14_s2 = arith.negf %v14_s1 : f32
    %v14_s3 = math.exp2 %v14_s2 : f32
    %v14_s4 = arith.mulf %v14_s3, %v14_S : f32
    %v14_s5 = math.absf %v14_ki : f32
    %v14_s6 = arith.mulf %v14_vi, %v14_bi : f32
    %v14_s7 = arith.mulf %v14_s6, %v14_s5 : f32
    %v14_s8 = arith.subf %v14_s4, %v14_s7 : f32
    %v14_s9 = math.absf %v14_ki : f32
    %v14_s10 = math.fma %v14_s9, %v14_vi, %v14_s8 : f32
    %v14_s11 = math.absf %v14_ki : f32
    %v14_s12 = arith.mulf %v14_S, %v14_ki : f32
    %v14_s13 = ssm.reduce add %v14_s12 over [n]
    %v14_s14 = arith.subf %v14_vi, %v14_s13 : f32
    %v14_s15 = arith.mulf %v14_s14, %v14_ki : f32
    %v14_s16 = arith.mulf %v14_s15, %v14_bi : f32
    %v14_s17 = arith.addf %v14_s16, %v14_s10 : f32
    %v14_s18 = arith.mulf %v14_qi, %v14_s17 : f32
    %v14_s19 = ssm.reduce add %v14_s18 over [n]
    %v14_s20 = math.absf %v14_ki : f32
    %v14_s21 = arith.mulf %v14_ki, %v14_s17 : f32
    %v14_s22 = ssm.reduce add %v14_s21 over [n]
    %v14_o = arith.negf %v14_s19 : f32
    %v14_z = arith.negf %v14_s17 : f32
    %v14_next = arith.negf %v14_z : f32
    ssm.yield %v14_o, %v14_next : f32, f32
  }
  ssm.store %v14_out, %out9
}
