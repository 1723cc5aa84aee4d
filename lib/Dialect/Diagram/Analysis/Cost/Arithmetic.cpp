//===- Arithmetic.cpp - What a kernel's math costs ------------------------===//

#include "Predictor.h"
#include "Scans.h"

#include "ncd/Mapping/Products.h"

using namespace mlir;

namespace ncd::diagram {

/// Instructions for each thread, to start a block and to go round a loop.
constexpr double blockInstructions = 60, stepInstructions = 16;
/// Clocks for which a warp waits: at a step's barrier, for a product to drain,
/// and for one round of shuffles.
constexpr double stepLatency = 40, productLatency = 60, shuffleLatency = 30;
/// Clocks that an SM spends on starting a block.
constexpr double dispatchClocks = 50;
/// Clocks that the tensor cores lose at the start of a run of wgmma.
constexpr double startClocks = 16;

void Predictor::addProducts() {
  bool told = false;
  for (auto [index, product] : llvm::enumerate(model.products)) {
    const Placement &placement = mapping.getPlacement(index);
    double m = tile(product.m), n = tile(product.n), k = tile(product.k);
    double visits = getVisits(product.scope), flops = 2 * m * n * k * visits;
    auto alongM = double(placement.warpsAlongM),
         alongN = double(binding.warps) / alongM;
    auto bytes = double(getElementBytes(placement.operands));
    waits += productLatency * visits;
    if (!placement.instruction) {
      double fmas = std::max(m * n, threads()) * k * visits;
      double loads = 2 * fmas / std::sqrt(std::max(1.0, m * n / threads()));
      result.scalarOps += flops;
      result.clocks.alu += 2 * fmas / placement.getFlopsPerClock(gpu);
      result.clocks.issue += fmas + loads;
      result.clocks.shared += loads * bytes / 2;
      continue;
    }
    bool byGroups = placement.isAsynchronous();
    double clocks = flops / placement.getFlopsPerClock(gpu);
    result.tensorFlops += flops;
    result.clocks.tensor += clocks;
    tensorClocksSustained +=
        clocks * std::max(1.0, 8 * alongN / n) /
        std::min(gpu.sustainedTensorShare, byGroups ? 1 : gpu.warpMmaShare);
    tensorClocksSustained += byGroups ? startClocks * visits : 0;
    // A warp reads its rows and its columns; a warpgroup reads its columns
    // again for every 64 rows.
    double operandBytes = bytes * k * visits *
                          ((placement.lhsInRegisters ? 0 : m * alongN) +
                           n * (byGroups ? m / 64 : alongM));
    // An operand that is remade is also read, and converted or turned.
    auto countPasses = [](bool written, bool remade) {
      return (written ? 1 : 0) + (remade ? 3 : 0);
    };
    double staged =
        (m * countPasses(product.lhsTransfer == none &&
                             !placement.lhsInRegisters,
                         placement.lhsRemade) +
         n * countPasses(product.rhsTransfer == none, placement.rhsRemade)) *
        k * visits;
    result.clocks.shared += operandBytes + 2 * staged;
    result.clocks.issue += staged / 2;
    double rounds = k / double(placement.instruction->k) * visits;
    int64_t busy =
        countBusyWarps(mapping.outline.products[index], mapping.outline.launch);
    // The others learn of its rows' statistics through shared memory.
    if (busy < binding.warps && !std::exchange(told, true))
      waits += 3 * stepLatency * visits;
    result.clocks.issue +=
        byGroups ? 4 * double(WarpSize * busy) * rounds
                 : m * n / (16 * 8) * rounds * WarpSize + operandBytes / 16;
    // A sum that is repaired anyway takes its promotion in the same FMA.
    if (placement.isPromoted() && product.accumulates &&
        product.sum != Outline::Product::Repaired)
      result.clocks.issue += m * n * visits;
    // Lanes trade the words of an 8-bit operand: a select, a shuffle and two
    // permutations for each.
    if (placement.lhsInRegisters && bytes == 1) {
      result.clocks.issue += m * k * visits;
      result.clocks.shared += m * k * visits;
    }
    if (staged > 0)
      waits += 2 * stepLatency * visits;
  }
}

void Predictor::addWork() {
  for (const KernelModel::Work &work : model.work) {
    double visits = getVisits(work.scope);
    if (unsigned loop = mapping.scopeLoops[work.scope];
        loop != none && mapping.loops[loop].speculates && work.lags)
      visits = std::min(visits, result.blocks);
    double elements = model.getElements(work, binding);
    // Threads repeat the work on a vector, and round their shares up.
    double owners = work.dims.size() == 1 ? double(mapping.spread[work.dims[0]])
                                          : threads();
    double runs = std::ceil(elements / owners) * threads() * visits;
    result.scalarOps +=
        (work.alu + work.f64 + work.special) * elements * visits;
    result.clocks.alu +=
        runs * (work.alu / gpu.aluOpsPerClock + work.f64 / gpu.f64OpsPerClock);
    result.clocks.special += runs * work.special / gpu.specialOpsPerClock;
    result.clocks.issue += runs * (work.alu + work.f64 + work.special);
    if (model.getStream(work.scope) == none)
      straightInstructions +=
          std::ceil(elements / owners) * (work.alu + work.f64 + work.special);
    for (unsigned dim : work.reduced) {
      auto sharers = double(mapping.spread[dim]);
      double rounds = std::log2(sharers);
      double rows = std::ceil(elements / tile(dim) * sharers / threads());
      bool acrossWarps = mapping.crossesWarps(dim);
      result.clocks.issue += 2 * rounds * rows * threads() * visits;
      waits += visits *
               (shuffleLatency * rounds + (acrossWarps ? 3 * stepLatency : 0));
    }
  }
  for (unsigned scope = 0; scope < model.scopes.size(); ++scope)
    if (model.scopes[scope].kind == KernelModel::Scope::Stream) {
      result.clocks.issue += stepInstructions * threads() * getVisits(scope);
      waits += stepLatency * getVisits(scope);
    }
  result.clocks.issue +=
      (blockInstructions * threads() + dispatchClocks * gpu.issuesPerClock) *
      result.blocks;
}

void Predictor::addScans() {
  for (const KernelModel::Work &work : model.work) {
    std::optional<ScanShare> scan =
        ScanShare::get(model, work, binding, mapping);
    if (!scan)
      continue;
    double visits = getVisits(work.scope), rounds = std::log2(scan->lanes);
    result.clocks.issue += scan->countInstructions() * threads() * visits;
    // Shuffles go through the pipe of shared memory.
    result.clocks.shared +=
        4 * scan->words * threads() * visits *
        (rounds * (scan->runs + scan->ownLines * scan->levels));
    if (model.getStream(work.scope) == none)
      straightInstructions += scan->countInstructions();
    waits += visits * (shuffleLatency * rounds * (1 + scan->levels) +
                       (scan->warps > 1 ? 3 * stepLatency : 0));
    if (scan->levels == 0)
      continue;
    // A total goes to L2 and is polled there, a level at a time. The ticket
    // comes before the block's first load.
    relayTrips = std::max(relayTrips, 1.0) + 2 + scan->levels;
    double slots = 8 * scan->words * scan->lines;
    relayBytes += slots * visits;
    // Each warp polls half a group at each level, and then once more.
    double polled = std::max(slots, sectorBytes) * scan->warps *
                    (scan->levels + 1) * scan->radix / 2 * visits;
    pollBytes += polled;
    linkBytes += polled;
  }
}

} // namespace ncd::diagram
