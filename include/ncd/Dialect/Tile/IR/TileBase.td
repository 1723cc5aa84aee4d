//===- TileBase.td - The tile dialect and its types --------*- tablegen -*-===//

#ifndef NCD_DIALECT_TILE_IR_TILEBASE_TD
#define NCD_DIALECT_TILE_IR_TILEBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::ncd::tile";
  let summary = "What a block of threads does with whole tiles";
  let description = [{
    A kernel in this dialect says where each tile lives and when it moves, and
    leaves only the distribution to threads.

    A tile in registers is a static `tensor` of rank 1 or 2 whose encoding is a
    `#tile.layout`. Upstream's element-wise `arith` and `math` ops compute on
    it, and `scf.for` and `scf.if` carry it. A tile in shared memory is a
    `!tile.buffer`. Scalars are the same in every thread.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "A map from warp, lane and register to tile coordinates";
  let description = [{
    One list of digits for each axis, least significant first. `reg 2` is a
    digit of size 2 of the register number; `lane 8 by 4` is `lane / 4 % 8`.

    ```mlir
    #tile.layout<[lane 8 by 4, reg 2, warp 4], [reg 2, lane 4, reg 8]>
    ```
  }];
  let parameters = (ins AttrOrTypeParameter<"::ncd::tile::Layout", "">:$value);
  let hasCustomAssemblyFormat = 1;
}

class Tile_Type<string name, string keyword> : TypeDef<Tile_Dialect, name> {
  let mnemonic = keyword;
}

def Tile_BufferType : Tile_Type<"Buffer", "buffer"> {
  let summary = "a tile in shared memory";
  let description = [{
    Without a swizzle the tile is row-major. With a swizzle of 32, 64 or 128
    bytes it is cut into panels of that width, each row-major, and bits 4 and up
    of an offset are XORed with bits 7 and up, as TMA and `wgmma` expect.
    `slots` copies of the tile make the storage of a ring.

    ```mlir
    !tile.buffer<128x64xf16, swizzle 128, slots 3>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        "::mlir::Type":$elementType, "int64_t":$swizzle,
                        "int64_t":$slots);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// One slot for `tile`, with the widest swizzle that its shape allows.
    static BufferType getFor(::mlir::RankedTensorType tile);
    BufferType withSlots(int64_t count) const;

    /// A vector counts as one row.
    int64_t getRows() const { return getShape().size() == 2 ? getShape()[0] : 1; }
    int64_t getRowBytes() const;
    int64_t getPanelBytes() const {
      return getSwizzle() ? getSwizzle() : getRowBytes();
    }
    int64_t getAlignment() const { return getBufferAlignment(getSwizzle()); }
    /// The distance from one slot to the next.
    int64_t getSlotBytes() const;
  }];
}

def Tile_RingType : Tile_Type<"Ring", "ring"> {
  let summary = "a queue of slots";
  let description = [{
    A ring hands out its slots in turn, once to whoever fills them and once to
    whoever reads them. A `signalled` ring connects different warps, and has a
    pair of mbarriers for each slot.
  }];
  let parameters = (ins "int64_t":$slots, "bool":$signalled);
  let hasCustomAssemblyFormat = 1;
}

def Tile_TokenType : Tile_Type<"Token", "token"> {
  let summary = "the right to use one slot of a ring";
}

def Tile_PendingType : Tile_Type<"Pending", "pending"> {
  let summary = "a tile that tensor cores are still writing";
  let parameters = (ins "::mlir::RankedTensorType":$tile);
  let assemblyFormat = "`<` $tile `>`";
}

def Tile_Tile : Type<CPred<"::ncd::tile::isTile($_self)">,
                     "a static tensor of rank 1 or 2", "::mlir::RankedTensorType">;

def Tile_Combiner : I32Enum<"Combiner", "an associative, commutative operation", [
    I32EnumCase<"Add", 0, "add">, I32EnumCase<"Mul", 1, "mul">,
    I32EnumCase<"Maximum", 2, "maximum">, I32EnumCase<"Minimum", 3, "minimum">,
    I32EnumCase<"MaxNum", 4, "maxnum">, I32EnumCase<"MinNum", 5, "minnum">,
    I32EnumCase<"MaxS", 6, "maxs">, I32EnumCase<"MinS", 7, "mins">,
    I32EnumCase<"MaxU", 8, "maxu">, I32EnumCase<"MinU", 9, "minu">,
    I32EnumCase<"And", 10, "and">, I32EnumCase<"Or", 11, "or">,
    I32EnumCase<"Xor", 12, "xor">]> {
  let cppNamespace = "::ncd::tile";
}

def Tile_CombinerAttr : EnumAttr<Tile_Dialect, Tile_Combiner, "combiner">;

// The enums of ncd/Hardware/Enums.td.
class Tile_HardwareAttr<string name, string enum, string keyword>
    : AttrDef<Tile_Dialect, name> {
  let mnemonic = keyword;
  let parameters = (ins enum:$value);
  let assemblyFormat = "$value";
  let returnType = enum;
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = cppType # "::get($_builder.getContext(), $0)";
}

def Tile_UnitAttr : Tile_HardwareAttr<"ContractionUnit", "::ncd::Unit", "unit"> {
  let summary = "the instructions of a contraction: `fma`, `mma` or `wgmma`";
}
def Tile_EngineAttr : Tile_HardwareAttr<"Engine", "::ncd::Engine", "engine"> {
  let summary = "what moves the bytes of a copy: `threads`, `async`, `gather` or `tma`";
}

def Tile_AccessOpInterface : OpInterface<"AccessOpInterface"> {
  let cppNamespace = "::ncd::tile";
  let description = [{
    An op that moves a tile to or from global memory. `indices` maps the tile's
    coordinates to the array's. Elements outside `guard` read as zero and are
    not written. A symbol is an `index`, or a tile of them: a gather.
  }];
  let methods = [
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::MemRefType>", "getArray">,
    InterfaceMethod<"", "::mlir::Operation::operand_range", "getSymbols">,
    InterfaceMethod<"", "::mlir::AffineMap", "getIndices">,
    InterfaceMethod<"", "::mlir::IntegerSetAttr", "getGuardAttr">,
    InterfaceMethod<"", "::llvm::ArrayRef<int64_t>", "getTileShape">,
  ];
  let verify = [{ return ::ncd::tile::verifyAccess($_op); }];
}

#endif // NCD_DIALECT_TILE_IR_TILEBASE_TD
