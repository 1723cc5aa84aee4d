//===- Tool.h - What the command-line tools share ---------------*- C++ -*-===//

#ifndef NCD_RUNTIME_TOOL_H
#define NCD_RUNTIME_TOOL_H

#include "ncd/Runtime/Support.h"

#include "llvm/Support/InitLLVM.h"

#include <future>
#include <mutex>
#include <thread>

namespace ncd::runtime {

/// Sets a tool's process up. Where LLVM would abort, for lack of memory or on a
/// fatal error, the tool removes its temporary files and exits with 1.
class Tool {
public:
  Tool(const char *name, int &argc, char **&argv);

  /// Prints the error, if it is one, and returns the exit status.
  int finish(Error error) const;

private:
  llvm::InitLLVM init;
  const char *name;
};

/// While it lives, says every ten seconds what is being done.
class Heartbeat {
public:
  Heartbeat(std::string activity, llvm::raw_ostream &log);
  ~Heartbeat();

  void setActivity(std::string next);

private:
  std::mutex mutex;
  std::string activity;
  std::promise<void> finished;
  std::thread reporter;
};

} // namespace ncd::runtime

#endif // NCD_RUNTIME_TOOL_H
