//===- Diagram.h - The diagram dialect --------------------------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_IR_DIAGRAM_H
#define NCD_DIALECT_DIAGRAM_IR_DIAGRAM_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace ncd::diagram {

/// A named axis. Its size is `ShapedType::kDynamic` if known only at run time.
struct Axis {
  mlir::StringAttr name;
  int64_t size = 0;

  bool isDynamic() const { return mlir::ShapedType::isDynamic(size); }
  bool operator==(const Axis &) const = default;
};

// NOLINTNEXTLINE(readability-identifier-naming): LLVM's hashing looks this up.
inline llvm::hash_code hash_value(const Axis &axis) {
  return llvm::hash_combine(axis.name, axis.size);
}

/// Prints `name: size`.
mlir::Diagnostic &operator<<(mlir::Diagnostic &diagnostic, const Axis &axis);

mlir::LogicalResult verifyIndexedOp(mlir::Operation *op);

class GroupOp;

} // namespace ncd::diagram

#include "ncd/Dialect/Diagram/IR/DialectDecls.inc"
#include "ncd/Dialect/Diagram/IR/EnumDecls.inc"

#define GET_ATTRDEF_CLASSES
#include "ncd/Dialect/Diagram/IR/AttrDecls.inc"
#define GET_TYPEDEF_CLASSES
#include "ncd/Dialect/Diagram/IR/TypeDecls.inc"

#include "ncd/Dialect/Diagram/IR/InterfaceDecls.inc"

#define GET_OP_CLASSES
#include "ncd/Dialect/Diagram/IR/OpDecls.inc"

namespace ncd::diagram {

inline ArrayType arrayTypeOf(mlir::Value value) {
  return llvm::cast<ArrayType>(value.getType());
}

/// Whether arrays may hold this type.
bool isElementType(mlir::Type type);

/// The bytes that one element takes in memory.
int64_t getElementBytes(mlir::Type type);

/// The `arith` op that applies a combiner to two scalars of this type.
mlir::arith::AtomicRMWKind getArithKind(Combiner combiner, mlir::Type type);

/// The result of reducing nothing.
mlir::TypedAttr getIdentity(Combiner combiner, mlir::Type type);

/// Whether a value is an argument that its one user may overwrite.
bool isOverwritable(mlir::Value value);

/// Whether a scatter updates its base where it lies.
bool isInPlace(ScatterOp op);

/// The relabellings of a group or a stream; none for any other op.
llvm::SmallVector<RelabelAttr> getRelabels(mlir::Operation *op);

/// The relabelling of an axis that is in force at `op`, if any.
RelabelAttr findRelabel(mlir::Operation *op, mlir::StringAttr axis);

/// If `op` is a subloop, the relabelling whose pieces it cuts again.
RelabelAttr findOuterRelabel(mlir::Operation *op);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_IR_DIAGRAM_H
