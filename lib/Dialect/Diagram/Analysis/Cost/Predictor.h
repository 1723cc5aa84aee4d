//===- Predictor.h - The sums behind a prediction ---------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_PREDICTOR_H
#define NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_PREDICTOR_H

#include "ncd/Dialect/Diagram/Analysis/Cost/Prediction.h"

namespace ncd::diagram {

struct Predictor {
  static constexpr unsigned none = KernelModel::none;
  static constexpr double sectorBytes = 32;

  const KernelModel &model;
  const Binding &binding;
  const Counts &counts;
  const Resources &resources;
  const KernelMapping &mapping;
  const Gpu &gpu;
  Prediction result;
  /// The bytes that the transfers occupy on their way, in whole sectors: from
  /// L2, and into the SMs, which differ by what is multicast.
  double wireBytes = 0, linkBytes = 0, mergeBytes = 0;
  /// The bytes that blocks read from L2 as they wait for each other.
  double pollBytes = 0;
  /// The bytes that streams write in their steps.
  double streamedWrites = 0;
  double tensorClocksSustained = 0;
  /// Clocks of latency, summed over blocks, outside of loads.
  double waits = 0;
  /// A thread's instructions that stand in no loop.
  double straightInstructions = 0;
  /// The trips to L2 that a block makes in a row to hand on its scans, and the
  /// bytes that are zeroed for that.
  double relayTrips = 0, relayBytes = 0;

  double tile(unsigned dim) const {
    return double(model.getTile(dim, binding));
  }
  double threads() const { return double(WarpSize * binding.warps); }
  /// What stands outside of a split stream runs in each of its parts.
  double getRepeats(unsigned scope) const {
    return binding.splits > 1 && !model.isWithin(scope, model.splittable)
               ? double(binding.splits)
               : 1;
  }
  double getVisits(unsigned scope) const {
    return counts.visits[scope] * getRepeats(scope);
  }
  bool hasProducer() const { return mapping.roles.producerWarps > 0; }
  double getResident() const {
    return std::clamp(std::ceil(result.blocks / double(gpu.sms)), 1.0,
                      double(resources.residentBlocks));
  }

  /// The blocks that add to one place, and how many of them run at a time.
  double getChainLength() const {
    double length = 1;
    for (unsigned dim : llvm::ArrayRef(model.scopes.front().dims)
                            .take_back(model.chainedDims.value_or(0)))
      length *= double(model.getPieces(dim, binding));
    return length;
  }
  double getLinksAtOnce() const {
    double chains =
        std::min(result.blocks / getChainLength(), double(mapping.band));
    return std::clamp(double(gpu.sms) * getResident() / chains, 1.0,
                      getChainLength());
  }

  double getWaste(const KernelModel::Transfer &transfer) const;
  double getWorkingSet(size_t firstInner) const;
  double getDramBytes(const KernelModel::Transfer &transfer,
                      double bytes) const;
  void addTransfers();
  void addProducts();
  void addWork();
  void addScans();
  double getMatrixClocks() const;
  double getComputeClocks() const;
  double getStallClocks(double busyClocks) const;
  void addTime();
  void addMerge();
  void addChains();
};

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_ANALYSIS_COST_PREDICTOR_H
