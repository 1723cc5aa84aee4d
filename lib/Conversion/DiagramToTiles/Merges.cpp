//===- Merges.cpp - The last block of a split merges its parts ------------===//
//
//   store the accumulator at [group, part]
//   if (count[group]++ == splits - 1) {
//     count[group] = 0
//     merge the accumulators at [group, 0], [group, 1], ...
//     the rest of the kernel
//   }
//
// No block waits for another, and the order of the merges is not that in which
// the blocks end.
//
//===----------------------------------------------------------------------===//

#include "KernelLowering.h"

#include "ncd/Mapping/Merges.h"
#include "ncd/Runtime/Zeros.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace ncd::diagram {

/// An array on the host, with `inner` for each piece of the kernel's group.
Value KernelLowering::allocateForGroups(ArrayRef<int64_t> inner, Type element) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(launch);
  IndexBuilder indices(builder, loc);
  AffineExpr groups = builder.getAffineConstantExpr(1);
  for (RelabelAttr relabel : getRelabels(kernel.getGroup()))
    groups = groups * countPieces(indices, relabel.getAxis());
  SmallVector<int64_t> shape{ShapedType::kDynamic};
  SmallVector<Value> sizes;
  if (auto constant = dyn_cast<AffineConstantExpr>(groups))
    shape.front() = constant.getValue();
  else
    sizes.push_back(indices.apply(groups));
  llvm::append_range(shape, inner);
  return memref::AllocOp::create(builder, loc, MemRefType::get(shape, element),
                                 sizes);
}

/// Rows keep their padding, so that they stay aligned. It is never accessed.
Value KernelLowering::allocateParts(ArrayType type) {
  SmallVector<int64_t> shape{splitAxis.getAxis().size};
  AxisNames axes = getTileAxes(type);
  for (StringAttr name : axes) {
    const Piece &piece = pieces.at(name);
    shape.push_back(name == axes.back() || piece.axis.size <= 0
                        ? piece.size
                        : std::min(piece.size, piece.axis.size));
  }
  return allocateForGroups(shape, type.getElementType());
}

KernelLowering::Address KernelLowering::getPartAddress(Value group, Value part,
                                                       const AxisNames &axes) {
  IndexBuilder indices(builder, loc);
  Address address{{group, part}};
  for (auto [dimension, name] : llvm::enumerate(axes)) {
    const Piece &piece = pieces.at(name);
    address.indices.push_back(indices.apply(indices.getTileIndex(dimension)));
    if (!piece.isRagged())
      continue;
    Value position = indices.apply(indices.getPosition(piece, axes));
    require(address, position, indices.apply(getExtent(indices, piece.axis)));
  }
  return address;
}

/// Whether this block is the last of its group to come here. If so, it has to
/// reset the count.
static scf::IfOp createArrival(ImplicitLocOpBuilder b, Value counts,
                               Value group, int64_t parts) {
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, 32);
  };
  Value earlier = memref::AtomicRMWOp::create(b, arith::AtomicRMWKind::addi,
                                              number(1), counts, group);
  auto branch =
      scf::IfOp::create(b,
                        arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                              earlier, number(parts - 1)),
                        /*withElseRegion=*/false);
  b.setInsertionPointToStart(branch.thenBlock());
  memref::StoreOp::create(b, number(0), counts, group);
  return branch;
}

void KernelLowering::mergeParts(StreamOp op) {
  loc = op.getLoc();
  int64_t count = splitAxis.getAxis().size;
  IndexBuilder indices(builder, loc);
  AffineExpr number = builder.getAffineConstantExpr(0);
  for (RelabelAttr relabel : getRelabels(kernel.getGroup()))
    number = number * countPieces(indices, relabel.getAxis()) +
             indices.getSymbol(pieces.at(relabel.getAxis().name).number);
  Value group = indices.apply(number);

  SmallVector<Value> buffers;
  SmallVector<int64_t> tileBytes;
  for (Value result : op.getResults()) {
    Tile tile = tiles.at(result);
    buffers.push_back(allocateParts(arrayTypeOf(result)));
    tileBytes.push_back(getElementBytes(arrayTypeOf(result).getElementType()));
    for (StringAttr axis : tile.axes)
      tileBytes.back() *= pieces.at(axis).size;
    storeTile(tile, buffers.back(), [&] {
      return getPartAddress(group, pieces.at(splitAxis.getAxis().name).number,
                            tile.axes);
    });
  }
  Value counts = allocateForGroups({}, builder.getI32Type());
  ImplicitLocOpBuilder onHost(loc, launch);
  Value zero = arith::ConstantIntOp::create(onHost, 0, 32);
  linalg::FillOp::create(onHost, zero, counts)
      ->setAttr(runtime::kLeftZeroedAttrName, builder.getUnitAttr());
  builder.setInsertionPoint(
      createArrival({loc, builder}, counts, group, count).thenYield());

  auto loadPart = [&](Value part) {
    return llvm::map_to_vector(llvm::seq(buffers.size()), [&](size_t index) {
      ArrayType type = arrayTypeOf(op.getResult(index));
      AxisNames axes = getTileAxes(type);
      Tile tile = createMap({}, axes, type.getElementType(), [&](ValueRange) {
        return loadElement(buffers[index], getPartAddress(group, part, axes));
      });
      // A tile that has to go through shared memory needs no second slot.
      if (!axes.empty())
        recordChoice(tile.value.getDefiningOp(),
                     TransferChoice{Engine::Async, 1});
      return tile.value;
    });
  };
  auto mergeBatch = [&](AffineExpr first, int64_t size, ValueRange before) {
    auto loaded = llvm::map_to_vector(llvm::seq(size), [&](int64_t offset) {
      return loadPart(indices.apply(first + offset));
    });
    SmallVector<Value> total(before);
    for (ArrayRef<Value> part : loaded) {
      llvm::append_range(total, part);
      define(op.getMerge().getArguments(), total);
      total = lowerRegion(op.getMerge());
    }
    return total;
  };
  PartBatches batches(tileBytes, kernel.getParameter("warps").value_or(4),
                      count);
  int64_t full = count / batches.size;
  auto constant = [&](int64_t value) {
    return builder.getAffineConstantExpr(value);
  };
  SmallVector<Value> total = getValues(op.getInits());
  if (full == 1) {
    total = mergeBatch(constant(0), batches.size, total);
  } else {
    Value from = indices.apply(constant(0)), to = indices.apply(constant(full));
    auto loop = scf::ForOp::create(
        builder, loc, from, to, indices.apply(constant(1)), total,
        [&](OpBuilder &, Location, Value batch, ValueRange carried) {
          scf::YieldOp::create(
              builder, op.getLoc(),
              mergeBatch(indices.getSymbol(batch) * batches.size, batches.size,
                         carried));
        });
    total.assign(loop.result_begin(), loop.result_end());
  }
  define(op.getResults(), mergeBatch(constant(full * batches.size),
                                     count % batches.size, total));
}

} // namespace ncd::diagram
