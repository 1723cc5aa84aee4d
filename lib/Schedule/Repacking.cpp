//===- Repacking.cpp - Where a copy of an operand pays --------------------===//

#include "Repacking.h"
#include "Trials.h"

#include "ncd/Dialect/Diagram/Transforms/Repack.h"

#include "mlir/IR/OwningOpRef.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {

/// A copy takes workspace, so it must win clearly.
constexpr double leastGain = 1.05;
/// No kernel is slower than its products at this share of the peak.
constexpr double slowestShare = 0.05;

/// The predicted time of a kernel, which is left streamed.
static double predictSeconds(KernelOp kernel, AxisSizes &sizes, const Gpu &gpu,
                             Searcher &searcher) {
  auto function = kernel->getParentOfType<func::FuncOp>();
  if (failed(streamKernel(kernel, sizes, Budget(gpu, function))))
    return INFINITY;
  std::optional<SearchResult> found = searchTrial(kernel, searcher);
  return found ? found->ranking.front().prediction.seconds : INFINITY;
}

static bool pays(KernelOp kernel, AxisSizes &sizes, const Gpu &gpu,
                 Searcher &searcher) {
  QuietTrials quiet(kernel.getContext());
  double before =
      predictSeconds(*OwningOpRef(duplicate(kernel)), sizes, gpu, searcher);
  OwningOpRef<KernelOp> trial = duplicate(kernel);
  SmallVector<KernelOp> copies = repackOperands(*trial, sizes);
  double after = 0;
  for (KernelOp copy : copies)
    if (!findCopyWriter(copy, kernel))
      after += predictSeconds(copy, sizes, gpu, searcher);
  if (after * leastGain < before)
    after += predictSeconds(*trial, sizes, gpu, searcher);
  trial = {};
  for (KernelOp copy : copies)
    copy.erase();
  return after * leastGain < before;
}

LogicalResult repackWhereItPays(func::FuncOp function, const Gpu &gpu,
                                const Pinner &pinner, Searcher &searcher) {
  if (llvm::none_of(function.getOps<KernelOp>(), mayRepack))
    return success();
  FailureOr<AxisSizes> sizes = AxisSizes::compute(function);
  if (failed(sizes))
    return failure();
  double leastFlops =
      gpu.launchSeconds * slowestShare * gpu.perSecond(gpu.tensorFlopsPerClock);
  SmallVector<KernelOp> copies;
  for (KernelOp kernel : llvm::to_vector(function.getOps<KernelOp>())) {
    double flops = countAwkwardFlops(kernel, *sizes);
    std::optional<bool> wanted = pinner.getSwitch(kernel, repackChoice);
    if (flops > 0 &&
        (wanted ? *wanted
                : flops > leastFlops && pays(kernel, *sizes, gpu, searcher)))
      copies.append(repackOperands(kernel, *sizes));
  }
  for (KernelOp copy : copies)
    if (KernelOp writer = findCopyWriter(copy, copy))
      foldCopy(copy, writer);
  return success();
}

} // namespace ncd
