//===- Narrow.cpp - Sums of quantized operands ----------------------------===//

#include "Narrow.h"
#include "Terms/Queries.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/Analysis/Pieces.h"
#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"
#include "ncd/Support/Packing.h"

using namespace mlir;

namespace ncd::diagram {

/// Whether an array is an argument, perhaps under other names.
static bool liesAsGiven(Value array) {
  auto view = array.getDefiningOp<ViewOp>();
  return view ? view.getMap().isIdentity() && liesAsGiven(view.getSource())
              : isa<BlockArgument>(array);
}

static void turnOperand(ContractOp op, unsigned side) {
  // A round trip for an element takes as long as the products with several
  // hundred rows gain.
  constexpr double manyRows = 1024;
  constexpr int64_t alignedRow = 16;
  Value operand = op->getOperand(side);
  Axes summed = axesWithout(axesOf(operand), axesOf(op));
  Axes rows = axesWithout(axesOf(op), axesOf(operand));
  Axes turned = axesWithout(axesOf(operand), summed);
  if (!liesAsGiven(operand) || summed.size() != 1 || summed[0].isDynamic() ||
      summed[0].size % alignedRow != 0 || axesOf(operand).back().size == 1 ||
      axesOf(operand).back() == summed[0] ||
      countTypicalElements(rows) < manyRows)
    return;
  turned.push_back(summed[0]);
  ArrayBuilder builder(op->getParentOfType<func::FuncOp>());
  builder.setInsertionPoint(op);
  builder.setLoc(op.getLoc());
  Value copy = builder.view(operand, builder.space.at(axesOf(operand)), turned);
  if (Operation *view = copy.getDefiningOp<ViewOp>()) {
    view->setAttr(storedAttrName, builder.getUnitAttr());
    op->setOperand(side, copy);
  }
}

void turnNarrowOperands(func::FuncOp function, const Budget &budget) {
  for (ContractOp op : function.getOps<ContractOp>()) {
    Type type = elementTypeOf(op.getLhs());
    if (getElementBytes(type) != 1 || type != elementTypeOf(op.getRhs()))
      continue;
    Placement placement = placeLargeProduct(type, elementTypeOf(op), budget.gpu,
                                            /*tf32=*/false);
    if (placement.instruction &&
        placement.instruction->places == MatrixInstruction::RowsAlongK)
      for (unsigned side : {0, 1})
        turnOperand(op, side);
  }
}

/// Those of `axes` that a load has, innermost first, if they leave no gaps.
static std::optional<SmallVector<unsigned>> getDigits(Graph &graph, Term load,
                                                      AxisSet axes) {
  auto getStrideOf = [&](unsigned axis) {
    return getStride(graph, arrayTypeOf(load->source), load->indices, axis);
  };
  SmallVector<unsigned> order = members(load->axes & axes);
  llvm::stable_sort(order, [&](unsigned a, unsigned b) {
    return getStrideOf(a) < getStrideOf(b);
  });
  for (auto [inner, outer] :
       llvm::zip(order, llvm::drop_begin(order, !order.empty())))
    if (getStrideOf(inner) * countElements(graph, only(inner)) !=
        getStrideOf(outer))
      return std::nullopt;
  return order;
}

SmallVector<unsigned> findPackedAxes(Graph &graph, Term sum) {
  if (!sum->isReduction() || llvm::popcount(sum->over) < 2)
    return {};
  SmallVector<unsigned> digits;
  constexpr double mostFields = 32;
  bool quantized = false, shared = false;
  for (Term term : graph.collect(sum)) {
    // A lookup in a table of values lies along no axis.
    if (term->kind != TermNode::Load || !(term->axes & sum->over) ||
        (term->indices.size() == 1 && !term->operands.empty() &&
         term->operands[0]->axes == term->axes))
      continue;
    std::optional<SmallVector<unsigned>> own =
        getDigits(graph, term, sum->over);
    if (!own)
      return {};
    if (own->size() == size_t(llvm::popcount(sum->over)))
      digits = *own;
    else
      shared = true;
    // The words of a matrix lack at most the axis of their fields.
    quantized |= (term->type.isInteger() || term->type.isFloat(8)) &&
                 !term->type.isInteger(1) && (term->axes & ~sum->over) &&
                 countElements(graph, sum->over & ~term->axes) <= mostFields &&
                 !llvm::is_contained(sum->operands, term);
  }
  return quantized && shared ? digits : SmallVector<unsigned>();
}

SmallVector<unsigned> findScaledAxes(Graph &graph, Term product,
                                     unsigned side) {
  Term operand = (*product)[side];
  AxisSet axes = product->axes & ~(*product)[1 - side]->axes, reduced = 0;
  if (operand->kind != TermNode::Load || getElementBytes(operand->type) != 1 ||
      llvm::popcount(axes) < 2)
    return {};
  SmallVector<Term> terms = graph.collect();
  for (Term term : terms) {
    // A mask bounds a stream only along axes that stay as they are.
    if (term->kind == TermNode::Index && (term->axes & axes))
      return {};
    reduced |= term->over;
  }
  auto digits =
      getDigits(graph, operand, axes).value_or(SmallVector<unsigned>());
  auto isScale = [&](Term term) {
    return term->kind == TermNode::Load && (term->axes & axes) &&
           !has(term->axes, digits.front()) && (term->axes & reduced & ~axes);
  };
  return !digits.empty() && llvm::any_of(terms, isScale)
             ? digits
             : SmallVector<unsigned>();
}

/// `sum + product·scale`, for a step that has one position of the summed axes.
static Term addInOneInstruction(Graph &graph, Term next) {
  AxisSet tiled = graph.getTiledAxes();
  if (!next->is<arith::AddFOp>() || (*next)[1]->kind != TermNode::Reduce ||
      ((*next)[1]->over & tiled))
    return next;
  Term part = (*next)[1], summand = (*part)[0];
  if (!summand->is<arith::MulFOp>() ||
      !containsTerm(
          summand, [&](Term term) { return isMatrixProduct(term, tiled); },
          [](Term term) { return term->is<arith::MulFOp>(); }))
    return next;
  NamedAttribute fuse = getFastMath(graph, arith::FastMathFlags::contract);
  summand = graph.apply<arith::MulFOp>(summand->operands, {}, fuse);
  return graph.apply<arith::AddFOp>(
      {(*next)[0], graph.withOperands(part, summand)}, {}, fuse);
}

/// f32 has over twice the digits of a 16-bit float, so a sum or a product that
/// is rounded to one and then to the other is the same as if rounded once.
static Term stayNarrow(Graph &graph, Term term) {
  if (!term->is<arith::TruncFOp>() || getElementBytes(term->type) != 2)
    return term;
  Term wide = (*term)[0];
  auto isWidened = [&](Term operand) {
    return operand->is<arith::ExtFOp>() && (*operand)[0]->type == term->type;
  };
  if (!wide->is<arith::AddFOp, arith::SubFOp, arith::MulFOp>() ||
      !llvm::all_of(wide->operands, isWidened))
    return term;
  return graph.scalar(*wide->name, term->type,
                      {(*(*wide)[0])[0], (*(*wide)[1])[0]},
                      DictionaryAttr::get(graph.getContext()));
}

void shortenNarrowSteps(Graph &graph) {
  AxisSet streamed = graph.getAxesWith(GraphAxis::Streamed);
  auto isPacked = [&](Term term) {
    return llvm::any_of(members(term->axes), [&](unsigned axis) {
      return getPacking(term->indices, axis,
                        getTypicalSize(graph.axes[axis].axis)) > 1;
    });
  };
  DenseMap<Term, Term> unpacked;
  auto unpack = [&](Term term) {
    if (!term->is<arith::SIToFPOp, arith::UIToFPOp>() ||
        !((term->axes & streamed) || containsTerm(term, isPacked)))
      return term;
    Term &known = unpacked[term];
    return known = known ? known : unpackField(graph, term);
  };
  for (Stream &stream : graph.streams)
    for (Term &next : stream.next)
      next = addInOneInstruction(graph, graph.rewrite(next, unpack));
  graph.rewriteOutputs(
      [&](Term term) { return stayNarrow(graph, unpack(term)); });
}

} // namespace ncd::diagram
