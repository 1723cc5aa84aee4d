//===- Tool.cpp - What the command-line tools share -----------------------===//

#include "ncd/Runtime/Tool.h"

#include "llvm/Support/Signals.h"
#include "llvm/Support/WithColor.h"

#include <csignal>

using namespace ncd::runtime;
using llvm::WithColor;

/// Allocates nothing.
[[noreturn]] static void giveUp(void *name, const char *reason, bool) {
  llvm::errs() << static_cast<const char *>(name) << ": error: " << reason
               << "\n";
  llvm::sys::RunInterruptHandlers();
  std::_Exit(1);
}

Tool::Tool(const char *name, int &argc, char **&argv)
    : init(argc, argv), name(name) {
  llvm::setBugReportMsg("This is a bug in ncd. Please report it, with the "
                        "input and what follows.\n");
  llvm::install_fatal_error_handler(giveUp, const_cast<char *>(name));
  llvm::install_bad_alloc_error_handler(
      [](void *name, const char *, bool) {
        giveUp(name, "out of host memory", false);
      },
      const_cast<char *>(name));
  // A write past the user's limit on files then fails as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

int Tool::finish(Error error) const {
  if (!error)
    return 0;
  WithColor::error(llvm::errs(), name) << toString(std::move(error)) << "\n";
  return 1;
}

Heartbeat::Heartbeat(std::string first, llvm::raw_ostream &log)
    : activity(std::move(first)) {
  reporter = std::thread([this, &log, done = finished.get_future()] {
    constexpr std::chrono::seconds kInterval(10);
    for (auto elapsed = kInterval;
         done.wait_for(kInterval) == std::future_status::timeout;
         elapsed += kInterval) {
      std::scoped_lock lock(mutex);
      WithColor::note(log) << activity << " after " << elapsed.count()
                           << " s\n";
    }
  });
}

Heartbeat::~Heartbeat() {
  finished.set_value();
  reporter.join();
}

void Heartbeat::setActivity(std::string next) {
  std::scoped_lock lock(mutex);
  activity = std::move(next);
}
