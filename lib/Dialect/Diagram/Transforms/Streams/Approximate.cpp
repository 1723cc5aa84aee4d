//===- Approximate.cpp - Fast functions where a cast hides their error ----===//

#include "Streams.h"

#include <numbers>

using namespace mlir;

namespace ncd::diagram {

static bool isPositive(Term term) {
  return term->getNumber() >= 0 || term->is<math::ExpOp, math::Exp2Op>() ||
         (term->is<arith::AddFOp>() &&
          llvm::all_of(term->operands, isPositive));
}

/// Whether an operand's relative error is no larger in the term's value.
static bool passesErrorOn(Term term) {
  return term->is<arith::MulFOp, arith::DivFOp, arith::NegFOp,
                  arith::SelectOp>() ||
         (term->is<arith::AddFOp>() && isPositive(term));
}

/// `1 + tanh(u)` is `2 / (1 + exp(-2u))`, which is quicker and cancels nothing.
static Term rewriteShiftedTanh(Graph &graph, Term term) {
  if (!term->is<arith::AddFOp>() || !term->type.isF32())
    return term;
  for (unsigned side : {0, 1}) {
    Term tanh = (*term)[side], one = (*term)[1 - side];
    if (!tanh->is<math::TanhOp>() || one->getNumber() != 1)
      continue;
    Term decay = graph.apply<math::ExpOp>(graph.combine(
        Combiner::Mul, (*tanh)[0], graph.constant(-2, term->type)));
    return graph.apply<arith::DivFOp>(
        {graph.constant(2, term->type),
         graph.combine(Combiner::Add, decay, one)});
  }
  return term;
}

/// The terms whose relative error matters other than through a cast to 16 bits
/// or fewer that `counts`.
static DenseSet<Term> findExposed(const Graph &graph, ArrayRef<Term> terms,
                                  function_ref<bool(Term)> counts) {
  DenseSet<Term> exposed;
  for (const Output &output : graph.outputs)
    exposed.insert(output.value);
  for (Term term : llvm::reverse(terms)) {
    bool hides = term->is<arith::TruncFOp>() &&
                 getElementBytes(term->type) <= 2 && counts(term);
    if (!hides && (exposed.contains(term) || !passesErrorOn(term)))
      exposed.insert_range(term->operands);
  }
  return exposed;
}

void approximateMath(Graph &graph) {
  graph.rewriteOutputs(
      [&](Term term) { return rewriteShiftedTanh(graph, term); });
  SmallVector<Term> terms = graph.collect();
  DenseSet<Term> exposed = findExposed(graph, terms, [](Term) { return true; });
  // The quick tanh is as coarse as f16 itself, so it only suits a final result.
  DenseSet<Term> used;
  for (Term term : terms)
    used.insert_range(term->operands);
  DenseSet<Term> reused = findExposed(
      graph, terms, [&](Term cast) { return !used.contains(cast); });

  // What depends on a streamed reduction is left for the stream's rules.
  AxisSet streamed = graph.getAxesWith(GraphAxis::Streamed), walked = 0;
  for (Term term : terms)
    walked |= term->over & streamed;
  DenseMap<Term, AxisSet> reducedBelow;
  for (Term term : terms) {
    AxisSet below = term->over;
    for (Term operand : term->operands)
      below |= reducedBelow.lookup(operand);
    reducedBelow[term] = below;
    if (below & term->axes & walked)
      exposed.insert(term);
  }

  NamedAttribute approximate(
      "fastmath", arith::FastMathFlagsAttr::get(graph.getContext(),
                                                arith::FastMathFlags::afn));
  // The visitor meets the terms in the order of `terms`.
  const Term *original = terms.begin();
  graph.rewriteOutputs([&](Term term) {
    Term was = *original++;
    if (exposed.contains(was) || !term->type.isF32())
      return term;
    if (term->is<math::TanhOp>() && !reused.contains(was))
      return graph.apply<math::TanhOp>(term->operands, {}, approximate);
    if (term->is<arith::DivFOp>() && isPositive((*term)[1]) &&
        (*term)[1]->axes == term->axes)
      return graph.apply<arith::DivFOp>(term->operands, {}, approximate);
    if (!term->is<math::ExpOp>())
      return term;
    return graph.apply<math::Exp2Op>(
        graph.combine(Combiner::Mul, (*term)[0],
                      graph.constant(std::numbers::log2e, term->type)),
        {}, approximate);
  });
}

} // namespace ncd::diagram
