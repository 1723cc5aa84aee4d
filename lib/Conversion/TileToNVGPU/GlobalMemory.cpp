//===- GlobalMemory.cpp - Loads, stores and copies by threads -------------===//

#include "Distributor.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace ncd::tile;
using arith::CmpIPredicate;

Value Distributor::getAddress(Value array, ArrayRef<Sum> indices, Type type) {
  auto shape = cast<MemRefType>(array.getType());
  Values own = get(array);
  Sum offset;
  int64_t stride = 1;
  Value dynamicStride;
  for (int64_t dim = shape.getRank() - 1; dim >= 0; --dim) {
    Sum index = indices[dim];
    if (dynamicStride && (index.base || index.offset))
      index = {
          b.make<arith::MulIOp>(b.materialize(index, type), dynamicStride)};
    offset = {b.add(offset.base, b.scale(index.base, stride)),
              offset.offset + index.offset * stride};
    if (!shape.isDynamicDim(dim)) {
      stride *= shape.getDimSize(dim);
    } else if (dim > 0) {
      Value size = own[1 + shape.getDynamicDimIndex(dim)];
      dynamicStride =
          dynamicStride ? b.make<arith::MulIOp>(dynamicStride, size) : size;
    }
  }
  // Arithmetic that wraps at 32 bits leaves only small parts exact.
  if (type.isInteger(32) && !llvm::isInt<30>(offset.offset))
    offset = {b.materialize(offset, type)};
  int64_t bytes = getByteWidth(shape.getElementType());
  return b.advance(own[0],
                   {b.scale(b.resize(offset.base, b.getI64Type()), bytes),
                    offset.offset * bytes});
}

/// Whether a guard on coordinates alone fails at this element in every thread.
static bool neverHolds(AffineExpr guard, const Layout &layout, int64_t index) {
  auto [products, most] = ncd::getSummands(guard);
  for (auto [atom, slope] : products) {
    auto dim = dyn_cast<AffineDimExpr>(atom);
    if (!dim)
      return false;
    const Axis &axis = layout[dim.getPosition()];
    int64_t last = axis.getExtent() - 1 -
                   axis.getRegisterOffset(axis.count(Source::Register) - 1);
    most += slope * axis.getRegisterOffset(
                        layout.splitRegister(index)[dim.getPosition()]) +
            std::max<int64_t>(slope, 0) * last;
  }
  return most < 0;
}

/// Calls back for each of the thread's runs that is not void, with the address
/// and the access's guard there. The guard is null if it always holds.
void Distributor::forEachRun(AccessOpInterface access, const Layout &layout,
                             unsigned dim, RunCallback callback) {
  forEachRun(access, layout,
             {dim,
              std::gcd(getVectorWidth(access, dim), layout[dim].getThreadRun()),
              getJoinedIndices(access), llvm::to_vector(getGuards(access))},
             callback);
}

void Distributor::forEachRun(AccessOpInterface access, const Layout &layout,
                             const Runs &runs, RunCallback callback) {
  const auto &[dim, width, joined, guards] = runs;
  MemRefType array = access.getArray().getType();
  Type type = array.hasStaticShape() && array.getNumElements() < (1 << 30)
                  ? b.getI32Type()
                  : b.getI64Type();
  // Runs share their guards' bases, which are then worth clamping to 32 bits.
  bool manyRuns =
      isa<CopyOp>(*access) && layout.count(Source::Register) >= 8 * width;
  IndexEvaluator evaluator(b, access.getTileShape(), access.getSymbols());
  for (int64_t first = 0; first < layout.count(Source::Register); ++first) {
    if (layout.splitRegister(first)[dim] % width != 0 ||
        getPresence(layout, access.getTileShape(), first).never)
      continue;
    // A copy must still write the zeros.
    if (!isa<CopyOp>(*access) && llvm::any_of(guards, [&](AffineExpr expr) {
          return neverHolds(expr, layout, first);
        }))
      continue;
    moveTo(evaluator, layout, access.getSymbols(), first);
    Value guard;
    for (AffineExpr expr : guards) {
      Type exact = evaluator.getExactType(expr);
      Sum sum = evaluator.evaluate(expr, exact);
      if (!sum.base || !llvm::isInt<30>(sum.offset))
        sum = {b.materialize(sum, exact)};
      else if (manyRuns && exact.isInteger(64))
        sum.base = b.keepNarrow(b.clamp(sum.base), access);
      guard =
          b.both(guard, b.compare(CmpIPredicate::sge, sum.base, -sum.offset));
    }
    auto indices = llvm::map_to_vector(
        joined, [&](AffineExpr e) { return evaluator.evaluate(e, type); });
    auto elements = llvm::map_to_vector(llvm::seq(width), [&](int64_t step) {
      return first + step * layout.getRegisterStride(dim);
    });
    callback(elements, getAddress(access.getArray(), indices, type), guard);
  }
}

bool Distributor::isReadOnly(Value array) {
  return llvm::none_of(array.getUsers(), [&](Operation *user) {
    return kernel->isAncestor(user) &&
           isa<StoreOp, CopyOutOp, memref::StoreOp, memref::AtomicRMWOp>(user);
  });
}

/// A span that a neighbour has loaded is taken from there.
void Distributor::loadSpans(LoadOp op, const Cover &cover, Values &tile) {
  // Their addresses stand for a span's length, and a place in it.
  static constexpr std::array<char, 17> Numbers{};
  Layout layout = getLayout(op.getType());
  Type type = tile.front().getType();
  for (const auto &[span, runs] : cover.spans)
    forEachRun(op, layout, runs, [&](auto elements, Value from, Value guard) {
      guard = b.both(
          getPresence(layout, op.getTileShape(), elements[0]).condition, guard);
      Values loaded;
      for (int64_t place = 0; place < span.length; ++place) {
        Value value = b.once(
            {&Numbers[span.length], &Numbers[place], from, guard, {}}, [&] {
              if (loaded.empty())
                loaded = b.load(from, type, span.length, guard, true);
              return loaded[place];
            });
        int64_t distance = span.start + place - cover.shift;
        if (distance >= 0 && distance % cover.step == 0 &&
            distance / cover.step < runs.width)
          tile[elements[distance / cover.step]] = value;
      }
    });
}

void Distributor::emit(LoadOp op) {
  Layout layout = getLayout(op.getType());
  Type type = b.getRegisterType(op.getType().getElementType());
  Values tile(layout.count(Source::Register), b.zero(type));
  bool readOnly = isReadOnly(op.getArray());
  auto load = [&](ArrayRef<int64_t> elements, Value pointer, Value guard) {
    Presence presence = getPresence(layout, op.getTileShape(), elements[0]);
    Values run = b.load(pointer, type, std::ssize(elements),
                        b.both(presence.condition, guard), readOnly);
    for (auto [index, value] : llvm::zip(elements, run))
      tile[index] = value;
  };
  if (std::optional<Cover> cover = readOnly ? findCover(op) : std::nullopt)
    loadSpans(op, *cover, tile);
  else
    forEachRun(op, layout, getMinorDim(op), load);
  bind(op, tile);
}

/// Adds a run of f32, at once if the target can.
static void addRun(ThreadBuilder &b, Value pointer, ArrayRef<Value> run,
                   Value predicate, bool vectors) {
  size_t width = vectors ? run.size() : 1;
  std::string text =
      llvm::formatv("@$0 red.relaxed.gpu.global.add{0}.f32 [$1], {1};",
                    width > 1 ? ".v" + std::to_string(width) : "",
                    width > 1 ? listOperands(2, width) : "$2");
  for (size_t first = 0; first < run.size(); first += width) {
    Values operands{predicate ? predicate : b.integer(b.getI1Type(), 1),
                    b.advance(pointer, {{}, int64_t(first * sizeof(float))})};
    llvm::append_range(operands, run.slice(first, width));
    b.instruction(text, {}, operands);
  }
}

void Distributor::emit(StoreOp op) {
  Layout layout = getLayout(op.getSource().getType());
  Values tile = get(op.getSource());
  Value owner = isOwner(layout);
  auto store = [&](ArrayRef<int64_t> elements, Value pointer, Value guard) {
    Presence presence = getPresence(layout, op.getTileShape(), elements[0]);
    auto run =
        llvm::map_to_vector(elements, [&](int64_t i) { return tile[i]; });
    guard = b.both(b.both(owner, presence.condition), guard);
    if (op.getAdd())
      addRun(b, pointer, run, guard, kernel.getArch().hasVectorAtomics);
    else
      b.store(pointer, run, guard);
  };
  forEachRun(op, layout, getMinorDim(op), store);
}

static void copyAsync(ThreadBuilder &b, const AsyncCopy &copy) {
  // Only 16-byte copies may bypass L1. A source size of 0 writes zeros.
  bool bypass = copy.bytes == 16;
  if (!copy.predicate) {
    nvgpu::DeviceAsyncCopyOp::create(
        b, b.view(copy.to, copy.bytes, b.getI8Type()), b.index({}),
        b.view(copy.from, copy.bytes, b.getI8Type()), b.index({}),
        b.getIndexAttr(copy.bytes), copy.size ? b.index({copy.size}) : Value(),
        bypass ? b.getUnitAttr() : UnitAttr());
    return;
  }
  // The op has no predicate, and ptxas moves no ldmatrix across a branch.
  Values operands{copy.predicate, copy.to, copy.from};
  if (copy.size)
    operands.push_back(copy.size);
  b.instruction(
      llvm::formatv("@$0 cp.async.{0}.shared.global [$1], [$2], {1}{2};",
                    bypass ? "cg" : "ca", copy.bytes, copy.size ? ", $3" : "")
          .str(),
      {}, operands);
}

void Distributor::issueCopies(int64_t rounds) {
  size_t count = llvm::divideCeil(unissued.size(), rounds);
  for (const AsyncCopy &copy : ArrayRef(unissued).take_front(count))
    copyAsync(b, copy);
  unissued.erase(unissued.begin(), unissued.begin() + count);
  if (unissued.empty() && std::exchange(uncommitted, false))
    nvgpu::DeviceAsyncCreateGroupOp::create(b, ValueRange());
}

void Distributor::emit(CopyOp op) {
  if (op.getEngine() == Engine::Tma)
    return emitTmaCopy(op);
  Layout layout = op.getLayoutAttr().getValue();
  Type type = b.getRegisterType(op.getBuffer().getType().getElementType());
  unsigned last = layout.getRank() - 1;
  bool readOnly = isReadOnly(op.getArray());
  // A producer has too few registers to keep many runs' addresses through its
  // loop, so it is made to compute them anew in each step.
  constexpr int64_t FewRuns = 8;
  bool forgets =
      op.getEngine() == Engine::Gather &&
      layout.count(Source::Register) > FewRuns * layout[last].getThreadRun();
  llvm::SaveAndRestore own(lane, forgets ? b.digit(b.pin(lane)[0], 1, WarpSize)
                                         : lane);
  Value owner = b.both(isOwner(layout), predicate);
  // A batch of loads goes out before the first store waits for one.
  constexpr size_t Batch = 16;
  SmallVector<std::tuple<Value, Values, Value>> stores;
  auto flush = [&] {
    for (auto &[to, run, present] : stores)
      b.store(to, run, present);
    stores.clear();
  };
  auto copy = [&](ArrayRef<int64_t> elements, Value from, Value guard) {
    if (stores.size() == Batch)
      flush();
    Value present = b.both(
        owner, getPresence(layout, op.getTileShape(), elements[0]).condition);
    Value to =
        getSharedAddress(op.getBuffer(), getCoordinates(layout, elements[0]));
    int64_t bytes = std::ssize(elements) * getByteWidth(type);
    if (op.getEngine() == Engine::Threads || bytes < 4)
      stores.emplace_back(to,
                          b.load(from, type, std::ssize(elements),
                                 b.both(present, guard), readOnly),
                          present);
    else
      unissued.push_back(
          {to, from, bytes,
           guard ? b.select(guard, b.i32(bytes), b.i32(0)) : Value(), present});
  };
  forEachRun(op, layout, last, copy);
  flush();
}

Value Distributor::getScalarAddress(Value array, ValueRange indices) {
  auto at = llvm::map_to_vector(
      indices, [&](Value index) { return getSum(getOne(index)); });
  return getAddress(array, at, b.getI64Type());
}

void Distributor::emit(memref::LoadOp op) {
  bind(op, b.load(getScalarAddress(op.getMemRef(), op.getIndices()),
                  b.getRegisterType(op.getType()), 1, /*predicate=*/{},
                  isReadOnly(op.getMemRef())));
}

void Distributor::emit(memref::StoreOp op) {
  b.store(getScalarAddress(op.getMemRef(), op.getIndices()),
          getOne(op.getValue()), b.compare(CmpIPredicate::eq, thread, 0));
}
