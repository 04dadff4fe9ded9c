// RUN: ssm-opt %s --split-input-file --verify-diagnostics

func.func @arguments(%n: i64) {
  tile.launch %n "warps=4" #tile.layout<[i = 32]> {
    // expected-error @+1 {{expected a turn, a count of chunks and a group, of i32}}
    tile.role "state" warps 4 registers 128 {
    ^bb0(%turn: i32):
    }
  }
  return
}

// -----

func.func @last(%n: i64) {
  tile.launch %n "warps=4" #tile.layout<[i = 32]> {
    // expected-error @+1 {{expected only roles to follow}}
    tile.role "state" warps 4 registers 128 {
    ^bb0(%turn: i32, %passed: i32, %group: i32):
    }
    tile.barrier
  }
  return
}

// -----

func.func @warps(%n: i64) {
  tile.launch %n "warps=4" #tile.layout<[i = 32]> {
    // expected-error @+1 {{expected a power of two of warps}}
    tile.role "state" warps 3 registers 128 {
    ^bb0(%turn: i32, %passed: i32, %group: i32):
    }
  }
  return
}

// -----

func.func @registers(%n: i64) {
  tile.launch %n "warps=4" #tile.layout<[i = 32]> {
    // expected-error @+1 {{expected a multiple of 8 registers}}
    tile.role "state" warps 4 registers 100 {
    ^bb0(%turn: i32, %passed: i32, %group: i32):
    }
  }
  return
}

// -----

func.func @warpgroup(%n: i64) {
  tile.launch %n "warps=4" #tile.layout<[i = 32]> {
    tile.role "loads" warps 1 registers 24 {
    ^bb0(%turn: i32, %passed: i32, %group: i32):
    }
    // expected-error @+1 {{expected the registers of the rest of its warpgroup}}
    tile.role "stores" warps 1 registers 40 {
    ^bb0(%turn: i32, %passed: i32, %group: i32):
    }
  }
  return
}

// -----

func.func @arrivals(%n: i64) {
  tile.launch %n "warps=4" #tile.layout<[i = 32]> {
    %signals = tile.alloc : !tile.shared<i64, #tile.layout<[]>>
    // expected-error @+1 {{expected a number of arrivals for each ring}}
    tile.init_signals %signals {arrivals = array<i64: 1, 4>} : !tile.shared<i64, #tile.layout<[]>>
  }
  return
}

// -----

func.func @peel(%n: i64, %k: i32) {
  tile.launch %n "warps=4" #tile.layout<[i = 32]> {
    tile.loop %n by 32 as "i" () : () -> () {
    ^bb0(%iteration: i32, %start: i64, %count: i32):
      // expected-error @+1 {{expected a size for each extent}}
      tile.peel [%k] is [16, 32]
      tile.yield
    }
  }
  return
}
