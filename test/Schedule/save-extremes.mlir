// RUN: ssm-opt %s -split-input-file %{prepare} --ssm-save-extremes | FileCheck %s

// CHECK-LABEL: @rounded
// CHECK:       ssm.store %{{.*}}, %[[SAVED:[a-z_0-9]+]]
// CHECK:       %[[VALUE:.*]] = ssm.load %[[SAVED]]
// CHECK:       %[[TOP:.*]] = ssm.reduce max %[[VALUE]]
// CHECK:       arith.cmpf oeq, %[[VALUE]], %[[TOP]]
ssm.kernel @rounded(in %x[t], out %y[t]) {
  ssm.launch "serial" {
    %v = ssm.load %x
    %h, %last = ssm.recurrence along t (%v, %v)
    %top = ssm.reduce max %h over [t]
    %wins = arith.cmpf oeq, %h, %top : f32
    ssm.store %v, %y if %wins
  }
}

// -----

// A product has the same bits wherever it is computed.
// CHECK-LABEL: @exact
// CHECK-NOT:   ssm.scratch
ssm.kernel @exact(in %x[t], out %y[t]) {
  ssm.launch "serial" {
    %v = ssm.load %x
    %square = arith.mulf %v, %v : f32
    %top = ssm.reduce max %square over [t]
    %wins = arith.cmpf oeq, %square, %top : f32
    ssm.store %v, %y if %wins
  }
}
