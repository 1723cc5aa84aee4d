//===- MathOps.cpp - Maps, reductions, contractions and their kin ---------===//

#include "Checks.h"
#include "Syntax.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace ncd::diagram {

LogicalResult verifyHasAxes(Operation *op, ArrayType outer,
                            const Twine &outerName, ArrayRef<Axis> inner,
                            const Twine &innerName) {
  for (Axis axis : inner) {
    std::optional<unsigned> position = outer.find(axis.name);
    if (!position)
      return op->emitOpError() << outerName << " lacks axis '"
                               << axis.name.getValue() << "' of " << innerName;
    if (Axis other = outer.getAxes()[*position]; other != axis)
      return op->emitOpError()
             << "has mismatched axes: [" << axis << "] in " << innerName
             << ", but [" << other << "] in " << outerName;
  }
  return success();
}

LogicalResult verifyLevels(Operation *op) {
  bool inKernel = op->getParentOfType<KernelOp>() != nullptr;
  auto misplaced = [&](Type type) {
    return cast<ArrayType>(type).isGlobal() == inKernel;
  };
  if (llvm::none_of(op->getOperandTypes(), misplaced) &&
      llvm::none_of(op->getResultTypes(), misplaced))
    return success();
  if (inKernel)
    return op->emitOpError("is in a kernel, so its arrays must be on chip; "
                           "'diagram.transfer' brings a global array there");
  return op->emitOpError("is outside a kernel, so its arrays must be global");
}

LogicalResult verifyUnscheduled(Operation *op) {
  if (op->getParentOfType<KernelOp>())
    return op->emitOpError("cannot stand in a kernel; 'diagram.transfer' and "
                           "'diagram.transfer_back' re-index arrays there");
  return verifyLevels(op);
}

void MapOp::build(OpBuilder &builder, OperationState &state, ArrayType type,
                  ValueRange inputs,
                  function_ref<Value(OpBuilder &, Location, ValueRange)> body) {
  state.addOperands(inputs);
  state.addTypes(type);
  OpBuilder::InsertionGuard guard(builder);
  Block *block = builder.createBlock(state.addRegion());
  for (Value input : inputs)
    block->addArgument(arrayTypeOf(input).getElementType(), state.location);
  Value result = body(builder, state.location, block->getArguments());
  YieldOp::create(builder, state.location, result);
}

ParseResult MapOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<OpAsmParser::UnresolvedOperand> inputs;
  SmallVector<Type> types;
  ArrayType result;
  SMLoc loc = parser.getCurrentLocation();
  if (parseBindings(parser, arguments, inputs) || parser.parseColon() ||
      (!inputs.empty() &&
       (parser.parseTypeList(types) || parser.parseArrow())) ||
      parser.parseType(result) ||
      parser.resolveOperands(inputs, types, loc, state.operands))
    return failure();
  for (auto [argument, type] : llvm::zip(arguments, types)) {
    auto array = dyn_cast<ArrayType>(type);
    if (!array)
      return parser.emitError(loc, "expected a !diagram.array, got ") << type;
    argument.type = array.getElementType();
  }
  state.addTypes(result);
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseRegion(*state.addRegion(), arguments));
}

void MapOp::print(OpAsmPrinter &printer) {
  printBindings(printer, getBody()->getArguments(), getInputs());
  printer << " : ";
  if (!getInputs().empty())
    printer << getInputs().getTypes() << " -> ";
  printer << Type(getType());
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs());
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult MapOp::verify() {
  for (auto [number, input] : llvm::enumerate(getInputs()))
    if (failed(verifyHasAxes(*this, getType(), "the result",
                             arrayTypeOf(input).getAxes(),
                             "input " + Twine(number))))
      return failure();
  return verifyLevels(*this);
}

LogicalResult MapOp::verifyRegions() {
  auto elements = llvm::map_to_vector(getInputs(), [](Value input) {
    return arrayTypeOf(input).getElementType();
  });
  if (!llvm::equal(getBody()->getArgumentTypes(), elements))
    return emitOpError("needs one argument of each input's element type");
  auto yield = dyn_cast_or_null<YieldOp>(
      getBody()->empty() ? nullptr : &getBody()->back());
  if (!yield || yield.getNumOperands() != 1 ||
      yield.getOperand(0).getType() != getType().getElementType())
    return emitOpError("must yield one ") << getType().getElementType();
  for (Operation &op : getBody()->without_terminator()) {
    if (!isa_and_present<arith::ArithDialect, math::MathDialect>(
            op.getDialect()) ||
        op.getNumResults() != 1)
      return op.emitOpError("is not supported in a map, which holds 'arith' "
                            "and 'math' ops with one result");
    if (!isElementType(op.getResult(0).getType()))
      return op.emitOpError("gives ")
             << op.getResult(0).getType() << ", which a map does not support";
  }
  return success();
}

/// Checks that `result` has exactly the axes of the operands, less `removed`.
static LogicalResult verifyRemovedAxes(Operation *op, ArrayAttr removed) {
  llvm::MapVector<StringAttr, Axis> axes;
  for (Value operand : op->getOperands())
    for (Axis axis : arrayTypeOf(operand).getAxes())
      if (Axis first = axes.insert({axis.name, axis}).first->second;
          first != axis)
        return op->emitOpError("has mismatched axes: [")
               << first << "] in the left operand, but [" << axis
               << "] in the right one";
  for (StringAttr name : removed.getAsRange<StringAttr>())
    if (!axes.erase(name))
      return op->emitOpError("acts on axis '")
             << name.getValue() << "', which "
             << (llvm::count(removed, name) > 1 ? "is listed twice"
                                                : "no operand has");
  ArrayType result = arrayTypeOf(op->getResult(0));
  for (Axis axis : result.getAxes())
    if (!axes.contains(axis.name))
      return op->emitOpError("gives axis '")
             << axis.name.getValue() << "', which "
             << (llvm::is_contained(removed, axis.name) ? "it removes"
                                                        : "no operand has");
  if (failed(verifyHasAxes(op, result, "the result",
                           llvm::to_vector(llvm::make_second_range(axes)),
                           "an operand")))
    return failure();
  return verifyLevels(op);
}

LogicalResult ReduceOp::verify() {
  Type element = getInput().getType().getElementType();
  if (element != getType().getElementType())
    return emitOpError("reduces ")
           << element << " to " << getType().getElementType()
           << "; convert it with a map first";
  Combiner combiner = getCombiner();
  bool floatsOnly =
      combiner == Combiner::MaxNum || combiner == Combiner::MinNum;
  bool integersOnly = combiner >= Combiner::UMax;
  if (isa<FloatType>(element) ? integersOnly : floatsOnly)
    return emitOpError("cannot apply '")
           << stringifyCombiner(combiner) << "' to " << element;
  return verifyRemovedAxes(*this, getAxes());
}

LogicalResult ContractOp::verify() {
  Type result = getType().getElementType();
  if (!getType().isGlobal() && (result.isIndex() || result.isInteger(1)))
    return emitOpError("cannot give ")
           << result << " in a kernel; multiply with a map, and reduce";
  for (Value operand : getOperands()) {
    Type element = arrayTypeOf(operand).getElementType();
    bool widens =
        isa<FloatType>(element) == isa<FloatType>(result) &&
        element.isIntOrFloat() && result.isIntOrFloat() &&
        element.getIntOrFloatBitWidth() < result.getIntOrFloatBitWidth();
    if (element != result && !widens)
      return emitOpError("cannot widen an operand of ")
             << element << " to " << result << "; convert it with a map first";
  }
  return verifyRemovedAxes(*this, getAxes());
}

LogicalResult ConstantOp::verify() {
  Type element = getType().getElementType();
  if (isa<IntegerAttr, FloatAttr>(getValue()) &&
      getValue().getType() == element)
    return verifyLevels(*this);
  auto tensor = RankedTensorType::get(getType().getShape(), element);
  if (!isa<DenseElementsAttr, DenseResourceElementsAttr>(getValue()) ||
      getValue().getType() != tensor)
    return emitOpError("needs a value of type ")
           << element << " or a dense " << tensor << ", not "
           << getValue().getType();
  return verifyUnscheduled(*this);
}

static LogicalResult verifyIntegers(Operation *op, unsigned rank) {
  ArrayType type = arrayTypeOf(op->getResult(0));
  if (type.getRank() != rank || !type.getElementType().isIntOrIndex())
    return op->emitOpError("gives integers with ")
           << (rank ? "one axis" : "no axis") << ", not " << type;
  return verifyLevels(op);
}

LogicalResult IndexOp::verify() { return verifyIntegers(*this, 1); }

LogicalResult ExtentOp::verify() { return verifyIntegers(*this, 0); }

LogicalResult PieceOp::verify() {
  if (!findRelabel(*this, getAxisAttr()))
    return emitOpError("is not in a group or a stream of axis '")
           << getAxis() << "'";
  return verifyIntegers(*this, 0);
}

LogicalResult ConcatOp::verify() {
  if (getInputs().empty() || getInputs().size() != getAxes().size())
    return emitOpError("needs at least one input, and an axis for each");
  std::optional<unsigned> joined = getType().find(getAxisAttr());
  if (!joined)
    return emitOpError("the result lacks axis '") << getAxis() << "'";
  SmallVector<Axis> common(getType().getAxes());
  common.erase(common.begin() + *joined);
  int64_t total = 0;
  for (auto [number, input] : llvm::enumerate(getInputs())) {
    ArrayType type = arrayTypeOf(input);
    auto name = cast<StringAttr>(getAxes()[number]);
    std::optional<unsigned> position = type.find(name);
    if (!position || type.getRank() != getType().getRank() ||
        llvm::is_contained(common, type.getAxes()[*position]))
      return emitOpError("needs input ")
             << number << " to have axis '" << name.getValue()
             << "' and the result's other axes";
    if (type.getElementType() != getType().getElementType())
      return emitOpError("joins ")
             << type.getElementType() << " into " << getType().getElementType();
    if (failed(verifyHasAxes(*this, type, "input " + Twine(number), common,
                             "the result")))
      return failure();
    Axis axis = type.getAxes()[*position];
    total = axis.isDynamic() || ShapedType::isDynamic(total)
                ? ShapedType::kDynamic
                : total + axis.size;
  }
  if (Axis axis = getType().getAxes()[*joined]; axis.size != total)
    return emitOpError("joins its inputs into [")
           << Axis{axis.name, total} << "], but the result has [" << axis
           << "]";
  return verifyUnscheduled(*this);
}

Axis CallOp::getBoundAxis(Axis axis, FunctionType signature) {
  StringAttr name =
      getNames() ? getNamesAttr().getAs<StringAttr>(axis.name) : StringAttr();
  Axis bound{name ? name : axis.name, axis.size};
  if (!axis.isDynamic())
    return bound;
  SmallVector<Type> given(getOperandTypes());
  llvm::append_range(given, getResultTypes());
  for (auto [declared, type] :
       llvm::zip(llvm::concat<const Type>(signature.getInputs(),
                                          signature.getResults()),
                 given)) {
    auto inner = dyn_cast<ArrayType>(declared), outer = cast<ArrayType>(type);
    std::optional<unsigned> position = outer.find(bound.name);
    if (position && inner && llvm::is_contained(inner.getAxes(), axis))
      return outer.getAxes()[*position];
  }
  return bound;
}

static LogicalResult verifyRenaming(CallOp op, FunctionType signature) {
  for (NamedAttribute entry :
       op.getNames().value_or(DictionaryAttr::get(op.getContext()))) {
    auto has = [&](Type type) {
      auto array = dyn_cast<ArrayType>(type);
      return array && array.find(entry.getName());
    };
    if (!isa<StringAttr>(entry.getValue()) ||
        (llvm::none_of(signature.getInputs(), has) &&
         llvm::none_of(signature.getResults(), has)))
      return op.emitOpError("renames '")
             << entry.getName().getValue()
             << "', which is not an axis of the callee's signature";
  }
  return success();
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getCalleeAttr());
  if (!callee || callee.isDeclaration())
    return emitOpError("calls '") << getCallee() << "', which is not defined";
  if (callee.getNumArguments() != getNumOperands() ||
      callee.getNumResults() != getNumResults())
    return emitOpError("needs ") << callee.getNumArguments() << " operands and "
                                 << callee.getNumResults()
                                 << " results to call '" << getCallee() << "'";

  if (failed(verifyRenaming(*this, callee.getFunctionType())))
    return failure();

  // Returns through `further` the axes of `given` that `declared` lacks.
  auto match = [&](Type declared, Value given, const Twine &role,
                   llvm::MapVector<StringAttr, Axis> &further) {
    auto inner = dyn_cast<ArrayType>(declared);
    ArrayType outer = arrayTypeOf(given);
    if (!inner || inner.getElementType() != outer.getElementType())
      return LogicalResult(emitOpError()
                           << role << " is " << outer << ", but the callee has "
                           << declared);
    inner = ArrayType::getChecked(
        [&] { return emitOpError() << role << ": "; }, getContext(),
        ArrayRef<Axis>(llvm::map_to_vector(
            inner.getAxes(),
            [&](Axis axis) {
              return getBoundAxis(axis, callee.getFunctionType());
            })),
        inner.getElementType(), inner.getLevel());
    if (!inner)
      return failure();
    for (Axis axis : outer.getAxes())
      if (!inner.find(axis.name) &&
          further.insert({axis.name, axis}).first->second != axis)
        return LogicalResult(emitOpError("has mismatched axes: [")
                             << further[axis.name] << "] and [" << axis << "]");
    return verifyHasAxes(*this, outer, role, inner.getAxes(), "the callee");
  };
  llvm::MapVector<StringAttr, Axis> broadcast;
  for (auto [number, type] : llvm::enumerate(callee.getArgumentTypes()))
    if (failed(match(type, getOperand(number), "operand " + Twine(number),
                     broadcast)))
      return failure();
  for (auto [number, type] : llvm::enumerate(callee.getResultTypes())) {
    llvm::MapVector<StringAttr, Axis> further;
    if (failed(
            match(type, getResult(number), "result " + Twine(number), further)))
      return failure();
    if (further.size() != broadcast.size() ||
        llvm::any_of(further, [&](const auto &entry) {
          return broadcast.lookup(entry.first) != entry.second;
        }))
      return emitOpError("result ")
             << number << " must have the callee's axes, and those that the "
             << "operands add to it";
  }
  return verifyUnscheduled(*this);
}

} // namespace ncd::diagram
