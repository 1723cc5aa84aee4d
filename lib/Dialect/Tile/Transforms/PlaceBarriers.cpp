//===- PlaceBarriers.cpp - Separate conflicting accesses to memory --------===//
//
// Walks a kernel with the buffers read and written since the last barrier, and
// puts a barrier before any access that overlaps one of them. An asynchronous
// access checks when it starts, and counts from when it is waited for. In
// global memory, only a store over what other threads have loaded conflicts.
//
//===----------------------------------------------------------------------===//

#include "Utils.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ncd::tile {
#define GEN_PASS_DEF_PLACEBARRIERSPASS
#include "ncd/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace ncd::tile

using namespace mlir;
using namespace ncd::tile;

namespace {
using Buffers = llvm::SmallSetVector<Operation *, 8>;

struct Accesses {
  void merge(const Accesses &other) {
    reads.set_union(other.reads);
    writes.set_union(other.writes);
    inFlight.set_union(other.inFlight);
    loads.set_union(other.loads);
  }

  Buffers reads, writes;
  /// Operands of contractions that have started; no barrier ends their use.
  Buffers inFlight;
  /// The loads from global memory into registers. A copy to shared memory is
  /// complete before any thread reads its buffer.
  llvm::SmallSetVector<Operation *, 8> loads;
};
} // namespace

static Buffers getBuffers(Operation *op) {
  Buffers buffers;
  for (Value operand : op->getOperands())
    if (isa<BufferType>(operand.getType()))
      if (AllocOp alloc = getAllocation(operand))
        buffers.insert(alloc);
  return buffers;
}

/// Whether each warp keeps to its own rows of a buffer, or an outward ring
/// orders its uses.
static bool isUsedByWarps(Operation *alloc) {
  if (llvm::any_of(getBufferUsers(alloc->getResult(0)), isInAdder))
    return true;
  LayoutAttr layout;
  for (Operation *user : alloc->getUsers())
    if (auto copy = dyn_cast<CopyOutOp>(user))
      layout = copy.getLayoutAttr();
  return layout && llvm::all_of(alloc->getUsers(), [&](Operation *user) {
           if (auto write = dyn_cast<WriteOp>(user))
             return write.getSource().getType().getEncoding() == layout;
           return isa<DrainOp>(user) || user->getAttr("layout") == layout;
         });
}

static bool overlap(const Buffers &some, const Buffers &others) {
  auto getRange = [](Operation *op) {
    auto alloc = cast<AllocOp>(op);
    auto start = static_cast<int64_t>(alloc.getOffset().value_or(0));
    BufferType type = alloc.getType();
    return std::pair(start, start + type.getSlots() * type.getSlotBytes());
  };
  for (Operation *one : some)
    for (Operation *other : others) {
      auto [start, end] = getRange(one);
      auto [otherStart, otherEnd] = getRange(other);
      if (start < otherEnd && otherStart < end &&
          !(one == other && isUsedByWarps(one)))
        return true;
    }
  return false;
}

/// Whether each place is loaded by one thread, and that one stores to it.
static bool staysInThreads(Operation *earlier, Operation *later) {
  auto load = dyn_cast<LoadOp>(earlier);
  auto store = dyn_cast<StoreOp>(later);
  if (!load || !store || load.getType() != store.getSource().getType() ||
      load.getIndices() != store.getIndices() ||
      !llvm::equal(load.getSymbols(), store.getSymbols()))
    return false;
  Layout layout = getLayout(load.getType());
  return layout.count(Source::Lane) == WarpSize &&
         layout.count(Source::Warp) ==
             load->getParentOfType<KernelOp>().warps();
}

static Value getArray(Operation *op) {
  return *llvm::find_if(op->getOperands(), [](Value operand) {
    return isa<MemRefType>(operand.getType());
  });
}

static bool conflicts(Operation *op, const Accesses &pending) {
  if (isa<StoreOp, CopyOutOp, memref::StoreOp>(op) &&
      llvm::any_of(pending.loads, [&](Operation *load) {
        return getArray(load) == getArray(op) && !staysInThreads(load, op);
      }))
    return true;
  if (isa<WriteOp, CopyOp>(op))
    return overlap(getBuffers(op), pending.reads) ||
           overlap(getBuffers(op), pending.writes);
  return isa<ReadOp, ContractOp, StartOp, CopyOutOp>(op) &&
         overlap(getBuffers(op), pending.writes);
}

static bool isReadAsynchronously(Operation *alloc) {
  return llvm::any_of(getBufferUsers(alloc->getResult(0)), [](Operation *op) {
    auto contract = dyn_cast<ContractOp>(op);
    return isa<StartOp, CopyOutOp>(op) ||
           (contract && contract.getUnit() == Unit::Wgmma);
  });
}

static void passBarrier(BarrierOp barrier, Accesses &pending) {
  if (llvm::any_of(pending.writes, isReadAsynchronously))
    barrier.setFence(true);
  pending.reads.clear();
  pending.writes.clear();
  pending.loads.clear();
}

static void record(Operation *op, Accesses &pending) {
  TypeSwitch<Operation *>(op)
      .Case([&](BarrierOp barrier) { passBarrier(barrier, pending); })
      .Case<LoadOp, memref::LoadOp>([&](auto) { pending.loads.insert(op); })
      .Case<WriteOp, WaitOp>(
          [&](auto) { pending.writes.set_union(getBuffers(op)); })
      .Case([&](CopyOp copy) {
        if (copy.getEngine() == Engine::Threads)
          pending.writes.set_union(getBuffers(op));
      })
      .Case<ReadOp, ContractOp, DrainOp>(
          [&](auto) { pending.reads.set_union(getBuffers(op)); })
      .Case([&](StartOp) { pending.inFlight.set_union(getBuffers(op)); })
      .Case<FinishOp, SettleOp>([&](auto wait) {
        pending.reads.set_union(pending.inFlight);
        if (wait.getLater() == 0)
          pending.inFlight.clear();
      });
}

static void visit(Block &block, Accesses &pending);

static void visitRegions(Operation *op, Accesses &pending) {
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    // The second trip sees what the first left; the loop may also be skipped.
    for (int trip = 0; trip < 2; ++trip) {
      Accesses after = pending;
      visit(*loop.getBody(), after);
      pending.merge(after);
    }
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    Accesses taken = pending;
    visit(*branch.thenBlock(), taken);
    if (branch.elseBlock())
      visit(*branch.elseBlock(), pending);
    pending.merge(taken);
  } else if (auto roles = dyn_cast<RolesOp>(op)) {
    visit(roles.getConsumer().front(), pending);
  }
}

/// Whether the loop would otherwise pay in every step for what came before it.
static bool conflictsInside(scf::ForOp loop, const Accesses &pending) {
  for (Operation &op : *loop.getBody()) {
    if (isa<BarrierOp>(op))
      return false;
    WalkResult walk = op.walk([&](Operation *inner) {
      return WalkResult(failure(conflicts(inner, pending)));
    });
    if (walk.wasInterrupted())
      return true;
  }
  return false;
}

static void visit(Block &block, Accesses &pending) {
  // Within a turn, a barrier would wait for a warpgroup that waits for the
  // turn.
  Operation *turn = nullptr;
  for (Operation &op : block) {
    if (isa<TakeTurnOp, PassTurnOp>(op))
      turn = isa<TakeTurnOp>(op) ? &op : nullptr;
    auto loop = dyn_cast<scf::ForOp>(op);
    if (loop ? conflictsInside(loop, pending) : conflicts(&op, pending)) {
      OpBuilder builder(turn ? turn : &op);
      passBarrier(BarrierOp::create(builder, op.getLoc()), pending);
    }
    record(&op, pending);
    visitRegions(&op, pending);
  }
}

namespace {
struct PlaceBarriers : ncd::tile::impl::PlaceBarriersPassBase<PlaceBarriers> {
  void runOnOperation() override {
    for (KernelOp kernel : claimKernels(getOperation(), *this)) {
      Accesses pending;
      visit(*kernel.getBody(), pending);
    }
  }
};
} // namespace
