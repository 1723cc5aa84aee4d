//===- Fields.cpp - Bit fields of loaded integers, as floats --------------===//
//
// Divisions, remainders, shifts and masks can all spell the same field. Each is
// linear in the bits of the word, so the program's ops are run on such sums:
//
//   word // 16 % 16 - 8   =>   b4 + 2·b5 + 4·b6 + 8·b7 - 8
//
// A field that is put into the low bits of 1024 in f16 is the float 1024 +
// field, so one subtraction converts it.
//
//===----------------------------------------------------------------------===//

#include "Narrow.h"
#include "Terms/Predicates.h"
#include "Terms/Queries.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace ncd::diagram {
namespace {

using Wide = __int128_t;
constexpr unsigned wordBits = 32;

/// `constant + Σ weights[i]·bit[i]`, of the bits of one word.
struct BitSum {
  Wide constant = 0;
  std::array<Wide, wordBits> weights{};

  bool isConstant() const { return llvm::count(weights, 0) == wordBits; }
  BitSum plus(const BitSum &other, Wide factor = 1) const;
};
using MaybeSum = std::optional<BitSum>;

/// `((word >> shift) & (2^width - 1) ^ flips) + bias`.
struct Field {
  int64_t shift = 0, width = 0, flips = 0, bias = 0;
};

/// Runs integer ops on the bits of the one load that they read.
class BitEvaluator {
public:
  /// The term's value as a signed number.
  MaybeSum evaluate(Term term);

  Term word = nullptr;

private:
  MaybeSum evaluateOp(Term term, ArrayRef<BitSum> in);

  DenseMap<Term, MaybeSum> known;
};

} // namespace

BitSum BitSum::plus(const BitSum &other, Wide factor) const {
  BitSum sum{constant + factor * other.constant, weights};
  for (auto [weight, added] : llvm::zip(sum.weights, other.weights))
    weight += factor * added;
  return sum;
}

/// A monotonic function of a sum, if the sum's heaviest bit decides it.
static MaybeSum applyMonotonic(BitSum sum, function_ref<Wide(Wide)> function) {
  Wide *heaviest = llvm::max_element(sum.weights, [](Wide a, Wide b) {
    return std::max(a, -a) < std::max(b, -b);
  });
  Wide step = std::exchange(*heaviest, 0), low = sum.constant, high = low;
  for (Wide weight : sum.weights)
    (weight < 0 ? low : high) += weight;
  if (function(low) != function(high) ||
      function(low + step) != function(high + step))
    return std::nullopt;
  BitSum result{function(low)};
  result.weights[heaviest - sum.weights.begin()] =
      function(low + step) - function(low);
  return result;
}

/// The quotient by 2^bits, rounded down.
static MaybeSum shiftRight(const BitSum &sum, unsigned bits) {
  BitSum quotient;
  for (auto [high, weight] : llvm::zip(quotient.weights, sum.weights))
    high = weight / (Wide(1) << bits);
  MaybeSum carry = applyMonotonic(sum.plus(quotient, -(Wide(1) << bits)),
                                  [&](Wide rest) { return rest >> bits; });
  return carry ? quotient.plus(*carry) : carry;
}

/// The sum modulo 2^bits, from `least` on.
static MaybeSum wrap(const MaybeSum &sum, unsigned bits, Wide least = 0) {
  MaybeSum laps = sum ? shiftRight(sum->plus({-least}), bits) : sum;
  return laps ? sum->plus(*laps, -(Wide(1) << bits)) : laps;
}

/// The bits of a sum that a mask keeps, as an unsigned number.
static MaybeSum keepBits(const BitSum &sum, uint64_t mask) {
  BitSum kept;
  while (mask) {
    unsigned first = llvm::countr_zero(mask);
    unsigned end = first + llvm::countr_one(mask >> first);
    MaybeSum upTo = wrap(sum, end), below = wrap(sum, first);
    if (!upTo || !below)
      return std::nullopt;
    kept = kept.plus(*upTo).plus(*below, -1);
    mask &= ~llvm::maskTrailingOnes<uint64_t>(end);
  }
  return kept;
}

static unsigned getWidth(Term term) {
  return term->type.isIndex() ? 64 : term->type.getIntOrFloatBitWidth();
}

/// A comparison of an order, which is -1 where it holds.
static MaybeSum compare(Term term, const BitSum &difference) {
  using enum arith::CmpIPredicate;
  auto predicate = cast<DictionaryAttr>(term->attribute)
                       .getAs<arith::CmpIPredicateAttr>("predicate")
                       .getValue();
  if (!llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return std::nullopt;
  return applyMonotonic(difference, [&](Wide gap) {
    APInt sign(8, (gap > 0) - (gap < 0), /*isSigned=*/true);
    return -Wide(arith::applyCmpPredicate(predicate, sign, APInt(8, 0)));
  });
}

MaybeSum BitEvaluator::evaluateOp(Term term, ArrayRef<BitSum> in) {
  using namespace arith;
  unsigned width = getWidth((*term)[0]);
  if (term->is<ExtSIOp, TruncIOp, IndexCastOp>())
    return in[0];
  if (term->is<ExtUIOp>())
    return wrap(in[0], width);
  if (term->is<AddIOp, SubIOp>())
    return in[0].plus(in[1], term->is<AddIOp>() ? 1 : -1);
  if (term->is<CmpIOp>())
    return compare(term, in[0].plus(in[1], -1));
  if (term->is<SelectOp>()) {
    BitSum gain = in[2].plus(in[1], -1);
    return gain.isConstant() ? in[2].plus(in[0], gain.constant) : MaybeSum();
  }
  if (in.size() != 2)
    return std::nullopt;
  bool swapped =
      term->is<MulIOp, AndIOp, OrIOp, XOrIOp>() && in[0].isConstant();
  const BitSum &x = in[swapped];
  Wide number = in[!swapped].constant;
  // Larger factors could overflow the weights.
  if (!in[!swapped].isConstant() || !llvm::isInt<34>(int64_t(number)))
    return std::nullopt;
  if (term->is<MulIOp>())
    return BitSum().plus(x, number);
  if (term->is<AndIOp, OrIOp, XOrIOp>()) {
    MaybeSum both =
        keepBits(x, uint64_t(number) & llvm::maskTrailingOnes<uint64_t>(width));
    return !both || term->is<AndIOp>()
               ? both
               : x.plus({number}).plus(*both, term->is<OrIOp>() ? -1 : -2);
  }
  bool shifts = term->is<ShLIOp, ShRSIOp, ShRUIOp>();
  if (number < 0 || (shifts ? number >= std::min(width, wordBits)
                            : !llvm::isPowerOf2_64(uint64_t(number))))
    return std::nullopt;
  unsigned bits = shifts ? unsigned(number) : llvm::Log2_64(uint64_t(number));
  if (term->is<ShLIOp>())
    return BitSum().plus(x, Wide(1) << bits);
  if (term->is<ShRSIOp, FloorDivSIOp>())
    return shiftRight(x, bits);
  MaybeSum natural = wrap(x, width);
  // Signed division rounds to zero, which is down if the dividend has no sign.
  if (!natural ||
      (term->is<DivSIOp, RemSIOp>() &&
       (natural->weights != x.weights || natural->constant != x.constant)))
    return std::nullopt;
  if (term->is<ShRUIOp, DivUIOp, DivSIOp>())
    return shiftRight(*natural, bits);
  return term->is<RemUIOp, RemSIOp>() ? wrap(natural, bits) : MaybeSum();
}

MaybeSum BitEvaluator::evaluate(Term term) {
  if (auto found = known.find(term); found != known.end())
    return found->second;
  if (!term->type.isIntOrIndex())
    return std::nullopt;
  unsigned width = getWidth(term);
  MaybeSum sum;
  if (term->kind == TermNode::Constant) {
    sum = {cast<IntegerAttr>(term->attribute).getValue().getSExtValue()};
  } else if (term->kind == TermNode::Load && width >= 8 && width <= wordBits &&
             (!word || word == term)) {
    word = term;
    sum.emplace();
    for (unsigned bit = 0; bit < width; ++bit)
      sum->weights[bit] = Wide(1) << bit;
  } else if (term->kind == TermNode::Scalar) {
    SmallVector<BitSum, 3> in;
    for (Term operand : term->operands)
      if (MaybeSum value = evaluate(operand))
        in.push_back(*value);
    if (in.size() == term->operands.size())
      sum = evaluateOp(term, in);
  }
  return known[term] = wrap(sum, width, -(Wide(1) << (width - 1)));
}

static std::optional<Field> asField(const MaybeSum &sum) {
  if (!sum || sum->isConstant() || sum->constant != int32_t(sum->constant))
    return std::nullopt;
  Field field{.bias = int64_t(sum->constant)};
  while (sum->weights[field.shift] == 0)
    ++field.shift;
  for (auto [place, weight] :
       llvm::enumerate(llvm::drop_begin(sum->weights, field.shift))) {
    if (weight == 0)
      continue;
    if (std::cmp_not_equal(place, field.width++) ||
        std::max(weight, -weight) != Wide(1) << place)
      return std::nullopt;
    // A negative weight is a positive one on the flipped bit, less a constant.
    field.flips |= weight < 0 ? int64_t(-weight) : 0;
  }
  field.bias -= field.flips;
  return field;
}

/// Axes that were split and merged again leave remainders that cancel.
static Term shortenRemainder(Graph &graph, Term term) {
  if (!term->is<arith::RemUIOp>())
    return term;
  Predicate index = readPredicate(graph,
                                  graph.compare(arith::CmpIPredicate::sge, term,
                                                graph.constant(0, term->type)),
                                  true);
  return index.kind == Predicate::NotNegative && index.premises.empty() &&
                 graph.getSymbols(index.expr).empty()
             ? graph.convert(graph.evaluate(index.expr), term->type)
             : term;
}

/// The innermost integer of few values that positions give, such as `k % 8`,
/// and how many it has. It chooses the field.
static std::pair<Term, int64_t> findSelector(Graph &graph, Term integer) {
  auto isMath = [](Term term) { return term->kind == TermNode::Scalar; };
  auto countValues = [&](Term term) -> double {
    if (term->kind == TermNode::Index)
      return double(graph.axes[members(term->axes).front()].axis.size);
    return term->is<arith::RemUIOp>() &&
                   !containsTerm(
                       term,
                       [](Term part) { return part->kind == TermNode::Load; })
               ? (*term)[1]->getNumber().value_or(0)
               : 0;
  };
  std::pair<Term, int64_t> selector{nullptr, 1};
  containsTerm(
      integer,
      [&](Term term) {
        if (double count = countValues(term);
            count > 0 && count <= wordBits &&
            (!selector.first || term->id < selector.first->id))
          selector = {term, int64_t(count)};
        return false;
      },
      isMath);
  return selector;
}

/// The shift for each value of a selector, if each of its bits adds a constant.
static Term computeShift(Graph &graph, Term selector, ArrayRef<Field> fields,
                         Type type) {
  auto number = [&](int64_t value) {
    return graph.constant(double(value), type);
  };
  auto getGain = [&](size_t value) {
    return fields[value].shift - fields[0].shift;
  };
  bool even = true;
  for (size_t value = 1; value < fields.size(); ++value) {
    size_t lowest = value & -value;
    if (getGain(value) != getGain(lowest) + getGain(value - lowest))
      return nullptr;
    even &= getGain(value) == int64_t(value) * getGain(1);
  }
  Term shift = number(fields[0].shift);
  for (size_t bit = 1; bit < fields.size() && (bit == 1 || !even); bit *= 2) {
    Term digit = graph.convert(selector, type);
    if (!even)
      digit = graph.combine(
          Combiner::And,
          graph.apply<arith::ShRUIOp>({digit, number(llvm::Log2_64(bit))}),
          number(1));
    shift = graph.combine(
        Combiner::Add, shift,
        graph.combine(Combiner::Mul, digit, number(getGain(bit))));
  }
  return shift;
}

namespace {
/// An integer that is a field of `word`, at a place that `shift` gives.
struct Unpacked {
  Term word, shift;
  Field field;

  /// Whether a type holds it, and any sum or difference of two such.
  bool fits(Type type) const {
    int fraction = int(cast<FloatType>(type).getFPMantissaWidth()) - 1;
    return field.width <= fraction && field.bias <= 0 &&
           field.bias >= -(int64_t(1) << fraction);
  }
  Term convert(Graph &graph, Type type) const;
};
} // namespace

static std::optional<Unpacked> matchField(Graph &graph, Term integer,
                                          bool isSigned) {
  integer = graph.rewrite(
      integer, [&](Term term) { return shortenRemainder(graph, term); });
  auto [selector, count] = findSelector(graph, integer);
  BitEvaluator evaluator;
  SmallVector<Field> fields;
  for (int64_t value = 0; value < count; ++value) {
    MaybeSum sum = evaluator.evaluate(graph.rewrite(integer, [&](Term term) {
      return term == selector ? graph.constant(double(value), term->type)
                              : term;
    }));
    std::optional<Field> field =
        asField(isSigned ? sum : wrap(sum, getWidth(integer)));
    if (!field)
      return std::nullopt;
    fields.push_back(*field);
  }
  Term shift = computeShift(graph, selector, fields,
                            IntegerType::get(graph.getContext(), wordBits));
  // A word that the selector chooses is another one for each of its values.
  if (!shift || !llvm::is_contained(graph.collect(integer), evaluator.word) ||
      !llvm::all_equal(llvm::map_range(fields, [](const Field &field) {
        return std::tuple(field.width, field.flips, field.bias);
      })))
    return std::nullopt;
  return Unpacked{evaluator.word, shift, fields.front()};
}

Term Unpacked::convert(Graph &graph, Type type) const {
  Type bits =
      IntegerType::get(graph.getContext(), type.getIntOrFloatBitWidth());
  double base = std::exp2(cast<FloatType>(type).getFPMantissaWidth() - 1);
  Term low = word;
  Type wide = shift->getNumber() == 0 ? bits : shift->type;
  if (getWidth(word) < wide.getIntOrFloatBitWidth())
    low = graph.apply<arith::ExtUIOp>(word, wide);
  if (shift->getNumber() != 0)
    low = graph.apply<arith::ShRUIOp>({low, shift});
  low = graph.combine(Combiner::And, graph.convert(low, bits),
                      graph.constant(std::exp2(field.width) - 1, bits));
  Term pattern = graph.apply<arith::BitcastOp>(
      graph.constant(base + double(field.flips), type), bits);
  Term raised = graph.apply<arith::BitcastOp>(
      graph.combine(Combiner::Xor, low, pattern), type);
  return minus(graph, raised, graph.constant(base - double(field.bias), type));
}

Term unpackField(Graph &graph, Term term) {
  Term integer = (*term)[0];
  bool isSigned = term->is<arith::SIToFPOp>();
  Type single = Float32Type::get(graph.getContext());
  if (term->type.isF64())
    return term;
  SmallVector<std::optional<Unpacked>, 2> parts{
      matchField(graph, integer, isSigned)};
  // A zero point from data is converted by itself, where nothing wraps around.
  if (!parts[0] && isSigned && integer->is<arith::SubIOp>())
    parts = {matchField(graph, (*integer)[0], isSigned),
             matchField(graph, (*integer)[1], isSigned)};
  for (Type type : {term->type.isFloat(8) ? single : term->type, single}) {
    if (!llvm::all_of(parts, [&](const std::optional<Unpacked> &part) {
          return part && part->fits(type) &&
                 (parts.size() == 1 ||
                  (part->field.width + 2 < getWidth(integer) &&
                   part->field.bias >= -(int64_t(1) << part->field.width)));
        }))
      continue;
    Term value = parts[0]->convert(graph, type);
    if (parts.size() == 2)
      value = minus(graph, value, parts[1]->convert(graph, type));
    return graph.convert(value, term->type);
  }
  return term;
}

} // namespace ncd::diagram
