//===- Terms.cpp - A kernel's math as a graph of scalar terms -------------===//

#include "Terms.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace ncd::diagram {

SmallVector<unsigned> members(AxisSet set) {
  SmallVector<unsigned> axes;
  for (; set; set &= set - 1)
    axes.push_back(llvm::countr_zero(set));
  return axes;
}

std::optional<double> TermNode::getNumber() const {
  if (kind != Constant)
    return std::nullopt;
  if (auto real = dyn_cast<FloatAttr>(attribute))
    return real.getValueAsDouble();
  APInt value = cast<IntegerAttr>(attribute).getValue();
  return value.roundToDouble(/*isSigned=*/value.getBitWidth() > 1);
}

Graph::Graph(const AxisSizes &sizes, Location loc) : loc(loc), sizes(sizes) {}

unsigned Graph::addAxis(Axis like) {
  if (axes.size() == sizeof(AxisSet) * 8) {
    tooManyAxes = true;
    return axes.size() - 1;
  }
  // A dynamic name has one size in the whole function.
  auto isTaken = [&](StringAttr name) {
    return llvm::any_of(axes,
                        [&](auto &other) { return other.axis.name == name; }) ||
           (like.isDynamic() && sizes.getSize(name) &&
            sizes.getSize(name) != sizes.getSize(like.name));
  };
  Axis axis = like;
  for (unsigned copy = 2; isTaken(axis.name); ++copy)
    axis.name =
        StringAttr::get(getContext(), like.name.getValue() + Twine(copy));
  const auto *origin = llvm::find_if(
      axes, [&](const GraphAxis &other) { return other.axis == like; });
  AffineExpr extent = origin != axes.end() ? origin->extent : getExtent(like);
  axes.push_back({axis, extent});
  return axes.size() - 1;
}

AxisSet Graph::getAxesWith(GraphAxis::Role role) const {
  AxisSet set = 0;
  for (auto [number, axis] : llvm::enumerate(axes))
    set |= axis.role == role ? only(number) : 0;
  return set;
}

AxisSet Graph::getTiledAxes() const {
  AxisSet set = 0;
  for (auto [number, axis] : llvm::enumerate(axes))
    set |= axis.tiled ? only(number) : 0;
  return set;
}

AxisSet Graph::getAxesOf(AffineExpr expr) const {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return only(dim.getPosition());
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return getTerm(symbol.getPosition())->axes;
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  return binary ? getAxesOf(binary.getLHS()) | getAxesOf(binary.getRHS()) : 0;
}

GraphAlgebra::GraphAlgebra(const Graph &graph, int64_t maxExtent)
    : IndexAlgebra(graph.getContext()), graph(graph), maxExtent(maxExtent) {}

IndexAlgebra::Leaf GraphAlgebra::describe(AffineExpr leaf) const {
  if (auto dim = dyn_cast<AffineDimExpr>(leaf)) {
    const GraphAxis &along = graph.axes[dim.getPosition()];
    int64_t size = along.axis.isDynamic() ? maxExtent : along.axis.size;
    return {.range = {0, std::max<int64_t>(size - 1, 0)},
            .extent = along.extent};
  }
  Term term = graph.getTerm(cast<AffineSymbolExpr>(leaf).getPosition());
  return {.range = term->kind == TermNode::Extent ? Interval{0, maxExtent}
                                                  : Interval::of(term->type),
          .isSize = !term->axes};
}

AffineExpr Graph::getPosition(unsigned axis) const {
  return getAffineDimExpr(axis, getContext());
}

AffineExpr Graph::getSymbol(Term term) const {
  if (auto number = dyn_cast_or_null<IntegerAttr>(term->attribute))
    return getAffineConstantExpr(number.getValue().getSExtValue(),
                                 getContext());
  return getAffineSymbolExpr(term->id, getContext());
}

AffineExpr Graph::getExtent(Axis axis) {
  AffineExpr size = sizes.getSize(axis);
  if (!axis.isDynamic())
    return size;
  Type type = IndexType::get(getContext());
  SetVector<unsigned> used;
  size.walk([&](AffineExpr part) {
    if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
      used.insert(symbol.getPosition());
  });
  // A size made of many others, as a long concatenation's is, stays whole.
  constexpr size_t maxSources = 8;
  if (used.size() > maxSources)
    return getSymbol(extent(axis.name, type));
  SmallVector<AffineExpr> sources(sizes.getSources().size());
  for (unsigned number : used)
    sources[number] = getSymbol(extent(sizes.getSources()[number].axis, type));
  return algebra.normalize(size.replaceSymbols(sources));
}

static auto getIdentity(const TermNode &n) {
  return std::make_tuple(n.kind, n.type, ArrayRef(n.operands), n.attribute,
                         n.name ? n.name->getAsOpaquePointer() : nullptr,
                         n.source, ArrayRef(n.indices), n.combiner, n.over,
                         n.partial, n.stream, n.slot, n.scan.along,
                         n.scan.backward, n.scan.exclusive, n.scan.decays,
                         n.kind == TermNode::Index ? n.axes : 0);
}

Term Graph::get(TermNode node) {
  if (Term folded = fold(node))
    return folded;
  size_t hash = llvm::hash_value(getIdentity(node));
  for (auto [entry, end] = known.equal_range(hash); entry != end; ++entry)
    if (getIdentity(*entry->second) == getIdentity(node))
      return entry->second;

  if (!node.operands.empty() || node.kind == TermNode::Load) {
    node.axes = node.varies = node.scan.along;
    for (AffineExpr index : node.indices)
      node.axes |= getAxesOf(index);
    for (Term operand : node.operands) {
      node.axes |= operand->axes;
      node.varies |= operand->varies;
    }
    node.axes &= ~node.over;
    node.varies =
        node.partial ? node.varies | node.over : node.varies & ~node.over;
  }
  node.varies |= node.axes;
  node.id = nodes.size();
  if (!node.loc)
    node.loc = loc;
  Term term = &nodes.emplace_back(std::move(node));
  known.emplace(hash, term);
  return term;
}

/// The value of a scalar op on constants, by upstream's folder.
static Attribute foldConstants(const TermNode &node, Location loc) {
  Block scratch;
  OperationState state(loc, *node.name);
  SmallVector<Attribute> values;
  for (Term operand : node.operands) {
    state.addOperands(scratch.addArgument(operand->type, loc));
    values.push_back(operand->attribute);
  }
  state.addTypes(node.type);
  state.addAttributes(cast<DictionaryAttr>(node.attribute).getValue());
  Operation *op = Operation::create(state);
  scratch.push_back(op);
  // Upstream refuses to round a constant, which is what the program asks for.
  if (isa<arith::TruncFOp>(op) && !op->hasAttr("roundingmode")) {
    APFloat value = cast<FloatAttr>(values[0]).getValue();
    bool inexact = false;
    value.convert(cast<FloatType>(node.type).getFloatSemantics(),
                  APFloat::rmNearestTiesToEven, &inexact);
    return FloatAttr::get(node.type, value);
  }
  SmallVector<OpFoldResult> results;
  if (failed(op->fold(values, results)) || results.empty())
    return {};
  auto result = dyn_cast<Attribute>(results[0]);
  // A folder may give an operand back, as that of `x - 0` does.
  if (auto operand =
          dyn_cast_if_present<BlockArgument>(dyn_cast<Value>(results[0])))
    result = values[operand.getArgNumber()];
  return isa_and_present<IntegerAttr, FloatAttr>(result) ? result : nullptr;
}

Term Graph::fold(const TermNode &node) {
  if (node.kind == TermNode::Shortcut && node[0]->getNumber())
    return node[0]->getNumber() == 1 ? node[1] : node[2];
  if (node.kind != TermNode::Scalar)
    return nullptr;
  if (llvm::all_of(node.operands, [](Term t) { return t->getNumber(); }))
    if (Attribute value = foldConstants(node, loc))
      return constant(cast<TypedAttr>(value));
  if (node.is<arith::SelectOp>() &&
      (node[0]->getNumber() || node[1] == node[2]))
    return node[0]->getNumber() == 0 ? node[2] : node[1];
  if (node.is<arith::TruncFOp>() && node[0]->is<arith::ExtFOp>() &&
      (*node[0])[0]->type == node.type)
    return (*node[0])[0];
  if (node.is<arith::IndexCastOp>() && node[0]->type.isIndex() &&
      node.type.getIntOrFloatBitWidth() >= 32 &&
      (node[0]->kind == TermNode::Index || node[0]->kind == TermNode::Extent)) {
    TermNode narrow = *node[0];
    narrow.type = node.type;
    return get(narrow);
  }
  for (unsigned side = 0; side < 2 && node.operands.size() == 2; ++side) {
    std::optional<double> number = node[side]->getNumber();
    bool logical = node.type.isInteger(1);
    if ((number == 1 && (node.is<arith::MulFOp, arith::MulIOp>() ||
                         (logical && node.is<arith::AndIOp>()))) ||
        (number == 0 && node.is<arith::AddIOp, arith::OrIOp>()))
      return node[1 - side];
    if (logical && ((number == 0 && node.is<arith::AndIOp>()) ||
                    (number == 1 && node.is<arith::OrIOp>())))
      return node[side];
  }
  return nullptr;
}

Term Graph::withOperands(Term term, ArrayRef<Term> operands) {
  if (operands == ArrayRef(term->operands))
    return term;
  TermNode node = *term;
  if (node.kind == TermNode::Load) {
    DenseMap<AffineExpr, AffineExpr> symbols;
    for (auto [old, fresh] : llvm::zip(term->operands, operands))
      symbols[getSymbol(old)] = getSymbol(fresh);
    for (AffineExpr &index : node.indices)
      index = index.replace(symbols);
    return load(node.source, node.indices);
  }
  node.operands.assign(operands.begin(), operands.end());
  return get(node);
}

Term Graph::constant(TypedAttr value) {
  return get({.kind = TermNode::Constant,
              .type = value.getType(),
              .attribute = value});
}

Term Graph::constant(double value, Type type) {
  if (isa<FloatType>(type))
    return constant(FloatAttr::get(type, value));
  return constant(IntegerAttr::get(type, int64_t(value)));
}

Term Graph::index(unsigned axis, Type type) {
  return get({.kind = TermNode::Index, .type = type, .axes = only(axis)});
}

Term Graph::extent(StringAttr axis, Type type) {
  return get({.kind = TermNode::Extent, .type = type, .attribute = axis});
}

SmallVector<Term> Graph::getSymbols(ArrayRef<AffineExpr> exprs) const {
  SetVector<Term, SmallVector<Term>> symbols;
  for (AffineExpr expr : exprs)
    expr.walk([&](AffineExpr part) {
      if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
        symbols.insert(getTerm(symbol.getPosition()));
    });
  return symbols.takeVector();
}

Term Graph::load(Value source, ArrayRef<AffineExpr> indices) {
  TermNode node{.kind = TermNode::Load,
                .type = arrayTypeOf(source).getElementType(),
                .source = source};
  for (AffineExpr index : indices)
    node.indices.push_back(algebra.normalize(index));
  llvm::append_range(node.operands, getSymbols(node.indices));
  return get(node);
}

Term Graph::scalar(OperationName name, Type type, ArrayRef<Term> operands,
                   DictionaryAttr attributes) {
  return get({.kind = TermNode::Scalar,
              .type = type,
              .operands = SmallVector<Term, 2>(operands),
              .attribute = attributes,
              .name = name});
}

Term Graph::combine(Combiner combiner, Term lhs, Term rhs) {
  bool real = isa<FloatType>(lhs->type);
  switch (combiner) {
  case Combiner::Add:
    return real ? apply<arith::AddFOp>({lhs, rhs})
                : apply<arith::AddIOp>({lhs, rhs});
  case Combiner::Mul:
    return real ? apply<arith::MulFOp>({lhs, rhs})
                : apply<arith::MulIOp>({lhs, rhs});
  case Combiner::Max:
    return real ? apply<arith::MaximumFOp>({lhs, rhs})
                : apply<arith::MaxSIOp>({lhs, rhs});
  case Combiner::Min:
    return real ? apply<arith::MinimumFOp>({lhs, rhs})
                : apply<arith::MinSIOp>({lhs, rhs});
  case Combiner::MaxNum:
    return apply<arith::MaxNumFOp>({lhs, rhs});
  case Combiner::MinNum:
    return apply<arith::MinNumFOp>({lhs, rhs});
  case Combiner::UMax:
    return apply<arith::MaxUIOp>({lhs, rhs});
  case Combiner::UMin:
    return apply<arith::MinUIOp>({lhs, rhs});
  case Combiner::And:
    return apply<arith::AndIOp>({lhs, rhs});
  case Combiner::Or:
    return apply<arith::OrIOp>({lhs, rhs});
  case Combiner::Xor:
    return apply<arith::XOrIOp>({lhs, rhs});
  }
  llvm_unreachable("every combiner is listed");
}

Term Graph::compare(arith::CmpIPredicate predicate, Term lhs, Term rhs) {
  if (lhs->type != rhs->type) {
    lhs = convert(lhs, IndexType::get(getContext()));
    rhs = convert(rhs, lhs->type);
  }
  return apply<arith::CmpIOp>(
      {lhs, rhs}, IntegerType::get(getContext(), 1),
      {{"predicate", arith::CmpIPredicateAttr::get(getContext(), predicate)}});
}

Term Graph::compare(arith::CmpFPredicate predicate, Term lhs, Term rhs) {
  return apply<arith::CmpFOp>(
      {lhs, rhs}, IntegerType::get(getContext(), 1),
      {{"predicate", arith::CmpFPredicateAttr::get(getContext(), predicate)}});
}

Term Graph::select(Term condition, Term yes, Term no) {
  return apply<arith::SelectOp>({condition, yes, no});
}

Term Graph::negate(Term condition) {
  return apply<arith::XOrIOp>({condition, constant(1, condition->type)});
}

Term Graph::convert(Term term, Type type) {
  if (term->type == type)
    return term;
  if (term->type.isIndex() || type.isIndex())
    return apply<arith::IndexCastOp>(term, type);
  unsigned from = term->type.getIntOrFloatBitWidth();
  unsigned to = type.getIntOrFloatBitWidth();
  if (!isa<FloatType>(type))
    return from < to ? apply<arith::ExtSIOp>(term, type)
                     : apply<arith::TruncIOp>(term, type);
  if (from == to)
    return convert(convert(term, Float32Type::get(getContext())), type);
  return from < to ? apply<arith::ExtFOp>(term, type)
                   : apply<arith::TruncFOp>(term, type);
}

Term Graph::reduce(Combiner combiner, Term term, AxisSet over, bool partial) {
  if (!over)
    return term;
  return get({.kind = TermNode::Reduce,
              .type = term->type,
              .operands = {term},
              .combiner = combiner,
              .over = over,
              .partial = partial});
}

Term Graph::contract(Term lhs, Term rhs, AxisSet over, Type type,
                     bool partial) {
  if (!over)
    return combine(Combiner::Mul, convert(lhs, type), convert(rhs, type));
  return get({.kind = TermNode::Contract,
              .type = type,
              .operands = {lhs, rhs},
              .over = over,
              .partial = partial});
}

Term Graph::scan(Combiner combiner, ScanShape shape, Term input, Term decay,
                 Term start) {
  shape.decays = decay != nullptr;
  shape.starts = start != nullptr;
  TermNode node{.kind = TermNode::Scan,
                .type = input->type,
                .combiner = combiner,
                .scan = shape};
  for (Term operand : {input, decay, start})
    if (operand)
      node.operands.push_back(operand);
  return get(node);
}

Term Graph::evaluate(AffineExpr expr) {
  expr = algebra.normalize(expr);
  bool narrow = true;
  expr.walk([&](AffineExpr part) {
    narrow &= algebra.getRange(part).isWithin({INT32_MIN, INT32_MAX});
  });
  Builder builder(getContext());
  return evaluate(expr, narrow ? Type(builder.getI32Type())
                               : Type(builder.getIndexType()));
}

Term Graph::evaluate(AffineExpr expr, Type type) {
  if (auto number = dyn_cast<AffineConstantExpr>(expr))
    return constant(IntegerAttr::get(type, number.getValue()));
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return index(dim.getPosition(), type);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return convert(getTerm(symbol.getPosition()), type);
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Term lhs = evaluate(binary.getLHS(), type);
  Term rhs = evaluate(binary.getRHS(), type);
  bool natural = algebra.getRange(binary.getLHS()).low >= 0;
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return apply<arith::AddIOp>({lhs, rhs});
  case AffineExprKind::Mul:
    return apply<arith::MulIOp>({lhs, rhs});
  case AffineExprKind::FloorDiv:
    return natural ? apply<arith::DivUIOp>({lhs, rhs})
                   : apply<arith::FloorDivSIOp>({lhs, rhs});
  default:
    if (natural)
      return apply<arith::RemUIOp>({lhs, rhs});
    Term quotient = apply<arith::FloorDivSIOp>({lhs, rhs});
    return apply<arith::SubIOp>({lhs, apply<arith::MulIOp>({quotient, rhs})});
  }
}

SmallVector<Term> Graph::collect(ArrayRef<Term> roots) const {
  SmallVector<Term> terms, work(roots);
  DenseSet<Term> seen;
  while (!work.empty()) {
    Term term = work.pop_back_val();
    if (!seen.insert(term).second)
      continue;
    terms.push_back(term);
    llvm::append_range(work, term->operands);
  }
  llvm::sort(terms, [](Term a, Term b) { return a->id < b->id; });
  return terms;
}

SmallVector<Term> Graph::collect() const {
  SmallVector<Term> roots;
  for (const Output &output : outputs) {
    roots.push_back(output.value);
    llvm::append_range(roots, getSymbols(output.indices));
  }
  return collect(roots);
}

class Graph::Rewriter {
public:
  Rewriter(Graph &graph, const Positions &positions)
      : graph(graph), positions(positions) {}

  void run(ArrayRef<Term> terms, Visitor visit) {
    for (Term term : terms) {
      graph.loc = term->loc;
      Term rebuilt = rebuild(term);
      done[term] = visit ? visit(rebuilt) : rebuilt;
    }
  }

  AxisSet move(AxisSet set) const {
    AxisSet moved = 0;
    for (unsigned axis : members(set))
      moved |= graph.getAxesOf(move(graph.getPosition(axis)));
    return moved;
  }

  AffineExpr move(AffineExpr expr) const {
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return positions.contains(dim.getPosition())
                 ? positions.at(dim.getPosition())
                 : expr;
    if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
      return graph.getSymbol(done.at(graph.getTerm(symbol.getPosition())));
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    return binary ? getAffineBinaryOpExpr(expr.getKind(), move(binary.getLHS()),
                                          move(binary.getRHS()))
                  : expr;
  }

  DenseMap<Term, Term> done;

private:
  Term rebuild(Term term) {
    if (term->kind == TermNode::Index && move(term->axes) != term->axes)
      return graph.convert(
          graph.evaluate(move(graph.getPosition(members(term->axes)[0]))),
          term->type);
    if (term->kind == TermNode::Load)
      return graph.load(term->source,
                        llvm::map_to_vector(term->indices, [&](AffineExpr e) {
                          return move(e);
                        }));
    TermNode node = *term;
    for (Term &operand : node.operands)
      operand = done.at(operand);
    node.over = move(node.over);
    node.scan.along = move(node.scan.along);
    return node.operands == term->operands && node.over == term->over &&
                   node.scan.along == term->scan.along
               ? term
               : graph.get(node);
  }

  Graph &graph;
  const Positions &positions;
};

Term Graph::rewrite(Term root, Visitor visit, const Positions &positions) {
  Rewriter rewriter(*this, positions);
  rewriter.run(collect(root), visit);
  return rewriter.done.at(root);
}

void Graph::rewriteOutputs(Visitor visit, const Positions &positions) {
  Rewriter rewriter(*this, positions);
  rewriter.run(collect(), visit);
  for (Output &output : outputs) {
    output.value = rewriter.done.at(output.value);
    output.axes = rewriter.move(output.axes);
    for (AffineExpr &index : output.indices)
      index = algebra.normalize(rewriter.move(index));
  }
}

} // namespace ncd::diagram
