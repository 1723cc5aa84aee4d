//===- Distributor.cpp - Control flow, and a thread's place in a tile -----===//

#include "Distributor.h"
#include "Bits.h"
#include "IdleWarps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ncd::tile;
using arith::CmpIPredicate;

Distributor::Distributor(KernelOp kernel, Block *entry, Value shared)
    : kernel(kernel), b(kernel.getLoc(), entry), shared(shared) {
  thread = NVVM::ThreadIdXOp::create(b, b.getI32Type());
  lane = b.make<arith::RemUIOp>(thread, WarpSize);
  warp = b.make<arith::DivUIOp>(thread, WarpSize);
  WalkResult walk = kernel.walk([](Operation *op) {
    auto contract = dyn_cast<ContractOp>(op);
    return WalkResult(failure(isa<StartOp, RolesOp>(op) ||
                              (contract && contract.getUnit() == Unit::Wgmma)));
  });
  if (walk.wasInterrupted())
    warp = makeUniform(warp);
}

/// After a shuffle, ptxas knows that a number is the same in all lanes, and
/// keeps what depends on it in the uniform registers that wgmma and TMA read.
Value Distributor::makeUniform(Value same) {
  return NVVM::ShflOp::create(b, b.getI32Type(), b.i32(-1), same, b.i32(0),
                              b.i32(WarpSize - 1), NVVM::ShflKind::idx,
                              UnitAttr());
}

void Distributor::bindBlockPosition(Value number) {
  Value rest = number;
  for (BlockArgument id : llvm::reverse(kernel.getBody()->getArguments())) {
    Value position = rest;
    if (id.getArgNumber() > 0) {
      Value count =
          b.resize(getOne(kernel.getGrid()[id.getArgNumber()]), b.getI32Type());
      position = b.make<arith::RemUIOp>(rest, count);
      rest = b.make<arith::DivUIOp>(rest, count);
    }
    bind(id, {b.cast<arith::ExtUIOp>(b.getI64Type(), position)});
  }
}

void Distributor::run(Value words) {
  counters = words;
  blockNumber =
      words ? joinChain(words) : NVVM::BlockIdXOp::create(b, b.getI32Type());
  bindBlockPosition(blockNumber);
  emit(*kernel.getBody());
  if (kernel.getOps<RolesOp>().empty())
    leaveChains(/*alone=*/false);
  LLVM::ReturnOp::create(b, ValueRange());
}

//===----------------------------------------------------------------------===//
// A thread's place in a tile
//===----------------------------------------------------------------------===//

Value Distributor::getThreadOffset(const Axis &axis, bool warpOnly) {
  Value offset;
  int64_t weight = 1;
  for (Digit digit : axis.getDigits()) {
    Value number = digit.source == Source::Warp ? warp : lane;
    if (digit.source == Source::Warp ||
        (digit.source == Source::Lane && !warpOnly))
      offset = b.add(
          offset, b.scale(b.digit(number, digit.stride, digit.size), weight));
    weight *= digit.size;
  }
  return offset;
}

SmallVector<Sum, 2> Distributor::getCoordinates(const Layout &layout,
                                                int64_t index) {
  SmallVector<Sum, 2> coordinates;
  for (auto [axis, reg] :
       llvm::zip(layout.getAxes(), layout.splitRegister(index)))
    coordinates.push_back({getThreadOffset(axis), axis.getRegisterOffset(reg)});
  return coordinates;
}

Presence Distributor::getPresence(const Layout &layout, ArrayRef<int64_t> shape,
                                  int64_t index) {
  Presence presence;
  for (auto [axis, size, reg] :
       llvm::zip(layout.getAxes(), shape, layout.splitRegister(index))) {
    int64_t room = size - axis.getRegisterOffset(reg);
    int64_t reach = axis.getExtent() -
                    axis.getRegisterOffset(axis.count(Source::Register) - 1);
    if (room <= 0)
      return {/*never=*/true};
    if (reach > room)
      presence.condition =
          b.both(presence.condition,
                 b.compare(CmpIPredicate::ult, getThreadOffset(axis), room));
  }
  return presence;
}

Value Distributor::isOwner(const Layout &layout) {
  Value owner;
  for (auto [source, number, all] :
       {std::tuple(Source::Lane, lane, WarpSize),
        std::tuple(Source::Warp, warp, kernel.warps())}) {
    if (layout.count(source) == all)
      continue;
    Value rest = number;
    for (const Axis &axis : layout.getAxes())
      for (Digit digit : axis.getDigits())
        if (digit.source == source)
          rest = b.add(rest, b.scale(b.digit(number, digit.stride, digit.size),
                                     -digit.stride));
    owner = b.both(owner, b.compare(CmpIPredicate::eq, rest, 0));
  }
  return owner;
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

/// Pairs of 16-bit elements cross a branch in one register, and a mask as bits.
static bool travelsPacked(Type type) {
  return isTile(type) && getByteWidth(getElement(type)) == 2 &&
         getLayout(type).count(Source::Register) % 2 == 0;
}

Values Distributor::flatten(ValueRange values) {
  Values scalars;
  for (Value value : values)
    if (Type type = value.getType(); countMaskWords(type) > 0)
      llvm::append_range(scalars, packMask(b, get(value), type));
    else
      llvm::append_range(scalars,
                         travelsPacked(type) ? b.pack(get(value)) : get(value));
  return scalars;
}

static SmallVector<Type> getFlatTypes(ThreadBuilder &b, TypeRange types) {
  SmallVector<Type> flat;
  for (Type type : types) {
    Type element = b.getRegisterType(getElement(type));
    if (isa<TokenType>(type))
      flat.push_back(b.getI32Type());
    else if (!hasLayout(type))
      flat.push_back(element);
    else if (int64_t words = countMaskWords(type); words > 0)
      flat.append(words, b.getI32Type());
    else if (travelsPacked(type) || (isa<PendingType>(type) && element.isF16()))
      flat.append(getLayout(type).count(Source::Register) / 2, b.getI32Type());
    else
      flat.append(getLayout(type).count(Source::Register), element);
  }
  return flat;
}

void Distributor::unflatten(ValueRange values, ValueRange scalars) {
  for (Value value : values) {
    Type type = value.getType();
    Values own = scalars.take_front(getFlatTypes(b, type).size());
    scalars = scalars.drop_front(own.size());
    if (countMaskWords(type) > 0)
      own = unpackMask(b, maskWords[value] = own, type);
    bind(value, travelsPacked(type) ? b.unpack(own, getElement(type)) : own);
  }
}

/// The steps of a loop that is short, and waits for little but its loads; else
/// 0. Unrolled, it has all of them in flight at once.
static int64_t countShortSteps(scf::ForOp loop) {
  constexpr int64_t MostScalars = 2048;
  std::optional<int64_t> end = getConstantIntValue(loop.getUpperBound());
  if (!end || *end > MostScalars || !isZeroInteger(loop.getLowerBound()) ||
      !isOneInteger(loop.getStep()) || loop.getOps<LoadOp>().empty())
    return 0;
  int64_t scalars = 0;
  for (Operation &op : *loop.getBody()) {
    if (op.getNumRegions() > 0 ||
        !(isPure(&op) || isa<LoadOp, memref::LoadOp>(op)))
      return 0;
    for (Type type : op.getResultTypes())
      scalars += hasLayout(type) ? getLayout(type).count(Source::Register) : 1;
  }
  return scalars * *end <= MostScalars ? *end : 0;
}

void Distributor::emit(scf::ForOp op) {
  // The parts that other blocks stored already come in batches that fit.
  bool loadsInputs = llvm::all_of(op.getOps<LoadOp>(), [&](LoadOp load) {
    return isReadOnly(load.getArray());
  });
  if (int64_t steps = loadsInputs ? countShortSteps(op) : 0; steps > 0) {
    Values carried = flatten(op.getInitArgs());
    for (int64_t step = 0; step < steps; ++step) {
      Value number = op.getInductionVar();
      bind(number, {b.integer(b.getRegisterType(number.getType()), step)});
      unflatten(op.getRegionIterArgs(), carried);
      for (Operation &inner : op.getBody()->without_terminator())
        dispatch(&inner);
      carried = flatten(op.getYieldedValues());
    }
    return unflatten(op.getResults(), carried);
  }
  for (AttemptOp attempt : op.getOps<AttemptOp>())
    pauses[attempt] = {b.variable(b.i32(0)), b.variable(b.i32(0))};
  Type wide = b.getRegisterType(op.getInductionVar().getType());
  bool narrow = wide.isInteger(64) &&
                llvm::all_of(op->getOperands().take_front(3), [](Value bound) {
                  return getInterval(bound).isNarrow();
                });
  auto bound = [&](Value value) {
    return b.resize(getOne(value), narrow ? b.getI32Type() : wide);
  };
  Value lower = bound(op.getLowerBound()), upper = bound(op.getUpperBound());
  Value step = bound(op.getStep());
  auto loop =
      scf::ForOp::create(b, lower, upper, step, flatten(op.getInitArgs()),
                         nullptr, op.getUnsignedCmp());
  {
    ThreadBuilder::Scope scope(b, loop.getBody());
    bind(op.getInductionVar(), {b.resize(loop.getInductionVar(), wide)});
    unflatten(op.getRegionIterArgs(), loop.getRegionIterArgs());
    emit(*op.getBody());
  }
  unflatten(op.getResults(), loop.getResults());
}

/// Whether a loop's branch only starts copies. Predicates then stand for it.
static bool onlyCopies(Operation *op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  return branch && !branch.elseBlock() && op->getParentOfType<scf::ForOp>() &&
         llvm::all_of(*branch.thenBlock(), [](Operation &inner) {
           auto copy = dyn_cast<CopyOp>(inner);
           return copy ? copy.getEngine() == Engine::Async
                       : inner.getNumRegions() == 0 && isPure(&inner);
         });
}

/// Whether copies may stay unissued past `op`.
static bool letsCopiesWait(Operation *op, bool uncommitted) {
  if (isa<CopyOp, CommitOp>(op) || onlyCopies(op))
    return !uncommitted;
  auto contract = dyn_cast<ContractOp>(op);
  if (contract && contract.getUnit() == Unit::Mma)
    return getLayout(contract.getType())[1].getExtent() ==
           contract.getType().getDimSize(1);
  return isa<AwaitOp, SlotOp, arith::ConstantOp>(op);
}

void Distributor::emit(scf::IfOp op) {
  if (onlyCopies(op)) {
    predicate = getOne(op.getCondition());
    for (Operation &inner : op.thenBlock()->without_terminator())
      dispatch(&inner);
    predicate = {};
    return;
  }
  auto branch =
      scf::IfOp::create(b, getFlatTypes(b, op.getResultTypes()),
                        getOne(op.getCondition()), op.elseBlock() != nullptr);
  for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions())) {
    if (from.empty())
      continue;
    ThreadBuilder::Scope scope(b, &to.front());
    emit(from.front());
  }
  unflatten(op.getResults(), branch.getResults());
}

/// A chain of `scf.if`s would test the vote again after a skipped attempt,
/// since LLVM threads no jumps for a GPU.
void Distributor::emit(AttemptOp op) {
  // After failing in a row, a warp sits out 0, 1, 3, 7 and then 15 attempts.
  constexpr int64_t LongestPause = 15;
  auto known = pauses.find(op);
  auto [pause, nextPause] =
      known == pauses.end()
          ? std::pair(b.variable(b.i32(0)), b.variable(b.i32(0)))
          : known->second;
  auto load = [&](Value from) -> Value {
    return LLVM::LoadOp::create(b, b.getI32Type(), from);
  };
  auto choice =
      scf::ExecuteRegionOp::create(b, getFlatTypes(b, op.getResultTypes()));
  auto addBlock = [&] { return &choice.getRegion().emplaceBlock(); };
  Block *entry = addBlock(), *quick = addBlock(), *kept = addBlock();
  Block *failed = addBlock(), *sure = addBlock();
  {
    ThreadBuilder::Scope scope(b, entry);
    Value left = load(pause);
    LLVM::StoreOp::create(b, b.make<arith::SubIOp>(left, 1), pause);
    Value tries = b.both(getOne(op.getWorthwhile()),
                         b.compare(CmpIPredicate::sle, left, 0));
    LLVM::CondBrOp::create(b, tries, quick, sure);
  }
  {
    ThreadBuilder::Scope scope(b, quick);
    emit(op.getQuick().front());
    ValueRange yielded = op.getQuick().front().back().getOperands();
    // Pinned, they are finished between the other instructions, not after.
    Values results = flatten(yielded.drop_back());
    for (Value &result : results)
      if (result.getParentBlock() == quick && result.getType().isInteger(32))
        result = b.pin(result)[0];
    Value fine;
    for (Value element : get(yielded.back()))
      fine = b.both(fine, element);
    fine = NVVM::VoteSyncOp::create(b, b.getI1Type(), b.i32(-1), fine,
                                    NVVM::VoteSyncKind::all);
    LLVM::CondBrOp::create(b, fine, kept, failed);
    b.setInsertionPointToEnd(kept);
    for (Value variable : {pause, nextPause})
      LLVM::StoreOp::create(b, b.i32(0), variable);
    scf::YieldOp::create(b, results);
  }
  {
    ThreadBuilder::Scope scope(b, failed);
    Value length = load(nextPause);
    LLVM::StoreOp::create(b, length, pause);
    length = b.make<arith::OrIOp>(b.scale(length, 2), 1);
    LLVM::StoreOp::create(b, b.make<arith::AndIOp>(length, LongestPause),
                          nextPause);
    LLVM::BrOp::create(b, sure);
  }
  {
    ThreadBuilder::Scope scope(b, sure);
    emit(op.getSure().front());
    scf::YieldOp::create(b, flatten(op.getSure().front().back().getOperands()));
  }
  unflatten(op.getResults(), choice.getResults());
}

/// ptxas would give a tile that a loop carries to a wgmma the registers of the
/// last step's, even if it is made while those are in use, and then serialise
/// them. An XOR with a zero that it cannot see is a move that stays.
void Distributor::separateFromOperands(OpOperand &yielded) {
  Value tile = yielded.get();
  Operation *yield = yielded.getOwner(), *maker = tile.getDefiningOp();
  auto loop = dyn_cast<scf::ForOp>(yield->getParentOp());
  if (!loop || !maker || maker->getBlock() != yield->getBlock() ||
      !travelsPacked(tile.getType()))
    return;
  Value carried = loop.getRegionIterArg(yielded.getOperandNumber());
  auto isStillRead = [&](Operation &op) {
    auto finish = dyn_cast<FinishOp>(op);
    auto start = finish ? finish.getSource().getDefiningOp<StartOp>() : nullptr;
    return start && start.getLhs() == carried;
  };
  if (llvm::none_of(
          llvm::make_range(maker->getIterator(), yield->getIterator()),
          isStillRead))
    return;
  Value zero = NVVM::BlockIdYOp::create(b, b.getI32Type());
  Values words = b.pin(flatten(tile));
  for (Value &word : words)
    word = b.make<arith::XOrIOp>(word, zero);
  unflatten(tile, words);
}

void Distributor::dispatch(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<scf::ForOp, scf::IfOp, AttemptOp, RolesOp, SplatOp, AffineOp,
            BroadcastOp, TransposeOp, RescaleOp, FoldOp, ReduceOp, SweepOp,
            ScanOp, LoadOp, StoreOp, CopyOp, memref::LoadOp, memref::StoreOp,
            AllocOp, SlotOp, ReadOp, WriteOp, ContractOp, StartOp, FinishOp,
            SettleOp, BarrierOp, RingOp, AcquireOp, AwaitOp, ReleaseOp, CloseOp,
            CopyOutOp, DrainOp, FollowOp, AnnounceOp, memref::AtomicRMWOp>(
          [&](auto typed) { emit(typed); })
      .Case<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(
          [&](auto typed) { emitAffineScalar(op, typed.getMap()); })
      .Case([&](arith::ConstantOp constant) {
        bind(constant, {b.constant(constant.getValue())});
      })
      .Case([&](scf::YieldOp yield) {
        for (OpOperand &yielded : yield->getOpOperands())
          separateFromOperands(yielded);
        if (yield.getNumOperands() > 0)
          scf::YieldOp::create(b, flatten(yield.getOperands()));
      })
      .Case([](YieldOp) {})
      .Case([&](CommitOp) { uncommitted = true; })
      .Case([&](WaitOp wait) {
        // Groups are counted, and the lowering reads no token.
        nvgpu::DeviceAsyncWaitOp::create(
            b, b.wrap(b.getType<nvgpu::DeviceAsyncTokenType>(), b.i32(0)),
            b.getI32IntegerAttr(static_cast<int32_t>(wait.getLater())));
      })
      .Case([&](TakeTurnOp) { takeTurn(); })
      .Case([&](PassTurnOp) { passTurn(); })
      .Default([&](Operation *) { emitElementwise(op); });
}

void Distributor::emit(Block &block) {
  for (Operation *op = block.empty() ? nullptr : &block.front(); op;
       op = op->getNextNode()) {
    b.setLoc(op->getLoc());
    if (!letsCopiesWait(op, uncommitted))
      issueCopies();
    PartialRun run = PartialRun::find(op);
    if (run.ops.empty()) {
      dispatch(op);
      continue;
    }
    issueCopies();
    auto zeros =
        llvm::map_to_vector(getFlatTypes(b, ValueRange(run.results).getTypes()),
                            [&](Type type) { return b.zero(type); });
    auto work = [&] {
      for (Operation *each : run.ops) {
        b.setLoc(each->getLoc());
        dispatch(each);
      }
      return flatten(run.results);
    };
    Value busy = b.compare(CmpIPredicate::ult, warp, run.warps);
    if (zeros.empty())
      b.when(busy, work);
    else
      unflatten(run.results, b.either(busy, work, zeros));
    op = run.ops.back();
  }
  issueCopies();
}
