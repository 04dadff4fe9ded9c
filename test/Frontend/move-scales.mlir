// RUN: ssm-opt %s --split-input-file --ssm-inline \
// RUN:   --ssm-specialize=bindings=n=16,p=16,k=bf16 --ssm-move-scales | FileCheck %s
// RUN: ssm-opt %s --split-input-file --ssm-inline \
// RUN:   --ssm-specialize=bindings=n=16,p=16,k=f16 --ssm-move-scales | FileCheck %s --check-prefix=F16

// The factor joins the decay of a result, and the weight of the other operand.
// CHECK-LABEL: @scaled
// CHECK:     %[[K:.*]] = ssm.load %k
// CHECK:     %[[S:.*]] = ssm.load %s
// CHECK:     inputs(%[[V_I:[^ ]*]] = %{{[^ ]*}} : f32, %[[W_I:[^ ]*]] = %{{[^ ]*}} : f32,
// CHECK-SAME:  %[[K_I:[^ ]*]] = %[[K]] : f32, %[[S_I:[^ ]*]] = %[[S]] : f32)
// CHECK:     %[[READ:.*]] = ssm.contract %{{.*}}, %[[K_I]] over [n]
// CHECK:     %[[BOTH:.*]] = arith.mulf %[[W_I]], %[[S_I]]
// CHECK:     arith.mulf %[[READ]], %[[BOTH]]
// CHECK:     %[[WEIGHED:.*]] = arith.mulf %[[V_I]], %[[BOTH]]
// CHECK:     ssm.contract %[[WEIGHED]], %[[K_I]] over [i]

// Unscaled, the products could leave the range of f16.
// F16-LABEL: @scaled
// F16:       %[[KEY:.*]] = arith.mulf
// F16:       inputs(%{{[^ ]*}} = %[[KEY]] : f32
ssm.kernel @scaled(in %k[t, n], in %v[t, p], in %w[t], in %s[t], out %y[t, p]) {
  ssm.axis n max 64
  ssm.axis p max 64
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %w_t = ssm.load %w
  %s_t = ssm.load %s
  %key = arith.mulf %k_t, %s_t : f32
  %zero = arith.constant 0.0 : f32
  %o, %last = ssm.carry along t chunk 16 as i at %first
      inputs(%k_i = %key : f32, %v_i = %v_t : f32, %w_i = %w_t : f32) states(%S = %zero : f32) {
    %Sk = ssm.contract %S, %k_i over [n] like %k
    %read = arith.mulf %Sk, %w_i : f32
    %weighed = arith.mulf %v_i, %w_i : f32
    %next = ssm.contract %weighed, %k_i over [i] into %S like %k
    ssm.yield %read, %next : f32, f32
  }
  ssm.store %o, %y
}

// -----

// An accumulator is not scaled. In the second GEMM the factor has nowhere to go,
// as the other operand is loaded too.
// CHECK-LABEL: @kept
// CHECK:     %[[KEY:.*]] = arith.mulf
// CHECK:     inputs(%[[KEY_I:[^ ]*]] = %[[KEY]] : f32, %[[V_I:[^ ]*]] = %{{[^ ]*}} : f32,
// CHECK-SAME:  %[[K_I:[^ ]*]] = %{{[^ ]*}} : f32, %[[S_I:[^ ]*]] = %{{[^ ]*}} : f32)
// CHECK:     %[[READ:.*]] = ssm.contract %{{.*}}, %[[K_I]] over [n] precision
// CHECK:     %[[SCALED:.*]] = arith.mulf %[[READ]], %[[S_I]]
// CHECK:     arith.addf %[[SCALED]], %[[V_I]]
// CHECK:     ssm.contract %[[V_I]], %[[KEY_I]] over [i]
ssm.kernel @kept(in %k[t, n], in %v[t, p], in %s[t], out %y[t, p]) {
  ssm.axis n max 64
  ssm.axis p max 64
  %k_t = ssm.load %k
  %v_t = ssm.load %v
  %s_t = ssm.load %s
  %key = arith.mulf %k_t, %s_t : f32
  %zero = arith.constant 0.0 : f32
  %o, %last = ssm.carry along t chunk 16 as i at %first
      inputs(%k_i = %key : f32, %v_i = %v_t : f32) states(%S = %zero : f32) {
    %read = ssm.contract %S, %k_i over [n] into %v_i like %k
    %next = ssm.contract %v_i, %k_i over [i] into %S like %k
    ssm.yield %read, %next : f32, f32
  }
  ssm.store %o, %y
}
