// RUN: ssm-opt %s --ssm-expand-axes | FileCheck %s --implicit-check-not=ssm.factor

// CHECK-LABEL: @groups(
ssm.kernel @groups(in %x[h] : f32, in %w[g] : f32, out %y[] : f32) specialized {
  // With no groups, the division is by 1 and the requirement decides.
  // CHECK: %[[H:.*]] = ssm.extent h
  // CHECK: %[[G:.*]] = ssm.extent g
  // CHECK: %[[DIVISOR:.*]] = arith.maxsi %[[G]], %c1_i64
  // CHECK: %[[J:.*]] = arith.divsi %[[H]], %[[DIVISOR]]
  // CHECK: ssm.require %{{.*}}, "the extent of 'h' must be a multiple of that of 'g'"
  // CHECK: ssm.axis j = %[[J]]
  ssm.factor h = g x j
  // CHECK: %[[GROUP:.*]] = ssm.index g
  // CHECK: %[[START:.*]] = arith.muli %[[GROUP]]
  // CHECK: %[[HEAD:.*]] = arith.addi %[[START]]
  // CHECK: %[[V:.*]] = ssm.load %x[h = %[[HEAD]]] in_bounds [h]
  %v = ssm.load %x
  // CHECK: ssm.reduce add %[[V]] over [g, j]
  %sum = ssm.reduce add %v over [h]
  ssm.store %sum, %y
}

// CHECK-LABEL: @padded(
ssm.kernel @padded(in %x[t] : f32, out %y[] : f32) specialized {
  %four = arith.constant 4 : i64
  ssm.axis i = %four
  // CHECK: %[[LOWEST:.*]] = arith.constant 0xFF800000
  // CHECK: %[[T:.*]] = ssm.extent t
  // CHECK: %[[CHUNKS:.*]] = arith.ceildivsi %[[T]], %c4_i64
  // CHECK: ssm.axis chunks = %[[CHUNKS]]
  ssm.factor t = chunks x i padded
  // CHECK: %[[V:.*]] = ssm.load %x[t = %[[AT:.*]]]{{$}}
  %v = ssm.load %x
  // CHECK: %[[REAL:.*]] = arith.cmpi ult, %[[AT]], %[[T]]
  // CHECK: %[[MASKED:.*]] = arith.select %[[REAL]], %[[V]], %[[LOWEST]]
  // CHECK: ssm.reduce max %[[MASKED]] over [chunks, i]
  %top = ssm.reduce max %v over [t]
  ssm.store %top, %y
}

// CHECK-LABEL: @broadcast(
ssm.kernel @broadcast(in %x[b, n] : f32 broadcast [b, n], out %y[b, n] : f32,
                      scalar %row : i64) specialized exact_strides {
  %four = arith.constant 4 : i64
  ssm.axis n = %four
  // CHECK: ssm.load %x[b = %c0_i64, n = %c0_i64] in_bounds [n]{{$}}
  %v = ssm.load %x
  // A given index keeps its bounds check.
  // CHECK: %[[VALID:.*]] = arith.cmpi ult, %row
  // CHECK: ssm.load %x[b = %c0_i64, n = %c0_i64] in_bounds [n] if %[[VALID]]
  %w = ssm.load %x[b = %row]
  %sum = arith.addf %v, %w : f32
  ssm.store %sum, %y
}

// CHECK-LABEL: @any_strides(
ssm.kernel @any_strides(in %x[b] : f32 broadcast [b], out %y[b] : f32)
    specialized {
  // CHECK: %[[B:.*]] = ssm.index b
  // CHECK: ssm.load %x[b = %[[B]]] in_bounds [b]
  %v = ssm.load %x
  ssm.store %v, %y
}
