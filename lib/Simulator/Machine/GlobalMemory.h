//===- GlobalMemory.h - Buffers, and who wrote their bytes ------*- C++ -*-===//

#ifndef NCD_LIB_SIMULATOR_MACHINE_GLOBALMEMORY_H
#define NCD_LIB_SIMULATOR_MACHINE_GLOBALMEMORY_H

#include "Support.h"
#include "ncd/Simulator/Simulator.h"

#include <atomic>
#include <mutex>

namespace ncd::sim {

/// Zeroed host memory that costs nothing until it is touched.
class LazyPages {
public:
  explicit LazyPages(uint64_t bytes);
  ~LazyPages();
  LazyPages(const LazyPages &) = delete;

  uint8_t *data() const { return start; }

private:
  uint8_t *start;
  uint64_t bytes;
};

/// Says who last wrote a byte: nobody, the host or an earlier launch, or else a
/// cluster of the running launch, by a hash of its number.
using Owner = uint8_t;
constexpr Owner unwritten = 0, settled = 1;
inline Owner getOwnerOfCluster(uint64_t number) { return 2 + number % 251; }

class Buffer {
public:
  Buffer(Address base, uint64_t bytes, std::string name, Machine::Filler fill);

  bool contains(Address at, uint64_t count) const {
    return at - base <= bytes && count <= bytes - (at - base);
  }
  /// Must precede any use of the range's data or owners.
  void fetch(Address at, uint64_t count) {
    if (filler)
      fill(at - base, count);
  }
  uint8_t *getData(Address at) const { return data.data() + (at - base); }
  Owner *getOwners(Address at) const { return owners.data() + (at - base); }
  /// Marks the range as written by a cluster, until `settle`.
  void claim(Address at, uint64_t count, Owner by);
  void settle();
  /// Such as "byte 12 of the result".
  std::string describe(Address at) const;

  const Address base;
  const uint64_t bytes;
  const std::string name;

private:
  static constexpr uint64_t pageBytes = 4096;
  void fill(uint64_t offset, uint64_t count);

  LazyPages data, owners;
  std::vector<std::atomic<bool>> filled, claimed;
  std::atomic<bool> anyClaimed = false;
  Machine::Filler filler;
  std::mutex filling;
};

/// Each buffer lies in the middle of a window of its own, so that an address
/// names its buffer even when it is far out of bounds.
class GlobalMemory {
public:
  Address allocate(uint64_t bytes, std::string name, Machine::Filler fill);
  void free(Address base);

  /// The buffer whose window holds `at`, if any.
  Buffer *find(Address at) const {
    uint64_t index = (at >> windowBits) - 1;
    return index < buffers.size() ? buffers[index].get() : nullptr;
  }
  /// Why no buffer holds the whole range.
  std::string explainMiss(Address at, uint64_t count) const;
  /// Ends a launch.
  void settle();

private:
  static constexpr unsigned windowBits = 40;

  std::vector<std::unique_ptr<Buffer>> buffers;
  uint64_t bytesInUse = 0;
};

} // namespace ncd::sim

#endif // NCD_LIB_SIMULATOR_MACHINE_GLOBALMEMORY_H
