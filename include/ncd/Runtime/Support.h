//===- Support.h - Errors and files -----------------------------*- C++ -*-===//

#ifndef NCD_RUNTIME_SUPPORT_H
#define NCD_RUNTIME_SUPPORT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

namespace ncd::runtime {

using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;

/// An error whose message is formatted by `llvm::formatv`.
template <typename... Args>
Error makeError(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

/// Puts "`place`: " before the message of `error`, if it is one.
Error locate(const llvm::Twine &place, Error error);

/// Reads a file of at most `maxBytes`; "-" is standard input.
Expected<std::unique_ptr<llvm::MemoryBuffer>> readFile(StringRef path,
                                                       uint64_t maxBytes);

/// Parses JSON that may be anything, such as brackets without end.
Expected<llvm::json::Value> parseJSON(StringRef text);

struct OutputFile {
  /// "-" is standard output.
  std::string path;
  std::function<void(llvm::raw_ostream &)> write;
};

/// Writes each file beside its path, then renames them all. A failed write or
/// a signal leaves the old files as they were, and no temporary behind.
Error writeFilesAtomically(ArrayRef<OutputFile> files);
Error writeFileAtomically(StringRef path, StringRef contents);

} // namespace ncd::runtime

#endif // NCD_RUNTIME_SUPPORT_H
