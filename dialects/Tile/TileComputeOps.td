// Ops on values.

def Tile_IotaOp : Tile_Op<"iota", [Pure, Tile_InBlock]> {
  let summary = "The position along the result's one axis";
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

class Tile_ReshapingOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits # [Pure, Tile_InBlock]> {
  let arguments = (ins Tile_Value:$source);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
}

def Tile_BroadcastOp : Tile_ReshapingOp<"broadcast", [
    Tile_ReindexOpInterface]> {
  let summary = "Repeats a value along more axes, within each thread";
}

def Tile_ConvertOp : Tile_ReshapingOp<"convert"> {
  let summary = "Moves a tile's elements to the threads of another layout";
}

def Tile_RenameOp : Tile_ReshapingOp<"rename", [Tile_ReindexOpInterface]> {
  let summary = "Gives one axis another name";
  let description = [{ A longer axis repeats the tile, and a shorter one cuts it. }];
}

def Tile_SliceOp : Tile_Op<"slice", [
    Pure, Tile_InBlock, Tile_ReindexOpInterface]> {
  let summary = "Reads one position of the axis that the result lacks";
  let description = [{ Each thread holds the whole of that axis. }];
  let arguments = (ins Tile_Value:$source, I64Attr:$position);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $source `[` $position `]` attr-dict `:` type($source) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_GatherOp : Tile_Op<"gather", [Pure, Tile_InBlock]> {
  let summary = "Reads a tile at computed positions of an axis";
  let description = [{ The index is taken modulo the axis's size. }];
  let arguments = (ins Tile_Value:$source, StrAttr:$axis, Tile_Value:$index);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $source `[` $axis `=` $index `]` attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure, Tile_InBlock]> {
  let summary = "Reduces the axes that the result lacks";
  let description = [{
    `kind` is `add`, `max` or `min`. Once layouts are assigned it works within
    each warp. A warp bit on a reduced axis then becomes an axis `warp.N` of the
    result. A lane bit on a reduced axis either repeats the result or takes over
    one of the source's register bits, which halves the shuffles. The result
    is f32, though the source of a `max` may be f16.
  }];
  let arguments = (ins StrAttr:$kind, Tile_Value:$source);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $kind $source attr-dict `:` type($source) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_MmaOp : Tile_Op<"mma", [
    Pure, AllTypesMatch<["into", "result"]>, Tile_InBlock]> {
  let summary = "A GEMM over the axes that the result lacks";
  let description = [{ The operands are f16, bf16, or f32 to be rounded to tf32. }];
  let arguments = (ins Tile_Value:$a, Tile_Value:$b, Tile_Value:$into);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $a `,` $b `into` $into attr-dict `:` type($a) `,` type($b) `to`
    type($result)
  }];
  let hasVerifier = 1;
}

def Tile_WgmmaOp : Tile_Op<"wgmma", [
    AttrSizedOperandSegments, AllTypesMatch<["into", "result"]>,
    Tile_InBlock, DeclareOpInterfaceMethods<Tile_SharedReadOpInterface>]> {
  let summary = "Issues a GEMM by warpgroups, which reads shared memory itself";
  let description = [{
    `b` is a shared tile, and `a` may be. Each then has its layout given again,
    under the GEMM's names for its axes. `m`, `n` and `k` are the position bits
    of one instruction. The GEMM is in flight until a `tile.wgmma_wait`. One that
    `joins` is issued together with the one before it, and may add to its result.
  }];
  let arguments = (ins Tile_Value:$into,
      Arg<AnyTypeOf<[Tile_Value, Tile_Shared]>, "", [MemRead]>:$a,
      Optional<I32>:$a_slot, Arg<Tile_Shared, "", [MemRead]>:$b,
      Optional<I32>:$b_slot, OptionalAttr<Tile_Layout>:$a_layout,
      Tile_Layout:$b_layout,
      DenseI64ArrayAttr:$m, DenseI64ArrayAttr:$n, DenseI64ArrayAttr:$k,
      UnitAttr:$joins);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $a (`[` $a_slot^ `]`)? `,` $b (`[` $b_slot^ `]`)? `into` $into attr-dict `:`
    type($a) `,` qualified(type($b)) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_ScanOp : Tile_Op<"scan", [
    AttrSizedOperandSegments, SingleBlock, IsolatedFromAbove, Pure,
    Tile_InBlock, DeclareOpInterfaceMethods<Tile_BarrierOpInterface>]> {
  let summary = "An exclusive scan along one axis of a tile";
  let description = [{
    The results are the tuple before each position, and then the tuple after the
    last. Along the axis, a layout has register bits lowest, then lane bits,
    then warp bits. A scan across warps has a `scratch` tile for each member of
    the tuple, and holds a barrier.
  }];
  let arguments = (ins Variadic<Tile_Value>:$inputs, Variadic<Tile_Value>:$inits,
      Variadic<Tile_Shared>:$scratch, StrAttr:$axis, ArrayAttr:$identity,
      UnitAttr:$reverse);
  let results = (outs Variadic<Tile_Value>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let extraClassDeclaration = [{
    ::mlir::ResultRange getPrefixes() {
      return getResults().take_front(getInputs().size());
    }
    ::mlir::ResultRange getFinals() {
      return getResults().drop_front(getInputs().size());
    }
  }];
  let assemblyFormat = [{
    $axis (`reverse` $reverse^)? ` ` `(` $inputs `)` `init` `(` $inits `)`
    (`scratch` `(` $scratch^ `)`)? `identity` $identity $combiner attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tile_LookBackOp : Tile_Op<"look_back", [
    SameVariadicOperandSize, SingleBlock, IsolatedFromAbove, Tile_InBlock]> {
  let summary = "One step of an exclusive scan across blocks";
  let description = [{
    A chain of blocks has consecutive zeroed records, and this block's, the
    `position`-th, is at `record`. It publishes `inputs` there, and folds those
    of the blocks before it onto `inits` in an order that depends on `position`
    alone, so the bits never vary.
  }];
  let arguments = (ins Variadic<Tile_Value>:$inputs, Variadic<Tile_Value>:$inits,
                       I64:$record, I32:$position, ArrayAttr:$identity);
  let results = (outs Variadic<Tile_Value>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $record `at` $position ` ` `(` $inputs `)` `init` `(` $inits `)` `identity`
    $identity $combiner attr-dict `:` `(` type($inputs) `)` `,` `(` type($inits)
    `)` `->` type($results)
  }];
  let hasVerifier = 1;
}
