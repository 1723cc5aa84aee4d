//===- Streams.cpp - Reductions along streamed axes as loops --------------===//

#include "Streams.h"
#include "Accumulators.h"
#include "Terms/Formulas.h"

using namespace mlir;

namespace ncd::diagram {

/// Whether a factor is surely small enough to leave a weight within f16.
static bool isBounded(Term term) {
  if (std::optional<double> number = term->getNumber())
    return *number == 0 ||
           (std::abs(*number) >= 0.25 && std::abs(*number) <= 16);
  if (term->is<arith::UIToFPOp>())
    return (*term)[0]->type.isInteger(1);
  if (term->is<arith::SelectOp>())
    return isBounded((*term)[1]) && isBounded((*term)[2]);
  return term->is<arith::MulFOp, arith::ExtFOp>() &&
         llvm::all_of(term->operands, isBounded);
}

namespace {

/// One attempt to add a reduction to a stream. It changes the stream only once
/// it is sure to succeed.
class Joiner {
public:
  Joiner(Accumulators &accumulators, Term reduction,
         const DenseSet<Term> &finishedSums)
      : graph(accumulators.graph), accumulators(accumulators),
        reduction(reduction), finishedSums(finishedSums),
        separator(graph, accumulators.stream, reduction->over,
                  reduction->type) {}

  /// The reduction's value, or null.
  Term join();
  Term getObstacle() const {
    return separator.obstacle ? separator.obstacle : reduction;
  }

private:
  Term joinSum(Term summand);
  Term joinContraction();
  Term joinExtremum(Combiner combiner, Term term);
  bool canHoist(const Monomial &monomial);
  Term unlessEmpty(Term value);

  Graph &graph;
  Accumulators &accumulators;
  Term reduction;
  const DenseSet<Term> &finishedSums;
  Separator separator;
};

} // namespace

/// A factor made from a maximum is there to keep the summands in range, so it
/// cannot wait for the end. One made from a sum can.
bool Joiner::canHoist(const Monomial &monomial) {
  auto isSafe = [&](Term term) {
    return finishedSums.contains(term) || term->kind == TermNode::Result ||
           term->is<math::ExpOp, math::Exp2Op, arith::CmpFOp>();
  };
  // A power of unbounded summands would overflow long before their quotient's.
  auto divisors = llvm::filter_to_vector(monomial.finishes, [&](Finish finish) {
    return finish.kind == Finish::Divide && separator.needsResults(finish.term);
  });
  if (divisors.size() > 1 && !monomial.exponent) {
    separator.obstacle = divisors.back().term;
    return false;
  }
  for (auto [kind, term] : monomial.finishes)
    if ((kind == Finish::Multiply || kind == Finish::Divide) &&
        containsTerm(
            term, [&](Term part) { return accumulators.isExtremum(part); },
            std::not_fn(isSafe))) {
      separator.obstacle = term;
      return false;
    }
  return true;
}

/// Hoisted factors may be NaN where there is nothing to reduce.
Term Joiner::unlessEmpty(Term value) {
  for (unsigned axis : members(reduction->over)) {
    if (graph.axes[axis].axis.size > 0)
      continue;
    Term extent = graph.evaluate(graph.axes[axis].extent);
    value = graph.select(
        graph.compare(arith::CmpIPredicate::sgt, extent,
                      graph.constant(0, extent->type)),
        value, graph.constant(getIdentity(reduction->combiner, value->type)));
  }
  return value;
}

Term Joiner::joinSum(Term summand) {
  std::optional<Polynomial> polynomial = separator.separate(summand);
  if (!polynomial ||
      !llvm::all_of(*polynomial, [&](auto &each) { return canHoist(each); }))
    return nullptr;
  Term total = nullptr;
  for (const Monomial &monomial : *polynomial) {
    Term part = accumulators.sum(monomial, reduction->over, reduction->type);
    total = total ? graph.combine(Combiner::Add, total, part) : part;
  }
  return total ? total : graph.constant(0, reduction->type);
}

Term Joiner::joinContraction() {
  bool left = separator.needsResults((*reduction)[0]);
  Term operand = (*reduction)[!left], partner = (*reduction)[left];
  if (separator.needsResults(partner))
    return nullptr;
  std::optional<Polynomial> polynomial = separator.separate(
      operand->is<arith::TruncFOp>() && (*operand)[0]->type == reduction->type
          ? (*operand)[0]
          : operand);
  // Several monomials would each need a product of their own.
  if (!polynomial || polynomial->size() != 1 ||
      !polynomial->front().shifts.empty() || !canHoist(polynomial->front()))
    return nullptr;
  // Moving a factor across the operand's cast must not leave the type's range.
  const Monomial &monomial = polynomial->front();
  bool roomy = operand->type.isBF16() || getElementBytes(operand->type) >= 4;
  if (!roomy && !(monomial.exponent &&
                  (!monomial.factor || isBounded(monomial.factor)))) {
    separator.obstacle = operand;
    return nullptr;
  }
  return accumulators.sum(monomial, reduction->over, reduction->type, partner,
                          left);
}

/// A maximum passes through a monotonic function. Whether it succeeds does not
/// depend on the combiner, so a failure leaves nothing behind.
Term Joiner::joinExtremum(Combiner combiner, Term term) {
  Combiner opposite = combiner == Combiner::Max ? Combiner::Min : Combiner::Max;
  if (!separator.needsResults(term))
    return accumulators.reduce(combiner, term, reduction->over);
  if (separator.isConstantAlong(term))
    return term;
  if (term->is<math::ExpOp, math::Exp2Op, math::TanhOp, arith::ExtFOp,
               arith::TruncFOp, arith::NegFOp>()) {
    Term inner = joinExtremum(term->is<arith::NegFOp>() ? opposite : combiner,
                              (*term)[0]);
    return inner ? graph.withOperands(term, inner) : nullptr;
  }
  if (term->is<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp>())
    for (unsigned side : {0, 1}) {
      Term other = (*term)[1 - side];
      if (!separator.isConstantAlong(other) ||
          (side == 1 && term->is<arith::DivFOp>()))
        continue;
      auto through = [&](Combiner inner) -> Term {
        auto operands = term->operands;
        operands[side] = joinExtremum(inner, operands[side]);
        return operands[side] ? graph.withOperands(term, operands) : nullptr;
      };
      bool falls = side == 1 && term->is<arith::SubFOp>();
      Term value = through(falls ? opposite : combiner);
      // The factor's sign is not known, so either end may be the extreme one.
      if (value && term->is<arith::MulFOp, arith::DivFOp>())
        value = graph.combine(combiner, value, through(opposite));
      return value;
    }
  separator.obstacle = term;
  return nullptr;
}

Term Joiner::join() {
  Term first = (*reduction)[0];
  if (!separator.needsResults(reduction))
    return reduction->kind == TermNode::Contract
               ? accumulators.contract(first, (*reduction)[1], reduction->over,
                                       reduction->type)
               : accumulators.reduce(reduction->combiner, first,
                                     reduction->over);
  if (!isa<FloatType>(reduction->type))
    return nullptr;
  Term value = nullptr;
  if (reduction->kind == TermNode::Contract)
    value = joinContraction();
  else if (reduction->combiner == Combiner::Add)
    value = joinSum(first);
  else if (reduction->combiner == Combiner::Max ||
           reduction->combiner == Combiner::Min)
    value = joinExtremum(reduction->combiner, first);
  return value ? unlessEmpty(value) : nullptr;
}

void deriveStreams(Graph &graph, bool describe) {
  AxisSet streamed = graph.getAxesWith(GraphAxis::Streamed);
  std::deque<Accumulators> passes;
  DenseMap<const Stream *, std::string> reasons;
  DenseSet<Term> finishedSums;
  graph.rewriteOutputs([&](Term term) {
    AxisSet axes = term->over & streamed, within = term->varies & streamed;
    if (!term->isReduction() || !axes)
      return term;
    auto latest = llvm::find_if(llvm::reverse(passes), [&](Accumulators &pass) {
      return pass.stream.axes == axes && pass.stream.within == within;
    });
    Term value = nullptr, obstacle = nullptr;
    if (latest != passes.rend()) {
      Joiner joiner(*latest, term, finishedSums);
      value = joiner.join();
      obstacle = joiner.getObstacle();
    }
    if (!value) {
      Stream &stream =
          graph.streams.emplace_back(Stream{.axes = axes, .within = within});
      value =
          Joiner(passes.emplace_back(graph, stream), term, finishedSums).join();
      if (obstacle && describe)
        reasons[&stream] = printOrigin(
            obstacle->name ? obstacle->name->getStringRef() : "a reduction",
            obstacle->loc);
    }
    if (term->combiner == Combiner::Add)
      finishedSums.insert(value);
    return value;
  });
  if (!describe)
    return;
  Formulas formulas(graph);
  for (Accumulators &pass : passes) {
    if (auto reason = reasons.find(&pass.stream); reason != reasons.end())
      graph.notes.push_back("another pass, since no rule separates " +
                            reason->second + " from the results before it");
    pass.describe(formulas, graph.notes);
    pass.letReferencesLag();
  }
}

} // namespace ncd::diagram
