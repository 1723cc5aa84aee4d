//===- Asynchrony.cpp - Barriers, rings, TMA and warp roles ---------------===//

#include "Distributor.h"

#include "ncd/Dialect/Tile/Analysis/SharedMemory.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace ncd::tile;
using arith::CmpIPredicate;

/// Named barriers: 0 is the whole block's, and each warpgroup has a turn.
static constexpr int64_t ConsumerBarrier = 1, FirstTurnBarrier = 2;

static void syncThreads(ThreadBuilder &b, Value id, int64_t threads) {
  NVVM::BarrierOp::create(b, Type(), id, b.i32(threads),
                          NVVM::BarrierReductionAttr(), Value());
}

void Distributor::fenceAsyncProxy() {
  NVVM::FenceProxyOp::create(
      b, NVVM::ProxyKind::async_shared,
      b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

Value Distributor::meet(Operation *op, Value vote) {
  bool roles = op->getParentOfType<RolesOp>() != nullptr;
  int64_t threads = kernel.warps() * WarpSize;
  // `nvvm.barrier` takes a vote only at the whole block's barrier.
  if (vote)
    return LLVM::CallIntrinsicOp::create(
               b, b.getI1Type(),
               b.getStringAttr("llvm.nvvm.barrier.cta.red.or.aligned.count"),
               {b.i32(roles ? ConsumerBarrier : 0), b.i32(threads), vote})
        .getResult(0);
  if (roles)
    syncThreads(b, b.i32(ConsumerBarrier), threads);
  else
    gpu::BarrierOp::create(b);
  return {};
}

void Distributor::emit(BarrierOp op) {
  if (op.getFence())
    fenceAsyncProxy();
  meet(op);
}

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

static bool isGather(Operation *op) {
  auto copy = dyn_cast<CopyOp>(op);
  return copy && copy.getEngine() == Engine::Gather;
}

bool ncd::tile::hasGathers(KernelOp kernel) {
  return kernel
      .walk([](Operation *op) { return WalkResult(failure(isGather(op))); })
      .wasInterrupted();
}

static bool isInProducer(Operation *op) {
  auto roles = op->getParentOfType<RolesOp>();
  return roles && roles.getProducer().isAncestor(op->getParentRegion());
}

/// The ops that use the slots which ops of type `Take` take from a ring.
template <typename Take>
static SmallVector<Operation *> getSlotUsers(Value ring) {
  SmallVector<Operation *> users;
  for (Operation *take : ring.getUsers())
    if (isa<Take>(take))
      for (Operation *slot : take->getUsers())
        if (isa<SlotOp>(slot))
          llvm::append_range(users, slot->getUsers());
  return users;
}

/// Of a producer's threads, only one speaks to TMA.
void Distributor::asOneProducer(function_ref<void()> body) {
  if (!hasGathers(kernel))
    return body();
  b.when(b.compare(CmpIPredicate::eq, warp, 0), [&] {
    b.when(NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()), body);
  });
}

void Distributor::emit(RingOp op) {
  int64_t slots = op.getType().getSlots();
  auto offset = static_cast<int64_t>(op.getOffset().value_or(0));
  Type group = b.getType<nvgpu::MBarrierGroupType>(
      b.getI64IntegerAttr(SharedSpace), slots);
  for (RingSide &side : rings[op]) {
    Value memory =
        b.view(b.advance(shared, {{}, offset}), slots, b.getI64Type());
    side = {b.wrap(group, memory), b.variable(b.i32(0)), b.variable(b.i32(0))};
    offset += slots * BarrierPairBytes / 2;
  }
  if (!op.getType().getSignalled())
    return;
  int64_t readers = kernel.warps() * (op.getMulticast() ? kernel.cluster() : 1);
  // All the threads of a producer arrive at all its rings. Otherwise one could
  // fall two phases behind on a ring, and take the third for the first.
  int64_t gatherers = hasGathers(kernel) ? WarpsPerGroup * WarpSize : 0;
  std::array<int64_t, 2> arrivals{1 + gatherers, readers};
  if (op.getOutward())
    std::swap(arrivals[0], arrivals[1]);
  b.when(b.compare(CmpIPredicate::eq, thread, 0), [&] {
    for (int64_t slot = 0; slot < slots; ++slot)
      for (auto [side, count] : llvm::zip(rings[op], arrivals))
        nvgpu::MBarrierInitOp::create(b, side.barriers, b.index({{}, count}),
                                      b.index({{}, slot}), Value());
  });
}

/// The ring's next slot for one side, once the other side is done with it.
Value Distributor::takeSlot(Value ring, RingSide::Kind side) {
  constexpr int64_t SuspendNanoseconds = 10'000'000;
  auto type = cast<RingType>(ring.getType());
  int64_t slots = type.getSlots();
  Value counter = rings[ring][side].counter, laps = rings[ring][side].laps;
  Value slot = LLVM::LoadOp::create(b, b.getI32Type(), counter), parity;
  Value next = b.make<arith::AddIOp>(slot, 1);
  if (llvm::isPowerOf2_64(slots)) {
    parity = b.digit(slot, slots, 2);
    slot = b.digit(slot, 1, slots);
  } else {
    parity = LLVM::LoadOp::create(b, b.getI32Type(), laps);
    Value wraps = b.compare(CmpIPredicate::eq, next, slots);
    next = b.select(wraps, b.i32(0), next);
    LLVM::StoreOp::create(
        b, b.select(wraps, b.make<arith::XOrIOp>(parity, 1), parity), laps);
  }
  LLVM::StoreOp::create(b, next, counter);
  if (!type.getSignalled())
    return slot;
  // The phase before the first counts as complete, so a new ring is empty.
  if (side == RingSide::Filling)
    parity = b.make<arith::XOrIOp>(parity, 1);
  nvgpu::MBarrierTryWaitParityOp::create(
      b, rings[ring][1 - side].barriers, b.resize(parity, b.getI1Type()),
      b.index({{}, SuspendNanoseconds}), b.index({slot}));
  return slot;
}

void Distributor::emit(CloseOp op) {
  for (int64_t slot = 0; slot < op.getRing().getType().getSlots(); ++slot)
    takeSlot(op.getRing(), RingSide::Filling);
}

void Distributor::emit(AcquireOp op) {
  bind(op, {takeSlot(op.getRing(), RingSide::Filling)});
  auto ring = op.getRing().getDefiningOp<RingOp>();
  if (ring.getType().getSignalled() && !ring.getOutward())
    asOneProducer([&] {
      nvgpu::MBarrierArriveExpectTxOp::create(
          b, rings[op.getRing()][RingSide::Filling].barriers,
          b.index({{}, static_cast<int64_t>(op.getBytes())}),
          b.index({getOne(op)}), Value());
    });
}

void Distributor::emit(AwaitOp op) {
  bind(op, {takeSlot(op.getRing(), RingSide::Reading)});
  // cp.async writes in the generic proxy, and wgmma reads in the other.
  if (llvm::any_of(getSlotUsers<AcquireOp>(op.getRing()), isGather))
    fenceAsyncProxy();
}

/// Whether only wgmma reads the ring's slots. Waiting for it joins the lanes.
static bool isReadByWarpgroups(Value ring) {
  return llvm::all_of(getSlotUsers<AwaitOp>(ring), llvm::IsaPred<StartOp>);
}

static Value getBarrier(ThreadBuilder &b, const RingSide &side, Value slot) {
  return b.cast<LLVM::IntToPtrOp>(
      b.getType<LLVM::LLVMPointerType>(SharedSpace),
      nvgpu::MBarrierGetOp::create(b, b.getI32Type(), side.barriers,
                                   b.index({slot})));
}

void Distributor::emit(ReleaseOp op) {
  if (isInProducer(op)) {
    const RingSide &side = rings[op.getRing()][RingSide::Filling];
    // This holds the phase open until the thread's copies have arrived.
    if (llvm::any_of(getSlotUsers<AcquireOp>(op.getRing()), isGather))
      NVVM::CpAsyncMBarrierArriveOp::create(
          b, getBarrier(b, side, getOne(op.getToken())), /*noinc=*/false);
    nvgpu::MBarrierArriveOp::create(b, b.getType<nvgpu::MBarrierTokenType>(),
                                    side.barriers,
                                    b.index({getOne(op.getToken())}));
    return;
  }
  bool alone = isInAdder(op);
  bool fills = !alone && op.getRing().getDefiningOp<RingOp>().getOutward();
  if (fills || (!alone && !isReadByWarpgroups(op.getRing()))) {
    fenceAsyncProxy();
    NVVM::SyncWarpOp::create(b, b.i32(-1));
  }
  // `nvgpu.mbarrier.arrive` has no predicate, and cannot reach another block.
  Value empty = nvgpu::MBarrierGetOp::create(
      b, b.getI32Type(),
      rings[op.getRing()][fills ? RingSide::Filling : RingSide::Reading]
          .barriers,
      b.index({getOne(op.getToken())}));
  bool multicast = op.getRing().getDefiningOp<RingOp>().getMulticast();
  // One lane tells each block that fills the ring.
  int64_t blocks = multicast ? kernel.cluster() : 1;
  if (multicast)
    empty =
        NVVM::MapaOp::create(b, b.getType<LLVM::LLVMPointerType>(ClusterSpace),
                             b.cast<LLVM::IntToPtrOp>(shared.getType(), empty),
                             b.digit(lane, 1, blocks));
  b.instruction(multicast ? "@$0 mbarrier.arrive.shared::cluster.b64 _, [$1];"
                          : "@$0 mbarrier.arrive.shared::cta.b64 _, [$1];",
                {},
                {alone ? b.integer(b.getI1Type(), 1)
                       : b.compare(CmpIPredicate::ult, lane, blocks),
                 empty});
}

//===----------------------------------------------------------------------===//
// TMA
//===----------------------------------------------------------------------===//

/// Calls back for each box in a run of the tile's rows. Its coordinates and its
/// taps start from the innermost.
void Distributor::forEachBox(AccessOpInterface access, Value buffer,
                             Sum firstRow, int64_t rows, BoxCallback callback) {
  const auto &[map, parameter] = maps[access];
  MemRefType box =
      cast<nvgpu::TensorMapDescriptorType>(parameter.getType()).getTensor();
  auto type = cast<BufferType>(buffer.getType());
  unsigned last = type.getShape().size() - 1;
  int64_t width = type.getPanelBytes();

  IndexEvaluator evaluator(b, type.getShape(), access.getSymbols());
  moveTo(evaluator, Layout(), access.getSymbols(), 0);
  // An index from data may be far outside, and must not wrap back in.
  auto evaluate = [&](AffineExpr expr) {
    Type exact = evaluator.getExactType(expr);
    Value value = b.materialize(evaluator.evaluate(expr, exact), exact);
    return exact.isInteger(32) ? value : b.clamp(value);
  };
  evaluator.dimValues.resize(last + 1);
  Values origin = llvm::map_to_vector(map.axes, [&](const TensorMapAxis &axis) {
    return evaluate(axis.start);
  });
  for (int64_t column = 0; column < type.getShape()[last];
       column += map.boxColumns)
    for (int64_t row = firstRow.offset; row < firstRow.offset + rows;
         row += map.boxRows) {
      evaluator.dimValues.front() = {firstRow.base, row};
      Values at, taps;
      for (auto [axis, start] : llvm::reverse(llvm::zip(map.axes, origin))) {
        Sum sum{start, axis.tileDim == last ? column : 0};
        if (map.isIm2col() && axis.tileDim != last)
          sum = {evaluate(axis.start)};
        else if (axis.tileDim && axis.tileDim != last)
          sum = {b.add(start, b.scale(firstRow.base, axis.step)),
                 row * axis.step};
        at.push_back(b.index(sum));
        if (axis.tap)
          taps.push_back(b.resize(evaluate(axis.tap), b.getI16Type()));
      }
      int64_t across = column * getByteWidth(type.getElementType());
      Value first = b.advance(
          getOne(buffer),
          {b.scale(firstRow.base, width),
           (across / width * type.getRows() + row) * width + across % width});
      callback(b.view(first, box.getShape(), box.getElementType()), at, taps);
    }
}

// For the copies that `nvgpu` lacks, these take its operands apart again.

static Value unwrap(Value value) {
  return value.getDefiningOp<UnrealizedConversionCastOp>().getOperand(0);
}

static Value getPointer(ThreadBuilder &b, Value memory) {
  return MemRefDescriptor(unwrap(memory)).alignedPtr(b, b.getLoc());
}

static Values narrow(ThreadBuilder &b, const Values &indices) {
  return llvm::map_to_vector(indices, [&](Value index) -> Value {
    return arith::IndexCastOp::create(b, b.getI32Type(), index);
  });
}

void Distributor::emitTmaCopy(CopyOp op) {
  auto acquire = op.getBuffer()
                     .getDefiningOp<SlotOp>()
                     .getToken()
                     .getDefiningOp<AcquireOp>();
  const RingSide &full = rings[acquire.getRing()][RingSide::Filling];
  int64_t shares = op.getMulticast() ? kernel.cluster() : 1;
  Value mask =
      shares > 1 ? b.integer(b.getI16Type(), (1 << shares) - 1) : Value();
  int64_t rows = op.getBuffer().getType().getRows() / shares;
  Value firstRow;
  if (shares > 1)
    firstRow =
        b.scale(NVVM::BlockInClusterIdXOp::create(b, b.getI32Type()), rows);
  auto copy = [&](Value to, const Values &at, const Values &taps) {
    if (taps.empty())
      return void(nvgpu::TmaAsyncLoadOp::create(
          b, to, full.barriers, maps[op].descriptor, at,
          b.index({getOne(acquire)}), mask, Value()));
    NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
        b,
        b.cast<LLVM::AddrSpaceCastOp>(
            b.getType<LLVM::LLVMPointerType>(ClusterSpace), getPointer(b, to)),
        unwrap(maps[op].descriptor), narrow(b, at),
        getBarrier(b, full, getOne(acquire)), taps, mask, Value(),
        NVVM::TMALoadMode::IM2COL, /*isCTAOnly=*/false,
        NVVM::CTAGroupKindAttr(), Value());
  };
  asOneProducer(
      [&] { forEachBox(op, op.getBuffer(), {firstRow}, rows, copy); });
}

void Distributor::emit(CopyOutOp op) {
  LayoutAttr layout = op.getLayoutAttr();
  // A branch here would make ptxas doubt that an enclosing loop is uniform.
  Value first = b.compare(CmpIPredicate::eq, layout ? lane : thread, 0);
  auto copy = [&](Value from, const Values &at, const Values &) {
    if (op.getAdd())
      return void(NVVM::CpAsyncBulkTensorReduceOp::create(
          b, unwrap(maps[op].descriptor), getPointer(b, from),
          NVVM::TMAReduxKind::ADD, NVVM::TMAStoreMode::TILE, narrow(b, at),
          Value()));
    nvgpu::TmaAsyncStoreOp::create(b, from, maps[op].descriptor, at, first);
  };
  if (!layout) {
    forEachBox(op, op.getBuffer(), {}, op.getBuffer().getType().getRows(),
               copy);
  } else {
    fenceAsyncProxy();
    NVVM::SyncWarpOp::create(b, b.i32(-1));
    Axis rows = layout.getValue()[0];
    int64_t run = layout.getValue().getOwnRows(kernel.warps());
    for (int64_t reg = 0; reg < rows.count(Source::Register); ++reg)
      if (int64_t row = rows.getRegisterOffset(reg); row % run == 0)
        forEachBox(op, op.getBuffer(),
                   {getThreadOffset(rows, /*warpOnly=*/true), row}, run, copy);
  }
  NVVM::CpAsyncBulkCommitGroupOp::create(b);
}

void Distributor::emit(DrainOp op) {
  NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, b.getUnitAttr());
  if (!isInAdder(op))
    NVVM::SyncWarpOp::create(b, b.i32(-1));
}

//===----------------------------------------------------------------------===//
// Roles
//===----------------------------------------------------------------------===//

/// A turn's barrier joins the warpgroup that passes with the one that takes.
static constexpr int64_t TurnThreads = 2 * WarpsPerGroup * WarpSize;

void Distributor::takeTurn() {
  Value group = b.make<arith::DivUIOp>(warp, WarpsPerGroup);
  syncThreads(b, b.make<arith::AddIOp>(group, FirstTurnBarrier), TurnThreads);
}

void Distributor::passTurn() {
  Value next = b.digit(b.make<arith::AddIOp>(warp, WarpsPerGroup),
                       WarpsPerGroup, kernel.warps() / WarpsPerGroup);
  NVVM::BarrierArriveOp::create(
      b, b.make<arith::AddIOp>(next, FirstTurnBarrier), b.i32(TurnThreads));
}

void Distributor::emitConsumer(RolesOp op) {
  bool turns = op.walk([](TakeTurnOp) {
                   return WalkResult::interrupt();
                 }).wasInterrupted();
  // The last warpgroup gives the first its first turn, and one after its last.
  if (turns)
    b.when(b.compare(CmpIPredicate::uge, warp, kernel.warps() - WarpsPerGroup),
           [&] { passTurn(); });
  emit(op.getConsumer().front());
  leaveChains(/*alone=*/false);
  if (turns)
    b.when(b.compare(CmpIPredicate::ult, warp, WarpsPerGroup),
           [&] { takeTurn(); });
}

void Distributor::emitGatherer(RolesOp op) {
  llvm::SaveAndRestore own(warp, b.digit(warp, 1, WarpsPerGroup));
  emit(op.getProducer().front());
  // No thread ends with copies in flight.
  nvgpu::DeviceAsyncWaitOp::create(
      b, nvgpu::DeviceAsyncCreateGroupOp::create(b, ValueRange()),
      b.getI32IntegerAttr(0));
}

void Distributor::emit(RolesOp op) {
  Roles budget = kernel.getRoles();
  bool gathers = hasGathers(kernel);
  if (gathers)
    budget.leaveRoomToGather(kernel.getLaunch());
  if (kernel.cluster() > 1) {
    NVVM::FenceMbarrierInitOp::create(b);
    NVVM::ClusterArriveOp::create(b, UnitAttr());
    NVVM::ClusterWaitOp::create(b, UnitAttr());
  } else {
    fenceAsyncProxy();
    gpu::BarrierOp::create(b);
  }
  auto roles =
      scf::IfOp::create(b, b.compare(CmpIPredicate::uge, warp, kernel.warps()),
                        /*withElseRegion=*/true);
  for (bool producer : {true, false}) {
    ThreadBuilder::Scope scope(b, producer ? roles.thenBlock()
                                           : roles.elseBlock());
    if (budget.producerWarps == WarpsPerGroup)
      NVVM::SetMaxRegisterOp::create(
          b, producer ? budget.producerRegisters : budget.registers,
          producer ? NVVM::SetMaxRegisterAction::decrease
                   : NVVM::SetMaxRegisterAction::increase);
    auto runAlone = [&](int64_t number, function_ref<void()> body) {
      b.when(b.compare(CmpIPredicate::eq, warp, kernel.warps() + number), [&] {
        b.when(NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()), body);
      });
    };
    if (!producer) {
      emitConsumer(op);
      continue;
    }
    if (gathers)
      emitGatherer(op);
    else
      runAlone(0, [&] { emit(op.getProducer().front()); });
    if (!op.getAdder().empty())
      runAlone(1, [&] {
        emit(op.getAdder().front());
        leaveChains(/*alone=*/true);
      });
  }
}
