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

double Predictor::getMatrixClocks() const {
  return blend(tensorClocksSustained, result.clocks.shared, 6);
}

/// The tensor cores and the other units overlap as far as each scheduler has
/// independent instruction streams.
double Predictor::getComputeClocks() const {
  const Clocks &clocks = result.clocks;
  double warps = double(binding.warps) * getResident();
  double streams =
      std::min(4.0, std::max(1.0, warps / 4) * (resources.overlapped ? 2 : 1));
  double matrix = getMatrixClocks();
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

namespace {
/// The tiles that one product reads, each in its only slot.
struct Slots {
  /// The share of a step for which the warps hold them.
  double held = 0;
  double bytes = 0;
};
} // namespace

/// A producer refills a slot as soon as the last warp has left it. These are a
/// stream's single slots, by the product that reads them; none if some tile is
/// held for the whole step, so that loading and computing alternate.
static SmallVector<Slots> findEarlyRefills(const Predictor &p, unsigned scope) {
  const KernelModel &model = p.model;
  SmallVector<Slots> slots(model.products.size());
  for (auto [index, transfer] : llvm::enumerate(model.transfers)) {
    if (transfer.back || model.getStream(transfer.scope) != scope)
      continue;
    auto reads = [&](const KernelModel::Product &product) {
      return product.lhsTransfer == index || product.rhsTransfer == index;
    };
    TransferChoice choice = p.mapping.getTransfer(index);
    if (choice.engine < Engine::Gather || choice.slots != 1 ||
        llvm::count_if(model.products, reads) != 1)
      return {};
    slots[llvm::find_if(model.products, reads) - model.products.begin()]
        .bytes += double(
        p.mapping.outline.buffers[p.mapping.transferBuffers[index]].bytes);
  }
  auto countFlops = [&](const KernelModel::Product &product) {
    return p.tile(product.m) * p.tile(product.n) * p.tile(product.k) *
           p.getVisits(product.scope);
  };
  // Warpgroups spread evenly over a step, which is how one's scalar work comes
  // to overlap another's products. An operand that they write for each other
  // keeps them together.
  double flops = 0, parties = double(p.binding.warps) / WarpsPerGroup;
  for (auto [index, product] : llvm::enumerate(model.products)) {
    flops += countFlops(product);
    if (product.scope == scope && product.lhsTransfer == Predictor::none &&
        !p.mapping.getPlacement(index).lhsInRegisters)
      parties = 1;
  }
  for (auto [product, each] : llvm::zip(model.products, slots))
    each.held = countFlops(product) / flops * p.getMatrixClocks() /
                    p.getComputeClocks() +
                1 - 1 / parties;
  llvm::erase_if(slots, [](Slots each) { return each.bytes == 0; });
  if (!llvm::all_of(slots, [](Slots each) { return each.held < 1; }))
    slots.clear();
  return slots;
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
    // A single slot is held, and then waits for its next tile to arrive.
    double cycle = 0;
    for (auto [held, bytes] :
         depth == 1 ? findEarlyRefills(*this, scope) : SmallVector<Slots>())
      cycle = std::max(cycle, held * busyClocks + latency +
                                  bytes / gpu.loadBytesPerClock *
                                      getVisits(scope) / result.blocks);
    // The stages beyond the first cover a load with the steps before it.
    // A slot is refilled only once all warps have left it, which costs half a
    // stage.
    if (cycle > 0)
      stall += blend(busyClocks, cycle, sharp) - busyClocks;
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
  // which also go on while one block waits. Slots that are refilled early
  // overlap too, and their waits are among the stalls.
  bool refillsEarly = llvm::any_of(
      llvm::seq<unsigned>(1, model.scopes.size()), [&](unsigned scope) {
        return binding.stages == 1 && !findEarlyRefills(*this, scope).empty();
      });
  double stages = refillsEarly ? 2 : double(binding.stages);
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
