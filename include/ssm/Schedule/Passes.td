// The IR in the descriptions is abridged. The lit tests have it in full.

include "mlir/Pass/PassBase.td"

class KernelPass<string name> : Pass<name, "::mlir::ssm::KernelOp"> {
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect"];
}

def MergeLoadsPass : KernelPass<"ssm-merge-loads"> {
  let summary = "Loads both members of a contiguous pair at once (internal)";
  let description = [{
    Takes a kernel in core form. A load at position 0 or 1 of a contiguous axis of
    extent 2, such as a complex number's, becomes a take from a load of the whole
    axis. Memory is then read in runs, and once for both members.

    ```mlir
    // Before
    %re = ssm.load %x[t = %t, z = %c0]
    %im = ssm.load %x[t = %t, z = %c1]
    // After, and after CSE
    %pair = ssm.load %x[t = %t, z = %z]
    %re = ssm.take %pair[z = %c0] : f32
    %im = ssm.take %pair[z = %c1] : f32
    ```
  }];
}

def SpreadOperandsPass : KernelPass<"ssm-spread-operands"> {
  let summary = "Makes a GEMM's operands vary over its axes (internal)";
  let description = [{
    Takes a kernel in core form. An operand with stride 0 lacks an axis, and
    tensor cores take whole tiles. So where an operand of a contraction or of an
    `ssm.mimo_chunk` lacks one that the GEMMs need, it is masked by that axis's
    bounds, which leaves its value as it is.

    ```mlir
    // Before
    %sum = ssm.contract %a, %b over [k]     // %a does not vary over k
    // After
    %spread = arith.select %k_is_inside, %a, %zero : f32
    %sum = ssm.contract %spread, %b over [k]
    ```
  }];
}

def AssumeUnitPass : KernelPass<"ssm-assume-unit"> {
  let summary = "Compiles for calls in which a derived axis has one position (internal)";
  let description = [{
    Takes a kernel in core form, and makes `axis` static. Where each group has one
    head, the sums over a group's heads then need no scratch and no launch. Other
    calls go to another candidate.

    ```mlir
    // Before
    ssm.axis j = %heads_in_group
    // After, with axis=j
    ssm.require %is_one, "the extent of 'j' must be 1"
    ssm.axis j = %c1
    ```
  }];
  let options = [Option<"axis", "axis", "std::string", [{""}], "The axis">];
}

def ArrangeGemmsPass : KernelPass<"ssm-arrange-gemms"> {
  let summary = "Orders the operands of a carry's GEMMs, and chains their sums (internal)";
  let description = [{
    Takes a kernel in core form. The left operand of a contraction gives the rows
    that warps share out. In a carry, the axes are ranked once: the state's
    independent rows, its other axes, the chunk, and its twins. Each contraction
    has its highest axis on the left, so values over the same axes are in the same
    threads. A contraction that is added to a value accumulates into it instead.

    ```mlir
    // Before
    %added = ssm.contract %k, %v over [i]
    %next = arith.addf %S, %added : f32
    // After. The state's rows, p, come from %v.
    %next = ssm.contract %v, %k over [i] into %S
    ```
  }];
}

def SetChunksPass : KernelPass<"ssm-set-chunks"> {
  let summary = "Gives each carry with `chunk max` the schedule's length (internal)";
  let description = [{
    Takes scheduled launches. The twins of a chunk get the same limit.

    ```mlir
    // Before
    ssm.carry along t chunk max 64 as i ...
    // After, in a launch with chunk=32
    ssm.carry along t chunk 32 as i ...
    ```
  }];
}

def SaveResidualsPass : KernelPass<"ssm-save-residuals"> {
  let summary = "Passes a recurrence's checkpoints from the forward to the backward (internal)";
  let description = [{
    Takes scheduled launches whose chunks are set, and adds the argument
    `residuals`. A forward stores there the states of its one recurrence at every
    `interval` steps, and the inverse of each chunk's `ssm.solve`. With `backward`
    they are loaded, in place of the walk that would find them again. The options
    fix the layout, so any candidate can read what any other has written.

    ```mlir
    // Before
    ssm.carry along t chunk 16 ... states(%S = %zero : f32) {
    // After, in a forward. The scratch buffer is a part of `residuals`.
    %saved = ssm.scratch ... : !ssm.buffer<f32, [residuals.block, p, n]>
    ssm.carry along t chunk 16 ... states(%S = %zero : f32) {
      ssm.store %S, %saved[residuals.block = %number, ...]
    ```
  }];
  let options = [
    Option<"backward", "backward", "bool", "false", "Load them">,
    Option<"walk", "walk", "std::string", [{"ssm.carry"}], "The recurrence's op">,
    Option<"reverse", "reverse", "bool", "false", "Its direction">,
    Option<"interval", "interval", "int64_t", "64", "The steps between checkpoints">,
    Option<"narrow", "narrow", "bool", "false", "Round the states to bf16">,
    ListOption<"states", "states", "std::string",
               "Each state's axes as `b+c+n`, outermost first, or `none` if it is unused">,
    Option<"inverse", "inverse", "std::string", [{"none"}],
           "The axes along which inverses differ">
  ];
}

def SaveInversesPass : KernelPass<"ssm-save-inverses"> {
  let summary = "Inverts each chunk's matrix once in a backward pass (internal)";
  let description = [{
    Takes scheduled launches whose chunks are set. The walk that gives out a
    carry's checkpoints also stores the inverse of its `ssm.solve`. The walk back
    loads that, and its solves become one GEMM each.

    ```mlir
    // Before
    ssm.carry along t ...         { ... ssm.solve %a, %b along i over u ... }
    ssm.carry along t reverse ... { ... ssm.solve %a, %b along i over u ... }
    // After
    ssm.carry along t ...         { ... ssm.store %inverse, %saved[...] ... }
    ssm.carry along t reverse ... { %inverse = ssm.load %saved[...]
                                    ... ssm.contract %inverse, %b_u over [u] ... }
    ```
  }];
}

def ExpandSolvePass : KernelPass<"ssm-expand-solve"> {
  let summary = "Rewrites each ssm.solve as GEMMs (internal)";
  let description = [{
    Takes scheduled launches whose chunks are set. The inverse of the diagonal
    blocks is doubled in size by two GEMMs at a time, and then multiplies the
    right-hand side. A solve and its transpose build the same inverse.

    ```mlir
    // Before
    %x = ssm.solve %a, %b along i over u
    // After. %T2 inverts the 2 x 2 diagonal blocks. Renaming takes are left out.
    %product = ssm.contract %T2, %minus_a over [...]
    %between = arith.select %is_between_blocks, %product, %zero : f32
    %T4 = ssm.contract %between, %T2 over [...] into %T2
    ...
    %x = ssm.contract %T32, %b_u over [u]
    ```
  }];
}

def SaveStagesPass : KernelPass<"ssm-save-stages"> {
  let summary = "Saves values that cost more to recompute than to load (internal)";
  let description = [{
    Takes a kernel in core form. These go through scratch buffers:

    - an operand of a loop of GEMMs that needs a convolution, or a sum across
      blocks;
    - with `unaligned`, such an operand that several heads share, if its rows lie
      along the walk. The copy's rows are aligned;
    - a value behind a recurrence that is needed again at other steps, or after a
      sum across blocks, as by a convolution's gradient or a norm over heads.

    The work between them becomes launches without schedules. A kernel with no
    such value stays as it is.

    ```mlir
    // Before
    %k = ssm.reduce add %taps over [w]
    ... ssm.mimo_chunk ... (%q, %k, %v)
    // After
    ssm.launch { %k = ssm.reduce add %taps over [w]   ssm.store %k, %saved[...] }
    ssm.launch { %k = ssm.load %saved[...]   ... ssm.mimo_chunk ... (%q, %k, %v) }
    ```
  }];
  let options = [Option<"unaligned", "unaligned", "bool", "false",
                        "Whether rows may have any length and address">];
}

def ChooseSchedulePass : KernelPass<"ssm-choose-schedule"> {
  let summary = "Gives each launch a schedule";
  let description = [{
    Takes a kernel in core form, and moves its work into one `ssm.launch` if it
    has none. For each launch without a schedule, it lists those that suit what
    the launch holds, prices them on calls of many sizes, and takes the fastest.
    `words` override its choices for the first launch.

    ```mlir
    // Before
    ssm.kernel @scan(...) specialized {
      %v = ssm.load %x[...]
    // After
    ssm.kernel @scan(...) specialized {
      ssm.launch "serial tile.c=128 threads=c:128 warps=4 chunk=32 stages=4" {
        %v = ssm.load %x[...]
    ```
  }];
  let options = [
    Option<"words", "words", "std::string", [{""}], "Schedule words to pin">,
    Option<"arch", "arch", "std::string", [{""}], "The architecture">,
    Option<"warpgroups", "warpgroups", "bool", "true",
           "Without `arch`, whether that is sm_90a and not sm_80">];
}

def ExpandMimoGradientPass : KernelPass<"ssm-expand-mimo-gradient"> {
  let summary = "Rewrites a backward pass so that its chunks are independent";
  let description = [{
    Takes a scheduled launch with an `ssm.mimo_gradient`. One new launch saves
    the state before each chunk, and another the gradient of the state after it;
    they are left without a schedule. The launch itself then has a block for each
    chunk, and walks the axis of its largest sum.

    ```mlir
    // Before
    ssm.launch "..." { %d:8 = ssm.mimo_gradient %o (%d_o, %d_last) }
    // After
    ssm.launch { ... ssm.mimo_chunk along t ...           ssm.store ..., %states[...] }
    ssm.launch { ... ssm.mimo_chunk along t reverse ...   ssm.store ..., %d_states[...] }
    ssm.launch "..." { ... ssm.load %states[...]   ssm.load %d_states[...]
                       ... ssm.contract ... }
    ```
  }];
}

def SaveExtremesPass : KernelPass<"ssm-save-extremes"> {
  let summary = "Stores each value that is compared with its own maximum";
  let description = [{
    Takes a kernel with launches. The gradient of a maximum or minimum goes to the
    positions that equal it, and a value that is computed twice may round
    differently. Such a value goes through a scratch buffer instead.

    ```mlir
    // Before
    %top = ssm.reduce max %h over [t]
    %wins = arith.cmpf oeq, %h, %top : f32
    // After
    ssm.store %h, %saved[...]
    %same = ssm.load %saved[...]
    %top = ssm.reduce max %same over [t]
    %wins = arith.cmpf oeq, %same, %top : f32
    ```
  }];
}

def SplitAxesPass : KernelPass<"ssm-split-axes"> {
  let summary = "Cuts axes into the tiles and segments of the schedule";
  let description = [{
    An axis `a` becomes `a.block`, spread over the grid, and `a.tile`. A sum over
    it becomes a sum of partial sums. A scan along it becomes a sum of each
    segment, a scan of those sums, and a scan of each segment from there, and so
    does a carry that is affine in its states. Values
    that cross blocks go through scratch buffers, except under a look-back.

    ```mlir
    // Before
    %sum = ssm.reduce add %last over [c]
    // After, with tile.c=32
    %part = ssm.reduce add %last over [c.tile]
    ssm.store %part, %scratch[...]
    %parts = ssm.load %scratch[...]
    %sum = ssm.reduce add %parts over [c.block]
    ```
  }];
}

def ExpandMimoPass : KernelPass<"ssm-expand-mimo"> {
  let summary = "Rewrites each ssm.mimo_chunk as a carry of four GEMMs";
  let description = [{
    The carry takes chunks of the schedule's size. One that only sums up a
    segment needs a single GEMM, and may take chunks of twice that size.

    ```mlir
    // Before
    %o, %last = ssm.mimo_chunk along t keys [n] values [p] ranks [] (%q, %k, %v) ...
    // After, without the decays, weights and masks
    %o, %last = ssm.carry along t chunk 32 as i ... states(%S = %init : f32) {
      %scores = ssm.contract %q, %k_u over [n]
      %old = ssm.contract %S, %q over [n]
      %out = ssm.contract %v_u, %scores over [u] into %old
      %next = ssm.contract %v, %k over [i] into %S
      ssm.yield %out, %next : f32, f32
    }
    ```
  }];
}

def ChunkScansPass : KernelPass<"ssm-chunk-scans"> {
  let summary = "Rewrites scans along the walked axis as carries";
  let description = [{
    The carry scans one chunk of the schedule's size, and carries those members
    of the tuple that something reads.

    ```mlir
    // Before
    %sums, %total = ssm.scan along t (%x) init(%zero) ...
    // After
    %sums, %total = ssm.carry along t chunk 16 as t.chunk at %start
        inputs(%chunk = %x : f32) states(%before = %zero : f32) {
      %partial, %after = ssm.scan along t.chunk (%chunk) init(%before) ...
      ssm.yield %partial, %after : f32, f32
    }
    ```
  }];
}

def OutlineLaunchesPass : KernelPass<"ssm-outline-launches"> {
  let summary = "Splits a launch until each has one loop in one direction";
  let description = [{
    A value that needs another loop goes through a scratch buffer. A carry that
    runs against its consumer's loop saves its state before each chunk, and the
    consumer replays each chunk from there. Stores are then grouped into
    launches, each with a copy of the ops that it needs. A launch that walks
    another axis than the first is left without a schedule.

    ```mlir
    // Before
    ssm.launch "..." { %h = ssm.carry along t ...
                       ssm.carry along t reverse ... inputs(%each = %h : f32) }
    // After
    ssm.launch "..." { ssm.carry along t ... { ssm.store %state, %saved[...] ... } }
    ssm.launch "..." { %state = ssm.load %saved[...]
                       %h = ssm.scan along t.chunk ... init(%state)
                       ssm.carry along t reverse ... }
    ```
  }];
}

def FuseCarriesPass : KernelPass<"ssm-fuse-carries"> {
  let summary = "Merges all work along the walked axis into one carry";
  let description = [{
    Afterwards a launch has at most one carry, with no inputs or outputs: loads,
    stores and sums over the axis are in its body.

    ```mlir
    // Before
    %v = ssm.load %x[t = %t]
    %h:2 = ssm.carry along t ... inputs(%chunk = %v : f32) states(...) { ... }
    ssm.store %h#0, %y[t = %t]
    // After
    ssm.carry along t ... at %start states(...) {
      %chunk = ssm.load %x[t = %start_plus_step]
      ...
      ssm.store %h, %y[t = %start_plus_step]
    }
    ```
  }];
}

def OrderSequencesPass : KernelPass<"ssm-order-sequences"> {
  let summary = "Gives the blocks of a packed batch work items, longest first";
  let description = [{
    Takes launches with at most one carry. A grid over sequences and the tiles of
    each would be nearly empty, so it runs over `seq.item` instead, and each block
    starts with an `ssm.position`. The first items are the tiles that a cut
    follows, whose sequence a block searches the bounds for. The others are each
    sequence's last tile, or all of it, the longest first: one that started last
    would run on in an idle GPU.

    A launch that only stores at cuts gets no items for the rest, even if its
    batch is dense.

    ```mlir
    // Before
    ssm.launch "..." { ssm.carry along t.packed ... }
    // After
    ssm.launch "..." {
      %rank = ssm.reduce add %goes_first over [seq.rival]
      %sequence = ssm.reduce add %number_if_my_rank over [seq.slot]
      ssm.position [seq] = [%sequence] of seq.item if %true
      ssm.carry along t.packed ...
    }
    ```
  }];
}

def GroupLaunchesPass : KernelPass<"ssm-group-launches"> {
  let summary = "Puts light launches that are independent next to each other (internal)";
  let description = [{
    Takes outlined launches with their times. Past the main one, a launch that
    needs few registers moves up behind the earliest one like it that it can run
    beside, and gets `ssm.joins`. The sums that end a backward pass are such
    launches, and in a small call each takes longer to start than to run.

    ```mlir
    // Before
    ssm.launch "..." { ssm.store %part, %scratch }
    ssm.launch "..." { ssm.load %scratch ... ssm.store %sum, %d_A }
    ssm.launch "..." { ssm.store %other, %d_B }
    // After
    ssm.launch "..." { ssm.store %part, %scratch }
    ssm.launch "..." { ssm.store %other, %d_B } {ssm.joins}
    ssm.launch "..." { ssm.load %scratch ... ssm.store %sum, %d_A }
    ```
  }];
}

def EstimateTimesPass : KernelPass<"ssm-estimate-times"> {
  let summary = "Says how long a block of each launch will take (internal)";
  let description = [{
    Takes scheduled launches with at most one carry, and gives each its `times`.
    From those, a call works out which candidate is the fastest at its sizes.

    ```mlir
    // Before
    ssm.launch "..." { ... }
    // After
    ssm.launch "..." { ... } {times = #ssm.times<busy = 66, busy_each = 180, ...>}
    ```
  }];
  let options = [Option<"arch", "arch", "std::string", [{"sm_90a"}],
                        "The architecture">];
}

def SplitGemmsPass : KernelPass<"ssm-split-gemms"> {
  let summary = "Gives GEMMs of f32 all of its accuracy, in three of tf32 (internal)";
  let description = [{
    Each operand is the sum of its first 11 bits and the rest, so `a b` becomes
    `a_low b_high + a_high b_low + a_high b_high`.

    ```mlir
    // Before
    %sum = ssm.contract %a, %b over [n]
    // After
    %first = ssm.contract %a_low, %b_high over [n]
    %second = ssm.contract %a_high, %b_low over [n] into %first
    %sum = ssm.contract %a_high, %b_high over [n] into %second
    ```
  }];
}
