// Its output is the input of reader.mlir.
ssm.kernel @source(in %x[t, n], out %y[t, n] like %x, scalar %shift : f32 = 0.0) {
  ssm.axis n max 16
  %value = ssm.load %x
  %shifted = arith.addf %value, %shift : f32
  ssm.store %shifted, %y
}
