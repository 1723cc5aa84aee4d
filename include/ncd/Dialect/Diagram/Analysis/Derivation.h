//===- Derivation.h - What was derived, and why, in words -------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_ANALYSIS_DERIVATION_H
#define NCD_DIALECT_DIAGRAM_ANALYSIS_DERIVATION_H

#include "mlir/IR/Operation.h"

#include <string>
#include <vector>

namespace ncd::diagram {

/// The attribute of a kernel, or of a reversed function, in which the
/// transforms say what they did: an array of strings, one line each.
constexpr llvm::StringLiteral derivationAttrName = "derivation";

std::vector<std::string> getDerivation(mlir::Operation *op);
void addToDerivation(mlir::Operation *op, llvm::ArrayRef<std::string> lines);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_ANALYSIS_DERIVATION_H
