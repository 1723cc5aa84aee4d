//===- Plan.cpp - A bundle at given sizes ---------------------------------===//

#include "ncd/Runtime/Plan.h"
#include "ncd/Runtime/Zeros.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace ncd::runtime;

namespace {
/// The first and last steps that use a temporary.
struct Lifetime {
  size_t buffer, first, last;
};

class Planner {
public:
  Planner(const Bundle &bundle, ArrayRef<Shape> arguments,
          ArrayRef<std::string> names)
      : bundle(bundle), arguments(arguments), names(names),
        lifetimeIndex(bundle.buffers.size()) {
    plan.buffers.resize(bundle.buffers.size());
  }

  Expected<Plan> run();

private:
  std::string describeArgument(size_t index) const;
  Error checkArgument(size_t index) const;
  Error checkRequirement(const Requirement &requirement) const;
  Expected<Shape> evaluate(ArrayRef<Expr> exprs) const;
  Error evaluateSizes(StringRef what, ArrayRef<Expr> exprs,
                      uint32_t *sizes) const;
  Error measure(size_t buffer);
  Error use(size_t buffer);
  Error addLaunch(const Launch &launch);
  Expected<Plan::Parameter> bind(const PointerParameter &pointer);
  Expected<Plan::Parameter> bind(const ScalarParameter &scalar);
  Expected<Plan::Parameter> bind(const TensorMapParameter &map);
  void placeTemporaries();

  const Bundle &bundle;
  ArrayRef<Shape> arguments;
  ArrayRef<std::string> names;
  Plan plan;
  /// In the order of first use.
  std::vector<Lifetime> lifetimes;
  std::vector<std::optional<size_t>> lifetimeIndex;
};
} // namespace

/// Such as "[q: ?, d: 64]".
static std::string formatAxes(const Buffer &buffer,
                              ArrayRef<std::string> sizes) {
  std::vector<std::string> axes(sizes);
  for (auto [axis, name] : llvm::zip(axes, buffer.axes))
    axis.insert(0, name + ": ");
  return "[" + llvm::join(axes, ", ") + "]";
}

std::string Planner::describeArgument(size_t index) const {
  std::string text = bundle.describeBuffer(index);
  return index < names.size() ? text + " (" + names[index] + ")" : text;
}

Error Planner::checkArgument(size_t index) const {
  const Buffer &buffer = bundle.buffers[index];
  const Shape &given = arguments[index];
  bool fits = given.size() == buffer.shape.size();
  std::vector<std::string> sizes;
  for (auto [axis, expr] : llvm::enumerate(buffer.shape)) {
    std::optional<int64_t> size = expr.getConstant();
    sizes.push_back(size ? std::to_string(*size) : "?");
    fits = fits && (!size || *size == given[axis]);
  }
  if (fits)
    return Error::success();
  return makeError("{0} has shape {1}, but {2} expects {3}",
                   describeArgument(index), formatShape(given), bundle.name,
                   formatAxes(buffer, sizes));
}

static void collectArguments(const Expr &expr, std::vector<bool> &used) {
  if (expr.getKind() == Expr::Kind::Dim) {
    auto index =
        static_cast<size_t>(expr.getOperands()[0].getConstant().value_or(-1));
    if (index < used.size())
      used[index] = true;
  }
  for (const Expr &operand : expr.getOperands())
    collectArguments(operand, used);
}

Error Planner::checkRequirement(const Requirement &requirement) const {
  Expected<int64_t> holds = requirement.holds.evaluate(arguments);
  if (!holds || *holds)
    return holds.takeError();
  std::vector<bool> used(arguments.size());
  collectArguments(requirement.holds, used);
  std::string message = requirement.message;
  for (auto [index, shape] : llvm::enumerate(arguments)) {
    if (!used[index])
      continue;
    std::vector<std::string> sizes;
    for (int64_t size : shape)
      sizes.push_back(std::to_string(size));
    message += "; " + describeArgument(index) + " has shape " +
               formatAxes(bundle.buffers[index], sizes);
  }
  return llvm::createStringError(message);
}

Expected<Shape> Planner::evaluate(ArrayRef<Expr> exprs) const {
  Shape values;
  for (const Expr &expr : exprs)
    if (Error error = expr.evaluate(arguments).moveInto(values.emplace_back()))
      return error;
  return values;
}

Error Planner::evaluateSizes(StringRef what, ArrayRef<Expr> exprs,
                             uint32_t *sizes) const {
  Expected<Shape> values = evaluate(exprs);
  if (!values)
    return values.takeError();
  if (llvm::any_of(*values, [](int64_t v) { return v < 0 || v > INT32_MAX; }))
    return makeError("its {0} of {1} is out of range", what,
                     formatShape(*values));
  llvm::copy(*values, sizes);
  return Error::success();
}

Error Planner::measure(size_t index) {
  const Buffer &buffer = bundle.buffers[index];
  Plan::Storage &storage = plan.buffers[index];
  Error error = evaluate(buffer.shape).moveInto(storage.shape);
  if (!error)
    error = getBytes(buffer.type, storage.shape).moveInto(storage.bytes);
  if (error)
    return locate(bundle.describeBuffer(index), std::move(error));
  if (index < arguments.size() && storage.shape != arguments[index])
    return makeError("{0} has shape {1}, but {2} expects {3}",
                     describeArgument(index), formatShape(arguments[index]),
                     bundle.name, formatShape(storage.shape));
  if (buffer.inPlace && storage.shape != arguments[*buffer.inPlace])
    return makeError("{0} is in place, but not of its argument's shape",
                     bundle.describeBuffer(index));
  return Error::success();
}

/// A temporary is measured only once it is used: the sizes of one that belongs
/// to another alternative may make no sense.
Error Planner::use(size_t buffer) {
  if (bundle.buffers[buffer].role != Buffer::Role::Temporary)
    return Error::success();
  size_t step = plan.steps.size();
  std::optional<size_t> &index = lifetimeIndex[buffer];
  if (index) {
    lifetimes[*index].last = step;
    return Error::success();
  }
  index = lifetimes.size();
  lifetimes.push_back({buffer, step, step});
  return measure(buffer);
}

Expected<Plan::Parameter> Planner::bind(const PointerParameter &pointer) {
  if (Error error = use(pointer.buffer))
    return error;
  return pointer;
}

Expected<Plan::Parameter> Planner::bind(const ScalarParameter &scalar) {
  Expected<int64_t> value = scalar.value.evaluate(arguments);
  if (!value)
    return value.takeError();
  unsigned bits = 8 * scalar.bytes;
  if (!llvm::isIntN(bits, *value) && !llvm::isUIntN(bits, *value))
    return makeError("{0} does not fit a parameter of {1} bits", *value, bits);
  return Plan::Scalar{*value, scalar.bytes};
}

/// Whether a view that is not empty stays within `elements`.
static bool isInBounds(int64_t offset, const Shape &sizes, const Shape &strides,
                       uint64_t elements) {
  // As unsigned numbers, negative ones are out of bounds too.
  auto last = static_cast<uint64_t>(offset);
  for (auto [size, stride] : llvm::zip(sizes, strides))
    last = llvm::SaturatingMultiplyAdd<uint64_t>(
        static_cast<uint64_t>(size) - 1, stride, last);
  return last < elements;
}

Expected<Plan::Parameter> Planner::bind(const TensorMapParameter &map) {
  Plan::TensorMap bound;
  TensorMapSpec &spec = bound.spec;
  spec.elementBytes = getBytes(bundle.buffers[map.buffer].type);
  spec.isF32 = bundle.buffers[map.buffer].type == ElementType::F32;
  spec.swizzleBytes = map.swizzleBytes;
  spec.l2PromotionBytes = map.l2PromotionBytes;
  spec.box.resize(map.box.size());
  int64_t offset = 0;
  Shape sizes, strides;
  if (Error error = use(map.buffer))
    return error;
  if (Error error = evaluateSizes("box", map.box, spec.box.data()))
    return error;
  if (Error error = map.offset.evaluate(arguments).moveInto(offset))
    return error;
  if (Error error = evaluate(map.sizes).moveInto(sizes))
    return error;
  if (Error error = evaluate(map.strides).moveInto(strides))
    return error;

  if (llvm::is_contained(sizes, 0)) {
    llvm::fill(sizes, 1);
    plan.workspaceBytes = kWorkspaceAlignment;
  } else if (!isInBounds(offset, sizes, strides,
                         plan.buffers[map.buffer].bytes / spec.elementBytes) ||
             (strides.back() != 1 && sizes.back() != 1)) {
    return makeError("a tensor map with sizes {0} and strides {1} does not "
                     "describe rows of {2}",
                     formatShape(sizes), formatShape(strides),
                     bundle.describeBuffer(map.buffer));
  } else {
    bound.buffer = map.buffer;
    spec.base = offset * spec.elementBytes;
  }
  std::reverse(spec.box.begin(), spec.box.end());
  spec.sizes.assign(sizes.rbegin(), sizes.rend());
  spec.steps.assign(map.steps.rbegin(), map.steps.rend());
  spec.steps.resize(sizes.size(), 1);
  spec.lower.assign(map.lower.rbegin(), map.lower.rend());
  spec.upper.assign(map.upper.rbegin(), map.upper.rend());
  // Even the stand-in for an empty array must have room between its corners.
  if (!bound.buffer)
    spec.upper = spec.lower;
  // The driver counts a box's length in the array, steps included.
  if (spec.lower.empty())
    for (auto [length, step] : llvm::zip(spec.box, spec.steps))
      length = llvm::SaturatingMultiply(length, step);
  uint64_t span = spec.sizes[0] * spec.elementBytes;
  for (size_t axis = sizes.size() - 1; axis-- > 0;) {
    // The stride of an axis of size 1 is never used, but the driver checks it.
    uint64_t stride = sizes[axis] == 1 ? llvm::alignTo(span, 16)
                                       : strides[axis] * spec.elementBytes;
    spec.byteStrides.push_back(stride);
    span = stride * sizes[axis];
  }
  return bound;
}

Error Planner::addLaunch(const Launch &launch) {
  Expected<int64_t> when = launch.when.evaluate(arguments);
  if (!when || !*when)
    return when.takeError();
  Plan::Step step{launch.kernel};
  LaunchShape &shape = step.shape;
  if (Error error = evaluateSizes("grid", launch.grid, shape.grid.data()))
    return error;
  if (llvm::is_contained(shape.grid, 0u))
    return Error::success();
  if (Error error = evaluateSizes("block", launch.block, shape.block.data()))
    return error;
  if (Error error =
          evaluateSizes("cluster", launch.cluster, shape.cluster.data()))
    return error;
  if (Error error = evaluateSizes("shared memory", launch.sharedBytes,
                                  &shape.sharedBytes))
    return error;
  for (const Parameter &parameter : launch.parameters)
    if (Error error =
            std::visit([&](const auto &p) { return bind(p); }, parameter)
                .moveInto(step.parameters.emplace_back()))
      return error;
  plan.steps.push_back(std::move(step));
  return Error::success();
}

/// Gives each temporary the lowest offset that no live one holds.
void Planner::placeTemporaries() {
  struct Range {
    uint64_t begin, end;
    size_t last;
  };
  const uint64_t reserved = plan.workspaceBytes;
  std::vector<Range> live; // By offset.
  for (const Lifetime &lifetime : lifetimes) {
    llvm::erase_if(live, [&](Range r) { return r.last < lifetime.first; });
    Plan::Storage &storage = plan.buffers[lifetime.buffer];
    uint64_t bytes = llvm::alignTo(storage.bytes, kWorkspaceAlignment);
    storage.offset = reserved;
    auto next = live.begin();
    for (; next != live.end() && next->begin < storage.offset + bytes; ++next)
      storage.offset = next->end;
    live.insert(next, {storage.offset, storage.offset + bytes, lifetime.last});
    plan.workspaceBytes = std::max(plan.workspaceBytes, storage.offset + bytes);
  }
}

Expected<Plan> Planner::run() {
  if (size_t count = bundle.getArguments().size(); count != arguments.size())
    return makeError("{0} takes {1} arguments, and was given {2}", bundle.name,
                     count, arguments.size());
  for (size_t index = 0; index < arguments.size(); ++index)
    if (Error error = checkArgument(index))
      return error;
  for (const Requirement &requirement : bundle.requirements)
    if (Error error = checkRequirement(requirement))
      return error;
  for (auto [index, buffer] : llvm::enumerate(bundle.buffers))
    if (buffer.role != Buffer::Role::Temporary)
      if (Error error = measure(index))
        return error;
  for (const Launch &launch : bundle.launches)
    if (Error error = addLaunch(launch))
      return locate("kernel " + launch.kernel, std::move(error));
  placeTemporaries();
  size_t keptUntil = 0;
  for (auto [index, first, last] : lifetimes) {
    Plan::Storage &storage = plan.buffers[index];
    if (bundle.buffers[index].zeroed)
      plan.steps[first].cleared.push_back(index);
    storage.kept = bundle.buffers[index].leftZeroed && storage.bytes != 0 &&
                   storage.bytes <= kKeptZeroBytes && first >= keptUntil;
    if (storage.kept)
      keptUntil = last + 1;
  }
  return std::move(plan);
}

Expected<Plan> Plan::create(const Bundle &bundle, ArrayRef<Shape> arguments,
                            ArrayRef<std::string> names) {
  return Planner(bundle, arguments, names).run();
}
