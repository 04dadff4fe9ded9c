// RUN: rm -rf %t && split-file %s %t && cd %t
// DEFINE: %{after} = -o /dev/null --mlir-print-ir-after=ssm-order-sequences 2>&1
// RUN: ssm-opt sum.mlir --ssm-lower="bindings=p=8,bounds=i32 schedule=serial" %{after} \
// RUN:   | FileCheck %s --check-prefix=WHOLE
// RUN: ssm-opt sum.mlir --ssm-lower="bindings=p=8 schedule=serial" %{after} \
// RUN:   | FileCheck %s --check-prefix=DENSE
// RUN: ssm-opt sum.mlir --ssm-lower="bindings=p=8,bounds=i32 schedule=lookback" %{after} \
// RUN:   | FileCheck %s --check-prefix=DENSE
// RUN: ssm-opt attend.mlir --ssm-lower="bindings=n=16,p=16,bounds=i32 schedule=chunked" %{after} \
// RUN:   | FileCheck %s --check-prefix=CUT
// RUN: ssm-opt attend.mlir --ssm-lower="bindings=n=16,p=16 schedule=chunked" %{after} \
// RUN:   | FileCheck %s --check-prefix=DENSE-CUT

// A block counts the rivals ahead of each slot, and takes the slot of its rank.
// WHOLE:     ssm.launch
// WHOLE:       ssm.reduce add %{{.*}} over [seq.rival]
// WHOLE:       ssm.reduce add %{{.*}} over [seq.slot]
// WHOLE:       ssm.position [seq] = [%{{.*}}] of seq.item if %true
// WHOLE:       ssm.carry along t.packed

// The launch that zeroes the steps outside every sequence tiles those steps.
// WHOLE:     ssm.launch
// WHOLE-NOT:   ssm.position
// WHOLE:       ssm.index t.tile

// DENSE:     ssm.launch
// DENSE-NOT: ssm.position

// The summaries and their scan have blocks only for the cuts, and rank nothing.
// CUT:       ssm.carry along seq.probe
// CUT-NOT:   seq.rival
// CUT:       ssm.position [seq, t.packed.block] = {{.*}} of seq.item
// CUT:       ssm.carry along t.packed.tile
// CUT:       ssm.carry along seq.probe
// CUT-NOT:   seq.rival
// CUT:       ssm.position [seq] = {{.*}} of seq.item
// CUT:       ssm.carry along t.packed.block.cut

// The main launch has those, and each sequence's last segment, with its state.
// CUT:       ssm.carry along seq.probe
// CUT:       over [seq.rival]
// CUT:       ssm.position [seq, t.packed.block] = {{.*}} of seq.item
// CUT:       ssm.carry along t.packed.tile
// CUT:       ssm.store %{{.*}}, %last[{{.*}} if

// DENSE-CUT:     ssm.axis t.block.item = %{{.*}}
// DENSE-CUT:     ssm.position [t.block] = {{.*}} of t.block.item
// DENSE-CUT-NOT: ssm.position
// DENSE-CUT:     ssm.store %{{.*}}, %last[{{.*}} if

//--- sum.mlir
ssm.kernel @sum(in %x[b, t, h, p], in optional %bounds[places] : int, out %y[b, t, h, p]) {
  ssm.axis p max 8
  ssm.sequences seq in [b, t] at %bounds
  %one = arith.constant 1.0 : f32
  %v = ssm.load %x
  %h, %last = ssm.recurrence along t (%one, %v)
  ssm.store %h, %y
}

//--- attend.mlir
ssm.kernel @attend(in %k[b, t, n], in %v[b, t, p], in %a[b, t], in optional %bounds[places] : int,
                   out %y[b, t, p], out %last[seq, p, n]) {
  ssm.axis n max 16
  ssm.axis p max 16
  ssm.sequences seq in [b, t] at %bounds
  %key = ssm.load %k
  %value = ssm.load %v
  %decay = ssm.load %a
  %o, %S = ssm.mimo_chunk along t keys [n] values [p] ranks [] (%key, %key, %value)
      log_decay(%decay) weight(%decay) self_weight(%decay) like %v
  ssm.store %o, %y
  ssm.store %S, %last
}
