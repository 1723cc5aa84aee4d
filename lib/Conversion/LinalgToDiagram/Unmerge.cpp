//===- Unmerge.cpp - Cancelling the reshapes around a matmul --------------===//
//
// Exporters merge batch axes to fit a matmul, and split them again after it.
// Moving the split up to the merge cancels both, and the axes keep one name.
//
//===----------------------------------------------------------------------===//

#include "Importer.h"

#include "ncd/Dialect/Diagram/Build/Rewriting.h"

using namespace mlir;

namespace ncd::diagram::importing {
namespace {

/// Gives arrays the axes `parts` in the place of one that merges them.
class Splitter {
public:
  Splitter(Importer &importer, ArrayRef<Axis> parts)
      : importer(importer), space(importer.space), parts(parts),
        position(space.linearize(parts)) {}

  /// Whether the split would meet the merge, without repeating any work.
  bool cancels(Value array, Axis merged, unsigned depth = 0);
  Value split(Value array, Axis merged);

private:
  Axes replace(ArrayRef<Axis> axes, Axis merged) const;
  SmallVector<AffineExpr> compose(ViewOp view, Axis merged);
  /// The source's axis that a view only renames to `merged`, if there is one.
  std::optional<Axis> findRenamed(ViewOp view, Axis merged);
  Value splitView(ViewOp view, Axis merged);

  Importer &importer;
  IndexSpace &space;
  Axes parts;
  AffineExpr position;
};

} // namespace

static bool divides(AffineExpr expr) {
  return expr
      .walk([](AffineExpr part) {
        bool quotient = part.getKind() == AffineExprKind::FloorDiv ||
                        part.getKind() == AffineExprKind::Mod;
        return quotient ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

Axes Splitter::replace(ArrayRef<Axis> axes, Axis merged) const {
  Axes result;
  for (Axis axis : axes)
    llvm::append_range(result,
                       axis == merged ? ArrayRef(parts) : ArrayRef(axis));
  return result;
}

SmallVector<AffineExpr> Splitter::compose(ViewOp view, Axis merged) {
  return llvm::map_to_vector(space.getIndices(view), [&](AffineExpr index) {
    return space.simplify(index.replace(space.at(merged), position));
  });
}

std::optional<Axis> Splitter::findRenamed(ViewOp view, Axis merged) {
  std::optional<Axis> found;
  for (auto [axis, index] :
       llvm::zip(axesOf(view.getSource()), space.getIndices(view))) {
    if (!llvm::is_contained(space.getAxes(index), merged))
      continue;
    if (found || index != space.at(merged) ||
        space.sizeOf(axis) != space.sizeOf(merged))
      return std::nullopt;
    found = axis;
  }
  return found;
}

bool Splitter::cancels(Value array, Axis merged, unsigned depth) {
  constexpr unsigned maxDepth = 32;
  Operation *op = array.getDefiningOp();
  if (!op || depth > maxDepth || !llvm::is_contained(axesOf(array), merged))
    return false;
  if (auto view = dyn_cast<ViewOp>(op)) {
    if (std::optional<Axis> old = findRenamed(view, merged))
      return (array.hasOneUse() || view.getSource().getDefiningOp<ViewOp>()) &&
             cancels(view.getSource(), *old, depth + 1);
    return llvm::count_if(compose(view, merged), divides) <
           llvm::count_if(space.getIndices(view), divides);
  }
  return isa<MapOp, ContractOp, ReduceOp>(op) && array.hasOneUse() &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return cancels(operand, merged, depth + 1);
         });
}

Value Splitter::splitView(ViewOp view, Axis merged) {
  Value source = view.getSource();
  SmallVector<AffineExpr> indices = compose(view, merged);
  if (std::optional<Axis> old = findRenamed(view, merged)) {
    auto *place = indices.begin() +
                  (llvm::find(axesOf(source), *old) - axesOf(source).begin());
    SmallVector<AffineExpr> own = space.at(parts);
    indices.insert(indices.erase(place), own.begin(), own.end());
    source = split(source, *old);
  }
  importer.setLoc(view.getLoc());
  importer.suggestNames(axesOf(source), indices);
  return importer.view(source, indices, replace(axesOf(view), merged),
                       view.getFillAttr());
}

Value Splitter::split(Value array, Axis merged) {
  if (!llvm::is_contained(axesOf(array), merged))
    return array;
  Axes axes = replace(axesOf(array), merged);
  if (!cancels(array, merged)) {
    SmallVector<AffineExpr> indices = space.at(axesOf(array));
    llvm::replace(indices, space.at(merged), position);
    return importer.view(array, indices, axes);
  }
  Operation *op = array.getDefiningOp();
  if (auto view = dyn_cast<ViewOp>(op))
    return splitView(view, merged);
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return split(operand, merged); });
  Operation *copy = importer.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(ArrayType::get(axes, elementTypeOf(array)));
  return copy->getResult(0);
}

/// Erases an unused op, and those that only it used.
static void eraseUnused(Operation *op) {
  SetVector<Value> operands(op->operand_begin(), op->operand_end());
  op->erase();
  SetVector<Operation *> unused;
  for (Value operand : operands)
    if (Operation *source = operand.getDefiningOp();
        source && source->use_empty())
      unused.insert(source);
  llvm::for_each(unused, eraseUnused);
}

static void unmerge(Importer &importer, ViewOp view) {
  IndexSpace &space = importer.space;
  Value source = view.getSource();
  SmallVector<AffineExpr> indices;
  importer.setInsertionPoint(view);
  for (auto [axis, index] :
       llvm::zip(axesOf(view.getSource()), space.getIndices(view))) {
    Axes parts = axesAmong(axesOf(view), space.getAxes(index));
    Splitter splitter(importer, parts);
    importer.setLoc(view.getLoc());
    if (parts.size() < 2 ||
        space.simplify(index - space.linearize(parts)) != 0 ||
        space.simplify(space.sizeOf(axis) - space.countOf(parts)) != 0 ||
        !axesAmong(parts, axesOf(source)).empty() ||
        !splitter.cancels(source, axis)) {
      indices.push_back(index);
      continue;
    }
    source = splitter.split(source, axis);
    llvm::append_range(indices, space.at(parts));
    // Until the end the view is invalid, but it counts as the source's one use.
    Operation *old = view.getSource().getDefiningOp();
    view.getSourceMutable().assign(source);
    if (old->use_empty())
      eraseUnused(old);
  }
  importer.setLoc(view.getLoc());
  view.replaceAllUsesWith(
      importer.view(source, indices, axesOf(view), view.getFillAttr()));
  view.erase();
}

void unmergeAxes(Importer &importer, func::FuncOp function) {
  removeRedundantOps(function);
  for (Operation &op : llvm::make_early_inc_range(function.front()))
    if (auto view = dyn_cast<ViewOp>(op);
        view && axesOf(view).size() > 1 &&
        llvm::any_of(view.getMap().getResults(),
                     llvm::IsaPred<AffineBinaryOpExpr>))
      unmerge(importer, view);
}

} // namespace ncd::diagram::importing
