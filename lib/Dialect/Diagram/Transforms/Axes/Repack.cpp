//===- Repack.cpp - Copying operands to where loads are wide --------------===//

#include "ncd/Dialect/Diagram/Transforms/Repack.h"

#include "Taps.h"
#include "Terms/Queries.h"
#include "Terms/SideKernels.h"
#include "Terms/TermReader.h"
#include "Terms/TermWriter.h"

#include "llvm/ADT/MapVector.h"

#include <numeric>

using namespace mlir;

namespace ncd::diagram {
namespace {

/// A load that a product multiplies or a window's reduction takes, perhaps
/// after element-wise ops.
struct Operand {
  Term load;
  /// Its axes that are summed over, and the others along which tiles can run:
  /// in a matrix product, those that only this side has.
  AxisSet summed, own;

  ArrayRef<Axis> getDims() const { return arrayTypeOf(load->source).getAxes(); }
  int64_t getWidth() const {
    return std::max<int64_t>(16 / getElementBytes(load->type), 1);
  }
};

/// A copy of an array.
struct Packing {
  /// The array's dimensions in their new order.
  SmallVector<unsigned> order;
  /// The axis that runs along the last, and its size there.
  unsigned axis;
  int64_t size;
  /// For each of the array's dimensions, the step between the positions kept.
  SmallVector<int64_t> steps;
};

class Planner {
public:
  explicit Planner(Graph &graph) : graph(graph), terms(graph.collect()) {}
  void run(KernelOp kernel);

  llvm::MapVector<Value, Packing> packings;
  double flops = 0;

private:
  std::optional<unsigned> findRun(AffineExpr index, int64_t width);
  AxisSet findSliding(ArrayRef<Operand> operands);
  SmallVector<Operand> findOperands(Term reduction);
  SmallVector<int64_t> findSteps(Value source, KernelOp kernel);
  bool mayLengthen(unsigned axis) const;
  bool isContiguous(const Operand &operand, AxisSet side) const;
  std::optional<Packing> choosePacking(const Operand &operand, AxisSet sliding);
  void addScales(Term sum, KernelOp kernel);

  Graph &graph;
  SmallVector<Term> terms;
};

} // namespace

static bool isUntiled(KernelOp kernel) {
  return !kernel.getGroup() && kernel.getOps<StreamOp>().empty() &&
         !kernel->hasAttr("streamed");
}

/// The axis along which an index goes in aligned runs of `width`, if any.
std::optional<unsigned> Planner::findRun(AffineExpr index, int64_t width) {
  auto [products, constant] = graph.algebra.getSummands(index);
  llvm::erase_if(products, [&](auto each) { return each.second % width == 0; });
  if (constant % width != 0 || products.size() != 1 || products[0].second != 1)
    return std::nullopt;
  auto dim = dyn_cast<AffineDimExpr>(products[0].first);
  return dim ? std::optional(dim.getPosition()) : std::nullopt;
}

AxisSet Planner::findSliding(ArrayRef<Operand> operands) {
  AxisSet sliding = 0;
  for (const Operand &operand : operands)
    for (AffineExpr index : operand.load->indices)
      if (!findRun(index, operand.getWidth()))
        sliding |= graph.getAxesOf(index);
  return sliding;
}

SmallVector<Operand> Planner::findOperands(Term reduction) {
  SmallVector<Operand> operands;
  bool isProduct = reduction->kind == TermNode::Contract;
  for (auto [side, summand] : llvm::enumerate(reduction->operands)) {
    AxisSet others = isProduct ? (*reduction)[1 - side]->axes : 0;
    auto add = [&](Term term) {
      Operand operand{term,
                      term->axes & reduction->over &
                          (isProduct ? others : term->axes),
                      term->axes & reduction->axes & ~others};
      if (term->kind == TermNode::Load && operand.summed && operand.own)
        operands.push_back(operand);
      return false;
    };
    containsTerm(summand, add,
                 [](Term term) { return term->kind == TermNode::Scalar; });
  }
  if (isProduct)
    return operands;
  // Any other reduction reads its data again only if it slides a window. Taps
  // that can share their loads need no copy.
  auto slides = [&](const Operand &operand) {
    return llvm::any_of(operand.load->indices, [&](AffineExpr index) {
      AxisSet axes = graph.getAxesOf(index);
      return (axes & operand.summed) && (axes & operand.own) &&
             graph.getSymbols(index).empty() &&
             !findRun(index, operand.getWidth());
    });
  };
  auto shares = [&](const Operand &operand) {
    return findTaps(graph, operand.load).has_value();
  };
  if (llvm::none_of(operands, slides) || llvm::any_of(operands, shares))
    operands.clear();
  return operands;
}

/// The kernel that could write an array in another order, if none but
/// `readers` needs the present one.
static KernelOp findFreeWriter(Value source, ArrayRef<KernelOp> readers) {
  auto writer = source.getDefiningOp<KernelOp>();
  // A kernel that reduces has chosen the axes of its tiles for that.
  if (!writer || !isUntiled(writer) || writer.getUpdated() ||
      !writer.getOps<ReduceOp>().empty() || !writer.getOps<ScanOp>().empty())
    return {};
  auto isInReader = [&](Operation *user) {
    return llvm::any_of(readers, [&](KernelOp reader) {
      return reader->isProperAncestor(user);
    });
  };
  return llvm::all_of(source.getUsers(), isInReader) ? writer : KernelOp();
}

/// A copy leaves out the rows that every load steps over. It is whole if the
/// array's writer could make it.
SmallVector<int64_t> Planner::findSteps(Value source, KernelOp kernel) {
  ArrayRef<Axis> dims = arrayTypeOf(source).getAxes();
  SmallVector<int64_t> steps(dims.size(),
                             findFreeWriter(source, kernel) ? 1 : 0);
  for (Term term : terms)
    if (term->kind == TermNode::Load && term->source == source)
      for (auto [step, index] : llvm::zip(steps, term->indices))
        step = std::gcd(step, index.getLargestKnownDivisor());
  for (auto [step, dim] : llvm::zip(steps, dims))
    if (step == 0 || dim.isDynamic() || &dim == &dims.back())
      step = 1;
  return steps;
}

/// Whether more positions along an axis change nothing: they load zeros, only
/// products of those are summed, and nothing is stored.
bool Planner::mayLengthen(unsigned axis) const {
  auto isZero = [&](Term term) {
    while (term->is<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp>())
      term = (*term)[0];
    return term->kind == TermNode::Load &&
           endsWithAxis(graph, arrayTypeOf(term->source), term->indices, axis);
  };
  return !graph.axes[axis].axis.isDynamic() &&
         llvm::all_of(terms,
                      [&](Term term) {
                        if (term->kind == TermNode::Load)
                          return !has(term->axes, axis) || isZero(term);
                        if (term->kind == TermNode::Index)
                          return !has(term->axes, axis);
                        return !has(term->over | term->scan.along, axis) ||
                               (term->kind == TermNode::Contract &&
                                llvm::all_of(term->operands, isZero));
                      }) &&
         llvm::all_of(graph.outputs, [&](const Output &output) {
           return !has(output.axes, axis) ||
                  endsWithAxis(graph, output.type, output.indices, axis);
         });
}

/// Whether the last dimensions are whole axes of one side, which give aligned
/// runs once they are merged.
bool Planner::isContiguous(const Operand &operand, AxisSet side) const {
  int64_t run = 1;
  for (auto [dim, index] :
       llvm::reverse(llvm::zip(operand.getDims(), operand.load->indices))) {
    auto axis = dyn_cast<AffineDimExpr>(index);
    if (dim.size != 1 &&
        (!axis || !has(side, axis.getPosition()) ||
         graph.axes[axis.getPosition()].axis.size != dim.size || dim.size <= 0))
      return false;
    run *= dim.size % operand.getWidth();
    if (run % operand.getWidth() == 0)
      return true;
  }
  return false;
}

/// Puts last the innermost dimension that tiles can run along. Nothing if the
/// array is as good as it gets.
std::optional<Packing> Planner::choosePacking(const Operand &operand,
                                              AxisSet sliding) {
  ArrayRef<Axis> dims = operand.getDims();
  ArrayRef<AffineExpr> indices = operand.load->indices;
  AxisSet sides = operand.summed | operand.own;
  int64_t width = operand.getWidth();
  bool last = true;
  for (unsigned dim = dims.size(); dim-- > 0; last &= dims[dim].size == 1) {
    std::optional<unsigned> axis = findRun(indices[dim], width);
    if (!axis || !has(sides & ~sliding, *axis))
      continue;
    // Dynamic rows get a twin of the kernel for when they are aligned.
    bool aligned = dims[dim].isDynamic() ? last : dims[dim].size % width == 0;
    if (aligned && last)
      return std::nullopt;
    if (!aligned && (dims[dim].isDynamic() || !mayLengthen(*axis)))
      continue;
    // A window's groups stay beside their channels, where TMA expects them.
    unsigned first = dim;
    while (first > 0 && (operand.load->axes & sliding) &&
           (graph.getAxesOf(indices[first - 1]) & ~sides))
      --first;
    Packing packing{llvm::to_vector(llvm::seq<unsigned>(dims.size())), *axis,
                    int64_t(llvm::alignTo(dims[dim].size, width))};
    auto *begin = packing.order.begin();
    std::rotate(begin + first, begin + dim + 1, packing.order.end());
    return packing;
  }
  return std::nullopt;
}

/// In `Σ_g (Σ_k x[m, g, k]·w[n, g, k])·scale[m, g]`, a step needs a column of
/// the scales. With `g` first that is a row, which a producer can load.
void Planner::addScales(Term sum, KernelOp kernel) {
  SmallVector<Term> products, loads;
  auto add = [&](Term term) {
    if (term->kind == TermNode::Contract)
      products.push_back(term);
    else if (term->kind == TermNode::Load && term->operands.empty())
      loads.push_back(term);
    return false;
  };
  for (Term factor : sum->operands)
    containsTerm(factor, add,
                 [](Term term) { return term->kind == TermNode::Scalar; });
  for (Term product : products)
    for (Term load : loads) {
      AxisSet left = (*product)[0]->axes & product->axes;
      AxisSet right = (*product)[1]->axes & product->axes;
      AxisSet own = load->axes & (left ^ right);
      ArrayRef<Axis> dims = arrayTypeOf(load->source).getAxes();
      if (dims.size() < 2 || load->source == kernel.getUpdated() || !own ||
          (own != (left & ~right) && own != (right & ~left)) ||
          !(graph.getAxesOf(load->indices.back()) & left & right & sum->over))
        continue;
      int64_t width = Operand{load}.getWidth();
      Axis rows = dims.end()[-2];
      std::optional<unsigned> axis = findRun(load->indices.end()[-2], width);
      if (!axis || !has(own, *axis) ||
          (!rows.isDynamic() && rows.size % width != 0))
        continue;
      Packing packing{llvm::to_vector(llvm::seq<unsigned>(dims.size())), *axis,
                      rows.size};
      std::rotate(packing.order.begin(), packing.order.end() - 1,
                  packing.order.end());
      packings.try_emplace(load->source, packing);
    }
}

void Planner::run(KernelOp kernel) {
  // About this many FLOPs of the tensor cores take as long as one elsewhere.
  constexpr double scalarWeight = 16;
  for (Term reduction : terms) {
    if (!reduction->isReduction())
      continue;
    addScales(reduction, kernel);
    SmallVector<Operand> operands = findOperands(reduction);
    flops += 2 * countElements(graph, reduction->axes | reduction->over) *
             (reduction->kind == TermNode::Contract ? 1
              : operands.empty()                    ? 0
                                                    : scalarWeight);
    AxisSet sliding = findSliding(operands), innermost = 0;
    auto add = [&](const Operand &operand) {
      std::optional<Packing> packing = choosePacking(operand, sliding);
      if (!packing || operand.load->source == kernel.getUpdated())
        return;
      innermost |= only(packing->axis);
      packings.try_emplace(operand.load->source, *packing);
    };
    for (const Operand &operand : operands)
      if (!isContiguous(operand, operand.summed) &&
          !isContiguous(operand, operand.own))
        add(operand);
    // Both sides must merge the summed axes in one order.
    for (const Operand &operand : operands)
      if (((innermost | sliding) & operand.summed) &&
          isContiguous(operand, operand.summed))
        add(operand);
  }
  for (auto &[source, packing] : packings) {
    packing.steps = findSteps(source, kernel);
    packing.steps[packing.order.back()] = 1;
  }
}

bool mayRepack(KernelOp kernel) {
  auto isIndirect = [](TransferOp transfer) {
    return llvm::any_of(transfer.getMap().getResults(),
                        llvm::IsaPred<AffineBinaryOpExpr>);
  };
  return isUntiled(kernel) && !kernel->hasAttr(repackedAttrName) &&
         (!kernel.getOps<ContractOp>().empty() ||
          (!kernel.getOps<ReduceOp>().empty() &&
           llvm::any_of(kernel.getOps<TransferOp>(), isIndirect)));
}

double countAwkwardFlops(KernelOp kernel, const AxisSizes &sizes) {
  Graph graph(sizes, kernel.getLoc());
  // Tiling reports what cannot be read.
  ScopedDiagnosticHandler quiet(kernel.getContext(),
                                [](Diagnostic &) { return success(); });
  if (!mayRepack(kernel) || failed(readKernel(graph, kernel)))
    return 0;
  Planner planner(graph);
  planner.run(kernel);
  return planner.packings.empty() ? 0 : planner.flops;
}

static KernelOp addCopy(Value source, const Packing &packing, KernelOp reader,
                        const Twine &name, AxisSizes &sizes) {
  Graph graph(sizes, reader.getLoc());
  ArrayType type = arrayTypeOf(source);
  SmallVector<Axis> dims(type.getAxes()), packed;
  bool pads = std::exchange(dims[packing.order.back()].size, packing.size) !=
              packing.size;
  for (auto [dim, step] : llvm::zip(dims, packing.steps))
    dim.size = llvm::divideCeilSigned(dim.size, step);
  Output output;
  auto indices = llvm::map_to_vector(dims, [&](Axis dim) {
    return dim.size == 1 ? getAffineConstantExpr(0, graph.getContext())
                         : graph.getPosition(graph.addAxis(dim));
  });
  for (unsigned dim : packing.order) {
    packed.push_back(dims[dim]);
    output.indices.push_back(indices[dim]);
    output.axes |= graph.getAxesOf(indices[dim]);
  }
  for (auto [index, step] : llvm::zip(indices, packing.steps))
    index = index * step;
  output.value = graph.load(source, indices);
  output.type = ArrayType::get(packed, type.getElementType());
  graph.outputs = {output};
  graph.notes = {("copy an operand with " + packed.back().name.getValue() +
                  " last" + (pads ? ", padded with zeros" : "") +
                  ", so that it can be loaded 16 bytes at a time")
                     .str()};
  KernelOp copy = addSharedKernel(graph, reader, name, sizes);
  copy->setAttr(repacksAttrName, UnitAttr::get(graph.getContext()));
  return copy;
}

SmallVector<KernelOp> repackOperands(KernelOp kernel, AxisSizes &sizes) {
  Graph graph(sizes, kernel.getLoc());
  if (failed(readKernel(graph, kernel)))
    return {};
  Planner planner(graph);
  planner.run(kernel);
  SmallVector<KernelOp> added;
  DenseMap<Value, Value> copies;
  for (const auto &[source, packing] : planner.packings) {
    KernelOp copy =
        addCopy(source, packing, kernel,
                kernel.getName() + "_repack" + Twine(copies.size()), sizes);
    if (copy->use_empty())
      added.push_back(copy);
    copies[source] = copy.getResult(0);
  }
  graph.rewriteOutputs([&](Term term) {
    if (term->kind != TermNode::Load || !copies.contains(term->source))
      return term;
    const Packing &packing = planner.packings[term->source];
    return graph.load(copies[term->source],
                      llvm::map_to_vector(packing.order, [&](unsigned dim) {
                        return term->indices[dim].floorDiv(packing.steps[dim]);
                      }));
  });
  for (const auto &[source, packing] : planner.packings)
    if (arrayTypeOf(source).getAxes()[packing.order.back()].size !=
        packing.size) {
      int64_t &size = graph.axes[packing.axis].axis.size;
      size = std::max(size, packing.size);
    }
  writeKernel(graph, kernel, sizes, /*grouped=*/false);
  kernel->setAttr(repackedAttrName, UnitAttr::get(kernel.getContext()));
  return added;
}

KernelOp findCopyWriter(KernelOp copy, KernelOp reader) {
  Value source = (*copy.getOps<TransferOp>().begin()).getSource();
  return std::ranges::is_permutation(arrayTypeOf(source).getAxes(),
                                     arrayTypeOf(copy.getResult(0)).getAxes())
             ? findFreeWriter(source, {copy, reader})
             : KernelOp();
}

void foldCopy(KernelOp copy, KernelOp writer) {
  auto result =
      cast<OpResult>((*copy.getOps<TransferOp>().begin()).getSource());
  ArrayType packed = arrayTypeOf(copy.getResult(0));
  auto order = llvm::map_to_vector(packed.getAxes(), [&](Axis axis) {
    return unsigned(arrayTypeOf(result).find(axis.name).value());
  });
  BlockArgument written =
      writer.getBody()->getArgument(result.getResultNumber());
  for (Operation *user : written.getUsers()) {
    auto store = cast<TransferBackOp>(user);
    store.setMap(store.getMap().getSubMap(order));
  }
  written.setType(packed);
  result.setType(packed);
  copy.getResult(0).replaceAllUsesWith(result);
  copy.erase();
}

} // namespace ncd::diagram
