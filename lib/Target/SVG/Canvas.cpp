//===- Canvas.cpp - Text and shapes in an SVG -----------------------------===//

#include "Canvas.h"

#include "ncd/Target/SVG/Translate.h"

#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/JSON.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace ncd {

/// Ill-formed bytes become U+FFFD.
static std::u32string decode(StringRef text) {
  std::vector<llvm::UTF32> points(text.size());
  const llvm::UTF8 *from = text.bytes_begin();
  llvm::UTF32 *to = points.data();
  llvm::ConvertUTF8toUTF32(&from, text.bytes_end(), &to, to + points.size(),
                           llvm::lenientConversion);
  return {points.data(), to};
}

std::string escapeMarkup(StringRef text) {
  constexpr char32_t controlPictures = 0x2400;
  std::string result;
  for (char32_t point : decode(text)) {
    // XML has no way to write these.
    if (point < ' ' && point != '\n')
      point += controlPictures;
    if (point == 0xFFFE || point == 0xFFFF)
      point = U'\uFFFD';
    char bytes[UNI_MAX_UTF8_BYTES_PER_CODE_POINT], *end = bytes;
    llvm::ConvertCodePointToUTF8(point, end);
    if (point < 0x80 && StringRef("<>&\"'").contains(char(point)))
      result += "&#" + std::to_string(point) + ";";
    else
      result.append(bytes, end);
  }
  return result;
}

namespace svg {

namespace {
/// How a style is set; the scale and the drop are shares of the line's size.
struct Face {
  StringRef kind;
  double scale = 1, drop = 0, widening = 1;
};
} // namespace

static Face getFace(Style style) {
  switch (style) {
  case Style::Roman:
    return {""};
  case Style::Italic:
    return {"i"};
  case Style::Bold:
    return {.kind = "b", .widening = 1.12};
  case Style::Subscript:
    return {"i", 0.72, 0.18};
  case Style::Superscript:
    return {"", 0.66, -0.3};
  case Style::Faint:
    return {"faint", 0.8};
  }
  llvm_unreachable("unknown style");
}

/// Levels differ in their line as well as in their colour.
constexpr const char *styleSheet = R"(
.ncd text{font-family:"Times New Roman",Times,"Liberation Serif",Tinos,serif;fill:#111;white-space:pre}
.ncd .i{font-style:italic}.ncd .b{font-weight:bold}.ncd .faint{fill:#666}
.ncd .wire{fill:none;stroke:#111;stroke-width:1.1}
.ncd .wire.shared{stroke:#d96a00;stroke-width:3.8}
.ncd .core{fill:none;stroke:#fff;stroke-width:1.4}
.ncd .wire.registers{stroke:#1b8a3f;stroke-width:2.3}
.ncd .wire.tensor{stroke:#1c5fd0;stroke-width:1.2}
.ncd .beads{fill:none;stroke:#1c5fd0;stroke-width:4.4;stroke-linecap:round;stroke-dasharray:0 6}
.ncd .wire.scalar{stroke-dasharray:2 2}
.ncd .dot{fill:#111}.ncd .dot.shared{fill:#d96a00}.ncd .dot.registers{fill:#1b8a3f}
.ncd .tuple{fill:none;stroke:#999;stroke-width:.9;stroke-dasharray:5 4}
.ncd .glyph,.ncd .ring{fill:#fff;stroke:#111;stroke-width:1.1;stroke-linejoin:round}
.ncd .glyph.solid{fill:#111;stroke:none}.ncd .glyph.bare{fill:none;stroke:none}
.ncd .frame{stroke:#9aa3ad;stroke-width:.9}.ncd .frame.stream{fill:#f4f6f9}
.ncd .loop{fill:none;stroke:#444;stroke-width:1.1}.ncd .rule{fill:none;stroke:#ddd}
.ncd .p0{fill:#fdeec7}.ncd .p1{fill:#dcecfb}.ncd .p2{fill:#e0f2dc}
.ncd .p3{fill:#f9dfe3}.ncd .p4{fill:#e9e1f7}.ncd .p5{fill:#d9f2ef}
.ncd .frame:not(.stream){fill-opacity:.45}
.ncd .roof{fill:none;stroke:#111;stroke-width:1.6}
.ncd .mark{fill:#1c5fd0;stroke:#1c5fd0;stroke-width:1.4}.ncd .mark.hollow{fill:#fff}
.ncd .bar.tensor{fill:#dcecfb;stroke:#1c5fd0}.ncd .bar.scalar{fill:#e0f2dc;stroke:#1b8a3f}
.ncd .bar.transfer{fill:#fdeec7;stroke:#d96a00;stroke-dasharray:3 2}
.ncd a:hover .glyph{stroke-width:2.2}.ncd :target>text{fill:#1c5fd0}
)";

static std::string spell(double value) {
  long long tenths = std::llround(std::abs(value) * 10);
  std::string text =
      (value < 0 && tenths ? "-" : "") + std::to_string(tenths / 10);
  return tenths % 10 ? text + "." + std::to_string(tenths % 10) : text;
}

std::string spell(Point point) { return spell(point.x) + " " + spell(point.y); }

std::string line(Point from, Point to) {
  return "M" + spell(from) + "L" + spell(to);
}

std::string bend(Point from, Point to) {
  double middle = (from.x + to.x) / 2;
  if (from.y == to.y)
    return "L" + spell(to);
  return "C" + spell({middle, from.y}) + " " + spell({middle, to.y}) + " " +
         spell(to);
}

Text &Text::operator+=(const Text &other) {
  spans.insert(spans.end(), other.spans.begin(), other.spans.end());
  return *this;
}

Text joinTexts(ArrayRef<Text> parts, const char *separator) {
  Text result;
  for (const Text &part : parts)
    result += result.empty() ? part : Text(separator) + part;
  return result;
}

std::string Text::str() const {
  std::string result;
  for (const Span &span : spans)
    result += (span.style == Style::Subscript ? "_" : "") + span.text;
  return result;
}

/// In ems, and rather too much than too little.
static double getAdvance(char32_t point) {
  if (point >= 0x80 || point < ' ')
    return point == U'·'                                      ? 0.34
           : point == U'∂' || (point < 0x2190 && point > ' ') ? 0.7
                                                              : 1.1;
  auto isIn = [&](StringRef set) { return set.contains(char(point)); };
  if (isIn(" .,:;'|ijlt/"))
    return 0.29;
  if (isIn("()[]-!frI"))
    return 0.37;
  if (isIn("mw&<>+="))
    return point == 'm' || point == '&' ? 0.79 : 0.7;
  if (isIn("MW@%"))
    return 0.95;
  return point >= 'A' && point <= 'Z' ? 0.73 : 0.5;
}

double Text::getWidth(double size) const {
  double width = 0;
  for (const Span &span : spans) {
    Face face = getFace(span.style);
    for (char32_t point : decode(span.text))
      width += getAdvance(point) * face.scale * face.widening;
  }
  return std::ceil(width * size);
}

void Canvas::addPath(StringRef kind, StringRef data) {
  body += "<path class=\"" + kind.str() + "\" d=\"" + data.str() + "\"/>\n";
}

void Canvas::addPolygon(StringRef kind, ArrayRef<Point> corners) {
  std::string data;
  for (Point corner : corners)
    data += (data.empty() ? "M" : "L") + spell(corner);
  addPath(kind, data + "Z");
}

void Canvas::addRect(StringRef kind, Point from, Point to, double radius) {
  body += "<rect class=\"" + kind.str() + "\" x=\"" + spell(from.x) +
          "\" y=\"" + spell(from.y) + "\" width=\"" + spell(to.x - from.x) +
          "\" height=\"" + spell(to.y - from.y) + "\" rx=\"" + spell(radius) +
          "\"/>\n";
}

void Canvas::addCircle(StringRef kind, Point centre, double radius) {
  body += "<circle class=\"" + kind.str() + "\" cx=\"" + spell(centre.x) +
          "\" cy=\"" + spell(centre.y) + "\" r=\"" + spell(radius) + "\"/>\n";
}

void Canvas::addText(Point at, const Text &text, double size, Anchor anchor) {
  if (text.empty())
    return;
  body += "<text x=\"" + spell(at.x) + "\" y=\"" + spell(at.y) +
          "\" font-size=\"" + spell(size) + "\" xml:space=\"preserve\"";
  body += anchor == Anchor::Middle ? " text-anchor=\"middle\">"
          : anchor == Anchor::End  ? " text-anchor=\"end\">"
                                   : ">";
  double drop = 0;
  for (const Span &span : text.spans) {
    Face face = getFace(span.style);
    std::string attributes;
    if (!face.kind.empty())
      attributes += " class=\"" + face.kind.str() + "\"";
    if (face.scale != 1)
      attributes += " font-size=\"" + spell(size * face.scale) + "\"";
    double wanted = size * face.drop;
    if (wanted != drop)
      attributes += " dy=\"" + spell(wanted - drop) + "\"";
    drop = wanted;
    std::string escaped = escapeMarkup(span.text);
    llvm::replace(escaped, '\n', ' ');
    body += attributes.empty()
                ? escaped
                : "<tspan" + attributes + ">" + escaped + "</tspan>";
  }
  body += "</text>\n";
}

void Canvas::open(StringRef tooltip, StringRef link) {
  linked = !link.empty();
  body += linked ? "<a href=\"#" + escapeMarkup(link) + "\">" : "<g>";
  body += "<title>" + escapeMarkup(tooltip) + "</title>\n";
}

void Canvas::close() { body += linked ? "</a>\n" : "</g>\n"; }

void Canvas::addCanvas(const Canvas &other, Point offset, StringRef id) {
  body += "<g" + (id.empty() ? "" : " id=\"" + escapeMarkup(id) + "\"") +
          " transform=\"translate(" + spell(offset) + ")\">\n" + other.body +
          "</g>\n";
}

std::string Canvas::finish(Point size, StringRef title) const {
  std::string extent =
      "width=\"" + spell(size.x) + "\" height=\"" + spell(size.y) + "\"";
  return "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"ncd\" " + extent +
         " viewBox=\"0 0 " + spell(size) + "\">\n<title>" +
         escapeMarkup(title) + "</title>\n<style>" + styleSheet +
         "</style>\n<rect " + extent + " fill=\"#fff\"/>\n" + body + "</svg>\n";
}

} // namespace svg
} // namespace ncd
