//===- PTX.cpp - Fuzzes parsing and running PTX ---------------------------===//

#include "ncd/Simulator/Simulator.h"

using namespace ncd::sim;

/// Every parameter is the one buffer's address, or a tensor map of it.
static void run(const Module &code, const std::string &kernel) {
  constexpr size_t bytes = 4096;
  Machine gpu({.threads = 1, .workLimit = 2000});
  Address buffer = gpu.allocate(bytes);
  gpu.write(buffer, std::vector<char>(bytes, 1).data(), bytes);
  TensorMap map =
      encodeTensorMap({.base = buffer,
                       .sizes = {128, 32},
                       .byteStrides = {128},
                       .box = {128, 8},
                       .elementStrides = {1, 1},
                       .swizzling = TensorMapSpec::Swizzle::Bytes128});
  Launch config{.grid = {2}, .block = {128}, .dynamicSharedBytes = 4096};
  for (size_t size : code.getParameterSizes(kernel)) {
    if (size == map.size())
      config.addParameter(map);
    else
      config.addParameter(buffer);
    config.parameters.back().resize(size);
  }
  gpu.launch(code, kernel, config);
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) try {
  Module code({data, size});
  for (const std::string &kernel : code.getKernelNames())
    run(code, kernel);
  return 0;
} catch (const Fault &) {
  return 0;
}
