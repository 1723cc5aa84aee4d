//===- Calls.cpp - Clusters in the order of the calls that they came from -===//

#include "Clusters.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd::svg {

/// The same, without the calls below the first `depth`.
static Origin cut(Origin origin, size_t depth) {
  origin.calls.truncate(std::min(depth, origin.calls.size()));
  return origin;
}

Origin Clusters::getOrigin(Value value) const {
  if (makers.contains(value))
    return list[makers.at(value)].origin;
  Origin origin;
  origin.reversed = isMath && Origin(value.getLoc()).reversed;
  return origin;
}

void Clusters::addShares(const Cluster &output, Value sum,
                         const std::string &name) {
  Operation *op = resolve(sum).getDefiningOp();
  auto isWhole = [&](Value term) {
    return arrayTypeOf(term).getRank() == arrayTypeOf(sum).getRank() &&
           resolve(term).hasOneUse();
  };
  if (onlyAdds(op) && llvm::all_of(op->getOperands(), isWhole)) {
    for (Value term : op->getOperands())
      addShares(output, term, name);
    return;
  }
  auto scatter = dyn_cast_if_present<ScatterOp>(op);
  if (scatter && isLiteral(scatter.getBase()) && !spellSlice(scatter).empty() &&
      scatter.getMap().getNumDims() < scatter.getMap().getNumResults() &&
      llvm::all_of(scatter.getMap().getResults(),
                   llvm::IsaPred<AffineDimExpr, AffineConstantExpr>))
    return addShares(output, op->getOperand(0), name + spellSlice(scatter));
  list.push_back(output);
  list.back().inputs = {resolve(sum)};
  list.back().name = name;
}

/// A weight is a name where it is used, so each use's share of its gradient
/// ends at a name too.
void Clusters::splitGradients() {
  for (size_t index : llvm::seq(list.size())) {
    Value argument = list[index].gradientOf;
    if (!argument || !getUsers(argument).empty())
      continue;
    Cluster output = std::exchange(list[index], {Cluster::Erased});
    addShares(output, output.inputs[0], output.name);
  }
  dropUnused();
  link();
}

void Clusters::findOrigins() {
  for (Cluster &cluster : list) {
    if (cluster.kind == Cluster::Erased)
      continue;
    Origin &origin = cluster.origin = Origin(cluster.ops[0]->getLoc());
    if (circuits.options.frameCalls)
      origin = cut(origin, 1);
    origin.reversed |= bool(cluster.gradientOf);
    for (Value input : cluster.inputs) {
      Origin source = getOrigin(input);
      origin.reversed |= source.reversed;
      if (source.reversed && cluster.gradientOf &&
          getUsers(cluster.gradientOf).empty())
        origin = source;
    }
  }
}

/// Brings together the clusters of each call at this depth, as far as they do
/// not wait for others.
void Clusters::gather(MutableArrayRef<unsigned> order, size_t depth) const {
  std::vector<std::pair<Origin, std::vector<unsigned>>> groups;
  DenseMap<unsigned, size_t> groupOf;
  for (unsigned index : order) {
    const Cluster &cluster = list[index];
    Origin origin = cut(cluster.origin, depth + 1);
    size_t group = 0;
    for (Value input : cluster.inputs)
      if (makers.contains(input))
        group = std::max(group, groupOf.lookup(makers.at(input)));
    if (origin.calls.size() <= depth && !cluster.gradientOf)
      group = groups.size();
    while (group < groups.size() && groups[group].first != origin)
      ++group;
    if (group == groups.size())
      groups.push_back({origin, {}});
    groups[groupOf[index] = group].second.push_back(index);
  }
  unsigned *next = order.begin();
  for (auto &[origin, members] : groups) {
    if (origin.calls.size() > depth)
      gather(members, depth + 1);
    next = llvm::copy(members, next);
  }
}

/// Gives each run of one origin a segment, so that no glyph spans two calls.
void Clusters::followCalls() {
  splitGradients();
  findOrigins();
  auto order = llvm::filter_to_vector(
      llvm::seq<unsigned>(list.size()),
      [&](unsigned index) { return list[index].kind != Cluster::Erased; });
  gather(order, 0);
  std::vector<Cluster> gathered;
  Origin last;
  for (unsigned index : order) {
    Cluster &cluster = gathered.emplace_back(std::move(list[index]));
    bool fresh = std::exchange(last, cluster.origin) != cluster.origin;
    cluster.segment = segment += fresh;
    if (fresh && circuits.options.frameCalls && !last.calls.empty()) {
      StringRef name = last.calls[0].callee;
      frames.emplace_back(Frame{segment, segment, 0,
                                spellCall(name, last.reversed), name.str()},
                          StreamOp());
    }
  }
  list = std::move(gathered);
  link();
}

} // namespace ncd::svg
