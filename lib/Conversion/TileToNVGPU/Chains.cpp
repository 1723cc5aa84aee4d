//===- Chains.cpp - Blocks that add to one array in a fixed order ---------===//
//
// A block's place in its chain comes from a ticket, so every block before it
// has started, and waiting for those cannot deadlock. Each block publishes one
// word for each sum:
//
//   2·n + 1 if it has ended, else 2·n
//
// where n says that it and all before it are past every turn below n. A block
// watches the nearest one before it that has not ended.
//
//===----------------------------------------------------------------------===//

#include "Distributor.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace ncd::tile;
using arith::CmpIPredicate;

static constexpr int64_t WordBytes = 4;

/// One thread of the adder follows for the block; a warp follows for itself.
static int64_t countFollowers(FollowOp op) {
  return isInAdder(op) ? 1 : op->getParentOfType<KernelOp>().warps();
}

/// One op for each array that the kernel adds to.
static SmallVector<FollowOp> findSums(KernelOp kernel) {
  llvm::MapVector<Value, FollowOp> sums;
  kernel.walk([&](FollowOp op) { sums.insert({op.getArray(), op}); });
  return llvm::to_vector(llvm::make_second_range(sums));
}

int64_t ncd::tile::countProgressWords(KernelOp kernel) {
  int64_t words = 0;
  for (FollowOp op : findSums(kernel))
    words += countFollowers(op);
  return words;
}

/// The first word counts the tickets. It reaches the other threads through
/// shared memory, which nothing uses yet.
Value Distributor::takeTicket(Value words) {
  b.when(b.compare(CmpIPredicate::eq, thread, 0), [&] {
    b.store(shared,
            b.instruction("atom.relaxed.gpu.global.add.u32 $0, [$1], 1;",
                          b.getI32Type(), words),
            {});
  });
  gpu::BarrierOp::create(b);
  Value ticket = b.load(shared, b.getI32Type(), 1, {})[0];
  gpu::BarrierOp::create(b);
  return makeUniform(ticket);
}

Value Distributor::joinChain(Value words) {
  Value ticket = takeTicket(words), length = b.i32(1), chains = b.i32(1);
  size_t outer = kernel.getGrid().size() - kernel.getChain().value_or(0);
  for (auto [dim, count] : llvm::enumerate(kernel.getGrid())) {
    Value &product = dim < outer ? chains : length;
    product =
        b.make<arith::MulIOp>(product, b.resize(getOne(count), b.getI32Type()));
  }
  // The chains of a band take tickets in turn; the last band may be narrower.
  Value band = b.make<arith::MinUIOp>(
      chains, std::max<int64_t>(readChoice<KernelChoice>(kernel).band, 1));
  Value perBand = b.make<arith::MulIOp>(band, length);
  Value first =
      b.make<arith::MulIOp>(b.make<arith::DivUIOp>(ticket, perBand), band);
  Value width =
      b.make<arith::MinUIOp>(band, b.make<arith::SubIOp>(chains, first));
  Value within = b.make<arith::RemUIOp>(ticket, perBand);
  Value place = b.make<arith::DivUIOp>(within, width);
  Value chain = b.add(first, b.make<arith::RemUIOp>(within, width));

  int64_t perBlock = countProgressWords(kernel), taken = 1;
  auto toBytes = [&](Value count, int64_t each) {
    return b.scale(b.cast<arith::ExtUIOp>(b.getI64Type(), count),
                   each * WordBytes);
  };
  for (FollowOp op : findSums(kernel)) {
    Value offset = b.add(toBytes(ticket, perBlock),
                         isInAdder(op) ? Value() : toBytes(warp, 1));
    Value own = b.advance(words, {offset, taken * WordBytes});
    taken += countFollowers(op);
    followers[op.getArray()] = {isInAdder(op),
                                own,
                                b.scale(width, -perBlock * WordBytes),
                                place,
                                b.variable(b.i32(1)),
                                b.variable(b.i32(0)),
                                b.variable(b.i32(0))};
  }
  return b.add(b.make<arith::MulIOp>(chain, length), place);
}

/// The word that says that a turn is past. Turns beyond 2^31 wrap around alike
/// in all blocks, so they can only spoil the order.
Value Distributor::getProgress(Value turn) {
  return b.make<arith::AddIOp>(
      b.scale(b.resize(getOne(turn), b.getI32Type()), 2), 2);
}

void Distributor::emit(FollowOp op) {
  const Follower &follower = followers[op.getArray()];
  Value wanted = getProgress(op.getTurn());
  auto load = [&](Value variable) -> Value {
    return LLVM::LoadOp::create(b, b.getI32Type(), variable);
  };
  auto loop = scf::WhileOp::create(b, TypeRange(), ValueRange());
  {
    ThreadBuilder::Scope scope(b, &loop.getBefore().emplaceBlock());
    Value behind = arith::CmpIOp::create(b, CmpIPredicate::ult,
                                         load(follower.seen), wanted);
    Value exists = arith::CmpIOp::create(
        b, CmpIPredicate::ule, load(follower.distance), follower.place);
    scf::ConditionOp::create(b, b.both(behind, exists), ValueRange());
  }
  {
    ThreadBuilder::Scope scope(b, &loop.getAfter().emplaceBlock());
    Value distance = load(follower.distance);
    Value offset =
        b.make<arith::MulIOp>(b.resize(distance, b.getI64Type()),
                              b.resize(follower.stride, b.getI64Type()));
    Value word =
        b.instruction("ld.acquire.gpu.global.u32 $0, [$1];", b.getI32Type(),
                      b.advance(follower.own, {offset}))[0];
    LLVM::StoreOp::create(b, word, follower.seen);
    LLVM::StoreOp::create(b, b.add(distance, b.make<arith::AndIOp>(word, 1)),
                          follower.distance);
    scf::YieldOp::create(b);
  }
  if (follower.alone)
    NVVM::FenceProxyOp::create(b, NVVM::ProxyKind::async_global,
                               NVVM::SharedSpaceAttr());
  else
    NVVM::SyncWarpOp::create(b, b.i32(-1));
}

void Distributor::publish(const Follower &follower, Value word) {
  b.instruction("@$0 st.release.gpu.global.u32 [$1], $2;", {},
                {follower.alone ? b.integer(b.getI1Type(), 1)
                                : b.compare(CmpIPredicate::eq, lane, 0),
                 follower.own, word});
}

void Distributor::emit(AnnounceOp op) {
  const Follower &follower = followers[op.getArray()];
  if (follower.alone) {
    NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, UnitAttr());
    NVVM::FenceProxyOp::create(b, NVVM::ProxyKind::async_global,
                               NVVM::SharedSpaceAttr());
  } else {
    NVVM::SyncWarpOp::create(b, b.i32(-1));
  }
  Value word = getProgress(op.getTurn());
  LLVM::StoreOp::create(b, word, follower.published);
  publish(follower, word);
}

void Distributor::leaveChains(bool alone) {
  for (const Follower &follower : llvm::make_second_range(followers))
    if (follower.alone == alone)
      publish(
          follower,
          b.make<arith::OrIOp>(
              LLVM::LoadOp::create(b, b.getI32Type(), follower.published), 1));
}

/// An arrival. Between two barriers, one thread releases all that the block has
/// stored, and acquires all that the blocks before it have. The result is only
/// compared with a constant, so the second barrier can carry it as a vote.
void Distributor::emit(memref::AtomicRMWOp op) {
  auto test = cast<arith::CmpIOp>(*op->user_begin());
  int64_t wanted = getConstantIntValue(test.getRhs()).value_or(0);
  Value other = b.i32(wanted ^ 1);
  meet(op);
  Value earlier = b.instruction(
      "@$1 atom.acq_rel.gpu.global.add.u32 $0, [$2], $3;", b.getI32Type(),
      {b.compare(CmpIPredicate::eq, thread, 0),
       getScalarAddress(op.getMemref(), op.getIndices()),
       getOne(op.getValue())},
      other)[0];
  Value found = meet(op, b.compare(CmpIPredicate::eq, earlier, wanted));
  bind(op, {b.select(found, b.i32(wanted), other)});
}
