//===- Ranges.cpp - Bounds on index expressions ---------------------------===//

#include "ncd/Dialect/Diagram/Analysis/Ranges.h"

#include <cmath>

using namespace mlir;

namespace ncd::diagram {

IndexRange IndexRange::of(Type integer) {
  int width = integer.isIndex() ? 64 : int(integer.getIntOrFloatBitWidth());
  double half = std::ldexp(1, width - 1);
  return {-half, half - 1};
}

IndexRange computeRange(AffineExpr expr,
                        function_ref<IndexRange(AffineExpr)> getLeafRange) {
  if (auto number = dyn_cast<AffineConstantExpr>(expr))
    return {double(number.getValue()), double(number.getValue())};
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return getLeafRange(expr);
  IndexRange lhs = computeRange(binary.getLHS(), getLeafRange);
  IndexRange rhs = computeRange(binary.getRHS(), getLeafRange);
  AffineExprKind kind = expr.getKind();
  if (kind == AffineExprKind::Add)
    return {lhs.lower + rhs.lower, lhs.upper + rhs.upper};
  if (kind != AffineExprKind::Mul)
    rhs = {std::max(rhs.lower, 1.0), std::max(rhs.upper, 1.0)};
  if (kind == AffineExprKind::Mod)
    return {0, std::min(rhs.upper - 1, lhs.lower >= 0 ? lhs.upper : rhs.upper)};
  auto apply = [&](double a, double b) {
    if (kind == AffineExprKind::Mul)
      return a * b;
    return kind == AffineExprKind::FloorDiv ? std::floor(a / b)
                                            : std::ceil(a / b);
  };
  auto [lower, upper] =
      std::minmax({apply(lhs.lower, rhs.lower), apply(lhs.lower, rhs.upper),
                   apply(lhs.upper, rhs.lower), apply(lhs.upper, rhs.upper)});
  return {lower, upper};
}

} // namespace ncd::diagram
