//===- Charts.cpp - A roofline and a timeline, as SVG ---------------------===//

#include "ncd/Target/SVG/Charts.h"

#include "Canvas.h"

#include "llvm/Support/FormatVariadic.h"

using namespace ncd::svg;

namespace ncd {
namespace {

/// Whole decades, spread over a range of the canvas.
struct LogAxis {
  double from, to;
  int least = INT_MAX, most = INT_MIN;

  void include(double value) {
    least = std::min(least, int(std::floor(std::log10(value))));
    most = std::max(most, int(std::floor(std::log10(value))) + 1);
  }
  double at(double decade) const {
    return from + (to - from) * (decade - least) / (most - least);
  }
  double operator()(double value) const { return at(std::log10(value)); }
};

/// Writes a label unless it would meet something that is there already.
struct Labeller {
  Canvas &canvas;
  /// Corners of boxes.
  std::vector<std::pair<Point, Point>> taken = {};

  void add(Point at, const Text &text) {
    Point from{at.x, at.y - captionSize + 3},
        to{at.x + text.getWidth(captionSize), at.y + 4};
    for (auto [low, high] : taken)
      if (from.x < high.x && low.x < to.x && from.y < high.y && low.y < to.y)
        return;
    taken.emplace_back(from, to);
    canvas.addText(at, text, captionSize);
  }
};

} // namespace

static Text spellNumber(double value) {
  return Text(llvm::formatv("{0}", llvm::format("%g", value)).str());
}

static void paintGrid(Canvas &canvas, const LogAxis &x, const LogAxis &y) {
  constexpr int tera = 12;
  for (int decade = x.least; decade <= x.most; ++decade) {
    canvas.addPath("rule", line({x.at(decade), y.from}, {x.at(decade), y.to}));
    canvas.addText({x.at(decade), y.from + 17},
                   spellNumber(std::pow(10, decade)), captionSize,
                   Anchor::Middle);
  }
  for (int decade = y.least; decade <= y.most; ++decade) {
    canvas.addPath("rule", line({x.from, y.at(decade)}, {x.to, y.at(decade)}));
    canvas.addText({x.from - 7, y.at(decade) + 4},
                   spellNumber(std::pow(10, decade - tera)), captionSize,
                   Anchor::End);
  }
  canvas.addText({8, 16}, Text("TFLOP/s"), captionSize);
  canvas.addText({(x.from + x.to) / 2, y.from + 36},
                 Text("FLOPs for each byte of DRAM"), captionSize,
                 Anchor::Middle);
}

std::string Roofline::draw() const {
  constexpr Point size{760, 380};
  auto shown = llvm::make_filter_range(marks, [](const Mark &mark) {
    return mark.flops > 0 && mark.bytes > 0 && mark.seconds > 0;
  });
  LogAxis x{64, size.x - 170}, y{size.y - 46, 34};
  x.include(1);
  for (const Roof &roof : roofs) {
    x.include(3 * roof.flopsPerSecond / bytesPerSecond);
    y.include(roof.flopsPerSecond);
  }
  for (const Mark &mark : shown) {
    x.include(mark.flops / mark.bytes);
    y.include(mark.flops / mark.seconds);
  }
  double lowest = bytesPerSecond * std::pow(10, x.least);
  y.include(lowest);

  Canvas canvas;
  Labeller labels{canvas};
  paintGrid(canvas, x, y);
  for (const Roof &roof : roofs) {
    Point ridge{x(roof.flopsPerSecond / bytesPerSecond),
                y(roof.flopsPerSecond)};
    canvas.addPath("roof", line({x.from, y(lowest)}, ridge) + "L" +
                               spell({x.to, ridge.y}));
    labels.taken.emplace_back(ridge, Point{x.to, ridge.y + 1});
    labels.add({x.to + 7, ridge.y + 4}, Text(roof.name));
  }
  constexpr double radius = 4.5;
  auto place = [&](const Mark &mark) {
    return Point{x(mark.flops / mark.bytes), y(mark.flops / mark.seconds)};
  };
  for (const Mark &mark : shown) {
    Point at = place(mark);
    canvas.open(mark.name);
    canvas.addCircle(mark.hollow ? "mark hollow" : "mark", at, radius);
    canvas.close();
    labels.taken.emplace_back(Point{at.x - radius, at.y - radius},
                              Point{at.x + radius, at.y + radius});
  }
  // The numbers of the lower axis, and the picture's edge.
  labels.taken.emplace_back(Point{0, y.from + 6}, size);
  labels.taken.emplace_back(Point{size.x, 0}, size);
  for (const Mark &mark : shown)
    labels.add({place(mark).x + 8, place(mark).y + 12}, Text(mark.name));
  return canvas.finish(size, "Roofline");
}

static void paintBar(Canvas &canvas, Timeline::Unit unit, Point from,
                     Point to) {
  // Square, round and thin, for those who cannot tell the colours apart.
  if (unit == Timeline::Unit::Tensor)
    canvas.addRect("bar tensor", from, to);
  else if (unit == Timeline::Unit::Scalar)
    canvas.addRect("bar scalar", from, to, (to.y - from.y) / 2);
  else
    canvas.addRect("bar transfer", {from.x, from.y + 2}, {to.x, to.y - 2});
}

std::string Timeline::draw() const {
  constexpr double left = 150, right = 940, barHeight = 18;
  double end = 1, y = 12;
  for (const Lane &lane : lanes)
    for (const Bar &bar : lane.bars)
      end = std::max(end, bar.end);
  auto at = [&](double clock) { return left + (right - left) * clock / end; };
  Canvas canvas;
  for (const Lane &lane : lanes) {
    // A warpgroup's products may run during its own scalar work.
    bool both = llvm::any_of(
        lane.bars, [](const Bar &bar) { return bar.unit == Unit::Tensor; });
    canvas.addText({left - 10, y + (both ? 23 : 13)}, Text(lane.name),
                   captionSize, Anchor::End);
    for (const Bar &bar : lane.bars) {
      double top = y + (both && bar.unit == Unit::Scalar ? barHeight + 2 : 0);
      canvas.open(llvm::formatv("{0}: clocks {1:F0} to {2:F0}", bar.name,
                                bar.start, bar.end)
                      .str());
      paintBar(canvas, bar.unit, {at(bar.start), top},
               {at(bar.end), top + barHeight});
      if (Text name(bar.name);
          name.getWidth(captionSize) + 4 < at(bar.end) - at(bar.start))
        canvas.addText({at((bar.start + bar.end) / 2), top + 13}, name,
                       captionSize, Anchor::Middle);
      canvas.close();
    }
    y += (both ? 2 : 1) * (barHeight + 2) + 10;
    canvas.addPath("rule", line({left, y - 6}, {right, y - 6}));
  }
  double tick = std::pow(10, std::floor(std::log10(end / 2)));
  tick *= end / tick > 10 ? 2 : 1;
  canvas.addText({left - 10, y + 12}, Text("clocks"), captionSize, Anchor::End);
  for (int step = 0; step * tick <= end; ++step) {
    canvas.addPath("loop",
                   line({at(step * tick), y - 6}, {at(step * tick), y - 1}));
    canvas.addText({at(step * tick), y + 12}, spellNumber(step * tick),
                   captionSize, Anchor::Middle);
  }
  double x = left;
  for (auto [unit, name] : {std::pair(Unit::Transfer, "transfers"),
                            std::pair(Unit::Tensor, "tensor cores"),
                            std::pair(Unit::Scalar, "other arithmetic")}) {
    paintBar(canvas, unit, {x, y + 28}, {x + 30, y + 42});
    canvas.addText({x + 37, y + 39}, Text(name), captionSize);
    x += 130;
  }
  return canvas.finish({right + 30, y + 54}, "Timeline");
}

} // namespace ncd
