//===- Recurrences.cpp - A contracted recurrence as a causal sum ----------===//
//
//   y[t] = Σ_{x ≤ t} (q[t]·k[x]) · (a[x + 1] ··· a[t]) · v[x]
//
// The product of decays is sign[t]·sign[x]·exp(c[t] - c[x]), where c sums their
// logarithms. That separates, so the sum is then worked out in chunks. What the
// decays have grown by is a factor of its own, which the chunks' guard sees.
//
//===----------------------------------------------------------------------===//

#include "Recurrences.h"
#include "Carry.h"
#include "Terms/MathWriter.h"
#include "Terms/TermReader.h"

#include "ncd/Dialect/Diagram/Build/Rewriting.h"
#include "ncd/Dialect/Diagram/Build/Sort.h"

using namespace mlir;

namespace ncd::diagram {
namespace {

struct Recurrence {
  Term scan, query, key, value;
  /// The other factors of the input, which have no axis of the state.
  SmallVector<Term> gains;
};

} // namespace

static void collectFactors(Term term, SmallVectorImpl<Term> &factors) {
  bool rounded = term->is<arith::TruncFOp>() && term->type.isBF16() &&
                 (*term)[0]->is<arith::MulFOp>();
  if (!rounded && !term->is<arith::MulFOp, arith::ExtFOp>())
    return factors.push_back(term);
  for (Term operand : term->operands)
    collectFactors(operand, factors);
}

static std::optional<Recurrence> findRecurrence(Term sum) {
  if (sum->kind != TermNode::Reduce || sum->combiner != Combiner::Add)
    return std::nullopt;
  SmallVector<Term> outer, inner;
  collectFactors((*sum)[0], outer);
  if (outer.size() != 2)
    return std::nullopt;
  bool second = outer[1]->kind == TermNode::Scan;
  Recurrence found{outer[second], outer[!second]};
  if (found.scan->kind != TermNode::Scan || found.scan->getStart() ||
      found.scan->scan.exclusive || found.scan->combiner != Combiner::Add ||
      (found.scan->scan.along & sum->over))
    return std::nullopt;
  collectFactors((*found.scan)[0], inner);
  AxisSet columns = sum->axes & ~found.query->axes;
  for (Term factor : inner) {
    if (!(factor->axes & (sum->over | columns))) {
      found.gains.push_back(factor);
      continue;
    }
    Term &role = factor->axes & sum->over ? found.key : found.value;
    if (role)
      return std::nullopt;
    role = factor;
  }
  Term decay = found.scan->getDecay();
  if (!found.key || !found.value || (found.key->axes & columns) ||
      (found.key->axes & found.query->axes & sum->over) != sum->over ||
      (decay && (decay->axes & (sum->over | columns))) ||
      llvm::any_of(std::array{found.query, found.key, found.value},
                   [](Term term) { return !term->type.isBF16(); }))
    return std::nullopt;
  return found;
}

static Value unroll(ArrayBuilder &b, Graph &graph, const Recurrence &found,
                    Value original) {
  unsigned along = members(found.scan->scan.along).front();
  bool backward = found.scan->scan.backward;
  Type real = b.getF32Type(), index = b.getIndexType();
  MathWriter writer(graph, b);
  for (auto [axis, position] :
       llvm::zip(axesOf(original), graph.outputs.front().indices))
    if (auto dim = dyn_cast<AffineDimExpr>(position))
      writer.place(dim.getPosition(), b.space.at(axis), axis);
  Axis t = writer.getAxes(only(along)).front();
  Axis x = b.newAxis(t.name, b.space.sizeOf(t));
  auto earlier = [&](Value array) {
    Axes axes(axesOf(array));
    std::ranges::replace(axes, t, x);
    return b.rename(array, axes);
  };
  auto number = [&](double value) {
    return b.splat(FloatAttr::get(real, value), {});
  };
  Value query = writer.write(found.query),
        key = earlier(writer.write(found.key));
  Axes summed = writer.getAxes(graph.outputs.front().value->over);
  Value scores = b.contract(
      query, key, axesWithout(unionOfAxes({query, key}), summed), real);
  auto scale = [&](Value factor) {
    scores = b.combine(Combiner::Mul, scores, b.convert(factor, real));
  };
  Value late = number(lift);
  for (Term gain : found.gains)
    scale(earlier(writer.write(gain)));
  if (Term decay = found.scan->getDecay()) {
    Value first = b.apply<arith::CmpIOp>(
        {b.positions(t, index),
         b.evaluate(backward ? b.space.sizeOf(t) - 1 : b.space.number(0),
                    index)},
        arith::CmpIPredicate::eq);
    Value a = b.apply<arith::SelectOp>({first, number(1), writer.write(decay)});
    // A decay of 0 is one that no later growth within f32 could undo.
    Value logarithm =
        b.combine(Combiner::Max, b.apply<math::LogOp>(b.apply<math::AbsFOp>(a)),
                  number(-1024));
    Value total = store(b.scan(b.convert(logarithm, b.getF64Type()), t,
                               {.backward = backward}));
    Value sign =
        store(b.scan(b.apply<math::CopySignOp>({number(1), a}), t,
                     {.combiner = Combiner::Mul, .backward = backward}));
    Value lowest = store(
        b.scan(total, t, {.combiner = Combiner::Min, .backward = backward}));
    auto getGrowth = [&](Value to, Value from) {
      return b.apply<math::ExpOp>(
          b.convert(b.apply<arith::SubFOp>({to, from}), real));
    };
    scale(getGrowth(lowest, earlier(total)));
    scale(earlier(sign));
    late = store(b.combine(Combiner::Mul, b.combine(Combiner::Mul, sign, late),
                           getGrowth(total, lowest)));
  }
  scale(late);
  Value seen = b.apply<arith::CmpIOp>(
      {b.positions(x, index), b.positions(t, index)},
      backward ? arith::CmpIPredicate::sge : arith::CmpIPredicate::sle);
  scores = b.apply<arith::SelectOp>({seen, scores, number(0)});
  return b.contract(b.convert(scores, b.getBF16Type()),
                    earlier(writer.write(found.value)), axesOf(original), real);
}

/// Adds a scan that only `array` reads, and the products and widenings on both
/// sides of it. Returns the scan.
static ScanOp collectProducts(Value array, DenseSet<Value> &inside,
                              unsigned depth = 6) {
  Operation *op = array.getDefiningOp();
  auto map = dyn_cast_if_present<MapOp>(op);
  auto scan = dyn_cast_if_present<ScanOp>(op);
  if (depth == 0 || (scan ? !scan->hasOneUse() : !map) ||
      (map && !llvm::all_of(
                  map.getBody()->without_terminator(), [](Operation &scalar) {
                    return isa<arith::MulFOp, arith::ExtFOp, arith::ConstantOp>(
                        scalar);
                  })))
    return {};
  inside.insert(array);
  if (scan) {
    if (auto input = scan.getInput().getDefiningOp<MapOp>())
      collectProducts(input, inside, depth - 1);
    return scan;
  }
  for (Value operand : op->getOperands())
    if (ScanOp behind = collectProducts(operand, inside, depth - 1))
      scan = behind;
  return scan;
}

static bool isRoundedToBF16(Operation *op) {
  auto map = op->hasOneUse() ? dyn_cast<MapOp>(*op->user_begin()) : MapOp();
  return map && map.getNumOperands() == 1 && elementTypeOf(map).isBF16() &&
         map.getBody()->getOperations().size() == 2 &&
         elementTypeOf(op->getResult(0)).isF32();
}

Value unrollRecurrence(Operation *op, int64_t least) {
  if (!isRoundedToBF16(op))
    return {};
  Value result = op->getResult(0);
  DenseSet<Value> inside{result};
  SmallVector<ScanOp> scans;
  for (Value operand : op->getOperands())
    if (ScanOp scan = collectProducts(operand, inside))
      scans.push_back(scan);
  if (scans.size() != 1 || (!scans[0].getScannedAxis().isDynamic() &&
                            scans[0].getScannedAxis().size <= least))
    return {};
  auto function = op->getParentOfType<func::FuncOp>();
  FailureOr<AxisSizes> sizes = AxisSizes::compute(function);
  if (failed(sizes))
    return {};
  Graph graph(*sizes, op->getLoc());
  constexpr size_t maxTerms = 64;
  if (failed(readMath(
          graph, result, [&](Value array) { return inside.contains(array); },
          AxisClasses(function, *sizes), maxTerms)) ||
      graph.outputs.size() != 1)
    return {};
  std::optional<Recurrence> found = findRecurrence(graph.outputs.front().value);
  auto isScan = [](Term term) { return term->kind == TermNode::Scan; };
  if (!found || llvm::count_if(graph.collect(), isScan) != 1)
    return {};
  return buildBefore(op, [&](ArrayBuilder &builder) {
    return unroll(builder, graph, *found, result);
  });
}

} // namespace ncd::diagram
