//===- Cuts.cpp - Where a function's math is cut into kernels -------------===//
//
// Values are decided from the results backwards, so that all the kernels that
// need a value exist by its turn. It is then recomputed in each of them,
// written by one of them for the rest, or given a kernel of its own, whichever
// the estimate says is cheapest.
//
//===----------------------------------------------------------------------===//

#include "Cuts.h"
#include "Estimate.h"
#include "Terms/Formulas.h"
#include "Terms/Positional.h"
#include "Terms/Queries.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/Analysis/Sensitivity.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"
#include "ncd/Dialect/Diagram/Transforms/Repairs.h"
#include "ncd/Runtime/Limits.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace ncd::diagram {

bool isUnscheduledMath(Operation *op) {
  if (auto constant = dyn_cast<ConstantOp>(op))
    return !isa<ElementsAttr>(constant.getValue()) ||
           isa<SplatElementsAttr>(constant.getValue());
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return isInPlace(scatter);
  return isa<MapOp, ReduceOp, ContractOp, ScanOp, ViewOp, GatherOp, IndexOp,
             ExtentOp>(op);
}

bool fitsParameters(const Graph &graph, ArrayRef<Value> results,
                    const AxisSizes &sizes) {
  // For the grid, the axes of no array, and a split's partial results.
  constexpr size_t spare = 64;
  DenseSet<Value> arrays(results.begin(), results.end());
  DenseSet<AffineExpr> lengths;
  for (Term term : graph.collect())
    if (term->kind == TermNode::Load)
      arrays.insert(term->source);
    else if (term->kind == TermNode::Extent)
      lengths.insert(sizes.getSize(cast<StringAttr>(term->attribute)));
  for (Value array : arrays)
    for (Axis axis : arrayTypeOf(array).getAxes())
      if (axis.isDynamic())
        lengths.insert(sizes.getSize(axis));
  // A kernel for aligned rows takes their lengths in two forms.
  return (arrays.size() + 2 * lengths.size() + spare) * sizeof(int64_t) <=
         runtime::kPortableParameterBytes;
}

DenseSet<Value> findSumsToKeep(func::FuncOp function) {
  DenseSet<Value> sums;
  for (auto [value, need] : findNeeds(function.front()))
    if (Operation *op = value.getDefiningOp();
        need == Need::Identical && op && isReorderable(op))
      sums.insert(value);
  return sums;
}

bool mustBeStored(Value value) {
  Operation *op = value.getDefiningOp();
  return isa<ScatterOp>(op) || op->hasAttr(storedAttrName);
}

bool Fusion::repairs() const { return llvm::any_of(results, isRepair); }

SetVector<Value> Fusion::getSources() const {
  SetVector<Value> sources;
  for (Value value : inside)
    for (Value operand : value.getDefiningOp()->getOperands())
      if (!inside.contains(operand))
        sources.insert(operand);
  return sources;
}

Fusion Fusion::cut(ArrayRef<Value> kept,
                   function_ref<bool(Value)> isStored) const {
  Fusion part{.results = SmallVector<Value>(kept),
              .inside = {kept.begin(), kept.end()}};
  for (size_t next = 0; next < part.inside.size(); ++next)
    for (Value operand : part.inside[next].getDefiningOp()->getOperands())
      if (inside.contains(operand) && !isStored(operand))
        part.inside.insert(operand);
  return part;
}

/// The maps that only make a value's elements narrower, each with the views
/// that lead to it.
static SmallVector<SmallVector<Value>> findNarrowings(Value value) {
  constexpr size_t mostPaths = 8;
  SmallVector<SmallVector<Value>> paths{{value}}, found;
  for (size_t next = 0; next < std::min(paths.size(), mostPaths); ++next)
    for (Operation *user : paths[next].back().getUsers()) {
      if (!isa<ViewOp, MapOp>(user) || user->getNumOperands() != 1)
        continue;
      SmallVector<Value> path = paths[next];
      path.push_back(user->getResult(0));
      if (isa<ViewOp>(user))
        paths.push_back(path);
      else if (countTypicalBytes(user->getResultTypes()) <
                   countTypicalBytes(value.getType()) &&
               !user->hasAttr(recomputedAttrName))
        found.push_back(path);
    }
  return found;
}

static Fusion getAlone(Value value) {
  return {.results = {value}, .inside = {&value, &value + 1}};
}

namespace {

/// A way to provide a value: fusions that replace some of the present ones.
struct Choice {
  /// By the number of the fusion that each replaces; one past the end adds one.
  SmallVector<std::pair<size_t, Fusion>> changes;

  double getCost() const {
    double cost = 0;
    for (const auto &[number, fusion] : changes)
      cost += fusion.cost;
    return cost;
  }
};

class Cutter {
public:
  Cutter(func::FuncOp function, const AxisSizes &sizes,
         const AxisClasses &classes, const Budget &budget);
  std::vector<Fusion> run();

private:
  Fusion withCost(Fusion fusion);
  Fusion absorb(Fusion fusion, const Fusion &other);
  Choice storeNarrowed(ArrayRef<Value> path, ArrayRef<size_t> users,
                       bool required);
  void decide(Value value, ArrayRef<size_t> users, bool required);
  void supplyRepairs(Value value, ArrayRef<size_t> repairs);
  void decide(Value value);
  void joinSiblings();
  void apply(Choice choice);
  bool needs(size_t later, size_t earlier) const;

  func::FuncOp function;
  const AxisSizes &sizes;
  const AxisClasses &classes;
  const Budget &budget;
  /// Emptied, not removed, so that numbers stay valid.
  std::vector<Fusion> fusions;
  DenseMap<Value, size_t> writers;
  /// The undecided values that are likely to be fused too: those far larger
  /// than what they are made from, with exponents, which a stream does without
  /// at any size; and reductions with the maps after them.
  enum Outlook : uint8_t { Free, Expansion, Cascade };
  struct Likely {
    Outlook outlook;
    /// Of a kernel for it alone.
    double cost;
  };
  DenseMap<Value, Likely> likely;
  DenseSet<Value> lookAhead(const Fusion &fusion, Outlook reach) const;
  /// How many kernels need the value that is being decided.
  size_t sharers = 1;
  /// What storing a value costs beyond its traffic. An array that is many times
  /// as large as its sources is what makes long inputs run out of memory.
  DenseMap<Value, double> workspaceCosts;
  /// By the hash of a graph, so that equal layers are priced once.
  std::unordered_map<uint64_t, double> estimates;
  DenseSet<Value> once;
  /// Dependences through a kernel that the user wrote are not followed, so next
  /// to one each fusion has a single result.
  bool mayShare;
};

} // namespace

Cutter::Cutter(func::FuncOp function, const AxisSizes &sizes,
               const AxisClasses &classes, const Budget &budget)
    : function(function), sizes(sizes), classes(classes), budget(budget),
      mayShare(function.getOps<KernelOp>().empty()) {
  DenseMap<Value, Need> needs = findNeeds(function.front());
  once = findSumsToKeep(function);
  // The fewest bytes from which each value can be computed.
  DenseMap<Value, double> least;
  DenseSet<Value> cascaded, positional = findPositional(function);
  for (Operation &op : function.getOps()) {
    if (!isUnscheduledMath(&op))
      continue;
    Value value = op.getResult(0);
    if (mustBeStored(value))
      continue;
    double given = 0, bytes = countTypicalBytes(value.getType());
    for (Value operand : op.getOperands())
      given += least.lookup_or(operand, countTypicalBytes(operand.getType()));
    least[value] = std::min(given, bytes);
    if (llvm::all_of(value.getUsers(), isUnscheduledMath))
      workspaceCosts[value] =
          bytes * std::min(bytes / std::max(given, 1.0) / 4, 4.0);
    bool cascades = isa<ReduceOp>(op) ||
                    (isa<MapOp, ViewOp>(op) &&
                     llvm::any_of(op.getOperands(), [&](Value operand) {
                       return cascaded.contains(operand);
                     }));
    if (cascades)
      cascaded.insert(value);
    // Views, and integers made from positions alone, cost next to nothing.
    if (isa<ViewOp, ConstantOp, ExtentOp>(op) ||
        op.hasAttr(recomputedAttrName) ||
        (positional.contains(value) &&
         arrayTypeOf(value).getElementType().isIntOrIndex())) {
      likely[value] = {Free, 0};
    } else if (bool expands = given < bytes / 2 ||
                              (needs.lookup(value) == Need::Absolute &&
                               (!cascades || isReorderable(&op)));
               expands || cascades)
      likely[value] = {expands ? Expansion : Cascade,
                       withCost(getAlone(value)).cost};
  }
}

/// The likely values behind a fusion, as far as the next products.
DenseSet<Value> Cutter::lookAhead(const Fusion &fusion, Outlook reach) const {
  constexpr size_t maxValues = 200;
  DenseSet<Value> ahead;
  SmallVector<std::pair<Value, Outlook>> work;
  for (Value source : fusion.getSources())
    work.emplace_back(source, reach);
  for (size_t next = 0; next < work.size() && ahead.size() < maxValues;
       ++next) {
    auto [value, limit] = work[next];
    auto entry = likely.find(value);
    if (entry == likely.end() || entry->second.outlook > limit ||
        !ahead.insert(value).second)
      continue;
    Operation *op = value.getDefiningOp();
    for (Value operand : op->getOperands())
      work.emplace_back(operand, isa<ContractOp>(op) ? Free : limit);
  }
  return ahead;
}

/// One more op seldom pays while its operands are as large as it is. So the
/// cost is the least of fusing the likely values behind them too, and of paying
/// a share of their kernels.
Fusion Cutter::withCost(Fusion fusion) {
  constexpr size_t maxTerms = 600;
  bool alone = fusion.inside.size() == 1;
  fusion.cost = INFINITY;
  for (Outlook reach : {Free, Expansion, Cascade}) {
    DenseSet<Value> ahead = lookAhead(fusion, reach);
    llvm::MapVector<Value, double> beyond;
    auto isInside = [&](Value value) {
      bool inside = fusion.inside.contains(value) || ahead.contains(value);
      if (!inside && likely.contains(value))
        beyond[value] = likely[value].cost;
      return inside;
    };
    // What must be recomputed, such as a hash, does not count.
    size_t limit = alone && reach == Free ? 2 * maxMapOps : maxTerms;
    for (Value value : llvm::concat<const Value>(fusion.inside, ahead))
      if (auto map = value.getDefiningOp<MapOp>();
          map && map->hasAttr(recomputedAttrName))
        limit += map.getBody()->getOperations().size();
    Graph graph(sizes, function.getLoc());
    if (failed(readMath(graph, fusion.results, isInside, classes,
                        std::min<size_t>(limit, 2 * maxMapOps), once)))
      break;
    if (!(alone && reach == Free) &&
        !fitsParameters(graph, fusion.results, sizes))
      break;
    auto [estimate, fresh] = estimates.try_emplace(hashGraph(graph));
    if (fresh)
      estimate->second = estimateCost(graph, budget);
    double cost = estimate->second;
    for (Value result : fusion.results)
      cost += workspaceCosts.lookup(result);
    for (double shared : llvm::make_second_range(beyond))
      cost += shared / double(alone ? 1 : sharers);
    fusion.cost = std::min(fusion.cost, cost);
    if (beyond.empty() || !std::isfinite(cost))
      break;
  }
  return fusion;
}

Fusion Cutter::absorb(Fusion fusion, const Fusion &other) {
  llvm::append_range(fusion.results, other.results);
  // A kernel that updates an array has no other result.
  if (llvm::count_if(fusion.results, mustBeStored) > 1 ||
      (fusion.results.size() > 1 &&
       (fusion.repairs() || llvm::any_of(fusion.results, [](Value result) {
          return result.getDefiningOp<ScatterOp>();
        }))))
    return {.cost = INFINITY};
  fusion.inside.insert_range(other.inside);
  llvm::append_range(fusion.notes, other.notes);
  return withCost(std::move(fusion));
}

bool Cutter::needs(size_t later, size_t earlier) const {
  SmallVector<size_t> work{later};
  DenseSet<size_t> seen;
  while (!work.empty())
    for (Value source : fusions[work.pop_back_val()].getSources()) {
      auto writer = writers.find(source);
      if (writer == writers.end() || !seen.insert(writer->second).second)
        continue;
      if (writer->second == earlier)
        return true;
      work.push_back(writer->second);
    }
  return false;
}

void Cutter::apply(Choice choice) {
  for (auto &[number, fusion] : choice.changes) {
    for (Value result : fusion.results)
      writers[result] = number;
    fusions.resize(std::max(fusions.size(), number + 1));
    fusions[number] = std::move(fusion);
  }
}

/// Moves the end of `path` out of the kernels that would each compute it from
/// its start, and into the kernel that makes that.
Choice Cutter::storeNarrowed(ArrayRef<Value> path, ArrayRef<size_t> users,
                             bool required) {
  Choice choice;
  for (size_t user : users) {
    Fusion reading = fusions[user].cut(
        fusions[user].results, [&](Value each) { return each == path.back(); });
    reading.notes = fusions[user].notes;
    required |= reading.getSources().contains(path.front());
    choice.changes.emplace_back(user, withCost(reading));
  }
  Fusion own{.results = {path.back()}, .inside = {path.rbegin(), path.rend()}};
  if (required)
    own.results.push_back(path.front());
  choice.changes.emplace_back(fusions.size(), withCost(own));
  return choice;
}

void Cutter::decide(Value value, ArrayRef<size_t> users, bool required) {
  Operation *op = value.getDefiningOp();
  bool free = likely.contains(value) && likely[value].outlook == Free;
  likely.erase(value);
  sharers = std::max<size_t>(users.size(), 1);

  Fusion own = getAlone(value), computed{.inside = own.inside};
  if (mustBeStored(value))
    return apply({{{fusions.size(), own}}});
  Choice recompute;
  for (size_t user : users)
    recompute.changes.emplace_back(user, absorb(fusions[user], computed));
  if (!required && free && std::isfinite(recompute.getCost()))
    return apply(std::move(recompute));

  // Once the value is in memory, each user reads it or computes it, as it
  // likes.
  bool repeatable = !once.contains(value);
  Choice stored = recompute;
  for (auto &[user, fusion] : stored.changes)
    if (Fusion reading = withCost(fusions[user]);
        !repeatable || reading.cost <= fusion.cost)
      fusion = std::move(reading);
  Choice best = stored;
  best.changes.emplace_back(fusions.size(), withCost(own));
  if (!required)
    best.changes.back().second.notes.push_back(
        "cut after " + printOrigin(op->getName().getStringRef(), op->getLoc()) +
        (!repeatable ? ": what compares or rounds it must see the same bits"
         : std::isfinite(recompute.getCost())
             ? ": a round trip costs less than computing it where it is used"
             : ": it does not fit on chip with what uses it"));
  SmallVector<std::string> notes = best.changes.back().second.notes;
  auto consider = [&](const Choice &choice) {
    if (std::isfinite(choice.getCost()) &&
        choice.getCost() <= best.getCost() * (1 + 1e-9))
      best = choice;
  };

  for (ArrayRef<Value> path : findNarrowings(value)) {
    if (!mayShare || llvm::any_of(path.drop_front(), [&](Value each) {
          return writers.contains(each);
        }))
      continue;
    Choice narrowed = storeNarrowed(path, users, required);
    narrowed.changes.back().second.notes = notes;
    consider(narrowed);
  }

  constexpr size_t maxSharers = 6;
  if (mayShare && users.size() <= maxSharers && users.size() + required > 1) {
    bool independent = true;
    for (auto [position, host] : llvm::enumerate(users)) {
      if (llvm::any_of(users, [&](size_t user) { return needs(host, user); })) {
        independent = false;
        continue;
      }
      Choice hosted = stored;
      hosted.changes[position].second = absorb(fusions[host], own);
      consider(hosted);
    }
    if (independent && users.size() > 1) {
      Fusion all = required ? own : computed;
      Choice joined;
      for (size_t user : llvm::drop_begin(users)) {
        llvm::append_range(all.results, fusions[user].results);
        all.inside.insert_range(fusions[user].inside);
        joined.changes.emplace_back(user, Fusion());
      }
      llvm::SaveAndRestore unshared(sharers, size_t(1));
      joined.changes.emplace_back(users[0], absorb(fusions[users[0]], all));
      consider(joined);
    }
  }
  if (!required && (repeatable || users.size() == 1))
    consider(recompute);
  apply(std::move(best));
}

/// A repair reads what is stored for others, and computes the rest.
void Cutter::supplyRepairs(Value value, ArrayRef<size_t> repairs) {
  likely.erase(value);
  for (size_t number : repairs) {
    Fusion &repair = fusions[number];
    repair = repair.cut(repair.results,
                        [&](Value each) { return writers.contains(each); });
    if (writers.contains(value) || !repair.getSources().contains(value))
      continue;
    Fusion larger = absorb(repair, {.inside = {&value, &value + 1}});
    if (std::isfinite(larger.cost))
      repair = std::move(larger);
    else
      apply({{{fusions.size(), withCost(getAlone(value))}}});
  }
}

void Cutter::decide(Value value) {
  SmallVector<size_t> users, repairs;
  for (auto [number, fusion] : llvm::enumerate(fusions))
    if (llvm::any_of(value.getUsers(), [&](Operation *user) {
          return user->getNumResults() &&
                 fusion.inside.contains(user->getResult(0));
        }))
      (fusion.repairs() ? repairs : users).push_back(number);
  // A repair may have to carry a scan of its own, and so takes on no other.
  bool sharedScan = !users.empty() && value.getDefiningOp<ScanOp>();
  bool required = !llvm::all_of(value.getUsers(), isUnscheduledMath) ||
                  (!repairs.empty() && (mustBeStored(value) || sharedScan));
  if (!users.empty() || required)
    decide(value, users, required);
  if (!repairs.empty())
    supplyRepairs(value, repairs);
}

/// Joins independent kernels that read the same array, where that pays.
void Cutter::joinSiblings() {
  constexpr size_t maxCandidates = 4;
  DenseMap<Value, SmallVector<size_t>> readers;
  for (size_t number = 0; number < fusions.size(); ++number) {
    if (fusions[number].results.empty())
      continue;
    fusions[number] = withCost(fusions[number]);
    SetVector<Value> sources = fusions[number].getSources();
    // Tables made from nothing are one another's siblings.
    if (sources.empty())
      sources.insert(Value());
    SetVector<size_t> siblings;
    for (Value source : sources)
      siblings.insert_range(ArrayRef(readers[source]).take_back(maxCandidates));
    size_t home = number;
    for (size_t sibling : siblings) {
      if (needs(sibling, number) || needs(number, sibling))
        continue;
      Fusion both = absorb(fusions[sibling], fusions[number]);
      if (both.cost < 0.95 * (fusions[sibling].cost + fusions[number].cost)) {
        apply({{{home = sibling, both}, {number, Fusion()}}});
        break;
      }
    }
    for (Value source : sources)
      readers[source].push_back(home);
  }
}

std::vector<Fusion> Cutter::run() {
  for (Operation &op : llvm::reverse(function.getBody().front()))
    if (isUnscheduledMath(&op))
      decide(op.getResult(0));
  likely.clear();
  if (mayShare)
    joinSiblings();
  llvm::erase_if(fusions,
                 [](const Fusion &each) { return each.results.empty(); });
  std::ranges::reverse(fusions);
  return std::move(fusions);
}

std::vector<Fusion> chooseFusions(func::FuncOp function, const AxisSizes &sizes,
                                  const AxisClasses &classes,
                                  const Budget &budget) {
  return Cutter(function, sizes, classes, budget).run();
}

} // namespace ncd::diagram
