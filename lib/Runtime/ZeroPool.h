//===- ZeroPool.h - Memory that stays zeroed between calls ------*- C++ -*-===//

#ifndef NCD_LIB_RUNTIME_ZEROPOOL_H
#define NCD_LIB_RUNTIME_ZEROPOOL_H

#include "ncd/Runtime/Device.h"
#include "ncd/Runtime/Zeros.h"

#include <map>
#include <mutex>

namespace ncd::runtime {

/// Clearing a kernel's counters would cost as much as a launch. So those that
/// it leaves zeroed live here, in a slot of `kKeptZeroBytes`.
///
/// Calls that run at the same time must not share a slot. They cannot share a
/// workspace either, whatever their streams, threads or graphs. So a slot
/// belongs to the address of a workspace, and for good, since a graph may be
/// replayed at any time.
class ZeroPool {
public:
  static constexpr uint64_t kSlots = 128, kBytes = kSlots * kKeptZeroBytes;

  /// `memory` holds `kBytes` of zeros.
  explicit ZeroPool(DeviceMemory memory) : memory(std::move(memory)) {}

  /// The slot of a workspace, or 0 if it gets none.
  Address find(Address workspace) {
    std::scoped_lock lock(mutex);
    if (uint64_t taken = slots.size(); taken < kSlots)
      slots.try_emplace(workspace,
                        memory.getAddress() + taken * kKeptZeroBytes);
    auto slot = slots.find(workspace);
    return slot == slots.end() ? 0 : slot->second;
  }

  /// Gives up the slot of a call that was cut short, which may hold anything.
  void retire(Address workspace) {
    std::scoped_lock lock(mutex);
    slots.at(workspace) = 0;
  }

private:
  DeviceMemory memory;
  std::mutex mutex;
  std::map<Address, Address> slots;
};

} // namespace ncd::runtime

#endif // NCD_LIB_RUNTIME_ZEROPOOL_H
