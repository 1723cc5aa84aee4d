//===- Driver.cpp - A libcuda that is backed by the simulator -------------===//
//
// Lets tests run code that was written for the real driver. It keeps the
// driver's conventions: a current context, error codes, and a kernel's fault
// that shows only at the next synchronisation and then sticks.
//
// Its declarations follow cuda.h, and not the runtime's copy of them, so that a
// mistake in either shows.
//
//===----------------------------------------------------------------------===//

#include "Context.h"
#include "ncd/Simulator/Im2col.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>

using namespace ncd::sim;
using namespace ncd::sim::standin;

uint64_t standin::getSetting(const char *name, uint64_t fallback) {
  const char *text = std::getenv(name);
  return text ? std::strtoull(text, nullptr, 10) : fallback;
}

Result standin::record(const Fault &failure) {
  Result code = ERROR_LAUNCH_FAILED;
  switch (failure.kind) {
  case FaultKind::InvalidPTX:
  case FaultKind::UnknownInstruction:
    code = failure.site.block ? code : ERROR_INVALID_PTX;
    break;
  case FaultKind::OutOfMemory:
    code = ERROR_OUT_OF_MEMORY;
    break;
  case FaultKind::OutOfBounds:
    code = failure.site.block ? ERROR_ILLEGAL_ADDRESS : ERROR_INVALID_VALUE;
    break;
  case FaultKind::Misaligned:
    code = ERROR_MISALIGNED_ADDRESS;
    break;
  case FaultKind::Deadlock:
  case FaultKind::WorkLimit:
    code = ERROR_LAUNCH_TIMEOUT;
    break;
  default:
    code = failure.site.block ? code : ERROR_INVALID_VALUE;
  }
  state.causes[code] = failure.what();
  return code;
}

namespace {

struct LaunchAttribute {
  int id;
  alignas(8) uint32_t value[16];
};

struct LaunchConfig {
  Dim3 grid, block;
  unsigned sharedBytes;
  void *stream;
  const LaunchAttribute *attributes;
  unsigned numAttributes;
};

bool hasPools() { return getSetting("NCD_SIM_POOLS", 1); }

unsigned getCapability() { return getSetting("NCD_SIM_CAPABILITY", 90); }

/// Blackwell's drivers may set bit 85 of any map. The stand-in always does.
void storeMap(void *map, const TensorMap &encoded) {
  std::memcpy(map, encoded.data(), encoded.size());
  if (getCapability() >= 100)
    static_cast<std::byte *>(map)[85 / 8] |= std::byte{1 << 85 % 8};
}

/// NVIDIA's figures for each compute capability.
int getSharedBytesPerSm() {
  unsigned capability = getCapability();
  return (capability < 80                         ? 64
          : capability == 80                      ? 164
          : capability == 90 || capability == 100 ? 228
                                                  : 100)
         << 10;
}

int getMaxSharedBytes() {
  int reserved = getCapability() < 80 ? 0 : 1024;
  return getSharedBytesPerSm() - reserved;
}

template <typename Fn>
Result onDevice(int device, Fn body) {
  return onceInitialized(
      [&] { return device ? ERROR_INVALID_DEVICE : body(); });
}

LoadedModule *findModule(Context &c, void *handle) {
  for (LoadedModule &loaded : c.modules)
    if (&loaded == handle)
      return &loaded;
  return nullptr;
}

Function *findFunction(Context &c, void *handle) {
  for (LoadedModule &loaded : c.modules)
    for (auto &[Name, Func] : loaded.functions)
      if (&Func == handle)
        return &Func;
  return nullptr;
}

/// Lets a test learn which instructions a program has run.
void saveInstructionKinds(const Machine &gpu) {
  const char *path = std::getenv("NCD_SIM_KINDS");
  if (!path)
    return;
  std::ofstream file(path, std::ios::app);
  for (const std::string &kind : gpu.getInstructionKinds())
    file << kind << '\n';
}

void writeJitLog(const char *text, unsigned numOptions, const int *options,
                 void **values) {
  constexpr int errorLogBuffer = 5, errorLogBufferBytes = 6;
  char *log = nullptr;
  size_t size = 0;
  for (unsigned i = 0; i < numOptions; ++i) {
    if (options[i] == errorLogBuffer)
      log = static_cast<char *>(values[i]);
    if (options[i] == errorLogBufferBytes)
      size = reinterpret_cast<uintptr_t>(values[i]);
  }
  if (log)
    std::snprintf(log, size, "%s", text);
}

Module compile(const char *ptx) {
  Module code(ptx);
  if (code.getTarget() > getCapability())
    throw Fault(FaultKind::InvalidPTX,
                "the module's target is newer than the device");
  return code;
}

std::optional<Launch> describeLaunch(const LaunchConfig &config,
                                     const Function &func, void **parameters) {
  constexpr int clusterDimension = 4;
  Launch plan = func.attributes;
  plan.grid = config.grid;
  plan.block = config.block;
  plan.dynamicSharedBytes = config.sharedBytes;
  for (const LaunchAttribute &a :
       std::span(config.attributes, config.numAttributes)) {
    if (a.id != clusterDimension)
      return std::nullopt;
    plan.cluster = {a.value[0], a.value[1], a.value[2]};
  }
  for (size_t size : func.code.getParameterSizes(func.name)) {
    if (!parameters)
      return std::nullopt;
    const auto *bytes = static_cast<const std::byte *>(*parameters++);
    plan.parameters.emplace_back(bytes, bytes + size);
  }
  return plan;
}

} // namespace

extern "C" {

//===----------------------------------------------------------------------===//
// Errors, devices and contexts
//===----------------------------------------------------------------------===//

Result cuGetErrorName(Result code, const char **Name) {
  switch (code) {
#define NCD_CASE(Enumerator, Number)                                           \
  case Enumerator:                                                             \
    *Name = "CUDA_" #Enumerator;                                               \
    return SUCCESS;
    NCD_RESULTS(NCD_CASE)
#undef NCD_CASE
  }
  *Name = nullptr;
  return ERROR_INVALID_VALUE;
}

Result cuGetErrorString(Result code, const char **text) {
  std::lock_guard guard(state.lock);
  auto found = state.causes.find(code);
  if (found == state.causes.end())
    return cuGetErrorName(code, text);
  *text = found->second.c_str();
  return SUCCESS;
}

Result cuInit(unsigned flags) {
  std::lock_guard guard(state.lock);
  state.initialized |= !flags;
  return flags ? ERROR_INVALID_VALUE : SUCCESS;
}

Result cuDriverGetVersion(int *version) {
  *version = getSetting("NCD_SIM_CUDA", 13000);
  return SUCCESS;
}

Result cuDeviceGet(int *device, int ordinal) {
  return onDevice(ordinal, [&] {
    *device = 0;
    return SUCCESS;
  });
}

Result cuDeviceGetName(char *name, int size, int device) {
  return onDevice(device, [&] {
    std::snprintf(name, size, "ncd's stand-in for sm_%u", getCapability());
    return SUCCESS;
  });
}

Result cuDeviceGetAttribute(int *value, int attribute, int device) {
  constexpr int multiprocessors = 16, major = 75, minor = 76, sharedPerSm = 81,
                sharedOptIn = 97, pools = 115;
  return onDevice(device, [&] {
    const std::map<int, int> known = {
        {multiprocessors,
         getSetting("NCD_SIM_SMS", getCapability() == 90 ? 132 : 108)},
        {sharedPerSm, getSharedBytesPerSm()},
        {pools, hasPools()},
        {major, getCapability() / 10},
        {minor, getCapability() % 10},
        {sharedOptIn, getMaxSharedBytes()}};
    if (!known.contains(attribute))
      return ERROR_INVALID_VALUE;
    *value = known.at(attribute);
    return SUCCESS;
  });
}

Result cuDevicePrimaryCtxRetain(void **handle, int device) {
  return onDevice(device, [&] {
    if (!state.retained++)
      state.primary.emplace();
    *handle = &state.primary;
    return SUCCESS;
  });
}

Result cuDevicePrimaryCtxRelease_v2(int device) {
  return onDevice(device, [&] {
    if (!state.retained)
      return ERROR_INVALID_CONTEXT;
    if (!--state.retained)
      state.primary.reset();
    return SUCCESS;
  });
}

Result cuCtxPushCurrent_v2(void *handle) {
  return onceInitialized([&] {
    if (!state.primary || handle != &state.primary)
      return ERROR_INVALID_CONTEXT;
    contextStack.push_back(handle);
    return SUCCESS;
  });
}

Result cuCtxPopCurrent_v2(void **handle) {
  return onceInitialized([&] {
    if (contextStack.empty())
      return ERROR_INVALID_CONTEXT;
    if (handle)
      *handle = contextStack.back();
    contextStack.pop_back();
    return SUCCESS;
  });
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Result cuMemGetInfo_v2(size_t *free, size_t *total) {
  return inContext([&](Context &c) {
    *free = *total = uint64_t(80) << 30;
    for (auto [buffer, bytes] : c.allocations)
      *free -= bytes;
    return SUCCESS;
  });
}

Result cuMemAlloc_v2(Address *buffer, size_t bytes) {
  return outsideCapture([&](Context &c) { return c.allocate(buffer, bytes); });
}

/// The manual says only that it may wait for the GPU, so this one does not.
Result cuMemFree_v2(Address buffer) {
  return outsideCapture([&](Context &c) {
    c.free(buffer);
    return SUCCESS;
  });
}

Result cuMemAllocAsync(Address *buffer, size_t bytes, void *stream) {
  return onStream(stream, [&](Context &c, Stream &) {
    return hasPools() ? c.allocate(buffer, bytes) : ERROR_NOT_SUPPORTED;
  });
}

Result cuMemFreeAsync(Address buffer, void *stream) {
  return onStream(stream, [&](Context &c, Stream &s) {
    if (!s.capture)
      return c.submit(s, [&c, buffer] { c.free(buffer); });
    s.capture->buffers.push_back(buffer);
    return SUCCESS;
  });
}

Result cuMemcpyHtoD_v2(Address to, const void *from, size_t bytes) {
  return inContext([&](Context &c) {
    c.gpu.write(to, from, bytes);
    return SUCCESS;
  });
}

Result cuMemcpyDtoH_v2(void *to, Address from, size_t bytes) {
  return inContext([&](Context &c) {
    c.gpu.read(to, from, bytes);
    return SUCCESS;
  });
}

Result cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes,
                            void *stream) {
  return onStream(stream, [&](Context &c, Stream &s) {
    return c.submit(s, [=, &c] {
      std::vector<std::byte> staged(bytes);
      c.gpu.read(staged.data(), from, bytes);
      c.gpu.write(to, staged.data(), bytes);
    });
  });
}

Result cuMemsetD8Async(Address to, unsigned char value, size_t bytes,
                       void *stream) {
  return onStream(stream, [&](Context &c, Stream &s) {
    return c.submit(s, [=, &c] {
      c.gpu.write(to, std::vector(bytes, value).data(), bytes);
    });
  });
}

Result cuTensorMapEncodeTiled(void *map, uint32_t type, uint32_t rank,
                              void *base, const uint64_t *sizes,
                              const uint64_t *strides, const uint32_t *box,
                              const uint32_t *steps, uint32_t interleave,
                              uint32_t swizzle, uint32_t promotion,
                              uint32_t fill) {
  return inContext([&](Context &) {
    if (reinterpret_cast<uintptr_t>(map) % 64 || rank < 1 || rank > 5)
      throw Fault(
          FaultKind::InvalidTensorMap,
          "the map must be aligned to 64 bytes, and its rank from 1 to 5");
    TensorMap encoded = encodeTensorMap({TensorMapSpec::Type(type),
                                         reinterpret_cast<uintptr_t>(base),
                                         {sizes, sizes + rank},
                                         {strides, strides + rank - 1},
                                         {box, box + rank},
                                         {steps, steps + rank},
                                         TensorMapSpec::Interleave(interleave),
                                         TensorMapSpec::Swizzle(swizzle),
                                         promotion,
                                         TensorMapSpec::Fill(fill)});
    storeMap(map, encoded);
    return SUCCESS;
  });
}

Result cuTensorMapEncodeIm2col(void *map, uint32_t type, uint32_t rank,
                               void *base, const uint64_t *sizes,
                               const uint64_t *strides, const int *lower,
                               const int *upper, uint32_t channels,
                               uint32_t pixels, const uint32_t *steps,
                               uint32_t interleave, uint32_t swizzle,
                               uint32_t promotion, uint32_t fill) {
  return inContext([&](Context &) {
    if (reinterpret_cast<uintptr_t>(map) % 64 || rank < 3 || rank > 5)
      throw Fault(
          FaultKind::InvalidTensorMap,
          "the map must be aligned to 64 bytes, and its rank from 3 to 5");
    TensorMap encoded = encodeIm2colMap({TensorMapSpec::Type(type),
                                         reinterpret_cast<uintptr_t>(base),
                                         {sizes, sizes + rank},
                                         {strides, strides + rank - 1},
                                         {},
                                         {steps, steps + rank},
                                         TensorMapSpec::Interleave(interleave),
                                         TensorMapSpec::Swizzle(swizzle),
                                         promotion,
                                         TensorMapSpec::Fill(fill)},
                                        {{lower, lower + rank - 2},
                                         {upper, upper + rank - 2},
                                         channels,
                                         pixels});
    storeMap(map, encoded);
    return SUCCESS;
  });
}

//===----------------------------------------------------------------------===//
// Modules and launches
//===----------------------------------------------------------------------===//

Result cuModuleLoadDataEx(void **handle, const char *ptx, unsigned numOptions,
                          const int *options, void **values) {
  return inContext([&](Context &c) {
    try {
      *handle = &c.modules.emplace_back(LoadedModule{compile(ptx)});
    } catch (const Fault &failure) {
      writeJitLog(failure.what(), numOptions, options, values);
      throw;
    }
    return SUCCESS;
  });
}

Result cuModuleUnload(void *handle) {
  return inContext([&](Context &c) {
    auto isIt = [&](const LoadedModule &loaded) { return &loaded == handle; };
    return c.modules.remove_if(isIt) ? SUCCESS : ERROR_INVALID_HANDLE;
  });
}

Result cuModuleGetFunction(void **handle, void *in, const char *name) {
  return inContext([&](Context &c) {
    LoadedModule *loaded = findModule(c, in);
    if (!loaded)
      return ERROR_INVALID_HANDLE;
    for (const std::string &kernel : loaded->code.getKernelNames()) {
      if (kernel != name)
        continue;
      *handle =
          &loaded->functions.try_emplace(name, Function{loaded->code, name})
               .first->second;
      return SUCCESS;
    }
    return ERROR_NOT_FOUND;
  });
}

Result cuFuncSetAttribute(void *handle, int attribute, int value) {
  constexpr int maxDynamicSharedBytes = 8, nonPortableClusterSize = 14;
  return inContext([&](Context &c) {
    Function *func = findFunction(c, handle);
    if (!func)
      return ERROR_INVALID_HANDLE;
    int room =
        getMaxSharedBytes() - int(func->code.getStaticSharedBytes(func->name));
    if (attribute == maxDynamicSharedBytes && value >= 0 && value <= room)
      func->attributes.maxDynamicSharedBytes = value;
    else if (attribute == nonPortableClusterSize)
      func->attributes.allowLargeCluster = value;
    else
      return ERROR_INVALID_VALUE;
    return SUCCESS;
  });
}

Result cuLaunchKernelEx(const LaunchConfig *config, void *handle,
                        void **parameters, void **extra) {
  return onStream(config->stream, [&](Context &c, Stream &s) {
    Function *func = findFunction(c, handle);
    if (!func)
      return ERROR_INVALID_HANDLE;
    std::optional<Launch> plan = describeLaunch(*config, *func, parameters);
    if (!plan || extra)
      return ERROR_INVALID_VALUE;
    return c.submit(s, [&c, handle, plan = *plan] {
      Function *loaded = findFunction(c, handle);
      if (!loaded)
        throw Fault(FaultKind::InvalidLaunch,
                    "the module was unloaded before its kernel ran");
      try {
        c.gpu.launch(loaded->code, loaded->name, plan);
      } catch (const Fault &failure) {
        if (!failure.site.block)
          throw;
        c.sticky = record(failure);
      }
      saveInstructionKinds(c.gpu);
    });
  });
}

} // extern "C"
