//===- Blocks.cpp - Clusters, the order of blocks, and persistence --------===//

#include "Mapper.h"

using namespace mlir;

namespace ncd {

/// A cluster is a run of blocks along the grid's last axis. They step together,
/// and each loads a share of the tiles that they all need.
void Mapper::formClusters() {
  const GridAxis &last = outline.grid.back();
  if (launch.cluster == 1 || launch.cluster > launch.arch->maxCluster ||
      !last.fixed || last.blocks % launch.cluster != 0 ||
      last.work != GridAxis::Even)
    return;
  for (auto [buffer, choice] : getBuffers())
    if (isStreamed(buffer) && choice.engine == Engine::Tma &&
        !llvm::is_contained(gathers, &choice - result.buffers.data()) &&
        !buffer.byColumn && buffer.divisible && buffer.given.multicast) {
      choice.multicast = true;
      result.cluster = launch.cluster;
    }
}

/// Where the last two axes each select a streamed operand, as in a matrix
/// product, a wave of blocks should cover a square and find both in L2.
void Mapper::chooseBand() {
  constexpr int64_t WidestBand = 32;
  double rowBytes = 0, columnBytes = 0;
  for (const Buffer &buffer : outline.buffers)
    if (isStreamed(buffer) && buffer.byRow != buffer.byColumn)
      (buffer.byRow ? rowBytes : columnBytes) += double(buffer.bytes);
  if (outline.grid.size() < 2 || rowBytes == 0 || columnBytes == 0)
    return;
  const GridAxis &rows = outline.grid.end()[-2], &columns = outline.grid.back();
  if (!rows.fixed || !columns.fixed || rows.blocks < 2)
    return;
  auto wave = double(launch.sms * launch.resident);
  auto countRead = [&](int64_t band) {
    double across = std::min(wave / double(band), double(columns.blocks));
    return wave / across * rowBytes + across * columnBytes;
  };
  for (int64_t band = 2; band <= WidestBand; ++band)
    if (rows.blocks % band == 0 && countRead(band) < countRead(result.band))
      result.band = band;
  if (outline.given.band > 0 && rows.blocks % outline.given.band == 0)
    result.band = outline.given.band;
}

/// Whether work that grows along the last axis evens out if each block takes
/// positions in pairs, one from each end, and the pairs keep all blocks busy.
bool Mapper::balancesInPairs(int64_t blocks) const {
  constexpr double LeastBusy = 0.93;
  double pairs = 0.5;
  for (const GridAxis &axis : outline.grid)
    pairs *= axis.fixed ? double(axis.blocks) : 0;
  const GridAxis &last = outline.grid.back();
  return pairs > 0 && last.blocks % 2 == 0 && last.work == GridAxis::Growing &&
         result.band == 1 && outline.given.paired &&
         pairs >=
             LeastBusy * std::ceil(pairs / double(blocks)) * double(blocks);
}

/// Persistence lets a producer fetch the next piece during this one's epilogue.
/// It gives up the hardware's load balancing, so blocks must weigh the same.
void Mapper::persist() {
  int64_t blocks = std::min(launch.sms, outline.given.persistentBlocks) /
                   result.cluster * result.cluster;
  double total = 1;
  for (const GridAxis &axis : outline.grid)
    total *= double(axis.blocks);
  auto isUneven = [](GridAxis axis) { return axis.work != GridAxis::Even; };
  auto isFed = [](auto pair) {
    auto [buffer, choice] = pair;
    return isStreamed(buffer) && choice.engine == Engine::Tma;
  };
  bool paired = isUneven(outline.grid.back());
  // Larger clusters do not all fit a GPU's groups of SMs at once.
  if (llvm::none_of(getBuffers(), isFed) || launch.warps <= WarpsPerGroup ||
      result.cluster > 2 || launch.resident > 1 || blocks == 0 ||
      total <= double(blocks) ||
      llvm::any_of(ArrayRef(outline.grid).drop_back(), isUneven) ||
      (paired && !balancesInPairs(blocks)))
    return;

  // The epilogue's buffer can no longer reuse a ring's, and is worth a stage as
  // long as the producer stays a whole step ahead. A loop that does nothing but
  // multiply holds each slot into the next step.
  Mapping before = result;
  result.persistentBlocks = blocks;
  result.paired = paired;
  int64_t fewest =
      llvm::any_of(outline.products, std::mem_fn(&Product::chained)) ? 2 : 3;
  if (!fits())
    for (TransferChoice &choice : result.buffers)
      choice.slots -= choice.slots > fewest ? 1 : 0;
  if (!fits()) {
    result = before;
    return;
  }
  // With a second slot, what a piece loads only once arrives during the last.
  for (auto [buffer, choice] : getBuffers())
    if (buffer.kind == Buffer::Load && choice.engine == Engine::Tma &&
        buffer.loop == None && !buffer.conditional && buffer.given.slots > 1) {
      choice.slots = 2;
      choice.slots = fits() ? 2 : 1;
    }
}

} // namespace ncd
