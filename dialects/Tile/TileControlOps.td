// Launches, loops and synchronisation.

def Tile_LaunchOp : Tile_Op<"launch", [
    SingleBlock, NoTerminator, NoRegionArguments]> {
  let summary = "Runs its body in each block of a one-dimensional grid";
  let description = [{
    `space` lists every axis that the body's tiles use. Host values that the
    body uses become the kernel's parameters. `shared` is the size of its
    shared memory, once allocated.
  }];
  let arguments = (ins I64:$blocks, Tile_Layout:$space, SSM_Schedule:$schedule,
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$shared);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $blocks custom<Schedule>($schedule) qualified($space) $region attr-dict
  }];
  let hasRegionVerifier = 1;
}

def Tile_BlockIdOp : Tile_Op<"block_id", [
    AttrSizedOperandSegments, HasParent<"LaunchOp">,
    DeclareOpInterfaceMethods<Tile_BarrierOpInterface>]> {
  let summary = "The number of this block";
  let description = [{
    With the address of a zeroed `counter`, blocks are numbered in the order in
    which they start, so a block may wait for any with a lower number. `scratch`
    passes the number to the block's threads.
  }];
  let arguments = (ins Optional<I64>:$counter, Optional<Tile_Shared>:$scratch);
  let results = (outs I32:$result);
  let assemblyFormat = [{
    (`ticket` $counter^ `,` $scratch `:` qualified(type($scratch)))? attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_ExitOp : Tile_Op<"exit", [Tile_OutsideLoop]> {
  let summary = "Ends the block, or its role's turn, unless a condition holds";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "`unless` $condition attr-dict";
}

def Tile_LoopOp : Tile_Op<"loop", [
    AttrSizedOperandSegments, SingleBlock, RecursiveMemoryEffects, Tile_OutsideLoop]> {
  let summary = "Walks an extent in chunks";
  let description = [{
    The body's arguments are the iteration's number, the chunk's first position,
    its length, and the states. `axis` names the tile axis of a chunk. With
    `first`, it takes that chunk and every `step`-th after it.
  }];
  let arguments = (ins I64:$extent, Optional<I32>:$first,
      Variadic<Tile_Value>:$inits,
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$step,
      ConfinedAttr<I64Attr, [IntPositive]>:$chunk, StrAttr:$axis, UnitAttr:$reverse);
  let results = (outs Variadic<Tile_Value>:$results);
  let regions = (region SizedRegion<1>:$region);
  let builders = [OpBuilder<(ins "::mlir::Value":$extent,
      "::mlir::ValueRange":$inits, "int64_t":$chunk, "::mlir::StringAttr":$axis,
      "bool":$reverse)>];
  let extraClassDeclaration = [{
    ::mlir::BlockArgument getIteration() { return getBody()->getArgument(0); }
    ::mlir::BlockArgument getStart() { return getBody()->getArgument(1); }
    ::mlir::BlockArgument getCount() { return getBody()->getArgument(2); }
    ::mlir::Block::BlockArgListType getStates() {
      return getBody()->getArguments().drop_front(3);
    }
    /// What stands for an operand where these build their values.
    using Mapper = ::llvm::function_ref<::mlir::Value(::mlir::Value)>;
    /// Builds the number of chunks in the extent, and of iterations.
    ::mlir::Value buildChunkCount(::mlir::OpBuilder &builder, Mapper get = {});
    ::mlir::Value buildTripCount(::mlir::OpBuilder &builder, Mapper get = {});
    /// Builds the number of chunks that come before an iteration's in the walk.
    ::mlir::Value buildChunkNumber(::mlir::OpBuilder &builder,
                                   ::mlir::Value iteration, Mapper get = {});
    /// Builds the first position and the length of an iteration's chunk.
    std::pair<::mlir::Value, ::mlir::Value>
    buildChunk(::mlir::OpBuilder &builder, ::mlir::Value iteration,
               Mapper get = {});
  }];
  let assemblyFormat = [{
    $extent `by` $chunk `as` $axis (`reverse` $reverse^)? (`from` $first^)?
    ` ` `(` $inits `)` `:`
    functional-type($inits, $results) $region attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_YieldOp : Tile_Op<"yield", [
    Pure, Terminator, ParentOneOf<["LoopOp", "ScanOp", "LookBackOp"]>]> {
  let summary = "Ends a loop's body or a combiner";
  let arguments = (ins Variadic<Tile_Value>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Tile_BarrierOp : Tile_Op<"barrier", [
    Tile_InBlock, DeclareOpInterfaceMethods<Tile_BarrierOpInterface>]> {
  let summary = "Waits for all threads of the block or role, and orders their accesses";
  let assemblyFormat = "attr-dict";
}

def Tile_InitSignalsOp : Tile_Op<"init_signals", [
    HasParent<"LaunchOp">,
    DeclareOpInterfaceMethods<Tile_BarrierOpInterface>]> {
  let summary = "Makes each slot of some rings an mbarrier; holds a barrier";
  let description = [{ Each waits for its number of `arrivals`, or for one. }];
  let arguments = (ins Variadic<Tile_Shared>:$signals,
                       OptionalAttr<DenseI64ArrayAttr>:$arrivals);
  let assemblyFormat = "$signals attr-dict `:` qualified(type($signals))";
  let hasVerifier = 1;
}

def Tile_AwaitOp : Tile_Op<"await", [Tile_InBlock]> {
  let summary = "Waits until an iteration's slot of a ring has been filled";
  let arguments = (ins Tile_Shared:$signals, I32:$iteration);
  let assemblyFormat = [{
    $signals `for` $iteration attr-dict `:` qualified(type($signals))
  }];
  let hasVerifier = 1;
}

def Tile_CommitOp : Tile_Op<"commit", [Tile_InBlock]> {
  let summary = "Closes a group of asynchronous copies";
  let assemblyFormat = "attr-dict";
}

def Tile_WaitOp : Tile_Op<"wait", [Tile_InBlock]> {
  let summary = "Waits until at most `pending` of a thread's groups are in flight";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending,
                       Variadic<Tile_Shared>:$buffers);
  let assemblyFormat = [{
    $pending (`for` $buffers^ `:` qualified(type($buffers)))? attr-dict
  }];
}
