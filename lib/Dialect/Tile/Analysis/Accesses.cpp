//===- Accesses.cpp - How wide a global access can be ---------------------===//

#include "ncd/Dialect/Tile/Analysis/Covers.h"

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

/// Whether the runs start at multiples of their width and go in steps of
/// `step`, and each is wholly inside or outside the guards.
static bool areAligned(AccessOpInterface access, const Runs &runs,
                       int64_t step) {
  ValueRange symbols = access.getSymbols();
  auto follow = [&](AffineExpr expr) {
    return getRamp(expr, runs.dim, runs.width, symbols);
  };
  Ramp offset{0, 0};
  for (auto [index, expr] : llvm::enumerate(runs.indices)) {
    Stride stride = getStride(access.getArray().getType(), index);
    std::optional<Ramp> ramp = follow(expr);
    if (!ramp || (ramp->slope != 0 && stride.dynamic))
      return false;
    offset.slope += ramp->slope * stride.factor;
    offset.divisor = std::gcd(offset.divisor,
                              ramp->divisor * getStrideDivisor(access, index));
  }
  auto rises = [&](std::optional<Ramp> ramp, int64_t slope) {
    return ramp && ramp->slope == slope && ramp->divisor % runs.width == 0;
  };
  auto isUniform = [&](AffineExpr guard) {
    std::optional<Ramp> ramp = follow(guard);
    return (ramp && ramp->slope == 0) || rises(ramp, 1) ||
           rises(follow(-guard - 1), 1);
  };
  return access.getTileShape()[runs.dim] % runs.width == 0 &&
         rises(offset, step) && llvm::all_of(runs.guards, isUniform);
}

int64_t ncd::tile::getVectorWidth(AccessOpInterface access, unsigned dim) {
  Runs runs{dim,
            16 / getByteWidth(access.getArray().getType().getElementType()),
            getJoinedIndices(access), llvm::to_vector(getGuards(access))};
  while (runs.width > 1 && !areAligned(access, runs, 1))
    runs.width /= 2;
  return runs.width;
}

//===----------------------------------------------------------------------===//
// Covers
//===----------------------------------------------------------------------===//

static bool hasNeighbour(LoadOp load) {
  ArrayRef<AffineExpr> own = load.getIndices().getResults();
  auto isNeighbour = [&](LoadOp other) {
    if (other.getArray() != load.getArray() ||
        other.getType() != load.getType() ||
        !llvm::equal(other.getSymbols(), load.getSymbols()))
      return false;
    ArrayRef<AffineExpr> others = other.getIndices().getResults();
    return own.drop_back() == others.drop_back() &&
           ncd::areNeighbours(
               0,
               ncd::getNumber(ncd::normalize(own.back() - others.back()))
                   .value_or(0),
               getByteWidth(load.getType().getElementType()));
  };
  return !own.empty() &&
         llvm::any_of(load->getBlock()->getOps<LoadOp>(), isNeighbour);
}

std::optional<Cover> ncd::tile::findCover(LoadOp load) {
  if (!hasNeighbour(load))
    return std::nullopt;
  int64_t row = load.getArray().getType().getShape().back();
  int64_t bytes = getByteWidth(load.getType().getElementType());
  Runs runs{getMinorDim(load), 0,
            llvm::to_vector(load.getIndices().getResults())};
  AffineExpr index = runs.indices.back();
  Cover cover{ncd::getSummands(index).constant,
              getSlope(index, runs.dim, load.getSymbols()).value_or(0)};
  if (ShapedType::isDynamic(row) || cover.step < 1 ||
      cover.step > ncd::MaxCoveredStep)
    return std::nullopt;
  AffineExpr base = runs.indices.back() = ncd::normalize(index - cover.shift);
  // The ends of the row cut through runs, but through no span.
  auto isStart = [&](AffineExpr guard) {
    return ncd::normalize(guard - index) == 0;
  };
  auto isEnd = [&](AffineExpr guard) {
    return ncd::normalize(guard + index + 1) == row;
  };
  for (AffineExpr guard : getGuards(load))
    if (!isStart(guard) && !isEnd(guard))
      runs.guards.push_back(guard);
  int64_t shortest = ncd::getShortestCoveredRun(bytes);
  runs.width = std::gcd(std::gcd(row, 16 / bytes),
                        getLayout(load.getType())[runs.dim].getThreadRun());
  while (runs.width >= shortest && !areAligned(load, runs, cover.step))
    runs.width /= 2;
  if (runs.width < shortest)
    return std::nullopt;

  // Neighbours must come to the same guards for a span, to see that they share
  // it. So those that always hold are left out.
  Interval starts = getInterval(base, load.getTileShape(), load.getSymbols());
  int64_t reach = cover.step * (runs.width - 1);
  for (ncd::CoverSpan span :
       ncd::coverRun(cover.shift, cover.step, runs.width, bytes)) {
    SetVector<AffineExpr> guards;
    for (AffineExpr guard : getGuards(load))
      if (!isStart(guard) && !isEnd(guard))
        guards.insert(ncd::normalize(guard));
      else if (isStart(guard) ? starts.low < -span.start
                              : starts.high >= row - span.start + reach)
        guards.insert(ncd::normalize(guard + (span.start - cover.shift) *
                                                 (isStart(guard) ? 1 : -1)));
    Runs &own = cover.spans.emplace_back(span, runs).second;
    own.indices.back() = base + span.start;
    own.guards.assign(guards.begin(), guards.end());
  }
  return cover;
}
