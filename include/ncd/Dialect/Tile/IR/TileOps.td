//===- TileOps.td - Kernels and tiles in registers ---------*- tablegen -*-===//

#ifndef NCD_DIALECT_TILE_IR_TILEOPS_TD
#define NCD_DIALECT_TILE_IR_TILEOPS_TD

include "ncd/Dialect/Tile/IR/TileBase.td"
include "mlir/IR/BuiltinAttributes.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

defvar Tile_Count = ConfinedAttr<I64Attr, [IntPositive]>;
defvar Tile_Number = ConfinedAttr<I64Attr, [IntNonNegative]>;
defvar Tile_Dim = ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1>]>;

def Tile_KernelOp : Tile_Op<"kernel",
    [NoTerminator, SingleBlock, RecursiveMemoryEffects]> {
  let summary = "Runs its body once for each block of a grid";
  let description = [{
    The body's arguments are the block's position, the last varying fastest.
    `warps` compute, and `stages` is the depth to aim at for pipelined copies.
    `target`, `sms` and `shared_limit` describe the GPU. `resident`
    blocks must fit the registers of one SM, and `cluster` consecutive blocks
    run together. The blocks that differ only in the last `chain` positions form
    a *chain*, and add to an array in the order of those positions.

    ```mlir
    tile.kernel "scale" grid(%n) attributes {target = "sm_80", warps = 4, ...} {
    ^bb0(%block: index):
      ...
    }
    ```
  }];
  let arguments = (ins StrAttr:$name, Variadic<Index>:$grid,
      Tile_Count:$warps, Tile_Count:$stages, StrAttr:$target, Tile_Count:$sms,
      Tile_Count:$shared_limit, DefaultValuedAttr<Tile_Count, "1">:$cluster,
      DefaultValuedAttr<Tile_Count, "1">:$resident,
      OptionalAttr<Tile_Number>:$chain);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$name `grid` `(` $grid `)` attr-dict-with-keyword $region";
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    const Arch &getArch() { return ::llvm::cantFail(Arch::find(getTarget())); }
    /// The counts as signed numbers, like all sizes.
    int64_t warps() { return static_cast<int64_t>(getWarps()); }
    int64_t cluster() { return static_cast<int64_t>(getCluster()); }
    Launch getLaunch();
    Roles getRoles();
  }];
}

def Tile_SplatOp : Tile_Op<"splat", [Pure,
    TypesMatchWith<"the scalar has the tile's element type", "result", "scalar",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "A tile with one scalar everywhere";
  let arguments = (ins AnyType:$scalar);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$scalar attr-dict `:` type($result)";
}

def Tile_AffineOp : Tile_Op<"affine", [Pure]> {
  let summary = "A tile of indices, from its own coordinates";
  let description = [{
    The map's dimensions are the element's coordinates. Each symbol is an
    `index`, or a tile of the result's type.

    ```mlir
    %row = tile.affine affine_map<(i)[b] -> (b * 64 + i)>[%block : index]
        : tensor<64xindex>
    ```
  }];
  let arguments = (ins AffineMapAttr:$map, Variadic<AnyType>:$symbols);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $map (`[` $symbols^ `:` type($symbols) `]`)? attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_BroadcastOp : Tile_Op<"broadcast", [Pure]> {
  let summary = "Repeats a vector along a new dimension";
  let description = [{
    The vector's layout is the result's without `dim`, so no data moves.
  }];
  let arguments = (ins Tile_Tile:$source, Tile_Dim:$dim);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat =
      "$source `along` $dim attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_TransposeOp : Tile_Op<"transpose", [Pure]> {
  let summary = "Swaps a tile's dimensions and its layout's, moving no data";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_ConvertOp : Tile_Op<"convert",
    [Pure, SameOperandsAndResultShape, SameOperandsAndResultElementType]> {
  let summary = "The same tile in another layout";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure]> {
  let summary = "Combines the elements along a dimension";
  let description = [{
    A vector reduces to a scalar. The result's layout is the source's without
    `dim`, so every thread that held a part holds the whole.

    ```mlir
    %top = tile.reduce maximum %x along 1 : tensor<64x32xf32> -> tensor<64xf32>
    ```
  }];
  let arguments = (ins Tile_CombinerAttr:$combiner, Tile_Tile:$source, Tile_Dim:$dim);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $combiner $source `along` $dim attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_FoldOp : Tile_Op<"fold", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The part of a reduction that stays in a thread or a warp";
  let description = [{
    Along `dim`, the result has one element for each thread, or with `lanes` for
    each warp. Reducing it gives what reducing the source gives.
  }];
  let arguments = (ins Tile_CombinerAttr:$combiner, Tile_Tile:$source,
                       Tile_Dim:$dim, UnitAttr:$lanes);
  let results = (outs Tile_Tile:$result);
  let builders = [OpBuilder<(ins "Combiner":$combiner, "::mlir::Value":$source,
                                 "unsigned":$dim, "bool":$lanes)>];
  let assemblyFormat = [{
    $combiner $source `along` $dim (`lanes` $lanes^)? attr-dict
    `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

class Tile_ScanningOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat([Pure, AttrSizedOperandSegments], traits)> {
  dag scanned = (ins Tile_CombinerAttr:$combiner, Tile_Tile:$source, Tile_Dim:$dim,
                     Optional<Tile_Tile>:$decay, Optional<AnyType>:$start,
                     UnitAttr:$backward, UnitAttr:$chained);
  string scannedFormat = [{
    $combiner $source `along` $dim (`decay` $decay^ `:` type($decay))?
    (`from` $start^ `:` type($start))? (`backward` $backward^)?
    (`chained` $chained^)?
  }];
  let hasVerifier = 1;
}

def Tile_ScanOp : Tile_ScanningOp<"scan", [AllTypesMatch<["source", "result"]>]> {
  let summary = "Combines each element with those before it along a dimension";
  let description = [{
    It means what `diagram.scan` does, on elements of 32 or 64 bits. The decay
    has the source's type, and the start lacks `dim`. A `chained` scan has no
    start, and goes on from the block before it along the grid's last position.
    If warps share `dim`, theirs are its highest digits, and `after` gives each
    thread all that `tile.sweep` found.

    ```mlir
    %sums = tile.scan add %x along 1 from %carry : tensor<8xf32> : tensor<8x512xf32>
    ```
  }];
  let arguments = !con(scanned, (ins UnitAttr:$exclusive, Variadic<Tile_Tile>:$swept));
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = scannedFormat # [{
    (`exclusive` $exclusive^)? (`after` `(` $swept^ `:` type($swept) `)`)?
    attr-dict `:` type($result)
  }];
}

def Tile_SweepOp : Tile_ScanningOp<"sweep"> {
  let summary = "What each warp's part of a scan does to the state";
  let description = [{
    Along `dim`, the results have one element for each warp: its total, and the
    product of its decays if there are any. A start only says that the first
    decay is used.
  }];
  let arguments = scanned;
  let results = (outs Variadic<Tile_Tile>:$results);
  let builders = [OpBuilder<(ins "ScanOp":$scan)>];
  let assemblyFormat = scannedFormat # "attr-dict `:` type($source) `->` type($results)";
}

def Tile_RescaleOp : Tile_Op<"rescale", [Pure, SameOperandsAndResultType]> {
  let summary = "A product that a warp skips when all its factors are 1";
  let arguments = (ins Tile_Tile:$source, Tile_Tile:$factors);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source `by` $factors attr-dict `:` type($result)";
}

def Tile_AttemptOp : Tile_Op<"attempt",
    [RecursivelySpeculatable, RecursiveMemoryEffects, NoRegionArguments]> {
  let summary = "Tries a quick way to the results before the sure one";
  let description = [{
    `quick` yields the results and then a tile of `i1`. A warp keeps those
    results if all its elements of that tile are true, and otherwise runs `sure`.
    It goes straight there unless `worthwhile`, and for a while after failing
    twice in a row. Warps choose alone, so both regions only compute in
    registers.
  }];
  let arguments = (ins I1:$worthwhile);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$quick, SizedRegion<1>:$sure);
  let assemblyFormat = "$worthwhile `->` type($results) $quick `else` $sure attr-dict";
  let hasRegionVerifier = 1;
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator, HasParent<"AttemptOp">]> {
  let summary = "Ends a region of `tile.attempt`";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

include "ncd/Dialect/Tile/IR/TileMemoryOps.td"

class Tile_ContractionOp<string mnemonic, list<Trait> traits>
    : Tile_Op<mnemonic, traits> {
  dag operandsAndOrder = (ins AnyTypeOf<[Tile_Tile, Tile_BufferType]>:$lhs,
      AnyTypeOf<[Tile_Tile, Tile_BufferType]>:$rhs,
      Optional<AnyTypeOf<[Tile_Tile, Tile_PendingType]>>:$accumulator,
      UnitAttr:$lhs_transposed, UnitAttr:$rhs_transposed);
  string operandFormat = [{
    $lhs (`transposed` $lhs_transposed^)? `,` $rhs (`transposed` $rhs_transposed^)?
    (`onto` $accumulator^)? attr-dict `:` type($lhs) `,` type($rhs)
    (`,` type($accumulator)^)? `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_ContractOp : Tile_ContractionOp<"contract",
    [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A matrix product, added to an accumulator";
  let description = [{
    `lhs` is M by K and `rhs` K by N, unless `transposed`. Once layouts are
    assigned, `rhs` is in shared memory, and so is `lhs` unless tensor cores can
    take it from the registers that it is in.

    ```mlir
    %s = tile.contract mma %q, %k transposed : ... -> tensor<64x32xf32, #mma>
    ```
  }];
  let arguments = !con((ins Tile_UnitAttr:$unit), operandsAndOrder);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$unit " # operandFormat;
}

def Tile_StartOp : Tile_ContractionOp<"start", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Starts a `wgmma` contraction";
  let description = [{
    Its operands stay in use until `tile.finish`. The accumulator may itself be
    pending, because contractions finish in the order that they start.
  }];
  let arguments = operandsAndOrder;
  let results = (outs Tile_PendingType:$result);
  let assemblyFormat = operandFormat;
}

def Tile_FinishOp : Tile_Op<"finish", [MemoryEffects<[MemRead, MemWrite]>,
    TypesMatchWith<"the result is the pending tile", "source", "result",
        "::llvm::cast<::ncd::tile::PendingType>($_self).getTile()">]> {
  let summary = "Waits for all but the `later` contractions that started last";
  let arguments = (ins Tile_PendingType:$source, Tile_Number:$later);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source `before` $later attr-dict `:` qualified(type($source))";
}

def Tile_SettleOp : Tile_Op<"settle"> {
  let summary = "Like `tile.finish`, only to free the operands";
  let arguments = (ins Tile_Number:$later);
  let assemblyFormat = "`before` $later attr-dict";
}

def Tile_RolesOp : Tile_Op<"roles",
    [NoTerminator, SingleBlock, NoRegionArguments, HasParent<"KernelOp">]> {
  let summary = "Splits a block into a producer and the warps that compute";
  let description = [{
    One thread of an extra warp runs `producer`, and the kernel's warps run
    `consumer`. One thread of another warp runs `adder`, if there is one. They
    meet only through signalled rings. This op ends its kernel.

    A producer with a `gather` copy runs on a whole warpgroup instead, which
    leaves no warp for an adder. It releases each slot that it has filled.
  }];
  let regions = (region SizedRegion<1>:$producer, SizedRegion<1>:$consumer,
                        MaxSizedRegion<1>:$adder);
  let assemblyFormat = [{
    `producer` $producer `consumer` $consumer (`adder` $adder^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_TakeTurnOp : Tile_Op<"take_turn"> {
  let summary = "Waits until the previous warpgroup has passed the turn";
  let description = [{
    Warpgroups that start their contractions in turn fall out of step, so that
    one computes on tensor cores while the others do the rest.
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_PassTurnOp : Tile_Op<"pass_turn"> {
  let summary = "Lets the next warpgroup take its turn";
  let assemblyFormat = "attr-dict";
}

#endif // NCD_DIALECT_TILE_IR_TILEOPS_TD
