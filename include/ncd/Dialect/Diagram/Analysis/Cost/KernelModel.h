//===- KernelModel.h - What a kernel's costs depend on ----------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_ANALYSIS_COST_KERNELMODEL_H
#define NCD_DIALECT_DIAGRAM_ANALYSIS_COST_KERNELMODEL_H

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Mapping/Outline.h"

#include <vector>

namespace ncd::diagram {

/// A value for each parameter of a kernel.
struct Binding {
  /// By position in `KernelModel::parameters`.
  llvm::SmallVector<int64_t, 4> sizes;
  int64_t warps = 4, stages = 1, splits = 1, cluster = 1;
  /// Whether a split's own last block merges it, or a second kernel.
  int64_t launches = 2;

  bool mergesInLaunch() const { return splits > 1 && launches == 1; }
  bool operator==(const Binding &) const = default;
};

/// A scheduled kernel, digested once so that its costs can be written as
/// formulas, or evaluated for thousands of bindings, without touching the IR.
/// Its parts refer to each other by position.
struct KernelModel {
  /// The kernel must have a group.
  KernelModel(KernelOp kernel, const NominalSizes &sizes);

  static constexpr unsigned none = Outline::None;
  using Dims = llvm::SmallVector<unsigned, 4>;

  /// An axis under one relabelling, or held whole.
  struct Dim {
    mlir::StringAttr axis;
    int64_t size = 0;
    /// The scope that relabels it, and the parameter that sizes its pieces.
    unsigned scope = none, parameter = none;
    /// The size of its tile, where no parameter gives it.
    int64_t fixedTile = 0;
    bool dynamic = false;
    /// In a subloop, the dim whose pieces this one cuts again.
    unsigned outer = none;
    Outline::GridAxis::Work work = Outline::GridAxis::Even;

    bool isTiled() const { return parameter != none || fixedTile != 1; }
  };

  struct Parameter {
    mlir::StringAttr name;
    /// The longest axis that it cuts, and whether a stream does so.
    int64_t extent = 0;
    bool streamed = false;
    /// What it must be a multiple of.
    int64_t divisor = 1;
    /// Its roles in matrix products, and whether it sizes a row of an operand.
    bool rows = false, columns = false, summed = false, contiguous = false;
  };

  /// The group, a stream's step, or a branch of a `diagram.if`.
  struct Scope {
    enum Kind { Group, Stream, Then, Else } kind;
    mlir::Operation *op;
    unsigned parent = none;
    Dims dims;
    /// The relabelled axes on which its bounds or its condition depend.
    Dims controls;
    /// Whether they depend on data, and whether those of this scope or of one
    /// around it depend on more than single elements.
    bool controlledByData = false, controlledByTiles = false;
    /// Whether it is in a guard's stream, which ordinary data never enters.
    bool rare = false;
    /// The positions of its first op, and of the one after its last.
    unsigned begin = 0, end = 0;
    /// Whether it holds a transfer or a matrix product, at any depth.
    bool moves = false;
    LoopChoice given = LoopChoice::any();
  };

  /// An on-chip array.
  struct Variable {
    mlir::Value value;
    unsigned scope;
    /// The axes of its tile.
    Dims dims;
    int64_t elementBytes;
    Level level;
    /// It holds memory from position `born` to just before `dies`.
    unsigned born, dies;
    /// Splats, positions and the like are made where they are used.
    bool free = false;
    /// For a packed load, the neighbours along each of `dims` that read one
    /// element, as the fields of a word do. It is empty for any other array.
    llvm::SmallVector<int64_t, 2> packing;

    int64_t countSharers() const { return llvm::product_of(packing); }
  };

  struct Transfer {
    IndexedOp op;
    unsigned scope, variable;
    bool back;
    mlir::Value array;
    double arrayBytes;
    unsigned position;
    /// The axes on which the address depends.
    Dims dims;
    /// The distance in elements between neighbours along each of the tile's.
    llvm::SmallVector<int64_t, 2> strides;
    /// Whether its tile is a box of the array, with rows 16 bytes aligned.
    bool box = false;
    /// The widest access, in bytes up to 16, that its rows' alignment allows.
    int64_t alignment = 1;
    /// Whether it is only the nominal size of its rows that keeps them narrow.
    bool odd = false;
    /// Whether it adds a block's part to a sum.
    bool adds = false;
    /// Whether addresses are computed from it, and whether those or bounds are.
    bool indexes = false, steers = false;
    TransferChoice given = TransferChoice::any();
    /// Whether its tile's rows are the places of a sliding window, which an
    /// im2col map describes: in any tiles, or only in those that are not
    /// ragged.
    enum Window : uint8_t { NoWindow, AnyTiles, WholeTiles } window = NoWindow;
    /// If it shares its loads with transfers a few elements beside it, what
    /// that leaves it to load, for runs of 1, 2, 4 and so on elements.
    struct Cover {
      /// As a share of its own elements, and in accesses for each run.
      double elements = 1, accesses = 0;
    };
    llvm::SmallVector<Cover, 0> covers;
  };

  /// A contraction of two matrices.
  struct Product {
    ContractOp op;
    unsigned scope, m, n, k, lhs, rhs, result;
    /// The transfers that bring the operands, unless they are computed.
    unsigned lhsTransfer = none, rhsTransfer = none;
    /// Whether its result is only added to another array, and can share it.
    bool accumulates = false;
    /// Whether its result reaches a reduction or another contraction.
    bool chained = false;
    Outline::Product::Sum sum = Outline::Product::Fresh;
    mlir::Type operands, sums;
    ProductChoice given = ProductChoice::any();
  };

  /// Scalar operations, for each element of a tile.
  struct Work {
    mlir::Operation *op;
    unsigned scope;
    Dims dims;
    double alu = 0, f64 = 0, special = 0;
    /// The axes of the tile that it reduces.
    Dims reduced;
    unsigned position = 0;
    /// Whether it finds a maximum that may lag.
    bool lags = false;
    /// For each of `dims`, the bits of the position that it ignores, if any.
    llvm::SmallVector<uint64_t, 2> ignored;
  };

  KernelOp kernel;
  NominalSizes sizes;
  std::vector<Dim> dims;
  std::vector<Parameter> parameters;
  std::vector<Scope> scopes;
  std::vector<Variable> variables;
  std::vector<Transfer> transfers;
  std::vector<Product> products;
  std::vector<Work> work;
  /// The stream that `splits` shares among blocks, if there is one.
  unsigned splittable = none;
  /// The variables that are its results.
  llvm::SmallVector<unsigned, 4> accumulators;
  /// Whether a step of a kernel that merges it takes many parts, and whether it
  /// can do without that kernel.
  bool mergesManyAtOnce = false, mayMergeInLaunch = false;
  /// The group's last dims, along which blocks add to one place in turn.
  std::optional<size_t> chainedDims;
  bool tf32 = false;
  /// Like the parts', what the IR records of the mapping, unless that is stale.
  KernelChoice given = KernelChoice::any();

  int64_t getTile(unsigned dim, const Binding &binding) const {
    const Dim &entry = dims[dim];
    return entry.parameter == none ? entry.fixedTile
                                   : binding.sizes[entry.parameter];
  }
  int64_t getPieces(unsigned dim, const Binding &binding) const {
    const Dim &entry = dims[dim];
    int64_t size =
        entry.outer == none ? entry.size : getTile(entry.outer, binding);
    return (size - 1 + getTile(dim, binding)) / getTile(dim, binding);
  }
  double getElements(const Dims &tile, const Binding &binding) const;
  /// The distinct elements of a variable's tile, in all and along one of its
  /// `dims`.
  double getElements(const Variable &variable, const Binding &binding) const;
  int64_t getTile(const Variable &variable, size_t position,
                  const Binding &binding) const;
  /// The elements of its tile for which threads do the work.
  double getElements(const Work &work, const Binding &binding) const;

  /// The dim that an axis stands for in a scope; `none` if the kernel lacks it.
  unsigned findDim(unsigned scope, mlir::StringAttr axis) const;
  /// The axes that a scope and those around it relabel, outermost first.
  Dims getEnclosingDims(unsigned scope) const;
  /// The innermost stream that is or holds a scope, if any.
  unsigned getStream(unsigned scope) const;
  bool isWithin(unsigned scope, unsigned outer) const;

  /// The kernel's own binding; none while one of its sizes is unbound.
  std::optional<Binding> getBinding() const;
};

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_ANALYSIS_COST_KERNELMODEL_H
