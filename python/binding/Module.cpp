//===- Module.cpp - ncd._core: the compiler and the runtime ---------------===//
//
// Private to the package, so memory is passed by address, unchecked.
// ncd/_core.pyi has the signatures.
//
//===----------------------------------------------------------------------===//

#include "Compiler.h"

#include "ncd/Runtime/Executable.h"

#include <bit>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace ncd;
using namespace ncd::runtime;

namespace {
/// Becomes ncd.Error.
struct Refusal : std::runtime_error {
  using runtime_error::runtime_error;
};

/// An array that another library lends through DLPack, until this is dropped.
struct Loan {
  explicit Loan(nb::handle source);

  /// Whether the lender allows writes, and will see them.
  bool writable = true;
  nb::ndarray<nb::ro> array;
};

using WithoutGIL = nb::call_guard<nb::gil_scoped_release>;
} // namespace

Loan::Loan(nb::handle source) {
  // The start of DLManagedTensorVersioned, whose flags nanobind does not show.
  struct Versioned {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
  };
  constexpr uint64_t kReadOnly = 1, kCopied = 2;
  constexpr const char *kName = "dltensor_versioned";
  if (PyCapsule_IsValid(source.ptr(), kName))
    writable =
        !(static_cast<Versioned *>(PyCapsule_GetPointer(source.ptr(), kName))
              ->flags &
          (kReadOnly | kCopied));
  if (!nb::try_cast(source, array))
    throw Refusal("an array's __dlpack__ gives no tensor that ncd can read");
}

static void check(Error error) {
  if (error)
    throw Refusal(toString(std::move(error)));
}

template <typename T>
static T check(Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

static void bindCompiler(nb::module_ &module) {
  // The cache's key holds the text.
  nb::class_<Card>(module, "Card").def("__repr__", [](const Card &self) {
    return llvm::formatv(
               "<{0}: sm_{1}, {2} SMs, {3} and {4} shared bytes, PTX {5}>",
               self.name, self.computeCapability, self.sms,
               self.sharedBytesPerSm, self.sharedBytesPerBlock, self.ptxVersion)
        .str();
  });
  nb::class_<python::Options>(module, "Options")
      .def(nb::init<std::string, std::string, int64_t, std::vector<std::string>,
                    python::Sizes, std::string, std::optional<Card>>());
  module.def("compile", python::compile, WithoutGIL());
  module.def("convert_bytecode", [](const nb::bytes &file) {
    return python::convertBytecode({file.c_str(), file.size()});
  });
  module.def("reverse", python::reverse, WithoutGIL());
  module.def("split", python::split, WithoutGIL());
  module.def("tune", python::tune, WithoutGIL());
  module.def("draw", python::draw, WithoutGIL());
  module.def("explain", python::explain, WithoutGIL());
}

static std::vector<std::string> getTypeNames(ArrayRef<Buffer> buffers) {
  std::vector<std::string> names;
  for (const Buffer &buffer : buffers)
    names.push_back(getName(buffer.type).str());
  return names;
}

static void bindBundle(nb::module_ &module) {
  nb::class_<Bundle>(module, "Bundle")
      .def_static("parse",
                  [](const nb::bytes &json) {
                    return check(Bundle::parse({json.c_str(), json.size()}));
                  })
      .def_ro("name", &Bundle::name)
      .def_ro("target", &Bundle::target)
      .def_ro("ptx", &Bundle::ptx)
      .def_prop_ro(
          "argument_types",
          [](const Bundle &self) { return getTypeNames(self.getArguments()); })
      .def_prop_ro(
          "result_types",
          [](const Bundle &self) { return getTypeNames(self.getResults()); })
      .def_prop_ro("written_arguments",
                   [](const Bundle &self) {
                     std::vector<size_t> numbers;
                     for (auto [number, argument] :
                          llvm::enumerate(self.getArguments()))
                       if (argument.written)
                         numbers.push_back(number);
                     return numbers;
                   })
      .def_prop_ro("results_in_place",
                   [](const Bundle &self) {
                     std::vector<std::optional<uint64_t>> numbers;
                     for (const Buffer &result : self.getResults())
                       numbers.push_back(result.inPlace);
                     return numbers;
                   })
      .def("plan", [](const Bundle &self, const std::vector<Shape> &shapes) {
        return check(Plan::create(self, shapes));
      });

  nb::class_<Plan>(module, "Plan")
      .def("shape", [](const Plan &self,
                       size_t buffer) { return self.buffers.at(buffer).shape; })
      .def("workspace_bytes",
           [](const Plan &self, const std::vector<Address> &buffers) {
             return Executable::getWorkspaceBytes(self, buffers);
           });
}

static void bindDevice(nb::module_ &module) {
  nb::class_<DeviceMemory>(module, "Memory")
      .def_prop_ro("address", &DeviceMemory::getAddress);

  nb::class_<Event>(module, "Event")
      .def("has_passed",
           [](const Event &self) { return check(self.hasPassed()); })
      .def(
          "wait", [](const Event &self) { check(self.wait()); }, WithoutGIL())
      .def(
          "precede",
          [](const Event &self, uintptr_t stream) {
            check(self.precede(std::bit_cast<Stream>(stream)));
          },
          WithoutGIL());

  nb::class_<Device>(module, "Device")
      .def_static("simulator", [] { return createSimulator(); })
      .def_static("cuda",
                  [](int ordinal) { return check(openCUDADevice(ordinal)); })
      .def_prop_ro("card", &Device::getCard)
      .def(
          "allocate_on",
          [](Device &self, uintptr_t stream, uint64_t bytes,
             const std::string &name) {
            return check(DeviceMemory::allocate(self, bytes, name,
                                                std::bit_cast<Stream>(stream)));
          },
          nb::keep_alive<0, 1>(), WithoutGIL())
      .def(
          "record",
          [](Device &self, uintptr_t stream) {
            return check(self.record(std::bit_cast<Stream>(stream)));
          },
          nb::keep_alive<0, 1>())
      .def(
          "allocate",
          [](Device &self, uint64_t bytes, const std::string &name) {
            return check(DeviceMemory::allocate(self, bytes, name));
          },
          nb::keep_alive<0, 1>(), WithoutGIL())
      .def(
          "upload",
          [](Device &self, Address to, uintptr_t from, uint64_t bytes) {
            check(self.upload(to, std::bit_cast<const void *>(from), bytes));
          },
          WithoutGIL())
      .def(
          "download",
          [](Device &self, uintptr_t to, Address from, uint64_t bytes) {
            check(self.download(std::bit_cast<void *>(to), from, bytes));
          },
          WithoutGIL())
      .def(
          "synchronize_all", [](Device &self) { check(self.synchronizeAll()); },
          WithoutGIL())
      .def(
          "synchronize",
          [](Device &self, uintptr_t stream) {
            check(self.synchronize(std::bit_cast<Stream>(stream)));
          },
          WithoutGIL());
}

/// Lets Ctrl-C end a long simulation between two kernels.
static Error raiseSignals(const Plan &, size_t step) {
  if (step == 0)
    return Error::success();
  nb::gil_scoped_acquire lock;
  if (PyErr_CheckSignals() != 0)
    throw nb::python_error();
  return Error::success();
}

static void bindExecutable(nb::module_ &module) {
  nb::class_<Executable>(module, "Executable")
      .def_static(
          "load",
          [](Device &device, std::shared_ptr<const Bundle> bundle) {
            return new Executable(
                check(Executable::load(device, std::move(bundle))));
          },
          nb::keep_alive<0, 1>())
      .def(
          "enqueue",
          [](const Executable &self, const Plan &plan,
             const std::vector<Address> &buffers, Address workspace,
             uintptr_t stream) {
            check(self.enqueue(plan, {.buffers = buffers,
                                      .workspace = workspace,
                                      .stream = std::bit_cast<Stream>(stream),
                                      .progress = raiseSignals}));
          },
          WithoutGIL());
}

static void bindDLPack(nb::module_ &module) {
  nb::class_<Loan>(module, "Loan")
      .def(nb::init<nb::handle>())
      .def_ro("writable", &Loan::writable)
      .def_prop_ro("address",
                   [](const Loan &self) {
                     return std::bit_cast<uintptr_t>(self.array.data());
                   })
      .def_prop_ro("shape",
                   [](const Loan &self) {
                     const int64_t *sizes = self.array.shape_ptr();
                     return Shape(sizes, sizes + self.array.ndim());
                   })
      .def_prop_ro("strides",
                   [](const Loan &self) {
                     const int64_t *strides = self.array.stride_ptr();
                     return Shape(strides, strides + self.array.ndim());
                   })
      .def_prop_ro("type", [](const Loan &self) {
        return std::pair{self.array.dtype().code, self.array.dtype().bits};
      });

  module.def("lend", [](nb::handle owner, int ordinal, Address address,
                        const std::vector<size_t> &shape,
                        std::pair<uint8_t, uint8_t> type) {
    return nb::ndarray<nb::array_api>(std::bit_cast<void *>(address),
                                      shape.size(), shape.data(), owner,
                                      nullptr, {type.first, type.second, 1},
                                      nb::device::cuda::value, ordinal);
  });
}

NB_MODULE(_core, module) {
  // Devices and loaded programs are cached until the process ends.
  nb::set_leak_warnings(false);
  module.attr("version") = NCD_VERSION;
  module.attr("buffer_alignment") = kBufferAlignment;
  nb::exception<Refusal>(module, "Error").attr("__module__") = "ncd";
  bindCompiler(module);
  bindBundle(module);
  bindDevice(module);
  bindExecutable(module);
  bindDLPack(module);
}
