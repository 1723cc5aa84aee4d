//===- Merges.cpp - What merging a split costs ----------------------------===//

#include "Merges.h"
#include "Predictor.h"

#include "ncd/Runtime/Zeros.h"

using namespace mlir;

namespace ncd::diagram {

PartBatches getPartBatches(const KernelModel &model, const Binding &binding) {
  auto bytes = llvm::map_to_vector(model.accumulators, [&](unsigned index) {
    const KernelModel::Variable &array = model.variables[index];
    return int64_t(std::min(1e12, model.getElements(array.dims, binding))) *
           array.elementBytes;
  });
  return {bytes, binding.warps, binding.splits};
}

/// Each block stores its own copy of an array that lacks one of the group's
/// axes.
double countPartBytes(const KernelModel &model, const Binding &binding) {
  double total = 0;
  for (unsigned index : model.accumulators) {
    ArrayType type = arrayTypeOf(model.variables[index].value);
    double bytes = model.sizes.getBytes(type);
    for (unsigned dim : model.scopes.front().dims)
      if (!type.find(model.dims[dim].axis))
        bytes *= double(model.getPieces(dim, binding));
    total += bytes;
  }
  return total * double(binding.splits);
}

/// Every block waits for its stores, and then for its count. The last of each
/// split reads the parts through its own SM, and nothing hides that.
static double addMergeInLaunch(Predictor &p) {
  constexpr double counterBytes = 4, instructionsPerRegister = 3;
  const Gpu &gpu = p.gpu;
  Prediction &result = p.result;
  double groups = p.counts.visits.front(), parts = double(p.binding.splits);
  result.readBytes += p.mergeBytes;
  result.writeBytes += counterBytes * (result.blocks + groups);
  result.dramBytes += 2 * p.mergeBytes;
  // Each warp loads a lone element for itself.
  for (unsigned index : p.model.accumulators)
    if (const KernelModel::Variable &array = p.model.variables[index];
        p.model.getElements(array.dims, p.binding) == 1)
      result.readBytes +=
          result.blocks * double(array.elementBytes * (p.binding.warps - 1));

  PartBatches batches = getPartBatches(p.model, p.binding);
  double perSm = std::ceil(groups / double(gpu.sms));
  double waits = 2 * std::max(1.0, result.waves) +
                 double(batches.count) * std::ceil(perSm / p.getResident());
  double work = instructionsPerRegister * double(batches.registers) * parts *
                std::max(1.0, p.threads() / gpu.issuesPerClock);
  double seconds =
      (waits * gpu.loadLatencyClocks + work * perSm) / gpu.clockHz +
      std::max(p.mergeBytes / gpu.dramBytesPerSecond,
               p.mergeBytes / groups * perSm / gpu.loadBytesPerClock /
                   gpu.clockHz);
  if (counterBytes * groups > double(runtime::kKeptZeroBytes))
    seconds += gpu.launchSeconds;
  result.stallSeconds += seconds;
  return seconds;
}

void Predictor::addMerge() {
  if (binding.mergesInLaunch()) {
    result.seconds += addMergeInLaunch(*this);
    return;
  }
  result.seconds +=
      gpu.launchSeconds + mergeBytes / gpu.dramBytesPerSecond +
      (2 + double(binding.splits) / (model.mergesManyAtOnce ? 32 : 1)) *
          gpu.loadLatencyClocks / gpu.clockHz;
}

} // namespace ncd::diagram
