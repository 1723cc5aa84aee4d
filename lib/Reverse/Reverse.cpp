//===- Reverse.cpp - The functions that reverse mode makes ----------------===//

#include "ncd/Reverse/Reverse.h"

#include "Adjoint.h"
#include "Batches.h"
#include "Normalisers.h"
#include "Steps.h"
#include "ncd/Conversion/LinalgToDiagram/LinalgToDiagram.h"
#include "ncd/Dialect/Diagram/Analysis/AxisSizes.h"
#include "ncd/Dialect/Diagram/Analysis/Derivation.h"
#include "ncd/Dialect/Diagram/Build/Rewriting.h"
#include "ncd/Dialect/Diagram/Transforms/Decompose.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace ncd::diagram {

#define GEN_PASS_DEF_DIAGRAMREVERSE
#include "ncd/Reverse/Passes.inc"

using namespace reversing;

static bool holdsFloats(Type type) {
  return isa<FloatType>(cast<ArrayType>(type).getElementType());
}

static bool hasDerivative(ScatterOp op) {
  return op && (op.getAdd() || !holdsFloats(op.getType()));
}

static LogicalResult checkMath(func::FuncOp function) {
  for (Value argument : function.getArguments())
    if (!isa<ArrayType>(argument.getType()))
      return emitError(argument.getLoc(),
                       "an argument of a diagram must be an array, not ")
             << argument.getType();
  for (Operation &op : function.getOps())
    if (!isa<MapOp, ReduceOp, ContractOp, ConstantOp, IndexOp, ExtentOp, AxisOp,
             ViewOp, GatherOp, UniformOp, ScanOp, TopKOp, func::ReturnOp>(op) &&
        !hasDerivative(dyn_cast<ScatterOp>(op)))
      return op.emitOpError(
          "has no derivative; reverse mode works on 'diagram' "
          "math, before it is scheduled");
  return AxisSizes::compute(function);
}

static FailureOr<SmallVector<unsigned>>
chooseArguments(func::FuncOp function, ArrayRef<unsigned> listed) {
  SmallVector<unsigned> floats;
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
    if (holdsFloats(type))
      floats.push_back(number);
  auto error = [&] {
    return emitError(function.getLoc(), "function '")
           << function.getName() << "' has no ";
  };
  for (unsigned number : listed)
    if (!llvm::is_contained(floats, number))
      return error() << "float argument " << number << " to differentiate by";
  if (floats.empty())
    return error() << "float argument to differentiate by";
  if (llvm::none_of(function.getResultTypes(), holdsFloats))
    return error() << "float result to differentiate";
  return listed.empty() ? floats : llvm::to_vector(listed);
}

/// The part of the joint function that gives `outputs` from `inputs`, under the
/// attributes of `original`. It computes the inputs in `recomputed` for itself.
static func::FuncOp extract(func::FuncOp original, func::FuncOp joint,
                            const Twine &name, ValueRange inputs,
                            ValueRange outputs,
                            const DenseSet<Value> &recomputed = {}) {
  OpBuilder builder(original);
  auto part = func::FuncOp::create(
      builder, original.getLoc(), name.str(),
      builder.getFunctionType(inputs.getTypes(), outputs.getTypes()));
  part->setDiscardableAttrs(original->getDiscardableAttrDictionary());
  part->removeAttr(derivationAttrName);
  for (unsigned number : llvm::seq(original.getNumArguments()))
    part.setArgAttrs(number, original.getArgAttrDict(number));
  Block *body = builder.createBlock(&part.getBody());
  IRMapping mapping;
  for (Value input : inputs) {
    Value argument = body->addArgument(input.getType(), input.getLoc());
    if (!mapping.contains(input) && !recomputed.contains(input))
      mapping.map(input, argument);
  }
  auto isMapped = [&](Value value) { return mapping.contains(value); };
  for (Operation &op : joint.front().without_terminator())
    if (llvm::all_of(op.getOperands(), isMapped) &&
        llvm::none_of(op.getResults(), isMapped))
      builder.clone(op, mapping);
  func::ReturnOp::create(builder, joint.front().back().getLoc(),
                         llvm::map_to_vector(outputs, [&](Value output) {
                           return mapping.lookup(output);
                         }));
  return part;
}

LogicalResult prepareToReverse(ModuleOp module) {
  // The backward pass reads the arguments as they were.
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    for (unsigned number : llvm::seq(function.getNumArguments()))
      function.removeArgAttr(number, "ncd.in_place");
  return success(succeeded(convertLinalgToDiagram(module)) &&
                 succeeded(decomposeToReverse(module)));
}

FailureOr<Reversed> reverse(func::FuncOp function, const Gpu &gpu,
                            const ReverseOptions &options) {
  if (failed(checkMath(function)))
    return failure();
  FailureOr<SmallVector<unsigned>> wrt = chooseArguments(function, options.wrt);
  if (failed(wrt))
    return failure();
  OwningOpRef<func::FuncOp> joint = function.clone();
  joint->removeArgAttrsAttr();
  joint->removeResAttrsAttr();
  if (!options.keepSteps)
    settleAxisOrders(*joint);
  splitIntoSteps(*joint);
  if (!options.keepSteps) {
    splitBatches(*joint);
    exposeLookedUpProducts(*joint);
  }
  if (failed(addGradients(*joint, *wrt, options.split)))
    return failure();
  // The parts of a derivative that need no cotangent, such as masks, can be
  // saved.
  splitIntoSteps(*joint);
  unsigned numArguments = function.getNumArguments();
  unsigned numResults = function.getNumResults();
  Joint halves{*joint, numArguments, numResults};
  if (!options.keepSteps) {
    foldNormalisers(halves, options.split);
    sinkScales(halves);
  }
  Saving saving = chooseSaved(halves, gpu);

  ValueRange outputs = joint->front().back().getOperands();
  SmallVector<Value> inputs(joint->getArguments().take_front(numArguments));
  Reversed reversed{.wrt = *wrt};
  if (options.split) {
    SmallVector<Value> kept(outputs.take_front(numResults));
    llvm::append_range(kept, saving.saved);
    reversed.forward = extract(function, *joint,
                               function.getName() + "_forward", inputs, kept);
    llvm::append_range(inputs, kept);
  }
  llvm::append_range(inputs, joint->getArguments().drop_front(numArguments));
  reversed.backward = extract(
      function, *joint, function.getName() + (options.split ? "_backward" : ""),
      inputs, outputs.drop_front(numResults), saving.recomputed);
  for (func::FuncOp part : {reversed.forward, reversed.backward})
    if (part) {
      options.keepSteps ? removeRedundantOps(part) : joinSteps(part);
      addToDerivation(part, saving.notes);
    }
  function.erase();
  return reversed;
}

namespace {
struct DiagramReversePass : impl::DiagramReverseBase<DiagramReversePass> {
  using Base::Base;

  LogicalResult reverseAll(ModuleOp module) {
    if (!keep.empty() && keep != "forward" && keep != "backward")
      return emitError(module.getLoc(),
                       "'keep' must be 'forward' or 'backward', not '")
             << keep.getValue() << "'";
    FailureOr<Gpu> gpu = getGpu(module);
    if (failed(gpu) || failed(prepareToReverse(module)))
      return failure();
    ReverseOptions options{llvm::to_vector(wrt), split || !keep.empty()};
    for (func::FuncOp function :
         llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (!function.isPublic())
        continue;
      FailureOr<Reversed> reversed = reverse(function, *gpu, options);
      if (failed(reversed))
        return failure();
      if (!keep.empty())
        (keep == "forward" ? reversed->backward : reversed->forward).erase();
    }
    return success();
  }

  void runOnOperation() override {
    if (failed(reverseAll(getOperation())))
      signalPassFailure();
  }
};
} // namespace

} // namespace ncd::diagram
