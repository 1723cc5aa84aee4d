//===- Scans.cpp - Scans along streamed axes as loops ---------------------===//

#include "Scans.h"
#include "Terms/Queries.h"

using namespace mlir;

namespace ncd::diagram {

bool canCarryScans(const Graph &graph) {
  AxisSet streamed = graph.getAxesWith(GraphAxis::Streamed);
  Term first = nullptr;
  DenseSet<Term> inSteps;
  auto isInSteps = [&](Term term) { return inSteps.contains(term); };
  for (Term term : graph.collect()) {
    if (term->scan.along & streamed) {
      first = first ? first : term;
      if ((term->axes & streamed) != first->scan.along ||
          term->scan.backward != first->scan.backward)
        return false;
    } else if (llvm::none_of(term->operands, isInSteps)) {
      continue;
    }
    if (term->over & first->scan.along)
      return false;
    inSteps.insert(term);
  }
  return llvm::all_of(graph.outputs, [&](const Output &output) {
    if (!isInSteps(output.value))
      return llvm::none_of(graph.getSymbols(output.indices), isInSteps);
    return !output.adds && (output.axes & streamed) == first->scan.along;
  });
}

/// A term in a step of one position, without that axis.
static Term dropAxis(Graph &graph, Term term, AxisSet axis) {
  if (!(term->axes & axis))
    return term;
  // A product then adds to the state where it lies.
  if (term->kind == TermNode::Contract && !term->partial)
    return graph.contract((*term)[0], (*term)[1], term->over | axis, term->type,
                          /*partial=*/true);
  return graph.reduce(Combiner::Add, term, axis, /*partial=*/true);
}

Term carryScan(Graph &graph, Stream &stream, Term scan) {
  ScanShape shape = scan->scan;
  unsigned axis = members(shape.along).front();
  Type type = scan->type, index = IndexType::get(graph.getContext());
  Term input = (*scan)[0], start = scan->getStart();
  Term decay = scan->getDecay();
  Term zero = graph.constant(0, type);
  Term state = graph.get({.kind = TermNode::Carried,
                          .type = type,
                          .stream = &stream,
                          .slot = unsigned(stream.carried.size()),
                          .axes = scan->axes & ~shape.along,
                          .varies = shape.along});
  stream.carried.push_back(state);
  stream.inits.push_back(
      start ? start : graph.constant(getIdentity(scan->combiner, type)));
  auto isAt = [&](Term position) {
    return graph.compare(arith::CmpIPredicate::eq, graph.index(axis, index),
                         position);
  };
  // Without a start the first decay is not used, and may be anything.
  if (decay && !start && isa<FloatType>(type)) {
    AffineExpr end = graph.axes[axis].extent - 1;
    decay = graph.select(
        isAt(shape.backward ? graph.evaluate(end) : graph.constant(0, index)),
        zero, decay);
  }
  auto advance = [&](Term before, Term factor, Term element) {
    if (factor && isa<FloatType>(type) && element->kind != TermNode::Contract)
      return graph.apply<math::FmaOp>({factor, before, element});
    return graph.combine(scan->combiner, times(graph, before, factor), element);
  };
  if (!graph.axes[axis].tiled) {
    auto drop = [&](Term term) {
      return term ? dropAxis(graph, term, shape.along) : nullptr;
    };
    if (input->kind == TermNode::Contract)
      stream.next.push_back(advance(state, drop(decay), drop(input)));
    else
      stream.next.push_back(drop(advance(state, decay, input)));
    return shape.exclusive ? state : stream.next.back();
  }
  Term piece = graph.scan(scan->combiner, shape, input, decay, state);
  Term last =
      graph.get({.kind = shape.backward ? TermNode::First : TermNode::Last,
                 .type = index,
                 .over = shape.along,
                 .varies = shape.along});
  Term after = shape.exclusive ? advance(piece, decay, input) : piece;
  // Adding -0 changes no number, not even a zero.
  Term nothing = graph.constant(-0.0, type);
  stream.next.push_back(graph.reduce(Combiner::Add,
                                     graph.select(isAt(last), after, nothing),
                                     shape.along, /*partial=*/true));
  return piece;
}

void describeScans(Stream &stream, Formulas &formulas,
                   SmallVectorImpl<std::string> &notes) {
  for (Term state : stream.carried)
    stream.names.push_back(formulas.addName(state, "h"));
  notes.push_back("scan along " + formulas.print(stream.axes) +
                  (stream.backward ? ", backward" : "") + ", with the state (" +
                  llvm::join(stream.names, ", ") +
                  "), and write in every step");
  for (auto [name, next] : llvm::zip(stream.names, stream.next))
    notes.push_back("  " + name + "' = " + formulas.print(next));
}

} // namespace ncd::diagram
