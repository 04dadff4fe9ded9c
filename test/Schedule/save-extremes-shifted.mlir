// The gradient of a shift compares each sum with the maximum at another
// position. A recomputed sum may round differently, and then none would win.

// DEFINE: %{run} = --backward --random b=5,t=300,n=16 -D d_y=f32 --device emulator --check
// RUN: ssm-run %s %{run}
// RUN: sed 's/constant 1 : i64/constant 9 : i64/' %s > %t.mlir
// RUN: ssm-run %t.mlir %{run}

ssm.kernel @pool(in %x[b, t, n], in %w[n], out %y[b]) {
  ssm.axis n max 256
  %x_t = ssm.load %x
  %weight = ssm.load %w
  %product = arith.mulf %x_t, %weight : f32
  %sum = ssm.reduce add %product over [n]
  %now = ssm.index t
  %delay = arith.constant 1 : i64
  %then = arith.subi %now, %delay : i64
  %delayed = ssm.take %sum[t = %then] : f32
  %top = ssm.reduce max %delayed over [t]
  ssm.store %top, %y
}
