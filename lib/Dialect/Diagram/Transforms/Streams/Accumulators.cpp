//===- Accumulators.cpp - What a stream carries, and its repair -----------===//

#include "Accumulators.h"
#include "Terms/Formulas.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace ncd::diagram {

bool isRoomy(Type type) { return type.isBF16() || getElementBytes(type) >= 4; }

Term Accumulators::getReference(const Centred &centred, State state) {
  Term mean =
      graph.apply<arith::DivFOp>({state[centred.total], state[centred.count]});
  return graph.select(isSmallerThan(graph, mean, INFINITY), mean,
                      graph.constant(0, mean->type));
}

Term Accumulators::getPartial(const Slot &slot, State state) {
  Term summand = slot.factor;
  if (slot.weight.base) {
    Term weight =
        weigh(slot.weight, slot.weight.base, getReference(slot.weight, state));
    if (slot.gate)
      weight = graph.select(slot.gate, weight, graph.constant(0, weight->type));
    summand = times(graph, summand, weight);
  }
  for (const Centred &centred : slot.centred)
    summand = times(graph, summand,
                    minus(graph, centred.u, getReference(centred, state)));
  if (!summand)
    summand = graph.constant(1, slot.type);
  if (!slot.partner)
    return graph.reduce(slot.combiner, summand, slot.over, /*partial=*/true);
  if (slot.weight.base && !isRoomy(slot.partner->type))
    summand = times(graph, summand, getHeadroomFactor(slot.weight));
  // The weight of a finite score is at most 1, which spares a cast to fp8 its
  // test for overflow.
  bool small = slot.weight.base && !slot.weight.linear && !slot.factor &&
               slot.centred.empty() &&
               !bounds.get(slot.weight.base).mayBePositiveInfinity;
  summand = small && slot.partner->type.isFloat(8) && summand->type.isF32()
                ? graph.apply<arith::TruncFOp>(
                      summand, slot.partner->type,
                      getFastMath(graph, arith::FastMathFlags::ninf))
                : graph.convert(summand, slot.partner->type);
  return graph.contract(slot.left ? summand : slot.partner,
                        slot.left ? slot.partner : summand, slot.over,
                        slot.type, /*partial=*/true);
}

static Term addUp(Graph &graph, ArrayRef<Term> parts) {
  Term total = parts.front();
  for (Term part : parts.drop_front())
    total = graph.combine(Combiner::Add, total, part);
  return total;
}

/// The parts of the slot's sum with each centred factor grown by its distance,
/// by the binomial theorem over the slots of lower degree.
SmallVector<Term> Accumulators::shift(const Slot &slot, State state,
                                      ArrayRef<Term> distances) {
  SmallVector<Term> parts;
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
    parts.push_back(times(graph, state[getSlot(lower)], factor));
  }
  return parts;
}

/// A slot's value in `from`, repaired for the reference points of `to`.
Term Accumulators::move(unsigned number, State from, State to) {
  Slot slot = slots[number];
  auto distances = llvm::map_to_vector(slot.centred, [&](const Centred &each) {
    return minus(graph, getReference(each, from), getReference(each, to));
  });
  Term moved = addUp(graph, shift(slot, from, distances));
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
  stream.inits.push_back(
      slot.magnitude ? graph.constant(0, slot.type)
                     : graph.constant(getIdentity(slot.combiner, slot.type)));
  stream.next.push_back(graph.combine(
      slot.combiner, move(number, stream.carried, stream.next), partial));
  Term left = move(number, stream.left, stream.merged);
  Term right = move(number, stream.right, stream.merged);
  stream.merged.push_back(graph.combine(slot.combiner, left, right));
  return number;
}

Term Accumulators::reduce(Combiner combiner, Term term, AxisSet over) {
  // Rounding is monotonic, so a positive scale can wait until the end.
  Scaled scaled = combiner == Combiner::Max || combiner == Combiner::MaxNum
                      ? takeCoarseScale(term)
                      : Scaled{term};
  unsigned slot = getSlot({.combiner = combiner,
                           .over = over,
                           .type = term->type,
                           .factor = scaled.base});
  return applyScale(graph, scaled, results[slot]);
}

Term Accumulators::contract(Term lhs, Term rhs, AxisSet over, Type type) {
  unsigned slot =
      getSlot({.over = over, .type = type, .factor = lhs, .partner = rhs});
  return results[slot];
}

void Accumulators::finish(Sum &sum, Term factor, Term headroom,
                          ArrayRef<Finish> finishes, AxisSet over) {
  Term &value = sum.value;
  auto applyFactor = [&] {
    Term own = std::exchange(factor, nullptr);
    Term power = std::exchange(headroom, nullptr);
    Term product = times(graph, value, own);
    if (!power)
      return product;
    // The headroom goes with a small factor, and after one that it could
    // overflow.
    Term small = isSmallerThan(graph, own, 1);
    Term before = graph.select(small, times(graph, own, power), own);
    Term after = graph.select(small, graph.constant(1, power->type), power);
    Term restored = times(graph, times(graph, value, before), after);
    multiples[restored] = product;
    return restored;
  };
  for (auto [kind, term] : finishes) {
    // Factors have fewer axes than sums, so they are gathered first.
    if (kind == Finish::Multiply) {
      factor = times(graph, factor, term);
      sum.factors.push_back(term);
    } else if (kind == Finish::Divide) {
      Term &dividend = factor ? factor : value;
      dividend = graph.apply<arith::DivFOp>({dividend, term});
      sum.factors.push_back(term);
    } else {
      Term kept =
          kind == Finish::KeepIf ? term : reduce(Combiner::Or, term, over);
      value = graph.select(kept, applyFactor(), graph.constant(0, value->type));
    }
  }
  value = applyFactor();
}

Accumulators::Sum Accumulators::sum(const Monomial &monomial, AxisSet over,
                                    Type type, Term partner, bool left) {
  Slot slot{.over = over,
            .type = type,
            .factor = monomial.factor,
            .partner = partner,
            .left = left,
            .gate = monomial.gate};
  if (monomial.exponent)
    slot.weight = getWeight(monomial, over);
  else if (partner)
    slot.weight = getLinearWeight(std::exchange(slot.factor, nullptr), over);
  auto shifts = monomial.shifts;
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
    distances.push_back(each.at(getReference(slot.centred.back(), results)));
  }
  getSlot(slot);
  Sum finished{.parts = shift(slot, results, distances)};
  finished.value = finished.unscaled = addUp(graph, finished.parts);
  // A narrow cast has already rounded the greatest weight to 1.
  if (slot.weight.quick && (!partner || getElementBytes(partner->type) > 2))
    finished.value =
        graph.apply<arith::DivFOp>({finished.value, getRounding(slot.weight)});
  Term factor = nullptr;
  if (slot.weight.base)
    factor = finished.factors.emplace_back(
        monomial.exponent ? getLastRepair(slot.weight, *monomial.exponent)
                          : getReference(slot.weight, results));
  bool lowered = crowded && factor && (!partner || isRoomy(partner->type));
  finish(finished, factor, lowered ? getHeadroomFactor(slot.weight) : nullptr,
         monomial.finishes, over);
  return finished;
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
    for (auto [term, name] :
         {std::pair(slot.weight.base, "s"), std::pair(slot.gate, "kept")})
      if (term && !formulas.hasName(term)) {
        std::string formula = formulas.print(term);
        notes.push_back("  " + formulas.addName(term, name) + " = " + formula);
      }
  for (auto [slot, name] : llvm::zip(slots, names)) {
    SmallVector<std::string> factors;
    std::string kept = name;
    for (Term factor : {slot.gate, slot.factor})
      if (factor)
        factors.push_back(formulas.printFactor(factor));
    if (const Weight &weight = slot.weight; weight.base) {
      auto printWeight = [&](const std::string &base) -> std::string {
        if (weight.linear)
          return llvm::formatv("{0}/{1}'", base, names[weight.top]);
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
