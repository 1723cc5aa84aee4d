//===- Summaries.cpp - Skipping the blocks of masks from arrays -----------===//
//
// One kernel reduces each block of a mask to two bits. Another moves each row's
// dead blocks to the front, and the stream starts after them: a step adds to
// its positions how far its block was moved. The last block never moves, so a
// ragged edge stays where the stream expects it.
//
//===----------------------------------------------------------------------===//

#include "ncd/Dialect/Diagram/Transforms/Summaries.h"

#include "Masks.h"
#include "Terms/Formulas.h"
#include "Terms/Queries.h"
#include "Terms/SideKernels.h"

#include "ncd/Dialect/Diagram/IR/Summarised.h"

#include "mlir/IR/OperationSupport.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace ncd::diagram {

using Test = arith::CmpIPredicate;

/// The bits of a block's summary: that a position is alive, and that the mask
/// changes one.
constexpr int64_t aliveBit = 1, maskedBit = 2;

static bool isAdditive(Killer killer) {
  return isa<FloatType>(killer.term->type);
}

/// What makes a stream's positions dead, if that is read from an array which no
/// inequality describes; otherwise nothing.
static SmallVector<Killer> findMask(const Graph &graph, const Stream &stream) {
  AxisSet tiled = graph.getTiledAxes();
  if (stream.rare || stream.within || stream.lower || stream.scans ||
      stream.next.empty())
    return {};
  unsigned axis = getLoopOrder(graph, stream.axes).back();
  SmallVector<Term> terms = graph.collect(stream.next);
  if (!has(tiled, axis) ||
      llvm::none_of(terms,
                    [&](Term term) { return isMatrixProduct(term, tiled); }) ||
      llvm::any_of(graph.streams, [&](const Stream &other) {
        return has(other.within, axis);
      }))
    return {};
  SmallVector<Killer> killers = findKillers(graph, stream);
  // A vector that another kernel makes is a row statistic, not a mask.
  for (Term term : terms)
    if (term->kind == TermNode::Load && isa<FloatType>(term->type) &&
        (isa<BlockArgument>(term->source) ||
         llvm::popcount(term->axes & tiled) > 1) &&
        has(term->axes, axis) && isDead(graph, stream, {term, -INFINITY}))
      killers.push_back({term, -INFINITY});
  llvm::erase_if(killers, [&](Killer killer) {
    return (killer.term->axes & stream.axes & ~only(axis)) ||
           containsTerm(killer.term,
                        [](Term term) { return term->over || term->stream; });
  });
  auto isArray = [&](Killer killer) {
    return isAdditive(killer) || containsTerm(killer.term, [&](Term term) {
             return term->kind == TermNode::Load && has(term->axes, axis) &&
                    (term->type.isInteger(1) ||
                     llvm::popcount(term->axes & tiled) > 1);
           });
  };
  if (llvm::none_of(killers, isArray))
    return {};
  return killers;
}

namespace {

/// Summarises the mask of one stream, and has the stream use that.
class Summary {
public:
  Summary(Graph &graph, Stream &stream, ArrayRef<Killer> killers,
          KernelOp kernel, AxisSizes &sizes)
      : graph(graph), stream(stream), killers(killers), kernel(kernel),
        sizes(sizes), axis(getLoopOrder(graph, stream.axes).back()) {}

  /// Does nothing if `bound` has no size for some piece.
  void apply(KernelOp bound);

private:
  Term number(int64_t value) {
    return graph.constant(double(value),
                          IntegerType::get(graph.getContext(), 32));
  }
  Term hasBit(Term bits, int64_t bit) {
    return graph.compare(
        Test::ne, graph.combine(Combiner::And, bits, number(bit)), number(0));
  }
  Term toIndex(Term term) {
    return graph.convert(term, IndexType::get(graph.getContext()));
  }
  Term load(Value table, ArrayRef<AffineExpr> row, AffineExpr block = {}) {
    SmallVector<AffineExpr> indices(row);
    if (block)
      indices.push_back(block);
    return graph.load(table, indices);
  }

  /// An entry of the block's own row, which has no axes, as a bound must not.
  Term loadOwn(Value table, AffineExpr block = {}) {
    Term entry = load(table, ownRow, block);
    return graph.reduce(Combiner::Max, entry, entry->axes, /*partial=*/true);
  }

  unsigned addAxis(const Twine &hint, AffineExpr extent);
  AffineExpr getPiece(unsigned along);
  Output getOutput(Term value, AffineExpr block = {});
  ValueRange addKernel(StringRef suffix, StringRef note,
                       SmallVector<Output> outputs);
  Value summarise();
  ValueRange findEnds(Value bits);
  ValueRange compact(Value bits);
  void rewriteSteps(Graph::Visitor visit, const Graph::Positions &positions);
  Term skipMask(Term term, Term unmasked);

  Graph &graph;
  Stream &stream;
  ArrayRef<Killer> killers;
  KernelOp kernel;
  AxisSizes &sizes;
  unsigned axis;
  std::map<unsigned, int64_t> pieces;
  /// The tables' axes: one for each grouped axis of the mask, and the blocks
  /// along the stream.
  SmallVector<unsigned> rows;
  unsigned blocks = 0;
  /// A row of the tables, in the kernels that make them and in the one that
  /// reads them.
  SmallVector<AffineExpr> row, ownRow;
};

} // namespace

unsigned Summary::addAxis(const Twine &hint, AffineExpr extent) {
  extent = graph.algebra.normalize(extent);
  auto constant = dyn_cast<AffineConstantExpr>(extent);
  auto isTaken = [&](StringAttr name) {
    return llvm::any_of(graph.axes,
                        [&](auto &other) { return other.axis.name == name; }) ||
           (sizes.getSize(name) &&
            graph.getExtent({name, ShapedType::kDynamic}) != extent);
  };
  auto name = StringAttr::get(graph.getContext(), hint);
  for (unsigned copy = 2; isTaken(name); ++copy)
    name = StringAttr::get(graph.getContext(), hint + Twine(copy));
  unsigned added = graph.addAxis({name, constant ? constant.getValue() : 1});
  if (!constant) {
    graph.axes[added].axis.size = ShapedType::kDynamic;
    graph.axes[added].extent = extent;
  }
  return added;
}

/// The number of the current piece of an axis.
AffineExpr Summary::getPiece(unsigned along) {
  if (!pieces.contains(along))
    return graph.getPosition(along);
  Term first = graph.get({.kind = TermNode::First,
                          .type = IndexType::get(graph.getContext()),
                          .over = only(along),
                          .varies = only(along)});
  return graph.getSymbol(graph.apply<arith::DivUIOp>(
      {first, graph.constant(double(pieces.at(along)), first->type)}));
}

/// A table with an entry for each row, or for each block and written at
/// `block`.
Output Summary::getOutput(Term value, AffineExpr block) {
  Output output{.value = value, .indices = row};
  SmallVector<unsigned> axes = rows;
  if (block) {
    axes.push_back(blocks);
    output.indices.push_back(block);
  }
  output.type =
      ArrayType::get(llvm::map_to_vector(axes,
                                         [&](unsigned each) {
                                           output.axes |= only(each);
                                           return graph.axes[each].axis;
                                         }),
                     value->type);
  return output;
}

ValueRange Summary::addKernel(StringRef suffix, StringRef note,
                              SmallVector<Output> outputs) {
  llvm::SaveAndRestore ownOutputs(graph.outputs, outputs);
  llvm::SaveAndRestore ownNotes(graph.notes, {note.str()});
  return addSharedKernel(graph, kernel, kernel.getName() + suffix, sizes)
      .getResults();
}

Value Summary::summarise() {
  Type flag = IntegerType::get(graph.getContext(), 1);
  Term alive = graph.constant(1, flag), plain = alive, inside = alive;
  for (auto [term, value] : killers) {
    Term lives = value == 0 ? term : nullptr, keeps = lives;
    if (isAdditive({term, value})) {
      lives = graph.compare(arith::CmpFPredicate::UNE, term,
                            graph.constant(value, term->type));
      keeps = graph.compare(arith::CmpFPredicate::OEQ, term,
                            graph.constant(0, term->type));
    } else if (!lives) {
      lives = keeps = graph.negate(term);
    }
    alive = graph.combine(Combiner::And, alive, lives);
    plain = graph.combine(Combiner::And, plain, keeps);
  }
  Term bits = graph.combine(Combiner::Or,
                            graph.select(alive, number(aliveBit), number(0)),
                            graph.select(plain, number(0), number(maskedBit)));
  Graph::Positions positions;
  AxisSet within = 0;
  for (unsigned each : members(bits->axes)) {
    GraphAxis old = graph.axes[each];
    StringRef name = old.axis.name.getValue();
    bool whole = old.role == GraphAxis::Whole;
    int64_t size = whole                   ? old.axis.size
                   : pieces.contains(each) ? pieces.at(each)
                                           : 1;
    AffineExpr position = getAffineConstantExpr(0, graph.getContext());
    if (!whole) {
      unsigned outer =
          addAxis(name + "_block", (old.extent + (size - 1)).floorDiv(size));
      position = graph.getPosition(outer) * size;
      if (each == axis) {
        blocks = outer;
      } else {
        rows.push_back(outer);
        row.push_back(graph.getPosition(outer));
        ownRow.push_back(getPiece(each));
      }
    }
    if (size > 1) {
      unsigned inner = addAxis(name + "_within",
                               getAffineConstantExpr(size, graph.getContext()));
      within |= only(inner);
      position = position + graph.getPosition(inner);
    }
    if (!graph.algebra.isBelow(position, old.extent))
      inside = graph.combine(Combiner::And, inside,
                             graph.compare(Test::slt, graph.evaluate(position),
                                           graph.evaluate(old.extent)));
    positions[each] = position;
  }
  bits = graph.select(inside, graph.rewrite(bits, {}, positions), number(0));
  return addKernel("_blocks",
                   "find the blocks of the mask that are dead, and those that "
                   "it leaves whole",
                   {getOutput(graph.reduce(Combiner::Or, bits, within),
                              graph.getPosition(blocks))})
      .front();
}

/// Each row's first live block, and the one after its last.
ValueRange Summary::findEnds(Value bits) {
  Term alive = hasBit(load(bits, row, graph.getPosition(blocks)), aliveBit);
  Term block = toIndex(graph.evaluate(graph.getPosition(blocks)));
  auto find = [&](Combiner combiner, Term yes, Term no) {
    return getOutput(
        graph.reduce(combiner, graph.select(alive, yes, no), only(blocks)));
  };
  Term next = toIndex(graph.evaluate(graph.getPosition(blocks) + 1));
  Term count = toIndex(graph.evaluate(graph.axes[blocks].extent));
  return addKernel("_ends", "find each row's first and last live block",
                   {find(Combiner::Min, block, count),
                    find(Combiner::Max, next, toIndex(number(0)))});
}

/// Each row's first and last step as `findEnds` gives them, and for each step
/// twice the distance to its block, plus 1 if the mask changes that.
ValueRange Summary::compact(Value bits) {
  AffineExpr count = graph.axes[blocks].extent;
  unsigned others =
      addAxis(graph.axes[axis].axis.name.getValue() + "_other", count);
  AffineExpr own = graph.getPosition(blocks), other = graph.getPosition(others);
  auto isBefore = [&](AffineExpr lhs, AffineExpr rhs) {
    return graph.compare(Test::slt, graph.evaluate(lhs), graph.evaluate(rhs));
  };
  auto isAlive = [&](AffineExpr block) {
    return hasBit(load(bits, row, block), aliveBit);
  };
  auto moves = [&](AffineExpr block) {
    return graph.combine(Combiner::And, graph.negate(isAlive(block)),
                         isBefore(block, count - 1));
  };
  Term zero = toIndex(number(0)), one = toIndex(number(1));
  auto countWhere = [&](Term condition) {
    return graph.reduce(Combiner::Add, graph.select(condition, one, zero),
                        only(others));
  };
  Term dead = countWhere(moves(other));
  Term earlier = countWhere(
      graph.combine(Combiner::And, moves(other), isBefore(other, own)));
  Term block = toIndex(graph.evaluate(own));
  Term step =
      graph.select(moves(own), earlier,
                   graph.combine(Combiner::Add, block,
                                 graph.apply<arith::SubIOp>({dead, earlier})));
  Term entry = graph.combine(
      Combiner::Add,
      graph.combine(Combiner::Mul, graph.apply<arith::SubIOp>({step, block}),
                    toIndex(number(2))),
      graph.select(hasBit(load(bits, row, own), maskedBit), one, zero));
  Term end = graph.select(isAlive(count - 1), toIndex(graph.evaluate(count)),
                          toIndex(graph.evaluate(count - 1)));
  return addKernel("_steps", "list each row's live blocks",
                   {getOutput(dead), getOutput(end),
                    getOutput(entry, graph.getSymbol(step))});
}

void Summary::rewriteSteps(Graph::Visitor visit,
                           const Graph::Positions &positions) {
  for (Term &next : stream.next)
    next = graph.rewrite(next, visit, positions);
  for (Output &output : graph.outputs)
    if (output.stream == &stream)
      output.value = graph.rewrite(output.value, visit, positions);
}

/// Lets a term that applies the mask do without it where `unmasked` holds.
Term Summary::skipMask(Term term, Term unmasked) {
  if (llvm::popcount(term->axes & graph.getTiledAxes()) < 2)
    return term;
  auto shortcut = [&](Term quick, Term general) {
    TermNode node{.kind = TermNode::Shortcut,
                  .type = term->type,
                  .operands = {unmasked, quick, general}};
    for (Term part : graph.collect((*general)[0]))
      if (part->kind == TermNode::Load)
        node.operands.push_back(part);
    return graph.get(node);
  };
  for (Killer killer : killers) {
    if (term->is<arith::SelectOp>() && (*term)[0] == killer.term)
      return shortcut((*term)[killer.value == 0 ? 1 : 2], term);
    if (!isAdditive(killer) || !term->is<arith::AddFOp>())
      continue;
    // Only the first operand is computed inside the branch.
    for (unsigned side : {0, 1})
      if (Term mask = (*term)[side], rest = (*term)[1 - side];
          !mask->getNumber() && evaluateGiven(mask, killer.term, 0) == 0)
        return shortcut(rest, graph.withOperands(term, {mask, rest}));
  }
  return term;
}

void Summary::apply(KernelOp bound) {
  AxisSet axes = 0;
  for (Killer killer : killers)
    axes |= killer.term->axes;
  NamedAttrList fixed(
      kernel->getAttrOfType<DictionaryAttr>(summarisedAttrName));
  for (unsigned each : members(axes & graph.getTiledAxes() &
                               ~graph.getAxesWith(GraphAxis::Whole))) {
    const GraphAxis &along = graph.axes[each];
    Attribute size = along.pieceSize
                         ? along.pieceSize
                         : StringAttr::get(graph.getContext(),
                                           "s_" + along.axis.name.getValue());
    auto parameter = dyn_cast<StringAttr>(size);
    std::optional<int64_t> value = parameter ? bound.getParameter(parameter)
                                             : cast<IntegerAttr>(size).getInt();
    if (!value)
      return;
    pieces[each] = *value;
    if (parameter)
      fixed.set(parameter, Builder(kernel).getI64IntegerAttr(*value));
  }
  int64_t step = pieces.at(axis), length = graph.axes[axis].axis.size;
  constexpr size_t maxAxes = sizeof(AxisSet) * 8;
  if ((length >= 0 && length <= 2 * step) ||
      graph.axes.size() + 2 * llvm::popcount(axes) >= maxAxes)
    return;
  for (NamedAttribute entry : fixed)
    kernel.setParameter(entry.getName(),
                        cast<IntegerAttr>(entry.getValue()).getInt());
  kernel->setAttr(summarisedAttrName, fixed.getDictionary(graph.getContext()));

  Value bits = summarise();
  // Blocks that add to one place must agree on the number of each step.
  bool chained = llvm::any_of(graph.outputs, [&](const Output &output) {
    return output.stream == &stream && output.adds;
  });
  ValueRange tables = chained ? findEnds(bits) : compact(bits);
  // A row is a short vector, which each further warp would only read again.
  for (StringRef name : {"warps", "splits"})
    tables[0].getDefiningOp<KernelOp>().setParameter(name, 1);
  auto toPositions = [&](Term count) {
    return graph.combine(Combiner::Mul, count, toIndex(number(step)));
  };
  limitStream(graph, stream, toPositions(loadOwn(tables[0])),
              toPositions(loadOwn(tables[1])));
  Term entry = loadOwn(chained ? bits : tables[2], getPiece(axis));
  Term unmasked = graph.negate(
      hasBit(graph.convert(entry, number(0)->type), chained ? maskedBit : 1));
  rewriteSteps([&](Term term) { return skipMask(term, unmasked); }, {});
  std::string name = Formulas(graph).print(only(axis));
  if (chained)
    return graph.notes.push_back("a summary of the mask gives the first and "
                                 "the last live block of " +
                                 name + "; skip the other steps");
  Term distance =
      toPositions(graph.apply<arith::ShRUIOp>({entry, toIndex(number(1))}));
  rewriteSteps(
      [&](Term term) {
        return term->kind == TermNode::Index && has(term->axes, axis)
                   ? graph.apply<arith::SubIOp>(
                         {term, graph.convert(distance, term->type)})
                   : term;
      },
      {{axis, graph.getPosition(axis) - graph.getSymbol(distance)}});
  graph.notes.push_back("a summary of the mask lists the live blocks of " +
                        name + "; skip the other steps");
}

FailureOr<ArrayMasks> streamAndFindMasks(KernelOp kernel, AxisSizes &sizes,
                                         const Budget &budget) {
  ArrayMasks masks;
  DenseSet<Value> seen;
  auto inspect = [&](Graph &graph) {
    for (const Stream &stream : graph.streams)
      for (Killer killer : findMask(graph, stream))
        for (Term term : graph.collect(killer.term))
          if (term->kind == TermNode::Load &&
              seen.insert(term->source).second) {
            masks.arrays.push_back(arrayTypeOf(term->source));
            masks.additive &= isAdditive(killer);
          }
  };
  if (failed(streamKernel(kernel, sizes, budget, inspect)))
    return failure();
  return masks;
}

LogicalResult streamOverSummaries(KernelOp kernel, KernelOp bound,
                                  AxisSizes &sizes, const Budget &budget) {
  if (failed(streamKernel(kernel, sizes, budget, [&](Graph &graph) {
        for (Stream &stream : graph.streams)
          if (SmallVector<Killer> mask = findMask(graph, stream); !mask.empty())
            Summary(graph, stream, mask, kernel, sizes).apply(bound);
      })))
    return failure();
  // Where the parts of a row's sum end must not depend on other rows' masks.
  if (kernel->hasAttr(summarisedAttrName) &&
      kernel.getParameters().contains("splits"))
    kernel.setParameter("splits", 1);
  return success();
}

} // namespace ncd::diagram
