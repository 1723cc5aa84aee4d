//===- Chunks.cpp - Large intermediate arrays, a part at a time -----------===//

#include "Chunks.h"

#include "ncd/Dialect/Diagram/Analysis/Sensitivity.h"
#include "ncd/Dialect/Diagram/Build/AxisNames.h"
#include "ncd/Dialect/Diagram/Build/Rewriting.h"
#include "ncd/Dialect/Diagram/Build/Sort.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;

namespace ncd::diagram {

/// Each chunk has kernels of its own, which take time to compile.
constexpr int64_t maxChunks = 32;
/// Chunks are a multiple of this long, which suits every tile and every copy.
constexpr int64_t alignment = 128;

namespace {

/// A way to do without one large array.
struct Plan {
  Axis axis;
  int64_t length = 0;
  /// The values that are made a chunk at a time, and the axis along which.
  /// What they need of any other value is a slice of it.
  llvm::MapVector<Value, Axis> chunked;
  /// Those whose chunks go through memory.
  SetVector<Value> stored;
  /// Those that are put together: end to end if they have their axis, and
  /// otherwise by the reduction that removed it.
  SmallVector<Value> outputs;
  /// The small computed values that every chunk reads.
  SetVector<Value> shared;
  double workspace = INFINITY;
};

class Planner {
public:
  Planner(func::FuncOp function, ArrayRef<Fusion> fusions, IndexSpace &space);

  /// The plan with the least workspace, if one takes less than half as much.
  std::optional<Plan> choose(Value array, const Gpu &gpu);

  DenseSet<Value> stored;

private:
  double countElements(Value array) {
    return countLongPoints(space, axesOf(array));
  }
  double countBytes(Value array) {
    return countElements(array) * double(getElementBytes(elementTypeOf(array)));
  }
  bool isLarge(Value array) { return countElements(array) >= leastLarge; }
  bool addDescendants(Plan &plan, Value array);
  void keepLastOutputs(Plan &plan);
  bool addAncestors(Plan &plan);
  void measure(Plan &plan, double chunkBytes);

  Block &body;
  IndexSpace &space;
  DenseMap<Value, Need> needs;
  double signatureBytes = 0, leastLarge = 0;
};

/// Writes one chunk of a plan's values.
struct ChunkWriter {
  ArrayBuilder &builder;
  const Plan &plan;
  Axis chunk;
  int64_t offset;
  /// Of the plan's shared values.
  const DenseMap<Value, Value> &copies;
  DenseMap<Value, Value> written;

  Value slice(Value array, Axis axis);
  Value write(Value array);
  Value writeIndexed(IndexedOp op, Axis axis);
};

} // namespace

static Axes replaceAxis(ArrayRef<Axis> axes, Axis from, Axis to) {
  return llvm::map_to_vector(
      axes, [&](Axis axis) { return axis == from ? to : axis; });
}

/// The axis of a view's or a gather's source that `axis` of its result merely
/// renames, if there is one.
static std::optional<Axis> getSourceAxis(IndexSpace &space, IndexedOp op,
                                         Axis axis) {
  std::optional<Axis> found;
  for (auto [source, index] :
       llvm::zip(op.getWholeType().getAxes(), space.getIndices(op))) {
    if (!llvm::is_contained(getLeaves(index), space.at(axis)))
      continue;
    if (found || index != space.at(axis) || source.size != axis.size)
      return std::nullopt;
    found = source;
  }
  return found;
}

/// The axis of an operand whose chunks give those of an op along `axis`.
static std::optional<Axis> getOperandAxis(IndexSpace &space, OpOperand &operand,
                                          Axis axis) {
  auto indexed = dyn_cast<IndexedOp>(operand.getOwner());
  if (indexed && operand.getOperandNumber() == 0)
    return getSourceAxis(space, indexed, axis);
  return hasAxis(operand.get(), axis) ? std::optional(axis) : std::nullopt;
}

/// The converse: the axis along which chunks of an operand give an op's.
static std::optional<Axis> getUserAxis(IndexSpace &space, OpOperand &operand,
                                       Axis axis) {
  Operation *user = operand.getOwner();
  if (isa<MapOp, ReduceOp, ContractOp>(user))
    return axis;
  if (isa<ViewOp, GatherOp>(user))
    for (Axis own : axesOf(user->getResult(0)))
      if (getOperandAxis(space, operand, own) == axis)
        return own;
  return std::nullopt;
}

/// Narrow floats are summed in f32, and rounded once.
static Type getRunningType(Value output) {
  Type element = elementTypeOf(output);
  return isa<FloatType>(element) && getElementBytes(element) < 4
             ? Float32Type::get(element.getContext())
             : element;
}

Planner::Planner(func::FuncOp function, ArrayRef<Fusion> fusions,
                 IndexSpace &space)
    : body(function.front()), space(space) {
  for (const Fusion &fusion : fusions)
    stored.insert_range(fusion.results);
  for (Value array : body.getArguments())
    signatureBytes += countBytes(array);
  for (Value array : body.getTerminator()->getOperands())
    signatureBytes += countBytes(array);
}

/// Adds the large values that are made from `array`, the small ones between
/// them, and the outputs. Fails if a large value is needed whole.
bool Planner::addDescendants(Plan &plan, Value array) {
  llvm::MapVector<Value, Axis> reached;
  reached[array] = plan.axis;
  for (Operation *op = array.getDefiningOp(); op; op = op->getNextNode())
    for (OpOperand &use : op->getOpOperands())
      if (Axis axis = reached.lookup(use.get()); hasAxis(use.get(), axis))
        if (std::optional<Axis> own = getUserAxis(space, use, axis))
          reached.try_emplace(op->getResult(0), *own);
  auto follows = [&](OpOperand &use) {
    std::optional<Axis> own = getUserAxis(space, use, reached[use.get()]);
    return own && reached.lookup(use.getOwner()->getResult(0)) == own;
  };

  DenseSet<Value> inner;
  auto isInner = [&](OpOperand &use) {
    return follows(use) && inner.contains(use.getOwner()->getResult(0));
  };
  for (auto [value, axis] : llvm::reverse(reached))
    if (hasAxis(value, axis) &&
        (isLarge(value) || llvm::any_of(value.getUses(), isInner)))
      inner.insert(value);
  DenseSet<Value> ends;
  for (auto [value, axis] : reached) {
    if (!inner.contains(value))
      continue;
    plan.chunked[value] = axis;
    for (OpOperand &use : value.getUses()) {
      if (isInner(use))
        continue;
      if (isLarge(value) && !follows(use))
        return false;
      ends.insert(isLarge(value) ? use.getOwner()->getResult(0) : value);
    }
  }
  for (auto [value, axis] : reached) {
    if (!ends.contains(value))
      continue;
    plan.chunked[value] = axis;
    // A cast or a transpose is done before the chunks are joined.
    Value last = value;
    while (hasAxis(last, reached[last]) && last.hasOneUse() &&
           isa<MapOp, ViewOp>(*last.user_begin()) &&
           last.user_begin()->getNumOperands() == 1 &&
           follows(*last.use_begin()) &&
           countBytes(last.user_begin()->getResult(0)) <= countBytes(last)) {
      last = last.user_begin()->getResult(0);
      plan.chunked[last] = reached[last];
    }
    plan.outputs.push_back(last);
  }
  return true;
}

/// An output that another needs whole, as a softmax's weights need their sum,
/// must be finished before the first chunk. It keeps the ops that it had.
void Planner::keepLastOutputs(Plan &plan) {
  DenseSet<Value> all(llvm::from_range, plan.outputs), early;
  for (Value output : plan.outputs) {
    bool joined = hasAxis(output, plan.chunked[output]);
    SetVector<Operation *> later;
    for (OpOperand &use : output.getUses()) {
      Operation *user = use.getOwner();
      std::optional<Axis> own = getUserAxis(space, use, plan.chunked[output]);
      if (!joined || !own || plan.chunked.lookup(user->getResult(0)) != own)
        later.insert(body.findAncestorOpInBlock(*user));
    }
    for (size_t next = 0; next < later.size(); ++next)
      for (Value result : later[next]->getResults()) {
        for (Operation *user : result.getUsers())
          later.insert(body.findAncestorOpInBlock(*user));
        if (all.contains(result))
          early.insert(output);
      }
  }
  llvm::erase_if(plan.outputs,
                 [&](Value output) { return early.contains(output); });
}

/// Keeps the values that the outputs need, and adds the large ones that those
/// are made from. Fails if one cannot be made in chunks, or not twice.
bool Planner::addAncestors(Plan &plan) {
  llvm::MapVector<Value, Axis> needed;
  for (Value output : plan.outputs)
    needed[output] = plan.chunked[output];
  DenseSet<Value> beforeStored;
  for (Operation &op : llvm::reverse(body)) {
    if (op.getNumResults() != 1 || !needed.contains(op.getResult(0)))
      continue;
    Value value = op.getResult(0);
    // A chunk is not cut again.
    if (op.hasAttr(storedAttrName))
      return false;
    if (isReorderable(&op) && needs.lookup(value) == Need::Identical &&
        !llvm::is_contained(plan.outputs, value))
      return false;
    // Fusion decides anew on all but the last arrays that it stored.
    bool large = isLarge(value) && stored.contains(value);
    if (large && !beforeStored.contains(value))
      plan.stored.insert(value);
    if (large || beforeStored.contains(value))
      beforeStored.insert_range(op.getOperands());
    for (OpOperand &use : op.getOpOperands()) {
      Value operand = use.get();
      std::optional<Axis> axis = getOperandAxis(space, use, needed[value]);
      bool makeable =
          isa_and_present<MapOp, ReduceOp, ContractOp, ViewOp, GatherOp>(
              operand.getDefiningOp());
      if (axis && makeable &&
          (isLarge(operand) || plan.chunked.lookup(operand) == axis) &&
          needed.try_emplace(operand, *axis).first->second != axis)
        return false;
      if (!axis && stored.contains(operand) && isLarge(operand))
        return false;
      if (makeable && !needed.contains(operand) && !isa<IndexedOp>(op) &&
          !axesOf(operand).empty() &&
          countBytes(operand) <= signatureBytes / 64)
        plan.shared.insert(operand);
    }
  }
  plan.chunked = std::move(needed);
  return true;
}

/// Chooses chunks that take up to `chunkBytes`, if they are few enough.
void Planner::measure(Plan &plan, double chunkBytes) {
  double bytes = 0, forked = 0, running = 0;
  for (Value value : llvm::make_first_range(plan.chunked)) {
    double each = countBytes(value) / double(plan.axis.size);
    auto isChunked = [&](Operation *user) {
      return user->getNumResults() && plan.chunked.contains(user->getResult(0));
    };
    // Fusion may well store one of those that several ops read, too.
    if (plan.stored.contains(value))
      bytes += each;
    else if (isLarge(value) && llvm::count_if(value.getUsers(), isChunked) > 1)
      forked = std::max(forked, each);
  }
  for (Value output : plan.outputs)
    if (!hasAxis(output, plan.chunked[output]))
      running += countElements(output) *
                 double(getElementBytes(getRunningType(output)));
  if (bytes == 0)
    return;
  bytes += forked;
  plan.length = alignment;
  while (plan.length * maxChunks < plan.axis.size ||
         double(2 * plan.length) * bytes <= chunkBytes)
    plan.length *= 2;
  // A running sum is read from one array and written to another.
  if (plan.length < plan.axis.size)
    plan.workspace = double(plan.length) * bytes + 2 * running;
}

std::optional<Plan> Planner::choose(Value array, const Gpu &gpu) {
  // What is not several times the cache is no threat to the memory.
  double bytes = countBytes(array), harmless = 4 * double(gpu.l2Bytes);
  if (bytes <= 2 * signatureBytes || bytes <= harmless ||
      isa<ScatterOp>(array.getDefiningOp()))
    return std::nullopt;
  needs = findNeeds(body);
  leastLarge = countElements(array) / 2;
  Plan best{.workspace = bytes / 2};
  for (Axis axis : axesOf(array)) {
    Plan plan{axis};
    if (axis.isDynamic() || !addDescendants(plan, array))
      continue;
    keepLastOutputs(plan);
    if (!addAncestors(plan))
      continue;
    measure(plan, std::max(signatureBytes, harmless) / 2);
    if (plan.workspace < best.workspace)
      best = std::move(plan);
  }
  return best.length ? std::optional(best) : std::nullopt;
}

Value ChunkWriter::slice(Value array, Axis axis) {
  if (plan.chunked.lookup(array) == axis)
    return write(array);
  IndexSpace &space = builder.space;
  auto indices = llvm::map_to_vector(axesOf(array), [&](Axis own) {
    return own == axis ? space.at(chunk) + offset : space.at(own);
  });
  return builder.view(array, indices, replaceAxis(axesOf(array), axis, chunk));
}

Value ChunkWriter::writeIndexed(IndexedOp op, Axis axis) {
  IndexSpace &space = builder.space;
  Value source = op->getOperand(0);
  std::optional<Axis> renamed = getSourceAxis(space, op, axis);
  if (renamed)
    source = slice(source, *renamed);
  DenseMap<AffineExpr, AffineExpr> moved{
      {space.at(axis), space.at(chunk) + (renamed ? 0 : offset)}};
  for (Value index : op.getIndices())
    if (hasAxis(index, axis))
      moved[space.valueOf(index)] = space.valueOf(slice(index, axis));
  auto indices = llvm::map_to_vector(
      space.getIndices(op), [&](AffineExpr at) { return at.replace(moved); });
  return builder.view(source, indices,
                      replaceAxis(op.getPartType().getAxes(), axis, chunk),
                      op->getAttrOfType<TypedAttr>("fill"));
}

Value ChunkWriter::write(Value array) {
  if (Value known = written.lookup(array))
    return known;
  IndexSpace &space = builder.space;
  Operation *op = array.getDefiningOp();
  Axis axis = plan.chunked.lookup(array);
  Location outer = builder.getLoc();
  llvm::scope_exit restore([&] { builder.setLoc(outer); });
  builder.setLoc(op->getLoc());
  Value part;
  if (auto indexed = dyn_cast<IndexedOp>(op)) {
    part = writeIndexed(indexed, axis);
  } else {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      if (plan.shared.contains(operand) && plan.chunked.lookup(operand) != axis)
        operand = copies.at(operand);
      return hasAxis(operand, axis) ? slice(operand, axis) : operand;
    });
    Type element =
        hasAxis(array, axis) ? elementTypeOf(array) : getRunningType(array);
    if (isa<ReduceOp>(op))
      operands[0] = builder.convert(operands[0], element);
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    renameAxes(copy, [&](StringAttr name) {
      return name == axis.name ? chunk.name : name;
    });
    part = copy->getResult(0);
    part.setType(
        ArrayType::get(replaceAxis(axesOf(array), axis, chunk), element));
  }
  if (!plan.stored.contains(array))
    return written[array] = part;
  if (axesOf(part).back() != chunk || chunk.size % alignment == 0)
    return written[array] = store(part);
  // Padding aligns the rows of an odd last chunk.
  Axis padded = builder.newAxis(chunk.name,
                                llvm::alignTo(uint64_t(chunk.size), alignment));
  Axes axes = replaceAxis(axesOf(part), chunk, padded);
  return written[array] =
             builder.view(store(builder.view(part, space.at(axes), axes)),
                          space.at(axesOf(part)), axesOf(part));
}

/// Puts an output's next chunk together with `whole`, which has those before.
static Value append(ChunkWriter &writer, Value output, Value whole) {
  ArrayBuilder &builder = writer.builder;
  IndexSpace &space = builder.space;
  Value part = writer.write(output);
  Axis axis = writer.plan.chunked.lookup(output);
  if (hasAxis(output, axis)) {
    auto indices = llvm::map_to_vector(axesOf(output), [&](Axis own) {
      return own == axis ? space.at(writer.chunk) + writer.offset
                         : space.at(own);
    });
    whole = builder.scatter(
        part,
        whole ? whole : builder.zeros(elementTypeOf(output), axesOf(output)),
        indices, /*add=*/false);
    whole.getDefiningOp()->setAttr(fillsAttrName, builder.getUnitAttr());
    return whole;
  }
  auto reduction = output.getDefiningOp<ReduceOp>();
  if (whole)
    part = builder.combine(reduction ? reduction.getCombiner() : Combiner::Add,
                           whole, part);
  // Else one kernel would add all the chunks, and need them all at once.
  return writer.offset + writer.chunk.size < axis.size
             ? store(part)
             : builder.convert(part, elementTypeOf(output));
}

/// Kernels run in the order of these ops, so each chunk takes over the memory
/// of the one before.
static void carryOut(ArrayBuilder &builder, const Plan &plan) {
  SmallVector<Value> wholes(plan.outputs.size());
  builder.setInsertionPointAfterValue(plan.outputs.back());
  // With one reader instead of dozens, these are fused as they were before.
  DenseMap<Value, Value> copies;
  for (Value value : plan.shared)
    copies[value] = store(MapOp::create(
        builder, value.getLoc(), arrayTypeOf(value), value,
        [](OpBuilder &, Location, ValueRange element) { return element[0]; }));
  Axis chunk;
  for (int64_t offset = 0; offset < plan.axis.size; offset += plan.length) {
    int64_t size = std::min(plan.length, plan.axis.size - offset);
    if (size != chunk.size)
      chunk = builder.newAxis(plan.axis.name, size);
    ChunkWriter writer{builder, plan,   chunk,
                       offset,  copies, DenseMap<Value, Value>()};
    for (Value value : llvm::reverse(plan.stored))
      writer.write(value);
    for (auto [output, whole] : llvm::zip(plan.outputs, wholes)) {
      builder.setLoc(output.getLoc());
      whole = append(writer, output, whole);
    }
  }
  for (auto [output, whole] : llvm::zip(plan.outputs, wholes))
    Value(output).replaceAllUsesWith(whole);
}

bool chunkLargeArrays(func::FuncOp function, ArrayRef<Fusion> fusions,
                      const Gpu &gpu) {
  ArrayBuilder builder(function);
  builder.space.learnSizes(function);
  Planner planner(function, fusions, builder.space);
  Block &body = function.front();
  auto isStored = [&](Operation &op) {
    return op.getNumResults() == 1 && planner.stored.contains(op.getResult(0));
  };
  for (Operation &op : llvm::make_filter_range(body, isStored))
    if (std::optional<Plan> plan = planner.choose(op.getResult(0), gpu)) {
      carryOut(builder, *plan);
      sortTopologically(&body);
      eraseDeadOps(body);
      return true;
    }
  return false;
}

} // namespace ncd::diagram
