// A kernel, its axes and its launches.

def SSM_KernelOp : SSM_Op<"kernel", [
    IsolatedFromAbove, Symbol, SingleBlock, NoTerminator,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "A function from buffers to buffers";
  let description = [{
    An argument is a buffer (`in`, `out` or `inout`), an `option` fixed when a
    variant is compiled, or a `scalar` given with each call. Buffers that name
    the same axis must agree on its extent. A buffer holds floats unless it is
    marked `: int`. An output is stored `like` another buffer, or as the type
    that follows it. An output that a variant never stores to is absent.

    ```mlir
    ssm.kernel @scale(in %x[b, c], in optional %gain[c], out %y[b, c] like %x,
                      option %negate : i1 = false, scalar %shift : f32 = 0.0) {
      ...
    }
    ```

    `specialized` marks a kernel whose variant is bound. With `exact_strides`
    its code may rely on the expected strides, and on alignment; without, they
    only guide the schedule. Each present buffer then has its storage type and
    the facts about its strides:

    ```mlir
    ssm.kernel @scale(in %x[b, c] : bf16 contiguous c broadcast [b], ...)
        specialized exact_strides {
    ```

    Once it has launches, `schedule` is that of the main one.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
      TypedArrayAttrBase<SSM_Argument, "arguments">:$signature,
      UnitAttr:$specialized, UnitAttr:$exact_strides,
      OptionalAttr<SSM_Schedule>:$schedule);
  let regions = (region SizedRegion<1>:$region);
  let extraClassDeclaration = [{
    /// What the signature says of `argument`, a block argument of this kernel.
    ArgumentAttr getInfo(::mlir::Value argument);
    /// The argument of that name, or null.
    ::mlir::BlockArgument lookupArgument(::llvm::StringRef name);
  }];
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

def SSM_AxisOp : SSM_Op<"axis", [
    DeclareOpInterfaceMethods<SSM_InternalAttrsOpInterface>]> {
  let summary = "Declares an axis, or makes its extent part of the variant";
  let description = [{
    With `= %extent` it declares an axis, or defines one that only outputs
    name. With `max`, the extent is a compile-time constant no larger than that
    limit, and a block may hold the whole axis. An axis with a constant extent
    is such a static axis too.

    ```mlir
    ssm.axis n max 256
    ssm.axis i = %chunk
    ```

    With `like` it declares a *twin*: a second name for a static axis, or in a
    carry for the chunk's. A take at a twin's position computes nothing again.

    ```mlir
    ssm.axis u like i
    ```

    Where the compiler cuts an axis, it declares the `tile` that one block has, and
    the axis that numbers the `blocks`. The latter is never empty, and is not
    static even if its extent is a constant.
  }];
  let arguments = (ins StrAttr:$name, Optional<I64>:$extent,
      OptionalAttr<I64Attr>:$limit, UnitAttr:$blocks, UnitAttr:$tile,
      OptionalAttr<StrAttr>:$model);
  let builders = [OpBuilder<(ins "::mlir::StringAttr":$name,
      "::mlir::Value":$extent, "::mlir::IntegerAttr":$limit,
      CArg<"::mlir::StringAttr", "{}">:$model), [{
    build($_builder, $_state, name, extent, limit, ::mlir::UnitAttr(),
          ::mlir::UnitAttr(), model);
  }]>];
  let assemblyFormat = [{
    custom<Axis>($name) (`like` custom<Axis>($model)^)? (`=` $extent^)?
    (`max` $limit^)? attr-dict
  }];
  let hasVerifier = 1;
}

def SSM_FactorOp : SSM_Op<"factor"> {
  let summary = "Views an axis as the product of two";
  let description = [{
    Position `x` of the axis is `outer * extent(inner) + inner`. A factor whose
    extent nothing else gives is declared here, with the quotient as its
    extent. The division must be exact, unless the axis is `padded`: then the
    outer extent is rounded up, and positions past the end are out of bounds.
    Whatever varied over the axis varies over both factors. In a variant where
    the `swapped` condition holds, the first factor is the inner one.

    ```mlir
    ssm.factor h = g x j
    ssm.factor t = chunks x i padded
    ssm.factor n = half x i swapped %adjacent_pairs
    ```
  }];
  let arguments = (ins StrAttr:$axis, StrAttr:$outer, StrAttr:$inner,
                       UnitAttr:$padded, Optional<I1>:$swapped);
  let assemblyFormat = [{
    custom<Axis>($axis) `=` custom<Axis>($outer) `x` custom<Axis>($inner)
    (`padded` $padded^)? (`swapped` $swapped^)? attr-dict
  }];
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def SSM_SequencesOp : SSM_Op<"sequences", [HasParent<"KernelOp">]> {
  let summary = "Lets a kernel written for a dense batch take a packed one";
  let description = [{
    From here on a position of `batch` is a sequence, and one of `time` a step
    of that sequence. Buffers with an element for each sequence name `sequence`,
    whose position is that of `batch`.

    If `bounds` is absent, each row of the batch is a sequence. Otherwise there
    is one row, in which sequence `s` runs from `bounds[s]` up to
    `bounds[s + 1]`. Outputs are zero at steps that belong to no sequence.

    ```mlir
    ssm.sequences seq in [b, t] at %cu_seqlens
    ```
  }];
  let arguments = (ins SSM_Buffer:$bounds, StrAttr:$sequence, StrAttr:$batch,
                       StrAttr:$time);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def SSM_ExtentOp : SSM_Op<"extent", [Pure]> {
  let summary = "The number of positions along an axis";
  let description = [{
    ```mlir
    %length = ssm.extent t
    ```
  }];
  let arguments = (ins StrAttr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "custom<Axis>($axis) attr-dict";
}

def SSM_ProcessorsOp : SSM_Op<"processors", [Pure, SSM_InternalOpInterface]> {
  let summary = "The number of multiprocessors of the card";
  let description = [{
    The compiler makes these, to size the segments of a split axis.
  }];
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

def SSM_PresentOp : SSM_Op<"present", [Pure]> {
  let summary = "Whether an optional buffer was given";
  let description = [{
    It is a constant in each variant, so a `select` on it removes a term.

    ```mlir
    %gated = ssm.present %z
    ```
  }];
  let arguments = (ins SSM_Buffer:$buffer);
  let results = (outs I1:$result);
  let hasCustomAssemblyFormat = 1;
}

def SSM_LimitsOp : SSM_Op<"limits", [Pure]> {
  let summary = "The range and the precision of a buffer's storage type";
  let description = [{
    The results are constants in each variant: the largest finite value, the gap
    between neighbours as a fraction of the power of two below them, and the
    smallest gap. For `i8` they are 127, 0 and 1. An absent buffer counts as f32.

    ```mlir
    %largest, %epsilon, %smallest = ssm.limits %state
    ```
  }];
  let arguments = (ins SSM_Buffer:$buffer);
  let results = (outs F32:$largest, F32:$epsilon, F32:$smallest);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def SSM_RequireOp : SSM_Op<"require", [
    DeclareOpInterfaceMethods<SSM_InternalAttrsOpInterface>]> {
  let summary = "Refuses a call unless a condition holds";
  let description = [{
    The condition may depend on extents, options and the presence of buffers,
    but not on their contents.

    ```mlir
    ssm.require %fits, "t must not exceed the cache's steps"
    ```

    The compiler sets `assumed` where another candidate takes the call instead.
  }];
  let arguments = (ins I1:$condition, StrAttr:$message, UnitAttr:$assumed);
  let assemblyFormat = "$condition `,` $message attr-dict";
}

def SSM_ScratchOp : SSM_Op<"scratch", [
    MemoryEffects<[MemAlloc]>, SSM_InternalOpInterface]> {
  let summary = "A dense buffer of floats in the workspace";
  let description = [{
    The compiler makes these to pass values from one launch to the next. The
    last axis is contiguous. It holds f32, unless it has a `storage` type.

    ```mlir
    %partial = ssm.scratch : !ssm.buffer<f32, [b, n]>
    ```
  }];
  let arguments = (ins OptionalAttr<TypeAttrOf<AnyTypeOf<[F16, BF16]>>>:$storage);
  let results = (outs SSM_Buffer:$result);
  let assemblyFormat = "attr-dict `:` custom<ScratchType>(type($result))";
}

def SSM_LaunchOp : SSM_Op<"launch", [
    HasParent<"KernelOp">, SingleBlock, NoTerminator, NoRegionArguments,
    RecursiveMemoryEffects, SSM_InternalOpInterface]> {
  let summary = "The part of a kernel that one GPU launch runs";
  let description = [{
    The compiler makes these. Launches run in order, and what is left outside
    them runs on the host.

    `walk` fixes the axis of the launch's loop, or with an empty name gives it
    none; otherwise its ops decide. A launch that saves a state for each chunk of
    another is a `sweep`: its own schedule must have the strategy, the chunks, the
    segments and the tiles of that one.

    ```mlir
    ssm.launch "warps=4 tile.c=128" { ... }
    ```
  }];
  let arguments = (ins OptionalAttr<SSM_Schedule>:$schedule,
      OptionalAttr<StrAttr>:$walk, OptionalAttr<SSM_Schedule>:$sweep,
      OptionalAttr<SSM_Times>:$times);
  let regions = (region SizedRegion<1>:$region);
  let builders = [OpBuilder<(ins "ScheduleAttr":$schedule), [{
    build($_builder, $_state, schedule, {}, {}, {});
    $_state.regions.front()->emplaceBlock();
  }]>];
  let assemblyFormat = "custom<Schedule>($schedule) $region attr-dict";
}

def SSM_PositionOp : SSM_Op<"position", [
    HasParent<"LaunchOp">, SSM_InternalOpInterface]> {
  let summary = "Gives a block its positions along some axes of the grid";
  let description = [{
    The compiler makes these. The grid runs over `items` in place of `axes`, and
    a block computes its `positions` along those from its item. If the condition
    is false, the block ends here. Every position that has work must be that of
    exactly one item, so the op changes who computes a value, and not the value.

    ```mlir
    ssm.position [seq, t.block] = [%sequence, %block] of seq.item if %has_work
    ```
  }];
  let arguments = (ins StrArrayAttr:$axes, Variadic<I64>:$positions,
                       StrAttr:$items, I1:$condition);
  let assemblyFormat = [{
    custom<Axes>($axes) `=` `[` $positions `]` `of` custom<Axis>($items)
    `if` $condition attr-dict
  }];
  let hasVerifier = 1;
}

def SSM_YieldOp : SSM_Op<"yield", [
    Pure, Terminator, ParentOneOf<["ScanOp", "CarryOp", "FunctionOp"]>]> {
  let summary = "Ends a combiner, a carry or a function";
  let arguments = (ins Variadic<SSM_Scalar>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
