//===- Pinner.cpp - Giving kernels their pinned values --------------------===//

#include "Pinner.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace ncd::diagram;
namespace json = llvm::json;

namespace ncd {

static bool isParameter(KernelOp kernel, StringRef name) {
  return kernel.getParameters().contains(name) ||
         llvm::is_contained({"warps", "stages", "cluster", "launches"}, name);
}

static bool fillsClusters(KernelOp kernel) {
  SmallVector<RelabelAttr> axes = getRelabels(kernel.getGroup());
  if (axes.empty() || axes.back().getAxis().isDynamic())
    return false;
  std::optional<int64_t> size = kernel.getPieceSize(axes.back());
  return size && llvm::divideCeilSigned(axes.back().getAxis().size, *size) %
                         kernel.getParameter("cluster").value_or(1) ==
                     0;
}

/// At other sizes an axis may be gone or held whole, so a plan's parameter that
/// the kernel lacks is passed over, as is a cluster that it cannot fill.
void Pinner::applyPlan(KernelOp kernel) {
  for (auto [index, planned] : llvm::enumerate(plan.kernels)) {
    if (planUsed[index] || planned.name != json::fixUTF8(kernel.getName()))
      continue;
    planUsed[index] = true;
    for (const auto &[name, value] : planned.parameters)
      if (isParameter(kernel, name))
        kernel.setParameter(name, value);
    auto names = llvm::make_first_range(planned.parameters);
    if (!llvm::is_contained(names, "cluster") || !fillsClusters(kernel))
      kernel.setParameter("cluster", 1);
    if (!llvm::is_contained(names, "launches") &&
        kernel.getParameter("splits") > 1)
      kernel.setParameter("launches", 2);
    return;
  }
}

void Pinner::applyPins(KernelOp kernel, bool serves) {
  std::multimap<std::string, StringRef> meanings;
  for (StringRef name : {"warps", "stages", "cluster"})
    meanings.emplace(name, name);
  for (NamedAttribute entry : kernel.getParameters())
    meanings.emplace(entry.getName().str(), entry.getName());
  kernel.walk([&](Operation *op) {
    for (RelabelAttr relabel : getRelabels(op))
      if (auto parameter = dyn_cast<StringAttr>(relabel.getSize()))
        meanings.emplace(relabel.getAxis().name.str(), parameter);
  });
  known.insert(
      kernel.getName().str() + ": " +
      llvm::join(llvm::to_vector(SetVector<StringRef>(
                     llvm::from_range, llvm::make_second_range(meanings))),
                 ", "));
  meanings.emplace("launches", "launches");
  for (auto [index, pin] : llvm::enumerate(pins)) {
    if (pin.kernel.empty() ? serves : pin.kernel != kernel.getName())
      continue;
    for (const auto &meaning :
         llvm::make_range(meanings.equal_range(pin.name))) {
      kernel.setParameter(meaning.second, pin.value);
      pinUsed[index] = true;
    }
    pinUsed[index] = pinUsed[index] ||
                     (pin.name == "splits" && pin.value == 1) ||
                     isSwitch(pin.name);
  }
}

std::optional<bool> Pinner::getSwitch(KernelOp kernel, StringRef name) const {
  for (const Pin &pin : llvm::reverse(pins))
    if (pin.name == name &&
        (pin.kernel.empty() || pin.kernel == kernel.getName()))
      return pin.value != 0;
  for (const auto &planned : plan.kernels)
    if (planned.name == json::fixUTF8(kernel.getName()))
      return llvm::is_contained(llvm::make_first_range(planned.parameters),
                                name);
  return std::nullopt;
}

LogicalResult Pinner::checkUsed(Location loc) const {
  for (auto [pin, used] : llvm::zip(pins, pinUsed))
    if (!used)
      return emitError(loc, "the pin '")
             << (pin.kernel.empty() ? "" : pin.kernel + ":") << pin.name << "="
             << pin.value
             << "' names no parameter, and no axis that one cuts; the kernels "
                "have ["
             << llvm::join(known, "], [") << "]";
  if (!plan.kernels.empty() && !llvm::is_contained(planUsed, true))
    return emitError(loc,
                     "the plan is for another program: its first kernel is '")
           << plan.kernels.front().name << "', and the kernels here are ["
           << llvm::join(known, "], [") << "]";
  for (auto [planned, used] : llvm::zip(plan.kernels, planUsed))
    if (!used)
      emitWarning(loc, "the plan's kernel '")
          << planned.name << "' does not arise here";
  return success();
}

} // namespace ncd
