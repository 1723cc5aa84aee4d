//===- Experts.cpp - Products whose weights are looked up for each item ---===//
//
// The items are sorted by key, and each key's are padded to whole tiles. What
// is computed from a product, item by item, stays in that order for as long as
// it can, so a second product reads the first one's rows as they lie.
//
//===----------------------------------------------------------------------===//

#include "Experts.h"
#include "Lookups.h"
#include "MapParts.h"
#include "Segments.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/Build/Rewriting.h"
#include "ncd/Dialect/Diagram/Build/Sort.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"
#include "ncd/Dialect/Diagram/Transforms/Decompose.h"

#include <deque>

using namespace mlir;

namespace ncd::diagram {

/// The most that an item's other axes may hold for it to count as a vector, and
/// the most items that may share one vector.
constexpr double few = 16;
/// The weights that could be read in the time of the sort's launches.
constexpr double launches = 1 << 24;

static bool mayBeWeights(IndexSpace &space, Value array) {
  return isLookedUp(array) && countLongPoints(space, axesOf(array)) > launches;
}

static bool hasItems(Value array, const Keys &keys) {
  return !axesAmong(axesOf(array), keys.items).empty();
}

/// Whether reading an array at the item -1 gives zeros.
static bool hasOutermostItem(ArrayRef<Axis> axes, const Keys &keys) {
  const auto *outermost =
      llvm::find_if(keys.items, [](Axis axis) { return axis.size != 1; });
  return outermost != keys.items.end() && llvm::is_contained(axes, *outermost);
}

/// The keys of the lookups that an array is an element-wise function of, if it
/// depends on their items in no other way.
static std::optional<Keys> findKeys(IndexSpace &space, Value array,
                                    unsigned depth = 0) {
  constexpr unsigned maxDepth = 4;
  if (auto gather = array.getDefiningOp<GatherOp>())
    return Keys::find(space, gather);
  auto map = array.getDefiningOp<MapOp>();
  if (!map || depth == maxDepth)
    return std::nullopt;
  auto found = llvm::map_to_vector<2>(map.getInputs(), [&](Value input) {
    return findKeys(space, input, depth + 1);
  });
  auto *first = llvm::find_if(found, [](auto &keys) { return bool(keys); });
  if (first == found.end())
    return std::nullopt;
  for (auto [input, keys] : llvm::zip(map.getInputs(), found))
    if (keys != *first && hasItems(input, **first))
      return std::nullopt;
  return *first;
}

/// The items in a tile: about as many as a key has on average.
static int64_t chooseTileRows(IndexSpace &space, const Keys &keys) {
  double mean =
      countLongPoints(space, keys.items) / countLongPoints(space, keys.places);
  return int64_t(llvm::bit_ceil(uint64_t(std::clamp(mean, few, 128.0))));
}

/// Sorting pays by the weights that are no longer read for each item.
static bool isWorthGrouping(IndexSpace &space, const Keys &keys,
                            ArrayRef<Axis> weights) {
  std::optional<int64_t> places = getNumber(space.countOf(keys.places));
  double items = countLongPoints(space, keys.items);
  if (places.value_or(0) < 2 || items == 0)
    return false;
  double tiles = items / double(chooseTileRows(space, keys)) + double(*places);
  return items >= 1.5 * tiles &&
         (items - tiles) * countLongPoints(space, weights) > launches;
}

namespace {

/// A contraction of rows with looked-up weights.
struct Product {
  Value rows, weights;
  /// The axes of the result.
  Axes axes;
  Keys keys;
};

/// A sum of outer products into looked-up places.
struct OuterProduct {
  /// The factors: arrays, or scalars in the body of `map`.
  std::array<Value, 2> factors;
  MapOp map;
  Keys keys;
};

} // namespace

static std::optional<Product> findProduct(IndexSpace &space, Value rows,
                                          Value weights, ArrayRef<Axis> axes) {
  std::optional<Keys> keys = findKeys(space, weights);
  if (!keys || !hasOutermostItem(axesOf(rows), *keys))
    return std::nullopt;
  auto count = [&](ArrayRef<Axis> some) {
    return countLongPoints(space, some);
  };
  Axes matrix = axesWithout(axesOf(weights), keys->items);
  Axes shared = axesAmong(matrix, axesOf(rows));
  // Rows that are matrices already, or that a long run of items shares or is
  // summed along, make good products as they are.
  if (count(shared) < few || count(axesWithout(matrix, shared)) < few ||
      count(axesAmong(shared, axes)) > 1 ||
      count(axesWithout(axesOf(rows), axesOf(weights))) >= few ||
      count(axesWithout(keys->items, axesOf(rows))) > few ||
      count(axesWithout(keys->items, axes)) > few ||
      !isWorthGrouping(space, *keys, matrix))
    return std::nullopt;
  return Product{rows, weights, Axes(axes), *keys};
}

/// The result of `op` by `multiply`, if it is a product behind whatever views.
static Value
rewriteProduct(ArrayBuilder &builder, ContractOp op,
               function_ref<Value(const Product &, Type)> multiply) {
  IndexSpace &space = builder.space;
  for (unsigned side : {1, 0}) {
    Value weights = op->getOperand(side), rows = op->getOperand(1 - side);
    if (!mayBeWeights(space, weights))
      continue;
    if (auto product = findProduct(space, rows, weights, axesOf(op)))
      return multiply(*product, elementTypeOf(op));
    Lookup lookup =
        exposeLookup(builder, weights, axesWithout(axesOf(op), axesOf(rows)));
    Axes axes = axesWithout(axesOf(op), lookup.merged);
    SmallVector<AffineExpr> indices = space.at(axes);
    if (lookup.merged.name) {
      axes.append({lookup.outer, lookup.inner});
      indices.append(space.delinearize(space.at(lookup.merged),
                                       {lookup.outer, lookup.inner}));
    }
    if (auto product = findProduct(space, rows, lookup.array, axes))
      return builder.view(multiply(*product, elementTypeOf(op)), indices,
                          axesOf(op));
  }
  return {};
}

/// What an array repeats for several items, as for all of a token's experts.
static Value skipRepeats(Value array, const Keys &keys) {
  auto map = array.getDefiningOp<MapOp>();
  if (!map || map.getNumOperands() != 1 ||
      getYielded(map) != map.getBody()->getArgument(0))
    return array;
  Value source = map.getInputs().front();
  Axes added = axesWithout(axesOf(array), axesOf(source));
  return axesWithout(added, keys.items).empty() ? skipRepeats(source, keys)
                                                : array;
}

static std::optional<OuterProduct> findOuterProduct(IndexSpace &space,
                                                    ScatterOp op) {
  if (!op.getAdd() || op.getIndices().empty() || !elementTypeOf(op).isF32())
    return std::nullopt;
  OuterProduct product{.keys = Keys::find(space, op)};
  Value updates = skipRepeats(op.getUpdates(), product.keys);
  product.map = updates.getDefiningOp<MapOp>();
  Operation *multiplication = product.map
                                  ? getYielded(product.map).getDefiningOp()
                                  : updates.getDefiningOp();
  if (!isa_and_present<arith::MulFOp, ContractOp>(multiplication))
    return std::nullopt;
  Axes matrix = axesWithout(axesOf(op.getUpdates()), product.keys.items);
  for (auto [factor, operand] :
       llvm::zip(product.factors, multiplication->getOperands())) {
    factor = operand;
    Axes axes = product.map ? getAxesOfScalar(product.map, operand)
                            : Axes(axesOf(operand));
    if (!hasOutermostItem(axes, product.keys) ||
        countLongPoints(space, axesWithout(matrix, axes)) < few)
      return std::nullopt;
  }
  if (!isWorthGrouping(space, product.keys, matrix))
    return std::nullopt;
  return product;
}

namespace {

class Grouper {
public:
  Value replace(ArrayBuilder &builder, Operation *op);

private:
  struct Sort {
    Keys keys;
    Segments segments;
    std::optional<Segments::Tiles> tiles;
  };
  /// An array with a tile and a row in the place of its items.
  struct Tiled {
    Value array;
    Sort *sort = nullptr;
    /// The size of the array that is put back for it: itself, or a smaller one
    /// that it is made from.
    double bytes = 0;
  };

  Sort &getSort(ArrayBuilder &builder, const Keys &keys);
  Value readRows(ArrayBuilder &builder, Sort &sort, Value array);
  Value readWeights(ArrayBuilder &builder, Sort &sort, Value array);
  Value putBack(ArrayBuilder &builder, Sort &sort, Value array,
                ArrayRef<Axis> axes);
  Value multiply(ArrayBuilder &builder, const Product &product, Type element);
  Value addUp(ArrayBuilder &builder, ScatterOp op, const OuterProduct &product);
  Value follow(ArrayBuilder &builder, Operation *op);

  static Axes tile(const Sort &sort, ArrayRef<Axis> axes) {
    Axes result(axesOf(sort.tiles->items));
    result.append(axesWithout(axes, sort.keys.items));
    return result;
  }

  std::deque<Sort> sorts;
  DenseMap<Value, Tiled> tiled;
};

} // namespace

Grouper::Sort &Grouper::getSort(ArrayBuilder &builder, const Keys &keys) {
  for (Sort &sort : sorts)
    if (sort.keys == keys)
      return sort;
  return sorts.emplace_back(Sort{keys, Segments(builder, keys)});
}

Value Grouper::readRows(ArrayBuilder &builder, Sort &sort, Value array) {
  if (Tiled known = tiled.lookup(array); known.sort == &sort)
    return known.array;
  return hasItems(array, sort.keys)
             ? readItems(builder, array, sort.keys.items, sort.tiles->items)
             : array;
}

Value Grouper::readWeights(ArrayBuilder &builder, Sort &sort, Value array) {
  const Keys &keys = sort.keys;
  if (!hasItems(array, keys))
    return array;
  Axes axes(axesOf(sort.tiles->keys));
  axes.append(axesWithout(axesOf(array), keys.items));
  if (auto map = array.getDefiningOp<MapOp>())
    return applyAgain(builder, map, axes,
                      llvm::map_to_vector(map.getInputs(), [&](Value input) {
                        return readWeights(builder, sort, input);
                      }));
  IndexSpace &space = builder.space;
  auto gather = array.getDefiningOp<GatherOp>();
  SmallVector<AffineExpr> indices = space.getIndices(gather);
  for (auto [place, digit] :
       llvm::zip(keys.places, space.delinearize(space.valueOf(sort.tiles->keys),
                                                keys.places)))
    indices[gather.getWholeType().find(place.name).value_or(0)] = digit;
  Value weights = builder.view(gather.getSource(), indices, axes);
  if (Operation *op = weights.getDefiningOp())
    op->setAttr(recomputedAttrName, builder.getUnitAttr());
  return weights;
}

/// Writes each row of the tiles to its item. The result has `axes`.
Value Grouper::putBack(ArrayBuilder &builder, Sort &sort, Value array,
                       ArrayRef<Axis> axes) {
  IndexSpace &space = builder.space;
  Axes all = sort.keys.items, rest = axesWithout(axes, all);
  SmallVector<AffineExpr> indices =
      space.delinearize(space.valueOf(sort.tiles->items), all);
  indices.append(space.at(rest));
  all.append(rest);
  Value placed = builder.scatter(
      array, builder.zeros(elementTypeOf(array), all), indices, /*add=*/false);
  placed.getDefiningOp()->setAttr(fillsAttrName, builder.getUnitAttr());
  if (!axesWithout(all, axes).empty())
    return builder.reduce(Combiner::Add, placed, axes);
  placed = builder.arrange(placed, axes);
  tiled[placed] = {array, &sort, countTypicalBytes(placed.getType())};
  return placed;
}

Value Grouper::multiply(ArrayBuilder &builder, const Product &product,
                        Type element) {
  Sort &sort = getSort(builder, product.keys);
  if (!sort.tiles)
    sort.tiles = sort.segments.cut(chooseTileRows(builder.space, sort.keys));
  Value rows = readRows(builder, sort, product.rows);
  Value weights = readWeights(builder, sort, product.weights);
  // A sum over items is rounded only once.
  Type wide = element;
  if (isa<FloatType>(element) && !element.isF64() &&
      !axesWithout(sort.keys.items, product.axes).empty())
    wide = builder.getF32Type();
  Value result =
      builder.contract(rows, weights, tile(sort, product.axes), wide);
  return builder.convert(putBack(builder, sort, result, product.axes), element);
}

Value Grouper::addUp(ArrayBuilder &builder, ScatterOp op,
                     const OuterProduct &product) {
  IndexSpace &space = builder.space;
  const Keys &keys = product.keys;
  Axes places = llvm::map_to_vector(keys.places, [&](Axis axis) {
    return builder.newAxis(axis.name, space.sizeOf(axis));
  });
  Value members = getSort(builder, keys).segments.list(places);
  auto read = [&](Value factor) {
    if (product.map)
      factor = extractScalar(builder, product.map, factor);
    // Past a key's last item both factors are zero, because they are loads.
    Value rows =
        readItems(builder, store(skipWidening(factor)), keys.items, members);
    if (Operation *gather = rows.getDefiningOp())
      gather->setAttr(recomputedAttrName, builder.getUnitAttr());
    return rows;
  };
  Value lhs = read(product.factors[0]), rhs = read(product.factors[1]);
  Axes axes = places;
  axes.append(axesWithout(axesOf(op.getUpdates()), keys.items));
  SmallVector<AffineExpr> indices = space.getIndices(op);
  for (auto [axis, place] : llvm::zip(keys.places, places))
    indices[op.getWholeType().find(axis.name).value_or(0)] = space.at(place);
  return builder.scatter(builder.contract(lhs, rhs, axes, elementTypeOf(op)),
                         op.getBase(), indices, /*add=*/true);
}

/// Does in the tiles what an op does to each item of a tiled array. The op
/// stays too if its result would take longer to write back than what it reads.
Value Grouper::follow(ArrayBuilder &builder, Operation *op) {
  if (!isa<MapOp, ReduceOp>(op) ||
      !isa<FloatType>(elementTypeOf(op->getResult(0))))
    return {};
  ArrayRef<Axis> axes = axesOf(op->getResult(0));
  auto leader = llvm::find_if(op->getOperands(), [&](Value operand) {
    return tiled.contains(operand) &&
           axesWithout(axes, axesOf(operand)).empty();
  });
  if (leader == op->getOperands().end())
    return {};
  Sort &sort = *tiled.at(*leader).sort;
  if (!axesWithout(sort.keys.items, axes).empty())
    return {};
  auto inputs = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    // A bias is looked up as the weights are.
    return findKeys(builder.space, operand) == sort.keys
               ? readWeights(builder, sort, operand)
               : readRows(builder, sort, operand);
  });
  auto map = dyn_cast<MapOp>(op);
  Value result = map ? applyAgain(builder, map, tile(sort, axes), inputs)
                     : builder.reduce(cast<ReduceOp>(op).getCombiner(),
                                      inputs.front(), tile(sort, axes));
  double bytes = 0;
  for (Value operand : op->getOperands())
    bytes += tiled.lookup(operand).bytes;
  if (countTypicalBytes(op->getResultTypes()) <= bytes)
    return putBack(builder, sort, result, axes);
  tiled[op->getResult(0)] = {result, &sort, bytes};
  return {};
}

Value Grouper::replace(ArrayBuilder &builder, Operation *op) {
  if (auto contract = dyn_cast<ContractOp>(op))
    return rewriteProduct(builder, contract,
                          [&](const Product &product, Type element) {
                            return multiply(builder, product, element);
                          });
  if (auto scatter = dyn_cast<ScatterOp>(op))
    if (std::optional<OuterProduct> product =
            findOuterProduct(builder.space, scatter))
      return addUp(builder, scatter, *product);
  return follow(builder, op);
}

static bool mayHaveProducts(func::FuncOp function) {
  IndexSpace space(function.getContext());
  space.learnSizes(function);
  return llvm::any_of(function.front(), [&](Operation &op) {
    auto contract = dyn_cast<ContractOp>(op);
    auto scatter = dyn_cast<ScatterOp>(op);
    return (contract && (mayBeWeights(space, contract.getLhs()) ||
                         mayBeWeights(space, contract.getRhs()))) ||
           (scatter && findOuterProduct(space, scatter));
  });
}

void exposeLookedUpProducts(func::FuncOp function) {
  if (!mayHaveProducts(function))
    return;
  replaceOps(function, [&](ArrayBuilder &builder, Operation *op) {
    auto contract = dyn_cast<ContractOp>(op);
    auto multiply = [&](const Product &product, Type element) {
      return llvm::is_contained(op->getOperands(), product.weights)
                 ? Value()
                 : builder.contract(product.rows, product.weights, product.axes,
                                    element);
    };
    return contract ? rewriteProduct(builder, contract, multiply) : Value();
  });
}

void groupLookedUpProducts(func::FuncOp function) {
  if (!mayHaveProducts(function))
    return;
  // Lookups by equal indices are to share a sort.
  declareImpliedSizes(function);
  removeRedundantOps(function);
  Grouper grouper;
  replaceOps(function, [&](ArrayBuilder &builder, Operation *op) {
    return grouper.replace(builder, op);
  });
}

} // namespace ncd::diagram
