//===- Merges.h - How a block merges the parts of a split -------*- C++ -*-===//

#ifndef NCD_MAPPING_MERGES_H
#define NCD_MAPPING_MERGES_H

#include "ncd/Hardware/Arch.h"

#include "llvm/ADT/STLExtras.h"

namespace ncd {

/// The block loads a batch of parts before it merges any of them, so that it
/// waits for memory once a batch.
struct PartBatches {
  /// `tileBytes` has an entry for each array of the accumulator.
  PartBatches(llvm::ArrayRef<int64_t> tileBytes, int64_t warps, int64_t parts) {
    constexpr int64_t MostRegisters = 96, BlockRegisters = 24576;
    constexpr int64_t MostParts = 32, Run = 4;
    int64_t threads = WarpSize * warps, most = 0;
    for (int64_t bytes : tileBytes)
      most = std::max(most, llvm::divideCeilSigned(bytes, 4 * threads));
    // A vector beside a matrix has an element for each of a thread's runs.
    for (int64_t bytes : tileBytes)
      registers += std::max(llvm::divideCeilSigned(bytes, 4 * threads),
                            llvm::divideCeilSigned(most, Run));
    int64_t fitting = std::min(MostRegisters, BlockRegisters / threads) /
                      std::max<int64_t>(registers, 1);
    count = llvm::divideCeilSigned(parts,
                                   std::clamp<int64_t>(fitting, 1, MostParts));
    size = llvm::divideCeilSigned(parts, count);
  }

  /// What one part takes of a thread's registers.
  int64_t registers = 0;
  /// The batches, and the parts in each but the last, which may have fewer.
  int64_t count, size;
};

} // namespace ncd

#endif // NCD_MAPPING_MERGES_H
