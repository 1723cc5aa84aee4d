//===- NominalSizes.h - The sizes that dynamic axes are given ---*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_ANALYSIS_NOMINALSIZES_H
#define NCD_DIALECT_DIAGRAM_ANALYSIS_NOMINALSIZES_H

#include "ncd/Dialect/Diagram/IR/Diagram.h"

namespace ncd::diagram {

/// The size that planning takes a dynamic axis to have. Fusion uses it whatever
/// `ncd.sizes` says: a bundle runs at any size, so a short axis must not make a
/// quadratic workspace look cheap.
constexpr int64_t typicalSize = 2048;

inline int64_t getTypicalSize(Axis axis) {
  return axis.isDynamic() ? typicalSize : axis.size;
}
double countTypicalElements(llvm::ArrayRef<Axis> axes);
double countTypicalBytes(mlir::TypeRange arrays);

/// The sizes at which a function's dynamic axes are costed.
class NominalSizes {
public:
  /// The module attribute that gives them: `ncd.sizes = {x = 4096}`.
  static constexpr llvm::StringLiteral attrName = "ncd.sizes";

  /// An argument's dynamic axis that the attribute leaves out gets `otherwise`.
  static mlir::FailureOr<NominalSizes> compute(mlir::func::FuncOp function,
                                               int64_t otherwise = typicalSize);

  int64_t get(mlir::StringAttr axis) const { return sizes.lookup(axis); }
  int64_t get(Axis axis) const {
    return axis.isDynamic() ? get(axis.name) : axis.size;
  }
  double getBytes(ArrayType type) const;
  void set(mlir::StringAttr axis, int64_t size) { sizes[axis] = size; }

private:
  llvm::DenseMap<mlir::StringAttr, int64_t> sizes;
};

/// The value of an index expression, wrapping around on overflow.
int64_t evaluate(mlir::AffineExpr expr, llvm::ArrayRef<int64_t> dims,
                 llvm::ArrayRef<int64_t> symbols);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_ANALYSIS_NOMINALSIZES_H
