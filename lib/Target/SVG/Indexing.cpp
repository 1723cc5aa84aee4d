//===- Indexing.cpp - The glyph of a view, a gather or a scatter ----------===//

#include "Formula.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd::svg {
namespace {

/// What an op's map does, leaving out the axes that it keeps as they are.
struct Indexing {
  explicit Indexing(IndexedOp op);

  /// Axes of the whole, and of the part.
  SmallVector<StringAttr> changed, made;
  Text mapping;
  unsigned renames = 0;
  /// Whether an index has several axes, and whether one takes a remainder.
  bool sums = false, divides = false;
};

} // namespace

Indexing::Indexing(IndexedOp op) {
  ArrayRef<Axis> part = op.getPartType().getAxes();
  made = llvm::map_to_vector(part, [](Axis axis) { return axis.name; });
  std::vector<Text> indices;
  for (auto [axis, expr] :
       llvm::zip(op.getWholeType().getAxes(), op.getMap().getResults())) {
    auto dim = dyn_cast<AffineDimExpr>(expr);
    if (dim && part[dim.getPosition()] == axis) {
      llvm::erase(made, axis.name);
      continue;
    }
    changed.push_back(axis.name);
    indices.push_back(Text(axis.name, Style::Italic) + " = " +
                      spellIndex(expr, op));
    renames += dim && part[dim.getPosition()].size == axis.size;
    sums |= llvm::count_if(llvm::seq(part.size()), [&](size_t position) {
              return expr.isFunctionOfDim(position);
            }) > 1;
    expr.walk(
        [&](AffineExpr e) { divides |= e.getKind() == AffineExprKind::Mod; });
  }
  mapping = joinTexts(indices, ", ");
}

static bool haveSameSize(ArrayType first, ArrayType second) {
  return ShapedType::isStaticShape(first.getShape()) &&
         ShapedType::isStaticShape(second.getShape()) &&
         ShapedType::getNumElements(first.getShape()) ==
             ShapedType::getNumElements(second.getShape());
}

void describeIndexing(IndexedOp op, StringRef table, Node &node) {
  constexpr double widestIndex = 8;
  auto [changed, made, mapping, renames, sums, divides] = Indexing(op);
  node.tooltip = (op->getName().stripDialect() + " " + mapping.str()).str();
  node.glyph = Glyph::Tag;
  if (auto scatter = dyn_cast<ScatterOp>(*op)) {
    for (Operand &operand : node.operands)
      operand.acted = llvm::to_vector(llvm::concat<StringAttr>(made, changed));
    if (sums && scatter.getAdd() && node.operands.size() == 1)
      node.glyph = Glyph::TransposedWindow;
    node.label = Text(scatter.getAdd() ? "scatter +" : "scatter");
    return;
  }
  if (table.empty())
    node.operands[0].acted = changed;
  bool splits =
      changed.size() == 1 && haveSameSize(op.getWholeType(), op.getPartType());
  if (isa<GatherOp>(op))
    node.label =
        table.empty() ? Text("gather") : Text(table, Style::Bold) + "[ ]";
  else if (renames && renames == changed.size() && renames == made.size())
    node.glyph = Glyph::Rename;
  else if (sums && !divides && !splits)
    node.glyph = Glyph::Window;
  else if (sums || divides)
    node.label = Text(divides ? "merge" : "split");
  else if (mapping.empty())
    node.label = Text("copy");
  else
    node.label = mapping.getWidth(1) > widestIndex ? Text("view") : mapping;
}

} // namespace ncd::svg
