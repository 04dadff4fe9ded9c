#ifndef PLAN_OPS_TD
#define PLAN_OPS_TD

include "SSM/SSMBase.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::mlir::ssm::plan";
  let summary = "The host's side of a call";
  let description = [{
    A plan is straight-line `arith` on `i64` and `i1` that turns a call's sizes,
    strides and addresses into checks, workspace and launches. It is stored in
    the bundle as bytecode. The runtime evaluates all of it before it launches
    anything. There, a division by zero gives 0 and an overflow refuses the
    call.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Plan_TensorMapType : TypeDef<Plan_Dialect, "TensorMap"> {
  let mnemonic = "tensor_map";
  let summary = "tensor map";
}

class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits>;

def Plan_FuncOp : Plan_Op<"func", [
    IsolatedFromAbove, Symbol, SingleBlock, NoTerminator, NoRegionArguments]> {
  let summary = "The plan of one candidate";
  let description = [{
    `signature` holds a specialised kernel's `#ssm.argument`s and `types` their
    types. `schedule` is the name by which a caller can pin the candidate, and
    `main` the schedule of its main launch.

    ```mlir
    plan.func @copy attributes {signature = [...], types = [...],
                                schedule = "serial"} {
      ...
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, ArrayAttr:$signature,
                       TypeArrayAttr:$types, StrAttr:$schedule,
                       OptionalAttr<SSM_Schedule>:$main);
  let regions = (region SizedRegion<1>:$region);
  let extraClassDeclaration = [{
    /// The position of the argument of that name.
    std::optional<unsigned> lookupArgument(::llvm::StringRef name);
  }];
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

// It reads what plan.define writes, so that it never moves above one.
def Plan_ExtentOp : Plan_Op<"extent", [MemoryEffects<[MemRead]>]> {
  let summary = "The extent of an axis";
  let description = [{
    A present input must name the axis, or an earlier `plan.define`.

    ```mlir
    %t = plan.extent "t"
    ```
  }];
  let arguments = (ins StrAttr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Plan_DefineOp : Plan_Op<"define"> {
  let summary = "Gives an axis its extent";
  let description = [{
    Outputs take their shapes from it. An argument that names the axis must
    agree; if the axis is static, a call that disagrees needs another variant.

    ```mlir
    plan.define "chunks", %count
    ```
  }];
  let arguments = (ins StrAttr:$axis, I64:$value);
  let assemblyFormat = "$axis `,` $value attr-dict";
}

def Plan_StrideOp : Plan_Op<"stride", [Pure]> {
  let summary = "A buffer's stride along one dimension";
  let description = [{
    It counts elements, and is 0 when that extent is 0 or 1.

    ```mlir
    %step = plan.stride "u", 1
    ```
  }];
  let arguments = (ins StrAttr:$buffer, I64Attr:$dimension);
  let results = (outs I64:$result);
  let assemblyFormat = "$buffer `,` $dimension attr-dict";
  let hasVerifier = 1;
}

def Plan_AddressOp : Plan_Op<"address", [Pure]> {
  let summary = "The address of a buffer's first element";
  let description = [{
    ```mlir
    %base = plan.address "u"
    ```
  }];
  let arguments = (ins StrAttr:$buffer);
  let results = (outs I64:$result);
  let assemblyFormat = "$buffer attr-dict";
  let hasVerifier = 1;
}

def Plan_ScalarOp : Plan_Op<"scalar", [Pure]> {
  let summary = "The value of a scalar argument";
  let description = [{
    ```mlir
    %least = plan.scalar "dt_min" : f32
    ```
  }];
  let arguments = (ins StrAttr:$name);
  let results = (outs AnyTypeOf<[F32, I64, I1]>:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Plan_ProcessorsOp : Plan_Op<"processors", [Pure]> {
  let summary = "The GPU's number of multiprocessors";
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

def Plan_RequireOp : Plan_Op<"require"> {
  let summary = "Refuses the call unless a condition holds";
  let description = [{
    ```mlir
    plan.require %divides, "g must divide h"
    ```
  }];
  let arguments = (ins I1:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict";
}

def Plan_AssumeOp : Plan_Op<"assume"> {
  let summary = "Passes this candidate over unless a condition holds";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
}

def Plan_PreferOp : Plan_Op<"prefer"> {
  let summary = "Favours a later candidate unless a condition holds";
  let description = [{
    A call runs the first candidate whose assumptions and preferences hold, or
    failing that the first whose assumptions hold.
  }];
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
}

def Plan_EstimateOp : Plan_Op<"estimate"> {
  let summary = "Says how many nanoseconds the call is expected to take";
  let description = [{
    Of the candidates whose assumptions and preferences hold, a call considers
    those of the first one's `tier`, and runs the one that expects the least. The
    tiers are 0 for code that needs aligned rows, 1 for code that needs only the
    variant's strides, and 2 for the general candidate.

    ```mlir
    plan.estimate %nanoseconds tier 0
    ```
  }];
  let arguments = (ins I64:$nanoseconds,
      ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<2>]>:$tier);
  let assemblyFormat = "$nanoseconds `tier` $tier attr-dict";
}

def Plan_WorkspaceOp : Plan_Op<"workspace", [MemoryEffects<[MemAlloc]>]> {
  let summary = "The address of a piece of the caller's workspace";
  let description = [{
    It is aligned to 256 bytes. A `zeroed` piece is cleared on the stream before
    the first launch.

    ```mlir
    %flags = plan.workspace %bytes zeroed
    ```
  }];
  let arguments = (ins I64:$bytes, UnitAttr:$zeroed);
  let results = (outs I64:$result);
  let assemblyFormat = "$bytes (`zeroed` $zeroed^)? attr-dict";
}

def Plan_TensorMapOp : Plan_Op<"tensor_map", [
    Pure, AttrSizedOperandSegments]> {
  let summary = "Describes a tensor to the GPU's copy engine";
  let description = [{
    Dimensions go from the innermost, whose elements are adjacent. `strides`
    count bytes and start at the second dimension. A copy moves one `box`; it
    reads zeros outside the extents, and writes nothing there. With a `swizzle`
    of 32, 64 or 128, a row of the box has that many bytes.

    A call is refused unless the address and the strides are multiples of 16,
    and the strides lie from 0 to below 2^40. A map with an extent of 0 may be
    passed to a kernel, but not used. The kernel takes it as a `byval`,
    `grid_constant` pointer to 128 bytes.

    ```mlir
    %map = plan.tensor_map %base extents [%n, %t] strides [%row]
        element 2 box [64, 64] swizzle 128
    ```
  }];
  let arguments = (ins I64:$address, Variadic<I64>:$extents,
                       Variadic<I64>:$strides, I64Attr:$element_bytes,
                       DenseI64ArrayAttr:$box, I64Attr:$swizzle);
  let results = (outs Plan_TensorMapType:$result);
  let assemblyFormat = [{
    $address `extents` ` ` `[` $extents `]` `strides` ` ` `[` $strides `]`
    `element` $element_bytes `box` $box `swizzle` $swizzle attr-dict
  }];
  let hasVerifier = 1;
}

def Plan_LaunchOp : Plan_Op<"launch"> {
  let summary = "Launches per-thread code on a one-dimensional grid";
  let description = [{
    A launch of no blocks is skipped. `shared` counts bytes of dynamic shared
    memory. With `overlap` the blocks may start before the stream's previous
    kernel has ended, so they must wait for it before they touch memory.

    ```mlir
    plan.launch @kernels::@scan blocks %n threads 128 shared 4096 overlap
        (%base, %t : i64, i64)
    ```
  }];
  let arguments = (ins SymbolRefAttr:$kernel, I64:$blocks,
      ConfinedAttr<I64Attr, [IntMinValue<1>, IntMaxValue<1024>]>:$threads,
      ConfinedAttr<I64Attr, [IntNonNegative]>:$shared, UnitAttr:$overlap,
      Variadic<AnyTypeOf<[I64, F32, Plan_TensorMapType]>>:$arguments);
  let assemblyFormat = [{
    $kernel `blocks` $blocks `threads` $threads `shared` $shared
    (`overlap` $overlap^)? ` ` `(` ($arguments^ `:` type($arguments))? `)`
    attr-dict
  }];
}

#endif // PLAN_OPS_TD
