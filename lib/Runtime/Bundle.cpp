//===- Bundle.cpp - A bundle's invariants ---------------------------------===//

#include "ncd/Runtime/Bundle.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace ncd;
using namespace ncd::runtime;
using Role = Buffer::Role;

StringRef runtime::getName(Role role) {
  static constexpr StringRef kNames[] = {"argument", "result", "constant",
                                         "temporary"};
  return kNames[static_cast<size_t>(role)];
}

std::optional<Architecture> Architecture::parse(StringRef target) {
  Architecture architecture;
  architecture.exact = target.consume_back("a");
  if (!target.consume_front("sm_") ||
      target.getAsInteger(10, architecture.computeCapability))
    return std::nullopt;
  return architecture;
}

static ArrayRef<Buffer> takeRole(ArrayRef<Buffer> buffers, Role role) {
  return buffers.take_while([&](const Buffer &b) { return b.role == role; });
}

ArrayRef<Buffer> Bundle::getArguments() const {
  return takeRole(buffers, Role::Argument);
}

ArrayRef<Buffer> Bundle::getResults() const {
  return takeRole(ArrayRef(buffers).drop_front(getArguments().size()),
                  Role::Result);
}

std::string Bundle::describeBuffer(size_t index) const {
  Role role = buffers[index].role;
  auto number = llvm::count_if(ArrayRef(buffers).take_front(index),
                               [&](const Buffer &b) { return b.role == role; });
  return llvm::formatv("{0} {1}", getName(role), number);
}

static Error verifyConstant(const Buffer &buffer) {
  Shape shape;
  for (const Expr &size : buffer.shape) {
    std::optional<int64_t> constant = size.getConstant();
    if (!constant)
      return makeError("a constant's shape must be static");
    shape.push_back(*constant);
  }
  Expected<uint64_t> bytes = getBytes(buffer.type, shape);
  if (!bytes)
    return bytes.takeError();
  if (buffer.data.size() != *bytes &&
      buffer.data.size() != getBytes(buffer.type))
    return makeError("its shape needs {0} bytes of data, and it has {1}",
                     *bytes, buffer.data.size());
  return Error::success();
}

static Error verifyBuffer(const Buffer &buffer, ArrayRef<Buffer> arguments) {
  if (buffer.zeroed && (buffer.inPlace || buffer.role == Role::Argument ||
                        buffer.role == Role::Constant))
    return makeError("only a result of its own or a temporary is zeroed");
  if (buffer.leftZeroed && (!buffer.zeroed || buffer.role != Role::Temporary))
    return makeError("only a temporary that is zeroed is left zeroed");
  if (buffer.written && buffer.role != Role::Argument)
    return makeError("only an argument is marked as written");
  if (std::optional<uint64_t> index = buffer.inPlace)
    if (buffer.role != Role::Result || *index >= arguments.size() ||
        !arguments[*index].written || arguments[*index].type != buffer.type)
      return makeError(
          "only a result is in place, in a written argument of its type");
  if (buffer.shape.size() > kMaxRank)
    return makeError("it has {0} axes; the limit is {1}", buffer.shape.size(),
                     kMaxRank);
  if (!buffer.axes.empty() && buffer.axes.size() != buffer.shape.size())
    return makeError("it has {0} axes and {1} names for them",
                     buffer.shape.size(), buffer.axes.size());
  if (buffer.role == Role::Constant)
    return verifyConstant(buffer);
  if (!buffer.data.empty())
    return makeError("only a constant has data");
  return Error::success();
}

static Error verifyBufferIndex(const Bundle &bundle, size_t buffer) {
  if (buffer >= bundle.buffers.size())
    return makeError("there is no buffer {0}", buffer);
  return Error::success();
}

static Error verifyParameter(const Bundle &bundle,
                             const PointerParameter &pointer) {
  return verifyBufferIndex(bundle, pointer.buffer);
}

static Error verifyParameter(const Bundle &, const ScalarParameter &scalar) {
  if (!llvm::is_contained({1u, 2u, 4u, 8u}, scalar.bytes))
    return makeError("a scalar has 1, 2, 4 or 8 bytes, not {0}", scalar.bytes);
  return Error::success();
}

static Error verifyParameter(const Bundle &bundle,
                             const TensorMapParameter &map) {
  size_t rank = map.sizes.size();
  if (rank < 1 || rank > 5 || map.strides.size() != rank ||
      map.box.size() != rank)
    return makeError("a tensor map needs a size, a stride and a box size for "
                     "each of 1 to 5 axes");
  if (!map.steps.empty() &&
      (map.steps.size() != rank || map.steps.back() != 1 ||
       llvm::any_of(map.steps, [](int64_t n) { return n < 1 || n > 8; })))
    return makeError("a tensor map's steps are one from 1 to 8 for each axis, "
                     "and 1 for the last");
  if (map.lower.size() != map.upper.size() ||
      (!map.lower.empty() && map.lower.size() + 2 != rank) ||
      !llvm::all_of(llvm::concat<const int64_t>(map.lower, map.upper),
                    llvm::isInt<16>))
    return makeError("an im2col map has two corners of 16 bits for each axis "
                     "but the first and the last");
  if (!llvm::is_contained({0u, 32u, 64u, 128u}, map.swizzleBytes))
    return makeError("there is no swizzle of {0} bytes", map.swizzleBytes);
  if (!llvm::is_contained({0u, 64u, 128u, 256u}, map.l2PromotionBytes))
    return makeError("there is no L2 promotion of {0} bytes",
                     map.l2PromotionBytes);
  return verifyBufferIndex(bundle, map.buffer);
}

Error Bundle::verify() const {
  if (!Architecture::parse(target))
    return makeError("unknown target '{0}'", target);
  ArrayRef<Buffer> arguments = getArguments();
  size_t signature = arguments.size() + getResults().size();
  for (auto [index, buffer] : llvm::enumerate(buffers)) {
    if (index >= signature && buffer.role <= Role::Result)
      return makeError("the buffers must start with the arguments, followed "
                       "by the results");
    if (Error error = verifyBuffer(buffer, arguments))
      return locate(describeBuffer(index), std::move(error));
  }
  for (const Launch &launch : launches)
    for (auto [index, parameter] : llvm::enumerate(launch.parameters))
      if (Error error = std::visit(
              [&](const auto &p) { return verifyParameter(*this, p); },
              parameter))
        return locate(
            llvm::formatv("parameter {0} of {1}", index, launch.kernel),
            std::move(error));
  return Error::success();
}

Expected<Bundle> Bundle::read(StringRef path) {
  auto file = readFile(path, kMaxFileBytes);
  if (!file)
    return file.takeError();
  Expected<Bundle> bundle = parse((*file)->getBuffer());
  if (!bundle)
    return locate(path, bundle.takeError());
  return bundle;
}
