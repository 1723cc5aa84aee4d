//===- FiniteMasks.cpp - Masks that are a large negative number -----------===//
//
// exp(s - 1e9 - m) is exactly 0, as it is under -inf, if `s` and the row's `m`
// are far smaller than 1e9. And that 0 adds nothing if what it multiplies is
// finite. Ranges prove both from a bound on the *operands*: the terms that lack
// one of the mask's two axes, and so are cheap to check.
//
//===----------------------------------------------------------------------===//

#include "ncd/Dialect/Diagram/Transforms/FiniteMasks.h"

#include "Masks.h"
#include "Terms/Bounds.h"
#include "Terms/Predicates.h"
#include "Terms/Queries.h"
#include "Terms/SideKernels.h"
#include "Terms/TermReader.h"
#include "Terms/TermWriter.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"

#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace ncd::diagram {

static bool isFiniteMask(std::optional<double> number) {
  return number && *number <= -1e8 && std::isfinite(*number);
}

static bool isFinite(const FloatRange &range) {
  return !range.mayBeNaN && !range.mayBeInfinite();
}

namespace {

class Proof {
public:
  /// `mask` is a select, one of whose branches is the number.
  Proof(Graph &graph, Term mask, AxisSet pair)
      : graph(graph), mask(mask), pair(pair), bounds(graph),
        hiding(isFiniteMask((*mask)[1]->getNumber()) ? 1 : 2) {}

  /// Whether the mask reaches only exponentials, and maxima along its rows.
  bool findWeights();
  /// Whether those exponentials are 0 where the mask hides a position, and meet
  /// only finite numbers, if no operand is larger than `most`.
  bool holdsUpTo(double most);
  /// Whether checking the operands costs far less than the steps that it saves.
  bool pays() const;
  void apply(KernelOp kernel, AxisSizes &sizes);

private:
  bool spans(Term term) const {
    return ((term->axes | term->over) & pair) == pair;
  }
  Term getChecked(Term operand);
  Term clamp(Term term, double most);
  Term assume(Term term, bool hidden);
  Term hidesRow(Term maximum);

  Graph &graph;
  Term mask;
  AxisSet pair;
  Bounds bounds;
  unsigned hiding;
  double limit = 0;
  SmallVector<Term> exponents, maxima;
  /// The terms that depend on the mask.
  DenseSet<Term> masked;
  SetVector<Term> operands;
  DenseMap<Value, Term> tables;
  DenseMap<Term, Term> assumed[2];
};

} // namespace

bool Proof::findWeights() {
  DenseSet<Term> huge{mask};
  masked = huge;
  for (Term term : graph.collect()) {
    auto reads = [&](const DenseSet<Term> &set) {
      return llvm::any_of(term->operands,
                          [&](Term each) { return set.contains(each); });
    };
    if (reads(masked))
      masked.insert(term);
    if (!reads(huge))
      continue;
    if (term->is<math::ExpOp, math::Exp2Op>())
      exponents.push_back((*term)[0]);
    else if (isMaximum(term) && llvm::has_single_bit(term->over) &&
             (term->over & pair))
      maxima.push_back(term);
    else if (term->kind == TermNode::Scalar &&
             evaluateGiven(term, mask, -INFINITY) == -INFINITY)
      huge.insert(term);
    else
      return false;
  }
  return !exponents.empty() &&
         llvm::none_of(graph.outputs, [&](const Output &output) {
           return huge.contains(output.value);
         });
}

/// What is checked for an operand. A table that each pair of positions looks up
/// is checked whole, with each element once.
Term Proof::getChecked(Term operand) {
  if (operand->kind != TermNode::Load || !spans(operand))
    return operand;
  ArrayRef<Axis> axes = arrayTypeOf(operand->source).getAxes();
  if (countTypicalElements(axes) >= countElements(graph, operand->axes))
    return operand;
  Term &whole = tables[operand->source];
  if (!whole)
    whole =
        graph.load(operand->source, llvm::map_to_vector(axes, [&](Axis axis) {
                     return graph.getPosition(graph.addAxis(axis));
                   }));
  return whole;
}

/// A term of whose value the ranges know only this.
Term Proof::clamp(Term term, double most) {
  most = std::min(most, FloatRange::any(term->type).upper);
  Term above =
      graph.combine(Combiner::MaxNum, term, graph.constant(-most, term->type));
  return graph.combine(Combiner::MinNum, above,
                       graph.constant(most, term->type));
}

/// A term with the range that `term` has at a hidden position, or at a live
/// one.
Term Proof::assume(Term term, bool hidden) {
  if (!isa<FloatType>(term->type) || term->kind == TermNode::Constant)
    return term;
  if (Term known = assumed[hidden].lookup(term))
    return known;
  Term result = term;
  if (term == mask) {
    result = assume((*mask)[hidden ? hiding : 3 - hiding], hidden);
  } else if (llvm::is_contained(maxima, term)) {
    // Each row has a live position, which is above all the hidden ones.
    FloatRange live = bounds.get(assume((*term)[0], false));
    if (isFinite(live) &&
        bounds.get(assume((*term)[0], true)).upper < live.lower)
      result = clamp(term, live.getMagnitude());
  } else if (term->kind == TermNode::Load ||
             !containsTerm(term, [&](Term part) { return spans(part); })) {
    operands.insert(getChecked(term));
    result = clamp(term, limit);
  } else if (term->kind == TermNode::Scalar ||
             (term->isReduction() && !masked.contains(term))) {
    result = graph.withOperands(
        term, llvm::map_to_vector(term->operands, [&](Term operand) {
          return assume(operand, hidden);
        }));
  }
  return assumed[hidden][term] = result;
}

bool Proof::holdsUpTo(double most) {
  constexpr double vanishing = -2048;
  limit = most;
  assumed[0].clear();
  assumed[1].clear();
  for (Term exponent : exponents)
    if (FloatRange range = bounds.get(assume(exponent, true));
        range.mayBeNaN || range.mayBePositiveInfinity ||
        range.upper > vanishing)
      return false;
  for (Term maximum : maxima)
    if (assume(maximum, true) == maximum)
      return false;
  for (Term term : graph.collect())
    for (Term operand : term->operands)
      if (masked.contains(term) && spans(term) && !masked.contains(operand) &&
          isa<FloatType>(operand->type) &&
          !isFinite(bounds.get(assume(operand, true))))
        return false;
  return true;
}

bool Proof::pays() const {
  constexpr double leastSharing = 4;
  double weights = countElements(graph, exponents.front()->axes);
  return !graph.hasTooManyAxes() && llvm::none_of(operands, [&](Term operand) {
    return spans(operand) &&
           leastSharing * countElements(graph, operand->axes) > weights;
  });
}

/// True for a row unless its first, its last or its diagonal position is live.
Term Proof::hidesRow(Term maximum) {
  unsigned along = members(maximum->over).front();
  AffineExpr extent = graph.axes[along].extent;
  Term hides = hiding == 1 ? (*mask)[0] : graph.negate((*mask)[0]);
  Term all = graph.constant(1, hides->type);
  auto toIndex = [&](AffineExpr expr) {
    return graph.convert(graph.evaluate(expr),
                         IndexType::get(graph.getContext()));
  };
  for (AffineExpr position :
       {extent * 0, extent - 1,
        graph.getPosition(members(pair & ~maximum->over).front())}) {
    Term outside = graph.compare(arith::CmpIPredicate::sge, toIndex(position),
                                 toIndex(extent));
    Term there = graph.rewrite(graph.combine(Combiner::Or, hides, outside),
                               [&](Term term) {
                                 return term->is<arith::CmpIOp>()
                                            ? decide(graph, term)
                                            : term;
                               },
                               {{along, position}});
    all = graph.combine(Combiner::And, all, there);
  }
  return all;
}

void Proof::apply(KernelOp kernel, AxisSizes &sizes) {
  SmallVector<Term> doubts;
  for (Term operand : operands)
    doubts.push_back(graph.negate(isSmallerThan(graph, operand, limit)));
  for (Term maximum : maxima)
    doubts.push_back(hidesRow(maximum));
  // Those with the same axes share a kernel.
  llvm::MapVector<AxisSet, Term> joined;
  for (Term doubt : doubts)
    if (Term &all = joined[doubt->axes]; doubt->getNumber() != 0)
      all = all ? graph.combine(Combiner::Or, all, doubt) : doubt;
  Term unsure = graph.constant(0, (*mask)[0]->type);
  for (auto [number, doubt] : llvm::enumerate(llvm::make_second_range(joined)))
    if (doubt)
      unsure = graph.combine(
          Combiner::Or, unsure,
          doubt->axes
              ? holdsAnywhere(graph, doubt, kernel, "_check" + Twine(number),
                              "look for data that a finite mask might "
                              "not hide",
                              sizes)
              : doubt);
  auto branches = mask->operands;
  branches[hiding] = selectRarely(graph, unsure, branches[hiding],
                                  graph.constant(-INFINITY, mask->type));
  graph.rewriteOutputs([&](Term term) {
    return term == mask ? graph.withOperands(mask, branches) : term;
  });
  graph.notes.push_back(llvm::formatv(
      "take the mask as -inf if every operand is below {0:E0}", limit));
  writeKernel(graph, kernel, sizes, /*grouped=*/false);
}

/// The two long axes of a mask, if it leaves one a range that the other
/// decides.
static AxisSet findPair(Graph &graph, Term mask) {
  constexpr int64_t shortest = 2048;
  bool first = isFiniteMask((*mask)[1]->getNumber());
  if (first == isFiniteMask((*mask)[2]->getNumber()))
    return 0;
  auto axes =
      llvm::filter_to_vector(members((*mask)[0]->axes), [&](unsigned n) {
        return graph.axes[n].axis.isDynamic() ||
               graph.axes[n].axis.size >= shortest;
      });
  Predicate live = readPredicate(graph, (*mask)[0], !first);
  for (unsigned along : axes)
    for (unsigned row : axes) {
      auto [lower, upper] = solveFor(graph, live, along, only(row));
      if (along != row && ((lower && has(lower->varies, row)) ||
                           (upper && has(upper->varies, row))))
        return only(along) | only(row);
    }
  return 0;
}

static void guardMask(Graph &graph, KernelOp kernel, AxisSizes &sizes) {
  for (Term term : graph.collect()) {
    AxisSet pair = term->is<arith::SelectOp>() ? findPair(graph, term) : 0;
    if (!pair)
      continue;
    Proof proof(graph, term, pair);
    if (!proof.findWeights())
      continue;
    for (double most : {0x1p30, 0x1p15, 0x1p12, 0x1p9})
      if (proof.holdsUpTo(most) && proof.pays())
        return proof.apply(kernel, sizes);
  }
}

LogicalResult guardFiniteMasks(func::FuncOp function) {
  FailureOr<AxisSizes> sizes = AxisSizes::compute(function);
  if (failed(sizes))
    return failure();
  for (KernelOp kernel : llvm::to_vector(function.getOps<KernelOp>())) {
    bool hasMask = false;
    kernel.walk([&](arith::SelectOp select) {
      FloatAttr number;
      for (Value branch : select->getOperands())
        hasMask |= matchPattern(branch, m_Constant(&number)) &&
                   isFiniteMask(number.getValueAsDouble());
    });
    if (!hasMask || kernel.getGroup() || kernel.getUpdated() ||
        kernel.getOps<ContractOp>().empty())
      continue;
    Graph graph(*sizes, kernel.getLoc());
    if (failed(readKernel(graph, kernel)))
      return failure();
    guardMask(graph, kernel, *sizes);
  }
  return success();
}

} // namespace ncd::diagram
