//===- Utils.cpp - What the passes on tiles share -------------------------===//

#include "Utils.h"
#include "HandOver.h"

#include "ncd/Support/Marks.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace ncd::tile;

void ncd::tile::simplify(KernelOp kernel) {
  IRRewriter rewriter(kernel.getContext());
  (void)runRegionDCE(rewriter, kernel.getRegion());
  for (CopyOp copy : collect<CopyOp>(kernel))
    if (auto alloc = copy.getBuffer().getDefiningOp<AllocOp>();
        alloc && alloc->hasOneUse()) {
      copy.erase();
      alloc.erase();
    }
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, kernel);
}

Value ncd::tile::conjoin(ImplicitLocOpBuilder &builder,
                         ArrayRef<Value> conditions) {
  if (conditions.size() == 1)
    return conditions.front();
  size_t half = conditions.size() / 2;
  Value first = conjoin(builder, conditions.take_front(half));
  return arith::AndIOp::create(builder, first,
                               conjoin(builder, conditions.drop_front(half)));
}

Layout ncd::tile::getCoalescedLayout(AccessOpInterface access) {
  unsigned minor = getMinorDim(access);
  return Layout::getBlocked(access.getTileShape(),
                            access->getParentOfType<KernelOp>().warps(), minor,
                            getVectorWidth(access, minor));
}

bool ncd::tile::isCoalesced(AccessOpInterface access, const Layout &layout) {
  constexpr int64_t SectorBytes = 32;
  unsigned minor = getMinorDim(access);
  int64_t run = layout[minor].getWarpRun();
  int64_t bytes = getByteWidth(access.getArray().getType().getElementType());
  return !isContiguous(access, minor) || run * bytes >= SectorBytes ||
         run >= getCoalescedLayout(access)[minor].getWarpRun();
}

bool ncd::tile::isScattered(StoreOp store) {
  RankedTensorType type = store.getSource().getType();
  return type.getRank() == 2 && hasLayout(type) &&
         llvm::none_of(store.getSymbols().getTypes(), isTile) &&
         !isCoalesced(store, getLayout(type));
}

Value ncd::tile::writeToShared(ImplicitLocOpBuilder &builder, Value tile) {
  Value buffer = AllocOp::create(
      builder, BufferType::getFor(cast<RankedTensorType>(tile.getType())));
  WriteOp::create(builder, tile, buffer);
  return buffer;
}

void ncd::tile::takeTurn(AccessOpInterface first, Operation *last) {
  ImplicitLocOpBuilder builder(first.getLoc(), first);
  FollowOp::create(builder, first.getArray(), first.getSymbols().back());
  builder.setInsertionPointAfter(last);
  AnnounceOp::create(builder, first.getArray(), first.getSymbols().back());
}

void ncd::tile::transposeSubscripts(AccessOpInterface access) {
  Builder builder(access.getContext());
  SmallVector<AffineExpr> swapped{builder.getAffineDimExpr(1),
                                  builder.getAffineDimExpr(0)};
  unsigned symbols = access.getSymbols().size();
  access->setAttr("indices",
                  AffineMapAttr::get(access.getIndices().replaceDimsAndSymbols(
                      swapped, {}, 2, symbols)));
  if (IntegerSetAttr guard = access.getGuardAttr())
    access->setAttr("guard",
                    IntegerSetAttr::get(guard.getValue().replaceDimsAndSymbols(
                        swapped, {}, 2, symbols)));
}

CopyOp ncd::tile::loadThroughShared(LoadOp load) {
  ImplicitLocOpBuilder builder(load.getLoc(), load);
  RankedTensorType type = load.getType();
  bool transposed = type.getRank() == 2 && getMinorDim(load) == 0 &&
                    llvm::none_of(load.getSymbols().getTypes(), isTile);
  if (transposed) {
    transposeSubscripts(load);
    type = getTransposedType(type);
  }
  Value buffer = AllocOp::create(builder, BufferType::getFor(type));
  auto copy = CopyOp::create(builder, Engine::Threads, buffer, load.getArray(),
                             load.getSymbols(), load.getIndices(),
                             load.getGuardAttr(), LayoutAttr(), IntegerAttr());
  copyChoice(load, copy);
  Value tile = ReadOp::create(builder, type, buffer);
  if (transposed)
    tile = TransposeOp::create(builder, load.getType(), tile);
  load.replaceAllUsesWith(tile);
  load.erase();
  return copy;
}

static bool isRepeatable(Operation *root, bool allowTiles) {
  WalkResult walk = root->walk([&](Operation *op) {
    bool harmless = op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ||
                    isMemoryEffectFree(op) || isa<LoadOp, memref::LoadOp>(op);
    bool tiles = llvm::any_of(op->getResultTypes(), isTile);
    return harmless && (allowTiles || !tiles) ? WalkResult::advance()
                                              : WalkResult::interrupt();
  });
  return !walk.wasInterrupted();
}

LogicalResult ncd::tile::collectSlice(ValueRange values, Operation *scope,
                                      bool allowTiles, Slice &slice,
                                      function_ref<bool(Value)> given) {
  for (Value value : values) {
    if (!scope->isAncestor(value.getParentRegion()->getParentOp()) ||
        (given && given(value)))
      continue;
    Operation *op = value.getDefiningOp();
    if (!op) {
      auto loop = dyn_cast<scf::ForOp>(value.getParentRegion()->getParentOp());
      if (loop ? value != loop.getInductionVar()
               : !isa<KernelOp>(value.getParentRegion()->getParentOp()))
        return failure();
      continue;
    }
    if (slice.contains(op))
      continue;
    SetVector<Value> inputs(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), inputs);
    if (!isRepeatable(op, allowTiles) ||
        failed(collectSlice(inputs.getArrayRef(), scope, allowTiles, slice,
                            given)))
      return failure();
    slice.insert(op);
  }
  return success();
}

SmallVector<Value> ncd::tile::getControls(Operation *op) {
  SmallVector<Value> values;
  for (op = op->getParentOp(); !isa<KernelOp>(op); op = op->getParentOp())
    llvm::append_range(
        values, op->getOperands().take_front(isa<scf::ForOp>(op) ? 3 : 1));
  return values;
}

LogicalResult ncd::tile::collectProducerSlice(AccessOpInterface access,
                                              Slice &slice) {
  auto kernel = access->getParentOfType<KernelOp>();
  SmallVector<Value> values(access.getSymbols());
  values.append(getControls(access));
  // An adder is handed nothing.
  return isa<CopyOp>(*access)
             ? collectScalarSlice(values, kernel, slice)
             : collectSlice(values, kernel, /*allowTiles=*/false, slice);
}

bool ncd::tile::isLaggingMaximum(Operation *op) {
  return isa<arith::MaximumFOp, arith::MaxNumFOp>(op) &&
         op->hasAttr(mayLagAttrName);
}

std::pair<Operation *, Operation *> ncd::tile::getReaders(CopyOp copy) {
  Operation *first = nullptr, *last = nullptr;
  for (Operation *user : copy.getBuffer().getUsers()) {
    Operation *op = copy->getBlock()->findAncestorOpInBlock(*user);
    if (!op || op == copy)
      continue;
    if (!first || op->isBeforeInBlock(first))
      first = op;
    if (!last || last->isBeforeInBlock(op))
      last = op;
  }
  return {first, last};
}
