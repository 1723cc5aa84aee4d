//===- OverlapContractions.cpp - Keep wgmma in flight under other work ----===//

#include "Outline.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"

namespace ncd::tile {
#define GEN_PASS_DEF_OVERLAPCONTRACTIONSPASS
#include "ncd/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace ncd::tile

using namespace mlir;
using namespace ncd::tile;

//===----------------------------------------------------------------------===//
// Within a step
//===----------------------------------------------------------------------===//

/// Such a contraction starts and finishes in one branch.
static bool leavesWarpsIdle(ContractOp op) {
  return hasLayout(op.getType()) &&
         getLayout(op.getType())[0].getExtent() > op.getType().getDimSize(0);
}

static FinishOp split(ContractOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value pending =
      StartOp::create(builder, builder.getType<PendingType>(op.getType()),
                      op.getLhs(), op.getRhs(), op.getAccumulator(),
                      op.getLhsTransposed(), op.getRhsTransposed());
  auto finish = FinishOp::create(builder, pending, 0);
  op->replaceAllUsesWith(finish);
  op.erase();
  return finish;
}

/// The releases that wait for `finish`, which follow it directly.
static SmallVector<ReleaseOp> getReleases(Operation *finish) {
  SmallVector<ReleaseOp> releases;
  for (Operation *op = finish->getNextNode(); isa_and_present<ReleaseOp>(op);
       op = op->getNextNode())
    releases.push_back(cast<ReleaseOp>(op));
  return releases;
}

/// Finishes after the next contraction starts, if that one does not need the
/// result, or needs it only as its accumulator.
static void finishLater(FinishOp finish) {
  SmallVector<ReleaseOp> releases = getReleases(finish);
  Operation *next = releases.empty() ? finish : releases.back().getOperation();
  do
    next = next->getNextNode();
  while (isa_and_present<AwaitOp, SlotOp>(next));
  auto start = dyn_cast_if_present<StartOp>(next);
  if (!start || start.getLhs() == finish.getResult())
    return;
  Operation *last = start;
  if (start.getAccumulator() != finish.getResult()) {
    finish->moveAfter(start);
    last = finish;
  } else if (finish->hasOneUse()) {
    start.getAccumulatorMutable().assign(finish.getSource());
    finish.erase();
    last = start->getNextNode();
  } else {
    return;
  }
  for (ReleaseOp release : releases)
    release->moveAfter(last);
}

/// An operand that also stays in registers is written to shared memory, with
/// the barriers that this takes, under the contractions before its reader.
static void writeWhenNeeded(WriteOp write) {
  Operation *reader = write->getNextNode();
  while (reader &&
         !llvm::is_contained(reader->getOperands(), write.getBuffer()) &&
         reader->getNumRegions() == 0)
    reader = reader->getNextNode();
  if (isa_and_present<StartOp>(reader) &&
      llvm::any_of(write.getSource().getUsers(), [&](Operation *user) {
        return user->getBlock() == reader->getBlock() &&
               reader->isBeforeInBlock(user);
      }))
    write->moveBefore(reader);
}

/// Whether `op` must come after the contraction that `finish` waits for.
static bool needsFinished(Operation *op, FinishOp finish) {
  auto start = finish.getSource().getDefiningOp<StartOp>();
  auto isRead = [&](Value buffer) {
    return llvm::any_of(start->getOperands(), [&](Value operand) {
      return isa<BufferType>(operand.getType()) &&
             getAllocation(operand) == getAllocation(buffer);
    });
  };
  return !start || op->hasTrait<OpTrait::IsTerminator>() ||
         op->walk([&](Operation *inner) {
             auto write = dyn_cast<WriteOp>(inner);
             auto copy = dyn_cast<CopyOp>(inner);
             return WalkResult(failure(
                 (inner != op && isa<StartOp, scf::ForOp>(inner)) ||
                 llvm::is_contained(inner->getOperands(), finish.getResult()) ||
                 (write && isRead(write.getBuffer())) ||
                 (copy && isRead(copy.getBuffer()))));
           }).wasInterrupted();
}

/// Moves each wait of a step down to the first op that needs it. Contractions
/// finish in order, and the slots that they read are released behind them.
static void finishWhenNeeded(scf::ForOp loop) {
  llvm::for_each(llvm::to_vector(loop.getOps<WriteOp>()), writeWhenNeeded);
  SmallVector<Operation *> waiting;
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(*loop.getBody()))) {
    auto release = dyn_cast<ReleaseOp>(op);
    if (isa<FinishOp>(op) || (release && !waiting.empty() &&
                              !release.getToken().getDefiningOp<AcquireOp>())) {
      waiting.push_back(op);
      continue;
    }
    auto *end = waiting.begin();
    for (auto *each = waiting.begin(); each != waiting.end(); ++each)
      if (auto finish = dyn_cast<FinishOp>(*each);
          finish ? needsFinished(op, finish) : each == end)
        end = each + 1;
    for (Operation *due : llvm::make_range(waiting.begin(), end))
      due->moveBefore(op);
    waiting.erase(waiting.begin(), end);
  }
}

/// Issues the copies for later steps under a step's first contraction.
static void prefetchLater(scf::ForOp loop) {
  auto commits = loop.getOps<CommitOp>();
  auto starts = loop.getOps<StartOp>();
  if (commits.empty() || starts.empty())
    return;
  Operation *commit = *commits.begin(), *start = *starts.begin();
  Operation *copies = commit->getPrevNode();
  if (!isa_and_present<scf::IfOp>(copies) || copies->getNumResults() != 0 ||
      start->isBeforeInBlock(commit) ||
      !llvm::all_of(
          llvm::make_range(commit->getIterator(), start->getIterator()),
          [&](Operation &op) {
            return &op == commit || isa<AwaitOp>(op) || isPure(&op);
          }))
    return;
  commit->moveAfter(start);
  copies->moveAfter(start);
}

/// Lets each wait leave in flight what started after its own contraction.
static void countLater(FinishOp finish) {
  Operation *start = finish.getSource().getDefiningOp<StartOp>();
  if (!start || start->getBlock() != finish->getBlock())
    return;
  int64_t later = 0;
  for (Operation *op = start->getNextNode(); op != finish;
       op = op->getNextNode())
    later += isa<StartOp>(op) ? 1 : 0;
  finish.setLater(later);
}

//===----------------------------------------------------------------------===//
// Across steps
//===----------------------------------------------------------------------===//

/// Rewrites `loop` as `if (any step) { first step; the other steps }`. Returns
/// the loop over the others; `first` maps the body to the first step.
static scf::ForOp peelFirstStep(scf::ForOp loop, IRMapping &first) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Value any = builder.createOrFold<arith::CmpIOp>(
      arith::CmpIPredicate::slt, loop.getLowerBound(), loop.getUpperBound());
  auto branch = scf::IfOp::create(builder, loop.getResultTypes(), any,
                                  /*withElseRegion=*/true);
  loop->replaceAllUsesWith(branch);
  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(builder, loop.getInitArgs());

  builder.setInsertionPointToStart(branch.thenBlock());
  first.map(loop.getInductionVar(), loop.getLowerBound());
  first.map(loop.getRegionIterArgs(), loop.getInitArgs());
  for (Operation &op : loop.getBody()->without_terminator())
    builder.clone(op, first);
  loop.setLowerBound(builder.createOrFold<arith::AddIOp>(loop.getLowerBound(),
                                                         loop.getStep()));
  for (auto [init, next] :
       llvm::zip(loop.getInitArgsMutable(), loop.getYieldedValues()))
    init.set(first.lookupOrDefault(next));
  loop->moveBefore(scf::YieldOp::create(builder, loop.getResults()));
  return loop;
}

namespace {
/// Moves the last ops of each step of a loop into the next step, and those of
/// the last step behind the loop.
class Rotation {
public:
  explicit Rotation(scf::ForOp original)
      : loop(peelFirstStep(original, first)) {}

  /// Delays `ops`, which must be in order, and maps them to their copies behind
  /// the loop. The loop's variable at `late` already holds the previous step's.
  IRMapping delay(ArrayRef<Operation *> ops, std::optional<unsigned> late = {});

  IRMapping first;
  scf::ForOp loop;
};
} // namespace

IRMapping Rotation::delay(ArrayRef<Operation *> ops,
                          std::optional<unsigned> late) {
  SetVector<Value> inputs;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      if (operand.getParentBlock() == loop.getBody() &&
          !llvm::is_contained(ops, operand.getDefiningOp()))
        inputs.insert(operand);
  if (late)
    inputs.remove(loop.getRegionIterArg(*late));
  SmallVector<Value> carried(inputs.getArrayRef());
  auto inits = llvm::map_to_vector(
      carried, [&](Value value) { return first.lookup(value); });
  // The body moves to a new loop, and so do the arguments that are carried.
  auto positions = llvm::map_to_vector(carried, [](Value value) -> int {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument ? static_cast<int>(argument.getArgNumber()) : -1;
  });
  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, inits, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) { return carried; }));
  for (auto [value, position] : llvm::zip(carried, positions))
    if (position >= 0)
      value = loop.getBody()->getArgument(position);

  IRMapping after;
  after.map(carried, loop.getResults().take_back(carried.size()));
  if (late)
    after.map(loop.getRegionIterArg(*late), loop.getResult(*late));
  rewriter.setInsertionPointAfter(loop);
  for (Operation *op : ops) {
    rewriter.clone(*op, after);
    for (auto [value, previous] :
         llvm::zip(carried, loop.getRegionIterArgs().take_back(carried.size())))
      op->replaceUsesOfWith(value, previous);
  }
  return after;
}

/// The position at which the loop yields `finish`, if nothing else uses it.
static std::optional<unsigned> getYieldPosition(FinishOp finish) {
  if (!finish->hasOneUse() ||
      *finish->user_begin() != finish->getBlock()->getTerminator())
    return std::nullopt;
  return finish->use_begin()->getOperandNumber();
}

/// Whether the operands in shared memory can be held for one more step: they
/// do not change in the loop, or their producer has another slot to fill.
static bool canHoldOperands(StartOp start, scf::ForOp loop) {
  return llvm::all_of(start->getOperands(), [&](Value operand) {
    if (!isa<BufferType>(operand.getType()))
      return true;
    auto slot = operand.getDefiningOp<SlotOp>();
    auto await = slot ? slot.getToken().getDefiningOp<AwaitOp>() : AwaitOp();
    if (!await || !await.getRing().getType().getSignalled())
      return loop.isDefinedOutsideOfLoop(operand);
    return loop.isDefinedOutsideOfLoop(operand) ||
           await.getRing().getType().getSlots() > 1;
  });
}

static bool hasNestedContraction(scf::ForOp loop) {
  return llvm::any_of(collect<StartOp>(loop), [&](StartOp start) {
    return start->getParentOp() != loop;
  });
}

/// Whether every contraction of the loop only adds to its own accumulator.
static bool onlyAccumulates(scf::ForOp loop) {
  for (StartOp start : loop.getOps<StartOp>())
    if (isTile(start.getLhs().getType()) || !canHoldOperands(start, loop))
      return false;
  for (FinishOp finish : loop.getOps<FinishOp>()) {
    std::optional<unsigned> position = getYieldPosition(finish);
    Value root = finish.getSource();
    while (auto start = root ? root.getDefiningOp<StartOp>() : StartOp())
      root = start.getAccumulator();
    if (!position || root != loop.getRegionIterArg(*position) ||
        !root.hasOneUse())
      return false;
  }
  return !loop.getOps<FinishOp>().empty();
}

/// Each step then waits only for the contractions of the step before.
static void keepAccumulating(scf::ForOp original) {
  Rotation rotation(original);
  auto finishes = llvm::to_vector(rotation.loop.getOps<FinishOp>());
  auto releases =
      llvm::to_vector_of<Operation *>(rotation.loop.getOps<ReleaseOp>());
  rotation.delay(releases);
  scf::ForOp loop = rotation.loop;

  ImplicitLocOpBuilder builder(loop.getLoc(), loop.getBody()->getTerminator());
  SettleOp::create(builder, llvm::range_size(loop.getOps<StartOp>()));
  for (Operation *release : releases) {
    release->moveBefore(loop.getBody()->getTerminator());
    rotation.first.lookup(release)->erase();
  }
  builder.setInsertionPointAfter(loop);
  for (FinishOp finish : finishes) {
    unsigned position = finish->use_begin()->getOperandNumber();
    for (Operation *op : {finish.getOperation(),
                          rotation.first.lookup(finish.getOperation())}) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
    }
    Value result = loop.getResult(position);
    Type pending = loop.getInitArgs()[position].getType();
    loop.getRegionIterArg(position).setType(pending);
    result.setType(pending);
    auto last = FinishOp::create(builder, result, 0);
    result.replaceAllUsesExcept(last, last);
  }
  // The first step need not read an accumulator of zeros.
  for (StartOp start : loop->getBlock()->getOps<StartOp>())
    if (start.getAccumulator() &&
        isNeutral(Combiner::Add, start.getAccumulator()))
      start.getAccumulatorMutable().clear();
}

/// The loop's last contraction, if it can wait for the next step: it adds to an
/// accumulator that nothing else reads.
static FinishOp findDelayable(scf::ForOp loop) {
  auto starts = llvm::to_vector(loop.getOps<StartOp>());
  if (starts.size() < 2)
    return {};
  StartOp last = starts.pop_back_val();
  auto finish = dyn_cast<FinishOp>(last->getNextNode());
  if (!finish || finish.getSource() != last.getResult() ||
      !isTile(last.getLhs().getType()) || !canHoldOperands(last, loop))
    return {};
  std::optional<unsigned> position = getYieldPosition(finish);
  if (!position || !getRepairs(loop.getRegionIterArg(*position), last))
    return {};
  return finish;
}

/// Moves ahead of the delayed contraction's last run the releases of what only
/// the others read, so that a producer can fetch a block's next piece sooner.
static void releaseSooner(scf::ForOp loop) {
  auto branch = cast<scf::IfOp>(loop->getParentOp());
  for (ReleaseOp release : getReleases(branch)) {
    auto isReadLater = [&](Operation *slot) {
      return llvm::any_of(slot->getUsers(), [&](Operation *user) {
        Operation *op = loop->getBlock()->findAncestorOpInBlock(*user);
        return op && loop->isBeforeInBlock(op);
      });
    };
    if (llvm::any_of(release.getToken().getUsers(), isReadLater))
      continue;
    OpBuilder::atBlockBegin(branch.elseBlock()).clone(*release);
    release->moveAfter(loop);
  }
}

/// Starts the last contraction of a step right after the first ones of the next
/// step, so that it runs under that step's element-wise work.
static void delayLastContraction(scf::ForOp original, FinishOp finish) {
  auto start = finish.getSource().getDefiningOp<StartOp>();
  unsigned position = finish->use_begin()->getOperandNumber();
  SmallVector<Operation *> late =
      getRepairs(original.getRegionIterArg(position), start)
          .value_or(SmallVector<Operation *>());
  // Narrowing the next operand early would need a second set of registers.
  auto narrow = start.getLhs().getDefiningOp<arith::TruncFOp>();
  if (narrow && narrow->hasOneUse() && narrow->getBlock() == start->getBlock())
    late.push_back(narrow);

  // An attempt narrows it early in any case, and so waits if it lacks them.
  Operation *maker = start.getLhs().getDefiningOp<AttemptOp>();
  bool cramped = maker && maker->getBlock() == start->getBlock() &&
                 ncd::readChoice<ncd::LoopChoice>(original).cramped;

  OpBuilder builder(start);
  SmallVector<Operation *> delayed{start, finish};
  if (auto slot = start.getRhs().getDefiningOp<SlotOp>();
      slot && slot->getBlock() == start->getBlock()) {
    delayed.insert(delayed.begin(), builder.clone(*slot));
    start.getRhsMutable().set(delayed.front()->getResult(0));
  }
  llvm::append_range(delayed, getReleases(finish));
  Rotation rotation(original);
  scf::ForOp loop = rotation.loop;

  // The loop now carries the accumulator as it goes into the contraction.
  BlockArgument sum = loop.getRegionIterArg(position);
  loop.getInitArgsMutable()[position].set(
      rotation.first.lookup(start.getAccumulator()));
  sum.replaceAllUsesWith(finish.getResult());
  loop.getBody()->getTerminator()->setOperand(position, start.getAccumulator());
  start.getAccumulatorMutable().assign(sum);
  IRMapping after = rotation.delay(delayed, position);
  loop = rotation.loop;
  loop->getBlock()->getTerminator()->setOperand(
      position, after.lookup(finish.getResult()));
  for (Operation *op : llvm::reverse(delayed))
    rotation.first.lookup(op)->erase();
  for (Operation *op : llvm::reverse(late))
    op->moveAfter(delayed.back());

  auto starts = llvm::to_vector(loop.getOps<StartOp>());
  Operation *previous = starts[starts.size() - 2];
  start->moveAfter(previous);
  if (delayed.front() != start)
    delayed.front()->moveBefore(start);
  if (cramped && start->isBeforeInBlock(maker))
    for (Operation *op :
         llvm::make_range(llvm::find(delayed, finish), delayed.end()))
      op->moveBefore(maker);
  releaseSooner(loop);
  if (loop->getParentOfType<KernelOp>().warps() > WarpsPerGroup &&
      loop->getParentOfType<RolesOp>() &&
      llvm::all_of(
          llvm::make_range(starts[0]->getIterator(), start->getIterator()),
          llvm::IsaPred<StartOp, AwaitOp, SlotOp>)) {
    builder.setInsertionPoint(starts[0]);
    TakeTurnOp::create(builder, loop.getLoc());
    builder.setInsertionPointAfter(start);
    PassTurnOp::create(builder, loop.getLoc());
  }
}

static void overlapSteps(scf::ForOp loop) {
  if (hasNestedContraction(loop))
    return;
  bool across = ncd::readChoice<ncd::LoopChoice>(loop).overlaps;
  if (across && onlyAccumulates(loop))
    keepAccumulating(loop);
  else if (FinishOp finish = across ? findDelayable(loop) : FinishOp())
    delayLastContraction(loop, finish);
  else
    finishWhenNeeded(loop);
}

namespace {
struct OverlapContractions
    : ncd::tile::impl::OverlapContractionsPassBase<OverlapContractions> {
  void runOnOperation() override {
    for (KernelOp kernel : claimKernels(getOperation(), *this)) {
      SmallVector<FinishOp> finishes;
      for (ContractOp op : collect<ContractOp>(kernel))
        if (op.getUnit() == Unit::Wgmma && !leavesWarpsIdle(op))
          finishes.push_back(split(op));
      if (finishes.empty())
        continue;
      llvm::for_each(finishes, finishLater);
      llvm::for_each(collect<scf::ForOp>(kernel), overlapSteps);
      llvm::for_each(collect<scf::ForOp>(kernel), prefetchLater);
      llvm::for_each(collect<FinishOp>(kernel), countLater);
      simplify(kernel);
    }
  }
};
} // namespace
