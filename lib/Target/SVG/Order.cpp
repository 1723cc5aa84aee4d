//===- Order.cpp - The order of the items in each column ------------------===//

#include "Layout.h"

#include <random>
#include <set>

using namespace mlir;

namespace ncd::svg {
namespace {

/// Makes one number of a place in a column and a height within an item.
constexpr double apart = 1e6;

class Orderer {
public:
  explicit Orderer(Layout &layout) : layout(layout) {}
  void run();

private:
  void renumber(unsigned column);
  void sortByNeighbours(unsigned column, bool byInputs);
  void swapNeighbours(unsigned column);
  int64_t countCrossings(unsigned upper, unsigned lower, bool byInputs) const;
  SmallVector<Ports> getDepartures(const Item &item, bool byWire) const;
  void shapeItems();
  int64_t countCrossingWires() const;
  int64_t getWeight(const Link &link) const {
    return int64_t(layout.circuit.arrays[link.array].wires.size());
  }

  Layout &layout;
};

} // namespace

void Orderer::renumber(unsigned column) {
  for (auto [place, item] : llvm::enumerate(layout.columns[column]))
    layout.items[item].place = place;
}

/// An item without neighbours on that side keeps its place.
void Orderer::sortByNeighbours(unsigned column, bool byInputs) {
  std::vector<std::pair<double, unsigned>> keyed;
  std::vector<unsigned *> places;
  for (unsigned &index : layout.columns[column]) {
    const Item &item = layout.items[index];
    double sum = 0, weight = 0;
    for (unsigned each : byInputs ? item.in : item.out) {
      const Link &link = layout.links[each];
      const Item &other = layout.items[byInputs ? link.from : link.to];
      // A row statistic forks from the wires that pass above its glyph.
      double lean = byInputs && other.node && other.node->loops
                        ? 0.01 * double(getWeight(link))
                        : 0;
      sum += (other.place + lean) * double(getWeight(link));
      weight += double(getWeight(link));
    }
    if (weight > 0) {
      keyed.emplace_back(sum / weight, index);
      places.push_back(&index);
    }
  }
  llvm::stable_sort(keyed, llvm::less_first());
  for (auto [place, entry] : llvm::zip(places, keyed))
    *place = entry.second;
  renumber(column);
}

int64_t Orderer::countCrossings(unsigned upper, unsigned lower,
                                bool byInputs) const {
  int64_t count = 0;
  const Item &a = layout.items[upper], &b = layout.items[lower];
  for (unsigned first : byInputs ? a.in : a.out)
    for (unsigned second : byInputs ? b.in : b.out) {
      const Link &p = layout.links[first], &q = layout.links[second];
      if (layout.items[byInputs ? p.from : p.to].place >
          layout.items[byInputs ? q.from : q.to].place)
        count += getWeight(p) * getWeight(q);
    }
  return count;
}

/// Where each result is wanted: in which place of the next column and,
/// `byWire`, how the first glyph that takes it has its wires.
SmallVector<Ports> Orderer::getDepartures(const Item &item, bool byWire) const {
  SmallVector<Ports> departures;
  for (unsigned result : item.node->results)
    departures.emplace_back(layout.circuit.arrays[result].wires.size());
  for (unsigned each : llvm::reverse(item.out)) {
    const Link &link = layout.links[each], *last = &link;
    while (byWire && !layout.items[last->to].node)
      last = &layout.links[layout.items[last->to].out[0]];
    for (auto [wire, height] : llvm::enumerate(departures[link.result]))
      height = apart * layout.items[link.to].place +
               (byWire ? layout.getEnds(*last)[wire] : 0);
  }
  return departures;
}

/// Twice, since a shape depends on those before it and on those after it.
void Orderer::shapeItems() {
  for (bool byWire : {false, true})
    for (const std::vector<unsigned> &column : layout.columns)
      for (unsigned index : column) {
        Item &item = layout.items[index];
        SmallVector<Ports> arrivals;
        for (unsigned each : item.in) {
          const Link &link = layout.links[each];
          for (double &height : arrivals.emplace_back(layout.getStarts(link)))
            height += apart * layout.items[link.from].place;
        }
        item.shape = item.node ? shapeNode(layout.circuit, *item.node, arrivals,
                                           getDepartures(item, byWire))
                               : shapePassage(arrivals[0]);
      }
}

int64_t Orderer::countCrossingWires() const {
  int64_t count = 0;
  for (const std::vector<unsigned> &column : layout.columns) {
    SmallVector<std::pair<double, double>, 32> wires;
    for (unsigned item : column)
      for (unsigned each : layout.items[item].in) {
        const Link &link = layout.links[each];
        for (auto [start, end] :
             llvm::zip(layout.getStarts(link), layout.getEnds(link)))
          wires.emplace_back(start + apart * layout.items[link.from].place,
                             end + apart * layout.items[item].place);
      }
    for (auto [start, end] : wires)
      for (auto [otherStart, otherEnd] : wires)
        count += start < otherStart && end > otherEnd;
  }
  return count;
}

void Orderer::swapNeighbours(unsigned column) {
  std::vector<unsigned> &items = layout.columns[column];
  auto count = [&](unsigned upper, unsigned lower) {
    return countCrossings(upper, lower, true) +
           countCrossings(upper, lower, false);
  };
  for (size_t place = 1; place < items.size(); ++place)
    if (count(items[place], items[place - 1]) <
        count(items[place - 1], items[place]))
      std::swap(items[place - 1], items[place]);
  renumber(column);
}

/// Sweeps by arrays, from the program's order and then from shuffled ones, and
/// judges each sweep by wires.
void Orderer::run() {
  constexpr size_t sweepsPerStart = 4;
  // A crossing is as bad as wires that rise or fall this far in all.
  constexpr double perCrossing = 250;
  // A large picture gets fewer sweeps, so that its time stays in proportion.
  const size_t sweeps = std::clamp<size_t>(4000 / layout.items.size(),
                                           sweepsPerStart, 16 * sweepsPerStart);
  auto all = llvm::seq<unsigned>(layout.columns.size());
  std::minstd_rand random;
  auto best = layout.columns;
  double least = INFINITY;
  std::set<decltype(best)> judged;
  for (size_t sweep = 0; sweep < sweeps; ++sweep) {
    for (unsigned column : all) {
      std::vector<unsigned> &items = layout.columns[column];
      if (sweep > 0 && sweep % sweepsPerStart == 0)
        llvm::shuffle(items.begin(), items.end(), random);
      renumber(column);
    }
    bool forward = sweep % 2 == 0;
    for (unsigned step : all)
      sortByNeighbours(forward ? step : all.size() - 1 - step, forward);
    for (unsigned column : all)
      swapNeighbours(column);
    if (!judged.insert(layout.columns).second)
      continue;
    shapeItems();
    double cost = perCrossing * double(countCrossingWires());
    if (cost < least)
      for (const Ports &slopes : estimateSlopes(layout))
        cost += llvm::sum_of(slopes);
    // The program's own order is the easiest to follow.
    if (cost + (sweep < sweepsPerStart ? 0 : perCrossing / 2) < least) {
      least = cost;
      best = layout.columns;
    }
  }
  layout.columns = best;
  for (unsigned column : all)
    renumber(column);
  shapeItems();
}

void orderColumns(Layout &layout) { Orderer(layout).run(); }

} // namespace ncd::svg
