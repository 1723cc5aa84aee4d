//===- Rivals.h - Other ways to cut a kernel --------------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_RIVALS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_RIVALS_H

#include "Cuts.h"

namespace ncd::diagram {

using Fusions = std::vector<Fusion>;

bool multiplies(const Fusion &fusion);
/// With each dynamic axis at its typical size.
double countBytes(mlir::ValueRange arrays);

/// Each rival is several kernels that together write a fusion's results.
struct Rivals {
  const Fusion &fusion;
  /// What other kernels write, what needs no data, and the sums that only one
  /// kernel may compute.
  const llvm::DenseSet<mlir::Value> &stored, &positional, &once;

  /// A kernel for each op; none if that is the fusion itself.
  Fusions unfuse() const;
  std::vector<Fusions> list() const;

private:
  using Test = llvm::function_ref<bool(mlir::Value)>;

  bool mayCut(mlir::Value value) const;
  bool repeatsSum(const Fusions &parts) const;
  Fusions cutAt(Test isCut) const;
  Fusions joinEpilogues(Fusions parts) const;
  Fusions cutInTwo(Test isCut) const;
  Fusions cutResult(mlir::Value result) const;
};

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_FUSION_RIVALS_H
