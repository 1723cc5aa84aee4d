//===- BundleJSON.cpp - A bundle as JSON, and back ------------------------===//

#include "ncd/Runtime/Bundle.h"

#include "llvm/Support/Base64.h"
#include "llvm/Support/JSON.h"

namespace json = llvm::json;

// The overloads stand in the types' namespace, where llvm::json looks for them.
namespace ncd::runtime {

static constexpr llvm::StringLiteral kFormat = "ncd-bundle";

//===----------------------------------------------------------------------===//
// Printing
//===----------------------------------------------------------------------===//

/// Names and messages come from MLIR strings, which may hold any bytes.
static json::Value toText(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

static json::Value toJSON(const Expr &expr) {
  if (std::optional<int64_t> constant = expr.getConstant())
    return *constant;
  json::Array array{Expr::getName(expr.getKind())};
  for (const Expr &operand : expr.getOperands())
    array.push_back(toJSON(operand));
  return array;
}

static json::Value toJSON(const Buffer &buffer) {
  json::Object object{{"role", getName(buffer.role)},
                      {"type", getName(buffer.type)},
                      {"shape", buffer.shape}};
  if (!buffer.axes.empty())
    object["axes"] = json::Array(llvm::map_range(buffer.axes, toText));
  if (buffer.role == Buffer::Role::Constant)
    object["data"] = llvm::encodeBase64(buffer.data);
  if (buffer.written)
    object["written"] = true;
  if (buffer.zeroed)
    object["zeroed"] = true;
  if (buffer.leftZeroed)
    object["left_zeroed"] = true;
  if (buffer.inPlace)
    object["in_place"] = *buffer.inPlace;
  return object;
}

static json::Value toJSON(const Requirement &requirement) {
  return json::Object{{"holds", requirement.holds},
                      {"message", toText(requirement.message)}};
}

static json::Value toJSON(const PointerParameter &pointer) {
  return json::Object{{"kind", "pointer"}, {"buffer", pointer.buffer}};
}

static json::Value toJSON(const ScalarParameter &scalar) {
  return json::Object{
      {"kind", "scalar"}, {"value", scalar.value}, {"bytes", scalar.bytes}};
}

static json::Value toJSON(const TensorMapParameter &map) {
  json::Object object{{"kind", "tensor_map"},
                      {"buffer", map.buffer},
                      {"offset", map.offset},
                      {"sizes", map.sizes},
                      {"strides", map.strides},
                      {"box", map.box},
                      {"swizzle_bytes", map.swizzleBytes},
                      {"l2_promotion_bytes", map.l2PromotionBytes}};
  if (!map.steps.empty())
    object["steps"] = map.steps;
  if (!map.lower.empty()) {
    object["lower"] = map.lower;
    object["upper"] = map.upper;
  }
  return object;
}

static json::Value toJSON(const Launch &launch) {
  json::Array parameters;
  for (const Parameter &parameter : launch.parameters)
    parameters.push_back(
        std::visit([](const auto &p) { return toJSON(p); }, parameter));
  return json::Object{{"kernel", toText(launch.kernel)},
                      {"when", launch.when},
                      {"grid", json::Array(launch.grid)},
                      {"block", json::Array(launch.block)},
                      {"cluster", json::Array(launch.cluster)},
                      {"shared_bytes", launch.sharedBytes},
                      {"parameters", std::move(parameters)}};
}

/// One item a line: short enough to read, and to compare with `diff`.
template <typename T>
static void printList(llvm::raw_ostream &os, StringRef key,
                      const std::vector<T> &items) {
  os << "  \"" << key << "\": [";
  for (const T &item : items)
    os << (&item == items.data() ? "\n    " : ",\n    ") << toJSON(item);
  os << (items.empty() ? "],\n" : "\n  ],\n");
}

/// The oldest version of the format that holds a bundle.
static int getVersion(const Bundle &bundle) {
  for (const Launch &launch : bundle.launches)
    for (const Parameter &parameter : launch.parameters)
      if (const auto *map = std::get_if<TensorMapParameter>(&parameter);
          map && !(map->steps.empty() && map->lower.empty()))
        return 3;
  return llvm::any_of(bundle.buffers, std::mem_fn(&Buffer::zeroed)) ? 2 : 1;
}

void Bundle::print(llvm::raw_ostream &os) const {
  os << "{\n  \"format\": \"" << kFormat
     << "\",\n  \"version\": " << getVersion(*this)
     << ",\n  \"name\": " << toText(name)
     << ",\n  \"target\": " << toText(target) << ",\n";
  printList(os, "buffers", buffers);
  printList(os, "requirements", requirements);
  printList(os, "launches", launches);
  os << "  \"ptx\": " << toText(ptx) << "\n}\n";
}

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

static bool refuse(json::Path path, llvm::StringLiteral message) {
  path.report(message);
  return false;
}

static bool fromJSON(const json::Value &value, Expr &expr, json::Path path) {
  if (std::optional<int64_t> constant = value.getAsInteger()) {
    expr = *constant;
    return true;
  }
  const json::Array *array = value.getAsArray();
  if (!array || array->empty())
    return refuse(path, "expected an integer, or an operator and operands");
  std::optional<Expr::Kind> kind =
      Expr::parseKind(array->front().getAsString().value_or(""));
  if (!kind)
    return refuse(path, "unknown operator");
  std::vector<Expr> operands(Expr::getArity(*kind));
  if (array->size() != operands.size() + 1)
    return refuse(path, "wrong number of operands");
  for (unsigned i = 1; i < array->size(); ++i)
    if (!fromJSON((*array)[i], operands[i - 1], path.index(i)))
      return false;
  expr = Expr::get(*kind, std::move(operands));
  return !expr.isTooLarge() || refuse(path, "the expression is too large");
}

static bool fromJSON(const json::Value &value, std::array<Expr, 3> &sizes,
                     json::Path path) {
  std::vector<Expr> list;
  if (!json::fromJSON(value, list, path))
    return false;
  if (list.size() != sizes.size())
    return refuse(path, "expected three sizes");
  llvm::copy(list, sizes.begin());
  return true;
}

static bool fromJSON(const json::Value &value, ElementType &type,
                     json::Path path) {
  std::optional<ElementType> parsed =
      parseElementType(value.getAsString().value_or(""));
  if (!parsed)
    return refuse(path, "unknown element type");
  type = *parsed;
  return true;
}

static bool fromJSON(const json::Value &value, Buffer::Role &role,
                     json::Path path) {
  using enum Buffer::Role;
  for (Buffer::Role candidate : {Argument, Result, Constant, Temporary}) {
    role = candidate;
    if (value.getAsString() == getName(role))
      return true;
  }
  return refuse(path, "unknown role");
}

static bool fromJSON(const json::Value &value, Buffer &buffer,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  std::string data;
  if (!object || !object.map("role", buffer.role) ||
      !object.map("type", buffer.type) || !object.map("shape", buffer.shape) ||
      !object.mapOptional("axes", buffer.axes) ||
      !object.mapOptional("written", buffer.written) ||
      !object.mapOptional("zeroed", buffer.zeroed) ||
      !object.mapOptional("left_zeroed", buffer.leftZeroed) ||
      !object.map("in_place", buffer.inPlace) ||
      !object.mapOptional("data", data))
    return false;
  return !llvm::errorToBool(llvm::decodeBase64(data, buffer.data)) ||
         refuse(path.field("data"), "expected base64");
}

static bool fromJSON(const json::Value &value, Requirement &requirement,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("holds", requirement.holds) &&
         object.map("message", requirement.message);
}

/// llvm::json would wrap a number that `unsigned` cannot hold.
static bool mapBytes(json::ObjectMapper &object, llvm::StringLiteral key,
                     unsigned &bytes) {
  uint64_t wide = 0;
  bool mapped = object.map(key, wide);
  bytes = std::min<uint64_t>(wide, UINT_MAX);
  return mapped;
}

static bool fromJSON(const json::Value &value, Parameter &parameter,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  std::string kind;
  if (!object || !object.map("kind", kind))
    return false;
  if (kind == "pointer")
    return object.map("buffer", parameter.emplace<PointerParameter>().buffer);
  if (kind == "scalar") {
    auto &scalar = parameter.emplace<ScalarParameter>(ScalarParameter{});
    return object.map("value", scalar.value) &&
           mapBytes(object, "bytes", scalar.bytes);
  }
  if (kind != "tensor_map")
    return refuse(path.field("kind"), "unknown kind of parameter");
  auto &map = parameter.emplace<TensorMapParameter>();
  return object.map("buffer", map.buffer) && object.map("offset", map.offset) &&
         object.map("sizes", map.sizes) && object.map("strides", map.strides) &&
         object.map("box", map.box) && object.mapOptional("steps", map.steps) &&
         object.mapOptional("lower", map.lower) &&
         object.mapOptional("upper", map.upper) &&
         mapBytes(object, "swizzle_bytes", map.swizzleBytes) &&
         mapBytes(object, "l2_promotion_bytes", map.l2PromotionBytes);
}

static bool fromJSON(const json::Value &value, Launch &launch,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("kernel", launch.kernel) &&
         object.map("when", launch.when) && object.map("grid", launch.grid) &&
         object.map("block", launch.block) &&
         object.map("cluster", launch.cluster) &&
         object.map("shared_bytes", launch.sharedBytes) &&
         object.map("parameters", launch.parameters);
}

static bool fromJSON(const json::Value &value, Bundle &bundle,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("name", bundle.name) &&
         object.map("target", bundle.target) &&
         object.map("buffers", bundle.buffers) &&
         object.map("requirements", bundle.requirements) &&
         object.map("launches", bundle.launches) &&
         object.map("ptx", bundle.ptx);
}

static Error checkVersion(const json::Value &value) {
  const json::Object *object = value.getAsObject();
  if (!object || object->getString("format") != kFormat)
    return makeError("this JSON is not a bundle; `ncd compile` writes one");
  int64_t version = object->getInteger("version").value_or(0);
  if (version < 1)
    return makeError("damaged bundle: it has no valid version");
  if (version > Bundle::kVersion)
    return makeError("the bundle has format version {0}, and this runtime "
                     "reads up to {1}; use a newer runtime, or compile again",
                     version, Bundle::kVersion);
  return Error::success();
}

Expected<Bundle> Bundle::parse(StringRef text) {
  if (!text.ltrim("\xEF\xBB\xBF \t\r\n").starts_with("{"))
    return makeError("not a bundle; `ncd compile` writes one");
  Expected<json::Value> value = parseJSON(text);
  if (!value)
    return locate("damaged bundle", value.takeError());
  if (Error error = checkVersion(*value))
    return error;
  Bundle bundle;
  json::Path::Root root("bundle");
  if (!fromJSON(*value, bundle, root))
    return locate("damaged bundle", root.getError());
  if (Error error = bundle.verify())
    return locate("damaged bundle", std::move(error));
  return bundle;
}

} // namespace ncd::runtime
