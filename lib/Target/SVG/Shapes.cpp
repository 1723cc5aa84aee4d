//===- Shapes.cpp - The ports and the size of each glyph ------------------===//

#include "Layout.h"

using namespace mlir;

namespace ncd::svg {
namespace {

constexpr double captionHeight = 17, loopHeight = 9;

/// A wire of an operand.
struct End {
  unsigned operand, index;
  StringAttr axis;
  bool acted;
};

class Shaper {
public:
  Shaper(const Circuit &circuit, const Node &node, ArrayRef<Ports> arrivals,
         ArrayRef<Ports> departures);
  Shape run() &&;

private:
  const std::vector<Wire> &getWires(unsigned array) const {
    return circuit.arrays[array].wires;
  }
  void pass(ArrayRef<End> some);
  void shapeCup();
  void shapeElementwise();
  void shapeBlock();
  void startWires(double first);
  void measure();

  const Circuit &circuit;
  const Node &node;
  ArrayRef<Ports> departures;
  Shape shape;
  /// By operand, and from the top.
  std::vector<End> ends;
  DenseMap<StringAttr, double> passing, ending;
  /// Where the next wire goes.
  double y = 0;
};

} // namespace

static SmallVector<unsigned> getOrder(const Ports &heights) {
  auto order = llvm::to_vector(llvm::seq<unsigned>(heights.size()));
  llvm::stable_sort(
      order, [&](unsigned a, unsigned b) { return heights[a] < heights[b]; });
  return order;
}

Shape shapePassage(const Ports &arrival) {
  Shape shape;
  Ports ports(arrival.size());
  for (auto [place, index] : llvm::enumerate(getOrder(arrival)))
    ports[index] = pitch * double(place);
  shape.in = shape.out = {ports};
  shape.passing = ports;
  shape.top = -headroom;
  shape.bottom = pitch * double(ports.size() - 1) + footroom;
  return shape;
}

Shaper::Shaper(const Circuit &circuit, const Node &node,
               ArrayRef<Ports> arrivals, ArrayRef<Ports> departures)
    : circuit(circuit), node(node), departures(departures) {
  Ports tops;
  for (const Ports &arrival : arrivals) {
    tops.push_back(*llvm::max_element(arrival));
    shape.in.emplace_back(arrival.size());
  }
  shape.places.resize(arrivals.size());
  unsigned place = 0;
  for (unsigned operand : getOrder(tops)) {
    shape.places[operand] = place;
    place += circuit.arrays[node.operands[operand].array].name.empty();
    for (unsigned index : getOrder(arrivals[operand])) {
      const Wire &wire = getWires(node.operands[operand].array)[index];
      bool acted =
          node.glyph == Glyph::Output || node.operands[operand].actsOn(wire);
      ends.push_back({operand, index, wire.axis, acted});
    }
  }
  if (node.glyph != Glyph::Output)
    return;
  ArrayRef<StringAttr> declared = node.operands[0].acted;
  llvm::stable_sort(ends, [&](const End &a, const End &b) {
    return llvm::find(declared, a.axis) < llvm::find(declared, b.axis);
  });
}

void Shaper::pass(ArrayRef<End> some) {
  for (const End &end : some) {
    if (end.acted)
      continue;
    if (passing.try_emplace(end.axis, y).second) {
      shape.passing.push_back(y);
      y += pitch;
    }
    shape.in[end.operand][end.index] = passing.at(end.axis);
  }
}

/// The cups nest, between the upper operand's other wires and the lower one's.
void Shaper::shapeCup() {
  auto isUpper = [&](const End &end) { return end.operand == ends[0].operand; };
  ArrayRef<End> upper = ArrayRef(ends).take_while(isUpper);
  ArrayRef<End> lower = ArrayRef(ends).drop_while(isUpper);
  pass(upper);
  shape.glyphTop = y;
  auto summed = llvm::filter_to_vector(upper, [](End e) { return e.acted; });
  shape.glyphBottom = y + arrayPitch + 2 * pitch * double(summed.size() - 1);
  for (const End &end : summed) {
    shape.in[end.operand][end.index] = y;
    double mirrored = shape.glyphBottom - (y - shape.glyphTop);
    shape.ending.append({y, mirrored});
    for (const End &other : lower)
      if (other.acted && other.axis == end.axis)
        shape.in[other.operand][other.index] = mirrored;
    y += pitch;
  }
  y = shape.glyphBottom + pitch;
  pass(lower);
  shape.glyphWidth = arrayPitch / 2 + 11 * double(summed.size() - 1);
  startWires((shape.glyphTop + shape.glyphBottom) / 2);
  if (shape.glyphTop == 0 || shape.passing.back() < shape.glyphBottom)
    return;
  shape.rise = shape.glyphBottom + pitch - shape.glyphTop;
  for (double &port : shape.out[0])
    if (port > shape.glyphBottom)
      port -= shape.rise;
}

/// A function of scalars: every axis passes over it.
void Shaper::shapeElementwise() {
  pass(ends);
  for (unsigned result : node.results)
    for (const Wire &wire : getWires(result))
      if (wire.axis && passing.try_emplace(wire.axis, y).second) {
        shape.born.push_back(y);
        y += pitch;
      }
  bool scalar = llvm::any_of(ends, [](const End &end) { return end.acted; });
  double centre = y == 0 || scalar ? y : y - 5;
  for (const End &end : ends)
    if (end.acted)
      shape.in[end.operand][end.index] = centre;
  if (scalar)
    shape.ending.push_back(centre);
  shape.glyphTop = centre - 10;
  shape.glyphBottom = centre + 10;
  shape.glyphWidth = node.label.getWidth(labelSize) + 2 * arrowWidth + 10;
  startWires(centre);
}

/// A wire that keeps its name keeps its height, and the others fill up.
void Shaper::startWires(double first) {
  bool single = node.results.size() == 1 || node.glyph == Glyph::Softmax;
  Ports tops;
  for (const Ports &departure : departures)
    tops.push_back(*llvm::min_element(departure));
  shape.out.resize(tops.size());
  for (unsigned result : getOrder(tops)) {
    const std::vector<Wire> &wires = getWires(node.results[result]);
    Ports &ports = shape.out[result] = Ports(wires.size());
    SmallVector<unsigned> fresh;
    for (auto [index, wire] : llvm::enumerate(wires)) {
      if (passing.contains(wire.axis))
        ports[index] = passing.at(wire.axis);
      else if (single && !node.inMemoryOrder && ending.contains(wire.axis))
        shape.starting.push_back(ports[index] = ending.at(wire.axis));
      else
        fresh.push_back(index);
    }
    // A window's positions come before its taps.
    if (node.glyph == Glyph::Window)
      llvm::stable_sort(fresh, [&](unsigned a, unsigned b) {
        return wires[a].size.value_or(INT64_MAX) >
               wires[b].size.value_or(INT64_MAX);
      });
    else if (!node.inMemoryOrder)
      llvm::stable_sort(fresh, [&](unsigned a, unsigned b) {
        return departures[result][a] < departures[result][b];
      });
    for (unsigned index : fresh) {
      while (llvm::any_of(shape.starting, [&](double taken) {
        return std::abs(taken - first) < pitch;
      }))
        first += pitch;
      shape.starting.push_back(ports[index] = first);
    }
    if (!fresh.empty())
      first += arrayPitch;
  }
}

static double getBlockWidth(const Node &node, double height) {
  double label = node.label.getWidth(labelSize);
  switch (node.glyph) {
  case Glyph::Input:
  case Glyph::Output:
    return label + 8;
  case Glyph::Softmax:
    return std::min(44.0, 10 + 0.6 * height);
  case Glyph::Window:
  case Glyph::TransposedWindow:
    return 30;
  case Glyph::Rename:
  case Glyph::Transfer:
    return 7;
  case Glyph::Box:
    return label + 20;
  default:
    return std::max(24.0, label + 12);
  }
}

/// A glyph that takes in wires and gives out others.
void Shaper::shapeBlock() {
  auto rest = llvm::find_if(llvm::reverse(ends), [](End e) { return e.acted; });
  pass(
      ArrayRef(ends).drop_back(rest == ends.rend() ? 0 : rest - ends.rbegin()));
  double first = y;
  const End *previous = nullptr;
  for (const End &end : ends) {
    if (!end.acted)
      continue;
    if (previous)
      y += previous->operand == end.operand ? pitch : arrayPitch;
    shape.ending.push_back(shape.in[end.operand][end.index] = y);
    if (node.operands.size() == 1 && node.glyph != Glyph::Window)
      ending.try_emplace(end.axis, y);
    previous = &end;
  }
  // The wires that pass below must be known before the results are.
  for (const End &end : ends)
    if (!end.acted)
      passing.try_emplace(end.axis, INFINITY);
  startWires(first);
  for (double height : shape.starting)
    y = std::max(y, height);
  bool isEnd = node.glyph == Glyph::Input || node.glyph == Glyph::Output;
  double margin = isEnd ? footroom : node.glyph == Glyph::Transfer ? 8 : 12;
  shape.glyphTop = first - margin;
  shape.glyphBottom = y + margin;
  shape.glyphWidth = getBlockWidth(node, shape.glyphBottom - shape.glyphTop);

  y += pitch + (node.caption.empty() ? 0 : captionHeight) +
       (node.loops ? loopHeight : 0);
  for (const End &end : ends)
    if (!end.acted && std::isinf(passing.lookup(end.axis)))
      passing.erase(end.axis);
  pass(ends);
  for (auto [result, ports] : llvm::zip(node.results, shape.out))
    for (auto [wire, port] : llvm::zip(getWires(result), ports))
      if (std::isinf(port))
        port = passing.at(wire.axis);
}

void Shaper::measure() {
  shape.top = std::min(-headroom, shape.glyphTop - 3);
  shape.bottom = shape.glyphBottom + (node.glyph == Glyph::Cup ? footroom : 0) +
                 (node.caption.empty() ? 0 : captionHeight) +
                 (node.loops ? loopHeight : 0);
  for (double height : shape.passing)
    shape.bottom = std::max(shape.bottom, height + footroom);
  shape.width = std::max(shape.glyphWidth + (node.loops ? 20 : 0) +
                             (shape.rise > 0 ? riseWidth : 0),
                         node.caption.getWidth(captionSize));
}

Shape Shaper::run() && {
  if (node.glyph == Glyph::Cup)
    shapeCup();
  else if (node.glyph == Glyph::Elementwise)
    shapeElementwise();
  else
    shapeBlock();
  measure();
  return std::move(shape);
}

Shape shapeNode(const Circuit &circuit, const Node &node,
                ArrayRef<Ports> arrivals, ArrayRef<Ports> departures) {
  return Shaper(circuit, node, arrivals, departures).run();
}

} // namespace ncd::svg
