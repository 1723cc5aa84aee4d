//===- Naming.cpp - One short name for each axis --------------------------===//

#include "Importer.h"

#include "ncd/Dialect/Diagram/Analysis/AxisUses.h"
#include "ncd/Dialect/Diagram/Build/AxisNames.h"
#include "ncd/Dialect/Diagram/Build/Rewriting.h"

#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;

namespace ncd::diagram::importing {
namespace {

/// Sets of axes that will share a name. Two axes of one array, or of one op's
/// loops, never do.
class AxisSets {
public:
  AxisSets(func::FuncOp function, const NameHints &hints);

  void tryMerge(StringAttr first, StringAttr second);
  StringAttr getLeader(StringAttr axis) {
    return sets.getOrInsertLeaderValue(axis);
  }

private:
  void keepApart(ArrayRef<Axis> axes);

  llvm::EquivalenceClasses<StringAttr> sets;
  /// For each leader, the groups of distinct axes that its set takes part in.
  DenseMap<StringAttr, DenseSet<unsigned>> groups;
  unsigned numGroups = 0;
};

} // namespace

AxisSets::AxisSets(func::FuncOp function, const NameHints &hints) {
  for (StringAttr axis : llvm::make_first_range(hints.chosen))
    groups[axis].insert(numGroups);
  ++numGroups;
  for (Value argument : function.getArguments())
    keepApart(axesOf(argument));
  for (Operation &op : function.front()) {
    for (Value result : op.getResults())
      keepApart(axesOf(result));
    if (isa<ContractOp>(op))
      keepApart(unionOfAxes(op.getOperands()));
  }
}

void AxisSets::keepApart(ArrayRef<Axis> axes) {
  for (Axis axis : axes)
    groups[axis.name].insert(numGroups);
  ++numGroups;
}

void AxisSets::tryMerge(StringAttr first, StringAttr second) {
  first = getLeader(first);
  second = getLeader(second);
  if (groups[first].size() < groups[second].size())
    std::swap(first, second);
  DenseSet<unsigned> smaller = groups.lookup(second);
  DenseSet<unsigned> &larger = groups[first];
  if (first == second || llvm::any_of(smaller, [&](unsigned group) {
        return larger.contains(group);
      }))
    return;
  larger.insert_range(smaller);
  sets.unionSets(first, second);
}

/// a, b, ..., z, a1, b1, ..., without the letters that look like digits.
static std::string getShortName(unsigned number) {
  constexpr StringLiteral letters = "abcdefghijkmnpqrstuvwxyz";
  unsigned round = number / letters.size();
  return letters[number % letters.size()] +
         (round ? std::to_string(round) : std::string());
}

/// Erases each `diagram.axis` that gives a size which nothing needs.
static void removeUnusedSizes(func::FuncOp function) {
  DenseMap<StringAttr, unsigned> mentions;
  forEachAxisName(function, [&](StringAttr name) { ++mentions[name]; });
  for (Operation &op : function.front()) {
    if (auto extents = op.getAttrOfType<ArrayAttr>("extents"))
      for (StringAttr name : extents.getAsRange<StringAttr>())
        ++mentions[name];
    if (auto extent = dyn_cast<ExtentOp>(op))
      ++mentions[extent.getAxisAttr()];
  }
  for (AxisOp op : llvm::make_early_inc_range(function.getOps<AxisOp>()))
    if (mentions[op.getAxisAttr()] == 1)
      op.erase();
}

void nameAxes(func::FuncOp function, const NameHints &hints) {
  removeRedundantOps(function);
  AxisSets sets(function, hints);
  for (auto [first, second] : hints.joined)
    sets.tryMerge(first, second);
  for (AxisOp op : function.getOps<AxisOp>())
    if (isa<AffineSymbolExpr>(op.getMap().getResult(0)))
      sets.tryMerge(cast<StringAttr>(op.getExtents()[0]), op.getAxisAttr());
  renameAxes(function, [&](StringAttr axis) { return sets.getLeader(axis); });
  removeRedundantOps(function);
  removeUnusedSizes(function);

  DenseMap<StringAttr, StringAttr> names;
  DenseSet<StringAttr> taken;
  for (auto [axis, name] : hints.chosen)
    if (taken.insert(name).second)
      names[sets.getLeader(axis)] = name;
  unsigned numNames = 0;
  renameAxes(function, [&](StringAttr axis) {
    StringAttr &name = names[axis];
    while (!name) {
      auto next =
          StringAttr::get(function.getContext(), getShortName(numNames++));
      if (taken.insert(next).second)
        name = next;
    }
    return name;
  });
}

} // namespace ncd::diagram::importing
