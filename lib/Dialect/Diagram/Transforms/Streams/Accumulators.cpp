//===- Accumulators.cpp - What a stream carries, and its repair -----------===//

#include "Accumulators.h"
#include "Streams.h"
#include "Terms/Formulas.h"

#include "llvm/Support/FormatVariadic.h"

#include <numbers>

using namespace mlir;

namespace ncd::diagram {

static Term times(Graph &graph, Term lhs, Term rhs) {
  return lhs && rhs ? graph.combine(Combiner::Mul, lhs, rhs) : lhs ? lhs : rhs;
}

static Term times(Graph &graph, Term term, double factor) {
  return times(graph, term, graph.constant(factor, term->type));
}

static Term minus(Graph &graph, Term lhs, Term rhs) {
  return graph.apply<arith::SubFOp>({lhs, rhs});
}

static Term quickExp2(Graph &graph, Term term) {
  return graph.apply<math::Exp2Op>(
      term, {},
      {{"fastmath", arith::FastMathFlagsAttr::get(graph.getContext(),
                                                  arith::FastMathFlags::afn)}});
}

/// A product whose rounding a later subtraction must see. As an fma it cannot
/// be contracted with that subtraction.
static Term roundedProduct(Graph &graph, Term lhs, Term rhs) {
  return graph.apply<math::FmaOp>({lhs, rhs, graph.constant(0, lhs->type)});
}

static Term isSmallerThan(Graph &graph, Term term, double limit) {
  return graph.compare(arith::CmpFPredicate::OLT,
                       graph.apply<math::AbsFOp>(term),
                       graph.constant(limit, term->type));
}

/// The lowest finite number stands in for the maximum while that is -inf.
Term Accumulators::getReference(const Weight &weight, State state) {
  auto type = cast<FloatType>(weight.base->type);
  APFloat lowest = APFloat::getLargest(type.getFloatSemantics(), true);
  return graph.combine(Combiner::MaxNum, state[weight.top],
                       graph.constant(FloatAttr::get(type, lowest)));
}

Term Accumulators::getReference(const Centred &centred, State state) {
  Term mean =
      graph.apply<arith::DivFOp>({state[centred.total], state[centred.count]});
  return graph.select(isSmallerThan(graph, mean, INFINITY), mean,
                      graph.constant(0, mean->type));
}

/// The factor from a base to an exponent of 2. One fma then gives each weight,
/// but the rounding of reference · rate would overflow the weights of a huge
/// row. Such a row gets a power of two, which makes that product exact; its
/// distinct elements are so far apart that the rate is immaterial.
Term Accumulators::getRate(const Weight &weight, Term reference) {
  double rate = weight.scale * std::numbers::log2e;
  double exact = std::min(std::exp2(std::ceil(std::log2(rate))), 1.0);
  return graph.select(isSmallerThan(graph, reference, 0x1p27 / rate),
                      graph.constant(rate, reference->type),
                      graph.constant(exact, reference->type));
}

Term Accumulators::weigh(const Weight &weight, Term reference) {
  if (!weight.quick)
    return graph.apply<math::ExpOp>(
        times(graph, minus(graph, weight.base, reference), weight.scale));
  Term rate = getRate(weight, reference);
  Term offset =
      graph.apply<arith::NegFOp>(roundedProduct(graph, reference, rate));
  return quickExp2(graph,
                   graph.apply<math::FmaOp>({weight.base, rate, offset}));
}

Term Accumulators::getRepair(const Weight &weight, Term from, Term to) {
  if (!weight.quick)
    return graph.apply<math::ExpOp>(
        times(graph, minus(graph, from, to), weight.scale));
  Term rate = getRate(weight, to);
  return quickExp2(graph, minus(graph, roundedProduct(graph, from, rate),
                                roundedProduct(graph, to, rate)));
}

/// The quick weight of the last reference point itself: 1, but for rounding.
Term Accumulators::getRounding(const Weight &weight) {
  Weight greatest = weight;
  greatest.base = getReference(weight, results);
  return weigh(greatest, greatest.base);
}

/// The factor from the last reference point to `exp(u + offset)`.
Term Accumulators::getLastRepair(const Weight &weight, Term offset) {
  Term reference = getReference(weight, results);
  // Where the offset is the scaled maximum, the two must cancel exactly.
  Scaled scaled = takeScale(graph, offset);
  Term exponent =
      std::abs(scaled.scale + weight.scale) <= 1e-7 * weight.scale
          ? times(graph, minus(graph, reference, scaled.base), weight.scale)
          : graph.combine(
                Combiner::Add,
                roundedProduct(graph, reference,
                               graph.constant(weight.scale, reference->type)),
                offset);
  Term factor = graph.apply<math::ExpOp>(exponent);
  return weight.quick
             ? graph.apply<arith::DivFOp>({factor, getRounding(weight)})
             : factor;
}

Term Accumulators::getPartial(const Slot &slot, State state) {
  Term summand = slot.factor;
  if (slot.weight.base)
    summand = times(graph, summand,
                    weigh(slot.weight, getReference(slot.weight, state)));
  for (const Centred &centred : slot.centred)
    summand = times(graph, summand,
                    minus(graph, centred.u, getReference(centred, state)));
  if (!summand)
    summand = graph.constant(1, slot.type);
  if (!slot.partner)
    return graph.reduce(slot.combiner, summand, slot.over, /*partial=*/true);
  summand = graph.convert(summand, slot.partner->type);
  return graph.contract(slot.left ? summand : slot.partner,
                        slot.left ? slot.partner : summand, slot.over,
                        slot.type, /*partial=*/true);
}

/// The slot's sum with each centred factor grown by its distance, by the
/// binomial theorem over the slots of lower degree.
Term Accumulators::shift(const Slot &slot, State state,
                         ArrayRef<Term> distances) {
  Term total = nullptr;
  for (unsigned moved = 0; moved < 1U << distances.size(); ++moved) {
    Slot lower = slot;
    lower.centred.clear();
    Term factor = nullptr;
    for (auto [position, distance] : llvm::enumerate(distances)) {
      if (has(moved, position))
        factor = times(graph, factor, distance);
      else
        lower.centred.push_back(slot.centred[position]);
    }
    Term part = times(graph, state[getSlot(lower)], factor);
    total = total ? graph.combine(Combiner::Add, total, part) : part;
  }
  return total;
}

/// A slot's value in `from`, repaired for the reference points of `to`.
Term Accumulators::move(unsigned number, State from, State to) {
  Slot slot = slots[number];
  auto distances = llvm::map_to_vector(slot.centred, [&](const Centred &each) {
    return minus(graph, getReference(each, from), getReference(each, to));
  });
  Term moved = shift(slot, from, distances);
  if (!slot.weight.base)
    return moved;
  return times(graph, moved,
               getRepair(slot.weight, getReference(slot.weight, from),
                         getReference(slot.weight, to)));
}

unsigned Accumulators::getSlot(const Slot &slot) {
  if (const Slot *known = llvm::find(slots, slot); known != slots.end())
    return known - slots.begin();
  // A repair needs every slot of lower degree, so those come first.
  for (size_t position = 0; position < slot.centred.size(); ++position) {
    Slot lower = slot;
    lower.centred.erase(lower.centred.begin() + position);
    getSlot(lower);
  }
  unsigned number = slots.size();
  slots.push_back(slot);
  Term partial = getPartial(slot, stream.next);
  auto placeholder = [&](TermNode::Kind kind, unsigned position) {
    return graph.get({.kind = kind,
                      .type = slot.type,
                      .stream = &stream,
                      .slot = position,
                      .axes = partial->axes,
                      .varies = stream.within |
                                (kind == TermNode::Result ? 0 : stream.axes)});
  };
  results.push_back(placeholder(TermNode::Result, number));
  stream.carried.push_back(placeholder(TermNode::Carried, 3 * number));
  stream.left.push_back(placeholder(TermNode::Carried, 3 * number + 1));
  stream.right.push_back(placeholder(TermNode::Carried, 3 * number + 2));
  stream.inits.push_back(graph.constant(getIdentity(slot.combiner, slot.type)));
  stream.next.push_back(graph.combine(
      slot.combiner, move(number, stream.carried, stream.next), partial));
  Term left = move(number, stream.left, stream.merged);
  Term right = move(number, stream.right, stream.merged);
  stream.merged.push_back(graph.combine(slot.combiner, left, right));
  return number;
}

Term Accumulators::reduce(Combiner combiner, Term term, AxisSet over) {
  // Rounding is monotonic, so a positive scale can wait until the end.
  Scaled scaled{term};
  if (combiner == Combiner::Max || combiner == Combiner::MaxNum)
    if (Scaled taken = takeScale(graph, term); taken.scale > 0)
      scaled = taken;
  unsigned slot = getSlot({.combiner = combiner,
                           .over = over,
                           .type = term->type,
                           .factor = scaled.base});
  Term result = results[slot];
  for (Term link : scaled.chain) {
    auto operands = link->operands;
    operands[operands[0]->getNumber() ? 1 : 0] = result;
    result = graph.withOperands(link, operands);
  }
  return result;
}

Term Accumulators::contract(Term lhs, Term rhs, AxisSet over, Type type) {
  unsigned slot =
      getSlot({.over = over, .type = type, .factor = lhs, .partner = rhs});
  return results[slot];
}

Accumulators::Weight Accumulators::getWeight(Term exponent, AxisSet over) {
  Scaled scaled = takeScale(graph, exponent);
  if (scaled.scale < 0)
    scaled = {exponent};
  bool coarse = comesFromNarrowProduct(exponent);
  Slot top{.combiner = Combiner::MaxNum,
           .over = over,
           .type = exponent->type,
           .factor = scaled.base};
  if (!llvm::is_contained(slots, top))
    top.combiner = Combiner::Max;
  return {scaled.base, scaled.scale, getSlot(top),
          coarse && exponent->type.isF32() && scaled.scale > 1e-20 &&
              scaled.scale * std::numbers::log2e <=
                  (isMaskedTanh(scaled.base) ? 128 : 2)};
}

Term Accumulators::finish(Term sum, Term factor, const Monomial &monomial,
                          AxisSet over) {
  for (auto [kind, term] : monomial.finishes) {
    // Factors have fewer axes than sums, so they are gathered first.
    if (kind == Finish::Multiply) {
      factor = times(graph, factor, term);
    } else if (kind == Finish::Divide) {
      Term &dividend = factor ? factor : sum;
      dividend = graph.apply<arith::DivFOp>({dividend, term});
    } else {
      Term kept =
          kind == Finish::KeepIf ? term : reduce(Combiner::Or, term, over);
      sum =
          graph.select(kept, times(graph, sum, std::exchange(factor, nullptr)),
                       graph.constant(0, sum->type));
    }
  }
  return times(graph, sum, factor);
}

Term Accumulators::sum(const Monomial &monomial, AxisSet over, Type type,
                       Term partner, bool left) {
  Slot slot{.over = over,
            .type = type,
            .factor = monomial.factor,
            .partner = partner,
            .left = left};
  if (monomial.exponent)
    slot.weight = getWeight(monomial.exponent->u, over);
  SmallVector<Shift> shifts(monomial.shifts);
  llvm::stable_sort(
      shifts, [](const Shift &a, const Shift &b) { return a.u->id < b.u->id; });
  // The mean is weighted as the summands are. Otherwise positions that count
  // for nothing, such as masked ones, could drag it far from those that do.
  Slot mass{.over = over, .type = type, .weight = slot.weight};
  if (monomial.factor && !monomial.factor->getNumber())
    mass.factor = graph.apply<math::AbsFOp>(monomial.factor);
  SmallVector<Term> distances;
  for (const Shift &each : shifts) {
    Slot moment = mass;
    moment.factor = times(graph, mass.factor, each.u);
    unsigned total = getSlot(moment), count = getSlot(mass);
    slot.centred.push_back({each.u, total, count});
    distances.push_back(graph.combine(
        Combiner::Add, getReference(slot.centred.back(), results), each.v));
  }
  getSlot(slot);
  return finish(shift(slot, results, distances),
                monomial.exponent
                    ? getLastRepair(slot.weight, monomial.exponent->v)
                    : nullptr,
                monomial, over);
}

bool Accumulators::isExtremum(Term term) const {
  return term->kind == TermNode::Result && term->stream == &stream &&
         slots[term->slot].combiner != Combiner::Add;
}

void Accumulators::describe(Formulas &formulas,
                            SmallVectorImpl<std::string> &notes) const {
  auto names = llvm::map_to_vector(llvm::seq(slots.size()), [&](size_t number) {
    const Slot &slot = slots[number];
    return formulas.addName(results[number], slot.partner ? "o"
                                             : isExtremum(results[number])
                                                 ? "m"
                                                 : "z");
  });
  stream.names.assign(names.begin(), names.end());
  notes.push_back(llvm::formatv("stream along {0}, with the accumulator ({1})",
                                formulas.print(stream.axes),
                                llvm::join(names, ", ")));
  for (const Slot &slot : slots)
    if (slot.weight.base && !formulas.hasName(slot.weight.base)) {
      std::string formula = formulas.print(slot.weight.base);
      notes.push_back("  " + formulas.addName(slot.weight.base, "s") + " = " +
                      formula);
    }
  for (auto [slot, name] : llvm::zip(slots, names)) {
    SmallVector<std::string> factors;
    std::string kept = name;
    if (slot.factor)
      factors.push_back(formulas.printFactor(slot.factor));
    if (const Weight &weight = slot.weight; weight.base) {
      auto printWeight = [&](const std::string &base) -> std::string {
        if (weight.scale == 1)
          return llvm::formatv("exp({0} - {1}')", base, names[weight.top]);
        return llvm::formatv("exp({2}·({0} - {1}'))", base, names[weight.top],
                             printNumber(weight.scale));
      };
      factors.push_back(printWeight(formulas.print(weight.base)));
      kept += "·" + printWeight(names[weight.top]);
    }
    for (const Centred &centred : slot.centred)
      factors.push_back(
          llvm::formatv("({0} - {1}'/{2}')", formulas.print(centred.u),
                        names[centred.total], names[centred.count]));
    if (!slot.centred.empty())
      kept = "recentre(" + kept + ")";
    if (slot.partner)
      factors.push_back(formulas.printFactor(slot.partner));
    std::string partial = formulas.printReduction(slot.combiner, slot.over) +
                          " " +
                          (factors.empty() ? "1" : llvm::join(factors, "·"));
    notes.push_back(
        slot.combiner == Combiner::Add
            ? llvm::formatv("  {0}' = {1} + {2}", name, kept, partial).str()
            : llvm::formatv("  {0}' = {1}({2}, {3})", name,
                            stringifyCombiner(slot.combiner), kept, partial)
                  .str());
  }
}

} // namespace ncd::diagram
