//===- TileAndStream.cpp - Tiling and streaming a kernel ------------------===//

#include "Axes/AxisRoles.h"
#include "Axes/Taps.h"
#include "Narrow/Narrow.h"
#include "Streams/Masks.h"
#include "Streams/Scans.h"
#include "Streams/Streams.h"
#include "Terms/Formulas.h"
#include "Terms/Queries.h"
#include "Terms/TermReader.h"
#include "Terms/TermWriter.h"

#include "ncd/Dialect/Diagram/Analysis/Sensitivity.h"

using namespace mlir;

namespace ncd::diagram {

/// The rare condition without which a kernel leaves the array that it updates
/// as it is, if there is one.
static Term findGate(const Graph &graph, KernelOp kernel) {
  if (graph.outputs.size() != 1)
    return nullptr;
  const Output &output = graph.outputs.front();
  Term root = output.value;
  return isRareSelect(root) && !(*root)[0]->varies &&
                 (*root)[2]->kind == TermNode::Load &&
                 (*root)[2]->source == kernel.getUpdated() &&
                 (*root)[2]->indices == output.indices
             ? (*root)[0]
             : nullptr;
}

/// Reads a kernel, lets `plan` work on its terms, and writes it back.
static LogicalResult rewriteKernel(KernelOp kernel, AxisSizes &sizes,
                                   function_ref<LogicalResult(Graph &)> plan) {
  Graph graph(sizes, kernel.getLoc());
  if (failed(readKernel(graph, kernel)))
    return failure();
  if (failed(plan(graph)))
    return failure();
  if (graph.hasTooManyAxes())
    return kernel.emitOpError("needs more than 64 axes");
  writeKernel(graph, kernel, sizes, /*grouped=*/true,
              kernel.getGroup() ? findGate(graph, kernel) : nullptr);
  return success();
}

LogicalResult tileKernel(KernelOp kernel, AxisSizes &sizes,
                         const Budget &budget) {
  if (kernel.getGroup())
    return success();
  return rewriteKernel(kernel, sizes, [&](Graph &graph) {
    unrollTaps(graph);
    chooseTiledAxes(graph);
    chooseGroupedAxes(graph, budget);
    AxisSet summed = getSummedAxes(graph);
    if (AxisSet grouped = graph.getAxesWith(GraphAxis::Grouped) & ~summed)
      graph.notes.push_back("group along " + Formulas(graph).print(grouped) +
                            ", which every op is broadcast over or lacks");
    if (summed)
      graph.notes.push_back("group along " + Formulas(graph).print(summed) +
                            ", though a result sums over it: the blocks add "
                            "their parts in a fixed order");
    if (AxisSet scanned =
            getScannedAxes(graph) & graph.getAxesWith(GraphAxis::Grouped))
      graph.notes.push_back("the blocks along " +
                            Formulas(graph).print(scanned) +
                            " hand on their totals, in a fixed order");
    return success();
  });
}

/// Whether the kernel's author, or an earlier run, has finished its schedule.
static bool isStreamed(KernelOp kernel) {
  return kernel->hasAttr("streamed") ||
         kernel
             .walk([](Operation *op) {
               return isa<StreamOp, PieceOp, IfOp>(op) ? WalkResult::interrupt()
                                                       : WalkResult::advance();
             })
             .wasInterrupted();
}

LogicalResult streamKernel(KernelOp kernel, AxisSizes &sizes,
                           const Budget &budget) {
  return streamKernel(kernel, sizes, budget, [](Graph &) {});
}

LogicalResult streamKernel(KernelOp kernel, AxisSizes &sizes,
                           const Budget &budget,
                           function_ref<void(Graph &)> inspect) {
  if (isStreamed(kernel))
    return success();
  if (failed(tileKernel(kernel, sizes, budget)) ||
      failed(rewriteKernel(kernel, sizes, [&](Graph &graph) -> LogicalResult {
        chooseTiledAxes(graph);
        chooseStreamedAxes(graph, budget);
        if (!canCarryScans(graph))
          return kernel.emitOpError(
              "has scans that no one stream can carry to its results; give "
              "each scan a kernel of its own");
        AxisSet reduced = 0;
        for (Term term : graph.collect())
          reduced |= term->over;
        if (AxisSet whole = reduced & graph.getAxesWith(GraphAxis::Whole))
          graph.notes.push_back("hold " + Formulas(graph).print(whole) +
                                " whole on chip");
        approximateMath(graph);
        deriveStreams(graph, /*describe=*/true);
        inspect(graph);
        boundStreams(graph);
        shortenNarrowSteps(graph);
        addShortcuts(graph);
        return success();
      })))
    return failure();
  kernel.walk([](Operation *op) { op->removeAttr(asWrittenAttrName); });
  // A kernel that needs no stream shows no other sign of this pass.
  if (!isStreamed(kernel))
    kernel->setAttr("streamed", UnitAttr::get(kernel.getContext()));
  if (canSplit(kernel))
    kernel.setParameter("splits", kernel.getParameter("splits"));
  return success();
}

} // namespace ncd::diagram
