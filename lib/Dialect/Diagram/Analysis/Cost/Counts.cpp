//===- Counts.cpp - How often a kernel's parts run ------------------------===//
//
// Only the axes on which a bound or a condition depends are walked piece by
// piece. All the others contribute a factor.
//
//===----------------------------------------------------------------------===//

#include "ncd/Dialect/Diagram/Analysis/Cost/Counts.h"

#include "Positions.h"
#include "Totals.h"
#include "ncd/Dialect/Diagram/Analysis/Cost/Examples.h"

#include <numeric>

using namespace mlir;

namespace ncd::diagram {

using Scope = KernelModel::Scope;
constexpr unsigned none = KernelModel::none;

struct Counter::Walk {
  Counter &counter;
  const KernelModel &model;
  const Binding &binding;
  Counts counts;
  /// The pieces of each dim that the current visit stands for.
  std::vector<Range> ranges;
  std::vector<bool> stepped;
  /// The share of its widest bounds that each stream typically covers.
  std::vector<double> covered;
  /// For a stream whose bounds come from examples, the dims that they vary
  /// along.
  std::map<unsigned, KernelModel::Dims> exemplified;

  /// A subloop's parts are not told apart.
  Interval getPositions(unsigned dim) const {
    if (model.dims[dim].outer != none)
      return getPositions(model.dims[dim].outer);
    int64_t tile = model.getTile(dim, binding);
    return {ranges[dim].first * tile,
            std::min(ranges[dim].second * tile, model.dims[dim].size) - 1};
  }

  double countPieces(unsigned dim) const {
    unsigned outer = model.dims[dim].outer;
    return outer == none
               ? double(ranges[dim].second - ranges[dim].first)
               : countPieces(outer) * double(model.getPieces(dim, binding));
  }

  void findExamples();
  Range evaluateControl(unsigned scope);
  void enter(unsigned scope, double weight, int64_t effort);
  void step(unsigned scope, unsigned next, double weight, int64_t effort);
  void record(unsigned scope, double weight);
};

void Counter::Walk::findExamples() {
  for (auto [index, scope] : llvm::enumerate(model.scopes)) {
    auto stream = dyn_cast<StreamOp>(scope.op);
    if (!stream || !stream.getLower())
      continue;
    for (Value bound : {stream.getLower(), stream.getUpper()}) {
      std::optional<SmallVector<StringAttr>> axes = findExampleAxes(bound);
      if (!axes)
        continue;
      KernelModel::Dims &dims = exemplified[index];
      for (unsigned dim : model.getEnclosingDims(scope.parent))
        if (llvm::is_contained(*axes, model.dims[dim].axis)) {
          dims.push_back(dim);
          stepped[dim] = true;
        }
    }
  }
}

/// A stream's widest bounds, or the values that a condition can take.
Counter::Range Counter::Walk::evaluateControl(unsigned scope) {
  std::vector<int64_t> key{scope};
  KernelModel::Dims controls = model.scopes[scope].controls;
  if (exemplified.contains(scope))
    llvm::append_range(controls, exemplified.at(scope));
  for (unsigned dim : controls) {
    auto [first, last] = getPositions(dim);
    key.insert(key.end(), {first, last});
  }
  auto [entry, added] = counter.controls.try_emplace(key);
  if (!added)
    return entry->second;
  auto find = [&](Value value) {
    if (exemplified.contains(scope))
      return evaluateOnExamples(value, model.sizes, [&](StringAttr axis) {
        unsigned dim = model.findDim(scope, axis);
        if (dim == none)
          return Interval{0, 0};
        return model.dims[dim].scope == none
                   ? Interval{0, model.dims[dim].size - 1}
                   : getPositions(dim);
      });
    return getInterval(value, model.sizes, [&](StringAttr axis) {
      unsigned dim = model.findDim(scope, axis);
      return dim == none ? Interval{0, 0} : getPositions(dim);
    });
  };
  Operation *op = model.scopes[scope].op;
  if (auto stream = dyn_cast<StreamOp>(op))
    return entry->second = {find(stream.getLower()).low,
                            find(stream.getUpper()).high};
  auto [low, high] = find(cast<IfOp>(op).getCondition());
  return entry->second = {low, high};
}

void Counter::Walk::enter(unsigned index, double weight, int64_t effort) {
  const Scope &scope = model.scopes[index];
  if (scope.rare)
    return;
  for (unsigned dim : scope.dims)
    ranges[dim] = {0, model.getPieces(dim, binding)};
  if (auto stream = dyn_cast<StreamOp>(scope.op); stream && stream.getLower()) {
    unsigned dim = scope.dims.back();
    int64_t size = model.dims[dim].size, tile = model.getTile(dim, binding);
    auto [lower, upper] = evaluateControl(index);
    lower = std::clamp<int64_t>(lower, 0, size);
    upper = std::clamp<int64_t>(upper, 0, size);
    ranges[dim] = lower < upper ? Range(lower / tile, (upper + tile - 1) / tile)
                                : Range(0, 0);
  } else if (isa<IfOp>(scope.op) && scope.moves) {
    auto [least, most] = evaluateControl(index);
    if (least == most && (least != 0) != (scope.kind == Scope::Then))
      return;
  }
  double steps = 1;
  for (unsigned dim : scope.dims)
    steps *= double(ranges[dim].second - ranges[dim].first);
  if (steps == 0)
    return;
  // Which blocks take more steps than is typical is not known.
  std::optional<double> typical = getTypicalSteps(model, index, binding);
  if (std::optional<unsigned> segments = findSegments(model, index);
      segments && !exemplified.contains(index))
    typical = countPieces(scope.dims.back()) /
                  std::max(1.0, double(model.dims[*segments].size)) +
              1;
  if (typical)
    covered[index] = std::min(1.0, *typical / countPieces(scope.dims.back()));
  else
    counts.longest[index] = std::max(counts.longest[index], steps);
  if (typical && index == model.splittable && covered[index] < 0.5 &&
      covered[index] > 0 && !model.products.empty()) {
    counts.sharers = 1 / covered[index];
    counts.crowded = std::ceil(steps / 2);
  }
  step(index, 0, weight * covered[index], effort);
}

void Counter::Walk::step(unsigned scope, unsigned next, double weight,
                         int64_t effort) {
  const KernelModel::Dims &dims = model.scopes[scope].dims;
  while (next < dims.size() && !stepped[dims[next]])
    ++next;
  if (next == dims.size()) {
    record(scope, weight);
    for (unsigned inner = scope + 1; inner < model.scopes.size(); ++inner)
      if (model.scopes[inner].parent == scope)
        enter(inner, weight, effort);
    return;
  }
  Range &range = ranges[dims[next]];
  Range whole = range;
  int64_t pieces = whole.second - whole.first;
  int64_t samples = std::min(pieces, std::max<int64_t>(effort, 4));
  double stride = double(pieces) / double(samples);
  for (int64_t sample = 0; sample < samples; ++sample) {
    int64_t piece = whole.first + int64_t((double(sample) + 0.5) * stride);
    range = {piece, piece + 1};
    step(scope, next + 1, weight * stride, effort / samples);
  }
  range = whole;
}

void Counter::Walk::record(unsigned scope, double weight) {
  for (unsigned dim : model.getEnclosingDims(scope))
    weight *= double(ranges[dim].second - ranges[dim].first);
  // Between them, the parts of a split stream take each step once.
  for (unsigned outer = scope; outer != none;
       outer = model.scopes[outer].parent)
    if (auto stream = dyn_cast<StreamOp>(model.scopes[outer].op);
        stream && stream.getSplit())
      weight /= double(stream.getSplitAttr().getAxis().size);
  counts.visits[scope] += weight;
  for (size_t index = 0; index < model.transfers.size(); ++index) {
    const KernelModel::Transfer &transfer = model.transfers[index];
    if (transfer.scope != scope)
      continue;
    double elements = weight;
    for (unsigned dim : transfer.dims) {
      auto [first, last] = getPositions(dim);
      elements *= double(last + 1 - first) / countPieces(dim);
    }
    counts.elements[index] += elements;
  }
}

double Counter::getShare(size_t index, const Binding &binding) {
  const KernelModel::Transfer &transfer = model.transfers[index];
  const KernelModel::Variable &tile = model.variables[transfer.variable];
  int64_t width = transfer.alignment / tile.elementBytes;
  int64_t lanes =
      tile.dims.empty()
          ? 1
          : std::gcd<int64_t>(
                32,
                std::max<int64_t>(
                    model.getTile(tile, tile.dims.size() - 1, binding) / width,
                    1));
  auto [entry, added] = shares.try_emplace({index, lanes});
  if (added) {
    // Shares are kept, so even a quick count can afford more.
    int64_t positions = std::max<int64_t>(effort, 1024);
    Addresses addresses(model, transfer);
    entry->second = addresses.getShareInBounds(positions);
    // A matrix for tensor cores that skips shared memory is read in fragments:
    // four lanes to a row, with two elements each.
    bool fragments = tile.level == Level::Registers && tile.dims.size() == 2 &&
                     tile.elementBytes >= 4 && !model.products.empty() &&
                     tile.packing.empty();
    // The rest of a tile that lacks an axis comes from a broadcast.
    if (entry->second > 0 && llvm::all_of(tile.dims, [&](unsigned dim) {
          return llvm::is_contained(transfer.dims, dim);
        }))
      entry->second *= addresses.getShareDistinct(
          fragments ? 4 : lanes, fragments ? 2 : width, positions);
  }
  return entry->second;
}

/// A branch that only does scalar work is not worth a walk over every step. The
/// longer one of a pair is taken to run at the two ends of its stream.
static void discountRareBranches(const KernelModel &model, Counts &counts) {
  for (auto [scope, visits] : llvm::zip(model.scopes, counts.visits)) {
    unsigned stream = model.getStream(scope.parent);
    if (!isa<IfOp>(scope.op) || scope.moves || stream == none)
      continue;
    for (const Scope &other : model.scopes)
      if (other.op == scope.op &&
          other.end - other.begin < scope.end - scope.begin)
        visits =
            std::min(visits, 2 * counts.visits[model.scopes[stream].parent]);
  }
}

Counts Counter::count(const Binding &binding) {
  Walk walk{*this, model, binding};
  walk.counts.visits.resize(model.scopes.size());
  walk.counts.longest.resize(model.scopes.size());
  walk.counts.elements.resize(model.transfers.size());
  walk.ranges.resize(model.dims.size(), {0, 1});
  walk.stepped.resize(model.dims.size());
  walk.covered.resize(model.scopes.size(), 1);
  for (const Scope &scope : model.scopes)
    if (scope.kind == Scope::Stream || scope.moves)
      for (unsigned dim : scope.controls)
        walk.stepped[dim] = true;
  if (effort == Exact)
    walk.findExamples();
  walk.enter(0, 1, effort);
  for (auto [index, transfer] : llvm::enumerate(model.transfers)) {
    const KernelModel::Variable &tile = model.variables[transfer.variable];
    walk.counts.elements[index] *=
        getShare(index, binding) * (model.getElements(tile, binding) /
                                    model.getElements(tile.dims, binding));
    // All of the live positions are in the steps that are taken.
    if (std::optional<double> live = getLiveShare(model, transfer)) {
      for (unsigned scope = transfer.scope; scope != none && *live > 0;
           scope = model.scopes[scope].parent)
        *live = std::min(1.0, *live / walk.covered[scope]);
      walk.counts.elements[index] *= *live;
    }
  }
  discountRareBranches(model, walk.counts);
  for (auto [scope, longest] : llvm::zip(model.scopes, walk.counts.longest))
    if (auto stream = dyn_cast<StreamOp>(scope.op); stream && stream.getSplit())
      longest =
          std::ceil(longest / double(stream.getSplitAttr().getAxis().size));
  return std::move(walk.counts);
}

} // namespace ncd::diagram
