//===- Batches.cpp - Batch axes that were merged for a product ------------===//

#include "Batches.h"
#include "Steps.h"

#include "ncd/Dialect/Diagram/Build/Rewriting.h"

using namespace mlir;

namespace ncd::diagram::reversing {
namespace {

/// `whole = outer · group + inner`.
struct Parts {
  Axis whole, outer, inner;
  AffineExpr group;
};

class Splitter {
public:
  Value rewrite(ArrayBuilder &b, Operation *op);
  bool changed = false;

private:
  Parts getParts(ArrayBuilder &b, Axis axis, AffineExpr group);
  std::optional<Parts> findQuotient(ArrayBuilder &b, ContractOp op);
  std::optional<Parts> findMerge(ArrayBuilder &b, Operation *op);

  DenseMap<std::tuple<StringAttr, int64_t, AffineExpr>, Parts> known;
  /// The arrays whose readers are split too, with their inner axes.
  DenseMap<Value, std::pair<Axis, AffineExpr>> inners;
};

} // namespace

static bool isBatch(Operation *op, Axis axis) {
  return hasAxis(op->getResult(0), axis) &&
         (!isa<ContractOp>(op) || (hasAxis(op->getOperand(0), axis) &&
                                   hasAxis(op->getOperand(1), axis)));
}

/// Whether `group` cuts an axis into several whole groups.
static bool divides(IndexSpace &space, AffineExpr group, Axis axis) {
  return getNumber(group).value_or(2) > 1 && space.sizeOf(axis) != group &&
         space.simplify(space.sizeOf(axis) % group) == space.number(0);
}

Parts Splitter::getParts(ArrayBuilder &b, Axis axis, AffineExpr group) {
  auto [entry, isNew] = known.try_emplace({axis.name, axis.size, group});
  if (isNew)
    entry->second = {
        axis,
        b.newAxis(axis.name,
                  b.space.simplify(b.space.sizeOf(axis).floorDiv(group))),
        b.newAxis(axis.name, group), group};
  return entry->second;
}

std::optional<Parts> Splitter::findQuotient(ArrayBuilder &b, ContractOp op) {
  for (Value operand : op->getOperands()) {
    auto view = operand.getDefiningOp<ViewOp>();
    if (!view)
      continue;
    std::optional<Parts> found;
    for (AffineExpr index : b.space.getIndices(view))
      index.walk([&](AffineExpr part) {
        if (found || part.getKind() != AffineExprKind::FloorDiv)
          return;
        auto quotient = cast<AffineBinaryOpExpr>(part);
        Axis axis = b.space.getAxis(quotient.getLHS());
        if (axis.name && isBatch(op, axis) &&
            divides(b.space, quotient.getRHS(), axis))
          found = getParts(b, axis, quotient.getRHS());
      });
    if (found)
      return found;
  }
  return std::nullopt;
}

std::optional<Parts> Splitter::findMerge(ArrayBuilder &b, Operation *op) {
  for (Value operand : op->getOperands()) {
    auto view = operand.getDefiningOp<ViewOp>();
    auto found = view ? inners.find(view.getSource()) : inners.end();
    if (found == inners.end())
      continue;
    auto [inner, group] = found->second;
    AffineExpr index = b.space.getIndices(
        view)[view.getWholeType().find(inner.name).value_or(0)];
    for (Axis axis : axesOf(view))
      if (isBatch(op, axis) && divides(b.space, group, axis) &&
          index == b.space.simplify(b.space.at(axis) % group))
        return getParts(b, axis, group);
  }
  return std::nullopt;
}

static Axes splitAxes(ArrayRef<Axis> axes, const Parts &parts) {
  Axes split(axes);
  auto *whole = llvm::find(split, parts.whole);
  *whole = parts.inner;
  split.insert(whole, parts.outer);
  return split;
}

static Value splitArray(ArrayBuilder &b, Value array, const Parts &parts) {
  IndexSpace &space = b.space;
  auto indices = llvm::map_to_vector(axesOf(array), [&](Axis axis) {
    return axis == parts.whole
               ? space.at(parts.outer) * parts.group + space.at(parts.inner)
               : space.at(axis);
  });
  Value split = b.view(array, indices, splitAxes(axesOf(array), parts));
  auto view = split.getDefiningOp<ViewOp>();
  Value composed = view ? composeViews(b, view) : Value();
  return composed ? composed : split;
}

/// A contraction broadcasts by itself, and then shows what its gradients sum.
static void dropRepeats(ArrayBuilder &b, ContractOp op) {
  for (OpOperand &operand : op->getOpOperands()) {
    auto view = operand.get().getDefiningOp<ViewOp>();
    if (!view)
      continue;
    SmallVector<AffineExpr> indices = b.space.getIndices(view);
    Axes kept(axesOf(view)), used = b.space.getAxes(indices);
    llvm::erase_if(kept, [&](Axis axis) {
      return isBatch(op, axis) && !llvm::is_contained(used, axis);
    });
    if (kept.size() < axesOf(view).size())
      operand.set(b.view(view.getSource(), indices, kept, view.getFillAttr()));
  }
}

Value Splitter::rewrite(ArrayBuilder &b, Operation *op) {
  if (auto view = dyn_cast<ViewOp>(op))
    return composeViews(b, view);
  if (!isa<MapOp, ReduceOp, ContractOp>(op))
    return {};
  auto product = dyn_cast<ContractOp>(op);
  if (product)
    dropRepeats(b, product);
  std::optional<Parts> parts = findMerge(b, op);
  if (!parts && product)
    parts = findQuotient(b, product);
  if (!parts)
    return {};
  SmallVector<Value> operands(op->getOperands());
  for (Value &operand : operands)
    if (hasAxis(operand, parts->whole))
      operand = splitArray(b, operand, *parts);
  changed = true;
  Value whole = op->getResult(0), split = b.clone(*op)->getResult(0);
  split.getDefiningOp()->setOperands(operands);
  split.setType(
      ArrayType::get(splitAxes(axesOf(whole), *parts), elementTypeOf(whole)));
  if (!product || llvm::none_of(op->getOperands(), [&](Value operand) {
        auto view = operand.getDefiningOp<ViewOp>();
        return view && inners.contains(view.getSource());
      }))
    inners[split] = {parts->inner, parts->group};
  AffineExpr at = b.space.at(parts->whole);
  auto indices = llvm::map_to_vector(axesOf(split), [&](Axis axis) {
    return axis == parts->outer   ? at.floorDiv(parts->group)
           : axis == parts->inner ? at % parts->group
                                  : b.space.at(axis);
  });
  return b.view(split, indices, axesOf(whole));
}

void splitBatches(func::FuncOp function) {
  // A round splits at most one axis of an op.
  constexpr unsigned maxRounds = 6;
  for (unsigned round = 0; round < maxRounds; ++round) {
    Splitter splitter;
    replaceOps(function, [&](ArrayBuilder &builder, Operation *op) {
      return splitter.rewrite(builder, op);
    });
    if (!splitter.changed)
      break;
  }
}

} // namespace ncd::diagram::reversing
