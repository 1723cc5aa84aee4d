//===- SpecializeWarps.cpp - Give copies warps of their own ---------------===//

#include "Gathering.h"
#include "HandOver.h"
#include "Utils.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"

namespace ncd::tile {
#define GEN_PASS_DEF_SPECIALIZEWARPSPASS
#include "ncd/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace ncd::tile

using namespace mlir;
using namespace ncd::tile;

namespace {
/// Copies that share a ring, in program order.
struct Channel {
  SmallVector<CopyOp> copies;
  Operation *firstReader, *lastReader;
  Value ring;
  SmallVector<Value> storage;
};

/// A thread, or a warpgroup that gathers, which follows the control flow around
/// some accesses.
struct Role {
  LogicalResult add(AccessOpInterface access);
  /// Copies what it needs of `block`, and calls `visit` in the place of each
  /// op.
  void follow(Block &block, OpBuilder &builder,
              function_ref<void(Operation *, OpBuilder &)> visit);

  /// What it computes for itself, and the control flow.
  Slice needed, control;
  IRMapping mapping;
};

/// A store that adds through an outward ring.
struct Outlet {
  StoreOp store;
  Value ring, storage;
};

class Specializer {
public:
  explicit Specializer(KernelOp kernel) : kernel(kernel) {}

  LogicalResult run();

private:
  LogicalResult addCopy(CopyOp copy);
  void joinVectors();
  void declare(Channel &channel, OpBuilder &builder);
  void produce(const Channel &channel, OpBuilder &builder);
  void consume(Channel &channel);
  void add(Outlet outlet, OpBuilder &builder);

  KernelOp kernel;
  SmallVector<Channel> channels;
  SmallVector<Outlet> outlets;
  SetVector<Value> handed;
  Role producer, adder;
  bool gathers = false;
};
} // namespace

LogicalResult Role::add(AccessOpInterface access) {
  for (Operation *op = access->getParentOp(); !isa<KernelOp>(op);
       op = op->getParentOp())
    control.insert(op);
  auto copy = dyn_cast<CopyOp>(*access);
  if (!copy || copy.getEngine() != Engine::Gather)
    return collectProducerSlice(access, needed);
  return success(canGather(copy) &&
                 succeeded(collectGatherSlice(copy, needed)));
}

LogicalResult Specializer::addCopy(CopyOp copy) {
  auto [first, last] = getReaders(copy);
  if (!first || failed(producer.add(copy)))
    return copy.emitOpError("cannot move to a producer: it must be read, and "
                            "depend only on scalars or, to be gathered, on "
                            "tiles that each thread can make alone");
  handed.insert_range(findHandedOver(copy));
  gathers |= copy.getEngine() == Engine::Gather;
  for (Channel &channel : channels) {
    if (channel.firstReader != first ||
        channel.copies[0].getStages() != copy.getStages())
      continue;
    channel.copies.push_back(copy);
    if (channel.lastReader->isBeforeInBlock(last))
      channel.lastReader = last;
    return success();
  }
  channels.push_back({{copy}, first, last});
  return success();
}

/// A ring costs each warp a wait and an arrival in every step. So a vector
/// comes with the last matrix that is held all the while that it is read. Not
/// so after exponentials and the like: there the wait is what keeps ptxas from
/// finishing a contraction ahead of them.
void Specializer::joinVectors() {
  auto isVector = [](CopyOp copy) { return copy.getTileShape().size() == 1; };
  for (Channel &guest : channels) {
    if (!llvm::all_of(guest.copies, isVector))
      continue;
    for (Channel &host : llvm::reverse(channels)) {
      if (llvm::all_of(host.copies, isVector) ||
          host.firstReader->getBlock() != guest.firstReader->getBlock() ||
          host.copies[0].getStages() != guest.copies[0].getStages() ||
          guest.firstReader->isBeforeInBlock(host.firstReader) ||
          host.lastReader->isBeforeInBlock(guest.lastReader))
        continue;
      if (llvm::any_of(llvm::make_range(host.firstReader->getIterator(),
                                        guest.firstReader->getIterator()),
                       llvm::IsaPred<math::ExpOp, math::Exp2Op, math::TanhOp>))
        break;
      host.copies.append(std::exchange(guest.copies, {}));
      llvm::sort(host.copies,
                 [](CopyOp a, CopyOp b) { return a->isBeforeInBlock(b); });
      break;
    }
  }
  llvm::erase_if(channels, [](Channel &each) { return each.copies.empty(); });
}

void Specializer::declare(Channel &channel, OpBuilder &builder) {
  CopyOp leader = channel.copies[0];
  auto slots = static_cast<int64_t>(*leader.getStages());
  bool multicast = false;
  for (CopyOp copy : channel.copies) {
    channel.storage.push_back(AllocOp::create(
        builder, copy.getLoc(), copy.getBuffer().getType().withSlots(slots)));
    multicast |= copy.getMulticast();
  }
  channel.ring =
      RingOp::create(builder, leader.getLoc(),
                     builder.getType<RingType>(slots, /*signalled=*/true),
                     IntegerAttr(), multicast);
}

void Specializer::produce(const Channel &channel, OpBuilder &builder) {
  int64_t bytes = 0;
  for (CopyOp copy : channel.copies)
    if (copy.getEngine() == Engine::Tma)
      bytes += copy.getBuffer().getType().getRows() *
               copy.getBuffer().getType().getRowBytes();
  Location loc = channel.ring.getLoc();
  Value token = AcquireOp::create(builder, loc, channel.ring, bytes);
  for (auto [original, storage] : llvm::zip(channel.copies, channel.storage)) {
    CopyOp copy = original;
    producer.mapping.map(copy.getBuffer(),
                         SlotOp::create(builder, loc, storage, token));
    cast<CopyOp>(builder.clone(*copy, producer.mapping)).removeStagesAttr();
  }
  if (gathers)
    ReleaseOp::create(builder, loc, channel.ring, token);
}

void Role::follow(Block &block, OpBuilder &builder,
                  function_ref<void(Operation *, OpBuilder &)> visit) {
  for (Operation &op : block) {
    visit(&op, builder);
    if (needed.contains(&op))
      builder.clone(op, mapping);
    if (!control.contains(&op))
      continue;
    auto operand = [&](unsigned index) {
      return mapping.lookupOrDefault(op.getOperand(index));
    };
    Operation *skeleton = nullptr;
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      auto bare = scf::ForOp::create(builder, op.getLoc(), operand(0),
                                     operand(1), operand(2));
      mapping.map(loop.getInductionVar(), bare.getInductionVar());
      skeleton = bare;
    } else {
      skeleton = scf::IfOp::create(builder, op.getLoc(), operand(0),
                                   !op.getRegion(1).empty());
    }
    for (auto [from, to] : llvm::zip(op.getRegions(), skeleton->getRegions()))
      if (!from.empty()) {
        auto inner = OpBuilder::atBlockTerminator(&to.front());
        follow(from.front(), inner, visit);
      }
  }
}

void Specializer::consume(Channel &channel) {
  ImplicitLocOpBuilder builder(channel.ring.getLoc(), channel.firstReader);
  Value token = AwaitOp::create(builder, channel.ring);
  for (auto [copy, storage] : llvm::zip(channel.copies, channel.storage)) {
    Operation *alloc = copy.getBuffer().getDefiningOp();
    copy.erase();
    alloc->replaceAllUsesWith(SlotOp::create(builder, storage, token));
    alloc->erase();
  }
  // Outside a loop, nothing waits to fill the slot again.
  builder.setInsertionPointAfter(channel.lastReader);
  if (channel.lastReader->getParentOfType<scf::ForOp>())
    ReleaseOp::create(builder, channel.ring, token);
}

/// The slot goes back as soon as TMA has read it, before the sum is complete.
void Specializer::add(Outlet outlet, OpBuilder &builder) {
  auto [store, ring, storage] = outlet;
  Location loc = store.getLoc();
  Value token = AwaitOp::create(builder, loc, ring);
  Value slot = SlotOp::create(builder, loc, storage, token);
  auto symbols = llvm::map_to_vector(store.getSymbols(), [&](Value symbol) {
    return adder.mapping.lookupOrDefault(symbol);
  });
  auto copy = CopyOutOp::create(builder, loc, slot, store.getArray(), symbols,
                                store.getIndices(), store.getGuardAttr(),
                                LayoutAttr(), /*add=*/true);
  DrainOp::create(builder, loc, slot);
  takeTurn(copy, ReleaseOp::create(builder, loc, ring, token));
}

static void fill(Outlet outlet) {
  auto [store, ring, storage] = outlet;
  ImplicitLocOpBuilder builder(store.getLoc(), store);
  Value token = AcquireOp::create(builder, ring);
  WriteOp::create(builder, store.getSource(),
                  SlotOp::create(builder, storage, token));
  ReleaseOp::create(builder, ring, token);
  store.erase();
}

LogicalResult Specializer::run() {
  for (CopyOp copy : collect<CopyOp>(kernel))
    if (copy.getEngine() >= Engine::Gather && copy.getStages() &&
        failed(addCopy(copy)))
      return failure();
  for (StoreOp store : collect<StoreOp>(kernel)) {
    if (!store.getAdd() ||
        ncd::readChoice<ncd::TransferChoice>(store).engine != Engine::Tma)
      continue;
    if (failed(adder.add(store)))
      return store.emitOpError("cannot move to an adder: it must depend on "
                               "scalars only");
    outlets.push_back({store});
  }
  if (channels.empty() && outlets.empty())
    return success();
  joinVectors();

  Block *body = kernel.getBody();
  auto builder = OpBuilder::atBlockBegin(body);
  for (Channel &channel : channels)
    declare(channel, builder);
  for (auto &[store, ring, storage] : outlets) {
    int64_t slots =
        std::max<int64_t>(ncd::readChoice<ncd::TransferChoice>(store).slots, 1);
    storage = AllocOp::create(
        builder, store.getLoc(),
        BufferType::getFor(store.getSource().getType()).withSlots(slots));
    ring = RingOp::create(builder, store.getLoc(),
                          builder.getType<RingType>(slots, /*signalled=*/true),
                          IntegerAttr(), /*multicast=*/false, /*outward=*/true);
  }
  auto handOvers = llvm::map_to_vector(
      handed, [&](Value value) { return HandOver(builder, value); });
  auto roles = RolesOp::create(builder, kernel.getLoc());
  Block &consumer = roles.getConsumer().emplaceBlock();
  consumer.getOperations().splice(consumer.end(), body->getOperations(),
                                  std::next(roles->getIterator()), body->end());
  builder.createBlock(&roles.getProducer());
  producer.follow(consumer, builder, [&](Operation *op, OpBuilder &builder) {
    for (const Channel &channel : channels)
      if (channel.copies.back() == op)
        produce(channel, builder);
    for (const HandOver &handOver : handOvers)
      if (handOver.value.getDefiningOp() == op)
        producer.mapping.map(handOver.value, handOver.receive(builder));
  });
  llvm::for_each(handOvers, std::mem_fn(&HandOver::send));
  layOutForProducer(roles.getProducer());
  for (Channel &channel : channels) {
    if (channel.ring.getDefiningOp<RingOp>().getMulticast())
      CloseOp::create(builder, channel.ring.getLoc(), channel.ring);
    consume(channel);
  }
  if (!outlets.empty()) {
    builder.createBlock(&roles.getAdder());
    adder.follow(consumer, builder, [&](Operation *op, OpBuilder &builder) {
      for (Outlet outlet : outlets)
        if (outlet.store == op)
          add(outlet, builder);
    });
    llvm::for_each(outlets, fill);
  }
  simplify(kernel);
  return success();
}

namespace {
struct SpecializeWarps
    : ncd::tile::impl::SpecializeWarpsPassBase<SpecializeWarps> {
  void runOnOperation() override {
    for (KernelOp kernel : claimKernels(getOperation(), *this))
      if (failed(Specializer(kernel).run()))
        return signalPassFailure();
  }
};
} // namespace
