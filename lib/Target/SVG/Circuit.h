//===- Circuit.h - What a panel shows, before it has a layout ---*- C++ -*-===//
//
// A picture is made in four steps:
//
//   Clusters   which ops share a glyph (also Calls, Merge)
//   Circuit    glyphs, and the wires between them (also Fold, Shorten)
//   Layout     columns, their order, rows and heights (also Order, Shapes)
//   Paint      the SVG (also Glyphs, Canvas)
//
//===----------------------------------------------------------------------===//

#ifndef NCD_LIB_TARGET_SVG_CIRCUIT_H
#define NCD_LIB_TARGET_SVG_CIRCUIT_H

#include "Canvas.h"
#include "ncd/Dialect/Diagram/IR/Diagram.h"
#include "ncd/Dialect/Diagram/IR/Origin.h"
#include "ncd/Target/SVG/Translate.h"

#include "llvm/ADT/StringSet.h"

#include <deque>
#include <map>

namespace ncd::svg {

enum class Glyph : uint8_t {
  Input,
  Output,
  Cup,
  Elementwise,
  Reduce,
  Softmax,
  Linear,
  Window,
  TransposedWindow,
  Rename,
  /// Any other re-indexing, and an accumulator that several glyphs use.
  Tag,
  /// A sub-diagram or a kernel.
  Box,
  Transfer,
};

struct Wire {
  /// Null for the one wire of an array without axes.
  mlir::StringAttr axis;
  Text label;
  std::optional<int64_t> size;
};

struct Array {
  std::vector<Wire> wires;
  /// It may have axes that are not wires.
  diagram::ArrayType type;
  /// What formulas call it, if not by a letter.
  Text name;
  /// Whether the backward pass makes it.
  bool reversed = false;

  llvm::SmallVector<mlir::StringAttr> getAxes() const {
    return llvm::map_to_vector(wires, [](const Wire &w) { return w.axis; });
  }
};

struct Operand {
  unsigned array;
  /// The axes that end at the glyph; the others pass it. At an output all
  /// end, in this order if one is given.
  llvm::SmallVector<mlir::StringAttr> acted;

  bool actsOn(const Wire &wire) const {
    return !wire.axis || llvm::is_contained(acted, wire.axis);
  }
};

struct Circuit;

struct Node {
  Glyph glyph;
  std::vector<Operand> operands;
  std::vector<unsigned> results;
  /// In the glyph, and under it.
  Text label, caption;
  std::string tooltip;
  /// Whether it keeps an accumulator, which the caption names, between steps.
  bool loops = false;
  bool tensorCores = false;
  /// Whether the wires of its result are in that order, and not in the
  /// handiest.
  bool inMemoryOrder = false;
  /// The sub-diagram or kernel that it stands for.
  const Circuit *opens = nullptr;
  unsigned segment = 0;
  diagram::Origin origin;

  bool isKernel() const;
};

/// A stream or an opened sub-diagram, around a range of segments. Each segment
/// has columns of its own.
struct Frame {
  unsigned first = 0, last = 0, depth = 0;
  Text label;
  /// Of the sub-diagram; empty for a stream.
  std::string callee;
};

struct Circuit {
  std::string name;
  Text title, subtitle;
  bool isKernel = false;
  std::vector<Array> arrays;
  /// Each after those that make its operands.
  std::vector<Node> nodes;
  std::vector<Frame> frames;
  /// Axes over which all of it is broadcast, drawn once above it.
  std::vector<Wire> woven;
  /// The function's arguments that are weights: names in glyphs, not wires.
  std::vector<bool> weights;

  /// Its backward pass, if it has one; only names join the two.
  const Circuit *backward = nullptr;

  /// The only glyph between its inputs and outputs, if there is just one.
  const Node *getOnlyNode() const;
};

inline bool Node::isKernel() const { return opens && opens->isKernel; }

/// The circuits of a module's functions and kernels, made on demand.
class Circuits {
public:
  Circuits(mlir::ModuleOp module, const SVGOptions &options);

  /// Null after an error.
  const Circuit *get(mlir::Operation *op);
  mlir::func::FuncOp getCallee(diagram::CallOp call) const {
    return symbols.lookup<mlir::func::FuncOp>(call.getCallee());
  }
  /// The name of an argument, a constant or a kernel's result.
  std::string getName(mlir::Value global);

  std::string getResultName(mlir::OpOperand &returned);
  /// The argument whose gradient a result is, if any.
  mlir::Value getDifferentiated(mlir::OpOperand &returned) const;

  const SVGOptions &options;

private:
  mlir::LogicalResult prepare(mlir::func::FuncOp function);
  Circuit &finish(Circuit circuit);
  /// The stem with the next number that no argument's name has.
  std::string makeName(llvm::StringRef stem, unsigned &next) const;

  // In Fold.cpp.
  /// Replaces the nodes of each call at this depth by boxes.
  void fold(Circuit &circuit, size_t depth);
  const Circuit &share(llvm::StringRef name, Circuit inside);

  mlir::SymbolTable symbols;
  std::deque<Circuit> all;
  llvm::DenseMap<mlir::Operation *, const Circuit *> built;
  /// By the sub-diagram's name, and then by what is left of it.
  llvm::StringMap<std::map<std::string, Circuit *>> folded;
  llvm::DenseSet<mlir::Operation *> unfinished;
  llvm::StringSet<> argumentNames;
  llvm::DenseMap<mlir::Value, std::string> intermediates;
  unsigned nextIntermediate = 0;
};

/// Callees must be in `circuits` already.
Circuit buildCircuit(mlir::Operation *op, Circuits &circuits);

/// The glyph of a view, a gather or a scatter. `table` names a gather's source,
/// if that has no wires.
void describeIndexing(diagram::IndexedOp op, llvm::StringRef table, Node &node);

/// An array that a backward pass takes from the forward one, or that waits long
/// for a use, would be wires beside everything between. It gets a name instead,
/// and starts again from that name.
void nameDistantArrays(Circuit &circuit,
                       llvm::function_ref<std::string()> newName);

/// Moves the reversed nodes to a circuit of their own.
Circuit takeBackward(Circuit &circuit);

/// Takes out the axes that every array has and every glyph passes, and gives an
/// array without axes its one wire.
void weave(Circuit &circuit);

/// `f`, or `R[f]` for its reverse.
inline Text spellCall(const Text &name, bool reversed) {
  return reversed ? Text("R[") + name + "]" : name;
}

} // namespace ncd::svg

#endif // NCD_LIB_TARGET_SVG_CIRCUIT_H
