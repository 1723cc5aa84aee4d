//===- Review.cpp - The cost model's word on fusion's cuts ----------------===//
//
// Fusion prices its cuts roughly, before there is a schedule to cost. Here each
// kernel is scheduled on trial, and compared with other ways to cut its math.
// Each place is decided alone, and equal kernels are timed once.
//
//===----------------------------------------------------------------------===//

#include "Review.h"
#include "Estimate.h"
#include "Kernels.h"
#include "Rivals.h"
#include "Terms/Positional.h"
#include "Terms/Queries.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"

#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;

namespace ncd::diagram {

/// A rival that stores no more must gain this much, as must blocks that wait
/// for one another.
constexpr double leastFreeGain = 1.03;
/// Workspace that grows faster than the data must gain this much.
constexpr double leastSpendthriftGain = 2;

static DenseMap<Value, size_t> findWriters(ArrayRef<Fusion> fusions) {
  DenseMap<Value, size_t> writers;
  for (auto [number, fusion] : llvm::enumerate(fusions))
    for (Value result : fusion.results)
      writers[result] = number;
  return writers;
}

static bool hasCycle(ArrayRef<Fusion> fusions) {
  DenseMap<Value, size_t> writers = findWriters(fusions);
  std::vector<SmallVector<size_t>> readers(fusions.size());
  std::vector<size_t> waiting(fusions.size()), ready;
  for (auto [number, fusion] : llvm::enumerate(fusions)) {
    for (Value source : fusion.getSources())
      if (auto writer = writers.find(source); writer != writers.end()) {
        readers[writer->second].push_back(number);
        ++waiting[number];
      }
    if (waiting[number] == 0)
      ready.push_back(number);
  }
  for (size_t next = 0; next < ready.size(); ++next)
    for (size_t reader : readers[ready[next]])
      if (--waiting[reader] == 0)
        ready.push_back(reader);
  return ready.size() < fusions.size();
}

static double countStored(ArrayRef<Fusion> fusions) {
  double bytes = 0;
  for (const Fusion &fusion : fusions)
    bytes += countBytes(fusion.results);
  return bytes;
}

/// Whether `others` store more than `present` read and write together, or many
/// times what those write and more than the cache holds.
static bool storeFarMore(ArrayRef<Fusion> others, ArrayRef<Fusion> present,
                         const Gpu &gpu) {
  constexpr double manyTimes = 8;
  SetVector<Value> touched;
  for (const Fusion &fusion : present) {
    touched.insert_range(fusion.getSources());
    touched.insert_range(fusion.results);
  }
  double written = countStored(present);
  return countStored(others) - written >
         std::min(countBytes(touched.getArrayRef()),
                  std::max(manyTimes * written, double(gpu.l2Bytes)));
}

/// The places where two coverings of one function differ, each with the fusions
/// of both. Either side of one place goes with either side of another.
static std::vector<std::array<Fusions, 2>>
findDifferences(const Fusions &first, const Fusions &second) {
  Fusions all = first;
  llvm::append_range(all, second);
  std::array writers{findWriters(first), findWriters(second)};
  for (size_t &number : llvm::make_second_range(writers[1]))
    number += first.size();
  llvm::IntEqClasses places(all.size());
  for (auto [number, fusion] : llvm::enumerate(all)) {
    bool side = number >= first.size();
    for (Value result : fusion.results)
      places.join(number, writers[!side].lookup_or(result, number));
    for (Value source : fusion.getSources())
      if (!writers[!side].contains(source))
        places.join(number, writers[side].lookup_or(source, number));
  }
  places.compress();
  std::vector<std::array<Fusions, 2>> found(places.getNumClasses());
  for (auto [number, fusion] : llvm::enumerate(all))
    found[places[number]][number >= first.size()].push_back(std::move(fusion));
  llvm::erase_if(found, [](const std::array<Fusions, 2> &place) {
    const auto &[a, b] = place;
    return a.empty() || b.empty() ||
           (a.size() == 1 && b.size() == 1 && a[0].inside == b[0].inside);
  });
  return found;
}

namespace {

class Reviewer {
public:
  Reviewer(func::FuncOp function, const AxisSizes &sizes,
           const AxisClasses &classes, const Budget &budget, const Judge &judge,
           NominalSizes planned)
      : fusions(chooseFusions(function, sizes, classes, budget)),
        function(function), sizes(sizes), classes(classes), budget(budget),
        judge(judge), planned(std::move(planned)),
        positional(findPositional(function)), once(findSumsToKeep(function)) {}

  void tryOtherPrices();
  void tryCutting(const Fusion &fusion, const Fusions &present);
  void tryJoining(const Fusion &reader);

  Fusions fusions;

private:
  LogicalResult read(Graph &graph, const Fusion &fusion) const;
  Times time(const Fusion &fusion);
  Times time(ArrayRef<Fusion> some);
  double getLeastSeconds(const Fusion &part) const;
  bool isHopeless(const Fusions &parts, const Fusions &present, double gain);
  double timeWithin(const Fusions &parts, double limit);
  void compare(const Fusions &present, Fusions others, double gain);

  func::FuncOp function;
  const AxisSizes &sizes;
  const AxisClasses &classes;
  const Budget &budget;
  const Judge &judge;
  NominalSizes planned;
  DenseSet<Value> positional, once;
  /// By the hash of a fusion's graph.
  std::unordered_map<uint64_t, Times> known;
  std::unordered_map<uint64_t, double> estimates;
};

} // namespace

LogicalResult Reviewer::read(Graph &graph, const Fusion &fusion) const {
  auto isInside = [&](Value value) { return fusion.inside.contains(value); };
  return success(succeeded(readMath(graph, fusion.results, isInside, classes,
                                    SIZE_MAX, once)) &&
                 (fusion.inside.size() == 1 ||
                  fitsParameters(graph, fusion.results, sizes)));
}

/// Builds a fusion's kernels in a function of their own, whose axes are those
/// of the real one.
Times Reviewer::time(const Fusion &fusion) {
  if (fusion.repairs())
    return {};
  Graph graph(sizes, function.getLoc());
  if (failed(read(graph, fusion)))
    return {INFINITY};
  auto [entry, fresh] = known.try_emplace(hashGraph(graph), Times{INFINITY});
  if (!fresh)
    return entry->second;
  OpBuilder builder(function);
  OwningOpRef<func::FuncOp> trial = func::FuncOp::create(
      builder, function.getLoc(), function.getName(),
      builder.getFunctionType(function.getArgumentTypes(), {}));
  builder.setInsertionPointToStart(trial->addEntryBlock());
  for (AxisOp axis : function.getOps<AxisOp>())
    builder.clone(*axis);
  func::ReturnOp::create(builder, function.getLoc());
  AxisSizes own = sizes;
  SmallVector<KernelOp> kernels;
  if (succeeded(createKernels(fusion, *trial, own, classes, kernels)))
    entry->second = judge.time(*trial);
  return entry->second;
}

Times Reviewer::time(ArrayRef<Fusion> some) {
  Times sum;
  for (const Fusion &fusion : some)
    sum += time(fusion);
  return sum;
}

/// Puts `others` in the place of `present` if they are `gain` times as fast.
void Reviewer::compare(const Fusions &present, Fusions others, double gain) {
  double before = time(present).total, after = time(others).total;
  bool wins = after * gain < before;
  auto isFirst = [&](const Fusion &each) {
    return each.results == present.front().results;
  };
  std::string note =
      judge.compare(present.size(), before, others.size(), after, wins);
  if (!wins) {
    if (auto first = llvm::find_if(fusions, isFirst);
        first != fusions.end() && !llvm::is_contained(first->notes, note))
      first->notes.push_back(note);
    return;
  }
  others.front().notes.push_back(note);
  DenseMap<Value, size_t> replaced = findWriters(present);
  Fusions next;
  for (const Fusion &fusion : fusions)
    if (isFirst(fusion))
      llvm::append_range(next, others);
    else if (!replaced.contains(fusion.results.front()))
      next.push_back(fusion);
  if (!hasCycle(next))
    fusions = std::move(next);
}

/// Fusing again with arithmetic at other prices shows the cuts on which fusion
/// was unsure.
void Reviewer::tryOtherPrices() {
  Times first = time(fusions);
  std::vector<Budget> budgets;
  auto add = [&](double atStake, function_ref<void(Budget &)> change) {
    if (atStake > 0 && atStake >= (Judge::leastGain - 1) * first.total)
      change(budgets.emplace_back(budget));
  };
  bool cut = fusions.size() > 1;
  // Dearer arithmetic recomputes less, and cheaper arithmetic stores less.
  add(std::isfinite(first.total) ? first.compute : INFINITY,
      [](Budget &b) { b.scalarOpsPerByte /= 3; });
  add(cut ? first.bandwidth : 0, [](Budget &b) { b.scalarOpsPerByte *= 3; });
  // What blocks add up could instead be computed again; and the other way
  // round, for longer axes than fusion takes dynamic ones to be.
  add(std::isfinite(first.total) ? first.chained : INFINITY,
      [](Budget &b) { b.sumsAcrossBlocks = Budget::Never; });
  if (cut && !sizes.getSources().empty() && function.getNumResults() > 1)
    add(first.compute + first.bandwidth - first.chained,
        [](Budget &b) { b.sumsAcrossBlocks = Budget::Favoured; });
  for (const Budget &other : budgets)
    for (auto &[present, others] : findDifferences(
             fusions, chooseFusions(function, sizes, classes, other)))
      if (!storeFarMore(others, present, budget.gpu))
        compare(present, std::move(others),
                other.sumsAcrossBlocks == Budget::Never &&
                        time(present).chained > 0
                    ? 1 / leastFreeGain
                    : Judge::leastGain);
}

/// Whether a fusion reads or writes more than a part of an array.
static bool movesWhole(const Fusion &fusion, Value array) {
  if (llvm::is_contained(fusion.results, array))
    return !array.getDefiningOp<ScatterOp>();
  return llvm::any_of(array.getUsers(), [&](Operation *user) {
    auto view = dyn_cast<ViewOp>(user);
    return user->getNumResults() == 1 &&
           fusion.inside.contains(user->getResult(0)) &&
           (view ? countBytes(view.getResult()) == countBytes(array)
                 : !isa<GatherOp, ScatterOp>(user));
  });
}

/// A bound that spares the search: a kernel is launched, moves its arrays, and
/// does the products that no mask can shorten.
double Reviewer::getLeastSeconds(const Fusion &part) const {
  const Gpu &gpu = budget.gpu;
  double moved = 0, touched = 0, multiplied = 0;
  for (Value array :
       llvm::concat<const Value>(part.results, part.getSources())) {
    touched += countBytes(array);
    moved += movesWhole(part, array) ? planned.getBytes(arrayTypeOf(array)) : 0;
  }
  for (Value value : part.inside) {
    auto product = value.getDefiningOp<ContractOp>();
    if (!product ||
        countBytes(value) + countBytes(product->getOperands()) > 4 * touched)
      continue;
    double flops = 2;
    for (Axis axis : unionOfAxes(product->getOperands()))
      flops *= double(planned.get(axis));
    Placement placement =
        placeLargeProduct(elementTypeOf(product.getLhs()), elementTypeOf(value),
                          gpu, budget.launch.tf32);
    multiplied += flops / gpu.perSecond(placement.getFlopsPerClock(gpu)) /
                  (placement.instruction ? gpu.sustainedTensorShare : 1);
  }
  return gpu.launchSeconds +
         std::max(multiplied, moved / gpu.dramBytesPerSecond);
}

/// Whether fusion's own prices rule a rival out. They know no dynamic size.
bool Reviewer::isHopeless(const Fusions &parts, const Fusions &present,
                          double gain) {
  constexpr double mostError = 1.3;
  auto price = [&](const Fusions &some) -> double {
    double sum = 0;
    for (const Fusion &fusion : some) {
      Graph graph(sizes, function.getLoc());
      if (failed(read(graph, fusion)))
        return INFINITY;
      auto [entry, fresh] = estimates.try_emplace(hashGraph(graph));
      if (fresh)
        entry->second = estimateCost(graph, budget);
      sum += entry->second;
    }
    return sum;
  };
  if (!sizes.getSources().empty())
    return false;
  double priced = price(present);
  double timed =
      time(present).total / budget.gpu.launchSeconds * budget.launchBytes;
  return price(parts) > std::max(mostError * priced, timed / gain);
}

/// Infinite as soon as the parts are sure to take `limit` or more.
double Reviewer::timeWithin(const Fusions &parts, double limit) {
  double total = 0;
  for (const Fusion &part : parts)
    total += getLeastSeconds(part);
  for (const Fusion &part : parts) {
    if (total >= limit)
      return INFINITY;
    total += time(part).total - getLeastSeconds(part);
  }
  return total;
}

/// `fusion` does the work of the `present` ones.
void Reviewer::tryCutting(const Fusion &fusion, const Fusions &present) {
  double before = time(present).total, least = before, gain = Judge::leastGain;
  Fusions best;
  auto consider = [&](const Fusions &parts, double needed) {
    double handicap =
        storeFarMore(parts, present, budget.gpu) ? leastSpendthriftGain : 1;
    if (parts.empty() || (needed > 1 && isHopeless(parts, present, needed)))
      return;
    double limit = std::min(least, before / needed) / handicap;
    if (double seconds = timeWithin(parts, limit) * handicap;
        seconds < least && seconds * needed < before) {
      gain = needed;
      least = seconds;
      best = parts;
    }
  };
  auto getGain = [&](const Fusions &parts) {
    return countStored(parts) > countStored(present) ? Judge::leastGain
                                                     : leastFreeGain;
  };
  if (present.size() > 1)
    consider({fusion}, getGain({fusion}));
  DenseSet<Value> stored(llvm::from_range,
                         llvm::make_first_range(findWriters(fusions)));
  for (const Fusion &replaced : present)
    for (Value result : replaced.results)
      stored.erase(result);
  Rivals rivals{fusion, stored, positional, once};
  // No kernel may be slower than its ops are one by one.
  consider(rivals.unfuse(), 1);
  for (const Fusions &parts : rivals.list())
    consider(parts, getGain(parts));
  if (least * gain < before)
    compare(present, std::move(best), gain);
}

/// Draws the line anew between a kernel without products and one that feeds it.
void Reviewer::tryJoining(const Fusion &reader) {
  auto isPlain = [](const Fusion &fusion) {
    return llvm::none_of(fusion.results, mustBeStored);
  };
  SetVector<Value> sources = reader.getSources();
  DenseMap<Value, size_t> writers = findWriters(fusions);
  for (Value source : sources) {
    auto own = writers.find(reader.results.front()),
         writer = writers.find(source);
    if (own == writers.end() || fusions[own->second].inside != reader.inside)
      return;
    if (writer == writers.end() || !isPlain(reader) ||
        !isPlain(fusions[writer->second]))
      continue;
    Fusions pair{fusions[writer->second], reader};
    DenseSet<Value> needed;
    for (auto [number, other] : llvm::enumerate(fusions))
      if (number != own->second)
        needed.insert_range(other.getSources());
    Fusion both = reader;
    both.notes.clear();
    both.inside.insert_range(pair[0].inside);
    for (Value result : pair[0].results)
      if (needed.contains(result) ||
          !llvm::all_of(result.getUsers(), isUnscheduledMath))
        both.results.push_back(result);
    // Only one of the writer's results need bring the pair up.
    if (*llvm::find_if(sources, [&](Value each) {
          return llvm::is_contained(pair[0].results, each);
        }) != source)
      continue;
    tryCutting(both, pair);
    writers = findWriters(fusions);
  }
}

std::vector<Fusion> chooseAndReview(func::FuncOp function,
                                    const AxisSizes &sizes,
                                    const AxisClasses &classes,
                                    const Budget &budget, const Judge &judge) {
  // What cannot be scheduled merely loses here; the search proper reports it.
  ScopedDiagnosticHandler quiet(function.getContext(),
                                [](Diagnostic &) { return success(); });
  FailureOr<NominalSizes> planned = NominalSizes::compute(function);
  if (failed(planned) || !function.getOps<KernelOp>().empty())
    return chooseFusions(function, sizes, classes, budget);
  Reviewer reviewer(function, sizes, classes, budget, judge, *planned);
  auto tryCuttingEach = [&] {
    for (const Fusion &fusion : Fusions(reviewer.fusions))
      if (fusion.inside.size() > 1 && !fusion.repairs())
        reviewer.tryCutting(fusion, {fusion});
  };
  tryCuttingEach();
  reviewer.tryOtherPrices();
  tryCuttingEach();
  for (const Fusion &fusion : Fusions(reviewer.fusions))
    if (!multiplies(fusion))
      reviewer.tryJoining(fusion);
  return std::move(reviewer.fusions);
}

} // namespace ncd::diagram
