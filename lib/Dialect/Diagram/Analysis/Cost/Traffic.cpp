//===- Traffic.cpp - What a kernel's transfers cost -----------------------===//

#include "Covers.h"
#include "Merges.h"
#include "Positions.h"
#include "Predictor.h"
#include "Totals.h"

#include "ncd/Support/IndexAlgebra.h"

using namespace mlir;

namespace ncd::diagram {

constexpr double lineBytes = 128;

/// How much longer a transfer takes for coming in short runs.
double Predictor::getWaste(const KernelModel::Transfer &transfer) const {
  const KernelModel::Variable &variable = model.variables[transfer.variable];
  // A cover's spans leave no gaps between its steps.
  double run = transfer.covers.empty() ? 1 : double(transfer.strides.back());
  for (size_t round = 0; round < variable.dims.size(); ++round)
    for (size_t index = 0; index < variable.dims.size(); ++index)
      if (unsigned dim = variable.dims[index];
          std::abs(double(transfer.strides[index])) == run) {
        run *= std::min(double(model.getTile(variable, index, binding)),
                        std::max(1.0, double(model.dims[dim].size)));
        break;
      }
  run *= double(variable.elementBytes);
  return std::max(1.0, sectorBytes / run) *
         (1 + 0.02 * lineBytes / std::max(run, sectorBytes));
}

/// The bytes that the blocks touch while the group's axes from `firstInner` on
/// go through all their pieces.
double Predictor::getWorkingSet(size_t firstInner) const {
  double total = 0;
  for (const KernelModel::Transfer &transfer : model.transfers) {
    auto bytes = double(model.variables[transfer.variable].elementBytes);
    for (unsigned dim : transfer.dims) {
      auto size = double(model.dims[dim].size);
      // The group's dims are the first.
      bytes *= dim < firstInner ? std::min(tile(dim), size) : size;
    }
    if (!followsNeighbour(model, transfer))
      total += std::min(bytes, transfer.arrayBytes);
  }
  return total;
}

/// Whether the blocks along a dim each take other steps of a stream around
/// `scope`, as the parts of a split do, and the pieces between offsets.
static bool dividesStream(const KernelModel &model, unsigned scope,
                          unsigned dim) {
  for (; scope != 0; scope = model.scopes[scope].parent)
    if (auto stream = dyn_cast<StreamOp>(model.scopes[scope].op);
        stream && ((stream.getSplit() && stream.getSplitAttr().getAxis().name ==
                                             model.dims[dim].axis) ||
                   findSegments(model, scope) == dim))
      return true;
  return false;
}

/// Blocks that run together share their reads through L2, and so do later ones
/// if all that is touched in between fits there.
double Predictor::getDramBytes(const KernelModel::Transfer &transfer,
                               double bytes) const {
  if (transfer.back && !transfer.adds)
    return bytes;
  const KernelModel::Dims &group = model.scopes.front().dims;
  auto band = double(mapping.band);
  double together = double(gpu.sms) * getResident(), rereads = 1;
  for (size_t index = group.size(); index-- > 0;) {
    auto pieces = double(model.getPieces(group[index], binding));
    if (!llvm::is_contained(transfer.dims, group[index]) &&
        !dividesStream(model, transfer.scope, group[index]) &&
        pieces > together && getWorkingSet(index + 1) > double(gpu.l2Bytes))
      rereads *=
          pieces /
          std::clamp(together,
                     index + 2 == group.size() ? std::min(band, pieces) : 1,
                     pieces);
    together /= std::max(1.0, pieces);
  }
  // Of a chain, only the blocks that run together find a tile in the cache.
  if (double length = getChainLength();
      length > getLinksAtOnce() &&
      !llvm::is_contained(transfer.dims, group.back()) &&
      getWorkingSet(group.size() - model.chainedDims.value_or(0)) * band >
          double(gpu.l2Bytes))
    rereads = std::max(rereads, length / getLinksAtOnce());
  // A sum is read and written again.
  return std::min(bytes, transfer.arrayBytes * rereads) *
         (transfer.adds ? 2 : 1);
}

/// The divisions that take a stream's position apart into an address, as where
/// taps are merged with channels. Each step makes them anew.
static int64_t countDivisions(const KernelModel &model,
                              const KernelModel::Transfer &transfer) {
  IndexedOp op = transfer.op;
  int64_t divisions = 0;
  for (unsigned dim : model.variables[transfer.variable].dims) {
    const KernelModel::Dim &along = model.dims[dim];
    if (along.scope == KernelModel::none || along.scope == 0)
      continue;
    unsigned position = op.getPartType().find(along.axis).value();
    for (AffineExpr index : op.getMap().getResults())
      for (auto [atom, factor] : getSummands(index).products)
        divisions += atom.getKind() == AffineExprKind::Mod &&
                     atom.isFunctionOfDim(position);
  }
  return divisions;
}

void Predictor::addTransfers() {
  for (size_t index = 0; index < model.transfers.size(); ++index) {
    const KernelModel::Transfer &transfer = model.transfers[index];
    const KernelModel::Variable &variable = model.variables[transfer.variable];
    double repeats = binding.mergesInLaunch() && isInFinish(model, transfer)
                         ? 1
                         : getRepeats(transfer.scope);
    if (transfer.back && repeats > 1)
      continue;
    double bytes =
        counts.elements[index] * double(variable.elementBytes) * repeats;
    TransferChoice choice = mapping.getTransfer(index);
    bool bulk = choice.engine == Engine::Tma && !transfer.back;
    double elements = model.getElements(variable, binding);
    double tileBytes =
        elements * double(variable.elementBytes) * getVisits(transfer.scope);
    double waste = variable.dims.empty() ? 1 : getWaste(transfer);
    std::optional<double> accesses;
    if (!followsNeighbour(model, transfer))
      result.dramBytes += getDramBytes(transfer, bytes);
    if (int64_t run = getCoveredRun(model, transfer, binding)) {
      const auto &cover = transfer.covers[llvm::Log2_64(run)];
      bytes *= cover.elements;
      accesses =
          cover.accesses * elements * getVisits(transfer.scope) / double(run);
    }
    // Each warp loads a lone element for itself.
    if (elements == 1 && !transfer.back && variable.level != Level::Shared)
      bytes *= double(binding.warps + (hasProducer() && transfer.steers));
    linkBytes += bytes * waste;
    if (choice.multicast)
      bytes /= double(mapping.cluster);
    (transfer.back ? result.writeBytes : result.readBytes) += bytes;
    if (transfer.back && model.getStream(transfer.scope) != none)
      streamedWrites += bytes;
    wireBytes += bytes * waste;
    // An access comes with its address and its guard.
    double width = std::min(double(getAccessBytes(model, transfer, binding)),
                            std::ceil(elements / threads()) *
                                double(variable.elementBytes));
    if (!bulk)
      result.clocks.issue +=
          (transfer.box && variable.dims.size() == 2 ? 2 : 4) *
          accesses.value_or(tileBytes / width);
    if (choice.slots && !transfer.back)
      result.clocks.shared += tileBytes;
    // Too narrow for cp.async, each element is loaded and then stored. Either
    // takes a warp a whole clock of shared memory's pipe, and a thread waits
    // for each batch of loads.
    if (choice.slots && !transfer.back && choice.engine == Engine::Threads &&
        variable.level == Level::Shared) {
      // The back end's batch, and what ptxas spends on a division and its
      // guard.
      constexpr double batch = 16, divisionInstructions = 5;
      result.clocks.issue +=
          (1 + divisionInstructions * double(countDivisions(model, transfer))) *
          tileBytes / width;
      result.clocks.shared += std::max(8 / width - 1, 0.0) * tileBytes;
      waits += gpu.loadLatencyClocks * getVisits(transfer.scope) *
               (std::ceil(elements * double(variable.elementBytes) / width /
                          threads() / batch) -
                1);
    }
    // Bytes that meet fragments are read back a pair of neighbours at a time,
    // and a word of a packed load by the four lanes of a row. Any other thread
    // reads whole words.
    if (choice.slots && !transfer.back && variable.dims.size() == 2 &&
        variable.level == Level::Registers &&
        (variable.elementBytes == 1 || !variable.packing.empty())) {
      double reads =
          model.products.empty()
              ? tileBytes / std::min(4.0, double(transfer.alignment))
              : std::min(model.getElements(variable.dims, binding) / 2,
                         4 * elements) *
                    getVisits(transfer.scope);
      result.clocks.issue += reads;
      result.clocks.shared += 4 * reads;
    }
    if (!transfer.adds)
      continue;
    // L2 reads what it adds to. A staged part is written, two ways to a bank,
    // and read again. Otherwise each warp waits for its turn and for its adds.
    wireBytes += bytes * waste;
    if (choice.slots)
      result.clocks.shared += 3 * tileBytes;
    else
      waits += 2 * gpu.loadLatencyClocks * getVisits(transfer.scope);
  }
  if (binding.splits == 1)
    return;
  mergeBytes = countPartBytes(model, binding);
  result.writeBytes += mergeBytes;
  wireBytes += mergeBytes;
  linkBytes += mergeBytes;
}

} // namespace ncd::diagram
