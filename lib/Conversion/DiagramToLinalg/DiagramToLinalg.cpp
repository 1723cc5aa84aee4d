//===- DiagramToLinalg.cpp - A diagram's function, sizes and buffers ------===//

#include "ncd/Conversion/DiagramToLinalg/DiagramToLinalg.h"

#include "Math.h"
#include "ncd/Conversion/DiagramToTiles/DiagramToTiles.h"
#include "ncd/Dialect/Diagram/Analysis/AxisSizes.h"
#include "ncd/Dialect/Diagram/Analysis/AxisUses.h"
#include "ncd/Dialect/Diagram/Analysis/Replacements.h"
#include "ncd/Dialect/Diagram/Build/AxisNames.h"
#include "ncd/Dialect/Diagram/Transforms/Decompose.h"
#include "ncd/Runtime/Limits.h"
#include "ncd/Schedule/Schedule.h"
#include "ncd/Support/Interval.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {
#define GEN_PASS_DEF_CONVERTDIAGRAMTOLINALG
#include "ncd/Conversion/DiagramToLinalg/Passes.inc"
} // namespace ncd

namespace {

/// Fills `target`, a copy of a diagram's function without a body.
class FunctionLowering {
public:
  FunctionLowering(func::FuncOp source, func::FuncOp target,
                   const AxisSizes &sizes)
      : source(source), target(target), sizes(sizes),
        b(source.getLoc(), source.getContext()) {}

  LogicalResult run();

private:
  void addArguments();
  Value evaluate(AffineExpr size);
  std::string describe(AffineExpr size) const;
  void addSizes();
  void shareBuffers();
  Value getTensor(Value array);
  Value getBuffer(Value array);
  LogicalResult lower(KernelOp kernel);
  LogicalResult lower(func::ReturnOp op);
  LogicalResult lower(Operation *op);

  func::FuncOp source, target;
  const AxisSizes &sizes;
  ImplicitLocOpBuilder b;
  SmallVector<Value> dimensions;
  DenseMap<AffineExpr, Value> evaluated;
  DenseMap<Value, Value> tensors, buffers;
};

} // namespace

static MemRefType getBufferType(Value array) {
  return MemRefType::get(arrayTypeOf(array).getShape(), elementTypeOf(array));
}

void FunctionLowering::addArguments() {
  Block &body = target.getBody().emplaceBlock();
  b.setInsertionPointToEnd(&body);
  for (BlockArgument argument : source.getArguments()) {
    tensors[argument] = body.addArgument(getTensorType(arrayTypeOf(argument)),
                                         argument.getLoc());
    target.setArgAttr(argument.getArgNumber(), "ncd.axes",
                      b.getArrayAttr(llvm::map_to_vector(
                          axesOf(argument),
                          [](Axis axis) -> Attribute { return axis.name; })));
  }
}

static unsigned countNestedRemainders(AffineExpr expr) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  return binary ? std::max(countNestedRemainders(binary.getLHS()),
                           countNestedRemainders(binary.getRHS())) +
                      (expr.getKind() == AffineExprKind::Mod)
                : 0;
}

Value FunctionLowering::evaluate(AffineExpr size) {
  Value &value = evaluated[size];
  if (value)
    return value;
  if (auto source = dyn_cast<AffineSymbolExpr>(size))
    return value = dimensions[source.getPosition()];
  auto map = AffineMap::get(0, dimensions.size(), size);
  // Upstream's simplifier writes a dividend twice for each remainder. It leaves
  // a maximum alone, here and wherever the size is used.
  constexpr unsigned maxRemainders = 4;
  if (countNestedRemainders(size) > maxRemainders)
    return value = affine::AffineMaxOp::create(b, map, dimensions);
  return value = getValueOrCreateConstantIndexOp(
             b, b.getLoc(),
             affine::makeComposedFoldedAffineApply(
                 b, b.getLoc(), map, getAsOpFoldResult(dimensions)));
}

std::string FunctionLowering::describe(AffineExpr size) const {
  if (std::optional<int64_t> number = ncd::getNumber(size))
    return std::to_string(*number);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(size)) {
    AxisSizes::Source from = sizes.getSources()[symbol.getPosition()];
    return llvm::formatv("size({0} of argument {1})", from.axis.getValue(),
                         from.argument);
  }
  auto binary = cast<AffineBinaryOpExpr>(size);
  constexpr std::array signs{"+", "*", "mod", "floordiv", "ceildiv"};
  return llvm::formatv("({0} {1} {2})", describe(binary.getLHS()),
                       signs[unsigned(size.getKind())],
                       describe(binary.getRHS()));
}

/// Computes every dynamic size at the function's start, and checks them.
void FunctionLowering::addSizes() {
  for (AxisSizes::Source from : sizes.getSources())
    dimensions.push_back(tensor::DimOp::create(
        b, target.getArgument(from.argument), from.dimension));
  auto require = [&](arith::CmpIPredicate predicate, AffineExpr lhs,
                     AffineExpr rhs, const Twine &message) {
    Value left = evaluate(lhs), right = evaluate(rhs);
    cf::AssertOp::create(b, arith::CmpIOp::create(b, predicate, left, right),
                         message.str());
  };
  DenseMap<StringAttr, StringAttr> messages;
  for (AxisOp op : source.getOps<AxisOp>())
    if (auto message = op->getAttrOfType<StringAttr>("message"))
      messages[op.getAxisAttr()] = message;
  DenseSet<std::pair<AffineExpr, AffineExpr>> required;
  for (auto [axis, lhs, rhs] : sizes.getRequirements())
    if (required.insert({lhs, rhs}).second)
      require(arith::CmpIPredicate::eq, lhs, rhs,
              messages.contains(axis)
                  ? messages[axis].str()
                  : llvm::formatv("axis '{0}' needs {1} = {2}", axis.getValue(),
                                  describe(lhs), describe(rhs)));

  auto addSize = [&](StringAttr axis) {
    AffineExpr size = sizes.getSize(axis);
    if (!size || !required.insert({size, size}).second)
      return;
    evaluate(size);
    bool subtracts = false;
    size.walk([&](AffineExpr part) {
      subtracts |= ncd::getNumber(part).value_or(0) < 0;
    });
    if (subtracts)
      require(arith::CmpIPredicate::sge, size, b.getAffineConstantExpr(0),
              llvm::formatv("axis '{0}' needs {1} >= 0", axis.getValue(),
                            describe(size)));
    // The runtime checks the arguments' own sizes.
    ncd::Interval legal{0, ncd::runtime::kMaxAxisSize};
    if (ncd::computeInterval(size, [&](AffineExpr) { return legal; }).high >
        legal.high)
      require(arith::CmpIPredicate::sle, size,
              b.getAffineConstantExpr(ncd::runtime::kMaxAxisSize),
              llvm::formatv("axis '{0}' needs {1} <= 2^40", axis.getValue(),
                            describe(size)));
  };
  forEachAxisName(source, addSize);
}

/// Gives each result that is written in place the buffer of its argument.
void FunctionLowering::shareBuffers() {
  for (auto [argument, number, obstacle] : findReplacements(source, sizes)) {
    if (!obstacle.empty())
      continue;
    target.setArgAttr(argument.getArgNumber(), "ncd.in_place", b.getUnitAttr());
    Value buffer = bufferization::ToBufferOp::create(b, getBufferType(argument),
                                                     tensors.at(argument));
    buffers[argument] = buffer;
    buffers[source.front().getTerminator()->getOperand(number)] = buffer;
  }
}

Value FunctionLowering::getTensor(Value array) {
  Value &tensor = tensors[array];
  if (!tensor)
    tensor = bufferization::ToTensorOp::create(
        b, getTensorType(arrayTypeOf(array)), buffers.at(array),
        /*restrict=*/true, /*writable=*/false);
  return tensor;
}

Value FunctionLowering::getBuffer(Value array) {
  Value &buffer = buffers[array];
  if (!buffer)
    buffer = bufferization::ToBufferOp::create(b, getBufferType(array),
                                               tensors.at(array),
                                               /*read_only=*/true);
  return buffer;
}

LogicalResult FunctionLowering::lower(KernelOp kernel) {
  auto getExtent = [&](StringAttr axis) {
    return evaluate(sizes.getSize(axis));
  };
  kernel.walk([&](TransferOp transfer) { getBuffer(transfer.getSource()); });
  for (auto [result, name] :
       llvm::zip(kernel.getResults(), kernel.getRegion().getArguments())) {
    SmallVector<Value> extents;
    for (Axis axis : axesOf(result))
      if (axis.isDynamic())
        extents.push_back(getExtent(axis.name));
    Value updated = kernel.getUpdated();
    Value buffer = buffers.lookup(updated ? updated : result);
    if (!buffer && updated)
      buffer = bufferization::ToBufferOp::create(b, getBufferType(result),
                                                 tensors.at(updated));
    else if (!buffer)
      buffer = memref::AllocOp::create(b, getBufferType(result), extents);
    if (auto store = dyn_cast<TransferBackOp>(*name.user_begin());
        store && store.adds()) {
      Value zero =
          arith::ConstantOp::create(b, b.getZeroAttr(elementTypeOf(result)));
      linalg::FillOp::create(b, zero, buffer);
    }
    buffers[result] = buffer;
    buffers[name] = buffer;
  }
  OpBuilder::InsertionGuard guard(b);
  return lowerKernel(
      b, kernel, sizes,
      {[&](Value array) { return buffers.at(array); }, getExtent});
}

LogicalResult FunctionLowering::lower(func::ReturnOp op) {
  bool scheduled = !source.getOps<KernelOp>().empty();
  for (auto [number, result] : llvm::enumerate(op.getOperands())) {
    bool repeated =
        llvm::is_contained(op.getOperands().take_front(number), result);
    if (scheduled && (repeated || isa<BlockArgument>(result)))
      return op.emitOpError("gives ")
             << (repeated ? "an earlier result" : "an argument")
             << " as result " << number
             << "; each result of a scheduled function must be a kernel's "
                "result of its own, so have a kernel copy it";
  }
  auto results = llvm::map_to_vector(
      op.getOperands(), [&](Value array) { return getTensor(array); });
  func::ReturnOp::create(b, results);
  target.setType(b.getFunctionType(target.front().getArgumentTypes(),
                                   TypeRange(ValueRange(results))));
  return success();
}

LogicalResult FunctionLowering::lower(Operation *op) {
  b.setLoc(op->getLoc());
  if (isa<AxisOp>(op))
    return success();
  if (auto kernel = dyn_cast<KernelOp>(op))
    return lower(kernel);
  if (auto terminator = dyn_cast<func::ReturnOp>(op))
    return lower(terminator);
  Value tensor = lowerMath(
      b, op,
      {[&](Value array) { return getTensor(array); },
       [&](StringAttr axis) { return evaluate(sizes.getSize(axis)); }});
  if (!tensor)
    return op->emitOpError("cannot stand in a function on arrays, which holds "
                           "only 'diagram' math and kernels");
  tensors[op->getResult(0)] = tensor;
  return success();
}

LogicalResult FunctionLowering::run() {
  addArguments();
  addSizes();
  shareBuffers();
  for (Operation &op : source.front())
    if (failed(lower(&op)))
      return failure();
  return success();
}

static LogicalResult lowerFunction(func::FuncOp function) {
  for (Value argument : function.getArguments())
    if (auto type = dyn_cast<ArrayType>(argument.getType());
        !type || !type.isGlobal())
      return emitError(argument.getLoc(), "an argument of a diagram must be a "
                                          "global array, not ")
             << argument.getType();
  FailureOr<AxisSizes> sizes = AxisSizes::compute(function);
  OwningOpRef<func::FuncOp> target = function.cloneWithoutRegions();
  if (failed(sizes) || failed(checkReplacements(function)) ||
      failed(FunctionLowering(function, *target, *sizes).run()))
    return failure();
  OpBuilder(function).insert(target.release());
  function.erase();
  return success();
}

LogicalResult ncd::convertDiagramToLinalg(ModuleOp module) {
  module.getContext()
      ->loadDialect<affine::AffineDialect, bufferization::BufferizationDialect,
                    cf::ControlFlowDialect, gpu::GPUDialect,
                    linalg::LinalgDialect, memref::MemRefDialect,
                    scf::SCFDialect, tensor::TensorDialect>();
  if (failed(inlineCalls(module)))
    return failure();
  for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>()))
    if (function.isPublic() && isDiagram(function) &&
        failed(lowerFunction(function)))
      return failure();
  return success();
}

namespace {
struct ConvertDiagramToLinalgPass
    : ncd::impl::ConvertDiagramToLinalgBase<ConvertDiagramToLinalgPass> {
  void runOnOperation() override {
    if (failed(ncd::checkBound(getOperation())) ||
        failed(ncd::convertDiagramToLinalg(getOperation())))
      signalPassFailure();
  }
};
} // namespace
