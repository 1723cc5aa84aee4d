//===- Merge.cpp - Fewer, larger glyphs -----------------------------------===//

#include "Clusters.h"

#include <set>

using namespace mlir;
using namespace ncd::diagram;

namespace ncd::svg {

static unsigned getRank(Value value) { return arrayTypeOf(value).getRank(); }

static ReduceOp getReduction(const Cluster &cluster) {
  return cluster.kind == Cluster::Single ? dyn_cast<ReduceOp>(cluster.ops[0])
                                         : ReduceOp();
}

template <typename... Ops>
static bool applies(const Cluster &cluster) {
  return cluster.kind == Cluster::Maps &&
         llvm::any_of(cluster.ops, holds<Ops...>);
}

ArrayRef<unsigned> Clusters::getUsers(Value value) const {
  auto found = users.find(value);
  return found == users.end() ? ArrayRef<unsigned>() : found->second;
}

void Clusters::link() {
  makers.clear();
  users.clear();
  for (auto [index, cluster] : llvm::enumerate(list)) {
    for (Value result : cluster.results)
      makers[result] = index;
    for (Value input : cluster.inputs)
      users[input].push_back(index);
  }
}

/// What became a name in a formula needs no glyph of its own.
void Clusters::dropUnused() {
  DenseSet<Value> used;
  for (Cluster &cluster : llvm::reverse(list)) {
    auto isUsed = [&](Value value) { return used.contains(value); };
    if (cluster.results.empty() || cluster.kind == Cluster::Leave ||
        llvm::any_of(cluster.results, isUsed))
      used.insert_range(cluster.inputs);
    else
      cluster = {Cluster::Erased};
  }
}

/// Whether no path leaves the members and comes back.
bool Clusters::isConvex(const Members &members) const {
  Members reached = members;
  for (size_t next = 0; next < reached.size(); ++next)
    for (Value result : list[reached[next]].results)
      for (unsigned user : getUsers(result)) {
        if (next >= members.size() && members.contains(user))
          return false;
        if (list[user].segment == list[members[0]].segment)
          reached.insert(user);
      }
  return true;
}

/// The first member takes in the others, which must be convex with it.
bool Clusters::tryMerge(const Members &members, Cluster::Kind kind) {
  unsigned into = members[0];
  Cluster whole{kind, {}, {}, {}, list[into].segment, list[into].name};
  whole.origin = list[into].origin;
  for (unsigned member : members)
    if (list[member].segment != whole.segment)
      return false;
  auto isMember = [&](unsigned index) { return members.contains(index); };
  for (unsigned member : members) {
    llvm::append_range(whole.ops, list[member].ops);
    for (Value input : list[member].inputs)
      if ((!makers.contains(input) || !isMember(makers.at(input))) &&
          !llvm::is_contained(whole.inputs, input))
        whole.inputs.push_back(input);
    for (Value result : list[member].results)
      if (!llvm::all_of(getUsers(result), isMember))
        whole.results.push_back(result);
  }
  for (unsigned member : members) {
    for (Value input : list[member].inputs)
      llvm::erase(users[input], member);
    list[member] = {Cluster::Erased};
  }
  for (Value input : whole.inputs)
    users[input].push_back(into);
  for (Value result : whole.results)
    makers[result] = into;
  list[into] = std::move(whole);
  return true;
}

/// Adds the exponential that a sum is of, and all that finds its reference
/// point: a maximum, and maps of rows.
bool Clusters::addExponential(unsigned sum, Members &members) const {
  Value terms = list[sum].inputs[0];
  if (!makers.contains(terms) ||
      !applies<math::ExpOp, math::Exp2Op>(list[makers.at(terms)]))
    return false;
  auto isRow = [&](Value value) { return getRank(value) < getRank(terms); };
  members.insert(makers.at(terms));
  for (size_t next = 1; next < members.size(); ++next) {
    const Cluster &member = list[members[next]];
    if (getReduction(member))
      continue;
    bool shifted = llvm::any_of(member.inputs, isRow);
    for (Value input : member.inputs) {
      if (!makers.contains(input))
        continue;
      const Cluster &maker = list[makers.at(input)];
      ReduceOp top = getReduction(maker);
      bool wanted =
          top ? top.getAxes() == getReduction(list[sum]).getAxes() &&
                    llvm::is_contained({Combiner::Max, Combiner::MaxNum},
                                       top.getCombiner())
              : maker.kind == Cluster::Maps &&
                    (isRow(input) ||
                     (!shifted && llvm::any_of(maker.inputs, isRow) &&
                      applies<arith::SubFOp>(maker)));
      if (wanted)
        members.insert(makers.at(input));
    }
  }
  return true;
}

/// Adds the division by the sum or, in a stream, the updates of the running
/// maximum and sum.
bool Clusters::addNormaliser(unsigned sum, Members &members) const {
  Value terms = list[sum].inputs[0];
  bool divided = false, running = false;
  Members found = members;
  auto isKnown = [&](Value input) {
    if (!makers.contains(input))
      return false;
    unsigned maker = makers.at(input);
    return found.contains(maker) || list[maker].kind == Cluster::Enter;
  };
  for (size_t next = 0; next < found.size(); ++next)
    for (Value result : list[found[next]].results)
      for (unsigned user : getUsers(result)) {
        const Cluster &map = list[user];
        if (map.kind != Cluster::Maps || !llvm::all_of(map.inputs, isKnown) ||
            found.contains(user) || getRank(result) >= getRank(terms))
          continue;
        bool row = getRank(map.results[0]) < getRank(terms);
        if (!row && !llvm::is_contained(map.inputs, terms))
          continue;
        found.insert(user);
        divided |= !row && applies<arith::DivFOp, arith::MulFOp>(map);
        running |=
            row && llvm::any_of(getUsers(map.results[0]), [&](unsigned i) {
              return list[i].kind == Cluster::Leave;
            });
      }
  members = found;
  return divided || running;
}

void Clusters::mergeSoftmax(unsigned sum) {
  Members members;
  members.insert(sum);
  if (!addExponential(sum, members) || !addNormaliser(sum, members))
    return;
  // The triangle has room for one array of scores, and nothing else.
  DenseSet<Value> scores;
  for (unsigned member : members)
    for (Value input : list[member].inputs)
      if (!makers.contains(input) ||
          (!members.contains(makers.at(input)) &&
           list[makers.at(input)].kind != Cluster::Enter))
        scores.insert(input);
  // A backward pass reads the arrays within, so they must be seen.
  auto isReversed = [&](unsigned user) { return list[user].origin.reversed; };
  if (llvm::any_of(getUsers(list[sum].results[0]), isReversed))
    return;
  if (scores.size() == 1 && isConvex(members))
    tryMerge(members, Cluster::Softmax);
}

void Clusters::mergeMaps() {
  auto pair = [](unsigned first, unsigned second) {
    return Members(llvm::from_range, std::array{first, second});
  };
  for (unsigned index = 0; index < list.size(); ++index)
    if (list[index].kind == Cluster::Linear) {
      ArrayRef<unsigned> next = getUsers(list[index].results[0]);
      if (next.size() == 1 && list[next[0]].kind == Cluster::Maps &&
          list[next[0]].inputs.size() == 1 && onlyAdds(list[next[0]].ops[0]))
        tryMerge(pair(index, next[0]), Cluster::Linear);
    }
  for (unsigned index = list.size(); index-- > 0;)
    if (list[index].kind == Cluster::Maps) {
      ArrayRef<unsigned> next = getUsers(list[index].results[0]);
      if (next.size() == 1 && list[next[0]].kind == Cluster::Maps)
        tryMerge(pair(next[0], index), Cluster::Maps);
    }
}

/// An accumulator that one cluster both reads and updates becomes a loop around
/// that cluster's glyph.
void Clusters::keepState() {
  for (unsigned index = 0; index < list.size(); ++index) {
    if (list[index].kind != Cluster::Leave)
      continue;
    Value next = list[index].inputs[0];
    auto result = cast<OpResult>(list[index].results[0]);
    BlockArgument old = cast<StreamOp>(result.getOwner())
                            .getStep()
                            .getArgument(result.getResultNumber());
    if (!makers.contains(next) || !makers.contains(old) ||
        !list[makers.at(old)].inputs.empty() ||
        getUsers(old) != ArrayRef(makers.at(next)) || names.contains(next))
      continue;
    Cluster &keeper = list[makers.at(next)];
    if (keeper.kind != Cluster::Maps && keeper.kind != Cluster::Softmax)
      continue;
    keeper.state.push_back(old);
    llvm::erase(keeper.inputs, old);
    names.try_emplace(next, getName(old).str());
    for (unsigned user : getUsers(result))
      llvm::replace(list[user].inputs, Value(result), next);
    for (auto &alias : aliases)
      if (alias.second == result)
        alias.second = next;
    aliases[result] = next;
    list[makers.at(old)] = list[index] = {Cluster::Erased};
    link();
  }
}

void Clusters::sort() {
  std::vector<unsigned> waiting(list.size());
  std::set<unsigned> ready;
  for (auto [index, cluster] : llvm::enumerate(list)) {
    waiting[index] = llvm::count_if(
        cluster.inputs, [&](Value input) { return makers.contains(input); });
    if (!waiting[index] && cluster.kind != Cluster::Erased)
      ready.insert(index);
  }
  std::vector<Cluster> sorted;
  while (!ready.empty()) {
    sorted.push_back(list[ready.extract(ready.begin()).value()]);
    for (Value result : sorted.back().results)
      for (unsigned user : getUsers(result))
        if (--waiting[user] == 0)
          ready.insert(user);
  }
  llvm::stable_sort(sorted, [](const Cluster &a, const Cluster &b) {
    return a.segment < b.segment;
  });
  list = std::move(sorted);
  link();
}

void Clusters::merge() {
  dropUnused();
  link();
  if (isMath)
    followCalls();
  for (unsigned index = 0; index < list.size(); ++index)
    if (ReduceOp sum = getReduction(list[index]);
        sum && sum.getCombiner() == Combiner::Add)
      mergeSoftmax(index);
  mergeMaps();
  keepState();
  sort();
}

} // namespace ncd::svg
