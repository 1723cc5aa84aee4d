//===- Checkpoints.cpp - Large scans from a few stored states -------------===//

#include "ncd/Dialect/Diagram/Transforms/Checkpoints.h"

#include "ncd/Dialect/Diagram/Build/Rewriting.h"
#include "ncd/Dialect/Diagram/Build/Sort.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"

using namespace mlir;

namespace ncd::diagram {

/// The positions of a stretch. Each has ops of its own, and registers.
constexpr int64_t length = 16;

namespace {

/// Writes an array as one for each position of a stretch, with `stretch` in the
/// place of `axis`.
class Stretcher {
public:
  Stretcher(ArrayBuilder &b, Axis axis, double leastLarge)
      : b(b), axis(axis), leastLarge(leastLarge),
        stretch(b.newAxis((axis.name.getValue() + "_stretch").str(),
                          b.space.sizeOf(axis).ceilDiv(length))),
        within(b.newAxis(axis.name, length)) {}

  bool isLarge(Value array) {
    return hasAxis(array, axis) &&
           countLongPoints(b.space, axesOf(array)) >= leastLarge;
  }
  /// What a reduction or a contraction of large arrays gives.
  Value rewriteSum(Operation *op);

private:
  using Parts = std::array<Value, length>;

  Axes shorten(ArrayRef<Axis> axes) const {
    return llvm::map_to_vector(
        axes, [&](Axis each) { return each == axis ? stretch : each; });
  }
  AffineExpr getPosition(int64_t offset) {
    return b.space.at(stretch) * length + offset;
  }
  Value choose(arith::CmpIPredicate test, AffineExpr lhs, AffineExpr rhs,
               Value yes, Value no);
  Value unlessPast(int64_t offset, Value array, Value fill);
  Value findCheckpoints(ScanOp op);
  Parts rescan(ScanOp op);
  Parts write(Value array);

  ArrayBuilder &b;
  Axis axis;
  double leastLarge;
  Axis stretch, within;
  DenseMap<Value, Parts> written;
  /// By a scan's operands, its direction and whether the second is a decay.
  std::map<std::tuple<std::vector<void *>, bool, bool>, Value> checkpoints;
};

} // namespace

static Value recompute(Value array) {
  if (Operation *op = array.getDefiningOp(); op && !isa<ConstantOp>(op))
    op->setAttr(recomputedAttrName, UnitAttr::get(op->getContext()));
  return array;
}

Value Stretcher::choose(arith::CmpIPredicate test, AffineExpr lhs,
                        AffineExpr rhs, Value yes, Value no) {
  Type index = b.getIndexType();
  Value holds = b.apply<arith::CmpIOp>(
      {b.evaluate(lhs, index), b.evaluate(rhs, index)}, test);
  return recompute(b.apply<arith::SelectOp>({holds, yes, no}));
}

Value Stretcher::unlessPast(int64_t offset, Value array, Value fill) {
  AffineExpr position = getPosition(offset), size = b.space.sizeOf(axis);
  return b.space.isWithin(position, size)
             ? array
             : choose(arith::CmpIPredicate::slt, position, size, array, fill);
}

/// The state before each stretch. One scan along the whole axis writes those,
/// and drops the others.
Value Stretcher::findCheckpoints(ScanOp op) {
  ArrayBuilder::Scan how = ArrayBuilder::Scan::of(op);
  how.exclusive = true;
  Value states = recompute(b.scan(op.getInput(), axis, how));
  // Going backward, a last stretch that is short begins at the start.
  AffineExpr size = b.space.sizeOf(axis), position = b.space.at(axis);
  Axis stored =
      how.backward ? b.newAxis(stretch.name, size.floorDiv(length)) : stretch;
  Axes axes{b.newAxis("first", 1)}, read;
  SmallVector<AffineExpr> places{how.backward ? length - 1 - position % length
                                              : position % length};
  SmallVector<AffineExpr> indices{b.space.number(0)};
  for (Axis each : axesOf(states)) {
    axes.push_back(each == axis ? stored : each);
    read.push_back(each == axis ? stretch : each);
    places.push_back(each == axis ? position.floorDiv(length)
                                  : b.space.at(each));
    indices.push_back(b.space.at(read.back()));
  }
  Value all = b.scatter(states, b.zeros(elementTypeOf(op), axes), places,
                        /*add=*/false);
  all.getDefiningOp()->setAttr(fillsAttrName, b.getUnitAttr());
  all = b.view(all, indices, read);
  return how.backward && how.start
             ? choose(arith::CmpIPredicate::slt, b.space.at(stretch),
                      size.floorDiv(length), all, how.start)
             : all;
}

Stretcher::Parts Stretcher::rescan(ScanOp op) {
  ArrayBuilder::Scan how = ArrayBuilder::Scan::of(op);
  auto operands = llvm::map_range(op->getOperands(),
                                  std::mem_fn(&Value::getAsOpaquePointer));
  Value &first = checkpoints[{
      {operands.begin(), operands.end()}, how.backward, bool(how.decay)}];
  if (!first)
    first = findCheckpoints(op);
  Parts inputs = write(op.getInput()), states;
  Parts decays = how.decay ? write(how.decay) : Parts();
  Value state = first;
  for (int64_t step : llvm::seq(length)) {
    int64_t offset = how.backward ? length - 1 - step : step;
    Value next = state;
    if (how.decay)
      next = recompute(b.combine(Combiner::Mul, state, decays[offset]));
    // Without a start, the first decay is not used.
    if (how.decay && !how.start &&
        (step == 0 ||
         (how.backward && (axis.isDynamic() || axis.size % length != 0))))
      next = choose(arith::CmpIPredicate::eq, getPosition(offset),
                    how.backward ? b.space.sizeOf(axis) - 1 : b.space.number(0),
                    state, next);
    next = recompute(b.combine(Combiner::Add, next, inputs[offset]));
    if (how.backward)
      next = unlessPast(offset, next, state);
    states[offset] = how.exclusive ? state : next;
    state = next;
  }
  return states;
}

Stretcher::Parts Stretcher::write(Value array) {
  if (written.contains(array))
    return written.at(array);
  Operation *op = array.getDefiningOp();
  Parts parts;
  if (!hasAxis(array, axis)) {
    parts.fill(array);
  } else if (auto scan = dyn_cast_if_present<ScanOp>(op);
             scan && isLarge(array) && scan.getScannedAxis() == axis &&
             scan.getPlainCombiner() == Combiner::Add) {
    parts = rescan(scan);
  } else if (isa_and_present<MapOp>(op) && isLarge(array)) {
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return write(operand); });
    for (auto [offset, part] : llvm::enumerate(parts)) {
      Operation *copy = b.clone(*op);
      for (auto [number, operand] : llvm::enumerate(operands))
        copy->setOperand(number, operand[offset]);
      part = recompute(copy->getResult(0));
      part.setType(
          ArrayType::get(shorten(axesOf(array)), elementTypeOf(array)));
    }
  } else {
    for (auto [offset, part] : llvm::enumerate(parts)) {
      auto indices = llvm::map_to_vector(axesOf(array), [&](Axis each) {
        return each == axis ? getPosition(int64_t(offset)) : b.space.at(each);
      });
      part = b.view(array, indices, shorten(axesOf(array)));
    }
  }
  return written[array] = parts;
}

Value Stretcher::rewriteSum(Operation *op) {
  Value result = op->getResult(0), total;
  Type type = elementTypeOf(result);
  Parts terms = write(op->getOperand(0));
  Parts factors = isa<ContractOp>(op) ? write(op->getOperand(1)) : Parts();
  bool keeps = hasAxis(result, axis);
  for (int64_t offset : llvm::seq(length)) {
    Value term = b.convert(terms[offset], type);
    if (factors[offset])
      term = recompute(
          b.combine(Combiner::Mul, term, b.convert(factors[offset], type)));
    term =
        keeps
            ? recompute(b.reduce(Combiner::Add, term, shorten(axesOf(result))))
            : unlessPast(offset, term, b.zeros(type, {}));
    total = !total  ? term
            : keeps ? choose(arith::CmpIPredicate::eq, b.space.at(within),
                             b.space.number(offset), term, total)
                    : recompute(b.combine(Combiner::Add, total, term));
  }
  if (!keeps)
    return b.reduce(Combiner::Add, total, axesOf(result));
  Axes axes;
  SmallVector<AffineExpr> indices;
  for (Axis each : axesOf(result)) {
    AffineExpr at = b.space.at(each);
    axes.append(each == axis ? Axes{stretch, within} : Axes{each});
    if (each == axis)
      indices.append({at.floorDiv(length), at % length});
    else
      indices.push_back(at);
  }
  return b.view(store(b.arrange(total, axes)), indices, axesOf(result));
}

static bool isWideSum(Operation *op) {
  auto reduction = dyn_cast<ReduceOp>(op);
  if (reduction ? reduction.getCombiner() != Combiner::Add
                : !isa<ContractOp>(op))
    return false;
  Type type = elementTypeOf(op->getResult(0));
  return type.isF32() || type.isF64();
}

bool checkpointScans(func::FuncOp function) {
  declareImpliedSizes(function);
  ArrayBuilder builder(function);
  builder.space.learnSizes(function);
  // Smaller scans are no threat to the memory.
  constexpr double harmless = 1 << 26;
  double given = 0;
  for (Value array :
       llvm::concat<Value>(ValueRange(function.getArguments()),
                           ValueRange(function.front().back().getOperands())))
    given += countLongPoints(builder.space, axesOf(array));
  given = std::max(given, harmless);
  auto scans =
      llvm::filter_to_vector(function.getOps<ScanOp>(), [&](ScanOp op) {
        Axis along = op.getScannedAxis();
        return op.getPlainCombiner() == Combiner::Add &&
               (elementTypeOf(op).isF32() || elementTypeOf(op).isF64()) &&
               (along.isDynamic() || along.size > 4 * length) &&
               countLongPoints(builder.space, axesOf(op)) > given;
      });
  if (scans.empty())
    return false;

  // For each array that maps make from those scans, the directions of those.
  constexpr unsigned forward = 1, backward = 2;
  DenseMap<Value, unsigned> directions;
  for (ScanOp scan : scans)
    directions[scan] = scan.getBackward() ? backward : forward;
  builder.setInsertionPoint(scans.front());
  Stretcher stretcher(builder, scans.front().getScannedAxis(), given);
  SmallVector<Operation *> sums;
  bool meet = false;
  for (Operation &op : function.front()) {
    unsigned read = 0;
    for (Value operand : op.getOperands())
      if (directions.contains(operand) && stretcher.isLarge(operand))
        read |= directions[operand];
    if (read && isa<MapOp>(op))
      directions[op.getResult(0)] = read;
    if (read && isWideSum(&op)) {
      sums.push_back(&op);
      meet |= read == (forward | backward);
    }
  }
  if (!meet)
    return false;
  for (Operation *op : sums) {
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    op->getResult(0).replaceAllUsesWith(stretcher.rewriteSum(op));
  }
  removeRedundantOps(function);
  return true;
}

} // namespace ncd::diagram
