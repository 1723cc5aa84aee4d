//===- Gathering.cpp - Copies that a producer's warpgroup makes -----------===//

#include "Gathering.h"
#include "HandOver.h"

using namespace mlir;
using namespace ncd::tile;

/// The layout in which warp `w` of a warpgroup holds what the warps `w`,
/// `w + 4` and so on held. Layouts that agreed still do.
static std::optional<Layout> foldWarps(const Layout &layout) {
  SmallVector<Axis, 2> axes;
  for (const Axis &axis : layout.getAxes()) {
    SmallVector<Digit> digits;
    for (Digit digit : axis.getDigits()) {
      if (digit.source != Source::Warp) {
        digits.push_back(digit);
        continue;
      }
      int64_t kept =
          std::clamp<int64_t>(WarpsPerGroup / digit.stride, 1, digit.size);
      if (digit.size % kept != 0 ||
          std::max(digit.stride, WarpsPerGroup) %
                  std::min(digit.stride * kept, WarpsPerGroup) !=
              0)
        return std::nullopt;
      digits.append({{Source::Warp, kept, digit.stride},
                     {Source::Register, digit.size / kept}});
    }
    axes.emplace_back(digits);
  }
  return Layout(axes);
}

static bool hasTileSymbols(CopyOp copy) {
  return llvm::any_of(copy.getSymbols().getTypes(), isTile);
}

LogicalResult ncd::tile::collectGatherSlice(CopyOp copy, Slice &slice) {
  auto kernel = copy->getParentOfType<KernelOp>();
  return success(
      succeeded(collectScalarSlice(getControls(copy), kernel, slice)) &&
      succeeded(collectSlice(copy.getSymbols(), kernel,
                             /*allowTiles=*/true, slice)));
}

/// Whether an op has to do with no tile, or makes one element by element.
static bool staysInThread(Operation *op) {
  if (!isElementwiseOnTiles(op) &&
      !isa<LoadOp, AffineOp, SplatOp, BroadcastOp, TransposeOp>(op))
    return !op->walk([](Operation *inner) {
                return WalkResult(
                    failure(llvm::any_of(inner->getOperandTypes(), isTile) ||
                            llvm::any_of(inner->getResultTypes(), isTile)));
              }).wasInterrupted();
  return llvm::all_of(op->getResultTypes(), [](Type tile) {
    return hasLayout(tile) && foldWarps(getLayout(tile));
  });
}

bool ncd::tile::canGather(CopyOp copy) {
  Slice slice;
  return succeeded(collectGatherSlice(copy, slice)) &&
         llvm::all_of(slice, staysInThread);
}

void ncd::tile::layOutForProducer(Region &producer) {
  producer.walk([](Operation *op) {
    for (Value tile : op->getResults())
      if (hasLayout(tile.getType()))
        tile.setType(withLayout(tile.getType(),
                                foldWarps(getLayout(tile.getType())).value()));
    auto copy = dyn_cast<CopyOp>(op);
    if (!copy || copy.getEngine() != Engine::Gather)
      return;
    unsigned minor = copy.getTileShape().size() - 1;
    copy.setLayoutAttr(LayoutAttr::get(
        op->getContext(),
        hasTileSymbols(copy)
            ? foldWarps(copy.getLayoutAttr().getValue()).value()
            : Layout::getBlocked(copy.getTileShape(), WarpsPerGroup, minor,
                                 getVectorWidth(copy, minor))));
  });
}
