//===- ScheduleOps.td - The schedule of a diagram ----------*- tablegen -*-===//

#ifndef NCD_DIAGRAM_SCHEDULE_OPS
#define NCD_DIAGRAM_SCHEDULE_OPS

include "ncd/Dialect/Diagram/IR/DiagramBase.td"

def Diagram_KernelOp : Diagram_Op<"kernel", [Pure, NoTerminator, SingleBlock,
    HasParent<"::mlir::func::FuncOp">]> {
  let summary = "Math whose intermediate arrays stay on chip";
  let description = [{
    A kernel reads global arrays with `diagram.transfer`, and fills its results,
    which the body names, with `diagram.transfer_back`.

    Its parameters are the sizes that relabellings name, and `warps`, `stages`,
    `splits`, `launches` and `cluster`. With `launches = 1`, the last block of a
    split merges its parts. A parameter with a number is pinned; one with `?` is
    left to the search. An axis that is not relabelled is held whole, and must
    be static. An on-chip array may have at most two axes with pieces of more
    than one element.

    With `updates %cache`, the one result starts as that array and takes over its
    memory. The array has no other use, and is an argument marked `ncd.in_place`
    or another kernel's result. The kernel may read the latter at the places
    that it writes.

    ```mlir
    %c = diagram.kernel "product" [g_m = 128, g_n = ?] -> (%out : !mn) {
      diagram.group [m: 4096 by g_m, n: 4096 by g_n] { ... }
    }
    ```
  }];
  let arguments = (ins StrAttr:$name, DictionaryAttr:$parameters,
                       Optional<Diagram_Array>:$updated);
  let results = (outs Variadic<Diagram_Array>:$results);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$types,
                                 "::llvm::StringRef":$name)>];
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The value of a parameter, if it exists and is bound.
    std::optional<int64_t> getParameter(::llvm::StringRef name);
    /// Declares a parameter, and binds it if a value is given.
    void setParameter(::llvm::StringRef name, std::optional<int64_t> value);
    /// The size of a relabelling's pieces, if it is a number or is bound.
    std::optional<int64_t> getPieceSize(RelabelAttr relabel);
    /// The kernel's group; null before tiling.
    GroupOp getGroup();
    /// If blocks add parts to a result: how many of the group's axes, from its
    /// end, tell apart the blocks that may add to the same place.
    std::optional<size_t> countChainedAxes();
  }];
}

def Diagram_GroupOp : Diagram_Op<"group", [RecursiveMemoryEffects, NoTerminator,
    SingleBlock, HasParent<"KernelOp">]> {
  let summary = "Share the pieces of broadcast axes among blocks";
  let description = [{
    The body runs once for each combination of pieces, each in a block of its
    own; the last axis varies fastest. An array without one of the axes is sent
    to every group along it. A group is all of its kernel's body.

    ```mlir
    diagram.group [h: 16 by 1, q: ? by g_q] { ... }
    ```
  }];
  let arguments = (ins Diagram_Relabels:$axes);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "custom<Relabels>($axes) attr-dict-with-keyword $region";
}

def Diagram_StreamOp : Diagram_Op<"stream", [RecursiveMemoryEffects,
    AttrSizedOperandSegments]> {
  let summary = "Walk along axes in steps, with an accumulator";
  let description = [{
    The `step` region takes the accumulator, sees one piece of each axis (the
    last varies fastest), and yields the next accumulator. The ops after the
    stream finish it. The optional `merge` region takes two accumulators, of
    disjoint sets of steps, and yields that of their union; a stream that has one
    can be split among blocks.

    `from %lower to %upper`, arrays without axes, limit the last axis to the
    pieces that meet `[lower, upper)`. `split [part: 8]` shares the steps evenly
    among the positions of an enclosing group's axis: each takes a run of
    ceil(steps / 8), and the last ones may have none. With `backward`, the steps
    go from the last piece to the first.

    A stream along an axis that is already relabelled is a *subloop*: it walks
    the current piece in 2 to 16 equal parts, so that a transfer can be larger
    than a step of the math. Both sizes must be pinned. Outside its subloops,
    only transfers may have that axis; inside, they stand for their current
    part. A subloop has one axis and neither bounds nor a split, and all those
    of a kernel cut the same axis alike.

    ```mlir
    %sum = diagram.stream [k: 4096 by s_k] (%acc = %zero) : !mn {
      ...
      diagram.yield %next : !mn
    } merge {
    ^bb0(%a: !mn, %b: !mn):
      ...
    }
    ```
  }];
  let arguments = (ins Diagram_Relabels:$axes, Variadic<Diagram_Array>:$inits,
                       Optional<Diagram_Array>:$lower,
                       Optional<Diagram_Array>:$upper,
                       OptionalAttr<Diagram_Relabel>:$split);
  let results = (outs Variadic<Diagram_Array>:$results);
  let regions = (region SizedRegion<1>:$step, MaxSizedRegion<1>:$merge);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  // A new property would change the bytecode of stored programs.
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral backwardAttrName = "backward";
    bool isBackward() { return (*this)->hasAttr(backwardAttrName); }
  }];
}

def Diagram_TransferOp
    : Diagram_IndexedOp<"transfer", "Source", "Result", [Pure]> {
  let summary = "Bring a piece of a global array on chip";
  let description = [{
    It indexes as a view or a gather does; an index outside the source gives
    zero. The result's type names the level. Math ops read any on-chip level.

    ```mlir
    %keys = diagram.transfer %k : !xd -> !diagram.array<[x: ?, d: 64], f16, shared>
    %page = diagram.transfer %k [n = %at, t = x mod 16] : !ntd, !at -> !keys
    ```
  }];
  let arguments = !con((ins Diagram_Array:$source), indexing);
  let results = (outs Diagram_Array:$result);
}

def Diagram_TransferBackOp : Diagram_IndexedOp<"transfer_back", "Destination",
    "Value", [MemoryEffects<[MemWrite]>]> {
  let summary = "Write an on-chip array to a result of its kernel";
  let description = [{
    Elements whose place is outside the result are dropped.

    With `add`, the result starts at zero, and the blocks along the group's axes
    that the array lacks add their parts to it, always in the same order. The
    array is f32 and has the axes of the streams around it, none of which is a
    subloop. No other op writes that result.

    ```mlir
    diagram.transfer_back %tile into %out : !tile, !mn
    diagram.transfer_back add %part into %sum : !part, !qd
    ```
  }];
  let arguments = !con((ins Diagram_Array:$value, Diagram_Array:$destination),
                       indexing);
  // A new property would change the bytecode of stored programs.
  let extraClassDeclaration = [{
    ArrayType getWholeType() { return getDestination().getType(); }
    ArrayType getPartType() { return getValue().getType(); }
    static constexpr ::llvm::StringLiteral addAttrName = "add";
    bool adds() { return (*this)->hasAttr(addAttrName); }
  }];
}

def Diagram_PieceOp : Diagram_Op<"piece", [Pure,
    AllTypesMatch<["first", "last"]>]> {
  let summary = "The first and last position of the current piece of an axis";
  let description = [{
    ```mlir
    %first, %last = diagram.piece q : !diagram.array<[], index, registers>
    ```
  }];
  let arguments = (ins StrAttr:$axis);
  let results = (outs Diagram_Array:$first, Diagram_Array:$last);
  let assemblyFormat =
      "custom<AxisName>($axis) attr-dict `:` qualified(type($first))";
  let hasVerifier = 1;
}

def Diagram_IfOp : Diagram_Op<"if", [RecursiveMemoryEffects,
    NoRegionArguments]> {
  let summary = "Choose between two computations, for a whole block";
  let description = [{
    The condition is an `i1` array with one element in a block. This is how the
    steps that need no mask run without it.

    ```mlir
    %s = diagram.if %partial : !flag -> !qx {
      ...
      diagram.yield %masked : !qx
    } else {
      diagram.yield %raw : !qx
    }
    ```
  }];
  let arguments = (ins Diagram_Array:$condition);
  let results = (outs Variadic<Diagram_Array>:$results);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = [{
    $condition `:` qualified(type($condition)) `->` type($results) $thenRegion
    `else` $elseRegion attr-dict
  }];
  let hasRegionVerifier = 1;
}

#endif // NCD_DIAGRAM_SCHEDULE_OPS
