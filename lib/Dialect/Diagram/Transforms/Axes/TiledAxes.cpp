//===- TiledAxes.cpp - The axes that tiles extend along -------------------===//

#include "AxisRoles.h"
#include "Narrow/Narrow.h"
#include "Taps.h"
#include "Terms/Bounds.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"

using namespace mlir;

namespace ncd::diagram {

namespace {

/// A load or a store.
struct Access {
  ArrayType array;
  ArrayRef<AffineExpr> indices;
  AxisSet axes;
};

class Tiler {
public:
  explicit Tiler(Graph &graph) : graph(graph), terms(graph.collect()) {}
  void run();

private:
  SmallVector<Access> getAccesses() const;
  /// The axes by their stride in the largest access that has them.
  SmallVector<unsigned> sortByStride(AxisSet axes);
  bool isContiguous(unsigned axis);
  bool fits(AxisSet tiled) const;
  bool tryTile(AxisSet axes);
  bool areTwins(unsigned a, unsigned b) const;
  AxisSet prepare(AxisSet candidates, int64_t unit);
  unsigned merge(ArrayRef<unsigned> innermostFirst, StringRef given = {});
  void mergeDigits(ArrayRef<unsigned> innermostFirst);
  void mergeQuantizedAxes();
  void tileProduct(size_t rank);
  SmallVector<Term> getProducts() const;
  void orientProducts();

  Graph &graph;
  SmallVector<Term> terms;
};

} // namespace

SmallVector<Access> Tiler::getAccesses() const {
  SmallVector<Access> accesses;
  for (Term term : terms)
    if (term->kind == TermNode::Load)
      accesses.push_back(
          {arrayTypeOf(term->source), term->indices, term->axes});
  for (const Output &output : graph.outputs)
    accesses.push_back({output.type, output.indices, output.axes});
  llvm::stable_sort(accesses, [&](const Access &a, const Access &b) {
    return countElements(graph, a.axes) > countElements(graph, b.axes);
  });
  return accesses;
}

SmallVector<unsigned> Tiler::sortByStride(AxisSet axes) {
  SmallVector<Access> accesses = getAccesses();
  llvm::SmallDenseMap<unsigned, double> strides;
  for (const Access &access : accesses)
    for (unsigned axis : members(axes & access.axes))
      strides.try_emplace(axis,
                          getStride(graph, access.array, access.indices, axis));
  SmallVector<unsigned> order = members(axes);
  std::ranges::reverse(order);
  llvm::stable_sort(
      order, [&](unsigned a, unsigned b) { return strides[a] < strides[b]; });
  return order;
}

bool Tiler::isContiguous(unsigned axis) {
  return llvm::any_of(getAccesses(), [&](const Access &access) {
    return getStride(graph, access.array, access.indices, axis) == 1;
  });
}

bool Tiler::fits(AxisSet tiled) const {
  auto isTile = [&](AxisSet axes) { return llvm::popcount(axes & tiled) <= 2; };
  return llvm::all_of(terms,
                      [&](Term term) {
                        return isTile(term->axes | term->over) ||
                               isMatrixProduct(term, tiled);
                      }) &&
         llvm::all_of(graph.outputs,
                      [&](const Output &out) { return isTile(out.axes); });
}

bool Tiler::tryTile(AxisSet axes) {
  axes &= ~graph.getTiledAxes();
  if ((axes & graph.getAxesWith(GraphAxis::Grouped)) ||
      !fits(graph.getTiledAxes() | axes))
    return false;
  for (unsigned axis : members(axes))
    graph.axes[axis].tiled = true;
  return true;
}

/// Whether two axes play one role in every reduction and output.
bool Tiler::areTwins(unsigned a, unsigned b) const {
  for (const GraphAxis *axis : {&graph.axes[a], &graph.axes[b]})
    if (axis->tiled || axis->role == GraphAxis::Grouped || axis->axis.size <= 0)
      return false;
  auto alike = [&](AxisSet set) { return has(set, a) == has(set, b); };
  for (Term term : terms) {
    if (term->scan.along &&
        (!alike(term->axes) || (term->scan.along & (only(a) | only(b)))))
      return false;
    if (term->isReduction() && !(alike(term->over) && alike(term->axes)))
      return false;
    if (term->kind == TermNode::Contract &&
        !(alike((*term)[0]->axes) && alike((*term)[1]->axes)))
      return false;
  }
  return llvm::all_of(graph.outputs,
                      [&](const Output &out) { return alike(out.axes); });
}

unsigned Tiler::merge(ArrayRef<unsigned> innermostFirst, StringRef given) {
  std::string name;
  int64_t size = 1;
  for (unsigned axis : llvm::reverse(innermostFirst)) {
    name += graph.axes[axis].axis.name.getValue();
    size *= graph.axes[axis].axis.size;
  }
  unsigned merged = graph.addAxis(
      {StringAttr::get(graph.getContext(), given.empty() ? name : given),
       size});
  if (graph.hasTooManyAxes())
    return innermostFirst.front();
  Graph::Positions positions;
  int64_t step = 1;
  for (unsigned axis : innermostFirst) {
    int64_t extent = graph.axes[axis].axis.size;
    positions[axis] = graph.algebra.normalize(
        graph.getPosition(merged).floorDiv(step) % extent);
    step *= extent;
  }
  graph.rewriteOutputs({}, positions);
  terms = graph.collect();
  return merged;
}

/// Picks one of the candidates to tile, merged with its twins for as long as
/// pieces of `unit` would be padded too much. The places of a window take in
/// all of them, so that no image ends in a ragged tile.
AxisSet Tiler::prepare(AxisSet candidates, int64_t unit) {
  if (AxisSet tiled = candidates & graph.getTiledAxes())
    return only(members(tiled).front());
  candidates &= ~graph.getAxesWith(GraphAxis::Grouped);
  if (!candidates)
    return 0;
  auto isWasteful = [&](int64_t size) {
    return double(llvm::alignTo(size, unit)) > 1.12 * double(size);
  };
  SmallVector<unsigned> order = sortByStride(candidates);
  bool slides = slidesAcrossRows(graph, order.front()) &&
                !graph.axes[order.front()].axis.isDynamic();
  if (!isContiguous(order.front()))
    for (unsigned axis : ArrayRef(order).take_front(slides ? 1 : order.size()))
      if (!isWasteful(getTypicalSize(graph.axes[axis].axis)))
        return only(axis);

  SmallVector<unsigned> twins{order.front()};
  int64_t size = getTypicalSize(graph.axes[order.front()].axis);
  for (unsigned axis : llvm::drop_begin(order))
    if ((isWasteful(size) || (slides && twins.size() > 1)) &&
        areTwins(order.front(), axis) &&
        graph.axes[axis].axis.size <= INT32_MAX / size) {
      twins.push_back(axis);
      size *= graph.axes[axis].axis.size;
    }
  return only(twins.size() == 1 ? twins.front() : merge(twins));
}

void Tiler::mergeDigits(ArrayRef<unsigned> innermostFirst) {
  double size = 1;
  SmallVector<StringRef> stems;
  for (unsigned axis : innermostFirst) {
    if (!areTwins(innermostFirst.front(), axis))
      return;
    size *= double(graph.axes[axis].axis.size);
    // The digits of an axis that was split have its name and a number.
    stems.push_back(graph.axes[axis].axis.name.getValue().rtrim("0123456789"));
  }
  if (!stems.empty() && size <= INT32_MAX)
    merge(innermostFirst, llvm::all_equal(stems) ? stems.front() : StringRef());
}

/// A tile along all the digits of a position holds whole words and several
/// groups' scales, which then arrive ahead of their step like any other tile.
void Tiler::mergeQuantizedAxes() {
  for (size_t position = 0; position < terms.size(); ++position)
    mergeDigits(findPackedAxes(graph, terms[position]));
  for (size_t rank = 0; rank < getProducts().size(); ++rank)
    for (unsigned side : {0, 1})
      mergeDigits(findScaledAxes(graph, getProducts()[rank], side));
}

SmallVector<Term> Tiler::getProducts() const {
  auto products = llvm::filter_to_vector(llvm::reverse(terms), [](Term term) {
    return term->kind == TermNode::Contract;
  });
  llvm::stable_sort(products, [&](Term a, Term b) {
    return countElements(graph, a->axes | a->over) >
           countElements(graph, b->axes | b->over);
  });
  return products;
}

/// Makes a matrix product of the contraction with this rank in size. Merging
/// axes replaces the terms, so each side looks it up again.
void Tiler::tileProduct(size_t rank) {
  auto getSides = [&] {
    Term product = getProducts()[rank];
    AxisSet lhs = (*product)[0]->axes, rhs = (*product)[1]->axes;
    return std::array{product->axes & ~rhs, product->axes & ~lhs,
                      product->over & lhs & rhs};
  };
  if (llvm::is_contained(getSides(), 0))
    return;
  // Channels that are merged with their taps fit no tensor map, which costs
  // more than a shorter step does.
  SmallVector<unsigned> summed = sortByStride(getSides()[2]);
  auto slides = [&](unsigned axis) { return slidesAcrossRows(graph, axis); };
  bool channels = !slides(summed.front()) && llvm::any_of(summed, slides);
  AxisSet chosen = prepare(getSides()[2], channels ? 32 : 64);
  chosen |= prepare(getSides()[0], 128);
  chosen |= prepare(getSides()[1], 128);
  if (llvm::popcount(chosen) == 3)
    tryTile(chosen);
}

/// Puts each product's operands in the order that suits tensor cores: a result
/// feeds the next product, and a computed operand stays in registers, only on
/// the left.
void Tiler::orientProducts() {
  AxisSet tiled = graph.getTiledAxes(), reduced = 0;
  AxisSet states = 0;
  for (Term term : terms) {
    reduced |= term->over & ~graph.getAxesWith(GraphAxis::Grouped);
    states |=
        term->scan.along && (term->scan.along & tiled) == 0 ? term->axes : 0;
  }
  const Output first = graph.outputs.front();
  graph.rewriteOutputs([&](Term term) {
    if (!isMatrixProduct(term, tiled))
      return term;
    auto getRightness = [&](Term operand) {
      unsigned axis = members(operand->axes & term->axes & tiled).front();
      return std::tuple(has(reduced, axis), !has(states, axis),
                        operand->kind == TermNode::Load,
                        -getStride(graph, first.type, first.indices, axis));
    };
    return getRightness((*term)[0]) > getRightness((*term)[1])
               ? graph.withOperands(term, {(*term)[1], (*term)[0]})
               : term;
  });
}

/// Whether a reduction ends at a count from data that is typically far below
/// its axis's size. A tile along that axis would be mostly empty.
static bool isRagged(Term reduction) {
  return containsTerm(reduction, [&](Term term) {
    return term->is<arith::CmpIOp>() && ((*term)[0]->axes & reduction->over) &&
           isMarked((*term)[1], totalAttrName);
  });
}

void Tiler::run() {
  mergeQuantizedAxes();
  for (size_t rank = 0; rank < getProducts().size(); ++rank)
    tileProduct(rank);

  // A block can only sum a scan's state over axes that it holds whole.
  AxisSet states = 0, reduced = 0;
  for (Term term : terms) {
    states |= term->scan.along ? term->axes & ~term->scan.along : 0;
    reduced |= term->over & states;
  }
  for (unsigned axis : members(reduced))
    tryTile(only(axis));

  // Every access is coalesced if it can be, the largest first.
  for (size_t rank = 0; rank < getAccesses().size(); ++rank) {
    Access access = getAccesses()[rank];
    AxisSet innermost = 0;
    for (unsigned axis : members(access.axes))
      if (getStride(graph, access.array, access.indices, axis) == 1)
        innermost |= only(axis);
    if (!innermost || (innermost & graph.getTiledAxes()))
      continue;
    unsigned axis = sortByStride(innermost).front();
    AxisSet twins = only(axis);
    for (unsigned other : members(access.axes))
      twins |= areTwins(axis, other) ? only(other) : 0;
    // In a transposition, the axis that the other side runs along is left for
    // that, unless the runs inside it would fill no sector.
    AxisSet inside = 0;
    for (unsigned other : sortByStride(twins)) {
      auto runsAlong = [&](const Access &side) {
        return side.axes == access.axes &&
               getStride(graph, side.array, side.indices, other) == 1;
      };
      if (countElements(graph, inside) >= 16 &&
          llvm::any_of(getAccesses(), runsAlong))
        break;
      inside |= only(other);
    }
    if (fits(graph.getTiledAxes() | only(axis)))
      tryTile(prepare(inside, 32));
  }

  // A scan whose state leaves no room for its axis goes a position at a time.
  for (unsigned axis : members(getScannedAxes(graph)))
    tryTile(only(axis));

  // Then long reductions, the outputs, and short reductions get what is left.
  auto tileOneOf = [&](AxisSet axes) {
    axes &= ~graph.getTiledAxes();
    if (llvm::all_of(members(axes), [&](unsigned axis) {
          return fits(graph.getTiledAxes() | only(axis));
        }))
      return void(tryTile(prepare(axes, 16)));
    for (unsigned axis : sortByStride(axes))
      tryTile(only(axis));
  };
  auto tileReductions = [&](double least) {
    for (size_t position = terms.size(); position-- > 0;)
      if (position < terms.size() &&
          !(terms[position]->over & graph.getTiledAxes()) &&
          terms[position]->over &&
          countElements(graph, terms[position]->over) >= least &&
          !isRagged(terms[position]))
        tileOneOf(terms[position]->over);
  };
  tileReductions(16);
  for (size_t number = 0; number < graph.outputs.size() * 2; ++number)
    tileOneOf(graph.outputs[number / 2].axes);
  tileReductions(0);
  // Steps of one short row would each wait for memory.
  constexpr double longRow = 1024;
  AxisSet tiled = graph.getTiledAxes();
  if (llvm::has_single_bit(tiled) && countElements(graph, tiled) < longRow)
    for (Term term : llvm::reverse(terms))
      if (term->kind == TermNode::Reduce && (term->over & tiled) &&
          term->over != tiled && !isRagged(term)) {
        tileOneOf(term->over);
        break;
      }
  orientProducts();
}

/// Along a tile, a scan multiplies its factors before they meet the state. If
/// they can exceed 1, that product may leave f32's range where the state does
/// not; to leave that of f64, it must take the state out of f32's.
static void widenGrowingScans(Graph &graph) {
  if (!(getScannedAxes(graph) & graph.getTiledAxes()))
    return;
  Bounds bounds(graph);
  graph.rewriteOutputs([&](Term term) {
    if (!(term->scan.along & graph.getTiledAxes()) || !term->type.isF32())
      return term;
    Term factor =
        term->combiner == Combiner::Mul ? (*term)[0] : term->getDecay();
    if (!factor || bounds.get(factor).getMagnitude() <= 1)
      return term;
    auto widen = [&](Term operand) {
      return operand
                 ? graph.convert(operand, Float64Type::get(graph.getContext()))
                 : nullptr;
    };
    return graph.convert(graph.scan(term->combiner, term->scan,
                                    widen((*term)[0]), widen(term->getDecay()),
                                    widen(term->getStart())),
                         term->type);
  });
}

void chooseTiledAxes(Graph &graph) {
  if (graph.outputs.empty())
    return;
  splitPhases(graph);
  shareOperands(graph);
  Tiler(graph).run();
  widenGrowingScans(graph);
}

} // namespace ncd::diagram
