//===- Origin.cpp - What a location says about an op or an array ----------===//

#include "ncd/Dialect/Diagram/IR/Origin.h"

#include "mlir/IR/BuiltinAttributes.h"

using namespace mlir;

namespace ncd::diagram {

static StringAttr getReverseMark(Location loc) {
  return StringAttr::get(loc.getContext(), "reverse");
}

/// Takes the outermost call off the location of an inlined op.
static std::optional<Origin::Call> peelCall(Location &loc) {
  auto site = dyn_cast<CallSiteLoc>(loc);
  auto callee = site ? dyn_cast<NameLoc>(site.getCallee()) : NameLoc();
  if (!callee)
    return std::nullopt;
  loc = callee.getChildLoc();
  return Origin::Call{callee.getName(), site.getCaller()};
}

Origin::Origin(Location loc) {
  auto marked = dyn_cast<FusedLoc>(loc);
  reversed = marked && marked.getMetadata() == getReverseMark(loc) &&
             marked.getLocations().size() == 1;
  if (reversed)
    loc = marked.getLocations().front();
  while (std::optional<Call> call = peelCall(loc))
    calls.push_back(*call);
}

Location getInlinedLoc(Location op, Origin::Call call) {
  return CallSiteLoc::get(NameLoc::get(call.callee, op), call.site);
}

Location getReversedLoc(Location op) {
  return FusedLoc::get(op.getContext(), op, getReverseMark(op));
}

Location getCommonLoc(Location first, Location second) {
  std::optional<Origin::Call> call = peelCall(first);
  if (!call)
    return first;
  if (call != peelCall(second))
    return call->site;
  return getInlinedLoc(getCommonLoc(first, second), *call);
}

StringRef getGivenName(Value array) {
  auto named = dyn_cast<NameLoc>(array.getLoc());
  return named ? named.getName().strref() : "";
}

} // namespace ncd::diagram
