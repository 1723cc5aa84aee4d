//===- Loops.cpp - Groups and streams as loops ----------------------------===//

#include "KernelLowering.h"

#include "ncd/Dialect/Diagram/IR/Merges.h"
#include "ncd/Dialect/Diagram/IR/Scans.h"
#include "ncd/Support/Marks.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;

namespace ncd::diagram {

AffineExpr IndexBuilder::getSymbol(Value value) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return builder.getAffineConstantExpr(*constant);
  if (!llvm::is_contained(symbols, value))
    symbols.push_back(value);
  return builder.getAffineSymbolExpr(llvm::find(symbols, value) -
                                     symbols.begin());
}

AffineExpr IndexBuilder::getPosition(const Piece &piece,
                                     const AxisNames &axes) {
  AffineExpr position = piece.number ? getSymbol(piece.number) * piece.size
                                     : builder.getAffineConstantExpr(0);
  const auto *dimension = llvm::find(axes, piece.axis.name);
  return dimension == axes.end()
             ? position
             : getTileIndex(dimension - axes.begin()) + position;
}

std::pair<AffineMap, SmallVector<Value>>
IndexBuilder::getMap(ArrayRef<AffineExpr> exprs) {
  auto map =
      AffineMap::get(dims.size(), symbols.size(), exprs, builder.getContext());
  SmallVector<Value> operands;
  for (auto [position, dim] : llvm::enumerate(dims))
    if (map.isFunctionOfDim(position))
      operands.push_back(dim);
  for (auto [position, symbol] : llvm::enumerate(symbols))
    if (map.isFunctionOfSymbol(position))
      operands.push_back(symbol);
  return {compressUnusedSymbols(compressUnusedDims(map)), operands};
}

Value IndexBuilder::apply(AffineExpr expr) {
  auto [map, operands] = getMap(expr);
  if (map.isSingleConstant())
    return arith::ConstantIndexOp::create(builder, loc,
                                          map.getSingleConstantResult());
  if (!isa<AffineBinaryOpExpr>(map.getResult(0)))
    return operands.front();
  return affine::AffineApplyOp::create(builder, loc, map, operands);
}

Value IndexBuilder::minimum(ArrayRef<AffineExpr> exprs) {
  auto [map, operands] = getMap(exprs);
  return builder.createOrFold<affine::AffineMinOp>(loc, map, operands);
}

Value IndexBuilder::maximum(ArrayRef<AffineExpr> exprs) {
  auto [map, operands] = getMap(exprs);
  return builder.createOrFold<affine::AffineMaxOp>(loc, map, operands);
}

AffineExpr KernelLowering::getExtent(IndexBuilder &indices, Axis axis) {
  if (!axis.isDynamic())
    return builder.getAffineConstantExpr(axis.size);
  OpBuilder::InsertionGuard guard(builder);
  if (launch)
    builder.setInsertionPoint(launch);
  return indices.getSymbol(host.getExtent(axis.name));
}

AffineExpr KernelLowering::countPieces(IndexBuilder &indices, Axis axis) {
  return getExtent(indices, axis).ceilDiv(pieces.at(axis.name).size);
}

AxisNames KernelLowering::getTileAxes(ArrayType type) const {
  AxisNames axes;
  for (Axis axis : type.getAxes())
    if (pieces.at(axis.name).size > 1)
      axes.push_back(axis.name);
  return axes;
}

Type KernelLowering::getTileType(const AxisNames &axes, Type element) const {
  if (axes.empty())
    return element;
  return RankedTensorType::get(
      llvm::map_to_vector(
          axes, [&](StringAttr axis) { return pieces.at(axis).size; }),
      element);
}

void KernelLowering::define(ValueRange arrays, ValueRange values) {
  for (auto [array, value] : llvm::zip(arrays, values))
    tiles[array] = {value, getTileAxes(arrayTypeOf(array))};
}

/// The arrays' tiles, with their axes in the order that `define` expects.
SmallVector<Value> KernelLowering::getValues(ValueRange arrays) {
  return llvm::map_to_vector(arrays, [&](Value array) {
    return align(tiles.at(array), getTileAxes(arrayTypeOf(array))).value;
  });
}

/// Gives each axis its tile size, and checks that every array is a tile.
LogicalResult KernelLowering::findPieces() {
  auto add = [&](Operation *op, Axis axis, Attribute size) -> LogicalResult {
    auto parameter = dyn_cast<StringAttr>(size);
    std::optional<int64_t> bound = parameter ? kernel.getParameter(parameter)
                                             : cast<IntegerAttr>(size).getInt();
    if (!bound)
      return kernel.emitOpError("has no value for '")
             << parameter.getValue() << "'";
    if (pieces.try_emplace(axis.name, Piece{axis, *bound}).first->second.size !=
        *bound)
      return op->emitOpError("cuts axis '")
             << axis.name.getValue()
             << "' into other pieces than an earlier stream does";
    return success();
  };
  auto check = [&](Operation *op) -> LogicalResult {
    if (findOuterRelabel(op))
      subloop = cast<StreamOp>(op);
    else
      for (RelabelAttr relabel : getRelabels(op))
        if (failed(add(op, relabel.getAxis(), relabel.getSize())))
          return failure();
    for (Type type : op->getResultTypes()) {
      auto array = dyn_cast<ArrayType>(type);
      for (Axis axis : array ? array.getAxes() : ArrayRef<Axis>()) {
        if (axis.size <= 0 && !findRelabel(op, axis.name))
          return op->emitOpError("holds [")
                 << axis << "] whole, which needs a static size of at least 1";
        if (!findRelabel(op, axis.name) &&
            failed(add(op, axis, sizing.getTileSize(op, axis))))
          return failure();
      }
      if (array && getTileAxes(array).size() > 2)
        return op->emitOpError("gives a tile of ")
               << getTileAxes(array).size()
               << " axes; group or stream all but two of them by 1";
    }
    if (auto scan = dyn_cast<ScanOp>(op))
      return checkScan(scan);
    if (auto contract = dyn_cast<ContractOp>(op);
        contract && !sizing.getMatrixAxes(contract)) {
      llvm::SmallDenseSet<StringAttr> axes;
      for (Value operand : op->getOperands())
        axes.insert_range(getTileAxes(arrayTypeOf(operand)));
      if (axes.size() > 2)
        return op->emitOpError("spans more than two axes of its tiles, but is "
                               "not a product of two matrices");
    }
    return success();
  };
  return failure(kernel.getBody()
                     ->walk<WalkOrder::PreOrder>(
                         [&](Operation *op) { return WalkResult(check(op)); })
                     .wasInterrupted());
}

/// Takes the pieces of several axes from one number; the last varies fastest.
void KernelLowering::enter(IndexBuilder &indices,
                           ArrayRef<RelabelAttr> relabels, AffineExpr number,
                           ArrayRef<AffineExpr> counts) {
  for (size_t position = relabels.size(); position-- > 0;) {
    AffineExpr count = counts[position];
    // A loop over nothing must still divide by something.
    if (count == 0)
      count = builder.getAffineConstantExpr(1);
    pieces[relabels[position].getAxis().name].number =
        indices.apply(position ? number % count : number);
    number = number.floorDiv(count);
  }
}

SmallVector<Value> KernelLowering::lowerRegion(Region &region) {
  lowerBlock(region.front());
  return getValues(region.front().back().getOperands());
}

/// Whether a stream's bounds come from the data of all the rows in a block, or
/// from a guard on the whole of an array.
static bool isBoundedByRows(StreamOp op, function_ref<bool(Axis)> isRow) {
  SetVector<Value> slice;
  slice.insert_range(std::array{op.getLower(), op.getUpper()});
  for (size_t next = 0; next < slice.size(); ++next) {
    Operation *source = slice[next].getDefiningOp();
    if (!source)
      continue;
    if (isa<TransferOp>(source) &&
        llvm::any_of(arrayTypeOf(slice[next]).getAxes(), isRow))
      return true;
    bool guarded = false;
    source->walk([&](Operation *inner) {
      guarded |= inner->hasAttr(rareAttrName);
      slice.insert_range(inner->getOperands());
    });
    if (guarded)
      return true;
  }
  return false;
}

void KernelLowering::lower(StreamOp op) {
  if (findOuterRelabel(op))
    return lowerSubloop(op);
  IndexBuilder indices(builder, loc);
  SmallVector<RelabelAttr> relabels = getRelabels(op);
  auto counts = llvm::map_to_vector(relabels, [&](RelabelAttr relabel) {
    return countPieces(indices, relabel.getAxis());
  });
  Axis last = relabels.back().getAxis();
  AffineExpr zero = builder.getAffineConstantExpr(0), skipped = zero;
  RelabelAttr split = op == merged ? splitAxis : op.getSplitAttr();
  // A count that varies gets a loop of its own, since dividing by it is slow.
  size_t outer = op.getLower() && !split ? relabels.size() - 1 : 0;
  if (op.getLower()) {
    int64_t size = pieces.at(last.name).size;
    AffineExpr lower = indices.getSymbol(indices.maximum(
        {indices.getSymbol(tiles.at(op.getLower()).value), zero}));
    AffineExpr upper = indices.getSymbol(
        indices.minimum({indices.getSymbol(tiles.at(op.getUpper()).value),
                         getExtent(indices, last)}));
    // Where the parts of a row's sum end must not depend on other rows' data.
    if (split && isBoundedByRows(op, [&](Axis axis) {
          return findRelabel(op, axis.name) && pieces.at(axis.name).size > 1;
        })) {
      AffineExpr share = counts.back().ceilDiv(split.getAxis().size) * size;
      AffineExpr first =
          indices.getPosition(pieces.at(split.getAxis().name)) * share;
      lower = indices.getSymbol(indices.maximum({lower, first}));
      upper = indices.getSymbol(indices.minimum({upper, first + share}));
      split = {};
    }
    skipped = lower.floorDiv(size);
    // The second bound makes an empty range within one piece take no step.
    counts.back() = indices.getSymbol(
        indices.maximum({indices.getSymbol(indices.minimum(
                             {upper.ceilDiv(size) - skipped, upper - lower})),
                         zero}));
  }
  ArrayRef<RelabelAttr> inner = ArrayRef(relabels).drop_front(outer);
  auto multiply = [](ArrayRef<AffineExpr> factors) {
    return std::accumulate(factors.begin() + 1, factors.end(), factors.front(),
                           std::multiplies());
  };
  AffineExpr begin = zero, end = multiply(ArrayRef(counts).drop_front(outer));
  if (split) {
    AffineExpr share = end.ceilDiv(split.getAxis().size);
    begin = indices.getPosition(pieces.at(split.getAxis().name)) * share;
    end = indices.getSymbol(indices.minimum({begin + share, end}));
  }
  // Along one axis, the loop counts the pieces themselves.
  if (inner.size() == 1) {
    begin = begin + skipped;
    end = end + std::exchange(skipped, zero);
  }

  using Step = function_ref<SmallVector<Value>(AffineExpr, ValueRange)>;
  auto createLoop = [&](AffineExpr first, AffineExpr past, ValueRange inits,
                        Step step) {
    Value from = indices.apply(first), to = indices.apply(past);
    return scf::ForOp::create(
        builder, op.getLoc(), from, to,
        arith::ConstantIndexOp::create(builder, op.getLoc(), 1), inits,
        [&](OpBuilder &, Location, Value counter, ValueRange carried) {
          AffineExpr number = indices.getSymbol(counter);
          scf::YieldOp::create(
              builder, op.getLoc(),
              step(op.isBackward() ? first + past - 1 - number : number,
                   carried));
        });
  };
  auto createSteps = [&](ValueRange inits) -> SmallVector<Value> {
    scf::ForOp loop = createLoop(
        begin, end, inits, [&](AffineExpr number, ValueRange carried) {
          enter(indices, inner, number, ArrayRef(counts).drop_front(outer));
          Value &piece = pieces[last.name].number;
          piece = indices.apply(indices.getSymbol(piece) + skipped);
          define(op.getStep().getArguments(), carried);
          return lowerRegion(op.getStep());
        });
    copyChoice(op, loop);
    return loop.getResults();
  };
  SmallVector<Value> inits = getValues(op.getInits());
  if (outer == 0)
    return define(op.getResults(), createSteps(inits));
  scf::ForOp loop = createLoop(
      zero, multiply(ArrayRef(counts).take_front(outer)), inits,
      [&](AffineExpr number, ValueRange carried) {
        enter(indices, ArrayRef(relabels).take_front(outer), number, counts);
        return createSteps(carried);
      });
  define(op.getResults(), loop.getResults());
}

void KernelLowering::lower(IfOp op) {
  auto branch = [&](Region &region) {
    return [&](OpBuilder &, Location) {
      scf::YieldOp::create(builder, op.getLoc(), lowerRegion(region));
    };
  };
  auto choice =
      scf::IfOp::create(builder, loc, tiles.at(op.getCondition()).value,
                        branch(op.getThenRegion()), branch(op.getElseRegion()));
  define(op.getResults(), choice.getResults());
}

static Value castIndex(OpBuilder &builder, Location loc, Value index,
                       Value like) {
  Type type = arrayTypeOf(like).getElementType();
  return type.isIndex() ? index
                        : arith::IndexCastOp::create(builder, loc, type, index);
}

void KernelLowering::lower(PieceOp op) {
  IndexBuilder indices(builder, loc);
  const Piece &piece = pieces.at(op.getAxisAttr());
  AffineExpr first = indices.getPosition(piece),
             last = first + (piece.size - 1);
  if (!op.getFirst().use_empty())
    define(op.getFirst(),
           castIndex(builder, loc, indices.apply(first), op.getFirst()));
  if (!op.getLast().use_empty())
    define(op.getLast(),
           castIndex(
               builder, loc,
               piece.isRagged()
                   ? indices.minimum({last, getExtent(indices, piece.axis) - 1})
                   : indices.apply(last),
               op.getLast()));
}

void KernelLowering::lowerBlock(Block &block) {
  for (Operation &op : block) {
    loc = op.getLoc();
    TypeSwitch<Operation *>(&op)
        .Case<MapOp, IndexOp, TransferBackOp, StreamOp, IfOp, PieceOp>(
            [&](auto op) { lower(op); })
        .Case([&](TransferOp op) {
          return spansParts(op) ? lowerInParts(op) : lower(op);
        })
        .Case<ReduceOp, ContractOp>([&](auto op) {
          if (!getAccumulatingMap(op)) {
            Tile result = lowerReduction(op, std::nullopt);
            tiles[op] = result;
          }
        })
        .Case([&](ScanOp op) {
          Tile result = lowerScan(op);
          tiles[op] = result;
        })
        .Case([&](ConstantOp op) {
          tiles[op] = createSplat(op.getValue(), getTileAxes(op.getType()));
        })
        .Case([&](ExtentOp op) {
          IndexBuilder indices(builder, loc);
          Value extent = indices.apply(
              getExtent(indices, {op.getAxisAttr(), ShapedType::kDynamic}));
          define(op.getResult(), castIndex(builder, loc, extent, op));
        });
    if (&op == merged)
      mergeParts(merged);
  }
}

LogicalResult KernelLowering::run() {
  if (isMappingStale(kernel, kernel.getParameters()))
    eraseMapping(kernel);
  if (failed(findPieces()))
    return failure();
  GroupOp group = kernel.getGroup();
  SmallVector<RelabelAttr> relabels;
  if (group)
    relabels = getRelabels(group);
  // The blocks that hand on a scan come one after another.
  ScanOp relayed = findScanAcrossBlocks(kernel);
  if (relayed) {
    RelabelAttr along = findRelabel(relayed, relayed.getAxisAttr());
    llvm::erase(relabels, along);
    relabels.push_back(along);
  }
  merged = findMergedStream(kernel);
  if (merged) {
    Axis axis{builder.getStringAttr("ncd.part"),
              kernel.getParameter("splits").value_or(1)};
    while (!pieces.try_emplace(axis.name, Piece{axis}).second)
      axis.name = builder.getStringAttr(axis.name.getValue() + "_");
    splitAxis = RelabelAttr::get(kernel.getContext(), axis,
                                 builder.getI64IntegerAttr(1));
    relabels.insert(relabels.begin(), splitAxis);
  }
  IndexBuilder indices(builder, loc);
  auto counts = llvm::map_to_vector(relabels, [&](RelabelAttr relabel) {
    return countPieces(indices, relabel.getAxis());
  });

  // Upstream names ten linear dimensions, so the first takes any axes beyond.
  constexpr size_t maxDimensions = 10;
  size_t shared = std::min(
      counts.size(), counts.size() > maxDimensions ? counts.size() - 9 : 1);
  SmallVector<AffineExpr> grid{builder.getAffineConstantExpr(1)};
  for (auto [position, count] : llvm::enumerate(counts))
    (position < shared ? grid.front() = grid.front() * count
                       : grid.emplace_back(count));
  SmallVector<OpFoldResult> bounds;
  SmallVector<Attribute> mapping;
  for (auto [position, count] : llvm::enumerate(grid)) {
    auto constant = dyn_cast<AffineConstantExpr>(count);
    bounds.push_back(constant ? builder.getIndexAttr(constant.getValue())
                              : OpFoldResult(indices.apply(count)));
    mapping.push_back(gpu::GPUBlockMappingAttr::get(
        builder.getContext(),
        gpu::MappingId(size_t(gpu::MappingId::LinearDim0) + grid.size() - 1 -
                       position)));
  }
  auto blocks = scf::ForallOp::create(builder, loc, bounds, ValueRange(),
                                      builder.getArrayAttr(mapping));
  launch = blocks;
  copyChoice(kernel, blocks);
  blocks->setAttr("ncd.name", kernel.getNameAttr());
  for (StringRef name : {"warps", "stages", "cluster"})
    if (std::optional<int64_t> value = kernel.getParameter(name))
      blocks->setAttr(("ncd." + name).str(), builder.getI64IntegerAttr(*value));

  if (std::optional<size_t> chained = kernel.countChainedAxes())
    blocks->setAttr("ncd.chain", builder.getI64IntegerAttr(
                                     int64_t(std::min(*chained, grid.size()))));

  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(blocks.getBody());
  enter(indices, ArrayRef(relabels).take_front(shared),
        indices.getSymbol(blocks.getInductionVar(0)), counts);
  for (auto [relabel, number] :
       llvm::zip(llvm::drop_begin(relabels, shared),
                 blocks.getBody()->getArguments().drop_front()))
    pieces[relabel.getAxis().name].number = number;
  if (relayed && relayed.getBackward()) {
    Value &number = pieces[relayed.getAxisAttr()].number;
    number = indices.apply(counts.back() - 1 - indices.getSymbol(number));
  }
  lowerBlock(group ? *group.getBody() : *kernel.getBody());
  return success();
}

LogicalResult lowerKernel(OpBuilder &builder, KernelOp kernel,
                          const AxisSizes &sizes, const HostValues &host) {
  return KernelLowering(builder, kernel, host, sizes).run();
}

} // namespace ncd::diagram
