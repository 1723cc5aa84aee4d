//===- Layout.cpp - Orders a kernel's blocks and places its registers -----===//

#include "PTX/Program.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

namespace ncd::sim {

static std::vector<uint32_t> getSuccessors(const Kernel &k, uint32_t pc) {
  const Instruction &i = k.code[pc];
  std::vector<uint32_t> next;
  if (i.flags & Instruction::Branch)
    next.push_back(i.is.imm);
  if (!(i.flags & (Instruction::Branch | Instruction::Exit)) ||
      (i.flags & Instruction::Guarded))
    next.push_back(pc + 1);
  std::sort(next.begin(), next.end());
  return next;
}

/// Ranks in reverse post-order, so that both sides of a branch run before their
/// join wherever the compiler put them. Visiting the later successor first
/// ranks a loop's exit after its body.
static void rankInstructions(Kernel &k) {
  struct Visit {
    uint32_t pc;
    std::vector<uint32_t> left;
  };
  std::vector<bool> seen(k.code.size());
  std::vector<Visit> stack{{0, getSuccessors(k, 0)}};
  seen[0] = true;
  uint32_t rank = k.code.size();
  while (!stack.empty()) {
    Visit &top = stack.back();
    if (top.left.empty()) {
      k.code[top.pc].rank = --rank;
      stack.pop_back();
      continue;
    }
    uint32_t next = top.left.back();
    top.left.pop_back();
    if (!seen[next]) {
      seen[next] = true;
      stack.push_back({next, getSuccessors(k, next)});
    }
  }
}

static void markLeaders(Kernel &k) {
  for (size_t pc = 0; pc + 1 < k.code.size(); ++pc) {
    if (!(k.code[pc].flags & Instruction::Branch))
      continue;
    k.code[k.code[pc].is.imm].flags |= Instruction::Leader;
    k.code[pc + 1].flags |= Instruction::Leader;
  }
}

namespace {

/// Compilers write thousands of virtual registers, most of which live within
/// one basic block. Those share slots, which keeps a warp's registers in the
/// host's cache and makes a block cheap to start.
class SlotAssigner {
public:
  SlotAssigner(Kernel &k, std::vector<Value> &values)
      : k(k), values(values), lives(values.size()) {}
  void run();

private:
  struct Life {
    bool used = false, lasting = false, watched = false, placed = false;
    uint32_t block = 0, lastPc = 0;
  };

  std::span<const Slot> getOperands(const Instruction &i) const {
    return {i.operands, size_t(i.numDefs + i.numUses)};
  }
  /// Visits the inputs first; the second argument tells a complete definition.
  template <typename Fn>
  void forEachValue(const Instruction &i, Fn visit) const {
    bool guarded = i.flags & Instruction::Guarded;
    if (guarded)
      visit(i.guard, false);
    for (unsigned u = 0; u < i.numUses; ++u)
      visit(i.use(u), false);
    for (unsigned d = 0; d < i.numDefs; ++d)
      visit(i.def(d), !guarded);
  }
  void findLives();
  void findWatched();
  void place(uint32_t id);
  void placeTemporaries();

  Kernel &k;
  std::vector<Value> &values;
  std::vector<Life> lives;
};

} // namespace

void SlotAssigner::findLives() {
  uint32_t block = 0;
  for (uint32_t pc = 0; pc < k.code.size(); ++pc) {
    block += (k.code[pc].flags & Instruction::Leader) != 0;
    forEachValue(k.code[pc], [&](uint32_t id, bool defines) {
      Life &l = lives[id];
      l.lasting |= l.used ? l.block != block : !defines;
      l.used = true;
      l.block = block;
      l.lastPc = pc;
    });
  }
}

/// A wgmma holds its accumulators and its fragment of A. ptxas coalesces moves,
/// so whatever is moved to or from those registers is the same register.
void SlotAssigner::findWatched() {
  std::vector<uint32_t> parent(values.size());
  std::iota(parent.begin(), parent.end(), 0);
  auto find = [&](uint32_t id) {
    while (parent[id] != id)
      id = parent[id] = parent[parent[id]];
    return id;
  };
  auto isWord = [&](uint32_t id) {
    return values[id].is == Value::Register && values[id].bits == 32;
  };
  for (const Instruction &i : k.code)
    if ((i.flags & Instruction::Copy) && isWord(i.def(0)) && isWord(i.use(0)))
      parent[find(i.def(0))] = find(i.use(0));
  for (const Instruction &i : k.code)
    if (i.flags & Instruction::Wgmma)
      for (uint32_t id : getOperands(i))
        lives[find(id)].watched |= isWord(id);
  for (uint32_t id = 0; id < values.size(); ++id)
    lives[id].watched = lives[find(id)].watched;
  for (Instruction &i : k.code)
    for (uint32_t id : getOperands(i))
      if (lives[id].watched && !(i.flags & Instruction::Wgmma))
        i.flags |= Instruction::Watched;
}

void SlotAssigner::place(uint32_t id) {
  lives[id].placed = true;
  values[id].at = k.numSlots;
  k.numSlots += values[id].bits == 64 ? 2 : 1;
}

void SlotAssigner::placeTemporaries() {
  // Predicates keep all lanes in one word, so they share only with each other.
  std::vector<Slot> free[3];
  auto poolOf = [&](uint32_t id) -> std::vector<Slot> & {
    return free[values[id].bits == 1 ? 0 : values[id].bits == 64 ? 1 : 2];
  };
  for (uint32_t pc = 0; pc < k.code.size(); ++pc) {
    forEachValue(k.code[pc], [&](uint32_t id, bool) {
      if (lives[id].placed)
        return;
      if (poolOf(id).empty())
        return place(id);
      lives[id].placed = true;
      values[id].at = poolOf(id).back();
      poolOf(id).pop_back();
    });
    forEachValue(k.code[pc], [&](uint32_t id, bool) {
      Life &l = lives[id];
      if (l.lastPc == pc && !l.lasting && !l.watched &&
          std::exchange(l.used, false))
        poolOf(id).push_back(values[id].at);
    });
  }
}

void SlotAssigner::run() {
  findLives();
  findWatched();
  auto placeAll = [&](auto wanted) {
    for (uint32_t id = 0; id < values.size(); ++id)
      if (lives[id].used && !lives[id].placed && wanted(lives[id], values[id]))
        place(id);
    return k.numSlots;
  };
  k.watchedSlots = placeAll([](Life &l, Value &) { return l.watched; });
  k.lastingSlots = placeAll(
      [](Life &l, Value &v) { return l.lasting && v.is == Value::Register; });
  placeAll([](Life &, Value &v) { return v.is != Value::Register; });
  placeTemporaries();

  for (uint32_t id = 0; id < values.size(); ++id)
    if (lives[id].placed && values[id].is != Value::Register)
      k.presets.push_back(values[id]);
  for (Slot &operand : k.operandPool)
    operand = values[operand].at;
  for (Instruction &i : k.code)
    if (i.flags & Instruction::Guarded)
      i.guard = values[i.guard].at;
}

void layOut(Kernel &k, std::vector<Value> &values) {
  const Slot *next = k.operandPool.data();
  for (Instruction &i : k.code) {
    i.operands = next;
    next += i.numDefs + i.numUses;
  }
  markLeaders(k);
  rankInstructions(k);
  SlotAssigner(k, values).run();
}

} // namespace ncd::sim
