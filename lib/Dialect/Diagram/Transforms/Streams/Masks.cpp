//===- Masks.cpp - Skipping the steps and the masks that do not matter ----===//

#include "Masks.h"
#include "Accumulators.h"
#include "Streams.h"
#include "Terms/Formulas.h"
#include "Terms/Predicates.h"

using namespace mlir;

namespace ncd::diagram {
namespace {

/// Evaluates terms where a condition has a given value. It takes the freedom of
/// the numerical contract: a masked position hides a NaN or an infinity.
class Assumption {
public:
  /// With `usually`, the conditions of rare selects are taken to be false too.
  Assumption(Term given, double value, bool usually = false)
      : usually(usually) {
    known[given] = value;
  }

  std::optional<double> evaluate(Term term) {
    if (!known.contains(term)) {
      std::optional<double> value = compute(term);
      known[term] = value;
    }
    return known[term];
  }

private:
  std::optional<double> scale(Term term, Term factor) {
    std::optional<double> value = evaluate(term);
    if (value == 0 || (value == -INFINITY && factor->getNumber() > 0))
      return value;
    return std::nullopt;
  }

  /// Whether a load is at a negative index, where it gives zero.
  bool isOutside(Term load) {
    return llvm::any_of(load->indices, [&](AffineExpr index) {
      while (index.getKind() == AffineExprKind::FloorDiv)
        index = cast<AffineBinaryOpExpr>(index).getLHS();
      auto symbol = dyn_cast<AffineSymbolExpr>(index);
      return symbol && llvm::any_of(load->operands, [&](Term operand) {
               return operand->id == symbol.getPosition() &&
                      evaluate(operand).value_or(0) < 0;
             });
    });
  }

  std::optional<double> compute(Term term) {
    if (term->kind == TermNode::Load && isOutside(term))
      return 0;
    auto either = [&](double value) -> std::optional<double> {
      if (llvm::any_of(term->operands, [&](Term operand) {
            return evaluate(operand) == value;
          }))
        return value;
      return std::nullopt;
    };
    if (term->kind == TermNode::Contract)
      return either(0);
    if (term->kind == TermNode::Reduce)
      return term->combiner == Combiner::Add ? either(0)
             : term->combiner == Combiner::Mul ||
                     term->combiner == Combiner::Xor
                 ? std::nullopt
                 : evaluate((*term)[0]);
    if (term->kind != TermNode::Scalar)
      return term->getNumber();
    if (usually && isRareSelect(term))
      return evaluate((*term)[2]);
    std::optional<double> first = evaluate((*term)[0]);
    if (term->is<arith::SelectOp>()) {
      std::optional<double> yes = evaluate((*term)[1]),
                            no = evaluate((*term)[2]);
      return first ? (first == 1 ? yes : no) : yes == no ? yes : std::nullopt;
    }
    if (term->is<arith::ExtFOp, arith::TruncFOp, arith::UIToFPOp>())
      return first == -INFINITY ? first : either(0);
    if (term->is<arith::ExtUIOp>())
      return first >= 0 ? first : std::nullopt;
    if (term->is<arith::CmpFOp>() && first && evaluate((*term)[1]))
      return evaluateComparison(term, *first, *evaluate((*term)[1]));
    if (term->is<math::ExpOp, math::Exp2Op>() && first == -INFINITY)
      return 0;
    if (term->is<arith::AddFOp>())
      return either(-INFINITY);
    if (term->is<arith::SubFOp>() && first == -INFINITY)
      return first;
    if (term->is<arith::MulFOp>() && scale((*term)[1], (*term)[0]))
      return evaluate((*term)[1]);
    if (term->is<arith::MulFOp, arith::DivFOp>())
      return scale((*term)[0], (*term)[1]);
    if (term->is<math::FmaOp>() && scale((*term)[0], (*term)[1]) == -INFINITY)
      return -INFINITY;
    if (term->is<math::FmaOp>() && evaluate((*term)[2]) == -INFINITY)
      return -INFINITY;
    if (term->is<arith::NegFOp, math::AbsFOp, arith::AndIOp>())
      return either(0);
    if (term->is<arith::XOrIOp>() && term->type.isInteger(1) && first &&
        (*term)[1]->getNumber() == 1)
      return 1 - *first;
    if (term->is<arith::MaximumFOp, arith::MaxNumFOp>() && first == -INFINITY)
      return evaluate((*term)[1]);
    return std::nullopt;
  }

  bool usually;
  DenseMap<Term, std::optional<double>> known;
};

} // namespace

std::optional<double> evaluateGiven(Term term, Term given, double value) {
  return Assumption(given, value).evaluate(term);
}

bool isDead(const Graph &graph, const Stream &stream, Killer killer,
            bool usually) {
  Assumption assumption(killer.term, killer.value, usually);
  for (const Output &output : graph.outputs)
    if (output.stream == &stream && output.adds &&
        assumption.evaluate(output.value) != 0)
      return false;
  return llvm::all_of(llvm::zip(stream.next, stream.inits), [&](auto slot) {
    auto [next, init] = slot;
    return assumption.evaluate((*next)[1]) ==
           (next->template is<arith::MaxNumFOp>() ? -INFINITY
                                                  : init->getNumber());
  });
}

/// The first position where `alive` holds, and the one after the last, by a
/// scan along an axis of its own.
static std::pair<Term, Term> scan(Graph &graph, Term alive, unsigned axis) {
  constexpr int64_t maxWhole = 8192;
  Axis original = graph.axes[axis].axis;
  unsigned copy = graph.addAxis(original);
  graph.axes[copy].tiled = true;
  alive = graph.rewrite(alive, {}, {{axis, graph.getPosition(copy)}});
  Term end = graph.evaluate(graph.axes[copy].extent);
  Term position = graph.index(copy, end->type);
  Term first = graph.select(alive, position, end);
  Term next = graph.select(
      alive,
      graph.combine(Combiner::Add, position, graph.constant(1, end->type)),
      graph.constant(0, end->type));
  if (original.size > 0 && original.size <= maxWhole) {
    first = graph.reduce(Combiner::Min, first, only(copy));
    next = graph.reduce(Combiner::Max, next, only(copy));
  } else {
    graph.axes[copy].role = GraphAxis::Streamed;
    Bounds bounds(graph);
    Accumulators extremes(graph, bounds,
                          graph.streams.emplace_back(Stream{only(copy)}));
    first = extremes.reduce(Combiner::Min, first, only(copy));
    next = extremes.reduce(Combiner::Max, next, only(copy));
  }
  Type index = IndexType::get(graph.getContext());
  return {graph.convert(first, index), graph.convert(next, index)};
}

static SmallVector<Killer> findKillers(const Graph &graph, const Stream &stream,
                                       function_ref<bool(Term)> isCandidate,
                                       bool usually = false) {
  SetVector<Term> conditions;
  for (Term term : graph.collect(stream.next))
    if (term->is<arith::SelectOp, arith::UIToFPOp>() &&
        (*term)[0]->type.isInteger(1) && isCandidate((*term)[0]))
      conditions.insert((*term)[0]);
  SmallVector<Killer> killers;
  for (Term condition : conditions)
    for (double value : {0, 1})
      if (isDead(graph, stream, {condition, value}, usually))
        killers.push_back({condition, value});
  return killers;
}

SmallVector<Killer> findKillers(const Graph &graph, const Stream &stream) {
  unsigned axis = getLoopOrder(graph, stream.axes).back();
  return findKillers(graph, stream, [&](Term condition) {
    return has(condition->axes, axis);
  });
}

void limitStream(Graph &graph, Stream &stream, Term lower, Term upper) {
  // An output that must be written in every step takes a pass of its own.
  for (Output &output : graph.outputs)
    if (output.stream == &stream && !output.adds)
      output.stream = nullptr;
  // Blocks add in their order. If later ones start further on, they are soonest
  // free to add when all walk down from the end.
  AxisSet summed = getSummedAxes(graph);
  stream.backward = containsTerm(
      lower, [&](Term term) { return (term->axes | term->over) & summed; });
  // `maxnum` starts from NaN, but the steps that are skipped hold -inf.
  for (auto [next, init] : llvm::zip(stream.next, stream.inits))
    if (next->is<arith::MaxNumFOp>())
      init = graph.constant(-INFINITY, init->type);
  stream.lower = lower;
  stream.upper = upper;
}

/// Whether each step holds a matrix product, perhaps in a stream of its own.
static bool multiplies(const Graph &graph, const Stream &stream) {
  return llvm::any_of(stream.next, [&](Term next) {
    return containsTerm(next, [&](Term term) {
      return (term->varies & stream.axes) &&
             isMatrixProduct(term, graph.getTiledAxes());
    });
  });
}

/// Lets a block skip all of its products where a condition on its own indices
/// makes them zero.
static void gateStream(Graph &graph, Stream &stream) {
  AxisSet tiled = graph.getTiledAxes();
  if (stream.within || !multiplies(graph, stream))
    return;
  AxisSet fixed = graph.getAxesWith(GraphAxis::Grouped) & ~tiled;
  Type index = IndexType::get(graph.getContext());
  for (Killer killer : findKillers(graph, stream, [&](Term condition) {
         return condition->axes && !(condition->varies & ~fixed) &&
                !containsTerm(condition,
                              [](Term term) { return term->stream; });
       })) {
    Term none = graph.constant(0, index), all = stream.upper;
    if (!all)
      all = graph.convert(
          graph.evaluate(
              graph.axes[getLoopOrder(graph, stream.axes).back()].extent),
          index);
    // A bound has no axes.
    Term upper =
        graph.reduce(Combiner::Max,
                     killer.value == 0 ? graph.select(killer.term, all, none)
                                       : graph.select(killer.term, none, all),
                     killer.term->axes, /*partial=*/true);
    bool backward = stream.backward;
    limitStream(graph, stream, stream.lower ? stream.lower : none, upper);
    stream.backward = backward;
    graph.notes.push_back(
        "skip every step in a block whose products a select makes zero");
  }
}

static void boundStream(Graph &graph, Stream &stream) {
  unsigned axis = getLoopOrder(graph, stream.axes).back();
  Predicate alive{.kind = Predicate::All};
  Term unusual = graph.constant(0, IntegerType::get(graph.getContext(), 1));
  for (Term term : graph.collect(stream.next))
    if (isRareSelect(term))
      unusual = graph.combine(Combiner::Or, unusual, (*term)[0]);
  for (Killer killer : findKillers(
           graph, stream,
           [&](Term condition) { return has(condition->axes, axis); },
           /*usually=*/true))
    alive.parts.push_back(readPredicate(graph, killer.term, killer.value == 0));

  AxisSet open = graph.getAxesWith(GraphAxis::Grouped) | stream.within;
  auto [lower, upper] = solveFor(graph, alive, axis, open);
  // Data along the axis has no closed form. A scan of it pays where each step
  // is a matrix product.
  Term possible = mayHoldAt(graph, alive, axis, open);
  bool scanned = !stream.within && containsTerm(possible, [&](Term term) {
    return term->kind == TermNode::Load && has(term->axes, axis);
  }) && !containsTerm(possible, [](Term term) {
    return term->kind == TermNode::Result;
  }) && multiplies(graph, stream);
  if (scanned)
    std::tie(lower, upper) = scan(graph, possible, axis);
  if (!lower && !upper)
    return;
  Type index = IndexType::get(graph.getContext());
  Term begin = graph.constant(0, index);
  Term end = graph.convert(graph.evaluate(graph.axes[axis].extent), index);
  lower = lower ? lower : begin;
  upper = upper ? upper : end;
  Term trusted = checkPremises(graph, alive);
  auto choose = [&](Term bound, Term widest) {
    return selectRarely(graph, unusual, widest,
                        graph.select(trusted, bound, widest));
  };
  limitStream(graph, stream, choose(lower, begin), choose(upper, end));
  Formulas formulas(graph);
  if (scanned)
    return graph.notes.push_back(
        "scan the mask's data for the first and the last live " +
        formulas.print(only(axis)) + "; skip the other steps");
  graph.notes.push_back("the mask leaves " + formulas.print(only(axis)) +
                        " from " + formulas.print(lower) + " to " +
                        formulas.print(upper) + "; skip the other steps");
}

/// Lets a select on a whole tile be skipped where its condition is sure.
static Term addShortcut(Graph &graph, Term term) {
  // A summary of the mask knows at least as much.
  if (term->kind == TermNode::Shortcut &&
      (*term)[2]->kind == TermNode::Shortcut) {
    SmallVector<Term, 2> operands = term->operands;
    operands[2] = (*operands[2])[2];
    return graph.withOperands(term, operands);
  }
  if (!term->is<arith::SelectOp>() ||
      llvm::popcount(term->axes & graph.getTiledAxes()) < 2 ||
      !((*term)[0]->axes & graph.getTiledAxes()))
    return term;
  auto isMaskValue = [](Term branch) {
    branch = isRareSelect(branch) ? (*branch)[2] : branch;
    return branch->getNumber() ? 1 + (*branch->getNumber() != 0) : 0;
  };
  if (!isMaskValue((*term)[1]) && !isMaskValue((*term)[2]))
    return term;
  bool usual = isMaskValue((*term)[1]) <= isMaskValue((*term)[2]);
  Term sure = holdsThroughout(graph, readPredicate(graph, (*term)[0], usual));
  return sure->getNumber()
             ? term
             : graph.get({.kind = TermNode::Shortcut,
                          .type = term->type,
                          .operands = {sure, (*term)[usual ? 1 : 2], term}});
}

void boundStreams(Graph &graph) {
  // Bounding a stream may add one, which scans.
  for (size_t number : llvm::seq(graph.streams.size()))
    if (Stream &stream = graph.streams[number];
        !stream.rare && !stream.lower && !stream.scans) {
      boundStream(graph, stream);
      gateStream(graph, stream);
    }
}

void addShortcuts(Graph &graph) {
  auto visit = [&](Term term) { return addShortcut(graph, term); };
  for (Stream &stream : graph.streams)
    for (Term &next : stream.next)
      next = graph.rewrite(next, visit);
  graph.rewriteOutputs(visit);
}

} // namespace ncd::diagram
