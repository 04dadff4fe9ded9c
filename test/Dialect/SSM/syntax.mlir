// RUN: ssm-opt %s | ssm-opt | FileCheck %s
// RUN: ssm-opt %s --mlir-print-op-generic | ssm-opt | FileCheck %s

// CHECK-LABEL: ssm.kernel @signature(
// CHECK-NEXT: in %x[b, c],
// CHECK-NEXT: in optional %slots[b] : int,
// CHECK-NEXT: inout %pool[slot, "two words"],
// CHECK-NEXT: out %y[b, c] like %x,
// CHECK-NEXT: out %total[] : f32,
// CHECK-NEXT: option %negate : i1 = false,
// CHECK-NEXT: option %chunk : i64,
// CHECK-NEXT: scalar %shift : f32 = -5.000000e-01) {
ssm.kernel @signature(in %x[b, c], in optional %slots[b] : int,
    inout %pool[slot, "two words"], out %y[b, c] like %x, out %total[] : f32,
    option %negate : i1 = false, option %chunk : i64,
    scalar %shift : f32 = -0.5) {
  // CHECK: ssm.axis n max 256
  ssm.axis n max 256
  // CHECK: ssm.axis i = %chunk
  ssm.axis i = %chunk
  // CHECK: ssm.factor c = chunks x i padded
  ssm.factor c = chunks x i padded
  // CHECK: %[[GIVEN:.*]] = ssm.present %slots
  %given = ssm.present %slots
  // CHECK: ssm.require %[[GIVEN]], "slots are needed"
  ssm.require %given, "slots are needed"
  // CHECK: %[[ROW:.*]] = ssm.load %slots{{$}}
  %row = ssm.load %slots
  // CHECK: %[[S:.*]] = ssm.load %pool[slot = %[[ROW]]] if %negate else %shift
  %s = ssm.load %pool[slot = %row] if %negate else %shift
  // CHECK: ssm.take %[[S]][b = %[[ROW]]] else %shift : f32
  %other = ssm.take %s[b = %row] else %shift : f32
  // CHECK: ssm.store %[[S]], %pool[slot = %[[ROW]]] if %negate
  ssm.store %s, %pool[slot = %row] if %negate
}

// CHECK-LABEL: ssm.kernel @lowered(
// CHECK-NEXT: in %x[b, t] : bf16 contiguous t broadcast [b],
// CHECK-NEXT: in %at[b] : i32) specialized exact_strides {
ssm.kernel @lowered(in %x[b, t] : bf16 contiguous t broadcast [b],
                    in %at[b] : i32) specialized exact_strides {
  // CHECK: %[[PARTIAL:.*]] = ssm.scratch : !ssm.buffer<f32, [t.chunk]>
  %partial = ssm.scratch : !ssm.buffer<f32, [t.chunk]>
  // CHECK: ssm.launch "serial warps=4" {
  ssm.launch "warps=4" {
    // CHECK: %[[I:.*]] = ssm.index t.chunk
    %i = ssm.index t.chunk
    // CHECK: %[[V:.*]] = ssm.load %x[b = %[[I]], t = %[[I]]] in_bounds [t]
    %v = ssm.load %x[b = %i, t = %i] in_bounds [t]
    // CHECK: ssm.contract %[[V]], %[[V]] over [n] into %[[V]] precision bf16
    %w = ssm.contract %v, %v over [n] into %v precision bf16
    // CHECK: ssm.store %[[V]], %[[PARTIAL]]{{$}}
    ssm.store %v, %partial
  }
}

// CHECK-LABEL: ssm.kernel @across(
ssm.kernel @across(in %x[t, n]) {
  // CHECK: %[[V:.*]] = ssm.load %x
  %v = ssm.load %x
  // CHECK: ssm.reduce max %[[V]] over [t, n]
  %top = ssm.reduce max %v over [t, n]
  // CHECK: ssm.contract %[[V]], %[[V]] over [n] like %x
  %dot = ssm.contract %v, %v over [n] like %x
  // CHECK: ssm.recurrence along t reverse (%[[V]], %[[V]]) init(%{{.*}})
  %h, %h_last = ssm.recurrence along t reverse (%v, %v) init(%top)
  // CHECK: ssm.scan along t reverse exclusive (%[[V]]) init(%{{.*}}) identity(0.000000e+00 : f32) {
  %sum, %total = ssm.scan along t reverse exclusive (%v) init(%top)
      identity(0.0 : f32) {
  ^bb0(%earlier: f32, %later: f32):
    %both = arith.addf %earlier, %later : f32
    ssm.yield %both : f32
  }
  // CHECK: :2 = ssm.carry along t chunk 1 as i at %{{.*}} inputs(%{{.*}} = %[[V]] : f32) states(%{{.*}} = %{{.*}} : f32) {
  %y, %last = ssm.carry along t chunk 1 as i at %start
      inputs(%vi = %v : f32) states(%s = %top : f32) {
    %next = arith.addf %s, %vi : f32
    ssm.yield %next, %next : f32, f32
  }
  // CHECK: ssm.mimo_chunk along t keys [n] values [p] ranks [] (%[[V]], %[[V]], %{{.*}}) log_decay(%{{.*}}) weight(%{{.*}}) self_weight(%{{.*}}) init(%{{.*}}) like %x
  %o, %state = ssm.mimo_chunk along t keys [n] values [p] ranks []
      (%v, %v, %dot) log_decay(%dot) weight(%dot) self_weight(%dot) init(%top)
      like %x
  // CHECK: self_weight(%{{.*}}) turn(%[[V]] over m) pairs(half, n){{$}}
  %turned:2 = ssm.mimo_chunk along t keys [half, n] values [p] ranks []
      (%v, %v, %dot) log_decay(%dot) weight(%dot) self_weight(%dot)
      turn(%v over m) pairs(half, n)
}

// CHECK-LABEL: func.func @helper(
func.func @helper(%buffer: !ssm.buffer<f32, [c]>) -> f32 {
  // CHECK: ssm.load %{{.*}} : !ssm.buffer<f32, [c]>
  %v = ssm.load %buffer : !ssm.buffer<f32, [c]>
  return %v : f32
}
