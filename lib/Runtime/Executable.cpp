//===- Executable.cpp - A bundle loaded on a device -----------------------===//

#include "ncd/Runtime/Executable.h"

#include "ZeroPool.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallVector.h"

#include <cstring>

using namespace ncd::runtime;
using Role = Buffer::Role;

static Expected<DeviceMemory> upload(Device &device, const void *data,
                                     uint64_t bytes, StringRef name) {
  Expected<DeviceMemory> memory = DeviceMemory::allocate(device, bytes, name);
  if (memory && bytes != 0)
    if (Error error = device.upload(memory->getAddress(), data, bytes))
      return locate(name, std::move(error));
  return memory;
}

static Expected<DeviceMemory>
uploadConstant(Device &device, const Buffer &buffer, StringRef name) {
  size_t elementBytes = getBytes(buffer.type);
  if (buffer.data.size() != elementBytes)
    return upload(device, buffer.data.data(), buffer.data.size(), name);
  Shape shape;
  for (const Expr &size : buffer.shape)
    shape.push_back(size.getConstant().value_or(0));
  Expected<Array> splat = Array::create(buffer.type, shape);
  if (!splat)
    return locate(name, splat.takeError());
  for (uint64_t at = 0; at < splat->getNumBytes(); at += elementBytes)
    std::memcpy(splat->getData() + at, buffer.data.data(), elementBytes);
  return upload(device, splat->getData(), splat->getNumBytes(), name);
}

Expected<Executable> Executable::load(Device &device,
                                      std::shared_ptr<const Bundle> bundle) {
  if (Error error = bundle->verify())
    return error;
  Executable loaded(device, std::move(bundle));
  const Bundle &program = *loaded.bundle;
  if (!program.launches.empty())
    if (Error error =
            device.load(program.ptx, program.target).moveInto(loaded.module))
      return error;
  loaded.constants.resize(program.buffers.size());
  for (auto [index, buffer] : llvm::enumerate(program.buffers))
    if (buffer.role == Role::Constant)
      if (Error error =
              uploadConstant(device, buffer, program.describeBuffer(index))
                  .moveInto(loaded.constants[index]))
        return error;
  if (llvm::any_of(program.buffers, std::mem_fn(&Buffer::leftZeroed))) {
    std::vector<char> bytes(ZeroPool::kBytes);
    Expected<DeviceMemory> memory =
        upload(device, bytes.data(), bytes.size(), "the counters");
    if (!memory)
      return memory.takeError();
    loaded.zeros = std::make_shared<ZeroPool>(std::move(*memory));
  }
  return loaded;
}

/// The room that an aligned copy of a caller's buffer takes, if it needs one.
static uint64_t getStagingBytes(const Plan::Storage &storage, Address address) {
  return address % kBufferAlignment == 0
             ? 0
             : llvm::alignTo(storage.bytes, kWorkspaceAlignment);
}

uint64_t Executable::getWorkspaceBytes(const Plan &plan,
                                       ArrayRef<Address> buffers) {
  uint64_t bytes = plan.workspaceBytes;
  for (auto [storage, address] : llvm::zip(plan.buffers, buffers))
    bytes += getStagingBytes(storage, address);
  return bytes;
}

static void setScalar(ParameterBytes &parameter, uint64_t value, size_t bytes) {
  std::memcpy(parameter.data.data(), &value, bytes);
  parameter.size = bytes;
}

Error Executable::launch(const Plan::Step &step, ArrayRef<Address> addresses,
                         const Call &call) const {
  llvm::SmallVector<ParameterBytes, 12> parameters;
  parameters.resize_for_overwrite(step.parameters.size());
  for (auto [planned, bytes] : llvm::zip(step.parameters, parameters)) {
    if (const auto *pointer = std::get_if<PointerParameter>(&planned)) {
      setScalar(bytes, addresses[pointer->buffer], sizeof(Address));
    } else if (const auto *scalar = std::get_if<Plan::Scalar>(&planned)) {
      setScalar(bytes, scalar->value, scalar->bytes);
    } else {
      const auto &map = std::get<Plan::TensorMap>(planned);
      TensorMapSpec spec = map.spec;
      spec.base += map.buffer ? addresses[*map.buffer] : call.workspace;
      if (!map.buffer)
        if (Error error =
                device->clear(spec.base, kWorkspaceAlignment, call.stream))
          return error;
      if (Error error = device->encodeTensorMap(spec, bytes))
        return error;
    }
  }
  Expected<Counters> counted =
      module->launch(step.kernel, step.shape, parameters, call.stream);
  if (counted && call.records)
    call.records->push_back({step.kernel, step.shape, std::move(*counted)});
  return counted.takeError();
}

Error Executable::enqueue(const Plan &plan, const Call &call) const {
  size_t numArguments = bundle->getArguments().size();
  size_t numGiven = numArguments + bundle->getResults().size();
  if (plan.buffers.size() != bundle->buffers.size())
    return makeError("the plan was not made for {0}", bundle->name);
  if (call.buffers.size() != numGiven)
    return makeError("{0} has {1} arguments and results, and was given {2}",
                     bundle->name, numGiven, call.buffers.size());
  if (getWorkspaceBytes(plan, call.buffers) != 0 &&
      (call.workspace == 0 || call.workspace % kWorkspaceAlignment != 0))
    return makeError("{0} needs a workspace at a multiple of {1} bytes",
                     bundle->name, kWorkspaceAlignment);

  Address kept =
      llvm::any_of(plan.buffers, std::mem_fn(&Plan::Storage::kept)) && zeros
          ? zeros->find(call.workspace)
          : 0;
  llvm::scope_exit unfinished([&] {
    if (kept)
      zeros->retire(call.workspace);
  });
  auto isKept = [&](size_t i) { return kept && plan.buffers[i].kept; };
  llvm::SmallVector<Address, 16> addresses;
  Address staging = call.workspace + plan.workspaceBytes;
  for (auto [index, storage] : llvm::enumerate(plan.buffers)) {
    if (index >= numGiven) {
      addresses.push_back(bundle->buffers[index].role == Role::Constant
                              ? constants[index].getAddress()
                          : isKept(index) ? kept
                                          : call.workspace + storage.offset);
      continue;
    }
    uint64_t bytes = getStagingBytes(storage, call.buffers[index]);
    if (std::optional<uint64_t> argument = bundle->buffers[index].inPlace)
      addresses.push_back(addresses[*argument]);
    else
      addresses.push_back(bytes != 0 ? staging : call.buffers[index]);
    staging += bytes;
  }
  auto copy = [&](size_t i, ArrayRef<Address> to,
                  ArrayRef<Address> from) -> Error {
    uint64_t bytes = plan.buffers[i].bytes;
    if (to[i] == from[i] || bytes == 0)
      return Error::success();
    return device->copy(to[i], from[i], bytes, call.stream);
  };

  for (size_t i = 0; i < numArguments; ++i)
    if (Error error = copy(i, addresses, call.buffers))
      return error;
  auto clear = [&](size_t i) -> Error {
    uint64_t bytes = plan.buffers[i].bytes;
    return bundle->buffers[i].zeroed && bytes != 0 && !isKept(i)
               ? device->clear(addresses[i], bytes, call.stream)
               : Error::success();
  };
  for (size_t i = numArguments; i < numGiven; ++i)
    if (Error error = clear(i))
      return error;
  for (auto [index, step] : llvm::enumerate(plan.steps)) {
    for (size_t i : step.cleared)
      if (Error error = clear(i))
        return error;
    if (call.progress)
      if (Error error = call.progress(plan, index))
        return error;
    if (Error error = launch(step, addresses, call))
      return locate("kernel " + step.kernel, std::move(error));
  }
  unfinished.release();
  for (size_t i = 0; i < numGiven; ++i)
    if (i >= numArguments || bundle->buffers[i].written)
      if (Error error = copy(i, call.buffers, addresses))
        return error;
  return Error::success();
}

static Expected<Plan> planFor(const Bundle &bundle, ArrayRef<Array> arguments,
                              ArrayRef<std::string> names) {
  std::vector<Shape> shapes;
  for (const Array &array : arguments)
    shapes.push_back(array.getShape());
  for (auto [index, array] :
       llvm::enumerate(arguments.take_front(bundle.getArguments().size())))
    if (ElementType type = bundle.buffers[index].type; array.getType() != type)
      return makeError("argument {0} is of {1}, but {2} expects {3}", index,
                       getName(array.getType()), bundle.name, getName(type));
  return Plan::create(bundle, shapes, names);
}

Expected<Execution> Executable::run(ArrayRef<Array> arguments,
                                    ArrayRef<std::string> names,
                                    Progress progress) const {
  Expected<Plan> plan = planFor(*bundle, arguments, names);
  if (!plan)
    return plan.takeError();
  Execution execution;
  std::vector<DeviceMemory> memory(arguments.size() +
                                   bundle->getResults().size());
  std::vector<Address> addresses;
  for (auto [index, held] : llvm::enumerate(memory)) {
    if (std::optional<uint64_t> argument = bundle->buffers[index].inPlace) {
      addresses.push_back(addresses[*argument]);
      continue;
    }
    uint64_t bytes = plan->buffers[index].bytes;
    std::string name = bundle->describeBuffer(index);
    if (Error error =
            (index < arguments.size()
                 ? upload(*device, arguments[index].getData(), bytes, name)
                 : DeviceMemory::allocate(*device, bytes, name))
                .moveInto(held))
      return error;
    addresses.push_back(held.getAddress());
  }
  Expected<DeviceMemory> workspace = DeviceMemory::allocate(
      *device, getWorkspaceBytes(*plan, addresses), "the workspace");
  if (!workspace)
    return workspace.takeError();

  if (Error error = enqueue(*plan, {.buffers = addresses,
                                    .workspace = workspace->getAddress(),
                                    .progress = progress,
                                    .records = &execution.launches}))
    return error;
  if (Error error = device->synchronize(nullptr))
    return error;

  for (size_t index = arguments.size(); index < addresses.size(); ++index) {
    Expected<Array> result =
        Array::create(bundle->buffers[index].type, plan->buffers[index].shape);
    Error error = result.takeError();
    if (!error && result->getNumBytes() != 0)
      error = device->download(result->getData(), addresses[index],
                               result->getNumBytes());
    if (error)
      return locate(bundle->describeBuffer(index), std::move(error));
    execution.results.push_back(std::move(*result));
  }
  return execution;
}
