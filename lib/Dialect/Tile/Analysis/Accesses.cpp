//===- Accesses.cpp - How wide a global access can be ---------------------===//

#include "ncd/Dialect/Tile/Analysis/Indexing.h"

#include "ncd/Support/Odometer.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace ncd::tile;

ArrayRef<AffineExpr> ncd::tile::getGuards(AccessOpInterface access) {
  IntegerSetAttr guard = access.getGuardAttr();
  return guard ? guard.getValue().getConstraints() : ArrayRef<AffineExpr>();
}

namespace {
/// The stride of a dimension is `factor`, times sizes unknown until run time.
struct Stride {
  int64_t factor = 1;
  bool dynamic = false;
};

/// Over one run, an index is `start + slope * position`, and `divisor` divides
/// `start`. A divisor of 0 says that `start` is 0.
struct Ramp {
  int64_t slope, divisor;
};
} // namespace

static Stride getStride(MemRefType array, unsigned dim) {
  Stride stride;
  for (int64_t size : array.getShape().drop_front(dim + 1)) {
    if (ShapedType::isDynamic(size))
      stride.dynamic = true;
    else
      stride.factor *= size;
  }
  return stride;
}

SmallVector<AffineExpr> ncd::tile::getJoinedIndices(AccessOpInterface access) {
  SmallVector<AffineExpr> indices(access.getIndices().getResults());
  for (unsigned along = 0; along < access.getTileShape().size(); ++along)
    ncd::joinDigits(indices, access.getArray().getType().getShape(), along);
  return indices;
}

int64_t ncd::tile::getStrideDivisor(AccessOpInterface access, unsigned dim) {
  MemRefType array = access.getArray().getType();
  bool aligned =
      dim + 1 < array.getRank() && array.isDynamicDim(array.getRank() - 1) &&
      access->getParentOfType<KernelOp>()->hasAttr(AlignedRowsAttrName);
  return getStride(array, dim).factor *
         (aligned ? 16 / getByteWidth(array.getElementType()) : 1);
}

static bool isConstantAlong(Value symbol, unsigned dim) {
  if (auto broadcast = symbol.getDefiningOp<BroadcastOp>())
    return broadcast.getDim() == dim;
  return !isTile(symbol.getType()) || symbol.getDefiningOp<SplatOp>();
}

/// The step of `expr` from one element to the next along `dim`, away from the
/// places where a remainder wraps. Nothing if it is not a constant.
static std::optional<int64_t> getSlope(AffineExpr expr, unsigned dim,
                                       ValueRange symbols) {
  int64_t slope = 0;
  for (auto [atom, coefficient] : ncd::getSummands(expr).products) {
    if (auto symbol = dyn_cast<AffineSymbolExpr>(atom)) {
      if (!isConstantAlong(symbols[symbol.getPosition()], dim))
        return std::nullopt;
    } else if (isa<AffineDimExpr>(atom)) {
      slope += atom.isFunctionOfDim(dim) ? coefficient : 0;
    } else if (atom.getKind() == AffineExprKind::Mod) {
      std::optional<int64_t> inner =
          getSlope(cast<AffineBinaryOpExpr>(atom).getLHS(), dim, symbols);
      if (!inner)
        return std::nullopt;
      slope += coefficient * *inner;
    } else if (atom.getKind() == AffineExprKind::Mul &&
               atom.isFunctionOfDim(dim)) {
      return std::nullopt;
    }
  }
  return slope;
}

/// The distance in elements between neighbours along `dim`.
static int64_t getDistance(AccessOpInterface access, unsigned dim) {
  constexpr int64_t Far = std::numeric_limits<int64_t>::max();
  int64_t distance = 0;
  for (auto [index, expr] : llvm::enumerate(access.getIndices().getResults())) {
    Stride stride = getStride(access.getArray().getType(), index);
    std::optional<int64_t> slope = getSlope(expr, dim, access.getSymbols());
    if (!slope || (*slope != 0 && stride.dynamic))
      return Far;
    distance += *slope * stride.factor;
  }
  return distance == 0 || access.getTileShape()[dim] == 1 ? Far
                                                          : std::abs(distance);
}

/// How far along `dim` the innermost index goes before a remainder wraps.
static int64_t getPeriod(AccessOpInterface access, unsigned dim) {
  int64_t period = access.getTileShape()[dim];
  if (access.getIndices().getNumResults() == 0)
    return period;
  for (auto [atom, slope] :
       ncd::getSummands(access.getIndices().getResults().back()).products)
    if (atom.getKind() == AffineExprKind::Mod && atom.isFunctionOfDim(dim))
      if (auto by = dyn_cast<AffineConstantExpr>(
              cast<AffineBinaryOpExpr>(atom).getRHS()))
        period = std::min(period, by.getValue());
  return period;
}

unsigned ncd::tile::getMinorDim(AccessOpInterface access) {
  ArrayRef<int64_t> shape = access.getTileShape();
  if (shape.size() == 1)
    return 0;
  // Both dimensions of a sliding window are contiguous, but its taps are few.
  if (isContiguous(access, 0) && isContiguous(access, 1) &&
      shape[0] % WarpSize == 0)
    return getPeriod(access, 0) > getPeriod(access, 1) &&
                   getVectorWidth(access, 1) == 1
               ? 0
               : 1;
  return getDistance(access, 0) < getDistance(access, 1) ? 0 : 1;
}

bool ncd::tile::isContiguous(AccessOpInterface access, unsigned dim) {
  return getDistance(access, dim) == 1;
}

/// A number that divides `value`, which may count in steps from a constant.
static int64_t getDivisor(Value value) {
  if (auto apply = value.getDefiningOp<affine::AffineApplyOp>())
    return apply.getMap().getResult(0).getLargestKnownDivisor();
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  if (!loop || value != loop.getInductionVar())
    return 1;
  return std::gcd(getConstantIntValue(loop.getLowerBound()).value_or(1),
                  getConstantIntValue(loop.getStep()).value_or(1));
}

static std::optional<Ramp> divideRamp(Ramp ramp, int64_t by, bool remainder,
                                      int64_t width) {
  int64_t common = std::gcd(ramp.divisor, by);
  // A run must not straddle a multiple of the denominator.
  if (ramp.slope < 0 || ramp.slope * (width - 1) >= common)
    return std::nullopt;
  if (remainder)
    return Ramp{ramp.slope, common};
  return Ramp{0, common == by ? ramp.divisor / by : 1};
}

static std::optional<Ramp> getRamp(AffineExpr expr, unsigned dim, int64_t width,
                                   ValueRange symbols);

static std::optional<Ramp> getAtomRamp(AffineExpr atom, unsigned dim,
                                       int64_t width, ValueRange symbols) {
  if (isa<AffineDimExpr>(atom))
    return atom.isFunctionOfDim(dim) ? Ramp{1, width} : Ramp{0, 1};
  if (auto symbol = dyn_cast<AffineSymbolExpr>(atom)) {
    Value value = symbols[symbol.getPosition()];
    if (isConstantAlong(value, dim))
      return Ramp{0, getDivisor(value)};
    return std::nullopt;
  }
  auto binary = cast<AffineBinaryOpExpr>(atom);
  std::optional<Ramp> a = getRamp(binary.getLHS(), dim, width, symbols);
  std::optional<Ramp> b = getRamp(binary.getRHS(), dim, width, symbols);
  if (!a || !b)
    return std::nullopt;
  auto by = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (by && by.getValue() > 0 && atom.getKind() != AffineExprKind::CeilDiv)
    return divideRamp(*a, by.getValue(), atom.getKind() == AffineExprKind::Mod,
                      width);
  if (a->slope != 0 || b->slope != 0)
    return std::nullopt;
  return Ramp{0, atom.getKind() == AffineExprKind::Mul
                     ? std::max(a->divisor, b->divisor)
                     : 1};
}

static std::optional<Ramp> getRamp(AffineExpr expr, unsigned dim, int64_t width,
                                   ValueRange symbols) {
  auto [products, constant] = ncd::getSummands(expr);
  Ramp sum{0, std::abs(constant)};
  for (auto [atom, coefficient] : products) {
    std::optional<Ramp> ramp = getAtomRamp(atom, dim, width, symbols);
    if (!ramp)
      return std::nullopt;
    sum.slope += coefficient * ramp->slope;
    sum.divisor = std::gcd(sum.divisor, coefficient * ramp->divisor);
  }
  return sum;
}

static bool allowsWidth(AccessOpInterface access, unsigned dim, int64_t width) {
  ValueRange symbols = access.getSymbols();
  Ramp offset{0, 0};
  for (auto [index, expr] : llvm::enumerate(getJoinedIndices(access))) {
    Stride stride = getStride(access.getArray().getType(), index);
    std::optional<Ramp> ramp = getRamp(expr, dim, width, symbols);
    if (!ramp || (ramp->slope != 0 && stride.dynamic))
      return false;
    offset.slope += ramp->slope * stride.factor;
    offset.divisor = std::gcd(offset.divisor,
                              ramp->divisor * getStrideDivisor(access, index));
  }
  auto rises = [&](std::optional<Ramp> ramp) {
    return ramp && ramp->slope == 1 && ramp->divisor % width == 0;
  };
  auto isUniform = [&](AffineExpr guard) {
    std::optional<Ramp> ramp = getRamp(guard, dim, width, symbols);
    return (ramp && ramp->slope == 0) || rises(ramp) ||
           rises(getRamp(-guard - 1, dim, width, symbols));
  };
  return access.getTileShape()[dim] % width == 0 && rises(offset) &&
         llvm::all_of(getGuards(access), isUniform);
}

int64_t ncd::tile::getVectorWidth(AccessOpInterface access, unsigned dim) {
  int64_t width =
      16 / getByteWidth(access.getArray().getType().getElementType());
  while (width > 1 && !allowsWidth(access, dim, width))
    width /= 2;
  return width;
}
