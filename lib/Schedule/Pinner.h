//===- Pinner.h - Giving kernels their pinned values ------------*- C++ -*-===//

#ifndef NCD_LIB_SCHEDULE_PINNER_H
#define NCD_LIB_SCHEDULE_PINNER_H

#include "ncd/Schedule/Pins.h"

#include <set>

namespace ncd {

/// Gives kernels their pinned values, and keeps track of what found no use.
class Pinner {
public:
  Pinner(llvm::ArrayRef<Pin> pins, const Plan &plan)
      : pins(pins), plan(plan), pinUsed(pins.size()),
        planUsed(plan.kernels.size()) {}

  void applyPlan(diagram::KernelOp kernel);
  void applyPins(diagram::KernelOp kernel, bool merges);
  mlir::LogicalResult checkUsed(mlir::Location loc) const;

private:
  llvm::ArrayRef<Pin> pins;
  const Plan &plan;
  std::vector<bool> pinUsed, planUsed;
  std::set<std::string> known;
};

} // namespace ncd

#endif // NCD_LIB_SCHEDULE_PINNER_H
