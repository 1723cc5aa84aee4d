//===- Positional.cpp - Arrays that need no data --------------------------===//

#include "Positional.h"

#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"

using namespace mlir;

namespace ncd::diagram {

DenseSet<Value> findPositional(func::FuncOp function) {
  DenseSet<Value> positional;
  for (Operation &op : function.front())
    if (isa<IndexOp, ExtentOp, MapOp, ViewOp>(op)
            ? llvm::all_of(
                  op.getOperands(),
                  [&](Value each) { return positional.contains(each); })
            : op.getNumResults() == 1 && getSplatValue(op.getResult(0)))
      positional.insert(op.getResult(0));
  return positional;
}

} // namespace ncd::diagram
