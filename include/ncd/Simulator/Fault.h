//===- Fault.h - What the simulator refuses, and where ----------*- C++ -*-===//

#ifndef NCD_SIMULATOR_FAULT_H
#define NCD_SIMULATOR_FAULT_H

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

namespace ncd::sim {

struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;

  uint64_t count() const { return uint64_t(x) * y * z; }
  bool operator==(const Dim3 &) const = default;
};

/// docs/simulator.md explains each kind.
enum class FaultKind {
  // Refused by the driver.
  InvalidPTX,
  UnknownInstruction,
  InvalidArgument,
  InvalidLaunch,
  InvalidTensorMap,
  OutOfMemory,
  // Found while a kernel runs.
  OutOfBounds,
  Misaligned,
  Uninitialized,
  ReadBeforeWait,
  BufferInUse,
  Race,
  MissingFence,
  Divergence,
  BarrierMisuse,
  RegisterBudget,
  InvalidOperand,
  Deadlock,
  Trap,
  WorkLimit,
  // Found when a result is copied to the host.
  NeverWritten,
};

/// The words that start a fault's message, such as "read before wait".
const char *getFaultName(FaultKind kind);

/// Where a fault happened. A field that does not apply is empty or zero.
struct FaultSite {
  std::string kernel;
  unsigned line = 0;
  std::string instruction;
  std::optional<Dim3> block;
  std::optional<Dim3> thread;
};

/// The one exception that the simulator throws. `what()` is the whole report:
/// the kind, the cause and the site.
class Fault : public std::runtime_error {
public:
  Fault(FaultKind kind, std::string cause, FaultSite site = {});

  FaultKind kind;
  std::string cause;
  FaultSite site;
};

} // namespace ncd::sim

#endif // NCD_SIMULATOR_FAULT_H
