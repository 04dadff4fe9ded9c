// Positions, and access to buffers and values by position.

def SSM_IndexOp : SSM_Op<"index", [Pure]> {
  let summary = "The position along an axis";
  let description = [{
    ```mlir
    %now = ssm.index t
    ```
  }];
  let arguments = (ins StrAttr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "custom<Axis>($axis) attr-dict";
}

defvar SSM_AccessMethods = [{
  /// The index given for `axis`, or null.
  ::mlir::Value getIndex(::mlir::StringAttr axis) {
    auto found = ::llvm::find(getIndexed(), axis);
    return found == getIndexed().end()
        ? ::mlir::Value() : getIndices()[found - getIndexed().begin()];
  }
  bool isInBounds(::mlir::StringAttr axis) {
    return getInBounds() && ::llvm::is_contained(*getInBounds(), axis);
  }
}];

def SSM_LoadOp : SSM_Op<"load", [
    AttrSizedOperandSegments, AlwaysSpeculatable,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    SSM_AccessOpInterface]> {
  let summary = "Reads a buffer";
  let description = [{
    Each of the buffer's axes is read at its own position, unless an index is
    given for it. The result is the `else` value, or zero, where an index is out
    of bounds, the condition is false or the buffer is absent.

    ```mlir
    %x = ssm.load %u
    %s = ssm.load %pool[slot = %row] if %live else %fallback
    ```

    `indexed` names the axes that `indices` belong to. `in_bounds` lists those
    whose index the compiler knows to be in bounds.
  }];
  let arguments = (ins SSM_Buffer:$buffer, Variadic<I64>:$indices,
      Optional<I1>:$condition, Optional<SSM_Scalar>:$fallback,
      StrArrayAttr:$indexed, OptionalAttr<StrArrayAttr>:$in_bounds);
  let results = (outs SSM_Scalar:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$buffer,
      CArg<"::llvm::ArrayRef<::mlir::StringAttr>", "{}">:$indexed,
      CArg<"::mlir::ValueRange", "{}">:$indices,
      CArg<"::mlir::Value", "{}">:$condition,
      CArg<"::mlir::Value", "{}">:$fallback)>];
  let extraClassDeclaration = SSM_AccessMethods;
  let hasCustomAssemblyFormat = 1;
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def SSM_StoreOp : SSM_Op<"store", [
    AttrSizedOperandSegments, SSM_AccessOpInterface,
    DeclareOpInterfaceMethods<SSM_InternalAttrsOpInterface>]> {
  let summary = "Writes a buffer";
  let description = [{
    It is indexed as a load is. Nothing is written where an index is out of
    bounds, the condition is false or the buffer is absent. The value and the
    condition may vary only over axes that the indices vary over. Accesses to an
    `inout` buffer keep their order.

    ```mlir
    ssm.store %h, %out
    ssm.store %s, %pool[slot = %row] if %live
    ```

    The compiler sets `each_chunk` on a store of the last state of an
    `ssm.mimo_chunk` to scratch. It stores the state before each chunk instead, at
    the indices of the chunk's first step. In f16 that state is scaled, and a
    second such store, of f32, gets its exponent.
  }];
  let arguments = (ins SSM_Scalar:$value,
      Arg<SSM_Buffer, "", [MemWrite]>:$buffer, Variadic<I64>:$indices,
      Optional<I1>:$condition, StrArrayAttr:$indexed,
      OptionalAttr<StrArrayAttr>:$in_bounds, UnitAttr:$each_chunk);
  let builders = [OpBuilder<(ins "::mlir::Value":$value, "::mlir::Value":$buffer,
      CArg<"::llvm::ArrayRef<::mlir::StringAttr>", "{}">:$indexed,
      CArg<"::mlir::ValueRange", "{}">:$indices,
      CArg<"::mlir::Value", "{}">:$condition)>];
  let extraClassDeclaration = SSM_AccessMethods;
  let hasCustomAssemblyFormat = 1;
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def SSM_TakeOp : SSM_Op<"take", [
    Pure, AllTypesMatch<["value", "result"]>,
    DeclareOpInterfaceMethods<SSM_CrossAxisOpInterface>]> {
  let summary = "A value at another position of an axis";
  let description = [{
    The result is the `else` value, or zero, where the index is out of bounds.
    The index may vary over any axes.

    ```mlir
    %next_dt = ssm.take %dt[t = %next] else %zero : f32
    ```
  }];
  let arguments = (ins SSM_Scalar:$value, StrAttr:$axis, I64:$index,
                       Optional<SSM_Scalar>:$fallback);
  let results = (outs SSM_Scalar:$result);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}
