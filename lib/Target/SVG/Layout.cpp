//===- Layout.cpp - Columns, rows and heights -----------------------------===//

#include "Layout.h"

#include <set>

using namespace mlir;

namespace ncd::svg {
namespace {

/// Chooses each node's column.
class Columns {
public:
  explicit Columns(const Circuit &circuit);

  std::vector<unsigned> ofNode;
  std::map<unsigned, std::pair<unsigned, unsigned>> ofSegment;
  /// By array.
  std::vector<unsigned> makers;
  std::vector<SmallVector<unsigned, 2>> users;

private:
  void placeEarly();
  void delay(unsigned index);
  /// Whether a node may appear just where it is needed.
  bool floats(unsigned index) const {
    const Node &node = circuit.nodes[index];
    return node.operands.empty() && node.glyph != Glyph::Tag &&
           (node.glyph != Glyph::Input || manyInputs || node.segment > 0 ||
            node.origin.reversed || node.label.spans[0].style != Style::Bold);
  }

  const Circuit &circuit;
  bool manyInputs;
};

/// The least heights that meet a growing set of constraints.
class Heights {
public:
  Heights(const Layout &layout, unsigned first, unsigned last);
  /// Puts `to` that much below `from`, if the other constraints allow it.
  void tryAlign(unsigned from, unsigned to, double distance);

  DenseMap<unsigned, double> heights;

private:
  bool push(unsigned item, double height, unsigned fixed);

  DenseMap<unsigned, SmallVector<std::pair<unsigned, double>>> below;
};

} // namespace

Columns::Columns(const Circuit &circuit)
    : ofNode(circuit.nodes.size()), makers(circuit.arrays.size()),
      users(circuit.arrays.size()), circuit(circuit) {
  constexpr int64_t mostInputsAtLeft = 4;
  manyInputs = llvm::count_if(circuit.nodes, [](const Node &node) {
                 return node.glyph == Glyph::Input;
               }) > mostInputsAtLeft;
  for (auto [index, node] : llvm::enumerate(circuit.nodes)) {
    for (unsigned result : node.results)
      makers[result] = index;
    for (const Operand &operand : node.operands)
      users[operand.array].push_back(index);
  }
  placeEarly();
  for (unsigned index = ofNode.size(); index-- > 0;)
    delay(index);
}

void Columns::placeEarly() {
  // What a sub-diagram takes by name starts within its frame.
  bool framed = !circuit.isKernel && !circuit.frames.empty();
  unsigned end = 1;
  for (auto [index, node] : llvm::enumerate(circuit.nodes)) {
    if (node.glyph == Glyph::Input || floats(index))
      continue;
    auto &[first, last] =
        ofSegment.try_emplace(node.segment, end, end).first->second;
    unsigned column = first;
    for (const Operand &operand : node.operands)
      column = std::max(column, (framed && floats(makers[operand.array])
                                     ? first
                                     : ofNode[makers[operand.array]]) +
                                    1);
    ofNode[index] = column;
    last = std::max(last, column);
    end = std::max(end, column + 1);
  }
}

/// Moves a node up to its first user, if that makes the wires shorter.
void Columns::delay(unsigned index) {
  const Node &node = circuit.nodes[index];
  unsigned latest = ~0U;
  size_t wiresOut = 0;
  for (unsigned result : node.results) {
    wiresOut += circuit.arrays[result].wires.size();
    for (unsigned user : users[result])
      latest = std::min(latest, ofNode[user] - 1);
  }
  constexpr unsigned longestWait = 6;
  bool input = node.glyph == Glyph::Input;
  if (latest == ~0U || (input && !floats(index) && latest <= longestWait))
    return;
  if (!input && !floats(index))
    latest = std::min(latest, ofSegment.at(node.segment).second);
  size_t added = 0;
  for (const Operand &operand : node.operands) {
    if (floats(makers[operand.array]) && users[operand.array].size() == 1)
      continue;
    unsigned needed = 0;
    for (unsigned user : users[operand.array])
      needed = std::max(needed, ofNode[user]);
    added += circuit.arrays[operand.array].wires.size() *
             (latest - std::min(latest, needed));
  }
  if (added < wiresOut * (latest - ofNode[index]))
    ofNode[index] = latest;
}

/// An array runs as one trunk, which forks just before each of its users.
static void addLinks(Layout &layout, const Columns &columns, unsigned array) {
  const std::vector<Node> &nodes = layout.circuit.nodes;
  unsigned from = columns.makers[array];
  unsigned result =
      llvm::find(nodes[from].results, array) - nodes[from].results.begin();
  auto connect = [&](unsigned to, unsigned operand) {
    layout.items[from].out.push_back(layout.links.size());
    layout.items[to].in[operand] = layout.links.size();
    layout.links.push_back({array, from, result, to, operand});
  };
  std::set<std::pair<unsigned, unsigned>> users;
  for (unsigned user : columns.users[array])
    users.emplace(columns.ofNode[user], user);
  for (auto [column, user] : users) {
    while (layout.items[from].column + 1 < column) {
      layout.items.push_back({nullptr, layout.items[from].column + 1, 0, {0}});
      connect(layout.items.size() - 1, 0);
      from = layout.items.size() - 1;
      result = 0;
    }
    for (auto [index, operand] : llvm::enumerate(nodes[user].operands))
      if (operand.array == array)
        connect(user, index);
  }
}

Layout::Layout(const Circuit &circuit) : circuit(circuit) {
  if (circuit.nodes.empty())
    return;
  Columns chosen(circuit);
  for (auto [node, column] : llvm::zip(circuit.nodes, chosen.ofNode))
    items.push_back(
        {&node, column, 0, SmallVector<unsigned, 2>(node.operands.size())});
  for (unsigned array = 0; array < circuit.arrays.size(); ++array)
    if (!chosen.users[array].empty())
      addLinks(*this, chosen, array);
  columns.resize(*llvm::max_element(chosen.ofNode) + 1);
  for (auto [index, item] : llvm::enumerate(items))
    columns[item.column].push_back(index);
  for (const Frame &frame : circuit.frames) {
    auto first = chosen.ofSegment.lower_bound(frame.first);
    auto end = chosen.ofSegment.upper_bound(frame.last);
    if (first != end)
      frames.push_back(
          {&frame, first->second.first, std::prev(end)->second.second});
  }
  orderColumns(*this);
}

Heights::Heights(const Layout &layout, unsigned first, unsigned last) {
  constexpr double clearance = 10;
  for (unsigned column = first; column <= last; ++column) {
    double height = 0;
    const unsigned *above = nullptr;
    for (const unsigned &item : layout.columns[column]) {
      if (above) {
        double least = layout.items[*above].shape.bottom + clearance -
                       layout.items[item].shape.top;
        below[*above].emplace_back(item, least);
        height += least;
      }
      heights[item] = height;
      above = &item;
    }
  }
}

/// Lowers an item and all that must follow it, unless `fixed` would have to.
bool Heights::push(unsigned item, double height, unsigned fixed) {
  SmallVector<std::pair<unsigned, double>> wanted{{item, height}}, undo;
  for (size_t next = 0; next < wanted.size(); ++next) {
    auto [moved, to] = wanted[next];
    if (to <= heights[moved])
      continue;
    if (moved == fixed) {
      for (auto [earlier, old] : llvm::reverse(undo))
        heights[earlier] = old;
      return false;
    }
    undo.emplace_back(moved, std::exchange(heights[moved], to));
    for (auto [other, distance] : below[moved])
      wanted.emplace_back(other, to + distance);
  }
  return true;
}

void Heights::tryAlign(unsigned from, unsigned to, double distance) {
  if (heights[to] > heights[from] + distance)
    return tryAlign(to, from, -distance);
  if (!push(to, heights[from] + distance, from))
    return;
  below[from].emplace_back(to, distance);
  below[to].emplace_back(from, -distance);
}

/// The distance between a link's items that suits most of its wires, and how
/// many it suits. Wires that only change places stay within their band.
static std::pair<double, int64_t> getAlignment(const Ports &starts,
                                               const Ports &ends) {
  auto [firstStart, lastStart] =
      std::minmax_element(starts.begin(), starts.end());
  auto [firstEnd, lastEnd] = std::minmax_element(ends.begin(), ends.end());
  if (*lastStart - *firstStart == *lastEnd - *firstEnd)
    return {*firstStart - *firstEnd, starts.size()};
  std::tuple<int64_t, double, double> best;
  for (auto [start, end] : llvm::zip(starts, ends)) {
    double distance = start - end;
    int64_t level = llvm::count_if(llvm::seq(starts.size()), [&](size_t index) {
      return starts[index] - ends[index] == distance;
    });
    best = std::max(best, {level, -start, distance});
  }
  return {std::get<2>(best), std::get<0>(best)};
}

Row placeRow(const Layout &layout, unsigned first, unsigned last) {
  Heights heights(layout, first ? first - 1 : 0, last);
  struct Wish {
    const Link *link;
    double distance;
    int64_t priority;
  };
  std::vector<Wish> wishes;
  for (unsigned column = first; column <= last; ++column)
    for (unsigned item : layout.columns[column])
      for (unsigned each : layout.items[item].in) {
        const Link &link = layout.links[each];
        auto [distance, level] =
            getAlignment(layout.getStarts(link), layout.getEnds(link));
        // Long wires come first, and then the main line from glyph to glyph.
        bool from = layout.items[link.from].node, to = layout.items[item].node;
        int64_t rank = !from && !to ? 100 : from && to ? 50 : 0;
        if (to && layout.items[item].node->glyph == Glyph::Output)
          rank = -50;
        wishes.push_back({&link, distance, rank + level});
      }
  llvm::stable_sort(wishes, [](const Wish &a, const Wish &b) {
    return a.priority > b.priority;
  });
  for (const Wish &wish : wishes)
    heights.tryAlign(wish.link->from, wish.link->to, wish.distance);
  return {first, last, std::move(heights.heights)};
}

Ports getSlopes(const Layout &layout, const Row &row, unsigned column) {
  Ports slopes;
  for (unsigned item : layout.columns[column])
    for (unsigned each : layout.items[item].in) {
      const Link &link = layout.links[each];
      double distance = row.heights.at(link.from) - row.heights.at(item);
      for (auto [start, end] :
           llvm::zip(layout.getStarts(link), layout.getEnds(link)))
        slopes.push_back(std::abs(distance + start - end));
    }
  return slopes;
}

std::vector<Ports> estimateSlopes(const Layout &layout) {
  constexpr size_t rowLength = 16;
  std::vector<Ports> slopes;
  for (size_t count = layout.columns.size(); slopes.size() < count;) {
    Row row = placeRow(layout, slopes.size(),
                       std::min(count, slopes.size() + rowLength) - 1);
    for (unsigned column = row.first; column <= row.last; ++column)
      slopes.push_back(getSlopes(layout, row, column));
  }
  return slopes;
}

double getGap(const Ports &slopes) {
  double steepest = slopes.empty() ? 0 : *llvm::max_element(slopes);
  return steepest > 0 ? std::round(std::min(120.0, 26 + 0.35 * steepest)) : 16;
}

std::vector<unsigned> breakRows(const Layout &layout, ArrayRef<double> widths) {
  constexpr double rowWidth = 1140;
  constexpr double perWire = 0.004, perFrame = 0.3, perOutput = 0.3, perRow = 1;
  std::vector<Ports> slopes = estimateSlopes(layout);
  size_t count = layout.columns.size();
  std::vector<double> costs(count + 1, INFINITY), needs(count), cuts(count);
  for (size_t column = 0; column < count; ++column) {
    if (column > 0)
      cuts[column - 1] =
          perWire * double(slopes[column].size()) +
          perOutput *
              double(llvm::count_if(layout.columns[column], [&](unsigned item) {
                return layout.items[item].is(Glyph::Output);
              }));
    needs[column] = widths[column] + getGap(slopes[column]);
  }
  for (const Layout::PlacedFrame &frame : layout.frames) {
    needs[frame.first] += 2 * frameSide;
    for (unsigned column = frame.first; column < frame.last; ++column)
      cuts[column] += perFrame;
  }
  std::vector<unsigned> starts(count + 1);
  costs[0] = 0;
  for (size_t end = 1; end <= count; ++end) {
    double used = 0;
    for (size_t start = end; start-- > 0;) {
      if ((used += needs[start]) > rowWidth && start + 1 < end)
        break;
      double slack = 1 - used / rowWidth;
      double cost = costs[start] + perRow + slack * slack + cuts[end - 1];
      if (cost < costs[end]) {
        costs[end] = cost;
        starts[end] = start;
      }
    }
  }
  std::vector<unsigned> ends;
  for (size_t end = count; end > 0; end = starts[end])
    ends.insert(ends.begin(), end);
  return ends;
}

} // namespace ncd::svg
