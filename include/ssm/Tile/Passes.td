// The IR in the descriptions is abridged. The lit tests have it in full.

include "mlir/Pass/PassBase.td"

// A launch is not isolated from the host's code, so these run on the module.
class LaunchPass<string name> : Pass<name, "::mlir::ModuleOp">;

defvar sharedLimit = Option<"sharedLimit", "shared-limit", "int", "232448",
                            "The bytes of shared memory that a block may have">;

def SplitRolesPass : LaunchPass<"tile-split-roles"> {
  let summary = "Shares a loop out among warps with roles (internal)";
  let description = [{
    This is warp specialisation, where the schedule has `roles`. One warp takes the
    loop's large loads and another its large stores. With `ahead`, further warps
    take what neither depends on the largest state nor has its rows. Each role
    gets a loop of its own, and a value that crosses goes through a shared tile,
    a *channel*.

    ```mlir
    // Before
    tile.loop { %k = tile.load %view   %s = tile.mma %q, %k   tile.mma %v, %s }
    // After
    tile.role "state" { tile.loop { %s = tile.read %S   tile.mma %v, %s } }
    tile.role "ahead" { tile.loop { %k = tile.read %K   %s = tile.mma %q, %k
                                    tile.write %s, %S } }
    tile.role "loads" { tile.loop { tile.copy %view, %K } }
    ```
  }];
}

def PersistBlocksPass : LaunchPass<"tile-persist-blocks"> {
  let summary = "Has as many blocks as fit on the GPU take turns at the work (internal)";
  let description = [{
    It acts on roles, where the schedule has `persist`. The roles that run ahead
    start on the next work item while the state's warps end the last.

    Where all items are equally long, each block gets an equal share of all
    iterations. An item may then start in one block and end in the next, which
    takes over its states through memory.

    ```mlir
    // Before
    tile.launch %items "..." {
      tile.role "state" warps 4 registers 248 { tile.loop ... }
    // After
    tile.launch %resident_blocks "..." {
      tile.role "state" warps 4 registers 248 turns %count {
        tile.take_over %earlier_flag if %continues_an_item
        tile.loop ...
        tile.hand_over %flag if %stops_early
      }
    ```
  }];
}

def AssignLayoutsPass : LaunchPass<"tile-assign-layouts"> {
  let summary = "Says which thread holds each element of each tile";
  let description = [{
    GEMMs, scans, reductions and carried states fix a layout, which elementwise
    ops inherit. Any other value is computed in each layout that a consumer
    wants, unless computing it once and converting it is cheaper. Each
    conversion that remains is a `tile.convert`.

    ```mlir
    // Before
    %v = tile.load %view : ... -> tensor<32x4xf32, #tile.layout<[c = 32, t = 4]>>
    // After. Lane i holds c = i, and each t in a register.
    %v = tile.load %view
        : ... -> tensor<32x4xf32, #tile.layout<[c = 32, t = 4], [c 1, c 2, c 4, c 8, c 16]>>
    ```
  }];
  let options = [Option<"remarks", "remarks", "bool", "false",
                        "Emit a remark at each conversion">];
}

def StageSharedPass : LaunchPass<"tile-stage-shared"> {
  let summary = "Sends conversions and a loop's inputs through shared memory";
  let description = [{
    A converted or gathered value is written once and read in each layout. A
    load that depends on nothing in its loop but the position becomes a copy,
    for `tile-pipeline` to issue early, and a read.

    ```mlir
    // Before
    %x = tile.load %view     // in a loop
    %y = tile.convert %s : !rows to !columns
    // After
    tile.copy #threads %view, %X
    %x = tile.read %X
    tile.write %s, %S
    %y = tile.read %S : !shared to !columns
    ```
  }];
}

def UseWarpgroupsPass : LaunchPass<"tile-use-warpgroups"> {
  let summary = "Gives GEMMs on shared tiles to Hopper's warpgroups";
  let description = [{
    Where the schedule has `wgmma`, a `tile.mma` of at least 64 rows whose
    `b` comes from shared memory becomes a `tile.wgmma`, and that tile gets a
    layout which the hardware can read. For tf32, threads first write a rounded copy
    of `b`. Other GEMMs stay as they are.

    ```mlir
    // Before
    %b = tile.read %B
    %sum = tile.mma %a, %b into %c
    // After
    %sum = tile.wgmma %a, %B into %c
    ```
  }];
  let options = [Option<"remarks", "remarks", "bool", "false",
                        "Emit a remark at each GEMM that stays">];
}

def UseTensorCopiesPass : LaunchPass<"tile-use-tensor-copies"> {
  let summary = "Gives large, aligned copies a tensor map";
  let description = [{
    It acts where the schedule has `tma`, on copies whose readers lose nothing by
    a layout that TMA can write.

    ```mlir
    // Before
    tile.copy #threads %view, %K
    // After. The map is built on the host.
    %map = plan.tensor_map %base extents [...] strides [...] element 2 box [64, 32, 1, 1] ...
    tile.copy #threads %view, %K by %map
    ```
  }];
}

def SwizzlePass : LaunchPass<"tile-swizzle"> {
  let summary = "Lays out each shared tile for wide, conflict-free accesses";
  let description = [{
    A tile that has a layout keeps it.

    ```mlir
    // Before
    %S = tile.alloc : !tile.shared<f32, #tile.layout<[i = 32, j = 32]>>
    // After. A step of the offset to the next row also moves along j.
    %S = tile.alloc : !tile.shared<f32, #tile.layout<[i = 32, j = 32],
        [j 1, j 2, j 4, j 8, j 16, i 1 + j 4, i 2 + j 8, i 4 + j 16, ...]>>
    ```
  }];
}

def OrderOpsPass : LaunchPass<"tile-order-ops"> {
  let summary = "Orders ops so that few barriers and registers are needed";
  let description = [{
    Work is grouped by the number of trips through shared memory behind it, so
    one barrier serves a whole group. Loads from global memory come first in
    their group, and everything else just before its first use.

    ```mlir
    // Before
    tile.write %x, %X   %a = tile.read %X   tile.write %y, %Y   %b = tile.read %Y
    // After
    tile.write %x, %X   tile.write %y, %Y   %a = tile.read %X   %b = tile.read %Y
    ```
  }];
}

def PipelinePass : LaunchPass<"tile-pipeline"> {
  let summary = "Issues a loop's copies ahead of their iteration, into rings";
  let description = [{
    Copies of four bytes or more a thread become asynchronous. Narrower ones are
    loaded at the start of an earlier iteration and written at its end.
    Where memory is short, a tile that is last read well before the iteration
    ends has one slot, and is refilled from then on.

    ```mlir
    // Before
    tile.loop { tile.copy %chunk, %X   %x = tile.read %X }
    // After, with stages=2
    %X = tile.alloc {slots = 2}
    tile.copy %first_chunk, %X[%c0]   tile.commit
    tile.loop { tile.wait 0 for %X
                tile.copy %next_chunk, %X[%next_slot]   tile.commit
                %x = tile.read %X[%slot] }
    ```
  }];
  let options = [sharedLimit];
}

def ConnectRolesPass : LaunchPass<"tile-connect-roles"> {
  let summary = "Makes each channel a ring, with acquires and releases (internal)";
  let description = [{
    The rings get as many slots as fit. A producer acquires a slot before its
    first write and releases it after its last, and so does a consumer around its
    reads.

    ```mlir
    // Before, in the producer and in the consumer
    tile.write %s, %S                %s = tile.read %S
    // After
    tile.acquire %free for %i        tile.await %full for %i
    tile.write %s, %S[%slot]         %s = tile.read %S[%slot]
    tile.release %full for %i of %S  tile.release %free for %i of %S
    ```
  }];
  let options = [sharedLimit];
}

def AllocateSharedPass : LaunchPass<"tile-allocate-shared"> {
  let summary = "Gives each shared tile an offset, and each launch a size";
  let description = [{
    Tiles whose lives do not overlap share memory. A tile that a loop uses lives
    for the whole loop, as sharing there costs barriers, unless memory is short.

    ```mlir
    // Before
    %A = tile.alloc {slots = 2}     // 4,096 bytes a slot
    %X = tile.alloc {slots = 2}
    // After
    %A = tile.alloc {offset = 0, slots = 2}
    %X = tile.alloc {offset = 8192, slots = 2}
    ```
  }];
  let options = [sharedLimit];
}

def PlaceBarriersPass : LaunchPass<"tile-place-barriers"> {
  let summary = "Puts a barrier between accesses of different threads that conflict";
  let description = [{
    It covers allocated shared memory, and buffers that are updated in place.

    ```mlir
    // Before
    tile.write %s, %S   %t = tile.read %S
    // After
    tile.write %s, %S   tile.barrier   %t = tile.read %S
    ```
  }];
}

def PlaceEvaluationsPass : LaunchPass<"tile-place-evaluations"> {
  let summary = "Has values computed early where that frees registers (internal)";
  let description = [{
    The consumers of a scan get a `tile.interleave`. Beside GEMMs, a sum or the
    update of a large state gets a `tile.evaluate`.

    ```mlir
    // Before
    %p = tile.mma ...   %sum = tile.reduce add %p   %q = tile.mma ...
    // After. %p is dead before %q needs registers.
    %p = tile.mma ...   %sum = tile.reduce add %p   tile.evaluate %sum   %q = tile.mma ...
    ```
  }];
}

def PlaceGemmWaitsPass : LaunchPass<"tile-place-gemm-waits"> {
  let summary = "Issues GEMMs in groups, and waits for each as late as it can (internal)";
  let description = [{
    ```mlir
    // Before
    %a = tile.wgmma   %x = arith.mulf %a   %b = tile.wgmma   tile.write %x
    // After
    %a = tile.wgmma   %b = tile.wgmma {joins}   tile.wgmma_wait 1
    %x = arith.mulf %a   tile.write %x
    ```
  }];
}

def PeelLoopsPass : LaunchPass<"tile-peel-loops"> {
  let summary = "Gives whole tiles a copy of their loop's body without masks (internal)";
  let description = [{
    It acts where the schedule has `peel`.

    ```mlir
    // Before
    tile.loop { ... }
    // After. The conversion to NVVM makes the copy.
    tile.loop { tile.peel[%width] is [128]   ... }
    ```
  }];
}
