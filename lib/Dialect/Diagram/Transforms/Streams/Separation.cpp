//===- Separation.cpp - Summands as sums of products a(x)·b(r) ------------===//

#include "Separation.h"

#include <numbers>

using namespace mlir;

namespace ncd::diagram {

/// Past these, a second pass is cheaper than the accumulators.
constexpr size_t maxMonomials = 8, maxDegree = 4;

bool Separator::needsResults(Term term) {
  if (auto known = needs.find(term); known != needs.end())
    return known->second;
  auto needsAny = [&](ArrayRef<Term> terms) {
    return llvm::any_of(terms, [&](Term part) { return needsResults(part); });
  };
  bool result = term->kind != TermNode::Result
                    ? needsAny(term->operands)
                    : term->stream == &stream || needsAny(term->stream->next);
  return needs[term] = result;
}

Term Separator::combine(Combiner combiner, Term lhs, Term rhs) {
  return lhs && rhs ? graph.combine(combiner, lhs, rhs) : lhs ? lhs : rhs;
}

/// Applies a linear function to both parts of a shift.
static Shift mapShift(Shift shift, function_ref<Term(Term)> function) {
  shift.u = shift.u ? function(shift.u) : nullptr;
  shift.v = shift.v ? function(shift.v) : nullptr;
  return shift;
}

std::optional<Shift> Separator::separateSum(Term term) {
  if (isConstantAlong(term))
    return Shift{.v = widen(term)};
  if (!needsResults(term))
    return Shift{.u = widen(term)};
  if (!sums.contains(term)) {
    std::optional<Shift> shift = separateSumOp(term);
    sums[term] = shift;
  }
  return sums[term];
}

std::optional<Shift> Separator::separateSumOp(Term term) {
  auto negate = [&](Term part) { return graph.apply<arith::NegFOp>(part); };
  if (term->is<arith::ExtFOp>())
    return separateSum((*term)[0]);
  if (term->is<arith::NegFOp>()) {
    std::optional<Shift> inner = separateSum((*term)[0]);
    if (inner && !inner->condition)
      return mapShift(*inner, negate);
  } else if (term->is<arith::AddFOp, arith::SubFOp>()) {
    std::optional<Shift> lhs = separateSum((*term)[0]);
    std::optional<Shift> rhs = separateSum((*term)[1]);
    if (!lhs || !rhs || (term->is<arith::SubFOp>() && rhs->condition))
      return std::nullopt;
    if (term->is<arith::SubFOp>())
      rhs = mapShift(*rhs, negate);
    return Shift{combine(Combiner::Add, lhs->u, rhs->u),
                 combine(Combiner::Add, lhs->v, rhs->v),
                 combine(Combiner::And, lhs->condition, rhs->condition)};
  } else if (term->is<arith::MulFOp, arith::DivFOp>()) {
    for (unsigned side : {1, 0}) {
      Term factor = (*term)[side];
      if (!isConstantAlong(factor) || needsResults(factor) ||
          (side == 0 && term->is<arith::DivFOp>()))
        continue;
      std::optional<Shift> inner = separateSum((*term)[1 - side]);
      if (inner && (!inner->condition || factor->getNumber() > 0))
        return mapShift(*inner, [&](Term part) {
          return term->is<arith::MulFOp>()
                     ? graph.apply<arith::MulFOp>({part, widen(factor)})
                     : graph.apply<arith::DivFOp>({part, widen(factor)});
        });
    }
  } else if (term->is<arith::SelectOp>() && !needsResults((*term)[0])) {
    for (unsigned side : {1, 2}) {
      std::optional<Shift> inner = separateSum((*term)[side]);
      if (!(*term)[3 - side]->isNegativeInfinity() || !inner || !inner->u)
        continue;
      Term kept = side == 1 ? (*term)[0] : graph.negate((*term)[0]);
      return Shift{
          graph.select(kept, inner->u, graph.constant(-INFINITY, type)),
          inner->v, combine(Combiner::And, inner->condition, kept)};
    }
  }
  return std::nullopt;
}

std::optional<Polynomial>
Separator::multiply(const std::optional<Polynomial> &lhs,
                    const std::optional<Polynomial> &rhs) {
  if (!lhs || !rhs || lhs->size() * rhs->size() > maxMonomials)
    return std::nullopt;
  Polynomial product;
  for (const Monomial &left : *lhs)
    for (const Monomial &right : *rhs) {
      Monomial both = left;
      both.factor = combine(Combiner::Mul, left.factor, right.factor);

      if (left.exponent && right.exponent)
        both.exponent = {
            combine(Combiner::Add, left.exponent->u, right.exponent->u),
            combine(Combiner::Add, left.exponent->v, right.exponent->v)};
      else if (right.exponent)
        both.exponent = right.exponent;
      llvm::append_range(both.shifts, right.shifts);
      llvm::append_range(both.finishes, right.finishes);
      if (both.shifts.size() > maxDegree)
        return std::nullopt;
      product.push_back(both);
    }
  return product;
}

std::optional<Polynomial> Separator::separate(Term term) {
  if (!needsResults(term))
    return Polynomial{{.factor = widen(term)}};
  if (isConstantAlong(term))
    return Polynomial{{.finishes = {{Finish::Multiply, widen(term)}}}};
  if (!polynomials.contains(term)) {
    std::optional<Polynomial> polynomial = separateOp(term);
    polynomials[term] = polynomial;
    if (!polynomial && !obstacle)
      obstacle = term;
  }
  return polynomials[term];
}

std::optional<Polynomial> Separator::separateOp(Term term) {
  Polynomial minusOne{{.factor = graph.constant(-1, type)}};
  if (term->is<arith::ExtFOp>())
    return separate((*term)[0]);
  if (term->is<arith::NegFOp>())
    return multiply(separate((*term)[0]), minusOne);
  if (term->is<arith::MulFOp>())
    return multiply(separate((*term)[0]), separate((*term)[1]));
  if (term->is<math::FmaOp>())
    return separate(graph.apply<arith::AddFOp>(
        {graph.apply<arith::MulFOp>({(*term)[0], (*term)[1]}), (*term)[2]}));
  if (term->is<arith::DivFOp>())
    return separateQuotient(term);
  if (term->is<arith::SelectOp>())
    return separateSelect(term);

  if (term->is<math::PowFOp, math::FPowIOp>())
    for (size_t degree = 1; degree <= maxDegree; ++degree) {
      if ((*term)[1]->getNumber() != degree)
        continue;
      std::optional<Polynomial> power = separate((*term)[0]);
      for (size_t done = 1; done < degree; ++done)
        power = multiply(power, separate((*term)[0]));
      return power;
    }

  if (term->is<math::ExpOp, math::Exp2Op>()) {
    std::optional<Shift> shift = separateSum((*term)[0]);
    if (!shift)
      return std::nullopt;
    if (term->is<math::Exp2Op>())
      shift = mapShift(*shift, [&](Term part) {
        return graph.combine(Combiner::Mul, part,
                             graph.constant(std::numbers::ln2, type));
      });
    Monomial power{.exponent = shift};
    if (shift->condition)
      power.finishes.push_back({Finish::KeepIfAny, shift->condition});
    return Polynomial{power};
  }

  if (term->is<arith::AddFOp, arith::SubFOp>()) {
    // Expanding (x - r)² would cancel catastrophically, so a shift stays whole.
    if (std::optional<Shift> shift = separateSum(term);
        shift && !shift->condition)
      return Polynomial{{.shifts = {*shift}}};
    std::optional<Polynomial> sum = separate((*term)[0]);
    std::optional<Polynomial> rhs = separate((*term)[1]);
    if (term->is<arith::SubFOp>())
      rhs = multiply(rhs, minusOne);
    if (!sum || !rhs || sum->size() + rhs->size() > maxMonomials)
      return std::nullopt;
    llvm::append_range(*sum, *rhs);
    return sum;
  }
  return std::nullopt;
}

std::optional<Polynomial> Separator::separateQuotient(Term term) {
  std::optional<Polynomial> quotient = separate((*term)[0]);
  Term divisor = (*term)[1];
  if (!quotient || (needsResults(divisor) && !isConstantAlong(divisor)))
    return std::nullopt;
  for (Monomial &monomial : *quotient) {
    if (isConstantAlong(divisor))
      monomial.finishes.push_back({Finish::Divide, widen(divisor)});
    else
      monomial.factor = graph.apply<arith::DivFOp>(
          {monomial.factor ? monomial.factor : graph.constant(1, type),
           widen(divisor)});
  }
  return quotient;
}

std::optional<Polynomial> Separator::separateSelect(Term term) {
  Term condition = (*term)[0];
  bool rowWide = isConstantAlong(condition);
  if (!rowWide && needsResults(condition))
    return std::nullopt;
  Polynomial sum;
  for (unsigned side : {1, 2}) {
    if ((*term)[side]->getNumber() == 0)
      continue;
    std::optional<Polynomial> branch = separate((*term)[side]);
    if (!branch || sum.size() + branch->size() > maxMonomials)
      return std::nullopt;
    Term kept = side == 1 ? condition : graph.negate(condition);
    auto keep = [&](Term value, double otherwise) {
      return graph.select(kept, value, graph.constant(otherwise, type));
    };
    for (Monomial monomial : *branch) {
      monomial.finishes.push_back(
          {rowWide ? Finish::KeepIf : Finish::KeepIfAny, kept});
      if (!rowWide) {
        if (monomial.exponent)
          monomial.exponent->u = keep(monomial.exponent->u, -INFINITY);
        if (monomial.factor || !monomial.exponent)
          monomial.factor = keep(
              monomial.factor ? monomial.factor : graph.constant(1, type), 0);
        for (Shift &shift : monomial.shifts)
          shift.u = keep(shift.u, 0);
      }
      sum.push_back(monomial);
    }
  }
  return sum;
}

} // namespace ncd::diagram
