//===- Order.cpp - The order of a thread's scalar ops ---------------------===//

#include "Order.h"

#include "ncd/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

/// A product stays beside the reads of its operands.
static bool floats(Operation *op) {
  return op->getNumRegions() == 0 && op->getNumResults() > 0 && isPure(op) &&
         !isa<nvgpu::MmaSyncOp>(op);
}

/// Uses `value` before `anchor`, at no cost. LLVM would otherwise sink the end
/// of every element's computation past the branches of all the others.
static void requireHere(Value value, Operation *anchor) {
  if (!value.getType().isF32() && !value.getType().isInteger(32))
    return;
  OpBuilder builder(anchor);
  LLVM::InlineAsmOp::create(builder, value.getLoc(), Type(), value, "",
                            value.getType().isF32() ? "f" : "r",
                            /*has_side_effects=*/true, /*is_align_stack=*/false,
                            LLVM::TailCallKind::None, LLVM::AsmDialectAttr(),
                            ArrayAttr());
}

/// Moves what `user` needs of the `unplaced` ops to just before `anchor`.
static void placeInputs(Operation *user, Operation *anchor,
                        DenseSet<Operation *> &unplaced) {
  SetVector<Value> inputs(user->operand_begin(), user->operand_end());
  getUsedValuesDefinedAbove(user->getRegions(), inputs);
  for (Value input : inputs) {
    Operation *op = input.getDefiningOp();
    if (!op || !unplaced.erase(op))
      continue;
    placeInputs(op, anchor, unplaced);
    op->moveBefore(anchor);
    if (user == anchor)
      requireHere(input, anchor);
  }
}

static void computeOnDemand(Block &block) {
  DenseSet<Operation *> unplaced;
  SmallVector<Operation *> anchors;
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (!floats(&op))
      anchors.push_back(&op);
    else if (op.use_empty())
      op.erase();
    else
      unplaced.insert(&op);
  }
  for (Operation *anchor : llvm::reverse(anchors))
    placeInputs(anchor, anchor, unplaced);
}

void ncd::tile::finishElementsInTurn(Operation *function) {
  constexpr int64_t Many = 32;
  function->walk([](Block *block) {
    if (llvm::count_if(*block, llvm::IsaPred<math::SinOp, math::CosOp,
                                             math::TanOp, math::PowFOp>) > Many)
      computeOnDemand(*block);
  });
}

void ncd::tile::delayMatricesOfVectors(Operation *kernel) {
  SmallVector<Operation *> branches;
  DenseSet<Operation *> light;
  kernel->walk([&](Operation *op) {
    if (isRareSubtraction(op))
      branches.push_back(op);
    else if (isa<BroadcastOp, SplatOp, AffineOp, arith::ConstantOp>(op) ||
             (isElementwiseOnTiles(op) &&
              llvm::all_of(op->getOperands(), [&](Value operand) {
                return light.contains(operand.getDefiningOp());
              })))
      light.insert(op);
  });
  for (Operation *branch : branches) {
    Block *block = branch->getBlock();
    for (Operation &op : llvm::make_early_inc_range(llvm::make_range(
             std::next(branch->getReverseIterator()), block->rend())))
      if (light.contains(&op) && isElementwiseOnTiles(&op) &&
          llvm::all_of(op.getUsers(), [&](Operation *user) {
            return branch->isBeforeInBlock(block->findAncestorOpInBlock(*user));
          }))
        op.moveAfter(branch);
  }
}

/// The op that makes a matrix for `branch` alone, from one that outlives it.
static Operation *findPassingMatrix(scf::IfOp branch) {
  Operation *op = branch.thenYield().getOperand(0).getDefiningOp();
  Block *block = branch->getBlock();
  auto isLater = [&](Operation *user) {
    user = block->findAncestorOpInBlock(*user);
    return user && branch->isBeforeInBlock(user);
  };
  auto outlives = [&](Value operand) {
    return llvm::any_of(operand.getUsers(), isLater);
  };
  auto isInside = [&](Operation *user) {
    return user->getParentOp() == branch;
  };
  return op && op->getBlock() == block && ncd::tile::isElementwiseOnTiles(op) &&
                 llvm::all_of(op->getUsers(), isInside) &&
                 llvm::any_of(op->getOperands(), outlives)
             ? op
             : nullptr;
}

void ncd::tile::reduceInBranches(Operation *kernel) {
  SmallVector<scf::IfOp> branches;
  kernel->walk([&](scf::IfOp branch) {
    if (branch.getNumResults() == 1 && branch->hasOneUse() &&
        isa<FoldOp, ReduceOp>(*branch->user_begin()) &&
        branch->user_begin()->getBlock() == branch->getBlock() &&
        getShape(branch.getType(0)).size() == 2)
      branches.push_back(branch);
  });
  for (scf::IfOp branch : branches) {
    Operation *maker = findPassingMatrix(branch);
    Operation *reduction = *branch->user_begin();
    if (!maker)
      continue;
    for (Block *block : {branch.thenBlock(), branch.elseBlock()}) {
      Operation *yield = block->getTerminator();
      OpBuilder builder(yield);
      Operation *own = builder.clone(*reduction);
      own->setOperand(0, yield->getOperand(0));
      yield->setOperand(0, own->getResult(0));
      // As late as can be, or LLVM would hoist it out of both again.
      for (Operation &op : llvm::make_early_inc_range(*block))
        if (llvm::is_contained(op.getOperands(), maker->getResult(0)))
          op.replaceUsesOfWith(maker->getResult(0),
                               OpBuilder(&op).clone(*maker)->getResult(0));
    }
    branch.getResult(0).setType(reduction->getResult(0).getType());
    reduction->replaceAllUsesWith(branch);
    reduction->erase();
    maker->erase();
  }
}
