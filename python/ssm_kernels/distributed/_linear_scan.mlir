// linear_scan, with the last state and the product of all gates.

ssm.kernel @linear_scan_slice(
    in %a[b, t, c], in %x[b, t, c], in optional %h0[b, c],
    out %h[b, t, c] like %x, out %h_last[b, c] : f32, out %product[b, c] : f32,
    option %reverse : i1 = false) {
  %gate = ssm.load %a
  %input = ssm.load %x
  %start = ssm.load %h0
  %forward:2 = ssm.recurrence along t (%gate, %input) init(%start)
  %backward:2 = ssm.recurrence along t reverse (%gate, %input) init(%start)
  %state = arith.select %reverse, %backward#0, %forward#0 : f32
  %last = arith.select %reverse, %backward#1, %forward#1 : f32
  ssm.store %state, %h
  ssm.store %last, %h_last

  // In the recurrence's own direction, so that one walk serves both.
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %kept:2 = ssm.recurrence along t (%gate, %zero) init(%one)
  %kept_backward:2 = ssm.recurrence along t reverse (%gate, %zero) init(%one)
  %total = arith.select %reverse, %kept_backward#1, %kept#1 : f32
  ssm.store %total, %product
}
