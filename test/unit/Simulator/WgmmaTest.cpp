//===- WgmmaTest.cpp - wgmma and setmaxnreg -------------------------------===//

#include "Harness.h"

using namespace ncd::sim;
using enum FaultKind;

namespace {

const std::string multiply =
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0,%r1,%r2,%r3}, "
    "{%r4,%r5,%r6,%r7}, %rd0, 1, 1, 1, 0;";

/// A and B are all ones. B's two core matrices are 128 bytes apart.
const TestKernel product{R"(
  mov.b32 %r8, 0x3c003c00;
  st.shared.u32 [%slot], %r8;
  fence.proxy.async;
  bar.sync 0;
  shr.u32 %r9, %s, 4;
  cvt.u64.u32 %rd0, %r9;
  or.b64 %rd0, %rd0, 0x80000;
  or.b32 %r4, %r8, 0; mov.b32 %r5, %r4; mov.b32 %r6, %r4; mov.b32 %r7, %r4;
  mov.b32 %r0, 0; mov.b32 %r1, 0; mov.b32 %r2, 0; mov.b32 %r3, 0;
  wgmma.fence.sync.aligned;
  )" + multiply + R"(
  wgmma.commit_group.sync.aligned;
  wgmma.wait_group.sync.aligned 0;
  cvt.rni.s32.f32 %r10, %r0;
  st.global.u32 [%own], %r10;
  ret;)",
                         128};

TestKernel inFlight(const std::string &code) {
  return product.with("wgmma.commit", code + "wgmma.commit");
}

auto always(uint32_t value) {
  return [=](uint32_t) { return value; };
}

TEST(Wgmma, Operands) {
  product.gives(128, always(16));
  product.with("1, 1, 1, 0", "1, -1, 1, 0").gives(128, always(-16));
  inFlight(multiply).gives(128, always(32));
  product.with("%r0, 0;", "%r0, %r20;").faults(Uninitialized, "never written");
  product.with("%r0, 0;", "%r0, %r20;")
      .with("%rd0, 1,", "%rd0, 0,")
      .gives(128, always(16));
  product.with("0x80000", "0x800000").faults(Uninitialized, "wgmma.mma_async");
  product.with("0x80000", "0x8000000").faults(OutOfBounds, "shared byte 32768");
  EXPECT_EQ(product.run().counted.tensorFlops, 2u * 64 * 8 * 16);
}

TEST(Wgmma, RegistersInFlight) {
  product.with("aligned 0", "aligned 1")
      .faults(ReadBeforeWait, "a register is read");
  product.without("wgmma.commit_group.sync.aligned;")
      .faults(ReadBeforeWait, "holds it");
  inFlight("add.f32 %r1, 0, 0;").faults(BufferInUse, "a register is written");
  inFlight("mov.b32 %r1, 0;").faults(BufferInUse, "a register is written");
  inFlight("xor.b32 %r5, %r5, 1;").faults(BufferInUse, "a register is written");
  inFlight("ret;").faults(BufferInUse, "exits without waiting");
  // A move is no access, but its result is in flight too.
  inFlight("mov.b32 %r11, %r0;")
      .with("%r10, %r0", "%r10, %r11")
      .gives(128, always(16));
  inFlight("mov.b32 %r11, %r0; neg.f32 %r12, %r11;")
      .faults(ReadBeforeWait, "neg.f32");
}

TEST(Wgmma, SharedMemoryInFlight) {
  inFlight("st.shared.u32 [%slot], 0;").faults(BufferInUse, "by warpgroup 0");
  product.with("cvt.rni", "st.shared.u32 [%slot], 0; cvt.rni")
      .gives(128, always(16));
  product.with("bar.sync 0", "bar.warp.sync -1").faults(Race, "st.shared");
}

TEST(Wgmma, Fences) {
  std::string deeper = replace(
      replace(multiply, "k16.f32.f16.f16", "k32.f32.e4m3.e4m3"), ", 0;", ";");
  inFlight(deeper).faults(MissingFence, "another shape");
  EXPECT_NO_THROW(inFlight("wgmma.fence.sync.aligned;" + deeper).run());
  product.without("fence.proxy.async;")
      .faults(MissingFence, "fence.proxy.async");
  product.without("wgmma.fence.sync.aligned;")
      .faults(MissingFence, "first wgmma");
  product.with("wgmma.mma", "or.b32 %r5, %r8, 0; wgmma.mma")
      .faults(MissingFence, "or.b32");
  product.with("ret;", multiply).faults(MissingFence, "cvt.rni");
}

TEST(Wgmma, Divergence) {
  product.with("wgmma.fence", "setp.lt.u32 %p0, %t, 32; @%p0 wgmma.fence")
      .faults(Divergence, "same instruction");
  product.with("wgmma.fence", "setp.lt.u32 %p0, %t, 32; @%p0 ret; wgmma.fence")
      .faults(Divergence, "never reach");
  product
      .with("wgmma.fence",
            "setp.lt.u32 %p0, %t, 32; @%p0 add.u64 %rd0, %rd0, 1; wgmma.fence")
      .faults(Divergence, "descriptor differs");
  TestKernel fewer = product;
  fewer.threads = 96;
  fewer.faults(Divergence, "four warps");
}

TEST(Wgmma, FP8AccumulatorKeepsFourteenBits) {
  auto onto = [](const char *addend, bool narrow) {
    TestKernel k = product.with("mov.b32 %r0, 0;",
                                std::string("mov.f32 %r0, ") + addend + ";");
    if (narrow)
      k = k.with("0x3c003c00", "0x38383838")
              .with("k16.f32.f16.f16", "k32.f32.e4m3.e4m3")
              .with("1, 1, 1, 0", "1, 1, 1");
    return k.run().out[0];
  };
  EXPECT_EQ(onto("8192.0", true), 8192u + 32);
  EXPECT_EQ(onto("16384.0", true), 16384u);
  EXPECT_EQ(onto("16384.0", false), 16384u + 16);
}

const TestKernel roles{.body = R"(
  setp.lt.u32 %p0, %t, 128;
  @%p0 bra producer;
  setmaxnreg.inc.sync.aligned.u32 240;
  st.global.u32 [%out], 1;
  ret;
producer:
  setmaxnreg.dec.sync.aligned.u32 24;)",
                       .threads = 384,
                       .bounds = ".maxntid 384 .minnctapersm 1"};

TEST(SetMaxNReg, Budget) {
  roles.gives(1, always(1));
  roles.with("u32 24;", "u32 32;").faults(RegisterBudget, "asks for 240");
  roles.with("u32 240", "u32 248").faults(RegisterBudget, "pool");
  roles.with("u32 24;", "u32 176;").faults(RegisterBudget, "has 168 registers");
  TestKernel unbounded = roles;
  unbounded.bounds = ".maxntid 384";
  unbounded.faults(RegisterBudget, "ignores");
  expectFault(InvalidPTX, "multiple of 8",
              [] { roles.with("240", "241").run(); });
}

TEST(SetMaxNReg, AKernelStartsWithNoMoreThanItAsksFor) {
  TestKernel small = roles;
  small.threads = 256;
  small.bounds = ".maxntid 256 .minnctapersm 1";
  small.gives(1, always(1));
}

} // namespace
