//===- Rivals.cpp - Other ways to cut a kernel ----------------------------===//

#include "Rivals.h"

#include "ncd/Dialect/Diagram/Analysis/NominalSizes.h"
#include "ncd/Dialect/Diagram/IR/Promises.h"

using namespace mlir;

namespace ncd::diagram {

bool multiplies(const Fusion &fusion) {
  return llvm::any_of(fusion.inside, [](Value value) {
    return value.getDefiningOp<ContractOp>() != nullptr;
  });
}

double countBytes(ValueRange arrays) {
  return countTypicalBytes(arrays.getTypes());
}

static bool isEarlier(Value a, Value b) {
  return a.getDefiningOp()->isBeforeInBlock(b.getDefiningOp());
}

static bool never(Value) { return false; }

/// The values of a fusion that are made without any of its products.
static DenseSet<Value> findEarly(const Fusion &fusion) {
  DenseSet<Value> early;
  SmallVector<Value> values(fusion.inside.getArrayRef());
  llvm::sort(values, isEarlier);
  for (Value value : values)
    if (Operation *op = value.getDefiningOp();
        !isa<ContractOp>(op) &&
        llvm::all_of(op->getOperands(), [&](Value operand) {
          return early.contains(operand) || !fusion.inside.contains(operand);
        }))
      early.insert(value);
  return early;
}

static bool roundsProduct(Operation *op) {
  return isa<MapOp>(op) && op->getNumOperands() == 1 &&
         op->getOperand(0).getDefiningOp<ContractOp>() &&
         op->getOperand(0).hasOneUse() && !op->hasAttr(recomputedAttrName) &&
         countBytes(op->getResults()) < countBytes(op->getOperands());
}

bool Rivals::mayCut(Value value) const {
  Operation *op = value.getDefiningOp();
  return !isa<ViewOp>(op) && !op->hasAttr(recomputedAttrName) &&
         !positional.contains(value);
}

bool Rivals::repeatsSum(const Fusions &parts) const {
  DenseSet<Value> seen;
  return llvm::any_of(parts, [&](const Fusion &part) {
    return llvm::any_of(part.inside, [&](Value value) {
      return once.contains(value) && !seen.insert(value).second;
    });
  });
}

/// A kernel for each result, and for each value that is cut, in their order.
Fusions Rivals::cutAt(Test isCut) const {
  auto isStored = [&](Value value) {
    return llvm::is_contained(fusion.results, value) || once.contains(value) ||
           (mayCut(value) && isCut(value));
  };
  SetVector<Value> wanted(fusion.results.begin(), fusion.results.end());
  Fusions parts;
  for (size_t next = 0; next < wanted.size(); ++next) {
    parts.push_back(fusion.cut(wanted[next], isStored));
    for (Value source : parts.back().getSources())
      if (fusion.inside.contains(source) && !stored.contains(source))
        wanted.insert(source);
  }
  llvm::sort(parts, [](const Fusion &a, const Fusion &b) {
    return isEarlier(a.results.front(), b.results.front());
  });
  return parts.size() > 1 ? parts : Fusions();
}

/// Gives the parts that come after all of the products one kernel.
Fusions Rivals::joinEpilogues(Fusions parts) const {
  DenseSet<Value> early;
  SmallVector<Value> late;
  for (const Fusion &part : llvm::reverse(parts))
    if (multiplies(part) || early.contains(part.results.front())) {
      early.insert_range(part.results);
      early.insert_range(part.getSources());
    } else if (llvm::is_contained(fusion.results, part.results.front())) {
      late.push_back(part.results.front());
    }
  size_t count = parts.size();
  llvm::erase_if(parts, [&](const Fusion &part) {
    return !early.contains(part.results.front());
  });
  if (parts.empty() || count < parts.size() + 2 || late.empty() ||
      llvm::any_of(late, mustBeStored))
    return {};
  parts.push_back(fusion.cut(late, [&](Value value) {
    return early.contains(value) ||
           (stored.contains(value) && once.contains(value));
  }));
  return parts;
}

/// One kernel for all the values that are cut, and one for all the results.
Fusions Rivals::cutInTwo(Test isCut) const {
  auto isStored = [&](Value value) {
    return fusion.inside.contains(value) && mayCut(value) &&
           !stored.contains(value) &&
           !llvm::is_contained(fusion.results, value) && isCut(value);
  };
  Fusion rest = fusion.cut(fusion.results, isStored);
  auto cut = llvm::filter_to_vector(rest.getSources(), isStored);
  if (cut.empty())
    return {};
  return {fusion.cut(cut, never), rest};
}

/// A kernel for one of the results, and one for the others.
Fusions Rivals::cutResult(Value result) const {
  SmallVector<Value> others = fusion.results;
  llvm::erase(others, result);
  return {fusion.cut(result, never),
          fusion.cut(others, [&](Value value) { return value == result; })};
}

Fusions Rivals::unfuse() const {
  return cutAt([](Value) { return true; });
}

std::vector<Fusions> Rivals::list() const {
  constexpr double vectorShare = 1.0 / 64;
  constexpr size_t mostResults = 6;
  double touched = countBytes(fusion.results) +
                   countBytes(fusion.getSources().getArrayRef());
  // A product that is only read rounded is stored rounded.
  auto isProduct = [&](Value value) {
    Operation *op = value.getDefiningOp();
    if (isa<ContractOp>(op))
      return !value.hasOneUse() || !roundsProduct(*value.user_begin()) ||
             !fusion.inside.contains(value.user_begin()->getResult(0));
    return roundsProduct(op);
  };
  auto isReduced = [](Value value) {
    return isa<ReduceOp, ScanOp>(value.getDefiningOp());
  };
  auto isOperand = [&](Value value) {
    return llvm::any_of(value.getUsers(), [&](Operation *user) {
      return isa<ContractOp>(user) &&
             fusion.inside.contains(user->getResult(0));
    });
  };
  auto isWithin = [&](Value value, double share) {
    return countBytes(value) <= share * touched;
  };
  std::vector<Fusions> rivals;
  auto addCuts = [&](Test isCut) {
    rivals.push_back(cutAt(isCut));
    rivals.push_back(joinEpilogues(rivals.back()));
  };
  addCuts(
      [&](Value v) { return isProduct(v) || isOperand(v) || isReduced(v); });
  addCuts([&](Value v) {
    return (isProduct(v) || isOperand(v)) && isWithin(v, 1);
  });
  addCuts([&](Value v) { return isOperand(v) && isWithin(v, 1); });
  addCuts(never);
  if (multiplies(fusion)) {
    // Each tile repeats the work on vectors, and a stream with work after it
    // cannot be split.
    DenseSet<Value> early = findEarly(fusion);
    rivals.push_back(cutInTwo([&](Value v) {
      return early.contains(v) && isWithin(v, vectorShare);
    }));
    rivals.push_back(cutInTwo(
        [&](Value v) { return isReduced(v) && isWithin(v, vectorShare); }));
    if (size_t count = fusion.results.size(); count > 2 && count <= mostResults)
      for (Value result : fusion.results)
        rivals.push_back(cutResult(result));
  }
  llvm::erase_if(rivals, [&](const Fusions &parts) {
    return parts.empty() || repeatsSum(parts);
  });
  return rivals;
}

} // namespace ncd::diagram
