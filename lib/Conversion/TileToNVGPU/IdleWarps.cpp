//===- IdleWarps.cpp - Work that some warps have no part in ---------------===//

#include "IdleWarps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace ncd::tile;

int64_t ncd::tile::countHolders(Type type, int64_t warps) {
  if (!isTile(type) || !hasLayout(type))
    return 0;
  Layout layout = getLayout(type);
  Axis rows = Layout::getFragments({16 * warps, 8}, {warps, 1})[0];
  for (auto [axis, size] : llvm::zip(layout.getAxes(), getShape(type)))
    if (axis == rows && size % (16 * WarpsPerGroup) == 0 && size < 16 * warps)
      return size / 16;
  return 0;
}

/// The warps that need to run `op`, if that is not all of them; else 0.
static int64_t countWorkers(Operation *op) {
  int64_t warps = op->getParentOfType<KernelOp>().warps();
  if (auto write = dyn_cast<WriteOp>(op))
    return countHolders(write.getSource().getType(), warps);
  bool local = isa<ContractOp, ReadOp>(op) ||
               (isPure(op) && !isa<ScanOp, SweepOp, AttemptOp>(op));
  auto holders = llvm::map_range(op->getResultTypes(), [&](Type type) {
    return countHolders(type, warps);
  });
  return local && !holders.empty() && llvm::all_equal(holders)
             ? *holders.begin()
             : 0;
}

PartialRun PartialRun::find(Operation *first) {
  PartialRun run;
  run.warps = countWorkers(first);
  for (Operation *op = first; op && run.warps > 0; op = op->getNextNode()) {
    // Constants go to the top of the function.
    if (!isa<arith::ConstantOp>(op) && countWorkers(op) != run.warps)
      break;
    run.ops.push_back(op);
  }
  for (Operation *op : run.ops)
    for (Value result : op->getResults())
      if (isTile(result.getType()) &&
          llvm::any_of(result.getUsers(), [&](Operation *user) {
            return run.ops.back()->isBeforeInBlock(
                op->getBlock()->findAncestorOpInBlock(*user));
          }))
        run.results.push_back(result);
  return run;
}
