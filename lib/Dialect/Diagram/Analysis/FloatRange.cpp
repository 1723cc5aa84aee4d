//===- FloatRange.cpp - What is known of a float --------------------------===//

#include "ncd/Dialect/Diagram/Analysis/FloatRange.h"

#include "OpNames.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>

using namespace mlir;

namespace ncd::diagram {

FloatRange FloatRange::of(double number) {
  if (std::isfinite(number))
    return between(number, number);
  return {.mayBeNegativeInfinity = number < 0,
          .mayBePositiveInfinity = number > 0,
          .mayBeNaN = std::isnan(number)};
}

FloatRange FloatRange::of(TypedAttr constant) {
  if (auto real = dyn_cast<FloatAttr>(constant))
    return of(real.getValueAsDouble());
  // An integer has no sign until an op gives it one.
  return cast<IntegerAttr>(constant).getValue().isZero()
             ? of(0.0)
             : any(constant.getType());
}

FloatRange FloatRange::between(double lower, double upper) {
  FloatRange range{.lower = std::clamp(lower, -DBL_MAX, DBL_MAX),
                   .upper = std::clamp(upper, -DBL_MAX, DBL_MAX),
                   .mayBeNegativeInfinity = lower == -INFINITY,
                   .mayBePositiveInfinity = upper == INFINITY};
  if (lower != 0 || upper != 0)
    range.least = std::max({range.lower, -range.upper, DBL_TRUE_MIN});
  return range;
}

FloatRange FloatRange::any(Type type) {
  if (auto real = dyn_cast<FloatType>(type)) {
    FloatRange all = between(-INFINITY, INFINITY).join(of(NAN)).roundTo(type);
    all.mayBeNegativeInfinity = all.mayBePositiveInfinity =
        APFloat::semanticsHasInf(real.getFloatSemantics());
    return all;
  }
  double most = std::exp2(type.isInteger() ? type.getIntOrFloatBitWidth() : 64);
  return {.lower = 1 - most, .upper = most - 1, .least = 1};
}

bool FloatRange::is(TypedAttr constant) const {
  FloatRange wanted = of(constant);
  return !mayBeNaN && wanted.lower >= wanted.upper && *this == wanted;
}

FloatRange FloatRange::join(const FloatRange &other) const {
  return {std::min(lower, other.lower),
          std::max(upper, other.upper),
          std::min(least, other.least),
          mayBeNegativeInfinity || other.mayBeNegativeInfinity,
          mayBePositiveInfinity || other.mayBePositiveInfinity,
          mayBeNaN || other.mayBeNaN};
}

FloatRange FloatRange::clip(double low, double high) const {
  FloatRange range;
  if (std::max(lower, low) <= std::min(upper, high))
    range = between(std::max(lower, low), std::min(upper, high));
  range.least = std::max(range.least, least);
  range.mayBeNegativeInfinity = mayBeNegativeInfinity && low == -INFINITY;
  range.mayBePositiveInfinity = mayBePositiveInfinity && high == INFINITY;
  range.mayBeNaN = mayBeNaN;
  return range;
}

/// Rounding is monotonic, so it maps bounds to bounds.
FloatRange FloatRange::roundTo(Type type) const {
  auto real = dyn_cast<FloatType>(type);
  if (!real)
    return *this;
  const llvm::fltSemantics &semantics = real.getFloatSemantics();
  double largest = APFloat::getLargest(semantics).convertToDouble();
  auto round = [&](double number) {
    APFloat value(number);
    bool inexact = false;
    value.convert(semantics, APFloat::rmNearestTiesToEven, &inexact);
    return std::clamp(value.isFinite() ? value.convertToDouble() : number,
                      -largest, largest);
  };
  FloatRange range = *this;
  if (lower <= upper) {
    range.mayBeNegativeInfinity |= lower < -largest;
    range.mayBePositiveInfinity |= upper > largest;
    range.lower = round(lower);
    range.upper = round(upper);
  }
  if (std::isfinite(least)) {
    range.least = std::max(round(least),
                           APFloat::getSmallest(semantics).convertToDouble());
    if (round(least) == 0)
      range = range.join(of(0.0));
  }
  range.mayBeNaN |=
      range.mayBeInfinite() && !APFloat::semanticsHasInf(semantics);
  return range;
}

/// The parts of a range that each have one sign, and are finite or infinite.
/// NaN is a part too.
static SmallVector<std::array<double, 2>, 6> getParts(const FloatRange &range) {
  SmallVector<std::array<double, 2>, 6> parts;
  if (range.lower < 0)
    parts.push_back({range.lower, std::min(range.upper, -range.least)});
  if (range.upper > 0)
    parts.push_back({std::max(range.lower, range.least), range.upper});
  for (auto [possible, number] :
       {std::pair<bool, double>{range.mayBeZero(), -0.0},
        {range.mayBeZero(), 0.0},
        {range.mayBeNegativeInfinity, -INFINITY},
        {range.mayBePositiveInfinity, INFINITY},
        {range.mayBeNaN, NAN}})
    if (possible)
      parts.push_back({number, number});
  return parts;
}

/// Applies a function that is monotonic in each operand on each part.
static FloatRange apply(const FloatRange &a, const FloatRange &b,
                        function_ref<double(double, double)> function) {
  FloatRange result;
  auto others = getParts(b);
  for (auto [x0, x1] : getParts(a))
    for (auto [y0, y1] : others) {
      auto corners = {function(x0, y0), function(x0, y1), function(x1, y0),
                      function(x1, y1)};
      auto [low, high] = std::minmax(corners);
      result = result.join(low < high ? FloatRange::between(low, high)
                                      : FloatRange::of(low));
    }
  return result;
}

static FloatRange apply(const FloatRange &a, double (*function)(double)) {
  return apply(a, FloatRange::of(1.0),
               [&](double x, double) { return function(x); });
}

static FloatRange computeUnrounded(OperationName op, Type type,
                                   ArrayRef<FloatRange> in) {
  if (isOneOf<arith::SelectOp>(op))
    return in[1].join(in[2]);
  if (isOneOf<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp, arith::ExtSIOp>(
          op))
    return in[0];
  if (isOneOf<arith::UIToFPOp>(op))
    return in[0].clip(0, INFINITY);
  if (isOneOf<arith::ExtUIOp>(op) && in[0] == FloatRange::of(0.0))
    return in[0];
  if (isOneOf<arith::AddFOp>(op))
    return apply(in[0], in[1], std::plus<>());
  if (isOneOf<arith::SubFOp>(op))
    return apply(in[0], in[1], std::minus<>());
  if (isOneOf<arith::MulFOp>(op))
    return apply(in[0], in[1], std::multiplies<>());
  if (isOneOf<arith::DivFOp>(op))
    return apply(in[0], in[1], std::divides<>());
  if (isOneOf<math::FmaOp>(op))
    return apply(apply(in[0], in[1], std::multiplies<>()), in[2],
                 std::plus<>());
  if (isOneOf<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
              arith::MinNumFOp>(op))
    return apply(in[0], in[1], [&](double x, double y) {
      if (isOneOf<arith::MaximumFOp, arith::MinimumFOp>(op) &&
          std::isunordered(x, y))
        return x + y;
      return isOneOf<arith::MaximumFOp, arith::MaxNumFOp>(op) ? std::fmax(x, y)
                                                              : std::fmin(x, y);
    });
  if (isOneOf<arith::NegFOp>(op))
    return apply(in[0], [](double x) { return -x; });
  if (isOneOf<math::RsqrtOp>(op))
    return apply(in[0], [](double x) { return 1 / std::sqrt(x); });
  if (isOneOf<math::SinOp, math::CosOp>(op))
    return FloatRange::between(-1, 1).join(FloatRange::of(NAN));
  using Function = std::pair<bool, double (*)(double)>;
  for (auto [matches, function] :
       {Function{isOneOf<math::AbsFOp>(op), std::fabs},
        Function{isOneOf<math::ExpOp>(op), std::exp},
        Function{isOneOf<math::Exp2Op>(op), std::exp2},
        Function{isOneOf<math::LogOp>(op), std::log},
        Function{isOneOf<math::SqrtOp>(op), std::sqrt},
        Function{isOneOf<math::TanhOp>(op), std::tanh},
        Function{isOneOf<math::ErfOp>(op), std::erf}})
    if (matches)
      return apply(in[0], function);
  return FloatRange::any(type);
}

FloatRange computeRange(OperationName op, Type type,
                        ArrayRef<FloatRange> operands) {
  return computeUnrounded(op, type, operands).roundTo(type);
}

FloatRange computeRange(llvm::iterator_range<Block::iterator> ops, Value result,
                        DenseMap<Value, FloatRange> known) {
  auto get = [&](Value value) {
    auto found = known.find(value);
    return found != known.end() ? found->second
                                : FloatRange::any(value.getType());
  };
  for (Operation &op : ops) {
    if (op.getNumResults() != 1)
      continue;
    auto constant = dyn_cast<arith::ConstantOp>(op);
    FloatRange range =
        constant ? FloatRange::of(constant.getValue())
                 : computeRange(op.getName(), op.getResult(0).getType(),
                                llvm::map_to_vector(op.getOperands(), get));
    known[op.getResult(0)] = range;
  }
  return get(result);
}

} // namespace ncd::diagram
