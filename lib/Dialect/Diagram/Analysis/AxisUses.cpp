//===- AxisUses.cpp - The axes that a function names ----------------------===//

#include "ncd/Dialect/Diagram/Analysis/AxisUses.h"

using namespace mlir;

namespace ncd::diagram {

void forEachAxisName(func::FuncOp function,
                     function_ref<void(StringAttr)> visit) {
  auto visitTypes = [&](TypeRange types) {
    for (Type type : types)
      if (auto array = dyn_cast<ArrayType>(type))
        for (Axis axis : array.getAxes())
          visit(axis.name);
  };
  visitTypes(function.getArgumentTypes());
  function.walk([&](Operation *op) {
    visitTypes(op->getResultTypes());
    if (auto declaration = dyn_cast<AxisOp>(op))
      visit(declaration.getAxisAttr());
  });
}

} // namespace ncd::diagram
