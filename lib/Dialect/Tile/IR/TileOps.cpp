//===- TileOps.cpp - Verifiers of the tile dialect's ops ------------------===//

#include "ncd/Dialect/Tile/IR/Tile.h"
#include "ncd/Support/Marks.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace ncd::tile;

#define GET_OP_CLASSES
#include "ncd/Dialect/Tile/IR/TileOps.cpp.inc"

bool ncd::tile::isElementwiseOnTiles(Operation *op) {
  return (op->hasTrait<OpTrait::Elementwise>() || isa<RescaleOp>(op)) &&
         op->getNumResults() == 1 && isTile(op->getResult(0).getType());
}

bool ncd::tile::isRareSubtraction(Operation *op) {
  return isa<arith::SubFOp>(op) && op->hasAttr(rareAttrName) &&
         getElement(op->getResult(0).getType()).isF32() &&
         op->getOperand(1).getDefiningOp<BroadcastOp>();
}

AllocOp ncd::tile::getAllocation(Value buffer) {
  if (auto slot = buffer.getDefiningOp<SlotOp>())
    return getAllocation(slot.getBuffer());
  return buffer.getDefiningOp<AllocOp>();
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

LogicalResult KernelOp::verify() {
  if (llvm::Error error = Arch::find(getTarget()).takeError())
    return emitOpError("has an ") << toString(std::move(error));
  if (getWarps() > 32)
    return emitOpError("has ") << getWarps() << " warps; a block holds 32";
  if (!llvm::equal(getBody()->getArgumentTypes(), getGrid().getTypes()))
    return emitOpError("needs one index argument for each of its ")
           << getGrid().size() << " grid dimensions";
  if (getChain() > getGrid().size())
    return emitOpError("has a chain of more positions than its grid has");
  return success();
}

ncd::Launch KernelOp::getLaunch() {
  return {&getArch(),
          int64_t(getSms()),
          int64_t(getSharedLimit()),
          warps(),
          int64_t(getStages()),
          cluster(),
          int64_t(getResident()),
          allowsTf32(*this)};
}

ncd::Roles KernelOp::getRoles() {
  return {getLaunch(), !getOps<RolesOp>().empty()};
}

static LogicalResult verifyLayout(Operation *op, const Layout &layout,
                                  ArrayRef<int64_t> shape, int64_t warps) {
  if (layout.getRank() != shape.size())
    return op->emitOpError("has a layout of rank ")
           << layout.getRank() << " on a tile of rank " << shape.size();
  if (!layout.fits(warps))
    return op->emitOpError("has a layout whose digits overlap, or do not "
                           "divide 32 lanes and ")
           << warps << " warps";
  for (auto [axis, size] : llvm::zip(layout.getAxes(), shape))
    if (axis.getExtent() < size)
      return op->emitOpError("has a layout that reaches ")
             << axis.getExtent() << " of a dimension's " << size << " elements";
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  WalkResult walk = getBody()->walk([&](Operation *op) -> WalkResult {
    for (Type type : op->getResultTypes())
      if (hasLayout(type) &&
          failed(verifyLayout(op, getLayout(type), getShape(type), getWarps())))
        return failure();
    if (auto copy = dyn_cast<CopyOp>(op); copy && copy.getLayout())
      return verifyLayout(op, copy.getLayoutAttr().getValue(),
                          copy.getTileShape(), getWarps());
    return success();
  });
  return failure(walk.wasInterrupted() || failed(verifyChoices(*this)));
}

LogicalResult RolesOp::verify() {
  if ((*this)->getNextNode())
    return emitOpError("must be the last op of its kernel");
  return success();
}

//===----------------------------------------------------------------------===//
// Tiles in registers
//===----------------------------------------------------------------------===//

static LogicalResult expectType(Operation *op, StringRef what, Type type,
                                Type expected) {
  if (type == expected)
    return success();
  return op->emitOpError() << what << " is " << type << ", not " << expected;
}

/// Checks that `symbols` are indices, or tiles of them laid out like `tile`.
static LogicalResult verifySymbols(Operation *op, ValueRange symbols,
                                   RankedTensorType tile) {
  Type index = IndexType::get(op->getContext());
  for (Type type : symbols.getTypes())
    if (type != index &&
        failed(expectType(op, "a symbol", type, tile.clone(index))))
      return failure();
  return success();
}

LogicalResult AttemptOp::verifyRegions() {
  auto quick = dyn_cast<YieldOp>(getQuick().front().back());
  auto sure = dyn_cast<YieldOp>(getSure().front().back());
  if (!quick || !sure || quick.getValues().empty() ||
      !llvm::equal(sure.getOperandTypes(), getResultTypes()) ||
      !llvm::equal(quick.getValues().drop_back().getTypes(),
                   getResultTypes()) ||
      !getElement(quick.getValues().back().getType()).isInteger(1))
    return emitOpError("needs both regions to yield its results, and the first "
                       "a tile of i1 after them");
  if (!isMemoryEffectFree(*this))
    return emitOpError("may only compute in registers");
  return success();
}

LogicalResult AffineOp::verify() {
  AffineMap map = getMap();
  if (map.getNumDims() != getType().getRank() || map.getNumResults() != 1 ||
      map.getNumSymbols() != getSymbols().size() ||
      !getType().getElementType().isIndex())
    return emitOpError("needs a map from the coordinates of a tile of indices "
                       "and its symbols to one result");
  return verifySymbols(*this, getSymbols(), getType());
}

LogicalResult BroadcastOp::verify() {
  if (getType().getRank() != 2)
    return emitOpError("makes a tile of rank 2");
  return expectType(*this, "the source", getSource().getType(),
                    getReducedType(getType(), getDim()));
}

LogicalResult TransposeOp::verify() {
  if (getSource().getType().getRank() != 2)
    return emitOpError("takes a tile of rank 2");
  return expectType(*this, "the result", getType(),
                    getTransposedType(getSource().getType()));
}

template <typename Op>
static LogicalResult verifyReduction(Op op) {
  RankedTensorType tile = op.getSource().getType();
  Combiner combiner = op.getCombiner();
  bool onFloats = combiner <= Combiner::MinNum;
  bool onIntegers = combiner <= Combiner::Mul || !onFloats;
  if (!(isa<FloatType>(tile.getElementType()) ? onFloats : onIntegers))
    return op.emitOpError("cannot combine ")
           << tile.getElementType() << " with " << stringifyEnum(combiner);
  auto dim = static_cast<int64_t>(op.getDim());
  if (dim < tile.getRank())
    return success();
  return op->emitOpError("reduces dimension ") << dim << " of a vector";
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyReduction(*this)))
    return failure();
  return expectType(*this, "the result", getType(),
                    getReducedType(getSource().getType(), getDim()));
}

static RankedTensorType getFoldedType(Type tile, unsigned dim, bool lanes) {
  Layout layout = getLayout(tile);
  Axis axis = layout[dim].without(Source::Register);
  if (lanes)
    axis = axis.without(Source::Lane);
  SmallVector<int64_t> shape(getShape(tile));
  shape[dim] = axis.getExtent();
  return withLayout(RankedTensorType::get(shape, getElement(tile)),
                    layout.replace(dim, axis));
}

void FoldOp::build(OpBuilder &builder, OperationState &state, Combiner combiner,
                   Value source, unsigned dim, bool lanes) {
  build(builder, state, getFoldedType(source.getType(), dim, lanes), combiner,
        source, dim, lanes);
}

LogicalResult FoldOp::verify() {
  RankedTensorType source = getSource().getType();
  if (!hasLayout(source))
    return emitOpError("needs a tile with a layout");
  if (failed(verifyReduction(*this)))
    return failure();
  return expectType(*this, "the result", getType(),
                    getFoldedType(source, getDim(), getLanes()));
}

template <typename Op>
static LogicalResult verifyScan(Op op) {
  RankedTensorType source = op.getSource().getType();
  if (failed(verifyReduction(op)))
    return failure();
  if (!isSupportedElement(source.getElementType()) ||
      getByteWidth(source.getElementType()) < 4 ||
      llvm::is_contained({Combiner::MaxNum, Combiner::MinNum},
                         op.getCombiner()))
    return op.emitOpError("cannot scan ") << source.getElementType() << " with "
                                          << stringifyEnum(op.getCombiner());
  if (op.getDecay() && op.getCombiner() != Combiner::Add)
    return op.emitOpError("takes a decay only with 'add'");
  auto kernel = op->template getParentOfType<KernelOp>();
  if (op.getChained() && (op.getStart() || !kernel || kernel.getChain() != 1 ||
                          !isa<KernelOp, RolesOp>(op->getParentOp())))
    return op.emitOpError(
        "is chained, so it has no start, stands in no loop or "
        "branch, and needs a kernel with a chain of 1");
  if (op.getDecay() &&
      failed(expectType(op, "the decay", op.getDecay().getType(), source)))
    return failure();
  return op.getStart() ? expectType(op, "the start", op.getStart().getType(),
                                    getReducedType(source, op.getDim()))
                       : success();
}

static SmallVector<Type> getSweptTypes(Value source, Value decay,
                                       unsigned dim) {
  return SmallVector<Type>(
      decay ? 2 : 1, getFoldedType(source.getType(), dim, /*lanes=*/true));
}

LogicalResult ScanOp::verify() {
  if (failed(verifyScan(*this)))
    return failure();
  if (getSwept().empty())
    return success();
  if (!hasLayout(getType()))
    return emitOpError("needs a tile with a layout to follow a sweep");
  Layout layout = getLayout(getType());
  Digit gathered{Source::Register, layout[getDim()].count(Source::Warp)};
  SmallVector<Type> types = getSweptTypes(getSource(), getDecay(), getDim());
  for (Type &type : types)
    type = withLayout(type, layout.replace(getDim(), Axis(gathered)));
  if (!llvm::equal(getSwept().getTypes(), types))
    return emitOpError("must follow a sweep of ") << types;
  return success();
}

void SweepOp::build(OpBuilder &builder, OperationState &state, ScanOp scan) {
  build(builder, state,
        getSweptTypes(scan.getSource(), scan.getDecay(), scan.getDim()),
        scan.getCombiner(), scan.getSource(), scan.getDim(), scan.getDecay(),
        scan.getStart(), scan.getBackward(), scan.getChained());
}

LogicalResult SweepOp::verify() {
  if (!hasLayout(getSource().getType()))
    return emitOpError("needs a tile with a layout");
  if (failed(verifyScan(*this)))
    return failure();
  SmallVector<Type> types = getSweptTypes(getSource(), getDecay(), getDim());
  if (!llvm::equal(getResultTypes(), types))
    return emitOpError("must give ") << types;
  return success();
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

LogicalResult ncd::tile::verifyAccess(Operation *op) {
  auto access = cast<AccessOpInterface>(op);
  MemRefType array = access.getArray().getType();
  if (!array.getLayout().isIdentity())
    return op->emitOpError("needs a dense, row-major array");
  size_t rank = access.getTileShape().size();
  size_t symbols = access.getSymbols().size();
  AffineMap map = access.getIndices();
  if (map.getNumDims() != rank || map.getNumSymbols() != symbols ||
      map.getNumResults() != array.getRank())
    return op->emitOpError("needs a map from ")
           << rank << " coordinates and " << symbols << " symbols to "
           << array.getRank() << " indices";
  IntegerSetAttr guard = access.getGuardAttr();
  if (guard && (guard.getValue().getNumDims() != rank ||
                guard.getValue().getNumSymbols() != symbols ||
                guard.getValue().getNumEqualities() != 0))
    return op->emitOpError("needs a guard of inequalities on ")
           << rank << " coordinates and " << symbols << " symbols";
  return success();
}

static LogicalResult verifyMoved(AccessOpInterface op, RankedTensorType tile) {
  if (failed(expectType(op, "the tile's element", tile.getElementType(),
                        op.getArray().getType().getElementType())))
    return failure();
  return verifySymbols(op, op.getSymbols(), tile);
}

static RankedTensorType getContents(BufferType buffer) {
  return RankedTensorType::get(buffer.getShape(), buffer.getElementType());
}

LogicalResult LoadOp::verify() { return verifyMoved(*this, getType()); }

static LogicalResult verifyAddition(AccessOpInterface access) {
  auto kernel = access->getParentOfType<KernelOp>();
  ValueRange symbols = access.getSymbols();
  if (!access.getArray().getType().getElementType().isF32() || !kernel ||
      !kernel.getChain() || symbols.empty() ||
      !symbols.back().getType().isIndex())
    return access.emitOpError("adds only f32, in a kernel with a chain, and "
                              "with an index as its last symbol");
  return success();
}

bool ncd::tile::isInAdder(Operation *op) {
  auto roles = op->getParentOfType<RolesOp>();
  return roles && roles.getAdder().isAncestor(op->getParentRegion());
}

LogicalResult StoreOp::verify() {
  if (getAdd() && failed(verifyAddition(*this)))
    return failure();
  return verifyMoved(*this, getSource().getType());
}

LogicalResult CopyOp::verify() {
  RankedTensorType tile = getContents(getBuffer().getType());
  return verifyMoved(*this, tile.cloneWithEncoding(getLayoutAttr()));
}

LogicalResult CopyOutOp::verify() {
  if (getAdd() != isInAdder(*this) || (getAdd() && getLayout()))
    return emitOpError("adds if and only if it is in an adder, with no layout");
  if (getAdd() && failed(verifyAddition(*this)))
    return failure();
  return verifyMoved(*this, getContents(getBuffer().getType()));
}

LogicalResult ReadOp::verify() {
  RankedTensorType held = getContents(getBuffer().getType());
  // A larger tile repeats each element.
  if (held.getRank() == getType().getRank() &&
      llvm::all_of_zip(
          getType().getShape(), held.getShape(),
          [](int64_t size, int64_t part) { return size % part == 0; }))
    held = held.clone(getType().getShape());
  return expectType(*this, "the tile", getType().dropEncoding(), held);
}

LogicalResult WriteOp::verify() {
  return expectType(*this, "the tile", getSource().getType().dropEncoding(),
                    getContents(getBuffer().getType()));
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

RankedTensorType Contraction::getResultTile() const {
  if (auto pending = dyn_cast<PendingType>(result.getType()))
    return pending.getTile();
  return cast<RankedTensorType>(result.getType());
}

static LogicalResult verifyContraction(Operation *op, Contraction product) {
  for (Value value : {product.lhs, product.rhs, product.result})
    if (getShape(value.getType()).size() != 2)
      return op->emitOpError("takes and makes tiles of rank 2");
  ArrayRef<int64_t> lhs = getShape(product.lhs.getType());
  ArrayRef<int64_t> rhs = getShape(product.rhs.getType());
  int64_t m = lhs[product.lhsTransposed], n = rhs[!product.rhsTransposed];
  if (product.getK() != rhs[product.rhsTransposed])
    return op->emitOpError("sums over ")
           << product.getK() << " elements on the left and "
           << rhs[product.rhsTransposed] << " on the right";
  if (m != product.getM() || n != product.getN())
    return op->emitOpError("makes a tile of ") << m << " by " << n;
  if (failed(expectType(op, "the right element",
                        getElement(product.rhs.getType()),
                        getElement(product.lhs.getType()))))
    return failure();
  if (!product.accumulator ||
      product.accumulator.getType() == product.result.getType())
    return success();
  return expectType(op, "the accumulator", product.accumulator.getType(),
                    product.getResultTile());
}

LogicalResult ContractOp::verify() { return verifyContraction(*this, *this); }

LogicalResult StartOp::verify() { return verifyContraction(*this, *this); }

void ContractOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : (*this)->getOpOperands())
    if (isa<BufferType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
}
