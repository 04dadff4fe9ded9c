// RUN: ssm-opt %s --split-input-file --verify-diagnostics -o /dev/null --ssm-lower=backward \
// RUN:   --mlir-print-ir-after=ssm-expand-mimo-gradient 2>&1 | FileCheck %s

// A sweep in each direction saves a state for each chunk, and then the chunks
// need nothing else from each other.
// CHECK-LABEL: @attention
// CHECK:     ssm.scratch : !ssm.buffer<f32, [t.block, {{.*}}]>
// CHECK:     ssm.launch
// CHECK:       ssm.mimo_chunk along t keys
// CHECK:     ssm.launch
// CHECK:       ssm.mimo_chunk along t reverse keys
// CHECK:     ssm.launch
// CHECK-NOT:   ssm.mimo_
// CHECK:       ssm.contract
// CHECK-NOT:   ssm.mimo_
// CHECK:     {{^}$}}
ssm.kernel @attention(in %key[t, n], in %x[t, p], in %a[t], out %y[t, p]) {
  %size = arith.constant 16 : i64
  ssm.axis n = %size
  ssm.axis p = %size
  %k = ssm.load %key
  %v = ssm.load %x
  %w = ssm.load %a
  %o, %last = ssm.mimo_chunk along t keys [n] values [p] ranks []
      (%k, %k, %v) log_decay(%w) weight(%w) self_weight(%w) like %x
  ssm.store %o, %y
}

// -----

ssm.kernel @two_axes(in %key[t, u, n], in %x[t, u, p], in %a[t, u], out %y[t, u, p]) {
  %size = arith.constant 16 : i64
  ssm.axis n = %size
  ssm.axis p = %size
  %k = ssm.load %key
  %v = ssm.load %x
  %w = ssm.load %a
  // expected-error @below {{this op cannot be in the backward pass of an ssm.mimo_chunk along "u"}}
  %rows:2 = ssm.mimo_chunk along t keys [n] values [p] ranks []
      (%k, %k, %v) log_decay(%w) weight(%w) self_weight(%w) like %x
  %columns:2 = ssm.mimo_chunk along u keys [n] values [p] ranks []
      (%k, %k, %v) log_decay(%w) weight(%w) self_weight(%w) like %x
  %both = arith.addf %rows#0, %columns#0 : f32
  ssm.store %both, %y
}
