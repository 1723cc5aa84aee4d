//===- PackedLoads.cpp - Loads that repeat each element -------------------===//

#include "PackedLoads.h"
#include "Utils.h"

using namespace mlir;
using namespace ncd::tile;

namespace {
/// Subscripts on the pairs of neighbours along one dimension of a matrix. A
/// third dimension tells the two apart.
class PairAlgebra : public ncd::IndexAlgebra {
public:
  PairAlgebra(LoadOp load, unsigned dim)
      : IndexAlgebra(load.getContext()),
        sizes{load.getTileShape()[0], load.getTileShape()[1], 2}, dim(dim) {
    sizes[dim] /= 2;
  }

  /// The value of `expr` for both of a pair, if they agree; else null.
  AffineExpr getShared(AffineExpr expr) {
    AffineExpr position = getAffineDimExpr(dim, context);
    expr = normalize(
        expr.replace(position, position * 2 + getAffineDimExpr(2, context)));
    return expr.isFunctionOfDim(2) ? AffineExpr() : expr;
  }

private:
  Leaf describe(AffineExpr leaf) const override {
    auto position = dyn_cast<AffineDimExpr>(leaf);
    if (!position)
      return {};
    int64_t size = sizes[position.getPosition()];
    return {{0, size - 1}, false, getAffineConstantExpr(size, context)};
  }

  std::array<int64_t, 3> sizes;
  unsigned dim;
};
} // namespace

/// Makes the load half as long along `dim`, if neighbours read the same.
static bool halve(LoadOp load, unsigned dim) {
  SmallVector<int64_t, 2> shape(load.getTileShape());
  if (shape[dim] % 2 != 0)
    return false;
  PairAlgebra algebra(load, dim);
  auto indices = llvm::map_to_vector(
      load.getIndices().getResults(),
      [&](AffineExpr index) { return algebra.getShared(index); });
  // Half of a guard, rounded down, has its sign.
  auto guards = llvm::map_to_vector(getGuards(load), [&](AffineExpr guard) {
    AffineExpr shared = algebra.getShared(guard);
    return shared ? shared : algebra.getShared(guard.floorDiv(2));
  });
  if (llvm::is_contained(indices, AffineExpr()) ||
      llvm::is_contained(guards, AffineExpr()))
    return false;
  unsigned symbols = load.getSymbols().size();
  load.setIndices(AffineMap::get(2, symbols, indices, load.getContext()));
  if (!guards.empty())
    load.setGuardAttr(IntegerSetAttr::get(IntegerSet::get(
        2, symbols, guards, SmallVector<bool>(guards.size(), false))));
  shape[dim] /= 2;
  load.getResult().setType(load.getType().clone(shape));
  return true;
}

void ncd::tile::loadOnlyOnce(LoadOp load) {
  RankedTensorType whole = load.getType();
  if (whole.getRank() != 2 || hasLayout(whole) ||
      !(load->getParentOfType<scf::ForOp>() ||
        whole.getElementType().isInteger()) ||
      llvm::any_of(load.getSymbols().getTypes(), isTile))
    return;
  for (unsigned dim : {0, 1})
    while (halve(load, dim))
      ;
  if (load.getType() == whole)
    return;
  Operation *end = load->getNextNode();
  Operation *read = loadThroughShared(load)->getNextNode();
  Operation *last = end->getPrevNode();
  // A transpose follows a read whose buffer lies the other way.
  read->getResult(0).setType(getTransposedType(whole));
  last->getResult(0).setType(whole);
}
