//===- Split.cpp - Sharing one stream among several blocks ----------------===//

#include "Terms/TermWriter.h"

#include "ncd/Dialect/Diagram/Analysis/Derivation.h"
#include "ncd/Dialect/Diagram/Analysis/Pieces.h"
#include "ncd/Dialect/Diagram/Build/Rewriting.h"
#include "ncd/Dialect/Diagram/IR/Merges.h"
#include "ncd/Dialect/Diagram/Transforms/Transforms.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace ncd::diagram {

/// A rare stream is part of the finish, and stays whole.
static SmallVector<StreamOp> getUsualStreams(KernelOp kernel) {
  return llvm::filter_to_vector(
      kernel.getGroup().getOps<StreamOp>(),
      [](StreamOp stream) { return !stream->hasAttr(rareAttrName); });
}

static StreamOp getStream(KernelOp kernel) {
  return getUsualStreams(kernel).front();
}

/// An accumulator's type with the axis of the parts, and with every axis of the
/// group, so that no two blocks write one element.
static ArrayType getPartType(GroupOp group, RelabelAttr parts, Type type,
                             Level level) {
  auto array = cast<ArrayType>(type);
  SmallVector<Axis> axes;
  if (parts)
    axes.push_back(parts.getAxis());
  for (RelabelAttr relabel : getRelabels(group))
    if (!array.find(relabel.getAxis().name))
      axes.push_back(relabel.getAxis());
  llvm::append_range(axes, array.getAxes());
  return ArrayType::get(axes, array.getElementType(), level);
}

/// The kernel's results that its stream's steps write.
static SmallVector<BlockArgument> getStepResults(KernelOp kernel) {
  return llvm::filter_to_vector(
      kernel.getBody()->getArguments(), [&](BlockArgument result) {
        return getStream(kernel)->isAncestor(*result.user_begin());
      });
}

bool canSplit(KernelOp kernel) {
  GroupOp group = kernel.getGroup();
  SmallVector<StreamOp> streams = getUsualStreams(kernel);
  if (streams.size() != 1 || streams[0].getMerge().empty() ||
      streams[0].getSplit() || kernel.countChainedAxes() ||
      group.getOps<TransferBackOp>().empty())
    return false;
  // A result that the steps write must be theirs alone.
  for (BlockArgument result : kernel.getBody()->getArguments())
    if (!llvm::all_equal(llvm::map_range(result.getUsers(), [&](Operation *op) {
          return streams[0]->isAncestor(op);
        })))
      return false;
  Pieces pieces(kernel);
  // A finish that reduces a matrix needs it whole, in one block.
  auto reducesMatrix = [&](Operation &op) {
    return isa<ReduceOp, ContractOp>(op) && streams[0]->isBeforeInBlock(&op) &&
           llvm::any_of(op.getOperands(), [&](Value operand) {
             return pieces.getTileAxes(&op, arrayTypeOf(operand)).size() > 1;
           });
  };
  return llvm::none_of(*group.getBody(), reducesMatrix) &&
         llvm::all_of(streams[0].getResultTypes(), [&](Type type) {
           return pieces
                      .getTileAxes(streams[0], getPartType(group, {}, type,
                                                           Level::Registers))
                      .size() <= 2;
         });
}

/// A name for the axis of the splits that the kernel does not use.
static StringAttr getFreeName(KernelOp kernel) {
  DenseSet<StringAttr> taken;
  kernel.walk([&](Operation *op) {
    for (Type type : op->getResultTypes())
      if (auto array = dyn_cast<ArrayType>(type))
        for (Axis axis : array.getAxes())
          taken.insert(axis.name);
  });
  auto name = StringAttr::get(kernel.getContext(), "part");
  while (taken.contains(name))
    name = StringAttr::get(kernel.getContext(), name.getValue() + "_");
  return name;
}

/// A copy of the kernel that stops at the end of its share of the stream. Its
/// results are the accumulators, and then what the steps write.
static KernelOp createPartsKernel(KernelOp kernel, RelabelAttr parts) {
  OpBuilder builder(kernel);
  Location loc = kernel.getLoc();
  auto types =
      llvm::map_to_vector(getStream(kernel).getResultTypes(), [&](Type type) {
        return Type(getPartType(kernel.getGroup(), parts, type, Level::Global));
      });
  SmallVector<BlockArgument> written = getStepResults(kernel);
  llvm::append_range(types, ValueRange(ArrayRef(written)).getTypes());
  auto copy = KernelOp::create(builder, loc, types, kernel.getName());
  IRMapping results;
  results.map(written,
              copy.getBody()->getArguments().take_back(written.size()));
  copy->setDiscardableAttrs(kernel->getDiscardableAttrDictionary());
  copy.setParametersAttr(kernel.getParameters());
  builder.setInsertionPointToStart(copy.getBody());
  auto group = cast<GroupOp>(builder.clone(*kernel.getGroup(), results));
  SmallVector<Attribute> axes{parts};
  llvm::append_range(axes, group.getAxes());
  group.setAxesAttr(builder.getArrayAttr(axes));
  for (auto store : llvm::make_early_inc_range(group.getOps<TransferBackOp>()))
    store.erase();

  StreamOp stream = getStream(copy);
  stream.setSplitAttr(parts);
  builder.setInsertionPointToEnd(group.getBody());
  for (auto [result, destination] :
       llvm::zip(stream.getResults(), copy.getBody()->getArguments())) {
    ArrayType type = getPartType(kernel.getGroup(), parts, result.getType(),
                                 Level::Registers);
    Value labelled = MapOp::create(
        builder, loc, type, result,
        [](OpBuilder &, Location, ValueRange element) { return element[0]; });
    TransferBackOp::create(builder, loc, labelled, destination, ValueRange(),
                           builder.getMultiDimIdentityMap(type.getRank()),
                           builder.getArrayAttr({}));
  }
  eraseDeadOps(*group.getBody());
  return copy;
}

/// Groups the axes that were held whole for the sake of the stream's products.
static void groupWholeAxes(KernelOp kernel) {
  GroupOp group = kernel.getGroup();
  auto isBroadcast = [&](StringAttr axis) {
    return !kernel
                .walk([&](Operation *op) {
                  auto store = dyn_cast<TransferBackOp>(op);
                  bool reduces =
                      isa<ReduceOp, ContractOp>(op) &&
                      llvm::is_contained(op->getAttrOfType<ArrayAttr>("axes"),
                                         axis);
                  return reduces || (store && !store.getPartType().find(axis))
                             ? WalkResult::interrupt()
                             : WalkResult::advance();
                })
                .wasInterrupted();
  };
  Builder builder(kernel);
  TransferBackOp store = *group.getOps<TransferBackOp>().begin();
  auto relabels = llvm::to_vector(group.getAxes());
  for (Axis axis : store.getPartType().getAxes())
    if (axis.size > 1 && !findRelabel(store, axis.name) &&
        isBroadcast(axis.name))
      relabels.push_back(
          RelabelAttr::get(kernel.getContext(), axis,
                           builder.getStringAttr("g_" + axis.name.getValue())));
  group.setAxesAttr(builder.getArrayAttr(relabels));
}

/// Turns the kernel's stream into one along the parts, whose step is the merge.
static void mergeParts(KernelOp kernel, KernelOp source, RelabelAttr parts) {
  StreamOp stream = getStream(kernel);
  Location loc = stream.getLoc();
  OpBuilder builder(stream);
  bool manyAtOnce = addsUpVectors(stream);
  auto steps =
      manyAtOnce ? RelabelAttr::get(kernel.getContext(), parts.getAxis(),
                                    builder.getStringAttr(
                                        "s_" + parts.getAxis().name.getValue()))
                 : parts;
  auto merging = StreamOp::create(
      builder, loc, stream.getResultTypes(), builder.getArrayAttr(steps),
      stream.getInits(), nullptr, nullptr, RelabelAttr());
  merging.getStep().takeBody(stream.getMerge());
  Block &step = merging.getStep().front();
  builder.setInsertionPointToStart(&step);
  unsigned count = stream.getNumResults();
  for (auto [argument, stored] :
       llvm::zip(step.getArguments().drop_front(count), source.getResults())) {
    ArrayType type = getPartType(kernel.getGroup(), parts, argument.getType(),
                                 Level::Registers);
    Value part =
        TransferOp::create(builder, loc, type, stored, ValueRange(),
                           builder.getMultiDimIdentityMap(type.getRank()),
                           builder.getArrayAttr({}));
    // One part is the same all along the added axes, so this just drops them.
    auto added = llvm::map_to_vector(
        type.getAxes().drop_back(arrayTypeOf(argument).getRank()),
        [](Axis axis) { return Attribute(axis.name); });
    argument.replaceAllUsesWith(
        ReduceOp::create(builder, loc, argument.getType(),
                         manyAtOnce ? Combiner::Add : Combiner::Max, part,
                         builder.getArrayAttr(added)));
  }
  step.eraseArguments(count, count);
  stream.replaceAllUsesWith(merging);
  stream.erase();
  eraseDeadOps(*merging->getBlock());

  groupWholeAxes(kernel);
  kernel.setName((kernel.getName() + "_merge").str());
  kernel.walk([&](StreamOp rare) {
    auto fixed = llvm::map_to_vector(getRelabels(rare), [&](RelabelAttr each) {
      auto parameter = dyn_cast<StringAttr>(each.getSize());
      std::optional<int64_t> size =
          parameter ? kernel.getParameter(parameter) : std::nullopt;
      return Attribute(size ? RelabelAttr::get(kernel.getContext(),
                                               each.getAxis(),
                                               builder.getI64IntegerAttr(*size))
                            : each);
    });
    rare.setAxesAttr(builder.getArrayAttr(fixed));
  });
  kernel.setParametersAttr(builder.getDictionaryAttr({}));
  kernel->removeAttr(derivationAttrName);
  for (Operation *loop :
       {kernel.getGroup().getOperation(), merging.getOperation()})
    for (RelabelAttr relabel : getRelabels(loop))
      if (auto parameter = dyn_cast<StringAttr>(relabel.getSize()))
        kernel.setParameter(parameter, std::nullopt);
}

/// Leaves to `first` the results that `kernel` no longer writes.
static KernelOp handOverResults(KernelOp kernel, KernelOp first) {
  BitVector moved(kernel.getNumResults());
  for (BlockArgument result : kernel.getBody()->getArguments())
    moved[result.getArgNumber()] = result.use_empty();
  if (moved.none())
    return kernel;
  for (auto [number, result] :
       llvm::zip(moved.set_bits(), first.getResults().take_back(moved.count())))
    kernel.getResult(number).replaceAllUsesWith(result);
  kernel.getBody()->eraseArguments(moved);
  return cast<KernelOp>(IRRewriter(kernel).eraseOpResults(kernel, moved));
}

SmallVector<KernelOp> splitKernel(KernelOp kernel) {
  if (findMergedStream(kernel))
    return {kernel};
  int64_t splits = kernel.getParameter("splits").value_or(1);
  NamedAttrList parameters(kernel.getParameters());
  parameters.erase("splits");
  parameters.erase("launches");
  kernel.setParametersAttr(parameters.getDictionary(kernel.getContext()));
  if (splits == 1 || !canSplit(kernel))
    return {kernel};

  Builder builder(kernel);
  auto parts =
      RelabelAttr::get(kernel.getContext(), Axis{getFreeName(kernel), splits},
                       builder.getI64IntegerAttr(1));
  KernelOp first = createPartsKernel(kernel, parts);
  mergeParts(kernel, first, parts);
  kernel = handOverResults(kernel, first);
  addToDerivation(
      first, llvm::formatv("split the stream among {0} blocks", splits).str());
  addToDerivation(kernel,
                  llvm::formatv("merge the {0} accumulators in order, and "
                                "finish",
                                splits)
                      .str());
  return {first, kernel};
}

} // namespace ncd::diagram
