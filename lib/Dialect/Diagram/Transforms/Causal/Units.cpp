//===- Units.cpp - Floats in units of a power of four ---------------------===//

#include "Units.h"

using namespace mlir;

namespace ncd::diagram {

Units::Units(ArrayBuilder &b, Type type)
    : b(b), type(type), bits(b.getIntegerType(type.getIntOrFloatBitWidth())),
      bias(type.isF64() ? 1023 : 127), fraction(type.isF64() ? 52 : 23) {}

Value Units::number(int64_t exponent) {
  return b.splat(b.getI32IntegerAttr(int32_t(exponent)), {});
}

Value Units::times(Value lhs, Value rhs) {
  return lhs && rhs ? b.combine(Combiner::Add, lhs, rhs) : lhs ? lhs : rhs;
}

Value Units::over(Value lhs, Value rhs) {
  return rhs ? b.apply<arith::SubIOp>({lhs ? lhs : number(0), rhs}) : lhs;
}

Value Units::find(Value array, ArrayRef<Axis> kept) {
  Value top = b.apply<math::AbsFOp>(b.convert(array, type));
  if (!axesWithout(axesOf(array), kept).empty())
    top = b.reduce(Combiner::MaxNum, top, axesAmong(axesOf(array), kept));
  Value field = b.map(top, [&](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
    return arith::ShRUIOp::create(
        b, arith::BitcastOp::create(b, bits, x[0]),
        arith::ConstantIntOp::create(b, bits, fraction + 1));
  });
  return over(b.combine(Combiner::Min, b.convert(field, b.getI32Type()),
                        number(bias - 1)),
              number(bias / 2));
}

Value Units::getRoot(Value unit) {
  Value field = b.combine(Combiner::Max, times(unit, number(bias)), number(0));
  field = b.convert(b.combine(Combiner::Min, field, number(2 * bias)), bits);
  return b.map(field, [&](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
    return arith::BitcastOp::create(
        b, type,
        arith::ShLIOp::create(b, x[0],
                              arith::ConstantIntOp::create(b, bits, fraction)));
  });
}

Value Units::take(Value array, ArrayRef<Axis> kept, Value &total) {
  Value unit = find(array, kept);
  total = times(total, unit);
  return b.combine(Combiner::Mul, b.convert(array, type),
                   getPower(over({}, unit)));
}

Value Units::apply(Value array, Value unit) {
  if (!unit)
    return array;
  Value root = getRoot(unit);
  return b.combine(Combiner::Mul, b.combine(Combiner::Mul, array, root), root);
}

} // namespace ncd::diagram
