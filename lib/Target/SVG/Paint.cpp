//===- Paint.cpp - A laid-out circuit, row by row -------------------------===//

#include "Layout.h"

#include <set>

using namespace mlir;
using ncd::diagram::Level;

namespace ncd::svg {
namespace {

constexpr double rowSpacing = 30;
/// What a frame adds above and below.
constexpr double frameHead = 20, frameFoot = 12;

using Labels = std::map<double, Text>;

/// A column has its glyphs, and then the labels of the wires that leave them.
struct Widths {
  double glyphs = 0, labels = 0;
};

struct Range {
  double low = -INFINITY, high = INFINITY;
};

class Painter {
public:
  Painter(const Circuit &circuit, Linker getLink)
      : circuit(circuit), layout(circuit), getLink(getLink) {}
  Panel run();

private:
  SmallVector<unsigned> getResults(const Item &item) const;
  bool needsLabels(const Item &item) const;
  Labels getLabels(const Item &item, llvm::StringSet<> *sized) const;
  double getCentre(const Item &item) const;
  double getLabelStart(const Item &item) const;
  void measureColumns();

  void paintRow(unsigned first, unsigned last);
  void placeColumns();
  void paintFrames(Range &extent);
  void paintWoven(Range &extent);
  void addWire(unsigned array, const std::string &path) {
    wires[{getLevel(array), isScalar(array)}] += path;
  }
  void addWires(unsigned index);
  void addGap(unsigned column);
  void paintItem(unsigned index);
  void paintCups(const Item &item, Point origin);
  void paintRepeated(unsigned index);
  void paintDashes();
  std::optional<std::pair<int, Range>> followDash(unsigned column,
                                                  unsigned place) const;

  double getY(unsigned item) const { return row.heights.at(item); }
  StringRef getLevel(unsigned array) const {
    Level level = circuit.arrays[array].type.getLevel();
    return level == Level::Global ? "" : stringifyLevel(level);
  }
  bool isScalar(unsigned array) const {
    return !circuit.arrays[array].wires[0].axis;
  }
  /// An input at the end of a row waits for the next.
  bool isShown(unsigned item) const {
    const Item &each = layout.items[item];
    if (each.column < row.first)
      return !each.out.empty();
    return each.column < row.last || !continues() || !each.is(Glyph::Input);
  }
  bool continues() const { return row.last + 1 < layout.columns.size(); }

  const Circuit &circuit;
  Layout layout;
  Linker getLink;
  std::vector<Labels> labels;
  std::vector<Widths> widths;
  Panel panel;

  // Of the row in hand.
  Row row;
  Canvas canvas;
  std::map<unsigned, Range> spans;
  /// Before a column, the part of the gap that the edges of frames take.
  std::map<unsigned, double> margins;
  /// By level, and whether scalar. As one path, their pieces show no seams.
  std::map<std::pair<StringRef, bool>, std::string> wires;
  /// They go on top of the wires.
  std::vector<std::pair<Point, std::string>> dots;
  /// Of each frame in the row.
  std::map<size_t, Range> frameSpans;
  double width = 0;
};

} // namespace

SmallVector<unsigned> Painter::getResults(const Item &item) const {
  if (!item.node)
    return {layout.links[item.in[0]].array};
  return llvm::to_vector(item.node->results);
}

/// Wires are labelled where they change, and before a use after a long way.
bool Painter::needsLabels(const Item &item) const {
  if (item.node) {
    return item.node->glyph != Glyph::Elementwise || !item.shape.born.empty() ||
           (item.out.size() == 1 &&
            layout.items[layout.links[item.out[0]].to].is(Glyph::Output)) ||
           (!circuit.isKernel &&
            !circuit.arrays[item.node->results[0]].name.empty());
  }
  // Results that share wires part only here.
  const Item *maker = &layout.items[layout.links[item.in[0]].from];
  if (maker->node && maker->node->results.size() > 1 &&
      !maker->shape.passing.empty())
    return true;
  for (unsigned way = 0; way < 3; ++way) {
    if (maker->node)
      return false;
    maker = &layout.items[layout.links[maker->in[0]].from];
  }
  return llvm::any_of(item.out, [&](unsigned link) {
    return layout.items[layout.links[link].to].node;
  });
}

/// The first label of an axis also gives its size, if `sized` keeps track; it
/// does not at the start of a later row, which has no glyphs.
Labels Painter::getLabels(const Item &item, llvm::StringSet<> *sized) const {
  Labels result;
  SmallVector<unsigned> arrays = getResults(item);
  for (auto [index, ports] : llvm::zip(arrays, item.shape.out)) {
    const Array &array = circuit.arrays[index];
    double top = *llvm::min_element(ports);
    Text name = array.name;
    if (item.is(Glyph::Input) && !sized)
      name = item.node->label;
    // Not on a wire that results share, nor twice.
    else if ((arrays.size() > 1 && !item.shape.passing.empty()) ||
             (item.node &&
              StringRef(item.node->label.str()).ends_with(name.str())))
      name = {};
    for (auto [wire, height] : llvm::zip(array.wires, ports)) {
      Text label = wire.label;
      if (sized && wire.size) {
        std::string size = " = " + std::to_string(*wire.size);
        if (sized->insert(label.str() + size).second)
          label += Text(size, Style::Faint);
      }
      if (height == top && !name.empty())
        label = label.empty() ? name : name + ":  " + label;
      result.try_emplace(height, label);
    }
  }
  return result;
}

static double getWidth(const Labels &labels) {
  double width = 0;
  for (const auto &[height, label] : labels)
    width = std::max(width, label.empty() ? 0 : label.getWidth(labelSize) + 14);
  return width;
}

void Painter::measureColumns() {
  llvm::StringSet<> sized;
  labels.resize(layout.items.size());
  for (const std::vector<unsigned> &column : layout.columns) {
    Widths &both = widths.emplace_back();
    for (unsigned index : column)
      both.glyphs = std::max(both.glyphs, layout.items[index].shape.width);
    for (unsigned index : column) {
      const Item &item = layout.items[index];
      if (needsLabels(item))
        labels[index] = getLabels(item, &sized);
      // Keeps the dot of a fork off the glyph.
      if (item.node && item.out.size() > 1)
        both.labels = std::max(both.labels, 10.0);
      if (double need = getWidth(labels[index]); need > 0)
        both.labels =
            std::max(both.labels, getLabelStart(item) + need - both.glyphs);
    }
  }
}

void Painter::placeColumns() {
  spans.clear();
  frameSpans.clear();
  double x = 0;
  if (row.first > 0) {
    for (unsigned item : layout.columns[row.first - 1])
      x = std::max(x, getWidth(getLabels(layout.items[item], nullptr)));
    spans[row.first - 1] = {0, x += 14};
  }
  for (unsigned column = row.first; column <= row.last; ++column) {
    x += column > 0 ? getGap(getSlopes(layout, row, column)) : 0;
    double start = x;
    for (auto [index, frame] : llvm::enumerate(layout.frames))
      if (frame.first == column)
        frameSpans[index].low = (x += 7 + frameSide) - frameSide;
      else if (frame.first < column && frame.last >= column)
        frameSpans.try_emplace(index, Range{frame.frame->depth * 4.0});
    spans[column].low = x;
    x += widths[column].glyphs + widths[column].labels;
    for (auto &[index, span] : llvm::reverse(frameSpans)) {
      const Layout::PlacedFrame &frame = layout.frames[index];
      if (std::min(frame.last, row.last) == column)
        span.high = x =
            std::max(x + frameSide,
                     span.low + frame.frame->label.getWidth(captionSize) + 16);
    }
    // Keeps the dots of forks off the edges of frames.
    if (llvm::any_of(frameSpans,
                     [&](auto &each) { return each.second.high == x; }))
      x += 7;
    spans[column].high = x;
    margins[column] = spans[column].low - start;
  }
  width = x + (continues() ? 14 : 0);
}

void Painter::paintFrames(Range &extent) {
  unsigned levels = 0;
  for (const auto &[index, span] : frameSpans)
    levels = std::max(levels, layout.frames[index].frame->depth + 1);
  for (const auto &[index, span] : frameSpans) {
    const Frame &frame = *layout.frames[index].frame;
    double out = levels - frame.depth;
    Point from{span.low, extent.low - out * frameHead};
    Point to{span.high, extent.high + out * frameFoot};
    canvas.addRect(frame.callee.empty() ? "frame stream"
                                        : "frame " + getPastel(frame.callee),
                   from, to, 9);
    canvas.addText({from.x + 8, from.y + 14}, frame.label, captionSize);
    if (!frame.callee.empty())
      continue;
    // The frame's lower edge is the way back to the next step.
    canvas.addPath(
        "loop", "M" + spell({to.x, to.y - 18}) + "L" + spell({to.x, to.y - 9}) +
                    "Q" + spell(to) + " " + spell({to.x - 9, to.y}) + "L" +
                    spell({from.x + 9, to.y}) + "Q" + spell({from.x, to.y}) +
                    " " + spell({from.x, to.y - 9}) + "L" +
                    spell({from.x, to.y - 18}));
    for (double share : {0.25, 0.5, 0.75})
      paintArrowhead(canvas, "dot", {from.x + share * (to.x - from.x), to.y},
                     -1);
  }
  extent.low -= levels * frameHead;
  extent.high += levels * frameFoot + (levels ? 4 : 0);
}

void Painter::paintWoven(Range &extent) {
  double start = row.first ? 14 : widths[0].glyphs;
  double end = continues() ? width : spans[row.last].low + 4;
  double y = frameSpans.empty() ? extent.low - 1 : extent.low - 9;
  for (const Wire &wire : llvm::reverse(circuit.woven)) {
    Text label = wire.label;
    if (wire.size && row.first == 0)
      label += Text(" = " + std::to_string(*wire.size), Style::Faint);
    paintWire(canvas, "", line({row.first ? 0 : start, y}, {end, y}));
    canvas.addText({start + 5, y - 7}, label, labelSize);
    extent.low = y -= pitch;
  }
}

/// The gap before a column, with a dot at each fork and join.
void Painter::addGap(unsigned column) {
  double left = spans[column - 1].high, edge = spans[column].low;
  double right = edge - margins[column];
  // By height, the wires that meet there, by their other ends.
  std::map<double, std::map<double, unsigned>> forks, joins;
  for (unsigned item : layout.columns[column])
    for (unsigned each : layout.items[item].in) {
      const Link &link = layout.links[each];
      for (auto [start, end] :
           llvm::zip(layout.getStarts(link), layout.getEnds(link))) {
        Point from{left, getY(link.from) + start}, to{right, getY(item) + end};
        addWire(link.array,
                "M" + spell(from) + bend(from, to) +
                    (edge > right ? "L" + spell({edge, to.y}) : ""));
        forks[from.y][to.y] = link.array;
        joins[to.y][from.y] = link.array;
      }
    }
  for (auto [x, meetings] : {std::pair(left, &forks), std::pair(right, &joins)})
    for (const auto &[y, arrays] : *meetings)
      if (arrays.size() > 1)
        dots.emplace_back(Point{x, y},
                          ("dot " + getLevel(arrays.begin()->second)).str());
}

void Painter::paintCups(const Item &item, Point origin) {
  const Shape &shape = item.shape;
  const Node &node = *item.node;
  double x = origin.x - shape.glyphWidth / 2, reach = shape.glyphWidth;
  canvas.open(node.tooltip);
  for (size_t index = 0; index < shape.ending.size(); index += 2, reach -= 11) {
    Point from{x, origin.y + shape.ending[index]};
    Point to{x, origin.y + shape.ending[index + 1]};
    double bulge = x + reach * 4 / 3;
    paintWire(canvas, node.tensorCores ? "tensor" : getLevel(node.results[0]),
              "M" + spell(from) + "C" + spell({bulge, from.y}) + " " +
                  spell({bulge, to.y}) + " " + spell(to));
  }
  canvas.close();
}

/// Of an item's glyph, from the left of its column.
double Painter::getCentre(const Item &item) const {
  double room = widths[item.column].glyphs, half = item.shape.glyphWidth / 2;
  switch (item.node ? item.node->glyph : Glyph::Box) {
  case Glyph::Input:
    return room - half;
  case Glyph::Output:
    return half + 4;
  case Glyph::Cup:
    return half;
  default:
    return room / 2;
  }
}

/// From the left of the column, as near to the glyph as is free.
double Painter::getLabelStart(const Item &item) const {
  const Shape &shape = item.shape;
  if (!item.node)
    return 0;
  if (item.node->glyph == Glyph::Cup)
    return shape.width;
  if (item.node->glyph == Glyph::Elementwise)
    return getCentre(item) + (shape.born.empty() ? shape.glyphWidth / 2 : 3);
  bool underCaption = llvm::any_of(
      shape.passing, [&](double height) { return height > shape.glyphBottom; });
  return getCentre(item) + (underCaption ? shape.width : shape.glyphWidth) / 2;
}

/// The wires within a column.
void Painter::addWires(unsigned index) {
  const Item &item = layout.items[index];
  const Shape &shape = item.shape;
  auto [left, right] = spans[item.column];
  if (item.column == row.last)
    right = width;
  Glyph glyph = item.node ? item.node->glyph : Glyph::Box;
  double y = getY(index), half = shape.glyphWidth / 2;
  double centre = left + getCentre(item);
  // Wires run under an outline, and stop at the edge of anything else.
  bool bare = llvm::is_contained(
      {Glyph::Input, Glyph::Output, Glyph::Cup, Glyph::Elementwise}, glyph);
  double under = glyph == Glyph::Softmax ? centre + half - 1 : centre;
  double reach = bare ? half : half - 2;
  bool lettered = item.node && llvm::is_contained({Glyph::Reduce, Glyph::Linear,
                                                   Glyph::Tag, Glyph::Box},
                                                  glyph);
  double stop = bare || lettered ? centre - reach : under;
  double start = bare || lettered ? centre + reach : under;
  double turn = glyph == Glyph::Cup ? stop : centre;

  std::set<double> done;
  for (auto [link, ports] : llvm::zip(item.in, shape.in))
    for (double height : ports)
      if (done.insert(height).second && glyph != Glyph::Cup)
        addWire(layout.links[link].array,
                line({left, y + height},
                     {llvm::is_contained(shape.passing, height) ? turn : stop,
                      y + height}));
  done.clear();
  for (auto [array, ports] : llvm::zip(getResults(item), shape.out))
    for (double height : ports) {
      if (!done.insert(height).second)
        continue;
      Point from{llvm::is_contained(shape.starting, height) ? start : turn,
                 y + height};
      std::string path = "M" + spell(from);
      if (shape.rise > 0 && height >= shape.glyphTop) {
        Point low{start - 8, from.y + shape.rise};
        path =
            line({from.x, low.y}, low) + bend(low, {start + riseWidth, from.y});
      }
      addWire(array, path + "L" + spell({right, from.y}));
    }
}

void Painter::paintItem(unsigned index) {
  const Item &item = layout.items[index];
  double left = spans[item.column].low, y = getY(index);
  Point origin{left + getCentre(item), y};
  for (double height : item.shape.born)
    canvas.addCircle("ring", {origin.x, y + height}, 3);
  if (const Node *node = item.node; node && node->glyph == Glyph::Cup)
    paintCups(item, origin);
  else if (node)
    paintGlyph(canvas, *node, item.shape, origin,
               node->opens ? getLink(node->opens) : "");
  for (const auto &[height, label] : labels[index])
    canvas.addText({left + getLabelStart(item) + 6, y + height - 7}, label,
                   labelSize);
}

/// The wires that the row before ended with.
void Painter::paintRepeated(unsigned index) {
  const Item &item = layout.items[index];
  double y = getY(index);
  std::set<double> done;
  for (auto [array, ports] : llvm::zip(getResults(item), item.shape.out))
    for (double height : ports)
      if (done.insert(height).second)
        addWire(array,
                line({0, y + height}, {spans[item.column].high, y + height}));
  for (const auto &[height, label] : getLabels(item, nullptr))
    canvas.addText({19, y + height - 7}, label, labelSize);
}

/// Where the dashed line under an item goes in the next column: under the item
/// at some place, or (-1) between two operands of one glyph. Nowhere if a wire
/// would cross it.
std::optional<std::pair<int, Range>> Painter::followDash(unsigned column,
                                                         unsigned place) const {
  Range free;
  unsigned above = 0, below = 0;
  for (unsigned item : layout.columns[column])
    for (unsigned each : layout.items[item].out) {
      const Link &link = layout.links[each];
      for (double end : layout.getEnds(link)) {
        double y = getY(link.to) + end;
        if (layout.items[item].place <= place && y > free.low)
          std::tie(free.low, above) = std::pair(y, link.to);
        if (layout.items[item].place > place && y < free.high)
          std::tie(free.high, below) = std::pair(y, link.to);
      }
    }
  double room = free.high - free.low;
  if (std::isinf(room) || room < arrayPitch)
    return std::nullopt;
  return std::pair(above == below ? -1 : int(layout.items[above].place),
                   Range{free.low + 9, free.high - 9});
}

/// Each line stays level for as long as there is room for it.
void Painter::paintDashes() {
  std::set<std::pair<unsigned, unsigned>> done;
  auto getRoom = [&](unsigned column, unsigned place) {
    unsigned upper = layout.columns[column][place];
    unsigned lower = layout.columns[column][place + 1];
    return Range{getY(upper) + layout.items[upper].shape.bottom + 2,
                 getY(lower) + layout.items[lower].shape.top - 2};
  };
  // Where the arrays on both sides have wires.
  auto getReach = [&](unsigned column, unsigned place) {
    Range reach = spans[column];
    for (unsigned item : ArrayRef(layout.columns[column]).slice(place, 2)) {
      if (layout.items[item].is(Glyph::Input))
        reach.low = spans[column].low + widths[column].glyphs;
      if (layout.items[item].is(Glyph::Output) || !isShown(item))
        reach.high = spans[column].low;
    }
    return reach;
  };
  for (unsigned first = row.first; first <= row.last; ++first)
    for (unsigned top = 0; top + 1 < layout.columns[first].size(); ++top) {
      if (!done.emplace(first, top).second)
        continue;
      struct Run {
        Range across, room;
      };
      SmallVector<Run> runs{{getReach(first, top), getRoom(first, top)}};
      double start = runs[0].across.low;
      for (unsigned column = first, place = top; column < row.last; ++column) {
        auto next = followDash(column, place);
        bool ends = next && next->first < 0;
        if (!next || (!ends && !done.emplace(column + 1, next->first).second))
          break;
        Range across = spans[column + 1], &last = runs.back().room;
        Range room = ends ? next->second : getRoom(column + 1, next->first);
        across = {across.low - margins[column + 1],
                  ends ? across.low
                       : std::max(across.low,
                                  getReach(column + 1, next->first).high)};
        if (Range both{std::max(last.low, room.low),
                       std::min(last.high, room.high)};
            both.low <= both.high)
          runs.back() = {{runs.back().across.low, across.high}, both};
        else
          runs.push_back({across, room});
        if (ends)
          break;
        place = next->first;
      }
      // A few dashes on their own would part nothing.
      if (runs.back().across.high - start < 50)
        continue;
      std::string path;
      std::optional<Point> end;
      for (auto [across, room] : runs) {
        double y = (room.low + room.high) / 2;
        path +=
            end ? bend(*end, {across.low, y}) : "M" + spell({across.low, y});
        end = {across.high, y};
        path += "L" + spell(*end);
      }
      canvas.addPath("tuple", path);
    }
}

void Painter::paintRow(unsigned first, unsigned last) {
  row = placeRow(layout, first, last);
  canvas = Canvas();
  placeColumns();
  Range extent{INFINITY, -INFINITY};
  for (auto [item, y] : row.heights) {
    if (!isShown(item))
      continue;
    // Of the column before, only the wires that leave it are drawn.
    const Shape &shape = layout.items[item].shape;
    Range own{shape.top, shape.bottom};
    if (layout.items[item].column < first) {
      own = {INFINITY, -INFINITY};
      for (const Ports &ports : shape.out)
        for (double height : ports)
          own = {std::min(own.low, height - headroom),
                 std::max(own.high, height + footroom)};
    }
    extent = {std::min(extent.low, y + own.low),
              std::max(extent.high, y + own.high)};
  }
  paintFrames(extent);
  paintWoven(extent);
  paintDashes();
  for (const auto &[column, span] : spans) {
    if (column >= std::max(1U, first))
      addGap(column);
    for (unsigned item : layout.columns[column])
      if (isShown(item))
        column < first ? paintRepeated(item) : addWires(item);
  }
  for (const auto &[kind, path] : std::exchange(wires, {}))
    paintWire(canvas, kind.first, path, kind.second);
  for (unsigned column = first; column <= last; ++column)
    for (unsigned item : layout.columns[column])
      if (isShown(item))
        paintItem(item);
  for (const auto &[centre, kind] : std::exchange(dots, {}))
    canvas.addCircle(StringRef(kind).rtrim(), centre, 3.2);
  if (first > 0)
    panel.size.y += rowSpacing;
  panel.canvas.addCanvas(canvas, {0, panel.size.y - extent.low});
  panel.size = {std::max(panel.size.x, width),
                panel.size.y + extent.high - extent.low};
}

Panel Painter::run() {
  Text title = circuit.title;
  for (Span &span : title.spans)
    if (span.style == Style::Roman)
      span.style = Style::Bold;
  if (!circuit.subtitle.empty())
    title += Text("   ") + circuit.subtitle;
  panel.canvas.addText({0, labelSize}, title, labelSize);
  panel.size = {title.getWidth(labelSize), 2 * labelSize};
  measureColumns();
  unsigned first = 0;
  auto needs = llvm::map_to_vector(
      widths, [](Widths each) { return each.glyphs + each.labels; });
  for (unsigned end : breakRows(layout, needs))
    paintRow(std::exchange(first, end), end - 1);
  return std::move(panel);
}

Panel paintCircuit(const Circuit &circuit, Linker getLink) {
  return Painter(circuit, getLink).run();
}

} // namespace ncd::svg
