//===- SumsAcrossBlocks.cpp - Grouping along a summed axis ----------------===//

#include "SumsAcrossBlocks.h"

using namespace mlir;

namespace ncd::diagram {

/// The elements that blocks along `summed` would add up, times the positions
/// along those axes. Infinite if they cannot.
static double countParts(const Graph &graph, ArrayRef<Term> terms,
                         AxisSet summed) {
  // The sums, and what is made from them.
  DenseSet<Term> late;
  AxisSet kept = 0, crossed = 0;
  double parts = 0;
  for (Term term : terms) {
    bool follows = llvm::any_of(
        term->operands, [&](Term operand) { return late.contains(operand); });
    bool sums = term->over & summed;
    if (term->kind == TermNode::Scan)
      return INFINITY;
    if ((follows && term->kind != TermNode::Scalar) ||
        ((follows || sums) && (term->axes & summed)) ||
        (sums && !(isMatrixProduct(term, graph.getTiledAxes()) &&
                   term->type.isF32() && (term->over & summed) == summed)))
      return INFINITY;
    if (follows || sums)
      late.insert(term);
    if (sums) {
      kept |= term->axes;
      parts += countElements(graph, term->axes | summed);
    }
  }
  for (const Output &output : graph.outputs) {
    if (late.contains(output.value) == ((output.axes & summed) != 0))
      return INFINITY;
    if (!late.contains(output.value))
      crossed |= getOutermostReducedAxes(output.value);
  }
  return (crossed & kept) ? parts : INFINITY;
}

AxisSet findSummedAxes(const Graph &graph) {
  // Axes go together if the same outputs have them.
  auto getCompanions = [&](unsigned axis) {
    AxisSet axes = ~AxisSet(0);
    for (const Output &output : graph.outputs)
      axes &= has(output.axes, axis) ? output.axes : ~output.axes;
    return axes;
  };
  AxisSet some = 0, all = ~AxisSet(0), best = 0;
  for (const Output &output : graph.outputs) {
    some |= output.axes;
    all &= output.axes;
  }
  AxisSet candidates = some & ~all & graph.getTiledAxes();
  SmallVector<Term> terms = candidates ? graph.collect() : SmallVector<Term>();
  double least = INFINITY;
  for (unsigned axis : members(candidates)) {
    // An axis that a product sums over on the way is not a companion.
    AxisSet summed = getCompanions(axis) & (~graph.getTiledAxes() | only(axis));
    if (double parts = countParts(graph, terms, summed); parts < least) {
      least = parts;
      best = summed;
    }
  }
  return best;
}

bool needsNoFinish(const Output &output, AxisSet summed) {
  return (output.axes & summed) ||
         (output.value->over && output.value->axes == output.axes);
}

FinishingKernel detachFinish(Graph &graph, AxisSet summed,
                             unsigned firstResult) {
  // The parts of one result stay together.
  DenseSet<unsigned> finished;
  for (const Output &output : graph.outputs)
    if (!needsNoFinish(output, summed) ||
        (!(output.axes & summed) &&
         llvm::count_if(graph.outputs, [&](const Output &other) {
           return other.result == output.result;
         }) > 1))
      finished.insert(output.result);
  FinishingKernel finish;
  DenseSet<Term> written;
  llvm::erase_if(graph.outputs, [&](const Output &output) {
    if (!finished.contains(output.result))
      return false;
    finish.outputs.push_back(output);
    for (Term term : graph.collect(output.value))
      if ((term->over & summed) && written.insert(term).second)
        finish.sums.push_back(writeLike(graph, term, term->axes, output,
                                        firstResult + finish.sums.size()));
    return true;
  });
  llvm::append_range(graph.outputs, finish.sums);
  return finish;
}

} // namespace ncd::diagram
