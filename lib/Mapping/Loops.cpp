//===- Loops.cpp - What overlaps in a loop --------------------------------===//

#include "Mapper.h"

#include "ncd/Mapping/Products.h"

using namespace mlir;

namespace ncd {

/// Whether an operand can be held for one more step: it does not change in the
/// loop, or its producer has other slots to fill.
bool Mapper::canHold(unsigned buffer, unsigned loop, int64_t slots) const {
  return buffer != None &&
         (!outline.isWithin(outline.buffers[buffer].loop, loop) ||
          (result.buffers[buffer].engine == Engine::Tma &&
           result.buffers[buffer].slots >= slots));
}

LoopChoice Mapper::planLoop(unsigned loop) const {
  SmallVector<const Product *> started;
  bool waits = false, nested = false;
  // A thread's registers for the products' results and left operands.
  int64_t fresh = 0, carried = 0, held = 0, lastSums = 0, lastHeld = 0;
  auto countRegisters = [&](int64_t elements, Type type) {
    return elements * type.getIntOrFloatBitWidth() / 32 /
           (WarpSize * launch.warps);
  };
  for (const Product &product : outline.products) {
    const Placement &placement = product.placement;
    if (!outline.isWithin(product.loop, loop))
      continue;
    bool direct = product.loop == loop && !product.conditional;
    bool starts = placement.isAsynchronous() &&
                  countBusyWarps(product, launch) == launch.warps;
    waits |= direct && !starts;
    nested |= !direct && starts;
    if (!direct || !starts)
      continue;
    started.push_back(&product);
    lastSums = countRegisters(product.m * product.n, placement.sums);
    lastHeld = placement.lhsInRegisters
                   ? countRegisters(product.m * product.k, placement.operands)
                   : 0;
    held += lastHeld;
    if (product.sum != Product::Continued)
      (product.sum == Product::Fresh ? fresh : carried) += lastSums;
  }

  // What ptxas was seen to need beside the tiles, for addresses and the like.
  constexpr int64_t BesideProducts = 28, BesideAttempt = 40;
  const LoopChoice &given = outline.loops[loop].given;
  LoopChoice choice;
  // In an attempt the scores outlive the weights that are made from them, and
  // an accumulator counts with the addresses that store it. Smaller blocks
  // share an SM, where more registers would leave room for fewer.
  int64_t scores = outline.loops[loop].lagging / (WarpSize * launch.warps);
  choice.speculates =
      given.speculates && outline.loops[loop].lagging > 0 && !waits &&
      launch.warps > WarpsPerGroup &&
      scores + held + carried * 9 / 8 + BesideAttempt <= result.registers;
  // A step that adds a part must finish its products to do so.
  bool adds = llvm::any_of(outline.buffers, [&](const Buffer &buffer) {
    return isSum(buffer) && outline.isWithin(buffer.loop, loop);
  });
  if (!given.overlaps || nested || adds || started.empty())
    return choice;

  // Products that only add to their own sums need never be waited for.
  choice.overlaps =
      fresh == 0 && llvm::all_of(started, [&](const Product *p) {
        return p->sum != Product::Repaired && !p->placement.isPromoted() &&
               canHold(p->lhsBuffer, loop) && canHold(p->rhsBuffer, loop);
      });
  // Otherwise the last may wait for the next step's first ones. Holding a tile
  // that those read too would stall a producer with only two slots.
  const Product &last = *started.pop_back_val();
  bool shared = llvm::any_of(started, [&](const Product *other) {
    return llvm::is_contained({other->lhsBuffer, other->rhsBuffer},
                              last.rhsBuffer);
  });
  int64_t spare = result.registers - BesideProducts - fresh - carried - held;
  if (started.empty() || last.sum < Product::Carried || lastHeld == 0 ||
      !canHold(last.rhsBuffer, loop, shared ? 3 : 2) || spare < 0)
    return choice;
  choice.overlaps = true;
  // An attempt makes the next operand while this one is in use. Its
  // exponentials in flight grow with the operand.
  choice.cramped =
      choice.speculates &&
      (given.cramped ||
       spare < lastHeld + std::max<int64_t>(16, lastHeld / 2) + lastSums / 16);
  return choice;
}

} // namespace ncd
