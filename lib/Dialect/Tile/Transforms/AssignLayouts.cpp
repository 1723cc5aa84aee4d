//===- AssignLayouts.cpp - Give every tile a layout -----------------------===//
//
// Tiles that meet in an element-wise op or a loop are linked, and a layout
// floods along links from an anchor until it meets another. Tiles that cost
// nothing to make (splats, indices, broadcasts, reads of shared memory) are
// "free": they take no part, and are made anew for each user in its layout.
//
//===----------------------------------------------------------------------===//

#include "Repeats.h"
#include "Utils.h"

#include "mlir/IR/IRMapping.h"

#include <deque>
#include <numeric>

namespace ncd::tile {
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "ncd/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace ncd::tile

using namespace mlir;
using namespace ncd::tile;

static Layout getAnchor(ContractOp op, int64_t warps) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  // Neighbouring lanes should read neighbouring addresses of the right side.
  if (op.getUnit() == Unit::Fma)
    return Layout::getBlocked(
        shape, warps, 1,
        op.getRhsTransposed() ? 1 : std::gcd<int64_t>(shape[1], 4));
  int64_t rows = ncd::readChoice<ncd::ProductChoice>(op).warpsAlongM;
  // Warpgroups beyond the last row stay idle.
  if (op.getUnit() != Unit::Wgmma || rows != warps || shape[0] >= 16 * warps)
    rows = std::gcd(rows, std::gcd(warps, shape[0] / 16));
  return Layout::getFragments(
      shape,
      {rows, warps / rows, op.getUnit() == Unit::Wgmma ? WarpsPerGroup : 1});
}

/// The layout in which tensor cores take the left operand from registers.
static std::optional<Layout> getRegisterOperand(ContractOp op,
                                                const Layout &result) {
  if (!ncd::readChoice<ncd::ProductChoice>(op).lhsInRegisters)
    return std::nullopt;
  Layout layout = result.replace(
      1, Layout::getFragments({16, Contraction(op).getK()}, {1, 1})[1]);
  return op.getLhsTransposed() ? layout.transpose() : layout;
}

/// The layout that an op which computes in `layout` needs of its tile operands.
static Layout getOperandLayout(Operation *op, const Layout &layout) {
  if (auto broadcast = dyn_cast<BroadcastOp>(op))
    return layout.drop(broadcast.getDim());
  return isa<TransposeOp>(op) ? layout.transpose() : layout;
}

/// Gives each warp one run of a scan's lines. Where a warp's accesses fill
/// cache lines anyway, each thread gets one too.
static Layout suitScan(const Layout &layout, unsigned dim, unsigned minor) {
  Axis axis = layout[dim];
  if (dim != minor && layout[minor].getWarpRun() >= WarpSize)
    axis = axis.raise(Source::Lane);
  return layout.replace(dim, axis.raise(Source::Warp));
}

/// The layout that an op which computes in `layout` needs of one operand.
static Layout getNeed(OpOperand &operand, const Layout &layout) {
  auto scan = dyn_cast<ScanOp>(operand.getOwner());
  return scan && operand.get() == scan.getStart() ? layout.drop(scan.getDim())
                                                  : layout;
}

namespace {
struct Link {
  Value other;
  bool transposed;
};

class LayoutAssigner {
public:
  explicit LayoutAssigner(KernelOp kernel)
      : kernel(kernel), warps(kernel.warps()) {}

  void run();

private:
  bool isFree(Value value) const { return free.contains(value); }
  bool isOpen(Value value) const {
    return isTile(value.getType()) && !isFree(value) && !layouts.count(value);
  }
  void classify(Operation *op);
  void link(Value a, Value b, bool transposed = false);
  void markIndices(Value value);

  void assign(Value value, const Layout &layout);
  void flood();
  void demand(Value value, const Layout &layout);
  std::optional<Layout> findLayoutInUse(Value root);
  Layout chooseForGroup(Value root);
  Layout getOwnLayout(Value value);
  void anchorContractions();
  void settle(Operation *op);
  void settleLoad(LoadOp load);

  Value materialize(Value value, const Layout &layout, Operation *user);
  Value share(Value value);
  void rewriteContraction(ContractOp op);
  void rewrite(Operation *op);

  KernelOp kernel;
  int64_t warps;
  DenseSet<Value> free;
  /// Free tiles that do not even read shared memory.
  DenseSet<Value> computable;
  /// Tiles that end up as subscripts.
  DenseSet<Value> indices;
  DenseMap<Value, SmallVector<Link>> links;
  DenseMap<Value, Layout> layouts;
  /// The layout in which each op that is not free takes its operands.
  DenseMap<Operation *, Layout> needs;
  std::deque<Value> frontier;
  DenseMap<std::tuple<Value, Type, Operation *>, Value> made;
  DenseMap<Value, Value> buffers;
};
} // namespace

//===----------------------------------------------------------------------===//
// Links
//===----------------------------------------------------------------------===//

void LayoutAssigner::link(Value a, Value b, bool transposed) {
  if (!isTile(a.getType()) || isFree(a) || isFree(b))
    return;
  links[a].push_back({b, transposed});
  links[b].push_back({a, transposed});
}

void LayoutAssigner::markIndices(Value value) {
  Operation *op = value.getDefiningOp();
  if (op && isTile(value.getType()) && indices.insert(value).second)
    for (Value operand : op->getOperands())
      markIndices(operand);
}

void LayoutAssigner::classify(Operation *op) {
  if (auto access = dyn_cast<AccessOpInterface>(op))
    for (Value symbol : access.getSymbols())
      markIndices(symbol);
  if (isa<scf::YieldOp>(op))
    for (auto [value, result] :
         llvm::zip(op->getOperands(), op->getParentOp()->getResults()))
      link(value, result);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    for (auto [init, result] : llvm::zip(loop.getInitArgs(), loop.getResults()))
      link(init, result);
  if (auto contract = dyn_cast<ContractOp>(op);
      contract && contract.getAccumulator())
    link(contract.getAccumulator(), contract);
  if (auto scan = dyn_cast<ScanOp>(op))
    for (Value operand : scan->getOperands())
      if (operand != scan.getStart())
        link(operand, scan);

  bool pointwise = isElementwiseOnTiles(op) || isa<AffineOp, TransposeOp>(op);
  if (!pointwise && !isa<SplatOp, BroadcastOp, ReadOp>(op))
    return;
  Value result = op->getResult(0);
  bool fromNothing = llvm::all_of(op->getOperands(), [&](Value operand) {
    return !isTile(operand.getType()) || computable.contains(operand);
  });
  if (fromNothing && !isa<ReadOp>(op) &&
      isa<TileDialect, arith::ArithDialect>(op->getDialect()))
    computable.insert(result);
  if (!pointwise || computable.contains(result) ||
      (isa<TransposeOp>(op) && isFree(op->getOperand(0))) ||
      (isa<AffineOp>(op) &&
       llvm::none_of(op->getOperands(), [&](Value v) { return isOpen(v); })))
    free.insert(result);
  for (Value operand : op->getOperands())
    link(operand, result, isa<TransposeOp>(op));
}

//===----------------------------------------------------------------------===//
// Choosing
//===----------------------------------------------------------------------===//

void LayoutAssigner::assign(Value value, const Layout &layout) {
  if (!isOpen(value))
    return;
  layouts[value] = layout;
  frontier.push_back(value);
  // A loop's argument and its result are one variable.
  if (auto argument = dyn_cast<BlockArgument>(value))
    assign(cast<scf::ForOp>(argument.getOwner()->getParentOp())
               .getTiedLoopResult(argument),
           layout);
  else if (auto loop = value.getDefiningOp<scf::ForOp>())
    assign(loop.getTiedLoopRegionIterArg(
               loop.getTiedLoopInit(cast<OpResult>(value))),
           layout);
}

void LayoutAssigner::flood() {
  for (; !frontier.empty(); frontier.pop_front()) {
    Layout layout = layouts[frontier.front()];
    for (Link link : links.lookup(frontier.front()))
      assign(link.other, link.transposed ? layout.transpose() : layout);
  }
}

/// Offers `layout` to `value`, or to the tiles that a free one is made from.
void LayoutAssigner::demand(Value value, const Layout &layout) {
  if (isFree(value) && !computable.contains(value)) {
    Operation *op = value.getDefiningOp();
    for (Value operand : op->getOperands())
      demand(operand, getOperandLayout(op, layout));
  }
  assign(value, layout);
  flood();
}

/// For a matrix that is made from nothing, such as a mask, a layout in which
/// another op needs it anyway. It is then made only once.
std::optional<Layout> LayoutAssigner::findLayoutInUse(Value root) {
  SetVector<Value> parts;
  if (auto branch = root.getDefiningOp<scf::IfOp>())
    parts.insert(
        branch.thenYield().getOperand(cast<OpResult>(root).getResultNumber()));
  else
    parts.insert(root);
  for (size_t next = 0; next < parts.size(); ++next) {
    Value part = parts[next];
    if (!computable.contains(part) || getShape(part.getType()).size() != 2 ||
        !isElementwiseOnTiles(part.getDefiningOp()))
      continue;
    for (Operation *user : part.getUsers())
      if (isElementwiseOnTiles(user) && layouts.contains(user->getResult(0)))
        return layouts[user->getResult(0)];
    parts.insert_range(part.getDefiningOp()->getOperands());
  }
  return std::nullopt;
}

/// A layout for linked tiles that no anchor reaches, to suit their accesses.
Layout LayoutAssigner::chooseForGroup(Value root) {
  if (std::optional<Layout> layout =
          links.contains(root) ? std::nullopt : findLayoutInUse(root))
    return *layout;
  ArrayRef<int64_t> shape = getShape(root.getType());
  unsigned last = shape.size() - 1;
  std::array<int64_t, 2> votes{}, widths{1, 1}, limits{16, 16};
  int64_t narrowest = 4;
  auto vote = [&](AccessOpInterface access, bool transposed) {
    unsigned own = getMinorDim(access), dim = transposed ? 1 - own : own;
    int64_t bytes = getByteWidth(access.getArray().getType().getElementType());
    votes[dim] += isContiguous(access, own) ? 16 * bytes : 1;
    widths[dim] = std::max(widths[dim], getVectorWidth(access, own));
    limits[dim] = std::min(limits[dim], 16 / bytes);
  };

  std::optional<unsigned> scanned;
  llvm::MapVector<Value, bool> group;
  group[root] = false;
  for (size_t next = 0; next < group.size(); ++next) {
    auto [value, transposed] = group.begin()[next];
    for (Link link : links.lookup(value))
      group.try_emplace(link.other, transposed != link.transposed);
    if (isa<FloatType>(getElement(value.getType())))
      narrowest =
          std::min(narrowest, getByteWidth(getElement(value.getType())));
    if (isFree(value))
      continue;
    if (auto load = value.getDefiningOp<LoadOp>())
      vote(load, transposed);
    if (auto scan = value.getDefiningOp<ScanOp>())
      scanned = transposed ? 1 - scan.getDim() : scan.getDim();
    for (Operation *user : value.getUsers())
      if (auto store = dyn_cast<StoreOp>(user);
          store && store.getSource() == value)
        vote(store, transposed);
  }
  unsigned minor = votes[0] > votes[last] ? 0 : last;
  int64_t run = votes[minor] ? std::min(widths[minor], limits[minor])
                             : std::gcd(shape[minor], narrowest == 4 ? 4 : 8);
  if (scanned)
    return suitScan(Layout::getBlocked(shape, warps, minor, run), *scanned,
                    minor);
  return getBlockedFor(group.getArrayRef(), warps, minor, run);
}

/// The layout of a tile whose user takes any.
Layout LayoutAssigner::getOwnLayout(Value value) {
  if (auto found = layouts.find(value); found != layouts.end())
    return found->second;
  Layout layout = chooseForGroup(value);
  assign(value, layout);
  flood();
  return layout;
}

void LayoutAssigner::anchorContractions() {
  SmallVector<ContractOp> contractions = collect<ContractOp>(kernel);
  for (ContractOp op : contractions)
    assign(op, getAnchor(op, warps));
  flood();
  for (ContractOp op : contractions)
    if (std::optional<Layout> layout = getRegisterOperand(op, layouts[op])) {
      assign(op.getLhs(), *layout);
      flood();
    }
}

/// A tile that warps would load twice, or sector by partial sector, or that is
/// to arrive steps ahead, is copied to shared memory instead. Subscripts are
/// not: their copy would wait for it.
void LayoutAssigner::settleLoad(LoadOp load) {
  Layout layout = getOwnLayout(load);
  bool runsAhead = ncd::readChoice<ncd::TransferChoice>(load).slots > 1;
  if (indices.contains(load) || (layout.count(Source::Warp) == warps &&
                                 isCoalesced(load, layout) && !runsAhead)) {
    needs[load] = layout;
    for (Value symbol : load.getSymbols())
      demand(symbol, layout);
    return;
  }
  Operation *end = load->getNextNode();
  layouts.erase(load);
  for (Link link : links.lookup(load))
    llvm::erase_if(links[link.other],
                   [&](Link back) { return back.other == load.getResult(); });
  links.erase(load);
  CopyOp copy = loadThroughShared(load);
  for (Operation *op = copy->getNextNode(); op != end; op = op->getNextNode())
    free.insert(op->getResult(0));
  settle(copy);
}

/// Fixes the layout that `op` computes in, and offers it to its operands.
void LayoutAssigner::settle(Operation *op) {
  if (auto load = dyn_cast<LoadOp>(op))
    return settleLoad(load);
  if (isa<scf::ForOp, scf::IfOp, scf::YieldOp>(op)) {
    Operation *owner = isa<scf::YieldOp>(op) ? op->getParentOp() : op;
    ValueRange results =
        isa<scf::IfOp>(op) ? ValueRange() : owner->getResults();
    for (auto [value, result] :
         llvm::zip(op->getOperands().take_back(results.size()), results))
      if (isTile(result.getType()))
        demand(value, getOwnLayout(result));
    return;
  }
  if (auto contract = dyn_cast<ContractOp>(op)) {
    if (Value accumulator = contract.getAccumulator())
      demand(accumulator, layouts.lookup(contract));
    for (Value operand : op->getOperands().take_front(2))
      demand(operand, getOwnLayout(operand));
    return;
  }
  if (auto copy = dyn_cast<CopyOp>(op)) {
    needs[op] = getCoalescedLayout(copy);
    copy.setLayoutAttr(LayoutAttr::get(op->getContext(), needs[op]));
  } else if (auto store = dyn_cast<StoreOp>(op)) {
    Value source = store.getSource();
    unsigned minor = getMinorDim(store);
    needs[op] = isFree(source) ? getBlockedFor({{source, false}}, warps, minor,
                                               getVectorWidth(store, minor))
                               : getOwnLayout(source);
  } else if (isa<ReduceOp>(op)) {
    needs[op] = getOwnLayout(op->getOperand(0));
  } else if (op->getNumResults() == 1 && isTile(op->getResultTypes()[0]) &&
             !isFree(op->getResult(0))) {
    needs[op] = getOperandLayout(op, getOwnLayout(op->getResult(0)));
  } else {
    return;
  }
  for (OpOperand &operand : op->getOpOperands())
    demand(operand.get(), getNeed(operand, needs.lookup(op)));
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

Value LayoutAssigner::materialize(Value value, const Layout &layout,
                                  Operation *user) {
  if (!isTile(value.getType()))
    return value;
  RankedTensorType type = withLayout(value.getType(), layout);
  if (value.getType() == type)
    return value;
  std::tuple<Value, Type, Operation *> key(value, type,
                                           isFree(value) ? user : nullptr);
  if (Value known = made.lookup(key))
    return known;
  OpBuilder builder(user);
  if (!isFree(value)) {
    builder.setInsertionPointAfterValue(value);
    return made[key] = ConvertOp::create(builder, value.getLoc(), type, value);
  }
  Operation *op = value.getDefiningOp();
  IRMapping mapping;
  for (Value operand : op->getOperands())
    mapping.map(operand,
                materialize(operand, getOperandLayout(op, layout), user));
  Value clone = builder.clone(*op, mapping)->getResult(0);
  clone.setType(type);
  return made[key] = clone;
}

/// A buffer that holds `value`, written once, where the value is made.
Value LayoutAssigner::share(Value value) {
  if (auto read = value.getDefiningOp<ReadOp>();
      read && getShape(read.getBuffer().getType()) == getShape(read.getType()))
    return read.getBuffer();
  if (Value known = buffers.lookup(value))
    return known;
  ImplicitLocOpBuilder builder(value.getLoc(), value.getContext());
  builder.setInsertionPointAfterValue(value);
  Value buffer = writeToShared(builder, value);
  auto write = cast<WriteOp>(*buffer.user_begin());
  write.getSourceMutable().set(materialize(value, getOwnLayout(value), write));
  return buffers[value] = buffer;
}

void LayoutAssigner::rewriteContraction(ContractOp op) {
  Layout layout = layouts[op];
  if (Value accumulator = op.getAccumulator())
    op.getAccumulatorMutable().assign(materialize(accumulator, layout, op));
  op.getRhsMutable().set(share(op.getRhs()));
  Value lhs = op.getLhs();
  std::optional<Layout> wanted = getRegisterOperand(op, layout);
  op->removeAttr(ncd::MappingAttrName);
  if (!wanted || (!isFree(lhs) && layouts[lhs] != *wanted))
    return op.getLhsMutable().set(share(lhs));
  lhs = materialize(lhs, *wanted, op);
  if (op.getLhsTransposed()) {
    OpBuilder builder(op);
    lhs = TransposeOp::create(builder, op.getLoc(),
                              getTransposedType(lhs.getType()), lhs);
    op.setLhsTransposed(false);
  }
  op.getLhsMutable().set(lhs);
}

void LayoutAssigner::rewrite(Operation *op) {
  if (auto contract = dyn_cast<ContractOp>(op))
    return rewriteContraction(contract);
  if (auto found = needs.find(op); found != needs.end()) {
    for (OpOperand &operand : op->getOpOperands())
      operand.set(
          materialize(operand.get(), getNeed(operand, found->second), op));
    return;
  }
  if (!isa<scf::ForOp, scf::YieldOp>(op))
    return;
  ValueRange results =
      (isa<scf::ForOp>(op) ? op : op->getParentOp())->getResults();
  for (auto [operand, result] :
       llvm::zip(op->getOpOperands().take_back(results.size()), results))
    if (isTile(result.getType()))
      operand.set(materialize(operand.get(), layouts[result], op));
}

void LayoutAssigner::run() {
  SmallVector<Operation *> ops = collect<Operation *>(kernel);
  for (Operation *op : ops)
    classify(op);
  // A loop's argument inherits whatever its result is linked to.
  for (scf::ForOp loop : collect<scf::ForOp>(kernel))
    for (auto [argument, result] :
         llvm::zip(loop.getRegionIterArgs(), loop.getResults()))
      link(argument, result);

  // Matrices choose first, then the vectors reduced from them, then the rest.
  anchorContractions();
  for (Operation *op : ops)
    for (Value result : op->getResults())
      if (isOpen(result) && getShape(result.getType()).size() == 2)
        getOwnLayout(result);
  for (ReduceOp op : collect<ReduceOp>(kernel))
    if (isTile(op.getType())) {
      Value source = op.getSource();
      Layout whole = isFree(source) ? chooseForGroup(source) : layouts[source];
      assign(op, whole.drop(op.getDim()));
    }
  for (ScanOp op : collect<ScanOp>(kernel))
    if (op.getStart() && isTile(op.getStart().getType()))
      assign(op.getStart(), layouts.lookup(op).drop(op.getDim()));
  flood();
  for (Operation *op : llvm::reverse(ops))
    settle(op);

  for (auto &[value, layout] : layouts)
    Value(value).setType(withLayout(value.getType(), layout));
  for (Operation *op : collect<Operation *>(kernel))
    rewrite(op);
}

namespace {
struct AssignLayouts : ncd::tile::impl::AssignLayoutsPassBase<AssignLayouts> {
  void runOnOperation() override {
    for (KernelOp kernel : claimKernels(getOperation(), *this)) {
      WalkResult laidOut = kernel.walk([](Operation *op) {
        return WalkResult(
            failure(llvm::any_of(op->getResultTypes(), hasLayout) ||
                    op->hasAttr("layout")));
      });
      if (laidOut.wasInterrupted())
        continue;
      simplify(kernel);
      LayoutAssigner(kernel).run();
      simplify(kernel);
    }
  }
};
} // namespace
