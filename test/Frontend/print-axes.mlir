// RUN: ssm-opt %s --verify-diagnostics --ssm-print-axes

ssm.kernel @axes(in %x[t, h], in %w[g, n], in %rows[b] : int, scalar %s : f32) {
  ssm.factor h = g x j
  // expected-remark @below {{varies over [g, j, t]}}
  %v = ssm.load %x
  // expected-remark @below {{varies over [b]}}
  %row = ssm.load %rows
  // expected-remark @below {{varies over [b, n]}}
  %u = ssm.load %w[g = %row]
  // expected-remark @below {{varies over [b, g, j]}}
  %at = ssm.take %v[t = %row] : f32
  // expected-remark @below {{varies over [t]}}
  %sum = ssm.reduce add %v over [h]
  // expected-remark @below {{varies over [b, t]}}
  %dot = ssm.contract %u, %sum over [n]
  // expected-remark @below {{varies over [b, n, t], [b, n]}}
  %h, %last = ssm.recurrence along t (%s, %u)

  // The second state takes two steps to pick up the input's axes.
  // expected-remark @below {{varies over [g, j, t], [g, j], [g, j]}}
  %r:3 = ssm.carry along t chunk 4 as i at %start inputs(%vi = %v : f32)
      states(%first = %s : f32, %second = %s : f32) {
    // expected-remark @below {{varies over [g, i, j]}}
    %square = arith.mulf %vi, %vi : f32
    // expected-remark @below {{varies over [g, j]}}
    %total = ssm.reduce add %square over [i]
    ssm.yield %second, %total, %first : f32, f32, f32
  }
  // expected-remark @below {{varies over [t]}}
  %steps = ssm.carry along t chunk 1 as i at %start {
    // expected-remark @below {{varies over []}}
    %zero = ssm.index i
    ssm.yield %zero : i64
  }

  ssm.axis ragged = %row
  // expected-remark @below {{varies over [b, ragged]}}
  %position = ssm.index ragged
  // expected-remark @below {{varies over [b]}}
  %count = ssm.reduce add %s over [ragged]
}
