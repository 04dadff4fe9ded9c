ssm.kernel @running_sum(in %x[b, t, c], out %y[b, t, c] like %x) {
  %one = arith.constant 1.0 : f32
  %zero = arith.constant 0.0 : f32
  %input = ssm.load %x
  %sum:2 = ssm.recurrence along t (%one, %input) init(%zero)
  ssm.store %sum#0, %y
}
