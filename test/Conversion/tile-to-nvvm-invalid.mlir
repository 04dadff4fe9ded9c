// RUN: ssm-opt %s --split-input-file --verify-diagnostics --convert-tile-to-nvvm=arch=sm_86

plan.func @too_much attributes {schedule = "serial", signature = [], types = []} {
  %one = arith.constant 1 : i64
  // expected-error @below {{this needs 200000 bytes of shared memory, but a block on sm_86 has 101376}}
  tile.launch %one "warps=1" #tile.layout<[i = 32]> {
    %block = tile.block_id
  } {shared = 200000}
}

// -----

plan.func @no_layout attributes {schedule = "serial", signature = [], types = []} {
  %one = arith.constant 1 : i64
  tile.launch %one "warps=1" #tile.layout<[i = 32]> {
    // expected-error @below {{needs a layout for each tile; run tile-assign-layouts first}}
    %positions = tile.iota : tensor<32xi32, #tile.layout<[i = 32]>>
  }
}
