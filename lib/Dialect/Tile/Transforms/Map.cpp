//===- Map.cpp - Record how a kernel uses its GPU -------------------------===//

#include "Outline.h"

#include "ncd/Dialect/Tile/Analysis/HostValues.h"

namespace ncd::tile {
#define GEN_PASS_DEF_MAPPASS
#include "ncd/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace ncd::tile

using namespace mlir;
using namespace ncd::tile;

/// Returns the accesses that TMA makes.
static SmallVector<AccessOpInterface> record(KernelOp kernel, bool anyLength) {
  TileOutline outline(kernel, anyLength);
  ncd::Mapping mapping = mapKernel(outline);
  ncd::recordChoice<ncd::KernelChoice>(kernel, mapping);
  for (auto [loop, choice] : llvm::zip(outline.loopOps, mapping.loops))
    recordChoice(loop, choice);
  SmallVector<AccessOpInterface> bulk;
  for (auto [access, choice] : llvm::zip(outline.accesses, mapping.buffers)) {
    if (access)
      recordChoice(access, choice);
    if (choice.engine == Engine::Tma)
      bulk.push_back(cast<AccessOpInterface>(access));
  }
  return bulk;
}

/// The host's conditions under which no array outgrows its tensor map.
static SmallVector<Value> checkLengths(ImplicitLocOpBuilder &builder,
                                       ArrayRef<AccessOpInterface> accesses) {
  SetVector<Value> lengths;
  for (AccessOpInterface access : accesses)
    for (const TensorMapAxis &axis : getOutgrowableAxes(access)) {
      Value length;
      for (unsigned dim = axis.firstDim; dim < axis.endDim; ++dim) {
        Value size =
            getHostSize(access.getArray(), dim, &*builder.getInsertionPoint());
        length = length ? arith::MulIOp::create(builder, length, size) : size;
      }
      lengths.insert(length);
    }
  return llvm::map_to_vector(lengths, [&](Value length) -> Value {
    return arith::CmpIOp::create(
        builder, arith::CmpIPredicate::sle, length,
        arith::ConstantIndexOp::create(builder, MaxTensorMapSize));
  });
}

/// The branch that --tile-guard-alignment has put a kernel in, or null.
static scf::IfOp getAlignmentBranch(KernelOp kernel) {
  auto branch = dyn_cast<scf::IfOp>(kernel->getParentOp());
  auto holdsOneKernel = [](Block *block) {
    return block && llvm::hasSingleElement(block->without_terminator()) &&
           isa<KernelOp>(block->front());
  };
  return branch && holdsOneKernel(branch.thenBlock()) &&
                 holdsOneKernel(branch.elseBlock()) &&
                 branch.thenBlock()->front().hasAttr(AlignedRowsAttrName)
             ? branch
             : nullptr;
}

/// Where an axis may be too long for TMA, a twin of the kernel does without.
/// The twin for unaligned rows serves for that too.
static void mapWithTwin(KernelOp kernel) {
  scf::IfOp branch = getAlignmentBranch(kernel);
  bool isTwin = branch && kernel->getBlock() == branch.elseBlock();
  OwningOpRef<KernelOp> twin = branch ? nullptr : kernel.clone();
  Operation *place = branch ? branch.getOperation() : kernel;
  ImplicitLocOpBuilder builder(kernel.getLoc(), place);
  SmallVector<Value> conditions =
      checkLengths(builder, record(kernel, /*anyLength=*/isTwin));
  if (conditions.empty())
    return;
  if (branch) {
    conditions.push_back(branch.getCondition());
    return branch.getConditionMutable().set(conjoin(builder, conditions));
  }
  branch = scf::IfOp::create(builder, conjoin(builder, conditions),
                             /*withElseRegion=*/true);
  kernel->moveBefore(branch.thenYield());
  KernelOp general = twin.release();
  branch.getElseBodyBuilder().insert(general);
  general.setName((kernel.getName() + "_long").str());
  record(general, /*anyLength=*/true);
}

namespace {
struct Map : ncd::tile::impl::MapPassBase<Map> {
  void runOnOperation() override {
    for (KernelOp kernel : claimKernels(getOperation(), *this))
      if (kernel.getOps<RolesOp>().empty())
        mapWithTwin(kernel);
  }
};
} // namespace
