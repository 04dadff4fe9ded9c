// Global and shared memory.

def Tile_ViewOp : Tile_Op<"view", [
    Pure, SameVariadicOperandSize, Tile_InBlock]> {
  let summary = "A box of global memory, with bounds";
  let description = [{
    Each axis has a stride in elements, and positions from `lows` up to `highs`
    are in bounds, provided that the view is `valid`. Along the `contiguous`
    axis, each run of `vector` elements is adjacent in memory, aligned, and in
    or out of bounds as a whole. Views that name the same `in_place` buffer may
    overlap, and their accesses keep their order; two `natural` ones put an
    element that they share at the same position of the tile.
  }];
  let arguments = (ins I64:$address, I1:$valid, Variadic<I64>:$strides,
      Variadic<I32>:$lows, Variadic<I32>:$highs,
      OptionalAttr<StrAttr>:$contiguous, I64Attr:$vector,
      OptionalAttr<StrAttr>:$in_place, UnitAttr:$natural);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    $address `if` $valid `strides` `[` $strides `]` `from` `[` $lows `]` `to`
    `[` $highs `]` attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_LoadOp : Tile_Op<"load", [
    AttrSizedOperandSegments, Tile_InBlock, Tile_GlobalAccessOpInterface]> {
  let summary = "Reads a view; zero where it is out of bounds or masked";
  let description = [{ `offsets` are added to each element's own offset. }];
  let arguments = (ins Arg<Tile_View, "", [MemRead]>:$view,
      Optional<Tile_Value>:$mask, Optional<Tile_Value>:$offsets);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $view (`mask` $mask^)? (`offsets` $offsets^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tile_WindowOp : Tile_Op<"window", [Tile_InBlock, Tile_GlobalAccessOpInterface]> {
  let summary = "Reads a view at shifted positions; zero where it is out of bounds";
  let description = [{
    Each element comes from its own position along `axis`, plus `shift`, plus
    `steps[i]` times its position along `taps[i]`. The result has the view's axes
    and the taps. The view's bounds along `axis` may lie outside the tile.

    A thread loads each element once for all the windows of one view that have
    the same layout, so one that holds a run along `axis` loads little more than
    that run.

    ```mlir
    // x[t + k - 3]
    %x = tile.window %view {axis = "t", shift = -3, taps = ["k"], steps = array<i64: 1>}
    ```
  }];
  let arguments = (ins Arg<Tile_View, "", [MemRead]>:$view, StrAttr:$axis,
      I64Attr:$shift, StrArrayAttr:$taps, DenseI64ArrayAttr:$steps);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$view attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store", [
    AttrSizedOperandSegments, Tile_InBlock, Tile_GlobalAccessOpInterface]> {
  let summary = "Writes a view where it is in bounds and not masked";
  let arguments = (ins Tile_Value:$value, Arg<Tile_View, "", [MemWrite]>:$view,
      Optional<Tile_Value>:$mask, Optional<Tile_Value>:$offsets);
  let assemblyFormat = [{
    $value `,` $view (`mask` $mask^)? (`offsets` $offsets^)? attr-dict `:`
    type(operands)
  }];
  let hasVerifier = 1;
}

def Tile_AllocOp : Tile_Op<"alloc", [
    MemoryEffects<[MemAlloc]>, Tile_OutsideLoop]> {
  let summary = "A tile of shared memory, or a ring of `slots` of them";
  let arguments = (ins
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$slots,
      OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$offset);
  let results = (outs Tile_Shared:$result);
  let extraClassDeclaration = [{
    /// The bytes from one slot to the next.
    int64_t getSlotBytes();
  }];
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_WriteOp : Tile_Op<"write", [
    Tile_InBlock, Tile_SharedWriteOpInterface]> {
  let summary = "Writes a tile to shared memory";
  let description = [{
    With a `slot`, it fills a slot of a ring that no thread is reading.
  }];
  let arguments = (ins Tile_Value:$value,
      Arg<Tile_Shared, "", [MemWrite]>:$buffer, Optional<I32>:$slot);
  let assemblyFormat = [{
    $value `,` $buffer (`[` $slot^ `]`)? attr-dict `:` type($value) `,`
    qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def Tile_ReadOp : Tile_Op<"read", [
    AttrSizedOperandSegments, Tile_InBlock,
    DeclareOpInterfaceMethods<Tile_SharedReadOpInterface>]> {
  let summary = "Reads a tile from shared memory";
  let description = [{
    With an `index`, it gathers along `axis`. `operand` is `a` or `b` when the
    result feeds that operand of a GEMM.
  }];
  let arguments = (ins Arg<Tile_Shared, "", [MemRead]>:$buffer,
      Optional<I32>:$slot, Optional<Tile_Value>:$index,
      OptionalAttr<StrAttr>:$axis, OptionalAttr<StrAttr>:$operand);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $buffer (`[` $slot^ `]`)? (`at` $index^ `:` type($index))? attr-dict `:`
    qualified(type($buffer)) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_CopyOp : Tile_Op<"copy", [
    AttrSizedOperandSegments, Tile_InBlock, Tile_GlobalAccessOpInterface,
    Tile_SharedWriteOpInterface]> {
  let summary = "Copies a view to shared memory, with zeros out of bounds";
  let description = [{
    `threads` says which thread moves which elements. With a `slot` the copy is
    asynchronous: it is done once a `tile.wait` has passed its group. One with a
    tensor `map` becomes a `tile.tensor_copy` when it is pipelined.
  }];
  let arguments = (ins Arg<Tile_View, "", [MemRead]>:$view,
      Arg<Tile_Shared, "", [MemWrite]>:$buffer, Optional<I32>:$slot,
      Optional<AnyType>:$map, Tile_Layout:$threads);
  let assemblyFormat = [{
    qualified($threads) $view `,` $buffer (`[` $slot^ `]`)?
    (`by` $map^ `:` type($map))? attr-dict `:` qualified(type($view)) `,`
    qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def Tile_TensorCopyOp : Tile_Op<"tensor_copy", [
    Tile_InBlock, Tile_GlobalAccessOpInterface, Tile_SharedWriteOpInterface]> {
  let summary = "Has the copy engine fill a slot of a ring, if a condition holds";
  let description = [{
    The engine signals the same slot of `signals` when it is done. `base` is the
    address in `map`, whose last two dimensions spell the distance from there.
  }];
  let arguments = (ins Arg<Tile_View, "", [MemRead]>:$view,
      Arg<Tile_Shared, "", [MemWrite]>:$buffer, I32:$slot, AnyType:$map,
      I64:$base, Tile_Shared:$signals, I1:$condition);
  let extraClassDeclaration = [{
    static constexpr unsigned addressBits = 30;
    static constexpr unsigned addressShifts[] = {4, 4 + addressBits};
  }];
  let assemblyFormat = [{
    $view `,` $buffer `[` $slot `]` `by` $map `from` $base `signals` $signals
    `if` $condition attr-dict `:` qualified(type($view)) `,`
    qualified(type($buffer)) `,` type($map) `,` qualified(type($signals))
  }];
  let hasVerifier = 1;
}

def Tile_TensorStoreOp : Tile_Op<"tensor_store", [
    AttrSizedOperandSegments, Tile_InBlock, Tile_GlobalAccessOpInterface,
    DeclareOpInterfaceMethods<Tile_SharedReadOpInterface>]> {
  let summary = "Has the copy engine write a shared tile to a view";
  let description = [{
    It ends when the engine has read the tile. `map` and `base` are as for
    `tile.tensor_copy`, and come from `tile-use-tensor-copies`.
  }];
  let arguments = (ins Arg<Tile_Shared, "", [MemRead]>:$buffer,
      Optional<I32>:$slot, Arg<Tile_View, "", [MemWrite]>:$view,
      Optional<AnyType>:$map, Optional<I64>:$base);
  let assemblyFormat = [{
    $buffer (`[` $slot^ `]`)? `,` $view (`by` $map^ `from` $base `:` type($map))?
    attr-dict `:` qualified(type($buffer)) `,` qualified(type($view))
  }];
  let hasVerifier = 1;
}
