// RUN: ssm-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @kept
// CHECK: ssm.axis t.block = %{{.*}} {blocks}
// CHECK: ssm.axis t.tile = %{{.*}} {tile}
// CHECK: ssm.mimo_chunk {{.*}} {summary, turns_keys}
// CHECK: ssm.store {{.*}} {each_chunk}
// CHECK: } {look_back}
// CHECK: arith.negf {{.*}} {ssm.costly}
ssm.kernel @kept(scalar %s : f32, scalar %n : i64) {
  ssm.axis t.block = %n {blocks}
  ssm.axis t.tile = %n {tile}
  %saved = ssm.scratch : !ssm.buffer<f32, []>
  %o, %last = ssm.mimo_chunk along t keys [n] values [p] ranks [] (%s, %s, %s) log_decay(%s)
      weight(%s) self_weight(%s) turn(%s over i) pairs(half, i) {summary, turns_keys}
  ssm.store %last, %saved {each_chunk}
  %sum:2 = ssm.scan along t.block exclusive (%s) identity(0.0 : f32) {
  ^bb0(%x: f32, %y: f32):
    ssm.yield %x : f32
  } {look_back}
  %r = arith.negf %s {ssm.costly} : f32
}

// -----

ssm.kernel @k(scalar %n : i64) {
  // expected-error @below {{expected an axis of blocks to be no tile, and to have no limit}}
  ssm.axis t = %n max 4 {blocks}
}

// -----

ssm.kernel @k() {
  // expected-error @below {{expected a tile to have an extent}}
  ssm.axis t max 4 {tile}
}

// -----

ssm.kernel @k(out %y[], scalar %s : f32) {
  // expected-error @below {{expected 'each_chunk' to store the last state of an ssm.mimo_chunk or a scan to scratch}}
  ssm.store %s, %y {each_chunk}
}

// -----

ssm.kernel @k(scalar %s : f32) {
  // expected-error @below {{expected a look-back to be exclusive, with its last tuple unused}}
  %sum:2 = ssm.scan along t (%s) identity(0.0 : f32) {
  ^bb0(%x: f32, %y: f32):
    ssm.yield %x : f32
  } {look_back}
}

// -----

ssm.kernel @k(scalar %s : f32) {
  // expected-error @below {{expected an angle for 'turns_keys'}}
  %o, %last = ssm.mimo_chunk along t keys [n] values [p] ranks [] (%s, %s, %s) log_decay(%s)
      weight(%s) self_weight(%s) {turns_keys}
}

// -----

ssm.kernel @k(out %y[], scalar %s : f32) {
  // expected-error @below {{expected the output of a summary to be unused}}
  %o, %last = ssm.mimo_chunk along t keys [n] values [p] ranks [] (%s, %s, %s) log_decay(%s)
      weight(%s) self_weight(%s) {summary}
  ssm.store %o, %y
}

// -----

ssm.kernel @k(out %y[], scalar %s : f32) {
  // expected-error @below {{expected 'ssm.costly' to be a unit on an op with results}}
  ssm.store %s, %y {ssm.costly}
}

// -----

ssm.kernel @k(scalar %s : f32) {
  // expected-error @below {{expected 'ssm.no_hoisting' to be a unit on a function}}
  %r = arith.negf %s {ssm.no_hoisting} : f32
}

// -----

ssm.kernel @k(scalar %s : f32) {
  // expected-error @below {{expected 'ssm.joins' to be a unit on a launch}}
  %r = arith.negf %s {ssm.joins} : f32
}

// -----

ssm.kernel @k(scalar %s : f32) {
  // expected-error @below {{expected 'ssm.whole_line' to be a unit on an asynchronous copy}}
  %r = arith.negf %s {ssm.whole_line} : f32
}

// -----

ssm.kernel @k() {
}
// expected-error @below {{expected 'ssm.bank_conflicts' to be a count on a function}}
llvm.func @f() attributes {ssm.bank_conflicts = -1}

// -----

ssm.kernel @k(scalar %s : f32) {
  // expected-error @below {{unknown attribute 'ssm.cheap'}}
  %r = arith.negf %s {ssm.cheap} : f32
}
