// RUN: ssm-opt %s %{prepare} --ssm-chunk-scans | FileCheck %s

// Nothing reads the product of the decays, so there is one state, not two.
// CHECK:      %[[H:.*]]:3 = ssm.carry along t reverse chunk 8 as t.chunk
// CHECK-SAME:     states(%[[STATE:[a-z0-9]*]] = %{{[a-z_0-9]*}} : f32)
// CHECK:        ssm.scan along t.chunk reverse ({{.*}}) init(%{{.*}}, %[[STATE]])
// CHECK:      ssm.store %[[H]]#1, %y
// CHECK:      ssm.store %[[H]]#2, %y_last
ssm.kernel @scan(in %x[t], out %y[t], out %y_last[]) {
  ssm.launch "chunk=8" {
    %v = ssm.load %x
    %h, %last = ssm.recurrence along t reverse (%v, %v)
    ssm.store %h, %y
    ssm.store %last, %y_last
  }
}
