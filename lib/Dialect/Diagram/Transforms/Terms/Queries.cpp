//===- Queries.cpp - What several transforms ask of terms -----------------===//

#include "Queries.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Support/Marks.h"

using namespace mlir;

namespace ncd::diagram {

double countElements(const Graph &graph, AxisSet axes) {
  double count = 1;
  for (; axes; axes &= axes - 1)
    count *= double(getTypicalSize(graph.axes[llvm::countr_zero(axes)].axis));
  return count;
}

uint64_t hashGraph(Graph &graph) {
  llvm::hash_code hash = llvm::hash_value(graph.axes.size());
  auto add = [&](const auto &...values) {
    hash = llvm::hash_combine(hash, values...);
  };
  auto addAccess = [&](ArrayType type, ArrayRef<AffineExpr> indices) {
    add(type.getElementType(), llvm::hash_combine_range(indices));
    for (Axis axis : type.getAxes())
      add(graph.getExtent(axis));
  };
  for (const GraphAxis &axis : graph.axes)
    add(axis.extent);
  DenseMap<Value, unsigned> sources;
  for (Term term : graph.collect()) {
    add(term->id, term->kind, term->type, term->attribute, term->combiner,
        term->over, term->axes, term->scan.along, term->scan.backward,
        term->scan.exclusive, term->scan.decays,
        term->name ? term->name->getAsOpaquePointer() : nullptr);
    for (Term operand : term->operands)
      add(operand->id);
    if (!term->source)
      continue;
    add(sources.try_emplace(term->source, sources.size()).first->second);
    addAccess(arrayTypeOf(term->source), term->indices);
  }
  for (const Output &output : graph.outputs) {
    add(output.value->id, output.axes, output.result);
    addAccess(output.type, output.indices);
  }
  return hash;
}

double getStride(Graph &graph, ArrayType array, ArrayRef<AffineExpr> indices,
                 unsigned axis) {
  // A quotient or a looked-up index jumps, so it never makes an axis innermost.
  constexpr double jump = 1e6;
  double stride = INFINITY, step = 1;
  for (auto [dimension, index] :
       llvm::reverse(llvm::zip(array.getAxes(), indices))) {
    if (has(graph.getAxesOf(index), axis))
      for (auto [atom, factor] : graph.algebra.getSummands(index).products) {
        bool steady =
            isa<AffineDimExpr>(atom) || atom.getKind() == AffineExprKind::Mod;
        if (has(graph.getAxesOf(atom), axis))
          stride = std::min(stride, step * std::abs(double(factor)) *
                                        (steady ? 1 : jump));
      }
    step *= double(std::max<int64_t>(getTypicalSize(dimension), 1));
  }
  return stride;
}

Output writeLike(Graph &graph, Term value, AxisSet axes, const Output &like,
                 unsigned result) {
  SmallVector<unsigned> order = members(axes);
  auto getStrideOf = [&](unsigned axis) {
    return getStride(graph, like.type, like.indices, axis);
  };
  llvm::stable_sort(order, [&](unsigned a, unsigned b) {
    return getStrideOf(a) > getStrideOf(b);
  });
  Output output{value, axes, result};
  SmallVector<Axis> stored;
  for (unsigned axis : order) {
    stored.push_back(graph.axes[axis].axis);
    output.indices.push_back(graph.getPosition(axis));
  }
  output.type = ArrayType::get(stored, value->type);
  return output;
}

bool isMatrixProduct(Term term, AxisSet tiled) {
  if (term->kind != TermNode::Contract)
    return false;
  AxisSet lhs = (*term)[0]->axes & tiled, rhs = (*term)[1]->axes & tiled;
  AxisSet summed = term->over & tiled;
  return llvm::popcount(lhs) == 2 && llvm::popcount(rhs) == 2 &&
         llvm::popcount(summed) == 1 && (lhs & rhs) == summed;
}

SmallVector<unsigned> getLoopOrder(const Graph &graph, AxisSet axes) {
  SmallVector<unsigned> order = members(axes & ~graph.getTiledAxes());
  llvm::append_range(order, members(axes & graph.getTiledAxes()));
  return order;
}

bool containsTerm(Term root, function_ref<bool(Term)> test,
                  function_ref<bool(Term)> enter) {
  SmallVector<Term> work{root};
  DenseSet<Term> seen;
  while (!work.empty()) {
    Term term = work.pop_back_val();
    if (!seen.insert(term).second)
      continue;
    if (test(term))
      return true;
    if (enter && !enter(term))
      continue;
    llvm::append_range(work, term->operands);
    if (term->kind == TermNode::Result)
      llvm::append_range(work, term->stream->next);
  }
  return false;
}

AxisSet getOutermostReducedAxes(Term root) {
  AxisSet axes = 0;
  auto note = [&](Term term) {
    axes |= term->over;
    return false;
  };
  containsTerm(root, note, [](Term term) { return !term->over; });
  return axes;
}

AxisSet getScannedAxes(const Graph &graph) {
  AxisSet axes = 0;
  for (Term term : graph.collect())
    axes |= term->scan.along;
  return axes;
}

AxisSet getSummedAxes(const Graph &graph) {
  AxisSet lacking = 0;
  for (const Output &output : graph.outputs)
    lacking |= output.adds ? ~output.axes : 0;
  return lacking & graph.getAxesWith(GraphAxis::Grouped);
}

bool isMaximum(Term term) {
  return term->kind == TermNode::Reduce && (term->combiner == Combiner::Max ||
                                            term->combiner == Combiner::MaxNum);
}

bool isMarked(Term term, StringRef mark) {
  return term->kind == TermNode::Scalar &&
         cast<DictionaryAttr>(term->attribute).contains(mark);
}

Term selectRarely(Graph &graph, Term condition, Term yes, Term no) {
  return graph.apply<arith::SelectOp>(
      {condition, yes, no}, no->type,
      {{rareAttrName, UnitAttr::get(graph.getContext())}});
}

bool isRareSelect(Term term) {
  return term->is<arith::SelectOp>() && isMarked(term, rareAttrName);
}

Term times(Graph &graph, Term lhs, Term rhs) {
  return lhs && rhs ? graph.combine(Combiner::Mul, lhs, rhs) : lhs ? lhs : rhs;
}

Term times(Graph &graph, Term term, double factor) {
  return times(graph, term, graph.constant(factor, term->type));
}

Term minus(Graph &graph, Term lhs, Term rhs) {
  return graph.apply<arith::SubFOp>({lhs, rhs});
}

Term isSmallerThan(Graph &graph, Term term, double limit) {
  return graph.compare(arith::CmpFPredicate::OLT,
                       graph.apply<math::AbsFOp>(term),
                       graph.constant(limit, term->type));
}

NamedAttribute getFastMath(Graph &graph, arith::FastMathFlags flags) {
  return {"fastmath", arith::FastMathFlagsAttr::get(graph.getContext(), flags)};
}

Term applyScale(Graph &graph, const Scaled &scaled, Term value) {
  for (Term link : scaled.chain) {
    auto operands = link->operands;
    operands[operands[0]->getNumber() ? 1 : 0] = value;
    value = graph.withOperands(link, operands);
  }
  return value;
}

Scaled takeScale(Graph &graph, Term term) {
  auto through = [&](Term inner, double factor) {
    Scaled scaled = takeScale(graph, inner);
    scaled.scale *= factor;
    scaled.chain.push_back(term);
    return std::isnormal(float(scaled.scale)) ? scaled : Scaled{term};
  };
  if (term->is<arith::NegFOp>())
    return through((*term)[0], -1);
  if (term->is<arith::MulFOp>())
    for (unsigned side : {0, 1})
      if (std::optional<double> number = (*term)[side]->getNumber())
        return through((*term)[1 - side], *number);
  if (term->is<arith::DivFOp>() && (*term)[1]->getNumber())
    return through((*term)[0], 1 / *(*term)[1]->getNumber());
  if (term->is<arith::SelectOp>())
    for (unsigned side : {1, 2}) {
      if (!(*term)[3 - side]->isNegativeInfinity())
        continue;
      Scaled scaled = takeScale(graph, (*term)[side]);
      if (scaled.scale < 0)
        break;
      auto operands = term->operands;
      operands[side] = scaled.base;
      scaled.base = graph.withOperands(term, operands);
      return scaled;
    }
  return {term};
}

bool evaluateComparison(Term comparison, double lhs, double rhs) {
  return arith::applyCmpPredicate(
      cast<DictionaryAttr>(comparison->attribute)
          .getAs<arith::CmpFPredicateAttr>("predicate")
          .getValue(),
      APFloat(lhs), APFloat(rhs));
}

} // namespace ncd::diagram
