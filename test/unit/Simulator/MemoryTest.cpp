//===- MemoryTest.cpp - Bounds, alignment and uninitialised data ----------===//

#include "Harness.h"

using namespace ncd::sim;
using enum FaultKind;

namespace {

const TestKernel copy{R"(
  ld.global.u32 %r0, [%mine];
  st.global.u32 [%own], %r0;)"};

TEST(Memory, ReportNamesKernelLineBlockAndThread) {
  TestKernel far{R"(
    mov.u32 %r1, %ctaid.x;
    setp.eq.u32 %p0, %r1, 2;
    setp.eq.and.u32 %p0, %t, 37, %p0;
    @%p0 ld.global.u32 %r0, [%in+16384];)",
                 64, 4};
  EXPECT_STREQ(
      far.faults(OutOfBounds, "").what(),
      "out-of-bounds access: 4 bytes at byte 16384 of in, which has 16384\n"
      "  in kernel test, PTX line 24, block (2, 0, 0), thread (37, 0, 0)\n"
      "  at @%p0 ld.global.u32 %r0, [%in+16384]");
}

TEST(Memory, OutOfBounds) {
  copy.gives(32, [](uint32_t n) { return n; });
  copy.with("[%mine]", "[%mine+-4]").faults(OutOfBounds, "byte -4 of in");
  copy.with("[%own]", "[%own+16260]").faults(OutOfBounds, "byte 16384 of out");
  copy.with("[%mine]", "[0]").faults(OutOfBounds, "in no buffer");
  TestKernel{"st.shared.u32 [%bar+64], 1;"}.faults(OutOfBounds,
                                                   "shared byte 16448");
  TestKernel{"ld.shared.u32 %r0, [%s+-4];"}.faults(OutOfBounds,
                                                   "shared byte -4");
  TestKernel{".local .b32 l[2]; st.local.u32 [l+8], 1;"}.faults(OutOfBounds,
                                                                "local byte 8");
  TestKernel{"ld.param.u32 %r0, [map+128];"}.faults(OutOfBounds,
                                                    "parameter byte 192");
  TestKernel{"st.u32 [%map], 1;"}.faults(OutOfBounds, "read-only");
}

TEST(Memory, Misaligned) {
  copy.with("[%mine]", "[%mine+2]").faults(Misaligned, "byte 2 of in");
  TestKernel{"ld.global.v4.u32 {%r0,%r1,%r2,%r3}, [%mine];"}.faults(Misaligned,
                                                                    "to 16");
  TestKernel{"st.shared.v2.u32 [%slot], {1, 2};"}.faults(Misaligned,
                                                         "multiple of 8");
  TestKernel{"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%slot];"}.faults(
      Misaligned, "16");
}

TEST(Memory, GenericAddressesReachEachSpace) {
  TestKernel{R"(
    .local .b32 l;
    cvt.u64.u32 %rd0, %slot;
    cvta.shared.u64 %rd0, %rd0;
    cvta.local.u64 %rd1, l;
    setp.lt.u32 %p0, %t, 9;
    selp.b64 %rd0, %rd0, %rd1, %p0;
    ld.u32 %r0, [%mine];
    st.u32 [%rd0], %r0;
    @%p0 ld.shared.u32 %r1, [%slot];
    @!%p0 ld.local.u32 %r1, [l];
    st.u32 [%own], %r1;)"}
      .gives(32, [](uint32_t n) { return n; });
}

TEST(Poison, IsAFaultOnlyWhereItMatters) {
  TestKernel idle{R"(
    ld.shared.u32 %r0, [%slot];
    add.u32 %r0, %r0, 1;
    st.shared.u32 [%slot], %r0;
    st.global.u32 [%own], %t;)"};
  idle.gives(32, [](uint32_t n) { return n; });
  idle.with("[%own], %t", "[%own], %r0")
      .faults(Uninitialized, "the ld.shared.u32 of line 21");
  idle.with("[%own], %t", "[%own], %r9").faults(Uninitialized, "never written");
  idle.with("[%slot], %r0", "[%r0], 1").faults(Uninitialized, "the address");
  idle.with("st.global", "setp.eq.u32 %p0, %r0, 0; @%p0 st.global")
      .faults(Uninitialized, "guard");
  copy.with("[%mine]", "[%own]").faults(Uninitialized, "ld.global");
}

TEST(Poison, FollowsBytesThroughPackingAndSelection) {
  TestKernel packed{R"(
    cvt.u16.u32 %h0, %t;
    mov.b32 %r0, {%h0, %h7};
    add.f16x2 %r0, %r0, 0;
    st.shared.u32 [%slot], %r0;
    ld.shared.u32 %r1, [%slot];
    prmt.b32 %r2, %r1, %r9, 0x4410;
    selp.b32 %r2, %r9, %r2, 0;
    and.b32 %r2, %r2, 0xffff;
    st.global.u32 [%own], %r2;)"};
  packed.gives(32, [](uint32_t n) { return n; });
  packed.with("0xffff", "0x1ffff").faults(Uninitialized, "byte 0 of out");
  packed.with("0x4410", "0x4420").faults(Uninitialized, "byte 0 of out");
  packed.with("%r2, 0;", "%r2, 1;").faults(Uninitialized, "byte 0 of out");
}

TEST(Poison, FollowsLanesThroughShuffles) {
  TestKernel shuffle{R"(
    @%first mov.u32 %r0, 7;
    shfl.sync.idx.b32 %r1, %r0, 0, 31, -1;
    st.global.u32 [%own], %r1;)"};
  shuffle.gives(32, [](uint32_t) { return 7; });
  shuffle.with("%r0, 0, 31", "%r0, 1, 31")
      .faults(Uninitialized, "never written");
}

TEST(Poison, SpoilsRowsAndColumnsOfAProduct) {
  // Rows 8 to 15 of A are undefined, and only rows 0 to 7 of D are stored.
  TestKernel product{R"(
    mov.b32 %r0, 0x3c003c00;
    mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
        {%r4,%r5,%r6,%r7}, {%r0,%r9}, {%r0}, {0,0,0,0};
    cvt.rni.u32.f32 %r4, %r4;
    st.global.u32 [%own], %r4;)"};
  product.gives(32, [](uint32_t) { return 8; });
  product.with("%r4, %r4", "%r4, %r6").faults(Uninitialized, "never written");
  product.with("{%r0}", "{%r9}").faults(Uninitialized, "never written");
  product.with("{0,", "{%r9,").faults(Uninitialized, "never written");
}

TEST(Poison, DoesNotHideBehindAnEarlierBlock) {
  TestKernel{R"(
    mov.u32 %r1, %ctaid.x;
    setp.eq.u32 %p0, %r1, 0;
    @%p0 st.shared.u32 [%slot], 1;
    ld.shared.u32 %r0, [%slot];
    st.global.u32 [%own], %r0;)",
             32, 2}
      .faults(Uninitialized, "block (1, 0, 0)");
}

TEST(Memory, BlocksMayNotRace) {
  TestKernel same{"mov.u32 %r0, %ctaid.x; st.global.u32 [%own], %t;", 32, 2};
  same.gives(32, [](uint32_t n) { return n; });
  same.with("%t;", "%r0;").faults(Race, "a different value");
  same.with("st.global", "ld.global.u32 %r1, [%own]; st.global")
      .faults(Race, "another block");
}

TEST(Memory, NorMayTheThreadsOfABlock) {
  TestKernel swap{R"(
    xor.b64 %rd0, %mine, 128;
    add.u32 %r0, %t, 100;
    st.global.u32 [%mine], %r0;
    bar.sync 0;
    ld.global.u32 %r0, [%rd0];
    st.global.u32 [%own], %r0;)",
                  64};
  swap.gives(64, [](uint32_t n) { return 100 + (n ^ 32); });
  swap.with("ld.global", "ld.global.nc").faults(Race, "own write");
  swap.without("bar.sync 0;")
      .with("%mine, 128", "%mine, 0")
      .gives(64, [](uint32_t n) { return 100 + n; });
  swap.without("bar.sync 0;")
      .with("%mine, 128", "%mine, 4")
      .faults(Race, "nothing orders");
  swap.with("[%own]", "[%out]").faults(Race, "a different value");
}

TEST(Memory, OddSeedsRunTheGridBackwards) {
  TestKernel overwrite{R"(
    mov.u32 %r1, %ctaid.x;
    setp.eq.u32 %p0, %r1, 0;
    @%p0 ld.global.u32 %r0, [%mine];
    @!%p0 st.global.u32 [%mine], 0;)",
                       32, 2};
  expectFault(Race, "another block",
              [&] { overwrite.run({.seed = 1, .threads = 1}); });
}

TEST(Memory, AtomicsDoNotRace) {
  TestKernel sum{R"(
    @%first st.shared.u32 [%s], 0;
    bar.sync 0;
    atom.shared.add.u32 %r0, [%s], %t;
    bar.sync 1;
    ld.shared.u32 %r0, [%s];
    @%first st.global.u32 [%out], %r0;
    red.global.max.u32 [%in], %r0;)",
                 64, 3};
  sum.gives(1, [](uint32_t) { return 63 * 32; });
  sum.without("bar.sync 1;").faults(Race, "atom.shared");
}

TEST(Memory, OutputThatIsNeverWritten) {
  Machine gpu;
  Address out = gpu.allocate(16, "the result");
  uint32_t words[4] = {};
  gpu.write(out, words, 12);
  gpu.read(words, out, 12);
  expectFault(NeverWritten, "byte 12 of the result (4 of 16",
              [&] { gpu.read(words, out, 16); });
  expectFault(OutOfBounds, "which has 16",
              [&] { gpu.write(out + 4, words, 16); });
  expectFault(InvalidArgument, "not the start", [&] { gpu.free(out + 4); });
  gpu.free(out);
  expectFault(OutOfBounds, "freed", [&] { gpu.read(words, out, 4); });
  expectFault(OutOfMemory, "cannot allocate",
              [&] { gpu.allocate(uint64_t(1) << 40); });
}

TEST(Memory, ChosenBlocksOfAHugeLaunch) {
  constexpr uint64_t bytes = uint64_t(6) << 30, blocks = bytes / 32;
  Module code(TestKernel{R"(
    mov.u32 %r0, %ctaid.x;
    cvt.u64.u32 %rd0, %t;
    mad.wide.u32 %rd0, %r0, 32, %rd0;
    add.u64 %rd1, %in, %rd0;
    add.u64 %rd2, %out, %rd0;
    ld.global.u8 %h0, [%rd1];
    st.global.u8 [%rd2], %h0;)"}
                  .getPTX());
  Machine gpu;
  uint64_t filled = 0;
  Address in = gpu.allocate(bytes, "in",
                            [&](uint64_t offset, std::span<std::byte> page) {
                              filled += page.size();
                              for (std::byte &byte : page)
                                byte = std::byte(offset++ % 251);
                            });
  Address out = gpu.allocate(bytes, "out");
  Launch config{.grid = {blocks}, .block = {32}, .onlyBlocks = {blocks - 1, 0}};
  config.addParameter(in);
  config.addParameter(out);
  config.addParameter(TensorMap());
  EXPECT_EQ(gpu.launch(code, "test", config).globalWriteBytes, 64u);
  EXPECT_EQ(filled, 2 * 4096u);

  uint8_t data[33], written[33];
  gpu.peek(data, written, out + bytes - 33, 33);
  EXPECT_FALSE(written[0]);
  for (unsigned n = 1; n < 33; ++n)
    EXPECT_TRUE(written[n] && data[n] == (bytes - 33 + n) % 251) << n;
}

} // namespace
