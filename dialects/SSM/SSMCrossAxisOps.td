// Ops that combine the positions of an axis.

def SSM_ReduceOp : SSM_Op<"reduce", [
    Pure, SSM_SumOpInterface,
    DeclareOpInterfaceMethods<SSM_CrossAxisOpInterface>]> {
  let summary = "Sums, or takes the largest or smallest, over axes";
  let description = [{
    A sum over an axis that the value does not vary over multiplies it by the
    extent.

    ```mlir
    %y = ssm.reduce add %hc over [n]
    ```
  }];
  let arguments = (ins SSM_ReduceKind:$kind, F32:$value, StrArrayAttr:$axes);
  let results = (outs F32:$result);
  let assemblyFormat = "$kind $value `over` custom<Axes>($axes) attr-dict";
  let hasVerifier = 1;
}

def SSM_ContractOp : SSM_Op<"contract", [
    Pure, AttrSizedOperandSegments, SSM_SumOpInterface, SSM_GemmOpInterface,
    DeclareOpInterfaceMethods<SSM_CrossAxisOpInterface>]> {
  let summary = "A sum of products, on tensor cores where the sizes allow";
  let description = [{
    The result is `into + sum(lhs * rhs)` over the axes. The operands may be
    rounded to the storage type of the `like` buffer, or to tf32 if that is f32
    or none is named. `wide` operands need the range of f32, so they are rounded
    to tf32 in place of f16. Specialisation replaces both by `precision`.

    ```mlir
    %score = ssm.contract %q, %k over [n] like %v
    ```
  }];
  let arguments = (ins F32:$lhs, F32:$rhs, Optional<F32>:$into,
      Optional<SSM_Buffer>:$like, StrArrayAttr:$axes,
      OptionalAttr<TypeAttr>:$precision, UnitAttr:$wide);
  let results = (outs F32:$result);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def SSM_SolveOp : SSM_Op<"solve", [
    Pure, SSM_GemmOpInterface,
    DeclareOpInterfaceMethods<SSM_CrossAxisOpInterface>]> {
  let summary = "Solves a unit triangular system";
  let description = [{
    With `i` for the rows and its twin `u` for the columns, the result is

    ```
    x[i] = rhs[i] - sum over u < i of matrix[i, u] * x[u]
    ```

    or the same over `u > i` if it is `reverse`. The other entries of the matrix
    are ignored, and `rhs` must not vary over `u`.

    ```mlir
    %x = ssm.solve %a, %b along i over u like %v
    ```

    The matrix is inverted by GEMMs, and its inverse and `rhs` are then rounded as
    the operands of `ssm.contract` are. Where those have 16 bits the inversion is
    in f16, whose range the matrix and its inverse must keep to.
  }];
  let arguments = (ins F32:$matrix, F32:$rhs, Optional<SSM_Buffer>:$like,
      StrAttr:$rows, StrAttr:$columns, UnitAttr:$reverse,
      OptionalAttr<TypeAttr>:$precision, UnitAttr:$wide);
  let results = (outs F32:$result);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def SSM_ScanOp : SSM_Op<"scan", [
    Pure, AttrSizedOperandSegments, SingleBlock, IsolatedFromAbove,
    SSM_WalkOpInterface, DeclareOpInterfaceMethods<SSM_CrossAxisOpInterface>,
    DeclareOpInterfaceMethods<SSM_InternalAttrsOpInterface>]> {
  let summary = "An associative scan of a tuple along an axis";
  let description = [{
    The combiner takes an earlier tuple and a later one. It must be associative,
    with `identity` as its identity. The scan starts from `init`, or from the
    identity. The results are the tuple after each position (before it, if
    `exclusive`), and then the tuple after the last position.

    ```mlir
    %sum, %total = ssm.scan along t (%x) identity(0.0 : f32) {
    ^bb0(%earlier: f32, %later: f32):
      %both = arith.addf %earlier, %later : f32
      ssm.yield %both : f32
    }
    ```

    The compiler sets `look_back` where the positions are blocks of one launch.
    Such a scan is exclusive, and has no last tuple to give.
  }];
  let arguments = (ins Variadic<SSM_Scalar>:$inputs, Variadic<SSM_Scalar>:$inits,
      StrAttr:$axis, ArrayAttr:$identity, UnitAttr:$reverse,
      UnitAttr:$exclusive, UnitAttr:$look_back);
  let results = (outs Variadic<SSM_Scalar>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let extraClassDeclaration = [{
    ::mlir::ResultRange getPrefixes() {
      return getResults().take_front(getInputs().size());
    }
    ::mlir::ResultRange getFinals() {
      return getResults().drop_front(getInputs().size());
    }
  }];
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

def SSM_RecurrenceOp : SSM_Op<"recurrence", [
    Pure, SSM_WalkOpInterface,
    DeclareOpInterfaceMethods<SSM_CrossAxisOpInterface>]> {
  let summary = "The short form of a first-order scan";
  let description = [{
    `state = decay * state + input` at each position, from `init` or zero.

    ```mlir
    %h, %h_last = ssm.recurrence along t (%decay, %input) init(%h0)
    ```
  }];
  let arguments = (ins F32:$decay, F32:$input, Optional<F32>:$init,
                       StrAttr:$axis, UnitAttr:$reverse);
  let results = (outs F32:$states, F32:$last);
  let assemblyFormat = [{
    `along` custom<Axis>($axis) (`reverse` $reverse^)? ` ` `(` $decay `,` $input
    `)` (`init` `(` $init^ `)`)? attr-dict
  }];
}

def SSM_CarryOp : SSM_Op<"carry", [
    RecursiveMemoryEffects, AttrSizedOperandSegments, SingleBlock,
    SSM_WalkOpInterface, DeclareOpInterfaceMethods<SSM_CrossAxisOpInterface>,
    DeclareOpInterfaceMethods<SSM_InternalAttrsOpInterface>]> {
  let summary = "Walks an axis in chunks, passing state from each to the next";
  let description = [{
    The body sees one chunk, along a fresh axis whose extent is the chunk's
    length: `chunk`, or less for the chunk at the end of the axis. Its arguments
    are the chunk's first position, the inputs, and the states. It yields the
    outputs and then the next states. The results are the outputs, over the
    whole axis, and then the last states.

    The walked axis is not visible in the body: values over it enter as inputs,
    and a load or store there gives an index for it. With `chunk 1` a state may
    be computed from the inputs directly; otherwise it must not vary over the
    fresh axis.

    ```mlir
    %y, %last = ssm.carry along t chunk 1 as i at %start
        inputs(%xi = %x : f32) states(%s = %zero : f32) {
      %next = arith.addf %s, %xi : f32
      ssm.yield %next, %next : f32, f32
    }
    ```

    With `chunk max 64`, the schedule chooses a length up to that, so the results
    must not depend on it. The interpreter takes single steps.

    The compiler sets `summary` where the op only sums up a segment.
  }];
  let arguments = (ins Variadic<SSM_Scalar>:$inputs, Variadic<SSM_Scalar>:$inits,
      StrAttr:$axis, StrAttr:$inner, ConfinedAttr<I64Attr, [IntPositive]>:$chunk,
      UnitAttr:$reverse, UnitAttr:$flexible, UnitAttr:$summary);
  let results = (outs Variadic<SSM_Scalar>:$results);
  let regions = (region SizedRegion<1>:$region);
  let extraClassDeclaration = [{
    ::mlir::BlockArgument getStart() { return getBody()->getArgument(0); }
    ::mlir::Block::BlockArgListType getChunkInputs() {
      return getBody()->getArguments().slice(1, getInputs().size());
    }
    ::mlir::Block::BlockArgListType getStates() {
      return getBody()->getArguments().take_back(getInits().size());
    }
    ::mlir::OperandRange getYieldedOutputs() {
      return getBody()->getTerminator()->getOperands().drop_back(
          getInits().size());
    }
    ::mlir::OperandRange getNextStates() {
      return getBody()->getTerminator()->getOperands().take_back(
          getInits().size());
    }
    ::mlir::ResultRange getOutputs() {
      return getResults().drop_back(getInits().size());
    }
    ::mlir::ResultRange getFinals() {
      return getResults().take_back(getInits().size());
    }
  }];
  let hasCustomAssemblyFormat = 1;
  let hasCanonicalizeMethod = 1;
  let hasRegionVerifier = 1;
}

def SSM_MimoChunkOp : SSM_Op<"mimo_chunk", [
    Pure, AttrSizedOperandSegments, SSM_WalkOpInterface, SSM_GemmOpInterface,
    DeclareOpInterfaceMethods<SSM_CrossAxisOpInterface>,
    DeclareOpInterfaceMethods<SSM_InternalAttrsOpInterface>]> {
  let summary = "The matrix-state recurrence, run as GEMMs on chunks";
  let description = [{
    The state `S` is a matrix over the `keys` and `values` axes. Each position
    has one `q`, `k` and `v` for every position of the `ranks` axes:

    ```
    S'   = exp(log_decay) * S
    o[r] = q[r] S' + self_weight * sum over s of (q[r] . k[s]) * v[s]
    S    = S' + weight * sum over s of outer(k[s], v[s])
    ```

    `q` and `k` must not vary over `values`, nor `v` over `keys`, nor the decay
    and the weights over any of the three. A `log_decay` below -88 counts as
    -88. GEMM operands are rounded as those of `ssm.contract` are. The results
    are `o` and the last `S`.

    ```mlir
    %o, %last = ssm.mimo_chunk along t keys [n] values [p] ranks [r]
        (%q, %k, %v) log_decay(%a) weight(%w) self_weight(%w) init(%s0) like %x
    ```

    With `turn(%angle over m) pairs(half, i)` after the weights, the decay is
    complex. `half` and `i` are axes or factors of the keys, and `half` has
    extent 2. For each `i` below the extent of `m`, the pair `(x, y)` of `S'`
    along `half` becomes `(x cos a - y sin a, x sin a + y cos a)`, where `a` is
    the angle at `m = i`. `m` is `i` itself, or a static axis that no other
    operand varies over.

    The compiler sets `summary` where the op only sums up a segment into its last
    state. It sets `turns_keys` where a step turns its own keys too, as in the
    walk of a state's gradient; the state before a chunk has then turned by that
    chunk's angles.
  }];
  let arguments = (ins F32:$q, F32:$k, F32:$v, F32:$log_decay, F32:$weight,
      F32:$self_weight, Optional<F32>:$angle, Optional<F32>:$init,
      Optional<SSM_Buffer>:$like, StrAttr:$axis, StrArrayAttr:$keys,
      StrArrayAttr:$values, StrArrayAttr:$ranks, OptionalAttr<StrAttr>:$angles,
      OptionalAttr<StrAttr>:$halves, OptionalAttr<StrAttr>:$pairs,
      UnitAttr:$reverse, OptionalAttr<TypeAttr>:$precision, UnitAttr:$summary,
      UnitAttr:$turns_keys);
  let results = (outs F32:$output, F32:$last);
  let extraClassDeclaration = [{
    static constexpr float lowestLogDecay = -88;
    /// It scales its operands, and so always has the range.
    bool getWide() { return false; }
    void setWide(bool) {}
  }];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def SSM_MimoGradientOp : SSM_Op<"mimo_gradient", [
    Pure, SSM_InternalOpInterface,
    DeclareOpInterfaceMethods<SSM_CrossAxisOpInterface>]> {
  let summary = "The gradients of the operands of an ssm.mimo_chunk";
  let description = [{
    The compiler makes these. `output` is the first result of the op to
    differentiate, and the other operands are the gradients of its two results.
    The results are those of `q`, `k`, `v`, `log_decay`, `weight`, `self_weight`,
    `init` and the angle. They are not yet summed over the axes, other than the
    op's own, along which their operands are broadcast.

    ```mlir
    %d:8 = ssm.mimo_gradient %o (%d_o, %d_last)
    ```
  }];
  let arguments = (ins F32:$output, F32:$d_output, F32:$d_last);
  let results = (outs F32:$d_q, F32:$d_k, F32:$d_v, F32:$d_log_decay,
                      F32:$d_weight, F32:$d_self_weight, F32:$d_init,
                      F32:$d_angle);
  let extraClassDeclaration = [{
    MimoChunkOp getForward() { return getOutput().getDefiningOp<MimoChunkOp>(); }
  }];
  let assemblyFormat = "$output ` ` `(` $d_output `,` $d_last `)` attr-dict";
  let hasVerifier = 1;
}
