//===- Approximate.cpp - Fast functions where their error cannot show -----===//

#include "Streams.h"
#include "Terms/Bounds.h"
#include "Terms/Queries.h"

#include "ncd/Support/Marks.h"

#include <cfloat>
#include <numbers>

using namespace mlir;
using arith::FastMathFlags;

namespace ncd::diagram {

bool comesFromNarrowProduct(Term term) {
  return containsTerm(term, [](Term part) {
    return part->kind == TermNode::Contract &&
           getElementBytes((*part)[0]->type) <= 2;
  });
}

/// Whether a term is an f32 op that neither its readers nor its author's flags
/// have decided on.
template <typename Op>
static bool isFree(Term term) {
  if (!term->is<Op>() || !term->type.isF32())
    return false;
  return cast<DictionaryAttr>(term->attribute).empty();
}

/// `1 + tanh(u)` is `2 / (1 + exp(-2u))`, which is quicker and cancels nothing.
static Term rewriteShiftedTanh(Graph &graph, Term term) {
  if (!term->is<arith::AddFOp>())
    return term;
  for (unsigned side : {0, 1}) {
    Term tanh = (*term)[side], one = (*term)[1 - side];
    if (!isFree<math::TanhOp>(tanh) || one->getNumber() != 1)
      continue;
    Term decay = graph.apply<math::ExpOp>(times(graph, (*tanh)[0], -2));
    return graph.apply<arith::DivFOp>(
        {graph.constant(2, term->type),
         graph.combine(Combiner::Add, decay, one)});
  }
  return term;
}

/// Whether an operand's absolute error is all that matters to `term`'s, and the
/// factor by which it grows.
static std::optional<double> getGain(Term term) {
  if (term->is<arith::AddFOp, arith::SubFOp, arith::NegFOp,
               arith::SelectOp>() ||
      isMaximum(term))
    return 1;
  if (term->is<arith::MulFOp, math::FmaOp>())
    for (Term operand : ArrayRef(term->operands).take_front(2))
      if (std::optional<double> number = operand->getNumber())
        return std::max(std::abs(*number), term->is<math::FmaOp>() ? 1.0 : 0);
  if (term->is<arith::MulFOp>() && (*term)[0] == (*term)[1] &&
      (*term)[0]->is<math::TanhOp>())
    return 2;
  return std::nullopt;
}

static bool isSlopeOfTanh(Term term) {
  if (!term->is<arith::AddFOp>() || (*term)[1]->getNumber() != 1 ||
      !(*term)[0]->is<arith::NegFOp>())
    return false;
  Term square = (*(*term)[0])[0];
  return square->is<arith::MulFOp>() && (*square)[0] == (*square)[1] &&
         (*square)[0]->is<math::TanhOp>();
}

/// `tanh(u)` is `1 - 2 / (1 + exp(2u))` to within 4e-7, in a third of the
/// instructions. That loses the low bits of a small result, so it only serves
/// in the exponent of a weight, and one from narrow operands; and in its own
/// slope `1 - tanh²`, which rounding leaves no finer.
static void shortenTanhInExponents(Graph &graph) {
  constexpr double mostGain = 64;
  NamedAttribute approximate = getFastMath(graph, FastMathFlags::afn);
  SmallVector<Term> terms = graph.collect();
  DenseMap<Term, double> gains;
  // A saved log-sum-exp only goes into such exponents.
  for (const Output &output : graph.outputs)
    gains[output.value] =
        containsTerm(output.value,
                     [](Term term) { return isMarked(term, unitAttrName); }) &&
                output.value->type.isF64()
            ? 0
            : INFINITY;
  for (Term term : llvm::reverse(terms)) {
    std::optional<double> own = getGain(term);
    double gain = gains.lookup(term);
    gain = gain == 0 ? 0 : own.value_or(INFINITY) * gain;
    if (term->is<math::ExpOp, math::Exp2Op>() && containsTerm(term, isMaximum))
      gain = 1;
    if (term->is<math::Exp2Op>() && isMarked(term, "fastmath"))
      gain = std::numbers::ln2;
    if (isSlopeOfTanh(term))
      gain = 1;
    for (Term operand : term->operands)
      gains[operand] = std::max(gains.lookup(operand), gain);
  }
  const Term *original = terms.begin();
  graph.rewriteOutputs([&](Term term) {
    if (gains.lookup(*original++) > mostGain || !isFree<math::TanhOp>(term) ||
        !comesFromNarrowProduct(term))
      return term;
    auto number = [&](double value) {
      return graph.constant(value, term->type);
    };
    Scaled u = takeScale(graph, (*term)[0]);
    double rate = 2 * std::numbers::log2e * u.scale;
    if (!std::isnormal(float(rate)))
      return term;
    Term power =
        graph.apply<math::Exp2Op>(times(graph, u.base, rate), {}, approximate);
    Term share = graph.apply<arith::DivFOp>(
        {number(1), graph.combine(Combiner::Add, power, number(1))}, {},
        approximate);
    return graph.apply<math::FmaOp>({share, number(-2), number(1)});
  });
}

/// In a streamed scan's decay, the quick exponential errs no more than the
/// rounding of a product in its exponent has already. What it flushes is
/// nothing beside the newest weight, 1.
static Term approximateDecay(Graph &graph, Term scan) {
  Term decay = scan->getDecay();
  if (decay && decay->is<arith::ExtFOp>())
    decay = (*decay)[0];
  if (!decay || !(scan->scan.along & graph.getAxesWith(GraphAxis::Streamed)) ||
      !isFree<math::ExpOp>(decay) || !(*decay)[0]->is<arith::MulFOp>() ||
      llvm::any_of(graph.outputs, [](const Output &output) {
        return getElementBytes(output.value->type) > 2;
      }))
    return scan;
  SmallVector<Term, 2> operands = scan->operands;
  operands[1] = graph.convert(
      graph.apply<math::Exp2Op>(times(graph, (*decay)[0], std::numbers::log2e),
                                {}, getFastMath(graph, FastMathFlags::afn)),
      scan->type);
  return graph.withOperands(scan, operands);
}

namespace {

/// Chooses among the hardware's forms of exp, tanh and division. They differ in
/// two ways: in their relative error, and in whether they flush to zero at the
/// low end of the range.
class Approximator {
public:
  explicit Approximator(Graph &graph);
  void run();

private:
  DenseSet<Term> findExposed(function_ref<bool(Term)> counts);
  double getSlack(Term user, unsigned side);
  bool mayFlush(Term term);
  bool mayDivideQuickly(Term quotient);
  Term approximate(Term was, Term term);

  Graph &graph;
  Bounds bounds;
  SmallVector<Term> terms;
  /// The terms whose relative error shows other than through a cast to 16 bits
  /// or fewer; and other than through such a cast that is an output.
  DenseSet<Term> exposed, reused;
  /// The absolute error in each term that no output can show.
  DenseMap<Term, double> slack;
};

} // namespace

DenseSet<Term> Approximator::findExposed(function_ref<bool(Term)> counts) {
  auto passesErrorOn = [&](Term term) {
    return term->is<arith::MulFOp, arith::DivFOp, arith::NegFOp,
                    arith::SelectOp>() ||
           (term->is<arith::AddFOp>() &&
            llvm::none_of(term->operands, [&](Term operand) {
              return bounds.get(operand).mayBeNegative();
            }));
  };
  DenseSet<Term> found;
  for (const Output &output : graph.outputs)
    found.insert(output.value);
  for (Term term : llvm::reverse(terms)) {
    bool hides = term->is<arith::TruncFOp>() &&
                 getElementBytes(term->type) <= 2 && counts(term);
    if (!hides && (found.contains(term) || !passesErrorOn(term)))
      found.insert_range(term->operands);
  }
  return found;
}

/// The absolute error in an operand that its user hides, or passes on harmless.
double Approximator::getSlack(Term user, unsigned side) {
  double own = slack.lookup(user);
  if (user->is<arith::TruncFOp>())
    return FloatRange::any(user->type).least / 4;
  if (user->is<arith::NegFOp, arith::SelectOp>())
    return own;
  if (!user->is<arith::AddFOp, arith::MulFOp, arith::DivFOp>())
    return 0;
  FloatRange other = bounds.get((*user)[1 - side]);
  if (user->is<arith::AddFOp>())
    return other.mayBeZero() ? own : std::max(own, other.least * 0x1p-26);
  if (user->is<arith::MulFOp>())
    return other.mayBeInfinite() ? 0
                                 : own / std::max(other.getMagnitude(), 1.0);
  return side == 1 || other.mayBeZero() ? 0 : own * std::min(other.least, 1.0);
}

Approximator::Approximator(Graph &graph)
    : graph(graph), bounds(graph), terms(graph.collect()) {
  exposed = findExposed([](Term) { return true; });
  DenseSet<Term> used;
  for (Term term : terms)
    used.insert_range(term->operands);
  reused = findExposed([&](Term cast) { return !used.contains(cast); });

  for (const Output &output : graph.outputs)
    slack[output.value] = 0;
  for (Term term : llvm::reverse(terms))
    for (auto [side, operand] : llvm::enumerate(term->operands)) {
      double hidden = exposed.contains(operand) ? 0 : getSlack(term, side);
      double &least = slack.try_emplace(operand, hidden).first->second;
      least = std::min(least, hidden);
    }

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
}

bool Approximator::mayFlush(Term term) {
  return bounds.get(term).least >= FLT_MIN || slack.lookup(term) >= FLT_MIN;
}

/// `div.approx.ftz` flushes its operands and its result, and the reciprocal of
/// a divisor past 2^126.
bool Approximator::mayDivideQuickly(Term quotient) {
  FloatRange top = bounds.get((*quotient)[0]);
  FloatRange bottom = bounds.get((*quotient)[1]);
  double hidden = slack.lookup(quotient);
  return mayFlush(quotient) && bottom.least >= FLT_MIN &&
         (top.least >= FLT_MIN ||
          (!bottom.mayBeZero() && FLT_MIN / bottom.least <= hidden)) &&
         (bottom.getMagnitude() <= 1 / FLT_MIN ||
          (!top.mayBeInfinite() && top.getMagnitude() * FLT_MIN <= hidden));
}

/// A quarter of a finite divisor has a normal reciprocal, so nothing is
/// flushed.
static Term divideByQuarter(Graph &graph, Term dividend, Term divisor) {
  Term quarter = graph.constant(0.25, divisor->type);
  Term scaled = times(graph, divisor, quarter);
  for (unsigned side : {0, 1})
    if (divisor->is<arith::AddFOp>() && (*divisor)[side]->getNumber())
      scaled =
          graph.apply<math::FmaOp>({(*divisor)[1 - side], quarter,
                                    times(graph, (*divisor)[side], quarter)});
  Term reciprocal =
      graph.apply<arith::DivFOp>({graph.constant(1, divisor->type), scaled}, {},
                                 getFastMath(graph, FastMathFlags::afn));
  // A constant dividend takes the quarter for nothing.
  return std::isnormal(float(dividend->getNumber().value_or(0) / 4))
             ? times(graph, reciprocal, times(graph, dividend, quarter))
             : times(graph, times(graph, reciprocal, quarter), dividend);
}

Term Approximator::approximate(Term was, Term term) {
  auto allowing = [&](FastMathFlags flag) {
    return graph.scalar(
        *term->name, term->type, term->operands,
        DictionaryAttr::get(graph.getContext(), getFastMath(graph, flag)));
  };
  bool hidden = !exposed.contains(was);
  if (isFree<arith::DivFOp>(term)) {
    // Many quotients can share a reciprocal. A mean is too cheap to need that,
    // and the mean of equal numbers should be that number.
    if ((*term)[1]->axes != term->axes)
      return (*term)[0]->kind == TermNode::Reduce
                 ? term
                 : allowing(FastMathFlags::arcp);
    if (hidden && mayDivideQuickly(was))
      return allowing(FastMathFlags::afn);
    if (hidden)
      return bounds.get((*was)[1]).least >= 4 * FLT_MIN
                 ? divideByQuarter(graph, (*term)[0], (*term)[1])
                 : allowing(FastMathFlags::arcp);
  }
  // The quick tanh is as coarse as f16 itself, so it only suits a final result.
  if (isFree<math::TanhOp>(term) && hidden && !reused.contains(was))
    return allowing(FastMathFlags::afn);
  if (!isFree<math::ExpOp>(term) || !hidden)
    return term;
  term =
      graph.apply<math::Exp2Op>(times(graph, (*term)[0], std::numbers::log2e));
  return mayFlush(was) && term->is<math::Exp2Op>()
             ? allowing(FastMathFlags::afn)
             : term;
}

void Approximator::run() {
  // The visitor meets the terms in the order of `terms`.
  const Term *original = terms.begin();
  graph.rewriteOutputs(
      [&](Term term) { return approximate(*original++, term); });
}

void approximateMath(Graph &graph) {
  graph.rewriteOutputs(
      [&](Term term) { return rewriteShiftedTanh(graph, term); });
  shortenTanhInExponents(graph);
  Approximator(graph).run();
  graph.rewriteOutputs(
      [&](Term term) { return approximateDecay(graph, term); });
}

} // namespace ncd::diagram
