//===- SimulatorDevice.cpp - The simulator as a device --------------------===//

#include "CUDADriver.h"
#include "ncd/Simulator/Im2col.h"

#include <bit>
#include <mutex>

using namespace ncd;
using namespace ncd::runtime;

namespace {
class SimulatorDevice final : public Device {
public:
  explicit SimulatorDevice(uint64_t seed) : machine({.seed = seed}) {}

  /// Runs `action` alone on the machine, and turns its faults into errors.
  Error use(llvm::function_ref<void(sim::Machine &)> action) {
    std::scoped_lock lock(mutex);
    try {
      action(machine);
    } catch (const std::bad_alloc &) {
      return makeError("the simulator is out of host memory");
    } catch (const std::exception &fault) {
      return llvm::createStringError(fault.what());
    }
    return Error::success();
  }

  std::string getDescription() const override { return "the simulator"; }
  bool isSimulator() const override { return true; }
  std::optional<Card> getCard() const override { return std::nullopt; }

  Expected<std::unique_ptr<DeviceModule>> load(const std::string &ptx,
                                               StringRef target) override;

  Expected<Address> allocate(uint64_t bytes, StringRef name) override {
    Address address = 0;
    if (Error error = use([&](sim::Machine &gpu) {
          address = gpu.allocate(bytes, name.str());
        }))
      return error;
    return address;
  }

  Error free(Address address) override {
    return use([&](sim::Machine &gpu) { gpu.free(address); });
  }

  Error upload(Address to, const void *from, uint64_t bytes) override {
    return use([&](sim::Machine &gpu) { gpu.write(to, from, bytes); });
  }

  Error download(void *to, Address from, uint64_t bytes) override {
    return use([&](sim::Machine &gpu) { gpu.read(to, from, bytes); });
  }

  Error copy(Address to, Address from, uint64_t bytes, Stream) override {
    return use([&](sim::Machine &gpu) {
      std::vector<std::byte> data(bytes);
      gpu.read(data.data(), from, bytes);
      gpu.write(to, data.data(), bytes);
    });
  }

  Error clear(Address to, uint64_t bytes, Stream) override {
    return use([&](sim::Machine &gpu) {
      gpu.write(to, std::vector<std::byte>(bytes).data(), bytes);
    });
  }

  Error synchronize(Stream) override { return Error::success(); }
  Error synchronizeAll() override { return Error::success(); }
  Expected<std::unique_ptr<Event>> record(Stream) override { return nullptr; }

  Error encodeTensorMap(const TensorMapSpec &spec,
                        ParameterBytes &map) override;

private:
  std::mutex mutex;
  sim::Machine machine;
};

class SimulatorModule final : public DeviceModule {
public:
  SimulatorModule(SimulatorDevice &device, StringRef ptx)
      : device(device), code(ptx) {}

  Expected<Counters> launch(const std::string &kernel, const LaunchShape &shape,
                            ArrayRef<ParameterBytes> parameters,
                            Stream) override;

private:
  SimulatorDevice &device;
  sim::Module code;
};
} // namespace

Expected<std::unique_ptr<DeviceModule>>
SimulatorDevice::load(const std::string &ptx, StringRef) {
  std::unique_ptr<DeviceModule> module;
  if (Error error = use([&](sim::Machine &) {
        module = std::make_unique<SimulatorModule>(*this, ptx);
      }))
    return error;
  return module;
}

Error SimulatorDevice::encodeTensorMap(const TensorMapSpec &spec,
                                       ParameterBytes &map) {
  using Spec = sim::TensorMapSpec;
  Spec request{
      .elementType =
          Spec::Type(cuda::encodeElementType(spec.elementBytes, spec.isF32)),
      .base = spec.base,
      .sizes = spec.sizes,
      .byteStrides = spec.byteStrides,
      .box = spec.box,
      .elementStrides = spec.steps,
      .swizzling = Spec::Swizzle(cuda::encodeSwizzle(spec.swizzleBytes)),
      .l2Promotion = uint32_t(cuda::encodeL2Promotion(spec.l2PromotionBytes))};
  map.size = map.data.size();
  return use([&](sim::Machine &) {
    map.data = spec.lower.empty()
                   ? sim::encodeTensorMap(request)
                   : sim::encodeIm2colMap(request,
                                          {spec.lower, spec.upper,
                                           spec.box.front(), spec.box.back()});
  });
}

static sim::Dim3 toDim3(const std::array<uint32_t, 3> &sizes) {
  return {sizes[0], sizes[1], sizes[2]};
}

Expected<Counters> SimulatorModule::launch(const std::string &kernel,
                                           const LaunchShape &shape,
                                           ArrayRef<ParameterBytes> parameters,
                                           Stream) {
  sim::Launch launch{.grid = toDim3(shape.grid),
                     .block = toDim3(shape.block),
                     .dynamicSharedBytes = shape.sharedBytes,
                     .maxDynamicSharedBytes = shape.sharedBytes};
  if (shape.hasClusters())
    launch.cluster = toDim3(shape.cluster);
  for (const ParameterBytes &parameter : parameters)
    launch.parameters.emplace_back(parameter.data.data(),
                                   parameter.data.data() + parameter.size);
  sim::Counters counted;
  if (Error error = device.use([&](sim::Machine &gpu) {
        counted = gpu.launch(code, kernel, launch);
      }))
    return error;
  return Counters{{"global_read_bytes", counted.globalReadBytes},
                  {"global_write_bytes", counted.globalWriteBytes},
                  {"global_read_sectors", counted.globalReadSectors},
                  {"global_write_sectors", counted.globalWriteSectors},
                  {"shared_read_bytes", counted.sharedReadBytes},
                  {"shared_write_bytes", counted.sharedWriteBytes},
                  {"bank_conflicts", counted.bankConflicts},
                  {"tensor_flops", counted.tensorFlops},
                  {"special_function_ops", counted.specialFunctionOps},
                  {"warp_instructions", counted.warpInstructions},
                  {"unordered_float_updates", counted.unorderedFloatUpdates}};
}

std::unique_ptr<Device> runtime::createSimulator(uint64_t seed) {
  return std::make_unique<SimulatorDevice>(seed);
}
