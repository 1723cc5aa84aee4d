//===- Reader.h - A context that keeps its messages -------------*- C++ -*-===//

#ifndef NCD_TEST_FUZZ_READER_H
#define NCD_TEST_FUZZ_READER_H

#include "Tokens.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/SourceMgr.h"

namespace ncd::fuzz {

/// One text, and a context for it that collects the errors.
struct Reader {
  Reader(const mlir::DialectRegistry &registry, llvm::StringRef text)
      : context(registry, mlir::MLIRContext::Threading::DISABLED) {
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler([this](mlir::Diagnostic &message) {
      if (message.getSeverity() == mlir::DiagnosticSeverity::Error)
        llvm::raw_string_ostream(errors)
            << message.getLocation() << ": " << message << "\n";
    });
    sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text), {});
  }

  /// Checks that a step gave an error exactly if it failed.
  bool accepted(bool succeeded) const {
    require(succeeded == errors.empty(),
            "just the refusals have errors: " + errors);
    return succeeded;
  }

  std::string errors;
  mlir::MLIRContext context;
  llvm::SourceMgr sources;
};

} // namespace ncd::fuzz

#endif // NCD_TEST_FUZZ_READER_H
