#ifndef SSM_BASE_TD
#define SSM_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def SSM_Dialect : Dialect {
  let name = "ssm";
  let cppNamespace = "::mlir::ssm";
  let summary = "Recurrences as scalar code over named axes";
  let description = [{
    A kernel's buffers have named axes. Its body is scalar `arith`, `math` and
    `func.call` on `f32`, `i64` and `i1`. Each value varies over a set of axes,
    which the compiler infers: a load varies over the axes of its indices, an
    elementwise op over those of its operands. An op that works across an axis
    names it, so no op's meaning depends on what was inferred.

    These attributes may stand on ops of other dialects too. Only the first two
    are for source files.

    | Attribute | On | Means |
    |---|---|---|
    | `ssm.raise` | a recurrence, a scan or a carry | Whether `ssm-raise` should raise it whatever its operands' types, or leave it alone |
    | `ssm.detached` | the `math.copysign` of the prelude's `detach` | No gradient passes |
    | `ssm.residual` | a scratch buffer | It lies in the argument `residuals`. The value is the axis whose extent is its offset, in pages |
    | `ssm.costly` | a value | A later launch should load it, not compute it again |
    | `ssm.joins` | a launch, at any level | It may share a grid with the one before it |
    | `ssm.no_hoisting` | a thread's function | Its loops have no registers to spare for invariant values |
    | `ssm.whole_line` | a thread's asynchronous copy | L2 should fetch all of the line that it reads a part of |
    | `ssm.bank_conflicts` | a thread's function | How many of its accesses are expected to have bank conflicts |
    | `ssm.gemm_bank_conflicts` | a thread's function | How many of those are on the operands of GEMMs |
  }];
  let discardableAttrs = (ins "::mlir::BoolAttr":$raise,
      "::mlir::UnitAttr":$detached, "::mlir::StringAttr":$residual,
      "::mlir::UnitAttr":$costly, "::mlir::UnitAttr":$joins,
      "::mlir::UnitAttr":$whole_line,
      "::mlir::UnitAttr":$no_hoisting, "::mlir::IntegerAttr":$bank_conflicts,
      "::mlir::IntegerAttr":$gemm_bank_conflicts);
  let hasOperationAttrVerify = 1;
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class SSM_Op<string mnemonic, list<Trait> traits = []>
    : Op<SSM_Dialect, mnemonic, traits>;

def SSM_Scalar : AnyTypeOf<[F32, I64, I1], "f32, i64 or i1">;

def SSM_Buffer : TypeDef<SSM_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "a buffer";
  let description = [{
    Memory with named axes. The element type is that of the values loaded and
    stored, `f32` or `i64`; how they are stored belongs to the variant.
  }];
  let parameters = (ins "::mlir::Type":$elementType,
                        ArrayRefParameter<"::mlir::StringAttr">:$axes);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def SSM_ArgumentKind : I32EnumAttr<"ArgumentKind", "a kind of argument", [
    I32EnumAttrCase<"In", 0, "in">,
    I32EnumAttrCase<"Out", 1, "out">,
    I32EnumAttrCase<"InOut", 2, "inout">,
    I32EnumAttrCase<"Option", 3, "option">,
    I32EnumAttrCase<"Scalar", 4, "scalar">]> {
  let cppNamespace = "::mlir::ssm";
  let genSpecializedAttr = 0;
}

def SSM_ReduceKind : I32EnumAttr<"ReduceKind", "a kind of reduction", [
    I32EnumAttrCase<"Add", 0, "add">,
    I32EnumAttrCase<"Max", 1, "max">,
    I32EnumAttrCase<"Min", 2, "min">]> {
  let cppNamespace = "::mlir::ssm";
}

def SSM_Argument : AttrDef<SSM_Dialect, "Argument"> {
  let mnemonic = "argument";
  let summary = "what a kernel's signature says of one argument";
  let description = [{
    `like` names the buffer whose storage type this one takes by default.
    `value` is the default of an option or a scalar; in a specialised kernel it
    is an option's bound value.

    In a specialised kernel a buffer is present if and only if it has a
    `storage` type. `contiguous` then names the axis whose stride is expected to
    be 1, if any, and `broadcast` those whose strides are expected to be 0.
  }];
  let parameters = (ins
      "::mlir::StringAttr":$name,
      "ArgumentKind":$kind,
      DefaultValuedParameter<"bool", "false">:$optional,
      OptionalParameter<"::mlir::StringAttr">:$like,
      OptionalParameter<"::mlir::TypedAttr">:$value,
      OptionalParameter<"::mlir::Type">:$storage,
      OptionalParameter<"::mlir::StringAttr">:$contiguous,
      OptionalParameter<"::mlir::ArrayAttr">:$broadcast);
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    bool isBuffer() const {
      return getKind() != ArgumentKind::Option &&
             getKind() != ArgumentKind::Scalar;
    }
    bool isBroadcast(::mlir::StringAttr axis) const {
      return getBroadcast() && ::llvm::is_contained(getBroadcast(), axis);
    }
  }];
}

def SSM_Schedule : AttrDef<SSM_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "every choice about a launch that does not change its meaning";
  let description = [{
    It holds a `Schedule`, and is written as that schedule's words.

    ```mlir
    #ssm.schedule<"serial tile.c=128 threads=c:128 warps=4">
    ```
  }];
  let parameters = (ins AttrParameter<"::mlir::ssm::Schedule", "",
                                      "const ::mlir::ssm::Schedule &">:$value);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def SSM_Times : AttrDef<SSM_Dialect, "Times"> {
  let mnemonic = "times";
  let summary = "the nanoseconds that one block of a launch is expected to take";
  let description = [{
    Each time has a part that the block takes once, and one for each iteration of
    its loop. `busy` is the time of the SM's busiest unit, `latency` that of a
    block alone on an SM, and `memory` that of its bytes at one SM's share of the
    bandwidth. An SM holds `resident` blocks.
  }];
  let parameters = (ins "int64_t":$busy, "int64_t":$busy_each,
                        "int64_t":$latency, "int64_t":$latency_each,
                        "int64_t":$memory, "int64_t":$memory_each,
                        "int64_t":$resident);
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    /// With this limit, no product in a plan overflows.
    static constexpr int32_t longest = 1 << 24;
  }];
  let genVerifyDecl = 1;
}

#endif // SSM_BASE_TD
