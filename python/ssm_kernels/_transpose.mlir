// y = x, for buffers that have different contiguous axes.

ssm.kernel @transpose(in %x[b, t, c], out %y[b, t, c] like %x) {
  // A block holds a square, so that it reads and writes whole rows at any alignment.
  %side = arith.constant 64 : i64
  ssm.axis i = %side
  ssm.axis j = %side
  ssm.factor t = rows x i padded
  ssm.factor c = columns x j padded
  %value = ssm.load %x
  ssm.store %value, %y
}
