#ifndef PTX_OPS_TD
#define PTX_OPS_TD

include "mlir/IR/OpBase.td"

def PTX_Dialect : Dialect {
  let name = "ptx";
  let cppNamespace = "::mlir::ssm::ptx";
  let summary = "Instructions that the `nvvm` dialect lacks";
  let description = [{
    They stand in per-thread code beside `llvm` and `nvvm` ops. Code generation
    turns them into inline PTX, and the emulator runs them as they are.
  }];
}

class PTX_Op<string mnemonic, list<Trait> traits = []>
    : Op<PTX_Dialect, mnemonic, traits>;

def PTX_WgmmaOp : PTX_Op<"wgmma", [AttrSizedOperandSegments]> {
  let summary = "Starts D = A B + C on a warpgroup, with A of 64 by 16";
  let description = [{
    B is 16 by `n`, and each thread holds `n / 2` elements of C and D. With no
    `accumulators`, C is zero. `a` is a shared-memory descriptor or four packed
    registers, and `b` is a descriptor. An operand in shared memory is K-major
    unless it is transposed.

    The results are in flight until a `ptx.wgmma_wait` has covered them. Till
    then each may only go to one such wait or one further `ptx.wgmma`.

    ```mlir
    %d:4 = ptx.wgmma bf16 n 8 a(%a : i64) b(%b) transpose_b
        acc(%c0, %c1, %c2, %c3)
    ```
  }];
  let arguments = (ins TypeAttr:$element, Variadic<F32>:$accumulators,
                       Variadic<AnyTypeOf<[I32, I64]>>:$a, I64:$b,
                       UnitAttr:$transpose_a, UnitAttr:$transpose_b);
  let results = (outs Variadic<F32>:$results);
  let builders = [
    OpBuilder<(ins "Type":$element, "unsigned":$n, "ValueRange":$accumulators,
                   "ValueRange":$a, "Value":$b, "bool":$transposeA,
                   "bool":$transposeB), [{
      build($_builder, $_state,
            SmallVector<Type>(n / 2, $_builder.getF32Type()), element,
            accumulators, a, b, transposeA, transposeB);
    }]>];
  let extraClassDeclaration = [{
    unsigned getN() { return 2 * getNumResults(); }
    bool hasRegisterA() { return getA().size() != 1; }
  }];
  let assemblyFormat = [{
    $element `n` custom<Columns>(type($results))
    `a` `(` $a `:` type($a) `)` (`transpose_a` $transpose_a^)?
    `b` `(` $b `)` (`transpose_b` $transpose_b^)?
    (`acc` `(` $accumulators^ `)`)? attr-dict
  }];
  let hasVerifier = 1;
}

class PTX_PassThroughOp<string mnemonic> : PTX_Op<mnemonic, [
    RangedTypesMatchWith<"results have the types of the values", "values",
                         "results", "$_self">]> {
  let results = (outs Variadic<AnyTypeOf<[F32, I32]>>:$results);
}

def PTX_WgmmaFenceOp : PTX_PassThroughOp<"wgmma_fence"> {
  let summary = "Orders a thread's registers before the next `ptx.wgmma`";
  let description = [{
    The values pass through, so that they are computed before the fence.

    ```mlir
    %r:2 = ptx.wgmma_fence (%c, %a : f32, i32)
    ```
  }];
  let arguments = (ins Variadic<AnyTypeOf<[F32, I32]>>:$values);
  let builders = [OpBuilder<(ins "ValueRange":$values), [{
    build($_builder, $_state, values.getTypes(), values,
          ArrayRef<NamedAttribute>());
  }]>];
  let assemblyFormat = "(` ` `(` $values^ `:` type($values) `)`)? attr-dict";
}

def PTX_WgmmaWaitOp : PTX_PassThroughOp<"wgmma_wait"> {
  let summary = "Waits for all but the latest `pending` committed groups";
  let description = [{
    The values pass through, so that they are read after the wait. One that
    belongs to a group that may still be pending stays in flight.

    ```mlir
    %r:2 = ptx.wgmma_wait 0 (%d#0, %d#1 : f32, f32)
    ```
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending,
                       Variadic<AnyTypeOf<[F32, I32]>>:$values);
  let builders = [OpBuilder<(ins "unsigned":$pending, "ValueRange":$values), [{
    build($_builder, $_state, values.getTypes(), pending, values);
  }]>];
  let assemblyFormat = [{
    $pending (` ` `(` $values^ `:` type($values) `)`)? attr-dict
  }];
}

def PTX_SettleOp : PTX_PassThroughOp<"settle"> {
  let summary = "Has its values computed here, and no later";
  let description = [{
    The assembler leaves the update of a loop's state to the end of its basic
    block, and holds the terms in registers till then. This op ends the block.

    ```mlir
    %r:2 = ptx.settle (%a, %b : f32, f32)
    ```
  }];
  let arguments = (ins Variadic<AnyTypeOf<[F32, I32]>>:$values);
  let builders = [OpBuilder<(ins "ValueRange":$values), [{
    build($_builder, $_state, values.getTypes(), values,
          ArrayRef<NamedAttribute>());
  }]>];
  let assemblyFormat = "(` ` `(` $values^ `:` type($values) `)`)? attr-dict";
}

#endif // PTX_OPS_TD
