//===- Prediction.cpp - A kernel's traffic, time and energy ---------------===//
//
// docs/model.md gives the reasoning. The constants here are those of the code
// that the back end writes; those of the hardware are in its description.
//
//===----------------------------------------------------------------------===//

#include "Predictor.h"

using namespace mlir;

namespace ncd::diagram {

/// The straight instructions whose misses in the cache double a block's time,
/// and the shares that a cluster, full registers and a cramped attempt add.
constexpr double missingInstructions = 30000, clusterDrag = 0.01,
                 crowdingDrag = 0.015, crampedDrag = 0.03;
/// The power at which `blend` stands for two things that overlap well.
constexpr double sharp = 8;

StringRef stringifyRegime(Regime regime) {
  return regime == Regime::Compute     ? "compute"
         : regime == Regime::Bandwidth ? "bandwidth"
                                       : "overhead";
}

/// Rounds off the corner of a maximum: a sum at `power` 1, and sharper above.
static double blend(double a, double b, double power) {
  double most = std::max(a, b);
  return most == 0 ? 0
                   : most * std::pow(1 + std::pow(std::min(a, b) / most, power),
                                     1 / power);
}

/// The tensor cores and the other units overlap as far as each scheduler has
/// independent instruction streams.
double Predictor::getComputeClocks() const {
  const Clocks &clocks = result.clocks;
  double warps = double(binding.warps) * getResident();
  double streams =
      std::min(4.0, std::max(1.0, warps / 4) * (resources.overlapped ? 2 : 1));
  double matrix = blend(tensorClocksSustained, clocks.shared, 6);
  double scalar = blend(clocks.special, std::max(clocks.alu, clocks.issue), 4);
  // A block's warps start and finish together, so only another block can hide
  // what stands outside its loops.
  double straight =
      std::min(1.0, straightInstructions * threads() * result.blocks /
                        gpu.issuesPerClock / clocks.issue);
  double exposed =
      straight / std::sqrt(getResident()) + (1 - straight) / std::sqrt(streams);
  double total = std::max(matrix, scalar) + std::min(matrix, scalar) * exposed;
  // A lone warp cannot issue in every clock, and a scheduler may have none.
  total = std::max(total, scalar * (1 + 1 / streams));
  return total * std::max(1.0, 4 / warps) * std::ceil(warps / 4) /
         std::max(1.0, warps / 4);
}

/// With one stage, a producer refills the tiles of one of a step's products
/// while the others run. These are the clocks from one use of a tile to the
/// earliest next, summed over a block's steps; or 0 if nothing takes turns.
static double countRefillClocks(const Predictor &p, unsigned scope) {
  const KernelModel &model = p.model;
  auto countFlops = [&](const KernelModel::Product &product) {
    return p.tile(product.m) * p.tile(product.n) * p.tile(product.k);
  };
  // Warpgroups that drift apart hold a tile for much of the step. Those that
  // share an operand which they compute meet at a barrier.
  if (llvm::none_of(llvm::enumerate(model.products), [&](auto each) {
        return each.value().scope == scope &&
               each.value().lhsTransfer == Predictor::none &&
               !p.mapping.getPlacement(each.index()).lhsInRegisters;
      }))
    return 0;
  double all = 0, longest = 0;
  SmallVector<double> loaded(model.products.size());
  for (auto [index, transfer] : llvm::enumerate(model.transfers)) {
    if (transfer.back || model.getStream(transfer.scope) != scope)
      continue;
    auto reads = [&](const KernelModel::Product &product) {
      return product.lhsTransfer == index || product.rhsTransfer == index;
    };
    TransferChoice choice = p.mapping.getTransfer(index);
    if (choice.engine != Engine::Tma || choice.slots != 1 ||
        llvm::count_if(model.products, reads) != 1)
      return 0;
    loaded[llvm::find_if(model.products, reads) - model.products.begin()] +=
        double(
            p.mapping.outline.buffers[p.mapping.transferBuffers[index]].bytes);
  }
  if (llvm::count_if(loaded, [](double bytes) { return bytes > 0; }) < 2)
    return 0;
  for (const KernelModel::Product &product : model.products)
    all += countFlops(product) * p.getVisits(product.scope);
  double matrix = blend(p.tensorClocksSustained, p.result.clocks.shared, 6);
  for (auto [product, bytes] : llvm::zip(model.products, loaded))
    if (bytes > 0)
      longest = std::max(longest, matrix * countFlops(product) / all +
                                      p.gpu.loadLatencyClocks +
                                      bytes / p.gpu.loadBytesPerClock);
  return longest * p.getVisits(scope) / p.result.blocks;
}

/// The clocks for which one block waits for loads, given those for which it is
/// busy.
double Predictor::getStallClocks(double busyClocks) const {
  bool persistent = mapping.persistentBlocks > 0 &&
                    result.blocks > double(mapping.persistentBlocks);
  double stall =
      ((persistent ? 0.5 : 1.5) + relayTrips) * gpu.loadLatencyClocks;
  // With stages, the loads of a stream overlap its arithmetic; the stores after
  // it do not.
  if (binding.stages > 1 && !persistent)
    stall += (result.writeBytes - streamedWrites) / result.blocks /
             gpu.loadBytesPerClock;
  bool gathers = llvm::any_of(mapping.buffers, [](TransferChoice choice) {
    return choice.engine == Engine::Gather;
  });
  for (unsigned scope = 1; scope < model.scopes.size(); ++scope) {
    double depth = 0;
    bool subscripts = false;
    // Products that only accumulate hold their slots for another step.
    unsigned loop = mapping.scopeLoops[scope];
    bool holds =
        loop != none && mapping.loops[loop].overlaps && !resources.overlapped;
    for (auto [index, transfer] : llvm::enumerate(model.transfers)) {
      if (transfer.back || model.getStream(transfer.scope) != scope)
        continue;
      // A producer that gathers loads its subscripts itself, ahead of the step.
      if (gathers && transfer.indexes) {
        subscripts = true;
        continue;
      }
      double copies = std::max(1.0, double(mapping.getTransfer(index).slots) -
                                        (holds ? 0.5 : 0));
      depth = depth ? std::min(depth, copies) : copies;
    }
    double latency = gpu.loadLatencyClocks * getVisits(scope) / result.blocks;
    // The copy waits for them, and so does the producer's next step.
    if (subscripts) {
      stall += blend(busyClocks, latency, sharp) - busyClocks;
      latency *= 2;
    }
    // The stages beyond the first cover a load with the steps before it.
    // A slot is refilled only once all warps have left it, which costs half a
    // stage.
    if (double refills = depth == 1 ? countRefillClocks(*this, scope) : 0)
      stall += blend(busyClocks, refills, sharp) - busyClocks;
    else if (depth)
      stall += depth == 1
                   ? latency
                   : blend(busyClocks, (latency + busyClocks) / (depth - 0.5),
                           sharp) -
                         busyClocks;
  }
  return stall;
}

void Predictor::addTime() {
  auto sms = double(gpu.sms);
  double perSm = std::ceil(result.blocks / sms), resident = getResident();
  // Under a mask, some blocks take more steps than others.
  for (unsigned scope = 1; scope < model.scopes.size(); ++scope)
    if (model.scopes[scope].parent == 0 && counts.visits[scope] > 0) {
      double parts = scope == model.splittable ? double(binding.splits) : 1;
      perSm = std::max(perSm, std::ceil(counts.longest[scope] / parts) *
                                  result.blocks / getVisits(scope));
    }
  result.waves = result.blocks / sms / double(resources.residentBlocks);
  double share = perSm / result.blocks / gpu.clockHz;
  result.tensorSeconds = result.clocks.tensor / sms / gpu.clockHz;
  result.computeSeconds = getComputeClocks() * share;

  double waste =
      wireBytes / std::max(1.0, result.readBytes + result.writeBytes);
  double dram = std::min(wireBytes, result.dramBytes * std::sqrt(waste));
  // The two levels that all SMs share: a miss and a hit overlap only in part.
  double memorySeconds =
      blend(dram / gpu.dramBytesPerSecond / gpu.sustainedDramShare,
            (wireBytes - dram + pollBytes) / gpu.l2BytesPerSecond, 1.5);
  double linkSeconds = linkBytes / gpu.loadBytesPerClock * share;
  result.transferSeconds = std::max(memorySeconds, linkSeconds);

  // On one SM, transfers overlap arithmetic through stages and other blocks,
  // which also go on while one block waits.
  bool takesTurns = llvm::any_of(
      llvm::seq<unsigned>(1, model.scopes.size()), [&](unsigned scope) {
        return binding.stages == 1 && countRefillClocks(*this, scope) > 0;
      });
  double stages = takesTurns ? 2 : double(binding.stages);
  double local = blend(result.computeSeconds, linkSeconds,
                       std::min(sharp, 1 + 4 * (stages - 1) + (resident - 1)));
  // Warpgroups that a producer feeds do not wait for each other either.
  double parties = hasProducer() ? double(binding.warps) / WarpsPerGroup : 1;
  double rounds = std::max(1.0, perSm / resident) / gpu.clockHz;
  local = blend(local, waits / result.blocks * rounds,
                std::min(resident * parties, 3.0));
  local = blend(local, getStallClocks(local / rounds) * rounds,
                std::min(resident, 3.0));
  // Long straight code misses the instruction cache, the blocks of a cluster
  // wait for each other, and nearly full registers take moves to arrange.
  bool cramped = llvm::any_of(mapping.loops, std::mem_fn(&LoopChoice::cramped));
  bool crowded = resources.registers + 16 > mapping.registers;
  result.seconds = blend(local, memorySeconds, sharp) *
                   (1 + straightInstructions / missingInstructions +
                    clusterDrag * double(mapping.cluster - 1) +
                    (crowded ? crowdingDrag : 0) + (cramped ? crampedDrag : 0));
  double busy = std::max(result.computeSeconds, result.transferSeconds);
  result.stallSeconds = result.seconds - busy;
  result.joules =
      gpu.watts * (gpu.transferEnergyShare * result.transferSeconds +
                   (1 - gpu.transferEnergyShare) * result.computeSeconds);
  if (result.stallSeconds + gpu.launchSeconds < busy)
    result.regime = result.computeSeconds > result.transferSeconds
                        ? Regime::Compute
                        : Regime::Bandwidth;
  if (binding.splits > 1)
    addMerge();
}

/// A part takes its turn, goes to L2 and is announced before the next block's
/// can go. So a chain starts one link at a time, and never goes faster.
void Predictor::addChains() {
  double least = 0, start = 0, clearing = gpu.launchSeconds;
  for (const KernelModel::Transfer &transfer : model.transfers) {
    if (!transfer.adds)
      continue;
    const KernelModel::Variable &part = model.variables[transfer.variable];
    double link = (3 * gpu.loadLatencyClocks +
                   model.getElements(part.dims, binding) *
                       double(part.elementBytes) / gpu.loadBytesPerClock) /
                  gpu.clockHz;
    double atOnce = std::min(double(gpu.sms) * getResident(), result.blocks);
    least = std::max({least, link * getVisits(transfer.scope) / atOnce,
                      link * result.blocks / atOnce * getLinksAtOnce()});
    start = std::max(start, link * (getLinksAtOnce() - 1));
    clearing += gpu.launchSeconds + transfer.arrayBytes /
                                        gpu.dramBytesPerSecond /
                                        gpu.sustainedDramShare;
  }
  double seconds = std::max(result.seconds + start, least) + clearing;
  result.stallSeconds += seconds - result.seconds;
  result.seconds = seconds;
}

Prediction predict(const KernelModel &model, const Binding &binding,
                   const Counts &counts, const Resources &resources,
                   const Gpu &gpu) {
  Predictor predictor{model,     binding,           counts,
                      resources, resources.mapping, gpu};
  Prediction &result = predictor.result;
  result.blocks = predictor.getVisits(0);
  if (result.blocks == 0)
    return result;
  predictor.addTransfers();
  predictor.addProducts();
  predictor.addWork();
  predictor.addScans();
  result.clocks.issue /= gpu.issuesPerClock;
  result.clocks.shared /= gpu.sharedBytesPerClock;
  predictor.addTime();
  if (model.chainedDims)
    predictor.addChains();
  if (predictor.relayBytes > 0) {
    double clearing = gpu.launchSeconds + predictor.relayBytes /
                                              gpu.dramBytesPerSecond /
                                              gpu.sustainedDramShare;
    result.stallSeconds += clearing;
    result.seconds += clearing;
  }
  result.seconds += gpu.launchSeconds;
  return result;
}

} // namespace ncd::diagram
