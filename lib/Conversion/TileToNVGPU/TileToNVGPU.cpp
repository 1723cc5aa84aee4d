//===- TileToNVGPU.cpp - Kernel functions and their launches --------------===//

#include "ncd/Conversion/TileToNVGPU/TileToNVGPU.h"

#include "Distributor.h"
#include "Order.h"
#include "ncd/Dialect/Tile/Analysis/HostValues.h"
#include "ncd/Dialect/Tile/Analysis/SharedMemory.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

namespace ncd::tile {
#define GEN_PASS_DEF_CONVERTTILETONVGPUPASS
#include "ncd/Conversion/TileToNVGPU/Passes.h.inc"
} // namespace ncd::tile

using namespace mlir;
using namespace ncd::tile;

namespace {
/// Builds a kernel's function and its launch, parameter by parameter.
class Outliner {
public:
  Outliner(KernelOp kernel, SymbolTable &functions, LLVM::GlobalOp shared)
      : kernel(kernel), functions(functions), shared(shared),
        host(kernel.getLoc(), kernel) {}

  LogicalResult run();

private:
  /// Passes a host value, once, and returns it as the kernel sees it.
  Value pass(Value value);
  LogicalResult bindHostValues(Distributor &distributor);
  LogicalResult bindTensorMaps(Distributor &distributor);
  OpFoldResult multiply(OpFoldResult a, OpFoldResult b);
  void requireAddressable(OpFoldResult size);
  Value createTensorMap(AccessOpInterface access, BufferType buffer,
                        const TensorMap &map);
  Value countBlocks();
  Value createCounters();
  void finishFunction();
  void reuseFunction();
  void createLaunch();

  KernelOp kernel;
  SymbolTable &functions;
  LLVM::GlobalOp shared;
  ImplicitLocOpBuilder host;
  LLVM::LLVMFuncOp function;
  SetVector<Value> operands;
  DenseSet<Value> addressable;
};
} // namespace

Value Outliner::pass(Value value) {
  if (operands.insert(value)) {
    Type type = host.getI64Type();
    if (!value.getType().isIndex())
      type = LLVM::LLVMPointerType::get(
          host.getContext(),
          isa<MemRefType>(value.getType()) ? GlobalSpace : 0);
    function.getBody().addArgument(type, value.getLoc());
  }
  return function.getBody().getArgument(llvm::find(operands, value) -
                                        operands.begin());
}

LogicalResult Outliner::bindHostValues(Distributor &distributor) {
  SetVector<Value> used;
  getUsedValuesDefinedAbove(kernel.getRegion(), used);
  used.insert_range(kernel.getGrid().drop_front(
      kernel.getGrid().empty() || kernel.getChain() ? 0 : 1));
  for (Value value : used) {
    TypedAttr constant;
    auto array = dyn_cast<MemRefType>(value.getType());
    if (isSupportedElement(value.getType()) &&
        matchPattern(value, m_Constant(&constant))) {
      distributor.bind(value, {distributor.getBuilder().constant(constant)});
      continue;
    }
    if (!array && !value.getType().isIndex())
      return emitError(value.getLoc(), "a kernel takes arrays and indices from "
                                       "the host, not ")
             << value.getType();
    Values parts{pass(value)};
    for (int64_t dim = 0; array && dim < array.getRank(); ++dim)
      if (array.isDynamicDim(dim))
        parts.push_back(pass(getHostSize(value, dim, kernel)));
    distributor.bind(value, parts);
  }
  return success();
}

OpFoldResult Outliner::multiply(OpFoldResult a, OpFoldResult b) {
  return affine::makeComposedFoldedAffineApply(
      host, host.getLoc(),
      host.getAffineSymbolExpr(0) * host.getAffineSymbolExpr(1), {a, b});
}

/// The kinds count doublings from 16 bytes, which is no swizzle.
static nvgpu::TensorMapSwizzleKind getSwizzleKind(int64_t bytes) {
  return *nvgpu::symbolizeTensorMapSwizzleKind(bytes ? llvm::Log2_64(bytes / 16)
                                                     : 0);
}

void Outliner::requireAddressable(OpFoldResult size) {
  auto dynamic = dyn_cast<Value>(size);
  if (!dynamic || !addressable.insert(dynamic).second)
    return;
  Value fits = arith::CmpIOp::create(
      host, arith::CmpIPredicate::sle, dynamic,
      arith::ConstantIndexOp::create(host, MaxTensorMapSize));
  cf::AssertOp::create(host, fits,
                       ("kernel '" + kernel.getName() +
                        "' copies by TMA, which reaches " +
                        Twine(MaxTensorMapSize) + " positions along an axis")
                           .str());
}

Value Outliner::createTensorMap(AccessOpInterface access, BufferType buffer,
                                const TensorMap &map) {
  Location loc = access.getLoc();
  SmallVector<OpFoldResult> dims;
  for (int64_t dim = 0; dim < access.getArray().getType().getRank(); ++dim)
    dims.push_back(
        getAsOpFoldResult(getHostSize(access.getArray(), dim, kernel)));
  auto product = [&](size_t first, size_t end) {
    OpFoldResult result = host.getIndexAttr(1);
    for (size_t dim = first; dim < end; ++dim)
      result = multiply(result, dims[dim]);
    return result;
  };
  SmallVector<OpFoldResult> sizes, strides;
  SmallVector<int64_t> box, steps, lower, upper;
  for (const TensorMapAxis &axis : map.axes) {
    steps.push_back(axis.step);
    if (axis.tap) {
      lower.push_back(axis.lower);
      upper.push_back(axis.upper);
    }
    sizes.push_back(product(axis.firstDim, axis.endDim));
    requireAddressable(sizes.back());
    strides.push_back(product(axis.endDim, dims.size()));
    box.push_back(&axis == &map.axes.back() ? map.boxColumns
                  : axis.tileDim            ? map.boxRows
                                            : 1);
    if (!axis.bound)
      continue;
    SmallVector<OpFoldResult> symbols;
    for (auto [position, symbol] : llvm::enumerate(access.getSymbols()))
      symbols.push_back(axis.bound.isFunctionOfSymbol(position)
                            ? OpFoldResult(symbol)
                            : host.getIndexAttr(0));
    AffineExpr size = host.getAffineSymbolExpr(symbols.size());
    symbols.push_back(sizes.back());
    sizes.back() = affine::makeComposedFoldedAffineMin(
        host, loc,
        AffineMap::get(0, symbols.size(), {axis.bound, size},
                       host.getContext()),
        symbols);
  }
  Type element = buffer.getElementType();
  Value view = memref::ReinterpretCastOp::create(
      host, access.getArray(), host.getIndexAttr(0), sizes, strides);
  view =
      memref::CastOp::create(host, UnrankedMemRefType::get(element, 0), view);
  Type moved = isa<FloatType>(element)
                   ? element
                   : host.getIntegerType(8 * getByteWidth(element));
  auto type = host.getType<nvgpu::TensorMapDescriptorType>(
      MemRefType::get(box, moved, MemRefLayoutAttrInterface(),
                      host.getI64IntegerAttr(SharedSpace)),
      getSwizzleKind(buffer.getSwizzle()),
      nvgpu::TensorMapL2PromoKind::L2PROMO_128B,
      nvgpu::TensorMapOOBKind::OOB_ZERO,
      nvgpu::TensorMapInterleaveKind::INTERLEAVE_NONE);
  auto descriptor = nvgpu::TmaCreateDescriptorOp::create(
      host, type, view, llvm::map_to_vector(box, [&](int64_t size) -> Value {
        return arith::ConstantIndexOp::create(host, size);
      }));
  if (*llvm::max_element(steps) > 1)
    descriptor->setAttr("ncd.steps", host.getDenseI64ArrayAttr(steps));
  if (map.isIm2col()) {
    descriptor->setAttr("ncd.lower", host.getDenseI64ArrayAttr(lower));
    descriptor->setAttr("ncd.upper", host.getDenseI64ArrayAttr(upper));
  }
  return descriptor;
}

LogicalResult Outliner::bindTensorMaps(Distributor &distributor) {
  WalkResult walk = kernel.walk([&](AccessOpInterface access) -> WalkResult {
    auto copy = dyn_cast<CopyOp>(*access);
    if (copy ? copy.getEngine() != Engine::Tma : !isa<CopyOutOp>(*access))
      return success();
    auto buffer = cast<BufferType>(access->getOperand(0).getType());
    std::optional<TensorMap> map = matchTensorMap(access);
    if (!map || kernel.getArch().engine < Engine::Tma)
      return access.emitOpError("is not an access that TMA can make");
    Value onHost = createTensorMap(access, buffer, *map);
    Value own = distributor.getBuilder().wrap(onHost.getType(), pass(onHost));
    distributor.bind(access, {*map, own});
    return success();
  });
  return failure(walk.wasInterrupted());
}

void Outliner::finishFunction() {
  constexpr int64_t TensorMapBytes = 128, TensorMapAlignment = 64;
  OpBuilder builder(host.getContext());
  function.setFunctionType(LLVM::LLVMFunctionType::get(
      builder.getType<LLVM::LLVMVoidType>(),
      llvm::to_vector(function.getBody().getArgumentTypes())));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
  // ptxas needs both bounds to know the registers that it may use.
  function->setAttr(
      NVVM::NVVMDialect::getMaxntidAttrName(),
      builder.getDenseI32ArrayAttr(
          {static_cast<int32_t>(kernel.getRoles().threads), 1, 1}));
  function->setAttr(
      NVVM::NVVMDialect::getMinctasmAttrName(),
      builder.getI32IntegerAttr(static_cast<int32_t>(kernel.getResident())));
  for (auto [index, operand] : llvm::enumerate(operands)) {
    if (Interval bounds = getInterval(operand);
        bounds.low >= 0 && bounds.low <= bounds.high && bounds.high < INT64_MAX)
      function.setArgAttr(index, LLVM::LLVMDialect::getRangeAttrName(),
                          LLVM::ConstantRangeAttr::get(host.getContext(), 64,
                                                       bounds.low,
                                                       bounds.high + 1));
    if (!isa<nvgpu::TensorMapDescriptorType>(operand.getType()))
      continue;
    function.setArgAttr(index, LLVM::LLVMDialect::getByValAttrName(),
                        TypeAttr::get(LLVM::LLVMArrayType::get(
                            builder.getI8Type(), TensorMapBytes)));
    function.setArgAttr(index, LLVM::LLVMDialect::getAlignAttrName(),
                        builder.getI64IntegerAttr(TensorMapAlignment));
    function.setArgAttr(index, NVVM::NVVMDialect::getGridConstantAttrName(),
                        builder.getUnitAttr());
  }
}

/// Repeated layers make equal functions, which need compiling only once.
void Outliner::reuseFunction() {
  for (auto other : function->getBlock()->getOps<LLVM::LLVMFuncOp>()) {
    if (other == function ||
        other.getArgAttrsAttr() != function.getArgAttrsAttr() ||
        other->getDiscardableAttrDictionary() !=
            function->getDiscardableAttrDictionary() ||
        !OperationEquivalence::isRegionEquivalentTo(
            &other.getBody(), &function.getBody(),
            OperationEquivalence::IgnoreLocations))
      continue;
    functions.erase(std::exchange(function, other));
    return;
  }
}

static int64_t countSharedBytes(KernelOp kernel) {
  // A ticket passes through the first word.
  int64_t bytes = kernel.getChain() ? sizeof(int32_t) : 0;
  auto reach = [&](std::optional<uint64_t> offset, int64_t size) {
    if (offset)
      bytes = std::max(bytes, static_cast<int64_t>(*offset) + size);
  };
  kernel.walk([&](Operation *op) {
    if (auto alloc = dyn_cast<AllocOp>(op))
      reach(alloc.getOffset(),
            alloc.getType().getSlots() * alloc.getType().getSlotBytes());
    if (auto ring = dyn_cast<RingOp>(op))
      reach(ring.getOffset(),
            ring.getType().getSlots() * ncd::BarrierPairBytes);
  });
  return bytes;
}

Value Outliner::countBlocks() {
  OpFoldResult blocks = host.getIndexAttr(1);
  for (Value count : kernel.getGrid()) {
    // Two negative counts must not make a positive one.
    if (getInterval(count).low < 0)
      count = arith::MaxSIOp::create(host, count,
                                     arith::ConstantIndexOp::create(host, 0));
    blocks = multiply(blocks, count);
  }
  return getValueOrCreateConstantIndexOp(host, host.getLoc(), blocks);
}

/// A word for the tickets, and then those that each block publishes.
Value Outliner::createCounters() {
  // A scan's words go in aligned pairs.
  int64_t relayed = countRelayWords(kernel);
  Value size = affine::makeComposedAffineApply(
      host, host.getLoc(),
      host.getAffineSymbolExpr(0) * (countProgressWords(kernel) + relayed) +
          (relayed ? 2 : 1),
      {countBlocks()});
  Value words = memref::AllocOp::create(
      host, MemRefType::get(ShapedType::kDynamic, host.getI32Type()), size);
  gpu::MemsetOp::create(host, Type(), ValueRange(), words,
                        arith::ConstantIntOp::create(host, 0, 32));
  return pass(words);
}

void Outliner::createLaunch() {
  Value blocks = countBlocks();
  Value one = arith::ConstantIndexOp::create(host, 1);
  auto along = [&](OpFoldResult count) {
    return gpu::KernelDim3{
        getValueOrCreateConstantIndexOp(host, host.getLoc(), count), one, one};
  };
  std::optional<gpu::KernelDim3> cluster;
  if (kernel.cluster() > 1)
    cluster = along(host.getIndexAttr(kernel.cluster()));
  gpu::KernelDim3 grid = along(blocks);
  gpu::KernelDim3 block = along(host.getIndexAttr(kernel.getRoles().threads));
  gpu::LaunchFuncOp::create(
      host,
      SymbolRefAttr::get(SymbolTable::getSymbolName(functions.getOp()),
                         SymbolRefAttr::get(function)),
      grid, block,
      arith::ConstantIntOp::create(host, countSharedBytes(kernel), 32),
      operands.getArrayRef(), /*asyncObject=*/Value(), cluster);
}

LogicalResult Outliner::run() {
  if (failed(checkDistributable(kernel)))
    return failure();
  delayMatricesOfVectors(kernel);
  reduceInBranches(kernel);
  OpBuilder builder(host.getContext());
  function = LLVM::LLVMFuncOp::create(
      builder, kernel.getLoc(),
      kernel.getName().empty() ? "kernel" : kernel.getName(),
      LLVM::LLVMFunctionType::get(builder.getType<LLVM::LLVMVoidType>(), {}));
  functions.insert(function);
  Block *entry = builder.createBlock(&function.getBody());
  Distributor distributor(
      kernel, entry,
      LLVM::AddressOfOp::create(builder, kernel.getLoc(), shared));
  if (failed(bindHostValues(distributor)) ||
      failed(bindTensorMaps(distributor)))
    return failure();
  distributor.run(kernel.getChain() ? createCounters() : Value());
  finishElementsInTurn(function);
  finishFunction();
  reuseFunction();
  createLaunch();
  kernel.erase();
  return success();
}

namespace {
struct ConvertTileToNVGPU
    : ncd::tile::impl::ConvertTileToNVGPUPassBase<ConvertTileToNVGPU> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<KernelOp> kernels;
    module.walk([&](KernelOp kernel) { kernels.push_back(kernel); });
    if (kernels.empty())
      return;

    ImplicitLocOpBuilder builder(module.getLoc(), &getContext());
    module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                    builder.getUnitAttr());
    Attribute target = NVVM::NVVMTargetAttr::get(
        &getContext(), /*optLevel=*/2, "nvptx64-nvidia-cuda",
        kernels[0].getArch().name, ("+ptx" + kernels[0].getArch().ptx).str());
    auto device = gpu::GPUModuleOp::create(builder, "kernels", target);
    SymbolTable(module).insert(device, module.getBody()->begin());
    builder.setInsertionPointToStart(device.getBody());
    // Aligned to the period of the widest swizzle.
    auto shared = LLVM::GlobalOp::create(
        builder, LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
        /*isConstant=*/false, LLVM::Linkage::External, "ncd_shared",
        Attribute(),
        /*alignment=*/1024, SharedSpace);
    SymbolTable functions(device);
    for (KernelOp kernel : kernels)
      if (failed(Outliner(kernel, functions, shared).run()))
        return signalPassFailure();
  }
};
} // namespace
