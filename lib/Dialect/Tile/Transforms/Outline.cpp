//===- Outline.cpp - The outline of a kernel on tiles ---------------------===//

#include "Outline.h"
#include "Gathering.h"
#include "HandOver.h"

#include "ncd/Dialect/Tile/Analysis/HostValues.h"
#include "ncd/Mapping/HandOver.h"
#include "ncd/Mapping/Scans.h"
#include "ncd/Runtime/Limits.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace ncd;
using namespace ncd::tile;

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

static bool feedsRows(Value value, DenseSet<Value> &seen) {
  if (!seen.insert(value).second)
    return false;
  return llvm::any_of(value.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<ReduceOp, ScanOp>(user) ||
        (isa<ContractOp>(user) && use.getOperandNumber() == 0))
      return true;
    if (isa<scf::YieldOp>(user))
      return feedsRows(user->getParentOp()->getResult(use.getOperandNumber()),
                       seen);
    if (auto loop = dyn_cast<scf::ForOp>(user))
      return feedsRows(loop.getTiedLoopRegionIterArg(&use), seen);
    return user->getNumResults() == 1 && feedsRows(user->getResult(0), seen);
  });
}

MatrixProduct ncd::tile::outlineProduct(ContractOp op) {
  Contraction product(op);
  DenseSet<Value> seen;
  return {getElement(op.getLhs().getType()),
          getElement(op.getType()),
          product.getM(),
          product.getN(),
          product.getK(),
          !op.getLhsTransposed(),
          op.getRhsTransposed(),
          op.getLhs().getDefiningOp<ReadOp>() != nullptr,
          feedsRows(op, seen),
          readChoice(op, ProductChoice::any())};
}

std::optional<SmallVector<Operation *>>
ncd::tile::getRepairs(Value argument, Contraction product) {
  SmallVector<Operation *> repairs;
  for (Value value = argument; value.hasOneUse();
       value = repairs.back()->getResult(0)) {
    Operation *user = *value.user_begin();
    if (value == product.accumulator)
      return repairs;
    if (!isElementwiseOnTiles(user) ||
        user->getBlock() != product.result.getParentBlock())
      break;
    repairs.push_back(user);
  }
  return std::nullopt;
}

static Outline::Product::Sum classifySum(ContractOp op) {
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  Value sum = op.getAccumulator();
  if (!sum || !loop)
    return Outline::Product::Fresh;
  for (Value argument : loop.getRegionIterArgs())
    if (auto repairs = getRepairs(argument, op))
      return repairs->empty() ? Outline::Product::Carried
                              : Outline::Product::Repaired;
  if (auto rescale = sum.getDefiningOp<RescaleOp>())
    sum = rescale.getSource();
  return sum.getDefiningOp<ContractOp>() && sum.hasOneUse()
             ? Outline::Product::Continued
             : Outline::Product::Fresh;
}

static int64_t countLagging(scf::ForOp loop) {
  for (ReduceOp reduce : loop.getOps<ReduceOp>())
    if (RankedTensorType scores = reduce.getSource().getType();
        llvm::any_of(reduce->getUsers(), isLaggingMaximum) &&
        hasLayout(scores) &&
        getLayout(scores)[reduce.getDim()].count(Source::Warp) == 1)
      return scores.getNumElements();
  return 0;
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

/// Whether any of `values` may change with the block position `id`.
static bool dependsOn(ValueRange values, Value id) {
  Slice slice;
  Operation *kernel = id.getParentRegion()->getParentOp();
  if (llvm::is_contained(values, id) ||
      failed(collectSlice(values, kernel, /*allowTiles=*/true, slice)))
    return true;
  return llvm::any_of(id.getUsers(), [&](Operation *user) {
    return llvm::any_of(slice,
                        [&](Operation *op) { return op->isAncestor(user); });
  });
}

/// Whether `op` is under a branch on the count of the blocks that have arrived.
static bool followsArrival(Operation *op) {
  return llvm::any_of(getControls(op), [](Value control) {
    auto test = control.getDefiningOp<arith::CmpIOp>();
    return test && test.getLhs().getDefiningOp<memref::AtomicRMWOp>();
  });
}

Outline::GridAxis::Work ncd::tile::getWorkAlong(BlockArgument id) {
  Outline::GridAxis::Work work = Outline::GridAxis::Even;
  for (CopyOp copy : collect<CopyOp>(id.getOwner()->getParentOp())) {
    auto loop = copy->getParentOfType<scf::ForOp>();
    if (!loop || followsArrival(copy))
      continue;
    if (dependsOn(loop.getUpperBound(), id) &&
        !dependsOn(loop.getLowerBound(), id))
      return Outline::GridAxis::Growing;
    if (dependsOn(getControls(copy), id) || !findHandedOver(copy).empty())
      work = Outline::GridAxis::Uneven;
  }
  return work;
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

static BufferType getBufferType(AccessOpInterface access) {
  Type type = access->getOperand(0).getType();
  return isTile(type) ? BufferType::getFor(cast<RankedTensorType>(type))
                      : cast<BufferType>(type);
}

/// With 128 bytes for each position an array that is too long would take 256
/// GiB, so the launch only refuses it.
SmallVector<TensorMapAxis>
ncd::tile::getOutgrowableAxes(AccessOpInterface access) {
  constexpr int64_t WidePositionBytes = 128;
  MemRefType array = access.getArray().getType();
  std::optional<TensorMap> map = matchTensorMap(access, getBufferType(access));
  return llvm::filter_to_vector(
      map.value_or(TensorMap()).axes, [&](const TensorMapAxis &axis) {
        bool dynamic = false;
        int64_t bytes = getByteWidth(array.getElementType());
        for (auto [dim, size] : llvm::enumerate(array.getShape()))
          if (dim >= axis.firstDim && dim < axis.endDim)
            dynamic |= ShapedType::isDynamic(size);
          else if (ShapedType::isStatic(size))
            bytes *= size;
        return dynamic && bytes < WidePositionBytes;
      });
}

/// The copy that alone fills a buffer, if it has no engine yet.
static CopyOp findOpenCopy(AllocOp alloc) {
  auto fillers = llvm::filter_to_vector(alloc->getUsers(), [](Operation *user) {
    return !isa<ReadOp, ContractOp>(user);
  });
  auto copy = fillers.size() == 1 ? dyn_cast<CopyOp>(fillers[0]) : CopyOp();
  return copy && copy.getEngine() == Engine::Threads &&
                 copy->getBlock() == alloc->getBlock()
             ? copy
             : CopyOp();
}

static void describeCopy(CopyOp copy, KernelOp kernel, bool box,
                         Outline::Buffer &buffer) {
  BufferType type = copy.getBuffer().getType();
  int64_t width = getVectorWidth(copy, type.getShape().size() - 1) *
                  getByteWidth(type.getElementType());
  Slice producer, address;
  buffer.kind = Outline::Buffer::Load;
  buffer.engine = box && succeeded(collectProducerSlice(copy, producer))
                      ? Engine::Tma
                  : width < 4       ? Engine::Threads
                  : canGather(copy) ? Engine::Gather
                                    : Engine::Async;
  buffer.predictable = succeeded(collectSlice(
      copy.getSymbols(), copy->getParentOp(), /*allowTiles=*/true, address));
  Block::BlockArgListType ids = kernel.getBody()->getArguments();
  buffer.byColumn = !ids.empty() && dependsOn(copy.getSymbols(), ids.back());
  buffer.byRow = ids.size() > 1 && dependsOn(copy.getSymbols(), ids.end()[-2]);
  buffer.divisible = matchTensorMap(copy, type, kernel.cluster()).has_value();
}

TileOutline::TileOutline(KernelOp kernel, bool anyLength) {
  launch = kernel.getLaunch();
  given = readChoice(kernel, given);
  if (llvm::any_of(kernel.getOps<ScanOp>(), std::mem_fn(&ScanOp::getChained)))
    keepTicketOrder(*this);
  // Room for two maps stays free, for the padding before the first and for the
  // sizes that persistence adds.
  constexpr int64_t MapBytes = 128;
  tensorMaps = (runtime::kPortableParameterBytes -
                countHostValues(kernel) * int64_t(sizeof(int64_t))) /
                   MapBytes -
               2;
  for (auto [id, count] :
       llvm::zip(kernel.getBody()->getArguments(), kernel.getGrid()))
    grid.push_back({getInterval(count).high,
                    getConstantIntValue(count).has_value(), getWorkAlong(id)});

  Timeline timeline(kernel);
  DenseMap<Operation *, unsigned> numbers;
  auto locate = [&](Operation *op) {
    return Place{numbers.lookup_or(op->getParentOfType<scf::ForOp>(), None),
                 !isa<scf::ForOp, KernelOp>(op->getParentOp())};
  };
  bool arrives = !collect<memref::AtomicRMWOp>(kernel).empty();
  auto addBuffer = [&](Operation *op, Allocation room,
                       AccessOpInterface access) {
    numbers[op] = buffers.size();
    accesses.push_back(access);
    buffers.push_back(
        {locate(op), Buffer::Scratch, room.bytes, room.alignment, room.life});
    if (!access)
      return;
    Buffer &buffer = buffers.back();
    buffer.given = readChoice(access, buffer.given);
    bool box = launch.arch->engine == Engine::Tma &&
               matchTensorMap(access, getBufferType(access)) &&
               (!anyLength || getOutgrowableAxes(access).empty());
    if (auto copy = dyn_cast<CopyOp>(*access))
      return describeCopy(copy, kernel, box, buffer);
    // An arrival covers only what the block's own threads have stored.
    box &= !arrives;
    Slice adder;
    bool adds = cast<StoreOp>(*access).getAdd();
    box &= !adds || succeeded(collectProducerSlice(access, adder));
    buffer.kind = adds ? Buffer::Sum : Buffer::Store;
    buffer.engine = box ? Engine::Tma : Engine::Threads;
  };
  SetVector<Value> handed;
  for (CopyOp copy : collect<CopyOp>(kernel))
    handed.insert_range(findHandedOver(copy));
  for (size_t count = handed.size(); count > 0; --count) {
    accesses.emplace_back();
    buffers.push_back(outlineHandOver());
  }
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      numbers[op] = loops.size();
      loopOps.push_back(loop);
      loops.push_back({timeline.getSpan(op), locate(op).loop,
                       countLagging(loop), readChoice(op, LoopChoice::any())});
    } else if (auto alloc = dyn_cast<AllocOp>(op)) {
      addBuffer(op, timeline.describe(alloc), findOpenCopy(alloc));
    } else if (auto store = dyn_cast<StoreOp>(op);
               store && (store.getAdd() || isScattered(store))) {
      BufferType type = getBufferType(store);
      addBuffer(
          op, {type.getSlotBytes(), type.getAlignment(), timeline.getSpan(op)},
          store);
    } else if (auto contract = dyn_cast<ContractOp>(op)) {
      MatrixProduct product = outlineProduct(contract);
      auto find = [&](Value operand) {
        return numbers.lookup_or(getAllocation(operand), None);
      };
      Placement placement{
          {contract.getUnit(), 0, isTile(contract.getLhs().getType())},
          launch.arch->findInstruction(contract.getUnit(), product.operands,
                                       product.sums),
          product.operands,
          product.sums};
      products.push_back({product, locate(op), placement, classifySum(contract),
                          find(contract.getLhs()), find(contract.getRhs())});
    }
  });
}
