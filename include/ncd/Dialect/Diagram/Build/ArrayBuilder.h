//===- ArrayBuilder.h - Writing unscheduled diagrams from C++ ---*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_BUILD_ARRAYBUILDER_H
#define NCD_DIALECT_DIAGRAM_BUILD_ARRAYBUILDER_H

#include "ncd/Dialect/Diagram/Build/IndexSpace.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringSet.h"

namespace ncd::diagram {

using Axes = llvm::SmallVector<Axis>;

inline llvm::ArrayRef<Axis> axesOf(mlir::Value array) {
  return arrayTypeOf(array).getAxes();
}

inline bool hasAxis(mlir::Value array, Axis axis) {
  return llvm::is_contained(axesOf(array), axis);
}

inline mlir::Type elementTypeOf(mlir::Value array) {
  return arrayTypeOf(array).getElementType();
}

/// Whether a function takes or gives arrays.
bool isDiagram(mlir::func::FuncOp function);

/// Every axis of the arrays, starting with those of the one that has most.
Axes unionOfAxes(mlir::ValueRange arrays);
/// The members of `axes` that are, or are not, among `others`.
Axes axesAmong(llvm::ArrayRef<Axis> axes, llvm::ArrayRef<Axis> others);
Axes axesWithout(llvm::ArrayRef<Axis> axes, llvm::ArrayRef<Axis> others);

/// The one value that a constant array has everywhere, if it is such an array.
mlir::TypedAttr getSplatValue(mlir::Value array);

/// Converts a scalar to another float type, or a signed integer to another
/// integer type.
mlir::Value convertScalar(mlir::OpBuilder &builder, mlir::Location loc,
                          mlir::Value scalar, mlir::Type type);

/// Evaluates an index expression with `arith` ops. `getLeaf` gives the value of
/// each dimension and symbol.
mlir::Value
expandIndex(mlir::OpBuilder &builder, mlir::Location loc, mlir::AffineExpr expr,
            llvm::function_ref<mlir::Value(mlir::AffineExpr)> getLeaf);

/// Builds the math of one function. Index expressions are those of `space`, so
/// they name axes and arrays instead of an op's positions:
///
///   Axis y = b.newAxis("y", 8), r = b.newAxis("r", 3);
///   Value windows = b.view(x, {b.space.at(y) * 2 + b.space.at(r)}, {y, r});
///   Value pooled = b.reduce(Combiner::Max, windows, {y});
class ArrayBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Body = llvm::function_ref<mlir::Value(mlir::ImplicitLocOpBuilder &,
                                              mlir::ValueRange)>;

  /// New axes get names that `function` does not use yet.
  explicit ArrayBuilder(mlir::func::FuncOp function);

  /// An axis named after `hint`. If `size` is dynamic, nothing gives it yet.
  Axis newAxis(llvm::StringRef hint, int64_t size);
  Axis newAxis(llvm::StringRef hint, mlir::AffineExpr size);
  /// Keeps new axes from taking the names that another function uses.
  void reserveNames(mlir::func::FuncOp function);
  /// Gives a dynamic axis its size with a `diagram.axis`.
  void declareSize(Axis axis, mlir::AffineExpr size);
  /// Has the program check, when it runs, that two sizes are equal. Fails if
  /// they never are.
  mlir::LogicalResult requireEqual(mlir::AffineExpr lhs, mlir::AffineExpr rhs);

  mlir::Value splat(mlir::TypedAttr value, llvm::ArrayRef<Axis> axes);
  mlir::Value zeros(mlir::Type element, llvm::ArrayRef<Axis> axes);
  mlir::Value positions(Axis axis, mlir::Type element);

  /// A map. Constant inputs move into the body, unused ones are left out, and
  /// no op is made if the result is an input or a constant.
  mlir::Value map(llvm::ArrayRef<Axis> axes, mlir::ValueRange inputs,
                  Body body);
  mlir::Value map(mlir::ValueRange inputs, Body body) {
    return map(unionOfAxes(inputs), inputs, body);
  }
  /// A map of one scalar op.
  template <typename Op, typename... Attributes>
  mlir::Value apply(mlir::ValueRange inputs, Attributes... attributes) {
    return map(inputs, [&](ImplicitLocOpBuilder &b, mlir::ValueRange x) {
      if constexpr (Op::template hasTrait<mlir::OpTrait::OneOperand>())
        return Op::create(b, attributes..., x[0]);
      else if constexpr (std::is_same_v<Op, mlir::arith::SelectOp>)
        return Op::create(b, x[0], x[1], x[2]);
      else
        return Op::create(b, attributes..., x[0], x[1]);
    });
  }
  /// Transposes and broadcasts.
  mlir::Value arrange(mlir::Value array, llvm::ArrayRef<Axis> axes);
  mlir::Value convert(mlir::Value array, mlir::Type element);
  mlir::Value combine(Combiner combiner, mlir::Value lhs, mlir::Value rhs);

  /// Reduces over the axes that are not `kept`, and broadcasts over those that
  /// the input lacks.
  mlir::Value reduce(Combiner combiner, mlir::Value array,
                     llvm::ArrayRef<Axis> kept);
  mlir::Value contract(mlir::Value lhs, mlir::Value rhs,
                       llvm::ArrayRef<Axis> kept, mlir::Type element);

  /// What a `diagram.scan` may have beside its input.
  struct Scan {
    Combiner combiner = Combiner::Add;
    mlir::Value decay, start;
    bool backward = false, exclusive = false;

    static Scan of(ScanOp op) {
      return {op.getPlainCombiner(), op.getDecay(), op.getStart(),
              op.getBackward(), op.getExclusive()};
    }
  };
  /// The result has the axes of the decay and the start too.
  mlir::Value scan(mlir::Value array, Axis axis, const Scan &how);

  /// A view, or a gather if the expressions use arrays, which takes no `fill`.
  mlir::Value view(mlir::Value source, llvm::ArrayRef<mlir::AffineExpr> indices,
                   llvm::ArrayRef<Axis> axes, mlir::TypedAttr fill = {});
  /// The same elements, with `axes` in the places of the source's own.
  mlir::Value rename(mlir::Value source, llvm::ArrayRef<Axis> axes);
  mlir::Value scatter(mlir::Value updates, mlir::Value base,
                      llvm::ArrayRef<mlir::AffineExpr> indices, bool add);

  /// The values of an expression, over the axes that it depends on.
  mlir::Value evaluate(mlir::AffineExpr expr, mlir::Type element);

  IndexSpace space;

private:
  /// For each name in use, how many new axes were named after it.
  llvm::StringMap<unsigned> names;
};

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_BUILD_ARRAYBUILDER_H
