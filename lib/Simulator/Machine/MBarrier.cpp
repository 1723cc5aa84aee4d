//===- MBarrier.cpp - The phases of an mbarrier ---------------------------===//

#include "Machine/Cluster.h"

namespace ncd::sim {

constexpr int64_t maxCount = (1 << 20) - 1;

std::string MBarrier::getName() const {
  return concat("the mbarrier at shared byte ", place.at - SharedMemory::start);
}

MBarrier &MBarrier::find(Warp &w, unsigned lane, SharedPlace place) {
  auto found = place.in->mBarriers.find(place.at);
  if (found == place.in->mBarriers.end() || !found->second.live)
    w.fail(FaultKind::BarrierMisuse,
           concat("no mbarrier has been initialised at shared byte ",
                  place.at - SharedMemory::start),
           lane);
  MBarrier &barrier = found->second;
  if (w.seen.getSeen(barrier.initializedBy) < barrier.initializedAt)
    w.fail(
        FaultKind::Race,
        concat("no barrier and fence order this after the initialisation of ",
               barrier.getName()),
        lane);
  return barrier;
}

void MBarrier::initialize(Warp &w, unsigned lane, SharedPlace place,
                          uint32_t count) {
  if (count < 1 || count > maxCount)
    w.fail(FaultKind::BarrierMisuse,
           concat("an mbarrier's count must be from 1 to ", maxCount, ", not ",
                  count),
           lane);
  auto found = place.in->mBarriers.find(place.at);
  if (found == place.in->mBarriers.end())
    found =
        place.in->mBarriers
            .try_emplace(place.at, place, w.home.addAgent(AgentInfo::Phases))
            .first;
  MBarrier &barrier = found->second;
  if (barrier.live)
    w.fail(FaultKind::BarrierMisuse,
           concat(barrier.getName(),
                  " is initialised again, but was not invalidated"),
           lane);

  // Its bytes are opaque, so reading them gives poison.
  uint64_t opaque = 0;
  place.in->shared.write(w.getAccess(), lane, place.at, 8, &opaque, 0xff);
  place.in->shared.setIsBarrier(place.at, true);
  if (w.initializer == noAgent)
    w.initializer = w.home.addAgent(AgentInfo::Threads, &w);
  barrier.initializedBy = w.initializer;
  barrier.initializedAt = w.seen.getSeen(w.initializer) + 1;
  w.seen.see(w.initializer, barrier.initializedAt);

  barrier.live = barrier.observed = true;
  barrier.firstPhase = barrier.phase;
  barrier.expected = barrier.pending = count;
  barrier.transactions = 0;
  barrier.gathered.clear();
  barrier.completed.clear();
}

void MBarrier::checkCopiesSeen(Warp &w, const Clock &seen,
                               const char *event) const {
  if (seen.getSeen(id) < lastCopyPhase)
    w.fail(FaultKind::BufferInUse,
           concat(event, ", but nothing has waited on ", getName(), " for ",
                  w.code.describe(lastCopyPc)));
}

void MBarrier::invalidate(Warp &w, unsigned lane) {
  checkCopiesSeen(w, w.seen, "an mbarrier is invalidated");
  live = false;
  place.in->shared.setIsBarrier(place.at, false);
}

void MBarrier::completeIfReady(Warp &w, unsigned lane) {
  if (pending || transactions)
    return;
  if (copiesInFlight)
    w.fail(
        FaultKind::BarrierMisuse,
        concat(getName(), " expects too few bytes: its phase completes while ",
               copiesInFlight, copiesInFlight == 1 ? " copy is" : " copies are",
               " in flight"),
        lane);
  gathered.seeFenced(id, phase++);
  completed = gathered;
  pending = expected;
  observed = false;
  w.home.wakePhaseWaiters(*place.in);
}

void MBarrier::expectBytes(Warp &w, unsigned lane, int64_t bytes) {
  transactions += bytes;
  if (std::abs(transactions) > maxCount)
    w.fail(FaultKind::BarrierMisuse,
           concat(getName(), " would count ", transactions,
                  " bytes, but the limit is ", maxCount),
           lane);
  completeIfReady(w, lane);
}

void MBarrier::arrive(Warp &w, unsigned lane, uint32_t arrivals, bool drop) {
  if (!observed)
    w.fail(
        FaultKind::BarrierMisuse,
        concat(getName(), " (count ", expected,
               ") gets an arrival for its next phase before any wait has seen "
               "the last one complete: its count is too low, or a wait is "
               "missing"),
        lane);
  if (arrivals > pending)
    w.fail(
        FaultKind::BarrierMisuse,
        concat(getName(), " gets more arrivals than its count of ", expected),
        lane);
  expected -= drop ? arrivals : 0;
  pending -= arrivals;
  w.home.noteProgress();
  completeIfReady(w, lane);
}

void MBarrier::noteVisit(const Warp &w) const {
  place.in->visits[{w.id, id}] = {w.now, w.getPC(), phase};
}

bool MBarrier::test(unsigned parity) {
  bool over = parity != getParity();
  observed |= over;
  return over;
}

Access MBarrier::beginCopy(Warp &w, unsigned lane, uint32_t bytes) {
  ++copiesInFlight;
  lastCopyPhase = phase;
  lastCopyPc = w.getPC();
  w.home.defer({this, &w, lane, w.getPC(), bytes});
  return {w, w.seen, id, phase, /*inAsyncProxy=*/true};
}

void MBarrier::endCopy(Warp &w, unsigned lane, uint32_t pc, uint32_t bytes) {
  --copiesInFlight;
  try {
    expectBytes(w, lane, -int64_t(bytes));
  } catch (Fault &late) {
    // The warp has moved on since it issued the copy.
    FaultSite site = w.code.getSite(pc);
    site.block = late.site.block;
    site.thread = late.site.thread;
    throw Fault(late.kind, late.cause, site);
  }
}

std::string MBarrier::describeWait() const {
  std::string text = concat(getName(), ", in its phase ", phase - firstPhase,
                            ", lacks ", pending, " of ", expected, " arrivals");
  if (transactions > 0)
    text += concat(" and expects ", transactions, " bytes that no copy brings");
  if (transactions < 0)
    text += concat(" and got ", -transactions, " bytes more than it expects");
  return text;
}

} // namespace ncd::sim
