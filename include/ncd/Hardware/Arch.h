//===- Arch.h - What each target can do -------------------------*- C++ -*-===//
//
// A target is a row of the table in Arch.cpp. Passes ask the row for what they
// need, and never for its name.
//
//===----------------------------------------------------------------------===//

#ifndef NCD_HARDWARE_ARCH_H
#define NCD_HARDWARE_ARCH_H

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/raw_ostream.h"

#include "ncd/Hardware/Enums.h.inc"

namespace ncd {

struct Gpu;

constexpr int64_t WarpSize = 32, WarpsPerGroup = 4, MaxWarps = 32;

/// A family of tensor-core instructions.
struct MatrixInstruction {
  enum Number : uint8_t { F32, F16, BF16, Fp8, I8, I32 };
  /// What the instruction asks of its operands in shared memory, and whether
  /// the left one may be in registers instead. One of 8 bits always may.
  enum Operands : uint8_t { RowsAlongK, EitherOrder, EitherOrderOrRegisters };

  Unit unit;
  /// F32 operands are rounded to TF32.
  Number operands, sums;
  /// The smallest shape, and the warps that issue it together.
  int64_t m, n, k, warps;
  Operands places;
  /// Its rate is this share of a figure in the card's description.
  double Gpu::*flopsPerClock;
  double share = 1;
  /// Whether its sums have fewer bits than their type, and so must be added to
  /// the accumulator outside the tensor cores.
  bool shortSums = false;

  bool takes(mlir::Type operand, mlir::Type sum) const;
  /// Whether it reads shared memory by itself, while its warps go on.
  bool isAsynchronous() const { return unit == Unit::Wgmma; }
};

struct Arch {
  /// PTX's name, its first version for this target, and 10 * major + minor.
  llvm::StringLiteral name, ptx;
  int computeCapability;
  /// Whether later GPUs can run its code.
  bool portable;
  /// The built-in GPU to plan for if none is named.
  llvm::StringLiteral gpu;
  /// The best come first.
  llvm::ArrayRef<MatrixInstruction> instructions;
  /// The best copy engine; it has the lesser ones too.
  Engine engine = Engine::Async;
  bool hasStmatrix = false, hasVectorAtomics = false;
  /// The most blocks that one copy can fill.
  int64_t maxCluster = 1;
  int64_t registersPerBlock = 65536, registersPerThread = 255;

  const MatrixInstruction *findInstruction(Unit unit, mlir::Type operand,
                                           mlir::Type sum) const;
  bool runsOn(int capability) const {
    return portable ? capability >= computeCapability
                    : capability == computeCapability;
  }

  /// From the oldest to the newest.
  static llvm::ArrayRef<Arch> getAll();
  /// `sm_90` stands for `sm_90a`. The error lists the targets.
  static llvm::Expected<const Arch &> find(llvm::StringRef name);
};

} // namespace ncd

#endif // NCD_HARDWARE_ARCH_H
