//===- Kernels.cpp - A fusion as kernels ----------------------------------===//

#include "Kernels.h"
#include "Axes/AxisRoles.h"
#include "Axes/SumsAcrossBlocks.h"
#include "Terms/TermWriter.h"

#include "ncd/Dialect/Diagram/Transforms/Repairs.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace ncd::diagram {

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

FailureOr<SmallVector<Value>>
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
  if (fusion.repairs())
    kernels.back()->setAttr(repairsAttrName, last->getAttr(repairsAttrName));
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

} // namespace ncd::diagram
