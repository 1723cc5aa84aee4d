//===- Repacking.cpp - Where a copy of an operand pays --------------------===//

#include "Repacking.h"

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
  FailureOr<NominalSizes> nominal = NominalSizes::compute(function);
  if (failed(nominal))
    return INFINITY;
  FailureOr<SearchResult> found =
      searcher.search(KernelModel(kernel, *nominal));
  return succeeded(found) && found->fits
             ? found->ranking.front().prediction.seconds
             : INFINITY;
}

/// DRAM bounds a copy, so the model finds all large tiles equal. These leave an
/// SM several blocks, of which some load while others store.
static LogicalResult tileCopy(KernelOp copy, AxisSizes &sizes, const Gpu &gpu) {
  constexpr int64_t warps = 8, elements = 8192, turnedRow = 128;
  bool turns =
      (*copy.getOps<TransferOp>().begin())
          .getWholeType()
          .getAxes()
          .back()
          .name != arrayTypeOf(copy.getResult(0)).getAxes().back().name;
  if (failed(tileKernel(copy, sizes, Budget(gpu, copy->getParentOp()))))
    return failure();
  auto tiled = llvm::filter_to_vector(
      getRelabels(copy.getGroup()),
      [](RelabelAttr each) { return isa<StringAttr>(each.getSize()); });
  int64_t left = elements;
  for (RelabelAttr relabel : llvm::reverse(tiled)) {
    int64_t most = relabel == tiled.front() ? left
                   : turns                  ? turnedRow
                                            : left / warps;
    auto size = int64_t(llvm::PowerOf2Ceil(
        std::clamp<int64_t>(getTypicalSize(relabel.getAxis()), 1, most)));
    copy.setParameter(cast<StringAttr>(relabel.getSize()), size);
    left /= size;
  }
  // With its sizes and its warps bound, it would pass for written out.
  if (failed(streamKernel(copy, sizes, Budget(gpu, copy->getParentOp()))))
    return failure();
  copy.setParameter("warps", warps);
  return success();
}

static bool pays(KernelOp kernel, AxisSizes &sizes, const Gpu &gpu,
                 Searcher &searcher) {
  // What cannot be scheduled merely loses here; the search proper reports it.
  ScopedDiagnosticHandler quiet(kernel.getContext(),
                                [](Diagnostic &) { return success(); });
  auto duplicate = [&]() -> OwningOpRef<KernelOp> {
    return cast<KernelOp>(OpBuilder(kernel).clone(*kernel));
  };
  double before = predictSeconds(*duplicate(), sizes, gpu, searcher);
  OwningOpRef<KernelOp> trial = duplicate();
  SmallVector<KernelOp> copies = repackOperands(*trial, sizes);
  double after = 0;
  for (KernelOp copy : copies)
    if (!findCopyWriter(copy, kernel))
      after += succeeded(tileCopy(copy, sizes, gpu))
                   ? predictSeconds(copy, sizes, gpu, searcher)
                   : INFINITY;
  if (after * leastGain < before)
    after += predictSeconds(*trial, sizes, gpu, searcher);
  trial = {};
  for (KernelOp copy : copies)
    copy.erase();
  return after * leastGain < before;
}

LogicalResult repackWhereItPays(func::FuncOp function, const Gpu &gpu,
                                const Pinner &pinner, Searcher &searcher) {
  if (llvm::all_of(function.getOps<KernelOp>(), [](KernelOp kernel) {
        return kernel.getOps<ContractOp>().empty();
      }))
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
    else if (failed(tileCopy(copy, *sizes, gpu)))
      return failure();
  return success();
}

} // namespace ncd
