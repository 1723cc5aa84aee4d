//===- Distributor.h - Turns one tile kernel into thread code ---*- C++ -*-===//

#ifndef NCD_LIB_CONVERSION_TILETONVGPU_DISTRIBUTOR_H
#define NCD_LIB_CONVERSION_TILETONVGPU_DISTRIBUTOR_H

#include "Stretches.h"
#include "ncd/Dialect/Tile/Analysis/Covers.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

namespace ncd::tile {

/// A TMA copy's tensor map, and the parameter that brings it.
struct MapParameter {
  TensorMap map;
  mlir::Value descriptor;
};

/// Those who fill a ring, or those who read it: the mbarriers at which they
/// arrive, and the variables that count their slots and phases.
struct RingSide {
  enum Kind : uint8_t { Filling, Reading };
  mlir::Value barriers, counter, laps;
};

/// A thread's part in the order of one sum.
struct Follower {
  /// Whether it is the adder's thread, and not one of a warp.
  bool alone;
  /// The word that it publishes, the bytes to that of the block before, and the
  /// number of such blocks.
  mlir::Value own, stride, place;
  /// Variables: how many blocks back it watches, what it last saw there, and
  /// what it last published.
  mlir::Value distance, seen, published;
};

/// Whether an element exists, and may be accessed.
struct Presence {
  bool never = false;
  /// Null if it always does.
  mlir::Value condition;
};

/// Blocks of 8 rows by 16 bytes that one ldmatrix or stmatrix moves. Along axis
/// 0 a block spreads over lanes by 4, and along axis 1 a lane holds 4 bytes.
struct Blocks {
  std::array<Sum, 2> origin;
  std::array<int64_t, 2> counts;
  /// The axis along which consecutive registers lie.
  unsigned fastest;
  /// Whether axis 0 runs along the buffer's rows instead of across them. Not
  /// for 8-bit elements.
  bool transposed;
};

/// One cp.async instruction. `size` and `predicate` may be null.
struct AsyncCopy {
  mlir::Value to, from;
  int64_t bytes;
  mlir::Value size, predicate;
};

/// Evaluates affine expressions for the elements of one tile.
class IndexEvaluator {
public:
  IndexEvaluator(ThreadBuilder &b, llvm::ArrayRef<int64_t> shape,
                 mlir::ValueRange symbols)
      : b(b), shape(shape), symbols(symbols) {}

  /// `expr` modulo the width of `type`.
  Sum evaluate(mlir::AffineExpr expr, mlir::Type type);
  /// The narrowest of i32 and i64 that holds every value of `expr`.
  mlir::Type getExactType(mlir::AffineExpr expr);

  /// The current element's coordinates, as i32, and symbols, as i64.
  llvm::SmallVector<Sum, 2> dimValues;
  llvm::SmallVector<Sum> symbolValues;

private:
  Interval getBounds(mlir::AffineExpr expr);
  Sum divide(mlir::AffineBinaryOpExpr expr, mlir::Type type);

  ThreadBuilder &b;
  llvm::ArrayRef<int64_t> shape;
  mlir::ValueRange symbols;
  llvm::DenseMap<mlir::AffineExpr, Interval> bounds;
};

/// Writes the code that one thread runs for a kernel. Every value of the kernel
/// becomes a list of scalars:
///
///   tile     the thread's elements, in the order of its layout
///   pending  the accumulator's registers
///   array    a pointer, then the dynamic sizes
///   buffer   a pointer
///   token    a slot's number
class Distributor {
public:
  Distributor(KernelOp kernel, mlir::Block *entry, mlir::Value shared);

  ThreadBuilder &getBuilder() { return b; }
  void bind(mlir::Value value, Values scalars) {
    parts[value] = std::move(scalars);
  }
  void bind(mlir::Operation *copy, const MapParameter &map) {
    maps[copy] = map;
  }
  /// `words` are the zeroed counters of a kernel with a chain; else null.
  void run(mlir::Value words);

private:
  Values get(mlir::Value value) const { return parts.lookup(value); }
  mlir::Value getOne(mlir::Value value) const {
    return parts.find(value)->second.front();
  }

  // Distributor.cpp
  void emit(mlir::Block &block);
  void dispatch(mlir::Operation *op);
  void emit(mlir::scf::ForOp op);
  void emit(mlir::scf::IfOp op);
  void emit(AttemptOp op);
  void separateFromOperands(mlir::OpOperand &yielded);
  void bindBlockPosition(mlir::Value number);
  mlir::Value makeUniform(mlir::Value same);
  Values flatten(mlir::ValueRange values);
  void unflatten(mlir::ValueRange values, mlir::ValueRange scalars);
  /// The part of a coordinate that depends on the warp, and on the lane unless
  /// `warpOnly`. Null if there is none.
  mlir::Value getThreadOffset(const Axis &axis, bool warpOnly = false);
  llvm::SmallVector<Sum, 2> getCoordinates(const Layout &layout, int64_t index);
  Presence getPresence(const Layout &layout, llvm::ArrayRef<int64_t> shape,
                       int64_t index);
  /// Whether this is the first of the threads that hold the same elements.
  mlir::Value isOwner(const Layout &layout);

  // Elementwise.cpp
  Sum getSum(mlir::Value scalar) const;
  mlir::Value remember(Sum sum);
  IndexEvaluator &moveTo(IndexEvaluator &evaluator, const Layout &layout,
                         mlir::ValueRange symbols, int64_t index);
  void emitAffineScalar(mlir::Operation *op, mlir::AffineMap map);
  mlir::Value emitOnIndices(mlir::Operation *op,
                            llvm::ArrayRef<mlir::Value> operands);
  mlir::Value convertIndexToFloat(mlir::Value index);
  mlir::Value emitScalar(mlir::Operation *op,
                         llvm::ArrayRef<mlir::Value> operands);
  void emitElementwise(mlir::Operation *op);
  void emit(SplatOp op);
  void emit(AffineOp op);
  void emit(BroadcastOp op);
  void emit(TransposeOp op);
  void emit(RescaleOp op);
  template <typename Scalar>
  void emitUnlessNeutral(mlir::Operation *op, double neutral);

  // Reductions.cpp
  mlir::Value combine(Combiner combiner, mlir::Type element,
                      llvm::ArrayRef<mlir::Value> values);
  Values fold(Combiner combiner, mlir::Value tile, unsigned dim, bool lanes);
  void emit(FoldOp op);
  void emit(ReduceOp op);

  // Scans.cpp
  template <typename Op>
  Stretches getElements(Op op, StretchBuilder &parts,
                        llvm::ArrayRef<int64_t> line);
  llvm::SmallVector<Stretches> getWarpStretches(ScanOp op);
  void emit(SweepOp op);
  void emit(ScanOp op);

  // Relays.cpp
  /// The block's place in the chain of a scan.
  mlir::Value getPlace();
  /// Hands on the `warps`' stretches of each line, and returns that of all the
  /// blocks before.
  Stretches relay(ScanOp op, StretchBuilder &parts,
                  llvm::ArrayRef<Stretches> warps);

  // GlobalMemory.cpp
  using RunCallback =
      llvm::function_ref<void(llvm::ArrayRef<int64_t> elements,
                              mlir::Value pointer, mlir::Value guard)>;
  void forEachRun(AccessOpInterface access, const Layout &layout, unsigned dim,
                  RunCallback callback);
  void forEachRun(AccessOpInterface access, const Layout &layout,
                  const Runs &runs, RunCallback callback);
  void loadSpans(LoadOp op, const Cover &cover, Values &tile);
  mlir::Value getAddress(mlir::Value array, llvm::ArrayRef<Sum> indices,
                         mlir::Type type);
  mlir::Value getScalarAddress(mlir::Value array, mlir::ValueRange indices);
  bool isReadOnly(mlir::Value array);
  /// Issues an equal share of the waiting copies for each of `rounds` calls.
  void issueCopies(int64_t rounds = 1);
  void emit(LoadOp op);
  void emit(StoreOp op);
  void emit(CopyOp op);
  void emit(mlir::memref::LoadOp op);
  void emit(mlir::memref::StoreOp op);

  // Chains.cpp
  mlir::Value takeTicket(mlir::Value words);
  /// Returns the number of the block whose work this one takes.
  mlir::Value joinChain(mlir::Value words);
  mlir::Value getProgress(mlir::Value turn);
  void publish(const Follower &follower, mlir::Value word);
  void leaveChains(bool alone);
  void emit(FollowOp op);
  void emit(AnnounceOp op);
  void emit(mlir::memref::AtomicRMWOp op);

  // SharedMemory.cpp
  mlir::Value getSharedAddress(mlir::Value buffer, llvm::ArrayRef<Sum> at);
  mlir::Value getBlocksAddress(mlir::Value buffer, const Blocks &blocks);
  Values loadBlocks(mlir::Value buffer, const Blocks &blocks);
  bool forEachBlocks(
      mlir::Type tile,
      llvm::function_ref<void(const Blocks &, llvm::ArrayRef<int64_t>)>
          callback);
  /// Reads `layout`'s elements, moved by `shift` along `shiftDim`.
  Values read(mlir::Value buffer, const Layout &layout, mlir::Value shift = {},
              unsigned shiftDim = 0);
  void emit(AllocOp op);
  void emit(SlotOp op);
  void emit(ReadOp op);
  void emit(WriteOp op);

  // Contractions.cpp
  Values getAccumulator(Contraction product);
  Values emitFma(Contraction product);
  Values emitMma(Contraction product, llvm::ArrayRef<mlir::Value> initial);
  mlir::Value getDescriptor(mlir::Value buffer, bool kMajor, Sum outer,
                            int64_t k);
  Values startWgmma(Contraction product);
  Values finishWgmma(mlir::Value pending, uint64_t later);
  void emit(ContractOp op);
  void emit(StartOp op);
  void emit(FinishOp op);
  void emit(SettleOp op);

  // Asynchrony.cpp
  using BoxCallback = llvm::function_ref<void(
      mlir::Value memory, const Values &coordinates, const Values &taps)>;
  void fenceAsyncProxy();
  /// A barrier among the warps that run `op`. With a `vote`, it returns whether
  /// any thread's is true.
  mlir::Value meet(mlir::Operation *op, mlir::Value vote = {});
  mlir::Value takeSlot(mlir::Value ring, RingSide::Kind side);
  void forEachBox(AccessOpInterface access, mlir::Value buffer, Sum firstRow,
                  int64_t rows, BoxCallback callback);
  void asOneProducer(llvm::function_ref<void()> body);
  void emitTmaCopy(CopyOp op);
  void emitGatherer(RolesOp op);
  void takeTurn();
  void passTurn();
  void emitConsumer(RolesOp op);
  void emit(RolesOp op);
  void emit(BarrierOp op);
  void emit(RingOp op);
  void emit(AcquireOp op);
  void emit(AwaitOp op);
  void emit(ReleaseOp op);
  void emit(CloseOp op);
  void emit(CopyOutOp op);
  void emit(DrainOp op);

  KernelOp kernel;
  ThreadBuilder b;
  mlir::Value shared, thread, lane, warp;
  /// The zeroed words of a chain, and the block whose work this one takes.
  mlir::Value counters, blockNumber;
  llvm::DenseMap<mlir::Value, Values> parts;
  llvm::DenseMap<mlir::Operation *, MapParameter> maps;
  llvm::DenseMap<mlir::Value, std::array<RingSide, 2>> rings;
  llvm::MapVector<mlir::Value, Follower> followers;
  /// The i64 scalars that are known as a base and a constant.
  llvm::DenseMap<mlir::Value, Sum> sums;
  /// The masks that are also held as the bits of some words.
  llvm::DenseMap<mlir::Value, Values> maskWords;
  /// The registers that each pending contraction reads.
  llvm::DenseMap<mlir::Value, Values> heldOperands;
  /// For an attempt in a loop: the steps that it still sits out, and those that
  /// it will after its next failure.
  llvm::DenseMap<mlir::Operation *, std::pair<mlir::Value, mlir::Value>> pauses;
  /// The condition of the branch being emitted as predicated instructions.
  mlir::Value predicate;
  /// Copies and a commit that wait to go out between a contraction's mma.sync
  /// instructions. In a burst they would hold up its first ldmatrix.
  llvm::SmallVector<AsyncCopy> unissued;
  bool uncommitted = false;
};

/// Whether a kernel's producer is a whole warpgroup, which gathers.
bool hasGathers(KernelOp kernel);

/// The counters that each block of a chain publishes.
int64_t countProgressWords(KernelOp kernel);
/// The words in which each block hands on its scans.
int64_t countRelayWords(KernelOp kernel);

/// Checks what the earlier passes guarantee, and a hand-written kernel may not.
mlir::LogicalResult checkDistributable(KernelOp kernel);

} // namespace ncd::tile

#endif // NCD_LIB_CONVERSION_TILETONVGPU_DISTRIBUTOR_H
