#ifndef TILE_BASE_TD
#define TILE_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::mlir::ssm::tile";
  let summary = "The work of one thread block, on tiles with named axes";
  let description = [{
    A tile is a tensor whose encoding names its axes; every size is a power of
    two. A scalar is the same in all threads of the block. Elementwise work is
    `arith` and `math` on either. This dialect is internal to the compiler.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::ssm::SSMDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

// Work that a block or one of its roles does once, or in each iteration.
defvar Tile_InBlock = ParentOneOf<["LaunchOp", "RoleOp", "LoopOp"]>;
defvar Tile_OutsideLoop = ParentOneOf<["LaunchOp", "RoleOp"]>;

def Tile_Layout : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "a tile's axes, and where its elements live";
  let description = [{
    The axes are sorted by name. The bases, once assigned, are those of a
    `LinearLayout` into the axes: from the bits of the thread number for a
    value, and from those of the element offset for shared memory.

    ```mlir
    #tile.layout<[n = 16, t = 4], [n 4, n 8, t 1, t 2, 0]>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"::mlir::StringAttr">:$axes,
                        ArrayRefParameter<"int64_t">:$sizes,
                        ArrayRefParameter<"uint64_t">:$bases);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

class Tile_MemoryType<string name, string typeMnemonic>
    : TypeDef<Tile_Dialect, name> {
  let mnemonic = typeMnemonic;
  let parameters = (ins "::mlir::Type":$elementType, "LayoutAttr":$layout);
  let assemblyFormat = "`<` $elementType `,` qualified($layout) `>`";
}

def Tile_View : Tile_MemoryType<"View", "view"> {
  let summary = "a tile of global memory";
}

def Tile_Shared : Tile_MemoryType<"Shared", "shared"> {
  let summary = "a tile of shared memory";
}

def Tile_Value : Type<CPred<"::mlir::ssm::tile::isTileOrScalar($_self)">,
                      "a tile or a scalar">;

#endif // TILE_BASE_TD
