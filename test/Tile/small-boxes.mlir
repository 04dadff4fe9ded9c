// RUN: not ssm-compile %s --arch sm_90a -D x=bf16 -D k=bf16 -D y=bf16 --emit ptx \
// RUN:   --schedule 'serial roles=1 ahead=104 crew=1 crews=1 persist=0 warps=8 occupancy=1' 2>&1 | FileCheck %s

// A chunk that is longer than a box's side leaves boxes of one short row, and
// TMA cannot reach every second one of those in shared memory.
ssm.kernel @sum(in %x[b, t, c], in %k[b, t], out %sum[b, c] : f32, out %y[b, t, c] : f32) {
  %xs = ssm.load %x
  %ks = ssm.load %k
  %total = ssm.contract %xs, %ks over [t] like %x
  ssm.store %total, %sum
  // CHECK: small-boxes.mlir:[[@LINE+1]]:3: error: the schedule tiles this value in a shape that TMA cannot store
  ssm.store %xs, %y
}
