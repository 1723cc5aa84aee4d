//===- WarpWide.cpp - Shuffles, votes and elections -----------------------===//
//
// These exchange registers. Unlike bar.warp.sync, they do not order memory.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Instructions.h"
#include "Machine/Warp.h"

namespace ncd::sim {

/// Defines `d` or `d|p`.
static void defWithPredicate(Decoder &d) {
  const Operand &result = d.next();
  bool both = result.is == Operand::Pair;
  d.def(both ? result.items[0] : result, Type::B32);
  if (both)
    d.def(result.items[1], Type::Pred);
}

namespace {
enum Shuffle { Up, Down, Butterfly, Index };
} // namespace

template <Shuffle How>
static void runShuffle(Warp &w, const Instruction &i, Mask active) {
  Slot from = i.use(0);
  w.requireClean<uint32_t>(i.use(1), active, "the lane to shuffle from");
  w.requireClean<uint32_t>(i.use(2), active, "the shuffle's width");
  uint32_t sources[warpSize], values[warpSize];
  bool inRange[warpSize];
  for (int l = 0; l < int(warpSize); ++l) {
    int given = w.get<int32_t>(i.use(1), l) & 31,
        limits = w.get<int32_t>(i.use(2), l);
    int segment = limits >> 8 & 31;
    int edge = (l & segment) | (limits & 31 & ~segment);
    int source = How == Up          ? l - given
                 : How == Down      ? l + given
                 : How == Butterfly ? l ^ given
                                    : (l & segment) | (given & ~segment);
    inRange[l] = How == Up ? source >= edge : source <= edge;
    sources[l] = inRange[l] ? source : l;
  }
  for (unsigned l = 0; l < warpSize; ++l)
    values[l] = w.get<uint32_t>(from, sources[l]);

  // What a lane that takes no part holds is undefined.
  Poison before = w.poisons[from];
  uint32_t origin = before.any() ? w.origins[from] : w.getPC();
  w.setPoison(i.def(0), active);
  if (before.any() | ~active) {
    for (unsigned l : SetBits(active))
      for (unsigned byte = 0; byte < 4; ++byte)
        w.poisons[i.def(0)].byte[byte] |=
            Mask(hasLane(before.byte[byte] | ~active, sources[l])) << l;
    w.origins[i.def(0)] = origin;
  }
  w.put(i.def(0), values, active);
  if (i.numDefs == 2) {
    w.put(i.def(1), inRange, active);
    w.setPoison(i.def(1), active);
  }
}

static void decodeShfl(Decoder &d) {
  constexpr Handler handlers[] = {runShuffle<Up>, runShuffle<Down>,
                                  runShuffle<Butterfly>, runShuffle<Index>};
  d.require("sync");
  d.require("b32");
  defWithPredicate(d);
  for (unsigned n = 0; n < 3; ++n)
    d.use(d.next(), Type::B32);
  d.members();
  d.emit(handlers[d.requireOneOf({"up", "down", "bfly", "idx"})]);
}

/// Gives each lane `combine(its members)`, which is poison if any member's
/// first input is.
template <typename In, typename Out, typename Fn>
static void combineMembers(Warp &w, const Instruction &i, Mask active,
                           Fn combine) {
  Out results[warpSize] = {};
  Mask spoiled = w.getPoison<In>(i.use(0)), bad = 0, last = 0;
  Out shared{};
  for (unsigned l : SetBits(active)) {
    Mask members = w.get<Mask>(i.use(1), l) & active;
    if (std::exchange(last, members) != members)
      shared = combine(members);
    results[l] = shared;
    bad |= Mask((members & spoiled) != 0) << l;
  }
  if (bad)
    w.origins[i.def(0)] = w.origins[i.use(0)];
  w.setPoison(i.def(0), active, bad);
  w.put(i.def(0), results, active);
}

static void runVote(Warp &w, const Instruction &i, Mask active) {
  Mask votes = w.registers[i.use(0)].word[0];
  if (i.is.ty != Type::Pred)
    return combineMembers<bool, Mask>(
        w, i, active, [=](Mask members) { return votes & members; });
  combineMembers<bool, bool>(w, i, active, [&](Mask members) {
    bool all = !(members & ~votes), any = members & votes;
    return i.is.op == 0 ? all : i.is.op == 1 ? any : all || !any;
  });
}

static void decodeVote(Decoder &d) {
  d.require("sync");
  d.is.op = d.requireOneOf({"all", "any", "uni", "ballot"});
  d.is.ty = d.is.op == 3 ? Type::B32 : Type::Pred;
  d.require(getName(d.is.ty));
  d.def(d.next(), d.is.ty);
  d.use(d.next(), Type::Pred);
  d.members();
  d.emit(runVote);
}

static void runRedux(Warp &w, const Instruction &i, Mask active) {
  combineMembers<uint32_t, uint32_t>(w, i, active, [&](Mask members) {
    auto get = [&](unsigned l) -> int64_t {
      if (isSigned(i.is.ty))
        return w.get<int32_t>(i.use(0), l);
      return w.get<uint32_t>(i.use(0), l);
    };
    int64_t total = get(firstLane(members));
    for (unsigned l : SetBits(members & (members - 1))) {
      int64_t x = get(l);
      const int64_t choices[] = {total + x,          std::min(total, x),
                                 std::max(total, x), total & x,
                                 total | x,          total ^ x};
      total = choices[i.is.op];
    }
    return uint32_t(total);
  });
}

static void decodeRedux(Decoder &d) {
  d.require("sync");
  d.is.op = d.requireOneOf({"add", "min", "max", "and", "or", "xor"});
  d.is.ty = d.requireOneOf({"s32", "u32", "b32"}) ? Type::U32 : Type::S32;
  d.def(d.next(), Type::B32);
  d.use(d.next(), Type::B32);
  d.members();
  d.emit(runRedux);
}

static void putUniform(Warp &w, Slot to, uint32_t value, Mask active) {
  uint32_t values[warpSize];
  std::fill_n(values, warpSize, value);
  w.put(to, values, active);
  w.setPoison(to, active);
}

static void runElect(Warp &w, const Instruction &i, Mask active) {
  unsigned leader = firstLane(
      w.getUniform<Mask>(i.use(0), active, "the member mask") & active);
  putUniform(w, i.def(0), leader, active);
  w.putPredicate(i.def(1), Mask(1) << leader, active);
  w.setPoison(i.def(1), active);
}

static void decodeElect(Decoder &d) {
  d.requireCapability(90);
  d.require("sync");
  if (d.peek().is != Operand::Pair)
    d.invalid("elect has two results, as in d|p");
  defWithPredicate(d);
  d.members();
  d.emit(runElect);
}

static void decodeActivemask(Decoder &d) {
  d.require("b32");
  d.def(d.next(), Type::B32);
  d.emit([](Warp &w, const Instruction &i, Mask active) {
    putUniform(w, i.def(0), active, active);
  });
}

Mnemonics getWarpMnemonics() {
  static constexpr Mnemonic table[] = {{"shfl", decodeShfl},
                                       {"vote", decodeVote},
                                       {"redux", decodeRedux},
                                       {"elect", decodeElect},
                                       {"activemask", decodeActivemask}};
  return table;
}

} // namespace ncd::sim
