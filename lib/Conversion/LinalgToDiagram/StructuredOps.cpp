//===- StructuredOps.cpp - Importing linalg's loop nests ------------------===//

#include "Folds.h"
#include "Importer.h"

using namespace mlir;

namespace ncd::diagram::importing {
namespace {

/// Imports one `linalg.generic`, or a named op through its generic form.
class NestImporter {
public:
  NestImporter(Importer &importer, linalg::LinalgOp op)
      : importer(importer), space(importer.space), op(op), loops(addLoops()),
        scope(importer, loops) {}

  void run();

private:
  Axes addLoops();
  SmallVector<AffineExpr> getIndices(OpOperand &operand);
  /// The operand's element at each point of the loops that index it.
  Value readOperand(OpOperand &operand);
  /// The axes of a result that the loops cover exactly, with any unit axes.
  std::optional<Axes> getResultAxes(OpOperand &init);
  Value importResult(unsigned number);
  Value importScatter(unsigned number);

  Importer &importer;
  IndexSpace &space;
  linalg::LinalgOp op;
  Axes loops;
  Scope scope;
  SmallVector<Value> inits;
};

} // namespace

Axes NestImporter::addLoops() {
  SmallVector<SmallVector<AffineExpr>> sizes(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands())
    for (auto [place, index] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults()))
      if (auto dim = dyn_cast<AffineDimExpr>(index))
        sizes[dim.getPosition()].push_back(
            space.sizeOf(axesOf(importer.arrayOf(operand.get()))[place]));
  return llvm::map_to_vector(sizes, [&](ArrayRef<AffineExpr> given) {
    const auto *number =
        llvm::find_if(given, llvm::IsaPred<AffineConstantExpr>);
    AffineExpr size = number == given.end() ? given.front() : *number;
    for (AffineExpr other : given)
      importer.requireSize(size, other);
    return importer.addAxis(size);
  });
}

SmallVector<AffineExpr> NestImporter::getIndices(OpOperand &operand) {
  SmallVector<AffineExpr> positions = space.at(loops);
  return llvm::map_to_vector(
      op.getMatchingIndexingMap(&operand).getResults(),
      [&](AffineExpr index) { return index.replaceDims(positions); });
}

Value NestImporter::readOperand(OpOperand &operand) {
  if (!isa<TensorType>(operand.get().getType()))
    return scope.getArray(operand.get());
  Value array = importer.arrayOf(operand.get());
  SmallVector<AffineExpr> indices = getIndices(operand);
  if (TypedAttr value = getSplatValue(array))
    return importer.splat(value, space.getAxes(indices));
  // The loops have made these sizes equal, even if they are spelled otherwise.
  for (auto [axis, index] : llvm::zip(axesOf(array), indices))
    if (Axis loop = space.getAxis(index); loop.name && loop.size == axis.size)
      importer.hints.joined.emplace_back(axis.name, loop.name);
  return importer.read(array, indices);
}

std::optional<Axes> NestImporter::getResultAxes(OpOperand &init) {
  Axes axes;
  for (auto [axis, index] :
       llvm::zip(axesOf(importer.arrayOf(init.get())), getIndices(init))) {
    Axis loop = space.getAxis(index);
    if (index == 0 && axis.size == 1)
      axes.push_back(importer.addAxis(space.number(1)));
    else if (loop.name && !llvm::is_contained(axes, loop))
      axes.push_back(loop);
    else
      return std::nullopt;
  }
  return axes;
}

Value NestImporter::importScatter(unsigned number) {
  OpOperand &init = *op.getDpsInitOperand(number);
  Value update = op.getBlock()->getTerminator()->getOperand(number);
  bool add = isCarried(op, update);
  if (add)
    update = matchSummand(op, number);
  Value base = importer.arrayOf(init.get());
  if (!update) {
    importer.refuse() << "writes result " << number
                      << " at computed places, so it can only store or add";
    return base;
  }
  Value updates =
      importer.convert(scope.getArray(update, loops), elementTypeOf(base));
  SmallVector<AffineExpr> indices = getIndices(init);
  importer.suggestNames(axesOf(base), indices);
  return importer.scatter(updates, base, indices, add);
}

Value NestImporter::importResult(unsigned number) {
  std::optional<Axes> axes = getResultAxes(*op.getDpsInitOperand(number));
  if (!axes)
    return importScatter(number);
  Value scalar = op.getBlock()->getTerminator()->getOperand(number);
  Axes kept = axesAmong(*axes, loops);
  if (kept.size() == loops.size())
    return scope.getArray(scalar, *axes);
  if (!isCarried(op, scalar))
    return importScatter(number);
  return importer.arrange(
      importReduction(importer, scope, {op, number, kept, inits}), *axes);
}

void NestImporter::run() {
  if (importer.hasRefused())
    return;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    BlockArgument argument = op.getMatchingBlockArgument(operand);
    if (!argument.use_empty())
      scope.bind(argument, readOperand(*operand));
  }
  for (OpOperand &init : op.getDpsInitsMutable())
    inits.push_back(op.payloadUsesValueFromOperand(&init) ? readOperand(init)
                                                          : Value());
  for (OpResult result : op->getResults())
    if (!result.use_empty())
      importer.define(result, importResult(result.getResultNumber()));
}

void importStructuredOp(Importer &importer, linalg::LinalgOp op) {
  NestImporter(importer, op).run();
}

void importSoftmax(Importer &importer, linalg::SoftmaxOp op) {
  Value input = importer.arrayOf(op.getInput());
  Type element = elementTypeOf(input);
  if (!isa<FloatType>(element)) {
    importer.refuse() << "needs floats, not " << element;
    return;
  }
  Value scores =
      element.isF64() ? input : importer.convert(input, importer.getF32Type());
  Axes rows = axesWithout(axesOf(input), axesOf(input)[op.getDimension()]);
  Value top = importer.reduce(Combiner::Max, scores, rows);
  Value weights =
      importer.map({scores, top}, [](ImplicitLocOpBuilder &b, ValueRange x) {
        return math::ExpOp::create(b, arith::SubFOp::create(b, x[0], x[1]));
      });
  Value sum = importer.reduce(Combiner::Add, weights, rows);
  importer.define(
      op->getResult(0),
      importer.convert(importer.apply<arith::DivFOp>({weights, sum}),
                       getElementTypeOrSelf(op->getResult(0))));
}

} // namespace ncd::diagram::importing
