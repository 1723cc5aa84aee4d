//===- Adjoint.cpp - The backward sweep -----------------------------------===//

#include "Adjoint.h"
#include "Derivatives.h"
#include "Invariance.h"
#include "Scans.h"
#include "Steps.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/IR/Origin.h"

#include <numbers>

using namespace mlir;

namespace ncd::diagram::reversing {
namespace {

/// Marks that give a front end the derivatives that it promises. On a scalar op
/// that returns its operand: no gradient passes. On a contraction: its
/// cotangent is not narrowed. On an extreme along one axis: the first wins.
constexpr StringLiteral detachedAttrName = "ncd.detached",
                        wideAttrName = "ncd.wide", firstAttrName = "ncd.first";

/// What one use of an array gives to its cotangent.
struct Share {
  Operation *user;
  /// An operand of the user or, for a map, of its step.
  unsigned operand;
  Value cotangent;
};

/// `Σ array · cotangent` over all but some axes.
struct Pairing {
  Value sum;
  /// Whether any of it was summed over a smaller array than the one asked for.
  bool cheaper = false;
  /// The elements of all the arrays that were summed over.
  double elements = 0;

  /// Whether it is worth having in place of one sum over `array`.
  bool pays(Value array) const {
    return cheaper && elements <= 1.1 * countTypicalElements(axesOf(array));
  }
};

class Sweep {
public:
  Sweep(func::FuncOp function, bool resultsAreKept)
      : function(function), b(function), space(b.space),
        resultsAreKept(resultsAreKept) {}

  LogicalResult run(ArrayRef<unsigned> wrt);

private:
  void findActive(ArrayRef<unsigned> wrt);
  void removeMarks(ArrayRef<Operation *> ops);
  Value sumShares(Value array);
  /// The share of one operand; null if there is no derivative.
  Value getShare(Operation *op, unsigned operand, Value dy);
  Value getShare(Step step, unsigned operand, Value dy);
  Value getShare(ReduceOp op, Value dy);
  Value getShare(ContractOp op, unsigned operand, Value dy);
  Value undoWidening(Value array);
  Value getProductShare(ReduceOp op, Value dy);
  Value scatterBack(Value updates, ArrayRef<Axis> axes,
                    ArrayRef<AffineExpr> indices);

  Value getPairedShare(Step step, unsigned operand);
  Value getPairedSum(Value array, ArrayRef<Axis> kept);
  Pairing pair(Value array, ArrayRef<Axis> kept, unsigned depth = 0);
  Pairing pair(Value array, const Share &share, ArrayRef<Axis> kept,
               unsigned depth);
  Pairing sumProducts(Value array, Value cotangent, ArrayRef<Axis> kept) {
    return {b.reduce(Combiner::Add, multiply(cotangent, widen(array)), kept),
            false, countTypicalElements(axesOf(array))};
  }

  Type getWide(Value array) {
    return elementTypeOf(array).isF64() ? b.getF64Type() : b.getF32Type();
  }
  Value widen(Value array) { return b.convert(array, getWide(array)); }
  Value number(double value, Value like) {
    return b.splat(FloatAttr::get(elementTypeOf(like), value), {});
  }
  Value multiply(Value lhs, Value rhs) {
    return b.combine(Combiner::Mul, lhs, b.convert(rhs, elementTypeOf(lhs)));
  }
  Value divide(Value lhs, Value rhs) {
    return b.apply<arith::DivFOp>({lhs, b.convert(rhs, elementTypeOf(lhs))});
  }
  Value isEqual(Value lhs, Value rhs) {
    return b.apply<arith::CmpFOp>({lhs, rhs}, arith::CmpFPredicate::OEQ);
  }
  Value select(Value condition, Value yes, Value no) {
    return b.apply<arith::SelectOp>({condition, yes, no});
  }

  func::FuncOp function;
  ArrayBuilder b;
  IndexSpace &space;
  bool resultsAreKept;
  DenseSet<Value> active;
  DenseMap<Value, SmallVector<Share>> shares;
  DenseMap<Value, Value> cotangents;
};

} // namespace

/// The arrays that an op reads, by operand number; null for a step's constants.
static SmallVector<Value> getArrays(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return llvm::to_vector(op->getOperands());
  Step step(map);
  return llvm::map_to_vector(
      llvm::seq(step.getNumOperands()),
      [&](unsigned operand) { return step.getArray(operand); });
}

static bool isDetached(MapOp map) {
  Operation *op = map ? Step(map).getOp() : nullptr;
  return op && op->hasAttr(detachedAttrName);
}

void Sweep::findActive(ArrayRef<unsigned> wrt) {
  for (unsigned number : wrt)
    active.insert(function.getArgument(number));
  DenseSet<Value> points = findReferencePoints(function);
  for (Operation &op : function.front()) {
    auto map = dyn_cast<MapOp>(op);
    if (op.getNumResults() == 0 || points.contains(op.getResult(0)) ||
        isa<TopKOp>(op) || isDetached(map) ||
        (map && Step(map).getOp() && isPiecewiseConstant(Step(map).getOp())))
      continue;
    // An index only chooses, so nothing flows through it.
    ValueRange sources = op.getOperands().take_front(
        isa<GatherOp>(op) ? 1 : op.getNumOperands());
    if (llvm::any_of(sources,
                     [&](Value source) { return active.contains(source); }))
      active.insert(op.getResult(0));
  }
}

Value Sweep::sumShares(Value array) {
  Value sum;
  LocationAttr fork;
  for (const Share &share : shares.lookup(array)) {
    Location use = share.user->getLoc();
    fork = fork ? getCommonLoc(fork, use) : use;
    b.setLoc(getReversedLoc(fork));
    sum =
        sum ? b.combine(Combiner::Add, sum, share.cotangent) : share.cotangent;
  }
  return cotangents[array] = sum;
}

Value Sweep::scatterBack(Value updates, ArrayRef<Axis> axes,
                         ArrayRef<AffineExpr> indices) {
  // The converse of a renaming is a renaming. Axes of one element come and go.
  AffineExpr zero = space.number(0);
  SmallVector<AffineExpr> converse;
  size_t matched = llvm::count_if(llvm::zip(axes, indices), [&](auto each) {
    return std::get<0>(each).size == 1 && std::get<1>(each) == zero;
  });
  for (Axis axis : axesOf(updates)) {
    size_t place = llvm::find(indices, space.at(axis)) - indices.begin();
    if (place < axes.size() &&
        space.sizeOf(axes[place]) == space.sizeOf(axis)) {
      converse.push_back(space.at(axes[place]));
      ++matched;
    } else if (place == axes.size() && axis.size == 1) {
      converse.push_back(zero);
    }
  }
  if (matched == axes.size() && converse.size() == axesOf(updates).size())
    return b.view(updates, converse, axes);
  return b.scatter(updates, b.zeros(elementTypeOf(updates), axes), indices,
                   /*add=*/true);
}

/// Whether scaling one operand of a step scales its result alike.
static bool isProportional(Step step, unsigned operand) {
  if (step.is<arith::SelectOp>())
    return step.getNumber(3 - operand) == 0;
  return step.isCopy() || step.is<arith::MulFOp, arith::NegFOp>() ||
         (step.is<arith::DivFOp>() && operand == 0);
}

/// If `u = L(y)` for a linear `L`, then `Σ y · Lᵀ(du) = Σ u · du`. So the sum
/// moves forward through linear ops, to wherever the arrays are smallest.
Pairing Sweep::pair(Value array, const Share &share, ArrayRef<Axis> kept,
                    unsigned depth) {
  constexpr unsigned maxDepth = 12;
  Operation *user = share.user;
  if (depth > maxDepth || isa<func::ReturnOp>(user))
    return sumProducts(array, share.cotangent, kept);
  Value result = user->getResult(0);
  if (auto map = dyn_cast<MapOp>(user);
      map && isProportional(Step(map), share.operand))
    return pair(result, kept, depth + 1);
  if (auto view = dyn_cast<ViewOp>(user); view && !view.getFill()) {
    SmallVector<AffineExpr> all = space.getIndices(view);
    auto indices = llvm::map_to_vector(kept, [&](Axis axis) {
      return all[arrayTypeOf(array).find(axis.name).value_or(0)];
    });
    Pairing pairing = pair(result, space.getAxes(indices), depth + 1);
    pairing.sum = scatterBack(pairing.sum, kept, indices);
    return pairing;
  }
  auto reduction = dyn_cast<ReduceOp>(user);
  bool sums = isa<ContractOp>(user) ||
              (reduction && reduction.getCombiner() == Combiner::Add);
  if (!sums || !axesWithout(kept, axesOf(result)).empty() ||
      countTypicalElements(axesOf(result)) >=
          countTypicalElements(axesOf(array)))
    return sumProducts(array, share.cotangent, kept);

  // A result of the function is stored anyway, and so is a product's operand.
  // Their rounded copy will do.
  auto getOnlyShare = [&](Value value) {
    ArrayRef<Share> uses = shares[value];
    return uses.size() == 1 ? uses.front() : Share();
  };
  auto isCopy = [](Share use) {
    auto map = dyn_cast_if_present<MapOp>(use.user);
    return map ? Step(map).isCopy() || (Step(map).is<arith::SelectOp>() &&
                                        isProportional(Step(map), use.operand))
               : isa_and_present<ViewOp>(use.user);
  };
  Share last = getOnlyShare(result);
  while (isCopy(last))
    last = getOnlyShare(last.user->getResult(0));
  Pairing pairing =
      resultsAreKept && isa_and_present<func::ReturnOp, ContractOp>(last.user)
          ? pair(result, kept)
          : sumProducts(result, cotangents[result], kept);
  pairing.cheaper = true;
  return pairing;
}

Pairing Sweep::pair(Value array, ArrayRef<Axis> kept, unsigned depth) {
  Pairing total;
  for (const Share &share : shares.lookup(array)) {
    Pairing part = pair(array, share, kept, depth);
    Value sum = b.convert(part.sum, getWide(array));
    total = {total.sum ? b.combine(Combiner::Add, total.sum, sum) : sum,
             total.cheaper || part.cheaper, total.elements + part.elements};
  }
  return total;
}

/// The sum of an exponent's cotangent, which is the exponential's pairing.
Value Sweep::getPairedSum(Value array, ArrayRef<Axis> kept) {
  double rate = 1;
  while (shares[array].size() == 1) {
    Share share = shares[array].front();
    auto map = dyn_cast<MapOp>(share.user);
    if (!map)
      break;
    Step step(map);
    array = map;
    if (step.is<math::ExpOp, math::Exp2Op>()) {
      Pairing pairing = pair(array, kept);
      rate *= step.is<math::ExpOp>() ? 1 : std::numbers::ln2;
      return pairing.pays(array)
                 ? multiply(pairing.sum, number(rate, pairing.sum))
                 : Value();
    }
    if (step.is<arith::MulFOp>() && step.getNumber(1 - share.operand))
      rate *= step.getNumber(1 - share.operand).value_or(1);
    else if (!step.isCopy())
      break;
  }
  return {};
}

static bool isReciprocal(Value array) {
  if (auto view = array.getDefiningOp<ViewOp>())
    return isReciprocal(view.getSource());
  auto map = array.getDefiningOp<MapOp>();
  if (!map)
    return false;
  Step step(map);
  return step.is<math::RsqrtOp>() ||
         (step.is<arith::DivFOp>() && step.getNumber(0).value_or(0) != 0);
}

/// The share of a broadcast operand that normalises the result, from a pairing;
/// null if that is no cheaper.
Value Sweep::getPairedShare(Step step, unsigned operand) {
  Value array = step.getArray(operand);
  ArrayRef<Axis> kept = axesOf(array);
  if (countTypicalElements(kept) >= countTypicalElements(axesOf(step.map)))
    return {};
  if (step.is<arith::AddFOp, arith::SubFOp>()) {
    Value sum = getPairedSum(step.map, kept);
    bool negates = sum && step.is<arith::SubFOp>() && operand == 1;
    return negates ? b.apply<arith::NegFOp>(sum) : sum;
  }
  bool divides = step.is<arith::DivFOp>() && operand == 1;
  if (!divides && !(step.is<arith::MulFOp>() && isReciprocal(array)))
    return {};
  Pairing pairing = pair(step.map, kept);
  if (!pairing.pays(step.map))
    return {};
  return divide(divides ? b.apply<arith::NegFOp>(pairing.sum) : pairing.sum,
                array);
}

Value Sweep::getShare(Step step, unsigned operand, Value dy) {
  ArrayRef<Axis> kept = axesOf(step.getArray(operand));
  if (step.isCopy())
    return b.reduce(Combiner::Add, dy, kept);
  if (Value share = getPairedShare(step, operand))
    return share;
  SmallVector<Value> inputs{dy, step.map};
  llvm::append_range(inputs, step.getOperands(b));
  bool known = true;
  Value share = b.map(inputs, [&](ImplicitLocOpBuilder &inner,
                                  ValueRange elements) {
    auto x = llvm::map_to_vector(elements, [&](Value element) {
      return isa<FloatType>(element.getType())
                 ? convertScalar(inner, b.getLoc(), element, elementTypeOf(dy))
                 : element;
    });
    Value slope = differentiate(inner, step.getOp(), operand,
                                ValueRange(x).drop_front(2), x[1], x[0]);
    known = bool(slope);
    return known ? slope : x[0];
  });
  // In `1 / (1 + exp(x))` an overflow is harmless, and must not give 0 · inf.
  auto adds = [](Operation *user) {
    return isa<MapOp>(user) && Step(cast<MapOp>(user)).is<arith::AddFOp>();
  };
  if (step.is<math::ExpOp, math::Exp2Op>() &&
      llvm::any_of(shares[step.map], [&](Share use) { return adds(use.user); }))
    share = select(isEqual(dy, number(0, dy)), dy, share);
  return known ? b.reduce(Combiner::Add, share, kept) : Value();
}

/// The product of the other elements, also where some are zero.
Value Sweep::getProductShare(ReduceOp op, Value dy) {
  Value x = widen(op.getInput()), zero = number(0, x), one = number(1, x);
  Value isZero = isEqual(x, zero), counted = select(isZero, one, zero);
  Value safe = select(isZero, one, x);
  Value product = b.reduce(Combiner::Mul, safe, axesOf(op));
  Value noOtherZero =
      isEqual(b.reduce(Combiner::Add, counted, axesOf(op)), counted);
  return select(noOtherZero, divide(multiply(dy, product), safe), zero);
}

Value Sweep::getShare(ReduceOp op, Value dy) {
  if (op.getCombiner() == Combiner::Add)
    return dy;
  if (op.getCombiner() == Combiner::Mul)
    return getProductShare(op, dy);
  Value wins = isEqual(op.getInput(), op), zero = number(0, dy);
  if (op->hasAttr(firstAttrName)) {
    Value place = b.evaluate(
        space.linearize(axesWithout(axesOf(op.getInput()), axesOf(op))),
        b.getI64Type());
    Value none = b.splat(b.getI64IntegerAttr(INT64_MAX), {});
    Value first =
        b.reduce(Combiner::Min, select(wins, place, none), axesOf(op));
    return select(
        b.apply<arith::CmpIOp>({place, first}, arith::CmpIPredicate::eq), dy,
        zero);
  }
  // Equal extremes share the cotangent.
  Value count =
      b.reduce(Combiner::Add, select(wins, number(1, dy), zero), axesOf(op));
  return select(wins, divide(dy, count), zero);
}

/// Whether `weights` is a matrix that is looked up for each of `rows`. Rows
/// that get the same one make a matrix product.
static bool isLookedUpMatrix(Value weights, Value rows) {
  auto gather = weights.getDefiningOp<GatherOp>();
  return gather && countTypicalElements(
                       axesWithout(axesWithout(axesOf(weights), axesOf(rows)),
                                   unionOfAxes(gather.getIndices()))) > 1;
}

Value Sweep::undoWidening(Value array) {
  if (auto view = array.getDefiningOp<ViewOp>(); view && !view.getFill()) {
    Value source = undoWidening(view.getSource());
    return source == view.getSource()
               ? array
               : b.view(source, space.getIndices(view), axesOf(view));
  }
  auto map = array.getDefiningOp<MapOp>();
  return map && Step(map).is<arith::ExtFOp>() &&
                 map.getBody()->getOperations().size() == 2
             ? b.arrange(map.getInputs().front(), axesOf(array))
             : array;
}

Value Sweep::getShare(ContractOp op, unsigned operand, Value dy) {
  Value own = op->getOperand(operand), other = op->getOperand(1 - operand);
  Type wide = elementTypeOf(dy), narrow = wide;
  // Only a matrix product gains by narrow operands. An 8-bit type has too
  // little range for a cotangent.
  auto hasOwnAxes = [](Value lhs, Value rhs) {
    return countTypicalElements(axesWithout(axesOf(lhs), axesOf(rhs))) > 1;
  };
  Type first = elementTypeOf(own), second = elementTypeOf(other);
  if (getElementBytes(first) < getElementBytes(second))
    std::swap(first, second);
  bool matrices = (hasOwnAxes(own, other) && hasOwnAxes(other, own)) ||
                  isLookedUpMatrix(own, other) || isLookedUpMatrix(other, own);
  if (!wide.isF64() && matrices && !op->hasAttr(wideAttrName) &&
      (first == second || getElementBytes(second) == 1))
    narrow = getElementBytes(first) == 1 ? b.getBF16Type() : first;
  // Widening the result's cotangent and narrowing it again changes nothing.
  dy = undoWidening(dy);
  if (narrow != wide)
    other = b.convert(other, narrow);
  return b.contract(b.convert(dy, narrow), other, axesOf(own), wide);
}

Value Sweep::getShare(Operation *op, unsigned operand, Value dy) {
  if (auto map = dyn_cast<MapOp>(op))
    return getShare(Step(map), operand, dy);
  if (auto reduction = dyn_cast<ReduceOp>(op))
    return getShare(reduction, dy);
  if (auto contraction = dyn_cast<ContractOp>(op))
    return getShare(contraction, operand, dy);
  if (auto scan = dyn_cast<ScanOp>(op))
    return getScanShare(b, scan, operand, dy);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return operand ? dy
                   : b.view(dy, space.getIndices(scatter),
                            axesOf(scatter.getUpdates()));
  return scatterBack(dy, axesOf(op->getOperand(0)),
                     space.getIndices(cast<IndexedOp>(op)));
}

void Sweep::removeMarks(ArrayRef<Operation *> ops) {
  for (Operation *op : ops) {
    op->removeAttr(wideAttrName);
    op->removeAttr(firstAttrName);
    auto map = dyn_cast<MapOp>(op);
    if (!isDetached(map))
      continue;
    b.setInsertionPoint(map);
    b.setLoc(map.getLoc());
    map.replaceAllUsesWith(
        b.arrange(Step(map).getOperands(b).front(), axesOf(map)));
  }
}

LogicalResult Sweep::run(ArrayRef<unsigned> wrt) {
  Block &body = function.front();
  Operation *exit = body.getTerminator();
  auto forward =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  space.learnSizes(function);
  findActive(wrt);
  b.setInsertionPoint(exit);
  b.setLoc(getReversedLoc(exit->getLoc()));
  for (Value result : exit->getOperands())
    if (isa<FloatType>(elementTypeOf(result)))
      shares[result].push_back(
          {exit, 0, widen(body.addArgument(result.getType(), b.getLoc()))});

  for (Operation *op : llvm::reverse(forward)) {
    if (op->getNumResults() == 0 || !active.contains(op->getResult(0)))
      continue;
    Value dy = sumShares(op->getResult(0));
    b.setLoc(getReversedLoc(op->getLoc()));
    for (auto [operand, array] : llvm::enumerate(getArrays(op))) {
      bool chooses = isa<GatherOp, ScatterOp>(op)
                         ? operand > (isa<ScatterOp>(op) ? 1 : 0)
                         : array && elementTypeOf(array).isInteger(1);
      if (!dy || chooses || !active.contains(array))
        continue;
      Value share = getShare(op, operand, dy);
      if (!share)
        return emitError(op->getLoc(), "'")
               << Step(cast<MapOp>(op)).getOp()->getName()
               << "' has no derivative";
      share = b.convert(b.arrange(share, axesOf(array)), getWide(array));
      shares[array].push_back({op, unsigned(operand), share});
    }
  }

  for (unsigned number : wrt) {
    b.setLoc(getReversedLoc(exit->getLoc()));
    Value argument = body.getArgument(number), sum = sumShares(argument);
    Type element = elementTypeOf(argument);
    exit->insertOperands(exit->getNumOperands(),
                         sum ? b.convert(sum, element)
                             : b.zeros(element, axesOf(argument)));
  }
  removeMarks(forward);
  function.setType(
      b.getFunctionType(body.getArgumentTypes(), exit->getOperandTypes()));
  return success();
}

LogicalResult addGradients(func::FuncOp function, ArrayRef<unsigned> wrt,
                           bool resultsAreKept) {
  return Sweep(function, resultsAreKept).run(wrt);
}

} // namespace ncd::diagram::reversing
