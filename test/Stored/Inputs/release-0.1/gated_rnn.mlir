// A gated linear RNN, in the style of minGRU and HGRN:
//
//   f_t = sigmoid(forget_t)
//   h_t = f_t * h_{t-1} + (1 - f_t) * x_t
//   y_t = h_t * silu(gate_t)

func.func private @sigmoid(f32) -> f32
func.func private @silu(f32) -> f32

ssm.kernel @gated_rnn(
    in %x[b, t, c], in %forget[b, t, c], in %gate[b, t, c],
    in optional %h0[b, c],
    out %y[b, t, c] like %x, out %h_last[b, c] : f32) {
  %one = arith.constant 1.0 : f32
  %forget_t = ssm.load %forget
  %f = func.call @sigmoid(%forget_t) : (f32) -> f32
  %rest = arith.subf %one, %f : f32
  %x_t = ssm.load %x
  %input = arith.mulf %rest, %x_t : f32
  %start = ssm.load %h0
  %h, %last = ssm.recurrence along t (%f, %input) init(%start)
  ssm.store %last, %h_last

  %gate_t = ssm.load %gate
  %open = func.call @silu(%gate_t) : (f32) -> f32
  %y_t = arith.mulf %h, %open : f32
  ssm.store %y_t, %y
}
