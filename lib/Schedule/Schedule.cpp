//===- Schedule.cpp - From math to bound kernels --------------------------===//

#include "ncd/Schedule/Schedule.h"
#include "ncd/Dialect/Diagram/Analysis/Derivation.h"
#include "ncd/Dialect/Diagram/IR/Merges.h"
#include "ncd/Dialect/Diagram/IR/Summarised.h"
#include "ncd/Dialect/Diagram/Transforms/Repack.h"
#include "ncd/Dialect/Diagram/Transforms/Repairs.h"

#include "Pinner.h"
#include "Repacking.h"
#include "Summaries.h"

#include <deque>

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {

static bool hasOpenParameter(KernelOp kernel) {
  return llvm::any_of(kernel.getParameters(), [](NamedAttribute entry) {
    return isa<UnitAttr>(entry.getValue());
  });
}

/// Whether an author gave a kernel all of its structure and sizes, which then
/// stay as they are even if it has no stream.
static bool isWrittenOut(KernelOp kernel) {
  return kernel.getGroup() && !hasOpenParameter(kernel) &&
         (!kernel->hasAttr(derivationAttrName) || kernel.getParameter("warps"));
}

static LogicalResult streamOpenKernels(func::FuncOp function,
                                       const Budget &budget) {
  FailureOr<AxisSizes> sizes = AxisSizes::compute(function);
  if (failed(sizes))
    return failure();
  for (KernelOp kernel : llvm::to_vector(function.getOps<KernelOp>()))
    if (!isWrittenOut(kernel) && failed(streamKernel(kernel, *sizes, budget)))
      return failure();
  return success();
}

FailureOr<std::vector<Choice>> bindKernels(func::FuncOp function,
                                           const Gpu &gpu, Pinner &pinner,
                                           Searcher &searcher) {
  if (failed(repackWhereItPays(function, gpu, pinner, searcher)) ||
      failed(summariseMasks(function, gpu, pinner, searcher)) ||
      failed(streamOpenKernels(function, Budget(gpu, function))))
    return failure();
  FailureOr<NominalSizes> sizes = NominalSizes::compute(function);
  if (failed(sizes))
    return failure();

  std::vector<Choice> choices;
  auto bind = [&](KernelOp kernel, bool merges) -> LogicalResult {
    // The new record would silently replace a field that is misspelled.
    if (failed(verifyChoices(kernel)))
      return failure();
    pinner.applyPlan(kernel);
    pinner.applyPins(kernel, merges || kernel->hasAttr(repacksAttrName) ||
                                 kernel->hasAttr(repairsAttrName));
    if (isMappingStale(kernel, kernel.getParameters()))
      eraseMapping(kernel);
    FailureOr<SearchResult> search =
        searcher.search(KernelModel(kernel, *sizes));
    if (failed(search))
      return failure();
    for (const auto &[name, value] : search->ranking.front().parameters)
      kernel.setParameter(name, value);
    if (kernel.getParameters().contains("splits"))
      kernel.setParameter("splits", kernel.getParameter("splits").value_or(1));
    for (auto [mark, name] : {std::pair(summarisedAttrName, summaryChoice),
                              std::pair(repackedAttrName, repackChoice)})
      for (Candidate &candidate : search->ranking)
        if (kernel->hasAttr(mark) && !merges)
          candidate.parameters.emplace_back(name, 1);
    choices.push_back(
        {kernel, kernel.getName().str(), std::move(*search), merges});
    return success();
  };
  for (KernelOp first : llvm::to_vector(function.getOps<KernelOp>())) {
    std::deque<KernelOp> waiting{first};
    for (bool merges = false; !waiting.empty(); merges = true) {
      KernelOp kernel = waiting.front();
      waiting.pop_front();
      if (failed(bind(kernel, merges)))
        return failure();
      SmallVector<KernelOp> parts = splitKernel(kernel);
      choices.back().kernel = parts.front();
      waiting.insert(waiting.begin(), parts.begin() + 1, parts.end());
    }
  }
  if (failed(sizes = NominalSizes::compute(function)))
    return failure();
  for (const Choice &choice : choices) {
    KernelModel model(choice.kernel, *sizes);
    KernelMapping(model, model.getBinding().value(), gpu).record(model);
  }
  return choices;
}

FailureOr<std::vector<Choice>> bindKernels(func::FuncOp function,
                                           const Gpu &gpu, ArrayRef<Pin> pins,
                                           const Plan &plan) {
  Pinner pinner(pins, plan);
  Searcher searcher(gpu);
  FailureOr<std::vector<Choice>> choices =
      bindKernels(function, gpu, pinner, searcher);
  if (failed(choices) || failed(pinner.checkUsed(function.getLoc())))
    return failure();
  return choices;
}

LogicalResult checkBound(ModuleOp module) {
  WalkResult walk = module.walk([](KernelOp kernel) -> WalkResult {
    if (isWrittenOut(kernel) && (!kernel.getParameters().contains("splits") ||
                                 findMergedStream(kernel)))
      return success();
    return emitError(kernel.getLoc(), "kernel '")
           << kernel.getName()
           << "' has choices that are still open; run --diagram-search first";
  });
  return failure(walk.wasInterrupted());
}

} // namespace ncd
