//===- Clusters.h - Which ops share a glyph ---------------------*- C++ -*-===//

#ifndef NCD_LIB_TARGET_SVG_CLUSTERS_H
#define NCD_LIB_TARGET_SVG_CLUSTERS_H

#include "Circuit.h"

#include "llvm/ADT/SetVector.h"

namespace ncd::svg {

struct Cluster {
  enum Kind : uint8_t {
    /// One op, of any other kind.
    Single,
    Maps,
    Softmax,
    Linear,
    /// Where an accumulator enters a step, and where its next value leaves.
    Enter,
    Leave,
    Output,
    Erased,
  } kind = Single;
  llvm::SmallVector<mlir::Operation *> ops;
  /// The arrays that reach it by wire, and those that it makes.
  llvm::SmallVector<mlir::Value> inputs, results;
  unsigned segment = 0;
  /// Of an output, or of the weights that it takes without wires.
  std::string name;
  /// The accumulators that no other cluster touches.
  llvm::SmallVector<mlir::BlockArgument> state;
  diagram::Origin origin;
  /// The argument, if this is the output of its gradient.
  mlir::Value gradientOf;
};

/// The ops of a function or a kernel as a flat list of clusters, each after
/// those that make its inputs.
class Clusters {
public:
  Clusters(mlir::Operation *root, Circuits &circuits);

  /// The array that is drawn for a value: casts, branches and the ends of
  /// streams do not interrupt its wires.
  mlir::Value resolve(mlir::Value value) const;
  /// Whether it follows from constants and positions alone.
  bool isLiteral(mlir::Value value) const {
    return literals.contains(resolve(value));
  }
  /// The argument or dense constant of which it is a view, if any.
  mlir::Value getStored(mlir::Value value) const;
  /// Its name, with the index of a slice.
  std::string getStoredName(mlir::Value value) const;
  diagram::Origin getOrigin(mlir::Value value) const;
  /// The name of an accumulator, or of the value that a step gives it.
  llvm::StringRef getName(mlir::Value value) const;
  /// The clusters that have the array as an input.
  llvm::ArrayRef<unsigned> getUsers(mlir::Value value) const;

  std::vector<Cluster> list;
  /// With the stream that each stands for, if any.
  std::vector<std::pair<Frame, diagram::StreamOp>> frames;

private:
  // Reading, in Clusters.cpp.
  void add(Cluster cluster);
  void readBlock(mlir::Block &block);
  void readOp(mlir::Operation *op);
  void readMap(diagram::MapOp op);
  void readContraction(diagram::ContractOp op);
  void readCall(diagram::CallOp op);
  void readStream(diagram::StreamOp op);
  void readIf(diagram::IfOp op);
  void readReturn(mlir::func::ReturnOp op);
  bool isWeight(diagram::ContractOp op, mlir::Value weight,
                mlir::Value other) const;
  bool isBias(mlir::Value value, diagram::ArrayType result) const;
  bool followsSoftmax(mlir::Value value, mlir::ArrayAttr axes) const;

  // Following inlined calls, in Calls.cpp.
  void followCalls();
  void splitGradients();
  void addShares(const Cluster &output, mlir::Value sum,
                 const std::string &name);
  void findOrigins();
  void gather(llvm::MutableArrayRef<unsigned> order, size_t depth) const;

  // Merging, in Merge.cpp.
  using Members = llvm::SetVector<unsigned>;
  void merge();
  void link();
  void dropUnused();
  bool tryMerge(const Members &members, Cluster::Kind kind);
  bool isConvex(const Members &members) const;
  void mergeSoftmax(unsigned sum);
  bool addExponential(unsigned sum, Members &members) const;
  bool addNormaliser(unsigned sum, Members &members) const;
  void mergeMaps();
  void keepState();
  void sort();

  mlir::Operation *root;
  /// Whether it is a function without kernels, whose fusion mixes any calls.
  bool isMath = false;
  Circuits &circuits;
  unsigned segment = 0, depth = 0, numAccumulators = 0, numContractions = 0;
  llvm::DenseMap<mlir::Value, mlir::Value> aliases;
  llvm::DenseSet<mlir::Value> literals;
  llvm::DenseMap<mlir::Value, std::string> names;
  /// Axes along which a softmax weighs an array, which is then data.
  llvm::DenseSet<mlir::Attribute> weighed;
  llvm::DenseMap<mlir::Value, unsigned> makers;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<unsigned, 2>> users;
};

/// The value before any conversions of type.
mlir::Value skipCasts(mlir::Value scalar);

/// Whether a map only adds two arrays.
bool onlyAdds(mlir::Operation *op);

/// `[2]` for each constant index of the op.
std::string spellSlice(diagram::IndexedOp op);

template <typename... Ops>
bool holds(mlir::Operation *op) {
  auto map = llvm::dyn_cast<diagram::MapOp>(op);
  return map && llvm::any_of(*map.getBody(), [](mlir::Operation &scalar) {
           return llvm::isa<Ops...>(scalar);
         });
}

} // namespace ncd::svg

#endif // NCD_LIB_TARGET_SVG_CLUSTERS_H
