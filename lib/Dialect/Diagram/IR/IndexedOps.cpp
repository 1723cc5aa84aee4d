//===- IndexedOps.cpp - Ops with index expressions, and their syntax ------===//

#include "Checks.h"
#include "Syntax.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace ncd::diagram {
namespace {

/// Parses index expressions. The types come later in an op than its
/// expressions, so every name is a symbol here until `resolve` places it.
class IndexParser {
public:
  explicit IndexParser(OpAsmParser &parser) : parser(parser) {}

  /// An optional `[axis = expression, ...]`.
  ParseResult parseList() {
    return parser.parseCommaSeparatedList(AsmParser::Delimiter::OptionalSquare,
                                          [&] { return parseEntry(); });
  }

  ParseResult parseEntry() {
    Entry entry{.loc = parser.getCurrentLocation()};
    if (parseAxisName(parser, entry.axis) || parser.parseEqual() ||
        !(entry.expr = parseSum(0)))
      return failure();
    entries.push_back(entry);
    return success();
  }

  /// Adds the map, the extents and the index operands to the op.
  ParseResult resolve(ArrayType part, ArrayRef<Axis> whole,
                      ArrayRef<Type> indexTypes, OperationState &state);

  StringAttr getFirstAxis() const { return entries.front().axis; }

private:
  struct Entry {
    SMLoc loc;
    StringAttr axis;
    AffineExpr expr;
  };
  struct Name {
    enum Kind { Position, Extent, Operand } kind;
    SMLoc loc;
    StringAttr axis;
    unsigned operand = 0;
  };

  AffineExpr parseSum(unsigned depth);
  AffineExpr parseProduct(unsigned depth);
  AffineExpr parseFactor(unsigned depth);
  AffineExpr addName(Name name) {
    names.push_back(name);
    return getAffineSymbolExpr(names.size() - 1, parser.getContext());
  }

  OpAsmParser &parser;
  SmallVector<Entry> entries;
  SmallVector<Name> names;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
};

AffineExpr IndexParser::parseSum(unsigned depth) {
  AffineExpr sum = parseProduct(depth);
  while (sum) {
    bool plus = succeeded(parser.parseOptionalPlus());
    if (!plus && failed(parser.parseOptionalMinus()))
      break;
    AffineExpr term = parseProduct(++depth);
    sum = !term ? term : plus ? sum + term : sum - term;
  }
  return sum;
}

AffineExpr IndexParser::parseProduct(unsigned depth) {
  AffineExpr product = parseFactor(depth);
  while (product) {
    StringRef word;
    if (failed(parser.parseOptionalStar()) &&
        failed(
            parser.parseOptionalKeyword(&word, {"floordiv", "ceildiv", "mod"})))
      break;
    AffineExpr factor = parseFactor(++depth);
    if (!factor)
      return {};
    product = word.empty()         ? product * factor
              : word == "floordiv" ? product.floorDiv(factor)
              : word == "ceildiv"  ? product.ceilDiv(factor)
                                   : product % factor;
  }
  return product;
}

AffineExpr IndexParser::parseFactor(unsigned depth) {
  constexpr unsigned maxDepth = 200;
  SMLoc loc = parser.getCurrentLocation();
  if (depth > maxDepth) {
    parser.emitError(loc, "an index expression is more than ")
        << maxDepth << " operations deep";
    return {};
  }
  if (succeeded(parser.parseOptionalLParen())) {
    AffineExpr inner = parseSum(depth + 1);
    return inner && !parser.parseRParen() ? inner : AffineExpr();
  }
  if (succeeded(parser.parseOptionalMinus())) {
    AffineExpr inner = parseFactor(depth + 1);
    return inner ? -inner : inner;
  }
  OpAsmParser::UnresolvedOperand operand;
  if (auto parsed = parser.parseOptionalOperand(operand); parsed.has_value()) {
    if (failed(*parsed))
      return {};
    auto *known = llvm::find_if(operands, [&](const auto &other) {
      return other.name == operand.name && other.number == operand.number;
    });
    unsigned position = known - operands.begin();
    if (known == operands.end())
      operands.push_back(operand);
    return addName({Name::Operand, loc, {}, position});
  }
  std::string word;
  if (failed(parser.parseOptionalKeywordOrString(&word))) {
    int64_t number = 0;
    if (parser.parseInteger(number))
      return {};
    return getAffineConstantExpr(number, parser.getContext());
  }
  StringAttr axis = parser.getBuilder().getStringAttr(word);
  if (word != "size" || failed(parser.parseOptionalLParen()))
    return addName({Name::Position, loc, axis});
  if (parseAxisName(parser, axis) || parser.parseRParen())
    return {};
  return addName({Name::Extent, loc, axis});
}

ParseResult IndexParser::resolve(ArrayType part, ArrayRef<Axis> whole,
                                 ArrayRef<Type> indexTypes,
                                 OperationState &state) {
  Builder &builder = parser.getBuilder();
  SmallVector<Axis> known(part.getAxes());
  llvm::append_range(known, whole);
  SmallVector<Attribute> extents;
  SmallVector<AffineExpr> meanings;
  for (const Name &name : names) {
    const Axis *axis = llvm::find_if(
        known, [&](Axis other) { return other.name == name.axis; });
    if (name.kind == Name::Operand) {
      meanings.push_back(builder.getAffineSymbolExpr(name.operand));
    } else if (name.kind == Name::Position) {
      if (!part.find(name.axis))
        return parser.emitError(name.loc, "'")
               << name.axis.getValue() << "' is not an axis of " << part;
      meanings.push_back(builder.getAffineDimExpr(*part.find(name.axis)));
    } else if (axis != known.end() && !axis->isDynamic()) {
      meanings.push_back(builder.getAffineConstantExpr(axis->size));
    } else {
      if (!llvm::is_contained(extents, name.axis))
        extents.push_back(name.axis);
      meanings.push_back(builder.getAffineSymbolExpr(
          operands.size() +
          (llvm::find(extents, name.axis) - extents.begin())));
    }
  }

  SmallVector<AffineExpr> results(whole.size());
  for (const Entry &entry : entries) {
    const Axis *axis = llvm::find_if(
        whole, [&](Axis other) { return other.name == entry.axis; });
    if (axis == whole.end() || results[axis - whole.begin()])
      return parser.emitError(entry.loc, "axis '")
             << entry.axis.getValue() << "' is "
             << (axis == whole.end() ? "not in the indexed array"
                                     : "indexed twice");
    results[axis - whole.begin()] = entry.expr.replaceSymbols(meanings);
  }
  for (auto [axis, result] : llvm::zip(whole, results)) {
    if (result)
      continue;
    if (!llvm::is_contained(part.getAxes(), axis))
      return parser.emitError(parser.getNameLoc(), "axis [")
             << axis << "] needs an index, since " << part
             << " does not have it";
    result = builder.getAffineDimExpr(*part.find(axis.name));
  }
  state.addAttribute(
      "map", AffineMapAttr::get(AffineMap::get(part.getRank(),
                                               operands.size() + extents.size(),
                                               results, builder.getContext())));
  state.addAttribute("extents", builder.getArrayAttr(extents));
  return parser.resolveOperands(operands, indexTypes, parser.getNameLoc(),
                                state.operands);
}

/// Prints an index expression with the op's names in it.
struct IndexPrinter {
  OpAsmPrinter &printer;
  ArrayRef<Axis> axes;
  ValueRange indices;
  ArrayAttr extents;

  void print(AffineExpr expr) {
    if (auto constant = dyn_cast<AffineConstantExpr>(expr))
      printer << constant.getValue();
    else if (auto dim = dyn_cast<AffineDimExpr>(expr))
      printer.printKeywordOrString(axes[dim.getPosition()].name);
    else if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
      printSymbol(symbol.getPosition());
    else
      printBinary(cast<AffineBinaryOpExpr>(expr));
  }

  void printSymbol(unsigned position) {
    if (position < indices.size())
      return printer.printOperand(indices[position]);
    printer << "size(";
    printer.printKeywordOrString(
        cast<StringAttr>(extents[position - indices.size()]));
    printer << ')';
  }

  void printOperand(AffineExpr expr, bool enclose) {
    printer << (enclose ? "(" : "");
    print(expr);
    printer << (enclose ? ")" : "");
  }

  void printBinary(AffineBinaryOpExpr expr) {
    AffineExpr lhs = expr.getLHS(), rhs = expr.getRHS();
    AffineExprKind kind = expr.getKind();
    if (kind != AffineExprKind::Add) {
      printOperand(lhs, isa<AffineBinaryOpExpr>(lhs));
      printer << (kind == AffineExprKind::Mul        ? " * "
                  : kind == AffineExprKind::Mod      ? " mod "
                  : kind == AffineExprKind::FloorDiv ? " floordiv "
                                                     : " ceildiv ");
      return printOperand(rhs, isa<AffineBinaryOpExpr>(rhs));
    }
    auto factor = dyn_cast<AffineConstantExpr>(
        rhs.getKind() == AffineExprKind::Mul
            ? cast<AffineBinaryOpExpr>(rhs).getRHS()
            : rhs);
    bool negative = factor && factor.getValue() < 0;
    print(lhs);
    printer << (negative ? " - " : " + ");
    rhs = negative ? -rhs : rhs;
    printOperand(rhs, rhs.getKind() == AffineExprKind::Add);
  }
};

} // namespace

static void printIndexing(OpAsmPrinter &printer, IndexedOp op) {
  ArrayRef<Axis> part = op.getPartType().getAxes();
  IndexPrinter expressions{printer, part, op.getIndices(), op.getExtents()};
  bool any = false;
  for (auto [axis, expr] :
       llvm::zip(op.getWholeType().getAxes(), op.getMap().getResults())) {
    auto dim = dyn_cast<AffineDimExpr>(expr);
    if (dim && part[dim.getPosition()] == axis)
      continue;
    printer << (std::exchange(any, true) ? ", " : " [");
    printer.printKeywordOrString(axis.name);
    printer << " = ";
    expressions.print(expr);
  }
  printer << (any ? "]" : "");
  if (Attribute fill = op->getAttr("fill"))
    printer << " fill " << fill;
  printer.printOptionalAttrDict(op->getAttrs(),
                                {"map", "extents", "fill", "add"});

  // The parser numbers the index operands as it meets them.
  SetVector<Value> met;
  for (AffineExpr result : op.getMap().getResults())
    result.walk([&](AffineExpr expr) {
      if (auto symbol = dyn_cast<AffineSymbolExpr>(expr);
          symbol && symbol.getPosition() < op.getIndices().size())
        met.insert(op.getIndices()[symbol.getPosition()]);
    });
  printer << " : "
          << op->getOperands().drop_back(op.getIndices().size()).getTypes();
  for (Value index : met)
    printer << ", " << index.getType();
}

/// `: first, index types...`
static ParseResult parseTypes(OpAsmParser &parser, ArrayType &first,
                              SmallVectorImpl<Type> &rest) {
  return failure(
      parser.parseType(first) ||
      (succeeded(parser.parseOptionalComma()) && parser.parseTypeList(rest)));
}

/// `%whole [...] : whole, indices... -> part`
static ParseResult parseRead(OpAsmParser &parser, OperationState &state,
                             bool mayFill) {
  OpAsmParser::UnresolvedOperand source;
  IndexParser indexing(parser);
  ArrayType whole, part;
  SmallVector<Type> indexTypes;
  Attribute fill;
  if (parser.parseOperand(source) || indexing.parseList() ||
      (mayFill && succeeded(parser.parseOptionalKeyword("fill")) &&
       parser.parseAttribute(fill, "fill", state.attributes)) ||
      parser.parseOptionalAttrDict(state.attributes) || parser.parseColon() ||
      parseTypes(parser, whole, indexTypes) || parser.parseArrow() ||
      parser.parseType(part) ||
      parser.resolveOperand(source, whole, state.operands))
    return failure();
  state.addTypes(part);
  return indexing.resolve(part, whole.getAxes(), indexTypes, state);
}

static void printRead(OpAsmPrinter &printer, IndexedOp op) {
  printer << ' ' << op->getOperand(0);
  printIndexing(printer, op);
  printer << " -> " << Type(op.getPartType());
}

/// `%part into %whole [...] : part, whole, indices...`
static ParseResult parseWrite(OpAsmParser &parser, OperationState &state) {
  OpAsmParser::UnresolvedOperand value, destination;
  IndexParser indexing(parser);
  ArrayType whole, part;
  SmallVector<Type> indexTypes;
  if (parser.parseOperand(value) || parser.parseKeyword("into") ||
      parser.parseOperand(destination) || indexing.parseList() ||
      parser.parseOptionalAttrDict(state.attributes) || parser.parseColon() ||
      parser.parseType(part) || parser.parseComma() ||
      parseTypes(parser, whole, indexTypes) ||
      parser.resolveOperand(value, part, state.operands) ||
      parser.resolveOperand(destination, whole, state.operands))
    return failure();
  return indexing.resolve(part, whole.getAxes(), indexTypes, state);
}

static void printWrite(OpAsmPrinter &printer, IndexedOp op) {
  printer << ' ' << op->getOperand(0) << " into " << op->getOperand(1);
  printIndexing(printer, op);
}

/// Checks that products and quotients are by numbers or sizes, so that an
/// expression is linear in the positions and the index operands.
static LogicalResult verifyExpressions(Operation *op, AffineMap map,
                                       unsigned numIndices) {
  auto varies = [&](AffineExpr expr) {
    return !expr.isSymbolicOrConstant() ||
           llvm::any_of(llvm::seq(numIndices), [&](unsigned position) {
             return expr.isFunctionOfSymbol(position);
           });
  };
  auto check = [&](AffineExpr expr) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    if (!binary || expr.getKind() == AffineExprKind::Add)
      return WalkResult::advance();
    AffineExpr rhs = binary.getRHS();
    auto constant = dyn_cast<AffineConstantExpr>(rhs);
    bool bad = expr.getKind() == AffineExprKind::Mul
                   ? varies(binary.getLHS()) && varies(rhs)
                   : varies(rhs) || (constant && constant.getValue() <= 0);
    return bad ? WalkResult::interrupt() : WalkResult::advance();
  };
  for (AffineExpr result : map.getResults())
    if (result.walk(check).wasInterrupted())
      return op->emitOpError("may multiply an index only by a number or a "
                             "size, and divide it only by a positive one");
  return success();
}

LogicalResult verifyIndexedOp(Operation *operation) {
  auto op = cast<IndexedOp>(operation);
  ArrayType part = op.getPartType(), whole = op.getWholeType();
  AffineMap map = op.getMap();
  if (map.getNumDims() != part.getRank() ||
      map.getNumResults() != whole.getRank() ||
      map.getNumSymbols() != op.getIndices().size() + op.getExtents().size())
    return op.emitOpError("has a map that does not fit its arrays");
  if (part.getElementType() != whole.getElementType())
    return op.emitOpError("cannot turn ")
           << whole.getElementType() << " into " << part.getElementType()
           << "; convert it with a map";
  for (auto [number, index] : llvm::enumerate(op.getIndices())) {
    ArrayType type = arrayTypeOf(index);
    if (!type.getElementType().isIntOrIndex())
      return op.emitOpError("needs integers as indices, not ")
             << type.getElementType();
    if (type.getLevel() != part.getLevel() &&
        (type.isGlobal() || part.isGlobal()))
      return op.emitOpError("needs its indices at the level of ") << part;
    if (failed(verifyHasAxes(op, part, "the array that it moves",
                             type.getAxes(), "index " + Twine(number))))
      return failure();
  }
  return verifyExpressions(op, map, op.getIndices().size());
}

ParseResult ViewOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseRead(parser, state, /*mayFill=*/true);
}

void ViewOp::print(OpAsmPrinter &printer) { printRead(printer, *this); }

LogicalResult ViewOp::verify() {
  if (!getIndices().empty())
    return emitOpError("cannot index by an array; use 'diagram.gather'");
  if (TypedAttr fill = getFillAttr();
      fill && (!isa<IntegerAttr, FloatAttr>(fill) ||
               fill.getType() != getType().getElementType()))
    return emitOpError("needs a fill of type ") << getType().getElementType();
  return verifyUnscheduled(*this);
}

ParseResult GatherOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseRead(parser, state, /*mayFill=*/false);
}

void GatherOp::print(OpAsmPrinter &printer) { printRead(printer, *this); }

LogicalResult GatherOp::verify() { return verifyUnscheduled(*this); }

ParseResult ScatterOp::parse(OpAsmParser &parser, OperationState &state) {
  if (succeeded(parser.parseOptionalKeyword("add")))
    state.addAttribute("add", parser.getBuilder().getUnitAttr());
  if (parseWrite(parser, state))
    return failure();
  state.addTypes(state.operands[1].getType());
  return success();
}

void ScatterOp::print(OpAsmPrinter &printer) {
  printer << (getAdd() ? " add" : "");
  printWrite(printer, *this);
}

LogicalResult ScatterOp::verify() { return verifyUnscheduled(*this); }

ParseResult TransferOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseRead(parser, state, /*mayFill=*/false);
}

void TransferOp::print(OpAsmPrinter &printer) { printRead(printer, *this); }

LogicalResult TransferOp::verify() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  if (!kernel || !getWholeType().isGlobal() || getPartType().isGlobal())
    return emitOpError("must be in a kernel, and go from a global array to "
                       "'shared' or 'registers'");
  if (getSource().getParentBlock() == kernel.getBody())
    return emitOpError("cannot read a result of its own kernel");
  return success();
}

ParseResult TransferBackOp::parse(OpAsmParser &parser, OperationState &state) {
  if (succeeded(parser.parseOptionalKeyword(addAttrName)))
    state.addAttribute(addAttrName, parser.getBuilder().getUnitAttr());
  return parseWrite(parser, state);
}

void TransferBackOp::print(OpAsmPrinter &printer) {
  printer << (adds() ? " add" : "");
  printWrite(printer, *this);
}

LogicalResult TransferBackOp::verify() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  if (!kernel || getPartType().isGlobal() ||
      !llvm::is_contained(kernel.getRegion().getArguments(), getDestination()))
    return emitOpError("must write an on-chip array to a result of its kernel");
  if (!adds())
    return success();
  if (!getPartType().getElementType().isF32())
    return emitOpError("adds only f32, not ") << getPartType().getElementType();
  if (kernel.getUpdated() || !getDestination().hasOneUse())
    return emitOpError("adds to a result, so nothing else may write that");
  for (auto stream = (*this)->getParentOfType<StreamOp>(); stream;
       stream = stream->getParentOfType<StreamOp>()) {
    if (findOuterRelabel(stream))
      return emitOpError("cannot add in a subloop");
    for (RelabelAttr relabel : getRelabels(stream))
      if (!getPartType().find(relabel.getAxis().name))
        return emitOpError("adds to the same place in each step along '")
               << relabel.getAxis().name.getValue()
               << "'; carry that sum in the stream";
  }
  return success();
}

ParseResult AxisOp::parse(OpAsmParser &parser, OperationState &state) {
  IndexParser indexing(parser);
  if (indexing.parseEntry() || parser.parseOptionalAttrDict(state.attributes))
    return failure();
  state.addAttribute("axis", indexing.getFirstAxis());
  return indexing.resolve(
      ArrayType::get({}, parser.getBuilder().getIndexType()),
      Axis{indexing.getFirstAxis(), ShapedType::kDynamic}, {}, state);
}

void AxisOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printer.printKeywordOrString(getAxis());
  printer << " = ";
  IndexPrinter{printer, {}, {}, getExtents()}.print(getMap().getResult(0));
  printer.printOptionalAttrDict((*this)->getAttrs(),
                                {"axis", "map", "extents"});
}

LogicalResult AxisOp::verify() {
  if (getMap().getNumDims() != 0 || getMap().getNumResults() != 1 ||
      getMap().getNumSymbols() != getExtents().size())
    return emitOpError("needs one expression in the sizes of other axes");
  return verifyExpressions(*this, getMap(), 0);
}

} // namespace ncd::diagram
