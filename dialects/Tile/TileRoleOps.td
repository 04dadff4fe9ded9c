// Warps with work of their own, and how they and blocks wait for each other.

def Tile_RoleOp : Tile_Op<"role", [
    SingleBlock, NoTerminator, HasParent<"LaunchOp">]> {
  let summary = "Work for some of a block's warps, beside the other roles'";
  let description = [{
    Roles end their launch, and take its warps in order. Each has its own layouts
    and barriers, and its threads have that many `registers`. They meet only in
    *channels*: rings that the launch itself allocates.

    Each of its `groups` of `warps` runs the body by itself, and has its own copy
    of the body's shared tiles, `shared` bytes after the last group's.

    With `turns`, the block is persistent. The body runs that many times, and a
    `tile.exit` ends one turn. Its arguments are the turn's number, the number of
    chunks in the extents of earlier turns, and the group's number.

    ```mlir
    tile.role "state" warps 8 registers 192 turns %count {
    ^bb0(%turn: i32, %passed: i32, %group: i32):
    }
    ```
  }];
  let arguments = (ins StrAttr:$name,
      ConfinedAttr<I64Attr, [IntPositive]>:$warps,
      ConfinedAttr<I64Attr, [IntMinValue<24>, IntMaxValue<256>]>:$registers,
      Optional<I32>:$turns,
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$groups,
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$shared);
  let regions = (region SizedRegion<1>:$region);
  let extraClassDeclaration = [{
    ::mlir::BlockArgument getTurn() { return getBody()->getArgument(0); }
    ::mlir::BlockArgument getPassed() { return getBody()->getArgument(1); }
    ::mlir::BlockArgument getGroup() { return getBody()->getArgument(2); }
    /// The number of its first warp in the block, and of the one after its last.
    int64_t getFirstWarp();
    int64_t getEndWarp() {
      return getFirstWarp() + static_cast<int64_t>(getWarps() * getGroups());
    }
  }];
  let assemblyFormat = [{
    $name `warps` $warps `registers` $registers (`turns` $turns^)? $region
    attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_AcquireOp : Tile_Op<"acquire", [Tile_InBlock]> {
  let summary = "Waits until an iteration may fill its slot of a ring";
  let description = [{
    That is once the iteration which had the slot before has released it.
  }];
  let arguments = (ins Tile_Shared:$signals, I32:$iteration);
  let assemblyFormat = [{
    $signals `for` $iteration attr-dict `:` qualified(type($signals))
  }];
  let hasVerifier = 1;
}

def Tile_ReleaseOp : Tile_Op<"release", [Tile_InBlock]> {
  let summary = "Says that each warp is done with an iteration's slot of `tiles`";
  let description = [{
    A producer ends the consumers' `tile.await` with it, and a consumer the
    producer's `tile.acquire`.
  }];
  let arguments = (ins Tile_Shared:$signals, I32:$iteration,
                       Variadic<Tile_Shared>:$tiles);
  let assemblyFormat = [{
    $signals `for` $iteration `of` $tiles attr-dict `:`
    qualified(type($signals)) `,` qualified(type($tiles))
  }];
  let hasVerifier = 1;
}

class Tile_FlagOp<string mnemonic> : Tile_Op<mnemonic, [
    HasParent<"RoleOp">, DeclareOpInterfaceMethods<Tile_BarrierOpInterface>]> {
  let arguments = (ins I64:$flag, I1:$condition);
  let assemblyFormat = "$flag `if` $condition attr-dict";
}

def Tile_HandOverOp : Tile_FlagOp<"hand_over"> {
  let summary = "Sets a zeroed word of global memory after the role's stores";
}

def Tile_TakeOverOp : Tile_FlagOp<"take_over"> {
  let summary = "Waits for another block's `tile.hand_over`, and sees its stores";
}
