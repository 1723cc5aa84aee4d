//===- Checkpoints.h - Large scans from a few stored states -----*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_TRANSFORMS_CHECKPOINTS_H
#define NCD_DIALECT_DIAGRAM_TRANSFORMS_CHECKPOINTS_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ncd::diagram {

/// Where a sum reads scans that go both ways and dwarf the function's
/// arguments, as in a recurrence's gradient, stores only the state before each
/// stretch of positions. Whoever reads a scan then works out its stretch again,
/// on chip. Returns whether there was such a sum.
bool checkpointScans(mlir::func::FuncOp function);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_TRANSFORMS_CHECKPOINTS_H
