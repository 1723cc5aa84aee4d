//===- Transfers.cpp - Engines and stages ---------------------------------===//

#include "Mapper.h"

using namespace mlir;

namespace ncd {

void Roles::leaveRoomToGather(const Launch &launch) {
  constexpr int64_t Step = 8, FewestForGathering = 56;
  int64_t gain = (launchRegisters - FewestForGathering) * WarpsPerGroup /
                 launch.warps / Step * Step;
  registers = registers > 0 && gain >= 0 ? launchRegisters + gain : 0;
  producerRegisters = launchRegisters - gain * launch.warps / WarpsPerGroup;
}

/// Whether an asynchronous product streams an operand that TMA cannot move. It
/// takes a whole warpgroup to gather it, and so leaves no warp to add up sums.
bool Mapper::isGatheringWanted() const {
  auto needsGathering = [&](unsigned index) {
    const Buffer *buffer = index == None ? nullptr : &outline.buffers[index];
    return buffer && isStreamed(*buffer) &&
           std::min(buffer->engine, buffer->given.engine) == Engine::Gather;
  };
  Roles roles(launch, true);
  roles.leaveRoomToGather(launch);
  return roles.producerWarps == WarpsPerGroup && roles.registers > 0 &&
         llvm::none_of(outline.buffers, isSum) &&
         llvm::any_of(outline.products, [&](const Product &product) {
           return product.placement.isAsynchronous() &&
                  (needsGathering(product.lhsBuffer) ||
                   needsGathering(product.rhsBuffer));
         });
}

/// A producer takes registers from the other warps, which is worth it to feed
/// products that run asynchronously, but not for a vector that is read once.
bool Mapper::isProducerWanted() const {
  bool feeds = llvm::any_of(outline.buffers, [](const Buffer &buffer) {
    return isStreamed(buffer) && buffer.engine == Engine::Tma;
  });
  bool asynchronous = false;
  for (const Product &product : outline.products) {
    asynchronous |= product.placement.isAsynchronous();
    for (unsigned buffer : {product.lhsBuffer, product.rhsBuffer})
      feeds |= buffer != None && outline.buffers[buffer].engine == Engine::Tma;
  }
  return (feeds && asynchronous && Roles(launch, true).registers > 0) ||
         isGatheringWanted();
}

/// Counts the shared memory that the choices so far take.
bool Mapper::fits() {
  SmallVector<Allocation, 16> allocations;
  int64_t barriers = 0;
  for (auto [buffer, choice] : getBuffers()) {
    if (choice.slots == 0)
      continue;
    Span life = buffer.life;
    bool bulk = choice.engine == Engine::Tma;
    // A ring is full throughout its loop, and a producer runs ahead of all.
    if (choice.slots > 1 && buffer.loop != None)
      life.include(outline.loops[buffer.loop].span);
    if (bulk && buffer.kind == Buffer::Load) {
      barriers += BarrierPairBytes * choice.slots;
      life.first = 0;
      for (unsigned loop = buffer.loop; loop != None;
           loop = outline.loops[loop].parent)
        life.include(outline.loops[loop].span);
    }
    if (buffer.kind == Buffer::Sum) {
      barriers += BarrierPairBytes * choice.slots;
      life.last = INT64_MAX;
      if (buffer.loop != None)
        life.include(outline.loops[buffer.loop].span);
    }
    if (bulk && result.persistentBlocks)
      life = {0, INT64_MAX};
    allocations.push_back(
        {buffer.bytes * choice.slots, buffer.alignment, life});
  }
  result.sharedBytes = pack(allocations) + barriers;
  return result.sharedBytes <= launch.sharedLimit;
}

Engine Mapper::chooseEngine(const Buffer &buffer, bool mayUseTma) {
  Engine engine =
      std::min({buffer.engine, buffer.given.engine, launch.arch->engine});
  if (engine != Engine::Tma || !mayUseTma || tensorMaps <= 0)
    return std::min(engine, Engine::Async);
  --tensorMaps;
  return engine;
}

/// Gives the loads their engines, and the most stages that fit, if any do.
bool Mapper::planLoads(bool withProducer) {
  tensorMaps = outline.tensorMaps;
  gathers.clear();
  bool mayGather = withProducer && isGatheringWanted();
  for (auto [buffer, choice] : getBuffers()) {
    choice = {Engine::Threads, buffer.kind >= Buffer::Store ? 0 : 1};
    if (buffer.kind != Buffer::Load)
      continue;
    choice.engine = chooseEngine(buffer, withProducer);
    if (mayGather && choice.engine == Engine::Async &&
        std::min(buffer.engine, buffer.given.engine) >= Engine::Gather) {
      choice.engine = Engine::Tma;
      gathers.push_back(&choice - result.buffers.data());
    }
  }
  // Each stage takes at least 128 bytes, so more than this many never fit.
  int64_t most = std::min(launch.stages, launch.sharedLimit / 128 + 1);
  for (int64_t stages = most; stages >= 1; --stages) {
    for (auto [buffer, choice] : getBuffers())
      if (isStreamed(buffer) && (choice.engine == Engine::Tma ||
                                 (choice.engine == Engine::Async &&
                                  buffer.predictable && !buffer.conditional)))
        choice.slots = std::clamp<int64_t>(buffer.given.slots, 1, stages);
    bool enough = fits();
    if (stages == most)
      result.wantedBytes = result.sharedBytes;
    if (enough)
      return true;
  }
  return false;
}

/// A spare warp of the producer's warpgroup can wait for a part's turn and add
/// it, while the other warps go on.
void Mapper::planSums() {
  constexpr int64_t MostSlots = 2;
  for (auto [buffer, choice] : getBuffers()) {
    if (buffer.kind != Buffer::Sum || buffer.given.slots == 0 ||
        chooseEngine(buffer, result.roles.producerWarps > 1) != Engine::Tma)
      continue;
    choice = {Engine::Tma, std::min(buffer.given.slots,
                                    buffer.loop == None ? 1 : MostSlots)};
    while (choice.slots > 0 && !fits())
      --choice.slots;
    choice.engine = choice.slots > 0 ? Engine::Tma : Engine::Threads;
  }
}

void Mapper::planStores() {
  for (auto [buffer, choice] : getBuffers()) {
    if (buffer.kind != Buffer::Store || buffer.given.slots == 0)
      continue;
    choice.slots = 1;
    if (!fits())
      choice.slots = 0;
    else if (chooseEngine(buffer, buffer.loop == None && !buffer.conditional) ==
             Engine::Tma)
      choice.engine = Engine::Tma;
  }
}

} // namespace ncd
