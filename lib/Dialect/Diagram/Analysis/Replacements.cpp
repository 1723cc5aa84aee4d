//===- Replacements.cpp - Results that take an argument's memory ----------===//

#include "ncd/Dialect/Diagram/Analysis/Replacements.h"

#include "ncd/Dialect/Diagram/IR/Merges.h"
#include "ncd/Support/IndexAlgebra.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace ncd::diagram {

constexpr StringLiteral markName = "ncd.replaced_by";

static OperandRange getResults(func::FuncOp function) {
  return function.front().getTerminator()->getOperands();
}

/// The result that an argument's mark names, if it is a valid one.
static std::optional<unsigned> readMark(func::FuncOp function,
                                        BlockArgument argument) {
  auto mark =
      function.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), markName);
  if (!mark || mark.getValue().uge(function.getNumResults()))
    return std::nullopt;
  unsigned number = mark.getValue().getZExtValue();
  auto old = dyn_cast<ArrayType>(argument.getType());
  auto next = dyn_cast<ArrayType>(function.getResultTypes()[number]);
  if (!old || !next || old.getElementType() != next.getElementType() ||
      old.getRank() != next.getRank())
    return std::nullopt;
  return number;
}

LogicalResult checkReplacements(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), markName) &&
        !readMark(function, argument))
      return emitError(argument.getLoc(), "'")
             << markName
             << "' must be the number of a result with this argument's element "
                "type and number of axes";
  return success();
}

void readBeforeReplacing(func::FuncOp function) {
  Block &body = function.front();
  // For a writer, the readers that have been put ahead of it.
  DenseMap<Operation *, SmallVector<Operation *>> readers;
  auto putAhead = [&](Operation *reader, Operation *writer) {
    DenseSet<Operation *> needed{reader};
    SmallVector<Operation *> moved;
    for (Operation *op = reader; writer->isBeforeInBlock(op);
         op = op->getPrevNode()) {
      if (!needed.contains(op))
        continue;
      moved.push_back(op);
      SetVector<Value> inputs(llvm::from_range, op->getOperands());
      getUsedValuesDefinedAbove(op->getRegions(), inputs);
      for (Value input : inputs)
        needed.insert(input.getDefiningOp());
      needed.insert_range(readers.lookup(op));
    }
    if (needed.contains(writer))
      return;
    for (Operation *op : llvm::reverse(moved))
      op->moveBefore(writer);
    readers[writer].push_back(reader);
  };
  for (BlockArgument argument : function.getArguments())
    if (std::optional<unsigned> number = readMark(function, argument))
      if (auto writer = getResults(function)[*number].getDefiningOp<KernelOp>())
        for (Operation *user : argument.getUsers())
          if (Operation *reader = body.findAncestorOpInBlock(*user);
              isa<KernelOp>(reader))
            putAhead(reader, writer);
}

static AffineExpr countElements(ArrayType type, const AxisSizes &sizes) {
  AffineExpr count = getAffineConstantExpr(1, type.getContext());
  for (Axis axis : type.getAxes())
    count = count * sizes.getSize(axis);
  return normalize(count);
}

/// The indices of `op`, in the positions along the axes of `part`. None if they
/// need anything else.
static std::optional<SmallVector<AffineExpr>> getPlace(IndexedOp op,
                                                       ArrayType part) {
  if (!op.getIndices().empty())
    return std::nullopt;
  SmallVector<AffineExpr> positions;
  for (Axis axis : op.getPartType().getAxes()) {
    const Axis *same = llvm::find(part.getAxes(), axis);
    if (axis.size != 1 && same == part.getAxes().end())
      return std::nullopt;
    positions.push_back(
        axis.size == 1
            ? getAffineConstantExpr(0, op.getContext())
            : getAffineDimExpr(same - part.getAxes().begin(), op.getContext()));
  }
  return llvm::map_to_vector(op.getMap().getResults(), [&](AffineExpr index) {
    return normalize(index.replaceDims(positions));
  });
}

/// Whether `store` must wait for `load`, however the back end orders the two.
static bool isMadeFrom(TransferBackOp store, TransferOp load) {
  SetVector<Value> reached;
  reached.insert(load);
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner(), *parent = user->getParentOp();
      if (isa<YieldOp>(user) && isa<StreamOp, IfOp>(parent))
        reached.insert(parent->getResult(use.getOperandNumber()));
      else if (!isa<StreamOp, IfOp>(user))
        reached.insert_range(user->getResults());
    }
  return reached.contains(store.getValue());
}

/// Why `store` could write a place that `load` has yet to read.
static StringRef findRace(TransferOp load, TransferBackOp store,
                          const AxisSizes &sizes) {
  // A kernel fills its result, so with as many positions as places, each place
  // belongs to one position.
  ArrayType part = store.getPartType();
  auto place = getPlace(store, part);
  if (!place || place != getPlace(load, part) ||
      load.getExtents() != store.getExtents() ||
      countElements(part, sizes) != countElements(store.getWholeType(), sizes))
    return "its kernel reads the old elements in another order";
  // All the blocks of a split run what comes before its stream.
  StreamOp split = findMergedStream(store->getParentOfType<KernelOp>());
  Operation *read =
      split ? split->getBlock()->findAncestorOpInBlock(*load) : nullptr;
  bool isShared = read && read->isBeforeInBlock(split);
  for (Operation *outer = store->getParentOp(); !isa<KernelOp>(outer);
       outer = outer->getParentOp())
    for (RelabelAttr relabel : getRelabels(outer))
      isShared |= !part.find(relabel.getAxis().name);
  if (isShared)
    return "several blocks or steps read each old element";
  if (!isMadeFrom(store, load))
    return "its kernel reads the old value for another result";
  return {};
}

static StringRef findObstacle(BlockArgument argument, Value result,
                              const AxisSizes &sizes) {
  auto kernel = result.getDefiningOp<KernelOp>();
  if (!kernel || kernel.getUpdated())
    return "no one kernel writes it";
  for (auto [old, next] : llvm::zip_equal(arrayTypeOf(argument).getAxes(),
                                          arrayTypeOf(result).getAxes()))
    if (old.size != next.size ||
        normalize(sizes.getSize(old)) != normalize(sizes.getSize(next)))
      return "their sizes may differ";
  Value name =
      kernel.getBody()->getArgument(cast<OpResult>(result).getResultNumber());
  auto store = dyn_cast<TransferBackOp>(*name.user_begin());
  if (!store || store.adds())
    return "blocks add it up from zero";
  for (Operation *user : argument.getUsers()) {
    auto load = dyn_cast<TransferOp>(user);
    Operation *reader = kernel->getBlock()->findAncestorOpInBlock(*user);
    if (!load || kernel->isBeforeInBlock(reader))
      return "a later kernel needs the old value";
    if (reader != kernel)
      continue;
    if (!name.hasOneUse())
      return "its kernel may write an element twice";
    if (StringRef race = findRace(load, store, sizes); !race.empty())
      return race;
  }
  return {};
}

/// The argument that kernels update into `result`, if there is one.
static BlockArgument findUpdated(Value result) {
  for (auto kernel = result.getDefiningOp<KernelOp>();
       kernel && kernel.getUpdated();
       kernel = kernel.getUpdated().getDefiningOp<KernelOp>())
    if (auto argument = dyn_cast<BlockArgument>(kernel.getUpdated()))
      return argument;
  return {};
}

SmallVector<Replacement> findReplacements(func::FuncOp function,
                                          const AxisSizes &sizes) {
  SmallVector<Replacement> found;
  DenseSet<Value> taken;
  for (auto [number, result] : llvm::enumerate(getResults(function)))
    if (BlockArgument argument = findUpdated(result)) {
      found.push_back({argument, unsigned(number), {}});
      taken.insert_range(std::array<Value, 2>{argument, result});
    }
  for (BlockArgument argument : function.getArguments()) {
    std::optional<unsigned> number = readMark(function, argument);
    if (!number || taken.contains(argument))
      continue;
    Value result = getResults(function)[*number];
    StringRef obstacle = taken.contains(result)
                             ? "it has replaced another argument"
                             : findObstacle(argument, result, sizes);
    found.push_back({argument, *number, obstacle});
    if (obstacle.empty())
      taken.insert(result);
  }
  return found;
}

} // namespace ncd::diagram
