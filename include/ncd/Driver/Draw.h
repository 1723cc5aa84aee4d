//===- Draw.h - A program as a picture, or as a page ------------*- C++ -*-===//
//
// What `ncd draw` and `ncd explain --html` write. Errors are diagnostics.
//
//   OwningOpRef<ModuleOp> program = readProgram(sources, context, Calls::Keep);
//   FailureOr<std::string> svg = drawProgram(*program);
//
//===----------------------------------------------------------------------===//

#ifndef NCD_DRIVER_DRAW_H
#define NCD_DRIVER_DRAW_H

#include "ncd/Driver/Compiler.h"

namespace ncd {

struct DrawOptions {
  /// The kernels that the program compiles to, and not its math.
  bool schedule = false;
  /// Sub-diagrams in place, and not as boxes.
  bool open = false;
  /// The gradients of all its float arguments, and not its results.
  bool backward = false;
};

/// A self-contained SVG. Only a schedule depends on `compileOptions`.
mlir::FailureOr<std::string>
drawProgram(mlir::ModuleOp program, const DrawOptions &options = {},
            const CompileOptions &compileOptions = {});

/// A self-contained page that steps from the math to the predicted time.
mlir::FailureOr<std::string> explainAsHTML(mlir::ModuleOp program,
                                           const CompileOptions &options = {});

} // namespace ncd

#endif // NCD_DRIVER_DRAW_H
