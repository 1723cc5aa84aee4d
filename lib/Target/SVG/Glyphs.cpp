//===- Glyphs.cpp - The outline of each glyph -----------------------------===//

#include "Layout.h"

using namespace mlir;

namespace ncd::svg {

void paintWire(Canvas &canvas, StringRef level, StringRef path, bool scalar) {
  std::string kind = level.empty() ? "wire" : "wire " + level.str();
  canvas.addPath(scalar ? kind + " scalar" : kind, path);
  if (level == "shared")
    canvas.addPath("core", path);
  if (level == "tensor")
    canvas.addPath("beads", path);
}

void paintArrowhead(Canvas &canvas, StringRef kind, Point tip,
                    double direction) {
  double back = tip.x - direction * arrowWidth;
  canvas.addPolygon(kind, {tip, {back, tip.y - 3.8}, {back, tip.y + 3.8}});
}

static void paintStar(Canvas &canvas, Point centre) {
  SmallVector<Point> corners;
  for (int corner = 0; corner < 10; ++corner) {
    double radius = corner % 2 ? 2.8 : 7,
           angle = llvm::numbers::pi * corner / 5;
    corners.push_back({centre.x + radius * std::sin(angle),
                       centre.y - radius * std::cos(angle)});
  }
  canvas.addPolygon("dot", corners);
}

/// Out of the glyph's right, under it, and back into its left.
static void paintLoop(Canvas &canvas, Point from, Point to) {
  double high = to.y - 4, low = to.y + 7, reach = 11;
  paintWire(canvas, "registers",
            "M" + spell({to.x, high}) + "C" + spell({to.x + reach, high}) +
                " " + spell({to.x + reach, low}) + " " + spell({to.x, low}) +
                "L" + spell({from.x, low}) + "C" +
                spell({from.x - reach, low}) + " " +
                spell({from.x - reach, high}) + " " + spell({from.x, high}));
  paintArrowhead(canvas, "dot registers",
                 {(from.x + to.x - arrowWidth) / 2, low}, -1);
}

std::string getPastel(StringRef name) {
  constexpr unsigned numPastels = 6;
  unsigned sum = 0;
  for (unsigned char letter : name)
    sum = sum * 31 + letter;
  return "p" + std::to_string(sum % numPastels);
}

static void paintWindow(Canvas &canvas, Point from, Point to, bool widens) {
  double left = widens ? 8 : 0, right = 8 - left;
  canvas.addPolygon("glyph", {{from.x, from.y + left},
                              {to.x, from.y + right},
                              {to.x, to.y - right},
                              {from.x, to.y - left}});
  paintStar(canvas, {(from.x + to.x) / 2, (from.y + to.y) / 2});
}

/// Returns whether the label goes inside.
static bool paintOutline(Canvas &canvas, const Node &node, const Shape &shape,
                         Point from, Point to) {
  double middle = (from.y + to.y) / 2;
  switch (node.glyph) {
  case Glyph::Input:
  case Glyph::Output:
  case Glyph::Cup:
    return true;
  case Glyph::Elementwise:
    canvas.addRect("glyph bare", from, to);
    paintArrowhead(canvas, "dot", {from.x + arrowWidth, middle}, 1);
    paintArrowhead(canvas, "dot", {to.x, middle}, 1);
    return true;
  case Glyph::Reduce:
    canvas.addRect("glyph", from, to, 12);
    return true;
  case Glyph::Softmax:
    canvas.addPolygon("glyph", {{from.x, middle}, {to.x, from.y}, to});
    return false;
  case Glyph::Linear:
    canvas.addPolygon("glyph p2", {{from.x + 7, from.y},
                                   {to.x, from.y},
                                   to,
                                   {from.x, to.y},
                                   {from.x, from.y + 7}});
    return true;
  case Glyph::Window:
  case Glyph::TransposedWindow:
    paintWindow(canvas, from, to, node.glyph == Glyph::Window);
    return false;
  case Glyph::Rename:
    for (double height : shape.ending) {
      double x = (from.x + to.x) / 2, y = from.y - shape.glyphTop + height;
      canvas.addPolygon("glyph",
                        {{x - 4, y}, {x, y - 5}, {x + 4, y}, {x, y + 5}});
    }
    return false;
  case Glyph::Tag:
    canvas.addRect("glyph", from, to);
    return true;
  case Glyph::Box:
    canvas.addRect("glyph " + getPastel(node.opens->name), from, to, 5);
    return true;
  case Glyph::Transfer:
    canvas.addRect("glyph solid", {from.x + 1.5, from.y}, {to.x - 1.5, to.y},
                   2);
    return false;
  }
  llvm_unreachable("unknown glyph");
}

void paintGlyph(Canvas &canvas, const Node &node, const Shape &shape,
                Point origin, StringRef link) {
  Point from{origin.x - shape.glyphWidth / 2, origin.y + shape.glyphTop};
  Point to{origin.x + shape.glyphWidth / 2, origin.y + shape.glyphBottom};
  canvas.open(node.tooltip, link);
  if (node.loops)
    paintLoop(canvas, from, to);
  // A formula's operands are A, B, ... from the top.
  Text label = node.label;
  for (Span &span : label.spans)
    if (span.operand >= 0)
      span.text = char('A' + shape.places[span.operand] % 26);
  if (paintOutline(canvas, node, shape, from, to))
    canvas.addText({origin.x, (from.y + to.y) / 2 + 4.6}, label, labelSize,
                   Anchor::Middle);
  canvas.addText({origin.x, to.y + 13 + (node.loops ? 9 : 0)}, node.caption,
                 captionSize, Anchor::Middle);
  canvas.close();
}

} // namespace ncd::svg
