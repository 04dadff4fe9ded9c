// Functions that take axes.

def SSM_FunctionOp : SSM_Op<"func", [
    IsolatedFromAbove, Symbol, SingleBlock, HasParent<"::mlir::ModuleOp">]> {
  let summary = "A function of axes and values";
  let description = [{
    Each call gives its own axes for those in brackets. An axis that the body
    declares belongs to that call alone, and any other is the caller's. The
    function returns what it yields.

    ```mlir
    ssm.func @dot[n](%x: f32, %y: f32) {
      %sum = ssm.contract %x, %y over [n]
      ssm.yield %sum : f32
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrArrayAttr:$axes);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

def SSM_FunctionCallOp : SSM_Op<"call", [AttrSizedOperandSegments]> {
  let summary = "Calls an ssm.func of this file or of the prelude";
  let description = [{
    The GEMMs of the function that name no buffer take the call's `like` and
    `wide`.

    ```mlir
    %score = ssm.call @dot[key](%q, %k) : (f32, f32) -> f32 like %v
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, StrArrayAttr:$axes,
      Variadic<SSM_Scalar>:$values, Optional<SSM_Buffer>:$like, UnitAttr:$wide);
  let results = (outs Variadic<SSM_Scalar>:$results);
  let hasCustomAssemblyFormat = 1;
}
