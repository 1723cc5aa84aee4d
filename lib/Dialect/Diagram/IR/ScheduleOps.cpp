//===- ScheduleOps.cpp - Kernels, groups and streams ----------------------===//

#include "Checks.h"
#include "Syntax.h"
#include "ncd/Dialect/Diagram/IR/Merges.h"
#include "ncd/Dialect/Diagram/IR/Scans.h"
#include "ncd/Dialect/Diagram/IR/Summarised.h"
#include "ncd/Support/Marks.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace ncd::diagram {

SmallVector<RelabelAttr> getRelabels(Operation *op) {
  if (auto group = dyn_cast<GroupOp>(op))
    return llvm::to_vector(group.getAxes().getAsRange<RelabelAttr>());
  if (auto stream = dyn_cast<StreamOp>(op))
    return llvm::to_vector(stream.getAxes().getAsRange<RelabelAttr>());
  return {};
}

RelabelAttr findRelabel(Operation *op, StringAttr axis) {
  for (Region *region = op->getParentRegion(); region;
       region = region->getParentRegion()) {
    // A stream's second region merges whole accumulators.
    if (region->getRegionNumber() != 0)
      continue;
    for (RelabelAttr relabel : getRelabels(region->getParentOp()))
      if (relabel.getAxis().name == axis)
        return relabel;
  }
  return {};
}

RelabelAttr findOuterRelabel(Operation *op) {
  if (isa<StreamOp>(op))
    for (RelabelAttr relabel : getRelabels(op))
      if (RelabelAttr outer = findRelabel(op, relabel.getAxis().name))
        return outer;
  return {};
}

void KernelOp::build(OpBuilder &builder, OperationState &state, TypeRange types,
                     StringRef name) {
  state.addTypes(types);
  state.addAttribute("name", builder.getStringAttr(name));
  state.addAttribute("parameters", builder.getDictionaryAttr({}));
  Block &body = state.addRegion()->emplaceBlock();
  for (Type type : types)
    body.addArgument(type, state.location);
}

std::optional<int64_t> KernelOp::getParameter(StringRef name) {
  if (auto value = getParameters().getAs<IntegerAttr>(name))
    return value.getInt();
  return std::nullopt;
}

void KernelOp::setParameter(StringRef name, std::optional<int64_t> value) {
  Builder builder(getContext());
  NamedAttrList parameters(getParameters());
  parameters.set(name, value ? Attribute(builder.getI64IntegerAttr(*value))
                             : builder.getUnitAttr());
  setParametersAttr(parameters.getDictionary(getContext()));
}

std::optional<int64_t> KernelOp::getPieceSize(RelabelAttr relabel) {
  if (auto parameter = dyn_cast<StringAttr>(relabel.getSize()))
    return getParameter(parameter);
  return cast<IntegerAttr>(relabel.getSize()).getInt();
}

GroupOp KernelOp::getGroup() {
  return getBody()->empty() ? GroupOp() : dyn_cast<GroupOp>(getBody()->front());
}

std::optional<size_t> KernelOp::countChainedAxes() {
  std::optional<size_t> count;
  SmallVector<RelabelAttr> relabels =
      getGroup() ? getRelabels(getGroup()) : SmallVector<RelabelAttr>();
  walk([&](TransferBackOp store) {
    auto *summed = llvm::find_if(relabels, [&](RelabelAttr relabel) {
      return !store.getPartType().find(relabel.getAxis().name);
    });
    if (store.adds())
      count = std::max<size_t>(count.value_or(0), relabels.end() - summed);
  });
  return count;
}

StreamOp findMergeableStream(KernelOp kernel) {
  GroupOp group = kernel.getGroup();
  if (!group || kernel.countChainedAxes() || findScanAcrossBlocks(kernel))
    return {};
  StreamOp found;
  for (Operation &op : *group.getBody()) {
    auto stream = dyn_cast<StreamOp>(op);
    if (stream && !op.hasAttr(rareAttrName)) {
      if (found || stream.getMerge().empty() || stream.getSplit())
        return {};
      found = stream;
    } else if (!found && !isMemoryEffectFree(&op)) {
      return {};
    }
  }
  return found;
}

StreamOp findMergedStream(KernelOp kernel) {
  return kernel.getParameter("splits") > 1 &&
                 kernel.getParameter("launches") == 1
             ? findMergeableStream(kernel)
             : StreamOp();
}

ParseResult KernelOp::parse(OpAsmParser &parser, OperationState &state) {
  Builder &builder = parser.getBuilder();
  NamedAttrList parameters;
  auto parseParameter = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    StringAttr name;
    if (parseAxisName(parser, name) || parser.parseEqual())
      return failure();
    if (name.empty() || parameters.get(name))
      return parser.emitError(loc, "a parameter needs a name of its own");
    int64_t value = 0;
    if (succeeded(parser.parseOptionalQuestion()))
      parameters.set(name, builder.getUnitAttr());
    else if (parser.parseInteger(value))
      return failure();
    else
      parameters.set(name, builder.getI64IntegerAttr(value));
    return success();
  };
  std::string name;
  SmallVector<OpAsmParser::Argument> results;
  SmallVector<OpAsmParser::UnresolvedOperand> updated;
  if (parser.parseString(&name) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::OptionalSquare,
                                     parseParameter) ||
      parser.parseArrow() ||
      parser.parseArgumentList(results, AsmParser::Delimiter::Paren,
                               /*allowType=*/true) ||
      (results.size() == 1 &&
       succeeded(parser.parseOptionalKeyword("updates")) &&
       (parser.parseOperand(updated.emplace_back()) ||
        parser.resolveOperands(updated, results[0].type, state.operands))) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
      parser.parseRegion(*state.addRegion(), results))
    return failure();
  state.addAttribute("name", builder.getStringAttr(name));
  state.addAttribute("parameters",
                     parameters.getDictionary(parser.getContext()));
  for (const OpAsmParser::Argument &result : results)
    state.addTypes(result.type);
  return success();
}

void KernelOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getNameAttr();
  if (!getParameters().empty()) {
    printer << " [";
    llvm::interleaveComma(getParameters(), printer, [&](NamedAttribute entry) {
      printer.printKeywordOrString(entry.getName());
      if (std::optional<int64_t> value = getParameter(entry.getName()))
        printer << " = " << *value;
      else
        printer << " = ?";
    });
    printer << ']';
  }
  printer << " -> (";
  llvm::interleaveComma(
      getBody()->getArguments(), printer,
      [&](BlockArgument result) { printer.printRegionArgument(result); });
  printer << ')';
  if (getUpdated())
    printer << " updates " << getUpdated();
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(),
                                           {"name", "parameters"});
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

static LogicalResult verifyRelabels(KernelOp kernel, Operation *op) {
  llvm::SmallDenseSet<StringAttr> seen;
  for (RelabelAttr relabel : getRelabels(op)) {
    StringAttr name = relabel.getAxis().name;
    if (!seen.insert(name).second)
      return op->emitOpError("relabels axis '")
             << name.getValue() << "' a second time";
    auto parameter = dyn_cast<StringAttr>(relabel.getSize());
    if (parameter && !kernel.getParameters().contains(parameter))
      return op->emitOpError("uses '")
             << parameter.getValue() << "', which is not a parameter of its "
             << "kernel";
    if (std::optional<int64_t> size = kernel.getPieceSize(relabel);
        size && *size <= 0)
      return op->emitOpError("cuts axis '")
             << name.getValue() << "' into pieces of " << *size;
  }
  return success();
}

/// Checks that each axis means one thing throughout a kernel: one size, and
/// either whole everywhere or a piece everywhere.
static LogicalResult verifyAxes(KernelOp kernel) {
  DenseMap<StringAttr, Axis> axes;
  DenseSet<StringAttr> relabelled;
  auto note = [&](Operation *op, Axis axis) {
    Axis first = axes.try_emplace(axis.name, axis).first->second;
    if (first == axis)
      return success();
    return LogicalResult(op->emitOpError("has axis [")
                         << axis << "], which is [" << first
                         << "] elsewhere in its kernel");
  };
  WalkResult result = kernel.walk([&](Operation *op) {
    for (RelabelAttr relabel : getRelabels(op)) {
      relabelled.insert(relabel.getAxis().name);
      if (failed(note(op, relabel.getAxis())))
        return WalkResult::interrupt();
    }
    return WalkResult(verifyRelabels(kernel, op));
  });
  if (result.wasInterrupted())
    return failure();
  result = kernel.getBody()->walk([&](Operation *op) {
    for (Type type : op->getResultTypes()) {
      auto array = dyn_cast<ArrayType>(type);
      for (Axis axis : array ? array.getAxes() : ArrayRef<Axis>()) {
        if (failed(note(op, axis)))
          return WalkResult::interrupt();
        if (relabelled.contains(axis.name) && !findRelabel(op, axis.name))
          return WalkResult(op->emitOpError("has axis '")
                            << axis.name.getValue()
                            << "' outside the stream that walks along it");
      }
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult verifySubloop(KernelOp kernel, StreamOp op,
                                   StreamOp first) {
  // Subloops are unrolled.
  constexpr int64_t mostParts = 16;
  RelabelAttr outer = findOuterRelabel(op);
  auto refuse = [&] {
    return op.emitOpError("relabels axis '")
           << outer.getAxis().name.getValue()
           << "' a second time, but a subloop ";
  };
  if (op.getAxes().size() != 1 || op.getLower() || op.getSplit())
    return refuse() << "has one axis, and neither bounds nor a split";
  if (op.isBackward())
    return refuse() << "cannot go backward";
  if (op.getAxes() != first.getAxes() || outer != findOuterRelabel(first))
    return refuse() << "must be like its kernel's first, and not inside it";
  std::optional<int64_t> whole = kernel.getPieceSize(outer);
  std::optional<int64_t> part = kernel.getPieceSize(getRelabels(op).front());
  if (!whole || !part)
    return refuse() << "needs both sizes pinned";
  if (*part < 2 || *whole % *part != 0 || *whole == *part ||
      *whole / *part > mostParts)
    return refuse() << "needs 2 to " << mostParts << " equal parts of at least "
                    << "2 elements, not " << *whole << " by " << *part;
  return success();
}

static LogicalResult verifySubloops(KernelOp kernel) {
  StreamOp first;
  WalkResult result = kernel.walk<WalkOrder::PreOrder>([&](StreamOp op) {
    if (!findOuterRelabel(op))
      return WalkResult::advance();
    first = first ? first : op;
    return WalkResult(verifySubloop(kernel, op, first));
  });
  if (result.wasInterrupted() || !first)
    return failure(result.wasInterrupted());
  RelabelAttr outer = findOuterRelabel(first);
  StringAttr name = outer.getAxis().name;
  auto hasAxis = [&](Type type) {
    auto array = dyn_cast<ArrayType>(type);
    return array && !array.isGlobal() && array.find(name);
  };
  result = kernel.getBody()->walk([&](Operation *op) -> WalkResult {
    if (isa<TransferOp>(op) || findRelabel(op, name) != outer ||
        (llvm::none_of(op->getOperandTypes(), hasAxis) &&
         llvm::none_of(op->getResultTypes(), hasAxis)))
      return success();
    return op->emitOpError("has axis '")
           << name.getValue()
           << "' outside its subloop, where only transfers may";
  });
  return failure(result.wasInterrupted());
}

LogicalResult KernelOp::verifyRegions() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getResultTypes()))
    return emitOpError("needs one argument for each result");
  if (getUpdated() &&
      !(isOverwritable(getUpdated()) &&
        llvm::equal(getResultTypes(), getOperation()->getOperandTypes())))
    return emitOpError(
        "may update only an argument marked 'ncd.in_place' that "
        "has no other use, or such a result of a kernel, into its one result");
  for (NamedAttribute entry : getParameters()) {
    auto value = dyn_cast<IntegerAttr>(entry.getValue());
    if (value ? !value.getType().isSignlessInteger(64) || value.getInt() <= 0
              : !isa<UnitAttr>(entry.getValue()))
      return emitOpError("needs parameter '")
             << entry.getName().getValue() << "' to be positive, or '?'";
  }
  if (auto fixed = (*this)->getAttrOfType<DictionaryAttr>(summarisedAttrName))
    for (NamedAttribute entry : fixed)
      if (getParameters().get(entry.getName()) != entry.getValue())
        return emitOpError("needs parameter '")
               << entry.getName().getValue() << "' to stay " << entry.getValue()
               << ", which its mask's summary was made for";
  for (BlockArgument result : getBody()->getArguments())
    if (llvm::none_of(result.getUsers(), llvm::IsaPred<TransferBackOp>))
      return emitOpError("never writes result ") << result.getArgNumber();
  if (!getBody()->getOps<GroupOp>().empty() &&
      !llvm::hasSingleElement(*getBody()))
    return emitOpError("must hold nothing beside its group");
  WalkResult foreign = getBody()->walk<WalkOrder::PreOrder>([](Operation *op) {
    if (!isa_and_present<DiagramDialect>(op->getDialect()))
      return WalkResult(op->emitOpError("cannot stand in a kernel"));
    return isa<MapOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  return failure(foreign.wasInterrupted() || failed(verifyLevels(*this)) ||
                 failed(verifyAxes(*this)) || failed(verifySubloops(*this)));
}

ParseResult StreamOp::parse(OpAsmParser &parser, OperationState &state) {
  Builder &builder = parser.getBuilder();
  ArrayAttr axes;
  if (parseRelabels(parser, axes))
    return failure();
  state.addAttribute("axes", axes);
  if (succeeded(parser.parseOptionalKeyword(backwardAttrName)))
    state.addAttribute(backwardAttrName, builder.getUnitAttr());

  SmallVector<OpAsmParser::UnresolvedOperand> bounds, inits;
  if (succeeded(parser.parseOptionalKeyword("from")) &&
      (parser.parseOperand(bounds.emplace_back()) ||
       parser.parseKeyword("to") || parser.parseOperand(bounds.emplace_back())))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("split"))) {
    Axis part;
    if (parser.parseLSquare() || parseAxis(parser, part) ||
        parser.parseRSquare())
      return failure();
    state.addAttribute("split", RelabelAttr::get(parser.getContext(), part,
                                                 builder.getI64IntegerAttr(1)));
  }
  SmallVector<OpAsmParser::Argument> accumulator;
  SMLoc loc = parser.getCurrentLocation();
  if (parseBindings(parser, accumulator, inits) ||
      parser.parseOptionalColonTypeList(state.types) ||
      parser.resolveOperands(inits, state.types, loc, state.operands) ||
      parser.resolveOperands(
          bounds, ArrayType::get({}, builder.getIndexType(), Level::Registers),
          state.operands))
    return failure();
  for (auto [argument, type] : llvm::zip(accumulator, state.types))
    argument.type = type;
  int32_t bounded = !bounds.empty();
  state.addAttribute(
      getOperandSegmentSizeAttr(),
      builder.getDenseI32ArrayAttr({int32_t(inits.size()), bounded, bounded}));

  Region *step = state.addRegion(), *merge = state.addRegion();
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseRegion(*step, accumulator) ||
                 (succeeded(parser.parseOptionalKeyword("merge")) &&
                  parser.parseRegion(*merge)));
}

void StreamOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printRelabels(printer, *this, getAxes());
  if (isBackward())
    printer << ' ' << backwardAttrName;
  if (getLower())
    printer << " from " << getLower() << " to " << getUpper();
  if (getSplit()) {
    printer << " split [";
    printAxis(printer, getSplitAttr().getAxis());
    printer << ']';
  }
  printBindings(printer, getStep().getArguments(), getInits());
  if (getNumResults())
    printer << " : " << getResultTypes();
  printer.printOptionalAttrDictWithKeyword(
      (*this)->getAttrs(),
      {"axes", "split", backwardAttrName, getOperandSegmentSizeAttr()});
  printer << ' ';
  printer.printRegion(getStep(), /*printEntryBlockArgs=*/false);
  if (!getMerge().empty()) {
    printer << " merge ";
    printer.printRegion(getMerge());
  }
}

/// Checks that a region takes `copies` of the op's results, and yields them.
static LogicalResult verifyRegionTypes(Operation *op, Region &region,
                                       StringRef name, unsigned copies) {
  SmallVector<Type> arguments;
  for (unsigned copy = 0; copy < copies; ++copy)
    llvm::append_range(arguments, op->getResultTypes());
  if (!llvm::equal(region.getArgumentTypes(), arguments))
    return op->emitOpError("needs its ")
           << name << " to take (" << arguments << ")";
  auto yield = dyn_cast<YieldOp>(region.front().back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), op->getResultTypes()))
    return op->emitOpError("needs its ")
           << name << " to yield (" << op->getResultTypes() << ")";
  return success();
}

LogicalResult StreamOp::verifyRegions() {
  if (!(*this)->getParentOfType<GroupOp>())
    return emitOpError("must be in a group");
  if (getAxes().empty())
    return emitOpError("needs an axis to walk along");
  if (!llvm::equal(getInits().getTypes(), getResultTypes()))
    return emitOpError("needs an initial value for each result");
  Type position =
      ArrayType::get({}, IndexType::get(getContext()), Level::Registers);
  if ((getLower() || getUpper()) &&
      !(getLower() && getUpper() && getLower().getType() == position &&
        getUpper().getType() == position))
    return emitOpError("needs both bounds, as ") << position;
  if (RelabelAttr split = getSplitAttr();
      split && (split.getAxis().size <= 0 ||
                findRelabel(*this, split.getAxis().name) != split))
    return emitOpError("is split along [")
           << split.getAxis() << "], which must be static and grouped by 1";
  return failure(failed(verifyLevels(*this)) ||
                 failed(verifyRegionTypes(*this, getStep(), "step", 1)) ||
                 (!getMerge().empty() &&
                  failed(verifyRegionTypes(*this, getMerge(), "merge", 2))));
}

LogicalResult IfOp::verifyRegions() {
  if (!(*this)->getParentOfType<GroupOp>())
    return emitOpError("must be in a group");
  ArrayType condition = getCondition().getType();
  auto isSingle = [&](Axis axis) {
    RelabelAttr relabel = findRelabel(*this, axis.name);
    auto size = relabel ? dyn_cast<IntegerAttr>(relabel.getSize()) : nullptr;
    return size && size.getInt() == 1;
  };
  if (!condition.getElementType().isInteger(1) ||
      !llvm::all_of(condition.getAxes(), isSingle))
    return emitOpError("needs one i1 as its condition, not ") << condition;
  return failure(
      failed(verifyLevels(*this)) ||
      failed(verifyRegionTypes(*this, getThenRegion(), "first region", 0)) ||
      failed(verifyRegionTypes(*this, getElseRegion(), "second region", 0)));
}

} // namespace ncd::diagram
