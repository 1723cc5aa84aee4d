//===- Device.h - Something that runs PTX -----------------------*- C++ -*-===//

#ifndef NCD_RUNTIME_DEVICE_H
#define NCD_RUNTIME_DEVICE_H

#include "ncd/Runtime/Array.h"
#include "ncd/Runtime/Card.h"

#include <array>

namespace ncd::runtime {

/// A pointer into a device's memory.
using Address = uint64_t;

/// A CUstream, or null for the default one. The simulator ignores it: its
/// work is done when a call returns.
using Stream = void *;

/// Kernels may assume that every buffer starts at a multiple of this.
constexpr uint64_t kBufferAlignment = 16;

/// The workspace and each array in it start at a multiple of this, so that no
/// two share a cache line.
constexpr uint64_t kWorkspaceAlignment = 256;

/// A tensor map in the driver's terms: axes run from the innermost.
struct TensorMapSpec {
  unsigned elementBytes = 0;
  Address base = 0;
  std::vector<uint64_t> sizes;
  /// Of all axes but the innermost.
  std::vector<uint64_t> byteStrides;
  std::vector<uint32_t> box;
  unsigned swizzleBytes = 0;
  unsigned l2PromotionBytes = 0;
  /// Other elements are only moved, but a copy may add these.
  bool isF32 = false;
  std::vector<uint32_t> steps;
  /// The corners of an im2col map. The first of its `box` is then the channels
  /// of a pixel, and the last the pixels of a column.
  std::vector<int32_t> lower, upper;
};

/// The bytes of one kernel parameter; a tensor map needs them all.
struct ParameterBytes {
  std::array<std::byte, 128> data;
  size_t size = 0;
};

struct LaunchShape {
  std::array<uint32_t, 3> grid, block, cluster;
  uint32_t sharedBytes = 0;

  bool hasClusters() const {
    return cluster != std::array<uint32_t, 3>{1, 1, 1};
  }
};

/// What the simulator counted in a launch, by name; empty on a GPU.
using Counters = std::vector<std::pair<StringRef, uint64_t>>;

/// PTX that a device has loaded. It must not outlive the device.
class DeviceModule {
public:
  virtual ~DeviceModule() = default;
  virtual Expected<Counters> launch(const std::string &kernel,
                                    const LaunchShape &shape,
                                    ArrayRef<ParameterBytes> parameters,
                                    Stream stream) = 0;
};

/// The end of the work that a stream had when this was made. It may outlive the
/// stream, but not the device.
class Event {
public:
  virtual ~Event() = default;
  virtual Expected<bool> hasPassed() const = 0;
  virtual Error wait() const = 0;
  /// Makes later work on `stream` wait for it.
  virtual Error precede(Stream stream) const = 0;
};

/// A GPU or the simulator. Several threads may use one at once.
class Device {
public:
  virtual ~Device() = default;

  /// Such as "NVIDIA H100 (sm_90)".
  virtual std::string getDescription() const = 0;
  virtual bool isSimulator() const = 0;
  /// Nothing for the simulator.
  virtual std::optional<Card> getCard() const = 0;

  virtual Expected<std::unique_ptr<DeviceModule>> load(const std::string &ptx,
                                                       StringRef target) = 0;

  /// Uninitialised memory of at least one byte. Messages call it `name`.
  virtual Expected<Address> allocate(uint64_t bytes, StringRef name) = 0;
  /// The work that uses the memory must be over.
  virtual Error free(Address address) = 0;

  /// The same for memory that only work on `stream` uses, between these two
  /// calls. On a GPU with memory pools neither waits, and a CUDA graph that
  /// captures them owns the memory.
  virtual Expected<Address> allocateOn(Stream stream, uint64_t bytes,
                                       StringRef name);
  virtual Error freeOn(Stream stream, Address address);

  /// These two return when the copy is complete.
  virtual Error upload(Address to, const void *from, uint64_t bytes) = 0;
  virtual Error download(void *to, Address from, uint64_t bytes) = 0;

  virtual Error copy(Address to, Address from, uint64_t bytes,
                     Stream stream) = 0;
  virtual Error clear(Address to, uint64_t bytes, Stream stream) = 0;
  /// Waits for `stream`, and reports a fault of the work on it.
  virtual Error synchronize(Stream stream) = 0;
  virtual Error synchronizeAll() = 0;
  /// Null if there will be nothing to wait for: on the simulator, and while a
  /// CUDA graph captures `stream`.
  virtual Expected<std::unique_ptr<Event>> record(Stream stream) = 0;

  virtual Error encodeTensorMap(const TensorMapSpec &spec,
                                ParameterBytes &map) = 0;
};

/// `seed` chooses how warps interleave, which must not change any result.
std::unique_ptr<Device> createSimulator(uint64_t seed = 0);

/// Asks the driver about a GPU, without taking any of its memory. One that is
/// too old for ncd's kernels is an error, here and below.
Expected<Card> findCard(int ordinal = 0);

/// Opens the driver, and the GPU's primary context: the one that the CUDA
/// runtime and PyTorch use, so their pointers and streams are valid here.
Expected<std::unique_ptr<Device>> openCUDADevice(int ordinal = 0);

/// Device memory that is freed with its owner.
class DeviceMemory {
public:
  DeviceMemory() = default;
  /// With `stream`, as by `Device::allocateOn`.
  static Expected<DeviceMemory> allocate(Device &device, uint64_t bytes,
                                         StringRef name,
                                         std::optional<Stream> stream = {});
  DeviceMemory(DeviceMemory &&other) noexcept { *this = std::move(other); }
  DeviceMemory &operator=(DeviceMemory &&other) noexcept {
    std::swap(device, other.device);
    std::swap(address, other.address);
    std::swap(stream, other.stream);
    return *this;
  }
  ~DeviceMemory();

  Address getAddress() const { return address; }

private:
  Device *device = nullptr;
  Address address = 0;
  std::optional<Stream> stream;
};

} // namespace ncd::runtime

#endif // NCD_RUNTIME_DEVICE_H
