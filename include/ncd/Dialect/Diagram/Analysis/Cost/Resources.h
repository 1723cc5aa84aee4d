//===- Resources.h - What a block needs of an SM ----------------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_ANALYSIS_COST_RESOURCES_H
#define NCD_DIALECT_DIAGRAM_ANALYSIS_COST_RESOURCES_H

#include "ncd/Dialect/Diagram/Analysis/Cost/KernelModel.h"
#include "ncd/Hardware/Gpu.h"

namespace ncd::diagram {

constexpr int64_t warpSize = 32, warpgroupWarps = 4, maxWarps = 32;

/// How a matrix product is shared among a block's warps.
struct Placement {
  enum Unit { Fma, WarpMma, WarpgroupMma } unit = Fma;
  int64_t warpsAlongM = 1, warpsAlongN = 1;
  /// Whether it runs on 8-bit operands as they are.
  bool fp8 = false;
  /// Whether it rounds f32 operands to TF32, which runs at half the rate.
  bool tf32 = false;
  bool lhsInRegisters = false;
};

/// The memory that one on-chip array takes.
struct Footprint {
  /// All of its copies together.
  int64_t sharedBytes = 0, copies = 1;
  /// For each thread.
  double registers = 0;
  /// Whether the producer loads it, and could do so once for a whole cluster.
  bool bulk = false, shareable = false;
};

/// The memory and the threads that the back end will give a kernel.
struct Resources {
  Resources(const KernelModel &model, const Binding &binding, const Gpu &gpu);

  llvm::SmallVector<Placement, 2> products;
  std::vector<Footprint> variables;
  /// How many threads share each dim's tile.
  llvm::SmallVector<int64_t, 8> spread;

  /// Whether warps of their own issue the copies.
  bool producer = false;
  /// Whether a warpgroup runs one product during the scalar work on another.
  bool overlapped = false;
  /// Whether steps skip a maximum that may lag, and whether they then lack the
  /// registers to overlap their exponentials with that product.
  bool speculates = false, cramped = false;
  /// Whether a block stays, and loads its next piece while it stores this one.
  bool persistent = false;
  int64_t threads = 0, sharedBytes = 0;
  /// For each thread: what arrays take at the fullest point, that with
  /// addresses and operands in passing, and what there is room for.
  int64_t arrayRegisters = 0, registers = 0, registerLimit = 0;
  /// What each thread is launched with, which is what ptxas reports. A producer
  /// warpgroup then hands some of its own to the others.
  int64_t launchRegisters = 0;
  /// How many blocks an SM holds at once.
  int64_t residentBlocks = 0;
};

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_ANALYSIS_COST_RESOURCES_H
