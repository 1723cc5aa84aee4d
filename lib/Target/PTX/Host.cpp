//===- Host.cpp - The host function as a bundle ---------------------------===//

#include "HostArithmetic.h"
#include "Kernels.h"
#include "ncd/Runtime/Zeros.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ncd;
using namespace ncd::runtime;
using Kind = Expr::Kind;
using Role = Buffer::Role;

namespace {
/// A memref: a strided part of a buffer.
struct View {
  size_t buffer = 0;
  Expr offset;
  std::vector<Expr> sizes, strides;
};

/// Interprets the host function on symbolic sizes. Every value that an accepted
/// op defines is in one of `integers`, `views` and `tensorMaps`.
class HostTranslator {
public:
  HostTranslator(Bundle &bundle,
                 const llvm::StringMap<std::string> &kernelNames)
      : bundle(bundle), kernelNames(kernelNames) {}

  LogicalResult translate(func::FuncOp function);

private:
  LogicalResult addSignature(func::FuncOp function);
  LogicalResult addBuffer(Value memref, size_t index, Role role,
                          ArrayRef<Expr> dynamicSizes);
  LogicalResult visitBlock(Block &block);
  LogicalResult visitArithmetic(Operation *op);
  LogicalResult visit(memref::AllocOp op);
  LogicalResult visit(memref::GetGlobalOp op);
  LogicalResult visit(memref::DimOp op);
  LogicalResult visit(memref::ReinterpretCastOp op);
  LogicalResult visit(memref::CastOp op);
  LogicalResult visit(UnrealizedConversionCastOp op);
  LogicalResult visit(cf::AssertOp op);
  LogicalResult visit(scf::IfOp op);
  LogicalResult visit(nvgpu::TmaCreateDescriptorOp op);
  LogicalResult visit(gpu::MemsetOp op);
  LogicalResult visit(gpu::LaunchFuncOp op);
  FailureOr<Parameter> getParameter(gpu::LaunchFuncOp op,
                                    LLVM::LLVMFuncOp kernel, unsigned index);

  Expr get(OpFoldResult value) const;
  std::array<Expr, 3> get(gpu::KernelDim3 sizes) const;
  template <typename Range>
  std::vector<Expr> getAll(Range &&values) const {
    std::vector<Expr> exprs;
    for (OpFoldResult value : values)
      exprs.push_back(get(value));
    return exprs;
  }

  Bundle &bundle;
  const llvm::StringMap<std::string> &kernelNames;
  SymbolTableCollection symbols;
  /// Holds where the ops being visited run.
  Expr guard = 1;
  DenseMap<Value, Expr> integers;
  DenseMap<Value, View> views;
  DenseMap<Value, TensorMapParameter> tensorMaps;
  /// The buffers of the allocs that are returned, and of the globals.
  DenseMap<Operation *, size_t> assigned;
};
} // namespace

static std::optional<ElementType> getElementType(Type type) {
  if (type.isIndex())
    return ElementType::I64;
  std::string name;
  llvm::raw_string_ostream(name) << type;
  return parseElementType(StringRef(name).drop_front(type.isSignedInteger()));
}

Expr HostTranslator::get(OpFoldResult value) const {
  if (auto attribute = dyn_cast<Attribute>(value))
    return cast<IntegerAttr>(attribute).getInt();
  return integers.lookup(cast<Value>(value));
}

std::array<Expr, 3> HostTranslator::get(gpu::KernelDim3 sizes) const {
  return {get(sizes.x), get(sizes.y), get(sizes.z)};
}

LogicalResult HostTranslator::addBuffer(Value memref, size_t index, Role role,
                                        ArrayRef<Expr> dynamicSizes) {
  auto type = cast<MemRefType>(memref.getType());
  std::optional<ElementType> element = getElementType(type.getElementType());
  if (!element)
    return emitError(memref.getLoc())
           << "a bundle has no arrays of " << type.getElementType();
  if (!type.getLayout().isIdentity())
    return emitError(memref.getLoc())
           << "a bundle's arrays are dense and row-major, unlike " << type;
  View view{index};
  const Expr *dynamic = dynamicSizes.begin();
  for (int64_t size : type.getShape())
    view.sizes.push_back(ShapedType::isDynamic(size) ? *dynamic++ : size);
  view.strides.assign(view.sizes.size(), 1);
  for (size_t axis = view.sizes.size(); axis > 1; --axis)
    view.strides[axis - 2] =
        Expr::get(Kind::Mul, {view.sizes[axis - 1], view.strides[axis - 1]});
  if (index == bundle.buffers.size())
    bundle.buffers.emplace_back();
  Buffer &buffer = bundle.buffers[index];
  buffer.role = role;
  buffer.type = *element;
  buffer.shape = view.sizes;
  views[memref] = std::move(view);
  return success();
}

static Value skipCasts(Value value) {
  while (auto cast = value.getDefiningOp<memref::CastOp>())
    value = cast.getSource();
  return value;
}

LogicalResult HostTranslator::addSignature(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments()) {
    unsigned index = argument.getArgNumber();
    auto type = dyn_cast<MemRefType>(argument.getType());
    if (!type)
      return emitError(argument.getLoc())
             << "the host function's arguments must be memrefs, not "
             << argument.getType();
    std::vector<Expr> sizes;
    for (int64_t axis = 0; axis < type.getRank(); ++axis)
      if (type.isDynamicDim(axis))
        sizes.push_back(Expr::get(Kind::Dim, {index, axis}));
    if (failed(addBuffer(argument, index, Role::Argument, sizes)))
      return failure();
    bundle.buffers[index].written =
        function.getArgAttr(index, "ncd.in_place") != nullptr;
    if (auto axes = function.getArgAttrOfType<ArrayAttr>(index, "ncd.axes"))
      for (Attribute axis : axes)
        if (auto name = dyn_cast<StringAttr>(axis))
          bundle.buffers[index].axes.push_back(name.str());
  }
  Operation *terminator = function.front().getTerminator();
  for (auto [number, result] : llvm::enumerate(terminator->getOperands())) {
    Value source = skipCasts(result);
    auto argument = dyn_cast<BlockArgument>(source);
    if (argument && bundle.buffers[argument.getArgNumber()].written) {
      const Buffer &updated = bundle.buffers[argument.getArgNumber()];
      bundle.buffers.push_back({.role = Role::Result,
                                .type = updated.type,
                                .shape = updated.shape,
                                .inPlace = argument.getArgNumber()});
      continue;
    }
    Operation *alloc = source.getDefiningOp<memref::AllocOp>();
    if (!alloc || !assigned.try_emplace(alloc, bundle.buffers.size()).second)
      return emitError(terminator->getLoc())
             << "result " << number
             << " must be a memref.alloc of its own, or an argument marked "
                "ncd.in_place";
    bundle.buffers.emplace_back();
  }
  return success();
}

LogicalResult HostTranslator::visit(memref::AllocOp op) {
  auto result = assigned.find(op);
  bool isResult = result != assigned.end();
  return addBuffer(op, isResult ? result->second : bundle.buffers.size(),
                   isResult ? Role::Result : Role::Temporary,
                   getAll(op.getDynamicSizes()));
}

/// The elements' bytes, or one element's if they are all the same.
static std::optional<std::vector<char>> getData(Attribute value) {
  if (auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(value)) {
    if (AsmResourceBlob *blob = resource.getRawHandle().getBlob())
      return blob->getData().vec();
    return std::nullopt;
  }
  auto dense = dyn_cast_if_present<DenseElementsAttr>(value);
  if (!dense)
    return std::nullopt;
  if (!dense.getElementType().isInteger(1))
    return dense.getRawData().vec();
  if (dense.isSplat())
    return std::vector<char>{dense.getSplatValue<bool>()};
  auto bits = dense.getValues<bool>();
  return std::vector<char>(bits.begin(), bits.end());
}

LogicalResult HostTranslator::visit(memref::GetGlobalOp op) {
  auto global =
      symbols.lookupNearestSymbolFrom<memref::GlobalOp>(op, op.getNameAttr());
  auto [entry, isNew] = assigned.try_emplace(global, bundle.buffers.size());
  size_t index = entry->second;
  if (failed(addBuffer(op, index, Role::Constant, {})))
    return failure();
  if (!isNew)
    return success();
  std::optional<std::vector<char>> data = getData(global.getInitialValueAttr());
  if (!data || !global.getConstant())
    return emitError(global.getLoc(), "a bundle's global must be a constant "
                                      "whose elements are in the file");
  bundle.buffers[index].data = std::move(*data);
  return success();
}

LogicalResult HostTranslator::visit(memref::DimOp op) {
  std::vector<Expr> sizes = views.lookup(op.getSource()).sizes;
  int64_t axis = get(op.getIndex()).getConstant().value_or(-1);
  if (axis < 0 || axis >= std::ssize(sizes))
    return emitError(op.getLoc(),
                     "the axis must be a constant within the rank");
  integers[op] = sizes[axis];
  return success();
}

LogicalResult HostTranslator::visit(memref::ReinterpretCastOp op) {
  View view{views.lookup(op.getSource()).buffer, get(op.getMixedOffsets()[0]),
            getAll(op.getMixedSizes()), getAll(op.getMixedStrides())};
  views[op] = std::move(view);
  return success();
}

LogicalResult HostTranslator::visit(memref::CastOp op) {
  views.try_emplace(op, views.lookup(op.getSource()));
  return success();
}

LogicalResult HostTranslator::visit(UnrealizedConversionCastOp op) {
  if (op.getNumOperands() != 1 || op.getNumResults() != 1)
    return emitError(op.getLoc(), "expected a cast of one value to one");
  Value from = op.getOperand(0), to = op.getResult(0);
  auto forward = [&](auto &values) {
    if (values.contains(from))
      values.try_emplace(to, values.lookup(from));
  };
  forward(integers);
  forward(views);
  forward(tensorMaps);
  return success();
}

LogicalResult HostTranslator::visit(cf::AssertOp op) {
  Expr holds = Expr::get(Kind::Select, {guard, get(op.getArg()), 1});
  if (holds.getConstant() != 1)
    bundle.requirements.push_back({holds, op.getMsg().str()});
  return success();
}

LogicalResult HostTranslator::visit(scf::IfOp op) {
  if (op.getNumResults() != 0)
    return emitError(op.getLoc(), "a bundle's scf.if cannot have results");
  Expr outer = guard, condition = get(op.getCondition());
  for (Region *region : op.getRegions()) {
    guard = Expr::get(Kind::Select, {outer, condition, 0});
    if (!region->empty() && failed(visitBlock(region->front())))
      return failure();
    condition = ptx::negate(condition);
  }
  guard = outer;
  return success();
}

LogicalResult HostTranslator::visit(nvgpu::TmaCreateDescriptorOp op) {
  nvgpu::TensorMapDescriptorType type = op.getType();
  if (type.getInterleave() != nvgpu::TensorMapInterleaveKind::INTERLEAVE_NONE ||
      type.getOob() != nvgpu::TensorMapOOBKind::OOB_ZERO)
    return emitError(op.getLoc(), "a bundle's tensor maps fill with zeros and "
                                  "are not interleaved");
  // Both enumerations count doublings from their smallest size.
  auto getBytes = [](auto kind, unsigned smallest) {
    auto steps = static_cast<unsigned>(kind);
    return steps == 0 ? 0 : smallest << (steps - 1);
  };
  auto getList = [&](StringRef name) {
    auto list = op->getAttrOfType<DenseI64ArrayAttr>(name);
    return list ? list.asArrayRef().vec() : std::vector<int64_t>();
  };
  View view = views.lookup(op.getTensor());
  tensorMaps[op] = {view.buffer,
                    view.offset,
                    view.sizes,
                    view.strides,
                    getAll(op.getBoxDimensions()),
                    getBytes(type.getSwizzle(), 32),
                    getBytes(type.getL2promo(), 64),
                    getList("ncd.steps"),
                    getList("ncd.lower"),
                    getList("ncd.upper")};
  return success();
}

LogicalResult HostTranslator::visit(gpu::MemsetOp op) {
  auto alloc = op.getDst().getDefiningOp<memref::AllocOp>();
  auto isEarlier = [&](Operation *user) {
    Operation *place = op->getBlock()->findAncestorOpInBlock(*user);
    return !isa<memref::DimOp>(user) && place && place->isBeforeInBlock(op);
  };
  if (!alloc || alloc->getBlock() != op->getBlock() ||
      llvm::any_of(alloc->getUsers(), isEarlier) ||
      !(matchPattern(op.getValue(), m_Zero()) ||
        matchPattern(op.getValue(), m_PosZeroFloat())))
    return emitError(op.getLoc(), "a bundle can only fill a memref.alloc with "
                                  "zeros, before its first use");
  Buffer &buffer = bundle.buffers[views.lookup(alloc).buffer];
  buffer.zeroed = true;
  buffer.leftZeroed = op->hasAttr(kLeftZeroedAttrName);
  return success();
}

FailureOr<Parameter> HostTranslator::getParameter(gpu::LaunchFuncOp op,
                                                  LLVM::LLVMFuncOp kernel,
                                                  unsigned index) {
  Value operand = op.getKernelOperand(index);
  Type type = operand.getType(), declared = kernel.getArgumentTypes()[index];
  bool isPointer = isa<LLVM::LLVMPointerType>(declared);
  bool isByValue = kernel.getArgAttr(
                       index, LLVM::LLVMDialect::getByValAttrName()) != nullptr;
  if (tensorMaps.contains(operand) && isByValue)
    return Parameter(tensorMaps.lookup(operand));
  if (views.contains(operand) && isPointer && !isByValue) {
    View view = views.lookup(operand);
    if (view.offset.getConstant() != 0)
      return emitError(op.getLoc())
             << "operand " << index << " must start where its buffer does";
    return Parameter(PointerParameter{view.buffer});
  }
  if (integers.contains(operand) && declared.isIntOrFloat() &&
      (type.isIndex() ? declared.isInteger(64) : type == declared))
    return Parameter(ScalarParameter{
        get(operand), llvm::divideCeil(declared.getIntOrFloatBitWidth(), 8)});
  return emitError(op.getLoc())
         << "operand " << index << " is " << type << ", which does not fit the "
         << declared << " that " << kernel.getName() << " takes";
}

LogicalResult HostTranslator::visit(gpu::LaunchFuncOp op) {
  auto kernel =
      symbols.lookupNearestSymbolFrom<LLVM::LLVMFuncOp>(op, op.getKernel());
  if (!kernel || !kernelNames.contains(kernel.getName()))
    return emitError(op.getLoc())
           << op.getKernel() << " is not an llvm.func marked nvvm.kernel";
  if (op.getNumKernelOperands() != kernel.getNumArguments())
    return emitError(op.getLoc())
           << kernel.getName() << " takes " << kernel.getNumArguments()
           << " parameters, and is given " << op.getNumKernelOperands();
  Launch launch{kernelNames.lookup(kernel.getName()), guard,
                get(op.getGridSizeOperandValues()),
                get(op.getBlockSizeOperandValues())};
  if (op.hasClusterSize())
    launch.cluster = get(op.getClusterSizeOperandValues());
  if (Value bytes = op.getDynamicSharedMemorySize())
    launch.sharedBytes = get(bytes);
  for (unsigned index = 0; index < op.getNumKernelOperands(); ++index) {
    FailureOr<Parameter> parameter = getParameter(op, kernel, index);
    if (failed(parameter))
      return failure();
    launch.parameters.push_back(std::move(*parameter));
  }
  bundle.launches.push_back(std::move(launch));
  return success();
}

LogicalResult HostTranslator::visitArithmetic(Operation *op) {
  std::optional<Expr> value;
  if (llvm::all_of(op->getOperands(),
                   [&](Value operand) { return integers.contains(operand); }))
    value = ptx::translateArithmetic(op, getAll(op->getOperands()));
  if (!value)
    return emitError(op->getLoc()) << "a bundle cannot hold '" << op->getName()
                                   << "': its host function only computes "
                                      "sizes, allocates and launches";
  if (value->isTooLarge())
    return emitError(op->getLoc(),
                     "this size is too long an expression for a bundle");
  integers[op->getResult(0)] = *value;
  return success();
}

LogicalResult HostTranslator::visitBlock(Block &block) {
  for (Operation &op : block.without_terminator()) {
    LogicalResult result =
        TypeSwitch<Operation *, LogicalResult>(&op)
            .Case<memref::AllocOp, memref::GetGlobalOp, memref::DimOp,
                  memref::ReinterpretCastOp, memref::CastOp,
                  UnrealizedConversionCastOp, cf::AssertOp, scf::IfOp,
                  nvgpu::TmaCreateDescriptorOp, gpu::MemsetOp,
                  gpu::LaunchFuncOp>([&](auto known) { return visit(known); })
            // The runtime finds each temporary's lifetime from its uses.
            .Case([](memref::DeallocOp) { return success(); })
            .Default([&](Operation *other) { return visitArithmetic(other); });
    if (failed(result))
      return failure();
  }
  return success();
}

LogicalResult HostTranslator::translate(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return emitError(function.getLoc(), "the host function must be one block");
  bundle.name = function.getName().str();
  if (failed(addSignature(function)) || failed(visitBlock(function.front())))
    return failure();
  if (llvm::Error error = bundle.verify())
    return emitError(function.getLoc(), toString(std::move(error)));
  return success();
}

FailureOr<Bundle> ncd::translateToBundle(ModuleOp module,
                                         const PTXOptions &options) {
  auto functions =
      llvm::filter_to_vector(module.getOps<func::FuncOp>(), [](func::FuncOp f) {
        return f.isPublic() && !f.isExternal();
      });
  if (functions.size() != 1)
    return emitError(module.getLoc())
           << "a bundle holds one public function, and the module has "
           << functions.size();
  FailureOr<ptx::Kernels> kernels = ptx::compileKernels(module, options);
  if (failed(kernels))
    return failure();
  Bundle bundle;
  bundle.target = std::move(kernels->target);
  bundle.ptx = std::move(kernels->ptx);
  if (failed(HostTranslator(bundle, kernels->names).translate(functions[0])))
    return failure();
  return bundle;
}
