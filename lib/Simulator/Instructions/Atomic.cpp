//===- Atomic.cpp - atom and red ------------------------------------------===//

#include "Instructions/Addressing.h"
#include "Instructions/Numbers.h"

namespace ncd::sim {
namespace {
enum Update {
  Add,
  Min,
  Max,
  And,
  Or,
  Xor,
  Exchange,
  Increment,
  Decrement,
  Swap
};
} // namespace

static uint64_t addFloats(Type ty, bool inGlobal, uint64_t a, uint64_t b) {
  if (isPair(ty))
    return addFloats(getElement(ty), inGlobal, a & 0xffff, b & 0xffff) |
           addFloats(getElement(ty), inGlobal, a >> 16, b >> 16) << 16;
  if (ty != Type::F32)
    return encodeFloat(decodeFloat(a, ty) + decodeFloat(b, ty), ty);
  // Global memory's adder flushes subnormal numbers.
  Mode is{.ftz = inGlobal};
  auto get = [&](uint64_t x) {
    return flush(is, std::bit_cast<float>(uint32_t(x)));
  };
  return std::bit_cast<uint32_t>(finish(is, get(a) + get(b)));
}

static uint64_t update(const Mode &is, bool inGlobal, uint64_t old, uint64_t b,
                       uint64_t c) {
  unsigned bits = getBits(is.ty);
  bool oldIsLess =
      isSigned(is.ty) ? signExtend(old, bits) < signExtend(b, bits) : old < b;
  switch (Update(is.op)) {
  case Add:
    return isFloat(is.ty) ? addFloats(is.ty, inGlobal, old, b) : old + b;
  case Min:
    return oldIsLess ? old : b;
  case Max:
    return oldIsLess ? b : old;
  case And:
    return old & b;
  case Or:
    return old | b;
  case Xor:
    return old ^ b;
  case Exchange:
    return b;
  case Increment:
    return old >= b ? 0 : old + 1;
  case Decrement:
    return old == 0 || old > b ? b : old - 1;
  case Swap:
    return old == b ? c : old;
  }
  return old;
}

/// The bytes of one lane's location, once checked.
static uint8_t *locate(Warp &w, const Instruction &i, unsigned lane, Address at,
                       bool inGlobal) {
  unsigned bytes = getBytes(i.is.ty);
  uint8_t *data = nullptr;
  bool bad = false;
  if (inGlobal) {
    w.home.global.communicates = true;
    Buffer &home = locateGlobal(w, lane, at, bytes, bytes);
    uint64_t ignored = 0;
    bad = w.home.global.read(w.getAccess(), lane, home, at, bytes, &ignored);
    home.claim(at, bytes, w.home.global.me);
    data = home.getData(at);
  } else {
    auto [Owner, Offset] = locateShared(w, lane, at, i.is.in, bytes, bytes);
    Access by = w.beginAccess(Mask(1) << lane);
    by.atomic = true;
    noteVisit(w, *Owner);
    bad = Owner->shared.read(by, lane, Offset, bytes);
    data = Owner->shared.getData(Offset);
  }
  if (bad)
    w.fail(FaultKind::Uninitialized,
           "an atomic updates memory that was never written", lane);
  return data;
}

template <typename T>
static void runAtomic(Warp &w, const Instruction &i, Mask active) {
  Addresses at = getAddresses(w, i, 0, active);
  T old[warpSize] = {};
  Mask inGlobal = 0;
  for (unsigned l : SetBits(active)) {
    bool global =
        i.is.in == Space::Global ||
        (i.is.in == Space::Generic && getSpaceOf(at[l]) == Space::Global);
    inGlobal |= Mask(global) << l;
    uint8_t *data = locate(w, i, l, at[l], global);
    std::memcpy(&old[l], data, sizeof(T));
    T updated =
        update(i.is, global, old[l], w.getClean<T>(i.use(1), l, "the operand"),
               w.getClean<T>(i.use(i.numUses - 1), l, "the operand"));
    std::memcpy(data, &updated, sizeof(T));
  }
  Counters &c = w.home.counted;
  countGlobal(at, inGlobal, sizeof(T), nullptr, c.globalReadBytes,
              c.globalReadSectors);
  countGlobal(at, inGlobal, sizeof(T), nullptr, c.globalWriteBytes,
              c.globalWriteSectors);
  countShared(at, active & ~inGlobal, sizeof(T), c.sharedWriteBytes,
              c.bankConflicts);
  if (!i.numDefs)
    return;
  w.put(i.def(0), old, active);
  for (unsigned half = 0; half < (sizeof(T) == 8 ? 2 : 1); ++half)
    w.setPoison(i.def(0) + half, active);
}

static void decodeAtomic(Decoder &d) {
  Mode &is = d.is;
  d.takeOneOf({"relaxed", "acquire", "release", "acq_rel"});
  d.takeOneOf({"cta", "cluster", "gpu", "sys"});
  d.take("noftz");
  bool hasPolicy = takeCacheHints(d);
  is.in = d.takeSpace();
  is.op = d.requireOneOf(
      {"add", "min", "max", "and", "or", "xor", "exch", "inc", "dec", "cas"});
  is.ty = d.takeType();
  if (getBits(is.ty) < 16 || (isFloat(is.ty) && is.op != Add) || isFP8(is.ty) ||
      is.in == Space::Local || is.in == Space::Param)
    d.unknown();
  if (d.isNamed("atom"))
    d.def(d.next(), is.ty);
  if (std::optional<Space> home = d.address(d.next());
      home && is.in == Space::Generic)
    is.in = *home;
  for (unsigned n = 0; n < (is.op == Swap ? 2 : 1); ++n)
    d.use(d.next(), is.ty);
  if (hasPolicy)
    d.next();
  d.builder.getKernel().usesGlobalAtomics |=
      is.in == Space::Global || is.in == Space::Generic;
  d.emit(getBits(is.ty) == 64   ? runAtomic<uint64_t>
         : getBits(is.ty) == 32 ? runAtomic<uint32_t>
                                : runAtomic<uint16_t>);
}

Mnemonics getAtomicMnemonics() {
  static constexpr Mnemonic table[] = {{"atom", decodeAtomic},
                                       {"red", decodeAtomic}};
  return table;
}

} // namespace ncd::sim
