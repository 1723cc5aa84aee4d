//===- KernelMapping.cpp - The mapping of a diagram's kernel --------------===//

#include "ncd/Dialect/Diagram/Analysis/Cost/KernelMapping.h"

#include "Merges.h"
#include "Positions.h"
#include "Scans.h"
#include "ncd/Dialect/Diagram/Analysis/Pieces.h"
#include "ncd/Dialect/Diagram/IR/Scans.h"
#include "ncd/Mapping/HandOver.h"
#include "ncd/Mapping/Products.h"
#include "ncd/Mapping/Scans.h"

using namespace mlir;

namespace ncd::diagram {
namespace {

using Buffer = Outline::Buffer;
constexpr unsigned none = KernelModel::none;

struct Outliner {
  const KernelModel &model;
  const Binding &binding;
  KernelMapping &result;
  Outline &outline;

  int64_t tile(unsigned dim) const { return model.getTile(dim, binding); }
  Outline::Place locate(unsigned scope) const;
  void addGrid();
  void addLoops();
  void addProducts();
  void spreadDims();
  void findLags();
  Buffer &addBuffer(unsigned variable, int64_t elementBytes);
  bool isStaged(const KernelModel::Transfer &transfer) const;
  Engine findEngine(const KernelModel::Transfer &transfer) const;
  void addTransfers();
  void addOperands();
  void addScratch();
};

} // namespace

Outline::Place Outliner::locate(unsigned scope) const {
  return {result.scopeLoops[scope],
          model.scopes[scope].kind > KernelModel::Scope::Stream};
}

void Outliner::addGrid() {
  if (binding.mergesInLaunch())
    outline.grid.push_back({binding.splits, true, Outline::GridAxis::Uneven});
  for (unsigned dim : model.scopes.front().dims) {
    const KernelModel::Dim &entry = model.dims[dim];
    outline.grid.push_back(
        {entry.dynamic ? INT64_MAX : model.getPieces(dim, binding),
         !entry.dynamic, entry.work});
  }
}

/// A subloop is unrolled, so it is part of the loop around it.
void Outliner::addLoops() {
  for (const KernelModel::Scope &scope : model.scopes) {
    unsigned loop =
        scope.parent == none ? none : result.scopeLoops[scope.parent];
    if (scope.kind == KernelModel::Scope::Stream &&
        model.dims[scope.dims.front()].outer == none) {
      outline.loops.push_back({{scope.begin, scope.end}, loop, 0, scope.given});
      loop = outline.loops.size() - 1;
    }
    result.scopeLoops.push_back(loop);
  }
}

void Outliner::addProducts() {
  for (const KernelModel::Product &product : model.products) {
    auto runsAlongK = [&](unsigned operand) {
      return model.dims[model.variables[operand].dims.back()].axis ==
             model.dims[product.k].axis;
    };
    MatrixProduct matrices{product.operands,        product.sums,
                           tile(product.m),         tile(product.n),
                           tile(product.k),         runsAlongK(product.lhs),
                           runsAlongK(product.rhs), product.lhsTransfer != none,
                           product.chained,         product.given};
    // An operand that an earlier product made the other way round is turned.
    if (llvm::any_of(ArrayRef(model.products.data(), &product),
                     [&](const KernelModel::Product &earlier) {
                       return earlier.m == product.k && earlier.n == product.m;
                     }))
      matrices.given.lhsInRegisters = false;
    outline.products.push_back({matrices, locate(product.scope),
                                placeProduct(matrices, outline.launch),
                                product.sum});
  }
  concentrateProducts(outline);
}

/// Products anchor the layouts. Elsewhere rows go to warps first, and a thread
/// takes 16 bytes of a row.
void Outliner::spreadDims() {
  result.spread.assign(model.dims.size(), 0);
  auto offer = [&](unsigned dim, int64_t threads) {
    if (!result.spread[dim])
      result.spread[dim] = std::clamp<int64_t>(threads, 1, tile(dim));
  };
  for (auto [index, product] : llvm::enumerate(model.products))
    if (const Placement &placement = result.getPlacement(index);
        placement.instruction) {
      offer(product.m, 8 * placement.warpsAlongM);
      offer(product.n, 4 * binding.warps / placement.warpsAlongM);
    }
  int64_t threads = WarpSize * binding.warps;
  for (const KernelModel::Variable &variable : model.variables) {
    if (variable.dims.size() != 2 || variable.level != Level::Registers)
      continue;
    unsigned rows = variable.dims[0], columns = variable.dims[1];
    int64_t lanes = std::clamp<int64_t>(
        tile(columns) * variable.elementBytes / 16, 1, WarpSize);
    offer(rows, threads / lanes);
    offer(columns, threads / result.spread[rows]);
  }
  for (unsigned dim = 0; dim < model.dims.size(); ++dim)
    offer(dim, threads);
}

void Outliner::findLags() {
  for (const KernelModel::Work &work : model.work)
    if (unsigned loop = result.scopeLoops[work.scope];
        work.lags && loop != none && work.dims.size() == 2 &&
        work.reduced.size() == 1 && !result.crossesWarps(work.reduced.front()))
      outline.loops[loop].lagging = tile(work.dims[0]) * tile(work.dims[1]);
}

/// No chip holds this much, and sums of it do not overflow.
static int64_t toBytes(double bytes) { return int64_t(std::min(bytes, 1e12)); }

Buffer &Outliner::addBuffer(unsigned index, int64_t elementBytes) {
  const KernelModel::Variable &variable = model.variables[index];
  size_t last = variable.dims.size() - 1;
  int64_t rows = last == 1 ? model.getTile(variable, 0, binding) : 1;
  int64_t alignment = getBufferAlignment(chooseSwizzle(
      rows, model.getTile(variable, last, binding) * elementBytes));
  int64_t bytes =
      toBytes(model.getElements(variable, binding) * double(elementBytes));
  result.bufferVariables.push_back(index);
  return outline.buffers.emplace_back(
      Buffer{locate(variable.scope),
             Buffer::Scratch,
             int64_t(llvm::alignTo(bytes, alignment)),
             alignment,
             {std::min(variable.born, variable.dies), variable.dies}});
}

/// Besides operands, a vector that several warps need goes through shared
/// memory, as do a packed load, a narrow tile in fragments, whose rows fill no
/// sector, and the scales that a step's promotion would otherwise wait for.
bool Outliner::isStaged(const KernelModel::Transfer &transfer) const {
  const KernelModel::Variable &variable = model.variables[transfer.variable];
  if (variable.dims.empty() || transfer.adds || !variable.packing.empty())
    return !variable.dims.empty();
  bool narrow = false;
  bool repeated = variable.dims.size() == 1 && binding.warps > 1 &&
                  result.spread[variable.dims[0]] < WarpSize * binding.warps;
  for (auto [index, product] : llvm::enumerate(model.products)) {
    if (!transfer.back &&
        (product.lhs == transfer.variable || product.rhs == transfer.variable))
      return true;
    const Placement &placement = result.getPlacement(index);
    if (!placement.instruction)
      continue;
    auto isLike = [&](unsigned other) {
      return std::ranges::is_permutation(variable.dims,
                                         model.variables[other].dims);
    };
    if (isLike(product.result) ||
        (placement.lhsInRegisters && !transfer.back &&
         variable.elementBytes == 1 && isLike(product.lhs)))
      narrow =
          variable.elementBytes < 4 && llvm::is_contained(transfer.strides, 1);
    else if (variable.dims.size() == 1 && variable.dims[0] == product.m &&
             placement.warpsAlongM == binding.warps &&
             result.spread[product.m] >= 8 * binding.warps)
      repeated = variable.elementBytes < 4 ||
                 (placement.isPromoted() && transfer.scope == product.scope);
  }
  return narrow || (!transfer.back && (variable.level == Level::Shared ||
                                       (repeated && !transfer.indexes)));
}

/// Whether the warps find a stream's bounds together, before any loop, and so
/// can hand them to a producer.
static bool handsOverBounds(const KernelModel::Scope &scope) {
  return scope.controlledByTiles && !scope.rare && scope.parent == 0 &&
         scope.kind == KernelModel::Scope::Stream;
}

Engine Outliner::findEngine(const KernelModel::Transfer &transfer) const {
  using enum KernelModel::Transfer::Window;
  int64_t bytes = getAccessBytes(model, transfer, binding);
  if (bytes < 4)
    return Engine::Threads;
  unsigned outermost = transfer.scope;
  while (outermost != 0 && model.scopes[outermost].parent != 0)
    outermost = model.scopes[outermost].parent;
  if (const KernelModel::Scope &scope = model.scopes[transfer.scope];
      scope.rare ||
      (scope.controlledByTiles && !handsOverBounds(model.scopes[outermost])))
    return Engine::Async;
  unsigned rows = model.variables[transfer.variable].dims.front();
  bool whole =
      !model.dims[rows].dynamic && model.dims[rows].size % tile(rows) == 0;
  return (transfer.box && bytes == 16) || transfer.window == AnyTiles ||
                 (transfer.window == WholeTiles && whole)
             ? Engine::Tma
             : Engine::Gather;
}

void Outliner::addTransfers() {
  ArrayRef<unsigned> group = model.scopes.front().dims;
  for (const KernelModel::Transfer &transfer : model.transfers) {
    const KernelModel::Variable &variable = model.variables[transfer.variable];
    bool staged = isStaged(transfer);
    result.transferBuffers.push_back(staged ? outline.buffers.size() : none);
    if (!staged)
      continue;
    Buffer &buffer = addBuffer(transfer.variable, variable.elementBytes);
    static_cast<Outline::Place &>(buffer) = locate(transfer.scope);
    buffer.kind = transfer.adds   ? Buffer::Sum
                  : transfer.back ? Buffer::Store
                                  : Buffer::Load;
    if (transfer.back)
      buffer.life = {transfer.position, transfer.position};
    buffer.engine = findEngine(transfer);
    // No producer knows which block of a split will finish it.
    if (binding.mergesInLaunch() && isInFinish(model, transfer)) {
      buffer.conditional |= transfer.scope == 0;
      buffer.engine = std::min(buffer.engine, Engine::Async);
    }
    buffer.byColumn =
        !group.empty() && llvm::is_contained(transfer.dims, group.back());
    buffer.byRow =
        group.size() > 1 && llvm::is_contained(transfer.dims, group.end()[-2]);
    buffer.divisible = variable.dims.size() == 2 &&
                       tile(variable.dims.front()) % (8 * binding.cluster) == 0;
    buffer.given = transfer.given;
  }
}

/// A computed operand is written to shared memory once, for all its products.
void Outliner::addOperands() {
  size_t first = outline.buffers.size();
  for (auto [product, outlined] : llvm::zip(model.products, outline.products)) {
    const Placement &placement = outlined.placement;
    auto hold = [&](unsigned variable, unsigned transfer,
                    bool remade) -> unsigned {
      if (transfer != none && !remade)
        return result.transferBuffers[transfer];
      size_t index = llvm::find(llvm::drop_begin(result.bufferVariables, first),
                                variable) -
                     result.bufferVariables.begin();
      if (index == outline.buffers.size())
        addBuffer(variable, getElementBytes(placement.operands));
      return index;
    };
    if (!placement.lhsInRegisters)
      outlined.lhsBuffer =
          hold(product.lhs, product.lhsTransfer, placement.lhsRemade);
    outlined.rhsBuffer =
        hold(product.rhs, product.rhsTransfer, placement.rhsRemade);
  }
}

/// What layouts will take beyond the buffers above. They are only assigned on
/// tiles, so this is an estimate.
void Outliner::addScratch() {
  auto add = [&](double bytes, unsigned position) {
    result.bufferVariables.push_back(none);
    outline.buffers.push_back(
        {{}, Buffer::Scratch, toBytes(bytes), 128, {position, position}});
  };
  for (const KernelModel::Work &work : model.work)
    for (unsigned dim : work.reduced)
      if (result.crossesWarps(dim))
        add(model.getElements(work.dims, binding) / double(tile(dim)) *
                double(binding.warps * 4),
            work.position);
  for (const KernelModel::Work &work : model.work)
    if (auto scan = ScanShare::get(model, work, binding, result);
        scan && scan->warps > 1)
      add(scan->lines * scan->warps * scan->words * 4, work.position);
  for (const KernelModel::Scope &scope : model.scopes)
    for (int bound = 0; bound < 2 && handsOverBounds(scope) && scope.moves &&
                        !model.products.empty();
         ++bound) {
      result.bufferVariables.push_back(none);
      outline.buffers.push_back(outlineHandOver());
    }
  // A loaded tile may be turned through shared memory, with subscripts as
  // `index`. Few are turned, so this counts only where one could not be.
  for (const KernelModel::Transfer &transfer : model.transfers) {
    const KernelModel::Variable &variable = model.variables[transfer.variable];
    double bytes = model.getElements(variable.dims, binding) *
                   double(transfer.steers ? 8 : variable.elementBytes);
    if (!transfer.back && variable.level == Level::Registers &&
        variable.dims.size() == 2 && model.products.empty() &&
        bytes > double(outline.launch.sharedLimit))
      add(bytes, transfer.position);
  }
}

KernelMapping::KernelMapping(const KernelModel &model, const Binding &binding,
                             const Gpu &gpu) {
  outline.launch = Launch::getTypical(gpu, model.tf32);
  outline.launch.warps = binding.warps;
  outline.launch.stages = binding.stages;
  outline.launch.cluster = binding.cluster;
  outline.given = model.given;
  if (findScanAcrossBlocks(model.kernel))
    keepTicketOrder(outline);
  Outliner outliner{model, binding, *this, outline};
  outliner.addGrid();
  outliner.addLoops();
  outliner.addProducts();
  outliner.spreadDims();
  outliner.findLags();
  outliner.addTransfers();
  outliner.addOperands();
  outliner.addScratch();
  static_cast<Mapping &>(*this) = mapKernel(outline);
}

void KernelMapping::record(const KernelModel &model) const {
  KernelOp kernel = model.kernel;
  eraseMapping(kernel);
  // These choices would hold back the twin that runs when rows are aligned.
  if (llvm::any_of(model.transfers, std::mem_fn(&KernelModel::Transfer::odd)))
    return;
  recordChoice<KernelChoice>(kernel, *this);
  stampMapping(kernel, kernel.getParameters());
  for (auto [index, transfer] : llvm::enumerate(model.transfers))
    if (transferBuffers[index] != none)
      recordChoice(transfer.op, getTransfer(index));
  for (auto [index, product] : llvm::enumerate(model.products)) {
    recordChoice<ProductChoice>(product.op, getPlacement(index));
    if (unsigned loop = scopeLoops[product.scope]; loop != none)
      recordChoice(
          model.scopes[llvm::find(scopeLoops, loop) - scopeLoops.begin()].op,
          loops[loop]);
  }
}

} // namespace ncd::diagram
