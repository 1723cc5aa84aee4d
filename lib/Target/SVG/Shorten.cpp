//===- Shorten.cpp - Fewer and shorter wires ------------------------------===//

#include "Circuit.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd::svg {

namespace {

/// An array, and how its uses take it.
struct Trail {
  size_t maker = 0, lastUse = 0;
  /// Whether a use takes it by wire, and whether one does by name.
  bool wired = false, named = false;
  Text name = {};
};

class Shortener {
public:
  explicit Shortener(Circuit &circuit);
  void giveNames(function_ref<std::string()> newName);
  void rewrite();

private:
  void restart(Node &user, size_t index, std::vector<Node> &nodes);

  Circuit &circuit;
  std::vector<Trail> trails;
  /// The nodes and operands that take an array by name.
  DenseSet<std::pair<size_t, size_t>> cuts;
};

} // namespace

Shortener::Shortener(Circuit &circuit)
    : circuit(circuit), trails(circuit.arrays.size()) {
  constexpr size_t fewestNodes = 48, longestWait = 12;
  bool isLong = circuit.nodes.size() >= fewestNodes;
  bool launches = llvm::any_of(circuit.nodes, std::mem_fn(&Node::isKernel));
  unsigned kernels = 0;
  for (auto [index, node] : llvm::enumerate(circuit.nodes)) {
    // So that a name is given before, and not beside, its use.
    if (launches)
      node.segment = kernels += node.isKernel();
    else if (isLong && circuit.frames.empty())
      node.segment = index / longestWait;
    for (auto [number, operand] : llvm::enumerate(node.operands)) {
      Trail &trail = trails[operand.array];
      const Node &maker = circuit.nodes[trail.maker];
      bool far = launches ? node.segment > maker.segment + 1
                          : isLong && index - trail.lastUse > longestWait;
      bool cut =
          node.origin.reversed != maker.origin.reversed ||
          (maker.glyph == Glyph::Input && (launches || node.origin.reversed)) ||
          (far && node.glyph != Glyph::Output);
      if (cut)
        cuts.insert({index, number});
      else
        trail.lastUse = index;
      (cut ? trail.named : trail.wired) = true;
      if (node.glyph == Glyph::Output && !cut && !node.label.empty()) {
        trail.name = node.label;
        if (launches)
          circuit.arrays[operand.array].name = {};
      }
    }
    for (unsigned result : node.results) {
      trails[result] = {index, index};
      trails[result].name =
          node.glyph == Glyph::Input ? node.label : circuit.arrays[result].name;
    }
  }
}

/// On the array's wires if they go on, and else at their end.
void Shortener::giveNames(function_ref<std::string()> newName) {
  for (const Node &node : circuit.nodes)
    for (unsigned result : node.results) {
      Trail &trail = trails[result];
      if (!trail.named || !trail.name.empty())
        continue;
      trail.name = {newName(), Style::Bold};
      if (trail.wired && node.results.size() == 1)
        circuit.arrays[result].name = trail.name;
      else
        trail.wired = false;
    }
}

/// Writes a name for the operand's letter; false if the label has no letter.
static bool substitute(Text &label, int operand, const Text &name) {
  Text result;
  bool found = false;
  for (const Span &span : label.spans) {
    found |= span.operand == operand;
    if (span.operand == operand)
      result += name;
    else
      result.spans.push_back(span);
  }
  label = result;
  return found;
}

/// Adds inputs for the operands that come by name, unless a formula has them.
void Shortener::restart(Node &user, size_t index, std::vector<Node> &nodes) {
  std::vector<Operand> operands;
  for (auto [number, operand] : llvm::enumerate(user.operands)) {
    const Trail &trail = trails[operand.array];
    const Node &maker = circuit.nodes[trail.maker];
    if (!cuts.contains({index, number})) {
      if (const Text &name = circuit.arrays[operand.array].name; !name.empty())
        substitute(user.label, int(number), name);
    } else if (user.origin.reversed != maker.origin.reversed &&
               substitute(user.label, int(number), trail.name)) {
      continue;
    } else {
      circuit.arrays.push_back(Array(circuit.arrays[operand.array]));
      circuit.arrays.back().name = {};
      operand.array = circuit.arrays.size() - 1;
      nodes.push_back({.glyph = Glyph::Input,
                       .results = {operand.array},
                       .label = trail.name,
                       .tooltip = maker.tooltip,
                       .segment = user.segment,
                       .origin = user.origin});
    }
    for (Span &span : user.label.spans)
      if (span.operand == int(number))
        span.operand = int(operands.size());
    operands.push_back(operand);
  }
  user.operands = std::move(operands);
}

void Shortener::rewrite() {
  std::vector<Node> nodes;
  for (auto [index, original] : llvm::enumerate(circuit.nodes)) {
    Node node = original;
    restart(node, index, nodes);
    if (node.glyph == Glyph::Input && !trails[node.results[0]].wired)
      continue;
    nodes.push_back(node);
    for (unsigned result : node.results)
      if (const Trail &trail = trails[result]; trail.named && !trail.wired) {
        circuit.arrays[result].name = {};
        nodes.push_back({.glyph = Glyph::Output,
                         .operands = {{result}},
                         .label = trail.name,
                         .tooltip = "kept for later",
                         .segment = node.segment,
                         .origin = node.origin});
      }
  }
  circuit.nodes = std::move(nodes);
}

void nameDistantArrays(Circuit &circuit, function_ref<std::string()> newName) {
  Shortener shortener(circuit);
  shortener.giveNames(newName);
  shortener.rewrite();
}

Circuit takeBackward(Circuit &circuit) {
  Circuit backward = circuit;
  backward.title = spellCall(circuit.title, /*reversed=*/true);
  auto isReversed = [](const Node &node) { return node.origin.reversed; };
  llvm::erase_if(circuit.nodes, isReversed);
  llvm::erase_if(backward.nodes, std::not_fn(isReversed));
  return backward;
}

static void takeWovenAxes(Circuit &circuit) {
  SmallVector<Array *> arrays;
  bool joined = false;
  for (const Node &node : circuit.nodes) {
    joined |= node.operands.size() > 1;
    for (unsigned result : node.results)
      arrays.push_back(&circuit.arrays[result]);
  }
  // In a mere chain of glyphs, the axis already is one straight wire.
  if (!joined)
    return;
  for (const Wire &wire : std::vector(arrays[0]->wires)) {
    auto isWire = [&](const Wire &other) { return other.axis == wire.axis; };
    auto isCut = [&](const Wire &other) {
      return isWire(other) &&
             (other.label.str() != wire.label.str() || other.size != wire.size);
    };
    auto hasIt = [&](const Array *array) {
      return array->type.find(wire.axis) && array->type.getRank() > 1 &&
             llvm::none_of(array->wires, isCut);
    };
    auto passesIt = [&](const Node &node) {
      return node.glyph == Glyph::Transfer || node.glyph == Glyph::Output ||
             llvm::none_of(node.operands, [&](const Operand &operand) {
               return operand.actsOn(wire);
             });
    };
    if (!llvm::all_of(arrays, hasIt) || !llvm::all_of(circuit.nodes, passesIt))
      continue;
    circuit.woven.push_back(wire);
    for (Array *array : arrays)
      llvm::erase_if(array->wires, isWire);
  }
}

void weave(Circuit &circuit) {
  takeWovenAxes(circuit);
  for (Array &array : circuit.arrays)
    if (array.wires.empty())
      array.wires.emplace_back();
}

} // namespace ncd::svg
