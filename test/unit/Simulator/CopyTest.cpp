//===- CopyTest.cpp - cp.async and TMA ------------------------------------===//

#include "Harness.h"

#include <cmath>

using namespace ncd::sim;
using enum FaultKind;

namespace {

const TestKernel async{R"(
  xor.b32 %r1, %slot, 128;
  cp.async.ca.shared.global [%slot], [%mine], 4;
  cp.async.commit_group;
  cp.async.ca.shared.global [%slot+256], [%mine], 4;
  cp.async.commit_group;
  cp.async.wait_group 1;
  bar.sync 0;
  ld.shared.u32 %r0, [%r1];
  st.global.u32 [%own], %r0;)",
                       64};

TEST(AsyncCopy, NeedsItsWaitAndABarrier) {
  async.gives(64, [](uint32_t n) { return n ^ 32; });
  async.with("wait_group 1", "wait_group 2")
      .faults(ReadBeforeWait, "cp.async.ca.shared.global of line 22");
  async.with("[%r1]", "[%r1+256]").faults(ReadBeforeWait, "of line 24");
  async.without("cp.async.commit_group;").faults(ReadBeforeWait, "no wait");
  TestKernel unsynchronized = async.without("bar.sync 0;");
  unsynchronized.with("[%r1]", "[%slot]").gives(64, [](uint32_t n) {
    return n;
  });
  unsynchronized.with("%slot, 128", "%slot, 4").faults(Race, "no barrier");
}

TEST(AsyncCopy, BothEndsMustStayUntouched) {
  async.with("%slot+256], [%mine", "%slot], [%mine+4")
      .faults(BufferInUse, "may still be writing");
  async.with("cp.async.wait", "st.global.u32 [%mine], 0; cp.async.wait")
      .faults(BufferInUse, "of in is written while");
  TestKernel refill = async.with(
      "st.global",
      "bar.sync 1; cp.async.ca.shared.global [%slot], [%mine], 4; st.global");
  refill.gives(64, [](uint32_t n) { return n ^ 32; });
  refill.with("%slot, 128", "%slot, 4")
      .without("bar.sync 1;")
      .faults(BufferInUse, "may still be reading");
}

TEST(AsyncCopy, FillsWithZeros) {
  // A lane that reads nothing may point anywhere.
  async.with("[%mine], 4;", "[0], 4, 0;").gives(64, [](uint32_t) { return 0; });
  async.with("[%mine], 4;", "[%mine+1024], 4, 1;").gives(64, [](uint32_t n) {
    return n ^ 32;
  });
  async.with("[%mine], 4;", "[%mine], 4, 5;")
      .faults(InvalidOperand, "cannot read 5");
}

TEST(AsyncCopy, ThreadsHaveTheirOwnGroups) {
  TestKernel uneven =
      async.with("[%mine], 4;\n  cp.async.commit_group;\n  cp.async.wait",
                 "[%mine], 4; @!%first cp.async.commit_group; cp.async.wait");
  EXPECT_EQ(uneven.faults(ReadBeforeWait, "by thread (0, 0, 0)").site.thread->x,
            32u);
}

TEST(AsyncCopy, CompletesOnAnMBarrier) {
  async
      .with("xor",
            "@%first mbarrier.init.shared.b64 [%bar], 64; bar.sync 0; xor")
      .with("cp.async.wait_group 1;\n  bar.sync 0;",
            "cp.async.mbarrier.arrive.noinc.shared.b64 [%bar];" +
                waitFor("%bar", "0"))
      .gives(64, [](uint32_t n) { return n ^ 32; });
}

using Swizzle = TensorMapSpec::Swizzle;

/// 50 rows of 30 words, 32 words apart.
TensorMapSpec matrix(uint32_t width, Swizzle how = Swizzle::None) {
  return {.elementType = TensorMapSpec::Type::U32,
          .sizes = {30, 50},
          .byteStrides = {128},
          .box = {width, 256 / width},
          .elementStrides = {1, 1},
          .swizzling = how};
}

const std::string wait = waitFor("%bar", "0");
const std::string loadBox =
    "@%first "
    "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::"
    "bytes [%s], [%map, {0, 0}], [%bar];";

TestKernel load(TensorMapSpec map) {
  return {.body = R"(
    @%first mbarrier.init.shared.b64 [%bar], 1;
    bar.sync 0;
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 1024;
    )" + loadBox + wait +
                  R"(
    ld.shared.u32 %r0, [%slot];
    st.global.u32 [%own], %r0;
    ret;)",
          .threads = 256,
          .map = map};
}

TEST(TensorCopy, FillsWhatIsOutOfBounds) {
  load(matrix(16)).with("{0, 0}", "{20, 40}").gives(256, [](uint32_t n) {
    uint32_t row = 40 + n / 16, column = 20 + n % 16;
    return row < 50 && column < 30 ? 32 * row + column : 0;
  });
  load(matrix(16)).with("{0, 0}", "{-4, -1}").gives(256, [](uint32_t n) {
    return n >= 16 && n % 16 >= 4 ? 32 * (n / 16 - 1) + n % 16 - 4 : 0;
  });
  TensorMapSpec floats = matrix(16);
  floats.elementType = TensorMapSpec::Type::F32;
  floats.outOfBounds = TensorMapSpec::Fill::NaN;
  EXPECT_TRUE(std::isnan(std::bit_cast<float>(
      load(floats).with("{0, 0}", "{16, 0}").run().out[14])));
}

TEST(TensorCopy, Im2col) {
  // Three images of 5 by 7 pixels. The bounding box has the rows -1 to 3, and
  // the columns -2, 0, 2 and 4.
  TestKernel column =
      load({.elementType = TensorMapSpec::Type::U32,
            .sizes = {8, 7, 5, 3},
            .byteStrides = {32, 224, 1120},
            .elementStrides = {1, 2, 1, 1}})
          .with(".2d", ".4d.im2col")
          .with("{0, 0}], [%bar]", "{4, 0, 2, 0}], [%bar], {1, 2}");
  column.pixels = {{-2, -1}, {-1, -1}, /*channels=*/4, /*pixels=*/64};
  column.gives(256, [](uint32_t n) {
    uint32_t pixel = 3 * 4 + 1 + n / 4, image = pixel / 20;
    uint32_t y = pixel / 4 % 5 - 1 + 2, x = pixel % 4 * 2 - 2 + 1;
    return image < 3 && y < 5 && x < 7
               ? ((image * 5 + y) * 7 + x) * 8 + 4 + n % 4
               : 0;
  });
  column.with("{4, 0, 2, 0}", "{4, 0, 4, 0}")
      .faults(FaultKind::InvalidOperand, "outside the bounding box");
  column.with("{1, 2}", "{256, 2}")
      .faults(FaultKind::InvalidOperand, "more than 8 bits");
  column.without(".im2col")
      .without(", {1, 2}")
      .faults(FaultKind::InvalidOperand, "the other im2col");
  for (auto [lower, words] : {std::pair(-129, "from -128 to 127"),
                              std::pair(6, "the bounding box is empty")}) {
    column.pixels->lower[0] = lower;
    expectFault(FaultKind::InvalidTensorMap, words, [&] { column.run(); });
  }
}

TEST(TensorCopy, RankFiveWithElementStrides) {
  TensorMapSpec map{.elementType = TensorMapSpec::Type::U32,
                    .sizes = {8, 8, 4, 4, 4},
                    .byteStrides = {32, 256, 1024, 4096},
                    .box = {4, 7, 4, 2, 2},
                    .elementStrides = {1, 2, 1, 1, 1}};
  load(map)
      .with(".2d", ".5d")
      .with("{0, 0}", "{4, 1, 0, 2, 1}")
      .gives(256, [](uint32_t n) {
        return 4 + n % 4 + 8 * (1 + n / 4 % 4 * 2) + 64 * (n / 16 % 4) +
               256 * (2 + n / 64 % 2) + 1024 * (1 + n / 128);
      });
}

TEST(TensorCopy, Swizzles) {
  load(matrix(16, Swizzle::Bytes64)).gives(256, [](uint32_t n) {
    return n / 16 * 32 + (n % 16 ^ n / 32 % 4 * 4);
  });
}

TEST(TensorCopy, WrongWaitsAndCounts) {
  TestKernel good = load(matrix(16));
  good.with(wait, "bar.sync 0;").faults(ReadBeforeWait, "cp.async.bulk.tensor");
  good.with(wait, "bar.sync 0;" + waitFor("%bar", "1"))
      .faults(ReadBeforeWait, "no wait");
  good.with(wait, "ret;").faults(BufferInUse, "the block ends");
  good.with("1024", "1040")
      .faults(BarrierMisuse, "expects 16 bytes that no copy brings");
  good.with("1024", "1008").faults(BarrierMisuse, "got 16 bytes more");
  good.with(loadBox, loadBox + replace(loadBox, "[%s]", "[%s+1024]"))
      .faults(BarrierMisuse, "too few bytes");
  good.with("ret;", "bar.sync 0;" + loadBox + "ret;")
      .faults(BufferInUse, "the block ends");
  // Thread 0 refills the buffer without having heard from its last reader.
  good.with("ld.shared.u32 %r0, [%slot];", "ld.shared.u32 %r0, [%s];" + loadBox)
      .faults(BufferInUse, "refilled while the ld.shared");
}

TEST(TensorCopy, BadOperands) {
  TestKernel good = load(matrix(16));
  good.with("[%s], [", "[%s+64], [").faults(Misaligned, "multiple of 128");
  good.with("[%s], [", "[%bar+-896], [").faults(OutOfBounds, "1024 bytes");
  good.with("{0, 0}", "{1, 0}").faults(Misaligned, "inner dimension");
  good.with(".2d", ".1d")
      .with("{0, 0}", "{0}")
      .faults(InvalidOperand, "rank 2");
  good.with("%map", "%in").faults(InvalidOperand, "not a tensor map");
  TensorMapSpec tooLong = matrix(16);
  tooLong.sizes[1] = 500;
  load(tooLong)
      .with("{0, 0}", "{0, 120}")
      .faults(OutOfBounds, "byte 16384 of in");
}

const TestKernel store{.body = R"(
  st.shared.u32 [%slot], %t;
  fence.proxy.async;
  bar.sync 0;
  @%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {16, 0}], [%s];
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group.read 0;
  bar.sync 1;
  st.shared.u32 [%slot], 0;)",
                       .threads = 256,
                       .map = matrix(16),
                       .mapsOutput = true};

TEST(TensorCopy, Stores) {
  store.gives(15 * 32 + 30, [](uint32_t n) {
    return n % 32 >= 16 && n % 32 < 30 ? n / 32 * 16 + n % 16 : 0;
  });
  store.without("fence.proxy.async;")
      .faults(MissingFence, "no fence.proxy.async");
  store.with("st.shared", "fence.proxy.async; st.shared")
      .with("%t;\n  fence.proxy.async;", "%t;")
      .faults(MissingFence, "st.shared");
  store.with("read 0", "read 1").faults(BufferInUse, "may still be reading");
  store.with("cp.async.bulk.wait", "ret; cp.async.bulk.wait")
      .faults(BufferInUse, "exits without waiting");
  store.with("st.shared", "@!%first st.shared")
      .faults(Uninitialized, "shared byte 0");
  store.with("{16, 0}", "{16, -1}").faults(InvalidOperand, "negative");
}

TEST(BulkCopy, Plain) {
  TestKernel plain = load(matrix(16))
                         .with(".tensor.2d", "")
                         .with("[%map, {0, 0}]", "[%in+16], 1024");
  plain.gives(256, [](uint32_t n) { return n + 4; });
  plain.with("+16]", "+8]").faults(Misaligned, "byte 8 of in");
  plain.with("], 1024, [", "], 1000, [").faults(Misaligned, "size");
  store.with(".tensor.2d", "")
      .with("[%map, {16, 0}], [%s]", "[%out], [%s], 1024")
      .gives(256, [](uint32_t n) { return n; });
}

} // namespace
