//===- Support.cpp - Errors and files -------------------------------------===//

#include "ncd/Runtime/Support.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/SmallVectorMemoryBuffer.h"

#include <list>

using namespace ncd;
using namespace ncd::runtime;
namespace fs = llvm::sys::fs;

Error runtime::locate(const llvm::Twine &place, Error error) {
  if (!error)
    return Error::success();
  return llvm::createStringError(place + ": " + toString(std::move(error)));
}

/// A device or a pipe has no size, and renaming would replace it.
static bool isStream(StringRef path) {
  return path == "-" || (fs::exists(path) && !fs::is_regular_file(path));
}

static Expected<std::unique_ptr<llvm::MemoryBuffer>>
readStream(StringRef path, uint64_t maxBytes) {
  constexpr size_t kChunkBytes = 1 << 16;
  fs::file_t stream = fs::getStdinHandle();
  if (path != "-")
    if (Error error = fs::openNativeFileForRead(path).moveInto(stream))
      return error;
  llvm::scope_exit close([&] {
    if (path != "-")
      std::ignore = fs::closeFile(stream);
  });
  llvm::SmallVector<char, 0> contents;
  for (size_t size = 0, count = 1; count; contents.truncate(size += count)) {
    if (size > maxBytes)
      return makeError("the file is past the limit of {0} bytes", maxBytes);
    contents.resize_for_overwrite(size + kChunkBytes);
    if (Error error = fs::readNativeFile(stream, {&contents[size], kChunkBytes})
                          .moveInto(count))
      return error;
  }
  return std::make_unique<llvm::SmallVectorMemoryBuffer>(
      std::move(contents), path == "-" ? "<stdin>" : path);
}

static Expected<std::unique_ptr<llvm::MemoryBuffer>>
mapFile(StringRef path, uint64_t maxBytes) {
  if (uint64_t size = 0; !fs::file_size(path, size) && size > maxBytes)
    return makeError("the file has {0} bytes; the limit is {1}", size,
                     maxBytes);
  return llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path));
}

Expected<std::unique_ptr<llvm::MemoryBuffer>>
runtime::readFile(StringRef path, uint64_t maxBytes) {
  auto file =
      isStream(path) ? readStream(path, maxBytes) : mapFile(path, maxBytes);
  if (!file)
    return locate(path, file.takeError());
  return file;
}

Expected<llvm::json::Value> runtime::parseJSON(StringRef text) {
  // llvm::json parses by recursion, and has no limit of its own.
  constexpr int64_t kMaxNesting = 256;
  text.consume_front("\xEF\xBB\xBF"); // A byte order mark, left by an editor.
  int64_t depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"')
      inString = !inString;
    else if (inString)
      i += c == '\\';
    else
      depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth > kMaxNesting)
      return makeError("it nests more than {0} deep", kMaxNesting);
  }
  return llvm::json::parse(text);
}

static Error writeTo(llvm::raw_fd_ostream &stream, const OutputFile &file) {
  file.write(stream);
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return llvm::errorCodeToError(code);
}

static Error writeInPlace(const OutputFile &file) {
  std::error_code code;
  llvm::raw_fd_ostream stream(file.path, code);
  return code ? llvm::errorCodeToError(code) : writeTo(stream, file);
}

/// The file that `path` names, so that a symbolic link stays one.
static std::string resolve(StringRef path) {
  llvm::SmallString<128> real;
  return fs::real_path(path, real) ? path.str() : std::string(real);
}

namespace {
/// A file that is written beside its place. llvm::sys::fs::TempFile would take
/// each `%` in the user's folders for a random digit.
class PendingFile {
public:
  explicit PendingFile(StringRef path)
      : path(resolve(path)), temporary(this->path) {
    llvm::sys::path::remove_filename(temporary);
    llvm::sys::path::append(
        temporary,
        "ncd-partial-" + llvm::Twine(llvm::sys::Process::GetRandomNumber()));
    llvm::sys::RemoveFileOnSignal(temporary);
  }
  PendingFile(const PendingFile &) = delete;
  ~PendingFile() {
    if (created)
      std::ignore = fs::remove(temporary);
    llvm::sys::DontRemoveFileOnSignal(temporary);
  }

  Error write(const OutputFile &file) {
    std::error_code code;
    llvm::raw_fd_ostream stream(temporary, code, fs::CD_CreateNew);
    if (!(created = !code))
      return llvm::errorCodeToError(code);
    // A private file stays private, where the file system has permissions.
    if (llvm::ErrorOr<fs::perms> old = fs::getPermissions(path))
      std::ignore = fs::setPermissions(temporary, *old);
    return writeTo(stream, file);
  }

  Error keep() {
    return locate("cannot write " + path,
                  llvm::errorCodeToError(fs::rename(temporary, path)));
  }

private:
  std::string path;
  llvm::SmallString<128> temporary;
  bool created = false;
};
} // namespace

Error runtime::writeFilesAtomically(ArrayRef<OutputFile> files) {
  std::list<PendingFile> pending;
  for (const OutputFile &file : files)
    if (Error error = isStream(file.path)
                          ? writeInPlace(file)
                          : pending.emplace_back(file.path).write(file))
      return locate("cannot write " + file.path, std::move(error));
  for (PendingFile &file : pending)
    if (Error error = file.keep())
      return error;
  return Error::success();
}

Error runtime::writeFileAtomically(StringRef path, StringRef contents) {
  return writeFilesAtomically(
      OutputFile{path.str(), [&](llvm::raw_ostream &os) { os << contents; }});
}
