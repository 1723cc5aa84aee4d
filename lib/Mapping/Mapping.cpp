//===- Mapping.cpp - A kernel's choices, in their order -------------------===//

#include "Mapper.h"

using namespace mlir;

namespace ncd {

Mapping mapKernel(const Outline &outline) {
  const Launch &launch = outline.launch;
  Mapping result;
  result.band = 1;
  result.buffers.resize(outline.buffers.size());
  Mapper mapper{outline, launch, result};
  bool mayUseProducer = mapper.isProducerWanted();
  // A producer's buffers are all taken from the start. Without one, the loops
  // of a long kernel share theirs.
  if (!mapper.planLoads(mayUseProducer) && mayUseProducer)
    mapper.planLoads(/*withProducer=*/false);
  result.roles = Roles(launch, llvm::any_of(result.buffers, [](auto choice) {
                         return choice.engine == Engine::Tma;
                       }));
  if (!mapper.gathers.empty())
    result.roles.leaveRoomToGather(launch);
  result.threads = result.roles.threads;
  result.registers = result.roles.registers;
  mapper.planSums();
  mapper.planStores();

  result.longestFirst = outline.given.longestFirst &&
                        llvm::any_of(outline.grid, [](Outline::GridAxis axis) {
                          return axis.work == Outline::GridAxis::Growing;
                        });
  if (llvm::any_of(outline.buffers, Mapper::isSum)) {
    // Each block of a chain runs a little behind the one before, so several
    // chains share the GPU; but the more do, the less L2 holds of each.
    constexpr int64_t ChainsAtOnce = 4;
    result.band = outline.given.band > 0 ? outline.given.band : ChainsAtOnce;
  } else if (!outline.grid.empty()) {
    mapper.formClusters();
    mapper.chooseBand();
    mapper.persist();
  }
  for (unsigned loop = 0; loop < outline.loops.size(); ++loop)
    result.loops.push_back(mapper.planLoop(loop));
  mapper.fits();
  for (size_t index : mapper.gathers)
    result.buffers[index].engine = Engine::Gather;
  return result;
}

} // namespace ncd
