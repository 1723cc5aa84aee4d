//===- Transfers.cpp - Transfers as guarded loads and stores --------------===//

#include "KernelLowering.h"

#include "ncd/Runtime/Limits.h"
#include "ncd/Support/Interval.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace ncd::diagram {

/// NVVM's number for shared memory.
constexpr int64_t sharedMemorySpace = 3;

/// Whether an index is inside an axis wherever the part's positions are inside
/// theirs.
static bool staysInside(IndexedOp op, AffineExpr index, Axis axis) {
  auto getLeafRange = [&](AffineExpr leaf) {
    auto dim = dyn_cast<AffineDimExpr>(leaf);
    if (!dim)
      return Interval();
    Axis part = op.getPartType().getAxes()[dim.getPosition()];
    return Interval{0,
                    part.isDynamic() ? runtime::kMaxAxisSize : part.size - 1};
  };
  return index.isPureAffine() && !axis.isDynamic() &&
         computeInterval(index, getLeafRange).isWithin({0, axis.size - 1});
}

void KernelLowering::require(Address &address, Value index, Value bound) {
  Value inside = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ult,
                                       index, bound);
  address.guard =
      address.guard ? arith::AndIOp::create(builder, loc, address.guard, inside)
                    : inside;
}

KernelLowering::Address KernelLowering::getAddress(IndexedOp op, Value buffer,
                                                   const AxisNames &axes,
                                                   ValueRange lookups) {
  IndexBuilder indices(builder, loc);
  ArrayRef<Axis> part = op.getPartType().getAxes();
  auto dims = llvm::map_to_vector(part, [&](Axis axis) {
    return indices.getPosition(pieces.at(axis.name), axes);
  });
  auto symbols = llvm::map_to_vector(lookups, [&](Value lookup) {
    if (!lookup.getType().isIndex())
      lookup = arith::IndexCastOp::create(builder, loc, builder.getIndexType(),
                                          lookup);
    return indices.getSymbol(lookup);
  });
  for (StringAttr axis : op.getExtents().getAsRange<StringAttr>())
    symbols.push_back(getExtent(indices, {axis, ShapedType::kDynamic}));

  Address address;
  llvm::SmallDenseSet<StringAttr> guarded;
  for (auto [dimension, axis, index] :
       llvm::enumerate(op.getWholeType().getAxes(), op.getMap().getResults())) {
    address.indices.push_back(
        indices.apply(index.replaceDimsAndSymbols(dims, symbols)));
    auto dim = dyn_cast<AffineDimExpr>(index);
    bool inside = staysInside(op, index, axis);
    if (dim && sizes.getSize(part[dim.getPosition()]) == sizes.getSize(axis)) {
      guarded.insert(part[dim.getPosition()].name);
      inside = !pieces.at(part[dim.getPosition()].name).isRagged();
    }
    if (inside)
      continue;
    Value bound;
    if (axis.isDynamic())
      bound = OpBuilder(launch).createOrFold<memref::DimOp>(loc, buffer,
                                                            int64_t(dimension));
    require(address, address.indices.back(),
            bound ? bound : indices.apply(getExtent(indices, axis)));
  }
  for (auto [axis, position] : llvm::zip(part, dims))
    if (pieces.at(axis.name).isRagged() && !guarded.contains(axis.name)) {
      Value index = indices.apply(position);
      require(address, index, indices.apply(getExtent(indices, axis)));
    }
  return address;
}

Value KernelLowering::loadElement(Value buffer, const Address &address) {
  auto read = [&]() -> Value {
    return memref::LoadOp::create(builder, loc, buffer, address.indices);
  };
  if (!address.guard)
    return read();
  return scf::IfOp::create(
             builder, loc, address.guard,
             [&](OpBuilder &, Location) {
               scf::YieldOp::create(builder, loc, read());
             },
             [&](OpBuilder &, Location) {
               Value outside = arith::ConstantOp::create(
                   builder, loc,
                   builder.getZeroAttr(
                       cast<MemRefType>(buffer.getType()).getElementType()));
               scf::YieldOp::create(builder, loc, outside);
             })
      .getResult(0);
}

void KernelLowering::storeElement(Value element, Value buffer,
                                  const Address &address, bool adds) {
  OpBuilder::InsertionGuard guard(builder);
  if (address.guard)
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, loc, address.guard, false).thenBlock());
  if (adds)
    memref::AtomicRMWOp::create(builder, loc, arith::AtomicRMWKind::addf,
                                element, buffer, address.indices);
  else
    memref::StoreOp::create(builder, loc, element, buffer, address.indices);
}

/// Runs `store` on each element of some tiles.
static Operation *createStores(OpBuilder &builder, Location loc,
                               ValueRange tiles, ArrayRef<AffineMap> maps,
                               function_ref<void(ValueRange)> store) {
  return linalg::GenericOp::create(
      builder, loc, TypeRange(), tiles, ValueRange(), maps,
      SmallVector<utils::IteratorType>(maps.front().getNumDims(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &, Location, ValueRange arguments) {
        store(arguments);
        linalg::YieldOp::create(builder, loc);
      });
}

void KernelLowering::lower(TransferOp op) {
  Value buffer;
  {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(launch);
    buffer = host.getBuffer(op.getSource());
  }
  AxisNames axes = getTileAxes(op.getType());
  Type element = op.getType().getElementType();
  TypedAttr zero = builder.getZeroAttr(element);
  Value init;
  if (op.getType().getLevel() == Level::Shared && !axes.empty()) {
    auto alloc = bufferization::AllocTensorOp::create(
        builder, loc, cast<RankedTensorType>(getTileType(axes, element)),
        ValueRange());
    alloc.setMemorySpaceAttr(builder.getI64IntegerAttr(sharedMemorySpace));
    init = alloc;
  }
  auto load = [&](ValueRange lookups) -> Value {
    return loadElement(buffer, getAddress(op, buffer, axes, lookups));
  };
  auto lookups = llvm::map_to_vector(
      op.getIndices(), [&](Value index) { return tiles.at(index); });
  Tile tile = createMap(lookups, axes, element, load, init);
  if (!axes.empty())
    copyChoice(op, tile.value.getDefiningOp());
  for (StringAttr axis : axes)
    tile.padding[axis] = FloatRange::of(zero);
  tiles[op] = tile;
}

/// Numbers the steps around `op` alike in all blocks, whichever they skip.
Value KernelLowering::getTurn(TransferBackOp op) {
  IndexBuilder indices(builder, loc);
  AffineExpr turn = builder.getAffineConstantExpr(0), weight = turn + 1;
  for (auto stream = op->getParentOfType<StreamOp>(); stream;
       stream = stream->getParentOfType<StreamOp>()) {
    SmallVector<RelabelAttr> relabels = getRelabels(stream);
    for (RelabelAttr relabel : llvm::reverse(relabels)) {
      const Piece &piece = pieces.at(relabel.getAxis().name);
      AffineExpr count = countPieces(indices, piece.axis);
      AffineExpr number = indices.getSymbol(piece.number);
      turn =
          turn + (stream.isBackward() ? count - 1 - number : number) * weight;
      weight = weight * count;
    }
  }
  return indices.apply(turn);
}

void KernelLowering::lower(TransferBackOp op) {
  Value buffer;
  {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(launch);
    buffer = host.getBuffer(op.getDestination());
  }
  SmallVector<Tile> inputs{tiles.at(op.getValue())};
  for (Value index : op.getIndices())
    inputs.push_back(tiles.at(index));
  AxisNames axes = inputs.front().axes;
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  for (const Tile &input : inputs)
    if (!input.axes.empty()) {
      operands.push_back(input.value);
      maps.push_back(getMap(axes, input.axes));
    }
  size_t rank = axes.size();
  if (op.adds()) {
    // Even a lone element goes through a linalg op, which carries the turn.
    if (rank == 0) {
      Value lone = inputs.front().value;
      Value empty = tensor::EmptyOp::create(builder, loc, ArrayRef<int64_t>{1},
                                            lone.getType());
      operands = {
          linalg::FillOp::create(builder, loc, lone, empty).getResult(0)};
      maps = {builder.getMultiDimIdentityMap(rank = 1)};
    }
    operands.push_back(getTurn(op));
    maps.push_back(AffineMap::get(rank, 0, builder.getContext()));
  }
  auto store = [&](ValueRange arguments) {
    auto argument = arguments.begin();
    auto scalars = llvm::map_to_vector(inputs, [&](const Tile &input) -> Value {
      return input.axes.empty() ? input.value : *argument++;
    });
    storeElement(scalars.front(), buffer,
                 getAddress(op, buffer, axes, ArrayRef(scalars).drop_front()),
                 op.adds());
  };
  if (rank == 0)
    return store({});
  copyChoice(op, createStores(builder, loc, operands, maps, store));
}

void KernelLowering::storeTile(const Tile &tile, Value buffer,
                               function_ref<Address()> locate) {
  auto store = [&](ValueRange element) {
    storeElement(element.front(), buffer, locate());
  };
  if (tile.axes.empty())
    store(tile.value);
  else
    createStores(builder, loc, tile.value, getMap(tile.axes, tile.axes), store);
}

} // namespace ncd::diagram
