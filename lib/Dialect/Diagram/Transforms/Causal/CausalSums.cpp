//===- CausalSums.cpp - Which sums are worked out in chunks ---------------===//

#include "Carry.h"
#include "Fallbacks.h"
#include "Recurrences.h"
#include "Terms/Positional.h"
#include "Terms/Queries.h"
#include "Terms/TermReader.h"

#include "ncd/Dialect/Diagram/Build/Rewriting.h"
#include "ncd/Dialect/Diagram/Transforms/Transforms.h"

using namespace mlir;

namespace ncd::diagram {

/// Adds the arrays behind `array` that have both of two axes. Returns whether
/// one of them is positional, as a mask is.
static bool collectPairs(Value array, Axis q, Axis x,
                         const DenseSet<Value> &positional,
                         DenseSet<Value> &inside) {
  constexpr size_t maxArrays = 128;
  Operation *op = array.getDefiningOp();
  if (!isa_and_present<MapOp, ReduceOp, ContractOp, ViewOp>(op) ||
      axesAmong({q, x}, axesOf(array)).size() < 2 ||
      inside.size() > maxArrays || !inside.insert(array).second)
    return false;
  bool masked = positional.contains(array);
  if (auto view = dyn_cast<ViewOp>(op)) {
    Axis sources[2];
    for (auto [axis, index] :
         llvm::zip(view.getWholeType().getAxes(), view.getMap().getResults()))
      if (auto dim = dyn_cast<AffineDimExpr>(index))
        if (Axis named = axesOf(array)[dim.getPosition()];
            named == q || named == x)
          sources[named == x] = axis;
    std::tie(q, x) = std::pair(sources[0], sources[1]);
  }
  for (Value operand : op->getOperands()) {
    masked |= collectPairs(operand, q, x, positional, inside);
    // An outer product may be written in the same map as its mask.
    masked |= positional.contains(operand) && !axesOf(operand).empty();
  }
  return masked;
}

/// Whether chunks take less than half of the arithmetic, on a long axis.
static bool pays(const Graph &graph, const CausalSum &sum, int64_t length) {
  if (graph.axes[sum.q].axis.isDynamic() || graph.axes[sum.x].axis.isDynamic())
    return graph.axes[sum.q].axis.size != 0 && graph.axes[sum.x].axis.size != 0;
  AxisSet pair = only(sum.q) | only(sum.x);
  double written = 0, carried = 0;
  for (Term term : graph.collect(sum.sum))
    if (((term->axes | term->over) & pair) == pair)
      written += countElements(graph, (term->axes | term->over) & ~pair);
  for (const Separated &part : sum.parts)
    carried += 2 * countElements(graph, (sum.sum->axes | part.summed) & ~pair);
  double shorter = std::min(countElements(graph, only(sum.q)),
                            countElements(graph, only(sum.x)));
  return written * double(length) + carried < written * shorter / 4;
}

/// The result of `op` in chunks, or a null array.
static Quick chunkOneSum(func::FuncOp function, Operation *op,
                         const DenseSet<Value> &positional,
                         const Budget &budget, bool unrolled) {
  Value result = op->getResult(0);
  DenseSet<Value> inside;
  auto isLong = [&](Axis axis) {
    return axis.isDynamic() || axis.size > 4 * budget.chunk;
  };
  for (Value operand : op->getOperands())
    for (Axis x : axesWithout(axesOf(operand), axesOf(result)))
      for (Axis q : axesAmong(axesOf(operand), axesOf(result)))
        if (DenseSet<Value> pairs;
            isLong(q) && isLong(x) &&
            collectPairs(operand, q, x, positional, pairs) &&
            (inside.empty() || pairs.size() < inside.size()))
          inside = std::move(pairs);
  if (inside.empty())
    return {};
  FailureOr<AxisSizes> sizes = AxisSizes::compute(function);
  if (failed(sizes))
    return {};
  Graph graph(*sizes, op->getLoc());
  auto isInside = [&](Value array) {
    return array == result || inside.contains(array) ||
           positional.contains(array);
  };
  constexpr size_t maxTerms = 256;
  if (failed(readMath(graph, result, isInside, AxisClasses(function, *sizes),
                      maxTerms)) ||
      graph.outputs.size() != 1 ||
      !llvm::all_of(graph.outputs.front().indices,
                    llvm::IsaPred<AffineDimExpr, AffineConstantExpr>))
    return {};
  std::optional<CausalSum> sum = findCausalSum(graph);
  if (!sum || !pays(graph, *sum, budget.chunk))
    return {};
  Value chunked = buildBefore(op, [&](ArrayBuilder &builder) {
    Value total = writeInChunks(builder, graph, *sum, result,
                                {budget.chunk, budget.statesOnChip, unrolled});
    if (!unrolled)
      return total;
    return builder.combine(
        Combiner::Mul, total,
        builder.splat(FloatAttr::get(elementTypeOf(total), 1 / lift), {}));
  });
  ArrayRef<AffineExpr> indices = graph.outputs.front().indices;
  return {chunked,
          axesOf(result)[llvm::find(indices, graph.getPosition(sum->q)) -
                         indices.begin()],
          unrolled};
}

bool chunkCausalSums(func::FuncOp function, const Budget &budget) {
  if (!budget.chunk || !function.getBody().hasOneBlock())
    return false;
  SmallVector<Operation *> sums;
  for (Operation &op : function.front())
    if (isa<ContractOp, ReduceOp>(op) &&
        isa<FloatType>(elementTypeOf(op.getResult(0))))
      sums.push_back(&op);
  // Any axis of this length pays for its chunks.
  auto unrolled = llvm::map_to_vector(sums, [&](Operation *op) {
    return unrollRecurrence(op, 32 * budget.chunk);
  });
  DenseSet<Value> positional = findPositional(function);
  DenseMap<Value, Quick> quick;
  for (auto [op, sum] : llvm::zip(sums, unrolled))
    if (Quick chunked = chunkOneSum(function, sum ? sum.getDefiningOp() : op,
                                    positional, budget, bool(sum));
        chunked.array)
      quick[op->getResult(0)] = chunked;
  if (quick.empty())
    return false;
  useWithFallbacks(function, std::move(quick));
  removeRedundantOps(function);
  return true;
}

} // namespace ncd::diagram
