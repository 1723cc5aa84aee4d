//===- Prediction.h - A kernel's traffic, time and energy -------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_ANALYSIS_COST_PREDICTION_H
#define NCD_DIALECT_DIAGRAM_ANALYSIS_COST_PREDICTION_H

#include "ncd/Dialect/Diagram/Analysis/Cost/Counts.h"
#include "ncd/Dialect/Diagram/Analysis/Cost/Resources.h"

namespace ncd::diagram {

/// The clocks for which an SM's units are busy, at their peak rates.
struct Clocks {
  double tensor = 0, special = 0, alu = 0, issue = 0, shared = 0;
};

enum class Regime { Compute, Bandwidth, Overhead };
llvm::StringRef stringifyRegime(Regime regime);

struct Prediction {
  /// What the blocks ask of global memory, and what of that reaches DRAM.
  double readBytes = 0, writeBytes = 0, dramBytes = 0;
  double tensorFlops = 0, scalarOps = 0;
  /// Summed over all blocks.
  Clocks clocks;
  double blocks = 0, waves = 0;

  /// The tensor cores at their peak, all arithmetic as far as it overlaps,
  /// transfers, and the time by which the kernel outlasts the longer of those
  /// two.
  double tensorSeconds = 0, computeSeconds = 0, transferSeconds = 0;
  double stallSeconds = 0;
  /// All of that and the launch; with `splits`, also any kernel that merges.
  double seconds = 0;
  double joules = 0;
  Regime regime = Regime::Overhead;
};

Prediction predict(const KernelModel &model, const Binding &binding,
                   const Counts &counts, const Resources &resources,
                   const Gpu &gpu);

/// A function's math if each op were a kernel of its own, which reads its
/// operands once and writes its result, at the GPU's sustained rates.
struct UnfusedCost {
  int64_t kernels = 0;
  double bytes = 0, seconds = 0;

  static UnfusedCost compute(mlir::func::FuncOp function,
                             const NominalSizes &sizes, const Gpu &gpu);
};

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_ANALYSIS_COST_PREDICTION_H
