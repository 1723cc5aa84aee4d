//===- Executable.h - A bundle loaded on a device ---------------*- C++ -*-===//
//
//   Expected<Executable> program = Executable::load(device, bundle);
//   Expected<Execution> done = program->run(inputs);        // host arrays
//
//   Expected<Plan> plan = Plan::create(*bundle, shapes);    // device memory
//   program->enqueue(*plan, {addresses, workspace, stream});
//
//===----------------------------------------------------------------------===//

#ifndef NCD_RUNTIME_EXECUTABLE_H
#define NCD_RUNTIME_EXECUTABLE_H

#include "ncd/Runtime/Plan.h"

namespace ncd::runtime {

class ZeroPool;

struct LaunchRecord {
  std::string kernel;
  LaunchShape shape;
  Counters counted;
};

/// What a run on host arrays gives.
struct Execution {
  std::vector<Array> results;
  std::vector<LaunchRecord> launches;
};

/// Called before each launch with its position in the plan. An error stops
/// the run.
using Progress = llvm::function_ref<Error(const Plan &plan, size_t step)>;

/// The memory and the stream of one call.
struct Call {
  /// The arguments, then the results: dense, row-major, and none that is
  /// written overlapping another. For a result that is in place, give its
  /// argument's address; any other receives a copy.
  ArrayRef<Address> buffers;
  /// `Executable::getWorkspaceBytes` of scratch memory, at a multiple of
  /// `kWorkspaceAlignment`.
  Address workspace = 0;
  Stream stream = nullptr;
  Progress progress;
  /// If set, receives a record of each launch.
  std::vector<LaunchRecord> *records = nullptr;
};

/// Several threads may call one at once, each with a workspace of its own.
class Executable {
public:
  /// Loads the PTX and uploads the constants. `device` must outlive the result.
  static Expected<Executable> load(Device &device,
                                   std::shared_ptr<const Bundle> bundle);

  const Bundle &getBundle() const { return *bundle; }

  /// The plan's workspace, and room for an aligned copy of each of `buffers`
  /// that does not start at a multiple of `kBufferAlignment`.
  static uint64_t getWorkspaceBytes(const Plan &plan,
                                    ArrayRef<Address> buffers);

  /// Puts the launches on the call's stream. It neither allocates nor waits,
  /// so a CUDA graph can capture it.
  Error enqueue(const Plan &plan, const Call &call) const;

  /// Uploads `arguments`, runs, and downloads the results. `names` is as for
  /// `Plan::create`.
  Expected<Execution> run(ArrayRef<Array> arguments,
                          ArrayRef<std::string> names = {},
                          Progress progress = {}) const;

private:
  Executable(Device &device, std::shared_ptr<const Bundle> bundle)
      : device(&device), bundle(std::move(bundle)) {}

  Error launch(const Plan::Step &step, ArrayRef<Address> addresses,
               const Call &call) const;

  Device *device;
  std::shared_ptr<const Bundle> bundle;
  std::unique_ptr<DeviceModule> module;
  /// One for each buffer; only those of constants are allocated.
  std::vector<DeviceMemory> constants;
  /// Null unless kernels leave a buffer zeroed.
  std::shared_ptr<ZeroPool> zeros;
};

} // namespace ncd::runtime

#endif // NCD_RUNTIME_EXECUTABLE_H
