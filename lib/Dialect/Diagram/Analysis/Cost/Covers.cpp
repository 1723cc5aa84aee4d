//===- Covers.cpp - Transfers that share wide accesses --------------------===//

#include "Covers.h"

#include "ncd/Mapping/Covers.h"
#include "ncd/Support/IndexAlgebra.h"

#include <numeric>
#include <set>

using namespace mlir;

namespace ncd::diagram {

using Transfer = KernelModel::Transfer;

static int64_t getShift(const Transfer &transfer) {
  return getSummands(IndexedOp(transfer.op).getMap().getResults().back())
      .constant;
}

static bool differOnlyInShift(const Transfer &a, const Transfer &b) {
  IndexedOp one = a.op, other = b.op;
  ArrayRef<AffineExpr> own = one.getMap().getResults(),
                       others = other.getMap().getResults();
  return a.array == b.array && a.scope == b.scope && !b.back &&
         one.getPartType() == other.getPartType() &&
         llvm::equal(one.getIndices(), other.getIndices()) &&
         own.drop_back() == others.drop_back() &&
         getNumber(normalize(own.back() - others.back()));
}

namespace {

/// The last index of a transfer, less its shift, along the tile's last axis.
class Row {
public:
  Row(const KernelModel &model, const Transfer &transfer);

  /// Whether runs start at multiples of their length, and go in even steps.
  bool hasAlignedRuns(int64_t run, int64_t step) const {
    for (size_t at = 0; at < indices.size(); ++at)
      if (int64_t first = indices[at / run * run];
          first % run != 0 || indices[at] != first + step * int64_t(at % run))
        return false;
    return !indices.empty() && length % run == 0 && size % run == 0;
  }
  /// The runs for which the element at `offset` from the start is in bounds.
  double countInBounds(int64_t run, int64_t offset) const {
    double count = 0;
    for (size_t at = 0; at < indices.size(); at += run)
      count += uint64_t(indices[at] + offset) < uint64_t(size);
    return count;
  }

private:
  SmallVector<int64_t> indices;
  int64_t length, size;
};

} // namespace

Row::Row(const KernelModel &model, const Transfer &transfer) {
  constexpr int64_t sample = 1 << 14;
  IndexedOp op = transfer.op;
  const KernelModel::Dim &along =
      model.dims[model.variables[transfer.variable].dims.back()];
  AffineExpr index = op.getMap().getResults().back() - getShift(transfer);
  length = along.size;
  size = op.getWholeType().getAxes().back().size;
  if (along.dynamic || ShapedType::isDynamic(size))
    return;
  SmallVector<int64_t> at(op.getMap().getNumDims()),
      symbols(op.getMap().getNumSymbols(), 1);
  for (int64_t &position = at[op.getPartType().find(along.axis).value()];
       position < std::min(length, sample); ++position)
    indices.push_back(evaluate(index, at, symbols));
}

/// What is left of a transfer's cover once those at `earlier` shifts are
/// loaded.
static Transfer::Cover countCover(const Row &row, int64_t shift,
                                  ArrayRef<int64_t> earlier, int64_t step,
                                  int64_t run, int64_t bytes) {
  if (run < getShortestCoveredRun(bytes))
    return {1, double(run)};
  std::set<CoverSpan> loaded;
  for (int64_t other : earlier)
    for (CoverSpan span : coverRun(other, step, run, bytes))
      loaded.insert(span);
  Transfer::Cover cover{0, 0};
  for (CoverSpan span : coverRun(shift, step, run, bytes))
    if (!loaded.contains(span)) {
      ++cover.accesses;
      cover.elements +=
          double(span.length) * row.countInBounds(run, span.start);
    }
  cover.elements /= std::max(row.countInBounds(1, shift), 1.0);
  return cover;
}

void findCovers(KernelModel &model) {
  for (Transfer &transfer : model.transfers) {
    const KernelModel::Variable &tile = model.variables[transfer.variable];
    if (transfer.back || tile.level != Level::Registers || tile.dims.empty() ||
        transfer.strides.back() < 1 ||
        transfer.strides.back() > MaxCoveredStep || !model.products.empty())
      continue;
    SmallVector<int64_t> earlier;
    bool shares = false;
    for (const Transfer &other : model.transfers)
      if (&other != &transfer && differOnlyInShift(transfer, other)) {
        shares |= areNeighbours(getShift(transfer), getShift(other),
                                tile.elementBytes);
        if (!other.covers.empty())
          earlier.push_back(getShift(other));
      }
    if (!shares)
      continue;
    Row row(model, transfer);
    int64_t step = transfer.strides.back();
    for (int64_t run = 1;
         run * tile.elementBytes <= 16 && row.hasAlignedRuns(run, step);
         run *= 2)
      transfer.covers.push_back(countCover(row, getShift(transfer), earlier,
                                           step, run, tile.elementBytes));
  }
}

int64_t getCoveredRun(const KernelModel &model, const Transfer &transfer,
                      const Binding &binding) {
  if (transfer.covers.empty())
    return 0;
  const KernelModel::Dims &dims = model.variables[transfer.variable].dims;
  int64_t run = std::gcd(int64_t(1) << (transfer.covers.size() - 1),
                         model.getTile(dims.back(), binding));
  // Tiles of one shape share a layout, in which no run is over 16 bytes.
  for (const Transfer &other : model.transfers)
    if (const KernelModel::Variable &tile = model.variables[other.variable];
        tile.dims == dims)
      run = std::min(run, 16 / tile.elementBytes);
  return run;
}

bool followsNeighbour(const KernelModel &model, const Transfer &transfer) {
  return !transfer.covers.empty() &&
         llvm::any_of(ArrayRef(model.transfers.data(), &transfer),
                      [&](const Transfer &other) {
                        return other.array == transfer.array &&
                               other.scope == transfer.scope &&
                               !other.covers.empty();
                      });
}

} // namespace ncd::diagram
