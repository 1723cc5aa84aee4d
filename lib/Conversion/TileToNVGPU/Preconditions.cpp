//===- Preconditions.cpp - What distribution needs to be decided ----------===//

#include "Distributor.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ncd::tile;

static LogicalResult missing(Operation *op, StringRef what, StringRef pass) {
  return op->emitOpError() << what << "; run --" << pass << " first";
}

static LogicalResult checkTensorCores(Operation *op, Contraction product,
                                      Unit unit) {
  auto kernel = op->getParentOfType<KernelOp>();
  Layout layout = getLayout(product.result.getType());
  const ncd::MatrixInstruction *instruction =
      kernel.getArch().findInstruction(unit, getElement(product.rhs.getType()),
                                       getElement(product.result.getType()));
  if (!instruction)
    return op->emitOpError("has types that its unit does not take on ")
           << kernel.getTarget();
  WarpGrid grid{layout[0].count(Source::Warp), layout[1].count(Source::Warp),
                instruction->warps};
  using enum ncd::MatrixInstruction::Operands;
  // Bytes may always be in registers.
  auto places = isTile(product.lhs.getType()) &&
                        getByteWidth(getElement(product.lhs.getType())) > 1
                    ? EitherOrderOrRegisters
                : product.lhsTransposed || !product.rhsTransposed ? EitherOrder
                                                                  : RowsAlongK;
  // Whole warpgroups may have no rows, if they also have no product to wait
  // for.
  int64_t rows = instruction->m * grid.rows / grid.team;
  if (unit == Unit::Wgmma && isa<ContractOp>(op) && grid.columns == 1 &&
      product.getM() < rows)
    rows = instruction->m;
  if (product.getK() % instruction->k != 0 ||
      product.getN() % instruction->n != 0 || grid.rows % grid.team != 0 ||
      product.getM() % rows != 0 || places > instruction->places)
    return op->emitOpError("has sizes or operands that its unit does not take");
  if (grid.rows * grid.columns != kernel.warps() ||
      layout != Layout::getFragments(getShape(product.result.getType()), grid))
    return op->emitOpError("needs a result in its unit's fragments");
  if (isTile(product.lhs.getType()) &&
      (product.lhsTransposed ||
       getLayout(product.lhs.getType()) !=
           layout.replace(
               1, Layout::getFragments({16, product.getK()}, {1, 1})[1])))
    return op->emitOpError("needs its left operand in fragments or a buffer");
  for (Value operand : {product.lhs, product.rhs}) {
    auto buffer = dyn_cast<BufferType>(operand.getType());
    if (unit == Unit::Wgmma && buffer && !buffer.getSwizzle())
      return op->emitOpError("needs swizzled buffers");
  }
  return success();
}

static LogicalResult checkContraction(Operation *op, Contraction product,
                                      Unit unit) {
  if (isTile(product.rhs.getType()) ||
      (unit == Unit::Fma && isTile(product.lhs.getType())))
    return missing(op, "needs an operand in shared memory",
                   "tile-assign-layouts");
  return unit == Unit::Fma ? success() : checkTensorCores(op, product, unit);
}

static LogicalResult checkCopy(CopyOp op) {
  if (op.getEngine() != Engine::Tma && !op.getLayout())
    return missing(op, "has no layout", "tile-assign-layouts");
  if (op.getStages())
    return missing(op, "is not pipelined yet",
                   op.getEngine() >= Engine::Gather ? "tile-specialize-warps"
                                                    : "tile-pipeline-copies");
  auto slot = op.getBuffer().getDefiningOp<SlotOp>();
  auto acquire =
      slot ? slot.getToken().getDefiningOp<AcquireOp>() : AcquireOp();
  if (op.getEngine() >= Engine::Gather &&
      (!acquire || !acquire.getRing().getType().getSignalled()))
    return op.emitOpError("must fill a slot acquired from a signalled ring");
  return success();
}

/// One party follows and announces for each array.
template <typename Op>
static LogicalResult checkChain(Op op) {
  auto kernel = op->template getParentOfType<KernelOp>();
  bool followed = false, mixed = false;
  for (Operation *user : op.getArray().getUsers())
    if (isa<FollowOp>(user) && kernel->isAncestor(user)) {
      followed = true;
      mixed |= isInAdder(user) != isInAdder(op);
    }
  if (!kernel.getChain() || !followed || mixed)
    return op.emitOpError("needs a kernel with a chain, and one role that "
                          "follows and announces for its array");
  return success();
}

template <typename Op>
static LogicalResult checkScan(Op op) {
  Axis axis = getLayout(op.getSource().getType())[op.getDim()];
  auto scan = dyn_cast<ScanOp>(*op);
  if (axis != axis.raise(Source::Warp) ||
      (scan && axis.count(Source::Warp) > 1 && scan.getSwept().empty()))
    return missing(op, "crosses warps", "tile-expand-conversions");
  if (op.getChained() &&
      countProgressWords(op->template getParentOfType<KernelOp>()) > 0)
    return op.emitOpError(
        "is chained in a kernel whose blocks also add up a sum");
  return success();
}

static LogicalResult checkArrival(memref::AtomicRMWOp op) {
  auto test = op->hasOneUse() ? dyn_cast<arith::CmpIOp>(*op->user_begin())
                              : arith::CmpIOp();
  if (op.getKind() != arith::AtomicRMWKind::addi ||
      !op.getType().isInteger(32) ||
      !op.getMemRefType().getLayout().isIdentity() || !test ||
      test.getPredicate() != arith::CmpIPredicate::eq ||
      !getConstantIntValue(test.getRhs()))
    return op.emitOpError("on a scalar must add to an i32 of a dense array, "
                          "and only be tested for equality with a constant");
  auto roles = op->getParentOfType<RolesOp>();
  WalkResult walk = op->getParentOfType<KernelOp>().walk(
      [](CopyOutOp) { return WalkResult::interrupt(); });
  if (walk.wasInterrupted() ||
      (roles && !roles.getConsumer().isAncestor(op->getParentRegion())))
    return op.emitOpError("must be among the warps that compute, in a kernel "
                          "that stores nothing by TMA");
  return success();
}

static LogicalResult checkTypes(Operation *op) {
  for (Type type : op->getResultTypes()) {
    if (isa<TensorType>(type) && !hasLayout(type))
      return missing(op, "has no layout", "tile-assign-layouts");
    bool own =
        isa<BufferType, RingType>(type)
            ? isa<TileDialect>(op->getDialect())
            : isa<TokenType>(type) || isSupportedElement(getElement(type));
    if (!own || (isa<arith::ConstantOp>(op) && isTile(type)))
      return op->emitOpError("cannot make a ") << type << " in a kernel";
  }
  return success();
}

static LogicalResult check(Operation *op) {
  if (failed(checkTypes(op)))
    return failure();
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case(
          [](ContractOp op) { return checkContraction(op, op, op.getUnit()); })
      .Case([](StartOp op) { return checkContraction(op, op, Unit::Wgmma); })
      .Case([](CopyOp op) { return checkCopy(op); })
      .Case([](RolesOp op) -> LogicalResult {
        if (auto kernel = op->getParentOfType<KernelOp>();
            hasGathers(kernel) &&
            (!op.getAdder().empty() || kernel.getRoles().producerWarps == 1))
          return op.emitOpError(
              "gathers, which needs more than 4 warps, and no adder");
        if (op.getAdder().empty() ||
            op->getParentOfType<KernelOp>().getRoles().producerWarps > 1)
          return success();
        return op.emitOpError("has an adder, which needs more than 4 warps");
      })
      .Case<FollowOp, AnnounceOp>([](auto op) { return checkChain(op); })
      .Case([](memref::AtomicRMWOp op) { return checkArrival(op); })
      .Case<ScanOp, SweepOp>([](auto op) { return checkScan(op); })
      .Case([](ConvertOp op) {
        return missing(op, "does not go through a buffer",
                       "tile-expand-conversions");
      })
      .Case([](ReduceOp op) {
        Layout layout = getLayout(op.getSource().getType());
        if (layout[op.getDim()].count(Source::Warp) == 1)
          return success();
        return missing(op, "crosses warps", "tile-expand-conversions");
      })
      .Case([](AllocOp op) {
        return op.getOffset()
                   ? success()
                   : missing(op, "has no offset", "tile-allocate-shared");
      })
      .Case([](RingOp op) {
        return op.getOffset() || !op.getType().getSignalled()
                   ? success()
                   : missing(op, "has no offset", "tile-allocate-shared");
      })
      .Case<memref::LoadOp, memref::StoreOp>([](auto op) -> LogicalResult {
        if (op.getMemRefType().getLayout().isIdentity())
          return success();
        return op.emitOpError("needs a dense, row-major array");
      })
      .Case<scf::ForOp, scf::IfOp, scf::YieldOp, arith::ConstantOp,
            affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(
          [](auto) { return success(); })
      .Default([](Operation *op) -> LogicalResult {
        if ((isa<TileDialect>(op->getDialect()) && !isa<KernelOp>(op)) ||
            (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
             op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() == 1))
          return success();
        return op->emitOpError("is not supported inside a kernel");
      });
}

LogicalResult ncd::tile::checkDistributable(KernelOp kernel) {
  WalkResult walk = kernel.getBody()->walk<WalkOrder::PreOrder>(
      [](Operation *op) { return WalkResult(check(op)); });
  return failure(walk.wasInterrupted());
}
