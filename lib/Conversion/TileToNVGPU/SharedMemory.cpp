//===- SharedMemory.cpp - Reading and writing buffers ---------------------===//

#include "Distributor.h"
#include "IdleWarps.h"

#include <numeric>

using namespace mlir;
using namespace ncd::tile;

void Distributor::emit(AllocOp op) {
  bind(op, {b.advance(shared, {{}, static_cast<int64_t>(*op.getOffset())})});
}

void Distributor::emit(SlotOp op) {
  Value offset = b.scale(getOne(op.getToken()), op.getType().getSlotBytes());
  bind(op, {b.advance(getOne(op.getBuffer()), {offset})});
}

Value Distributor::getSharedAddress(Value buffer, ArrayRef<Sum> at) {
  auto type = cast<BufferType>(buffer.getType());
  int64_t bytes = getByteWidth(type.getElementType());
  Sum row = at.size() == 2 ? at[0] : Sum();
  Sum column{b.scale(at.back().base, bytes), at.back().offset * bytes};
  int64_t width = type.getPanelBytes();
  if (!type.getSwizzle())
    return b.advance(getOne(buffer),
                     {b.add(b.scale(row.base, width), column.base),
                      row.offset * width + column.offset});

  // The pattern repeats every 8 rows and every panel, so whole repeats become
  // an immediate, and a thread needs only a few distinct addresses.
  int64_t panelSize = type.getRows() * width;
  int64_t immediate =
      row.offset / 8 * 8 * width + column.offset / width * panelSize;
  Type i32 = b.getI32Type();
  Value across = b.materialize({column.base, column.offset % width}, i32);
  Value offset =
      b.add(b.scale(b.materialize({row.base, row.offset % 8}, i32), width),
            b.make<arith::RemUIOp>(across, width));
  Value flips =
      b.make<arith::AndIOp>(b.make<arith::ShRUIOp>(offset, 3), width - 16);
  offset = b.add(b.make<arith::XOrIOp>(offset, flips),
                 b.scale(b.make<arith::DivUIOp>(across, width), panelSize));
  return b.advance(getOne(buffer), {offset, immediate});
}

//===----------------------------------------------------------------------===//
// Blocks of 8 rows by 16 bytes
//===----------------------------------------------------------------------===//

/// Each group of eight lanes names the rows of one block.
Value Distributor::getBlocksAddress(Value buffer, const Blocks &blocks) {
  std::array<Sum, 2> at = blocks.origin;
  int64_t bytes = getByteWidth(getElement(buffer.getType())), stride = 8;
  std::array<int64_t, 2> sizes{8, 16 / bytes};
  for (unsigned axis : {blocks.fastest, 1 - blocks.fastest}) {
    if (blocks.counts[axis] > 1)
      at[axis].base = b.add(
          at[axis].base,
          b.scale(b.digit(lane, stride, blocks.counts[axis]), sizes[axis]));
    stride *= blocks.counts[axis];
  }
  if (blocks.transposed)
    std::swap(at[0], at[1]);
  at[0].base = b.add(at[0].base, b.digit(lane, 1, 8));
  return getSharedAddress(buffer, at);
}

Values Distributor::loadBlocks(Value buffer, const Blocks &blocks) {
  Type element = b.getRegisterType(getElement(buffer.getType()));
  int64_t count = blocks.counts[0] * blocks.counts[1];
  int64_t width = 4 / getByteWidth(element);
  if (!blocks.transposed || width == 2)
    return b.fromFragment(nvgpu::LdMatrixOp::create(
        b, VectorType::get({count, width}, element),
        b.view(getBlocksAddress(buffer, blocks), 4 * width, element),
        b.index({}), blocks.transposed, count));
  // ldmatrix cannot transpose f32, so each lane reads its own.
  auto [outer, inner] = blocks.origin;
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t n) {
    int64_t run = blocks.counts[blocks.fastest];
    std::array<int64_t, 2> block{n % run, n / run};
    Sum row{b.add(inner.base, b.digit(lane, 1, 4)),
            inner.offset + 4 * block[1 - blocks.fastest]};
    Sum column{b.add(outer.base, b.digit(lane, 4, 8)),
               outer.offset + 8 * block[blocks.fastest]};
    return b.load(getSharedAddress(buffer, {row, column}), element, 1, {})[0];
  });
}

/// If the tile is made of whole fragments, calls back for each 16x16 square
/// with the thread's elements in the order of the instruction's registers.
bool Distributor::forEachBlocks(
    Type tile, function_ref<void(const Blocks &, ArrayRef<int64_t>)> callback) {
  Layout layout = getLayout(tile);
  bool transposed = layout.holdsFragments(0);
  if (getByteWidth(getElement(tile)) != 2 ||
      !(transposed || layout.holdsFragments(1)) ||
      layout.count(Source::Warp) != kernel.warps())
    return false;
  unsigned major = transposed ? 1 : 0, minor = 1 - major;
  const Axis &rows = layout[major], &pairs = layout[minor];
  auto hasEvenDigit = [](const Axis &axis, size_t position) {
    ArrayRef<Digit> digits = axis.getDigits();
    return position < digits.size() &&
           digits[position].source == Source::Register &&
           digits[position].size % 2 == 0;
  };
  // Warps that hold none of the rows do not get here.
  if (!hasEvenDigit(rows, 1) || !hasEvenDigit(pairs, 2) ||
      (rows.getExtent() != getShape(tile)[major] &&
       countHolders(tile, kernel.warps()) == 0) ||
      pairs.getExtent() != getShape(tile)[minor])
    return false;

  for (int64_t i = 0; i < rows.count(Source::Register); i += 2)
    for (int64_t k = 0; k < pairs.count(Source::Register); k += 4) {
      Sum row{getThreadOffset(rows, /*warpOnly=*/true),
              rows.getRegisterOffset(i)};
      Sum column{getThreadOffset(pairs, /*warpOnly=*/true),
                 pairs.getRegisterOffset(k)};
      auto elements =
          llvm::map_to_vector(llvm::seq<int64_t>(8), [&](int64_t n) {
            return (i + n / 2 % 2) * layout.getRegisterStride(major) +
                   (k + n / 4 * 2 + n % 2) * layout.getRegisterStride(minor);
          });
      callback({{row, column}, {2, 2}, /*fastest=*/0, transposed}, elements);
    }
  return true;
}

//===----------------------------------------------------------------------===//
// Tiles in any layout
//===----------------------------------------------------------------------===//

static int64_t getRunWidth(BufferType type, const Layout &layout) {
  return std::gcd(
      std::gcd(layout.getAxes().back().getThreadRun(), type.getShape().back()),
      16 / getByteWidth(type.getElementType()));
}

/// The axis whose coordinates are this one's divided by `factor`, if dropping
/// its lowest digits does that.
static std::optional<Axis> divideAxis(const Axis &axis, int64_t factor) {
  SmallVector<Digit> kept;
  for (Digit digit : axis.getDigits()) {
    int64_t part = std::min(factor, digit.size);
    if (factor % part != 0 || digit.size % part != 0)
      return std::nullopt;
    factor /= part;
    kept.push_back(
        {digit.source, digit.size / part,
         digit.source == Source::Register ? 1 : digit.stride * part});
  }
  return Axis(kept);
}

Values Distributor::read(Value buffer, const Layout &layout, Value shift,
                         unsigned shiftDim) {
  auto type = cast<BufferType>(buffer.getType());
  Type element = b.getRegisterType(type.getElementType());
  int64_t width = getRunWidth(type, layout);
  int64_t bytes = getByteWidth(element), chunk = 16 / bytes;
  // A swizzle moves whole chunks, so the reads from one share an address.
  if (shift || !divideAxis(layout.getAxes().back(), chunk))
    chunk = 1;
  Values tile;
  for (int64_t first = 0; first < layout.count(Source::Register);
       first += width) {
    Presence presence = getPresence(layout, type.getShape(), first);
    if (presence.never) {
      tile.append(width, b.zero(element));
      continue;
    }
    SmallVector<Sum, 2> at = getCoordinates(layout, first);
    at[shiftDim].base = b.add(at[shiftDim].base, shift);
    int64_t within = at.back().offset % chunk;
    at.back().offset -= within;
    Value address =
        b.advance(getSharedAddress(buffer, at), {{}, within * bytes});
    llvm::append_range(tile,
                       b.load(address, element, width, presence.condition));
  }
  return tile;
}

void Distributor::emit(ReadOp op) {
  Layout layout = getLayout(op.getType());
  Values tile(layout.count(Source::Register));
  if (ArrayRef<int64_t> held = op.getBuffer().getType().getShape();
      held != op.getType().getShape()) {
    // Each of the buffer's elements stands for a box of the tile's.
    SmallVector<int64_t, 2> factors;
    SmallVector<Axis, 2> axes;
    for (auto [axis, size, part] :
         llvm::zip(layout.getAxes(), op.getType().getShape(), held))
      if (auto divided = divideAxis(axis, factors.emplace_back(size / part)))
        axes.push_back(*divided);
    auto readOne = [&](int64_t index) {
      Type element = b.getRegisterType(op.getType().getElementType());
      Presence presence = getPresence(layout, op.getType().getShape(), index);
      SmallVector<Sum, 2> at = getCoordinates(layout, index);
      for (auto [sum, factor] : llvm::zip(at, factors))
        sum = {
            b.make<arith::DivUIOp>(b.materialize(sum, b.getI32Type()), factor)};
      return presence.never ? b.zero(element)
                            : b.load(getSharedAddress(op.getBuffer(), at),
                                     element, 1, presence.condition)[0];
    };
    if (axes.size() < layout.getRank())
      return bind(op,
                  llvm::map_to_vector(llvm::seq(std::ssize(tile)), readOne));
    Layout distinct(axes);
    Values elements = read(op.getBuffer(), distinct);
    for (auto [index, value] : llvm::enumerate(tile)) {
      int64_t source = 0;
      for (auto [dim, reg] :
           llvm::enumerate(layout.splitRegister(int64_t(index))))
        source += reg * distinct[dim].count(Source::Register) /
                  layout[dim].count(Source::Register) *
                  distinct.getRegisterStride(dim);
      value = elements[source];
    }
    return bind(op, tile);
  }
  auto load = [&](const Blocks &blocks, ArrayRef<int64_t> elements) {
    Values loaded = b.unpack(loadBlocks(op.getBuffer(), blocks),
                             op.getType().getElementType());
    for (auto [index, value] : llvm::zip(elements, loaded))
      tile[index] = value;
  };
  if (!forEachBlocks(op.getType(), load))
    tile = read(op.getBuffer(), layout);
  bind(op, tile);
}

void Distributor::emit(WriteOp op) {
  Values tile = get(op.getSource());
  auto store = [&](const Blocks &blocks, ArrayRef<int64_t> elements) {
    Values words = b.pack(
        llvm::map_to_vector(elements, [&](int64_t i) { return tile[i]; }));
    NVVM::StMatrixOp::create(b, getBlocksAddress(op.getBuffer(), blocks), words,
                             blocks.transposed ? NVVM::MMALayout::col
                                               : NVVM::MMALayout::row,
                             b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
                             NVVM::LdStMatrixEltType::B16);
  };
  if (kernel.getArch().hasStmatrix &&
      forEachBlocks(op.getSource().getType(), store))
    return;

  BufferType type = op.getBuffer().getType();
  Layout layout = getLayout(op.getSource().getType());
  int64_t width = getRunWidth(type, layout);
  Value owner = isOwner(layout);
  for (int64_t first = 0; first < std::ssize(tile); first += width) {
    Presence presence = getPresence(layout, type.getShape(), first);
    if (!presence.never)
      b.store(getSharedAddress(op.getBuffer(), getCoordinates(layout, first)),
              ArrayRef(tile).slice(first, width),
              b.both(owner, presence.condition));
  }
}
