// Scans in both directions and a sum over both axes, which no one launch can do.
ssm.kernel @two_ways(in %a[t, c], in %x[t, c], out %y[t, c], out %total[]) {
  %gate = ssm.load %a
  %input = ssm.load %x
  %forward:2 = ssm.recurrence along t (%gate, %input)
  %backward:2 = ssm.recurrence along t reverse (%gate, %input)
  %both = arith.addf %forward#0, %backward#0 : f32
  ssm.store %both, %y
  %sum = ssm.reduce add %input over [t, c]
  ssm.store %sum, %total
}
