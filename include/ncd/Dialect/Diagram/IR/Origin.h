//===- Origin.h - What a location says about an op or an array --*- C++ -*-===//
//
// Inlining and reverse mode leave one flat function. Its structure lives on in
// the locations, for messages and pictures; no transform depends on it.
//
//   callsite("softmax"(op) at call)      inlined from a sub-diagram
//   fused<"reverse">[op]                 made for the derivative of an op
//   "q"(argument)                        an array's name
//
//===----------------------------------------------------------------------===//

#ifndef NCD_DIALECT_DIAGRAM_IR_ORIGIN_H
#define NCD_DIALECT_DIAGRAM_IR_ORIGIN_H

#include "mlir/IR/Value.h"

namespace ncd::diagram {

struct Origin {
  struct Call {
    mlir::StringAttr callee;
    mlir::LocationAttr site;

    bool operator==(const Call &) const = default;
  };

  Origin() = default;
  explicit Origin(mlir::Location loc);
  bool operator==(const Origin &) const = default;

  /// The calls that the op was inlined from, outermost first.
  llvm::SmallVector<Call, 0> calls;
  /// Whether it belongs to a backward pass.
  bool reversed = false;
};

mlir::Location getInlinedLoc(mlir::Location op, Origin::Call call);
mlir::Location getReversedLoc(mlir::Location op);
/// A place in the innermost sub-diagram that holds both ops.
mlir::Location getCommonLoc(mlir::Location first, mlir::Location second);

/// The name of an argument or an accumulator; empty if it has none.
llvm::StringRef getGivenName(mlir::Value array);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_IR_ORIGIN_H
