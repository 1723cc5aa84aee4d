//===- MBarrier.h - The phases of an mbarrier -------------------*- C++ -*-===//

#ifndef NCD_LIB_SIMULATOR_MACHINE_MBARRIER_H
#define NCD_LIB_SIMULATOR_MACHINE_MBARRIER_H

#include "Machine/SharedMemory.h"

namespace ncd::sim {

struct Block;

/// A place in the shared memory of one of the cluster's blocks.
struct SharedPlace {
  Block *in;
  uint32_t at;
};

/// Each operation takes the warp and lane to blame for a misuse.
class MBarrier {
public:
  MBarrier(SharedPlace place, Agent id) : place(place), id(id) {}

  /// The live barrier at `place`, whose initialisation `w` must have seen.
  static MBarrier &find(Warp &w, unsigned lane, SharedPlace place);
  static void initialize(Warp &w, unsigned lane, SharedPlace place,
                         uint32_t count);
  void invalidate(Warp &w, unsigned lane);

  void expectBytes(Warp &w, unsigned lane, int64_t bytes);
  /// The caller has already released into `gathered`.
  void arrive(Warp &w, unsigned lane, uint32_t arrivals, bool drop = false);
  /// Before an arrival from another block, which this one must outlast.
  void noteVisit(const Warp &w) const;
  /// Whether the phase of this parity is over. If so, a wait has observed it.
  bool test(unsigned parity);
  unsigned getParity() const { return (phase - firstPhase) & 1; }

  /// Starts a bulk copy that must complete in the current phase.
  Access beginCopy(Warp &w, unsigned lane, uint32_t bytes);
  void endCopy(Warp &w, unsigned lane, uint32_t pc, uint32_t bytes);

  /// For a deadlock's message.
  std::string describeWait() const;
  bool awaitsBytes() const { return transactions != 0; }
  /// Faults if a copy may outlive the barrier or the block, which `seen`
  /// ends.
  void checkCopiesSeen(Warp &w, const Clock &seen, const char *event) const;

  const SharedPlace place;
  /// What the current phase, and the last complete one, come after.
  Clock gathered, completed;

private:
  std::string getName() const;
  void completeIfReady(Warp &w, unsigned lane);

  const Agent id;
  bool live = false, observed = true;
  Agent initializedBy = noAgent;
  Time initializedAt = 0;
  /// Counts on across re-initialisations, as the barrier's timeline does.
  Time phase = 1, firstPhase = 1, lastCopyPhase = 0;
  uint32_t expected = 0, pending = 0, copiesInFlight = 0, lastCopyPc = 0;
  int64_t transactions = 0;
};

} // namespace ncd::sim

#endif // NCD_LIB_SIMULATOR_MACHINE_MBARRIER_H
