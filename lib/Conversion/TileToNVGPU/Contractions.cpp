//===- Contractions.cpp - FMA, mma.sync and wgmma -------------------------===//

#include "Distributor.h"
#include "Pairs.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace mlir;
using namespace ncd::tile;

//===----------------------------------------------------------------------===//
// FMA
//===----------------------------------------------------------------------===//

static Value widen(ThreadBuilder &b, Value value, Type from, Type to) {
  return isa<FloatType>(from) ? convertFloat(b, value, from, to)
                              : b.resize(value, b.getRegisterType(to));
}

Values Distributor::emitFma(Contraction product) {
  Layout layout = getLayout(product.result.getType());
  Type element = getElement(product.lhs.getType());
  Type sum = getElement(product.result.getType());
  Values initial = product.accumulator
                       ? get(product.accumulator)
                       : Values(layout.count(Source::Register), b.zero(sum));
  int64_t depth = std::gcd<int64_t>(product.getK(), 4);
  auto loop = scf::ForOp::create(b, b.i32(0), b.i32(product.getK()),
                                 b.i32(depth), initial);
  ThreadBuilder::Scope scope(b, loop.getBody());

  // The thread's rows or columns of an operand, for `depth` values of k.
  auto readOperand = [&](Value buffer, const Axis &own, unsigned kDim) {
    Axis k(Digit{Source::Register, depth});
    Layout part = kDim == 0 ? Layout({k, own}) : Layout({own, k});
    SmallVector<Values> byDepth(depth);
    for (auto [index, value] :
         llvm::enumerate(read(buffer, part, loop.getInductionVar(), kDim)))
      byDepth[part.splitRegister(static_cast<int64_t>(index))[kDim]].push_back(
          widen(b, value, element, sum));
    return byDepth;
  };
  auto lhs = readOperand(product.lhs, layout[0], product.lhsTransposed ? 0 : 1);
  auto rhs = readOperand(product.rhs, layout[1], product.rhsTransposed ? 1 : 0);
  Values sums = ValueRange(loop.getRegionIterArgs());
  for (auto [column, row] : llvm::zip(lhs, rhs))
    for (auto [index, total] : llvm::enumerate(sums)) {
      Value x = column[index / row.size()], y = row[index % row.size()];
      total = isa<FloatType>(sum) ? LLVM::FMAOp::create(b, x, y, total)
                                  : b.add(total, b.make<arith::MulIOp>(x, y));
    }
  scf::YieldOp::create(b, sums);
  return loop.getResults();
}

//===----------------------------------------------------------------------===//
// Fragments
//===----------------------------------------------------------------------===//

/// Reorders a thread's elements between row-major order and the instructions':
/// 16 rows at a time, and in them 8 columns at a time.
static Values reorder(ArrayRef<Value> elements, const Layout &layout,
                      bool toFragments) {
  int64_t columns = layout[1].count(Source::Register);
  Values result(elements.size());
  for (int64_t index = 0; index < std::ssize(elements); ++index) {
    int64_t row = index / columns, column = index % columns;
    int64_t fragment =
        row / 2 * 2 * columns + column / 2 * 4 + row % 2 * 2 + column % 2;
    result[toFragments ? fragment : index] =
        elements[toFragments ? index : fragment];
  }
  return result;
}

static bool fillsRegister(Type tile) {
  return getByteWidth(getElement(tile)) == 4;
}

/// The registers of a tile in the instructions' order.
static Values toRegisters(ThreadBuilder &b, ArrayRef<Value> elements,
                          Type tile) {
  Values ordered = reorder(elements, getLayout(tile), /*toFragments=*/true);
  return fillsRegister(tile) ? ordered : b.pack(ordered);
}

static Values fromRegisters(ThreadBuilder &b, const Values &registers,
                            Type tile) {
  return reorder(fillsRegister(tile) ? registers
                                     : b.unpack(registers, getElement(tile)),
                 getLayout(tile), /*toFragments=*/false);
}

Values Distributor::getAccumulator(Contraction product) {
  Value accumulator = product.accumulator;
  if (accumulator && isa<PendingType>(accumulator.getType()))
    return get(accumulator);
  Type type = product.result.getType();
  Values zeros(getLayout(type).count(Source::Register),
               b.zero(getElement(type)));
  return toRegisters(b, accumulator ? get(accumulator) : zeros, type);
}

/// The K of one instruction, which takes 32 bytes of each row.
static int64_t getDepth(Contraction product) {
  return 32 / getByteWidth(getElement(product.rhs.getType()));
}

/// What PTX calls the elements of an operand or a result.
static StringRef getTypeName(Value matrix) {
  return TypeSwitch<Type, StringRef>(getElement(matrix.getType()))
      .Case([](IntegerType type) { return type.isInteger(8) ? "s8" : "s32"; })
      .Case([](Float8E4M3FNType) { return "e4m3"; })
      .Case([](Float8E5M2Type) { return "e5m2"; })
      .Case([](BFloat16Type) { return "bf16"; })
      .Case([](Float16Type) { return "f16"; })
      .Default(StringRef("f32"));
}

/// An instruction takes four neighbouring bytes of a row from each lane, where
/// a layout of fragments has two pairs. So for each 16 columns, the four lanes
/// of a row trade words that hold a pair from both of their rows:
///
///   lane          0          1          2           3
///   holds      0 1  8 9   2 3 10 11  4 5 12 13   6 7 14 15
///   needs      0 1  2 3   4 5  6  7  8 9 10 11  12 13 14 15
static void gatherFourBytes(ThreadBuilder &b, Value lane,
                            MutableArrayRef<Value> words) {
  Value parity = b.digit(lane, 1, 2), half = b.digit(lane, 2, 2);
  Value odd = b.compare(arith::CmpIPredicate::ne, parity, 0);
  Value late = b.compare(arith::CmpIPredicate::ne, half, 0);
  Value source =
      b.add(b.add(b.make<arith::AndIOp>(lane, ~3), half), b.scale(parity, 2));
  auto fetch = [&](Value word, Value from) -> Value {
    return NVVM::ShflOp::create(b, b.getI32Type(), b.i32(-1), word, from,
                                b.i32(WarpSize - 1), NVVM::ShflKind::idx,
                                UnitAttr());
  };
  for (size_t next = 0; next < words.size(); next += 2) {
    Value low = words[next], high = words[next + 1];
    Value first = fetch(b.select(odd, high, low), source);
    Value second =
        fetch(b.select(odd, low, high), b.make<arith::XOrIOp>(source, 1));
    for (int64_t row : {0, 1}) {
      Value bytes = b.select(late, b.i32(0x1054 + 0x2222 * row),
                             b.i32(0x5410 + 0x2222 * row));
      words[next + row] = permuteBytes(b, first, second, bytes);
    }
  }
}

static Values toLeftRegisters(ThreadBuilder &b, Value lane,
                              ArrayRef<Value> elements, Type tile) {
  Values words = toRegisters(b, elements, tile);
  if (getByteWidth(getElement(tile)) == 1)
    gatherFourBytes(b, lane, words);
  return words;
}

/// The four registers of the left operand's `row`th block of 16 rows, at `k`.
static ArrayRef<Value> getSquare(ArrayRef<Value> registers, Contraction product,
                                 int64_t row, int64_t k) {
  return registers.slice((row * product.getK() + k) / getDepth(product) * 4, 4);
}

//===----------------------------------------------------------------------===//
// mma.sync
//===----------------------------------------------------------------------===//

/// `nvgpu.mma.sync` lowers neither bf16 nor fp8, and saturates integers.
static bool fitsNVGPU(Contraction product) {
  return isa<Float16Type, Float32Type>(getElement(product.rhs.getType()));
}

/// Each matrix is one fragment if the product fits `nvgpu`, else its registers.
static Values createMma(ThreadBuilder &b, Contraction product,
                        const Values &lhs, const Values &rhs,
                        const Values &sums) {
  Type element = getElement(product.rhs.getType());
  std::array<int64_t, 3> shape{16, 8, getDepth(product)};
  if (fitsNVGPU(product))
    return {nvgpu::MmaSyncOp::create(b, lhs[0], rhs[0], sums[0], shape,
                                     /*tf32Enabled=*/element.isF32())};
  Type results = LLVM::LLVMStructType::getLiteral(
      b.getContext(), llvm::to_vector(ValueRange(sums).getTypes()));
  if (isa<Float8E4M3FNType, Float8E5M2Type>(element)) {
    // `nvvm.mma.sync` has no fp8 either.
    std::string name =
        llvm::formatv("llvm.nvvm.mma.m16n8k32.row.col.f32.{0}.{0}.f32",
                      getTypeName(product.rhs));
    auto operands = llvm::to_vector(llvm::concat<const Value>(lhs, rhs, sums));
    auto call = LLVM::CallIntrinsicOp::create(b, results, b.getStringAttr(name),
                                              operands);
    return b.unpackStruct(call.getResult(0));
  }
  auto type = element.isBF16() ? NVVM::MMATypes::bf16 : NVVM::MMATypes::s8;
  return b.unpackStruct(NVVM::MmaOp::create(
      b, results, lhs, rhs, sums, shape, std::nullopt,
      element.isInteger() ? std::optional(NVVM::MMAIntOverflow::wrapped)
                          : std::nullopt,
      std::array{type, type},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}));
}

Values Distributor::emitMma(Contraction product, ArrayRef<Value> initial) {
  Type element = getElement(product.rhs.getType());
  Type sumType = getElement(product.result.getType());
  auto toMatrix = [&](ArrayRef<Value> words, Type type) {
    return fitsNVGPU(product) ? Values{b.toFragment(words, type)}
                              : Values(words);
  };
  auto load = [&](Value buffer, const Blocks &blocks) {
    Values words = loadBlocks(buffer, blocks);
    if (element.isF32())
      for (Value &word : words)
        word =
            b.instruction("cvt.rna.tf32.f32 $0, $1;", b.getI32Type(), word)[0];
    return words;
  };
  Layout layout = getLayout(product.result.getType());
  int64_t rows = layout[0].count(Source::Register) / 2;
  int64_t columns = layout[1].count(Source::Register) / 2;
  size_t each = initial.size() / (rows * columns);
  Value firstRow = getThreadOffset(layout[0], /*warpOnly=*/true);
  Value firstColumn = getThreadOffset(layout[1], /*warpOnly=*/true);
  Values held, result;
  if (isTile(product.lhs.getType()))
    held = toLeftRegisters(b, lane, get(product.lhs), product.lhs.getType());
  SmallVector<Values> sums;
  for (size_t first = 0; first < initial.size(); first += each)
    sums.push_back(toMatrix(initial.slice(first, each), sumType));

  for (int64_t k = 0; k < product.getK(); k += getDepth(product)) {
    SmallVector<Values> lhs;
    for (int64_t i = 0; i < rows; ++i) {
      Sum row{firstRow, layout[0].getRegisterOffset(2 * i)};
      Blocks blocks{{row, Sum{{}, k}}, {2, 2}, 0, product.lhsTransposed};
      lhs.push_back(toMatrix(held.empty() ? load(product.lhs, blocks)
                                          : getSquare(held, product, i, k),
                             element));
    }
    for (int64_t j = 0; j < columns; j += 2) {
      int64_t count = std::min<int64_t>(2, columns - j);
      Sum column{firstColumn, layout[1].getRegisterOffset(2 * j)};
      Blocks blocks{
          {column, Sum{{}, k}}, {count, 2}, 1, !product.rhsTransposed};
      Values words = load(product.rhs, blocks);
      for (int64_t n = 0; n < count; ++n) {
        Values rhs = toMatrix(ArrayRef(words).slice(2 * n, 2), element);
        for (int64_t i = 0; i < rows; ++i) {
          Values &sum = sums[i * columns + j + n];
          sum = createMma(b, product, lhs[i], rhs, sum);
        }
      }
    }
    // Early, to arrive in time, and in two groups: each costs a few idle slots.
    issueCopies(k == 0 && product.getK() > getDepth(product) ? 2 : 1);
  }
  for (const Values &sum : sums)
    llvm::append_range(result,
                       fitsNVGPU(product) ? b.fromFragment(sum[0]) : sum);
  return result;
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

/// The descriptor of the part of `buffer` that starts at `k`, and at `outer`
/// along M or N.
Value Distributor::getDescriptor(Value buffer, bool kMajor, Sum outer,
                                 int64_t k) {
  constexpr int64_t Unit = 16, AddressUnits = 1 << 14;
  auto type = cast<BufferType>(buffer.getType());
  int64_t width = type.getSwizzle(), panelSize = type.getRows() * width;
  int64_t bytes = getByteWidth(type.getElementType());
  // Along a row `outer` moves by whole panels, so both strides are constant.
  int64_t outerStride = kMajor ? width : type.getRows() * bytes;
  int64_t kOffset =
      kMajor ? k * bytes / width * panelSize + k * bytes % width : k * width;

  // A slot only adds to the address field of its ring's descriptor.
  auto slot = buffer.getDefiningOp<SlotOp>();
  Value address = b.cast<LLVM::PtrToIntOp>(
      b.getI32Type(), getOne(slot ? slot.getBuffer() : buffer));
  Value start = b.add(b.digit(address, Unit, AddressUnits),
                      b.scale(outer.base, outerStride / Unit));
  if (slot)
    start = b.add(start,
                  b.scale(getOne(slot.getToken()), type.getSlotBytes() / Unit));
  int64_t leading = kMajor ? 1 : panelSize / Unit;
  uint64_t mode = width == 128 ? 1 : width == 64 ? 2 : 3;
  Value low = b.make<arith::AddIOp>(start, leading << 16);
  Value high = b.i32(static_cast<int64_t>(8 * width / Unit | mode << 30));
  // ptxas updates a 64-bit sum in place, where it would rebuild a pair of
  // words. The pin keeps LLVM from taking the sum apart.
  Value first = b.once({&kernel, nullptr, low, high, {}}, [&] {
    return b.pin(b.unpack({low, high}, b.getI64Type()))[0];
  });
  return b.materialize({first, (outer.offset * outerStride + kOffset) / Unit},
                       b.getI64Type());
}

namespace {
/// One wgmma instruction.
struct Wgmma {
  Contraction product;
  int64_t columns;
  /// A descriptor, or four registers.
  Values lhs;
  Value rhs;
  bool accumulates;
};
} // namespace

/// `nvvm.wgmma.mma_async` takes neither registers on the left nor f16 sums, and
/// its lowering triples the IR of the widest instruction there is.
static void createWgmma(ThreadBuilder &b, const Wgmma &op,
                        MutableArrayRef<Value> sums) {
  Type element = getElement(op.product.rhs.getType());
  size_t count = sums.size();
  bool held = op.lhs.size() > 1;
  // Floats have a sign for each operand, and those of 16 bits an order too.
  std::string options = isa<FloatType>(element) ? ", 1, 1" : "";
  if (getByteWidth(element) == 2)
    options += std::string(held                       ? ""
                           : op.product.lhsTransposed ? ", 1"
                                                      : ", 0") +
               (op.product.rhsTransposed ? ", 0" : ", 1");
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{3} {4}, {5}, ${6}, "
      "{7}{8};",
      op.columns, getDepth(op.product), getTypeName(op.product.result),
      getTypeName(op.product.rhs), listOperands(0, count),
      held ? listOperands(count, 4) : "$" + std::to_string(count),
      count + op.lhs.size(), op.accumulates ? 1 : 0, options);
  Values inputs = op.lhs;
  inputs.push_back(op.rhs);
  llvm::copy(b.instruction(text, ValueRange(sums).getTypes(), inputs,
                           op.accumulates ? sums : ArrayRef<Value>()),
             sums.begin());
}

/// The most columns, up to `wanted`, that one instruction takes. Past 32,
/// integers have only the multiples of 16.
static int64_t fitColumns(Contraction product, int64_t wanted) {
  bool integers = getElement(product.rhs.getType()).isInteger();
  return integers && wanted > 32 ? wanted / 16 * 16 : wanted;
}

Values Distributor::startWgmma(Contraction product) {
  int64_t widest = kernel.getRoles().getWidestInstruction();
  Layout layout = getLayout(product.result.getType());
  // Nothing else keeps the ops that make the registers in front of the fence.
  Values sums = getAccumulator(product), held;
  if (product.accumulator && isTile(product.accumulator.getType()))
    sums = b.pin(sums);
  if (isTile(product.lhs.getType()))
    held = b.pin(
        toLeftRegisters(b, lane, get(product.lhs), product.lhs.getType()));
  Values inUse = held;
  if (product.accumulator && !isTile(product.accumulator.getType()))
    llvm::append_range(inUse, heldOperands.lookup(product.accumulator));
  heldOperands[product.result] = inUse;
  NVVM::WgmmaFenceAlignedOp::create(b);

  int64_t rows = layout[0].count(Source::Register) / 2;
  int64_t columns = layout[1].count(Source::Register) * 4;
  int64_t perRow = std::ssize(sums) / rows;
  Value firstColumn = getThreadOffset(layout[1], /*warpOnly=*/true);
  Value firstRow;
  if (int64_t groups = layout[0].count(Source::Warp) / WarpsPerGroup;
      groups > 1)
    firstRow = b.scale(b.digit(warp, WarpsPerGroup, groups), 64 * rows);
  for (int64_t k = 0; k < product.getK(); k += getDepth(product))
    for (int64_t i = 0; i < rows; ++i)
      for (int64_t j = 0; j < columns;) {
        Wgmma op{product, fitColumns(product, std::min(widest, columns - j))};
        op.lhs = held.empty()
                     ? Values{getDescriptor(product.lhs, !product.lhsTransposed,
                                            {firstRow, 64 * i}, k)}
                     : Values(getSquare(held, product, i, k));
        op.rhs = getDescriptor(product.rhs, product.rhsTransposed,
                               {firstColumn, j}, k);
        op.accumulates = product.accumulator || k > 0;
        createWgmma(
            b, op,
            MutableArrayRef(sums).slice(i * perRow + j * perRow / columns,
                                        op.columns * perRow / columns));
        j += op.columns;
      }
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  return sums;
}

Values Distributor::finishWgmma(Value pending, uint64_t later) {
  NVVM::WgmmaWaitGroupSyncOp::create(b, later);
  // To LLVM, the registers of an operand were free once the wgmma had started.
  if (Values held = heldOperands.lookup(pending); !held.empty())
    b.instruction("", {}, held);
  return fromRegisters(b, b.pin(get(pending)), pending.getType());
}

void Distributor::emit(StartOp op) { bind(op, startWgmma(op)); }

void Distributor::emit(FinishOp op) {
  bind(op, finishWgmma(op.getSource(), op.getLater()));
}

void Distributor::emit(SettleOp op) {
  NVVM::WgmmaWaitGroupSyncOp::create(b, op.getLater());
}

void Distributor::emit(ContractOp op) {
  Contraction product(op);
  if (op.getUnit() == Unit::Fma)
    return bind(op, emitFma(product));
  if (op.getUnit() == Unit::Wgmma) {
    bind(op, startWgmma(product));
    return bind(op, finishWgmma(op, 0));
  }

  Values sums = getAccumulator(product);
  Axis columns = getLayout(op.getType())[1];
  if (columns.getExtent() == product.getN()) {
    sums = emitMma(product, sums);
  } else {
    Value busy =
        b.compare(arith::CmpIPredicate::ult,
                  getThreadOffset(columns, /*warpOnly=*/true), product.getN());
    sums = b.either(busy, [&] { return emitMma(product, sums); }, sums);
  }
  // LLVM takes mma.sync for ordinary arithmetic, and would sink a product that
  // no loop carries into a branch, away from the reads of its operands.
  if (!isa<scf::ForOp>(op->getParentOp()))
    sums = b.pin(sums);
  bind(op, fromRegisters(b, sums, op.getType()));
}
