//===- Unfused.cpp - The cost of a kernel for each op ---------------------===//

#include "ncd/Dialect/Diagram/Analysis/Cost/Prediction.h"

using namespace mlir;

namespace ncd::diagram {

/// A view costs nothing itself: its readers read what is behind it.
static double getStoredBytes(Value value, const NominalSizes &sizes) {
  double bytes = sizes.getBytes(arrayTypeOf(value));
  Operation *op = value.getDefiningOp();
  if (isa_and_present<ViewOp>(op))
    return std::min(bytes, getStoredBytes(op->getOperand(0), sizes));
  auto constant = dyn_cast_if_present<ConstantOp>(op);
  return isa_and_present<IndexOp, ExtentOp>(op) ||
                 (constant && !isa<ElementsAttr>(constant.getValue()))
             ? 0
             : bytes;
}

UnfusedCost UnfusedCost::compute(func::FuncOp function,
                                 const NominalSizes &sizes, const Gpu &gpu) {
  UnfusedCost cost;
  for (Operation &op : function.getOps()) {
    if (!isa<MapOp, ReduceOp, ContractOp, GatherOp, ScatterOp, ConcatOp, ScanOp,
             TopKOp, UniformOp>(op))
      continue;
    double bytes = getStoredBytes(op.getResult(0), sizes), arithmetic = 0;
    for (Value operand : op.getOperands())
      bytes += getStoredBytes(operand, sizes);
    if (auto product = dyn_cast<ContractOp>(op)) {
      ArrayType lhs = product.getLhs().getType();
      double flops = 2;
      for (Axis axis : lhs.getAxes())
        flops *= double(sizes.get(axis));
      for (Axis axis : product.getRhs().getType().getAxes())
        flops *= lhs.find(axis.name) ? 1 : double(sizes.get(axis));
      Placement placement = placeLargeProduct(
          lhs.getElementType(), product.getType().getElementType(), gpu,
          allowsTf32(product));
      arithmetic = flops / gpu.perSecond(placement.getFlopsPerClock(gpu)) /
                   (placement.instruction ? gpu.sustainedTensorShare : 1);
    }
    ++cost.kernels;
    cost.bytes += bytes;
    cost.seconds +=
        gpu.launchSeconds +
        std::max(arithmetic,
                 bytes /
                     std::min(gpu.dramBytesPerSecond * gpu.sustainedDramShare,
                              gpu.perSecond(gpu.loadBytesPerClock)));
  }
  return cost;
}

} // namespace ncd::diagram
