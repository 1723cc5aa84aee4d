//===- Digest.cpp - A kernel's scopes and arrays, for its model -----------===//

#include "Digest.h"
#include "Covers.h"

#include "ncd/Dialect/Diagram/IR/Merges.h"

#include "llvm/ADT/SetVector.h"

#include <numeric>

using namespace mlir;

namespace ncd::diagram {

void Digest::unite(Dims &dims, const Dims &others) {
  for (unsigned dim : others)
    if (!llvm::is_contained(dims, dim))
      dims.push_back(dim);
}

unsigned Digest::getParameter(StringAttr name) {
  for (auto [index, parameter] : llvm::enumerate(model.parameters))
    if (parameter.name == name)
      return index;
  model.parameters.push_back({.name = name});
  return model.parameters.size() - 1;
}

unsigned Digest::addScope(Scope::Kind kind, Operation *op, unsigned parent) {
  unsigned index = model.scopes.size();
  model.scopes.push_back({.kind = kind, .op = op, .parent = parent});
  model.scopes.back().rare = op->hasAttr(rareAttrName) ||
                             (parent != none && model.scopes[parent].rare);
  model.scopes.back().controlledByTiles =
      model.scopes.back().rare ||
      (parent != none && model.scopes[parent].controlledByTiles);
  model.scopes.back().given = getGiven<LoopChoice>(op);
  for (RelabelAttr relabel : getRelabels(op)) {
    KernelModel::Dim dim{relabel.getAxis().name,
                         model.sizes.get(relabel.getAxis()), index};
    dim.dynamic = relabel.getAxis().isDynamic();
    if (findOuterRelabel(op))
      dim.outer = model.findDim(parent, dim.axis);
    if (auto name = dyn_cast<StringAttr>(relabel.getSize())) {
      dim.parameter = getParameter(name);
      KernelModel::Parameter &parameter = model.parameters[dim.parameter];
      parameter.extent = std::max(parameter.extent, dim.size);
      parameter.streamed |= kind == Scope::Stream;
    } else {
      dim.fixedTile = cast<IntegerAttr>(relabel.getSize()).getInt();
    }
    model.scopes.back().dims.push_back(model.dims.size());
    model.dims.push_back(dim);
  }
  return index;
}

unsigned Digest::getDim(Operation *op, unsigned scope, Axis axis) {
  if (unsigned dim = model.findDim(scope, axis.name); dim != none)
    return dim;
  model.dims.push_back(
      {.axis = axis.name,
       .size = model.sizes.get(axis),
       .fixedTile = cast<IntegerAttr>(pieces.getTileSize(op, axis)).getInt()});
  return model.dims.size() - 1;
}

Digest::Dims Digest::getTileDims(Operation *op, unsigned scope,
                                 ArrayType type) {
  Dims tile;
  for (Axis axis : type.getAxes())
    if (unsigned dim = getDim(op, scope, axis); model.dims[dim].isTiled())
      tile.push_back(dim);
  return tile;
}

unsigned Digest::define(Value value, Operation *op, unsigned scope) {
  ArrayType type = arrayTypeOf(value);
  // Only a transfer puts an array in shared memory, whatever its type says.
  Level level = isa<TransferOp>(op) ? type.getLevel() : Level::Registers;
  model.variables.push_back({value, scope, getTileDims(op, scope, type),
                             getElementBytes(type.getElementType()), level,
                             position, position + 1});
  return variables[value] = model.variables.size() - 1;
}

void Digest::use(Value value, unsigned scope) {
  auto found = variables.find(value);
  if (found == variables.end())
    return;
  KernelModel::Variable &variable = model.variables[found->second];
  variable.dies = std::max(variable.dies, position);
  unsigned &first =
      firstUses.try_emplace(found->second, position).first->second;
  for (; scope != variable.scope && scope != none;
       scope = model.scopes[scope].parent)
    if (model.scopes[scope].kind == Scope::Stream) {
      captured.push_back({found->second, scope});
      first = std::min(first, model.scopes[scope].begin - 1);
    }
}

void Digest::addBlock(Block &block, unsigned scope) {
  model.scopes[scope].begin = position + 1;
  for (Operation &op : block) {
    ++position;
    for (Value operand : op.getOperands())
      use(operand, scope);
    addOp(&op, scope);
  }
  model.scopes[scope].end = ++position;
}

void Digest::addOp(Operation *op, unsigned scope) {
  if (auto stream = dyn_cast<StreamOp>(op))
    return addStream(stream, scope);
  if (auto choice = dyn_cast<IfOp>(op))
    return addIf(choice, scope);
  for (Value result : op->getResults())
    model.variables[define(result, op, scope)].free =
        isa<ConstantOp, IndexOp, ExtentOp, PieceOp>(op);
  if (isa<TransferOp, TransferBackOp>(op))
    addTransfer(cast<IndexedOp>(op), scope);
  else if (auto contraction = dyn_cast<ContractOp>(op))
    addContraction(contraction, scope);
  else if (auto reduction = dyn_cast<ReduceOp>(op))
    addReduction(op, scope,
                 getTileDims(op, scope, reduction.getInput().getType()));
  else if (auto scan = dyn_cast<ScanOp>(op))
    addScan(scan, scope);
  else if (auto map = dyn_cast<MapOp>(op))
    addMap(map, scope);
}

/// Returns the dims on which `value` depends.
Digest::Dims Digest::addControls(Value value, unsigned scope) {
  Scope &entry = model.scopes[scope];
  Dims controls;
  SetVector<Value> slice;
  slice.insert(value);
  for (size_t next = 0; next < slice.size(); ++next) {
    Operation *op = slice[next].getDefiningOp();
    StringAttr axis;
    if (auto piece = dyn_cast_if_present<PieceOp>(op))
      axis = piece.getAxisAttr();
    else if (auto index = dyn_cast_if_present<IndexOp>(op))
      axis = index.getAxis().name;
    else if (isa_and_present<MapOp>(op))
      slice.insert_range(op->getOperands());
    else if (!isa_and_present<ConstantOp, ExtentOp>(op))
      entry.controlledByData = true;
    if (unsigned transfer = findTransfer(slice[next]); transfer != none)
      model.transfers[transfer].steers |= entry.kind == Scope::Stream;
    entry.controlledByTiles |=
        !isa_and_present<PieceOp, IndexOp, MapOp, ConstantOp, ExtentOp,
                         TransferOp>(op);
    unsigned dim = axis ? model.findDim(scope, axis) : none;
    if (dim != none && model.dims[dim].scope != none)
      unite(controls, {dim});
  }
  unite(entry.controls, controls);
  return controls;
}

void Digest::addStream(StreamOp op, unsigned scope) {
  unsigned inner = addScope(Scope::Stream, op, scope);
  if (op.getLower() && !model.scopes[inner].rare) {
    Dims lower = addControls(op.getLower(), inner);
    growing[inner] = addControls(op.getUpper(), inner);
    llvm::erase_if(growing[inner], [&](unsigned dim) {
      return llvm::is_contained(lower, dim);
    });
  }
  if (scope == 0 && !op.getMerge().empty() && model.splittable == none &&
      model.kernel.getParameters().contains("splits")) {
    model.splittable = inner;
    model.mergesManyAtOnce = addsUpVectors(op);
    model.mayMergeInLaunch = findMergeableStream(model.kernel) == op;
  }
  for (Value argument : op.getStep().getArguments())
    define(argument, op, inner);
  addBlock(op.getStep().front(), inner);
  for (Value result : op.getResults())
    if (unsigned variable = define(result, op, scope);
        model.splittable == inner)
      model.accumulators.push_back(variable);
}

void Digest::addIf(IfOp op, unsigned scope) {
  for (Scope::Kind kind : {Scope::Then, Scope::Else}) {
    unsigned inner = addScope(kind, op, scope);
    addControls(op.getCondition(), inner);
    addBlock(op->getRegion(kind == Scope::Else).front(), inner);
  }
  for (Value result : op.getResults())
    define(result, op, scope);
}

void Digest::finish() {
  model.chainedDims = model.kernel.countChainedAxes();
  model.tf32 = allowsTf32(model.kernel);
  model.given = getGiven<KernelChoice>(model.kernel);
  for (auto [variable, stream] : captured)
    model.variables[variable].dies =
        std::max(model.variables[variable].dies, model.scopes[stream].end);
  delayMaps();
  findCovers(model);
  auto markMoves = [&](unsigned scope) {
    for (; scope != none; scope = model.scopes[scope].parent)
      model.scopes[scope].moves = true;
  };
  for (const KernelModel::Transfer &transfer : model.transfers) {
    markMoves(transfer.scope);
    weighBlocks(transfer);
    const KernelModel::Variable &tile = model.variables[transfer.variable];
    for (auto [dim, stride] : llvm::zip(tile.dims, transfer.strides))
      if (unsigned parameter = model.dims[dim].parameter;
          parameter != none && stride == 1 && tile.level == Level::Shared)
        model.parameters[parameter].contiguous = true;
  }
  for (const KernelModel::Product &product : model.products) {
    markMoves(product.scope);
    using Parameter = KernelModel::Parameter;
    auto note = [&](unsigned dim, bool Parameter::*role, int64_t divisor) {
      if (model.dims[dim].parameter == none)
        return;
      Parameter &parameter = model.parameters[model.dims[dim].parameter];
      parameter.*role = true;
      parameter.divisor = std::lcm(parameter.divisor, divisor);
    };
    note(product.m, &Parameter::rows, 16);
    note(product.n, &Parameter::columns, 16);
    // A tensor-core instruction sums over 32 bytes.
    note(product.k, &Parameter::summed,
         model.variables[product.lhs].elementBytes == 1 ? 32 : 16);
  }
}

} // namespace ncd::diagram
