//===- Review.cpp - The cost model's word on fusion's cuts ----------------===//
//
// Fusion prices its cuts roughly, before there is a schedule to cost. Here each
// kernel is scheduled on trial, and compared with other ways to cut its math.
// Each place is decided alone, and equal kernels are timed once.
//
//===----------------------------------------------------------------------===//

#include "Review.h"
#include "Kernels.h"
#include "Terms/Positional.h"
#include "Terms/Queries.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"

#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace ncd::diagram {

/// Times are too rough to overrule fusion for less.
constexpr double leastGain = 1.1;
/// Blocks that wait for one another, and their workspace, must gain this much.
constexpr double leastChainGain = 1.03;
/// Workspace that grows faster than the data must gain this much.
constexpr double leastSpendthriftGain = 2;

using Fusions = std::vector<Fusion>;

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

static bool multiplies(const Fusion &fusion) {
  return llvm::any_of(fusion.inside, [](Value value) {
    return value.getDefiningOp<ContractOp>() != nullptr;
  });
}

static double countBytes(ValueRange arrays) {
  return countTypicalBytes(arrays.getTypes());
}

/// Whether `others` store more than `present` read and write together.
static bool storeFarMore(ArrayRef<Fusion> others, ArrayRef<Fusion> present) {
  SetVector<Value> touched;
  double excess = 0;
  for (const Fusion &fusion : present) {
    touched.insert_range(fusion.getSources());
    touched.insert_range(fusion.results);
    excess -= countBytes(fusion.results);
  }
  for (const Fusion &fusion : others)
    excess += countBytes(fusion.results);
  return excess > countBytes(touched.getArrayRef());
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
  Times time(const Fusion &fusion);
  Times time(ArrayRef<Fusion> some);
  double getLeastSeconds(ArrayRef<Fusion> parts, const Fusion &whole) const;
  Fusions cutAt(const Fusion &fusion, const Fusions &present,
                function_ref<bool(Value)> isCut) const;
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
};

} // namespace

/// Builds a fusion's kernels in a function of their own, whose axes are those
/// of the real one.
Times Reviewer::time(const Fusion &fusion) {
  Graph graph(sizes, function.getLoc());
  auto isInside = [&](Value value) { return fusion.inside.contains(value); };
  if (failed(
          readMath(graph, fusion.results, isInside, classes, SIZE_MAX, once)) ||
      (fusion.inside.size() > 1 &&
       !fitsParameters(graph, fusion.results, sizes)))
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
    if (auto first = llvm::find_if(fusions, isFirst); first != fusions.end())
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
    if (atStake > 0 && atStake >= (leastGain - 1) * first.total)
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
      if (!storeFarMore(others, present))
        compare(present, std::move(others),
                other.sumsAcrossBlocks == Budget::Never &&
                        time(present).chained > 0
                    ? 1 / leastChainGain
                    : leastGain);
}

/// A kernel for each of a fusion's results, and for each value that is cut.
Fusions Reviewer::cutAt(const Fusion &fusion, const Fusions &present,
                        function_ref<bool(Value)> isCut) const {
  DenseMap<Value, size_t> writers = findWriters(fusions);
  for (const Fusion &replaced : present)
    for (Value result : replaced.results)
      writers.erase(result);
  auto isStored = [&](Value value) {
    Operation *op = value.getDefiningOp();
    return llvm::is_contained(fusion.results, value) || once.contains(value) ||
           (!isa<ViewOp>(op) && !op->hasAttr(recomputedAttrName) &&
            !positional.contains(value) && isCut(value));
  };
  SetVector<Value> wanted(fusion.results.begin(), fusion.results.end());
  Fusions parts;
  for (size_t next = 0; next < wanted.size(); ++next) {
    parts.push_back(fusion.cut(wanted[next], isStored));
    for (Value source : parts.back().getSources())
      if (fusion.inside.contains(source) && !writers.contains(source))
        wanted.insert(source);
  }
  llvm::sort(parts, [](const Fusion &a, const Fusion &b) {
    return a.results.front().getDefiningOp()->isBeforeInBlock(
        b.results.front().getDefiningOp());
  });
  return parts;
}

/// A bound that spares the search: each part is launched, writes what is new,
/// and does its dense products.
double Reviewer::getLeastSeconds(ArrayRef<Fusion> parts,
                                 const Fusion &whole) const {
  double total = 0;
  for (const Fusion &part : parts) {
    double moved = 0, multiplied = 0;
    for (Value array :
         llvm::concat<const Value>(part.results, part.getSources()))
      if (whole.inside.contains(array) && !array.getDefiningOp<ScatterOp>())
        moved += planned.getBytes(arrayTypeOf(array));
    for (Value value : part.inside) {
      auto product = value.getDefiningOp<ContractOp>();
      if (!product ||
          llvm::any_of(product->getOperands(),
                       [&](Value operand) {
                         return part.inside.contains(operand) &&
                                !operand.getDefiningOp<ViewOp>();
                       }) ||
          !llvm::is_contained(part.results, value))
        continue;
      double flops = 2;
      for (Axis axis : unionOfAxes(product->getOperands()))
        flops *= double(planned.get(axis));
      multiplied +=
          flops / budget.getFlopsPerByte(placeLargeProduct(
                      elementTypeOf(product.getLhs()), elementTypeOf(value),
                      budget.gpu, budget.launch.tf32));
    }
    total += 1 + std::max(moved, multiplied) / budget.launchBytes;
  }
  return total * budget.gpu.launchSeconds;
}

/// Gives the parts that come after all of the products one kernel.
static Fusions joinEpilogues(const Fusion &whole, Fusions parts) {
  DenseSet<Value> early;
  SmallVector<Value> late;
  for (const Fusion &part : llvm::reverse(parts))
    if (multiplies(part) || early.contains(part.results.front())) {
      early.insert_range(part.results);
      early.insert_range(part.getSources());
    } else if (llvm::is_contained(whole.results, part.results.front())) {
      late.push_back(part.results.front());
    }
  size_t count = parts.size();
  llvm::erase_if(parts, [&](const Fusion &part) {
    return !early.contains(part.results.front());
  });
  if (parts.empty() || count < parts.size() + 2 || late.empty() ||
      llvm::any_of(late, mustBeStored))
    return {};
  parts.push_back(
      whole.cut(late, [&](Value value) { return early.contains(value); }));
  return parts;
}

/// `fusion` does the work of the `present` ones.
void Reviewer::tryCutting(const Fusion &fusion, const Fusions &present) {
  double touched = countBytes(fusion.results) +
                   countBytes(fusion.getSources().getArrayRef());
  auto meetsProduct = [&](Value value) {
    return value.getDefiningOp<ContractOp>() ||
           llvm::any_of(value.getUsers(), [&](Operation *user) {
             return isa<ContractOp>(user) &&
                    fusion.inside.contains(user->getResult(0));
           });
  };
  // From not fusing at all to only parting the results.
  std::function<bool(Value)> ways[] = {
      [](Value) { return true; },
      [&](Value value) {
        return meetsProduct(value) ||
               isa<ReduceOp, ScanOp>(value.getDefiningOp());
      },
      [&](Value value) {
        return meetsProduct(value) && countBytes(value) <= touched;
      },
      [&](Value value) {
        return meetsProduct(value) && !value.getDefiningOp<ContractOp>() &&
               countBytes(value) <= touched;
      },
      [](Value) { return false; }};
  double before = time(present).total, least = before, gain = leastGain;
  Fusions best;
  auto consider = [&](const Fusions &parts, double needed) {
    double handicap = storeFarMore(parts, present) ? leastSpendthriftGain : 1;
    if (parts.empty() ||
        getLeastSeconds(parts, fusion) * handicap * needed >= before)
      return;
    if (double seconds = time(parts).total * handicap; seconds < least) {
      gain = needed;
      least = seconds;
      best = parts;
    }
  };
  if (present.size() > 1)
    consider({fusion}, gain);
  for (auto [number, isCut] : llvm::enumerate(ways)) {
    Fusions parts = cutAt(fusion, present, isCut);
    // No kernel may be slower than its ops are one by one.
    if (parts.size() > 1)
      consider(parts, number == 0 ? 1 : gain);
    if (number > 0)
      consider(joinEpilogues(fusion, std::move(parts)), gain);
  }
  if (least * gain < before)
    compare(present, std::move(best), gain);
}

/// Draws the line anew between a kernel without products and one that feeds it.
void Reviewer::tryJoining(const Fusion &reader) {
  auto isPlain = [](const Fusion &fusion) {
    return llvm::none_of(fusion.results, mustBeStored);
  };
  SetVector<Value> sources = reader.getSources();
  for (Value source : sources) {
    DenseMap<Value, size_t> writers = findWriters(fusions);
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
        }) == source)
      tryCutting(both, pair);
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
  reviewer.tryOtherPrices();
  for (const Fusion &fusion : Fusions(reviewer.fusions))
    if (fusion.inside.size() > 1)
      reviewer.tryCutting(fusion, {fusion});
  for (const Fusion &fusion : Fusions(reviewer.fusions))
    if (!multiplies(fusion))
      reviewer.tryJoining(fusion);
  return std::move(reviewer.fusions);
}

} // namespace ncd::diagram
