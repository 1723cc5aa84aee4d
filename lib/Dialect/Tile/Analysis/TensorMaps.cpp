//===- TensorMaps.cpp - An access as TMA sees it --------------------------===//

#include "ncd/Dialect/Tile/Analysis/Indexing.h"

#include "ncd/Mapping/TensorMaps.h"
#include "ncd/Support/Odometer.h"

using namespace mlir;
using namespace ncd;
using namespace ncd::tile;

using Axes = SmallVector<TensorMapAxis>;

static bool isKnownToHost(AffineExpr expr, AccessOpInterface access) {
  auto kernel = access->getParentOfType<KernelOp>();
  bool known = expr.isSymbolicOrConstant();
  for (auto [position, symbol] : llvm::enumerate(access.getSymbols()))
    if (expr.isFunctionOfSymbol(position))
      known &= !kernel.getRegion().isAncestor(symbol.getParentRegion());
  return known;
}

/// Makes an edge of the tensor map do the work of `guard`.
static LogicalResult absorbGuard(AffineExpr guard, AccessOpInterface access,
                                 MutableArrayRef<TensorMapAxis> axes) {
  if (isKnownToHost(guard, access))
    return failure();
  for (TensorMapAxis &axis : axes) {
    if (axis.tap)
      continue;
    bool bounds = normalize(guard - axis.start) == 0;
    // The guard may count positions in the array, or steps.
    for (int64_t scale : {int64_t(1), axis.step})
      if (AffineExpr bound = normalize(guard * scale + axis.start + 1);
          !bounds && isKnownToHost(bound, access)) {
        std::optional<int64_t> excess =
            axis.bound ? getNumber(normalize(bound - axis.bound)) : -1;
        if (excess && *excess < 0)
          axis.bound = bound;
        bounds = excess.has_value();
      }
    axis.guarded |= bounds;
    if (bounds)
      return success();
  }
  return failure();
}

/// One axis for a run of the array's dimensions, of which only the first may be
/// dynamic.
static FailureOr<TensorMapAxis> joinDims(AccessOpInterface access,
                                         unsigned first, unsigned end) {
  TensorMapAxis axis{first, end, getAffineConstantExpr(0, access.getContext())};
  for (unsigned dim = first; dim < end; ++dim) {
    int64_t size =
        dim > first ? access.getArray().getType().getDimSize(dim) : 1;
    if (ShapedType::isDynamic(size))
      return failure();
    axis.start = axis.start * size + access.getIndices().getResult(dim);
  }
  return axis;
}

//===----------------------------------------------------------------------===//
// Boxes
//===----------------------------------------------------------------------===//

/// One axis for each dimension of the array, or for those that the tile runs
/// through as one, if each is a start plus at most one coordinate, and the
/// coordinates come in order.
static FailureOr<Axes> splitIndices(AccessOpInterface access, bool loads) {
  auto indices = llvm::to_vector(access.getIndices().getResults());
  auto firsts = llvm::to_vector(llvm::seq<unsigned>(indices.size()));
  unsigned next = 0, rank = access.getTileShape().size();
  for (unsigned along = 0; along < rank; ++along)
    if (auto joined =
            joinDigits(indices, access.getArray().getType().getShape(), along))
      firsts[joined->second] = joined->first;
  Axes axes;
  for (auto [dim, index] : llvm::enumerate(indices)) {
    while (!axes.empty() && axes.back().firstDim >= firsts[dim])
      axes.pop_back();
    TensorMapAxis &axis = axes.emplace_back(
        TensorMapAxis{firsts[dim], unsigned(dim + 1), normalize(index)});
    for (auto [atom, step] : getSummands(index).products) {
      if (atom.isSymbolicOrConstant())
        continue;
      if (axis.tileDim || atom != getAffineDimExpr(next, atom.getContext()) ||
          step < 1 || step > (loads && next + 1 < rank ? MaxBoxStep : 1))
        return failure();
      axis.tileDim = next++;
      axis.step = step;
    }
  }
  if (next != rank)
    return failure();
  return axes;
}

/// Joins the dimensions that only select a slice, to stay within TMA's rank.
static Axes mergeAxes(ArrayRef<TensorMapAxis> axes, MemRefType array) {
  auto selects = [](const TensorMapAxis &axis) {
    return !axis.tileDim && !axis.guarded;
  };
  Axes merged;
  for (const TensorMapAxis &axis : axes) {
    int64_t size = array.getDimSize(axis.firstDim);
    if (size == 1 && selects(axis))
      continue;
    if (merged.empty() || !selects(axis) || !selects(merged.back()) ||
        ShapedType::isDynamic(size) || merged.back().endDim != axis.firstDim) {
      merged.push_back(axis);
      continue;
    }
    merged.back().start = merged.back().start * size + axis.start;
    merged.back().endDim = axis.endDim;
  }
  return merged;
}

static FailureOr<Axes> matchBoxes(AccessOpInterface access, bool loads) {
  FailureOr<Axes> axes = splitIndices(access, loads);
  if (failed(axes))
    return failure();
  for (AffineExpr guard : getGuards(access))
    if (failed(absorbGuard(guard, access, *axes)))
      return failure();
  return mergeAxes(*axes, access.getArray().getType());
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

static constexpr StringLiteral RangesAttrName = "ncd.ranges";

void ncd::tile::keepSymbolRanges(CopyOp copy) {
  SmallVector<int64_t> ends;
  for (Value symbol : copy.getSymbols())
    ends.append({getInterval(symbol).low, getInterval(symbol).high});
  copy->setAttr(RangesAttrName,
                DenseI64ArrayAttr::get(copy.getContext(), ends));
}

/// The range of an expression, if it is small enough to compute with.
static FailureOr<Interval> getRange(AffineExpr expr, AccessOpInterface access) {
  auto ends = access->getAttrOfType<DenseI64ArrayAttr>(RangesAttrName);
  Interval range =
      !ends || ends.size() != 2 * std::ssize(access.getSymbols())
          ? getInterval(expr, access.getTileShape(), access.getSymbols())
          : computeInterval(expr, [&](AffineExpr leaf) -> Interval {
              if (auto dim = dyn_cast<AffineDimExpr>(leaf))
                return {0, access.getTileShape()[dim.getPosition()] - 1};
              size_t at = 2 * cast<AffineSymbolExpr>(leaf).getPosition();
              return {ends[at], ends[at + 1]};
            });
  if (!range.isNarrow())
    return failure();
  return range;
}

namespace {
/// Finds the im2col map of a tile whose rows are the places of a window. Its
/// axes are the images, those along which the window slides, and the channels.
class WindowMatcher {
public:
  WindowMatcher(AccessOpInterface access, const Odometer &odometer)
      : access(access), array(access.getArray().getType()),
        guards(getGuards(access)), outermost(odometer.wheels.back()),
        inner(ArrayRef(odometer.wheels).drop_back()) {}

  FailureOr<Axes> run(bool countsImages);

private:
  LogicalResult addSlide(const Odometer::Wheel &wheel);
  LogicalResult addImages();
  LogicalResult addWithinImage();
  AffineExpr takeEnd(AffineExpr position);

  AccessOpInterface access;
  MemRefType array;
  /// Those that the map has yet to absorb.
  SmallVector<AffineExpr> guards;
  Odometer::Wheel outermost;
  ArrayRef<Odometer::Wheel> inner;
  /// The rows for each of the outermost wheel's digits.
  int64_t weight = 1;
  /// From the innermost.
  Axes axes;
};
} // namespace

LogicalResult WindowMatcher::addSlide(const Odometer::Wheel &wheel) {
  FailureOr<Interval> taps = getRange(wheel.rest, access);
  int64_t size = array.getDimSize(wheel.dim);
  if (failed(taps) || ShapedType::isDynamic(size) ||
      wheel.dim + 1 != axes.back().firstDim || wheel.scale > MaxBoxStep ||
      !wheel.rest.isSymbolicOrConstant() || wheel.digit.isFunctionOfDim(1))
    return failure();
  axes.push_back(
      {.firstDim = wheel.dim,
       .endDim = wheel.dim + 1,
       .start = wheel.digit * wheel.scale + taps->low,
       .step = wheel.scale,
       .tap = wheel.rest - taps->low,
       .lower = taps->low,
       .upper = taps->low + (wheel.extent - 1) * wheel.scale - (size - 1)});
  AffineExpr index = access.getIndices().getResult(wheel.dim);
  llvm::erase_if(guards, [&](AffineExpr guard) {
    return normalize(guard - index) == 0 ||
           normalize(guard + index + 1) == size;
  });
  return success();
}

/// Takes the guard of a ragged edge, and returns the outermost digit at which
/// that edge lies; or null.
AffineExpr WindowMatcher::takeEnd(AffineExpr position) {
  IndexAlgebra algebra(access.getContext());
  for (AffineExpr &guard : guards)
    if (AffineExpr end = algebra.divideExactly(
            guard + position + 1,
            getAffineConstantExpr(weight, access.getContext()));
        end && end.isSymbolicOrConstant()) {
      guards.erase(&guard);
      return end;
    }
  return {};
}

/// The outermost wheel counts whole images.
LogicalResult WindowMatcher::addImages() {
  AffineExpr index = access.getIndices().getResult(0);
  if (axes.back().firstDim != 1 || outermost.scale != 1 ||
      index.isFunctionOfDim(1) ||
      getRange(index, access).value_or(Interval()).low < 0)
    return failure();
  TensorMapAxis &axis = axes.emplace_back(TensorMapAxis{0, 1, index});
  axis.bound = takeEnd(outermost.position + outermost.rest * weight);
  return success(!axis.bound || isKnownToHost(axis.bound, access));
}

/// The outermost wheel slides too. Past its end TMA goes on to the next image,
/// so a tile may only be ragged if there is none.
LogicalResult WindowMatcher::addWithinImage() {
  FailureOr<TensorMapAxis> image = joinDims(access, 0, outermost.dim);
  if (failed(image) || !image->start.isSymbolicOrConstant())
    return failure();
  Odometer::Wheel wheel = outermost;
  AffineExpr index = access.getIndices().getResult(wheel.dim);
  AffineExpr end = takeEnd(wheel.position);
  // The position of a tile's first row may have passed into the rest. What is
  // left at the edge is the tap alone.
  AffineExpr last =
      end ? normalize((end - 1) * wheel.scale + wheel.rest) : index;
  FailureOr<Interval> ends = getRange(last, access);
  if (failed(ends))
    return failure();
  AffineExpr tap = end ? last - ends->low : (last - ends->low) % wheel.scale;
  AffineExpr base = normalize(index - tap);
  FailureOr<Interval> bases = end ? getRange(base, access) : ends;
  if (failed(bases))
    return failure();
  wheel.rest = normalize(tap + bases->low);
  wheel.digit = normalize((base - bases->low).floorDiv(wheel.scale));
  wheel.extent =
      ((end ? ends->low : ends->high) - bases->low) / wheel.scale + 1;
  if (end) {
    if (wheel.extent < 1 ||
        llvm::any_of(
            array.getShape().take_front(wheel.dim),
            [](int64_t size) { return size != 1; }) ||
        image->start != 0)
      return failure();
    image->start = wheel.digit.floorDiv(wheel.extent);
    wheel.digit = wheel.digit % wheel.extent;
  }
  if (failed(addSlide(wheel)))
    return failure();
  axes.push_back(*image);
  return success();
}

FailureOr<Axes> WindowMatcher::run(bool countsImages) {
  FailureOr<TensorMapAxis> channels =
      joinDims(access, inner.front().dim + 1, array.getRank());
  AffineExpr column = getAffineDimExpr(1, access.getContext());
  if (failed(channels) ||
      !normalize(channels->start - column).isSymbolicOrConstant())
    return failure();
  channels->tileDim = 1;
  axes.push_back(*channels);
  for (const Odometer::Wheel &wheel : inner) {
    if (failed(addSlide(wheel)))
      return failure();
    weight *= wheel.extent;
  }
  if (failed(countsImages ? addImages() : addWithinImage()))
    return failure();
  axes.back().tileDim = 0;

  int64_t offsets = countWindowOffsets(axes.size() - 2);
  Interval corners{-offsets / 2, offsets / 2 - 1};
  for (const TensorMapAxis &axis : ArrayRef(axes).drop_front().drop_back())
    if (!Interval{axis.lower, axis.lower}.isWithin(corners) ||
        !Interval{axis.upper, axis.upper}.isWithin(corners) ||
        getRange(axis.tap, access).value_or(Interval()).high >= offsets)
      return failure();
  for (AffineExpr guard : guards)
    if (failed(absorbGuard(guard, access, axes)))
      return failure();
  return llvm::to_vector(llvm::reverse(axes));
}

static FailureOr<Axes> matchWindows(AccessOpInterface access) {
  std::optional<Odometer> odometer =
      Odometer::match(access.getIndices().getResults(), 0);
  if (access.getTileShape().size() != 2 || !odometer ||
      odometer->wheels.size() < 2)
    return failure();
  FailureOr<Axes> axes =
      WindowMatcher(access, *odometer).run(/*countsImages=*/true);
  return succeeded(axes)
             ? axes
             : WindowMatcher(access, *odometer).run(/*countsImages=*/false);
}

//===----------------------------------------------------------------------===//
// Maps
//===----------------------------------------------------------------------===//

/// The largest box, up to `most`, that cuts `size` into a multiple of `shares`
/// pieces, each a multiple of `grain` unless there is only one.
static std::optional<int64_t> cutIntoBoxes(int64_t size, int64_t shares,
                                           int64_t grain, int64_t most) {
  if (size <= most && shares == 1)
    return size;
  for (int64_t box = most / grain * grain; box > 0; box -= grain)
    if (size % (box * shares) == 0)
      return box;
  return std::nullopt;
}

static bool hasLegalStrides(ArrayRef<TensorMapAxis> axes,
                            AccessOpInterface access) {
  MemRefType array = access.getArray().getType();
  int64_t bytes = getByteWidth(array.getElementType());
  auto isOne = [](int64_t size) { return size == 1; };
  for (const TensorMapAxis &axis : axes) {
    int64_t size = 1;
    for (unsigned dim = axis.firstDim; dim < axis.endDim; ++dim)
      size *= array.isDynamicDim(dim) ? 1 : array.getDimSize(dim);
    bool legal =
        &axis == &axes.back()
            ? axis.tileDim &&
                  llvm::all_of(array.getShape().drop_front(axis.endDim), isOne)
            : axis.endDim == 0 ||
                  getStrideDivisor(access, axis.endDim - 1) * bytes % 16 == 0;
    if (!legal || size > MaxTensorMapSize)
      return false;
  }
  return true;
}

std::optional<TensorMap> ncd::tile::matchTensorMap(AccessOpInterface access,
                                                   BufferType buffer,
                                                   int64_t shares) {
  int64_t bytes = getByteWidth(access.getArray().getType().getElementType());
  unsigned minor = buffer.getShape().size() - 1;
  if (llvm::any_of(access.getSymbols().getTypes(), isTile) ||
      getVectorWidth(access, minor) * bytes != 16)
    return std::nullopt;
  bool loads = isa<CopyOp>(*access);
  FailureOr<Axes> axes = matchBoxes(access, loads);
  if (failed(axes) && loads)
    axes = matchWindows(access);
  if (failed(axes) || std::ssize(*axes) > MaxMapRank ||
      !hasLegalStrides(*axes, access))
    return std::nullopt;

  // Each box starts a multiple of 128 bytes into the buffer.
  int64_t panel = buffer.getPanelBytes() / bytes, step = 1;
  for (const TensorMapAxis &axis : *axes)
    step *= axis.tap ? 1 : axis.step;
  std::optional<int64_t> rows =
      cutIntoBoxes(buffer.getRows(), shares, 8, MaxBoxSide / step);
  std::optional<int64_t> columns =
      cutIntoBoxes(panel, 1, 128 / bytes, MaxBoxSide);
  if (!rows || !columns || (*columns != panel && buffer.getRows() != 1))
    return std::nullopt;
  return TensorMap{*axes, *rows, *columns};
}

std::optional<TensorMap> ncd::tile::matchTensorMap(AccessOpInterface copy) {
  auto kernel = copy->getParentOfType<KernelOp>();
  auto buffer = cast<BufferType>(copy->getOperand(0).getType());
  if (auto in = dyn_cast<CopyOp>(*copy))
    return matchTensorMap(copy, buffer,
                          in.getMulticast() ? kernel.cluster() : 1);
  LayoutAttr layout = cast<CopyOutOp>(*copy).getLayoutAttr();
  if (!layout)
    return matchTensorMap(copy, buffer);
  int64_t run = layout.getValue().getOwnRows(kernel.warps());
  if (run == 0 || layout.getValue()[0].getExtent() != buffer.getRows())
    return std::nullopt;
  return matchTensorMap(copy, buffer, buffer.getRows() / run);
}
