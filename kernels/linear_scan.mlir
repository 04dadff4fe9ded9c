// h_t = a_t * h_{t-1} + x_t; with `reverse`, from h_{t+1}.

ssm.kernel @linear_scan(
    in %a[b, t, c], in %x[b, t, c], in optional %h0[b, c],
    out %h[b, t, c] like %x,
    option %reverse : i1 = false) {
  %gate = ssm.load %a
  %input = ssm.load %x
  %start = ssm.load %h0
  %forward:2 = ssm.recurrence along t (%gate, %input) init(%start)
  %backward:2 = ssm.recurrence along t reverse (%gate, %input) init(%start)
  %state = arith.select %reverse, %backward#0, %forward#0 : f32
  ssm.store %state, %h
}
