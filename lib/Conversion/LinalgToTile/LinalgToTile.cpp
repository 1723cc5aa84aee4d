//===- LinalgToTile.cpp - From form 3 to the tile dialect -----------------===//

#include "ncd/Conversion/LinalgToTile/LinalgToTile.h"

#include "Scans.h"
#include "Slices.h"
#include "Structured.h"
#include "ncd/Dialect/Tile/Analysis/HostValues.h"
#include "ncd/Dialect/Tile/IR/Tile.h"
#include "ncd/Hardware/Gpu.h"
#include "ncd/Runtime/Zeros.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/RegionUtils.h"

namespace ncd::tile {
#define GEN_PASS_DEF_CONVERTLINALGTOTILEPASS
#include "ncd/Conversion/LinalgToTile/Passes.h.inc"
} // namespace ncd::tile

using namespace mlir;
using namespace ncd::tile;

namespace {
/// What a kernel needs to know of its GPU.
struct Device {
  StringRef target;
  int64_t sms, sharedBytes;
};
} // namespace

static int64_t getInteger(Operation *op, StringRef name, int64_t otherwise) {
  auto attr = op->getAttrOfType<IntegerAttr>(name);
  return attr ? attr.getValue().getSExtValue() : otherwise;
}

static FailureOr<Device> getDevice(ModuleOp module, StringRef target) {
  auto written = module->getAttrOfType<StringAttr>("ncd.target");
  if (target.empty() && !written)
    return emitError(module.getLoc())
           << "no target: pass one, as in target=sm_90a, or give the "
              "module an 'ncd.target'";
  llvm::Expected<const ncd::Arch &> arch =
      ncd::Arch::find(target.empty() ? written.getValue() : target);
  if (!arch)
    return emitError(module.getLoc(), toString(arch.takeError()));
  // The target's usual GPU, unless the module describes its own.
  ncd::Gpu gpu = llvm::cantFail(ncd::Gpu::find(arch->gpu));
  Device device{arch->name, gpu.sms, gpu.sharedBytesPerBlock};
  if (!written || arch->name.starts_with(written)) {
    device.sms = getInteger(module, "ncd.sms", device.sms);
    device.sharedBytes =
        getInteger(module, "ncd.shared_bytes", device.sharedBytes);
  }
  module->setAttr("ncd.target",
                  StringAttr::get(module.getContext(), arch->name));
  return device;
}

//===----------------------------------------------------------------------===//
// The host
//===----------------------------------------------------------------------===//

static MemRefType getArrayType(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  return MemRefType::get(tensor.getShape(), tensor.getElementType());
}

/// Makes the users of a host tensor use `array`, which holds the same data.
static LogicalResult useArray(Value tensor, Value array) {
  for (Operation *user : llvm::make_early_inc_range(tensor.getUsers())) {
    OpBuilder builder(user);
    Value replacement = array;
    if (auto dim = dyn_cast<tensor::DimOp>(user))
      replacement =
          memref::DimOp::create(builder, dim.getLoc(), array, dim.getIndex());
    else if (!isa<bufferization::ToBufferOp>(user))
      return user->emitError("'")
             << user->getName()
             << "' uses a whole array as a tensor; only kernels may compute, "
                "on tiles that they load";
    else if (user->getResult(0).getType() != array.getType())
      return user->emitError("an array must be dense and row-major: ")
             << array.getType();
    user->replaceAllUsesWith(ValueRange(replacement));
    user->erase();
  }
  return success();
}

static LogicalResult convertConstant(arith::ConstantOp constant,
                                     SymbolTable &symbols) {
  OpBuilder builder(constant.getContext());
  MemRefType type = getArrayType(constant.getType());
  auto global = memref::GlobalOp::create(
      builder, constant.getLoc(), "constant", builder.getStringAttr("private"),
      type, constant.getValue(), /*constant=*/true, IntegerAttr());
  symbols.insert(global, symbols.getOp()->getRegion(0).front().begin());
  builder.setInsertionPoint(constant);
  Value array = memref::GetGlobalOp::create(builder, constant.getLoc(), type,
                                            global.getName());
  return useArray(constant, array);
}

static LogicalResult convertHost(func::FuncOp function, SymbolTable &symbols) {
  Block &body = function.front();
  for (OpOperand &result : body.getTerminator()->getOpOperands()) {
    auto tensor = result.get().getDefiningOp<bufferization::ToTensorOp>();
    if (!tensor && !isa<MemRefType>(result.get().getType()))
      return result.getOwner()->emitError("result ")
             << result.getOperandNumber() << " is not written by a kernel";
    if (tensor)
      result.set(tensor.getBuffer());
  }
  for (BlockArgument argument : body.getArguments()) {
    if (!isa<RankedTensorType>(argument.getType()))
      continue;
    // The argument changes its type in place, so its users need a stand-in.
    auto builder = OpBuilder::atBlockBegin(&body);
    auto standIn = UnrealizedConversionCastOp::create(
        builder, argument.getLoc(), argument.getType(), ValueRange());
    argument.replaceAllUsesWith(standIn.getResult(0));
    argument.setType(getArrayType(argument.getType()));
    if (failed(useArray(standIn.getResult(0), argument)))
      return failure();
    standIn.erase();
  }
  for (auto constant : llvm::to_vector(body.getOps<arith::ConstantOp>()))
    if (llvm::any_of(constant->getUsers(),
                     llvm::IsaPred<bufferization::ToBufferOp>) &&
        failed(convertConstant(constant, symbols)))
      return failure();
  for (auto tensor : llvm::to_vector(body.getOps<bufferization::ToTensorOp>()))
    if (failed(useArray(tensor, tensor.getBuffer())))
      return failure();
  for (auto fill : llvm::to_vector(body.getOps<linalg::FillOp>()))
    if (Value array = fill.getOutputs()[0];
        array.getDefiningOp<memref::AllocOp>() &&
        (matchPattern(fill.value(), m_PosZeroFloat()) ||
         matchPattern(fill.value(), m_Zero())) &&
        fill.value().getType() == getElementTypeOrSelf(array)) {
      OpBuilder builder(fill);
      auto clear = gpu::MemsetOp::create(builder, fill.getLoc(), Type(),
                                         ValueRange(), array, fill.value());
      if (Attribute mark = fill->getAttr(ncd::runtime::kLeftZeroedAttrName))
        clear->setAttr(ncd::runtime::kLeftZeroedAttrName, mark);
      fill.erase();
    }
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
  return success();
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

static FailureOr<KernelOp> createKernel(scf::ForallOp forall, Device device) {
  if (forall.getNumResults() != 0 || !forall.isNormalized())
    return forall.emitError("a kernel counts its blocks from 0 in steps of 1, "
                            "and stores its results itself");
  OpBuilder builder(forall);
  auto name = forall->getAttrOfType<StringAttr>("ncd.name");
  if (!name)
    name = forall->getParentOfType<func::FuncOp>().getNameAttr();
  int64_t warps = getInteger(forall, "ncd.warps", 4);
  int64_t stages = getInteger(forall, "ncd.stages", 2);
  int64_t cluster = getInteger(forall, "ncd.cluster", 1);
  int64_t resident = getInteger(forall, "ncd.resident", 1);
  if (warps < 1 || warps > 32)
    return forall.emitError("a block has 1 to 32 warps, not ") << warps;
  if (stages < 1 || cluster < 1 || resident < 1)
    return forall.emitError("'ncd.stages', 'ncd.cluster' and 'ncd.resident' "
                            "must be at least 1");
  auto kernel = KernelOp::create(builder, forall.getLoc(), name.getValue(),
                                 forall.getUpperBound(builder), warps, stages,
                                 device.target, device.sms, device.sharedBytes,
                                 cluster, resident, IntegerAttr());
  auto addsTile = [](memref::AtomicRMWOp update) {
    return WalkResult(
        failure(update->getParentOfType<linalg::LinalgOp>() != nullptr));
  };
  if (forall.walk(addsTile).wasInterrupted()) {
    int64_t chain = getInteger(forall, "ncd.chain", forall.getRank());
    if (chain < 0 || chain > forall.getRank())
      return forall.emitError("'ncd.chain' must be from 0 to the grid's ")
             << forall.getRank() << " indices";
    kernel.setChain(chain);
  }
  NamedAttrList parameters;
  for (StringRef key : {"warps", "stages", "cluster"})
    if (Attribute value = forall->getAttr(("ncd." + key).str()))
      parameters.set(key, value);
  if (ncd::isMappingStale(forall, parameters.getDictionary(name.getContext())))
    ncd::eraseMapping(forall);
  ncd::copyChoice(forall, kernel);
  forall.getTerminator().erase();
  kernel.getRegion().takeBody(forall.getRegion());
  forall.erase();
  return kernel;
}

/// Moves the sizes of arrays out to the host, and what is not an array or an
/// index into the kernel: those two are all that a launch passes.
static void settleBoundary(KernelOp kernel) {
  kernel.walk([&](memref::DimOp dim) {
    if (std::optional<int64_t> index = dim.getConstantIndex()) {
      OpBuilder builder(kernel);
      dim.replaceAllUsesWith(builder.createOrFold<memref::DimOp>(
          dim.getLoc(), dim.getSource(), *index));
      dim.erase();
    }
  });
  visitUsedValuesDefinedAbove(
      kernel.getRegion(), kernel.getRegion(), [&](OpOperand *use) {
        auto dim = use->get().getDefiningOp<memref::DimOp>();
        auto array =
            dim ? dyn_cast<MemRefType>(dim.getSource().getType()) : nullptr;
        int64_t index = array ? dim.getConstantIndex().value_or(-1) : -1;
        if (index >= 0 && index < array.getRank())
          use->set(getHostSize(dim.getSource(), index, kernel));
      });
  auto builder = OpBuilder::atBlockBegin(kernel.getBody());
  for (bool changed = true; changed;) {
    changed = false;
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(kernel.getRegion(), captured);
    for (Value value : captured) {
      Operation *def = value.getDefiningOp();
      if (!def || isa<MemRefType>(value.getType()) ||
          value.getType().isIndex() || def->getNumResults() != 1 ||
          !(isPure(def) || isa<bufferization::AllocTensorOp>(def)))
        continue;
      builder.setInsertionPointToStart(kernel.getBody());
      replaceAllUsesInRegionWith(value, builder.clone(*def)->getResult(0),
                                 kernel.getRegion());
      changed = true;
    }
  }
}

/// The scalar that fills the result of `op`, if it is such an op.
static Value getSplatScalar(Operation *op, OpBuilder &builder) {
  if (op->getNumResults() != 1 || !isTile(op->getResult(0).getType()))
    return {};
  if (auto splat = dyn_cast<tensor::SplatOp>(op))
    return splat.getInput();
  SplatElementsAttr elements;
  if (matchPattern(op, m_Constant(&elements)))
    return arith::ConstantOp::create(builder, op->getLoc(),
                                     elements.getSplatValue<TypedAttr>());
  return {};
}

static void replaceWithSplat(Operation *op, Value scalar) {
  OpBuilder builder(op);
  op->replaceAllUsesWith(SplatOp::create(builder, op->getLoc(),
                                         op->getResult(0).getType(), scalar));
  op->erase();
}

static LogicalResult convertOp(Operation *op) {
  OpBuilder builder(op);
  if (std::optional<ncd::ScanLoop> scan = ncd::matchScanLoop(op))
    return convertScan(op, *scan);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return convertStructuredOp(structured);
  if (Value scalar = getSplatScalar(op, builder)) {
    replaceWithSplat(op, scalar);
  } else if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    auto wrapped = extract.getTensor().getDefiningOp<tensor::FromElementsOp>();
    if (wrapped && wrapped.getElements().size() == 1)
      extract.replaceAllUsesWith(wrapped.getElements()[0]);
  } else if (auto select = dyn_cast<arith::SelectOp>(op)) {
    Value condition = select.getCondition();
    if (isTile(select.getType()) && !isTile(condition.getType()))
      select.getConditionMutable().set(SplatOp::create(
          builder, op->getLoc(),
          cast<RankedTensorType>(select.getType()).clone(condition.getType()),
          condition));
  }
  return success();
}

static LogicalResult checkKernelOp(Operation *op) {
  bool supported =
      isa<TileDialect, arith::ArithDialect, math::MathDialect>(
          op->getDialect()) ||
      isa<scf::ForOp, scf::IfOp, scf::YieldOp, memref::LoadOp, memref::StoreOp,
          memref::AtomicRMWOp, affine::AffineApplyOp, affine::AffineMinOp,
          affine::AffineMaxOp>(op);
  if (!supported)
    return op->emitError("'")
           << op->getName() << "' is not supported inside a kernel";
  for (Type type : op->getResultTypes()) {
    if (isa<TensorType>(type) && (!isTile(type) || isa<arith::ConstantOp>(op)))
      return op->emitError("a tile is a static tensor of rank 1 or 2 that is "
                           "loaded, computed or a splat; this is ")
             << type;
    if (!isa<RingType, TokenType>(type) &&
        !isSupportedElement(getElement(type)))
      return op->emitError("kernels do not support the type ")
             << getElement(type);
  }
  return success();
}

static LogicalResult convertKernel(KernelOp kernel) {
  settleBoundary(kernel);
  SmallVector<Operation *> ops;
  kernel.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    // A store needs no conversion, and a scan's goes with its loop.
    if (!isa<memref::StoreOp>(op))
      ops.push_back(op);
    return isa<linalg::LinalgOp>(op) || ncd::matchScanLoop(op)
               ? WalkResult::skip()
               : WalkResult::advance();
  });
  for (Operation *op : ops)
    if (failed(convertOp(op)))
      return failure();

  // What still reads an uninitialised tile may read anything.
  kernel.walk([](Operation *op) {
    if (!isa<tensor::EmptyOp, bufferization::AllocTensorOp>(op) ||
        !isTile(op->getResult(0).getType()))
      return;
    OpBuilder builder(op);
    Type element = getElement(op->getResult(0).getType());
    if (isSupportedElement(element))
      replaceWithSplat(op,
                       arith::ConstantOp::create(builder, op->getLoc(),
                                                 builder.getZeroAttr(element)));
  });
  return success();
}

static bool holdsKernel(func::FuncOp function) {
  return function.walk([](scf::ForallOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

static LogicalResult convertFunction(func::FuncOp function, Device device,
                                     SymbolTable &symbols) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("a host function must be one block");
  if (failed(convertSlices(function)) || failed(convertHost(function, symbols)))
    return failure();
  SmallVector<scf::ForallOp> foralls;
  function.walk<WalkOrder::PreOrder>([&](scf::ForallOp forall) {
    foralls.push_back(forall);
    return WalkResult::skip();
  });
  for (scf::ForallOp forall : foralls) {
    FailureOr<KernelOp> kernel = createKernel(forall, device);
    if (failed(kernel) || failed(convertKernel(*kernel)))
      return failure();
  }

  IRRewriter rewriter(function.getContext());
  (void)runRegionDCE(rewriter, function.getBody());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  WalkResult walk = function.walk([](Operation *op) -> WalkResult {
    if (op->getParentOfType<KernelOp>())
      return checkKernelOp(op);
    if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>) ||
        isa<linalg::LinalgOp, memref::LoadOp, memref::StoreOp>(op))
      return op->emitError("'")
             << op->getName() << "' computes outside any kernel (scf.forall)";
    return success();
  });
  return failure(walk.wasInterrupted());
}

namespace {
struct ConvertLinalgToTile
    : ncd::tile::impl::ConvertLinalgToTilePassBase<ConvertLinalgToTile> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<Device> device = getDevice(module, target);
    if (failed(device))
      return signalPassFailure();
    SymbolTable symbols(module);
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal() &&
          (function.isPublic() || holdsKernel(function)) &&
          failed(convertFunction(function, *device, symbols)))
        return signalPassFailure();
  }
};
} // namespace
