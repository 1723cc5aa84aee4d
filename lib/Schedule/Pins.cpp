//===- Pins.cpp - Reading pins and plans ----------------------------------===//

#include "ncd/Schedule/Pins.h"

#include "Pinner.h"

#include "ncd/Runtime/Support.h"
#include "ncd/Schedule/Text.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
namespace json = llvm::json;

namespace ncd {

llvm::Expected<Pin> Pin::parse(StringRef spelling) {
  auto [key, number] = spelling.rsplit('=');
  Pin pin;
  size_t colon = key.rfind(':');
  pin.kernel =
      colon == StringRef::npos ? "" : key.take_front(colon).trim().str();
  pin.name = key.substr(colon + 1).trim().str();
  if (key.empty() || number.trim().getAsInteger(10, pin.value) ||
      pin.value < (isSwitch(pin.name) ? 0 : 1))
    return llvm::createStringError(
        "the pin '" + spelling +
        "' must be [kernel:]name=value, with a positive value, such as q=128");
  return pin;
}

// NOLINTNEXTLINE(misc-use-internal-linkage): found by argument-dependent
// lookup.
bool fromJSON(const json::Value &value, Plan::Kernel &kernel, json::Path path) {
  json::ObjectMapper object(value, path);
  std::map<std::string, int64_t> parameters;
  if (!object || !object.map("name", kernel.name) ||
      !object.map("parameters", parameters))
    return false;
  kernel.parameters.assign(parameters.begin(), parameters.end());
  for (const auto &entry : *value.getAsObject()->getObject("parameters"))
    if (entry.second.getAsInteger() < 1) {
      path.field("parameters")
          .field(entry.first)
          .report("expected a positive number");
      return false;
    }
  return true;
}

llvm::Expected<Plan> Plan::parse(StringRef text) {
  llvm::Expected<json::Value> value = runtime::parseJSON(text);
  if (!value)
    return value.takeError();
  json::Path::Root root("plan");
  json::ObjectMapper object(*value, root);
  Plan plan;
  int64_t found = version;
  if (!object || !object.mapOptional("version", found) ||
      (found == version && !object.map("kernels", plan.kernels)))
    return root.getError();
  if (found != version)
    return llvm::createStringError(
        ncd::text("the plan has version {0}, but this ncd reads version {1}",
                  found, version));
  return plan;
}

llvm::Expected<Plan> Plan::read(StringRef path) {
  constexpr uint64_t maxBytes = 1 << 28;
  auto file = runtime::readFile(path, maxBytes);
  if (!file)
    return file.takeError();
  llvm::Expected<Plan> plan = parse((*file)->getBuffer());
  if (!plan)
    return runtime::locate(path, plan.takeError());
  return plan;
}

} // namespace ncd
