//===- AxisClasses.cpp - Axes that are passed from op to op ---------------===//

#include "AxisClasses.h"
#include "Positional.h"

using namespace mlir;

namespace ncd::diagram {

AxisClasses::AxisClasses(func::FuncOp function, const AxisSizes &sizes) {
  unsigned count = 0;
  auto number = [&](Value value) {
    if (auto type = dyn_cast<ArrayType>(value.getType())) {
      firstNumbers[value] = count;
      classes.grow(count += type.getRank());
    }
  };
  llvm::for_each(function.getArguments(), number);
  DenseSet<Value> positional = findPositional(function);
  for (Operation &op : function.getOps()) {
    llvm::for_each(op.getResults(), number);
    if (!isa<MapOp, ReduceOp, ContractOp, ScanOp, ViewOp, GatherOp>(op))
      continue;
    auto indexed = dyn_cast<IndexedOp>(op);
    SmallVector<Value> arrays(op.getOperands().drop_front(indexed ? 1 : 0));
    arrays.push_back(op.getResult(0));
    llvm::SmallDenseMap<StringAttr, unsigned> named;
    for (Value array : arrays)
      for (auto [position, axis] :
           llvm::enumerate(arrayTypeOf(array).getAxes())) {
        unsigned self = firstNumbers[array] + position;
        classes.join(self, named.try_emplace(axis.name, self).first->second);
      }
    // One range may number several axes, which have nothing else in common.
    if (!indexed || positional.contains(op.getResult(0)))
      continue;
    for (auto [position, index] :
         llvm::enumerate(indexed.getMap().getResults()))
      if (auto dim = dyn_cast<AffineDimExpr>(index)) {
        Axis axis = indexed.getPartType().getAxes()[dim.getPosition()];
        if (sizes.getSize(axis) ==
            sizes.getSize(indexed.getWholeType().getAxes()[position]))
          classes.join(named[axis.name],
                       firstNumbers[op.getOperand(0)] + position);
      }
  }
  classes.compress();
}

unsigned AxisClasses::getClass(Value value, unsigned position) const {
  return classes[firstNumbers.at(value) + position];
}

} // namespace ncd::diagram
