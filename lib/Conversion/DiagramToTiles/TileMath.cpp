//===- TileMath.cpp - Maps, reductions and contractions on tiles ----------===//

#include "KernelLowering.h"

#include "ncd/Support/Marks.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace ncd::diagram {

FloatRange Tile::getRange(StringAttr axis) const {
  return padding.lookup_or(
      axis, all ? *all : FloatRange::any(getElementTypeOrSelf(value)));
}

AffineExpr IndexBuilder::getTileIndex(unsigned dimension) {
  dims.resize(std::max<size_t>(dims.size(), dimension + 1));
  if (!dims[dimension])
    dims[dimension] = linalg::IndexOp::create(builder, loc, dimension);
  return builder.getAffineDimExpr(dimension);
}

AffineMap KernelLowering::getMap(const AxisNames &loops,
                                 const AxisNames &axes) const {
  auto positions = llvm::map_to_vector(axes, [&](StringAttr axis) {
    return unsigned(llvm::find(loops, axis) - loops.begin());
  });
  return AffineMap::getMultiDimMapWithTargets(loops.size(), positions,
                                              builder.getContext());
}

Tile KernelLowering::createMap(ArrayRef<Tile> inputs, const AxisNames &axes,
                               Type element, Body body, Value init) {
  Tile result{.axes = axes};
  SmallVector<Value> operands, scalars;
  SmallVector<AffineMap> maps;
  for (const Tile &input : inputs) {
    scalars.push_back(input.value);
    if (!input.axes.empty()) {
      operands.push_back(input.value);
      maps.push_back(getMap(axes, input.axes));
    }
  }
  auto getKnown = [&](StringAttr axis) {
    DenseMap<Value, FloatRange> known;
    for (auto [input, scalar] : llvm::zip(inputs, scalars))
      known[scalar] = input.getRange(axis);
    return known;
  };
  if (axes.empty()) {
    Block *block = builder.getInsertionBlock();
    Block::iterator end = builder.getInsertionPoint();
    Operation *before = end == block->begin() ? nullptr : &*std::prev(end);
    result.value = body(scalars);
    result.all = computeRange(
        {before ? std::next(before->getIterator()) : block->begin(), end},
        result.value, getKnown({}));
    return result;
  }
  maps.push_back(getMap(axes, axes));
  auto type = cast<RankedTensorType>(getTileType(axes, element));
  if (!init)
    init = tensor::EmptyOp::create(builder, loc, type, ValueRange());
  auto generic = linalg::GenericOp::create(
      builder, loc, Type(type), operands, init, maps,
      SmallVector<utils::IteratorType>(axes.size(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &, Location, ValueRange arguments) {
        auto argument = arguments.begin();
        for (auto [input, scalar] : llvm::zip(inputs, scalars))
          if (!input.axes.empty())
            scalar = *argument++;
        linalg::YieldOp::create(builder, loc, body(scalars));
      });
  result.value = generic.getResult(0);

  auto bound = [&](StringAttr axis) {
    Block &block = *generic.getBody();
    return computeRange(block, block.back().getOperand(0), getKnown(axis));
  };
  result.all = bound({});
  for (StringAttr axis : axes)
    result.padding[axis] = bound(axis);
  return result;
}

Tile KernelLowering::createSplat(TypedAttr value, const AxisNames &axes) {
  Value splat = arith::ConstantOp::create(builder, loc, value);
  if (!axes.empty()) {
    Value empty = tensor::EmptyOp::create(
        builder, loc, getTileType(axes, value.getType()), ValueRange());
    splat = linalg::FillOp::create(builder, loc, splat, empty).getResult(0);
  }
  return {splat, axes, FloatRange::of(value)};
}

Tile KernelLowering::align(const Tile &tile, const AxisNames &axes) {
  if (tile.axes == axes)
    return tile;
  return createMap(tile, axes, getElementTypeOrSelf(tile.value),
                   [](ValueRange element) { return element[0]; });
}

Tile KernelLowering::convert(const Tile &tile, Type element) {
  if (getElementTypeOrSelf(tile.value) == element)
    return tile;
  return createMap(tile, tile.axes, element, [&](ValueRange narrow) -> Value {
    if (isa<FloatType>(element))
      return arith::ExtFOp::create(builder, loc, element, narrow[0]);
    return arith::ExtSIOp::create(builder, loc, element, narrow[0]);
  });
}

/// Makes the elements past the end of an axis `value`.
Tile KernelLowering::pad(Tile tile, StringAttr axis, TypedAttr value) {
  const Piece &piece = pieces.at(axis);
  if (!piece.isRagged() || tile.getRange(axis).is(value))
    return tile;
  auto mask = [&] {
    return createMap(tile, tile.axes, value.getType(),
                     [&](ValueRange element) {
                       IndexBuilder indices(builder, loc);
                       Value position =
                           indices.apply(indices.getPosition(piece, tile.axes));
                       Value inside = arith::CmpIOp::create(
                           builder, loc, arith::CmpIPredicate::ult, position,
                           indices.apply(getExtent(indices, piece.axis)));
                       return arith::SelectOp::create(
                           builder, loc, inside, element[0],
                           arith::ConstantOp::create(builder, loc, value));
                     })
        .value;
  };
  if (piece.number && tile.axes.size() == 2) {
    // Only the last piece has padding.
    IndexBuilder indices(builder, loc);
    Value end = indices.apply(indices.getPosition(piece) + piece.size);
    Value full =
        arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::sle, end,
                              indices.apply(getExtent(indices, piece.axis)));
    tile.value = scf::IfOp::create(
                     builder, loc, full,
                     [&](OpBuilder &, Location) {
                       scf::YieldOp::create(builder, loc, tile.value);
                     },
                     [&](OpBuilder &, Location) {
                       scf::YieldOp::create(builder, loc, mask());
                     })
                     .getResult(0);
  } else {
    tile.value = mask();
  }
  tile.all = tile.getRange().join(FloatRange::of(value));
  for (FloatRange &other : llvm::make_second_range(tile.padding))
    other = other.join(FloatRange::of(value));
  tile.padding[axis] = FloatRange::of(value);
  return tile;
}

Tile KernelLowering::getPadded(Value array, ArrayAttr axes, TypedAttr value) {
  Tile tile = tiles.at(array);
  for (StringAttr axis : AxisNames(tile.axes))
    if (llvm::is_contained(axes, axis))
      tile = pad(tile, axis, value);
  // Padding may be anything, so later users can have this one too.
  if (tile.value.getParentBlock() == tiles.at(array).value.getParentBlock())
    tiles[array] = tile;
  return tile;
}

/// What a reduction's padding must be. The greatest of magnitudes ignores
/// zeros.
static TypedAttr getNeutral(Combiner combiner, const Tile &tile) {
  Type element = getElementTypeOrSelf(tile.value);
  if (combiner == Combiner::Max && isa<FloatType>(element) &&
      !tile.getRange().mayBeNegative())
    return FloatAttr::get(element, 0);
  return getIdentity(combiner, element);
}

Tile KernelLowering::reduce(Combiner combiner, Tile tile, const AxisNames &kept,
                            const std::optional<Tile> &init) {
  Type element = getElementTypeOrSelf(tile.value);
  TypedAttr identity = getIdentity(combiner, element);
  auto combine = [&](ValueRange pair) {
    return arith::getReductionOp(getArithKind(combiner, element), builder, loc,
                                 pair[0], pair[1]);
  };
  SmallVector<int64_t> dimensions;
  for (auto [dimension, axis] : llvm::enumerate(AxisNames(tile.axes)))
    if (!llvm::is_contained(kept, axis)) {
      dimensions.push_back(int64_t(dimension));
      tile = pad(tile, axis, getNeutral(combiner, tile));
    }
  if (dimensions.empty())
    return init ? createMap({*init, tile}, kept, element, combine) : tile;

  Value start = (init ? *init : createSplat(identity, kept)).value;
  if (kept.empty())
    start = tensor::FromElementsOp::create(
        builder, loc, RankedTensorType::get({}, element), start);
  Value result = linalg::ReduceOp::create(
                     builder, loc, tile.value, start, dimensions,
                     [&](OpBuilder &, Location, ValueRange pair) {
                       linalg::YieldOp::create(builder, loc, combine(pair));
                     })
                     .getResult(0);
  if (kept.empty())
    result = tensor::ExtractOp::create(builder, loc, result, ValueRange());
  return {result, kept};
}

Tile KernelLowering::lowerReduction(Operation *op,
                                    const std::optional<Tile> &init) {
  ArrayType type = arrayTypeOf(op->getResult(0));
  Type element = type.getElementType();
  AxisNames kept = getTileAxes(type);
  if (auto reduction = dyn_cast<ReduceOp>(op))
    return reduce(reduction.getCombiner(),
                  getPadded(reduction.getInput(), reduction.getAxes(),
                            getNeutral(reduction.getCombiner(),
                                       tiles.at(reduction.getInput()))),
                  kept, init);

  auto contract = cast<ContractOp>(op);
  Tile lhs = tiles.at(contract.getLhs()), rhs = tiles.at(contract.getRhs());
  std::optional<MatrixAxes> matrix = sizing.getMatrixAxes(contract);
  if (!matrix || lhs.axes.size() + rhs.axes.size() < 4) {
    SetVector<StringAttr> axes;
    axes.insert_range(lhs.axes.size() >= rhs.axes.size() ? lhs.axes : rhs.axes);
    axes.insert_range(llvm::concat<StringAttr>(lhs.axes, rhs.axes));
    Tile product = createMap(
        {convert(lhs, element), convert(rhs, element)},
        AxisNames(axes.getArrayRef()), element, [&](ValueRange pair) {
          return arith::getReductionOp(getArithKind(Combiner::Mul, element),
                                       builder, loc, pair[0], pair[1]);
        });
    return reduce(Combiner::Add, product, kept, init);
  }

  auto getOperand = [&](Value array) {
    Type narrow = arrayTypeOf(array).getElementType();
    Tile tile =
        getPadded(array, contract.getAxes(), builder.getZeroAttr(narrow));
    return contract.getLhs().getType().getElementType() ==
                   contract.getRhs().getType().getElementType()
               ? tile
               : convert(tile, element);
  };
  lhs = getOperand(contract.getLhs());
  rhs = getOperand(contract.getRhs());
  kept = {matrix->m.name, matrix->n.name};
  AxisNames loops{matrix->m.name, matrix->n.name, matrix->k.name};
  Tile start = init ? align(*init, kept)
                    : createSplat(builder.getZeroAttr(element), kept);
  auto product = linalg::ContractOp::create(
      builder, loc, start.value.getType(), ValueRange{lhs.value, rhs.value},
      start.value,
      builder.getAffineMapArrayAttr({getMap(loops, lhs.axes),
                                     getMap(loops, rhs.axes),
                                     getMap(loops, kept)}));
  copyChoice(op, product);
  return {product.getResult(0), kept};
}

/// The map that only combines a reduction's result with a like array, if any.
/// The reduction then starts from that array.
MapOp KernelLowering::getAccumulatingMap(Operation *op) const {
  if (!isa_and_present<ReduceOp, ContractOp>(op) || !op->hasOneUse())
    return {};
  auto map = dyn_cast<MapOp>(*op->user_begin());
  if (!map || map->getBlock() != op->getBlock() ||
      map.getInputs().size() != 2 || map.getInputs()[1].getDefiningOp() != op ||
      !llvm::hasNItems(*map.getBody(), 2) ||
      map.getInputs()[0].getType() != map.getType() ||
      op->getResult(0).getType() != map.getType())
    return {};
  auto reduction = dyn_cast<ReduceOp>(op);
  Block scratch;
  auto expected = OpBuilder(builder.getContext());
  expected.setInsertionPointToStart(&scratch);
  Type element = map.getType().getElementType();
  Value argument = scratch.addArgument(element, loc);
  Value combined = arith::getReductionOp(
      getArithKind(reduction ? reduction.getCombiner() : Combiner::Add,
                   element),
      expected, loc, argument, argument);
  Operation &actual = map.getBody()->front();
  bool matches =
      actual.getName() == combined.getDefiningOp()->getName() &&
      actual.getOperand(0) != actual.getOperand(1) && !actual.use_empty() &&
      actual.getDiscardableAttrs().empty() &&
      !(reduction && allows(&actual, arith::FastMathFlags::contract));
  return matches ? map : nullptr;
}

/// A divisor that cannot trap, whatever a tile's padding holds.
static Value avoidZero(OpBuilder &builder, Location loc, Value divisor) {
  if (getConstantIntValue(divisor).value_or(0) != 0)
    return divisor;
  auto number = [&](int64_t value) {
    return arith::ConstantOp::create(
        builder, loc, builder.getIntegerAttr(divisor.getType(), value));
  };
  Value isZero = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq,
                                       divisor, number(0));
  return arith::SelectOp::create(builder, loc, isZero, number(1), divisor);
}

void KernelLowering::lower(MapOp op) {
  if (op.getInputs().size() == 2)
    if (Operation *reduction = op.getInputs()[1].getDefiningOp();
        getAccumulatingMap(reduction)) {
      Tile result = lowerReduction(reduction, tiles.at(op.getInputs()[0]));
      tiles[op] = result;
      return;
    }
  auto inputs = llvm::map_to_vector(
      op.getInputs(), [&](Value input) { return tiles.at(input); });
  tiles[op] =
      createMap(inputs, getTileAxes(op.getType()),
                op.getType().getElementType(), [&](ValueRange elements) {
                  IRMapping mapping;
                  mapping.map(op.getBody()->getArguments(), elements);
                  for (Operation &scalar : op.getBody()->without_terminator()) {
                    Value divisor;
                    if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp,
                            arith::RemUIOp, arith::FloorDivSIOp,
                            arith::CeilDivSIOp, arith::CeilDivUIOp>(scalar))
                      divisor = avoidZero(builder, loc,
                                          mapping.lookup(scalar.getOperand(1)));
                    Operation *copy = builder.clone(scalar, mapping);
                    if (divisor)
                      copy->setOperand(1, divisor);
                  }
                  return mapping.lookup(op.getBody()->back().getOperand(0));
                });
}

void KernelLowering::lower(IndexOp op) {
  AxisNames axes = getTileAxes(op.getType());
  Type element = op.getType().getElementType();
  tiles[op] = createMap({}, axes, element, [&](ValueRange) -> Value {
    IndexBuilder indices(builder, loc);
    Value position =
        indices.apply(indices.getPosition(pieces.at(op.getAxis().name), axes));
    return element.isIndex()
               ? position
               : arith::IndexCastOp::create(builder, loc, element, position);
  });
}

} // namespace ncd::diagram
