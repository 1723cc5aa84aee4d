//===- Summaries.cpp - Where a mask is worth a summary --------------------===//
//
// A summary's blocks are the kernel's tiles, so those are searched for first,
// on a copy that takes every step.
//
//===----------------------------------------------------------------------===//

#include "Summaries.h"
#include "Trials.h"

#include "ncd/Dialect/Diagram/Transforms/Summaries.h"

#include "mlir/IR/OwningOpRef.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {

/// The share of a kernel's time that a summary may take, and so may waste if no
/// block is dead. What is added to the scores is often a bias with none.
constexpr double maskShare = 0.2, biasShare = 0.05;
/// Shorter rows have only a few blocks, so a likely bias is not worth the look.
constexpr int64_t leastBiasRow = 1024;
/// How much longer the kernel itself may be predicted to take if no block is
/// dead. The model has each step wait a whole latency for its entry of the
/// list.
constexpr double mostSlowdown = 2;

static bool mayHaveMask(KernelOp kernel) {
  return !kernel.getOps<ContractOp>().empty() &&
         llvm::any_of(kernel.getOps<TransferOp>(), [](TransferOp transfer) {
           return llvm::none_of(transfer->getUsers(),
                                llvm::IsaPred<ContractOp>);
         });
}

namespace {

/// Tries schedules on a copy of a function.
class Trials {
public:
  Trials(func::FuncOp function, const AxisSizes &sizes, const Gpu &gpu,
         const Pinner &pinner, Searcher &searcher)
      : copy(cast<func::FuncOp>(OpBuilder(function).clone(*function))),
        sizes(sizes), gpu(gpu), budget(gpu, function), searcher(searcher),
        pinner(pinner) {}

  /// A streamed copy of one of the copy's kernels, with the sizes for which to
  /// summarise its masks; null if a summary is not worth it.
  KernelOp chooseSizes(KernelOp kernel);

  OwningOpRef<func::FuncOp> copy;

private:
  AxisSizes sizes;
  const Gpu &gpu;
  Budget budget;
  Searcher &searcher;
  const Pinner &pinner;
};

} // namespace

KernelOp Trials::chooseSizes(KernelOp kernel) {
  QuietTrials quiet(kernel.getContext());
  std::optional<bool> wanted = pinner.getSwitch(kernel, summaryChoice);
  if (wanted == false)
    return {};
  KernelOp dense = duplicate(kernel);
  FailureOr<ArrayMasks> masks = streamAndFindMasks(dense, sizes, budget);
  if (failed(masks) || masks->arrays.empty())
    return {};
  if (wanted && dense.getParameters().contains("splits"))
    dense.setParameter("splits", 1);
  std::optional<SearchResult> found = searchTrial(dense, searcher, pinner);
  FailureOr<NominalSizes> nominal = NominalSizes::compute(*copy);
  if (!found || failed(nominal))
    return {};
  auto bind = [&](const Candidate &candidate) {
    for (const auto &[name, value] : candidate.parameters)
      dense.setParameter(name, value);
    return dense.getParameter("splits").value_or(1) == 1;
  };
  auto isLong = [&](ArrayType array) {
    return llvm::any_of(array.getAxes(), [&](Axis axis) {
      return nominal->get(axis) >= leastBiasRow;
    });
  };
  if (!wanted && masks->additive && llvm::none_of(masks->arrays, isLong))
    return {};
  double whole = found->ranking.front().prediction.seconds;
  double summary = 2 * gpu.launchSeconds;
  for (ArrayType array : masks->arrays)
    summary += nominal->getBytes(array) / gpu.dramBytesPerSecond;
  if (!bind(found->ranking.front()) ||
      (!wanted && summary > (masks->additive ? biasShare : maskShare) * whole))
    return {};
  // The branches around the mask take memory too, so a runner-up may now win.
  const Candidate *best = nullptr;
  double least = wanted ? INFINITY : mostSlowdown * whole;
  for (const Candidate &candidate : found->ranking) {
    KernelOp sparse = duplicate(kernel);
    if (!bind(candidate) ||
        failed(streamOverSummaries(sparse, dense, sizes, budget)))
      continue;
    if (std::optional<SearchResult> result =
            searchTrial(sparse, searcher, pinner);
        result && result->ranking.front().prediction.seconds < least) {
      least = result->ranking.front().prediction.seconds;
      best = &candidate;
    }
  }
  return best && bind(*best) ? dense : KernelOp();
}

LogicalResult summariseMasks(func::FuncOp function, const Gpu &gpu,
                             const Pinner &pinner, Searcher &searcher) {
  auto kernels = llvm::to_vector(function.getOps<KernelOp>());
  if (llvm::none_of(kernels, mayHaveMask))
    return success();
  FailureOr<AxisSizes> sizes = AxisSizes::compute(function);
  if (failed(sizes))
    return failure();
  Trials trials(function, *sizes, gpu, pinner, searcher);
  for (auto [kernel, twin] :
       llvm::zip(kernels, llvm::to_vector(trials.copy->getOps<KernelOp>())))
    if (KernelOp bound =
            mayHaveMask(kernel) ? trials.chooseSizes(twin) : KernelOp();
        bound && failed(streamOverSummaries(kernel, bound, *sizes,
                                            Budget(gpu, function))))
      return failure();
  return success();
}

} // namespace ncd
