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
// products may be out of range. An overflow shows in the result. An underflow
// loses at most the least float times the *gain*, which is the product of the
// magnitudes above 1 of all that may multiply it afterwards.
//
//===----------------------------------------------------------------------===//

#include "Carry.h"
#include "Terms/MathWriter.h"
#include "Terms/Queries.h"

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
          Chunking how);
  Value run();

private:
  /// The factors of one side.
  using Factors = SmallVector<Value>;
  struct Weights {
    Value earlier, later, decay;
  };

  Value number(double value, Type type) {
    return b.splat(FloatAttr::get(type, value), {});
  }
  Value multiply(Value lhs, Value rhs);
  Value pad(MathWriter &writer, Value array, double fill);
  InUnits narrow(Value array, Type type, ArrayRef<Axis> over);
  Value atOwnChunk(Value array, double fill);
  Weights weigh(const Separated &part, ArrayRef<Axis> gone);
  Value getGain(ArrayRef<Value> factors, ArrayRef<Axis> gone);
  Value getGainSoFar(ArrayRef<Value> factors, ArrayRef<Axis> gone);
  Value getProduct(ArrayRef<Value> factors, Type operands, double &lifted,
                   bool lifts = false);
  Value sumChunks(const Factors &factors, ArrayRef<Axis> gone, Type operands,
                  double &lifted);
  Value unlessEmpty(Value array);
  void addFloor(Value late, Value early, Type operands);
  Value carry(const Separated &part);
  Value writeDiagonal();
  Value guard(Value total);

  ArrayBuilder &b;
  Graph &graph;
  const CausalSum &sum;
  Value original;
  int64_t length;
  bool onChip, atOnce, unrolled;
  Type type;
  /// For each part, the magnitude that the result must pass to be trusted.
  SmallVector<Value, 1> floors;
  /// The chunks of the result and those of the state, and the positions in one.
  Axis chunk, carried, row, column;
  /// They write terms in the former chunks, and in the latter.
  MathWriter own, other;
};

} // namespace

Chunker::Chunker(ArrayBuilder &b, Graph &graph, const CausalSum &sum,
                 Value original, Chunking how)
    : b(b), graph(graph), sum(sum), original(original), length(how.length),
      onChip(how.onChip), atOnce(!how.onChip), unrolled(how.unrolled),
      type(sum.sum->type), own(graph, b), other(graph, b) {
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

/// Null if there are no factors.
Value Chunker::getGain(ArrayRef<Value> factors, ArrayRef<Axis> gone) {
  Value gain;
  for (Value factor : factors) {
    Value top = b.apply<math::AbsFOp>(b.convert(factor, type));
    if (!axesAmong(axesOf(top), gone).empty())
      top = b.reduce(Combiner::MaxNum, top, axesWithout(axesOf(top), gone));
    gain = multiply(gain, b.combine(Combiner::MaxNum, top, number(1, type)));
  }
  return gain;
}

/// The greatest gain of any chunk that the rewrite has taken apart.
Value Chunker::getGainSoFar(ArrayRef<Value> factors, ArrayRef<Axis> gone) {
  Value gain = getGain(factors, gone);
  if (!gain)
    return {};
  gain = b.scan(onChip ? gain : store(gain), carried,
                {.combiner = Combiner::Max,
                 .start = number(1, type),
                 .backward = sum.backward,
                 .exclusive = !unrolled});
  return atOwnChunk(onChip ? gain : store(gain), 0);
}

/// One operand of a matrix product, or null. It is lifted if it has to be
/// rounded, or `lifts` asks for that.
Value Chunker::getProduct(ArrayRef<Value> factors, Type operands,
                          double &lifted, bool lifts) {
  if (factors.empty())
    return {};
  Value rest;
  if (operands.isBF16() && (lifts || factors.size() > 1)) {
    lifted *= lift;
    if (factors.size() == 1 && elementTypeOf(factors[0]) == operands)
      return b.combine(Combiner::Mul, factors[0], number(lift, operands));
    rest = number(lift, type);
  }
  for (Value factor : factors.drop_front())
    rest = multiply(rest, factor);
  return multiply(factors.front(), rest);
}

/// Each chunk's own part of the state. The first two factors are the largest.
Value Chunker::sumChunks(const Factors &factors, ArrayRef<Axis> gone,
                         Type operands, double &lifted) {
  Axes kept = axesWithout(unionOfAxes(factors), gone);
  Factors sides[2];
  for (auto [number, factor] : llvm::enumerate(factors))
    sides[number < 2 ? number
                     : axesWithout(axesOf(factor), axesOf(factors[1])).empty()]
        .push_back(factor);
  Value left = getProduct(sides[0], operands, lifted);
  Value right = getProduct(sides[1], operands, lifted, /*lifts=*/lifted == 1);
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

/// A sum of nothing is zero, whatever would multiply its terms.
Value Chunker::unlessEmpty(Value array) {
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
  return b.apply<arith::SelectOp>({any, array, number(0, type)});
}

/// Up to a gain of `free`, a summand loses less than the least normal float.
/// Past that, the loss must be far below the result's last bit.
void Chunker::addFloor(Value late, Value early, Type operands) {
  if (!late && !early)
    return;
  double free = operands.isF16() ? 0x1p16 : unrolled ? lift * lift : lift;
  double loss = operands.isF16() ? 0x1p-13 : 0x1p-103;
  floors.push_back(
      b.map({multiply(late, number(loss, type)),
             early ? early : number(1, type), number(-free * loss, type)},
            [](ImplicitLocOpBuilder &b, ValueRange x) {
              return math::FmaOp::create(b, x[0], x[1], x[2]);
            }));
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
  // The second is the one with the result's axes: the values.
  if (factors.size() > 1 && !axesAmong(axesOf(factors[1]), over).empty())
    std::swap(factors[0], factors[1]);
  Factors weighed = factors;
  if (weights.earlier)
    weighed.push_back(weights.earlier);
  double lifted = 1;
  Value sums = sumChunks(weighed, gone, operands, lifted);
  if (atOnce)
    store(sums);
  // This only shows to the ranges what holds already.
  if (weights.decay)
    weights.decay = b.combine(
        Combiner::Min, b.apply<math::AbsFOp>(weights.decay), number(1, type));
  Value state = b.scan(sums, carried,
                       {.decay = weights.decay,
                        .start = b.zeros(type, {}),
                        .backward = sum.backward,
                        .exclusive = true});

  Factors reading, after;
  for (Term factor : llvm::concat<Term>(meeting, outside))
    (factor->axes & first ? reading : after).push_back(own.write(factor));
  if (weights.later)
    (axesAmong(axesOf(weights.later), over).empty() ? after : reading)
        .push_back(weights.later);
  Value reader = getProduct(reading, operands, lifted);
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
  for (Value factor : after)
    result = multiply(result, unlessEmpty(b.convert(factor, type)));
  if (lifted > 1)
    result = multiply(result, number(1 / lifted, type));

  // Two factors as they are meet nothing after their own product. Scores in f16
  // lose more than this does, in proportion to the values.
  if (operands.isF16())
    factors.erase(factors.begin() + 1);
  else if (!unrolled && !weights.earlier && factors.size() <= 2 &&
           reading.size() <= 1 && llvm::all_of(part.factors, [&](Term factor) {
             return getElementBytes(factor->type) <= getElementBytes(type);
           }))
    factors.clear();
  llvm::append_range(reading, after);
  Axes summed = own.getAxes(part.summed | only(sum.x));
  Value late = getGain(reading, summed);
  addFloor(late && !unrolled ? unlessEmpty(late) : late,
           getGainSoFar(factors, summed), operands);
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

Value Chunker::guard(Value total) {
  Value size = b.apply<math::AbsFOp>(total);
  auto isBelow = [&](Value lhs, Value rhs) {
    return b.apply<arith::CmpFOp>({lhs, rhs}, arith::CmpFPredicate::OLT);
  };
  Value holds = isBelow(size, number(INFINITY, type));
  for (Value floor : floors)
    holds = b.combine(Combiner::And, holds, isBelow(floor, size));
  return b.apply<arith::SelectOp>({holds, total, number(NAN, type)});
}

Value Chunker::run() {
  Operation *before = b.getInsertionPoint()->getPrevNode();
  Value total = writeDiagonal();
  for (const Separated &part : sum.parts)
    total = b.combine(Combiner::Add, carry(part), total);
  total = guard(total);
  for (Operation *op = total.getDefiningOp(); op != before;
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
                    Value original, Chunking how) {
  return Chunker(builder, graph, sum, original, how).run();
}

} // namespace ncd::diagram
