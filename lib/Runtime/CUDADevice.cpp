//===- CUDADevice.cpp - A GPU, through the CUDA driver --------------------===//

#include "CUDADriver.h"
#include "ncd/Runtime/Bundle.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"

#include <bit>
#include <mutex>

using namespace ncd;
using namespace ncd::runtime;
using namespace ncd::runtime::cuda;

namespace {
class CUDADevice final : public Device {
public:
  explicit CUDADevice(const Driver &driver) : driver(driver) {}
  ~CUDADevice() override {
    if (context)
      llvm::consumeError(
          driver.call(driver.cuDevicePrimaryCtxRelease_v2, handle));
  }

  Error open(int ordinal);

  /// Calls the driver in this GPU's context, and puts the caller's back.
  template <typename... Params>
  Result invoke(const Function<Params...> &function,
                std::type_identity_t<Params>... args) const {
    if (Result pushed = driver.cuCtxPushCurrent_v2.pointer(context))
      return pushed;
    Result result = function.pointer(args...);
    Handle popped = nullptr;
    Result restored = driver.cuCtxPopCurrent_v2.pointer(&popped);
    return result != kSuccess ? result : restored;
  }

  template <typename... Params>
  Error call(const Function<Params...> &function,
             std::type_identity_t<Params>... args) const {
    return driver.check(function.name, invoke(function, args...));
  }

  /// For a call that concerns no graph, but that would by default spoil any
  /// that is being captured, even by another thread.
  template <typename Param>
  Result invokeBesideCapture(const Function<Param> &function,
                             std::type_identity_t<Param> argument) const {
    int mode = kCaptureModeRelaxed;
    if (Result relaxed =
            invoke(driver.cuThreadExchangeStreamCaptureMode, &mode))
      return relaxed;
    Result result = invoke(function, argument);
    Result restored = invoke(driver.cuThreadExchangeStreamCaptureMode, &mode);
    return result != kSuccess ? result : restored;
  }

  template <typename Param>
  Error callBesideCapture(const Function<Param> &function,
                          std::type_identity_t<Param> argument) const {
    return driver.check(function.name, invokeBesideCapture(function, argument));
  }

  Expected<bool> isCapturing(Stream stream) const {
    int status = kCaptureStatusNone;
    if (Error error = call(driver.cuStreamIsCapturing, stream, &status))
      return error;
    return status != kCaptureStatusNone;
  }

  std::string getDescription() const override {
    return llvm::formatv("{0} (sm_{1})", card.name, card.computeCapability);
  }
  std::optional<Card> getCard() const override { return card; }
  bool isSimulator() const override { return false; }

  Expected<std::unique_ptr<DeviceModule>> load(const std::string &ptx,
                                               StringRef target) override;

  Expected<Address> allocate(uint64_t bytes, StringRef) override {
    Address address = 0;
    if (Error error = call(driver.cuMemAlloc_v2, &address, bytes))
      return error;
    return address;
  }

  Error free(Address address) override {
    return callBesideCapture(driver.cuMemFree_v2, address);
  }

  Expected<Address> allocateOn(Stream stream, uint64_t bytes,
                               StringRef name) override {
    if (!hasPools)
      return Device::allocateOn(stream, bytes, name);
    Address address = 0;
    if (Error error = call(driver.cuMemAllocAsync, &address, bytes, stream))
      return error;
    return address;
  }

  Error freeOn(Stream stream, Address address) override {
    return hasPools ? call(driver.cuMemFreeAsync, address, stream)
                    : Device::freeOn(stream, address);
  }

  Error upload(Address to, const void *from, uint64_t bytes) override {
    if (Error error = call(driver.cuMemcpyHtoD_v2, to, from, bytes))
      return error;
    // A copy from pageable memory may return before it has reached the device.
    return synchronize(nullptr);
  }

  Error download(void *to, Address from, uint64_t bytes) override {
    return call(driver.cuMemcpyDtoH_v2, to, from, bytes);
  }

  Error copy(Address to, Address from, uint64_t bytes, Stream stream) override {
    return call(driver.cuMemcpyDtoDAsync_v2, to, from, bytes, stream);
  }

  Error clear(Address to, uint64_t bytes, Stream stream) override {
    return call(driver.cuMemsetD8Async, to, 0, bytes, stream);
  }

  Error synchronize(Stream stream) override {
    return call(driver.cuStreamSynchronize, stream);
  }

  Error synchronizeAll() override { return call(driver.cuCtxSynchronize); }

  Expected<std::unique_ptr<Event>> record(Stream stream) override;

  Error encodeTensorMap(const TensorMapSpec &spec,
                        ParameterBytes &map) override;

  const Driver driver;
  Card card;

private:
  int handle = 0, hasPools = 0;
  Handle context = nullptr;
};

class CUDAEvent final : public Event {
public:
  CUDAEvent(const CUDADevice &device, Handle event)
      : device(device), driver(device.driver), event(event) {}
  ~CUDAEvent() override { device.invoke(driver.cuEventDestroy_v2, event); }

  Expected<bool> hasPassed() const override {
    Result result = device.invokeBesideCapture(driver.cuEventQuery, event);
    if (result == kSuccess || result == kNotReady)
      return result == kSuccess;
    return driver.check(driver.cuEventQuery.name, result);
  }

  Error wait() const override {
    return device.callBesideCapture(driver.cuEventSynchronize, event);
  }

  Error precede(Stream stream) const override {
    Expected<bool> capturing = device.isCapturing(stream);
    if (!capturing)
      return capturing.takeError();
    // A graph may not depend on work from outside it.
    return *capturing ? wait()
                      : device.call(driver.cuStreamWaitEvent, stream, event, 0);
  }

private:
  const CUDADevice &device;
  const Driver &driver;
  Handle event;
};

class CUDAModule final : public DeviceModule {
public:
  CUDAModule(const CUDADevice &device, Handle module)
      : device(device), driver(device.driver), module(module) {}
  ~CUDAModule() override {
    device.invokeBesideCapture(driver.cuModuleUnload, module);
  }

  Expected<Counters> launch(const std::string &kernel, const LaunchShape &shape,
                            ArrayRef<ParameterBytes> parameters,
                            Stream stream) override;

private:
  struct Kernel {
    Handle function = nullptr;
    uint32_t allowedSharedBytes = 0;
  };

  Expected<Handle> prepare(const std::string &name, uint32_t sharedBytes);

  const CUDADevice &device;
  const Driver &driver;
  Handle module;
  std::mutex mutex;
  llvm::StringMap<Kernel> kernels;
};
} // namespace

Error CUDADevice::open(int ordinal) {
  if (Error error = driver.findCard(ordinal).moveInto(card))
    return error;
  if (Error error = driver.call(driver.cuDeviceGet, &handle, ordinal))
    return error;
  if (Error error = driver.call(driver.cuDeviceGetAttribute, &hasPools,
                                kDeviceHasMemoryPools, handle))
    return error;
  return driver.call(driver.cuDevicePrimaryCtxRetain, &context, handle);
}

Expected<std::unique_ptr<Event>> CUDADevice::record(Stream stream) {
  Expected<bool> capturing = isCapturing(stream);
  if (!capturing)
    return capturing.takeError();
  if (*capturing)
    return nullptr;
  Handle created = nullptr;
  if (Error error = call(driver.cuEventCreate, &created, kEventWithoutTiming))
    return error;
  auto event = std::make_unique<CUDAEvent>(*this, created);
  if (Error error = call(driver.cuEventRecord, created, stream))
    return error;
  return event;
}

Expected<std::unique_ptr<DeviceModule>> CUDADevice::load(const std::string &ptx,
                                                         StringRef target) {
  Architecture needed = Architecture::parse(target).value_or(Architecture());
  unsigned present = card.computeCapability;
  if (present < needed.computeCapability ||
      (needed.exact && present != needed.computeCapability))
    return makeError("the bundle is for {0}, which {1} cannot run; compile "
                     "on this machine, or with --target sm_80",
                     target, getDescription());
  char log[4096] = {};
  int options[] = {kJitErrorLogBuffer, kJitErrorLogBufferBytes};
  void *values[] = {log, std::bit_cast<void *>(sizeof(log) - 1)};
  Handle module = nullptr;
  if (Error error = call(driver.cuModuleLoadDataEx, &module, ptx.c_str(), 2,
                         options, values))
    return makeError("{0}{1}{2}", toString(std::move(error)), *log ? "\n" : "",
                     StringRef(log).rtrim());
  return std::make_unique<CUDAModule>(*this, module);
}

/// On Blackwell, some drivers set bit 85 in the map of an array that has gaps
/// and spans less than 128 KiB, and TMA then reaches outside it. NVIDIA's
/// release notes for driver 595.71 say to clear the bit.
static void mendSmallMap(const TensorMapSpec &spec, TensorMap &map) {
  constexpr uint64_t kLeastSpan = 128 << 10;
  constexpr unsigned kBit = 85;
  uint64_t span = spec.sizes.front() * spec.elementBytes;
  for (auto [size, stride] :
       llvm::zip(llvm::drop_begin(spec.sizes), spec.byteStrides))
    span += (size - 1) * stride;
  if (span < kLeastSpan)
    map.bytes[kBit / 8] &= ~std::byte{1 << kBit % 8};
}

Error CUDADevice::encodeTensorMap(const TensorMapSpec &spec,
                                  ParameterBytes &map) {
  // A map of rank 1 has no strides, yet the pointer must not be null.
  std::array<uint64_t, 4> byteStrides = {};
  llvm::copy(spec.byteStrides, byteStrides.begin());
  TensorMap encoded = {};
  auto encode = [&](const auto &function, auto... box) {
    return call(
        function, &encoded, encodeElementType(spec.elementBytes, spec.isF32),
        spec.sizes.size(), std::bit_cast<void *>(spec.base), spec.sizes.data(),
        byteStrides.data(), box..., spec.steps.data(), /*interleave=*/0,
        encodeSwizzle(spec.swizzleBytes),
        encodeL2Promotion(spec.l2PromotionBytes),
        /*fill with zeros=*/0);
  };
  Error error =
      spec.lower.empty()
          ? encode(driver.cuTensorMapEncodeTiled, spec.box.data())
          : encode(driver.cuTensorMapEncodeIm2col, spec.lower.data(),
                   spec.upper.data(), spec.box.front(), spec.box.back());
  if (card.computeCapability >= 100 && card.computeCapability < 130)
    mendSmallMap(spec, encoded);
  map = {encoded.bytes, encoded.bytes.size()};
  return error;
}

Expected<Handle> CUDAModule::prepare(const std::string &name,
                                     uint32_t sharedBytes) {
  std::scoped_lock lock(mutex);
  Kernel &kernel = kernels[name];
  if (!kernel.function)
    if (Error error = device.call(driver.cuModuleGetFunction, &kernel.function,
                                  module, name.c_str()))
      return error;
  if (sharedBytes <= kernel.allowedSharedBytes)
    return kernel.function;
  if (sharedBytes > static_cast<uint32_t>(device.card.sharedBytesPerBlock))
    return makeError("it needs {0} bytes of shared memory, and a block of {1} "
                     "has {2}; compile on this machine, or with a --gpu that "
                     "describes this GPU",
                     sharedBytes, device.getDescription(),
                     device.card.sharedBytesPerBlock);
  // A kernel must ask for more than 48 KiB before it is launched.
  if (Error error = device.call(driver.cuFuncSetAttribute, kernel.function,
                                kFunctionMaxDynamicSharedBytes,
                                static_cast<int>(sharedBytes)))
    return error;
  kernel.allowedSharedBytes = sharedBytes;
  return kernel.function;
}

Expected<Counters> CUDAModule::launch(const std::string &kernel,
                                      const LaunchShape &shape,
                                      ArrayRef<ParameterBytes> parameters,
                                      Stream stream) {
  Expected<Handle> function = prepare(kernel, shape.sharedBytes);
  if (!function)
    return function.takeError();
  llvm::SmallVector<void *, 16> pointers;
  for (const ParameterBytes &parameter : parameters)
    pointers.push_back(const_cast<std::byte *>(parameter.data.data()));
  LaunchAttribute cluster{kLaunchClusterDimension};
  llvm::copy(shape.cluster, cluster.value.begin());
  bool clustered = shape.hasClusters();
  LaunchConfig config{shape.grid,
                      shape.block,
                      shape.sharedBytes,
                      stream,
                      clustered ? &cluster : nullptr,
                      clustered ? 1u : 0u};
  if (Error error = device.call(driver.cuLaunchKernelEx, &config, *function,
                                pointers.data(), nullptr))
    return error;
  return Counters();
}

Expected<std::unique_ptr<Device>> runtime::openCUDADevice(int ordinal) {
  Expected<Driver> driver = Driver::open();
  if (!driver)
    return driver.takeError();
  auto device = std::make_unique<CUDADevice>(*driver);
  if (Error error = device->open(ordinal))
    return locate(llvm::formatv("cannot open GPU {0}", ordinal),
                  std::move(error));
  return device;
}
