//===- CUDADriver.h - The driver functions that ncd calls -------*- C++ -*-===//
//
// Declared here so that building needs no CUDA toolkit. A unit test compares
// the constants and layouts with cuda.h wherever a toolkit is installed.
//
//===----------------------------------------------------------------------===//

#ifndef NCD_LIB_RUNTIME_CUDADRIVER_H
#define NCD_LIB_RUNTIME_CUDADRIVER_H

#include "ncd/Runtime/Device.h"

#include <bit>

namespace ncd::runtime::cuda {

using Result = int;
using Handle = void *;

constexpr Result kSuccess = 0;
constexpr Result kNotReady = 600;
constexpr int kDeviceSms = 16;
constexpr int kDeviceComputeCapabilityMajor = 75;
constexpr int kDeviceComputeCapabilityMinor = 76;
constexpr int kDeviceMaxSharedMemoryPerSm = 81;
constexpr int kDeviceMaxSharedMemoryPerBlockOptIn = 97;
constexpr int kDeviceHasMemoryPools = 115;
constexpr int kCaptureModeRelaxed = 2;
constexpr int kCaptureStatusNone = 0;
constexpr unsigned kEventWithoutTiming = 2;
constexpr int kFunctionMaxDynamicSharedBytes = 8;
constexpr int kJitErrorLogBuffer = 5;
constexpr int kJitErrorLogBufferBytes = 6;
constexpr int kLaunchClusterDimension = 4;
/// The tensor map types of unsigned integers of 1, 2, 4 and 8 bytes, and of
/// f32. Only a copy that adds interprets its elements.
constexpr int kTensorMapTypes[] = {0, 1, 2, 4}, kTensorMapFloat32 = 7;
inline int encodeElementType(unsigned bytes, bool isF32) {
  return isF32 ? kTensorMapFloat32 : kTensorMapTypes[std::countr_zero(bytes)];
}

/// Both enumerations count doublings from their smallest size.
constexpr int encodeSwizzle(unsigned bytes) {
  return std::bit_width(bytes / 32);
}
constexpr int encodeL2Promotion(unsigned bytes) {
  return std::bit_width(bytes / 64);
}

/// The driver refuses to encode into a map that is not aligned.
struct alignas(128) TensorMap {
  std::array<std::byte, 128> bytes;
};

struct LaunchAttribute {
  int id = 0;
  alignas(8) std::array<uint32_t, 16> value = {};
};

struct LaunchConfig {
  std::array<uint32_t, 3> grid, block;
  uint32_t sharedBytes;
  Stream stream;
  LaunchAttribute *attributes;
  uint32_t numAttributes;
};

/// A driver function, which knows its own name for messages.
template <typename... Params>
struct Function {
  const char *name;
  Result (*pointer)(Params...) = nullptr;
};

/// All of these exist from CUDA 12.0 on, as does the PTX that ncd writes.
#define NCD_CUDA_FUNCTIONS(X)                                                  \
  X(cuGetErrorName, Result, const char **)                                     \
  X(cuGetErrorString, Result, const char **)                                   \
  X(cuInit, unsigned)                                                          \
  X(cuDriverGetVersion, int *)                                                 \
  X(cuDeviceGet, int *, int)                                                   \
  X(cuDeviceGetName, char *, int, int)                                         \
  X(cuDeviceGetAttribute, int *, int, int)                                     \
  X(cuDevicePrimaryCtxRetain, Handle *, int)                                   \
  X(cuDevicePrimaryCtxRelease_v2, int)                                         \
  X(cuCtxPushCurrent_v2, Handle)                                               \
  X(cuCtxPopCurrent_v2, Handle *)                                              \
  X(cuCtxSynchronize)                                                          \
  X(cuThreadExchangeStreamCaptureMode, int *)                                  \
  X(cuModuleLoadDataEx, Handle *, const void *, unsigned, int *, void **)      \
  X(cuModuleUnload, Handle)                                                    \
  X(cuModuleGetFunction, Handle *, Handle, const char *)                       \
  X(cuFuncSetAttribute, Handle, int, int)                                      \
  X(cuLaunchKernelEx, const LaunchConfig *, Handle, void **, void **)          \
  X(cuMemAlloc_v2, Address *, size_t)                                          \
  X(cuMemFree_v2, Address)                                                     \
  X(cuMemAllocAsync, Address *, size_t, Stream)                                \
  X(cuMemFreeAsync, Address, Stream)                                           \
  X(cuMemcpyHtoD_v2, Address, const void *, size_t)                            \
  X(cuMemcpyDtoH_v2, void *, Address, size_t)                                  \
  X(cuMemcpyDtoDAsync_v2, Address, Address, size_t, Stream)                    \
  X(cuMemsetD8Async, Address, unsigned char, size_t, Stream)                   \
  X(cuStreamSynchronize, Stream)                                               \
  X(cuStreamIsCapturing, Stream, int *)                                        \
  X(cuStreamWaitEvent, Stream, Handle, unsigned)                               \
  X(cuEventCreate, Handle *, unsigned)                                         \
  X(cuEventDestroy_v2, Handle)                                                 \
  X(cuEventRecord, Handle, Stream)                                             \
  X(cuEventQuery, Handle)                                                      \
  X(cuEventSynchronize, Handle)                                                \
  X(cuTensorMapEncodeTiled, void *, int, uint32_t, void *, const uint64_t *,   \
    const uint64_t *, const uint32_t *, const uint32_t *, int, int, int, int)  \
  X(cuTensorMapEncodeIm2col, void *, int, uint32_t, void *, const uint64_t *,  \
    const uint64_t *, const int *, const int *, uint32_t, uint32_t,            \
    const uint32_t *, int, int, int, int)

struct Driver {
#define NCD_DECLARE(name, ...) Function<__VA_ARGS__> name{#name};
  NCD_CUDA_FUNCTIONS(NCD_DECLARE)
#undef NCD_DECLARE

  /// Loads libcuda and finds the functions.
  static Expected<Driver> open();

  /// Starts the driver, and asks it about a GPU.
  Expected<Card> findCard(int ordinal) const;

  /// The driver's own words for `result`, unless that is success.
  Error check(const char *function, Result result) const;

  template <typename... Params>
  Error call(const Function<Params...> &function,
             std::type_identity_t<Params>... args) const {
    return check(function.name, function.pointer(args...));
  }
};

} // namespace ncd::runtime::cuda

#endif // NCD_LIB_RUNTIME_CUDADRIVER_H
