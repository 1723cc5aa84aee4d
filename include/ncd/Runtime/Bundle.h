//===- Bundle.h - A compiled program, ready to ship -------------*- C++ -*-===//
//
// docs/bundle.md describes the JSON form.
//
//===----------------------------------------------------------------------===//

#ifndef NCD_RUNTIME_BUNDLE_H
#define NCD_RUNTIME_BUNDLE_H

#include "ncd/Runtime/Expr.h"

#include <array>
#include <variant>

namespace ncd::runtime {

/// A dense row-major array in device memory.
struct Buffer {
  enum class Role : uint8_t { Argument, Result, Constant, Temporary };

  Role role = Role::Temporary;
  ElementType type = ElementType::F32;
  /// An argument's dynamic axis is the `dim` of itself.
  std::vector<Expr> shape;
  /// A name for each axis, or none; for messages.
  std::vector<std::string> axes;
  /// A constant's elements, or one element that fills it.
  std::vector<char> data;
  /// Whether kernels update this argument.
  bool written = false;
  /// Whether this result or temporary holds zeros when it is first used.
  bool zeroed = false;
  /// Whether such a temporary holds zeros again after its last launch.
  bool leftZeroed = false;
  /// The written argument that this result is, if it is one.
  std::optional<uint64_t> inPlace;
};

struct Requirement {
  Expr holds;
  std::string message;
};

/// A kernel parameter that points to a buffer.
struct PointerParameter {
  size_t buffer = 0;
};

/// A kernel parameter that is the low `bytes` of an integer.
struct ScalarParameter {
  Expr value;
  unsigned bytes = 8;
};

/// A kernel parameter that describes a view of a buffer to the tensor memory
/// accelerator. Axes run from the outermost, and count the buffer's elements.
struct TensorMapParameter {
  size_t buffer = 0;
  Expr offset;
  std::vector<Expr> sizes, strides, box;
  /// 0, 32, 64 or 128.
  unsigned swizzleBytes = 0;
  /// 0, 64, 128 or 256.
  unsigned l2PromotionBytes = 0;
  /// The distance between a box's positions along each axis; none if all are 1.
  std::vector<int64_t> steps;
  /// Only for an im2col map, whose box is one column of pixels: its corners
  /// along all the axes but the first and the last.
  std::vector<int64_t> lower, upper;
};

using Parameter =
    std::variant<PointerParameter, ScalarParameter, TensorMapParameter>;

struct Launch {
  std::string kernel;
  /// The launch is skipped where this is 0, or the grid is empty.
  Expr when = 1;
  std::array<Expr, 3> grid = {1, 1, 1}, block = {1, 1, 1}, cluster = {1, 1, 1};
  Expr sharedBytes;
  std::vector<Parameter> parameters;
};

struct Bundle {
  /// The newest format that `parse` reads. `print` writes the oldest that holds
  /// the bundle.
  static constexpr int64_t kVersion = 3;
  static constexpr uint64_t kMaxFileBytes = uint64_t(1) << 33;

  std::string name;
  /// The PTX target, such as "sm_90a".
  std::string target;
  /// The arguments in order, then the results in order, then the rest.
  std::vector<Buffer> buffers;
  std::vector<Requirement> requirements;
  std::vector<Launch> launches;
  std::string ptx;

  ArrayRef<Buffer> getArguments() const;
  ArrayRef<Buffer> getResults() const;
  /// Such as "result 0", for messages.
  std::string describeBuffer(size_t index) const;

  /// Checks all that does not depend on the arguments' sizes.
  Error verify() const;

  /// Decodes and verifies.
  static Expected<Bundle> parse(StringRef json);
  /// `parse` on a file; errors name it.
  static Expected<Bundle> read(StringRef path);
  void print(llvm::raw_ostream &os) const;
};

StringRef getName(Buffer::Role role);

/// What a PTX target asks of a GPU.
struct Architecture {
  /// 10 * major + minor.
  unsigned computeCapability = 0;
  /// Set for a target such as sm_90a, which no later GPU runs.
  bool exact = false;

  static std::optional<Architecture> parse(StringRef target);
};

} // namespace ncd::runtime

#endif // NCD_RUNTIME_BUNDLE_H
