//===- TensorMapTest.cpp - Tensor maps from the stand-in driver -----------===//

#include "ncd/Runtime/Device.h"

#include "gtest/gtest.h"

#include <dlfcn.h>

using namespace ncd::runtime;

/// Bit 85 of the map of 64 halves in each of these rows, which are 1 KiB apart.
static bool hasBit85(Device &device, uint64_t rows) {
  ParameterBytes map;
  llvm::cantFail(device.encodeTensorMap({.elementBytes = 2,
                                         .base = 256,
                                         .sizes = {64, rows},
                                         .byteStrides = {1024},
                                         .box = {64, 8},
                                         .steps = {1, 1}},
                                        map));
  return (map.data[10] & std::byte{0x20}) != std::byte{};
}

TEST(TensorMap, OfASmallArrayIsMendedOnBlackwell) {
  // In a process of its own, since a driver cannot be unloaded.
  auto encode = [] {
    setenv("NCD_SIM_CAPABILITY", "120", /*overwrite=*/1);
    dlopen(NCD_STAND_IN, RTLD_NOW);
    std::unique_ptr<Device> device = llvm::cantFail(openCUDADevice());
    llvm::errs() << "small " << hasBit85(*device, 128) << ", large "
                 << hasBit85(*device, 129);
    std::_Exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(encode(), testing::ExitedWithCode(0), "small 0, large 1");
}
