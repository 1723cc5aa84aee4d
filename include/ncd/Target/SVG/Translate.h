//===- Translate.h - A diagram as a picture ---------------------*- C++ -*-===//
//
// Draws forms 1 and 2 as neural circuit diagrams; docs/drawing.md explains the
// notation.
//
//===----------------------------------------------------------------------===//

#ifndef NCD_TARGET_SVG_TRANSLATE_H
#define NCD_TARGET_SVG_TRANSLATE_H

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace ncd {

struct SVGOptions {
  /// Starts every id, so that several pictures can share a page.
  std::string idPrefix = "ncd";
  /// Whether kernels show their parameters' values, or only the symbols.
  bool boundSizes = true;
  /// Whether ops inlined from a call get a frame in place, and not a box.
  bool frameCalls = false;
  /// For a backward pass, the argument whose gradient each result is.
  llvm::SmallVector<unsigned> gradients = {};
};

/// A self-contained SVG with a panel for each public function, and for each
/// sub-diagram and kernel that they use. Errors are diagnostics.
mlir::FailureOr<std::string> translateToSVG(mlir::ModuleOp module,
                                            const SVGOptions &options = {});

/// Any bytes as the text of an XML or HTML element or attribute.
std::string escapeMarkup(llvm::StringRef text);

} // namespace ncd

#endif // NCD_TARGET_SVG_TRANSLATE_H
