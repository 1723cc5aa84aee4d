//===- Folds.h - What a loop body does with the value so far ----*- C++ -*-===//

#ifndef NCD_LIB_CONVERSION_LINALGTODIAGRAM_FOLDS_H
#define NCD_LIB_CONVERSION_LINALGTODIAGRAM_FOLDS_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace ncd::diagram::importing {

constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

/// A body that compares a candidate with the best value so far, in any
/// spelling. Only the order of the two matters, so a few trials tell what it
/// does.
struct Contest {
  mlir::Value candidate, best;

  /// What `scalar` is for these two values: a constant, or the value that the
  /// selects pass on.
  mlir::OpFoldResult evaluate(mlir::Value scalar, double tried,
                              double held) const;
  bool gives(mlir::Value scalar, double tried, double held,
             double expected) const {
    return evaluate(scalar, tried, held) ==
           mlir::OpFoldResult(getAttr(expected));
  }
  std::optional<Combiner> getCombiner(mlir::Value scalar) const;
  mlir::Attribute getAttr(double value) const {
    mlir::Type type = best.getType();
    if (mlir::isa<mlir::FloatType>(type))
      return mlir::FloatAttr::get(type, value);
    return mlir::IntegerAttr::get(type, int64_t(value));
  }
};

/// The body yields `combiner(value so far, term)`. Without a term, it yields
/// the value so far.
struct Fold {
  Combiner combiner = Combiner::Add;
  mlir::Value term;
  /// A NaN to start with stays, though NaN terms are skipped.
  bool keepsNaN = false;
};

/// Finds the fold in a body, and adds the ops that compute its term.
class FoldMatcher {
public:
  FoldMatcher(mlir::linalg::LinalgOp op, unsigned number);

  std::optional<Fold> match() { return match(yielded); }
  std::optional<Contest> findContest() const;

private:
  std::optional<Fold> match(mlir::Value scalar);
  std::optional<Fold> matchSelect(mlir::arith::SelectOp select);
  std::optional<Fold> matchContest(mlir::Value scalar);
  std::optional<Fold> extend(mlir::Value rest, Combiner combiner,
                             mlir::Value term);

  mlir::ImplicitLocOpBuilder builder;
  mlir::DenseSet<mlir::Value> carried;
  mlir::Value soFar, yielded;
};

/// If a body adds a term to result `number`, that term.
mlir::Value matchSummand(mlir::linalg::LinalgOp op, unsigned number);
/// Whether a scalar of the op's body depends on any result's value so far.
bool isCarried(mlir::linalg::LinalgOp op, mlir::Value scalar);

} // namespace ncd::diagram::importing

#endif // NCD_LIB_CONVERSION_LINALGTODIAGRAM_FOLDS_H
