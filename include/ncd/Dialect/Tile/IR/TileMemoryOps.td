//===- TileMemoryOps.td - Moving tiles, and waiting --------*- tablegen -*-===//
//
// Included by TileOps.td.
//
//===----------------------------------------------------------------------===//

class Tile_AccessOp<string mnemonic, string tile, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat(traits, [Tile_AccessOpInterface])> {
  dag access = (ins Variadic<AnyType>:$symbols, AffineMapAttr:$indices,
                    OptionalAttr<Builtin_IntegerSetAttr>:$guard);
  string accessFormat = [{
    $array (`[` $symbols^ `:` type($symbols) `]`)? `at` $indices (`where` $guard^)?
  }];
  let extraClassDeclaration = [{
    ::llvm::ArrayRef<int64_t> getTileShape() {
      return }] # tile # [{.getType().getShape();
    }
  }];
}

def Tile_LoadOp : Tile_AccessOp<"load", "getResult()"> {
  let summary = "Reads a tile from global memory into registers";
  let description = [{
    ```mlir
    %x = tile.load %a[%block : index] at affine_map<(i)[b] -> (b * 256 + i)>
        where affine_set<(i)[b] : (999 - b * 256 - i >= 0)>
        : memref<1000xf32> -> tensor<256xf32>
    ```
  }];
  let arguments = !con((ins Arg<AnyMemRef, "", [MemRead]>:$array), access);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = accessFormat # "attr-dict `:` type($array) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_AccessOp<"store", "getSource()"> {
  let summary = "Writes a tile from registers to global memory";
  let description = [{
    With `add`, it adds f32 to what is there. Its last symbol is then its *turn*:
    a number that grows within a block, and that the blocks of a chain agree on
    for each place.
  }];
  let arguments = !con((ins Tile_Tile:$source,
                            Arg<AnyMemRef, "", [MemWrite]>:$array), access,
                       (ins UnitAttr:$add));
  let assemblyFormat = "(`add` $add^)? $source `to` " # accessFormat #
      "attr-dict `:` type($source) `->` type($array)";
  let hasVerifier = 1;
}

def Tile_CopyOp : Tile_AccessOp<"copy", "getBuffer()"> {
  let summary = "Copies a tile from global to shared memory";
  let description = [{
    `threads` load and store at once. An `async` copy (`cp.async`) has arrived
    after `tile.commit` and `tile.wait`. Both divide the work by `layout`. A
    `tma` copy fills a slot of a signalled ring, in all the blocks of the
    cluster if it is `multicast`. So does a `gather`, for which `layout` divides
    `cp.async` among the four warps of a producer; `tile.release` hands the slot
    on once they have arrived. `stages` is the depth planned for a copy's ring.
  }];
  let arguments = !con((ins Tile_EngineAttr:$engine,
                            Arg<Tile_BufferType, "", [MemWrite]>:$buffer,
                            Arg<AnyMemRef, "", [MemRead]>:$array), access,
                       (ins OptionalAttr<Tile_LayoutAttr>:$layout,
                            OptionalAttr<Tile_Count>:$stages, UnitAttr:$multicast));
  let assemblyFormat = "$engine " # accessFormat #
      "`to` $buffer attr-dict `:` type($array) `->` qualified(type($buffer))";
  let hasVerifier = 1;
}

def Tile_CopyOutOp : Tile_AccessOp<"copy_out", "getBuffer()"> {
  let summary = "Starts a TMA copy from shared to global memory";
  let description = [{
    With a `layout`, in which each warp holds runs of whole rows, a warp copies
    the rows that it has written itself, and waits for no other. With `add`, an
    adder adds the buffer to the array.
  }];
  let arguments = !con((ins Arg<Tile_BufferType, "", [MemRead]>:$buffer,
                            Arg<AnyMemRef, "", [MemWrite]>:$array), access,
                       (ins OptionalAttr<Tile_LayoutAttr>:$layout, UnitAttr:$add));
  let assemblyFormat = "(`add` $add^)? $buffer `to` " # accessFormat #
      "attr-dict `:` qualified(type($buffer)) `->` type($array)";
  let hasVerifier = 1;
}

def Tile_DrainOp : Tile_Op<"drain"> {
  let summary = "Waits until `tile.copy_out` has read its buffer";
  let arguments = (ins Tile_BufferType:$buffer);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer))";
}

class Tile_ChainOp<string mnemonic> : Tile_Op<mnemonic> {
  let arguments = (ins AnyMemRef:$array, Index:$turn);
  let assemblyFormat = "$array `at` $turn attr-dict `:` type($array)";
}

def Tile_FollowOp : Tile_ChainOp<"follow"> {
  let summary = "Waits until the chain's earlier blocks are past a turn";
  let description = [{
    A block that skips the turn is past it once it announces a later one, or
    ends. Each warp waits for the same warp of the other blocks.
  }];
}

def Tile_AnnounceOp : Tile_ChainOp<"announce"> {
  let summary = "Lets later blocks take a turn, once this block's adds are done";
}

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "A buffer in shared memory, at `offset` once that is decided";
  let arguments = (ins OptionalAttr<Tile_Number>:$offset);
  let results = (outs Res<Tile_BufferType, "", [MemAlloc]>:$result);
  let builders = [OpBuilder<(ins "BufferType":$type), [{
    build($_builder, $_state, type, ::mlir::IntegerAttr());
  }]>];
  let assemblyFormat = "(`at` $offset^)? attr-dict `:` qualified(type($result))";
}

def Tile_ReadOp : Tile_Op<"read"> {
  let summary = "Reads a buffer into registers, in any layout";
  let description = [{
    The tile's sizes may be multiples of the buffer's. Each element is then
    repeated: a tile that is 8 times as wide has the buffer's column `j floordiv 8`
    in its column `j`.
  }];
  let arguments = (ins Arg<Tile_BufferType, "", [MemRead]>:$buffer);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat =
      "$buffer attr-dict `:` qualified(type($buffer)) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_WriteOp : Tile_Op<"write"> {
  let summary = "Writes a tile from registers to a buffer";
  let arguments = (ins Tile_Tile:$source, Arg<Tile_BufferType, "", [MemWrite]>:$buffer);
  let assemblyFormat =
      "$source `to` $buffer attr-dict `:` type($source) `->` qualified(type($buffer))";
  let hasVerifier = 1;
}

def Tile_BarrierOp : Tile_Op<"barrier"> {
  let summary = "Orders the shared-memory accesses of the warps that compute";
  let description = [{
    With `fence`, what they wrote also becomes visible to `wgmma` and TMA.
  }];
  let arguments = (ins UnitAttr:$fence);
  let assemblyFormat = "(`fence` $fence^)? attr-dict";
}

def Tile_CommitOp : Tile_Op<"commit"> {
  let summary = "Closes a group of `async` copies";
  let assemblyFormat = "attr-dict";
}

def Tile_WaitOp : Tile_Op<"wait"> {
  let summary = "Waits for all but the `later` groups of copies committed last";
  let description = [{
    `buffers` are those that the copies waited for have filled.
  }];
  let arguments = (ins Variadic<Tile_BufferType>:$buffers, Tile_Number:$later);
  let assemblyFormat = "$buffers `before` $later attr-dict `:` type($buffers)";
}

def Tile_RingOp : Tile_Op<"ring"> {
  let summary = "An empty ring";
  let description = [{
    The mbarriers of a signalled ring stand at `offset` in shared memory. The
    slots of a `multicast` ring are free once the whole cluster releases them. The
    warps that compute fill an `outward` ring, and the adder reads it.
  }];
  let arguments = (ins OptionalAttr<Tile_Number>:$offset, UnitAttr:$multicast,
                       UnitAttr:$outward);
  let results = (outs Tile_RingType:$result);
  let assemblyFormat = "(`at` $offset^)? attr-dict `:` qualified(type($result))";
}

def Tile_AcquireOp : Tile_Op<"acquire"> {
  let summary = "Takes the next slot to fill";
  let description = [{
    On a signalled ring it waits for the slot's release, and announces the
    `bytes` that TMA will fill it with.
  }];
  let arguments = (ins Tile_RingType:$ring, DefaultValuedAttr<Tile_Number, "0">:$bytes);
  let results = (outs Tile_TokenType:$token);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

def Tile_AwaitOp : Tile_Op<"await"> {
  let summary = "Takes the next slot to read";
  let description = [{
    On a signalled ring it waits until the slot is full.
  }];
  let arguments = (ins Tile_RingType:$ring);
  let results = (outs Tile_TokenType:$token);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

def Tile_ReleaseOp : Tile_Op<"release"> {
  let summary = "Hands a slot of a signalled ring to the other side";
  let arguments = (ins Tile_RingType:$ring, Tile_TokenType:$token);
  let assemblyFormat = "$ring `[` $token `]` attr-dict `:` qualified(type($ring))";
}

def Tile_SlotOp : Tile_Op<"slot", [Pure,
    TypesMatchWith<"the result is one slot", "buffer", "result",
        "::llvm::cast<::ncd::tile::BufferType>($_self).withSlots(1)">]> {
  let summary = "The slot of a buffer that a token stands for";
  let arguments = (ins Tile_BufferType:$buffer, Tile_TokenType:$token);
  let results = (outs Tile_BufferType:$result);
  let assemblyFormat = "$buffer `[` $token `]` attr-dict `:` qualified(type($buffer))";
}

def Tile_CloseOp : Tile_Op<"close"> {
  let summary = "Waits until every slot of a signalled ring is released";
  let description = [{
    A block must not end while others of its cluster may still release its slots.
  }];
  let arguments = (ins Tile_RingType:$ring);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}
