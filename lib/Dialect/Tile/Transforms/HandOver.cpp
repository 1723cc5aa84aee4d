//===- HandOver.cpp - Scalars that a producer cannot compute --------------===//

#include "HandOver.h"

using namespace mlir;

namespace ncd::tile {

bool isHandedOver(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<ReduceOp, scf::ForOp>(op) ||
      !isa<KernelOp>(op->getParentOp()) ||
      !(value.getType().isInteger(32) || value.getType().isInteger(64) ||
        value.getType().isIndex()))
    return false;
  Slice slice;
  return failed(
      collectSlice(value, op->getParentOp(), /*allowTiles=*/false, slice));
}

static LogicalResult collect(ValueRange values, KernelOp kernel, Slice &slice,
                             SetVector<Value> &handed) {
  return collectSlice(
      values, kernel, /*allowTiles=*/false, slice, [&](Value value) {
        return isHandedOver(value) && (handed.insert(value), true);
      });
}

LogicalResult collectScalarSlice(ValueRange values, KernelOp kernel,
                                 Slice &slice) {
  SetVector<Value> handed;
  return collect(values, kernel, slice, handed);
}

SmallVector<Value> findHandedOver(AccessOpInterface access) {
  Slice slice;
  SetVector<Value> handed;
  auto kernel = access->getParentOfType<KernelOp>();
  if (failed(collect(getControls(access), kernel, slice, handed)))
    return {};
  size_t bounds = handed.size();
  if (failed(collect(access.getSymbols(), kernel, slice, handed)))
    return SmallVector<Value>(handed.getArrayRef().take_front(bounds));
  return handed.takeVector();
}

/// A tile of one element, which every thread holds.
static RankedTensorType getCarrier(Value scalar) {
  return withLayout(RankedTensorType::get({1}, scalar.getType()),
                    Layout(Axis()));
}

HandOver::HandOver(OpBuilder &builder, Value value) : value(value) {
  storage = AllocOp::create(builder, value.getLoc(),
                            BufferType::getFor(getCarrier(value)).withSlots(1));
  ring = RingOp::create(builder, value.getLoc(),
                        builder.getType<RingType>(1, /*signalled=*/true),
                        IntegerAttr(), /*multicast=*/false, /*outward=*/true);
}

void HandOver::send() const {
  ImplicitLocOpBuilder builder(value.getLoc(), value.getContext());
  builder.setInsertionPointAfterValue(value);
  Value token = AcquireOp::create(builder, ring);
  Value tile = SplatOp::create(builder, getCarrier(value), value);
  WriteOp::create(builder, tile, SlotOp::create(builder, storage, token));
  ReleaseOp::create(builder, ring, token);
}

Value HandOver::receive(OpBuilder &builder) const {
  Location loc = value.getLoc();
  Value token = AwaitOp::create(builder, loc, ring);
  Value tile = ReadOp::create(builder, loc, getCarrier(value),
                              SlotOp::create(builder, loc, storage, token));
  return ReduceOp::create(builder, loc, value.getType(), Combiner::Or, tile, 0);
}

} // namespace ncd::tile
