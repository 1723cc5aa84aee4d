//===- Carry.cpp - A causal sum as a state and a diagonal block -----------===//
//
// With q = L·c + i and x = L·c + j, the sum of f(q)·g(x) over x ≤ q is
//
//   state[c] = Σ_{c' < c} Σ_j g(c', j)
//   y[c, i]  = f(c, i)·state[c] + Σ_{j ≤ i} the summand as it was written
//
// An exponential exp(v(q) + u(x)) is taken about the greatest u so far, r. Then
// g has exp(u - r) ≤ 1, the state decays by exp(r - r') ≤ 1, and f has
// exp(v + r), which is the greatest weight that the sum really has.
//
// The program never multiplies the factors of g alone, nor those of f, so their
// products may be out of range. The state is therefore held in units of the
// greatest g so far, which is a second reference point, and each f in its own.
//
//===----------------------------------------------------------------------===//

#include "Carry.h"
#include "Terms/MathWriter.h"
#include "Terms/Queries.h"
#include "Units.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/Build/Sort.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"

#include <cfloat>

using namespace mlir;

namespace ncd::diagram {
namespace {

/// An array that is to be multiplied by `unit`, unless that is null.
struct InUnits {
  Value array, unit;
};

class Chunker {
public:
  Chunker(ArrayBuilder &b, Graph &graph, const CausalSum &sum, Value original,
          int64_t length, bool onChip);
  Value run();

private:
  /// The factors of one side.
  using Factors = SmallVector<Value>;
  struct Weights {
    Value earlier, later, decay;
    /// Of the state before each chunk.
    Value unit;
  };

  Value number(double value, Type type) {
    return b.splat(FloatAttr::get(type, value), {});
  }
  Value multiply(Value lhs, Value rhs);
  Value pad(MathWriter &writer, Value array, double fill);
  InUnits narrow(Value array, Type type, ArrayRef<Axis> over);
  Value atOwnChunk(Value array, double fill);
  Weights weigh(const Separated &part, ArrayRef<Axis> gone);
  Value takeUnits(Value side, Value other, Value further, ArrayRef<Axis> kept,
                  Weights &weights);
  Value sumChunks(Factors factors, Weights &weights, ArrayRef<Axis> gone,
                  ArrayRef<Axis> over, Type operands);
  Value finish(Value result, Value unit, const Factors &factors);
  Value carry(const Separated &part);
  Value writeDiagonal();

  ArrayBuilder &b;
  Graph &graph;
  const CausalSum &sum;
  Value original;
  int64_t length;
  bool onChip;
  Type type;
  Units units;
  /// The chunks of the result and those of the state, and the positions in one.
  Axis chunk, carried, row, column;
  /// They write terms in the former chunks, and in the latter.
  MathWriter own, other;
};

} // namespace

Chunker::Chunker(ArrayBuilder &b, Graph &graph, const CausalSum &sum,
                 Value original, int64_t length, bool onChip)
    : b(b), graph(graph), sum(sum), original(original), length(length),
      onChip(onChip), type(sum.sum->type), units(b, type), own(graph, b),
      other(graph, b) {
  IndexSpace &space = b.space;
  auto countChunks = [&](unsigned axis) {
    return space.simplify(
        own.translate(graph.axes[axis].extent).ceilDiv(length));
  };
  StringRef name = graph.axes[sum.q].axis.name;
  carried = chunk = b.newAxis((name + "_chunk").str(), countChunks(sum.q));
  // Going backward, the state starts at the end of the summed axis.
  if (sum.backward && countChunks(sum.x) != countChunks(sum.q))
    carried = b.newAxis(chunk.name, countChunks(sum.x));
  row = b.newAxis(name, length);
  column = b.newAxis(graph.axes[sum.x].axis.name, length);
  for (auto [axis, index] :
       llvm::zip(axesOf(original), graph.outputs.front().indices))
    if (auto dim = dyn_cast<AffineDimExpr>(index))
      own.place(dim.getPosition(), space.at(axis), axis);
  own.place(sum.q, space.at(chunk) * length + space.at(row), row);
  own.place(sum.x, space.at(chunk) * length + space.at(column), column);
  for (unsigned axis : llvm::seq<unsigned>(graph.axes.size()))
    other.place(axis, own.translate(graph.getPosition(axis)),
                own.getAxes(only(axis)).front());
  other.place(sum.x, space.at(carried) * length + space.at(column), column);
}

Value Chunker::multiply(Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return b.combine(Combiner::Mul, b.convert(lhs, type), b.convert(rhs, type));
}

/// Gives an array `fill` past the end of the summed axis.
Value Chunker::pad(MathWriter &writer, Value array, double fill) {
  AffineExpr position = writer.translate(graph.getPosition(sum.x));
  AffineExpr size = writer.translate(graph.axes[sum.x].extent);
  if (b.space.isWithin(position, size))
    return array;
  // A view is zero there already, unless it shows only a part of its source.
  if (auto view = array.getDefiningOp<ViewOp>(); view && fill == 0)
    for (auto [axis, index] :
         llvm::zip(view.getWholeType().getAxes(), b.space.getIndices(view)))
      if (b.space.simplify(index - position) == 0 &&
          b.space.simplify(b.space.sizeOf(axis) - size) == 0)
        return array;
  Type index = b.getIndexType();
  Value inside = b.apply<arith::CmpIOp>(
      {b.evaluate(position, index), b.evaluate(size, index)},
      arith::CmpIPredicate::slt);
  return b.apply<arith::SelectOp>(
      {inside, array, number(fill, elementTypeOf(array))});
}

/// An operand of a product along `over`. The range of f16 is short, so each of
/// its vectors is taken in units of its greatest element.
InUnits Chunker::narrow(Value array, Type operands, ArrayRef<Axis> over) {
  if (!operands.isF16() || elementTypeOf(array) == operands)
    return {b.convert(array, operands), {}};
  Value top = b.reduce(Combiner::MaxNum, b.apply<math::AbsFOp>(array),
                       axesWithout(axesOf(array), over));
  top = b.combine(Combiner::MaxNum, top, number(0x1p-100, type));
  top = b.combine(Combiner::MinNum, top, number(FLT_MAX, type));
  Value unit = multiply(top, number(0x1p-15, type));
  Value scale = b.apply<arith::DivFOp>({number(1, type), unit});
  return {b.convert(multiply(array, scale), operands), unit};
}

Value Chunker::atOwnChunk(Value array, double fill) {
  if (carried == chunk)
    return array;
  Axes axes(axesOf(array));
  std::ranges::replace(axes, carried, chunk);
  return b.view(store(array), b.space.at(axes), axes,
                fill == 0 ? b.getZeroAttr(elementTypeOf(array))
                          : FloatAttr::get(elementTypeOf(array), fill));
}

/// The state has no axis of `gone`, and so neither has the reference point.
Chunker::Weights Chunker::weigh(const Separated &part, ArrayRef<Axis> gone) {
  Term sides[2] = {};
  for (Term exponent : part.exponents) {
    Term &side = sides[has(exponent->axes, sum.x)];
    side = side ? graph.combine(Combiner::Add, side, exponent) : exponent;
  }
  if (!sides[1])
    return {};
  Type wide = b.getF64Type();
  // A vector is stored, so that no loop of products computes in f64.
  auto exponential = [&](Value exponent) {
    Value power = b.apply<math::ExpOp>(b.convert(exponent, type));
    return axesAmong(axesOf(power), own.getAxes(part.summed)).empty()
               ? store(power)
               : power;
  };
  Value u = pad(other, other.write(sides[1]), -INFINITY);
  Value lowest = number(-DBL_MAX, wide);
  Value top = b.reduce(Combiner::MaxNum, u, axesWithout(axesOf(u), gone));
  top = store(b.combine(Combiner::MinNum,
                        b.combine(Combiner::MaxNum, top, lowest),
                        number(DBL_MAX, wide)));
  Value before = store(b.scan(top, carried,
                              {.combiner = Combiner::Max,
                               .start = lowest,
                               .backward = sum.backward,
                               .exclusive = true}));
  Value after = b.combine(Combiner::Max, before, top);
  return {exponential(b.apply<arith::SubFOp>({u, after})),
          exponential(b.combine(Combiner::Add, own.write(sides[0]),
                                atOwnChunk(before, -DBL_MAX))),
          exponential(b.apply<arith::SubFOp>({before, after}))};
}

/// Divides `side` by the state's unit, and has the state follow that unit.
/// `other` is multiplied as it is, and `further` is the unit that was taken out
/// of more factors. Either may be null.
Value Chunker::takeUnits(Value side, Value other, Value further,
                         ArrayRef<Axis> kept, Weights &weights) {
  Value weight = further;
  if (other) {
    Axes positions(kept);
    if (further)
      positions.push_back(column);
    // The side takes only half of a large unit, lest it vanish itself.
    Value unit = units.find(other, positions);
    Value half = b.apply<arith::ShRSIOp>({unit, units.number(1)});
    weight = units.times(weight, b.combine(Combiner::Min, unit, half));
  }
  if (further)
    weight = b.reduce(Combiner::Max, weight, axesAmong(axesOf(weight), kept));
  Value own;
  side = units.take(side, kept, own);
  Value unit = units.times(own, weight);
  Value before = b.scan(onChip ? unit : store(unit), carried,
                        {.combiner = Combiner::Max,
                         .start = units.number(INT16_MIN),
                         .backward = sum.backward,
                         .exclusive = true});
  weights.unit = onChip ? before : store(before);
  Value after = b.combine(Combiner::Max, before, unit);
  weights.decay =
      multiply(weights.decay, units.getPower(units.over(before, after)));
  if (!further)
    return multiply(side, units.getPower(units.over(own, after)));
  return multiply(multiply(side, units.getPower(units.over(unit, after))),
                  units.getPower(units.over(further, weight)));
}

/// Each chunk's own part of the state. The factors come largest first.
Value Chunker::sumChunks(Factors factors, Weights &weights, ArrayRef<Axis> gone,
                         ArrayRef<Axis> over, Type operands) {
  Factors all = factors;
  Value weight = weights.earlier;
  if (weight)
    all.push_back(weight);
  Axes kept = axesWithout(unionOfAxes(all), gone);
  Value left = factors.front(),
        right = factors.size() > 1 ? factors[1] : Value();
  // The right one is scaled, along the axes that the result keeps.
  if (right && !axesAmong(axesOf(right), over).empty())
    std::swap(left, right);
  if (!right)
    std::swap(left, right);
  auto getSide = [&](Value factor) -> Value & {
    return left && !axesWithout(axesOf(factor), axesOf(right)).empty() ? left
                                                                       : right;
  };
  Axes own = axesWithout(axesWithout(axesOf(right), gone), over);
  Axes positions = own;
  positions.push_back(column);
  Value further;
  for (Value &factor : llvm::drop_begin(factors, left ? 2 : 1))
    factor = units.take(factor, positions, further);
  // No product of two f16 is out of range.
  if (further || !left || !elementTypeOf(left).isF16() ||
      !elementTypeOf(right).isF16())
    right = takeUnits(right, left, further, own, weights);
  for (Value factor : llvm::drop_begin(factors, left ? 2 : 1))
    getSide(factor) = multiply(getSide(factor), factor);
  // A weight is at most 1, so it takes no operand out of its range.
  if (weight) {
    Value &side = getSide(weight);
    Type was = elementTypeOf(side);
    side = b.convert(multiply(side, weight),
                     was == operands && was.isF16() ? was : type);
  }
  if (!left)
    std::swap(left, right);
  Axes whole(axesOf(left));
  llvm::append_range(whole, axesWithout(gone, whole));
  if (!right)
    return b.reduce(Combiner::Add, b.arrange(b.convert(left, type), whole),
                    kept);
  if (!axesWithout(gone, unionOfAxes({left, right})).empty())
    left = b.arrange(left, whole);
  InUnits lhs = narrow(left, operands, gone),
          rhs = narrow(right, operands, gone);
  return multiply(b.contract(lhs.array, rhs.array, kept, type),
                  multiply(lhs.unit, rhs.unit));
}

/// Applies a unit and the remaining factors.
Value Chunker::finish(Value result, Value unit, const Factors &factors) {
  for (Value factor : factors)
    result = multiply(result, units.take(factor, axesOf(factor), unit));
  result = units.apply(b.convert(result, type), unit);
  // A sum of nothing is zero, whatever would multiply its terms.
  Type index = b.getIndexType();
  AffineExpr position = b.space.at(chunk);
  auto isBelow = [&](AffineExpr lhs, AffineExpr rhs) {
    return b.apply<arith::CmpIOp>(
        {b.evaluate(lhs, index), b.evaluate(rhs, index)},
        arith::CmpIPredicate::slt);
  };
  AffineExpr zero = b.space.number(0);
  Value any = isBelow(sum.backward ? (position + 1) * length : zero,
                      own.translate(graph.axes[sum.x].extent));
  if (!sum.backward)
    any = b.combine(Combiner::And, any, isBelow(zero, position));
  return b.apply<arith::SelectOp>({any, result, number(0, type)});
}

Value Chunker::carry(const Separated &part) {
  // The factors that have `x`; those that meet the state in a sum; the others.
  SmallVector<Term> earlier, meeting, outside;
  AxisSet shared = 0;
  for (Term exponent : part.exponents)
    shared |= has(exponent->axes, sum.x) ? 0 : exponent->axes & part.summed;
  for (Term factor : part.factors) {
    bool early = has(factor->axes, sum.x);
    shared |= early ? 0 : factor->axes & part.summed;
    (early                        ? earlier
     : factor->axes & part.summed ? meeting
                                  : outside)
        .push_back(factor);
  }
  auto isLarger = [&](Term lhs, Term rhs) {
    return countElements(graph, lhs->axes) > countElements(graph, rhs->axes);
  };
  llvm::stable_sort(earlier, isLarger);
  llvm::stable_sort(meeting, isLarger);
  // Products are narrow only where the program rounds to its operands' type.
  Type operands = (*sum.sum)[0]->type;
  if (sum.sum->kind != TermNode::Contract || getElementBytes(operands) != 2 ||
      earlier.size() < 2 || meeting.empty() ||
      !llvm::all_equal(
          {operands, earlier[0]->type, earlier[1]->type, meeting[0]->type}))
    operands = type;

  Axes gone = own.getAxes((part.summed & ~shared) | only(sum.x));
  // The largest factor meets the state in a product, and the others its result.
  AxisSet first = meeting.empty() ? shared : meeting[0]->axes & shared;
  Axes over = own.getAxes(first), rest = own.getAxes(shared & ~first);
  // A block holds the whole of the axes that it sums the state over.
  constexpr double longest = 256, mostHeld = 16384;
  onChip &= carried == chunk && countTypicalElements(over) <= longest &&
            countElements(graph, shared) <= mostHeld &&
            llvm::none_of(own.getAxes(shared), std::mem_fn(&Axis::isDynamic));
  Weights weights = weigh(part, gone);
  Factors factors = llvm::map_to_vector(
      earlier, [&](Term factor) { return pad(other, other.write(factor), 0); });
  if (factors.empty())
    factors.push_back(
        pad(other, b.splat(FloatAttr::get(type, 1), {carried, column}), 0));
  Value sums = sumChunks(factors, weights, gone, over, operands);
  // This only shows to the ranges what holds already.
  if (weights.decay)
    weights.decay = b.combine(
        Combiner::Min, b.apply<math::AbsFOp>(weights.decay), number(1, type));
  Value state = b.scan(sums, carried,
                       {.decay = weights.decay,
                        .start = b.zeros(type, {}),
                        .backward = sum.backward,
                        .exclusive = true});

  Value reader, unit = weights.unit ? atOwnChunk(weights.unit, 0) : Value();
  // A lone f16 is too small to take the state out of range.
  auto read = [&](Value factor) {
    if (reader || !elementTypeOf(factor).isF16())
      factor = units.take(factor, axesWithout(axesOf(factor), over), unit);
    reader = multiply(reader, factor);
  };
  Factors after;
  for (Term factor : llvm::concat<Term>(meeting, outside)) {
    if (factor->axes & first)
      read(own.write(factor));
    else
      after.push_back(own.write(factor));
  }
  if (weights.later && axesAmong(axesOf(weights.later), over).empty())
    after.push_back(weights.later);
  else if (weights.later)
    read(weights.later);
  InUnits held = narrow(state, operands, over);
  if (!onChip) {
    store(held.array);
    if (held.unit) {
      store(state);
      store(held.unit);
    }
  }
  Value result = atOwnChunk(held.array, 0);
  if (reader) {
    InUnits rows = narrow(reader, operands, over);
    result =
        b.contract(rows.array, result,
                   axesWithout(unionOfAxes({rows.array, result}), over), type);
    result = multiply(result, rows.unit);
  }
  if (held.unit)
    result = multiply(result, atOwnChunk(held.unit, 0));
  result = finish(result, unit, after);
  return b.reduce(Combiner::Add, b.convert(result, type),
                  axesWithout(axesOf(result), rest));
}

Value Chunker::writeDiagonal() {
  // The mask is the same in every chunk.
  MathWriter within(graph, b);
  within.place(sum.q, b.space.at(row), row);
  within.place(sum.x, b.space.at(column), column);
  own.arrays[sum.mask] = within.write(sum.mask);
  DenseMap<Term, Value> padded;
  for (Term operand : sum.sum->operands)
    padded[operand] = pad(own, own.write(operand), 0);
  MathWriter outermost = own;
  for (auto [operand, array] : padded)
    outermost.arrays[operand] = array;
  return outermost.write(sum.sum);
}

Value Chunker::run() {
  Operation *before = b.getInsertionPoint()->getPrevNode();
  Value total = writeDiagonal();
  for (const Separated &part : sum.parts)
    total = b.combine(Combiner::Add, carry(part), total);
  for (Operation *op = total.getDefiningOp()->getPrevNode(); op != before;
       op = op->getPrevNode())
    if (!op->hasAttr(storedAttrName) && !isa<AxisOp, ConstantOp>(op))
      op->setAttr(recomputedAttrName, b.getUnitAttr());
  own.arrays[sum.sum] = total;

  Axes axes;
  SmallVector<AffineExpr> indices;
  for (auto [axis, index] :
       llvm::zip(axesOf(original), graph.outputs.front().indices)) {
    AffineExpr position = b.space.at(axis);
    if (index == graph.getPosition(sum.q)) {
      axes.append({chunk, row});
      indices.append({position.floorDiv(length), position % length});
    } else {
      axes.push_back(axis);
      indices.push_back(position);
    }
  }
  return b.view(b.arrange(own.write(graph.outputs.front().value), axes),
                indices, axesOf(original));
}

Value writeInChunks(ArrayBuilder &builder, Graph &graph, const CausalSum &sum,
                    Value original, int64_t length, bool onChip) {
  return Chunker(builder, graph, sum, original, length, onChip).run();
}

} // namespace ncd::diagram
