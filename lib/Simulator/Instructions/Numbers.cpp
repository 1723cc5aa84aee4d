//===- Numbers.cpp - Narrow floating-point formats ------------------------===//

#include "Instructions/Numbers.h"

namespace ncd::sim {
namespace {

struct Format {
  int exponentBits, fractionBits;
  /// e4m3 spends all but one code of its top exponent on numbers.
  bool hasInfinity = true;
  /// Unused low bits.
  int padding = 0;

  int getBias() const { return (1 << (exponentBits - 1)) - 1; }
  uint64_t getNaN() const { return lowBits(exponentBits + fractionBits); }
  uint64_t getLargest() const {
    return (hasInfinity ? lowBits(exponentBits) << fractionBits : getNaN()) - 1;
  }
};

} // namespace

static Format getFormat(Type ty) {
  switch (ty) {
  case Type::F16:
    return {5, 10};
  case Type::BF16:
    return {8, 7};
  case Type::TF32:
    return {8, 10, true, 13};
  case Type::E4M3:
    return {4, 3, false};
  case Type::E5M2:
    return {5, 2};
  default:
    return {8, 23};
  }
}

static double powerOfTwo(int exponent) {
  return std::bit_cast<double>(uint64_t(exponent + 1023) << 52);
}

double decodeFloat(uint64_t bits, Type ty) {
  if (ty == Type::F64)
    return std::bit_cast<double>(bits);
  Format f = getFormat(ty);
  bits >>= f.padding;
  uint64_t code = bits & f.getNaN(), fraction = bits & lowBits(f.fractionBits);
  int exponent = int(code >> f.fractionBits);
  double magnitude =
      double(fraction + (exponent ? uint64_t(1) << f.fractionBits : 0)) *
      powerOfTwo(std::max(exponent, 1) - f.getBias() - f.fractionBits);
  if (code > f.getLargest())
    magnitude = fraction ? NAN : INFINITY;
  return bits & (f.getNaN() + 1) ? -magnitude : magnitude;
}

static bool roundsUp(Rounding round, bool negative, uint64_t whole,
                     double rest) {
  if (round == Rounding::Nearest)
    return rest > 0.5 || (rest == 0.5 && whole % 2);
  if (round == Rounding::Away)
    return rest >= 0.5;
  return rest > 0 && round == (negative ? Rounding::Down : Rounding::Up);
}

uint64_t encodeFloat(double value, Type ty, Rounding round, bool finite) {
  if (ty == Type::F64)
    return std::bit_cast<uint64_t>(value);
  Format f = getFormat(ty);
  if (std::isnan(value))
    return f.getNaN() << f.padding;
  bool negative = std::signbit(value);
  double magnitude = std::min(std::fabs(value), 0x1p200);
  int exponent = std::max(int(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023,
                          1 - f.getBias());
  double scaled = magnitude * powerOfTwo(f.fractionBits - exponent);
  auto whole = uint64_t(scaled);
  // The leading bit of `whole`, and any carry out of it, add to the exponent.
  uint64_t code = (uint64_t(exponent + f.getBias() - 1) << f.fractionBits) +
                  whole +
                  roundsUp(round, negative, whole, scaled - double(whole));
  if (code > f.getLargest())
    code = f.getLargest() + (!finite && (std::isinf(value) ||
                                         roundsUp(round, negative, 0, 0.75)));
  return (code | (negative ? f.getNaN() + 1 : 0)) << f.padding;
}

} // namespace ncd::sim
