ssm.kernel @reader(in %y[t, n], out %total[t] : f32) {
  ssm.axis n max 16
  %value = ssm.load %y
  %sum = ssm.reduce add %value over [n]
  ssm.store %sum, %total
}
