//===- DigestMath.cpp - A kernel's math, for its model --------------------===//

#include "Digest.h"
#include "ScalarWork.h"
#include "Scans.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace ncd::diagram {

static bool reachesReduction(Value value) {
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner();
      if (isa<ReduceOp, ScanOp, ContractOp>(user))
        return true;
      if (isa<YieldOp>(user))
        reached.insert(user->getParentOp()->getResult(use.getOperandNumber()));
      else if (isa<MapOp>(user))
        reached.insert(user->getResult(0));
    }
  return false;
}

/// The array of its own shape to which a value's one use adds it, if any.
static Value getAddend(Value value) {
  auto map = value.hasOneUse() ? dyn_cast<MapOp>(*value.user_begin()) : nullptr;
  if (!map || map.getType().getRank() != arrayTypeOf(value).getRank())
    return {};
  Value element =
      map.getBody()->getArgument(value.use_begin()->getOperandNumber());
  if (element.hasOneUse() &&
      isa<arith::AddFOp, arith::AddIOp>(*element.user_begin()))
    for (Value input : map.getInputs())
      if (input != value &&
          arrayTypeOf(input).getRank() == map.getType().getRank())
        return input;
  return {};
}

/// Follows a product's addend back through maps that only it depends on.
static Outline::Product::Sum classifySum(Value sum) {
  for (bool repaired = false; sum && sum.hasOneUse(); repaired = true) {
    if (isa<BlockArgument>(sum))
      return repaired ? Outline::Product::Repaired : Outline::Product::Carried;
    auto map = sum.getDefiningOp<MapOp>();
    if (sum.getDefiningOp<ContractOp>() ||
        (map && llvm::any_of(map.getInputs(), [](Value input) {
           return input.getDefiningOp<ContractOp>() && getAddend(input);
         })))
      return Outline::Product::Continued;
    if (!map)
      break;
    auto same = llvm::find_if(map.getInputs(), [&](Value input) {
      return input.getType() == map.getType();
    });
    sum = same == map.getInputs().end() ? Value() : *same;
  }
  return Outline::Product::Fresh;
}

void Digest::addContraction(ContractOp op, unsigned scope) {
  std::optional<MatrixAxes> matrix = pieces.getMatrixAxes(op);
  if (!matrix) {
    Dims tile = getTileDims(op, scope, op.getLhs().getType());
    unite(tile, getTileDims(op, scope, op.getRhs().getType()));
    return addReduction(op, scope, tile);
  }
  // Operands of different types are converted to the result's.
  Type sums = op.getType().getElementType();
  Type operands = op.getLhs().getType().getElementType();
  bool mixed = operands != op.getRhs().getType().getElementType();
  Value addend = getAddend(op.getResult());
  KernelModel::Product product{op,
                               scope,
                               getDim(op, scope, matrix->m),
                               getDim(op, scope, matrix->n),
                               getDim(op, scope, matrix->k),
                               variables.lookup(op.getLhs()),
                               variables.lookup(op.getRhs()),
                               variables.lookup(op.getResult()),
                               mixed ? none : findTransfer(op.getLhs()),
                               mixed ? none : findTransfer(op.getRhs()),
                               addend != nullptr,
                               reachesReduction(op.getResult()),
                               classifySum(addend),
                               mixed ? sums : operands,
                               sums,
                               getGiven<ProductChoice>(op)};
  model.products.push_back(product);
}

void Digest::addReduction(Operation *op, unsigned scope, const Dims &tile) {
  ArrayType result = arrayTypeOf(op->getResult(0));
  KernelModel::Work work{op, scope, tile};
  work.position = position;
  work.lags = movesLateReference(op);
  (result.getElementType().isF64() ? work.f64 : work.alu) = 1;
  for (unsigned dim : tile)
    if (!result.find(model.dims[dim].axis))
      work.reduced.push_back(dim);
  // Axes that go a position at a time leave nothing to combine within a step.
  if (!work.reduced.empty() || isa<ContractOp>(op))
    model.work.push_back(work);
}

/// Each element is joined on the way up, and takes its step on the way down.
void Digest::addScan(ScanOp op, unsigned scope) {
  KernelModel::Work work{op, scope, getTileDims(op, scope, op.getType())};
  work.position = position;
  (op.getType().getElementType().isF64() ? work.f64 : work.alu) =
      countJoinInstructions(op) + (op.getDecay() ? 2 : 1);
  model.work.push_back(work);
}

/// Whether a map has an op with a slow path, across which nothing moves.
static bool branches(MapOp map) {
  return llvm::any_of(*map.getBody(), [](Operation &scalar) {
    return scalar.hasAttr(rareAttrName) ||
           isa<math::SinOp, math::CosOp, math::TanOp, math::PowFOp,
               arith::RemFOp>(scalar);
  });
}

/// A matrix product adds to its accumulator for nothing.
bool Digest::isDoneByProduct(Operation *scalar, MapOp map) const {
  auto isProduct = [&](Value operand) {
    auto element = dyn_cast<BlockArgument>(operand);
    return element && llvm::any_of(model.products, [&](const auto &product) {
             return product.accumulates &&
                    model.variables[product.result].value ==
                        map.getInputs()[element.getArgNumber()];
           });
  };
  return isa<arith::AddFOp, arith::AddIOp>(scalar) &&
         llvm::any_of(scalar->getOperands(), isProduct);
}

/// Whether a map reads only low bits of a position, as the shift of a packed
/// field does. A thread's results are then constants.
static bool isSameInEveryPiece(MapOp map, unsigned depth = 3) {
  constexpr int64_t shortestPiece = 16;
  auto isPowerOfTwo = [](Operation *op, int64_t most) {
    int64_t number = getConstantIntValue(op->getOperand(1)).value_or(0);
    return number <= most && llvm::isPowerOf2_64(number);
  };
  auto keepsLowBits = [&](Operation *op) {
    return isa<arith::RemUIOp>(op) && isPowerOfTwo(op, shortestPiece);
  };
  auto readsLowBits = [&](Operation *user) {
    return keepsLowBits(user) ||
           (isa<arith::DivUIOp>(user) && isPowerOfTwo(user, INT32_MAX) &&
            llvm::all_of(user->getUsers(), keepsLowBits));
  };
  auto isSame = [&](Value input, Value element) {
    if (auto earlier = input.getDefiningOp<MapOp>())
      return depth > 0 && isSameInEveryPiece(earlier, depth - 1);
    return input.getDefiningOp<IndexOp>() &&
           llvm::all_of(element.getUsers(), readsLowBits);
  };
  return map.getType().getRank() == 1 && !map.getInputs().empty() &&
         map.getType().getElementType().isInteger() &&
         llvm::all_of_zip(map.getInputs(), map.getBody()->getArguments(),
                          isSame);
}

/// A scalar op runs once for each element of the axes that it depends on.
void Digest::addMap(MapOp op, unsigned scope) {
  DenseMap<Value, Dims> varies;
  bool free = !branches(op);
  // A tile of integers, such as a hash's, is as free beside a scalar as it is
  // beside a constant.
  bool hashes = op.getType().getElementType().isInteger() &&
                !model.variables[variables.lookup(op.getResult())].dims.empty();
  for (auto [input, element] :
       llvm::zip(op.getInputs(), op.getBody()->getArguments())) {
    const KernelModel::Variable &variable =
        model.variables[variables.lookup(input)];
    varies[element] = variable.dims;
    free &= variable.free || (hashes && variable.dims.empty());
  }
  model.variables[variables.lookup(op.getResult())].free = free;
  if (isSameInEveryPiece(op))
    return;
  size_t first = model.work.size();
  for (Operation &scalar : op.getBody()->without_terminator()) {
    if (isDoneByProduct(&scalar, op)) {
      varies[scalar.getResult(0)] =
          model.variables[variables.lookup(op.getResult())].dims;
      continue;
    }
    Dims tile;
    for (Value operand : scalar.getOperands())
      unite(tile, varies.lookup(operand));
    llvm::sort(tile);
    for (Value result : scalar.getResults())
      varies[result] = tile;
    if (ignoredBits.isKnownChoice(&scalar))
      continue;
    auto ignored = llvm::map_to_vector<2>(tile, [&](unsigned dim) {
      return ignoredBits.along(scalar.getResult(0), model.dims[dim].axis);
    });
    auto work =
        std::find_if(model.work.begin() + ptrdiff_t(first), model.work.end(),
                     [&](const auto &other) {
                       return other.dims == tile && other.ignored == ignored;
                     });
    if (work == model.work.end()) {
      work = model.work.insert(work, {op, scope, tile});
      work->ignored = ignored;
    }
    addScalarWork(&scalar,
                  scalar.getNumOperands() == 2 &&
                      varies.lookup(scalar.getOperand(1)).size() < tile.size(),
                  *work);
  }
}

/// Threads interleave element-wise ops, so a map's result needs registers of
/// its own only once it is used, or once an input of its size is gone.
void Digest::delayMaps() {
  std::vector<unsigned> available(model.variables.size());
  for (auto [index, variable] : llvm::enumerate(model.variables)) {
    available[index] = variable.free ? none : variable.dies;
    auto map = variable.value.getDefiningOp<MapOp>();
    if (!map || variable.free || branches(map))
      continue;
    unsigned until = none;
    for (Value input : map.getInputs())
      if (unsigned source = variables.lookup(input);
          model.variables[source].dims.size() == variable.dims.size())
        until = std::min(until, available[source]);
    variable.born = std::min(until, firstUses.lookup_or(index, variable.born));
    if (variable.born >= variable.dies)
      available[index] = until;
  }
}

} // namespace ncd::diagram
