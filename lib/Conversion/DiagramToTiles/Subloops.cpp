//===- Subloops.cpp - Streams within a piece ------------------------------===//
//
// A subloop is unrolled, and a transfer that it walks through becomes one tile
// for each of its steps. No tile is then ever sliced.
//
//===----------------------------------------------------------------------===//

#include "KernelLowering.h"

using namespace mlir;

namespace ncd::diagram {

bool KernelLowering::spansParts(TransferOp op) const {
  RelabelAttr outer = subloop ? findOuterRelabel(subloop) : RelabelAttr();
  return outer && op.getType().find(outer.getAxis().name) &&
         findRelabel(op, outer.getAxis().name) == outer;
}

/// Calls `body` with each part in turn as the current piece of its axis.
void KernelLowering::forEachPart(function_ref<void()> body) {
  RelabelAttr relabel = getRelabels(subloop).front();
  StringAttr axis = relabel.getAxis().name;
  Piece whole = pieces.at(axis);
  int64_t size = kernel.getPieceSize(relabel).value_or(whole.size);
  int64_t count = whole.size / size;
  for (int64_t part = 0; part < count; ++part) {
    IndexBuilder indices(builder, loc);
    Value number =
        indices.apply(indices.getSymbol(whole.number) * count + part);
    pieces[axis] = {whole.axis, size, number, count};
    for (auto &[array, each] : parts)
      tiles[array] = each[part];
    body();
  }
  pieces[axis] = whole;
}

void KernelLowering::lowerInParts(TransferOp op) {
  SmallVector<Tile> each;
  forEachPart([&] {
    lower(op);
    each.push_back(tiles.at(op));
  });
  parts[op] = each;
}

void KernelLowering::lowerSubloop(StreamOp op) {
  SmallVector<Value> carried = getValues(op.getInits());
  forEachPart([&] {
    define(op.getStep().getArguments(), carried);
    carried = lowerRegion(op.getStep());
  });
  define(op.getResults(), carried);
}

} // namespace ncd::diagram
