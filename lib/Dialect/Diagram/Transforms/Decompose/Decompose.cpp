//===- Decompose.cpp - Concatenations and scatters as reads ---------------===//

#include "ncd/Dialect/Diagram/Transforms/Decompose.h"

#include "Experts.h"
#include "Inverse.h"
#include "LogSumExp.h"
#include "Picks.h"
#include "Segments.h"
#include "TopK.h"
#include "Uniform.h"
#include "ncd/Dialect/Diagram/Build/AxisNames.h"
#include "ncd/Dialect/Diagram/Build/Rewriting.h"

using namespace mlir;

namespace ncd::diagram {

#define GEN_PASS_DEF_DIAGRAMDECOMPOSE
#include "ncd/Dialect/Diagram/Transforms/Decompose.inc"

using Conditions = SmallVector<Inverse::Condition>;

static Value select(ArrayBuilder &builder,
                    ArrayRef<Inverse::Condition> conditions, Value yes,
                    Value no) {
  if (conditions.empty())
    return yes;
  IndexSpace &space = builder.space;
  Value all;
  auto require = [&](arith::CmpIPredicate predicate, AffineExpr lhs,
                     AffineExpr rhs) {
    Type index = builder.getIndexType();
    Value holds = builder.apply<arith::CmpIOp>(
        {builder.evaluate(lhs, index), builder.evaluate(rhs, index)},
        predicate);
    all = all ? builder.combine(Combiner::And, all, holds) : holds;
  };
  for (auto [value, bound] : conditions) {
    if (bound == 1) {
      require(arith::CmpIPredicate::eq, value, space.number(0));
      continue;
    }
    if (space.getRange(value).low < 0)
      require(arith::CmpIPredicate::sge, value, space.number(0));
    require(arith::CmpIPredicate::slt, value, bound);
  }
  return builder.map(unionOfAxes({yes, no, all}), {all, yes, no},
                     [](ImplicitLocOpBuilder &b, ValueRange x) {
                       return arith::SelectOp::create(b, x[0], x[1], x[2]);
                     });
}

static Value decompose(ArrayBuilder &builder, ConcatOp op) {
  IndexSpace &space = builder.space;
  ArrayRef<Axis> axes = op.getType().getAxes();
  AffineExpr position =
      space.at(axes[op.getType().find(op.getAxisAttr()).value_or(0)]);
  AffineExpr start = space.number(0);
  Value result;
  for (auto [input, joined] : llvm::zip(op.getInputs(), getJoinedAxes(op))) {
    auto indices = llvm::map_to_vector(axesOf(input), [&](Axis axis) {
      return axis == joined ? position - start : space.at(axis);
    });
    Value piece = builder.view(input, indices, axes);
    result =
        result ? select(builder, {{position, start}}, result, piece) : piece;
    start = start + space.sizeOf(joined);
    // A name for the sum keeps the indices of the later parts short.
    constexpr size_t maxSizes = 8;
    if (getLeaves(start).size() > maxSizes) {
      Axis before = builder.newAxis("before", ShapedType::kDynamic);
      builder.declareSize(before, start);
      start = space.sizeOf(before);
    }
  }
  return builder.arrange(result, axes);
}

/// An array over the updates' axes, at the positions that reach each place.
static Value readUpdates(ArrayBuilder &builder, Value array,
                         ArrayRef<AffineExpr> positions) {
  return builder.view(array, positions, builder.space.getAxes(positions));
}

/// The conditions, and that each position is inside the updates.
static Conditions getAllConditions(IndexSpace &space, ScatterOp op,
                                   const Inverse &inverse) {
  Conditions conditions = inverse.conditions;
  for (auto [axis, position] :
       llvm::zip(op.getPartType().getAxes(), inverse.positions))
    if (!space.isWithin(position, space.sizeOf(axis)))
      conditions.push_back({position, space.sizeOf(axis)});
  return conditions;
}

static bool usesFreeAxes(IndexSpace &space, AffineExpr expr,
                         const Inverse &inverse) {
  return !axesAmong(space.getAxes(expr), inverse.free).empty();
}

static Value decomposeStore(ArrayBuilder &builder, ScatterOp op) {
  IndexSpace &space = builder.space;
  Inverse inverse = invert(builder, op, /*phases=*/false);
  Conditions conditions = getAllConditions(space, op, inverse);
  SmallVector<AffineExpr> &positions = inverse.positions;
  if (inverse.free.empty()) {
    TypedAttr fill = getSplatValue(op.getBase());
    if (fill && inverse.conditions.empty() && op.getIndices().empty())
      return builder.view(op.getUpdates(), positions, inverse.places, fill);
  } else {
    // Of the updates that meet, find the last by its row-major rank.
    Axes contested;
    DenseMap<AffineExpr, AffineExpr> at;
    for (auto [axis, position] :
         llvm::zip(op.getPartType().getAxes(), positions))
      if (usesFreeAxes(space, position, inverse))
        at[space.at(contested.emplace_back(axis))] = position;
    Type index = builder.getIndexType();
    Value ranks =
        select(builder, conditions,
               builder.evaluate(space.linearize(contested).replace(at), index),
               builder.splat(builder.getIndexAttr(-1), {}));
    ranks = builder.arrange(
        ranks, unionOfAxes({ranks, builder.zeros(index, inverse.free)}));
    Value last = builder.combine(
        Combiner::Max,
        builder.reduce(Combiner::Max, ranks,
                       axesWithout(axesOf(ranks), inverse.free)),
        builder.splat(builder.getIndexAttr(-1), {}));
    SmallVector<AffineExpr> digits =
        space.delinearize(space.valueOf(last), contested);
    for (auto [axis, digit] : llvm::zip(contested, digits))
      positions[op.getPartType().find(axis.name).value_or(0)] = digit;
    conditions = {{space.valueOf(last), space.countOf(contested)}};
  }
  return select(builder, conditions,
                readUpdates(builder, op.getUpdates(), positions), op.getBase());
}

/// Some phases have fewer taps than others, so a position may pass the end of
/// an operand's axis. That reads zero, but zero times an infinity is NaN. This
/// is zero only where no such position of `operand` does so.
static AffineExpr findMissingTaps(IndexSpace &space, Value operand,
                                  ContractOp product, const Inverse &inverse) {
  Axes brief = inverse.free;
  for (auto [axis, place] : llvm::zip(inverse.places, inverse.placeOfBase))
    if (place.getKind() == AffineExprKind::Mod)
      brief.push_back(axis);
  auto isTapOrPhase = [&](auto summand) {
    return summand.first.getKind() == AffineExprKind::Mod ||
           axesWithout(space.getAxes(summand.first), brief).empty();
  };
  AffineExpr digits = space.number(0);
  for (auto [axis, position] : llvm::zip(axesOf(product), inverse.positions)) {
    if (!llvm::is_contained(axesOf(operand), axis) || axis.size <= 0 ||
        space.isWithin(position, space.sizeOf(axis)) ||
        !usesFreeAxes(space, position, inverse) ||
        !llvm::all_of(getSummands(position).products, isTapOrPhase))
      continue;
    AffineExpr digit = position.floorDiv(axis.size);
    if (Interval range = space.getRange(digit); range.isNarrow())
      digits = digits * (std::max(range.high, -range.low) + 1) + digit;
  }
  return digits;
}

/// Sums a contraction's results over the free axes as one contraction, so that
/// the windows of a convolution's converse are never written out.
static Value sumContraction(ArrayBuilder &builder, ContractOp product,
                            const Inverse &inverse, const Conditions &masks) {
  IndexSpace &space = builder.space;
  DenseMap<StringAttr, AffineExpr> positions;
  for (auto [axis, position] : llvm::zip(axesOf(product), inverse.positions))
    positions[axis.name] = position;
  auto read = [&](Value operand, Value other) {
    AffineExpr missing = findMissingTaps(space, other, product, inverse);
    return readUpdates(
        builder, operand, llvm::map_to_vector(axesOf(operand), [&](Axis axis) {
          AffineExpr &position = positions[axis.name];
          if (!position)
            position = space.at(builder.newAxis(axis.name, space.sizeOf(axis)));
          if (missing == 0 || llvm::is_contained(axesOf(product), axis))
            return position;
          // Beside a missing tap, this operand is read past the end of a summed
          // axis. Unlike a select, that keeps its tile an aligned box.
          AffineExpr far =
              axis.isDynamic()
                  ? space.sizeOf(axis)
                  : space.number(int64_t(llvm::alignTo(axis.size, 16)));
          return position + far * std::exchange(missing, space.number(0));
        }));
  };
  std::array operands{read(product.getLhs(), product.getRhs()),
                      read(product.getRhs(), product.getLhs())};
  for (Inverse::Condition mask : masks) {
    Axes needed = space.getAxes(mask.value);
    Value &side = operands[axesWithout(needed, axesOf(operands[0])).size() >
                           axesWithout(needed, axesOf(operands[1])).size()];
    side = select(builder, mask, side, builder.zeros(elementTypeOf(side), {}));
  }
  return builder.contract(operands[0], operands[1],
                          axesAmong(inverse.places, unionOfAxes(operands)),
                          elementTypeOf(product));
}

/// Narrow floats are summed in f32.
static Type getSumType(Type element) {
  return isa<FloatType>(element) && !element.isF64()
             ? Float32Type::get(element.getContext())
             : element;
}

static Value addBase(ArrayBuilder &builder, ScatterOp op, Value sum) {
  Type element = elementTypeOf(op);
  if (getSplatValue(op.getBase()) != builder.getZeroAttr(element))
    sum = builder.combine(Combiner::Add, sum,
                          builder.convert(op.getBase(), elementTypeOf(sum)));
  return builder.convert(sum, element);
}

static Value decomposeSum(ArrayBuilder &builder, ScatterOp op) {
  IndexSpace &space = builder.space;
  auto product = op.getUpdates().getDefiningOp<ContractOp>();
  bool merges = product && product->hasOneUse() && op.getIndices().empty();
  Inverse inverse = invert(builder, op, merges);
  Conditions inner, outer;
  for (Inverse::Condition condition : inverse.conditions)
    (usesFreeAxes(space, condition.value, inverse) ? inner : outer)
        .push_back(condition);

  Type element = elementTypeOf(op), wide = getSumType(element);
  Value sum;
  if (merges && !inverse.free.empty()) {
    sum = sumContraction(builder, product, inverse, inner);
    // A place that no window reaches is zero, whatever the other operand holds.
    outer = getAllConditions(space, op, inverse);
    llvm::erase_if(outer, [&](Inverse::Condition condition) {
      return usesFreeAxes(space, condition.value, inverse);
    });
  } else {
    sum = select(builder, inner,
                 readUpdates(builder, op.getUpdates(), inverse.positions),
                 builder.zeros(element, {}));
    if (!inverse.free.empty())
      sum = builder.reduce(Combiner::Add, builder.convert(sum, wide),
                           axesAmong(inverse.places, axesOf(sum)));
  }
  sum = select(builder, outer, sum, builder.zeros(elementTypeOf(sum), {}));
  sum = builder.view(builder.arrange(sum, inverse.places), inverse.placeOfBase,
                     axesOf(op));
  return addBase(builder, op, sum);
}

static Value decomposeBySolving(ArrayBuilder &builder, ScatterOp op) {
  return builder.arrange(op.getAdd() ? decomposeSum(builder, op)
                                     : decomposeStore(builder, op),
                         axesOf(op));
}

/// Whether sorting takes less time than trying each free position at each
/// place. Both are counted in such tries.
static bool isWorthSorting(ArrayBuilder &builder, ScatterOp op,
                           const Keys &keys) {
  constexpr double perElement = 4, perItem = 512, perStep = 12,
                   launches = 1 << 26;
  if (keys.items.empty())
    return false;
  Operation *before = op->getPrevNode();
  Axes free = invert(builder, op, /*phases=*/false).free;
  while (op->getPrevNode() != before)
    op->getPrevNode()->erase();
  IndexSpace &space = builder.space;
  double places = countLongPoints(space, axesOf(op));
  double updates = countLongPoints(space, axesOf(op.getUpdates()));
  double items = countLongPoints(space, keys.items);
  // Each key's place searches the sorted items.
  double steps = countLongPoints(space, keys.places) * std::log2(items + 1);
  return places * countLongPoints(space, free) >
         perElement * (places + updates) + perItem * items + perStep * steps +
             launches;
}

/// Scatters `rows`, which have `places` instead of the items, along the rest of
/// the base's axes.
static Value placeRows(ArrayBuilder &builder, ScatterOp op, const Keys &keys,
                       ArrayRef<Axis> places, Value rows, Value base) {
  SmallVector<AffineExpr> indices = builder.space.getIndices(op);
  for (auto [axis, place] : llvm::zip(keys.places, places))
    indices[op.getWholeType().find(axis.name).value_or(0)] =
        builder.space.at(place);
  auto rest = builder.scatter(rows, base, indices, op.getAdd())
                  .getDefiningOp<ScatterOp>();
  return decomposeBySolving(builder, rest);
}

namespace {

class ScatterDecomposer {
public:
  explicit ScatterDecomposer(bool toReverse) : toReverse(toReverse) {}
  Value decompose(ArrayBuilder &builder, ScatterOp op);

private:
  Segments &getSegments(ArrayBuilder &builder, const Keys &keys);
  Value findLast(ArrayBuilder &builder, const Keys &keys,
                 ArrayRef<Axis> places);

  bool toReverse;
  /// Scatters to the same places share a sort.
  SmallVector<std::pair<Keys, Segments>, 0> sorts;
};

} // namespace

Segments &ScatterDecomposer::getSegments(ArrayBuilder &builder,
                                         const Keys &keys) {
  for (auto &[known, segments] : sorts)
    if (known == keys)
      return segments;
  return sorts.emplace_back(keys, Segments(builder, keys)).second;
}

Value ScatterDecomposer::findLast(ArrayBuilder &builder, const Keys &keys,
                                  ArrayRef<Axis> places) {
  if (!toReverse)
    return getSegments(builder, keys).findLast(places);
  Value ranks = builder.evaluate(builder.space.linearize(keys.items),
                                 builder.getI64Type());
  return builder.scatter(builder.arrange(ranks, keys.items),
                         builder.splat(builder.getI64IntegerAttr(-1), places),
                         keys.indices, /*add=*/false);
}

Value ScatterDecomposer::decompose(ArrayBuilder &builder, ScatterOp op) {
  if (llvm::is_contained(op.getPartType().getShape(), 0))
    return op.getBase();
  IndexSpace &space = builder.space;
  Keys keys = Keys::find(space, op);
  if (!isWorthSorting(builder, op, keys))
    return decomposeBySolving(builder, op);
  Type element = elementTypeOf(op);
  if (toReverse && (op.getAdd() || !isa<FloatType>(element)))
    return {};
  // The updates may have axes of these names too.
  Axes places = llvm::map_to_vector(keys.places, [&](Axis axis) {
    return builder.newAxis(axis.name, space.sizeOf(axis));
  });
  if (op.getAdd()) {
    Type wide = getSumType(element);
    Value sums = getSegments(builder, keys).sum(op.getUpdates(), places, wide);
    return addBase(builder, op,
                   placeRows(builder, op, keys, places, sums,
                             builder.zeros(wide, axesOf(op))));
  }
  Value last = findLast(builder, keys, places);
  Value rows = readItems(builder, op.getUpdates(), keys.items, last);
  Value placed = placeRows(builder, op, keys, places, rows, op.getBase());
  return builder.arrange(
      select(builder,
             {{space.valueOf(builder.rename(last, keys.places)),
               space.countOf(keys.items)}},
             placed, op.getBase()),
      axesOf(op));
}

static void decompose(func::FuncOp function, bool toReverse) {
  decomposeLogSumExps(function);
  if (!toReverse) {
    groupLookedUpProducts(function);
    hoistGates(function);
    pickFromReducedRows(function);
  }
  // Nothing flows through positions, so reverse mode takes a selection whole.
  if (!toReverse && !function.getOps<TopKOp>().empty())
    replaceOps(function, [](ArrayBuilder &builder, Operation *op) {
      auto selection = dyn_cast<TopKOp>(op);
      return selection ? decomposeTopK(builder, selection) : Value();
    });
  // Reverse mode treats random numbers as a whole, and never saves them.
  if (!toReverse)
    decomposeUniforms(function);
  if (function.getOps<ConcatOp>().empty() &&
      function.getOps<ScatterOp>().empty())
    return;
  ScatterDecomposer scatters(toReverse);
  replaceOps(function, [&](ArrayBuilder &builder, Operation *op) {
    if (auto concat = dyn_cast<ConcatOp>(op))
      return decompose(builder, concat);
    auto scatter = dyn_cast<ScatterOp>(op);
    return scatter && !isInPlace(scatter) ? scatters.decompose(builder, scatter)
                                          : Value();
  });
}

static LogicalResult decompose(ModuleOp module, bool toReverse) {
  if (failed(inlineCalls(module)))
    return failure();
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (function.getBody().hasOneBlock())
      decompose(function, toReverse);
  return success();
}

LogicalResult decomposeDiagram(ModuleOp module) {
  return decompose(module, /*toReverse=*/false);
}

LogicalResult decomposeToReverse(ModuleOp module) {
  return decompose(module, /*toReverse=*/true);
}

namespace {
struct DiagramDecomposePass : impl::DiagramDecomposeBase<DiagramDecomposePass> {
  void runOnOperation() override {
    if (failed(decomposeDiagram(getOperation())))
      signalPassFailure();
  }
};
} // namespace

} // namespace ncd::diagram
