//===- AxisRoles.cpp - Which axes are grouped, streamed or whole ----------===//

#include "AxisRoles.h"
#include "SumsAcrossBlocks.h"

using namespace mlir;

namespace ncd::diagram {

/// The most that one side of a matrix product may be, when it is held whole.
constexpr int64_t maxWholeSide = 512;
/// An axis this short is not worth a loop.
constexpr int64_t shortAxis = 64;

static AxisSet getMatrixAxes(const Graph &graph, ArrayRef<Term> terms) {
  AxisSet tiled = graph.getTiledAxes(), axes = 0;
  for (Term term : terms)
    if (isMatrixProduct(term, tiled))
      axes |= (term->axes | term->over) & tiled;
  return axes;
}

/// Whether the smallest useful tiles still fit if `axis` joins `whole`.
static bool fitsWhole(Graph &graph, ArrayRef<Term> terms, unsigned axis,
                      AxisSet whole, const Budget &budget) {
  int64_t size = graph.axes[axis].axis.size;
  AxisSet matrix = getMatrixAxes(graph, terms);
  if (!graph.axes[axis].tiled || size <= 0 ||
      (has(matrix, axis) && size > maxWholeSide))
    return false;
  return llvm::all_of(terms, [&](Term term) {
    if (!has(term->axes, axis))
      return true;
    double elements = double(size);
    for (unsigned other :
         members(term->axes & graph.getTiledAxes() & ~only(axis))) {
      bool innermost = term->kind == TermNode::Load &&
                       getStride(graph, arrayTypeOf(term->source),
                                 term->indices, other) == 1;
      elements *= has(whole, other) ? countElements(graph, only(other))
                  : has(matrix, other) || innermost ? 16
                                                    : 1;
    }
    // A few such tiles are alive at once.
    return elements *
               double(std::max<int64_t>(getElementBytes(term->type), 4)) <=
           double(budget.registerBytes) / 4;
  });
}

/// Whether a scan has so few rows that blocks must share its axis.
static bool scansAcrossBlocks(Graph &graph, ArrayRef<Term> terms,
                              const Budget &budget) {
  constexpr double longRow = 8192, rowsSideBySide = 32;
  AxisSet along = getScannedAxes(graph), axes = 0;
  if (!llvm::has_single_bit(along) || !(along & graph.getTiledAxes()))
    return false;
  Term first = nullptr;
  for (Term term : terms) {
    first = first || !term->scan.along ? first : term;
    axes |= term->axes;
    if (term->over || term->scan.starts ||
        (term->scan.along && term->scan.backward != first->scan.backward))
      return false;
  }
  unsigned axis = members(along).front();
  const Output &output = graph.outputs.front();
  double rows = countElements(graph, axes & ~along);
  if (getStride(graph, output.type, output.indices, axis) > 1)
    rows /= rowsSideBySide;
  return rows < double(budget.launch.sms) &&
         (graph.axes[axis].axis.isDynamic() ||
          countElements(graph, along) > longRow) &&
         llvm::all_of(
             graph.outputs,
             [&](const Output &each) { return each.axes == output.axes; });
}

void chooseGroupedAxes(Graph &graph, const Budget &budget) {
  SmallVector<Term> terms = graph.collect();
  AxisSet common = ~AxisSet(0), reduced = 0, whole = 0;
  for (const Output &output : graph.outputs)
    common &= output.axes;
  AxisSet states = 0, scanned = getScannedAxes(graph);
  for (Term term : terms) {
    reduced |= term->over;
    states |= term->scan.along & ~graph.getTiledAxes() ? term->axes : 0;
  }
  if (!scansAcrossBlocks(graph, terms, budget))
    reduced |= scanned;
  for (unsigned axis : members(graph.outputs.empty() ? 0 : common & ~reduced)) {
    // Blocks along this axis would each repeat a product that lacks it. A scan
    // leaves few blocks, so its state is divided all the same.
    bool repeats = !has(states, axis) && llvm::any_of(terms, [&](Term term) {
      return isMatrixProduct(term, graph.getTiledAxes()) &&
             !has(term->axes, axis);
    });
    if (repeats && fitsWhole(graph, terms, axis, whole, budget))
      whole |= only(axis);
    else
      graph.axes[axis].role = GraphAxis::Grouped;
  }
  AxisSet summed = findSummedAxes(graph);
  DenseSet<unsigned> results;
  if (!summed || !llvm::all_of(graph.outputs, [&](const Output &output) {
        return needsNoFinish(output, summed) &&
               (results.insert(output.result).second || (output.axes & summed));
      }))
    return;
  for (unsigned axis : members(summed))
    graph.axes[axis].role = GraphAxis::Grouped;
  for (Output &output : graph.outputs)
    output.adds = !(output.axes & summed);
}

namespace {

/// Gives a reduction an axis of its own where a stream around it already walks
/// along its axis.
class Shadows {
public:
  explicit Shadows(Graph &graph) : graph(graph) {}

  Term rename(Term term, AxisSet open) {
    if (!(term->axes & open))
      open = 0;
    if (Term known = done.lookup({term, open}))
      return known;
    Graph::Positions positions;
    for (unsigned axis : members(term->over & open))
      positions[axis] = graph.getPosition(getCopy(axis, open));
    Term renamed =
        positions.empty() ? term : graph.rewrite(term, {}, positions);
    AxisSet inner =
        open | (renamed->over & graph.getAxesWith(GraphAxis::Streamed));
    renamed = graph.withOperands(
        renamed, llvm::map_to_vector(renamed->operands, [&](Term operand) {
          return rename(operand, inner);
        }));
    return done[{term, open}] = renamed;
  }

private:
  unsigned getCopy(unsigned axis, AxisSet open) {
    while (has(open, axis) && !graph.hasTooManyAxes()) {
      if (!copies.contains(axis)) {
        unsigned copy = copies[axis] = graph.addAxis(graph.axes[axis].axis);
        graph.axes[copy].role = GraphAxis::Streamed;
        graph.axes[copy].tiled = graph.axes[axis].tiled;
      }
      axis = copies[axis];
    }
    return axis;
  }

  Graph &graph;
  DenseMap<std::pair<Term, AxisSet>, Term> done;
  DenseMap<unsigned, unsigned> copies;
};

} // namespace

void chooseStreamedAxes(Graph &graph, const Budget &budget) {
  SmallVector<Term> terms = graph.collect();
  AxisSet decided = graph.getAxesWith(GraphAxis::Grouped), whole = 0;
  auto decide = [&](unsigned axis, bool worthHolding) {
    if (worthHolding && fitsWhole(graph, terms, axis, whole, budget))
      whole |= only(axis);
    else
      graph.axes[axis].role = GraphAxis::Streamed;
    decided |= only(axis);
  };
  // One walk serves the outputs that have an axis and those that sum over it.
  AxisSet written = 0, crossed = 0;
  for (const Output &output : graph.outputs) {
    written |= output.adds ? output.axes : 0;
    crossed |= output.adds ? 0 : getOutermostReducedAxes(output.value);
  }
  for (unsigned axis : members(written & crossed & ~decided))
    decide(axis, false);
  for (const Output &output : graph.outputs)
    for (unsigned axis : members(output.axes & ~decided))
      decide(axis, true);

  // The axes along which one reduction needs another's result.
  DenseMap<Term, AxisSet> reducedBelow;
  AxisSet cascades = 0;
  for (Term term : terms) {
    AxisSet below = 0;
    for (Term operand : term->operands)
      below |= reducedBelow.lookup(operand);
    cascades |= below & term->over;
    reducedBelow[term] = below | term->over;
  }
  cascades &= ~getMatrixAxes(graph, terms);
  // Many sums of one whole matrix would each take a block's registers.
  auto isShort = [&](unsigned axis) {
    constexpr int64_t fewSums = 8;
    auto sumsMatrix = [&](Term term) {
      return has(term->over, axis) && (term->over & whole);
    };
    return graph.axes[axis].axis.size <= shortAxis &&
           llvm::count_if(terms, sumsMatrix) <= fewSums;
  };
  for (Term term : llvm::reverse(terms)) {
    bool nested = term->axes & graph.getAxesWith(GraphAxis::Streamed);
    for (unsigned axis : members(term->over & ~decided))
      decide(axis, nested || has(cascades, axis) || isShort(axis));
  }

  Shadows shadows(graph);
  for (Output &output : graph.outputs)
    output.value = shadows.rename(
        output.value, output.axes & graph.getAxesWith(GraphAxis::Streamed));
}

} // namespace ncd::diagram
