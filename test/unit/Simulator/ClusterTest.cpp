//===- ClusterTest.cpp - Blocks that share memory -------------------------===//

#include "Harness.h"

using namespace ncd::sim;
using enum FaultKind;

namespace {

const std::string meet = "barrier.cluster.arrive; barrier.cluster.wait;";

const TestKernel peer{R"(
  mov.u32 %r1, %cluster_ctarank;
  mov.u32 %r2, %ctaid.x;
  mad.wide.u32 %own, %r2, 128, %own;
  xor.b32 %r1, %r1, 1;
  mapa.shared::cluster.u32 %r3, %slot, %r1;
  st.shared.u32 [%slot], %r2;
  )" + meet + R"(
  ld.shared::cluster.u32 %r0, [%r3];
  st.global.u32 [%own], %r0;
  barrier.cluster.arrive.release.aligned; barrier.cluster.wait.acquire.aligned;
  ret;)",
                      32, 4, 2};

TEST(Cluster, DistributedSharedMemory) {
  peer.gives(128, [](uint32_t n) { return n / 32 ^ 1; });
  peer.with("arrive;", "arrive.relaxed;").faults(Race, "st.shared");
  peer.with("arrive.release", "arrive.relaxed")
      .faults(BufferInUse, "the block ends");
  peer.with("ld.shared::cluster", "ld.shared")
      .faults(OutOfBounds, "outside the block");
  peer.with("%r1, 1;", "%r1, 2;").faults(OutOfBounds, "outside the cluster");
  peer.without("barrier.cluster.arrive;")
      .faults(Deadlock, "without having arrived");
  peer.without("barrier.cluster.wait;")
      .with("ld.shared::cluster.u32 %r0, [%r3]", "mov.u32 %r0, 0")
      .faults(BarrierMisuse, "twice");
}

/// Each block loads half of the data for both.
const TestKernel multicast{R"(
  mov.u32 %r1, %cluster_ctarank;
  mad.wide.u32 %own, %r1, 128, %own;
  mad.wide.u32 %in, %r1, 64, %in;
  mad.lo.u32 %r2, %r1, 64, %s;
  @%first mbarrier.init.shared.b64 [%bar], 1;
  fence.mbarrier_init.release.cluster;
  barrier.cluster.arrive.relaxed;
  barrier.cluster.wait;
  @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 128;
  @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
      [%r2], [%in], 64, [%bar], 3;
  )" + waitFor("%bar", "0") + R"(
  ld.shared.u32 %r0, [%slot];
  st.global.u32 [%own], %r0;
  ret;)",
                           32, 2, 2};

TEST(Cluster, Multicast) {
  multicast.gives(64, [](uint32_t n) { return n % 32; });
  EXPECT_EQ(multicast.run().counted.globalReadBytes, 128u);
  multicast.without("fence.mbarrier_init.release.cluster;")
      .faults(Race, "initialisation");
  multicast.with("[%bar], 3", "[%bar], 7")
      .faults(OutOfBounds, "outside the cluster");
  multicast.with("[%bar], 3", "[%bar], 0").faults(InvalidOperand, "no block");
}

TEST(Cluster, ABlockMustOutliveRemoteArrivals) {
  TestKernel arrival{R"(
    mov.u32 %r1, %cluster_ctarank;
    xor.b32 %r1, %r1, 1;
    mapa.shared::cluster.u32 %r3, %bar, %r1;
    @%first mbarrier.init.shared.b64 [%bar], 32;
    )" + meet + R"(
    mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r3];
    )" + waitFor("%bar", "0") +
                         "st.global.u32 [%own], 1; ret;",
                     32, 2, 2};
  arrival.gives(32, [](uint32_t) { return 1; });
  arrival.with(waitFor("%bar", "0"), meet).gives(32, [](uint32_t) {
    return 1;
  });
  arrival.without(waitFor("%bar", "0")).faults(BufferInUse, "block");
}

} // namespace
