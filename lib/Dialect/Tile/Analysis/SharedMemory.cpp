//===- SharedMemory.cpp - When a kernel's buffers are in use ------------===//

#include "ncd/Dialect/Tile/Analysis/SharedMemory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace ncd::tile;

SmallVector<Operation *> ncd::tile::getBufferUsers(Value buffer) {
  SmallVector<Operation *> users;
  for (Operation *user : buffer.getUsers()) {
    if (auto slot = dyn_cast<SlotOp>(user))
      llvm::append_range(users, getBufferUsers(slot));
    else
      users.push_back(user);
  }
  return users;
}

void Timeline::number(Operation *op) {
  int64_t first = next++;
  if (auto finish = dyn_cast<FinishOp>(op); finish && finish.getLater() == 0)
    quiet.push_back(first);
  for (Region &region : op->getRegions())
    for (Operation &child : region.getOps())
      number(&child);
  spans[op] = {first, next - 1};
}

ncd::Allocation Timeline::describe(AllocOp alloc) const {
  Span life;
  for (Operation *user : getBufferUsers(alloc)) {
    life.include(getSpan(user));
    // Nothing tells the other warps when a producer has read what they wrote.
    if (auto roles = user->getParentOfType<RolesOp>();
        roles && isa<ReadOp>(user) &&
        roles.getProducer().isAncestor(user->getParentRegion()))
      life.include(getSpan(roles));
    const auto *finished = llvm::lower_bound(quiet, getSpan(user).last);
    if (isa<StartOp>(user) && finished != quiet.end())
      life.include({*finished, *finished});
    for (Operation *op = user; op != alloc->getParentOp();
         op = op->getParentOp())
      if (isa<scf::ForOp>(op))
        life.include(getSpan(op));
  }
  BufferType type = alloc.getType();
  return {type.getSlots() * type.getSlotBytes(), type.getAlignment(), life};
}
