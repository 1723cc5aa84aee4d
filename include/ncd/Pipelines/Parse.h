//===- Parse.h - Reading a program that may be anything ---------*- C++ -*-===//

#ifndef NCD_PIPELINES_PARSE_H
#define NCD_PIPELINES_PARSE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace llvm {
class SourceMgr;
} // namespace llvm

namespace ncd {

/// Limits on a program, each well above real use.
constexpr uint64_t kMaxProgramBytes = uint64_t(1) << 33;
/// Of brackets in the text, and of operators in an affine expression.
constexpr unsigned kMaxProgramNesting = 256;
/// Of an attribute, a type or a location, once its aliases are written out.
constexpr unsigned kMaxAliasNesting = 2048;
constexpr uint64_t kMaxAliasBrackets = uint64_t(1) << 22;
constexpr uint64_t kMaxProgramOps = 1000000;

/// Checks those limits on the main file of `sources` that need no parser.
mlir::LogicalResult checkProgramText(llvm::SourceMgr &sources,
                                     mlir::MLIRContext *context);

/// Parses and verifies the main file of `sources`, as text or bytecode. Past a
/// limit it gives a diagnostic and null, where upstream's parser would overflow
/// the stack.
mlir::OwningOpRef<mlir::ModuleOp> parseProgram(llvm::SourceMgr &sources,
                                               mlir::MLIRContext *context);

/// The parser forgets the names of values, but reports and pictures read better
/// with them. Puts those of functions' arguments into their locations.
void nameArguments(mlir::ModuleOp module, llvm::SourceMgr &sources);

} // namespace ncd

#endif // NCD_PIPELINES_PARSE_H
