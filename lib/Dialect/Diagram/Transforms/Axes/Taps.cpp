//===- Taps.cpp - The axes of a sliding window ----------------------------===//

#include "Taps.h"
#include "Terms/Formulas.h"
#include "Terms/Queries.h"

#include "ncd/Mapping/Covers.h"

using namespace mlir;

namespace ncd::diagram {

/// The axes that are summands of an index, with their factors' magnitudes.
static SmallVector<std::pair<unsigned, int64_t>> getSteps(Graph &graph,
                                                          AffineExpr index) {
  SmallVector<std::pair<unsigned, int64_t>> steps;
  for (auto [atom, factor] : graph.algebra.getSummands(index).products)
    if (auto dim = dyn_cast<AffineDimExpr>(atom))
      steps.emplace_back(dim.getPosition(), std::abs(factor));
  return steps;
}

bool slidesAcrossRows(Graph &graph, unsigned axis) {
  for (Term term : graph.collect())
    for (AffineExpr index :
         ArrayRef(term->indices).drop_back(term->indices.empty() ? 0 : 1)) {
      auto steps = getSteps(graph, index);
      auto *own =
          llvm::find_if(steps, [&](auto step) { return step.first == axis; });
      if (own == steps.end())
        continue;
      // The digits of a split axis neither leave gaps nor overlap.
      auto overlaps = [&](auto step) {
        return step.first != axis &&
               step.second / own->second < graph.axes[axis].axis.size;
      };
      // Taps that were merged with other axes are a digit of those.
      auto isDigit = [&](auto product) {
        return isa<AffineBinaryOpExpr>(product.first) &&
               product.first.isPureAffine() &&
               graph.getSymbols(product.first).empty() &&
               std::abs(product.second) < graph.axes[axis].axis.size;
      };
      if (own->second > 1 || llvm::any_of(steps, overlaps) ||
          llvm::any_of(graph.algebra.getSummands(index).products, isDigit))
        return true;
    }
  return false;
}

/// A number by which a load takes the remainder of a position, or 0.
static int64_t findPeriod(Graph &graph, Term operand, unsigned axis) {
  int64_t period = 0;
  for (Term term : graph.collect(operand))
    for (AffineExpr index : term->indices)
      for (auto [atom, factor] : graph.algebra.getSummands(index).products)
        if (auto remainder = dyn_cast<AffineBinaryOpExpr>(atom);
            atom.getKind() == AffineExprKind::Mod &&
            getNumber(graph.algebra.normalize(remainder.getLHS() -
                                              graph.getPosition(axis))))
          period = getNumber(remainder.getRHS()).value_or(0);
  return period;
}

/// Whether what is computed past an axis's end reaches no result.
static bool dropsExtraPositions(Graph &graph, unsigned axis) {
  return llvm::none_of(graph.collect(),
                       [&](Term term) { return has(term->over, axis); }) &&
         llvm::all_of(graph.outputs, [&](const Output &output) {
           return !has(output.axes, axis) ||
                  endsWithAxis(graph, output.type, output.indices, axis);
         });
}

bool endsWithAxis(Graph &graph, ArrayType array, ArrayRef<AffineExpr> indices,
                  unsigned axis) {
  return llvm::any_of(llvm::zip(array.getAxes(), indices), [&](auto pair) {
    auto [dim, index] = pair;
    AffineExpr rest = graph.algebra.normalize(index - graph.getPosition(axis));
    return dim.size == graph.axes[axis].axis.size &&
           !has(graph.getAxesOf(rest), axis) &&
           graph.algebra.getRange(rest).low >= 0;
  });
}

void splitPhases(Graph &graph) {
  constexpr int64_t mostPhases = 8;
  AxisSet fixed = graph.getTiledAxes() | graph.getAxesWith(GraphAxis::Grouped) |
                  getScannedAxes(graph);
  std::map<unsigned, int64_t> periods;
  for (Term term : graph.collect())
    if (term->kind == TermNode::Contract)
      for (unsigned axis :
           members(term->axes & (*term)[0]->axes & (*term)[1]->axes & ~fixed))
        periods[axis] =
            std::max({periods[axis], findPeriod(graph, (*term)[0], axis),
                      findPeriod(graph, (*term)[1], axis)});
  for (auto [axis, period] : periods) {
    Axis whole = graph.axes[axis].axis;
    if (period < 2 || period > mostPhases || whole.size <= period ||
        (whole.size % period != 0 && !dropsExtraPositions(graph, axis)))
      continue;
    unsigned high =
        graph.addAxis({whole.name, llvm::divideCeilSigned(whole.size, period)});
    unsigned phase = graph.addAxis({whole.name, period});
    if (graph.hasTooManyAxes())
      return;
    graph.rewriteOutputs({}, {{axis, graph.getPosition(high) * period +
                                         graph.getPosition(phase)}});
  }
}

std::optional<unsigned> findTaps(Graph &graph, Term load) {
  constexpr int64_t mostTaps = 8;
  if (load->kind != TermNode::Load || load->indices.empty())
    return std::nullopt;
  int64_t row = arrayTypeOf(load->source).getAxes().back().size;
  int64_t bytes = getElementBytes(load->type);
  auto steps = getSteps(graph, load->indices.back());
  for (auto [taps, dilation] : steps)
    for (auto [places, stride] : steps) {
      int64_t few = graph.axes[taps].axis.size,
              many = graph.axes[places].axis.size;
      int64_t run = getShortestCoveredRun(bytes);
      if (few > 1 && few <= mostTaps && many > few && many % run == 0 &&
          row > 0 && row % run == 0 && stride <= MaxCoveredStep &&
          areNeighbours(0, dilation, bytes) && few * dilation > stride)
        return taps;
    }
  return std::nullopt;
}

static void unroll(Graph &graph, unsigned axis) {
  auto taps = llvm::seq(graph.axes[axis].axis.size);
  auto at = [&](int64_t tap) {
    return Graph::Positions{
        {axis, getAffineConstantExpr(tap, graph.getContext())}};
  };
  graph.rewriteOutputs([&](Term term) {
    if (!has(term->over, axis))
      return term;
    Term all = nullptr;
    for (int64_t tap : taps) {
      Term one = graph.rewrite((*term)[0], {}, at(tap));
      all = all ? graph.combine(term->combiner, all, one) : one;
    }
    return graph.reduce(term->combiner, all, term->over & ~only(axis));
  });
  SmallVector<Output> outputs;
  for (const Output &output : llvm::to_vector(graph.outputs))
    for (int64_t tap : taps) {
      graph.outputs = {output};
      graph.rewriteOutputs({}, at(tap));
      outputs.push_back(graph.outputs.front());
      if (!has(output.axes, axis))
        break;
    }
  graph.outputs = outputs;
}

void unrollTaps(Graph &graph) {
  constexpr size_t mostTerms = 100;
  for (bool found = true; found;) {
    SmallVector<Term> terms = graph.collect();
    // Tensor cores want the taps in their tiles.
    if (terms.size() > mostTerms || llvm::any_of(terms, [](Term term) {
          return term->kind == TermNode::Contract || term->scan.along;
        }))
      return;
    found = llvm::any_of(terms, [&](Term term) {
      std::optional<unsigned> taps = findTaps(graph, term);
      if (!taps)
        return false;
      graph.notes.push_back("unroll " + Formulas(graph).print(only(*taps)) +
                            ", so that neighbouring taps share their loads");
      unroll(graph, *taps);
      return true;
    });
  }
}

} // namespace ncd::diagram
