//===- Approximate.cpp - Fast functions where a cast hides their error ----===//

#include "Streams.h"
#include "Terms/Queries.h"

#include <numbers>

using namespace mlir;

namespace ncd::diagram {

bool comesFromNarrowProduct(Term term) {
  return containsTerm(term, [](Term part) {
    return part->kind == TermNode::Contract &&
           getElementBytes((*part)[0]->type) <= 2;
  });
}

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

static bool isMaximum(Term term) {
  return term->kind == TermNode::Reduce && (term->combiner == Combiner::Max ||
                                            term->combiner == Combiner::MaxNum);
}

/// Whether an operand's absolute error is all that matters to `term`'s, and the
/// factor by which it grows.
static std::optional<double> getGain(Term term) {
  if (term->is<arith::AddFOp, arith::SubFOp, arith::NegFOp,
               arith::SelectOp>() ||
      isMaximum(term))
    return 1;
  if (term->is<arith::MulFOp>())
    for (Term operand : term->operands)
      if (std::optional<double> number = operand->getNumber())
        return std::abs(*number);
  return std::nullopt;
}

bool isMaskedTanh(Term term) {
  if (term->is<arith::SelectOp>())
    return llvm::all_of(llvm::drop_begin(term->operands), [](Term branch) {
      return branch->getNumber() == -INFINITY || isMaskedTanh(branch);
    });
  if (!term->is<math::FmaOp>())
    return term->is<math::TanhOp>();
  Term share = (*term)[0];
  return (*term)[1]->getNumber() == -2 && (*term)[2]->getNumber() == 1 &&
         share->is<arith::DivFOp>() && (*share)[0]->getNumber() == 1 &&
         (*share)[1]->is<arith::AddFOp>() && isPositive((*share)[1]) &&
         (*(*share)[1])[1]->getNumber() == 1;
}

/// `tanh(u)` is `1 - 2 / (1 + exp(2u))` to within 4e-7, in a third of the
/// instructions. That loses the low bits of a small result, so it only serves
/// in the exponent of a weight, and one from narrow operands.
static void shortenTanhInExponents(Graph &graph, NamedAttribute approximate) {
  constexpr double mostGain = 64;
  SmallVector<Term> terms = graph.collect();
  DenseMap<Term, double> gains;
  for (const Output &output : graph.outputs)
    gains[output.value] = INFINITY;
  for (Term term : llvm::reverse(terms)) {
    std::optional<double> own = getGain(term);
    double gain = own ? *own * gains.lookup(term) : INFINITY;
    if (term->is<math::ExpOp, math::Exp2Op>() && containsTerm(term, isMaximum))
      gain = 1;
    for (Term operand : term->operands)
      gains[operand] = std::max(gains.lookup(operand), gain);
  }
  const Term *original = terms.begin();
  graph.rewriteOutputs([&](Term term) {
    if (gains.lookup(*original++) > mostGain || !term->is<math::TanhOp>() ||
        !term->type.isF32() || !comesFromNarrowProduct(term))
      return term;
    auto number = [&](double value) {
      return graph.constant(value, term->type);
    };
    Scaled u = takeScale(graph, (*term)[0]);
    Term power = graph.apply<math::Exp2Op>(
        graph.combine(Combiner::Mul, u.base,
                      number(2 * std::numbers::log2e * u.scale)),
        {}, approximate);
    Term share = graph.apply<arith::DivFOp>(
        {number(1), graph.combine(Combiner::Add, power, number(1))}, {},
        approximate);
    return graph.apply<math::FmaOp>({share, number(-2), number(1)});
  });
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
  NamedAttribute approximate(
      "fastmath", arith::FastMathFlagsAttr::get(graph.getContext(),
                                                arith::FastMathFlags::afn));
  graph.rewriteOutputs(
      [&](Term term) { return rewriteShiftedTanh(graph, term); });
  shortenTanhInExponents(graph, approximate);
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
