//===- Search.cpp - Choosing a kernel's parameters ------------------------===//

#include "ncd/Schedule/Search.h"

#include "Hedges.h"
#include "ncd/Schedule/Text.h"

#include <map>

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {
namespace {

using Sizes = SmallVector<int64_t, 16>;
constexpr unsigned none = KernelModel::none;
constexpr size_t maxRanked = 5;
/// No array of more elements fits on any chip.
constexpr int64_t maxTileElements = 1 << 17;
/// A split adds a workspace and a merge, so it must win clearly.
constexpr double splitHandicap = 1.15;
/// DRAM bounds a kernel that only copies, so the model finds all large tiles
/// equal. It gives up this share of its time for an SM that is full of warps,
/// of which some load while others store.
constexpr double emptyHandicap = 0.02;

struct Trial {
  Binding binding;
  int64_t sharedBytes = 0, registers = 0, arrayRegisters = 0, registerLimit = 0;
  /// By what share it is over its budgets; shared memory weighs more, since
  /// registers can spill.
  double excess = std::numeric_limits<double>::infinity();
  Prediction prediction;
  /// What its time in the hedge, or its few warps, make of its rank.
  double hedging = 1;

  std::pair<double, double> getRank() const {
    return {excess, prediction.seconds * hedging *
                        (binding.splits > 1 ? splitHandicap : 1)};
  }
  bool operator<(const Trial &other) const {
    return getRank() < other.getRank();
  }
};

class Search {
public:
  Search(const KernelModel &model, const Gpu &gpu)
      : model(model), kernel(model.kernel), gpu(gpu),
        counter(model, Counter::Quick), hedger(model, gpu.sms) {}

  LogicalResult checkPins();
  void run();
  void preferLessTraffic();
  LogicalResult checkWinner();
  SearchResult getResult();

private:
  Sizes orPinned(StringRef name, Sizes choices);
  Sizes getWarpChoices();
  Sizes getSplitChoices(double blocks, const Counts &counts,
                        const Resources &resources);
  Resources map(const Binding &binding) const {
    return {model, binding, KernelMapping(model, binding, gpu), gpu};
  }
  void vary(Binding binding, ArrayRef<unsigned> parameters);
  void trySizes(Binding binding);
  Trial measure(const Binding &binding, const Resources &resources) const;
  void consider(Trial trial, const Counts &counts, const Resources &resources,
                const std::optional<Hedge> &hedge);
  void time(Trial trial, const Counts &counts, const Resources &resources);
  std::string describeExcess(const Trial &trial) const;
  std::optional<Candidate> findOverBudget();
  InFlightDiagnostic refuse();

  const KernelModel &model;
  KernelOp kernel;
  const Gpu &gpu;
  Counter counter;
  Hedger hedger;
  std::vector<Sizes> choices;
  Sizes warpChoices, stageChoices;
  /// The best trial for each set of sizes.
  std::map<SmallVector<int64_t, 4>, Trial> trials;
  Trial best;
  int64_t evaluated = 0;
};

} // namespace

Parameters getParameters(const KernelModel &model, const Binding &binding) {
  Parameters parameters;
  for (auto [parameter, size] : llvm::zip(model.parameters, binding.sizes))
    parameters.emplace_back(parameter.name.str(), size);
  parameters.emplace_back("warps", binding.warps);
  parameters.emplace_back("stages", binding.stages);
  if (model.splittable != none)
    parameters.emplace_back("splits", binding.splits);
  if (binding.splits > 1)
    parameters.emplace_back("launches", binding.launches);
  if (binding.cluster > 1)
    parameters.emplace_back("cluster", binding.cluster);
  return parameters;
}

/// The sizes worth trying, up to the first that covers the axis.
static Sizes getSizeChoices(const KernelModel::Parameter &parameter) {
  Sizes sizes;
  if (parameter.divisor == 1) {
    for (int64_t size = 1; size <= 16384; size *= 2)
      sizes.push_back(size);
  } else if (parameter.summed && parameter.contiguous) {
    sizes = {16, 32, 64, 128, 256};
  } else if (parameter.rows || parameter.contiguous) {
    sizes = {16, 32, 64, 128, 192, 256};
  } else if (parameter.summed && parameter.columns) {
    sizes = {16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 256};
  } else {
    sizes = {16, 32, 64, 96, 128, 192, 256};
  }
  llvm::erase_if(sizes, [&](int64_t size) { return size % parameter.divisor; });
  auto *covers = llvm::lower_bound(sizes, parameter.extent);
  if (covers != sizes.end())
    sizes.erase(covers + 1, sizes.end());
  return sizes;
}

Sizes Search::orPinned(StringRef name, Sizes sizes) {
  std::optional<int64_t> pinned = kernel.getParameter(name);
  return pinned ? Sizes{*pinned} : std::move(sizes);
}

Sizes Search::getWarpChoices() {
  if (model.products.empty())
    return {1, 2, 4, 8, 16, 32};
  // Three warpgroups divide 192 rows, which single warps have no need of.
  return gpu.getArch().instructions.front().warps > 1
             ? Sizes{1, 2, 4, 8, 12, 16}
             : Sizes{1, 2, 4, 8, 16};
}

/// Splitting is for kernels with too few blocks to give each SM one.
Sizes Search::getSplitChoices(double blocks, const Counts &counts,
                              const Resources &resources) {
  if (model.splittable == none)
    return {1};
  Sizes splits{1};
  double steps = counts.longest[model.splittable];
  if (blocks > 0 && blocks < double(gpu.sms))
    for (int64_t perSm : {int64_t(1), int64_t(2), resources.residentBlocks})
      for (int64_t fewer : {1, 2, 4}) {
        auto count =
            int64_t(std::min(double(gpu.sms * perSm) / blocks, steps)) / fewer;
        if (count > 1 && !llvm::is_contained(splits, count))
          splits.push_back(count);
      }
  return orPinned("splits", splits);
}

Trial Search::measure(const Binding &binding,
                      const Resources &resources) const {
  auto over = [](int64_t used, int64_t limit) {
    return std::max(0.0, double(used - limit) / double(limit));
  };
  const Mapping &mapping = resources.mapping;
  return {binding,
          mapping.wantedBytes,
          resources.registers,
          resources.arrayRegisters,
          mapping.registers,
          100 * over(mapping.wantedBytes, gpu.sharedBytesPerBlock) +
              over(resources.registers, mapping.registers)};
}

void Search::consider(Trial trial, const Counts &counts,
                      const Resources &resources,
                      const std::optional<Hedge> &hedge) {
  trial.prediction = predict(model, trial.binding, counts, resources, gpu);
  if (hedge && trial.prediction.seconds > 0)
    trial.hedging = std::pow(
        predict(hedge->model, trial.binding, hedge->counts, resources, gpu)
                .seconds /
            trial.prediction.seconds,
        hedge->weight);
  if (model.products.empty() && model.work.empty())
    trial.hedging *=
        1 + emptyHandicap *
                (1 - double(resources.residentBlocks * trial.binding.warps) /
                         double(gpu.warpsPerSm));
  ++evaluated;
  Trial &kept = trials[trial.binding.sizes];
  kept = std::min(kept, trial);
  best = std::min(best, kept);
}

void Search::time(Trial trial, const Counts &counts,
                  const Resources &resources) {
  std::optional<Hedge> hedge = hedger.find(trial.binding, counts);
  std::optional<int64_t> launches =
      model.mayMergeInLaunch ? kernel.getParameter("launches") : 2;
  // The mapping of a split in one launch is the same for any number of parts.
  std::optional<KernelMapping> merging;
  for (int64_t splits :
       hedge ? getSplitChoices(hedge->blocks, hedge->counts, resources)
             : getSplitChoices(counts.visits.front(), counts, resources)) {
    trial.binding.splits = splits;
    if (splits == 1 || launches != 1)
      consider(trial, counts, resources, hedge);
    if (splits == 1 || launches == 2)
      continue;
    Binding binding = trial.binding;
    binding.launches = 1;
    if (!merging)
      merging.emplace(model, binding, gpu);
    Resources own(model, binding, *merging, gpu);
    consider(measure(binding, own), counts, own, hedge);
  }
  // Larger clusters do not fill a GPU's groups of SMs evenly.
  if (trial.binding.cluster > 1 || kernel.getParameter("cluster") ||
      resources.mapping.roles.producerWarps == 0 || gpu.sms % 2 != 0)
    return;
  trial.binding.cluster = 2;
  if (Resources paired = map(trial.binding); paired.mapping.cluster == 2)
    time(trial, counts, paired);
}

void Search::trySizes(Binding binding) {
  if (!trials.try_emplace(binding.sizes).second)
    return;
  double largest = 1;
  for (const KernelModel::Variable &variable : model.variables)
    largest = std::max(largest, model.getElements(variable.dims, binding));
  if (largest > maxTileElements && trials.size() > 1)
    return;
  std::optional<Counts> counts;
  binding.splits = 1;
  binding.launches = 2;
  binding.cluster = kernel.getParameter("cluster").value_or(1);
  for (int64_t warps : warpChoices) {
    binding.warps = warps;
    bool idle =
        double(warps * WarpSize) > largest && warps > warpChoices.front();
    bool crowded =
        largest > double(warps * WarpSize) * 512 && warps < warpChoices.back();
    for (int64_t stages : idle || crowded ? Sizes() : stageChoices) {
      binding.stages = stages;
      Resources resources = map(binding);
      Trial trial = measure(binding, resources);
      if (trial.excess > best.excess)
        break;
      if (!counts)
        counts = counter.count(binding);
      time(trial, *counts, resources);
    }
  }
}

void Search::vary(Binding binding, ArrayRef<unsigned> parameters) {
  if (parameters.empty())
    return trySizes(binding);
  for (int64_t size : choices[parameters.front()]) {
    binding.sizes[parameters.front()] = size;
    vary(binding, parameters.drop_front());
  }
}

void Search::run() {
  warpChoices = orPinned("warps", getWarpChoices());
  bool streamsLoads = llvm::any_of(model.transfers, [&](const auto &transfer) {
    return !transfer.back && model.getStream(transfer.scope) != none;
  });
  stageChoices =
      orPinned("stages", streamsLoads ? Sizes{1, 2, 3, 4} : Sizes{1});
  Binding smallest;
  SmallVector<unsigned> grouped, streamed;
  for (auto [index, parameter] : llvm::enumerate(model.parameters)) {
    choices.push_back(orPinned(parameter.name, getSizeChoices(parameter)));
    smallest.sizes.push_back(choices.back().front());
    if (choices.back().size() > 1)
      (parameter.streamed ? streamed : grouped).push_back(index);
  }
  trySizes(smallest);

  // Up to three sizes are tried in every combination. More are tried three at a
  // time, with the others held at their best so far, until nothing improves.
  constexpr size_t window = 3;
  auto open = llvm::to_vector(llvm::concat<unsigned>(grouped, streamed));
  for (Binding before; !(before == best.binding);) {
    before = best.binding;
    for (size_t first = 0; first < open.size(); ++first) {
      vary(best.binding, ArrayRef(open).take_front(window));
      std::rotate(open.begin(), open.begin() + 1, open.end());
    }
  }
}

/// Traffic is exact where times are rough. If transfers fill much of a kernel's
/// time, a little of it is given up for clearly fewer of them.
void Search::preferLessTraffic() {
  constexpr double slower = 1.04, lighter = 0.8;
  auto getTraffic = [](const Trial &trial) {
    return trial.prediction.readBytes + trial.prediction.writeBytes;
  };
  Trial fastest = best;
  if (fastest.prediction.transferSeconds < fastest.prediction.seconds / 2)
    return;
  bool found = false;
  for (const auto &[sizes, trial] : trials)
    if (trial.excess == 0 &&
        trial.getRank().second <= slower * fastest.getRank().second &&
        getTraffic(trial) < lighter * getTraffic(fastest) &&
        trial.prediction.dramBytes <= fastest.prediction.dramBytes &&
        (!found || trial < best)) {
      best = trial;
      found = true;
    }
}

InFlightDiagnostic Search::refuse() {
  return emitError(kernel.getLoc(), "kernel '") << kernel.getName() << "': ";
}

LogicalResult Search::checkPins() {
  constexpr int64_t maxStages = 16, maxSplits = 4096;
  int64_t maxCluster = gpu.getArch().maxCluster;
  auto checkLimit = [&](StringRef name, int64_t limit) -> LogicalResult {
    int64_t value = kernel.getParameter(name).value_or(1);
    if (value <= limit)
      return success();
    return refuse() << name << " = " << value << " is " << value - limit
                    << " over the limit of " << limit;
  };
  for (const KernelModel::Parameter &parameter : model.parameters) {
    int64_t size = kernel.getParameter(parameter.name).value_or(0);
    if (failed(checkLimit(parameter.name, 8 * maxTileElements)))
      return failure();
    if (int64_t rest = size % parameter.divisor)
      return refuse() << parameter.name.getValue() << " = " << size
                      << " must be a multiple of " << parameter.divisor
                      << ", the tile of a matrix product; it is "
                      << parameter.divisor - rest << " short of "
                      << size - rest + parameter.divisor;
  }
  if (kernel.getParameter("splits").value_or(1) > 1 && model.splittable == none)
    return refuse() << "it has no stream with a 'merge' to split";
  if (kernel.getParameter("splits") > 1 &&
      kernel.getParameter("launches") == 1 && !model.mayMergeInLaunch)
    return refuse() << "its split needs a second launch, since it has another "
                       "stream, writes before this one, or has blocks that "
                       "wait for each other";
  if (kernel.getParameter("cluster").value_or(1) > 1 && maxCluster == 1)
    return refuse() << gpu.target << " has no clusters";
  return failure(failed(checkLimit("warps", MaxWarps)) ||
                 failed(checkLimit("stages", maxStages)) ||
                 failed(checkLimit("splits", maxSplits)) ||
                 failed(checkLimit("launches", 2)) ||
                 failed(checkLimit("cluster", maxCluster)));
}

std::string Search::describeExcess(const Trial &trial) const {
  if (trial.sharedBytes > gpu.sharedBytesPerBlock)
    return text("needs {0} bytes of shared memory, {1} more than the {2} that "
                "a block has",
                trial.sharedBytes, trial.sharedBytes - gpu.sharedBytesPerBlock,
                gpu.sharedBytesPerBlock);
  return text("needs {0} registers a thread, {1} more than the {2} that {3} "
              "warps leave",
              trial.registers, trial.registers - trial.registerLimit,
              trial.registerLimit, trial.binding.warps);
}

/// Where nothing is pinned, the least excess is the best that can be done.
LogicalResult Search::checkWinner() {
  const Binding &binding = best.binding;
  const KernelModel::Dims &group = model.scopes.front().dims;
  if (int64_t pieces =
          group.empty() ? 1 : model.getPieces(group.back(), binding);
      pieces % binding.cluster)
    return refuse() << "cluster = " << binding.cluster << " must divide the "
                    << pieces << " pieces of the group's last axis, and leaves "
                    << pieces % binding.cluster << " over";
  bool pinned = llvm::any_of(kernel.getParameters(), [](NamedAttribute entry) {
    return isa<IntegerAttr>(entry.getValue());
  });
  if (best.excess == 0 || !pinned)
    return success();
  std::string message =
      text("the nearest that its pins allow is [{0}], which {1}",
           spell(getParameters(model, binding)), describeExcess(best));
  // The estimate of the registers beside the arrays is too rough to refuse on.
  if (best.sharedBytes <= gpu.sharedBytesPerBlock &&
      best.registers > best.registerLimit &&
      best.arrayRegisters <= best.registerLimit) {
    emitWarning(kernel.getLoc(), "kernel '")
        << kernel.getName() << "' may spill: " << message;
    return success();
  }
  return refuse() << message;
}

/// Names the part of the time in which a loser falls furthest behind.
static std::string judge(const Prediction &loser, const Prediction &winner) {
  std::pair<double, std::string> gaps[] = {
      {(loser.tensorSeconds - winner.tensorSeconds) * 1.5,
       text("it issues {0} more tensor FLOPs, on padding or masked scores",
            percent(loser.tensorFlops / winner.tensorFlops - 1))},
      {loser.computeSeconds - winner.computeSeconds,
       text("its arithmetic takes {0} longer, in {1:f1} waves",
            seconds(loser.computeSeconds - winner.computeSeconds),
            loser.waves)},
      {loser.transferSeconds - winner.transferSeconds,
       text("its transfers take {0} longer, for {1}",
            seconds(loser.transferSeconds - winner.transferSeconds),
            bytes(loser.readBytes + loser.writeBytes))},
      {loser.stallSeconds - winner.stallSeconds,
       text("it waits {0} longer on latency, or for want of overlap",
            seconds(loser.stallSeconds - winner.stallSeconds))}};
  if (loser.seconds < winner.seconds)
    return "it gains too little for its traffic or its merge";
  auto [gap, reason] = *llvm::max_element(gaps);
  if (loser.seconds == winner.seconds)
    return "it ties";
  return gap > (loser.seconds - winner.seconds) / 4
             ? reason
             : "its overlap and its launches cost more";
}

/// Tries the next larger value of each size, whatever its budgets say.
std::optional<Candidate> Search::findOverBudget() {
  std::optional<Candidate> found;
  double least = best.prediction.seconds;
  for (auto [index, sizes] : llvm::enumerate(choices)) {
    Binding binding = best.binding;
    const auto *next = llvm::upper_bound(sizes, binding.sizes[index]);
    if (next == sizes.end())
      continue;
    binding.sizes[index] = *next;
    Resources resources = map(binding);
    Trial trial = measure(binding, resources);
    Prediction prediction =
        predict(model, binding, counter.count(binding), resources, gpu);
    if (trial.excess > 0 && prediction.seconds < least) {
      least = prediction.seconds;
      found = {getParameters(model, binding), prediction,
               "it " + describeExcess(trial)};
    }
  }
  return found;
}

SearchResult Search::getResult() {
  std::vector<const Trial *> ranked;
  for (const auto &[sizes, trial] : trials)
    if (trial.excess == 0 && sizes != best.binding.sizes)
      ranked.push_back(&trial);
  llvm::sort(ranked, [](const Trial *a, const Trial *b) {
    return std::pair(a->getRank(), a->binding.sizes) <
           std::pair(b->getRank(), b->binding.sizes);
  });
  SearchResult result{{{getParameters(model, best.binding), best.prediction}},
                      findOverBudget(),
                      evaluated,
                      best.excess == 0};
  for (const Trial *trial : ArrayRef(ranked).take_front(maxRanked - 1))
    result.ranking.push_back({getParameters(model, trial->binding),
                              trial->prediction,
                              judge(trial->prediction, best.prediction)});
  return result;
}

/// All that a search reads of a kernel, as numbers. Its bounds and index
/// expressions show in the counts for one binding.
static std::vector<double> getFingerprint(const KernelModel &model) {
  std::vector<double> key;
  auto add = [&](auto... values) { (key.push_back(double(values)), ...); };
  auto addAll = [&](const auto &values) {
    add(values.size());
    llvm::for_each(values, add);
  };
  KernelOp kernel = model.kernel;
  kernel.walk([&](Operation *op) {
    if (Attribute given = op->getAttr(MappingAttrName))
      add(reinterpret_cast<uintptr_t>(given.getAsOpaquePointer()));
  });
  add(model.splittable, model.dims.size(), model.variables.size(),
      model.products.size(), hasGuessedBatch(model), model.mayMergeInLaunch);
  for (StringRef name : {"warps", "stages", "splits", "launches", "cluster"})
    add(kernel.getParameter(name).value_or(0));
  for (const KernelModel::Parameter &parameter : model.parameters)
    add(kernel.getParameter(parameter.name).value_or(0));
  for (const KernelModel::Dim &dim : model.dims)
    add(dim.size, dim.scope, dim.parameter, dim.fixedTile, dim.dynamic,
        dim.work);
  for (const KernelModel::Scope &scope : model.scopes) {
    add(scope.kind, scope.parent, scope.begin, scope.end,
        scope.controlledByData, scope.controlledByTiles);
    addAll(scope.controls);
  }
  for (const KernelModel::Variable &array : model.variables) {
    Type type = arrayTypeOf(array.value).getElementType();
    add(reinterpret_cast<uintptr_t>(type.getAsOpaquePointer()), array.level,
        array.born, array.dies, array.free);
    addAll(array.dims);
  }
  for (const KernelModel::Transfer &transfer : model.transfers) {
    add(transfer.variable, transfer.back, transfer.arrayBytes, transfer.box,
        transfer.alignment, transfer.adds, transfer.window, transfer.indexes,
        transfer.covers.size());
    addAll(transfer.strides);
  }
  for (const KernelModel::Product &product : model.products)
    add(product.lhs, product.rhs, product.result, product.accumulates,
        product.chained, product.sum);
  for (const KernelModel::Work &work : model.work) {
    add(work.scope, work.alu, work.f64, work.special, work.reduced.size(),
        work.lags);
    addAll(work.dims);
    if (auto scan = dyn_cast<ScanOp>(work.op))
      add(model.findDim(work.scope, scan.getAxisAttr()));
    addAll(work.ignored);
  }
  Binding probe;
  probe.sizes.assign(model.parameters.size(), 16);
  Counts counts = Counter(model, Counter::Quick).count(probe);
  addAll(counts.visits);
  addAll(counts.elements);
  return key;
}

FailureOr<SearchResult> Searcher::search(const KernelModel &model) {
  std::vector<double> key = getFingerprint(model);
  // One that does not fit may have a warning, which a trial would have hidden.
  if (!known.contains(key) || !known.at(key).fits) {
    Search search(model, gpu);
    if (failed(search.checkPins()))
      return failure();
    search.run();
    search.preferLessTraffic();
    if (failed(search.checkWinner()))
      return failure();
    known.insert_or_assign(key, search.getResult());
  }
  SearchResult result = known.at(key);
  auto rename = [&](Candidate &candidate) {
    for (auto [parameter, entry] :
         llvm::zip(model.parameters, candidate.parameters))
      entry.first = parameter.name.str();
  };
  llvm::for_each(result.ranking, rename);
  if (result.overBudget)
    rename(*result.overBudget);
  return result;
}

} // namespace ncd
