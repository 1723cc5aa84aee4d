//===- TensorOps.cpp - Importing reshapes, slices and their kin -----------===//

#include "Importer.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace ncd::diagram::importing {

static Value convert(Importer &importer, arith::ConstantOp op) {
  auto type = cast<RankedTensorType>(op.getType());
  Axes axes = importer.addAxes(type, {});
  TypedAttr value = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    return importer.splat(splat.getSplatValue<TypedAttr>(), axes);
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    AsmResourceBlob *blob = resource.getRawHandle().getBlob();
    int64_t bytes =
        type.getNumElements() * getElementBytes(type.getElementType());
    if (!blob || int64_t(blob->getData().size()) != bytes)
      importer.refuse() << "needs " << bytes << " bytes from resource '"
                        << resource.getRawHandle().getKey()
                        << "', but the file has "
                        << (blob ? blob->getData().size() : 0);
  } else if (!isa<DenseElementsAttr>(value)) {
    importer.refuse() << "must be 'dense' or 'dense_resource'";
  }
  return ConstantOp::create(importer,
                            ArrayType::get(axes, type.getElementType()), value);
}

static Value convert(Importer &importer, tensor::EmptyOp op) {
  return importer.zeros(op.getType().getElementType(),
                        importer.addAxes(op.getMixedSizes()));
}

static Value convert(Importer &importer, tensor::SplatOp op) {
  return Scope(importer).getArray(
      op.getInput(), importer.addAxes(op.getType(), op.getDynamicSizes()));
}

/// The values that a region with one argument for each axis yields.
static Value generate(Importer &importer, Block &body, ArrayRef<Axis> axes) {
  Scope scope(importer, axes);
  for (auto [argument, axis] : llvm::zip(body.getArguments(), axes))
    scope.bind(argument, importer.space.at(axis));
  return scope.getArray(body.getTerminator()->getOperand(0), axes);
}

static Value convert(Importer &importer, tensor::GenerateOp op) {
  return generate(importer, op.getBody().front(),
                  importer.addAxes(op.getType(), op.getDynamicExtents()));
}

static Value convert(Importer &importer, tensor::FromElementsOp op) {
  Axes axes = importer.addAxes(op.getType(), {});
  if (op.getElements().empty())
    return importer.zeros(op.getType().getElementType(), axes);
  Scope scope(importer);
  SmallVector<Value> inputs = llvm::map_to_vector(
      op.getElements(), [&](Value element) { return scope.getArray(element); });
  inputs.push_back(importer.evaluate(importer.space.linearize(axes),
                                     importer.getIndexType()));
  return importer.map(axes, inputs, [](ImplicitLocOpBuilder &b, ValueRange x) {
    Value chosen = x.front();
    for (int64_t number : llvm::seq<int64_t>(1, int64_t(x.size()) - 1)) {
      Value here =
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x.back(),
                                arith::ConstantIndexOp::create(b, number));
      chosen = arith::SelectOp::create(b, here, x[number], chosen);
    }
    return chosen;
  });
}

static Value convert(Importer &importer, tensor::CastOp op) {
  return importer.arrayOf(op.getSource());
}

static Value convert(Importer &importer, tensor::BitcastOp op) {
  return importer.apply<arith::BitcastOp>(importer.arrayOf(op.getSource()),
                                          op.getType().getElementType());
}

static Value convert(Importer &importer, tensor::CollapseShapeOp op) {
  IndexSpace &space = importer.space;
  Value source = importer.arrayOf(op.getSrc());
  SmallVector<AffineExpr> indices;
  Axes axes;
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    ArrayRef<Axis> merged = axesOf(source).slice(group.front(), group.size());
    axes.push_back(importer.addAxis(space.countOf(merged)));
    llvm::append_range(indices,
                       space.delinearize(space.at(axes.back()), merged));
    if (merged.size() == 1)
      indices.back() = space.at(axes.back());
  }
  indices.resize(axesOf(source).size(), space.number(0));
  importer.suggestNames(axesOf(source), indices);
  return importer.view(source, indices, axes);
}

static Value convert(Importer &importer, tensor::ExpandShapeOp op) {
  IndexSpace &space = importer.space;
  Value source = importer.arrayOf(op.getSrc());
  Axes axes = importer.addAxes(op.getMixedOutputShape());
  SmallVector<AffineExpr> indices;
  for (auto [axis, group] :
       llvm::zip(axesOf(source), op.getReassociationIndices())) {
    ArrayRef<Axis> parts = ArrayRef(axes).slice(group.front(), group.size());
    importer.requireSize(space.sizeOf(axis), space.countOf(parts));
    indices.push_back(parts.size() == 1 ? space.at(parts.front())
                                        : space.linearize(parts));
  }
  importer.suggestNames(axesOf(source), indices);
  return importer.view(source, indices, axes);
}

static Value convert(Importer &importer, tensor::ReshapeOp op) {
  IndexSpace &space = importer.space;
  Value source = importer.arrayOf(op.getSource());
  Axes axes;
  for (auto [place, size] : llvm::enumerate(op.getType().getShape())) {
    OpFoldResult given = ShapedType::isDynamic(size)
                             ? getListElement(op.getShape(), int64_t(place))
                             : importer.getIndexAttr(size);
    if (!given) {
      importer.refuse() << "needs a shape that is a constant or a "
                           "'tensor.from_elements'";
      return source;
    }
    axes.push_back(importer.addAxis(importer.getSize(given)));
  }
  ArrayRef<Axis> from = axesOf(source), to = axes;
  importer.requireSize(space.countOf(from), space.countOf(to));
  // Each run of axes whose sizes agree is reshaped by itself.
  SmallVector<AffineExpr> indices;
  while (!from.empty()) {
    std::pair<size_t, size_t> run(from.size(), to.size());
    for (size_t old : llvm::reverse(llvm::seq<size_t>(1, from.size())))
      for (size_t count : llvm::seq<size_t>(1, to.size()))
        if (space.countOf(from.take_front(old)) ==
            space.countOf(to.take_front(count)))
          run = {old, count};
    llvm::append_range(
        indices, space.delinearize(space.linearize(to.take_front(run.second)),
                                   from.take_front(run.first)));
    from = from.drop_front(run.first);
    to = to.drop_front(run.second);
  }
  importer.suggestNames(axesOf(source), indices);
  return importer.view(source, indices, axes);
}

/// Where each element of a slice with `axes` lies in the whole.
template <typename SliceOp>
static SmallVector<AffineExpr> locateSlice(Importer &importer, SliceOp op,
                                           ArrayRef<Axis> axes) {
  Scope scope(importer);
  SmallVector<AffineExpr> indices;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [place, offset, step] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides())) {
    AffineExpr index = scope.getIndex(offset);
    if (!dropped[place]) {
      AffineExpr position = importer.space.at(axes.consume_front());
      AffineExpr stride = scope.getIndex(step);
      if (importer.space.isSize(stride))
        index = position * stride + index;
      else
        index =
            index + importer.space.valueOf(importer.apply<arith::MulIOp>(
                        {importer.evaluate(position, importer.getIndexType()),
                         importer.evaluate(stride, importer.getIndexType())}));
    }
    indices.push_back(index);
  }
  return indices;
}

template <typename SliceOp>
static Axes addSliceAxes(Importer &importer, SliceOp op) {
  Axes axes;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [place, size] : llvm::enumerate(op.getMixedSizes()))
    if (!dropped[place])
      axes.push_back(importer.addAxis(importer.getSize(size)));
  return axes;
}

static Value convert(Importer &importer, tensor::ExtractSliceOp op) {
  Value source = importer.arrayOf(op.getSource());
  Axes axes = addSliceAxes(importer, op);
  SmallVector<AffineExpr> indices = locateSlice(importer, op, axes);
  importer.suggestNames(axesOf(source), indices);
  return importer.view(source, indices, axes);
}

static Value convert(Importer &importer, tensor::InsertSliceOp op) {
  Value base = importer.arrayOf(op.getDest());
  Axes axes = addSliceAxes(importer, op);
  Value updates = importer.align(importer.arrayOf(op.getSource()), axes);
  SmallVector<AffineExpr> indices = locateSlice(importer, op, axes);
  importer.suggestNames(axesOf(base), indices);
  return importer.scatter(updates, base, indices, /*add=*/false);
}

static Value convert(Importer &importer, tensor::InsertOp op) {
  Scope scope(importer);
  return importer.scatter(
      scope.getArray(op.getScalar()), importer.arrayOf(op.getDest()),
      llvm::map_to_vector(op.getIndices(),
                          [&](Value index) { return scope.getIndex(index); }),
      /*add=*/false);
}

static Value convert(Importer &importer, tensor::PadOp op) {
  IndexSpace &space = importer.space;
  Value source = importer.arrayOf(op.getSource());
  Axes axes;
  SmallVector<AffineExpr> reads, writes;
  for (auto [axis, before, after] :
       llvm::zip(axesOf(source), op.getMixedLowPad(), op.getMixedHighPad())) {
    AffineExpr low = importer.getSize(before);
    axes.push_back(
        importer.addAxis(space.sizeOf(axis) + low + importer.getSize(after)));
    reads.push_back(space.at(axes.back()) - low);
    writes.push_back(space.at(axis) + low);
  }
  importer.suggestNames(axesOf(source), reads);
  Value margins = generate(importer, op.getRegion().front(), axes);
  if (TypedAttr fill = getSplatValue(margins))
    return importer.view(source, reads, axes, fill);
  return importer.scatter(source, margins, writes, /*add=*/false);
}

static Value convert(Importer &importer, tensor::ConcatOp op) {
  IndexSpace &space = importer.space;
  Axes axes = llvm::map_to_vector(
      axesOf(importer.arrayOf(op.getInputs().front())),
      [&](Axis axis) { return importer.addAxis(space.sizeOf(axis)); });
  Axis &joined = axes[op.getDim()];
  AffineExpr total = space.number(0);
  SmallVector<Value> inputs;
  SmallVector<Attribute> names;
  for (Value input : op.getInputs()) {
    Value array = importer.arrayOf(input);
    joined = importer.addAxis(space.sizeOf(axesOf(array)[op.getDim()]));
    total = total + space.sizeOf(joined);
    inputs.push_back(importer.align(array, axes));
    names.push_back(joined.name);
  }
  joined = importer.addAxis(total);
  if (!joined.isDynamic() && llvm::any_of(inputs, [&](Value input) {
        return axesOf(input)[op.getDim()].isDynamic();
      })) {
    // The sizes cancel, but the op is dynamic whenever an input is.
    joined = importer.newAxis("axis", ShapedType::kDynamic);
    space.defineSize(joined, space.simplify(total));
  }
  return ConcatOp::create(importer,
                          ArrayType::get(axes, op.getType().getElementType()),
                          inputs, importer.getArrayAttr(names), joined.name);
}

/// A choice between whole tensors, whose sizes may differ if the choice depends
/// only on sizes.
static Value convert(Importer &importer, arith::SelectOp op) {
  if (isa<TensorType>(op.getCondition().getType()))
    return {};
  Scope scope(importer);
  AffineExpr condition = scope.getCondition(op.getCondition());
  Value yes = importer.arrayOf(op.getTrueValue());
  Value no = importer.arrayOf(op.getFalseValue());
  if (!condition)
    return {};
  if (std::optional<int64_t> known = getNumber(condition))
    return *known ? yes : no;
  IndexSpace &space = importer.space;
  Axes axes;
  for (auto [first, second] : llvm::zip(axesOf(yes), axesOf(no)))
    axes.push_back(importer.addAxis(
        space.sizeOf(second) +
        space.simplify(space.sizeOf(first) - space.sizeOf(second)) *
            condition));
  return importer.apply<arith::SelectOp>({scope.getArray(op.getCondition()),
                                          importer.read(yes, space.at(axes)),
                                          importer.read(no, space.at(axes))});
}

/// An `arith` or `math` op on whole tensors.
static Value convertElementwise(Importer &importer, Operation *op) {
  Axes axes = llvm::map_to_vector(
      axesOf(importer.arrayOf(op->getOperands().back())),
      [&](Axis axis) { return importer.addAxis(importer.space.sizeOf(axis)); });
  auto inputs = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return isa<TensorType>(operand.getType())
               ? importer.align(importer.arrayOf(operand), axes)
               : Scope(importer).getArray(operand);
  });
  return importer.map(axes, inputs, [&](ImplicitLocOpBuilder &b, ValueRange x) {
    Operation *scalar = b.clone(*op);
    scalar->setOperands(x);
    scalar->setDiscardableAttrs(b.getDictionaryAttr({}));
    scalar->getResult(0).setType(getElementTypeOrSelf(op->getResult(0)));
    return scalar->getResult(0);
  });
}

void importTensorOp(Importer &importer, Operation *op) {
  // Upstream's verifier looks only at the low 32 bits of these.
  if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op) &&
      op->getAttr("reassociation")
          .walk([](IntegerAttr dimension) {
            return WalkResult(success(dimension.getValue().isIntN(31)));
          })
          .wasInterrupted()) {
    importer.refuse() << "names a dimension that its tensors do not have";
    return;
  }
  Value array =
      llvm::TypeSwitch<Operation *, Value>(op)
          .Case<arith::ConstantOp, arith::SelectOp, tensor::BitcastOp,
                tensor::CastOp, tensor::CollapseShapeOp, tensor::ConcatOp,
                tensor::EmptyOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp,
                tensor::FromElementsOp, tensor::GenerateOp, tensor::InsertOp,
                tensor::InsertSliceOp, tensor::PadOp, tensor::ReshapeOp,
                tensor::SplatOp>(
              [&](auto known) { return convert(importer, known); })
          .Default(Value());
  if (!array && isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    array = convertElementwise(importer, op);
  if (array)
    importer.define(op->getResult(0), array);
  else
    importer.refuse() << "is not supported";
}

} // namespace ncd::diagram::importing
