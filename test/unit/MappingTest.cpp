//===- MappingTest.cpp - Tests of placeProduct and mapKernel --------------===//

#include "ncd/Mapping/Mapping.h"

#include "mlir/IR/Builders.h"

#include <gtest/gtest.h>

using namespace ncd;

namespace {
struct MappingTest : testing::Test {
  static Launch getLaunch(llvm::StringRef target, int64_t warps = 8) {
    return {&llvm::cantFail(Arch::find(target)), /*sms=*/4,
            /*sharedLimit=*/200 << 10, warps, /*stages=*/4};
  }

  /// A matrix product whose steps load two tiles of 16 KiB, on a grid of 8 by
  /// 8 blocks.
  Outline outlineMatmul(const Launch &launch) {
    Outline outline{launch};
    outline.loops.push_back({.span = {1, 8}});
    outline.grid.assign(2, {.blocks = 8, .fixed = true});
    for (bool left : {true, false}) {
      Outline::Buffer &buffer = outline.buffers.emplace_back();
      buffer.loop = 0;
      buffer.kind = Outline::Buffer::Load;
      buffer.bytes = TileBytes;
      buffer.life = {2, 6};
      buffer.engine = Engine::Tma;
      buffer.byRow = left;
      buffer.byColumn = !left;
      buffer.divisible = true;
    }
    outline.products.push_back({halves,
                                {.loop = 0},
                                placeProduct(halves, launch),
                                Outline::Product::Carried,
                                /*lhsBuffer=*/0,
                                /*rhsBuffer=*/1});
    return outline;
  }

  static constexpr int64_t TileBytes = 16 << 10;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::Builder builder{&context};
  mlir::Type f16 = builder.getF16Type(), f32 = builder.getF32Type();
  MatrixProduct halves{f16, f32, 128, 128, 64};
  Launch ampere = getLaunch("sm_80"), hopper = getLaunch("sm_90a");
};
} // namespace

TEST_F(MappingTest, TakesTheBestUnitThatFitsTheShapeAndTheWarps) {
  EXPECT_EQ(placeProduct(halves, hopper).unit, Unit::Wgmma);
  EXPECT_EQ(placeProduct(halves, ampere).unit, Unit::Mma);
  EXPECT_EQ(placeProduct(halves, getLaunch("sm_90a", 2)).unit, Unit::Mma);
  EXPECT_EQ(placeProduct({f16, f32, 48, 128, 64}, hopper).unit, Unit::Mma);
  EXPECT_EQ(placeProduct({f16, f32, 128, 128, 24}, hopper).unit, Unit::Fma);
}

TEST_F(MappingTest, RoundsToTf32OnlyWithLeave) {
  MatrixProduct floats{f32, f32, 128, 128, 64};
  EXPECT_EQ(placeProduct(floats, ampere).unit, Unit::Fma);
  ampere.tf32 = true;
  EXPECT_EQ(placeProduct(floats, ampere).unit, Unit::Mma);
}

TEST_F(MappingTest, RemakesNarrowOperandsThatAnInstructionCannotRead) {
  mlir::Type i8 = builder.getI8Type();
  Placement bytes = placeProduct(
      {i8, builder.getI32Type(), 128, 128, 64, true, /*rhsAlongK=*/false},
      hopper);
  EXPECT_EQ(bytes.operands, i8);
  EXPECT_FALSE(bytes.lhsRemade);
  EXPECT_TRUE(bytes.rhsRemade);

  MatrixProduct fp8{builder.getType<mlir::Float8E4M3FNType>(), f32, 128, 128,
                    64};
  EXPECT_TRUE(placeProduct(fp8, hopper).isPromoted());
  EXPECT_EQ(placeProduct(fp8, ampere).operands, f16);
  fp8.rhsAlongK = false;
  EXPECT_EQ(placeProduct(fp8, hopper).operands, f16);
}

TEST_F(MappingTest, GivesWarpsWholeRowsOnlyIfTheRowsGoOn) {
  ampere.warps = 4;
  EXPECT_EQ(placeProduct(halves, ampere).warpsAlongM, 2);
  halves.chained = true;
  EXPECT_EQ(placeProduct(halves, ampere).warpsAlongM, 4);
}

TEST_F(MappingTest, NeverGoesBeyondAGivenProduct) {
  halves.lhsLoaded = false;
  EXPECT_TRUE(placeProduct(halves, hopper).lhsInRegisters);
  halves.given.lhsInRegisters = false;
  EXPECT_FALSE(placeProduct(halves, hopper).lhsInRegisters);
  halves.given.unit = Unit::Mma;
  EXPECT_EQ(placeProduct(halves, hopper).unit, Unit::Mma);
  // Three warps cannot share 128 rows.
  halves.given.warpsAlongM = 3;
  EXPECT_EQ(placeProduct(halves, hopper).warpsAlongM, 8);
}

TEST_F(MappingTest, AddsAProducerOnlyForAsynchronousProducts) {
  Mapping fed = mapKernel(outlineMatmul(hopper));
  EXPECT_EQ(fed.buffers[0].engine, Engine::Tma);
  EXPECT_EQ(fed.threads, 384);
  EXPECT_EQ(fed.registers, 240);
  EXPECT_EQ(fed.sharedBytes, 2 * 4 * (TileBytes + BarrierPairBytes));
  EXPECT_TRUE(fed.loops[0].overlaps);

  for (llvm::StringRef target : {"sm_80", "sm_120"}) {
    Mapping plain = mapKernel(outlineMatmul(getLaunch(target)));
    EXPECT_EQ(plain.buffers[0].engine, Engine::Async);
    EXPECT_EQ(plain.threads, 256);
    EXPECT_EQ(plain.sharedBytes, 2 * 4 * TileBytes);
    EXPECT_EQ(plain.persistentBlocks, 0);
    EXPECT_FALSE(plain.loops[0].overlaps);
  }
}

TEST_F(MappingTest, GathersWithAWholeWarpgroup) {
  auto map = [&](Launch launch) {
    launch.cluster = 2;
    Outline outline = outlineMatmul(launch);
    outline.buffers[0].engine = Engine::Gather;
    return mapKernel(outline);
  };
  Mapping fed = map(hopper);
  EXPECT_EQ(fed.buffers[0].engine, Engine::Gather);
  EXPECT_EQ(fed.buffers[1].engine, Engine::Tma);
  EXPECT_FALSE(fed.buffers[0].multicast);
  EXPECT_EQ(fed.registers, 224);
  EXPECT_EQ(fed.roles.producerRegisters, 56);
  EXPECT_TRUE(fed.loops[0].overlaps);
  EXPECT_EQ(fed.persistentBlocks, 4);
  for (const Launch &launch : {ampere, getLaunch("sm_90a", 4)})
    EXPECT_EQ(map(launch).buffers[0].engine, Engine::Async);
}

TEST_F(MappingTest, DropsStagesUntilSharedMemoryHoldsThem) {
  ampere.sharedLimit = 5 * TileBytes;
  Mapping fewer = mapKernel(outlineMatmul(ampere));
  EXPECT_EQ(fewer.buffers[0].slots, 2);
  EXPECT_EQ(fewer.wantedBytes, 8 * TileBytes);

  ampere.sharedLimit = TileBytes;
  Mapping tooLarge = mapKernel(outlineMatmul(ampere));
  EXPECT_EQ(tooLarge.buffers[0].slots, 1);
  EXPECT_EQ(tooLarge.sharedBytes, 2 * TileBytes);
}

TEST_F(MappingTest, LeavesCopiesWithoutATensorMapToCpAsync) {
  Outline outline = outlineMatmul(hopper);
  outline.tensorMaps = 1;
  Mapping mapping = mapKernel(outline);
  EXPECT_EQ(mapping.buffers[0].engine, Engine::Tma);
  EXPECT_EQ(mapping.buffers[1].engine, Engine::Async);
  EXPECT_FALSE(mapping.loops[0].overlaps);
}

TEST_F(MappingTest, SharesInAClusterWhatItsBlocksAllLoad) {
  hopper.cluster = 2;
  Outline outline = outlineMatmul(hopper);
  Mapping mapping = mapKernel(outline);
  EXPECT_EQ(mapping.cluster, 2);
  EXPECT_TRUE(mapping.buffers[0].multicast);
  EXPECT_FALSE(mapping.buffers[1].multicast);

  outline.grid.back().blocks = 7;
  EXPECT_EQ(mapKernel(outline).cluster, 1);
}

TEST_F(MappingTest, PersistsOnlyWhereBlocksWeighTheSame) {
  Outline outline = outlineMatmul(hopper);
  EXPECT_EQ(mapKernel(outline).persistentBlocks, hopper.sms);

  outline.grid.back().work = Outline::GridAxis::Uneven;
  EXPECT_EQ(mapKernel(outline).persistentBlocks, 0);

  // Pairs from both ends weigh the same, unless a band reorders them.
  outline.grid.back().work = Outline::GridAxis::Growing;
  outline.given.band = 1;
  Mapping paired = mapKernel(outline);
  EXPECT_EQ(paired.persistentBlocks, hopper.sms);
  EXPECT_TRUE(paired.paired);
  EXPECT_TRUE(paired.longestFirst);
}
