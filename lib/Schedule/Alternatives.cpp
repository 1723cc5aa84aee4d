//===- Alternatives.cpp - Choosing among the ways to fuse a function ------===//
//
// Fusion consults the cost model on its cuts. The forms of a causal sum are
// different math, so between those the model decides for a whole function.
//
//===----------------------------------------------------------------------===//

#include "Pinner.h"

#include "ncd/Dialect/Diagram/Analysis/Derivation.h"
#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/Transforms/Checkpoints.h"
#include "ncd/Dialect/Diagram/Transforms/FiniteMasks.h"
#include "ncd/Dialect/Diagram/Transforms/Repairs.h"
#include "ncd/Schedule/Schedule.h"
#include "ncd/Schedule/Text.h"

#include "mlir/IR/OwningOpRef.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {

/// A copy beside the function, where it sees the module's attributes.
static OwningOpRef<func::FuncOp> copy(func::FuncOp function) {
  return cast<func::FuncOp>(OpBuilder(function).clone(*function));
}

/// Whether `other` stores more than `function` does by all of its arguments and
/// results. Such workspace grows faster than the data, whatever time it saves.
static bool storesFarMore(func::FuncOp other, func::FuncOp function) {
  auto countBytes = [](func::FuncOp fused, TypeRange arrays) {
    FailureOr<NominalSizes> sizes = NominalSizes::compute(fused);
    double bytes = 0;
    for (Type array : arrays)
      bytes += failed(sizes) ? 0 : sizes->getBytes(cast<ArrayType>(array));
    return bytes;
  };
  auto countStored = [&](func::FuncOp fused) {
    SmallVector<Type> arrays;
    for (KernelOp kernel : fused.getOps<KernelOp>())
      if (!kernel.getUpdated())
        llvm::append_range(arrays, kernel.getResultTypes());
    return countBytes(fused, arrays);
  };
  return countStored(other) >
         countStored(function) +
             countBytes(function, function.getArgumentTypes()) +
             countBytes(function, function.getResultTypes());
}

namespace {

class CostModel : public Judge {
public:
  explicit CostModel(const Gpu &gpu) : gpu(gpu), searcher(gpu) {}

  Times time(func::FuncOp trial) const override;
  std::string compare(size_t kernels, double time, size_t rivals,
                      double rivalTime, bool rivalsWin) const override;

private:
  const Gpu &gpu;
  mutable Searcher searcher;
};

} // namespace

Times CostModel::time(func::FuncOp trial) const {
  Pinner none;
  FailureOr<std::vector<Choice>> choices =
      bindKernels(trial, gpu, none, searcher);
  if (failed(choices))
    return {INFINITY};
  Times times;
  for (const Choice &choice : *choices) {
    // The kernel that a split ends with is in the prediction for the split.
    if (choice.merges)
      continue;
    if (!choice.search.fits)
      return {INFINITY};
    const Prediction &prediction = choice.search.ranking.front().prediction;
    auto getShare = [&](bool holds) { return holds ? prediction.seconds : 0; };
    times +=
        {prediction.seconds, getShare(prediction.regime == Regime::Compute),
         getShare(prediction.regime == Regime::Bandwidth),
         getShare(KernelOp(choice.kernel).countChainedAxes().has_value())};
  }
  return times;
}

std::string CostModel::compare(size_t kernels, double time, size_t rivals,
                               double rivalTime, bool rivalsWin) const {
  auto describe = [](size_t count, double taken) {
    return text("{0} kernel(s) in {1}", count,
                std::isfinite(taken) ? seconds(taken)
                                     : "more memory than there is");
  };
  return text("compare {0} with {1}: the {2}", describe(kernels, time),
              describe(rivals, rivalTime),
              rivalsWin          ? "second wins"
              : rivalTime < time ? "second gains too little"
                                 : "first wins");
}

/// The other forms of a function's causal sums. Stored states leave more
/// blocks. A dynamic axis may turn out to be long, so only a static one stays
/// quadratic.
static std::vector<Budget> listOtherForms(func::FuncOp math, const Gpu &gpu) {
  std::vector<Budget> budgets{Budget(gpu, math)};
  budgets.back().statesOnChip = false;
  budgets.back().chunk *= 2;
  if (llvm::none_of(math.getArgumentTypes(), [](Type type) {
        return llvm::any_of(cast<ArrayType>(type).getAxes(),
                            std::mem_fn(&Axis::isDynamic));
      }))
    budgets.emplace_back(gpu, math).chunk = 0;
  return budgets;
}

static LogicalResult fuseAndGuard(func::FuncOp function, const Budget &budget,
                                  const Judge &judge) {
  return failure(failed(fuseKernels(function, budget, judge)) ||
                 failed(gateRepairs(function)) ||
                 failed(guardFiniteMasks(function)));
}

/// Does nothing unless there are scans that need them, and the kernels fit.
static bool fuseWithCheckpoints(func::FuncOp function, const Judge &judge,
                                const Gpu &gpu) {
  if (function.getOps<ScanOp>().empty())
    return false;
  ScopedDiagnosticHandler quiet(function.getContext(),
                                [](Diagnostic &) { return success(); });
  OwningOpRef<func::FuncOp> other = copy(function);
  if (!checkpointScans(*other))
    return false;
  Budget budget(gpu, *other);
  chunkCausalSums(*other, budget);
  if (failed(fuseAndGuard(*other, budget, judge)) ||
      !std::isfinite(judge.time(*copy(*other)).total))
    return false;
  function.getBody().takeBody(other->getBody());
  return true;
}

LogicalResult cutIntoKernels(func::FuncOp function, const Gpu &gpu) {
  if (failed(checkFusible(function)))
    return failure();
  CostModel model(gpu);
  bool open = function.getOps<KernelOp>().empty();
  if (open && fuseWithCheckpoints(function, model, gpu))
    return success();
  OwningOpRef<func::FuncOp> math = copy(function);
  bool chunked = chunkCausalSums(function, Budget(gpu, function));
  if (failed(fuseAndGuard(function, Budget(gpu, function), model)))
    return failure();
  if (!chunked || !open)
    return success();

  // What cannot be scheduled merely loses here; the search proper reports it.
  ScopedDiagnosticHandler quiet(function.getContext(),
                                [](Diagnostic &) { return success(); });
  auto countKernels = [](func::FuncOp fused) {
    return llvm::range_size(fused.getOps<KernelOp>());
  };
  double least = model.time(*copy(function)).total;
  for (const Budget &budget : listOtherForms(*math, gpu)) {
    OwningOpRef<func::FuncOp> other = copy(*math);
    chunkCausalSums(*other, budget);
    if (failed(fuseAndGuard(*other, budget, model)) ||
        storesFarMore(*other, function))
      continue;
    double time = model.time(*copy(*other)).total;
    bool wins = time * Judge::leastGain < least;
    std::string line = model.compare(countKernels(function), least,
                                     countKernels(*other), time, wins);
    if (wins) {
      function.getBody().takeBody(other->getBody());
      least = time;
    }
    if (auto kernels = function.getOps<KernelOp>(); !kernels.empty())
      addToDerivation(*kernels.begin(), line);
  }
  return success();
}

} // namespace ncd
