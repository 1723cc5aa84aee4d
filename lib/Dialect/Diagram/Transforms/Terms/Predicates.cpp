//===- Predicates.cpp - Range analysis of conditions on indices -----------===//

#include "Predicates.h"

using namespace mlir;

namespace ncd::diagram {

/// To show that a sum of a few positions does not wrap in an i32, a dynamic
/// axis that a mask compares is taken to be no longer than this.
constexpr double maxMaskedExtent = 0x1p29;

static bool isNatural(Graph &graph, AffineExpr expr) {
  return graph.algebra.getRange(expr).lower >= 0;
}

static AffineExpr readIndex(Graph &graph, Term term, unsigned depth = 0);

/// The op's exact value, which may not fit its type; null if it is not linear.
static AffineExpr readIndexOp(Graph &graph, Term term, unsigned depth) {
  AffineExpr lhs = readIndex(graph, (*term)[0], depth);
  if (term->is<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>())
    return lhs;
  AffineExpr rhs = readIndex(graph, (*term)[1], depth);
  if (term->is<arith::AddIOp, arith::SubIOp>())
    return term->is<arith::AddIOp>() ? lhs + rhs : lhs - rhs;
  if (term->is<arith::MulIOp>())
    return isa<AffineConstantExpr>(lhs) || isa<AffineConstantExpr>(rhs)
               ? lhs * rhs
               : nullptr;
  if (!((*term)[1]->getNumber() > 0) ||
      !(term->is<arith::FloorDivSIOp>() || isNatural(graph, lhs)))
    return nullptr;
  return term->is<arith::RemSIOp, arith::RemUIOp>() ? lhs % rhs
                                                    : lhs.floorDiv(rhs);
}

static AffineExpr readIndex(Graph &graph, Term term, unsigned depth) {
  constexpr unsigned maxDepth = 12;
  AffineExpr expr;
  if (term->kind == TermNode::Index)
    expr = graph.getPosition(members(term->axes).front());
  else if (term->kind == TermNode::Extent)
    expr = graph.getExtent(
        {cast<StringAttr>(term->attribute), ShapedType::kDynamic});
  else if (depth < maxDepth &&
           term->is<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp,
                    arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp,
                    arith::DivUIOp, arith::FloorDivSIOp, arith::RemSIOp,
                    arith::RemUIOp>())
    expr = readIndexOp(graph, term, depth + 1);
  if (expr && graph.algebra.getRange(expr, maxMaskedExtent)
                  .isWithin(IndexRange::of(term->type)))
    return graph.algebra.simplify(expr);
  return graph.getSymbol(term);
}

/// `lesser + gap <= greater`
static Predicate readInequality(Graph &graph, Term lesser, Term greater,
                                int64_t gap) {
  auto notNegative = [&](AffineExpr expr) {
    return Predicate{Predicate::NotNegative,
                     graph.algebra.simplify(expr - gap)};
  };
  for (bool below : {true, false}) {
    Term magnitude = below ? lesser : greater;
    if (!magnitude->is<math::AbsIOp>())
      continue;
    AffineExpr inner = readIndex(graph, (*magnitude)[0]);
    AffineExpr limit = readIndex(graph, below ? greater : lesser);
    if (!graph.algebra.getRange(inner, maxMaskedExtent)
             .isWithin({-INT32_MAX, INT32_MAX}) ||
        magnitude->type.isInteger(8) || magnitude->type.isInteger(16))
      continue;
    int64_t sign = below ? 1 : -1;
    return {.kind = below ? Predicate::All : Predicate::Any,
            .parts = {notNegative((limit - inner) * sign),
                      notNegative((limit + inner) * sign)}};
  }
  return notNegative(readIndex(graph, greater) - readIndex(graph, lesser));
}

static Predicate readComparison(Graph &graph, Term term, bool value) {
  using Test = arith::CmpIPredicate;
  Test test = cast<DictionaryAttr>(term->attribute)
                  .getAs<arith::CmpIPredicateAttr>("predicate")
                  .getValue();
  Term a = (*term)[0], b = (*term)[1];
  if (test >= Test::ult && !(isNatural(graph, readIndex(graph, a)) &&
                             isNatural(graph, readIndex(graph, b))))
    return {};
  switch (value ? test : arith::invertPredicate(test)) {
  case Test::eq:
    return {.kind = Predicate::All,
            .parts = {readInequality(graph, a, b, 0),
                      readInequality(graph, b, a, 0)}};
  case Test::ne:
    return {.kind = Predicate::Any,
            .parts = {readInequality(graph, a, b, 1),
                      readInequality(graph, b, a, 1)}};
  case Test::slt:
  case Test::ult:
    return readInequality(graph, a, b, 1);
  case Test::sle:
  case Test::ule:
    return readInequality(graph, a, b, 0);
  case Test::sgt:
  case Test::ugt:
    return readInequality(graph, b, a, 1);
  default:
    return readInequality(graph, b, a, 0);
  }
}

static Predicate readPredicate(Graph &graph, Term condition, bool value,
                               unsigned depth) {
  constexpr unsigned maxDepth = 8;
  if (depth > maxDepth)
    return {};
  if (condition->is<arith::AndIOp, arith::OrIOp>())
    return {.kind = condition->is<arith::AndIOp>() == value ? Predicate::All
                                                            : Predicate::Any,
            .parts = {readPredicate(graph, (*condition)[0], value, depth + 1),
                      readPredicate(graph, (*condition)[1], value, depth + 1)}};
  if (condition->is<arith::XOrIOp>() && (*condition)[1]->getNumber() == 1)
    return readPredicate(graph, (*condition)[0], !value, depth + 1);
  if (condition->is<arith::CmpIOp>() && !(*condition)[0]->type.isInteger(1))
    return readComparison(graph, condition, value);
  return {};
}

Predicate readPredicate(Graph &graph, Term condition, bool value) {
  return readPredicate(graph, condition, value, 0);
}

static bool alwaysHolds(Graph &graph, const Predicate &predicate) {
  auto holds = [&](const Predicate &part) { return alwaysHolds(graph, part); };
  if (predicate.kind == Predicate::NotNegative)
    return isNatural(graph, predicate.expr);
  return predicate.kind == Predicate::All
             ? llvm::all_of(predicate.parts, holds)
             : llvm::any_of(predicate.parts, holds);
}

Term decide(Graph &graph, Term condition) {
  for (bool value : {false, true})
    if (alwaysHolds(graph, readPredicate(graph, condition, value)))
      return graph.constant(value, condition->type);
  return condition;
}

std::optional<int64_t> findThreshold(Graph &graph, Term condition,
                                     unsigned axis) {
  for (bool value : {false, true}) {
    Predicate predicate = readPredicate(graph, condition, value);
    if (predicate.kind != Predicate::NotNegative)
      continue;
    auto place = dyn_cast<AffineConstantExpr>(
        graph.algebra.simplify(graph.getPosition(axis) - predicate.expr));
    if (place && place.getValue() > 0 &&
        place.getValue() < graph.axes[axis].axis.size)
      return place.getValue();
  }
  return std::nullopt;
}

namespace {

/// Interval arithmetic whose bounds are terms, to be evaluated by each block.
struct Box {
  Graph &graph;
  /// The axes that range over their current piece; the others range in full.
  AxisSet open;
  /// The axes along which a symbol may be reduced to its extremes.
  AxisSet reducible;
  /// The axis, if any, that stays a variable.
  AxisSet kept = 0;

  Term number(int64_t value) const {
    return graph.constant(
        IntegerAttr::get(IndexType::get(graph.getContext()), value));
  }
  Term toIndex(Term term) const { return graph.convert(term, number(0)->type); }

  /// The greatest or the least value of an expression, or null.
  Term getBound(AffineExpr expr, bool greatest) const {
    Term total = number(0);
    int64_t offset = 0;
    for (auto [atom, factor] : graph.algebra.getSummands(expr)) {
      if (isa<AffineConstantExpr>(atom)) {
        offset = factor;
        continue;
      }
      Term bound = getAtomBound(atom, greatest == (factor > 0));
      if (!bound)
        return nullptr;
      bound = graph.combine(Combiner::Mul, bound, number(std::abs(factor)));
      total = factor > 0 ? graph.combine(Combiner::Add, total, bound)
                         : graph.apply<arith::SubIOp>({total, bound});
    }
    return offset < 0 ? graph.apply<arith::SubIOp>({total, number(-offset)})
                      : graph.combine(Combiner::Add, total, number(offset));
  }

  Term getAtomBound(AffineExpr atom, bool greatest) const {
    AxisSet axes = graph.getAxesOf(atom);
    if (auto symbol = dyn_cast<AffineSymbolExpr>(atom))
      return getSymbolBound(graph.getTerm(symbol.getPosition()), greatest);
    if (auto dim = dyn_cast<AffineDimExpr>(atom)) {
      if (axes & kept)
        return graph.index(dim.getPosition(), number(0)->type);
      if (axes & open)
        return graph.get({.kind = greatest ? TermNode::Last : TermNode::First,
                          .type = number(0)->type,
                          .over = axes,
                          .varies = axes});
      return greatest ? toIndex(graph.evaluate(
                            graph.axes[dim.getPosition()].extent - 1))
                      : number(0);
    }
    auto binary = cast<AffineBinaryOpExpr>(atom);
    if (!isa<AffineConstantExpr>(binary.getRHS()))
      return axes ? nullptr : toIndex(graph.evaluate(atom));
    int64_t divisor = cast<AffineConstantExpr>(binary.getRHS()).getValue();
    Term near = getBound(binary.getLHS(), greatest);
    Term far = getBound(binary.getLHS(), !greatest);
    if (!near || !far)
      return nullptr;
    Term quotient = divide(near, divisor);
    if (atom.getKind() == AffineExprKind::FloorDiv)
      return quotient;
    // A remainder is monotonic unless the range wraps around.
    return graph.select(
        graph.compare(arith::CmpIPredicate::eq, quotient, divide(far, divisor)),
        graph.apply<arith::SubIOp>(
            {near, graph.combine(Combiner::Mul, quotient, number(divisor))}),
        number(greatest ? divisor - 1 : 0));
  }

  Term getSymbolBound(Term symbol, bool greatest) const {
    AxisSet over = symbol->axes & ~kept;
    if ((over & ~reducible) ||
        ((symbol->axes & kept) && (over & graph.getTiledAxes())))
      return nullptr;
    Term bound = toIndex(graph.reduce(greatest ? Combiner::Max : Combiner::Min,
                                      symbol, over, /*partial=*/true));
    if (symbol->kind == TermNode::Extent || getElementBytes(symbol->type) < 8)
      return bound;
    // Far beyond any position, and far from wrapping when bounds are summed.
    constexpr int64_t limit = int64_t(1) << 48;
    return graph.combine(Combiner::Min,
                         graph.combine(Combiner::Max, bound, number(-limit)),
                         number(limit));
  }

  Term divide(Term term, int64_t divisor) const {
    return divisor == 1
               ? term
               : graph.apply<arith::FloorDivSIOp>({term, number(divisor)});
  }
};

} // namespace

Term holdsThroughout(Graph &graph, const Predicate &predicate) {
  Type flag = IntegerType::get(graph.getContext(), 1);
  if (predicate.kind == Predicate::NotNegative) {
    // A reduction across the block would cost more than the mask.
    Box box{graph, ~graph.getAxesWith(GraphAxis::Whole), ~graph.getTiledAxes()};
    if (Term least = box.getBound(predicate.expr, false))
      return graph.compare(arith::CmpIPredicate::sge, least, box.number(0));
  }
  bool all = predicate.kind == Predicate::All;
  Term result = graph.constant(all, flag);
  for (const Predicate &part : predicate.parts)
    result = graph.combine(all ? Combiner::And : Combiner::Or, result,
                           holdsThroughout(graph, part));
  return result;
}

Term mayHoldAt(Graph &graph, const Predicate &predicate, unsigned axis,
               AxisSet open) {
  Box box{graph, open, open | graph.getAxesWith(GraphAxis::Whole), only(axis)};
  if (predicate.kind == Predicate::NotNegative)
    if (Term most = box.getBound(predicate.expr, true))
      return graph.compare(arith::CmpIPredicate::sge, most, box.number(0));
  bool any = predicate.kind == Predicate::Any;
  Term result = graph.constant(!any, IntegerType::get(graph.getContext(), 1));
  for (const Predicate &part : predicate.parts)
    result = graph.combine(any ? Combiner::Or : Combiner::And, result,
                           mayHoldAt(graph, part, axis, open));
  return result;
}

/// Solves `factor * (axis floordiv step) + rest >= 0`.
static std::pair<Term, Term> solveInequality(const Box &box, AffineExpr expr,
                                             unsigned axis) {
  Graph &graph = box.graph;
  auto summands = llvm::filter_to_vector(
      graph.algebra.getSummands(expr),
      [&](auto summand) { return has(graph.getAxesOf(summand.first), axis); });
  if (summands.size() != 1)
    return {};
  auto [atom, factor] = summands.front();
  int64_t step = 1;
  if (atom.getKind() == AffineExprKind::FloorDiv)
    if (auto divisor = dyn_cast<AffineConstantExpr>(
            cast<AffineBinaryOpExpr>(atom).getRHS()))
      step = divisor.getValue();
  if (atom != graph.getPosition(axis).floorDiv(step))
    return {};
  // The atom is at least ceil(-rest / factor), or less than floor(rest /
  // -factor) + 1.
  AffineExpr rest = expr - atom * factor;
  Term most = factor < 0 ? box.getBound(rest - factor, true)
                         : box.getBound(factor - 1 - rest, false);
  if (!most)
    return {};
  Term bound = graph.combine(Combiner::Mul, box.divide(most, std::abs(factor)),
                             box.number(step));
  if (factor < 0)
    return {nullptr, bound};
  return {bound, nullptr};
}

std::pair<Term, Term> solveFor(Graph &graph, const Predicate &predicate,
                               unsigned axis, AxisSet open) {
  if (predicate.kind == Predicate::NotNegative)
    return solveInequality(
        {graph, open, open | graph.getAxesWith(GraphAxis::Whole)},
        predicate.expr, axis);
  bool all = predicate.kind == Predicate::All;
  auto join = [&](Combiner combiner, Term a, Term b) {
    return a && b ? graph.combine(combiner, a, b) : !all ? nullptr : a ? a : b;
  };
  std::pair<Term, Term> bounds;
  for (auto [position, part] : llvm::enumerate(predicate.parts)) {
    auto [lower, upper] = solveFor(graph, part, axis, open);
    if (position) {
      lower = join(all ? Combiner::Max : Combiner::Min, bounds.first, lower);
      upper = join(all ? Combiner::Min : Combiner::Max, bounds.second, upper);
    }
    bounds = {lower, upper};
  }
  return bounds;
}

} // namespace ncd::diagram
