//===- SynchronizationTest.cpp - Races, barriers and divergence -----------===//

#include "Harness.h"

using namespace ncd::sim;
using enum FaultKind;

namespace {

/// Each thread reads the word of the thread `partner` away, twice over.
TestKernel exchange(unsigned partner) {
  return {"xor.b32 %r1, %slot, " + std::to_string(4 * partner) + R"(;
    st.shared.u32 [%slot], 0;
    bar.sync 1;
    ld.shared.u32 %r0, [%r1];
    bar.sync 2;
    st.shared.u32 [%slot], %t;
    bar.sync 3;
    ld.shared.u32 %r0, [%r1];
    st.global.u32 [%own], %r0;)",
          64};
}

TEST(Race, BetweenWarps) {
  TestKernel swap = exchange(32);
  swap.gives(64, [](uint32_t n) { return n ^ 32; });
  swap.without("bar.sync 1;").faults(Race, "no barrier orders");
  swap.without("bar.sync 2;").faults(Race, "no barrier orders");
  swap.with("bar.sync 3;", "bar.warp.sync -1;")
      .faults(Race, "no barrier orders");
}

TEST(Race, BetweenLanes) {
  TestKernel swap = exchange(1);
  swap.with("bar.sync 3;", "bar.warp.sync -1;").gives(64, [](uint32_t n) {
    return n ^ 1;
  });
  swap.without("bar.sync 3;").faults(Race, "which writes it");
  swap.without("bar.sync 2;").faults(Race, "which reads it");
}

TEST(Race, IsExactToTheByte) {
  TestKernel bytes{R"(
    add.u32 %r1, %s, %t;
    st.shared.u8 [%r1], 1;
    bar.sync 0;
    ld.shared.u32 %r0, [%s];
    @%first st.global.u32 [%out], %r0;)",
                   64};
  bytes.gives(1, [](uint32_t) { return 0x01010101; });
  bytes.with("[%r1], 1", "[%s], %t").faults(Race, "shared byte 0");
  // Storing one value from many threads is harmless.
  bytes.with(".u8 [%r1]", ".u32 [%s]").gives(1, [](uint32_t) { return 1; });
}

const TestKernel handover{R"(
  setp.lt.u32 %p0, %t, 32;
  @%p0 bra producer;
  bar.sync 1, 64;
  ld.shared.u32 %r0, [%slot+-128];
  st.global.u32 [%own+-128], %r0;
  ret;
producer:
  st.shared.u32 [%slot], %t;
  bar.arrive 1, 64;)",
                          64};

TEST(Barrier, NamedBarriers) {
  handover.gives(32, [](uint32_t n) { return n; });
  handover.without("bar.arrive 1, 64;")
      .faults(Deadlock, "barrier 1 has 32 of its 64");
  handover.with("arrive 1, 64", "arrive 1, 96").faults(BarrierMisuse, "counts");
  handover.with("arrive 1, 64", "arrive 1, 48")
      .faults(BarrierMisuse, "multiple of 32");
  handover.with("arrive 1, 64", "arrive 16, 64")
      .faults(BarrierMisuse, "no barrier 16");
  TestKernel{"bar.arrive 1, 64; bar.sync 1, 64;"}.faults(BarrierMisuse,
                                                         "twice");
}

TEST(Barrier, Reductions) {
  TestKernel{R"(
    setp.lt.u32 %p0, %t, 41;
    bar.red.popc.u32 %r0, 0, %p0;
    bar.red.and.pred %p1, 0, %p0;
    bar.red.or.pred %p2, 0, 96, !%p0;
    @%p1 add.u32 %r0, %r0, 100;
    @%p2 add.u32 %r0, %r0, 1000;
    st.global.u32 [%own], %r0;)",
             96}
      .gives(96, [](uint32_t) { return 1041; });
}

TEST(Divergence, Barriers) {
  TestKernel split = handover.with("bar.sync 1, 64", "barrier.sync 0")
                         .with("bar.arrive 1, 64", "barrier.sync 0");
  split.gives(32, [](uint32_t n) { return n; });
  split.with("barrier.", "bar.")
      .with("barrier.", "bar.")
      .faults(Divergence, "same aligned barrier");
  split.with("%t, 32", "%t, 16").faults(Divergence, "must meet here");
  TestKernel{"@%first bar.sync 0;"}.faults(Divergence, "guard is false");
  TestKernel{"bar.sync %t;"}.faults(Divergence, "differs");
}

TEST(Divergence, WarpWideInstructions) {
  TestKernel{"@%first bra.uni over; over:"}.faults(Divergence, ".uni");
  std::string load = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s];";
  TestKernel{"@%first ret;" + load}.faults(Divergence, "lane 0 has exited");
  TestKernel{"@!%first bra over;" + load + "over: bar.sync 0;"}.faults(
      Divergence, "must meet");
  TestKernel{"shfl.sync.bfly.b32 %r0, %t, 1, 31, 0xffff;"}.faults(
      Divergence, "own member mask");
}

TEST(Divergence, PathsMeetAgainWhereverTheyAreLaidOut) {
  TestKernel{R"(
    mov.u32 %r0, 0;
    mov.u32 %r1, %t;
  loop:
    setp.eq.u32 %p0, %r1, 0;
    @%p0 bra done;
    and.b32 %r2, %r1, 1;
    setp.eq.u32 %p1, %r2, 1;
    @%p1 bra odd;
  next:
    sub.u32 %r1, %r1, 1;
    bra loop;
  done:
    activemask.b32 %r3;
    and.b32 %r0, %r0, %r3;
    st.global.u32 [%own], %r0;
    ret;
  odd:
    add.u32 %r0, %r0, 0x1000001;
    bra next;)"}
      .gives(32, [](uint32_t n) { return (n + 1) / 2 * 0x1000001; });
}

/// Warp 0 passes its words to warp 1 through an mbarrier.
const TestKernel signal{R"(
  @%first mbarrier.init.shared.b64 [%bar], 32;
  bar.sync 0;
  setp.lt.u32 %p0, %t, 32;
  @%p0 bra producer;
  )" + waitFor("%bar", "0") +
                            R"(
  ld.shared.u32 %r0, [%slot+-128];
  st.global.u32 [%own+-128], %r0;
  ret;
producer:
  st.shared.u32 [%slot], %t;
  mbarrier.arrive.shared.b64 _, [%bar];)",
                        64};

TEST(MBarrier, WrongCounts) {
  signal.gives(32, [](uint32_t n) { return n; });
  signal.with("], 32", "], 33").faults(Deadlock, "lacks 1 of 33 arrivals");
  signal.with("], 32", "], 31").faults(BarrierMisuse, "count is too low");
  signal.with("], 32", "], 0").faults(BarrierMisuse, "from 1 to");
  signal.with("_, [%bar]", "_, [%bar], 40")
      .faults(BarrierMisuse, "more arrivals");
}

TEST(MBarrier, OneLaneCannotVouchForItsWarp) {
  TestKernel elected =
      signal.with("], 32", "], 1")
          .with("mbarrier.arrive", "bar.warp.sync -1; @%first mbarrier.arrive");
  elected.gives(32, [](uint32_t n) { return n; });
  elected.without("bar.warp.sync -1;").faults(Race, "st.shared");
}

TEST(MBarrier, Lifetime) {
  signal.with("@%first mbarrier.init", "mbarrier.init")
      .faults(BarrierMisuse, "again");
  signal.with("[%bar], 32", "[%bar+8], 32")
      .faults(BarrierMisuse, "no mbarrier");
  signal.with("[%slot], %t", "[%bar+4], 0")
      .faults(BarrierMisuse, "holds an mbarrier");
  signal
      .with("st.shared", "@%first mbarrier.inval.shared.b64 [%bar]; st.shared")
      .faults(BarrierMisuse, "no mbarrier");
  // Whichever warp runs first, it is one fault or the other.
  for (uint64_t seed = 0; seed < 8; ++seed)
    EXPECT_THROW(signal.without("bar.sync 0;").run({seed}), Fault);
}

TEST(MBarrier, AFailedTestLetsTheKernelGoOn) {
  TestKernel{R"(
    @%first mbarrier.init.shared.b64 [%bar], 32;
    bar.warp.sync -1;
    mbarrier.test_wait.parity.shared.b64 %p0, [%bar], 0;
    mbarrier.arrive.shared.b64 %rd0, [%bar];
    mbarrier.test_wait.shared.b64 %p1, [%bar], %rd0;
    selp.u32 %r0, 1, 0, %p0;
    selp.u32 %r0, %r0, 2, %p1;
    st.global.u32 [%own], %r0;)"}
      .gives(32, [](uint32_t) { return 0; });
}

TEST(MBarrier, LanesOfOneWarpMayWaitForEachOther) {
  TestKernel halves = signal.with("], 32", "], 16")
                          .with("%t, 32", "%t, 16")
                          .with("-128", "-64")
                          .with("-128", "-64");
  halves.threads = 32;
  halves.gives(16, [](uint32_t n) { return n; });
}

TEST(Control, TrapAndEndlessLoop) {
  TestKernel{"@%first trap;"}.faults(Trap, "aborts");
  TestKernel{"again: bra again;"}.faults(WorkLimit, "still running");
}

TEST(Schedule, DependsOnTheSeedAlone) {
  TestKernel ticket{R"(
    @%first st.shared.u32 [%s], 0;
    bar.sync 0;
    atom.shared.inc.u32 %r0, [%s], -1;
    mov.u32 %r1, %ctaid.x;
    mad.wide.u32 %own, %r1, 1024, %own;
    st.global.u32 [%own], %r0;)",
                    256, 16};
  EXPECT_EQ(ticket.run({.seed = 1, .threads = 1}).out,
            ticket.run({.seed = 1, .threads = 4}).out);
  EXPECT_NE(ticket.run({.seed = 1}).out, ticket.run({.seed = 2}).out);
}

TEST(Schedule, TheFirstFaultingBlockIsReported) {
  TestKernel late{"mov.u32 %r0, %ctaid.x; setp.ge.u32 %p0, %r0, 77; @%p0 trap;",
                  32, 500};
  expectFault(Trap, "block (77, 0, 0)", [&] { late.run({.threads = 4}); });
}

} // namespace
