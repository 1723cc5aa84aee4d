//===- Odometer.cpp - An axis that runs through several dimensions --------===//

#include "ncd/Support/Odometer.h"

using namespace mlir;

namespace ncd {

/// The divisor of a quotient or a remainder, if it is a small positive number.
static int64_t getDivisor(AffineExpr expr, AffineExprKind kind) {
  if (expr.getKind() != kind)
    return 0;
  int64_t divisor =
      getNumber(cast<AffineBinaryOpExpr>(expr).getRHS()).value_or(0);
  return divisor > 0 && divisor <= INT32_MAX ? divisor : 0;
}

/// Writes `(a floordiv m + b) floordiv n` as `(a + m * b) floordiv (m * n)`.
static AffineExpr flatten(IndexAlgebra &algebra, AffineExpr expr,
                          unsigned along) {
  if (expr.getKind() == AffineExprKind::Add) {
    auto sum = cast<AffineBinaryOpExpr>(expr);
    return flatten(algebra, sum.getLHS(), along) +
           flatten(algebra, sum.getRHS(), along);
  }
  int64_t outer = getDivisor(expr, AffineExprKind::FloorDiv);
  if (!outer || !expr.isFunctionOfDim(along))
    return expr;
  AffineExpr top =
      flatten(algebra, cast<AffineBinaryOpExpr>(expr).getLHS(), along);
  for (auto [atom, factor] : algebra.getSummands(top).products)
    if (int64_t inner = getDivisor(atom, AffineExprKind::FloorDiv);
        inner && factor == 1 && atom.isFunctionOfDim(along))
      return (cast<AffineBinaryOpExpr>(atom).getLHS() +
              algebra.normalize(top - atom) * inner)
          .floorDiv(inner * outer);
  return top.floorDiv(outer);
}

std::optional<Odometer> Odometer::match(ArrayRef<AffineExpr> indices,
                                        unsigned along) {
  if (indices.empty())
    return std::nullopt;
  IndexAlgebra algebra(indices.front().getContext());
  Odometer odometer;
  AffineExpr carry = getAffineDimExpr(along, indices.front().getContext());
  AffineExpr position = carry;
  int64_t weight = 1;
  for (unsigned dim = indices.size(); dim-- > 0;) {
    if (!indices[dim].isFunctionOfDim(along))
      continue;
    auto moving = llvm::filter_to_vector(
        algebra.getSummands(indices[dim]).products,
        [&](auto product) { return product.first.isFunctionOfDim(along); });
    if (!carry || moving.size() != 1 || moving.front().second <= 0)
      return std::nullopt;
    auto [digit, scale] = moving.front();
    int64_t extent = getDivisor(digit, AffineExprKind::Mod);
    AffineExpr count =
        extent ? cast<AffineBinaryOpExpr>(digit).getLHS() : digit;
    AffineExpr lead = algebra.normalize(flatten(algebra, count, along) -
                                        flatten(algebra, carry, along));
    if (lead.isFunctionOfDim(along) || weight > INT32_MAX)
      return std::nullopt;
    position = algebra.normalize(position + lead * weight);
    odometer.wheels.push_back({dim, scale, digit,
                               algebra.normalize(indices[dim] - digit * scale),
                               extent, position});
    carry = extent ? count.floorDiv(extent) : AffineExpr();
    weight *= extent;
  }
  return carry ? std::nullopt : std::optional(odometer);
}

std::optional<std::pair<unsigned, unsigned>>
joinDigits(MutableArrayRef<AffineExpr> indices, ArrayRef<int64_t> shape,
           unsigned along) {
  if (llvm::count_if(indices, [&](AffineExpr index) {
        return index.isFunctionOfDim(along);
      }) < 2)
    return std::nullopt;
  std::optional<Odometer> odometer = Odometer::match(indices, along);
  if (!odometer)
    return std::nullopt;
  const Odometer::Wheel *inner = odometer->wheels.begin(), *outer = inner;
  int64_t weight = 1;
  for (; outer->extent; weight *= outer++->extent)
    if (const Odometer::Wheel &next = outer[1];
        outer->scale != 1 || outer->rest != 0 ||
        outer->extent != shape[outer->dim] || next.dim + 1 != outer->dim ||
        next.scale != 1)
      break;
  if (outer == inner)
    return std::nullopt;
  for (const Odometer::Wheel *wheel = outer; wheel != inner; --wheel)
    indices[wheel->dim] = getAffineConstantExpr(0, inner->rest.getContext());
  AffineExpr count = outer->extent ? outer->position % (weight * outer->extent)
                                   : outer->position;
  indices[inner->dim] = normalize(count + outer->rest * weight);
  return std::pair(outer->dim, inner->dim);
}

} // namespace ncd
