// When a thread does its work. An op with an effect runs where it stands. Other
// elements are computed when they are first needed, unless these ops say more.

def Tile_WgmmaWaitOp : Tile_Op<"wgmma_wait", [Tile_InBlock]> {
  let summary = "Waits until at most `pending` of the latest GEMMs are in flight";
  let description = [{ GEMMs that add to each other in flight count as one. }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def Tile_EvaluateOp : Tile_Op<"evaluate", [Tile_InBlock]> {
  let summary = "Computes all elements of some values";
  let description = [{
    With `settles`, the assembler cannot put that off either.
  }];
  let arguments = (ins Variadic<Tile_Value>:$values, UnitAttr:$settles);
  let assemblyFormat = "$values (`settles` $settles^)? attr-dict `:` type($values)";
}

def Tile_InterleaveOp : Tile_Op<"interleave", [HasParent<"LoopOp">]> {
  let summary = "Computes some values together, one step of the chunk at a time";
  let description = [{ A sum over the steps takes each step's terms in turn. }];
  let arguments = (ins Variadic<Tile_Value>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Tile_PeelOp : Tile_Op<"peel", [HasParent<"LoopOp">]> {
  let summary = "Gives whole tiles a copy of the loop's body";
  let description = [{
    That copy runs when the chunk is whole and the `extents` equal the `sizes`,
    and so needs no masks.
  }];
  let arguments = (ins Variadic<I32>:$extents, DenseI64ArrayAttr:$sizes);
  let assemblyFormat = "`[` $extents `]` `is` $sizes attr-dict";
  let hasVerifier = 1;
}
