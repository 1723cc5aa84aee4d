//===- Compare.cpp - Comparison and selection -----------------------------===//

#include "Instructions/Lanewise.h"
#include "Instructions/Numbers.h"

namespace ncd::sim {
namespace {

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

} // namespace

static uint8_t takeComparison(Decoder &d) {
  constexpr uint8_t ordered[] = {Equal,        Less | Greater, Less,
                                 Less | Equal, Greater,        Greater | Equal};
  if (auto index = d.takeOneOf({"eq", "ne", "lt", "le", "gt", "ge"}))
    return ordered[*index];
  if (auto index = d.takeOneOf({"equ", "neu", "ltu", "leu", "gtu", "geu"}))
    return ordered[*index] | Unordered;
  if (auto index = d.takeOneOf({"lo", "ls", "hi", "hs"}))
    return ordered[2 + *index];
  return d.requireOneOf({"num", "nan"}) ? Unordered : Less | Equal | Greater;
}

template <typename T>
static bool compare(const Mode &is, T a, T b) {
  return is.op & (a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered);
}

static void emitComparison(Decoder &d, Operands given) {
  Type ty = d.is.from;
  auto emitFloat = [&]<typename T>() {
    compute(
        d,
        [](const Mode &is, T a, T b) {
          return compare(is, flush(is, a), flush(is, b));
        },
        given);
  };
  if (ty == Type::F32)
    return emitFloat.operator()<float>();
  if (ty == Type::F64)
    return emitFloat.operator()<double>();
  if (isHalf(ty))
    return compute(
        d,
        [](const Mode &is, uint16_t a, uint16_t b) {
          auto widen = [&](uint16_t x) {
            if (getElement(is.from) == Type::BF16)
              return widenBF16(x);
            return is.ftz && !(x & 0x7c00) ? 0.0f : widenF16(x);
          };
          return compare(is, widen(a), widen(b));
        },
        given);
  forInteger(d, ty, [&]<typename T>() {
    compute(
        d, [](const Mode &is, T a, T b) { return compare(is, a, b); }, given);
  });
}

/// Combines each of `values` with the last operand, if `.and`, `.or` or `.xor`
/// asks for that, and puts them in `results`.
static void emitCombination(Decoder &d, std::span<const Operand> results,
                            std::span<const Operand> values) {
  std::optional<unsigned> how = d.takeOneOf({"and", "or", "xor"});
  Operand other = d.makeTemporary(1);
  emitMove(d, Type::Pred, other, how ? d.next() : Decoder::makeInteger(1));
  d.is.op = how.value_or(0);
  for (size_t n = 0; n < results.size(); ++n)
    shuffleBits(d,
                [](const Mode &is, bool a, bool b) {
                  return is.op == 0 ? a && b : is.op == 1 ? a || b : a != b;
                },
                {results[n], values[n], other});
}

/// Compares the next two operands into `results`. A second result is the upper
/// halves' comparison, or else the complement of the first.
static void emitPredicates(Decoder &d, std::span<const Operand> results) {
  d.is.op = takeComparison(d);
  d.is.ftz = d.take("ftz");
  d.is.from = d.takeType();
  const Operand &a = d.next(), &b = d.next();
  if (results.size() == 1 && !d.hasNext() && !isPair(d.is.from))
    return emitComparison(d, {results[0], a, b});
  Operand values[] = {d.makeTemporary(1), d.makeTemporary(1)};
  if (isPair(d.is.from)) {
    for (unsigned half = 0; half < 2; ++half) {
      std::vector<Operand> halves = takeHalves(d, {a, b}, half);
      emitComparison(d, {values[half], halves[0], halves[1]});
    }
  } else {
    emitComparison(d, {values[0], a, b});
    emitNot(d, values[1], values[0]);
  }
  emitCombination(d, results, values);
}

static void decodeSetp(Decoder &d) {
  const Operand &result = d.next();
  if (result.is == Operand::Pair)
    emitPredicates(d, result.items);
  else
    emitPredicates(d, {&result, 1});
}

static void emitSelect(Decoder &d, Type ty, Operands given) {
  forUnsigned(d, ty, [&]<typename T>() {
    shuffleBits(d, [](T a, T b, bool first) { return first ? a : b; }, given);
  });
}

static void decodeSet(Decoder &d) {
  Type ty = d.takeType();
  if (isPair(ty) || isPair(d.peekType()))
    d.unknown();
  const Operand &result = d.next();
  Operand holds = d.makeTemporary(1), ifFalse = Decoder::makeInteger(0);
  Operand ifTrue = Decoder::makeInteger(isFloat(ty) ? encodeFloat(1, ty) : -1);
  emitPredicates(d, {&holds, 1});
  emitSelect(d, ty, {result, ifTrue, ifFalse, holds});
}

static void decodeSelp(Decoder &d) {
  Type ty = d.takeType();
  auto nextBits = [&] {
    const Operand &next = d.next();
    bool isLiteral = next.is >= Operand::Integer && next.is <= Operand::Float64;
    return isLiteral ? Decoder::makeInteger(getLiteralBits(next, ty)) : next;
  };
  const Operand &result = d.next(), a = nextBits(), b = nextBits();
  emitSelect(d, ty, {result, a, b, d.next()});
}

Mnemonics getCompareMnemonics() {
  static constexpr Mnemonic table[] = {
      {"setp", decodeSetp}, {"set", decodeSet}, {"selp", decodeSelp}};
  return table;
}

} // namespace ncd::sim
