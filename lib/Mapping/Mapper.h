//===- Mapper.h - The steps that make a mapping -----------------*- C++ -*-===//

#ifndef NCD_LIB_MAPPING_MAPPER_H
#define NCD_LIB_MAPPING_MAPPER_H

#include "ncd/Mapping/Mapping.h"

namespace ncd {

struct Mapper {
  using Buffer = Outline::Buffer;
  using GridAxis = Outline::GridAxis;
  using Product = Outline::Product;
  static constexpr unsigned None = Outline::None;

  const Outline &outline;
  const Launch &launch;
  Mapping &result;
  int64_t tensorMaps = 0;
  /// No step depends on how a producer moves a tile. So all of its loads have
  /// the engine TMA until the end, when these become gathers.
  llvm::SmallVector<size_t> gathers;

  static bool isSum(const Buffer &buffer) { return buffer.kind == Buffer::Sum; }
  static bool isStreamed(const Buffer &buffer) {
    return buffer.kind == Buffer::Load && buffer.loop != None;
  }
  auto getBuffers() { return llvm::zip(outline.buffers, result.buffers); }

  bool isGatheringWanted() const;
  bool isProducerWanted() const;
  bool fits();
  Engine chooseEngine(const Buffer &buffer, bool mayUseTma);
  bool planLoads(bool withProducer);
  void planSums();
  void planStores();

  void formClusters();
  void chooseBand();
  bool balancesInPairs(int64_t blocks) const;
  void persist();

  bool canHold(unsigned buffer, unsigned loop, int64_t slots = 2) const;
  LoopChoice planLoop(unsigned loop) const;
};

} // namespace ncd

#endif // NCD_LIB_MAPPING_MAPPER_H
