//===- Digest.h - Reading a kernel into its model ---------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_DIGEST_H
#define NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_DIGEST_H

#include "IgnoredBits.h"

#include "ncd/Dialect/Diagram/Analysis/Cost/KernelModel.h"
#include "ncd/Dialect/Diagram/Analysis/Pieces.h"

namespace ncd::diagram {

/// Fills a model in one walk, which numbers the ops as it goes.
class Digest {
public:
  using Dims = KernelModel::Dims;
  using Scope = KernelModel::Scope;
  static constexpr unsigned none = KernelModel::none;

  explicit Digest(KernelModel &model)
      : model(model), pieces(model.kernel),
        stale(isMappingStale(model.kernel, model.kernel.getParameters())) {}

  unsigned addScope(Scope::Kind kind, mlir::Operation *op, unsigned parent);
  void addBlock(mlir::Block &block, unsigned scope);
  void finish();

private:
  static void unite(Dims &dims, const Dims &others);
  template <typename Choice>
  Choice getGiven(mlir::Operation *op) const {
    return stale ? Choice::any() : readChoice(op, Choice::any());
  }
  unsigned getDim(mlir::Operation *op, unsigned scope, Axis axis);
  unsigned getParameter(mlir::StringAttr name);
  Dims getTileDims(mlir::Operation *op, unsigned scope, ArrayType type);
  unsigned define(mlir::Value value, mlir::Operation *op, unsigned scope);
  void use(mlir::Value value, unsigned scope);
  Dims addControls(mlir::Value value, unsigned scope);

  void addOp(mlir::Operation *op, unsigned scope);
  void addStream(StreamOp op, unsigned scope);
  void addIf(IfOp op, unsigned scope);
  void addTransfer(IndexedOp op, unsigned scope);
  void addLayout(KernelModel::Transfer &transfer);
  void addContraction(ContractOp op, unsigned scope);
  void addReduction(mlir::Operation *op, unsigned scope, const Dims &tile);
  void addScan(ScanOp op, unsigned scope);
  bool isDoneByProduct(mlir::Operation *scalar, MapOp map) const;
  void addMap(MapOp op, unsigned scope);
  unsigned findTransfer(mlir::Value value) const;
  void delayMaps();
  void weighBlocks(const KernelModel::Transfer &transfer);

  KernelModel &model;
  Pieces pieces;
  IgnoredBits ignoredBits;
  bool stale;
  llvm::DenseMap<mlir::Value, unsigned> variables;
  /// Variables that a stream uses, which must outlive it.
  llvm::SmallVector<std::pair<unsigned, unsigned>> captured;
  llvm::DenseMap<unsigned, unsigned> firstUses;
  /// The dims on which only each stream's upper bound depends.
  llvm::DenseMap<unsigned, Dims> growing;
  unsigned position = 0;
};

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_DIGEST_H
