//===- Flags.cpp - Whether a condition holds anywhere ---------------------===//

#include "Flags.h"
#include "Queries.h"
#include "TermWriter.h"

#include "ncd/Support/Marks.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace ncd::diagram {

Term holdsAnywhere(Graph &graph, Term condition, KernelOp reader,
                   const Twine &suffix, StringRef note, AxisSizes &sizes) {
  // A sum, since its parts are the quickest to merge.
  Type real = Float32Type::get(graph.getContext());
  Term zero = graph.constant(0, real);
  Term count = graph.reduce(
      Combiner::Add, graph.select(condition, graph.constant(1, real), zero),
      condition->axes);
  llvm::SaveAndRestore outputs(
      graph.outputs, {{.value = count, .type = ArrayType::get({}, real)}});
  llvm::SaveAndRestore notes(graph.notes, {note.str()});
  KernelOp counter =
      addSharedKernel(graph, reader, reader.getName() + suffix, sizes);
  return graph.compare(arith::CmpFPredicate::OGT,
                       graph.load(counter.getResult(0), {}), zero);
}

Term selectRarely(Graph &graph, Term condition, Term yes, Term no) {
  return graph.apply<arith::SelectOp>(
      {condition, yes, no}, no->type,
      {{rareAttrName, UnitAttr::get(graph.getContext())}});
}

bool isRareSelect(Term term) {
  return term->is<arith::SelectOp>() && isMarked(term, rareAttrName);
}

} // namespace ncd::diagram
