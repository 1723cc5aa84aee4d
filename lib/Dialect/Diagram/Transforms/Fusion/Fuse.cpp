//===- Fuse.cpp - Moving a function's math into kernels -------------------===//

#include "Axes/AxisRoles.h"
#include "Axes/SumsAcrossBlocks.h"
#include "Chunks.h"
#include "Cuts.h"
#include "Narrow/Narrow.h"
#include "Terms/TermWriter.h"

#include "ncd/Dialect/Diagram/Analysis/Sensitivity.h"
#include "ncd/Dialect/Diagram/Build/Rewriting.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace ncd::diagram {

static LogicalResult checkFusible(func::FuncOp function) {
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
  return success();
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

/// Writes the graph's outputs as a kernel, and notes the array that each result
/// has become.
static KernelOp createKernel(Graph &graph, func::FuncOp function, Location loc,
                             AxisSizes &sizes, MutableArrayRef<Value> results) {
  SetVector<unsigned> numbers;
  SmallVector<Type> types;
  for (Output &output : graph.outputs) {
    if (numbers.insert(output.result))
      types.push_back(output.type);
    output.result = llvm::find(numbers, output.result) - numbers.begin();
  }
  OpBuilder builder(function.front().getTerminator());
  auto kernel = KernelOp::create(builder, loc, types, function.getName());
  writeKernel(graph, kernel, sizes, /*grouped=*/false);
  for (auto [number, result] : llvm::zip(numbers, kernel.getResults()))
    results[number] = result;
  return kernel;
}

/// Adds the kernel for a fusion, and one for its finish if its blocks are to
/// add up a sum. Returns the arrays that stand for the fusion's results.
static FailureOr<SmallVector<Value>>
createKernels(const Fusion &fusion, func::FuncOp function, AxisSizes &sizes,
              const AxisClasses &classes, SmallVectorImpl<KernelOp> &kernels) {
  Operation *last = fusion.results.front().getDefiningOp();
  Graph plain(sizes, last->getLoc()), tiled(sizes, last->getLoc());
  auto isInside = [&](Value value) { return fusion.inside.contains(value); };
  if (failed(readMath(plain, fusion.results, isInside, classes, SIZE_MAX)))
    return last->emitOpError("needs more than 64 axes");
  SmallVector<Value> results(fusion.results.size());
  FinishingKernel finish;
  if (results.size() > 1 &&
      succeeded(readMath(tiled, fusion.results, isInside, classes, SIZE_MAX))) {
    chooseTiledAxes(tiled);
    if (AxisSet summed = findSummedAxes(tiled);
        summed && !tiled.hasTooManyAxes())
      finish = detachFinish(tiled, summed, results.size());
    for (GraphAxis &axis : tiled.axes)
      axis.tiled = false;
  }
  Graph &graph = finish.sums.empty() ? plain : tiled;
  if (fusion.inside.size() > 1)
    graph.notes.push_back(llvm::formatv("fuse {0} ops", fusion.inside.size()));
  llvm::append_range(graph.notes, fusion.notes);
  results.resize(results.size() + finish.sums.size());
  kernels.push_back(
      createKernel(graph, function, last->getLoc(), sizes, results));
  if (auto scatter = dyn_cast<ScatterOp>(last);
      scatter && !scatter.getBase().getDefiningOp<ConstantOp>())
    kernels.back().getUpdatedMutable().assign(scatter.getBase());
  if (finish.sums.empty())
    return results;

  graph.outputs = finish.outputs;
  graph.notes = {"finish the sums that the last kernel's blocks added up"};
  const SmallVector<Term> originals = graph.collect();
  const Term *original = originals.begin();
  graph.rewriteOutputs([&](Term term) {
    auto *sum = llvm::find_if(finish.sums, [was = *original++](Output &output) {
      return output.value == was;
    });
    return sum == finish.sums.end()
               ? term
               : graph.load(results[sum->result], sum->indices);
  });
  kernels.push_back(
      createKernel(graph, function, last->getLoc(), sizes, results));
  return results;
}

LogicalResult fuseKernels(func::FuncOp function, const Budget &budget) {
  if (failed(checkFusible(function)))
    return failure();
  if (failed(AxisSizes::compute(function)))
    return failure();
  chunkCausalSums(function, budget);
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
      chooseFusions(function, *sizes, classes, budget);
  constexpr int maxChunkedArrays = 8;
  for (int count = 0; count < maxChunkedArrays &&
                      chunkLargeArrays(function, fusions, budget.gpu);
       ++count) {
    classes = AxisClasses(function, *sizes);
    fusions = chooseFusions(function, *sizes, classes, budget);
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

  if (kernels.size() > 1)
    for (auto [number, kernel] : llvm::enumerate(body.getOps<KernelOp>()))
      if (llvm::is_contained(kernels, kernel))
        kernel.setName((function.getName() + "_" + Twine(number)).str());
  return success();
}

} // namespace ncd::diagram
