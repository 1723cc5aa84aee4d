//===- Packing.h - Neighbours that read the same element --------*- C++ -*-===//
//
// In `w[n, k floordiv 8]`, eight neighbours along `k` read one word. Such a
// load is *packed*: the back end moves each word once, and fusion and the cost
// model count it once.
//
//===----------------------------------------------------------------------===//

#ifndef NCD_SUPPORT_PACKING_H
#define NCD_SUPPORT_PACKING_H

#include "ncd/Support/IndexAlgebra.h"

#include <numeric>

namespace ncd {

/// The greatest number by which an index divides a dimension wherever it uses
/// it, or 0 if it does not use it.
inline int64_t findDivisor(mlir::AffineExpr index, unsigned dim) {
  auto binary = mlir::dyn_cast<mlir::AffineBinaryOpExpr>(index);
  if (!binary)
    return index.isFunctionOfDim(dim);
  if (binary.getKind() == mlir::AffineExprKind::FloorDiv &&
      binary.getLHS() == getAffineDimExpr(dim, index.getContext()))
    return getNumber(binary.getRHS()).value_or(1);
  return std::gcd(findDivisor(binary.getLHS(), dim),
                  findDivisor(binary.getRHS(), dim));
}

/// How many neighbours along a dimension of this size read one element: a power
/// of two, or 0 if all do.
inline int64_t getPacking(llvm::ArrayRef<mlir::AffineExpr> indices,
                          unsigned dim, int64_t size) {
  int64_t divisor = 0;
  for (mlir::AffineExpr index : indices)
    divisor = std::gcd(divisor, findDivisor(index, dim));
  divisor = divisor ? std::gcd(divisor, size) : 0;
  return divisor & -divisor;
}

} // namespace ncd

#endif // NCD_SUPPORT_PACKING_H
