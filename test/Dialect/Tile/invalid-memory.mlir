// RUN: ssm-opt %s --verify-diagnostics

#i = #tile.layout<[i = 2]>
#nk = #tile.layout<[k = 16, n = 8]>
!i = tensor<2xf32, #i>
!j = tensor<2xf32, #tile.layout<[j = 2]>>
!ints = tensor<2xi32, #i>
!half = tensor<2xf16, #i>
!b = !tile.shared<f16, #nk>
!view = !tile.view<f32, #i>
!shared = !tile.shared<f32, #i>
!signals = !tile.shared<i64, #tile.layout<[]>>

func.func @view_bounds(%n: i64, %ok: i1) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a stride and two bounds for each axis}}
    %r = tile.view %n if %ok strides[] from[] to[] {vector = 1} : !view
  }
  return
}

func.func @view_contiguous(%n: i64, %k: i32, %ok: i1) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the contiguous axis to be one of the view's}}
    %r = tile.view %n if %ok strides[%n] from[%k] to[%k] {contiguous = "j", vector = 1} : !view
  }
  return
}

func.func @view_vector(%n: i64, %k: i32, %ok: i1) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a vector that divides the contiguous axis}}
    %r = tile.view %n if %ok strides[%n] from[%k] to[%k] {contiguous = "i", vector = 4} : !view
  }
  return
}

func.func @view_natural(%n: i64, %k: i32, %ok: i1) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a natural view to name its in-place buffer}}
    %r = tile.view %n if %ok strides[%n] from[%k] to[%k] {natural, vector = 1} : !view
  }
  return
}

func.func @load(%n: i64, %view: !view) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the result to have the axes ["i"]}}
    %r = tile.load %view : (!view) -> !j
  }
  return
}

func.func @load_mask(%n: i64, %i: !i, %view: !view) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the mask to have elements of type 'i1'}}
    %r = tile.load %view mask %i : (!view, !i) -> !i
  }
  return
}

func.func @store(%n: i64, %half: !half, %view: !view) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the value to have elements of type 'f32'}}
    tile.store %half, %view : !half, !view
  }
  return
}

func.func @store_offsets(%n: i64, %i: !i, %ints: !ints, %view: !view) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the offsets to have elements of type 'i64'}}
    tile.store %i, %view offsets %ints : !i, !view, !ints
  }
  return
}

func.func @alloc_element(%n: i64) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a tile of numbers}}
    %r = tile.alloc : !tile.shared<index, #i>
  }
  return
}

func.func @alloc_offset(%n: i64) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected an offset that is a multiple of 16}}
    %r = tile.alloc {offset = 4} : !shared
  }
  return
}

func.func @alloc_slots(%n: i64) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{attribute 'slots' failed to satisfy constraint}}
    %r = "tile.alloc"() <{slots = 0}> : () -> !shared
  }
  return
}

func.func @alloc_layout(%n: i64) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a basis for each bit of an element's offset}}
    %r = tile.alloc : !tile.shared<f32, #tile.layout<[i = 2], [i 1, 0]>>
  }
  return
}

func.func @write(%n: i64, %j: !j, %buffer: !shared) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the value to have the axes ["i"]}}
    tile.write %j, %buffer : !j, !shared
  }
  return
}

func.func @read(%n: i64, %buffer: !shared) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the result to have elements of type 'f32'}}
    %r = tile.read %buffer : !shared to !half
  }
  return
}

func.func @read_operand(%n: i64, %buffer: !shared) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the operand 'a' or 'b'}}
    %r = tile.read %buffer {operand = "c"} : !shared to !i
  }
  return
}

func.func @read_index(%n: i64, %ints: !ints, %buffer: !shared) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected an index together with its axis}}
    %r = tile.read %buffer at %ints : !ints : !shared to !i
  }
  return
}

func.func @copy_threads(%n: i64, %view: !view, %buffer: !shared) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the threads to lie along the view's axes}}
    tile.copy #nk %view, %buffer : !view, !shared
  }
  return
}

func.func @copy_map(%n: i64, %k: i32, %view: !view, %buffer: !shared) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a tile.tensor_copy for a slot and a map}}
    tile.copy #i %view, %buffer[%k] by %n : i64 : !view, !shared
  }
  return
}

func.func @copy_buffer(%n: i64, %view: !view, %b: !b) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the buffer to have the axes ["i"]}}
    tile.copy #i %view, %b : !view, !b
  }
  return
}

func.func @tensor_copy(%n: i64, %k: i32, %ok: i1, %view: !view, %buffer: !shared, %signals: !signals) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a buffer with a layout}}
    tile.tensor_copy %view, %buffer[%k] by %n from %n signals %signals if %ok : !view, !shared, i64, !signals
  }
  return
}

func.func @block_id(%n: i64, %buffer: !shared) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the scratch to have the axes []}}
    %r = tile.block_id ticket %n, %buffer : !shared
  }
  return
}

func.func @block_id_counter(%n: i64) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a counter together with its scratch}}
    %r = "tile.block_id"(%n) <{operandSegmentSizes = array<i32: 1, 0>}> : (i64) -> i32
  }
  return
}

func.func @loop_states(%n: i64, %f: f32) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected each state to keep its type}}
    %r = tile.loop %n by 4 as "i" (%f) : (f32) -> f32 {
    ^bb0(%iteration: i32, %start: i64, %count: i32, %state: f32):
      tile.yield %count : i32
    }
  }
  return
}

func.func @loop_position(%n: i64) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected an iteration, a start and a length of i32, i64 and i32}}
    tile.loop %n by 4 as "i" () : () -> () {
    ^bb0(%iteration: i32, %start: i32, %count: i32):
      tile.yield
    }
  }
  return
}

func.func @no_signals(%n: i64) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected at least one ring}}
    "tile.init_signals"() : () -> ()
  }
  return
}

func.func @init_signals(%n: i64, %buffer: !shared) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected signals of one i64 in each slot}}
    tile.init_signals %buffer : !shared
  }
  return
}

func.func @await(%n: i64, %k: i32, %buffer: !shared) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected signals of one i64 in each slot}}
    tile.await %buffer for %k : !shared
  }
  return
}

func.func @wait(%n: i64) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{attribute 'pending' failed to satisfy constraint}}
    "tile.wait"() <{pending = -1 : i32}> : () -> ()
  }
  return
}

func.func @launch_shape(%n: i64) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a tile whose layout gives its shape}}
    %r = arith.constant dense<0.0> : tensor<4xf32, #i>
  }
  return
}

func.func @launch_space(%n: i64, %f: f32) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected the launch to have an axis "j" of size 2}}
    %r = tile.broadcast %f : f32 to !j
  }
  return
}

func.func @launch_threads(%n: i64, %f: f32) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a basis for each of the 5 bits of a thread's number}}
    %r = tile.broadcast %f : f32 to tensor<2xf32, #tile.layout<[i = 2], [i 1]>>
  }
  return
}

func.func @launch_memory(%n: i64, %view: !view) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected memory that comes from a tile.view or a tile.alloc}}
    %r = tile.load %view : (!view) -> !i
  }
  return
}

func.func @barrier_on_the_host() {
  // expected-error @below {{expects parent op to be one of 'tile.launch, tile.role, tile.loop'}}
  tile.barrier
  return
}

func.func @commit_on_the_host() {
  // expected-error @below {{expects parent op to be one of 'tile.launch, tile.role, tile.loop'}}
  tile.commit
  return
}

func.func @window_steps(%n: i64, %view: !tile.view<f32, #tile.layout<[t = 8]>>) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a step for each tap}}
    %x = tile.window %view {axis = "t", shift = 0, taps = ["k"], steps = array<i64>} : (!tile.view<f32, #tile.layout<[t = 8]>>) -> tensor<4x8xf32, #tile.layout<[k = 4, t = 8]>>
  }
  return
}

func.func @window_axis(%n: i64, %view: !tile.view<f32, #tile.layout<[t = 8]>>) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected to slide along an axis of the view}}
    %x = tile.window %view {axis = "c", shift = 0, taps = [], steps = array<i64>} : (!tile.view<f32, #tile.layout<[t = 8]>>) -> tensor<8xf32, #tile.layout<[t = 8]>>
  }
  return
}

func.func @window_taps(%n: i64, %view: !tile.view<f32, #tile.layout<[t = 8]>>) {
  tile.launch %n "warps=1" #i {
    // expected-error @below {{expected a result over the view's axes and the taps}}
    %x = tile.window %view {axis = "t", shift = 0, taps = ["k"], steps = array<i64: 1>} : (!tile.view<f32, #tile.layout<[t = 8]>>) -> tensor<8xf32, #tile.layout<[t = 8]>>
  }
  return
}
