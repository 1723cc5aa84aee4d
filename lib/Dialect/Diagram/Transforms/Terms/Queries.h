//===- Queries.h - What several transforms ask of terms ---------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_QUERIES_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_QUERIES_H

#include "Terms.h"

namespace ncd::diagram {

/// With each dynamic axis at its typical size.
double countElements(const Graph &graph, AxisSet axes);

/// Equal for graphs, as they were read, that differ only in names and in which
/// arrays they load, like the kernels of two layers.
uint64_t hashGraph(Graph &graph);

/// The distance in memory between neighbours along an axis, for an array that
/// is indexed by `indices`; infinite if they do not use the axis.
double getStride(Graph &graph, ArrayType array,
                 llvm::ArrayRef<mlir::AffineExpr> indices, unsigned axis);

/// A new result for `value`, with `axes` in the order that `like` writes them.
Output writeLike(Graph &graph, Term value, AxisSet axes, const Output &like,
                 unsigned result);

/// Whether a contraction multiplies two matrices in each block.
bool isMatrixProduct(Term term, AxisSet tiled);

/// Lists axes as loops nest: those that go one at a time, then the tiled ones.
llvm::SmallVector<unsigned> getLoopOrder(const Graph &graph, AxisSet axes);

/// Whether some term that `root` is made of, through streams too, passes
/// `test`. `enter` can keep the search out of a term.
bool containsTerm(Term root, llvm::function_ref<bool(Term)> test,
                  llvm::function_ref<bool(Term)> enter = {});

/// The axes of the reductions in `root` that stand inside no other.
AxisSet getOutermostReducedAxes(Term root);

/// The axes that the graph's scans go along.
AxisSet getScannedAxes(const Graph &graph);

/// The grouped axes over which blocks add up their parts of an output.
AxisSet getSummedAxes(const Graph &graph);

/// The value of an `arith.cmpf` whose operands are these numbers.
bool evaluateComparison(Term comparison, double lhs, double rhs);

/// Whether a term is a reduction to a maximum of floats.
bool isMaximum(Term term);

/// Whether a term is a scalar op with the unit attribute `mark`.
bool isMarked(Term term, llvm::StringRef mark);

/// A select whose condition ordinary data leaves false.
Term selectRarely(Graph &graph, Term condition, Term yes, Term no);
bool isRareSelect(Term term);

/// A null factor is 1.
Term times(Graph &graph, Term lhs, Term rhs);
Term times(Graph &graph, Term term, double factor);
Term minus(Graph &graph, Term lhs, Term rhs);
/// The test `|term| < limit`, which NaN fails.
Term isSmallerThan(Graph &graph, Term term, double limit);
mlir::NamedAttribute getFastMath(Graph &graph,
                                 mlir::arith::FastMathFlags flags);

/// `term == scale · base`, by the ops in `chain`, innermost first.
struct Scaled {
  Term base;
  double scale = 1;
  llvm::SmallVector<Term, 2> chain;
};
/// Takes constant factors out of a term, and through a mask by -inf.
Scaled takeScale(Graph &graph, Term term);
/// Applies the ops that were taken to another value.
Term applyScale(Graph &graph, const Scaled &scaled, Term value);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_QUERIES_H
