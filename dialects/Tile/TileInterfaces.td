#ifndef TILE_INTERFACES_TD
#define TILE_INTERFACES_TD

include "mlir/IR/OpBase.td"

class Tile_OpInterface<string name> : OpInterface<name> {
  let cppNamespace = "::mlir::ssm::tile";
}

def Tile_GlobalAccessOpInterface : Tile_OpInterface<"GlobalAccessOpInterface"> {
  let description = "An op that reads or writes global memory through a view.";
  let methods = [InterfaceMethod<"", "::mlir::Value", "getView">];
}

def Tile_SharedWriteOpInterface : Tile_OpInterface<"SharedWriteOpInterface"> {
  let description = "An op that fills a shared tile, or a slot of a ring.";
  let methods = [InterfaceMethod<"", "::mlir::Value", "getBuffer">];
}

def Tile_SharedReadOpInterface : Tile_OpInterface<"SharedReadOpInterface"> {
  let description = "An op that reads shared tiles, and writes none.";
  let methods = [
    InterfaceMethod<"Each tile, with the operand for its ring's slot.",
        "::llvm::SmallVector<::std::pair<::mlir::Value, ::mlir::MutableOperandRange>>",
        "getSharedReads">];
}

def Tile_BarrierOpInterface : Tile_OpInterface<"BarrierOpInterface"> {
  let description = "An op at which all threads of the block may meet.";
  let methods = [
    InterfaceMethod<[{
      Whether they do. The op writes its shared tiles before, and reads them after.
    }], "bool", "holdsBarrier">];
}

def Tile_ReindexOpInterface : Tile_OpInterface<"ReindexOpInterface"> {
  let description = [{
    An op whose elements are those that each thread holds of its first operand,
    so it takes no instruction.
  }];
}

#endif // TILE_INTERFACES_TD
