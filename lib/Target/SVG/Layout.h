//===- Layout.h - Where a circuit's glyphs and wires go ---------*- C++ -*-===//
//
// A column is a stack of items: glyphs, and arrays on their way past them. In a
// column wires are level, and only there are glyphs and text. Wires bend, fork,
// join and cross only in the gaps between columns. So no wire can meet a label,
// or a glyph that does not act on it.
//
//        column      gap    column
//      ────── q ──────────────────── q ──
//      ───◁── x ───────────────╮
//      - - - - - - - - - - - - │
//      ────── x ───────────────╯
//
//===----------------------------------------------------------------------===//

#ifndef NCD_LIB_TARGET_SVG_LAYOUT_H
#define NCD_LIB_TARGET_SVG_LAYOUT_H

#include "Circuit.h"

namespace ncd::svg {

/// Between the wires of an array, and between those of two arrays.
constexpr double pitch = 22, arrayPitch = 38;
/// Above a wire, for its label, and below it.
constexpr double headroom = 21, footroom = 7;
constexpr double arrowWidth = 7, riseWidth = 46, frameSide = 10;

/// The height of each of an array's wires.
using Ports = llvm::SmallVector<double, 4>;

/// The geometry of an item, in heights from its first wire.
struct Shape {
  /// For each operand and result. Wires at one height join, or fork.
  llvm::SmallVector<Ports, 2> in, out;
  /// Each operand's place from the top, among those that have no name.
  llvm::SmallVector<unsigned, 2> places;
  /// The wires that pass, that end at the glyph, that start at it, and that
  /// start above it, from nothing.
  Ports passing, ending, starting, born;
  /// How far the wires below a cup rise after it, to close the hole.
  double rise = 0;
  /// The glyph's box; its caption and loop hang under it.
  double glyphTop = 0, glyphBottom = 0, glyphWidth = 0;
  /// With the caption, and the room for labels.
  double top = 0, bottom = 0, width = 0;
};

/// `arrivals` has, for each operand, the heights from which its wires come, and
/// `departures`, for each result, those at which they are wanted.
Shape shapeNode(const Circuit &circuit, const Node &node,
                llvm::ArrayRef<Ports> arrivals,
                llvm::ArrayRef<Ports> departures);
/// An array on its way, with its wires in the order in which they come.
Shape shapePassage(const Ports &arrival);

struct Item {
  /// Null for an array on its way.
  const Node *node = nullptr;
  unsigned column = 0;
  /// Its place in the column, from the top.
  unsigned place = 0;
  /// Links, those into it by operand.
  llvm::SmallVector<unsigned, 2> in, out;
  Shape shape;

  bool is(Glyph glyph) const { return node && node->glyph == glyph; }
};

/// An array that crosses a gap.
struct Link {
  unsigned array, from, result, to, operand;
};

struct Row {
  /// Its columns. The one before them is repeated, as wires only.
  unsigned first = 0, last = 0;
  llvm::DenseMap<unsigned, double> heights;
};

struct Layout {
  explicit Layout(const Circuit &circuit);

  const Ports &getStarts(const Link &link) const {
    return items[link.from].shape.out[link.result];
  }
  const Ports &getEnds(const Link &link) const {
    return items[link.to].shape.in[link.operand];
  }

  const Circuit &circuit;
  std::vector<Item> items;
  std::vector<Link> links;
  std::vector<std::vector<unsigned>> columns;
  /// Each frame that holds a glyph, with its first and last column.
  struct PlacedFrame {
    const Frame *frame;
    unsigned first, last;
  };
  std::vector<PlacedFrame> frames;
};

/// Orders each column so that few wires cross, and shapes its items.
void orderColumns(Layout &layout);

/// Gives the items of a row their heights, with as many level wires as it can.
Row placeRow(const Layout &layout, unsigned first, unsigned last);

/// For each column, how far each wire rises or falls in the gap before it.
/// That depends on the rows, so this is an estimate.
std::vector<Ports> estimateSlopes(const Layout &layout);
/// The same for one column of a row, exactly.
Ports getSlopes(const Layout &layout, const Row &row, unsigned column);
/// A gap is as wide as its steepest wire needs.
double getGap(const Ports &slopes);

/// The end of each row, for columns so wide. Rows are about equal, and break
/// where there are few wires and no frame.
std::vector<unsigned> breakRows(const Layout &layout,
                                llvm::ArrayRef<double> widths);

struct Panel {
  Canvas canvas;
  Point size;
};

/// The id of the panel of a sub-diagram or a kernel.
using Linker = llvm::function_ref<std::string(const Circuit *)>;

Panel paintCircuit(const Circuit &circuit, Linker getLink);

/// A wire in the line of a level: "", "shared", "registers" or "tensor".
void paintWire(Canvas &canvas, llvm::StringRef level, llvm::StringRef path,
               bool scalar = false);
/// The glyph of a node, with its first wire at `origin.y` and its centre at
/// `origin.x`.
void paintGlyph(Canvas &canvas, const Node &node, const Shape &shape,
                Point origin, llvm::StringRef link);
/// The class of a fill; the same name always has the same one.
std::string getPastel(llvm::StringRef name);
void paintArrowhead(Canvas &canvas, llvm::StringRef kind, Point tip,
                    double direction);

} // namespace ncd::svg

#endif // NCD_LIB_TARGET_SVG_LAYOUT_H
