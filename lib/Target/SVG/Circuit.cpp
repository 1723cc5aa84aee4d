//===- Circuit.cpp - A glyph and its wires for each cluster ---------------===//

#include "Circuit.h"

#include "Formula.h"
#include "Sequences.h"
#include "ncd/Dialect/Diagram/Analysis/Pieces.h"
#include "ncd/Dialect/Diagram/IR/Merges.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd::svg {
namespace {

using Names = SmallVector<StringAttr>;

class CircuitBuilder {
public:
  CircuitBuilder(Operation *root, Circuits &circuits)
      : circuits(circuits), clusters(root, circuits),
        function(dyn_cast<func::FuncOp>(root)),
        kernel(dyn_cast<KernelOp>(root)) {
    if (kernel && kernel.getGroup())
      pieces.emplace(kernel);
  }

  Circuit build() &&;

private:
  std::optional<Wire> getWire(Axis axis, Operation *onChipAt) const;
  unsigned addArray(ArrayType type, Operation *at);
  unsigned getArray(Value value);
  void addNode(const Cluster &cluster);
  void addOutput(const Cluster &cluster, unsigned array, StringRef name,
                 ArrayType declared);
  void addResults(const Cluster &cluster, Node &node);
  bool changesNothing(const Node &node) const;
  Formula spell(Value array, const Cluster &cluster);

  void describe(const Cluster &cluster, Node &node);
  void describeOp(const Cluster &cluster, Node &node);
  void describeMaps(const Cluster &cluster, Node &node);
  void describeContraction(ContractOp op, Node &node);
  void nameSlice(IndexedOp op, unsigned array);
  void describeTransfer(IndexedOp op, Node &node);
  void describeCall(CallOp op, const Cluster &cluster, Node &node);
  void describeLaunch(KernelOp op, const Cluster &cluster, Node &node);
  Text describeRelabels(Operation *op) const;
  Text describeStream(StreamOp op);
  Text describeKernel() const;

  Circuits &circuits;
  Clusters clusters;
  func::FuncOp function;
  KernelOp kernel;
  std::optional<Pieces> pieces;
  Circuit circuit;
  DenseMap<Value, unsigned> arrays;
};

} // namespace

static Names getNames(ArrayType type) {
  return llvm::map_to_vector(type.getAxes(), [](Axis a) { return a.name; });
}

static Names getNames(ArrayAttr axes) {
  return llvm::to_vector(axes.getAsRange<StringAttr>());
}

static std::string list(ArrayRef<StringAttr> names) {
  return llvm::join(
      llvm::map_range(names, [](StringAttr name) { return name.strref(); }),
      ", ");
}

static std::string describeType(ArrayType type) {
  auto axes = llvm::map_range(type.getAxes(), [](Axis axis) {
    return axis.name.str() + ": " +
           (axis.isDynamic() ? "?" : std::to_string(axis.size));
  });
  return llvm::formatv("[{0}] {1}", llvm::join(axes, ", "),
                       type.getElementType());
}

static Text spellParameter(StringRef name) {
  if (name.size() > 2 && name[1] == '_')
    return Text(name.take_front(), Style::Italic) +
           Text(name.drop_front(2), Style::Subscript);
  return {name, Style::Italic};
}

/// An axis that is stepped one element at a time has no wire on chip.
std::optional<Wire> CircuitBuilder::getWire(Axis axis,
                                            Operation *onChipAt) const {
  Wire wire{axis.name, {axis.name, Style::Italic}};
  RelabelAttr relabel = onChipAt ? findRelabel(onChipAt, axis.name) : nullptr;
  if (!relabel) {
    if (!axis.isDynamic())
      wire.size = axis.size;
    return wire;
  }
  wire.size = KernelOp(kernel).getPieceSize(relabel);
  if (auto parameter = dyn_cast<StringAttr>(relabel.getSize())) {
    wire.label = spellParameter(parameter);
    if (!circuits.options.boundSizes)
      wire.size.reset();
    return wire;
  }
  if (wire.size == 1)
    return std::nullopt;
  bool grouped =
      llvm::is_contained(getRelabels(KernelOp(kernel).getGroup()), relabel);
  wire.label = spellParameter((grouped ? "g_" : "s_") + axis.name.str());
  return wire;
}

unsigned CircuitBuilder::addArray(ArrayType type, Operation *at) {
  Array &array = circuit.arrays.emplace_back();
  array.type = type;
  for (Axis axis : type.getAxes())
    if (auto wire = getWire(axis, type.isGlobal() ? nullptr : at))
      array.wires.push_back(*wire);
  return circuit.arrays.size() - 1;
}

/// An array that no cluster makes is an input. A kernel's transfers each have
/// their own.
unsigned CircuitBuilder::getArray(Value value) {
  auto [entry, fresh] = arrays.try_emplace(value);
  if (fresh ||
      (kernel && !kernel.getRegion().isAncestor(value.getParentRegion()))) {
    entry->second = addArray(arrayTypeOf(value), nullptr);
    Node input{Glyph::Input, {}, {entry->second}};
    input.label = {circuits.getName(value), Style::Bold};
    input.tooltip = describeType(arrayTypeOf(value));
    input.inMemoryOrder = true;
    input.origin = clusters.getOrigin(value);
    circuit.nodes.push_back(input);
  }
  return entry->second;
}

/// Takes its wires in the order of the declared type, unless it is a cotangent.
void CircuitBuilder::addOutput(const Cluster &cluster, unsigned array,
                               StringRef name, ArrayType declared) {
  Node output{
      Glyph::Output,
      {{array, cluster.origin.reversed ? Names() : getNames(declared)}}};
  if (!name.empty())
    output.label = {name, Style::Bold};
  output.tooltip = describeType(declared);
  output.segment = cluster.segment;
  output.origin = cluster.origin;
  circuit.nodes.push_back(output);
}

Formula CircuitBuilder::spell(Value array, const Cluster &cluster) {
  return spellArray(array, clusters, [&](Value value) -> Text {
    const Value *input = llvm::find(cluster.inputs, value);
    if (value == array && input == cluster.inputs.end())
      return {};
    if (StringRef name = clusters.getName(value); !name.empty())
      return {name, Style::Bold};
    if (input != cluster.inputs.end()) {
      Text name = circuit.arrays[arrays.at(value)].name;
      if (name.empty()) {
        SetVector<unsigned> earlier;
        for (Value each : llvm::make_range(cluster.inputs.begin(), input))
          earlier.insert(arrays.at(each));
        int position = int(earlier.size());
        name.spans = {{{char('A' + position % 26)}, Style::Bold, position}};
      }
      return name;
    }
    return clusters.getStored(value)
               ? Text(clusters.getStoredName(value), Style::Bold)
               : Text();
  });
}

void CircuitBuilder::describeMaps(const Cluster &cluster, Node &node) {
  Formula formula = spell(cluster.results[0], cluster);
  node.glyph = Glyph::Elementwise;
  node.label = formula.brief;
  node.tooltip = formula.full.str();
  // All that is left of a copy or a conversion is its operand.
  if (node.label.spans.size() == 1 && node.label.spans[0].operand >= 0)
    node.label = Text("copy");
}

void CircuitBuilder::describeContraction(ContractOp op, Node &node) {
  Names summed = getNames(op.getAxes());
  for (Operand &operand : node.operands)
    operand.acted = summed;
  node.tooltip = "contraction over " + list(summed);
  auto isSummed = [&](const Wire &wire) {
    return llvm::is_contained(summed, wire.axis);
  };
  bool cup = llvm::all_of(node.operands, [&](const Operand &operand) {
    return llvm::any_of(circuit.arrays[operand.array].wires, isSummed);
  });
  node.glyph = cup ? Glyph::Cup : Glyph::Elementwise;
  if (!cup)
    node.label = Text("×");
  auto type = dyn_cast<FloatType>(op.getLhs().getType().getElementType());
  node.tensorCores =
      pieces && pieces->getMatrixAxes(op) && type && type.getWidth() <= 16;
}

static std::string spellBytes(double bytes) {
  return bytes < 1024
             ? llvm::formatv("{0} B", int(bytes)).str()
             : llvm::formatv("{0} KiB", llvm::format("%.4g", bytes / 1024))
                   .str();
}

/// A transfer's own input has the constant indices in its name, not as wires.
void CircuitBuilder::nameSlice(IndexedOp op, unsigned array) {
  auto input =
      llvm::find_if(llvm::reverse(circuit.nodes), [&](const Node &node) {
        return llvm::is_contained(node.results, array);
      });
  if (!input->inMemoryOrder)
    return;
  input->label.spans.back().text += spellSlice(op);
  for (auto [axis, index] :
       llvm::zip(getNames(op.getWholeType()), op.getMap().getResults()))
    if (isa<AffineConstantExpr>(index))
      llvm::erase_if(circuit.arrays[array].wires,
                     [&](const Wire &wire) { return wire.axis == axis; });
}

void CircuitBuilder::describeTransfer(IndexedOp op, Node &node) {
  node.glyph = Glyph::Transfer;
  if (isa<TransferOp>(op))
    nameSlice(op, node.operands[0].array);
  for (Operand &operand : node.operands)
    operand.acted = circuit.arrays[operand.array].getAxes();
  ArrayType piece = op.getPartType();
  std::vector<Text> factors;
  std::optional<double> bytes = getElementBytes(piece.getElementType());
  for (Axis axis : piece.getAxes())
    if (std::optional<Wire> wire = getWire(axis, op)) {
      factors.push_back(wire->label);
      bytes = bytes && wire->size ? std::optional(*bytes * double(*wire->size))
                                  : std::nullopt;
    }
  node.caption = factors.empty() ? Text("1") : joinTexts(factors, "·");
  if (bytes && pieces && circuits.options.boundSizes)
    node.caption += Text(": " + spellBytes(*bytes));
  node.tooltip =
      llvm::formatv("transfer of {0} {1} {2}", piece.getElementType(),
                    isa<TransferOp>(op) ? "to" : "back from",
                    stringifyLevel(piece.getLevel()));
}

void CircuitBuilder::describeCall(CallOp op, const Cluster &cluster,
                                  Node &node) {
  func::FuncOp callee = circuits.getCallee(op);
  const Circuit *inside = circuits.get(callee);
  FunctionType signature = callee.getFunctionType();
  Operand *operand = node.operands.data();
  for (auto [input, type, weight] :
       llvm::zip(op.getInputs(), signature.getInputs(), inside->weights)) {
    if (weight && clusters.getStored(input))
      continue;
    for (Axis axis : cast<ArrayType>(type).getAxes())
      operand->acted.push_back(op.getBoundAxis(axis, signature).name);
    ++operand;
  }
  node.tooltip = op.getCallee().str();
  const Node *only = inside->getOnlyNode();
  if (only && node.operands.size() == 1 && inside->woven.empty() &&
      only->operands.size() == 1 &&
      only->operands[0].acted.size() == node.operands[0].acted.size() &&
      (only->glyph == Glyph::Softmax || only->glyph == Glyph::Linear)) {
    node.glyph = only->glyph;
    node.label = only->label;
    if (!cluster.name.empty())
      node.caption = {cluster.name, Style::Bold};
    return;
  }
  bool scalar = llvm::all_of(
      llvm::concat<const Type>(signature.getInputs(), signature.getResults()),
      [](Type type) { return cast<ArrayType>(type).getRank() == 0; });
  node.glyph = scalar || (only && only->glyph == Glyph::Elementwise &&
                          llvm::all_of(node.operands,
                                       [](const Operand &each) {
                                         return each.acted.empty();
                                       }))
                   ? Glyph::Elementwise
                   : Glyph::Box;
  node.label = op.getCallee();
  node.opens = inside;
}

void CircuitBuilder::describeLaunch(KernelOp op, const Cluster &cluster,
                                    Node &node) {
  node.glyph = Glyph::Box;
  node.label = op.getName();
  node.opens = circuits.get(op);
  node.inMemoryOrder = true;
  for (Operand &operand : node.operands)
    operand.acted = circuit.arrays[operand.array].getAxes();
  if (Origin origin(op.getLoc()); !origin.calls.empty())
    node.caption = spellCall(origin.calls[0].callee.strref(), origin.reversed);
  if (!cluster.name.empty())
    node.caption += Text(node.caption.empty() ? "" : ": ") +
                    Text(cluster.name, Style::Bold);
}

void CircuitBuilder::describeOp(const Cluster &cluster, Node &node) {
  llvm::TypeSwitch<Operation *>(cluster.ops[0])
      .Case([&](ContractOp op) { describeContraction(op, node); })
      .Case([&](CallOp op) { describeCall(op, cluster, node); })
      .Case<TransferOp, TransferBackOp>(
          [&](auto op) { describeTransfer(op, node); })
      .Case([&](IndexedOp op) { describeIndexing(op, cluster.name, node); })
      .Case([&](ReduceOp op) {
        StringRef name = stringifyCombiner(op.getCombiner());
        node.glyph = Glyph::Reduce;
        node.operands[0].acted = getNames(op.getAxes());
        node.tooltip = name.str() + " over " + list(node.operands[0].acted);
        name.consume_back("num");
        node.label = Text(name == "add" ? "Σ" : name == "mul" ? "Π" : name);
      })
      .Case<ScanOp, TopKOp, UniformOp>(
          [&](auto op) { describeSequence(op, node); })
      .Case([&](ConcatOp op) {
        node.glyph = Glyph::Tag;
        node.label = Text("concat");
        for (auto [operand, axis] :
             llvm::zip(node.operands, getNames(op.getAxes())))
          operand.acted = {axis};
      })
      .Case([&](KernelOp op) { describeLaunch(op, cluster, node); })
      .Default([&](Operation *op) {
        Value result =
            *llvm::max_element(cluster.results, [&](Value a, Value b) {
              return clusters.getUsers(a).size() < clusters.getUsers(b).size();
            });
        node.glyph = Glyph::Input;
        node.label = clusters.isLiteral(result)
                         ? spell(result, cluster).brief
                         : Text(circuits.getName(result), Style::Bold);
      });
}

void CircuitBuilder::describe(const Cluster &cluster, Node &node) {
  switch (cluster.kind) {
  case Cluster::Maps:
    return describeMaps(cluster, node);
  case Cluster::Softmax: {
    Names axes = getNames(cast<ReduceOp>(cluster.ops[0]).getAxes());
    node.glyph = Glyph::Softmax;
    for (Operand &operand : node.operands)
      operand.acted = axes;
    node.tooltip = (cluster.state.empty() ? "softmax over "
                                          : "running softmax, not yet "
                                            "divided by its sum, over ") +
                   list(axes);
    return;
  }
  case Cluster::Linear:
    node.glyph = Glyph::Linear;
    node.operands[0].acted =
        getNames(cast<ContractOp>(cluster.ops[0]).getAxes());
    node.label = {cluster.ops.size() > 1 ? "L+" : "L", Style::Bold};
    if (cluster.origin.reversed)
      node.label += Text("T", Style::Superscript);
    node.caption = {cluster.name, Style::Bold};
    node.tooltip = "linear map of " + list(node.operands[0].acted);
    return;
  case Cluster::Enter:
  case Cluster::Leave:
    node.glyph = Glyph::Tag;
    node.label = Text(cluster.kind == Cluster::Enter ? "" : "next ") +
                 Text(clusters.getName(cluster.results[0]), Style::Bold);
    node.tooltip = "accumulator";
    for (Operand &operand : node.operands)
      operand.acted = circuit.arrays[operand.array].getAxes();
    return;
  default:
    return describeOp(cluster, node);
  }
}

void CircuitBuilder::addResults(const Cluster &cluster, Node &node) {
  auto isSameRow = [&](Value a, Value b) {
    return cluster.kind == Cluster::Softmax && a.getType() == b.getType() &&
           clusters.getUsers(a) == clusters.getUsers(b) &&
           !clusters.getName(a).empty() && !clusters.getName(b).empty();
  };
  SmallVector<Value> results = cluster.results;
  if (cluster.kind == Cluster::Softmax)
    llvm::stable_sort(results, [&](Value a, Value b) {
      return clusters.getName(a) < clusters.getName(b);
    });
  Value last;
  for (Value result : results) {
    if (clusters.getUsers(result).empty() && cluster.kind != Cluster::Single)
      continue;
    // Statistics that go everywhere together share a wire.
    if (!last || !isSameRow(last, result))
      node.results.push_back(addArray(arrayTypeOf(result),
                                      result.getDefiningOp()
                                          ? result.getDefiningOp()
                                          : &result.getParentBlock()->back()));
    arrays[last = result] = node.results.back();
    node.tooltip += "\n→ " + describeType(arrayTypeOf(result));
    std::string name = result.getDefiningOp<KernelOp>()
                           ? circuits.getName(result)
                           : clusters.getName(result).str();
    // The factor that repairs what earlier steps have summed.
    if (name.empty() && cluster.kind == Cluster::Softmax && node.loops &&
        holds<math::ExpOp, math::Exp2Op>(result.getDefiningOp()) &&
        !arrayTypeOf(result).find(node.operands[0].acted.back()))
      name = "r";
    if (Text &all = circuit.arrays.back().name; !name.empty())
      all += (all.empty() ? Text() : Text(", ")) + Text(name, Style::Bold);
  }
}

/// Whether a kernel's op only adds or drops axes that have no wires.
bool CircuitBuilder::changesNothing(const Node &node) const {
  if (!kernel || node.operands.size() != 1 || node.results.size() != 1 ||
      node.loops)
    return false;
  const Array &from = circuit.arrays[node.operands[0].array];
  const Array &to = circuit.arrays[node.results[0]];
  bool copies = node.glyph == Glyph::Elementwise &&
                llvm::is_contained({from.name.str(), std::string("copy")},
                                   node.label.str());
  return (copies || node.glyph == Glyph::Reduce) &&
         from.wires.size() == to.wires.size() &&
         from.type.getLevel() == to.type.getLevel();
}

void CircuitBuilder::addNode(const Cluster &cluster) {
  if (cluster.kind == Cluster::Output) {
    Value drawn = cluster.inputs[0], declared = drawn;
    for (Operation *op : cluster.ops)
      for (Value returned : op->getOperands())
        if (clusters.resolve(returned) == drawn)
          declared = returned;
    return addOutput(cluster, getArray(drawn), cluster.name,
                     arrayTypeOf(declared));
  }
  Node node{};
  node.segment = cluster.segment;
  node.origin = cluster.origin;
  SetVector<unsigned> seen;
  for (Value input : cluster.inputs)
    if (unsigned array = getArray(input);
        seen.insert(array) || cluster.kind != Cluster::Maps)
      node.operands.push_back({array});
  describe(cluster, node);
  if (!cluster.state.empty()) {
    node.loops = true;
    auto names = llvm::map_to_vector(cluster.state, [&](Value state) {
      return Text(clusters.getName(state), Style::Bold);
    });
    node.caption = joinTexts(names, ", ");
  }
  addResults(cluster, node);
  // A scan keeps its wires, but changes their values.
  if (llvm::none_of(cluster.ops, llvm::IsaPred<ScanOp>) &&
      changesNothing(node)) {
    arrays[cluster.results[0]] = node.operands[0].array;
    return;
  }
  auto back = cluster.kind == Cluster::Single
                  ? dyn_cast<TransferBackOp>(cluster.ops[0])
                  : TransferBackOp();
  if (back) {
    node.results.push_back(addArray(back.getWholeType(), nullptr));
    node.inMemoryOrder = true;
  }
  circuit.nodes.push_back(node);
  if (back) {
    auto filled = cast<BlockArgument>(back.getDestination());
    addOutput(cluster, node.results[0],
              circuits.getName(kernel.getResult(filled.getArgNumber())),
              back.getWholeType());
  }
}

Text CircuitBuilder::describeRelabels(Operation *op) const {
  std::vector<Text> parts;
  for (RelabelAttr relabel : getRelabels(op)) {
    std::optional<Wire> wire =
        getWire(relabel.getAxis(), &op->getRegion(0).front().back());
    parts.push_back(Text(relabel.getAxis().name, Style::Italic) + " by " +
                    (wire ? wire->label : Text("1")));
  }
  return joinTexts(parts, ", ");
}

Text CircuitBuilder::describeStream(StreamOp op) {
  Text text = Text("stream ") + describeRelabels(op);
  if (op->hasAttr(rareAttrName))
    text += Text(", only if a row fails its check");
  else if (op.getLower())
    text += Text(", the steps that matter");
  if (RelabelAttr split = op.getSplitAttr())
    text += Text(", split along ") + Text(split.getAxis().name, Style::Italic);
  if (op == findMergedStream(kernel))
    text += Text(", split among blocks and merged by the last");
  return text;
}

Text CircuitBuilder::describeKernel() const {
  KernelOp op = kernel;
  GroupOp group = op.getGroup();
  Text text("a kernel");
  if (group && !group.getAxes().empty() && !group.getBody()->empty())
    text += Text(" that groups ") + describeRelabels(group);
  for (StringRef name : {"warps", "stages"})
    if (auto value = op.getParameter(name);
        value && circuits.options.boundSizes)
      text += Text((name == "warps" ? "; " : ", ") + std::to_string(*value) +
                   " " + name.drop_back(*value == 1).str());
  return text;
}

Circuit CircuitBuilder::build() && {
  if (function) {
    circuit.name = function.getName();
    for (BlockArgument argument : function.getArguments()) {
      circuit.weights.push_back(clusters.getUsers(argument).empty());
      if (!circuit.weights.back())
        getArray(argument);
    }
  } else {
    circuit.name = kernel.getName();
    circuit.subtitle = describeKernel();
    circuit.isKernel = true;
  }
  circuit.title = StringRef(circuit.name);
  for (const Cluster &cluster : clusters.list)
    addNode(cluster);
  for (const Node &node : circuit.nodes)
    for (unsigned result : node.results)
      circuit.arrays[result].reversed = node.origin.reversed;
  for (auto [frame, stream] : clusters.frames) {
    if (stream)
      frame.label = describeStream(stream);
    circuit.frames.push_back(frame);
  }
  return std::move(circuit);
}

const Node *Circuit::getOnlyNode() const {
  auto inner = llvm::make_filter_range(nodes, [](const Node &node) {
    return node.glyph != Glyph::Input && node.glyph != Glyph::Output;
  });
  return llvm::hasSingleElement(inner) ? &*inner.begin() : nullptr;
}

Circuit buildCircuit(Operation *op, Circuits &circuits) {
  return CircuitBuilder(op, circuits).build();
}

} // namespace ncd::svg
