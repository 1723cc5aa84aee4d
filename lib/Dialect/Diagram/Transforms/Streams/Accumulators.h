//===- Accumulators.h - What a stream carries, and its repair ---*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_STREAMS_ACCUMULATORS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_STREAMS_ACCUMULATORS_H

#include "Separation.h"
#include "Terms/Formulas.h"

namespace ncd::diagram {

/// Adds accumulators to a stream, each with its step and its merge.
///
/// A factor that needs the stream's own results is taken about a reference
/// point, which is itself accumulated: the running maximum for an exponential,
/// the running mean for a shift. When the point moves, the sums are repaired,
/// and at the end the same repair moves them to the true value.
class Accumulators {
public:
  Accumulators(Graph &graph, Stream &stream) : graph(graph), stream(stream) {}

  /// The finished reduction of a term that needs none of the stream's results.
  Term reduce(Combiner combiner, Term term, AxisSet over);
  /// The finished sum of a monomial, in `type`. With a `partner`, it is the
  /// contraction of the two, and the monomial is first cast to the partner's
  /// type. `left` says which operand the monomial is.
  Term sum(const Monomial &monomial, AxisSet over, mlir::Type type,
           Term partner = nullptr, bool left = true);
  /// The finished contraction of two terms that need none of the results.
  Term contract(Term lhs, Term rhs, AxisSet over, mlir::Type type);

  /// Marks with `ncd.may_lag` each running maximum that is only a reference
  /// point: no output would change if it were somewhat smaller.
  void letReferencesLag();

  /// Whether a term is the result of a maximum or a minimum.
  bool isExtremum(Term term) const;
  /// The accumulators as formulas.
  void describe(Formulas &formulas,
                llvm::SmallVectorImpl<std::string> &notes) const;

  Graph &graph;
  Stream &stream;

private:
  /// `exp(scale · (base - reference))`, about the maximum in slot `top`.
  struct Weight {
    Term base = nullptr;
    double scale = 1;
    unsigned top = 0;
    /// Whether to use the hardware's approximate exp2.
    bool quick = false;
    bool operator==(const Weight &) const = default;
  };
  /// `u - reference`, about the quotient of slots `total` and `count`.
  struct Centred {
    Term u;
    unsigned total, count;
    bool operator==(const Centred &) const = default;
  };
  /// The reduction of `factor · weight · Π centred`, by `partner` if any.
  struct Slot {
    Combiner combiner = Combiner::Add;
    AxisSet over = 0;
    mlir::Type type;
    Term factor = nullptr;
    Weight weight;
    llvm::SmallVector<Centred, 2> centred;
    Term partner = nullptr;
    bool left = true;
    bool operator==(const Slot &) const = default;
  };
  /// A value for each slot.
  using State = llvm::ArrayRef<Term>;

  unsigned getSlot(const Slot &slot);
  Weight getWeight(Term exponent, AxisSet over);
  Term getPartial(const Slot &slot, State state);
  Term getReference(const Weight &weight, State state);
  Term getReference(const Centred &centred, State state);
  Term getRate(const Weight &weight, Term reference);
  Term weigh(const Weight &weight, Term reference);
  Term getRepair(const Weight &weight, Term from, Term to);
  Term getRounding(const Weight &weight);
  bool isOnlyReference(unsigned top);
  Term getLastRepair(const Weight &weight, Term offset);
  Term shift(const Slot &slot, State state, llvm::ArrayRef<Term> distances);
  Term move(unsigned slot, State from, State to);
  Term finish(Term sum, Term factor, const Monomial &monomial, AxisSet over);

  llvm::SmallVector<Slot> slots;
  llvm::SmallVector<Term> results;
};

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_STREAMS_ACCUMULATORS_H
