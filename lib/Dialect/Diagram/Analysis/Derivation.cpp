//===- Derivation.cpp - What was derived, and why, in words ---------------===//

#include "ncd/Dialect/Diagram/Analysis/Derivation.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace ncd::diagram {

std::vector<std::string> getDerivation(Operation *op) {
  std::vector<std::string> lines;
  if (auto said = op->getAttrOfType<ArrayAttr>(derivationAttrName))
    for (Attribute line : said)
      if (auto words = dyn_cast<StringAttr>(line))
        lines.push_back(words.str());
  return lines;
}

void addToDerivation(Operation *op, ArrayRef<std::string> lines) {
  if (lines.empty())
    return;
  std::vector<std::string> earlier = getDerivation(op);
  SmallVector<StringRef> all(earlier.begin(), earlier.end());
  llvm::append_range(all, lines);
  op->setAttr(derivationAttrName, Builder(op).getStrArrayAttr(all));
}

} // namespace ncd::diagram
