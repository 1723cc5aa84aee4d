//===- Translate.cpp - A panel for each function and kernel ---------------===//

#include "ncd/Target/SVG/Translate.h"

#include "Layout.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {
namespace svg {

static std::string number(StringRef stem, size_t position, size_t count) {
  return stem.str() + (count == 1 ? "" : std::to_string(position));
}

static bool isCotangent(Value argument) {
  return Origin(argument.getLoc()).reversed;
}

Circuits::Circuits(ModuleOp module, const SVGOptions &options)
    : options(options), symbols(module) {
  for (auto function : module.getOps<func::FuncOp>())
    for (BlockArgument argument : function.getArguments())
      argumentNames.insert(getGivenName(argument));
}

std::string Circuits::makeName(StringRef stem, unsigned &next) const {
  std::string name;
  do
    name = stem.str() + std::to_string(next++);
  while (argumentNames.contains(name));
  return name;
}

std::string Circuits::getName(Value global) {
  if (auto argument = dyn_cast<BlockArgument>(global)) {
    auto all = argument.getOwner()->getArguments();
    if (isCotangent(argument))
      return number(
          "∂out",
          llvm::count_if(all.take_front(argument.getArgNumber()), isCotangent),
          llvm::count_if(all, isCotangent));
    StringRef given = getGivenName(argument);
    return given.empty() ? "arg" + std::to_string(argument.getArgNumber())
                         : given.str();
  }
  if (!global.getDefiningOp<KernelOp>())
    return global.getDefiningOp<ConstantOp>() ? "constant" : "array";
  for (OpOperand &use : global.getUses())
    if (isa<func::ReturnOp>(use.getOwner()))
      return getResultName(use);
  std::string &name = intermediates[global];
  if (name.empty())
    name = makeName("t", nextIntermediate);
  return name;
}

Value Circuits::getDifferentiated(OpOperand &returned) const {
  if (options.gradients.empty())
    return {};
  return returned.getOwner()->getBlock()->getArgument(
      options.gradients[returned.getOperandNumber()]);
}

std::string Circuits::getResultName(OpOperand &returned) {
  if (Value argument = getDifferentiated(returned))
    return "∂" + getName(argument);
  return number("out", returned.getOperandNumber(),
                returned.getOwner()->getNumOperands());
}

/// Checks that a function is a diagram, and makes its callees' circuits.
LogicalResult Circuits::prepare(func::FuncOp function) {
  constexpr size_t maxDepth = 256;
  constexpr const char *advice =
      "cannot be drawn: only 'diagram' ops on arrays can; "
      "--convert-linalg-to-diagram imports linalg";
  if (!llvm::all_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                             function.getResultTypes()),
                    llvm::IsaPred<ArrayType>))
    return function.emitOpError(advice);
  unfinished.insert(function);
  for (Operation &op : function.getOps()) {
    if (!isa<func::ReturnOp>(op) &&
        !isa_and_present<DiagramDialect>(op.getDialect()))
      return op.emitOpError(advice);
    auto call = dyn_cast<CallOp>(op);
    if (!call)
      continue;
    if (unfinished.contains(getCallee(call)))
      return call.emitOpError("calls '")
             << call.getCallee() << "' recursively, which is not supported";
    if (unfinished.size() > maxDepth)
      return call.emitOpError("is more than ") << maxDepth << " calls deep";
    if (!get(getCallee(call)))
      return failure();
  }
  unfinished.erase(function);
  return success();
}

Circuit &Circuits::finish(Circuit circuit) {
  unsigned next = 0;
  if (!circuit.isKernel)
    nameDistantArrays(circuit, [&] { return makeName("s", next); });
  if (Circuit backward = takeBackward(circuit); !backward.nodes.empty()) {
    weave(backward);
    circuit.backward = &all.emplace_back(std::move(backward));
  }
  weave(circuit);
  return all.emplace_back(std::move(circuit));
}

const Circuit *Circuits::get(Operation *op) {
  if (const Circuit *found = built.lookup(op))
    return found;
  auto function = dyn_cast<func::FuncOp>(op);
  if (function && function.isExternal())
    return function.emitOpError("cannot be drawn: it has no body"), nullptr;
  if (function && failed(prepare(function)))
    return nullptr;
  Circuit circuit = buildCircuit(op, *this);
  if (function && !options.frameCalls)
    fold(circuit, 0);
  return built[op] = &finish(std::move(circuit));
}

static Panel paintLegend(bool tensorCores) {
  Panel legend;
  auto add = [&](StringRef level, const Text &name) {
    double &x = legend.size.x;
    paintWire(legend.canvas, level, line({x, 10}, {x + 30, 10}));
    legend.canvas.addText({x + 37, 14}, name, captionSize);
    x += 37 + name.getWidth(captionSize) + 18;
  };
  add("", Text("global memory"));
  add("shared", Text("shared memory"));
  add("registers", Text("registers"));
  if (tensorCores)
    add("tensor", Text("tensor cores"));
  legend.size.y = 18;
  return legend;
}

/// A function that is one kernel is drawn as that kernel.
static const Circuit *getSubject(const Circuit &circuit) {
  const Node *only = circuit.getOnlyNode();
  return only && only->isKernel() ? only->opens : &circuit;
}

} // namespace svg

FailureOr<std::string> translateToSVG(ModuleOp module,
                                      const SVGOptions &options) {
  using namespace svg;
  constexpr double margin = 16, spacing = 20;
  Circuits circuits(module, options);
  llvm::MapVector<const Circuit *, std::string> panels;
  auto getLink = [&](const Circuit *circuit) {
    std::string id = options.idPrefix + "-" + std::to_string(panels.size());
    return panels.try_emplace(circuit, id).first->second;
  };
  std::string title;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    const Circuit *circuit = circuits.get(function);
    if (!circuit)
      return failure();
    getLink(getSubject(*circuit));
    title += (title.empty() ? "" : ", ") + circuit->name;
  }
  if (panels.empty())
    return emitError(module.getLoc(), "there is no public function to draw");

  Canvas canvas;
  Point size{0, margin};
  auto add = [&](const Panel &panel, StringRef id) {
    canvas.addCanvas(panel.canvas, {margin, size.y}, id);
    size = {std::max(size.x, panel.size.x), size.y + panel.size.y + spacing};
  };
  std::vector<double> rules;
  bool levels = false, tensorCores = false;
  // Painting a box adds its panel to the list.
  for (size_t next = 0; next < panels.size(); ++next) {
    auto [circuit, id] = *(panels.begin() + ptrdiff_t(next));
    if (next > 0)
      rules.push_back(size.y - spacing / 4);
    bool forward = !circuit->nodes.empty() || !circuit->backward;
    if (forward)
      add(paintCircuit(*circuit, getLink), id);
    if (circuit->backward)
      add(paintCircuit(*circuit->backward, getLink), forward ? "" : id);
    levels |= circuit->isKernel;
    tensorCores |= llvm::any_of(
        circuit->nodes, [](const Node &node) { return node.tensorCores; });
  }
  if (levels)
    add(paintLegend(tensorCores), "");
  for (double y : rules)
    canvas.addPath("rule", line({margin, y}, {margin + size.x, y}));
  return canvas.finish({size.x + 2 * margin, size.y - spacing + margin}, title);
}

} // namespace ncd
