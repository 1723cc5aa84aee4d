//===- Saving.cpp - What to store, and what to recompute ------------------===//

#include "Saving.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/Analysis/Sensitivity.h"
#include "ncd/Dialect/Diagram/Build/Rewriting.h"
#include "ncd/Schedule/Schedule.h"
#include "ncd/Schedule/Text.h"

#include <deque>

using namespace mlir;

namespace ncd::diagram::reversing {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

/// A flow network, for its minimum cut.
class Network {
public:
  static constexpr unsigned source = 0, sink = 1;

  unsigned addNode() {
    leaving.emplace_back();
    return leaving.size() - 1;
  }
  void addEdge(unsigned from, unsigned to, double capacity) {
    leaving[from].push_back(edges.size());
    edges.push_back({to, capacity});
    leaving[to].push_back(edges.size());
    edges.push_back({from, 0});
  }
  /// Saturates the network; afterwards `isBeyondCut` tells the sides apart.
  void cut();
  bool isBeyondCut(unsigned node) const { return arrivals[node] == unreached; }

private:
  struct Edge {
    unsigned to;
    double room;
  };
  static constexpr size_t unreached = SIZE_MAX;
  bool findPath();

  /// An edge and its reverse are neighbours.
  std::vector<Edge> edges;
  std::vector<SmallVector<size_t>> leaving{2};
  std::vector<size_t> arrivals;
};

/// The cost of giving the backward pass the forward arrays that it reads. Time
/// is counted in the bytes that the GPU could move meanwhile.
class Planner {
public:
  Planner(const Joint &joint, const Gpu &gpu);

  SetVector<Value> chooseCheapest() const;
  /// Everything that the backward pass reads and that takes work to make.
  SetVector<Value> chooseAll() const;
  /// A row of the table: the space and the time of a choice.
  std::vector<std::string> describe(StringRef name,
                                    const SetVector<Value> &stored) const;
  bool isResult(Value array) const {
    return llvm::is_contained(results, array) && !unsaveable.contains(array);
  }

  DenseSet<Value> unsaveable;

private:
  double getStoreCost(Value array) const;
  double getRecomputeCost(Value array) const;

  Budget budget;
  double bytesPerSecond, signatureElements = 0;
  ValueRange results;
  /// The arrays that depend on no cotangent, and those of them that others
  /// read.
  SetVector<Value> forward, needed;
  /// Those that are many times the signature once dynamic axes are long.
  DenseSet<Value> growing;
  DenseSet<Value> written;
};

} // namespace

bool Network::findPath() {
  arrivals.assign(leaving.size(), unreached);
  arrivals[source] = 0;
  for (std::deque<unsigned> queue{source}; !queue.empty(); queue.pop_front()) {
    for (size_t number : leaving[queue.front()]) {
      Edge edge = edges[number];
      if (edge.room <= 0 || arrivals[edge.to] != unreached)
        continue;
      arrivals[edge.to] = number;
      if (edge.to == sink)
        return true;
      queue.push_back(edge.to);
    }
  }
  return false;
}

void Network::cut() {
  while (findPath()) {
    SmallVector<size_t> path;
    double flow = never;
    for (unsigned node = sink; node != source; node = edges[path.back() ^ 1].to)
      flow = std::min(flow, edges[path.emplace_back(arrivals[node])].room);
    for (size_t number : path) {
      edges[number].room -= flow;
      edges[number ^ 1].room += flow;
    }
  }
}

DenseSet<Operation *> findPrimal(const Joint &joint) {
  Block &body = func::FuncOp(joint.function).front();
  DenseSet<Operation *> primal;
  auto need = [&](ValueRange arrays) {
    for (Value array : arrays)
      if (Operation *op = array.getDefiningOp())
        primal.insert(op);
  };
  need(body.getTerminator()->getOperands().take_front(joint.numResults));
  for (Operation &op : llvm::reverse(body))
    if (primal.contains(&op))
      need(op.getOperands());
  return primal;
}

static Value getViewed(Value array) {
  while (isa_and_present<IndexedOp>(array.getDefiningOp()))
    array = array.getDefiningOp()->getOperand(0);
  return array;
}

/// The backward pass may round a computed array otherwise than the forward pass
/// did. So it must itself find the extrema that it compares that array with,
/// and count the ties, unless it is given the comparison's result.
static DenseSet<Value> findUnsaveable(Block &block) {
  DenseMap<Value, Need> needs = findNeeds(block);
  DenseSet<Value> extrema, wins, counts, statistics, unpacked;
  for (Operation &op : block) {
    if (op.getNumResults() != 1)
      continue;
    Value result = op.getResult(0);
    auto reads = [&](const DenseSet<Value> &set) {
      return llvm::any_of(op.getOperands(),
                          [&](Value operand) { return set.contains(operand); });
    };
    if (op.removeAttr(statisticAttrName))
      statistics.insert(result);
    else if (op.getNumOperands() > 0 &&
             llvm::all_of(op.getOperands(), [&](Value operand) {
               return statistics.contains(operand) ||
                      unpacked.contains(operand);
             }))
      unpacked.insert(result);
    bool compared = needs.lookup(result) == Need::Identical;
    if (isReorderable(&op)) {
      if (reads(wins))
        counts.insert(result);
    } else if (isa<ReduceOp>(op)) {
      if (compared && getViewed(op.getOperand(0)).getDefiningOp())
        extrema.insert(result);
    } else if (reads(counts)) {
      counts.insert(result);
    } else if (reads(extrema) && compared) {
      extrema.insert(result);
    } else if (reads(wins) ||
               (reads(extrema) && elementTypeOf(result).isInteger(1))) {
      wins.insert(result);
    }
  }
  extrema.insert_range(counts);
  extrema.insert_range(unpacked);
  return extrema;
}

/// Random numbers, and what is made of them and of smaller arrays alone, such
/// as a dropout's mask. The seed gives them again.
static DenseSet<Value> findDrawn(Block &block) {
  DenseSet<Value> drawn;
  auto isDrawn = [&](Value array) { return drawn.contains(array); };
  for (Operation &op : block) {
    auto isDrawnOrSmall = [&](Value operand) {
      return isDrawn(operand) ||
             axesOf(operand).size() < axesOf(op.getResult(0)).size();
    };
    if (isa<UniformOp>(op) ||
        (isa<MapOp, ViewOp>(op) && llvm::any_of(op.getOperands(), isDrawn) &&
         llvm::all_of(op.getOperands(), isDrawnOrSmall)))
      drawn.insert(op.getResult(0));
  }
  return drawn;
}

/// The computed operands of the forward pass's products that give a larger
/// array. Many blocks read them, so both passes have them in memory anyway.
static DenseSet<Value> findWritten(const Joint &joint) {
  DenseSet<Value> written;
  for (Operation *op : findPrimal(joint)) {
    if (!isa<ContractOp>(op))
      continue;
    for (Value operand : op->getOperands())
      if (Value array = getViewed(operand);
          array.getDefiningOp<MapOp>() &&
          countTypicalElements(axesOf(operand)) <
              countTypicalElements(axesOf(op->getResult(0))))
        written.insert(array);
  }
  return written;
}

Planner::Planner(const Joint &joint, const Gpu &gpu)
    : unsaveable(findUnsaveable(func::FuncOp(joint.function).front())),
      budget(gpu, joint.function), bytesPerSecond(gpu.dramBytesPerSecond),
      written(findWritten(joint)) {
  func::FuncOp function = joint.function;
  unsaveable.insert_range(findDrawn(function.front()));
  Operation *exit = function.front().getTerminator();
  results = exit->getOperands().take_front(joint.numResults);
  ValueRange arguments = function.getArguments().take_front(joint.numArguments);
  for (Value array : llvm::concat<Value>(arguments, results))
    signatureElements += countTypicalElements(axesOf(array));
  auto isForward = [&](Value array) {
    return forward.contains(array) || llvm::is_contained(arguments, array);
  };
  auto need = [&](ValueRange arrays) {
    for (Value array : arrays)
      if (forward.contains(array))
        needed.insert(array);
  };
  for (Operation &op : function.front().without_terminator()) {
    if (llvm::all_of(op.getOperands(), isForward))
      forward.insert_range(op.getResults());
    else
      need(op.getOperands());
  }
  need(exit->getOperands().drop_front(joint.numResults));
  IndexSpace space(function.getContext());
  space.learnSizes(function);
  double longSignature = 0;
  for (Value array : llvm::concat<Value>(arguments, results))
    longSignature += countLongPoints(space, axesOf(array));
  for (Value array : forward)
    if (countLongPoints(space, axesOf(array)) > 4 * longSignature)
      growing.insert(array);
}

double Planner::getStoreCost(Value array) const {
  return isResult(array) || written.contains(array)
             ? 0
             : 2 * countTypicalBytes(array.getType());
}

double Planner::getRecomputeCost(Value array) const {
  Operation *op = array.getDefiningOp();
  if (isa<MapOp>(op))
    return countTypicalElements(axesOf(array)) / budget.scalarOpsPerByte;
  // Never cheaper than saving it: a second selection might see other last bits.
  if (isa<TopKOp>(op))
    return countTypicalBytes(op->getOperandTypes()) + getStoreCost(array);
  if (isa<ScanOp>(op))
    return countTypicalElements(axesOf(array)) * 4 / budget.scalarOpsPerByte;
  // A quarter of a Philox block, and the conversion.
  constexpr double randomOps = 12;
  if (isa<UniformOp>(op))
    return randomOps * countTypicalElements(axesOf(array)) /
           budget.scalarOpsPerByte;
  if (isa<ScatterOp>(op))
    return countTypicalBytes(op->getOperandTypes());
  if (!isa<ReduceOp, ContractOp>(op))
    return 0;
  double steps = countTypicalElements(unionOfAxes(op->getOperands()));
  if (isa<ReduceOp>(op))
    return steps / budget.scalarOpsPerByte;
  Type operands = elementTypeOf(op->getOperand(0)), sums = elementTypeOf(array);
  Placement placement = placeLargeProduct(
      operands == elementTypeOf(op->getOperand(1)) ? operands : sums, sums,
      budget.gpu, budget.launch.tf32);
  return 2 * steps / budget.getFlopsPerByte(placement);
}

SetVector<Value> Planner::chooseCheapest() const {
  // An array has a node for being recomputed and the next for being read, and
  // each is true beyond the cut.
  Network network;
  DenseMap<Value, unsigned> recomputed;
  for (Value array : forward) {
    unsigned made = recomputed[array] = network.addNode(),
             read = network.addNode();
    // Space has its price too: nothing larger than the whole signature is kept.
    bool outgrows = countTypicalElements(axesOf(array)) > signatureElements ||
                    growing.contains(array);
    network.addEdge(Network::source, made, getRecomputeCost(array));
    network.addEdge(
        made, read,
        outgrows || unsaveable.contains(array) ? never : getStoreCost(array));
    for (Value operand : array.getDefiningOp()->getOperands())
      if (forward.contains(operand))
        network.addEdge(recomputed[operand] + 1, made, never);
    if (needed.contains(array))
      network.addEdge(read, Network::sink, never);
  }
  network.cut();
  SetVector<Value> stored, read(needed);
  for (size_t next = 0; next < read.size(); ++next) {
    Value array = read[next];
    if (isResult(array) || !network.isBeyondCut(recomputed[array])) {
      stored.insert(array);
      continue;
    }
    for (Value operand : array.getDefiningOp()->getOperands())
      if (forward.contains(operand))
        read.insert(operand);
  }
  return stored;
}

SetVector<Value> Planner::chooseAll() const {
  SetVector<Value> stored;
  for (Value array : needed) {
    array = getViewed(array);
    if (forward.contains(array) && getRecomputeCost(array) > 0)
      stored.insert(array);
  }
  return stored;
}

std::vector<std::string>
Planner::describe(StringRef name, const SetVector<Value> &stored) const {
  double space = 0, time = 0;
  SetVector<Value> read(needed);
  for (size_t next = 0; next < read.size(); ++next) {
    Value array = read[next];
    if (stored.contains(array)) {
      space += isResult(array) ? 0 : countTypicalBytes(array.getType());
      time += getStoreCost(array);
      continue;
    }
    time += getRecomputeCost(array);
    for (Value operand : array.getDefiningOp()->getOperands())
      if (forward.contains(operand))
        read.insert(operand);
  }
  return {name.str(), "keeps " + bytes(space),
          "adds " + seconds(time / bytesPerSecond)};
}

Saving chooseSaved(const Joint &joint, const Gpu &gpu) {
  Planner planner(joint, gpu);
  SetVector<Value> stored = planner.chooseCheapest();
  Saving saving{.recomputed = planner.unsaveable};
  llvm::append_range(
      saving.notes,
      layOut({planner.describe("storing everything", planner.chooseAll()),
              planner.describe("recomputing everything", {}),
              planner.describe("the cheapest split", stored)}));
  for (Value array : stored) {
    if (planner.isResult(array))
      continue;
    saving.saved.push_back(array);
    saving.notes.push_back(text("that split saves {0}", array.getType()));
  }
  return saving;
}

} // namespace ncd::diagram::reversing
