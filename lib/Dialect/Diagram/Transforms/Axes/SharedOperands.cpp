//===- SharedOperands.cpp - Products that read parts of one tile ----------===//

#include "AxisRoles.h"

using namespace mlir;

namespace ncd::diagram {

namespace {
/// The positions of `whole` from `start` on are those of `part`.
struct Slice {
  unsigned whole, part;
  int64_t start;
};
} // namespace

/// Whether `small` reads the first or the last positions of what `large` does,
/// along an axis that `product` sums over.
static std::optional<Slice> findSlice(Graph &graph, Term product, Term large,
                                      Term small) {
  AxisSet whole = large->axes & ~small->axes, part = small->axes & ~large->axes;
  if (large->kind != TermNode::Load || small->kind != TermNode::Load ||
      large->source != small->source || !llvm::has_single_bit(whole) ||
      !llvm::has_single_bit(part) || !(whole & product->over) ||
      ((whole | part) & graph.getAxesWith(GraphAxis::Grouped)) ||
      containsTerm(product, [&](Term term) {
        return ((term->axes | term->over) & part) || (term->scan.along & whole);
      }))
    return std::nullopt;
  Slice slice{members(whole).front(), members(part).front(), 0};
  int64_t size = graph.axes[slice.part].axis.size;
  int64_t rest = graph.axes[slice.whole].axis.size - size;
  // Tiles that tensor cores read come in multiples of this.
  constexpr int64_t unit = 16;
  if (size <= 0 || rest <= 0 || size % unit != 0 || rest % unit != 0)
    return std::nullopt;
  for (int64_t start : {int64_t(0), rest})
    if (graph.rewrite(large, {},
                      {{slice.whole, graph.getPosition(slice.part) + start}}) ==
        small)
      return Slice{slice.whole, slice.part, start};
  return std::nullopt;
}

static Term cutAt(Graph &graph, Term product, Slice slice) {
  Axis whole = graph.axes[slice.whole].axis;
  int64_t size = graph.axes[slice.part].axis.size;
  unsigned rest = graph.addAxis({whole.name, whole.size - size});
  if (graph.hasTooManyAxes())
    return product;
  auto read = [&](unsigned axis, int64_t start) {
    return graph.rewrite(product, {},
                         {{slice.whole, graph.getPosition(axis) + start}});
  };
  Term others = read(rest, slice.start == 0 ? size : 0);
  return graph.combine(Combiner::Add, others, read(slice.part, slice.start));
}

void shareOperands(Graph &graph) {
  SmallVector<Term> products =
      llvm::filter_to_vector(graph.collect(), [](Term term) {
        return term->kind == TermNode::Contract;
      });
  for (Term product : products)
    for (Term later : products)
      for (Term large : product->operands)
        for (Term small : later->operands)
          if (auto slice = findSlice(graph, product, large, small);
              slice && !has(later->over, slice->part) &&
              llvm::is_contained(graph.collect(later), product)) {
            Term parts = cutAt(graph, product, *slice);
            return graph.rewriteOutputs(
                [&](Term term) { return term == product ? parts : term; });
          }
}

} // namespace ncd::diagram
