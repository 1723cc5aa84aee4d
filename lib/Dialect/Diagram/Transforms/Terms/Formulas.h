//===- Formulas.h - Terms as text, for remarks ------------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_FORMULAS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_FORMULAS_H

#include "Terms.h"

namespace ncd::diagram {

std::string printNumber(double number);

/// `'math.absf' at 12:5`, for the op of the user's program that a term is from.
std::string printOrigin(llvm::StringRef what, mlir::Location loc);

/// Prints terms as one would write them by hand: without widening casts, and
/// with `…` for whatever is nested too deeply to read.
class Formulas {
public:
  explicit Formulas(const Graph &graph) : graph(graph) {}

  /// Gives a term a name that starts with `stem`, and returns it.
  std::string addName(Term term, llvm::StringRef stem);
  bool hasName(Term term) const { return names.contains(term); }

  std::string print(Term term) { return print(term, Loosest, 0); }
  std::string printFactor(Term term) { return print(term, Multiplicative, 0); }
  std::string print(AxisSet axes) const;
  std::string printReduction(Combiner combiner, AxisSet over) const;

private:
  enum Binding : uint8_t { Loosest, Additive, Multiplicative, Tightest };
  std::string print(Term term, Binding context, unsigned depth);
  std::string printScalar(Term term, Binding context, unsigned depth);

  const Graph &graph;
  llvm::DenseMap<Term, std::string> names;
  llvm::StringMap<unsigned> stems;
};

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_FORMULAS_H
