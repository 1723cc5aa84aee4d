//===- Transforms.h - Deriving a schedule from math -------------*- C++ -*-===//

#ifndef NCD_DIALECT_DIAGRAM_TRANSFORMS_TRANSFORMS_H
#define NCD_DIALECT_DIAGRAM_TRANSFORMS_TRANSFORMS_H

#include "ncd/Dialect/Diagram/Analysis/AxisSizes.h"
#include "ncd/Hardware/Gpu.h"
#include "ncd/Mapping/Mapping.h"

namespace ncd::diagram {

/// What the transforms need to know of a GPU to choose a kernel's structure.
struct Budget {
  /// For the kernels of `function`.
  Budget(const Gpu &gpu, mlir::Operation *function);

  const Gpu &gpu;
  /// A typical block, and the most register memory that it has.
  Launch launch;
  int64_t registerBytes;
  /// The scalar operations that take as long as moving one byte of global
  /// memory, and the bytes that could be moved in the time of a launch.
  double scalarOpsPerByte, launchBytes;
  /// Whether fusion makes kernels whose blocks add up a result: never, by their
  /// price, or as if the axes were long enough to hide their fixed costs.
  enum Sums : uint8_t { Never, Priced, Favoured } sumsAcrossBlocks = Priced;
  /// The length of the chunks in which a causal sum carries a state; 0 leaves
  /// such sums quadratic.
  int64_t chunk = 64;
  /// Whether those states stay on chip, in blocks that walk all the chunks.
  bool statesOnChip = true;

  double getSumLaunchBytes() const {
    return sumsAcrossBlocks == Favoured ? 0 : launchBytes;
  }

  double getFlopsPerByte(const Placement &placement) const {
    return scalarOpsPerByte * placement.getFlopsPerClock(gpu) /
           gpu.aluOpsPerClock;
  }
};

/// A predicted time, and the parts of it in which arithmetic and transfers are
/// the limit.
struct Times {
  double total = 0, compute = 0, bandwidth = 0;
  /// The part in kernels whose blocks add up a result.
  double chained = 0;

  void operator+=(const Times &other) {
    total += other.total;
    compute += other.compute;
    bandwidth += other.bandwidth;
    chained += other.chained;
  }
};

/// The cost model, as fusion consults it.
class Judge {
public:
  /// Times are too rough to store more arrays for a smaller gain.
  static constexpr double leastGain = 1.1;

  virtual ~Judge() = default;

  /// Schedules a function's kernels. The time is infinite if that fails.
  virtual Times time(mlir::func::FuncOp trial) const = 0;
  /// A line for a derivation, on a number of kernels and their rivals.
  virtual std::string compare(size_t kernels, double time, size_t rivals,
                              double rivalTime, bool rivalsWin) const = 0;
};

/// Reports why a function cannot be fused, if so.
mlir::LogicalResult checkFusible(mlir::func::FuncOp function);

/// Rewrites each sum over `x <= q` whose summand separates into `f(q)·g(x)` as
/// a carried state and a diagonal block. Returns whether there was one.
bool chunkCausalSums(mlir::func::FuncOp function, const Budget &budget);

/// Moves all of a function's math into kernels, cutting it where a round trip
/// through global memory is cheaper than staying on chip. Calls, concatenations
/// and scatters must have been decomposed, and the function must be fusible.
///
///   %s = diagram.contract %a, %b ...       %t = diagram.kernel -> (%out) {
///   %t = diagram.map (%x = %s) ...    =>     transfers, %s, %t, transfer_back
///                                          }
mlir::LogicalResult fuseKernels(mlir::func::FuncOp function,
                                const Budget &budget, const Judge &judge);

/// Wraps a kernel's body in a group over its broadcast axes, with a parameter
/// `g_<axis>` for each that is tiled. Does nothing to a kernel with a group.
/// `sizes` are those of the kernel's function, and are kept up to date.
mlir::LogicalResult tileKernel(KernelOp kernel, AxisSizes &sizes,
                               const Budget &budget);

/// Turns a kernel's reductions into streams, with a parameter `s_<axis>` for
/// each, and declares `splits` if the kernel can be split. Tiles the kernel
/// first if need be. Does nothing to a kernel with a stream.
mlir::LogicalResult streamKernel(KernelOp kernel, AxisSizes &sizes,
                                 const Budget &budget);

/// Whether a tiled kernel is one stream with a merge, and a light finish.
bool canSplit(KernelOp kernel);

/// Applies a bound `splits` parameter, and removes it. With more than one
/// split, the kernel gives way to one that writes each split's accumulator and
/// one that merges and finishes them, whose parameters are unbound. Returns the
/// kernels that stand in its place. A kernel that merges its own stays as it
/// is.
llvm::SmallVector<KernelOp> splitKernel(KernelOp kernel);

} // namespace ncd::diagram

#endif // NCD_DIALECT_DIAGRAM_TRANSFORMS_TRANSFORMS_H
