//===- Plan.h - A bundle at given sizes -------------------------*- C++ -*-===//

#ifndef NCD_RUNTIME_PLAN_H
#define NCD_RUNTIME_PLAN_H

#include "ncd/Runtime/Bundle.h"
#include "ncd/Runtime/Device.h"

namespace ncd::runtime {

/// A bundle with every expression evaluated for some sizes of its arguments.
/// It names no device or address, so a caller can keep one for each shape.
struct Plan {
  struct Storage {
    Shape shape;
    uint64_t bytes = 0;
    /// Where a temporary lies in the workspace.
    uint64_t offset = 0;
    /// Whether it may instead lie in zeros that are kept between calls. No two
    /// such temporaries live at the same time.
    bool kept = false;
  };

  /// `spec.base` is an offset into the buffer. An empty view has no buffer: it
  /// becomes one zero in the workspace, since the driver refuses a size of 0.
  struct TensorMap {
    std::optional<size_t> buffer;
    TensorMapSpec spec;
  };

  struct Scalar {
    int64_t value;
    unsigned bytes;
  };

  using Parameter = std::variant<PointerParameter, Scalar, TensorMap>;

  struct Step {
    std::string kernel;
    LaunchShape shape;
    std::vector<Parameter> parameters;
    /// The temporaries to fill with zeros first.
    std::vector<size_t> cleared;
  };

  /// One for each of the bundle's buffers.
  std::vector<Storage> buffers;
  /// The launches that these sizes need, in order.
  std::vector<Step> steps;
  /// Temporaries whose lifetimes do not overlap share this memory.
  uint64_t workspaceBytes = 0;

  /// Checks `arguments` against the signature and the requirements. Messages
  /// add `names`, such as the files that the arguments came from, if given.
  static Expected<Plan> create(const Bundle &bundle, ArrayRef<Shape> arguments,
                               ArrayRef<std::string> names = {});
};

} // namespace ncd::runtime

#endif // NCD_RUNTIME_PLAN_H
