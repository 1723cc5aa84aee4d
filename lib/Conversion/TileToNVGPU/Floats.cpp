//===- Floats.cpp - Conversions between float types -----------------------===//
//
// fp8 is converted in software here, for targets that have no instruction for
// it, for elements that are not one of a pair, and from f64.
//
//===----------------------------------------------------------------------===//

#include "ThreadBuilder.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace ncd::tile;
using arith::CmpIPredicate;

static Value extendFp8ToF16(ThreadBuilder &b, Value byte, Type format) {
  Type half = b.getF16Type();
  Value bits =
      b.make<arith::ShLIOp>(b.cast<arith::ExtUIOp>(b.getI16Type(), byte), 8);
  if (isa<Float8E5M2Type>(format))
    return b.cast<arith::BitcastOp>(half, bits);
  // With its exponent one bit lower, e4m3 reads as an f16 256 times too small.
  Value moved = b.make<arith::AndIOp>(b.make<arith::ShRSIOp>(bits, 1), 0xBF80);
  Value isNan =
      b.compare(CmpIPredicate::eq, b.make<arith::AndIOp>(bits, 0x7F00), 0x7F00);
  moved = b.select(isNan, b.integer(b.getI16Type(), 0x7E00), moved);
  return b.make<arith::MulFOp>(b.cast<arith::BitcastOp>(half, moved),
                               b.constant(b.getF16FloatAttr(256)));
}

static Value truncateF32ToFp8(ThreadBuilder &b, Value value, Type format) {
  constexpr int64_t Fraction = 23, Bias = 127, Infinity = 0x7F800000;
  bool e5m2 = isa<Float8E5M2Type>(format);
  int64_t fraction = e5m2 ? 2 : 3, bias = e5m2 ? 15 : 7;
  int64_t dropped = Fraction - fraction;
  Value bits = b.cast<arith::BitcastOp>(b.getI32Type(), value);
  Value size = b.make<arith::AndIOp>(bits, 0x7FFFFFFF);

  Value odd = b.make<arith::AndIOp>(b.make<arith::ShRUIOp>(size, dropped), 1);
  Value rounded = b.make<arith::AddIOp>(b.add(size, odd),
                                        (int64_t(1) << (dropped - 1)) - 1 -
                                            ((Bias - bias) << Fraction));
  Value normal = b.make<arith::MinUIOp>(
      b.make<arith::ShRUIOp>(rounded, dropped), e5m2 ? 0x7C : 0x7F);

  // Adding a number whose last place is the smallest subnormal rounds to it.
  Value magic = b.i32((Bias + 1 - bias + dropped) << Fraction);
  Value sum =
      b.make<arith::AddFOp>(b.cast<arith::BitcastOp>(b.getF32Type(), size),
                            b.cast<arith::BitcastOp>(b.getF32Type(), magic));
  Value subnormal = b.make<arith::SubIOp>(
      b.cast<arith::BitcastOp>(b.getI32Type(), sum), magic);

  Value result = b.select(
      b.compare(CmpIPredicate::ult, size, (Bias + 1 - bias) << Fraction),
      subnormal, normal);
  result = b.select(b.compare(CmpIPredicate::ugt, size, Infinity), b.i32(0x7F),
                    result);
  Value sign = b.make<arith::AndIOp>(b.make<arith::ShRUIOp>(bits, 24), 0x80);
  return b.resize(b.make<arith::OrIOp>(result, sign), b.getI8Type());
}

/// An inexact result is the odd one of its two neighbours. It is then no tie of
/// a narrower type, so a second rounding gives what one would.
static Value truncateF64ToOdd(ThreadBuilder &b, Value value) {
  Value nearest = b.cast<arith::TruncFOp>(b.getF32Type(), value);
  Value size = math::AbsFOp::create(b, value);
  Value rounded =
      math::AbsFOp::create(b, b.cast<arith::ExtFOp>(value.getType(), nearest));
  auto isOneIf = [&](arith::CmpFPredicate predicate) {
    return b.cast<arith::ExtUIOp>(
        b.getI32Type(), arith::CmpFOp::create(b, predicate, rounded, size));
  };
  Value towardZero =
      b.make<arith::SubIOp>(b.cast<arith::BitcastOp>(b.getI32Type(), nearest),
                            isOneIf(arith::CmpFPredicate::OGT));
  return b.cast<arith::BitcastOp>(
      b.getF32Type(),
      b.make<arith::OrIOp>(towardZero, isOneIf(arith::CmpFPredicate::ONE)));
}

Value ncd::tile::convertFloat(ThreadBuilder &b, Value value, Type from,
                              Type to) {
  Type single = b.getF32Type();
  if (from == to)
    return value;
  if (getByteWidth(from) == 1)
    return convertFloat(b, extendFp8ToF16(b, value, from), b.getF16Type(), to);
  if (getByteWidth(to) == 1)
    return truncateF32ToFp8(b,
                            from.isF64() ? truncateF64ToOdd(b, value)
                                         : convertFloat(b, value, from, single),
                            to);
  if (getByteWidth(from) == getByteWidth(to))
    return convertFloat(b, convertFloat(b, value, from, single), single, to);
  return getByteWidth(from) < getByteWidth(to)
             ? b.cast<arith::ExtFOp>(to, value)
             : b.cast<arith::TruncFOp>(to, value);
}
