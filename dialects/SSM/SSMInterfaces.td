#ifndef SSM_INTERFACES_TD
#define SSM_INTERFACES_TD

include "mlir/IR/OpBase.td"

class SSM_OpInterface<string name, list<Interface> bases = []>
    : OpInterface<name, bases> {
  let cppNamespace = "::mlir::ssm";
}

def SSM_CrossAxisOpInterface : SSM_OpInterface<"CrossAxisOpInterface"> {
  let description = "An op whose results depend on other positions of some axes.";
  let methods = [
    InterfaceMethod<"Those axes. One that is walked comes first.",
        "::llvm::SmallVector<::mlir::StringAttr>", "getCrossedAxes">];
}

def SSM_SumOpInterface : SSM_OpInterface<"SumOpInterface"> {
  let description = [{
    An op that combines the positions of its axes in any order, and so can be
    computed in parts.
  }];
  let methods = [
    InterfaceMethod<"", "::mlir::ArrayAttr", "getAxes">,
    InterfaceMethod<"", "void", "setAxesAttr", (ins "::mlir::ArrayAttr":$axes)>];
  let extraClassDeclaration = [{
    void setAxes(::llvm::ArrayRef<::mlir::StringAttr> axes);
  }];
}

def SSM_WalkOpInterface : SSM_OpInterface<"WalkOpInterface"> {
  let description = "An op that passes a state along one axis, in one direction.";
  let methods = [
    InterfaceMethod<"", "::mlir::StringAttr", "getAxisAttr">,
    InterfaceMethod<"", "void", "setAxisAttr", (ins "::mlir::StringAttr":$axis)>,
    InterfaceMethod<"", "bool", "getReverse">];
}

def SSM_GemmOpInterface : SSM_OpInterface<"GemmOpInterface"> {
  let description = "An op that may round its operands for the tensor cores.";
  let methods = [
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getLikeMutable">,
    InterfaceMethod<"", "::std::optional<::mlir::Type>", "getPrecision">,
    InterfaceMethod<"", "void", "setPrecision",
                    (ins "::std::optional<::mlir::Type>":$precision)>,
    InterfaceMethod<"Whether the operands need the range of f32.",
                    "bool", "getWide">,
    InterfaceMethod<"", "void", "setWide", (ins "bool":$wide)>];
}

def SSM_AccessOpInterface : SSM_OpInterface<"AccessOpInterface"> {
  let description = "A load or a store.";
  let methods = [
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::ssm::BufferType>", "getBuffer">,
    InterfaceMethod<"", "::mlir::ArrayAttr", "getIndexed">,
    InterfaceMethod<"", "::mlir::OperandRange", "getIndices">,
    InterfaceMethod<"", "::mlir::ArrayAttr", "getInBoundsAttr">,
    InterfaceMethod<"", "::mlir::Value", "getCondition">,
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getConditionMutable">];
}

def SSM_InternalOpInterface : SSM_OpInterface<"InternalOpInterface"> {
  let description = "An op that the compiler makes, and a source file must not use.";
}

def SSM_InternalAttrsOpInterface : SSM_OpInterface<"InternalAttrsOpInterface"> {
  let description = [{
    An op with attributes that the compiler sets, and a source file must not.
    They are written in the op's attribute dictionary.
  }];
  let methods = [
    InterfaceMethod<"", "::llvm::SmallVector<::mlir::StringAttr>",
                    "getInternalAttrNames">];
}

#endif // SSM_INTERFACES_TD
