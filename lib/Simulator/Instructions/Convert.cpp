//===- Convert.cpp - cvt --------------------------------------------------===//

#include "Instructions/Lanewise.h"
#include "Instructions/Numbers.h"

namespace ncd::sim {

/// Calls `body.operator()<Result, Source>()` with the registers' raw types.
template <typename Fn>
static void forRegisters(Decoder &d, Fn body) {
  auto withSource = [&]<typename R>() {
    switch (getBits(d.is.from)) {
    case 64:
      return body.template operator()<R, uint64_t>();
    case 32:
      return body.template operator()<R, uint32_t>();
    case 16:
      return body.template operator()<R, uint16_t>();
    default:
      return body.template operator()<R, uint8_t>();
    }
  };
  // A narrow result is extended to fill its register.
  unsigned width = std::max(d.getWidth(d.peek()), getBits(d.is.ty));
  if (width == 64)
    withSource.template operator()<uint64_t>();
  else if (width == 32)
    withSource.template operator()<uint32_t>();
  else
    withSource.template operator()<uint16_t>();
}

static uint64_t extend(uint64_t bits, Type ty) {
  return isSigned(ty) ? signExtend(bits, getBits(ty))
                      : bits & lowBits(getBits(ty));
}

static __int128_t getExact(uint64_t bits, Type ty) {
  bits = extend(bits, ty);
  return isSigned(ty) ? __int128_t(int64_t(bits)) : __int128_t(bits);
}

static uint64_t clampTo(__int128_t value, Type ty) {
  __int128_t max = lowBits(getBits(ty) - isSigned(ty));
  return uint64_t(
      std::clamp<__int128_t>(value, isSigned(ty) ? -max - 1 : 0, max));
}

static double roundToIntegral(double x, Rounding round) {
  return round == Rounding::Zero   ? std::trunc(x)
         : round == Rounding::Down ? std::floor(x)
         : round == Rounding::Up   ? std::ceil(x)
                                   : std::nearbyint(x);
}

/// Rounds to odd, so that a second rounding to a narrower type is right.
static double widenInteger(__int128_t value) {
  uint64_t magnitude = uint64_t(value < 0 ? -value : value);
  uint64_t lost = magnitude >> 53 ? lowBits(11) : 0;
  double kept = double((magnitude & ~lost) | (magnitude & lost ? lost + 1 : 0));
  return value < 0 ? -kept : kept;
}

/// Any scalar conversion, slowly. `is.op` asks for an integral value.
[[gnu::noinline]] static uint64_t convert(const Mode &is, uint64_t bits) {
  Type to = getElement(is.ty), from = getElement(is.from);
  if (isInteger(from) && isInteger(to))
    return clampTo(getExact(bits, from), to);
  double x = isInteger(from) ? widenInteger(getExact(bits, from))
                             : decodeFloat(bits, from);
  if (from == Type::F32)
    x = flush(is, float(x));
  if (is.op)
    x = roundToIntegral(x, is.round);
  if (isInteger(to) && x != x)
    return from == Type::F64 || getBits(to) == 64
               ? extend(uint64_t(1) << (getBits(to) - 1), to)
               : 0;
  if (isInteger(to))
    return clampTo(__int128_t(std::clamp(x, -0x1p65, 0x1p65)), to);
  x = is.saturate ? saturate(x) : is.relu && x < 0 ? 0 : x;
  uint64_t result = encodeFloat(x, to, is.round, is.finite);
  bool flushes = to == Type::F32 && is.ftz && !(result & 0x7f800000);
  return flushes ? result & 0x80000000 : result;
}

static void emitFromPair(Decoder &d) {
  if (d.is.ty == Type::F16x2 && isFP8(d.is.from))
    shuffleBits(d, [](const Mode &is, uint16_t both) {
      return uint32_t(convert(is, both & 0xff) | convert(is, both >> 8) << 16);
    });
  else if (d.is.from == Type::F16x2 && isPair(d.is.ty) && isFP8(d.is.ty))
    shuffleBits(d, [](const Mode &is, uint32_t both) {
      return uint16_t(convert(is, both & 0xffff) | convert(is, both >> 16)
                                                       << 8);
    });
  else
    d.unknown();
}

/// The first input goes to the upper half.
static void emitToPair(Decoder &d) {
  if (d.is.from != Type::F32)
    d.unknown();
  forUnsigned(d, d.is.ty, [&]<typename T>() {
    shuffleBits(d, [](const Mode &is, float high, float low) {
      return T(convert(is, std::bit_cast<uint32_t>(high)) << 4 * sizeof(T) |
               convert(is, std::bit_cast<uint32_t>(low)));
    });
  });
}

template <float Widen(uint16_t), uint16_t Narrow(float)>
static bool emitPlainHalf(Decoder &d, Type half) {
  const Mode &is = d.is;
  if (is.ty == Type::F32 && is.from == half)
    compute(d, [](uint16_t x) { return Widen(x); });
  else if (is.from == Type::F32 && is.ty == half)
    compute(d, [](float x) { return Narrow(x); });
  else if (is.from == Type::F32 && getElement(is.ty) == half)
    shuffleBits(d, [](float high, float low) {
      return uint32_t(Narrow(high)) << 16 | Narrow(low);
    });
  else
    return false;
  return true;
}

/// The conversions that stand in inner loops, and those that the host's own
/// rounding does best.
static bool emitDirect(Decoder &d) {
  const Mode &is = d.is;
  if (is.relu || is.finite)
    return false;
  if (is.ty == Type::F32 && is.from == Type::F32) {
    compute(d, [](const Mode &is, float x) {
      x = flush(is, x);
      return finish(is, is.op ? float(roundToIntegral(x, is.round)) : x);
    });
    return true;
  }
  if (isInteger(is.from) && getBits(is.from) >= 32 &&
      is.round != Rounding::Away &&
      (is.ty == Type::F32 || is.ty == Type::F64)) {
    if (is.round != Rounding::Nearest)
      d.inst.flags |= Instruction::Rounded;
    forInteger(d, is.from, [&]<typename T>() {
      if (is.ty == Type::F32)
        compute(d, [](const Mode &is, T x) { return finish(is, float(x)); });
      else
        compute(d, [](const Mode &is, T x) { return finish(is, double(x)); });
    });
    return true;
  }
  return !is.op && !is.saturate && !is.ftz && is.round == Rounding::Nearest &&
         (emitPlainHalf<widenF16, narrowToF16>(d, Type::F16) ||
          emitPlainHalf<widenBF16, narrowToBF16>(d, Type::BF16));
}

static void decodeCvt(Decoder &d) {
  Mode &is = d.is;
  is.ty = d.takeType();
  is.from = d.takeType();
  std::optional<unsigned> integral = d.takeOneOf({"rni", "rzi", "rmi", "rpi"});
  is.op = integral.has_value();
  is.round = Rounding(
      integral ? *integral
               : d.takeOneOf({"rn", "rz", "rm", "rp", "rna"}).value_or(0));
  is.ftz = d.take("ftz");
  is.saturate = d.take("sat");
  is.finite = d.take("satfinite");
  is.relu = d.take("relu");
  if (is.ty == Type::Pred || is.from == Type::Pred)
    d.unknown();
  if (isFP8(is.ty) || isFP8(is.from))
    d.requireCapability(89);

  if (emitDirect(d))
    return;
  if (isPair(is.from))
    return emitFromPair(d);
  if (isPair(is.ty))
    return emitToPair(d);
  bool onlyResizes = isInteger(is.ty) && isInteger(is.from) && !is.saturate;
  forRegisters(d, [&]<typename R, typename S>() {
    if (onlyResizes)
      shuffleBits(d, [](const Mode &is, S x) {
        return R(extend(extend(x, is.from), is.ty));
      });
    else
      compute(d, [](const Mode &is, S x) { return R(convert(is, x)); });
  });
}

Mnemonics getConvertMnemonics() {
  static constexpr Mnemonic table[] = {{"cvt", decodeCvt}};
  return table;
}

} // namespace ncd::sim
