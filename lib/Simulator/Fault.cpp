//===- Fault.cpp - The wording of faults ----------------------------------===//

#include "Support.h"

#include <charconv>

namespace ncd::sim {

std::string hex(uint64_t value) {
  char digits[16];
  return "0x" +
         std::string(digits, std::to_chars(digits, digits + 16, value, 16).ptr);
}

void append(std::string &text, const Dim3 &part) {
  text += concat("(", part.x, ", ", part.y, ", ", part.z, ")");
}

const char *getFaultName(FaultKind kind) {
  switch (kind) {
  case FaultKind::InvalidPTX:
    return "invalid PTX";
  case FaultKind::UnknownInstruction:
    return "unknown instruction";
  case FaultKind::InvalidArgument:
    return "invalid argument";
  case FaultKind::InvalidLaunch:
    return "invalid launch";
  case FaultKind::InvalidTensorMap:
    return "invalid tensor map";
  case FaultKind::OutOfMemory:
    return "out of memory";
  case FaultKind::OutOfBounds:
    return "out-of-bounds access";
  case FaultKind::Misaligned:
    return "misaligned access";
  case FaultKind::Uninitialized:
    return "uninitialised data";
  case FaultKind::ReadBeforeWait:
    return "read before wait";
  case FaultKind::BufferInUse:
    return "buffer in use";
  case FaultKind::Race:
    return "race";
  case FaultKind::MissingFence:
    return "missing fence";
  case FaultKind::Divergence:
    return "divergence";
  case FaultKind::BarrierMisuse:
    return "barrier misuse";
  case FaultKind::RegisterBudget:
    return "register budget";
  case FaultKind::InvalidOperand:
    return "invalid operand";
  case FaultKind::Deadlock:
    return "deadlock";
  case FaultKind::Trap:
    return "trap";
  case FaultKind::WorkLimit:
    return "work limit";
  case FaultKind::NeverWritten:
    return "never written";
  }
  return "fault";
}

static std::string report(FaultKind kind, const std::string &cause,
                          const FaultSite &site) {
  std::string where;
  auto add = [&](const auto &...parts) {
    where += concat(where.empty() ? "\n  in " : ", ", parts...);
  };
  if (!site.kernel.empty())
    add("kernel ", site.kernel);
  if (site.line)
    add("PTX line ", site.line);
  if (site.block)
    add("block ", *site.block);
  if (site.thread)
    add("thread ", *site.thread);
  if (!site.instruction.empty())
    where += "\n  at " + site.instruction;
  return concat(getFaultName(kind), ": ", cause, where);
}

Fault::Fault(FaultKind kind, std::string cause, FaultSite site)
    : std::runtime_error(report(kind, cause, site)), kind(kind),
      cause(std::move(cause)), site(std::move(site)) {}

} // namespace ncd::sim
