//===- BulkCopy.h - What plain and tensor bulk copies share -----*- C++ -*-===//
//
// A bulk instruction's addresses are its destination, its source and, for a
// load, its mbarrier. `Mode::in` is the destination's space. A reduction is a
// strong store, whose operation is in `Mode::imm`.
//
//===----------------------------------------------------------------------===//

#ifndef NCD_LIB_SIMULATOR_INSTRUCTIONS_BULKCOPY_H
#define NCD_LIB_SIMULATOR_INSTRUCTIONS_BULKCOPY_H

#include "Instructions/Addressing.h"
#include "Instructions/Update.h"

namespace ncd::sim {

/// Mode 1, 2 or 3 permutes 16-byte chunks within 32, 64 or 128 bytes, by as
/// many bits of the address from bit 7 up.
inline uint32_t swizzle(uint32_t at, unsigned mode) {
  return at ^ (at >> 7 & lowBits(mode)) << 4;
}

/// What an instruction does to elements of type `ty`, if it reduces.
inline std::optional<Update> getReduction(const Mode &is, Type ty) {
  if (is.scope == MemoryScope::None)
    return std::nullopt;
  return Update{Update::Op(is.imm), ty};
}

/// The size of a copy that has no tensor map.
uint32_t getBulkSize(const Warp &w, unsigned lane);

/// One thread's copy between global and shared memory.
class BulkCopy {
public:
  static constexpr uint8_t multicast = 1;

  struct Row {
    Address global = 0;
    /// From the start of the shared range, before swizzling.
    uint32_t offset = 0, bytes = 0;
    /// The part that is in bounds. `begin` is a multiple of 16.
    uint32_t begin = 0, end = 0;
    unsigned swizzle = 0;
    std::array<uint8_t, 16> fill{};
  };

  /// Issues the current instruction for `bytes` of shared memory.
  BulkCopy(Warp &w, unsigned lane, uint64_t bytes, unsigned alignment,
           std::optional<Update> reduction);
  void copyRow(const Row &r);

private:
  /// The shared side; a multicast has several.
  struct End {
    Block *in;
    Access by;
  };

  void beginLoad(SharedPlace to, uint64_t bytes);
  void loadChunk(uint32_t at, const Buffer *from, Address source,
                 unsigned valid, const uint8_t *fill);
  void storeChunk(uint32_t at, Buffer &to, Address target, unsigned valid);
  const End &getOwnEnd() const;

  Warp &w;
  unsigned lane;
  bool loads;
  uint32_t start = 0;
  Address lastSector = 0;
  std::vector<End> ends;
  std::optional<Update> reduction;
  /// The global side.
  std::optional<Access> inGlobal;
};

/// The qualifiers and trailing operands of a bulk instruction.
struct BulkForm {
  explicit BulkForm(Decoder &d);
  void finish(Decoder &d, Handler run, const std::string &form,
              unsigned im2colOffsets = 0) const;

  bool loads, hasPolicy;
};

} // namespace ncd::sim

#endif // NCD_LIB_SIMULATOR_INSTRUCTIONS_BULKCOPY_H
