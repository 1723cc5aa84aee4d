//===- CounterTest.cpp - What a launch counts -----------------------------===//

#include "Harness.h"

using namespace ncd::sim;

namespace {

Counters loadGlobal(const std::string &stride) {
  return TestKernel{"mad.wide.u32 %rd0, %t, " + stride +
                        ", %in; ld.global.u32 %r0, [%rd0];",
                    64}
      .run()
      .counted;
}

TEST(Counters, GlobalBytesAreDistinctWithinAWarp) {
  EXPECT_EQ(loadGlobal("4").globalReadBytes, 256u);
  EXPECT_EQ(loadGlobal("4").globalReadSectors, 8u);
  EXPECT_EQ(loadGlobal("128").globalReadBytes, 256u);
  EXPECT_EQ(loadGlobal("128").globalReadSectors, 64u);
  EXPECT_EQ(loadGlobal("0").globalReadBytes, 2 * 4u);
  Counters stores =
      TestKernel{"@!%first st.global.u16 [%own], 1;", 32, 3}.run().counted;
  EXPECT_EQ(stores.globalWriteBytes, 3 * 31 * 2u);
  EXPECT_EQ(stores.globalWriteSectors, 3 * 4u);
  EXPECT_EQ(stores.globalReadBytes, 0u);
}

TEST(Counters, FilledBytesAreNotRead) {
  Counters fewer = TestKernel{R"(
    and.b32 %r0, %t, 3;
    cp.async.ca.shared.global [%slot], [%mine], 4, %r0;)"}
                       .run()
                       .counted;
  EXPECT_EQ(fewer.globalReadBytes, 8 * (0 + 1 + 2 + 3u));
  EXPECT_EQ(fewer.sharedWriteBytes, 128u);

  Counters edge = TestKernel{.body = R"(
    mbarrier.init.shared.b64 [%bar], 1;
    mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 512;
    cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
        [%s], [%map, {0, 0}], [%bar];)" +
                                     waitFor("%bar", "0"),
                             .threads = 1,
                             .map = TensorMapSpec{.sizes = {40, 3},
                                                  .byteStrides = {64},
                                                  .box = {64, 8},
                                                  .elementStrides = {1, 1}}}
                      .run()
                      .counted;
  EXPECT_EQ(edge.globalReadBytes, 3 * 40u);
  EXPECT_EQ(edge.globalReadSectors, 3 * 2u);
  EXPECT_EQ(edge.sharedWriteBytes, 512u);
}

Counters loadShared(const std::string &stride, const std::string &load) {
  return TestKernel{"mad.lo.u32 %r9, %t, " + stride + ", %s;" + load +
                    ", [%r9];"}
      .run()
      .counted;
}

TEST(Counters, BankConflicts) {
  std::string word = "ld.shared.u32 %r0", half = "ld.shared.u16 %h0";
  std::string rows =
      "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0,%r1,%r2,%r3}";
  EXPECT_EQ(loadShared("4", word).bankConflicts, 0u);
  EXPECT_EQ(loadShared("0", word).bankConflicts, 0u);
  EXPECT_EQ(loadShared("2", half).bankConflicts, 0u);
  EXPECT_EQ(loadShared("8", word).bankConflicts, 1u);
  EXPECT_EQ(loadShared("128", word).bankConflicts, 31u);
  EXPECT_EQ(loadShared("132", word).bankConflicts, 0u);
  EXPECT_EQ(loadShared("8", "ld.shared.u64 %rd0").bankConflicts, 0u);
  EXPECT_EQ(loadShared("128", rows).bankConflicts, 4 * 7u);
  EXPECT_EQ(loadShared("144", rows).bankConflicts, 0u);
  EXPECT_EQ(loadShared("144", rows).sharedReadBytes, 512u);
  EXPECT_EQ(loadShared("0", word).sharedReadBytes, 4u);
}

TEST(Counters, Arithmetic) {
  Counters counted = TestKernel{R"(
    mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
        {%r0,%r1,%r2,%r3}, {0,0,0,0}, {0,0}, {0,0,0,0};
    ex2.approx.ftz.f32 %r0, %r0;
    ex2.approx.f16x2 %r1, %r1;
    @%first rcp.approx.f32 %r0, %r0;
    fma.rn.f32 %r0, %r0, %r0, %r0;)",
                                64}
                         .run()
                         .counted;
  EXPECT_EQ(counted.tensorFlops, 2 * 2 * 16 * 8 * 16u);
  EXPECT_EQ(counted.specialFunctionOps, 64 + 2 * 64 + 1u);
}

} // namespace
