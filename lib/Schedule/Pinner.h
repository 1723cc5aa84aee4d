//===- Pinner.h - Giving kernels their pinned values ------------*- C++ -*-===//

#ifndef NCD_LIB_SCHEDULE_PINNER_H
#define NCD_LIB_SCHEDULE_PINNER_H

#include "ncd/Schedule/Schedule.h"

#include <set>

namespace ncd {

/// The switches of a plan or a pin, each 1 or 0: whether a kernel reads a
/// summary of its mask, and whether it reads copies of awkward operands.
constexpr llvm::StringLiteral summaryChoice = "summary",
                              repackChoice = "repack";

inline bool isSwitch(llvm::StringRef name) {
  return name == summaryChoice || name == repackChoice;
}

/// Gives kernels their pinned values, and keeps track of what found no use.
class Pinner {
public:
  explicit Pinner(std::vector<Pin> pins = {}, Plan plan = {})
      : pins(std::move(pins)), plan(std::move(plan)),
        pinUsed(this->pins.size()), planUsed(this->plan.kernels.size()) {}

  void applyPlan(diagram::KernelOp kernel);
  /// A kernel that `serves` another takes only the pins that name it.
  void applyPins(diagram::KernelOp kernel, bool serves);
  /// A switch of the kernel, if a pin or the plan sets it.
  std::optional<bool> getSwitch(diagram::KernelOp kernel,
                                llvm::StringRef name) const;
  mlir::LogicalResult checkUsed(mlir::Location loc) const;

private:
  std::vector<Pin> pins;
  Plan plan;
  std::vector<bool> pinUsed, planUsed;
  std::set<std::string> known;
};

/// As in Schedule.h, but leaves it to the caller to check that all was used.
mlir::FailureOr<std::vector<Choice>> bindKernels(mlir::func::FuncOp function,
                                                 const Gpu &gpu, Pinner &pinner,
                                                 Searcher &searcher);

} // namespace ncd

#endif // NCD_LIB_SCHEDULE_PINNER_H
