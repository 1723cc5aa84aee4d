//===- GlobalHistory.h - A cluster's use of global memory -------*- C++ -*-===//

#ifndef NCD_LIB_SIMULATOR_MACHINE_GLOBALHISTORY_H
#define NCD_LIB_SIMULATOR_MACHINE_GLOBALHISTORY_H

#include "Machine/GlobalMemory.h"
#include "Machine/SharedMemory.h"

#include <unordered_map>

namespace ncd::sim {

/// Moves located bytes, at most 16 at a time, and finds the races among them.
/// A byte's owner tells whether this launch has written it. Only if this very
/// cluster has, which is rare, is the log of its writes consulted.
class GlobalHistory {
public:
  void reset(uint64_t clusterNumber);

  /// Returns which bytes were never written.
  PoisonBits read(const Access &a, unsigned lane, const Buffer &from,
                  Address at, unsigned bytes, void *to);
  void write(const Access &a, unsigned lane, Buffer &to, Address at,
             unsigned bytes, const void *from);
  /// Forbids writing the bytes until the asynchronous copy `a` is waited for.
  void protect(const Access &a, unsigned lane, const Buffer &from, Address at,
               uint64_t bytes);

  /// Whether this cluster has written one of the bytes.
  bool hasWritten(const Buffer &in, Address at, unsigned bytes);

  Owner me = settled;
  /// The cluster has used an atomic, or acquired or released at the GPU's
  /// scope. It may be passing data on purpose, by a protocol that is not
  /// checked.
  bool communicates = false;

private:
  /// Lanes from `lane` on, `laneBytes` each; or one lane, if that is 0.
  struct Range {
    Address begin, end;
    Agent by;
    Time at;
    uint32_t pc;
    uint8_t lane, laneBytes;

    unsigned getLane(Address byte) const {
      return lane + (laneBytes ? (byte - begin) / laneBytes : 0);
    }
  };

  const Range *findWrite(Address byte);
  void checkOrder(const Access &a, unsigned lane, const Buffer &in,
                  Address byte, const char *verb);
  void log(const Access &a, unsigned lane, Address at, unsigned bytes);

  std::vector<Range> writes, sources;
  std::vector<const Buffer *> sourceBuffers;
  /// The first `numIndexed` writes, by the lines that they touch.
  std::unordered_map<Address, std::vector<uint32_t>> writesByLine;
  size_t numIndexed = 0;
};

} // namespace ncd::sim

#endif // NCD_LIB_SIMULATOR_MACHINE_GLOBALHISTORY_H
