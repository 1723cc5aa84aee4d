//===- PlanTransfers.cpp - Move tiles as the mapping says -----------------===//

#include "Utils.h"

namespace ncd::tile {
#define GEN_PASS_DEF_PLANTRANSFERSPASS
#include "ncd/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace ncd::tile

using namespace mlir;
using namespace ncd::tile;

static void planCopy(CopyOp copy, ncd::TransferChoice choice) {
  copy.setEngine(choice.engine);
  copy.setMulticast(choice.multicast);
  if (choice.engine != Engine::Threads)
    copy.setStages(choice.slots);
  if (choice.engine != Engine::Tma)
    return;
  copy.removeLayoutAttr();
  if (matchTensorMap(copy).value_or(TensorMap()).isIm2col())
    keepSymbolRanges(copy);
}

static void stageStore(StoreOp store, Engine engine) {
  ImplicitLocOpBuilder builder(store.getLoc(), store);
  RankedTensorType type = store.getSource().getType();
  Value buffer = writeToShared(builder, store.getSource());
  if (engine != Engine::Tma)
    return store.getSourceMutable().set(ReadOp::create(
        builder, withLayout(type, getCoalescedLayout(store)), buffer));
  auto copy = CopyOutOp::create(
      builder, buffer, store.getArray(), store.getSymbols(), store.getIndices(),
      store.getGuardAttr(), cast<LayoutAttr>(type.getEncoding()));
  if (!matchTensorMap(copy))
    copy.removeLayoutAttr();
  DrainOp::create(builder, buffer);
  store.erase();
}

namespace {
struct PlanTransfers : ncd::tile::impl::PlanTransfersPassBase<PlanTransfers> {
  void runOnOperation() override {
    for (KernelOp kernel : claimKernels(getOperation(), *this))
      for (AccessOpInterface access : collect<AccessOpInterface>(kernel)) {
        auto choice = ncd::readChoice<ncd::TransferChoice>(access);
        if (auto store = dyn_cast<StoreOp>(*access); store && store.getAdd()) {
          // The others keep their mapping until they move to the adder.
          if (choice.engine != Engine::Tma)
            takeTurn(store, store);
          continue;
        }
        access->removeAttr(ncd::MappingAttrName);
        if (choice.slots == 0)
          continue;
        if (auto copy = dyn_cast<CopyOp>(*access))
          planCopy(copy, choice);
        else if (auto store = dyn_cast<StoreOp>(*access);
                 store && isScattered(store))
          stageStore(store, choice.engine);
      }
  }
};
} // namespace
