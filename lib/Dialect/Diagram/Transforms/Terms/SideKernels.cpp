//===- SideKernels.cpp - Kernels that prepare for another -----------------===//

#include "SideKernels.h"
#include "TermWriter.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace ncd::diagram {

KernelOp addSharedKernel(Graph &graph, KernelOp place, const Twine &name,
                         AxisSizes &sizes) {
  SmallVector<Type> types;
  for (Output &output : graph.outputs) {
    output.result = types.size();
    types.push_back(output.type);
  }
  OpBuilder builder(place);
  auto added = KernelOp::create(builder, place.getLoc(), types, name.str());
  writeKernel(graph, added, sizes, /*grouped=*/false);
  for (KernelOp earlier : place->getBlock()->getOps<KernelOp>()) {
    if (earlier == added)
      break;
    if (earlier.getResultTypes() == added.getResultTypes() &&
        OperationEquivalence::isRegionEquivalentTo(
            &earlier.getRegion(), &added.getRegion(),
            OperationEquivalence::IgnoreLocations)) {
      added.erase();
      return earlier;
    }
  }
  return added;
}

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

} // namespace ncd::diagram
