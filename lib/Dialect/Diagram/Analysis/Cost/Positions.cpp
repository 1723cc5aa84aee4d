//===- Positions.cpp - Evaluating index arithmetic ------------------------===//

#include "Positions.h"

#include "ncd/Support/IndexAlgebra.h"
#include "ncd/Support/Marks.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>
#include <random>

using namespace mlir;

namespace ncd::diagram {
namespace {

/// Follows arrays of integers into the maps that compute them.
struct Finder {
  const NominalSizes &sizes;
  function_ref<Interval(StringAttr)> getPiece;
  DenseMap<Value, Interval> known;

  Interval find(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    auto array = dyn_cast<ArrayType>(value.getType());
    Interval any =
        Interval::of(array ? array.getElementType() : value.getType());
    Interval interval = findAnew(value);
    return known[value] = interval.isWithin(any) ? interval : any;
  }

  Interval findAnew(Value value) {
    auto only = [](int64_t number) { return Interval{number, number}; };
    if (auto element = dyn_cast<BlockArgument>(value)) {
      auto map = dyn_cast<MapOp>(element.getOwner()->getParentOp());
      return map ? find(map.getInputs()[element.getArgNumber()]) : Interval();
    }
    return llvm::TypeSwitch<Operation *, Interval>(value.getDefiningOp())
        .Case([&](MapOp map) {
          return find(map.getBody()->back().getOperand(0));
        })
        .Case([&](ConstantOp constant) {
          auto number = dyn_cast<IntegerAttr>(constant.getValue());
          return number ? only(number.getValue().getSExtValue()) : Interval();
        })
        .Case([&](ExtentOp op) { return only(sizes.get(op.getAxisAttr())); })
        .Case([&](IndexOp index) { return getPiece(index.getAxis().name); })
        .Case([&](PieceOp piece) {
          auto [first, last] = getPiece(piece.getAxisAttr());
          return only(value == piece.getFirst() ? first : last);
        })
        .Default([&](Operation *op) {
          if (isa<arith::SelectOp>(op) && op->hasAttr(rareAttrName))
            return find(op->getOperand(2));
          return computeInterval(cast<OpResult>(value),
                                 [&](Value operand) { return find(operand); });
        });
  }
};

/// An expression that grows by `growth` whenever a dimension does by `period`.
struct Periodic {
  int64_t period = 1, growth = 0;
};

} // namespace

Interval getInterval(Value array, const NominalSizes &sizes,
                     function_ref<Interval(StringAttr)> getPiece) {
  return Finder{sizes, getPiece, DenseMap<Value, Interval>()}.find(array);
}

static std::optional<Periodic> getPeriod(AffineExpr expr, unsigned dim) {
  if (!expr.isFunctionOfDim(dim))
    return Periodic{};
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return Periodic{1, 1};
  std::optional<Periodic> lhs = getPeriod(binary.getLHS(), dim);
  std::optional<Periodic> rhs = getPeriod(binary.getRHS(), dim);
  auto isSmall = [](std::optional<Periodic> value) {
    return value && llvm::isInt<30>(value->period) &&
           llvm::isInt<30>(value->growth);
  };
  if (!isSmall(lhs) || !isSmall(rhs))
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Add) {
    int64_t period = std::lcm(lhs->period, rhs->period);
    return Periodic{period, period / lhs->period * lhs->growth +
                                period / rhs->period * rhs->growth};
  }
  auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (!constant || !llvm::isInt<30>(constant.getValue()) ||
      !constant.getValue())
    return std::nullopt;
  int64_t value = constant.getValue();
  if (expr.getKind() == AffineExprKind::Mul)
    return Periodic{lhs->period, lhs->growth * value};
  int64_t common = std::gcd(value, lhs->growth);
  return Periodic{lhs->period * (value / common),
                  expr.getKind() == AffineExprKind::Mod ? 0
                                                        : lhs->growth / common};
}

/// Shortens each axis to the positions after which `exprs` repeat.
static void shortenToPeriods(ArrayRef<AffineExpr> exprs,
                             MutableArrayRef<int64_t> shape) {
  for (auto [dim, size] : llvm::enumerate(shape)) {
    int64_t period = 1;
    for (AffineExpr expr : exprs) {
      std::optional<Periodic> found = getPeriod(expr, dim);
      if (!found || found->growth || size % found->period)
        period = size;
      else
        period = std::lcm(period, found->period);
    }
    size = period;
  }
}

/// Visits all of a shape's positions, or a sample if they are over `effort`.
static void visit(ArrayRef<int64_t> shape, int64_t effort,
                  function_ref<void(MutableArrayRef<int64_t>)> look) {
  double volume = 1;
  for (int64_t size : shape)
    volume *= double(size);
  bool all = volume <= double(effort);
  int64_t total = all ? int64_t(volume) : effort / 4;
  std::mt19937_64 random(0);
  SmallVector<int64_t> at(shape.size());
  for (int64_t point = 0; point < total; ++point) {
    int64_t rest = point;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      at[dim] = all ? rest % shape[dim] : int64_t(random() % shape[dim]);
      rest /= shape[dim];
    }
    look(at);
  }
}

int64_t getAccessBytes(const KernelModel &model,
                       const KernelModel::Transfer &transfer,
                       const Binding &binding) {
  const KernelModel::Variable &tile = model.variables[transfer.variable];
  int64_t bytes = transfer.alignment;
  for (size_t position = 0; position < tile.packing.size(); ++position)
    if (transfer.strides[position] == 1)
      bytes = std::gcd(bytes, model.getTile(tile, position, binding) *
                                  tile.elementBytes);
  return bytes;
}

SmallVector<AffineExpr>
getDistinctIndices(const KernelModel &model,
                   const KernelModel::Transfer &transfer) {
  IndexedOp op = transfer.op;
  const KernelModel::Variable &tile = model.variables[transfer.variable];
  SmallVector<AffineExpr> indices(op.getMap().getResults());
  for (auto [dim, packing] : llvm::zip(tile.dims, tile.packing)) {
    AffineExpr position = getAffineDimExpr(
        op.getPartType().find(model.dims[dim].axis).value(), op->getContext());
    for (AffineExpr &index : indices)
      index = normalize(index.replace(position, position * packing));
  }
  return indices;
}

Addresses::Addresses(const KernelModel &model,
                     const KernelModel::Transfer &transfer)
    : elementBytes(model.variables[transfer.variable].elementBytes) {
  IndexedOp op = transfer.op;
  MLIRContext *context = op->getContext();
  for (Axis axis : op.getPartType().getAxes()) {
    shape.push_back(model.sizes.get(axis));
    generalShape.push_back(
        std::max<int64_t>(shape.back(), axis.isDynamic() ? 2 : 0));
  }
  for (unsigned dim : model.variables[transfer.variable].dims) {
    tile.push_back(op.getPartType().find(model.dims[dim].axis).value());
    for (Value data : op.getIndices())
      gathersWithinTile |=
          arrayTypeOf(data).find(model.dims[dim].axis).has_value();
  }
  for (auto [dim, packing] :
       llvm::zip(tile, model.variables[transfer.variable].packing)) {
    shape[dim] /= packing;
    generalShape[dim] =
        std::max(shape[dim], std::min<int64_t>(generalShape[dim], 2));
  }
  SmallVector<AffineExpr> symbols(op.getIndices().size(),
                                  getAffineConstantExpr(0, context));
  for (auto axis : op.getExtents().getAsRange<StringAttr>())
    symbols.push_back(getAffineConstantExpr(model.sizes.get(axis), context));

  for (auto [axis, expr] : llvm::zip(op.getWholeType().getAxes(),
                                     getDistinctIndices(model, transfer))) {
    indices.push_back(expr.replaceSymbols(symbols));
    arrayShape.push_back(model.sizes.get(axis));
    auto [least, most] = computeInterval(indices.back(), [&](AffineExpr dim) {
      return Interval{0, shape[cast<AffineDimExpr>(dim).getPosition()] - 1};
    });
    bool gathered = llvm::any_of(
        llvm::seq<unsigned>(op.getIndices().size()),
        [&](unsigned index) { return expr.isFunctionOfSymbol(index); });
    if (!gathered && (least < 0 || most >= arrayShape.back())) {
      guards.push_back(indices.back());
      limits.push_back(arrayShape.back());
    }
  }
}

int64_t Addresses::get(Position at) const {
  uint64_t address = 0;
  for (size_t axis = 0; axis < indices.size(); ++axis)
    address = address * arrayShape[axis] + evaluate(indices[axis], at, {});
  return int64_t(address);
}

bool Addresses::isInBounds(Position at) const {
  for (size_t guard = 0; guard < guards.size(); ++guard)
    if (uint64_t(evaluate(guards[guard], at, {})) >= uint64_t(limits[guard]))
      return false;
  return true;
}

SmallVector<int64_t, 2> Addresses::getStrides() const {
  return llvm::map_to_vector<2>(tile, [&](unsigned dim) {
    SmallVector<int64_t> at(shape.size());
    uint64_t origin = get(at);
    at[dim] = 1;
    return int64_t(get(at) - origin);
  });
}

int64_t Addresses::getVectorWidth(unsigned tileAxis) const {
  constexpr int64_t effort = 64;
  unsigned dim = tile[tileAxis];
  int64_t width = 16 / elementBytes;
  visit(generalShape, effort, [&](MutableArrayRef<int64_t> at) {
    for (int64_t position = at[dim]; width > 1; width /= 2) {
      at[dim] = position / width * width;
      int64_t first = get(at);
      at[dim] += width - 1;
      if (first % width == 0 && get(at) - (width - 1) == first)
        break;
    }
  });
  return width;
}

double Addresses::getShareInBounds(int64_t effort) const {
  if (llvm::is_contained(shape, 0) || llvm::is_contained(arrayShape, 0))
    return 0;
  SmallVector<int64_t> period = shape;
  shortenToPeriods(guards, period);
  double found = 0, total = 0;
  visit(period, effort, [&](Position at) {
    found += isInBounds(at);
    ++total;
  });
  return found / total;
}

double Addresses::getShareDistinct(int64_t lanes, int64_t width,
                                   int64_t effort) const {
  constexpr int64_t warp = 32;
  bool plain = llvm::all_of(tile, [&](unsigned dim) {
    return llvm::any_of(indices, [&](AffineExpr index) {
      return index == getAffineDimExpr(dim, index.getContext());
    });
  });
  if (plain || gathersWithinTile)
    return 1;
  unsigned rows = tile.front(), columns = tile.back();
  int64_t height = rows == columns ? 1 : warp / lanes;
  SmallVector<int64_t> patches = shape, addresses;
  patches[rows] = llvm::divideCeilSigned(patches[rows], height);
  patches[columns] = llvm::divideCeilSigned(patches[columns], lanes * width);
  double distinct = 0, total = 0;
  visit(patches, effort / warp, [&](MutableArrayRef<int64_t> at) {
    int64_t top = at[rows] * height, left = at[columns] * lanes * width;
    addresses.clear();
    for (int64_t lane = 0; lane < lanes * height; ++lane) {
      at[rows] = top + lane / lanes;
      at[columns] = left + lane % lanes * width;
      if (at[rows] < shape[rows] && at[columns] < shape[columns] &&
          isInBounds(at))
        addresses.push_back(get(at));
    }
    llvm::sort(addresses);
    total += double(addresses.size());
    distinct += double(llvm::unique(addresses) - addresses.begin());
  });
  return total ? distinct / total : 1;
}

} // namespace ncd::diagram
