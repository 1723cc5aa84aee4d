//===- Mapping.h - How a kernel uses a GPU ----------------------*- C++ -*-===//
//
// Every choice of how a kernel runs, once its sizes are known, is made here.
// The cost model prices the result, and the tile passes carry it out.
//
//===----------------------------------------------------------------------===//

#ifndef NCD_MAPPING_MAPPING_H
#define NCD_MAPPING_MAPPING_H

#include "ncd/Mapping/Outline.h"

namespace ncd {

/// A block's warps, and the registers of their threads.
struct Roles {
  Roles() = default;
  Roles(const Launch &launch, bool withProducer);

  /// Only a whole warpgroup can give its registers away, which a single
  /// warpgroup that computes does not need.
  int64_t producerWarps = 0, threads = 0;
  /// What every thread starts with; then what one that computes may use, which
  /// is 0 if no producer fits, and what one of a producer's warpgroup keeps.
  int64_t launchRegisters = 0, registers = 0, producerRegisters = 0;

  /// Lets a producer's warpgroup keep the registers to compute addresses with.
  void leaveRoomToGather(const Launch &launch);

  /// The most columns for one `wgmma`, whose sums must fit the registers that a
  /// thread starts with.
  int64_t getWidestInstruction() const;
};

/// The first step of mapping a kernel. The operands that go through shared
/// memory follow from it, and so does the rest of the outline.
Placement placeProduct(const MatrixProduct &product, const Launch &launch);

/// The same for a product whose sizes and order stand in no one's way.
Placement placeLargeProduct(mlir::Type operands, mlir::Type sums,
                            const Gpu &gpu, bool tf32);

struct Mapping : KernelChoice {
  Roles roles;
  /// One for each of the outline's buffers and loops.
  llvm::SmallVector<TransferChoice, 8> buffers;
  llvm::SmallVector<LoopChoice, 2> loops;
  /// The shared memory that all the stages asked for would take.
  int64_t wantedBytes = 0;
};

/// Every outline has a mapping, though it may exceed the limit on shared memory
/// even with one stage.
Mapping mapKernel(const Outline &outline);

/// Each slot that a producer fills has a "full" and an "empty" mbarrier.
constexpr int64_t BarrierPairBytes = 16;

/// The widest swizzle, in bytes, that a tile allows; or 0.
int64_t chooseSwizzle(int64_t rows, int64_t rowBytes);
inline int64_t getBufferAlignment(int64_t swizzle) {
  return swizzle ? 8 * swizzle : 128;
}

struct Allocation {
  int64_t bytes, alignment;
  Span life;
  int64_t offset = 0;
};

/// Sets the offsets, so that allocations which never live together share
/// memory, and returns the bytes that all of them take.
int64_t pack(llvm::MutableArrayRef<Allocation> allocations);

} // namespace ncd

#endif // NCD_MAPPING_MAPPING_H
