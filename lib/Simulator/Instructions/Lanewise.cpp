//===- Lanewise.cpp - Instructions that are a function of a lane ----------===//

#include "Instructions/Lanewise.h"

namespace ncd::sim::detail {

constexpr unsigned maxInputs = 4;

static unsigned countBytes(Type ty) { return std::max(1u, getBytes(ty)); }

static Mask getPoison(const Warp &w, Slot s, Type ty) {
  Mask bad = 0;
  for (unsigned byte = 0; byte < countBytes(ty); ++byte)
    bad |= w.poisons[s + byte / 4].byte[byte % 4];
  return bad;
}

/// The bits of the result that change as the uninitialised bytes of each input
/// go from all zeros to all ones. For bitwise operations that is exact.
static uint64_t probeLane(const Warp &w, const Instruction &i, unsigned lane,
                          ScalarFn probe, std::span<const Type> inputs) {
  uint64_t known[maxInputs], unknown[maxInputs] = {};
  unsigned spoiled = 0;
  for (unsigned n = 0; n < inputs.size(); ++n) {
    Slot s = i.use(n);
    for (unsigned byte = 0; byte < countBytes(inputs[n]); ++byte)
      if (hasLane(w.poisons[s + byte / 4].byte[byte % 4], lane))
        unknown[n] |= uint64_t(0xff) << 8 * byte;
    known[n] = inputs[n] == Type::Pred    ? w.get<bool>(s, lane)
               : getBits(inputs[n]) == 64 ? w.get<uint64_t>(s, lane)
                                          : w.get<uint32_t>(s, lane);
    known[n] &= ~unknown[n];
    spoiled |= unsigned(unknown[n] != 0) << n;
  }
  uint64_t reference = probe(i.is, known), changed = 0;
  for (unsigned ones = spoiled; ones; ones = (ones - 1) & spoiled) {
    uint64_t trial[maxInputs];
    for (unsigned n = 0; n < inputs.size(); ++n)
      trial[n] = known[n] | (ones >> n & 1 ? unknown[n] : 0);
    changed |= probe(i.is, trial) ^ reference;
  }
  return changed;
}

void spreadPoison(Warp &w, const Instruction &i, Mask active, ScalarFn probe,
                  std::span<const Type> signature) {
  std::span<const Type> inputs = signature.subspan(1);
  Mask spoiled = 0;
  uint32_t origin = Warp::neverSet;
  for (unsigned n = 0; n < inputs.size(); ++n) {
    Mask bad = getPoison(w, i.use(n), inputs[n]) & active;
    spoiled |= bad;
    if (bad)
      origin = std::min(origin, w.origins[i.use(n)]);
  }

  Mask bytes[8];
  std::fill_n(bytes, 8, probe ? 0 : spoiled);
  for (unsigned lane : SetBits(probe ? spoiled : 0)) {
    uint64_t changed = probeLane(w, i, lane, probe, inputs);
    if (signature[0] == Type::Pred)
      changed = -changed;
    for (unsigned byte = 0; byte < 8; ++byte)
      bytes[byte] |= Mask(uint8_t(changed >> 8 * byte) != 0) << lane;
  }
  for (unsigned byte = 0; byte < std::max(4u, getBytes(signature[0])); ++byte) {
    Mask &bad = w.poisons[i.def(0) + byte / 4].byte[byte % 4];
    bad = (bad & ~active) | bytes[byte];
    w.origins[i.def(0) + byte / 4] = origin;
  }
}

void emitLanewise(Decoder &d, Handler run, std::span<const Type> signature,
                  Operands given) {
  for (size_t n = 0; n < signature.size(); ++n) {
    const Operand &next = given.size() ? given.begin()[n].get() : d.next();
    if (n == 0)
      d.def(next, signature[n]);
    else
      d.use(next, signature[n]);
  }
  d.emit(run);
}

} // namespace ncd::sim::detail
