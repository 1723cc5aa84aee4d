//===- Estimate.cpp - The rough cost of a kernel that might be ------------===//

#include "Estimate.h"
#include "Axes/SumsAcrossBlocks.h"
#include "Streams/Scans.h"
#include "Streams/Streams.h"
#include "Terms/Queries.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/Analysis/Pieces.h"
#include "ncd/Support/Packing.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace ncd::diagram {
namespace {

/// A term where it is computed: inside the loops along `open`.
struct Instance {
  Term term;
  AxisSet open;
  /// The share of those loops' steps that masks leave.
  double alive;
};

class Estimator {
public:
  Estimator(Graph &graph, const Budget &budget);
  double run();

private:
  void place(Term term, SmallVector<Stream *> loops);
  void chooseSizes(double side);
  double countTile(AxisSet axes) const;
  double getBytesEach(Term term) const;
  double countRepeats(const Instance &instance) const;
  Placement mapProduct(Term product) const;
  bool fits() const;
  double getCost() const;

  Graph &graph;
  const Budget &budget;
  AxisSet tiled, grouped, matrix = 0, summed = 0;
  /// The outputs' passes, which are loops too.
  std::map<AxisSet, Stream> outputLoops;
  SmallVector<Instance> instances;
  DenseSet<std::pair<Term, Stream *>> placed;
  DenseSet<Term> operands;
  SmallVector<double> pieces;
};

} // namespace

Budget::Budget(const Gpu &gpu, Operation *function)
    : gpu(gpu), launch(Launch::getTypical(gpu, allowsTf32(function))),
      registerBytes(4 * launch.arch->registersPerBlock) {
  // A few SMs cannot draw all that the memory can give.
  double bytesPerClock = std::min(gpu.loadBytesPerClock,
                                  gpu.dramBytesPerSecond / gpu.perSecond(1));
  scalarOpsPerByte = gpu.aluOpsPerClock / bytesPerClock;
  launchBytes = gpu.launchSeconds * gpu.perSecond(bytesPerClock);
}

Estimator::Estimator(Graph &graph, const Budget &budget)
    : graph(graph), budget(budget), tiled(graph.getTiledAxes()),
      grouped(graph.getAxesWith(GraphAxis::Grouped)) {
  for (const Output &output : graph.outputs) {
    AxisSet axes = output.axes & graph.getAxesWith(GraphAxis::Streamed);
    Stream &loop = outputLoops[output.stream ? 0 : axes];
    loop.axes = output.stream ? 0 : axes;
    place(output.value, {output.stream ? output.stream : &loop});
  }
  for (Stream &stream : graph.streams)
    if (stream.scans)
      for (Term term : llvm::concat<Term>(stream.inits, stream.next))
        place(term, {&stream});
}

void Estimator::place(Term term, SmallVector<Stream *> loops) {
  while (!loops.empty() && !(loops.back()->axes & term->varies))
    loops.pop_back();
  if (!placed.insert({term, loops.empty() ? nullptr : loops.back()}).second)
    return;
  AxisSet open = grouped;
  double alive = 1;
  for (Stream *loop : loops) {
    open |= loop->axes;
    alive *= loop->rare ? 0 : loop->lower ? 0.5 : 1;
  }
  instances.push_back({term, open, alive});
  if (isMatrixProduct(term, tiled)) {
    matrix |= (term->axes | term->over) & tiled;
    summed |= term->over & tiled & ~grouped;
    operands.insert_range(term->operands);
  }
  for (Term operand : term->operands)
    place(operand, loops);
  if (term->kind != TermNode::Result)
    return;
  loops.push_back(term->stream);
  for (Term next : term->stream->next)
    place(next, loops);
}

void Estimator::chooseSizes(double side) {
  pieces.clear();
  for (auto [number, axis] : llvm::enumerate(graph.axes)) {
    double size = std::max(countElements(graph, only(number)), 1.0);
    double piece = axis.role == GraphAxis::Whole ? size
                   : !axis.tiled                 ? 1
                   : has(summed, number)         ? std::max(side / 2, 16.0)
                   : has(matrix, number)         ? side
                                                 : side / 4;
    if (has(matrix, number))
      size = double(llvm::alignTo(int64_t(size), 16));
    pieces.push_back(std::min(piece, size));
  }
}

double Estimator::countTile(AxisSet axes) const {
  double count = 1;
  for (unsigned axis : members(axes))
    count *= pieces[axis];
  return count;
}

/// The elements of a packed load share their word's bytes.
double Estimator::getBytesEach(Term term) const {
  auto bytes = double(getElementBytes(term->type));
  if (term->kind == TermNode::Load && llvm::popcount(term->axes & tiled) == 2)
    for (unsigned axis : members(term->axes & tiled))
      bytes /=
          std::clamp(double(getPacking(term->indices, axis,
                                       getTypicalSize(graph.axes[axis].axis))),
                     1.0, pieces[axis]);
  return bytes;
}

/// How often each element of a term is computed.
double Estimator::countRepeats(const Instance &instance) const {
  double repeats = instance.alive;
  for (unsigned axis :
       members(instance.open & ~instance.term->axes & ~instance.term->over))
    repeats *= std::ceil(countElements(graph, only(axis)) / pieces[axis]);
  return repeats;
}

Placement Estimator::mapProduct(Term product) const {
  Term lhs = (*product)[0], rhs = (*product)[1];
  unsigned depth = members(product->over & tiled).front();
  auto count = [&](AxisSet axes, int64_t multiple) {
    return int64_t(
        llvm::alignTo(uint64_t(std::min(countTile(axes), 1e6)), multiple));
  };
  auto runsAlongK = [&](Term operand) {
    return operand->kind != TermNode::Load ||
           getStride(graph, arrayTypeOf(operand->source), operand->indices,
                     depth) == 1;
  };
  MatrixProduct matrices{lhs->type == rhs->type ? lhs->type : product->type,
                         product->type,
                         count(lhs->axes & ~only(depth), 16),
                         count(rhs->axes & ~only(depth), 16),
                         count(only(depth), 32),
                         runsAlongK(lhs),
                         runsAlongK(rhs),
                         lhs->kind == TermNode::Load};
  return placeProduct(matrices, budget.launch);
}

bool Estimator::fits() const {
  double held = 0, largest = 0, loaded = 0;
  Outline outline{budget.launch};
  outline.loops.push_back({{0, 0}});
  for (auto [term, open, alive] : instances) {
    double bytes = countTile(term->axes) * getBytesEach(term);
    // Reducing a large angle takes more registers than a product's tiles leave.
    if (term->is<math::SinOp, math::CosOp, math::TanOp>() &&
        llvm::popcount(term->axes & matrix) == 2)
      return false;
    if (operands.contains(term) && term->kind == TermNode::Load)
      outline.buffers.push_back({{open == grouped ? Outline::None : 0},
                                 Outline::Buffer::Load,
                                 int64_t(std::min(bytes, 1e12)),
                                 1,
                                 {0, 0},
                                 Engine::Async});
    else if (term->kind == TermNode::Load && (term->axes & matrix))
      loaded += bytes;
    else if (term->kind == TermNode::Result ||
             (term->kind == TermNode::Carried && term->stream->scans) ||
             (isMatrixProduct(term, tiled) && !term->partial &&
              !(term->over & grouped)))
      held += bytes;
    else if (!term->partial && !(term->varies & ~term->axes))
      largest = std::max(largest, bytes);
  }
  return mapKernel(outline).wantedBytes <= budget.launch.sharedLimit &&
         held <= 0.75 * double(budget.registerBytes) &&
         std::max(largest, loaded) <= 0.65 * double(budget.registerBytes);
}

static double countOperations(Term term) {
  if (term->isReduction())
    return 1;
  if (term->kind == TermNode::Scan)
    return term->scan.decays ? 6 : 3;
  // Index arithmetic is mostly hoisted or skipped with the masks that use it.
  if (term->kind != TermNode::Scalar || !isa<FloatType>(term->type))
    return 0;
  // A product adds to its accumulator as it goes.
  if (term->is<arith::AddFOp>() && (*term)[1]->kind == TermNode::Contract)
    return 0;
  if (isMarked(term, rareAttrName))
    return 0;
  bool slow = isa<math::MathDialect>(term->name->getDialect()) &&
              !term->is<math::FmaOp, math::AbsFOp>();
  return slow ? (term->is<math::ExpOp, math::Exp2Op>() ? 4 : 8)
         : term->is<arith::DivFOp>() ? 2
                                     : 1;
}

double Estimator::getCost() const {
  // What is read again mostly comes from the L2 cache.
  constexpr double cachedByte = 0.25;
  // Tensor cores wait for an operand that goes through registers.
  constexpr double stagingOperations = 2;
  // Every warp, and every eighth lane of it, repeats the work on a vector that
  // runs along a product's columns.
  auto getCopies = [&](Term term) {
    AxisSet axes = term->axes & tiled;
    return term->kind == TermNode::Scalar && llvm::has_single_bit(axes) &&
                   (axes & summed & graph.getAxesWith(GraphAxis::Streamed))
               ? double(8 * budget.launch.warps)
               : 1;
  };
  // A product's tile is at least 16 along each of its axes.
  auto getPadding = [&](Term product) {
    double padding = 1;
    for (unsigned axis : members((product->axes | product->over) & tiled))
      padding *=
          std::max(1.0, 16 / std::max(1.0, countElements(graph, only(axis))));
    return padding;
  };
  // A sum so wide that warpgroups share its columns leaves room for few rows.
  // Products then wait for shared memory for about as long as they multiply.
  constexpr double widestForOneWarpgroup = 256;
  bool wide = llvm::any_of(instances, [&](const Instance &instance) {
    return isMatrixProduct(instance.term, tiled) &&
           llvm::any_of(members(instance.term->axes & tiled),
                        [&](unsigned axis) {
                          return pieces[axis] > widestForOneWarpgroup;
                        });
  });
  double cost = 0;
  llvm::MapVector<Value, double> requested;
  for (const Instance &instance : instances) {
    Term term = instance.term;
    double count =
        countElements(graph, term->axes | term->over) * countRepeats(instance);
    if (term->kind == TermNode::Load)
      requested[term->source] += count * getBytesEach(term);
    else if (isMatrixProduct(term, tiled))
      cost += 2 * count * getPadding(term) * (wide ? 2 : 1) /
              budget.getFlopsPerByte(mapProduct(term));
    else
      cost += count * getCopies(term) / budget.scalarOpsPerByte *
              (countOperations(term) +
               (operands.contains(term) ? stagingOperations : 0));
  }
  for (auto [source, bytes] : requested) {
    double distinct = std::min(countTypicalBytes(source.getType()), bytes);
    cost += distinct + (bytes - distinct) * cachedByte;
  }
  for (const Output &output : graph.outputs) {
    double bytes = countElements(graph, output.axes) *
                   double(getElementBytes(output.value->type));
    cost += bytes;
    // A sum is cleared first, and its parts meet in the cache.
    if (output.adds)
      cost += bytes + budget.getSumLaunchBytes() +
              bytes * cachedByte *
                  (output.stream && output.stream->lower ? 0.5 : 1) *
                  std::ceil(countElements(graph, getSummedAxes(graph)) /
                            countTile(getSummedAxes(graph)));
  }

  // However little it does, a block takes as long as moving this many bytes.
  constexpr double blockBytes = 1024;
  cost = std::max(cost, countElements(graph, grouped & ~tiled) * blockBytes);

  // Smaller tiles make more blocks, and a lone stream can be split.
  double blocks = 1;
  for (unsigned axis : members(grouped))
    blocks *= std::ceil(countElements(graph, only(axis)) /
                        (has(matrix, axis) ? std::min(pieces[axis], 64.0) : 1));
  bool walksOutputs = outputLoops.rbegin()->first != 0;
  auto isOutermost = [](const Stream &stream) {
    return !stream.within && !stream.rare && !stream.scans &&
           isa<FloatType>(stream.next.front()->type);
  };
  if (!walksOutputs && !getSummedAxes(graph) &&
      llvm::count_if(graph.streams, isOutermost) == 1) {
    // Many parts are quick to merge where they only add up vectors.
    const Stream &stream = *llvm::find_if(graph.streams, isOutermost);
    bool plain = !matrix && llvm::all_of(stream.merged, [](Term merged) {
      return merged->is<arith::AddFOp>() &&
             (*merged)[0]->kind == TermNode::Carried;
    });
    blocks *=
        std::max(plain ? countElements(graph, stream.axes) / 16 : 0, 16.0);
  }
  if (getSummedAxes(graph) && budget.sumsAcrossBlocks == Budget::Favoured)
    blocks = INFINITY;
  cost *= std::max(double(budget.launch.sms) / std::max(blocks, 1.0), 1.0);
  return (walksOutputs ? 1.1 : 1) * cost + budget.launchBytes;
}

double Estimator::run() {
  for (double side : {128, 64, 32, 16}) {
    chooseSizes(side);
    if (fits())
      return getCost();
  }
  if (matrix)
    return INFINITY;
  // Whole rows were found to fit one at a time.
  chooseSizes(4);
  return getCost();
}

double estimateCost(Graph &graph, const Budget &budget) {
  chooseTiledAxes(graph);
  double finish = 0;
  if (AxisSet summed = findSummedAxes(graph)) {
    if (budget.sumsAcrossBlocks == Budget::Never)
      return INFINITY;
    auto [outputs, sums] = detachFinish(graph, summed, graph.outputs.size());
    finish = outputs.empty() ? 0 : budget.getSumLaunchBytes();
    for (const Output &output : llvm::concat<Output>(outputs, sums))
      finish += countTypicalBytes(output.type);
  }
  chooseGroupedAxes(graph, budget);
  chooseStreamedAxes(graph, budget);
  if (graph.hasTooManyAxes() || !canCarryScans(graph))
    return INFINITY;
  deriveStreams(graph, /*describe=*/false);
  boundStreams(graph);
  return Estimator(graph, budget).run() + finish;
}

} // namespace ncd::diagram
