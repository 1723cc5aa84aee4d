//===- Clusters.cpp - A function or a kernel as a flat list ---------------===//
//
// The IR does not say which arguments are learned. The guesses here only choose
// between two true pictures: a name in a glyph, or wires from an input.
//
//===----------------------------------------------------------------------===//

#include "Clusters.h"

#include "mlir/Interfaces/CastInterfaces.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd::svg {

Value skipCasts(Value scalar) {
  while (auto cast = scalar.getDefiningOp<CastOpInterface>())
    scalar = cast->getOperand(0);
  return scalar;
}

bool onlyAdds(Operation *op) {
  auto map = dyn_cast_if_present<MapOp>(op);
  if (!map || map.getInputs().size() != 2)
    return false;
  auto sum = skipCasts(map.getBody()->getTerminator()->getOperand(0))
                 .getDefiningOp<arith::AddFOp>();
  return sum && isa<BlockArgument>(skipCasts(sum.getLhs())) &&
         isa<BlockArgument>(skipCasts(sum.getRhs()));
}

std::string spellSlice(IndexedOp op) {
  std::string text;
  for (AffineExpr index : op.getMap().getResults())
    if (auto fixed = dyn_cast<AffineConstantExpr>(index))
      text += "[" + std::to_string(fixed.getValue()) + "]";
  return text;
}

Clusters::Clusters(Operation *root, Circuits &circuits)
    : root(root), circuits(circuits) {
  Block &body = root->getRegion(0).front();
  isMath = isa<func::FuncOp>(root) && body.getOps<KernelOp>().empty();
  if (isMath)
    for (ContractOp op : body.getOps<ContractOp>()) {
      if (Origin(op.getLoc()).reversed)
        continue;
      ++numContractions;
      if (followsSoftmax(op.getLhs(), op.getAxes()) ||
          followsSoftmax(op.getRhs(), op.getAxes()))
        weighed.insert(op.getAxes().begin(), op.getAxes().end());
    }
  readBlock(body);
  merge();
}

Value Clusters::resolve(Value value) const {
  Value alias = aliases.lookup(value);
  return alias ? alias : value;
}

Value Clusters::getStored(Value value) const {
  if (!isa<func::FuncOp>(root))
    return {};
  value = resolve(value);
  while (auto view = value.getDefiningOp<ViewOp>())
    value = resolve(view.getSource());
  // A cotangent is data.
  if (isa<BlockArgument>(value))
    return Origin(value.getLoc()).reversed ? Value() : value;
  return value.getDefiningOp<ConstantOp>() && !isLiteral(value) ? value
                                                                : Value();
}

std::string Clusters::getStoredName(Value value) const {
  auto view = resolve(value).getDefiningOp<ViewOp>();
  if (!view)
    return circuits.getName(resolve(value));
  return getStoredName(view.getSource()) + spellSlice(view);
}

StringRef Clusters::getName(Value value) const {
  auto found = names.find(value);
  return found == names.end() ? StringRef() : found->second;
}

static bool isFirstArgument(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getArgNumber() == 0;
}

static bool isExponential(Value value) {
  auto map = value.getDefiningOp<MapOp>();
  while (map && !holds<math::ExpOp, math::Exp2Op>(map))
    map = map.getInputs().size() == 1
              ? map.getInputs()[0].getDefiningOp<MapOp>()
              : MapOp();
  return map != nullptr;
}

bool Clusters::followsSoftmax(Value value, ArrayAttr axes) const {
  constexpr size_t reach = 16;
  SetVector<Value> seen;
  seen.insert(value);
  for (size_t next = 0; next < std::min(seen.size(), reach); ++next) {
    Operation *op = seen[next].getDefiningOp();
    if (!isa_and_present<MapOp, ReduceOp, ViewOp, CallOp>(op))
      continue;
    if (auto call = dyn_cast<CallOp>(op)) {
      const Node *only = circuits.get(circuits.getCallee(call))->getOnlyNode();
      if (only && only->glyph == Glyph::Softmax)
        return true;
    }
    auto reduce = dyn_cast<ReduceOp>(op);
    if (reduce && isExponential(reduce.getInput()) &&
        llvm::any_of(reduce.getAxes(), [&](Attribute axis) {
          return llvm::is_contained(axes, axis);
        }))
      return true;
    seen.insert_range(op->getOperands());
  }
  return false;
}

bool Clusters::isWeight(ContractOp op, Value weight, Value other) const {
  Value stored = getStored(weight);
  if (!stored || op.getAxes().empty() || resolve(weight) == resolve(other))
    return false;
  ArrayType type = arrayTypeOf(weight);
  for (Axis axis : op.getType().getAxes())
    if (type.find(axis.name) && arrayTypeOf(other).find(axis.name))
      return false;
  if (!isa<BlockArgument>(stored) ||
      StringRef(circuits.getName(stored)).starts_with_insensitive("w"))
    return true;
  auto function = cast<func::FuncOp>(root);
  ArrayRef<Axis> data = arrayTypeOf(function.getArgument(0)).getAxes();
  if (isFirstArgument(stored) || (data.size() > 1 && type.find(data[0].name)))
    return false;
  for (Axis axis : type.getAxes())
    if (weighed.contains(axis.name) ||
        (axis.isDynamic() && function.isPublic()))
      return false;
  // A lone product of two arguments is a cup.
  return numContractions > 1 || !isa<BlockArgument>(resolve(other)) ||
         (function.isPrivate() && function.getNumArguments() > 2);
}

bool Clusters::isBias(Value value, ArrayType result) const {
  Value stored = getStored(value);
  unsigned rank = arrayTypeOf(value).getRank();
  if (!stored || isFirstArgument(stored) || rank > 1)
    return false;
  return rank < std::max(result.getRank(), arrayTypeOf(stored).getRank()) ||
         llvm::is_contained({"bias", "gain"}, circuits.getName(stored));
}

void Clusters::add(Cluster cluster) {
  for (Value &input : cluster.inputs)
    input = resolve(input);
  cluster.segment = segment;
  list.push_back(std::move(cluster));
}

void Clusters::readMap(MapOp op) {
  ArrayType type = op.getType();
  if (llvm::all_of(op.getInputs(), [&](Value in) { return isLiteral(in); }))
    literals.insert(op);
  if (auto same = dyn_cast<BlockArgument>(
          skipCasts(op.getBody()->getTerminator()->getOperand(0)))) {
    Value input = op.getInputs()[same.getArgNumber()];
    if (arrayTypeOf(input).getRank() == type.getRank() &&
        arrayTypeOf(input).getLevel() == type.getLevel()) {
      aliases.try_emplace(op, resolve(input));
      return;
    }
  }
  SetVector<Value> inputs;
  for (Value input : op.getInputs())
    if (!isLiteral(input) && !isBias(input, type))
      inputs.insert(resolve(input));
  add({Cluster::Maps, {op}, llvm::to_vector(inputs), {op}});
}

void Clusters::readContraction(ContractOp op) {
  for (auto [weight, other] : {std::pair(op.getRhs(), op.getLhs()),
                               std::pair(op.getLhs(), op.getRhs())})
    if (isWeight(op, weight, other))
      return add(
          {Cluster::Linear, {op}, {other}, {op}, 0, getStoredName(weight)});
  add({Cluster::Single, {op}, op->getOperands(), {op}});
}

void Clusters::readCall(CallOp op) {
  const Circuit *callee = circuits.get(circuits.getCallee(op));
  // A sub-diagram that only converts a type.
  if (callee->nodes.size() == 2 && op.getNumOperands() == 1 &&
      op.getNumResults() == 1 &&
      arrayTypeOf(op.getResult(0)).getAxes() ==
          arrayTypeOf(op.getOperand(0)).getAxes() &&
      callee->nodes[0].glyph == Glyph::Input && !callee->weights[0] &&
      callee->nodes[1].glyph == Glyph::Output) {
    aliases.try_emplace(op.getResult(0), resolve(op.getOperand(0)));
    return;
  }
  Cluster cluster{Cluster::Single, {op}, {}, op.getResults()};
  for (auto [input, weight] : llvm::zip(op.getInputs(), callee->weights))
    if (!weight || !getStored(input))
      cluster.inputs.push_back(input);
    else if (cluster.name.empty())
      cluster.name = getStoredName(input);
  add(cluster);
}

void Clusters::readStream(StreamOp op) {
  for (auto [bound, name] :
       {std::pair(op.getLower(), "from"), std::pair(op.getUpper(), "to")})
    if (bound && !isLiteral(bound))
      add({Cluster::Output, {}, {bound}, {}, 0, name});
  size_t frame = frames.size();
  frames.emplace_back(Frame{++segment, 0, depth++}, op);
  Block &step = op.getStep().front();
  for (auto [argument, init] : llvm::zip(step.getArguments(), op.getInits())) {
    StringRef given = getGivenName(argument);
    names[argument] =
        given.empty() ? "a" + std::to_string(numAccumulators++) : given.str();
    Cluster enter{Cluster::Enter, {}, {}, {argument}};
    if (!isLiteral(init))
      enter.inputs.push_back(init);
    add(enter);
  }
  readBlock(step);
  for (auto [argument, next, result] :
       llvm::zip(step.getArguments(), step.getTerminator()->getOperands(),
                 op.getResults())) {
    names.try_emplace(result, getName(argument).str());
    add({Cluster::Leave, {}, {next}, {result}});
  }
  frames[frame].first.last = segment++;
  --depth;
}

/// A branch that only spares the steps that need no mask is left out.
void Clusters::readIf(IfOp op) {
  Block &then = op.getThenRegion().front(), &other = op.getElseRegion().front();
  bool spares = isLiteral(op.getCondition()) &&
                (llvm::hasSingleElement(then) || llvm::hasSingleElement(other));
  readBlock(then);
  readBlock(other);
  for (auto [result, first, second] :
       llvm::zip(op.getResults(), then.getTerminator()->getOperands(),
                 other.getTerminator()->getOperands())) {
    if (spares) {
      aliases.try_emplace(
          result, resolve(llvm::hasSingleElement(other) ? first : second));
      continue;
    }
    SetVector<Value> inputs;
    for (Value input : {Value(op.getCondition()), first, second})
      if (!isLiteral(input))
        inputs.insert(resolve(input));
    add({Cluster::Maps, {op}, llvm::to_vector(inputs), {result}});
  }
}

void Clusters::readReturn(func::ReturnOp op) {
  bool named = op.getNumOperands() > 1 || !circuits.options.gradients.empty();
  for (OpOperand &result : op->getOpOperands())
    add({.kind = Cluster::Output,
         .ops = {op},
         .inputs = {result.get()},
         .name = named ? circuits.getResultName(result) : "",
         .gradientOf = circuits.getDifferentiated(result)});
}

void Clusters::readOp(Operation *op) {
  if (auto map = dyn_cast<MapOp>(op))
    return readMap(map);
  if (auto contraction = dyn_cast<ContractOp>(op))
    return readContraction(contraction);
  if (auto call = dyn_cast<CallOp>(op))
    return readCall(call);
  if (auto stream = dyn_cast<StreamOp>(op))
    return readStream(stream);
  if (auto choice = dyn_cast<IfOp>(op))
    return readIf(choice);
  if (auto group = dyn_cast<GroupOp>(op))
    return readBlock(*group.getBody());
  if (isa<YieldOp, AxisOp>(op))
    return;
  if (auto exit = dyn_cast<func::ReturnOp>(op))
    return readReturn(exit);
  auto constant = dyn_cast<ConstantOp>(op);
  if (isa<IndexOp, ExtentOp, PieceOp>(op) ||
      (constant && !isa<ElementsAttr>(constant.getValue())))
    literals.insert_range(op->getResults());

  Cluster cluster{Cluster::Single, {op}, op->getOperands(), op->getResults()};
  // A kernel's own panel has the wires of the arguments that it reads.
  if (isa<KernelOp>(op)) {
    SetVector<Value> read;
    getUsedValuesDefinedAbove(op->getRegions(), read);
    SmallVector<std::string> weights;
    for (Value array : read) {
      if (getStored(array) && !isFirstArgument(array))
        weights.push_back(getStoredName(array));
      else
        cluster.inputs.push_back(array);
    }
    cluster.name = llvm::join(weights, ", ");
  }
  // Index arithmetic, a blank to scatter into and a table need no wires.
  if (auto indexed = dyn_cast<IndexedOp>(op)) {
    Value table = isa<GatherOp>(op) ? getStored(op->getOperand(0)) : Value();
    bool learned = table && !isFirstArgument(table);
    if (learned)
      cluster.name = getStoredName(op->getOperand(0));
    cluster.inputs.resize(learned ? 0 : 1);
    if (isa<ScatterOp>(op) && !isLiteral(op->getOperand(1)))
      cluster.inputs.push_back(op->getOperand(1));
    for (Value index : indexed.getIndices())
      if (!isLiteral(index))
        cluster.inputs.push_back(index);
  }
  add(cluster);
}

void Clusters::readBlock(Block &block) {
  for (Operation &op : block)
    readOp(&op);
}

} // namespace ncd::svg
