//===- TermWriter.cpp - From terms to ops ---------------------------------===//

#include "TermWriter.h"
#include "Queries.h"

#include "ncd/Dialect/Diagram/Analysis/Derivation.h"
#include "ncd/Dialect/Diagram/Analysis/Pieces.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace ncd::diagram {
namespace {

/// A region that is being filled. Ops go to its end, and a nested op is added
/// only when its regions are complete, so that what they hoist comes first.
struct Scope {
  Block *block;
  /// A term that varies along one of these belongs here or further in.
  AxisSet axes;
  DenseMap<Term, Value> values{0};
  DenseMap<Stream *, StreamOp> streams{0};
};

struct Indexing {
  SmallVector<Value> indices;
  AffineMap map;
  ArrayAttr extents;
};

class Writer {
public:
  Writer(Graph &graph, KernelOp kernel);
  void run(bool grouped, Term gate);

  /// The dynamic axes that the kernel names.
  AxisSet used = 0;

private:
  void countUses(Term term);
  Value write(Term term);
  Value create(Term term);
  Value createMap(Term root, AxisSet axes);
  Value createShortcut(Term term);
  Value createReduction(Term term);
  void writeProductsInRuns(const Stream &stream);
  StreamOp createStream(Stream &stream);
  StreamOp getStream(Stream &stream);
  void fillRegion(Region &region, AxisSet axes, ArrayRef<Term> arguments,
                  function_ref<SmallVector<Value>()> body);
  void writeOutput(const Output &output);
  void enterGate(Term gate);
  void writeOutputsOf(const Stream &stream) {
    for (const Output &output : graph.outputs)
      if (output.stream == &stream)
        writeOutput(output);
  }
  Value broadcast(Term term, AxisSet axes);
  Value writeInOrder(Term term, AxisSet axes);
  SmallVector<Value> writeAll(ArrayRef<Term> terms);

  SmallVector<unsigned> getOrder(AxisSet axes) const;
  ArrayType getType(ArrayRef<unsigned> order, Type element,
                    Level level = Level::Registers);
  ArrayType getType(Term term) {
    return getType(getOrder(term->axes), term->type);
  }
  ArrayAttr getNames(AxisSet axes);
  ArrayAttr getRelabels(AxisSet axes, StringRef prefix);
  Indexing getIndexing(ArrayRef<AffineExpr> indices, ArrayType part);
  OpBuilder atEnd() {
    // The block may not have a parent yet to take the context from.
    OpBuilder builder(graph.getContext());
    builder.setInsertionPointToEnd(scopes.back().block);
    return builder;
  }

  Graph &graph;
  KernelOp kernel;
  std::vector<Scope> scopes;
  DenseMap<Term, unsigned> uses;
  DenseSet<Stream *> counted;
  DenseSet<Term> matrixOperands;
  /// The axes that are rows of a matrix product's result.
  AxisSet rows = 0;
};

} // namespace

Writer::Writer(Graph &graph, KernelOp kernel) : graph(graph), kernel(kernel) {
  for (const Output &output : graph.outputs) {
    countUses(output.value);
    for (Term symbol : graph.getSymbols(output.indices))
      countUses(symbol);
  }
}

void Writer::countUses(Term term) {
  if (uses[term]++)
    return;
  for (auto [position, operand] : llvm::enumerate(term->operands))
    if (term->kind != TermNode::Scalar ||
        !llvm::is_contained(ArrayRef(term->operands).take_front(position),
                            operand))
      countUses(operand);
  if (isMatrixProduct(term, graph.getTiledAxes())) {
    matrixOperands.insert_range(term->operands);
    rows |= (*term)[0]->axes & ~term->over;
  }
  if (Stream *stream = term->stream; stream && counted.insert(stream).second) {
    for (Term part :
         llvm::concat<Term>(stream->inits, stream->next, stream->merged))
      countUses(part);
    if (stream->lower) {
      countUses(stream->lower);
      countUses(stream->upper);
    }
  }
}

SmallVector<unsigned> Writer::getOrder(AxisSet axes) const {
  SmallVector<unsigned> order = members(axes);
  auto getRank = [&](unsigned number) {
    const GraphAxis &axis = graph.axes[number];
    return !axis.tiled          ? 0
           : !has(rows, number) ? 3
                                : 1 + (axis.role != GraphAxis::Grouped);
  };
  llvm::stable_sort(
      order, [&](unsigned a, unsigned b) { return getRank(a) < getRank(b); });
  return order;
}

ArrayType Writer::getType(ArrayRef<unsigned> order, Type element, Level level) {
  auto axes = llvm::map_to_vector(order, [&](unsigned axis) {
    used |= only(axis);
    return graph.axes[axis].axis;
  });
  return ArrayType::get(axes, element, level);
}

ArrayAttr Writer::getNames(AxisSet axes) {
  return ArrayAttr::get(graph.getContext(),
                        llvm::map_to_vector(members(axes), [&](unsigned axis) {
                          return Attribute(graph.axes[axis].axis.name);
                        }));
}

ArrayAttr Writer::getRelabels(AxisSet axes, StringRef prefix) {
  Builder builder(kernel);
  SmallVector<Attribute> relabels;
  used |= axes;
  // The blocks that add to one place are neighbours.
  AxisSet summed = axes & getSummedAxes(graph);
  SmallVector<unsigned> order = getLoopOrder(graph, axes & ~summed);
  order.append(getLoopOrder(graph, summed));
  for (unsigned number : order) {
    const GraphAxis &axis = graph.axes[number];
    Attribute size =
        axis.pieceSize ? axis.pieceSize
        : axis.tiled ? builder.getStringAttr(prefix + axis.axis.name.getValue())
                     : Attribute(builder.getI64IntegerAttr(1));
    if (auto parameter = dyn_cast<StringAttr>(size))
      kernel.setParameter(parameter, kernel.getParameter(parameter));
    relabels.push_back(RelabelAttr::get(builder.getContext(), axis.axis, size));
  }
  return builder.getArrayAttr(relabels);
}

Indexing Writer::getIndexing(ArrayRef<AffineExpr> indices, ArrayType part) {
  Builder builder(kernel);
  DenseMap<AffineExpr, AffineExpr> meanings;
  for (auto [number, axis] : llvm::enumerate(graph.axes))
    if (std::optional<unsigned> position = part.find(axis.axis.name))
      meanings[graph.getPosition(number)] = builder.getAffineDimExpr(*position);
  SmallVector<Term> symbols = graph.getSymbols(indices);
  std::ranges::stable_partition(
      symbols, [](Term term) { return term->kind != TermNode::Extent; });
  Indexing indexing;
  SmallVector<Attribute> extents;
  for (auto [position, symbol] : llvm::enumerate(symbols)) {
    meanings[graph.getSymbol(symbol)] = builder.getAffineSymbolExpr(position);
    if (symbol->kind == TermNode::Extent)
      extents.push_back(symbol->attribute);
    else
      indexing.indices.push_back(write(symbol));
  }
  // All at once, since old and new positions overlap.
  SmallVector<AffineExpr> dims, syms(graph.size());
  for (unsigned number : llvm::seq<unsigned>(graph.axes.size()))
    dims.push_back(meanings.lookup(graph.getPosition(number)));
  for (Term symbol : symbols)
    syms[symbol->id] = meanings.at(graph.getSymbol(symbol));
  auto results = llvm::map_to_vector(indices, [&](AffineExpr index) {
    return index.replaceDimsAndSymbols(dims, syms);
  });
  indexing.map = AffineMap::get(part.getRank(), symbols.size(), results,
                                builder.getContext());
  indexing.extents = builder.getArrayAttr(extents);
  return indexing;
}

Value Writer::write(Term term) {
  for (const Scope &scope : llvm::reverse(scopes))
    if (Value value = scope.values.lookup(term))
      return value;
  std::vector<Scope> inner;
  while (scopes.size() > 1 && !(scopes.back().axes & term->varies)) {
    inner.push_back(std::move(scopes.back()));
    scopes.pop_back();
  }
  Value value = create(term);
  scopes.back().values[term] = value;
  std::ranges::move(llvm::reverse(inner), std::back_inserter(scopes));
  return value;
}

SmallVector<Value> Writer::writeAll(ArrayRef<Term> terms) {
  return llvm::map_to_vector(terms, [&](Term term) { return write(term); });
}

Value Writer::broadcast(Term term, AxisSet axes) {
  if (!(axes & ~term->axes))
    return write(term);
  axes |= term->axes;
  if (term->kind != TermNode::Constant)
    return createMap(term, axes);
  OpBuilder builder = atEnd();
  return ConstantOp::create(builder, term->loc,
                            getType(getOrder(axes), term->type),
                            cast<TypedAttr>(term->attribute));
}

/// For what a region takes or yields. A transfer has a level and an order of
/// its own, and a scan has those of its input.
Value Writer::writeInOrder(Term term, AxisSet axes) {
  return term->kind == TermNode::Load || term->kind == TermNode::Scan
             ? createMap(term, axes)
             : broadcast(term, axes);
}

Value Writer::create(Term term) {
  Location loc = term->loc;
  OpBuilder builder = atEnd();
  switch (term->kind) {
  case TermNode::Constant:
    return ConstantOp::create(builder, loc, getType(term),
                              cast<TypedAttr>(term->attribute));
  case TermNode::Index:
    return IndexOp::create(builder, loc, getType(term));
  case TermNode::Extent:
    return ExtentOp::create(builder, loc, getType(term),
                            cast<StringAttr>(term->attribute));
  case TermNode::First:
  case TermNode::Last:
    return PieceOp::create(builder, loc, getType(term), getType(term),
                           graph.axes[members(term->over).front()].axis.name)
        .getResult(term->kind == TermNode::Last);
  case TermNode::Load: {
    SmallVector<unsigned> order = getOrder(term->axes);
    auto getStrideOf = [&](unsigned axis) {
      return getStride(graph, arrayTypeOf(term->source), term->indices, axis);
    };
    llvm::stable_sort(order, [&](unsigned a, unsigned b) {
      return getStrideOf(a) > getStrideOf(b);
    });
    ArrayType type = getType(order, term->type,
                             matrixOperands.contains(term) ? Level::Shared
                                                           : Level::Registers);
    Indexing indexing = getIndexing(term->indices, type);
    return TransferOp::create(builder, loc, type, term->source,
                              indexing.indices, indexing.map, indexing.extents);
  }
  case TermNode::Scalar:
    return createMap(term, term->axes);
  case TermNode::Reduce:
  case TermNode::Contract:
    return createReduction(term);
  case TermNode::Scan: {
    Value input = matrixOperands.contains((*term)[0])
                      ? writeInOrder((*term)[0], term->axes)
                      : broadcast((*term)[0], term->axes);
    Value decay = term->getDecay() ? write(term->getDecay()) : Value();
    Value start = term->getStart() ? write(term->getStart()) : Value();
    return ScanOp::create(
        builder, loc, input.getType(), ScanCombiner(term->combiner), input,
        graph.axes[members(term->scan.along).front()].axis.name.getValue(),
        decay, start, term->scan.backward, term->scan.exclusive);
  }
  case TermNode::Shortcut:
    return createShortcut(term);
  case TermNode::Result:
    return getStream(*term->stream).getResult(term->slot);
  case TermNode::Carried:
    break;
  }
  llvm_unreachable("a stream's region binds its arguments");
}

Value Writer::createReduction(Term term) {
  OpBuilder builder = atEnd();
  if (term->kind == TermNode::Reduce)
    return ReduceOp::create(builder, term->loc, getType(term), term->combiner,
                            broadcast((*term)[0], term->over),
                            getNames(term->over));
  Value lhs = broadcast((*term)[0], term->over & ~(*term)[1]->axes);
  Value rhs = write((*term)[1]);
  return ContractOp::create(builder, term->loc, getType(term), lhs, rhs,
                            getNames(term->over));
}

Value Writer::createMap(Term root, AxisSet axes) {
  // A map that only adds a reduction to something stays alone, so that the
  // reduction can accumulate in place.
  bool accumulates = root->operands.size() == 2 &&
                     llvm::any_of(root->operands, [&](Term operand) {
                       return operand->isReduction() && operand->partial;
                     });
  // A sum that is rounded before other tiles are loaded leaves them registers.
  auto roundsSum = [](Term term) {
    return term->is<arith::TruncFOp>() && (*term)[0]->kind == TermNode::Result;
  };
  SetVector<Term> inside, inputs;
  std::function<void(Term)> gather = [&](Term term) {
    bool inlined = term->kind == TermNode::Constant ||
                   (term->kind == TermNode::Scalar && term->axes == axes &&
                    (term == root ||
                     (!accumulates && !roundsSum(term) &&
                      uses.lookup(term) == 1 && term->varies == root->varies)));
    if (!inlined)
      return void(inputs.insert(term));
    if (inside.contains(term))
      return;
    llvm::for_each(term->operands, gather);
    inside.insert(term);
  };
  gather(root);

  writeAll(llvm::filter_to_vector(inputs, roundsSum));
  SmallVector<Value> operands = writeAll(inputs.getArrayRef());
  auto body = [&](OpBuilder &builder, Location, ValueRange arguments) {
    DenseMap<Term, Value> scalars;
    for (auto [input, argument] : llvm::zip(inputs, arguments))
      scalars[input] = argument;
    for (Term term : inside) {
      if (term->kind == TermNode::Constant) {
        scalars[term] = arith::ConstantOp::create(
            builder, term->loc, cast<TypedAttr>(term->attribute));
        continue;
      }
      OperationState state(term->loc, *term->name);
      for (Term operand : term->operands)
        state.addOperands(scalars.at(operand));
      state.addTypes(term->type);
      state.addAttributes(cast<DictionaryAttr>(term->attribute).getValue());
      scalars[term] = builder.create(state)->getResult(0);
    }
    return scalars.at(root);
  };
  OpBuilder builder = atEnd();
  return MapOp::create(builder, root->loc, getType(getOrder(axes), root->type),
                       operands, body);
}

void Writer::fillRegion(Region &region, AxisSet axes, ArrayRef<Term> arguments,
                        function_ref<SmallVector<Value>()> body) {
  Scope scope{&region.emplaceBlock(), axes};
  for (Term argument : arguments)
    scope.values[argument] =
        scope.block->addArgument(getType(argument), argument->loc);
  scopes.push_back(std::move(scope));
  SmallVector<Value> results = body();
  OpBuilder builder = atEnd();
  YieldOp::create(builder, kernel.getLoc(), results);
  scopes.pop_back();
}

Value Writer::createShortcut(Term term) {
  Term quick = (*term)[1], general = (*term)[2];
  Value condition = write((*term)[0]);
  // Further operands are loads, which are pipelined only outside a branch.
  writeAll(ArrayRef(term->operands).drop_front(3));
  for (Term branch : ArrayRef(general->operands).drop_front())
    if (branch->kind != TermNode::Constant)
      write(branch);
  Region regions[2];
  for (auto [region, branch] : llvm::zip(regions, std::array{quick, general}))
    fillRegion(
        region, scopes.size() > 1 ? scopes.back().axes : ~AxisSet(0), {},
        [&] { return SmallVector<Value>{writeInOrder(branch, term->axes)}; });
  OpBuilder builder = atEnd();
  auto op = IfOp::create(builder, term->loc, Type(getType(term)), condition);
  op.getThenRegion().takeBody(regions[0]);
  op.getElseRegion().takeBody(regions[1]);
  return op.getResult(0);
}

/// Where several products of a step wait for element-wise work, they go in two
/// runs, so that the tensor cores always have the next one at hand: first those
/// that the work needs, the longest chain's first, and then the others. The
/// outputs' come just before the last, under which they can then leave.
void Writer::writeProductsInRuns(const Stream &stream) {
  SmallVector<Term> roots = stream.next;
  for (const Output &output : graph.outputs)
    if (output.stream == &stream)
      roots.insert(roots.end() - 1, output.value);
  auto isProduct = [&](Term term) {
    return isMatrixProduct(term, graph.getTiledAxes());
  };
  DenseMap<Term, unsigned> chains;
  SmallVector<Term> terms = graph.collect(roots), early, late;
  for (Term term : llvm::reverse(terms)) {
    for (Term operand : term->operands)
      chains[operand] =
          std::max(chains.lookup(operand), chains.lookup(term) + 1);
    if (!isProduct(term))
      continue;
    if (llvm::any_of(term->operands, [&](Term operand) {
          return containsTerm(operand, isProduct);
        }))
      late.push_back(term);
    else if (!term->partial)
      early.push_back(term);
  }
  if (late.size() < 2)
    return;
  llvm::stable_sort(early,
                    [&](Term a, Term b) { return chains[a] > chains[b]; });
  writeAll(early);
  // An operand that reads more of them frees more registers.
  auto countRead = [&](Term product) {
    return llvm::count_if(graph.collect(product), isProduct);
  };
  llvm::stable_sort(
      late, [&](Term a, Term b) { return countRead(a) > countRead(b); });
  for (Term product : late)
    for (Term operand : product->operands)
      if (operand->kind != TermNode::Load)
        write(operand);
  writeAll(roots);
}

StreamOp Writer::getStream(Stream &stream) {
  if (!scopes.back().streams.contains(&stream)) {
    StreamOp op = createStream(stream);
    scopes.back().streams[&stream] = op;
  }
  return scopes.back().streams[&stream];
}

StreamOp Writer::createStream(Stream &stream) {
  auto writeLikeCarried = [&](ArrayRef<Term> terms) {
    SmallVector<Value> values;
    for (auto [term, carried] : llvm::zip(terms, stream.carried))
      values.push_back(writeInOrder(term, carried->axes));
    return values;
  };
  Value lower = stream.lower ? write(stream.lower) : nullptr;
  Value upper = stream.upper ? write(stream.upper) : nullptr;
  SmallVector<Value> inits = writeLikeCarried(stream.inits);
  Region step, merge;
  fillRegion(step, stream.axes, stream.carried, [&] {
    if (stream.scans) {
      // What reads a state comes first, so that the next can take its place.
      writeOutputsOf(stream);
      return writeLikeCarried(stream.next);
    }
    writeProductsInRuns(stream);
    // A rare op can work in place once its operand's other readers are done.
    auto isRare = [](Term term) { return isMarked(term, rareAttrName); };
    for (Term next : stream.next)
      if (!containsTerm(next, isRare))
        write(next);
    SmallVector<Value> next = writeLikeCarried(stream.next);
    writeOutputsOf(stream);
    return next;
  });
  // Only an outermost stream can be split.
  if (scopes.size() == 1 && isa<GroupOp>(scopes[0].block->getParentOp()) &&
      !stream.rare && !stream.scans)
    fillRegion(merge, stream.axes,
               llvm::to_vector(llvm::concat<Term>(stream.left, stream.right)),
               [&] { return writeLikeCarried(stream.merged); });
  OpBuilder builder = atEnd();
  for (Region *region : {&step, &merge})
    for (auto [argument, name] :
         llvm::zip(region->getArguments(), stream.names))
      argument.setLoc(
          NameLoc::get(builder.getStringAttr(name), argument.getLoc()));
  auto op = StreamOp::create(
      builder, stream.next.back()->loc, ValueRange(inits).getTypes(),
      getRelabels(stream.axes, "s_"), inits, lower, upper, RelabelAttr());
  if (stream.rare)
    op->setAttr(rareAttrName, builder.getUnitAttr());
  if (stream.backward)
    op->setAttr(StreamOp::backwardAttrName, builder.getUnitAttr());
  op.getStep().takeBody(step);
  op.getMerge().takeBody(merge);
  return op;
}

void Writer::writeOutput(const Output &output) {
  Value value = broadcast(output.value, output.axes);
  Indexing indexing = getIndexing(output.indices, arrayTypeOf(value));
  OpBuilder builder = atEnd();
  auto op =
      TransferBackOp::create(builder, output.value->loc, value,
                             kernel.getBody()->getArgument(output.result),
                             indexing.indices, indexing.map, indexing.extents);
  if (output.adds)
    op->setAttr(TransferBackOp::addAttrName, builder.getUnitAttr());
}

void Writer::enterGate(Term gate) {
  OpBuilder builder = atEnd();
  unsigned axis = graph.addAxis({builder.getStringAttr("once"), 1});
  Term none = graph.constant(0, builder.getIndexType());
  Value lower = write(none);
  Value upper = write(graph.select(gate, graph.constant(1, none->type), none));
  auto op = StreamOp::create(builder, kernel.getLoc(), TypeRange(),
                             getRelabels(only(axis), "s_"), ValueRange(), lower,
                             upper, RelabelAttr());
  op->setAttr(rareAttrName, builder.getUnitAttr());
  scopes.back().block = &op.getStep().emplaceBlock();
}

void Writer::run(bool grouped, Term gate) {
  Block *body = kernel.getBody();
  body->clear();
  if (grouped) {
    auto builder = OpBuilder::atBlockEnd(body);
    auto group = GroupOp::create(
        builder, kernel.getLoc(),
        getRelabels(graph.getAxesWith(GraphAxis::Grouped), "g_"));
    body = &group.getRegion().emplaceBlock();
  }
  scopes.push_back({body, 0});
  if (gate)
    enterGate(gate);

  llvm::MapVector<AxisSet, SmallVector<const Output *>> passes;
  for (const Output &output : graph.outputs)
    if (output.stream)
      getStream(*output.stream);
    else
      passes[output.axes & graph.getAxesWith(GraphAxis::Streamed)].push_back(
          &output);
  for (const auto &[axes, outputs] : passes) {
    auto writeOutputs = [&] {
      for (const Output *output : outputs)
        writeOutput(*output);
      return SmallVector<Value>();
    };
    if (!axes) {
      writeOutputs();
      continue;
    }
    Region step;
    fillRegion(step, axes, {}, writeOutputs);
    OpBuilder builder = atEnd();
    StreamOp::create(builder, kernel.getLoc(), TypeRange(),
                     getRelabels(axes, "s_"), ValueRange(), nullptr, nullptr,
                     RelabelAttr())
        .getStep()
        .takeBody(step);
  }
  if (OpBuilder builder = atEnd(); gate)
    YieldOp::create(builder, kernel.getLoc(), ValueRange());
}

AxisOp declareAxis(OpBuilder &builder, Location loc, StringAttr name,
                   AffineExpr size,
                   function_ref<StringAttr(unsigned)> getAxis) {
  SmallVector<Attribute> extents;
  SmallVector<AffineExpr> symbols;
  size.walk([&](AffineExpr expr) {
    auto symbol = dyn_cast<AffineSymbolExpr>(expr);
    if (!symbol)
      return;
    symbols.resize(std::max<size_t>(symbols.size(), symbol.getPosition() + 1));
    if (symbols[symbol.getPosition()])
      return;
    symbols[symbol.getPosition()] = builder.getAffineSymbolExpr(extents.size());
    extents.push_back(getAxis(symbol.getPosition()));
  });
  return AxisOp::create(
      builder, loc, name,
      AffineMap::get(0, extents.size(), size.replaceSymbols(symbols)),
      builder.getArrayAttr(extents));
}

void writeKernel(Graph &graph, KernelOp kernel, AxisSizes &sizes, bool grouped,
                 Term gate) {
  Writer writer(graph, kernel);
  writer.run(grouped, gate);
  addToDerivation(kernel, graph.notes);
  OpBuilder builder(kernel);
  for (unsigned number : members(writer.used)) {
    const GraphAxis &axis = graph.axes[number];
    if (axis.axis.isDynamic() && !sizes.getSize(axis.axis.name))
      sizes.defineFrom(declareAxis(builder, kernel.getLoc(), axis.axis.name,
                                   axis.extent, [&](unsigned symbol) {
                                     return cast<StringAttr>(
                                         graph.getTerm(symbol)->attribute);
                                   }));
  }
}

} // namespace ncd::diagram
