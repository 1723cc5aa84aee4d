//===- Fold.cpp - A box for each call that was inlined --------------------===//
//
// In a backward pass a call leaves two runs of glyphs, its own and its
// reverse's. Each becomes a box, and the two share a circuit. So what the one
// keeps for the other needs no wire outside them.
//
//===----------------------------------------------------------------------===//

#include "Circuit.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd::svg {
namespace {

/// Consecutive nodes from one call, all forward or all reversed.
struct Run {
  ArrayRef<Node> nodes;
  /// The arrays that it is the first of its call to take, and those that it
  /// makes for others than its call.
  SmallVector<unsigned> inputs = {}, outputs = {};

  bool isReversed() const { return nodes[0].origin.reversed; }
};

} // namespace

static auto getKey(const Node &node, size_t depth) {
  ArrayRef<Origin::Call> calls = node.origin.calls;
  Origin::Call call = depth < calls.size() ? calls[depth] : Origin::Call();
  return std::pair(call.callee, Attribute(call.site));
}

static void findBoundary(MutableArrayRef<Run> runs,
                         std::vector<unsigned> &uses) {
  DenseSet<unsigned> known;
  DenseMap<unsigned, unsigned> within;
  for (Run &run : runs)
    for (const Node &node : run.nodes) {
      for (const Operand &operand : node.operands) {
        ++within[operand.array];
        if (known.insert(operand.array).second)
          run.inputs.push_back(operand.array);
      }
      known.insert_range(node.results);
    }
  for (Run &run : runs)
    for (const Node &node : run.nodes)
      for (unsigned result : node.results)
        if (uses[result] > within.lookup(result))
          run.outputs.push_back(result);
}

/// Names the arrays that go into a call, or out of it, and their cotangents.
/// Of arrays with the same axes, the backward pass meets the last one first.
static void nameEnds(const Circuit &flat, ArrayRef<Run> runs, bool inputs,
                     DenseMap<unsigned, std::string> &names) {
  SmallVector<unsigned> own, back, others;
  size_t next = 0;
  for (const Run &run : runs) {
    ArrayRef<unsigned> same = inputs ? run.inputs : run.outputs;
    ArrayRef<unsigned> opposite = inputs ? run.outputs : run.inputs;
    if (!run.isReversed()) {
      llvm::append_range(own, same);
      next += opposite.size();
      continue;
    }
    for (unsigned array : opposite)
      (flat.arrays[array].reversed ? back : others).push_back(array);
  }
  std::string stem = inputs ? "in" : "out";
  for (auto [number, array] : llvm::enumerate(own))
    names[array] = own.size() == 1 ? stem : stem + std::to_string(number);
  for (unsigned array : back) {
    auto isAlike = [&](unsigned other) {
      SmallVector<StringAttr> a = flat.arrays[array].getAxes();
      SmallVector<StringAttr> b = flat.arrays[other].getAxes();
      return std::is_permutation(a.begin(), a.end(), b.begin(), b.end());
    };
    auto arrays = llvm::filter_to_vector(own, isAlike);
    auto cotangents = llvm::filter_to_vector(llvm::reverse(back), isAlike);
    if (arrays.size() == cotangents.size()) {
      std::string name =
          names.at(arrays[llvm::find(cotangents, array) - cotangents.begin()]);
      names[array] = "∂" + name;
    } else if (back.size() == 1) {
      names[array] = "∂" + stem;
    } else {
      others.push_back(array);
    }
  }
  // What only the reverse takes or gives is numbered after the forward ends.
  for (unsigned array : others)
    names[array] = (inputs ? "out" : "in") + std::to_string(next++);
}

/// The nodes of one call, between inputs and outputs of their own.
static Circuit extract(const Circuit &flat, ArrayRef<Run> runs) {
  DenseMap<unsigned, std::string> names;
  nameEnds(flat, runs, /*inputs=*/true, names);
  nameEnds(flat, runs, /*inputs=*/false, names);
  Circuit inside;
  DenseMap<unsigned, unsigned> copies;
  auto add = [&](Node node) {
    for (Operand &operand : node.operands)
      operand.array = copies.at(operand.array);
    for (unsigned &result : node.results) {
      inside.arrays.push_back(flat.arrays[result]);
      result = copies[result] = inside.arrays.size() - 1;
    }
    inside.nodes.push_back(std::move(node));
  };
  for (const Run &run : runs) {
    auto addEnd = [&](Node end, unsigned array) {
      end.label = {names.at(array), Style::Bold};
      end.origin.reversed = run.isReversed();
      add(end);
    };
    for (unsigned array : run.inputs)
      addEnd({Glyph::Input, {}, {array}}, array);
    llvm::for_each(run.nodes, add);
    for (unsigned array : run.outputs)
      addEnd({Glyph::Output, {{array}}}, array);
  }
  return inside;
}

/// The axes that a run's outputs are broadcast over: all of them have the axis,
/// and on their way from the inputs no glyph acts on it.
static DenseSet<StringAttr> getPassingAxes(const Circuit &flat,
                                           const Run &run) {
  DenseSet<StringAttr> acted, passing;
  DenseSet<unsigned> needed(llvm::from_range, run.outputs);
  auto isNeeded = [&](unsigned array) { return needed.contains(array); };
  for (const Node &node : llvm::reverse(run.nodes))
    if (llvm::any_of(node.results, isNeeded))
      for (const Operand &operand : node.operands) {
        needed.insert(operand.array);
        acted.insert_range(operand.acted);
      }
  for (unsigned input : llvm::make_filter_range(run.inputs, isNeeded))
    for (StringAttr axis : flat.arrays[input].getAxes())
      if (!acted.contains(axis) &&
          llvm::all_of(run.outputs, [&](unsigned output) {
            return flat.arrays[output].type.find(axis);
          }))
        passing.insert(axis);
  return passing;
}

/// The gradients that end inside a box; of many, without their slices.
static Text listGradients(const Run &run) {
  constexpr size_t mostSlices = 2;
  auto outputs = llvm::make_filter_range(
      run.nodes, [](const Node &node) { return node.glyph == Glyph::Output; });
  bool many = llvm::range_size(outputs) > mostSlices;
  SetVector<StringRef> names;
  for (const Node &output : outputs) {
    StringRef name = output.label.spans[0].text;
    names.insert(many ? name.split('[').first : name);
  }
  return names.empty() ? Text() : Text(llvm::join(names, ", "), Style::Bold);
}

static Node makeBox(const Circuit &flat, const Run &run,
                    const Circuit &inside) {
  Node box{.glyph = Glyph::Box,
           .results = {run.outputs.begin(), run.outputs.end()},
           .label = spellCall(inside.title, run.isReversed()),
           .caption = listGradients(run),
           .tooltip = inside.name,
           .opens = &inside};
  box.origin.reversed = run.isReversed();
  DenseSet<StringAttr> passing = getPassingAxes(flat, run);
  for (unsigned array : run.inputs) {
    SmallVector<StringAttr> axes = flat.arrays[array].getAxes();
    llvm::erase_if(axes,
                   [&](StringAttr axis) { return passing.contains(axis); });
    box.operands.push_back({array, axes});
  }
  // A box that no wire would touch.
  if (run.outputs.size() == 1 && run.inputs.size() == 1 &&
      box.operands[0].acted.empty() &&
      flat.arrays[run.inputs[0]].wires.size() ==
          flat.arrays[run.outputs[0]].wires.size())
    box.glyph = Glyph::Elementwise;
  return box;
}

/// The same for two uses of a sub-diagram that differ only in names and sizes.
static std::string getFingerprint(const Circuit &circuit) {
  std::string text;
  llvm::raw_string_ostream out(text);
  DenseMap<unsigned, size_t> numbers;
  for (const Node &node : circuit.nodes) {
    if (node.glyph == Glyph::Rename) {
      size_t same = numbers.at(node.operands[0].array);
      numbers[node.results[0]] = same;
      continue;
    }
    out << "\n" << int(node.glyph) << node.origin.reversed << node.opens;
    for (const Span &span : node.label.spans)
      if (span.style == Style::Roman)
        for (char letter : span.text)
          out << (llvm::isDigit(letter) ? "" : StringRef(&letter, 1));
    for (const Operand &operand : node.operands)
      out << " " << numbers.at(operand.array);
    // The text so far is a number that no other array has.
    for (unsigned result : node.results)
      numbers[result] =
          (out << "/" << circuit.arrays[result].wires.size()).tell();
  }
  return text;
}

const Circuit &Circuits::share(StringRef name, Circuit inside) {
  std::map<std::string, Circuit *> &variants = folded[name];
  Circuit *&shared = variants[getFingerprint(inside)];
  if (shared) {
    shared->subtitle = Text("with the names and sizes of its first use");
    return *shared;
  }
  inside.name = name;
  inside.title = name;
  if (variants.size() > 1)
    inside.title += Text(std::to_string(variants.size()), Style::Subscript);
  return *(shared = &finish(std::move(inside)));
}

void Circuits::fold(Circuit &circuit, size_t depth) {
  std::vector<unsigned> uses(circuit.arrays.size());
  llvm::MapVector<std::pair<StringAttr, Attribute>, SmallVector<Run, 2>> calls;
  for (ArrayRef<Node> rest = circuit.nodes; !rest.empty();) {
    ArrayRef<Node> run = rest.take_while([&](const Node &node) {
      return getKey(node, depth) == getKey(rest[0], depth) &&
             node.origin.reversed == rest[0].origin.reversed;
    });
    rest = rest.drop_front(run.size());
    calls[getKey(run[0], depth)].push_back({run});
    for (const Node &node : run)
      for (const Operand &operand : node.operands)
        ++uses[operand.array];
  }
  // By the first node of each run, with the run's length.
  DenseMap<const Node *, std::pair<Node, size_t>> boxes;
  for (auto &[key, runs] : calls) {
    // A lone glyph says more than a box.
    if (!key.first ||
        llvm::all_of(runs, [](Run &run) { return run.nodes.size() == 1; }))
      continue;
    findBoundary(runs, uses);
    Circuit inside = extract(circuit, runs);
    fold(inside, depth + 1);
    const Circuit &shared = share(key.first, std::move(inside));
    for (const Run &run : runs)
      boxes[run.nodes.data()] = {makeBox(circuit, run, shared),
                                 run.nodes.size()};
  }
  std::vector<Node> nodes;
  for (size_t next = 0; next < circuit.nodes.size();) {
    const Node &node = circuit.nodes[next];
    auto [shown, length] = boxes.lookup_or(&node, std::pair(node, size_t(1)));
    nodes.push_back(std::move(shown));
    nodes.back().segment = 0;
    next += length;
  }
  circuit.nodes = std::move(nodes);
}

} // namespace ncd::svg
