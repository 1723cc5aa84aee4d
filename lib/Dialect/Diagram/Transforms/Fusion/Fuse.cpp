//===- Fuse.cpp - Moving a function's math into kernels -------------------===//

#include "Chunks.h"
#include "Kernels.h"
#include "Narrow/Narrow.h"
#include "Review.h"
#include "Terms/TermWriter.h"

#include "ncd/Dialect/Diagram/Analysis/Replacements.h"
#include "ncd/Dialect/Diagram/Analysis/Sensitivity.h"
#include "ncd/Dialect/Diagram/Build/Rewriting.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace ncd::diagram {

LogicalResult checkFusible(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("must be one block of 'diagram' ops");
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (auto array = dyn_cast<ArrayType>(type); !array || !array.isGlobal())
      return function.emitOpError("takes or returns ")
             << type << ", which is not a global !diagram.array";
  for (Operation &op : function.getOps())
    if (!isUnscheduledMath(&op) &&
        !isa<KernelOp, AxisOp, ConstantOp, func::ReturnOp>(op))
      return op.emitOpError("cannot be fused into a kernel");
  for (MapOp map : function.getOps<MapOp>())
    if (failed(checkOpCount(map, maxMapOps)))
      return failure();
  if (failed(checkReplacements(function)))
    return failure();
  return AxisSizes::compute(function);
}

/// Makes each of the function's results a value that only a kernel will write.
static void copyResults(func::FuncOp function) {
  Operation *exit = function.getBody().front().getTerminator();
  OpBuilder builder(exit);
  DenseSet<Value> seen;
  for (OpOperand &result : exit->getOpOperands()) {
    Operation *op = result.get().getDefiningOp();
    if (!seen.insert(result.get()).second || !op ||
        !(isUnscheduledMath(op) || isa<KernelOp>(op)))
      result.set(MapOp::create(builder, exit->getLoc(),
                               arrayTypeOf(result.get()), result.get(),
                               [](OpBuilder &, Location, ValueRange element) {
                                 return element[0];
                               }));
  }
}

/// Declares the dynamic axes that views bring in, since the views are to go.
static void declareAxes(func::FuncOp function, const AxisSizes &sizes) {
  DenseSet<StringAttr> declared;
  for (const AxisSizes::Source &source : sizes.getSources())
    declared.insert(source.axis);
  auto builder = OpBuilder::atBlockBegin(&function.getBody().front());
  for (auto view : function.getOps<ViewOp>())
    for (Axis axis : view.getType().getAxes())
      if (axis.isDynamic() && declared.insert(axis.name).second)
        declareAxis(builder, view.getLoc(), axis.name, sizes.getSize(axis),
                    [&](unsigned n) { return sizes.getSources()[n].axis; });
}

LogicalResult fuseKernels(func::FuncOp function, const Budget &budget,
                          const Judge &judge) {
  FailureOr<AxisSizes> sizes = AxisSizes::compute(function);
  if (failed(sizes))
    return failure();
  declareAxes(function, *sizes);
  settleAxisOrders(function);
  turnNarrowOperands(function, budget);
  IRRewriter rewriter(function.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  Block &body = function.getBody().front();
  eraseDeadOps(body);
  copyResults(function);
  markAsWritten(body);

  AxisClasses classes(function, *sizes);
  std::vector<Fusion> fusions =
      chooseAndReview(function, *sizes, classes, budget, judge);
  constexpr int maxChunkedArrays = 8;
  for (int count = 0; count < maxChunkedArrays &&
                      chunkLargeArrays(function, fusions, budget.gpu);
       ++count) {
    classes = AxisClasses(function, *sizes);
    fusions = chooseAndReview(function, *sizes, classes, budget, judge);
  }
  SmallVector<KernelOp> kernels;
  SmallVector<SmallVector<Value>> written;
  for (const Fusion &fusion : fusions) {
    FailureOr<SmallVector<Value>> results =
        createKernels(fusion, function, *sizes, classes, kernels);
    if (failed(results))
      return failure();
    written.push_back(*results);
  }
  for (auto [fusion, results] : llvm::zip(fusions, written))
    for (auto [value, result] : llvm::zip(fusion.results, results))
      value.replaceUsesWithIf(result, [&](OpOperand &use) {
        Operation *user = use.getOwner();
        return user->getBlock() != &body || !isUnscheduledMath(user);
      });
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isa<ScatterOp>(op) || isUnscheduledMath(&op))
      op.erase();
  // Declarations have no uses to keep them ahead of the kernels.
  auto declarations = llvm::to_vector(body.getOps<AxisOp>());
  for (AxisOp axis : llvm::reverse(declarations))
    if (axis != &body.front())
      axis->moveBefore(&body.front());
  sortTopologically(&body);
  eraseDeadOps(body);
  readBeforeReplacing(function);

  if (kernels.size() > 1)
    for (auto [number, kernel] : llvm::enumerate(body.getOps<KernelOp>()))
      if (llvm::is_contained(kernels, kernel))
        kernel.setName((function.getName() + "_" + Twine(number)).str());
  return success();
}

} // namespace ncd::diagram
