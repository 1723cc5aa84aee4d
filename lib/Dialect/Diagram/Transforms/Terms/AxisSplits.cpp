//===- AxisSplits.cpp - Axes that are read in parts -----------------------===//

#include "AxisSplits.h"
#include "Predicates.h"
#include "Queries.h"

using namespace mlir;

namespace ncd::diagram {

/// Where a select changes from one array to another.
static std::optional<std::pair<unsigned, int64_t>>
readSeam(Graph &graph, Term select, AxisSet axes) {
  if ((*select)[1]->getNumber() || (*select)[2]->getNumber())
    return std::nullopt;
  for (unsigned axis : members((*select)[0]->axes & axes))
    if (!graph.axes[axis].axis.isDynamic())
      if (std::optional<int64_t> place =
              findThreshold(graph, (*select)[0], axis))
        return {{axis, *place}};
  return std::nullopt;
}

std::optional<std::pair<unsigned, int64_t>> findSeam(Graph &graph, Term term,
                                                     AxisSet axes) {
  while (term->is<arith::TruncFOp, arith::ExtFOp>())
    term = (*term)[0];
  for (; term->is<arith::SelectOp>(); term = (*term)[1])
    if (auto seam = readSeam(graph, term, axes))
      return seam;
  return std::nullopt;
}

std::optional<unsigned> findHalvedAxis(Graph &graph, Term term, AxisSet axes) {
  SetVector<Term> top;
  top.insert(term);
  for (size_t next = 0; next < top.size(); ++next) {
    if (top[next]->is<arith::SelectOp>())
      if (auto seam = readSeam(graph, top[next], axes);
          seam && 2 * seam->second == graph.axes[seam->first].axis.size)
        return seam->first;
    if (top[next]->kind == TermNode::Scalar)
      top.insert_range(top[next]->operands);
  }
  return std::nullopt;
}

Place replaceAxis(Graph &graph, Place place, unsigned axis,
                  AffineExpr position) {
  for (AffineExpr &index : llvm::make_second_range(place))
    index = graph.algebra.normalize(
        index.replace(graph.getPosition(axis), position));
  return place;
}

/// The axis and the number that an index divides, or takes the remainder of.
static std::optional<std::pair<unsigned, int64_t>>
readDivision(AffineExpr expr) {
  if (expr.getKind() != AffineExprKind::FloorDiv &&
      expr.getKind() != AffineExprKind::Mod)
    return std::nullopt;
  auto dim = dyn_cast<AffineDimExpr>(cast<AffineBinaryOpExpr>(expr).getLHS());
  auto divisor =
      dyn_cast<AffineConstantExpr>(cast<AffineBinaryOpExpr>(expr).getRHS());
  if (!dim || !divisor)
    return std::nullopt;
  return {{dim.getPosition(), divisor.getValue()}};
}

/// A position along `axis`, in terms of two new axes.
static AffineExpr divideAxis(Graph &graph, unsigned axis, Axis high,
                             int64_t length) {
  AffineExpr first = graph.getPosition(graph.addAxis(high)) * length;
  return first +
         graph.getPosition(graph.addAxis({graph.axes[axis].axis.name, length}));
}

bool ChunkedAxes::add(const Output &output, Axis chunks, AffineExpr index) {
  auto division = readDivision(index);
  if (!division || index.getKind() != AffineExprKind::FloorDiv)
    return false;
  auto [axis, length] = *division;
  if (!has(output.axes, axis) ||
      graph.algebra.normalize(graph.axes[axis].extent.ceilDiv(length)) !=
          graph.getExtent(chunks))
    return false;
  if (!positions.contains(axis))
    positions[axis] = divideAxis(graph, axis, chunks, length);
  return true;
}

void ChunkedAxes::apply(Output &output, Place &place) {
  for (auto [axis, position] : positions)
    if (has(output.axes, axis)) {
      place = replaceAxis(graph, place, axis, position);
      output.axes = (output.axes & ~only(axis)) | graph.getAxesOf(position);
    }
}

/// An axis that some index divides by a factor of its size, and that factor.
static std::optional<std::pair<unsigned, int64_t>>
findDividedAxis(Graph &graph) {
  std::optional<std::pair<unsigned, int64_t>> found;
  AxisSet scanned = getScannedAxes(graph);
  auto inspect = [&](AffineExpr expr) {
    auto division = readDivision(expr);
    if (found || !division || has(scanned, division->first))
      return;
    int64_t size = graph.axes[division->first].axis.size;
    if (size > division->second && size % division->second == 0)
      found = division;
  };
  for (Term term : graph.collect())
    for (AffineExpr index : term->indices)
      index.walk(inspect);
  return found;
}

/// Two axes, of different outputs, that take the same steps through an array.
/// The second is one from `firstPart` on.
static std::optional<std::pair<unsigned, unsigned>>
findTwinAxes(Graph &graph, unsigned firstPart) {
  SmallVector<AxisSet> met(graph.axes.size());
  for (const Output &output : graph.outputs) {
    AxisSet used = output.axes;
    for (Term term : graph.collect(output.value))
      used |= term->axes | term->over;
    for (unsigned axis : members(used))
      met[axis] |= used;
  }
  DenseMap<std::tuple<Value, int64_t, int64_t>, AxisSet> walkers;
  for (Term term : graph.collect()) {
    if (term->kind != TermNode::Load)
      continue;
    for (unsigned axis : members(term->axes)) {
      Axis own = graph.axes[axis].axis;
      double stride =
          getStride(graph, arrayTypeOf(term->source), term->indices, axis);
      if (own.isDynamic() || !(std::abs(stride) < 0x1p62))
        continue;
      AxisSet &others = walkers[{term->source, int64_t(stride), own.size}];
      for (unsigned other : members(others & ~met[axis]))
        if (std::max(axis, other) >= firstPart)
          return {{std::min(axis, other), std::max(axis, other)}};
      others |= only(axis);
    }
  }
  return std::nullopt;
}

void splitDividedAxes(Graph &graph) {
  unsigned firstPart = graph.axes.size();
  while (auto divided = findDividedAxis(graph)) {
    auto [number, factor] = *divided;
    Axis axis = graph.axes[number].axis;
    AffineExpr position =
        divideAxis(graph, number, {axis.name, axis.size / factor}, factor);
    if (graph.hasTooManyAxes())
      return;
    graph.rewriteOutputs({}, {{number, position}});
  }
  // One output may have had as one axis what another has as several.
  while (graph.outputs.size() > 1 && graph.axes.size() > firstPart) {
    auto twins = findTwinAxes(graph, firstPart);
    if (!twins)
      break;
    graph.rewriteOutputs({},
                         {{twins->second, graph.getPosition(twins->first)}});
  }
}

} // namespace ncd::diagram
