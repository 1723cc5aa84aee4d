//===- TermReader.cpp - From ops to terms ---------------------------------===//

#include "TermReader.h"
#include "AxisSplits.h"
#include "Predicates.h"
#include "Products.h"
#include "Queries.h"

#include "ncd/Dialect/Diagram/Analysis/Sensitivity.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"
#include "ncd/Dialect/Diagram/Transforms/Repairs.h"
#include "ncd/Support/Marks.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace ncd::diagram {

namespace {

class Reader {
public:
  Reader(Graph &graph, function_ref<bool(Value)> isInside,
         const AxisClasses *classes, size_t maxTerms)
      : graph(graph), isInside(isInside), classes(classes), maxTerms(maxTerms) {
  }

  Term read(Value value, const Place &place);
  /// Gives the axis at `position` of `value` an axis of the graph that is not
  /// in `taken`, and adds that to `taken` and to `place`.
  void bind(Value value, unsigned position, Place &place, AxisSet &taken);
  /// Binds all the axes of a result, so that it shares the most work with the
  /// graph's outputs.
  Place bindResult(Value value, AxisSet &taken);
  unsigned getNamedAxis(Axis axis);
  SmallVector<AffineExpr> getIndices(IndexedOp op, const Place &place);

  /// Whether one of these sums could have other bits in one place than another.
  bool repeatsAny(const DenseSet<Value> &sums) const;

  size_t countKnown() const { return known.size(); }
  /// Goes back to when that many values had been read.
  void forgetSince(size_t mark);

  bool tooLarge = false;
  /// A scan can only be read along the whole of its axis. This is the axis of
  /// one that was asked for elsewhere, and the index.
  std::optional<std::pair<Axis, AffineExpr>> misread;
  /// The same for a product that a rewrite has cut into chunks. It can be read
  /// anywhere, but is a matrix product only along its own axes.
  std::optional<std::pair<Axis, AffineExpr>> divided;

private:
  bool repeatsProduct() const;
  Term readMap(MapOp op, const Place &place);
  Term readView(IndexedOp op, const Place &place);
  Term readReduction(Operation *op, const Place &outer);
  Term readContraction(ContractOp op, Place place, AxisSet over, Type type);
  Term readScan(ScanOp op, const Place &place);

  Graph &graph;
  function_ref<bool(Value)> isInside;
  /// Null within a kernel, where a name is an axis.
  const AxisClasses *classes;
  size_t maxTerms;
  llvm::MapVector<std::pair<Value, SmallVector<AffineExpr>>, Term> known;
  DenseMap<unsigned, SmallVector<unsigned>> axesOfClass;
};

} // namespace

unsigned Reader::getNamedAxis(Axis axis) {
  for (auto [number, other] : llvm::enumerate(graph.axes))
    if (other.axis.name == axis.name)
      return number;
  return graph.addAxis(axis);
}

void Reader::bind(Value value, unsigned position, Place &place,
                  AxisSet &taken) {
  Axis axis = arrayTypeOf(value).getAxes()[position];
  if (axis.size == 1) {
    place[axis.name] = getAffineConstantExpr(0, graph.getContext());
    return;
  }
  auto findFree = [&] {
    auto &copies = axesOfClass[classes->getClass(value, position)];
    auto *free =
        llvm::find_if(copies, [&](unsigned copy) { return !has(taken, copy); });
    return free != copies.end() ? *free
                                : copies.emplace_back(graph.addAxis(axis));
  };
  unsigned chosen = classes ? findFree() : getNamedAxis(axis);
  taken |= only(chosen);
  place[axis.name] = graph.getPosition(chosen);
}

void Reader::forgetSince(size_t mark) {
  while (known.size() > mark)
    known.pop_back();
  misread.reset();
  divided.reset();
  tooLarge = false;
}

bool Reader::repeatsProduct() const {
  DenseMap<Value, Term> first;
  return llvm::any_of(known, [&](const auto &entry) {
    Value value = entry.first.first;
    return value.getDefiningOp<ContractOp>() && isInside(value) &&
           first.try_emplace(value, entry.second).first->second != entry.second;
  });
}

// Where one axis plays two roles, as tokens do that are both queries and keys,
// a result may belong to either.
Place Reader::bindResult(Value value, AxisSet &taken) {
  ArrayRef<Axis> axes = arrayTypeOf(value).getAxes();
  Place best;
  for (unsigned position : llvm::seq(axes.size()))
    bind(value, position, best, taken);
  size_t mark = known.size();
  Term term = read(value, best);
  if (graph.outputs.empty() || misread || tooLarge || !repeatsProduct())
    return best;
  DenseSet<Term> earlier(llvm::from_range, graph.collect());
  auto countWork = [&](Term root) {
    double work = 0;
    for (Term part : graph.collect(root))
      if (part->isReduction() && !earlier.contains(part))
        work += countElements(graph, part->axes | part->over);
    return work;
  };
  double least = countWork(term);
  size_t size = graph.size();
  {
    llvm::SaveAndRestore unlimited(maxTerms,
                                   4 * std::min(maxTerms, SIZE_MAX / 4));
    for (auto [position, axis] : llvm::enumerate(axes))
      for (unsigned copy :
           axesOfClass.lookup(classes->getClass(value, position))) {
        if (has(taken, copy) || axis.size == 1)
          continue;
        Place place = best;
        place[axis.name] = graph.getPosition(copy);
        forgetSince(mark);
        if (double work = countWork(read(value, place));
            work < least && !misread && !tooLarge) {
          taken = (taken & ~graph.getAxesOf(best[axis.name])) | only(copy);
          best = place;
          least = work;
        }
      }
  }
  maxTerms += std::min(graph.size() - size, SIZE_MAX - maxTerms);
  forgetSince(mark);
  read(value, best);
  return best;
}

Term Reader::read(Value value, const Place &place) {
  ArrayType type = arrayTypeOf(value);
  Type element = type.getElementType();
  SmallVector<AffineExpr> indices;
  for (Axis axis : type.getAxes())
    indices.push_back(place.at(axis.name));
  if (Term term = known.lookup({value, indices}))
    return term;
  // Each view may double the indices that it passes on to the next.
  constexpr size_t maxIndexNodes = 256;
  if (classes && isInside(value))
    tooLarge |= llvm::any_of(indices, [](AffineExpr index) {
      return hasMoreNodes(index, maxIndexNodes);
    });
  if ((tooLarge |= graph.size() > maxTerms) || misread)
    return graph.constant(0, element);

  llvm::SaveAndRestore located(graph.loc, value.getLoc());
  Operation *definition = value.getDefiningOp();
  auto convertIndex = [&](AffineExpr expr) {
    auto dim = dyn_cast<AffineDimExpr>(expr);
    return dim ? graph.index(dim.getPosition(), element)
               : graph.convert(graph.evaluate(expr), element);
  };
  auto readConstant = [&](ConstantOp op) {
    if (auto splat = dyn_cast<SplatElementsAttr>(op.getValue()))
      return graph.constant(splat.getSplatValue<TypedAttr>());
    return isa<ElementsAttr>(op.getValue()) ? graph.load(value, indices)
                                            : graph.constant(op.getValue());
  };
  Term term = !definition || !isInside(value)
                  ? graph.load(value, indices)
                  : TypeSwitch<Operation *, Term>(definition)
                        .Case([&](MapOp op) { return readMap(op, place); })
                        .Case<ViewOp, GatherOp, TransferOp>(
                            [&](auto op) { return readView(op, place); })
                        .Case<ReduceOp, ContractOp>(
                            [&](auto op) { return readReduction(op, place); })
                        .Case([&](ScanOp op) { return readScan(op, place); })
                        .Case([&](IndexOp) { return convertIndex(indices[0]); })
                        .Case([&](ExtentOp op) {
                          return convertIndex(graph.getExtent(
                              {op.getAxisAttr(), ShapedType::kDynamic}));
                        })
                        .Case(readConstant)
                        .Default([&](Operation *) {
                          return graph.load(value, indices);
                        });
  if (!misread)
    known[{value, indices}] = term;
  return term;
}

bool Reader::repeatsAny(const DenseSet<Value> &sums) const {
  DenseMap<Value, Term> first;
  for (const auto &[place, term] : known) {
    Value sum = place.first;
    if (!sums.contains(sum) || !isInside(sum))
      continue;
    if (first.try_emplace(sum, term).first->second != term)
      return true;
    // An extremum along one of its axes may bring a second pass. That repeats a
    // matrix product exactly, but may share another sum among threads anew.
    bool reshared = containsTerm(
        term, [](Term part) { return part->kind == TermNode::Reduce; },
        [](Term part) { return !part->isReduction(); });
    if (reshared && llvm::any_of(graph.collect(), [&](Term other) {
          return other->combiner != Combiner::Add && (other->over & term->axes);
        }))
      return true;
  }
  return false;
}

/// An op's attributes, less those that promise something or say nothing.
static DictionaryAttr getMeaningfulAttributes(Operation *op) {
  NamedAttrList attributes;
  for (StringRef name :
       {asWrittenAttrName, totalAttrName, rareAttrName, unitAttrName})
    if (Attribute mark = op->getAttr(name))
      attributes.set(name, mark);
  for (NamedAttribute attribute : op->getAttrs()) {
    if (op->getDiscardableAttr(attribute.getName()) ||
        isa<arith::IntegerOverflowFlagsAttr, UnitAttr>(attribute.getValue()))
      continue;
    if (auto flags = dyn_cast<arith::FastMathFlagsAttr>(attribute.getValue())) {
      if (!arith::bitEnumContainsAll(flags.getValue(),
                                     arith::FastMathFlags::afn))
        continue;
      attribute.setValue(arith::FastMathFlagsAttr::get(
          op->getContext(), arith::FastMathFlags::afn));
    }
    attributes.push_back(attribute);
  }
  return attributes.getDictionary(op->getContext());
}

Term Reader::readMap(MapOp map, const Place &place) {
  DenseMap<Value, Term> terms;
  for (auto [argument, input] :
       llvm::zip(map.getBody()->getArguments(), map.getInputs()))
    if (!argument.use_empty())
      terms[argument] = read(input, place);
  for (Operation &op : map.getBody()->without_terminator()) {
    auto operands = llvm::map_to_vector(
        op.getOperands(), [&](Value operand) { return terms.at(operand); });
    auto constant = dyn_cast<arith::ConstantOp>(op);
    terms[op.getResult(0)] =
        constant ? graph.constant(constant.getValue())
                 : graph.scalar(op.getName(), op.getResult(0).getType(),
                                operands, getMeaningfulAttributes(&op));
    if (isa<arith::CmpIOp>(op))
      terms[op.getResult(0)] = decide(graph, terms[op.getResult(0)]);
  }
  return terms.at(map.getBody()->back().getOperand(0));
}

SmallVector<AffineExpr> Reader::getIndices(IndexedOp op, const Place &place) {
  SmallVector<AffineExpr> dims, symbols;
  for (Axis axis : op.getPartType().getAxes())
    dims.push_back(place.at(axis.name));
  for (Value index : op.getIndices())
    symbols.push_back(graph.getSymbol(read(index, place)));
  for (StringAttr axis : op.getExtents().getAsRange<StringAttr>())
    symbols.push_back(graph.getExtent({axis, ShapedType::kDynamic}));
  return llvm::map_to_vector(op.getMap().getResults(), [&](AffineExpr index) {
    return graph.algebra.normalize(index.replaceDimsAndSymbols(dims, symbols));
  });
}

static bool isPositiveZero(Term term) {
  return term->getNumber() == 0 && !std::signbit(*term->getNumber());
}

/// Whether a term is zero wherever `index` is outside `[0, extent)`, because it
/// comes from a load that is then outside its source.
static bool isZeroOutside(Graph &graph, Term term, AffineExpr index,
                          AffineExpr extent) {
  if (term->is<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp>())
    return isZeroOutside(graph, (*term)[0], index, extent);
  if (term->kind != TermNode::Load)
    return isPositiveZero(term);
  auto size = dyn_cast<AffineConstantExpr>(extent);
  for (auto [axis, other] :
       llvm::zip(arrayTypeOf(term->source).getAxes(), term->indices)) {
    // The source's axis may be the outer part of a split.
    int64_t step = size && axis.size > 0
                       ? std::max<int64_t>(size.getValue() / axis.size, 1)
                       : 1;
    if (graph.getExtent(axis) * step == extent &&
        graph.algebra.normalize(index.floorDiv(step)) == other)
      return true;
  }
  return false;
}

Term Reader::readView(IndexedOp op, const Place &place) {
  SmallVector<AffineExpr> indices = getIndices(op, place);
  ArrayRef<Axis> axes = op.getWholeType().getAxes();
  if (isa<TransferOp>(op))
    return graph.load(op->getOperand(0), indices);
  Place inner;
  for (auto [axis, index] : llvm::zip(axes, indices))
    inner[axis.name] = index;
  Term term = read(op->getOperand(0), inner);

  auto given = op->getAttrOfType<TypedAttr>("fill");
  Term fill = given ? graph.constant(given) : graph.constant(0, term->type);
  Term inside = graph.constant(1, IntegerType::get(graph.getContext(), 1));
  for (auto [axis, index, written] :
       llvm::zip(axes, indices, op.getMap().getResults())) {
    AffineExpr extent = graph.getExtent(axis);
    // An axis that passes through is the business of whoever indexes it.
    auto dim = dyn_cast<AffineDimExpr>(written);
    if ((dim && extent == graph.getExtent(
                              op.getPartType().getAxes()[dim.getPosition()])) ||
        (isPositiveZero(fill) && isZeroOutside(graph, term, index, extent)))
      continue;
    auto require = [&](arith::CmpIPredicate predicate, AffineExpr bound) {
      inside = graph.combine(Combiner::And, inside,
                             graph.compare(predicate, graph.evaluate(index),
                                           graph.evaluate(bound)));
    };
    if (graph.algebra.getRange(index).low < 0)
      require(arith::CmpIPredicate::sge,
              getAffineConstantExpr(0, graph.getContext()));
    if (!graph.algebra.isBelow(index, extent))
      require(arith::CmpIPredicate::slt, extent);
  }
  return graph.select(inside, term, fill);
}

/// A product with a concatenation is the sum of the products with its parts,
/// which tensor cores can read as they lie.
Term Reader::readContraction(ContractOp op, Place place, AxisSet over,
                             Type type) {
  Term lhs = read(op.getLhs(), place), rhs = read(op.getRhs(), place);
  auto seam = findSeam(graph, lhs, over);
  if (!seam)
    seam = findSeam(graph, rhs, over);
  if (!seam || !classes || graph.hasTooManyAxes())
    return sumProducts(graph, lhs, rhs, over, type);
  auto [joined, start] = *seam;
  Axis axis = graph.axes[joined].axis;
  unsigned first = graph.addAxis({axis.name, start});
  unsigned second = 2 * start == axis.size
                        ? first
                        : graph.addAxis({axis.name, axis.size - start});
  auto readPart = [&](unsigned part, int64_t offset) {
    Place moved =
        replaceAxis(graph, place, joined, graph.getPosition(part) + offset);
    return readContraction(op, moved, (over & ~only(joined)) | only(part),
                           type);
  };
  Term head = readPart(first, 0);
  return graph.combine(Combiner::Add, head, readPart(second, start));
}

Term Reader::readReduction(Operation *op, const Place &outer) {
  ArrayType result = arrayTypeOf(op->getResult(0));
  Place place;
  AxisSet free = 0;
  for (Axis axis : result.getAxes())
    free |= graph.getAxesOf(place[axis.name] = outer.at(axis.name));
  for (Axis axis : result.getAxes())
    if (AffineExpr index = place[axis.name];
        isa<ContractOp>(op) && op->hasAttr(recomputedAttrName) &&
        index.getKind() == AffineExprKind::FloorDiv)
      divided = {axis, index};
  AxisSet taken = free;
  for (Value operand : op->getOperands())
    for (auto [position, axis] :
         llvm::enumerate(arrayTypeOf(operand).getAxes()))
      if (!place.contains(axis.name))
        bind(operand, position, place, taken);
  AxisSet over = taken & ~free;

  // Narrow floats are summed in f32, and rounded once.
  Type element = result.getElementType(), wide = element;
  if (isa<FloatType>(element) && element.getIntOrFloatBitWidth() < 32)
    wide = Float32Type::get(graph.getContext());
  if (auto contract = dyn_cast<ContractOp>(op))
    return graph.convert(readContraction(contract, place, over, wide), element);
  auto reduce = cast<ReduceOp>(op);
  Term term = read(reduce.getInput(), place);
  if (reduce.getCombiner() == Combiner::Add &&
      term->is<arith::MulFOp, arith::MulIOp>())
    term = sumProducts(graph, (*term)[0], (*term)[1], over, wide);
  else
    term = graph.reduce(reduce.getCombiner(), graph.convert(term, wide), over);
  return graph.convert(term, element);
}

Term Reader::readScan(ScanOp op, const Place &place) {
  Axis axis = op.getScannedAxis();
  Type element = op.getType().getElementType(), wide = element;
  Builder builder(op);
  if (element.isIndex())
    wide = builder.getI64Type();
  else if (getElementBytes(element) < 4)
    wide = isa<FloatType>(element) ? Type(builder.getF32Type())
                                   : builder.getI32Type();
  AffineExpr index = place.at(axis.name);
  AxisSet along = graph.getAxesOf(index);
  auto dim = dyn_cast<AffineDimExpr>(index);
  if (axis.size != 1 &&
      (!dim || graph.axes[dim.getPosition()].extent != graph.getExtent(axis) ||
       llvm::any_of(op.getType().getAxes(), [&](Axis other) {
         return other != axis &&
                (graph.getAxesOf(place.at(other.name)) & along);
       }))) {
    misread = {axis, index};
    return graph.constant(0, element);
  }
  auto readWide = [&](Value array) {
    return array ? graph.convert(read(array, place), wide) : nullptr;
  };
  Combiner combiner = op.getPlainCombiner();
  Term input = readWide(op.getInput()), decay = readWide(op.getDecay());
  Term start = readWide(op.getStart());
  // The identity of a wider integer is not that of this one.
  if (!start && op.getExclusive() && (axis.size == 1 || wide != element))
    start = graph.convert(graph.constant(getIdentity(combiner, element)), wide);
  Term term =
      axis.size != 1
          ? graph.scan(combiner, {along, op.getBackward(), op.getExclusive()},
                       input, decay, start)
      : op.getExclusive() ? start
      : start ? graph.combine(combiner, times(graph, start, decay), input)
              : input;
  return graph.convert(term, element);
}

LogicalResult readMath(Graph &graph, ArrayRef<Value> results,
                       function_ref<bool(Value)> isInside,
                       const AxisClasses &classes, size_t maxTerms,
                       const DenseSet<Value> &once) {
  Reader reader(graph, isInside, &classes, maxTerms);
  ChunkedAxes chunked(graph);
  for (auto [number, result] : llvm::enumerate(results)) {
    Output output{.result = unsigned(number), .type = arrayTypeOf(result)};
    auto scatter = result.getDefiningOp<ScatterOp>();
    Value written = scatter ? scatter.getUpdates() : result;
    size_t mark = reader.countKnown();
    Place place = reader.bindResult(written, output.axes);
    if (auto wanted = reader.misread ? reader.misread : reader.divided;
        !scatter && wanted &&
        chunked.add(output, wanted->first, wanted->second))
      reader.forgetSince(mark);
    if (!scatter)
      chunked.apply(output, place);

    // The two halves of a concatenation are written side by side, so that
    // neither is computed where the other belongs. A repair works in place,
    // with one store.
    SmallVector<Place, 2> parts{place};
    if (std::optional<unsigned> halved =
            findHalvedAxis(graph, reader.read(written, place), output.axes);
        halved && !isRepair(result)) {
      unsigned joined = *halved;
      int64_t size = graph.axes[joined].axis.size / 2;
      unsigned half = graph.addAxis({graph.axes[joined].axis.name, size});
      output.axes = (output.axes & ~only(joined)) | only(half);
      parts = {
          replaceAxis(graph, place, joined, graph.getPosition(half)),
          replaceAxis(graph, place, joined, graph.getPosition(half) + size)};
    }
    for (const Place &part : parts) {
      output.indices =
          scatter ? reader.getIndices(scatter, part)
                  : llvm::map_to_vector(output.type.getAxes(), [&](Axis axis) {
                      return part.at(axis.name);
                    });
      output.value = reader.read(written, part);
      graph.outputs.push_back(output);
    }
    if (reader.misread)
      return failure();
  }
  if (reader.tooLarge || graph.hasTooManyAxes() || reader.repeatsAny(once))
    return failure();
  splitDividedAxes(graph);
  return failure(graph.hasTooManyAxes());
}

LogicalResult checkOpCount(Operation *op, size_t limit) {
  size_t count = 0;
  op->walk(
      [&](Operation *inner) { count += inner != op && !isa<YieldOp>(inner); });
  if (count > limit)
    return emitError(op->getLoc(), "'") << op->getName() << "' holds " << count
                                        << " ops; the limit is " << limit;
  return success();
}

LogicalResult readKernel(Graph &graph, KernelOp kernel) {
  if (failed(checkOpCount(kernel, 4 * maxMapOps)))
    return failure();
  markAsWritten(kernel.getGroup() ? *kernel.getGroup().getBody()
                                  : *kernel.getBody());
  auto everything = [](Value) { return true; };
  Reader reader(graph, everything, nullptr, SIZE_MAX);
  if (GroupOp group = kernel.getGroup())
    for (RelabelAttr relabel : getRelabels(group)) {
      GraphAxis &axis = graph.axes[reader.getNamedAxis(relabel.getAxis())];
      axis.role = GraphAxis::Grouped;
      axis.pieceSize = relabel.getSize();
      auto size = dyn_cast<IntegerAttr>(axis.pieceSize);
      axis.tiled = !size || size.getInt() != 1;
    }
  kernel.walk([&](TransferBackOp op) {
    Output output{.result =
                      cast<BlockArgument>(op.getDestination()).getArgNumber(),
                  .type = op.getWholeType(),
                  .adds = op.adds()};
    Place place;
    for (unsigned position : llvm::seq(op.getPartType().getRank()))
      reader.bind(op.getValue(), position, place, output.axes);
    output.indices = reader.getIndices(op, place);
    output.value = reader.read(op.getValue(), place);
    graph.outputs.push_back(output);
  });
  if (graph.hasTooManyAxes())
    return kernel.emitOpError("has more than 64 axes");
  if (reader.misread)
    return kernel.emitOpError("scans along [")
           << reader.misread->first << "], which has another size elsewhere";
  return success();
}

} // namespace ncd::diagram
