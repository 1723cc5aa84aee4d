//===- Layout.cpp - Which thread holds which element of a tile ------------===//

#include "ncd/Dialect/Tile/IR/Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace ncd::tile;

Axis::Axis(ArrayRef<Digit> list) {
  for (Digit digit : list) {
    if (digit.size == 1)
      continue;
    bool continues =
        !digits.empty() && digits.back().source == digit.source &&
        (digit.source == Source::Register ||
         digits.back().stride * digits.back().size == digit.stride);
    if (continues)
      digits.back().size *= digit.size;
    else
      digits.push_back(digit);
  }
}

int64_t Axis::getExtent() const {
  return count(Source::Register) * count(Source::Lane) * count(Source::Warp);
}

int64_t Axis::count(Source source) const {
  int64_t product = 1;
  for (Digit digit : digits)
    if (digit.source == source)
      product *= digit.size;
  return product;
}

int64_t Axis::getThreadRun() const {
  bool starts = !digits.empty() && digits[0].source == Source::Register;
  return starts ? digits[0].size : 1;
}

int64_t Axis::getWarpRun() const {
  int64_t run = getThreadRun();
  for (Digit digit : getDigits().drop_front(run > 1 ? 1 : 0)) {
    if (digit.source != Source::Lane)
      break;
    run *= digit.size;
  }
  return run;
}

int64_t Axis::getRegisterOffset(int64_t reg) const {
  int64_t offset = 0, weight = 1;
  for (Digit digit : digits) {
    if (digit.source == Source::Register) {
      offset += reg % digit.size * weight;
      reg /= digit.size;
    }
    weight *= digit.size;
  }
  return offset;
}

int64_t Axis::getThreadOffset(int64_t warp, int64_t lane) const {
  int64_t offset = 0, weight = 1;
  for (Digit digit : digits) {
    if (digit.source != Source::Register) {
      int64_t number = digit.source == Source::Lane ? lane : warp;
      offset += number / digit.stride % digit.size * weight;
    }
    weight *= digit.size;
  }
  return offset;
}

Axis Axis::without(Source source) const {
  SmallVector<Digit> kept(getDigits());
  erase_if(kept, [&](Digit digit) { return digit.source == source; });
  return Axis(kept);
}

Axis Axis::raise(Source source) const {
  SmallVector<Digit> sorted(without(source).getDigits());
  copy_if(digits, std::back_inserter(sorted),
          [&](Digit digit) { return digit.source == source; });
  return Axis(sorted);
}

/// The lanes to put along a row of `runs` runs: as many as divide it, if they
/// still fill memory sectors and the rest find rows; else enough to cover it.
static int64_t lanesAlongRow(int64_t runs, int64_t run, int64_t rows) {
  int64_t dividing = std::min(WarpSize, runs & -runs);
  if (dividing * run >= 16 && rows % (WarpSize / dividing) == 0)
    return dividing;
  int64_t covering = std::min<int64_t>(WarpSize, PowerOf2Ceil(runs));
  return std::max<int64_t>(covering, WarpSize / PowerOf2Ceil(rows));
}

Layout Layout::getBlocked(ArrayRef<int64_t> shape, int64_t warps,
                          unsigned minor, int64_t run) {
  int64_t rows = shape.size() == 2 ? shape[1 - minor] : 1;
  int64_t runs = divideCeilSigned(shape[minor], run);
  int64_t lanes = lanesAlongRow(runs, run, rows), laneRows = WarpSize / lanes;

  auto steps = [&](int64_t warpRows) {
    return std::pair(divideCeilSigned(rows, laneRows * warpRows),
                     divideCeilSigned(runs, lanes * (warps / warpRows)));
  };
  auto cost = [&](int64_t warpRows) {
    return steps(warpRows).first * steps(warpRows).second;
  };
  int64_t warpRows = 1;
  for (int64_t other = 2; other <= warps && shape.size() == 2; ++other)
    if (warps % other == 0 && cost(other) <= cost(warpRows))
      warpRows = other;

  Axis along({{Source::Register, run},
              {Source::Lane, lanes},
              {Source::Warp, warps / warpRows},
              {Source::Register, steps(warpRows).second}});
  if (shape.size() == 1)
    return Layout(along);
  Axis across({{Source::Lane, laneRows, lanes},
               {Source::Warp, warpRows, warps / warpRows},
               {Source::Register, steps(warpRows).first}});
  return minor == 1 ? Layout({across, along}) : Layout({along, across});
}

Layout Layout::getFragments(ArrayRef<int64_t> shape, WarpGrid grid) {
  // Warps that would get a ragged share of the columns get none instead.
  int64_t blocks = shape[1] / 8, busy = grid.columns;
  while (blocks % busy != 0)
    --busy;
  Axis rows({{Source::Lane, 8, 4},
             {Source::Register, 2},
             {Source::Warp, grid.team},
             {Source::Register, divideCeilSigned(shape[0], 16 * grid.rows)},
             {Source::Warp, grid.rows / grid.team, grid.team}});
  Axis columns({{Source::Register, 2},
                {Source::Lane, 4},
                {Source::Register, blocks / busy},
                {Source::Warp, grid.columns, grid.rows}});
  return Layout({rows, columns});
}

int64_t Layout::count(Source source) const {
  int64_t product = 1;
  for (const Axis &axis : axes)
    product *= axis.count(source);
  return product;
}

int64_t Layout::getRegisterStride(unsigned dim) const {
  return dim + 1 == getRank() ? 1 : axes.back().count(Source::Register);
}

SmallVector<int64_t, 2> Layout::splitRegister(int64_t index) const {
  SmallVector<int64_t, 2> numbers;
  for (auto [dim, axis] : enumerate(axes))
    numbers.push_back(index / getRegisterStride(dim) %
                      axis.count(Source::Register));
  return numbers;
}

SmallVector<int64_t, 2> Layout::getCoordinates(int64_t warp, int64_t lane,
                                               int64_t index) const {
  SmallVector<int64_t, 2> coordinates = splitRegister(index);
  for (auto [axis, coordinate] : zip(axes, coordinates))
    coordinate =
        axis.getRegisterOffset(coordinate) + axis.getThreadOffset(warp, lane);
  return coordinates;
}

Layout Layout::drop(unsigned dim) const {
  Layout result = *this;
  result.axes.erase(result.axes.begin() + dim);
  return result;
}

Layout Layout::replace(unsigned dim, const Axis &axis) const {
  Layout result = *this;
  result.axes[dim] = axis;
  return result;
}

Layout Layout::transpose() const { return Layout(to_vector(reverse(axes))); }

bool Layout::holdsFragments(unsigned minor) const {
  if (getRank() != 2)
    return false;
  ArrayRef<Digit> pairs = axes[minor].getDigits();
  ArrayRef<Digit> rows = axes[1 - minor].getDigits();
  return pairs.size() >= 2 && pairs[0] == Digit{Source::Register, 2} &&
         pairs[1] == Digit{Source::Lane, 4} && !rows.empty() &&
         rows[0] == Digit{Source::Lane, 8, 4};
}

int64_t Layout::getOwnRows(int64_t warps) const {
  if (getRank() != 2 || axes[0].count(Source::Warp) != warps)
    return 0;
  Axis run(axes[0].getDigits().take_while(
      [](Digit digit) { return digit.source != Source::Warp; }));
  bool whole = run.count(Source::Lane) == axes[0].count(Source::Lane);
  return whole && run.getExtent() % 8 == 0 ? run.getExtent() : 0;
}

bool Layout::fits(int64_t warps) const {
  for (auto [source, limit] :
       {std::pair(Source::Lane, WarpSize), std::pair(Source::Warp, warps)}) {
    SmallVector<Digit> used;
    for (const Axis &axis : axes)
      for (Digit digit : axis.getDigits())
        if (digit.source == source)
          used.push_back(digit);
    sort(used, [](Digit a, Digit b) { return a.stride < b.stride; });
    int64_t reached = 1;
    for (Digit digit : used) {
      if (digit.stride % reached != 0)
        return false;
      reached = digit.stride * digit.size;
    }
    if (limit % reached != 0)
      return false;
  }
  return true;
}

hash_code ncd::tile::hash_value(const Layout &layout) {
  hash_code hash = llvm::hash_value(layout.getRank());
  for (const Axis &axis : layout.getAxes())
    for (Digit digit : axis.getDigits())
      hash = hash_combine(hash, digit.source, digit.size, digit.stride);
  return hash;
}
