//===- Formula.cpp - Scalar functions and indices as text -----------------===//

#include "Formula.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd::svg {
namespace {

constexpr double briefWidth = 17;

enum Binding : uint8_t { Choice, Logic, Relation, Sum, Product, Atom };

struct Term {
  Text text;
  Binding binding = Atom;

  /// As an operand of what binds so tightly.
  Text within(int outer) const {
    return binding < outer ? Text("(") + text + ")" : text;
  }
};

struct Speller {
  const Clusters &clusters;
  Namer namer;
  /// Arrays of a lower rank are written `f(...)`.
  unsigned leastRank = 0;
  /// Shared subterms could make the text exponentially long.
  int budget = 120;
  /// The functions met, and the named arrays.
  SetVector<StringRef> functions = {};
  std::vector<Text> leaves = {};

  Term spellArray(Value array);
  Term spellScalar(Value scalar);
  Term spellOp(Operation *op);
};

} // namespace

static Text italic(StringRef text) { return {text, Style::Italic}; }

static Term spellNumber(Attribute value) {
  std::string digits;
  if (auto truth = dyn_cast<BoolAttr>(value)) {
    digits = truth.getValue() ? "true" : "false";
  } else if (auto whole = dyn_cast<IntegerAttr>(value)) {
    digits = llvm::toString(whole.getValue(), 10, /*Signed=*/true);
  } else if (auto real = dyn_cast<FloatAttr>(value)) {
    double number = real.getValueAsDouble();
    llvm::raw_string_ostream(digits) << llvm::format("%.4g", number);
    if (std::isinf(number))
      digits = number < 0 ? "-∞" : "∞";
  }
  if (StringRef(digits).starts_with("-"))
    return {Text("−" + digits.substr(1)), Product};
  return {Text(digits)};
}

static const char *getRelation(Operation *op) {
  auto real = dyn_cast<arith::CmpFOp>(op);
  StringRef name = real ? stringifyEnum(real.getPredicate())
                        : stringifyEnum(cast<arith::CmpIOp>(op).getPredicate());
  return llvm::StringSwitch<const char *>(name.take_back(2))
      .Case("eq", " = ")
      .Case("ne", " ≠ ")
      .Case("lt", " < ")
      .Case("le", " ≤ ")
      .Case("gt", " > ")
      .Case("ge", " ≥ ")
      .Default(nullptr);
}

static std::pair<const char *, Binding> getInfix(Operation *op) {
  if (isa<arith::CmpFOp, arith::CmpIOp>(op))
    return {getRelation(op), Relation};
  return llvm::StringSwitch<std::pair<const char *, Binding>>(
             op->getName().stripDialect())
      .Cases({"subf", "subi"}, {" − ", Sum})
      .Cases({"mulf", "muli"}, {"·", Product})
      .Cases({"divf", "divsi", "divui", "floordivsi"}, {" / ", Product})
      .Case("andi", {" and ", Logic})
      .Case("ori", {" or ", Logic})
      .Default({nullptr, Atom});
}

static StringRef getFunction(Operation *op) {
  StringRef name = op->getName().stripDialect();
  return llvm::StringSwitch<StringRef>(name)
      .StartsWith("max", "max")
      .StartsWith("min", "min")
      .StartsWith("abs", "abs")
      .StartsWith("pow", "pow")
      .StartsWith("rem", "mod")
      .Default(name);
}

static Term choose(const Term &test, const Term &then, const Term &otherwise) {
  return {then.within(Logic) + " if " + test.within(Logic) + " else " +
              otherwise.text,
          Choice};
}

static Term add(const Term &lhs, const Term &rhs) {
  Text right = rhs.within(Sum);
  StringRef rest = right.spans[0].text;
  bool subtracts = rest.consume_front("−");
  right.spans[0].text = rest.str();
  return {lhs.within(Sum) + (subtracts ? " − " : " + ") + right, Sum};
}

Term Speller::spellOp(Operation *op) {
  auto terms = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return spellScalar(operand); });
  auto isZero = [&](unsigned index) {
    return matchPattern(op->getOperand(index), m_AnyZeroFloat());
  };
  if (isa<arith::AddFOp, arith::AddIOp>(op))
    return add(terms[0], terms[1]);
  if (auto [sign, binding] = getInfix(op); sign) {
    bool associates = isa<arith::MulFOp>(op);
    if (isa<arith::DivFOp>(op))
      functions.insert("÷");
    return {terms[0].within(binding) + sign +
                terms[1].within(binding + !associates),
            binding};
  }
  if (isa<math::FmaOp>(op)) {
    Term product{terms[0].within(Product) + "·" + terms[1].within(Product),
                 Product};
    return isZero(2) ? product : add(product, terms[2]);
  }
  if (isa<arith::NegFOp>(op))
    return {Text("−") + terms[0].within(Product), Product};
  if (isa<arith::SelectOp>(op)) {
    bool masks = matchPattern(op->getOperand(1), m_NegInfFloat()) ||
                 matchPattern(op->getOperand(2), m_NegInfFloat());
    functions.insert(masks ? "mask" : "select");
    return choose(terms[0], terms[1], terms[2]);
  }
  StringRef name = getFunction(op);
  if (name == "max" && (isZero(0) || isZero(1))) {
    name = "ReLU";
    terms.erase(terms.begin() + isZero(1));
  }
  functions.insert(name);
  auto texts = llvm::map_to_vector(terms, [](Term &term) { return term.text; });
  return {Text(name) + "(" + joinTexts(texts, ", ") + ")"};
}

Term Speller::spellScalar(Value scalar) {
  scalar = skipCasts(scalar);
  if (auto argument = dyn_cast<BlockArgument>(scalar))
    return spellArray(argument.getOwner()->getParentOp()->getOperand(
        argument.getArgNumber()));
  if (auto constant = scalar.getDefiningOp<arith::ConstantOp>())
    return spellNumber(constant.getValue());
  return --budget < 0 ? Term{Text("…")} : spellOp(scalar.getDefiningOp());
}

Term Speller::spellArray(Value array) {
  array = clusters.resolve(array);
  if (Text name = namer(array); !name.empty()) {
    if (llvm::none_of(leaves, [&](Text &t) { return t.str() == name.str(); }))
      leaves.push_back(name);
    return {name};
  }
  Operation *op = array.getDefiningOp();
  if (auto constant = dyn_cast_if_present<ConstantOp>(op))
    return spellNumber(constant.getValue());
  if (auto index = dyn_cast_if_present<IndexOp>(op))
    return {italic(index.getAxis().name)};
  if (auto extent = dyn_cast_if_present<ExtentOp>(op))
    return {Text("|") + italic(extent.getAxis()) + "|"};
  if (auto piece = dyn_cast_if_present<PieceOp>(op))
    return {Text(array == piece.getFirst() ? "first " : "last ") +
            italic(piece.getAxis())};
  if (!isa_and_present<MapOp, IfOp>(op) || --budget < 0)
    return {Text("…")};
  if (arrayTypeOf(array).getRank() < leastRank) {
    Speller inner{clusters, namer};
    Term term = inner.spellArray(array);
    if (term.text.getWidth(1) <= 3 || inner.leaves.empty())
      return term;
    return {italic("f") + "(" + joinTexts(inner.leaves, ", ") + ")"};
  }
  auto getYielded = [&](unsigned region) {
    return op->getRegion(region).front().getTerminator()->getOperand(
        cast<OpResult>(array).getResultNumber());
  };
  if (isa<MapOp>(op))
    return spellScalar(getYielded(0));
  functions.insert("select");
  Term test = spellArray(op->getOperand(0)), then = spellArray(getYielded(0));
  return choose(test, then, spellArray(getYielded(1)));
}

/// `exp(A)` is written `exp`, and `A + B` is `+`.
static Text dropOperands(const Text &text) {
  ArrayRef<Span> spans = text.spans;
  if (spans.size() == 4 && spans[1].text == "(" && spans[2].operand >= 0)
    return Text(spans[0].text);
  if (spans.size() == 3 && spans[0].operand >= 0 && spans[2].operand >= 0 &&
      spans[0].operand != spans[2].operand &&
      (spans[1].text == " + " || spans[1].text == "·"))
    return Text(spans[1].text == "·" ? "×" : "+");
  return text;
}

Formula spellArray(Value array, const Clusters &clusters, Namer namer) {
  constexpr size_t mostFunctions = 4;
  Speller whole{clusters, namer};
  Text full = whole.spellArray(array).text;
  if (full.getWidth(1) <= briefWidth)
    return {dropOperands(full), full};
  Speller outer{clusters, namer, arrayTypeOf(array).getRank()};
  if (Text brief = outer.spellArray(array).text;
      brief.getWidth(1) <= briefWidth && !whole.functions.contains("mask"))
    return {brief, full};
  if (whole.functions.size() == whole.functions.count("÷"))
    return {italic("f") + "(" + joinTexts(whole.leaves, ", ") + ")", full};
  std::vector<Text> names(whole.functions.begin(), whole.functions.end());
  if (names.size() > mostFunctions) {
    names.resize(mostFunctions);
    names.back() = Text("…");
  }
  return {joinTexts(names, ", "), full};
}

static Term spellAffine(AffineExpr expr, IndexedOp op) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return spellNumber(Builder(op).getI64IntegerAttr(constant.getValue()));
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return {italic(op.getPartType().getAxes()[dim.getPosition()].name)};
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr)) {
    size_t indices = op.getIndices().size(), position = symbol.getPosition();
    if (position < indices)
      return {Text("index")};
    return {Text("|") +
            italic(cast<StringAttr>(op.getExtents()[position - indices])) +
            "|"};
  }
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Term lhs = spellAffine(binary.getLHS(), op);
  Term rhs = spellAffine(binary.getRHS(), op);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return add(lhs, rhs);
  case AffineExprKind::Mul:
    if (binary.getRHS() == -1)
      return {Text("−") + lhs.within(Atom), Product};
    return {rhs.within(Product) + "·" + lhs.within(Atom), Product};
  case AffineExprKind::Mod:
    return {lhs.within(Atom) + " mod " + rhs.within(Atom), Product};
  default:
    bool up = expr.getKind() == AffineExprKind::CeilDiv;
    return {Text(up ? "ceil(" : "floor(") + lhs.within(Product) + " / " +
            rhs.within(Atom) + ")"};
  }
}

Text spellIndex(AffineExpr expr, IndexedOp op) {
  return spellAffine(expr, op).text;
}

} // namespace ncd::svg
