//===- Products.cpp - Sums of products as contractions --------------------===//

#include "Products.h"
#include "Bounds.h"
#include "Queries.h"

using namespace mlir;

namespace ncd::diagram {

Term sumProducts(Graph &graph, Term lhs, Term rhs, AxisSet over, Type type) {
  auto narrow = [](Term term) {
    while (term->is<arith::ExtFOp, arith::ExtSIOp>())
      term = (*term)[0];
    return term;
  };
  // Exporters widen and then scale; with the scales outside, the operands stay
  // narrow.
  if (Scaled left = takeScale(graph, lhs), right = takeScale(graph, rhs);
      left.chain.size() + right.chain.size() &&
      left.base->is<arith::ExtFOp>() && right.base->is<arith::ExtFOp>()) {
    double scale = left.scale * right.scale;
    Scaled &smaller =
        std::abs(left.scale) <= std::abs(right.scale) ? left : right;
    Term operand = narrow(smaller.base);
    bool overflows =
        Bounds(graph).mayOverflow({left.base, right.base}, over, type);
    if (std::isnormal(float(scale)) && (!overflows || std::abs(scale) < 2)) {
      // The unscaled sum could overflow, but a power of two is exact in place.
      double inside = overflows ? std::exp2(std::ilogb(scale)) : 1;
      if (inside == 1 || operand->type.isBF16() || operand->type.isF32()) {
        smaller.base = graph.convert(times(graph, operand, inside), type);
        return times(graph,
                     sumProducts(graph, left.base, right.base, over, type),
                     scale / inside);
      }
    }
  }
  bool outer =
      (lhs->axes & ~rhs->axes & ~over) && (rhs->axes & ~lhs->axes & ~over);
  // The cast that feeds a contraction has rules of its own, which a plain
  // product would hide.
  bool fedByCast = lhs->is<arith::TruncFOp>() || rhs->is<arith::TruncFOp>();
  // linalg's products take no index, and sum bits with `or`.
  if (type.isIndex() || type.isInteger(1) ||
      (!fedByCast && !(outer && (lhs->axes & rhs->axes & over))))
    return graph.reduce(Combiner::Add,
                        graph.combine(Combiner::Mul, graph.convert(lhs, type),
                                      graph.convert(rhs, type)),
                        over);
  if (narrow(lhs)->type == narrow(rhs)->type)
    return graph.contract(narrow(lhs), narrow(rhs), over, type);
  if (lhs->type == rhs->type)
    return graph.contract(lhs, rhs, over, type);
  auto width = [](Term term) { return term->type.getIntOrFloatBitWidth(); };
  Type common = width(lhs) == width(rhs)  ? type
                : width(lhs) > width(rhs) ? lhs->type
                                          : rhs->type;
  return graph.contract(graph.convert(lhs, common), graph.convert(rhs, common),
                        over, type);
}

} // namespace ncd::diagram
