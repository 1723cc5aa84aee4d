//===- Steps.h - Maps of one scalar op each ---------------------*- C++ -*-===//

#ifndef NCD_LIB_REVERSE_STEPS_H
#define NCD_LIB_REVERSE_STEPS_H

#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"

namespace ncd::diagram::reversing {

/// A map that applies one scalar op, or that only transposes and broadcasts.
class Step {
public:
  explicit Step(MapOp map) : map(map) {}

  /// The scalar op; null for a copy.
  mlir::Operation *getOp() {
    return map.getBody()->back().getOperand(0).getDefiningOp();
  }
  template <typename... Ops>
  bool is() {
    return llvm::isa_and_present<Ops...>(getOp());
  }
  /// Whether the result is the one operand, up to rounding.
  bool isCopy() {
    return !getOp() || is<mlir::arith::ExtFOp, mlir::arith::TruncFOp>();
  }
  unsigned getNumOperands() { return getOp() ? getOp()->getNumOperands() : 1; }
  /// An operand is either an array or a constant.
  mlir::Value getArray(unsigned operand);
  mlir::TypedAttr getConstant(unsigned operand);
  std::optional<double> getNumber(unsigned operand);
  /// All of them as arrays, and the same op on others.
  llvm::SmallVector<mlir::Value, 3> getOperands(ArrayBuilder &builder);
  mlir::Value apply(ArrayBuilder &builder, mlir::ValueRange operands);

  MapOp map;
};

/// The step that gives `array`, or the array of which it is a copy, if it is
/// one of `Ops`.
template <typename... Ops>
std::optional<Step> getStep(mlir::Value array) {
  auto map = array ? array.getDefiningOp<MapOp>() : MapOp();
  if (map && !Step(map).getOp())
    return getStep<Ops...>(Step(map).getArray(0));
  return map && Step(map).is<Ops...>() ? std::optional(Step(map))
                                       : std::nullopt;
}

/// The array that a step multiplies or divides by a constant, and the factor
/// that this comes to. The array is null for any other step.
std::pair<mlir::Value, double> getConstantFactor(mlir::Value array);

/// The converse of one view is solved as a whole, where that of two would be
/// written out in between. Null if `outer` is best left as it is.
mlir::Value composeViews(ArrayBuilder &builder, ViewOp outer);

/// Rewrites each map as steps, and composes a window with the views below it.
void splitIntoSteps(mlir::func::FuncOp function);

/// Moves each map that only one other map uses into that map.
void joinSteps(mlir::func::FuncOp function);

/// Whether to stop substituting into an index, which each view may double.
bool isLongIndex(mlir::AffineExpr index);

} // namespace ncd::diagram::reversing

#endif // NCD_LIB_REVERSE_STEPS_H
