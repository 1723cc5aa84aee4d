//===- Canvas.h - Text and shapes in an SVG ---------------------*- C++ -*-===//

#ifndef NCD_LIB_TARGET_SVG_CANVAS_H
#define NCD_LIB_TARGET_SVG_CANVAS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>
#include <vector>

namespace ncd::svg {

enum class Style : uint8_t {
  Roman,
  Italic,
  Bold,
  Subscript,
  Superscript,
  Faint
};

struct Span {
  std::string text;
  Style style = Style::Roman;
  /// If set, the span is that operand's letter, which the layout chooses.
  int operand = -1;
};

/// One line of styled text.
struct Text {
  Text() = default;
  Text(llvm::StringRef text, Style style = Style::Roman)
      : spans{{text.str(), style}} {}

  Text &operator+=(const Text &other);
  friend Text operator+(Text lhs, const Text &rhs) { return lhs += rhs; }
  friend Text operator+(Text lhs, const char *rhs) { return lhs += Text(rhs); }

  bool empty() const { return spans.empty(); }
  std::string str() const;
  /// In Times, or in a font with its metrics.
  double getWidth(double size) const;

  std::vector<Span> spans;
};

Text joinTexts(llvm::ArrayRef<Text> parts, const char *separator);

struct Point {
  double x = 0, y = 0;
};

enum class Anchor : uint8_t { Start, Middle, End };

constexpr double labelSize = 15, captionSize = 12.5;

/// Collects elements. A `kind` is a class of the style sheet.
class Canvas {
public:
  void addPath(llvm::StringRef kind, llvm::StringRef data);
  void addPolygon(llvm::StringRef kind, llvm::ArrayRef<Point> corners);
  void addRect(llvm::StringRef kind, Point from, Point to, double radius = 0);
  void addCircle(llvm::StringRef kind, Point centre, double radius);
  /// `at` is on the baseline.
  void addText(Point at, const Text &text, double size,
               Anchor anchor = Anchor::Start);
  /// Up to `close`, elements share a tooltip, and a link unless it is empty.
  void open(llvm::StringRef tooltip, llvm::StringRef link = "");
  void close();
  void addCanvas(const Canvas &other, Point offset, llvm::StringRef id = "");

  /// The whole picture, on white.
  std::string finish(Point size, llvm::StringRef title) const;

private:
  std::string body;
  bool linked = false;
};

/// Path data.
std::string line(Point from, Point to);
/// Goes on with a path that has come to `from`; it leaves and arrives level.
std::string bend(Point from, Point to);
std::string spell(Point point);

} // namespace ncd::svg

#endif // NCD_LIB_TARGET_SVG_CANVAS_H
