//===- AxisSplits.h - Axes that are read in parts ---------------*- C++ -*-===//

#ifndef NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_AXISSPLITS_H
#define NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_AXISSPLITS_H

#include "Terms.h"

namespace ncd::diagram {

/// The index along each named axis of the element that is being read.
using Place = llvm::SmallDenseMap<mlir::StringAttr, mlir::AffineExpr, 8>;

Place replaceAxis(Graph &graph, Place place, unsigned axis,
                  mlir::AffineExpr position);

/// A place along one of the axes where a term changes from one array to
/// another.
std::optional<std::pair<unsigned, int64_t>> findSeam(Graph &graph, Term term,
                                                     AxisSet axes);

/// An axis whose two halves come from different arrays, anywhere in the
/// element-wise ops at the top of a term.
std::optional<unsigned> findHalvedAxis(Graph &graph, Term term, AxisSet axes);

/// Gives outputs that read math on the chunks of an axis an axis of chunks and
/// one of positions in a chunk. What the last chunk has too many is outside the
/// result, and so is dropped.
class ChunkedAxes {
public:
  explicit ChunkedAxes(Graph &graph) : graph(graph) {}

  /// Fails unless `index`, along `chunks`, is the chunk of an axis of `output`.
  bool add(const Output &output, Axis chunks, mlir::AffineExpr index);
  void apply(Output &output, Place &place);

private:
  Graph &graph;
  Graph::Positions positions;
};

/// Undoes merges of axes, so that each array's own axes, and with them any
/// matrix product, show again.
void splitDividedAxes(Graph &graph);

} // namespace ncd::diagram

#endif // NCD_LIB_DIALECT_DIAGRAM_TRANSFORMS_TERMS_AXISSPLITS_H
