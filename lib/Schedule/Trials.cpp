//===- Trials.cpp - Kernels that are scheduled only to be timed -----------===//

#include "Trials.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {

KernelOp duplicate(KernelOp kernel) {
  return cast<KernelOp>(OpBuilder(kernel).clone(*kernel));
}

std::optional<SearchResult> searchTrial(KernelOp trial, Searcher &searcher,
                                        Pinner pins) {
  FailureOr<NominalSizes> nominal =
      NominalSizes::compute(trial->getParentOfType<func::FuncOp>());
  if (failed(nominal))
    return std::nullopt;
  pins.applyPlan(trial);
  pins.applyPins(trial, /*serves=*/false);
  FailureOr<SearchResult> result =
      searcher.search(KernelModel(trial, *nominal));
  if (failed(result) || !result->fits)
    return std::nullopt;
  return *result;
}

} // namespace ncd
