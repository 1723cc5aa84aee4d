//===- TensorMap.cpp - Tensor maps, and the copies that use them ----------===//

#include "Instructions/BulkCopy.h"
#include "ncd/Simulator/Im2col.h"

namespace ncd::sim {
namespace {

constexpr unsigned maxRank = 5;

struct Encoding {
  static constexpr uint32_t signature = 0x70616d74;

  Address base;
  /// CUTLASS clears a bit here, as it does in the driver's encoding.
  uint32_t unused;
  uint32_t magic;
  uint64_t sizes[maxRank], strides[maxRank];
  /// In im2col mode the first is a pixel's channels, and the last a column's
  /// pixels. The corners are those of the dimensions between.
  uint16_t box[maxRank];
  int16_t lower[maxRank - 2], upper[maxRank - 2];
  uint8_t steps[maxRank];
  uint8_t rank, elementType, interleave, swizzle;
  uint8_t fillsNaN : 1, im2col : 1, padding : 6;
};
static_assert(sizeof(Encoding) == sizeof(TensorMap));

} // namespace

using Element = TensorMapSpec::Type;

static unsigned getBytes(Element ty) {
  constexpr uint8_t bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  return bytes[unsigned(ty)];
}

//===----------------------------------------------------------------------===//
// Encoding
//===----------------------------------------------------------------------===//

template <typename... Ts>
static void require(bool holds, const Ts &...cause) {
  if (!holds)
    throw Fault(FaultKind::InvalidTensorMap, concat(cause...));
}

static void checkModes(const TensorMapSpec &spec) {
  using Interleave = TensorMapSpec::Interleave;
  using Swizzle = TensorMapSpec::Swizzle;
  require(spec.elementType <= Element::TF32Ftz, "sm_90 has no element type ",
          unsigned(spec.elementType));
  require(spec.interleaving <= Interleave::Bytes32,
          "there is no interleave mode ", unsigned(spec.interleaving));
  require(spec.swizzling <= Swizzle::Bytes128, "sm_90 has no swizzle mode ",
          unsigned(spec.swizzling));
  require(spec.l2Promotion <= 3, "there is no L2 promotion ", spec.l2Promotion);
  require(spec.outOfBounds <= TensorMapSpec::Fill::NaN,
          "there is no fill mode ", unsigned(spec.outOfBounds));
  require(spec.outOfBounds == TensorMapSpec::Fill::Zero ||
              spec.elementType >= Element::F16,
          "only floats can be filled with NaN");
  require(spec.interleaving != Interleave::Bytes32 ||
              spec.swizzling == Swizzle::Bytes32,
          "a 32-byte interleave needs a 32-byte swizzle");
}

static void checkShape(const TensorMapSpec &spec) {
  size_t rank = spec.sizes.size();
  bool interleaved = spec.interleaving != TensorMapSpec::Interleave::None;
  unsigned alignment =
      spec.interleaving == TensorMapSpec::Interleave::Bytes32 ? 32 : 16;
  require(rank >= 1 && rank <= maxRank, "the rank must be from 1 to 5, not ",
          rank);
  require(!interleaved || rank >= 3,
          "an interleaved tensor needs a rank of 3 or more");
  require(spec.byteStrides.size() + 1 == rank && spec.box.size() == rank &&
              spec.elementStrides.size() == rank,
          "the strides and the box must match the rank of ", rank);
  require(spec.base && spec.base % alignment == 0, "the address ",
          hex(spec.base), " must be a multiple of ", alignment,
          ", and not null");
  for (size_t dim = 0; dim < rank; ++dim) {
    require(spec.sizes[dim] >= 1 && spec.sizes[dim] <= uint64_t(1) << 32,
            "the size of dimension ", dim, " must be from 1 to 2^32, not ",
            spec.sizes[dim]);
    require(spec.box[dim] >= 1 && spec.box[dim] <= 256, "the box in dimension ",
            dim, " must be from 1 to 256, not ", spec.box[dim]);
    require(spec.elementStrides[dim] >= 1 && spec.elementStrides[dim] <= 8,
            "the element stride of dimension ", dim,
            " must be from 1 to 8, not ", spec.elementStrides[dim]);
  }
  for (uint64_t stride : spec.byteStrides)
    require(stride % alignment == 0 && stride < uint64_t(1) << 40,
            "a stride must be a multiple of ", alignment, " below 2^40, not ",
            stride);
  unsigned inner = spec.box[0] * getBytes(spec.elementType);
  unsigned span = 16 << unsigned(spec.swizzling);
  require(interleaved || inner % 16 == 0,
          "the box's inner dimension must be a multiple of 16 bytes, not ",
          inner);
  require(interleaved || span == 16 || inner <= span,
          "the box's inner dimension of ", inner,
          " bytes exceeds the swizzle's ", span);
}

TensorMap encodeTensorMap(const TensorMapSpec &spec) {
  checkModes(spec);
  checkShape(spec);
  Encoding map{.base = spec.base,
               .magic = Encoding::signature,
               .rank = uint8_t(spec.sizes.size()),
               .elementType = uint8_t(spec.elementType),
               .interleave = uint8_t(spec.interleaving),
               .swizzle = uint8_t(spec.swizzling),
               .fillsNaN = uint8_t(spec.outOfBounds)};
  for (unsigned dim = 0; dim < map.rank; ++dim) {
    map.sizes[dim] = spec.sizes[dim];
    map.strides[dim] =
        dim ? spec.byteStrides[dim - 1] : getBytes(spec.elementType);
    map.box[dim] = spec.box[dim];
    map.steps[dim] = dim ? spec.elementStrides[dim] : 1;
  }
  return std::bit_cast<TensorMap>(map);
}

/// The bits of a corner, and of an offset, in im2col mode.
static unsigned getPixelBits(size_t rank) {
  return rank == 3 ? 16 : rank == 4 ? 8 : 5;
}

TensorMap encodeIm2colMap(TensorMapSpec spec, const PixelBox &box) {
  size_t rank = spec.sizes.size();
  require(rank >= 3 && rank <= maxRank,
          "an im2col map's rank must be from 3 to 5, not ", rank);
  require(box.lower.size() == rank - 2 && box.upper.size() == rank - 2,
          "the corners must match the rank of ", rank);
  require(box.pixels >= 1 && box.pixels <= 1024,
          "a column must have from 1 to 1024 pixels, not ", box.pixels);
  spec.box.assign(rank, 1);
  spec.box[0] = box.channels;
  auto map = std::bit_cast<Encoding>(encodeTensorMap(spec));
  map.im2col = true;
  map.box[rank - 1] = box.pixels;
  int32_t limit = 1 << (getPixelBits(rank) - 1);
  for (size_t dim = 0; dim < rank - 2; ++dim) {
    for (int32_t corner : {box.lower[dim], box.upper[dim]})
      require(corner >= -limit && corner < limit, "at rank ", rank,
              " a corner must be from ", -limit, " to ", limit - 1, ", not ",
              corner);
    require(int64_t(spec.sizes[dim + 1]) + box.upper[dim] > box.lower[dim],
            "the bounding box is empty along dimension ", dim + 1);
    map.lower[dim] = int16_t(box.lower[dim]);
    map.upper[dim] = int16_t(box.upper[dim]);
  }
  return std::bit_cast<TensorMap>(map);
}

//===----------------------------------------------------------------------===//
// Copies
//===----------------------------------------------------------------------===//

/// Whether the bytes could have come from `encodeTensorMap`.
static bool isWellFormed(const Encoding &map) {
  if (map.magic != Encoding::signature || map.rank < 1 || map.rank > maxRank ||
      Element(map.elementType) > Element::TF32Ftz || map.swizzle > 3 ||
      (map.im2col && map.rank < 3) ||
      map.strides[0] != getBytes(Element(map.elementType)))
    return false;
  for (unsigned dim = 0; dim < map.rank; ++dim)
    if (!map.steps[dim] || !map.box[dim] || map.sizes[dim] >> 33 ||
        map.box[dim] > (map.im2col && dim > 0 ? 1024 : 256))
      return false;
  return map.interleave || map.box[0] * map.strides[0] % 16 == 0;
}

/// A load has no operation, so `Mode::imm` is free to hold its mode.
static bool isIm2col(const Instruction &i) {
  return i.is.in != Space::Global && i.is.imm;
}

static Encoding fetchMap(Warp &w, unsigned lane, Address at) {
  const std::vector<std::byte> &parameters = w.home.plan.parameters;
  Encoding map;
  if (getSpaceOf(at) == Space::Global)
    std::memcpy(&map, locateGlobal(w, lane, at, sizeof(map), 1).getData(at),
                sizeof(map));
  else if (getSpaceOf(at) == Space::Param &&
           uint32_t(at) + sizeof(map) <= parameters.size())
    std::memcpy(&map, &parameters[uint32_t(at)], sizeof(map));
  else
    w.fail(FaultKind::InvalidOperand,
           "a tensor map must be in global memory or a grid-constant parameter",
           lane);
  if (at % 64)
    failAlignment(w, lane, at, 64, "tensor map's");
  if (!isWellFormed(map))
    w.fail(FaultKind::InvalidOperand, "these 128 bytes are not a tensor map",
           lane);
  return map;
}

static void checkUse(Warp &w, unsigned lane, const Encoding &map,
                     std::span<const int32_t> corner, bool loads) {
  auto ty = Element(map.elementType);
  if (map.im2col != isIm2col(w.getCurrent()))
    w.fail(FaultKind::InvalidOperand,
           "one of the copy and its tensor map is tiled, and the other im2col",
           lane);
  if (map.rank != corner.size())
    w.fail(FaultKind::InvalidOperand,
           concat("the copy has ", corner.size(),
                  " coordinates, but the tensor map has rank ",
                  unsigned(map.rank)),
           lane);
  if (map.interleave || ty >= Element::F32Ftz ||
      (map.swizzle && map.box[0] * map.strides[0] != 16u << map.swizzle))
    w.fail(FaultKind::UnknownInstruction,
           "tensor maps that interleave, that round to tf32 or flush, or whose "
           "box is "
           "narrower than its swizzle are not modelled",
           lane);
  if (int64_t(corner[0]) * getBytes(ty) % 16)
    w.fail(
        FaultKind::Misaligned,
        concat("the box starts at element ", corner[0],
               " of the inner dimension, which is not a multiple of 16 bytes"),
        lane);
  if (!loads && *std::min_element(corner.begin(), corner.end()) < 0)
    w.fail(FaultKind::InvalidOperand,
           "a store's coordinates may not be negative", lane);
}

/// A row of the box, as it is where its outer coordinates are in bounds.
static BulkCopy::Row getRow(const Encoding &map, int64_t first) {
  auto size = int64_t(map.strides[0]);
  auto clip = [&](int64_t index) {
    return uint32_t(std::clamp<int64_t>(index - first, 0, map.box[0]) * size);
  };
  BulkCopy::Row row{.global = map.base + first * size,
                    .bytes = uint32_t(map.box[0] * size),
                    .begin = clip(0),
                    .end = clip(int64_t(map.sizes[0])),
                    .swizzle = map.swizzle};
  // Repeated, 0x7ff7 is a NaN in every float type.
  for (unsigned byte = 0; map.fillsNaN && byte < row.fill.size(); ++byte)
    row.fill[byte] = byte % 2 ? 0x7f : 0xf7;
  return row;
}

/// The instruction names the operation, and the map the type.
static std::optional<Update> getReduction(Warp &w, unsigned lane,
                                          const Encoding &map) {
  using enum Type;
  constexpr Type types[] = {U8, U16, U32, S32, U64, S64, F16, F32, F64, BF16};
  Type ty = types[map.elementType];
  std::optional<Update> how = getReduction(w.getCurrent().is, ty);
  if (!how)
    return how;
  if (how->op >= Update::And && how->op <= Update::Xor && isInteger(ty) &&
      getBits(ty) >= 32)
    how->ty = getBits(ty) == 32 ? B32 : B64;
  if (!how->exists() || ty == F64)
    w.fail(FaultKind::InvalidOperand,
           concat("this operation cannot reduce a tensor of ", getName(ty)),
           lane);
  return how;
}

static void copyBox(Warp &w, unsigned lane, const Encoding &map,
                    std::span<const int32_t> corner) {
  const BulkCopy::Row inside = getRow(map, corner[0]);
  uint32_t counts[maxRank];
  uint64_t numRows = 1;
  for (unsigned dim = 1; dim < map.rank; ++dim)
    numRows *= counts[dim] = (map.box[dim] - 1) / map.steps[dim] + 1;

  BulkCopy copy(w, lane, numRows * inside.bytes, 128,
                getReduction(w, lane, map));
  for (uint32_t number = 0; number < numRows; ++number) {
    BulkCopy::Row row = inside;
    row.offset = number * row.bytes;
    for (uint32_t dim = 1, rest = number; dim < map.rank;
         rest /= counts[dim++]) {
      uint64_t index =
          int64_t(corner[dim]) + int64_t(rest % counts[dim]) * map.steps[dim];
      row.global += index * map.strides[dim];
      if (index >= map.sizes[dim])
        row.end = 0;
    }
    copy.copyRow(row);
  }
}

/// The first pixel is at `corner`. Each next is a step further through the
/// bounding box, and after its last comes the first of the next image. All are
/// read at the same offsets from there.
static void copyColumn(Warp &w, unsigned lane, const Encoding &map,
                       std::span<const int32_t> corner) {
  const Instruction &i = w.getCurrent();
  unsigned images = map.rank - 1;
  unsigned firstOffset =
      i.numUses - (map.rank - 2) - (i.is.op == BulkCopy::multicast);
  auto isInBox = [&](unsigned dim, int64_t at) {
    return at >= map.lower[dim - 1] &&
           at < int64_t(map.sizes[dim]) + map.upper[dim - 1];
  };
  int64_t at[maxRank], offsets[maxRank] = {};
  std::ranges::copy(corner, at);
  for (unsigned dim = 1; dim < images; ++dim) {
    offsets[dim] =
        w.getClean<uint16_t>(i.use(firstOffset + dim - 1), lane, "an offset");
    if (offsets[dim] >> getPixelBits(map.rank))
      w.fail(FaultKind::InvalidOperand,
             concat("the offset ", offsets[dim], " has more than ",
                    getPixelBits(map.rank), " bits"),
             lane);
    if (!isInBox(dim, at[dim]))
      w.fail(FaultKind::InvalidOperand,
             concat("the column starts at ", at[dim], " along dimension ", dim,
                    ", outside the bounding box"),
             lane);
  }
  const BulkCopy::Row inside = getRow(map, corner[0]);
  BulkCopy copy(w, lane, uint64_t(map.box[images]) * inside.bytes, 128,
                std::nullopt);
  for (uint32_t pixel = 0; pixel < map.box[images]; ++pixel) {
    BulkCopy::Row row = inside;
    row.offset = pixel * row.bytes;
    for (unsigned dim = 1; dim <= images; ++dim) {
      uint64_t index = at[dim] + offsets[dim];
      row.global += index * map.strides[dim];
      if (index >= map.sizes[dim])
        row.end = 0;
    }
    copy.copyRow(row);
    for (unsigned dim = 1;; ++dim) {
      at[dim] += map.steps[dim];
      if (dim == images || isInBox(dim, at[dim]))
        break;
      at[dim] = map.lower[dim - 1];
    }
  }
}

static void runTensorCopy(Warp &w, const Instruction &i, Mask active) {
  bool loads = i.is.in != Space::Global;
  unsigned which = loads ? 1 : 0;
  for (unsigned l : SetBits(active)) {
    Encoding map = fetchMap(w, l, getAddress(w, i, which, l));
    int32_t coordinates[maxRank];
    for (unsigned dim = 0; dim < i.is.count; ++dim)
      coordinates[dim] = w.getClean<int32_t>(
          i.use(i.addresses[which].use + 1 + dim), l, "a coordinate");
    std::span<const int32_t> corner(coordinates, i.is.count);
    checkUse(w, l, map, corner, loads);
    (map.im2col ? copyColumn : copyBox)(w, l, map, corner);
    w.home.noteVariant(w, map.swizzle);
  }
}

void decodeTensorCopy(Decoder &d) {
  d.is.count = d.requireOneOf({"1d", "2d", "3d", "4d", "5d"}) + 1;
  bool im2col = !d.take("tile") && d.take("im2col");
  BulkForm form(d);
  if (im2col && (!form.loads || d.is.count < 3))
    d.invalid(".im2col is for loads of 3 dimensions or more");
  if (form.loads)
    d.is.imm = im2col;
  if (form.loads)
    d.address(d.next());
  const Operand &tensor = d.next();
  d.address(tensor);
  if (tensor.items.size() != 2)
    d.invalid("expected [tensor map, {coordinates}]");
  for (const Operand &coordinate : d.getItems(tensor.items[1], d.is.count))
    d.use(coordinate, Type::S32);
  if (!form.loads)
    d.address(d.next());
  form.finish(d, runTensorCopy, im2col ? ".tensor.im2col %" : ".tensor %",
              im2col ? d.is.count - 2 : 0);
}

} // namespace ncd::sim
