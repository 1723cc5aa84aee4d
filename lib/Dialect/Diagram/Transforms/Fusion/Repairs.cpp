//===- Repairs.cpp - Kernels that run only if a guard fails ---------------===//

#include "ncd/Dialect/Diagram/Transforms/Repairs.h"

#include "Terms/Queries.h"
#include "Terms/SideKernels.h"
#include "Terms/TermReader.h"
#include "Terms/TermWriter.h"

using namespace mlir;

namespace ncd::diagram {

/// An axis that the output's blocks are likely to hold whole: a short one whose
/// positions the math reads, as it does those within a chunk.
static AxisSet findShortAxis(Graph &graph, const Output &output) {
  AxisSet counted = 0;
  for (Term term : graph.collect(output.value))
    counted |= term->kind == TermNode::Index ? term->axes : 0;
  auto axes = llvm::filter_to_vector(
      members(output.axes & ~getScannedAxes(graph)),
      [&](unsigned axis) { return graph.axes[axis].axis.size > 1; });
  auto *best = std::ranges::min_element(axes, {}, [&](unsigned axis) {
    return std::pair(!has(counted, axis),
                     getStride(graph, output.type, output.indices, axis));
  });
  return axes.empty() ? 0 : only(*best);
}

/// Whether a term may have a guard's NaN, from this kernel or an earlier one.
static bool mayBeGuarded(Term root) {
  return containsTerm(root, [](Term term) {
    return term->kind == TermNode::Load
               ? isa<OpResult>(term->source)
               : std::isnan(term->getNumber().value_or(0));
  });
}

/// Whether a NaN goes into the ops at the top of `value`. One that they make,
/// as 0/0 does in a row of padding, is the math's own and needs no repair.
static Term readsNaN(Graph &graph, Term value) {
  Type flag = IntegerType::get(graph.getContext(), 1);
  Term found = graph.constant(0, flag);
  SetVector<Term> top;
  top.insert(value);
  for (size_t next = 0; next < top.size(); ++next)
    if (Term term = top[next];
        term->kind == TermNode::Scalar && handsOnNaN(*term->name, term->type))
      top.insert_range(term->operands);
    else if (mayBeGuarded(term))
      found = graph.combine(Combiner::Or, found,
                            graph.apply<math::IsNaNOp>({term}, flag));
  return found;
}

/// Whether an output needs a repair, for each position of all its axes but one.
static Output findNaNs(Graph &graph, const Output &output, unsigned result) {
  Term found = readsNaN(graph, output.value);
  for (auto [axis, index] : llvm::zip(output.type.getAxes(), output.indices))
    if (AffineExpr extent = graph.getExtent(axis);
        !graph.algebra.isBelow(index, extent))
      found = graph.combine(Combiner::And, found,
                            graph.compare(arith::CmpIPredicate::slt,
                                          graph.evaluate(index),
                                          graph.evaluate(extent)));
  AxisSet over = findShortAxis(graph, output);
  return writeLike(graph, graph.reduce(Combiner::Or, found, over),
                   output.axes & ~over, output, result);
}

/// Gives the kernel that writes `array` further results that tell of its NaNs.
static FailureOr<SmallVector<Value>> noteNaNs(OpResult array,
                                              AxisSizes &sizes) {
  auto old = cast<KernelOp>(array.getOwner());
  Graph graph(sizes, old.getLoc());
  if (failed(readKernel(graph, old)))
    return failure();
  auto types = llvm::to_vector(old.getResultTypes());
  for (const Output &output : SmallVector<Output>(graph.outputs)) {
    if (output.result != array.getResultNumber())
      continue;
    graph.outputs.push_back(findNaNs(graph, output, types.size()));
    types.push_back(graph.outputs.back().type);
  }
  OpBuilder builder(old);
  auto kernel = KernelOp::create(builder, old.getLoc(), types, old.getName());
  kernel->setDiscardableAttrs(old->getDiscardableAttrDictionary());
  graph.notes.emplace_back("give NaN where a guard fails, and note where");
  writeKernel(graph, kernel, sizes, /*grouped=*/false);
  unsigned count = old.getNumResults();
  old.replaceAllUsesWith(kernel.getResults().take_front(count));
  old.erase();
  return SmallVector<Value>(kernel.getResults().drop_front(count));
}

static Term hasFailed(Graph &graph, ArrayRef<Value> notes, KernelOp repair,
                      AxisSizes &sizes) {
  Term any = graph.constant(0, IntegerType::get(graph.getContext(), 1));
  for (auto [number, array] : llvm::enumerate(notes)) {
    auto indices =
        llvm::map_to_vector(arrayTypeOf(array).getAxes(), [&](Axis axis) {
          return graph.getPosition(graph.addAxis(axis));
        });
    any = graph.combine(Combiner::Or, any,
                        holdsAnywhere(graph, graph.load(array, indices), repair,
                                      "_check" + Twine(number),
                                      "count the guards that have failed",
                                      sizes));
  }
  return any;
}

/// The load whose NaNs a graph replaces, if it does just that to what another
/// kernel writes.
static Term findOld(const Graph &graph) {
  const Output &output = graph.outputs.front();
  Term root = output.value;
  if (graph.outputs.size() != 1 || !root->is<arith::SelectOp>() ||
      !(*root)[0]->is<math::IsNaNOp>())
    return nullptr;
  Term old = (*root)[2];
  auto writer = old->kind == TermNode::Load
                    ? old->source.getDefiningOp<KernelOp>()
                    : KernelOp();
  return writer && !writer.getGroup() && !writer.getUpdated() &&
                 (*(*root)[0])[0] == old
             ? old
             : nullptr;
}

static LogicalResult gate(KernelOp repair, AxisSizes &sizes) {
  Graph first(sizes, repair.getLoc()), graph(sizes, repair.getLoc());
  if (failed(readKernel(first, repair)))
    return failure();
  if (first.outputs.empty() || !findOld(first))
    return emitError(repair.getLoc(), "'")
           << repairsAttrName
           << "' marks an op that does not just replace the NaNs of a stored "
              "array";
  FailureOr<SmallVector<Value>> notes =
      noteNaNs(cast<OpResult>(findOld(first)->source), sizes);
  if (failed(notes) || failed(readKernel(graph, repair)))
    return failure();
  Term old = findOld(graph), anywhere = hasFailed(graph, *notes, repair, sizes);
  Term &value = graph.outputs.front().value;
  value = selectRarely(graph, anywhere, value, old);
  graph.notes.emplace_back(
      "only if a guard has failed, compute those elements as written");
  writeKernel(graph, repair, sizes, /*grouped=*/false);
  repair.getUpdatedMutable().assign(old->source);
  return success();
}

LogicalResult gateRepairs(func::FuncOp function) {
  auto repairs =
      llvm::filter_to_vector(function.getOps<KernelOp>(), [](KernelOp kernel) {
        return kernel->hasAttr(repairsAttrName) && !kernel.getUpdated();
      });
  FailureOr<AxisSizes> sizes = AxisSizes::compute(function);
  return failure(failed(sizes) || llvm::any_of(repairs, [&](KernelOp repair) {
                   return failed(gate(repair, *sizes));
                 }));
}

} // namespace ncd::diagram
