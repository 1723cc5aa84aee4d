//===- Odometer.h - An axis that runs through several dimensions *- C++ -*-===//
//
// Where axes were merged, an access's indices hold the digits of one position.
// Here that is `p`, the pixels of a batch of 56 by 56 images:
//
//   [p floordiv 3136, (p floordiv 56) mod 56 + r - 1, p mod 56 + s - 1, c]
//
//===----------------------------------------------------------------------===//

#ifndef NCD_SUPPORT_ODOMETER_H
#define NCD_SUPPORT_ODOMETER_H

#include "ncd/Support/IndexAlgebra.h"

namespace ncd {

struct Odometer {
  /// The index along `dim` is `scale * digit + rest`.
  struct Wheel {
    unsigned dim;
    int64_t scale;
    mlir::AffineExpr digit, rest;
    /// Where the digit wraps. The outermost never does, and has 0.
    int64_t extent;
    /// The number that this digit and those inside it are the last ones of.
    mlir::AffineExpr position;
  };

  /// From the innermost, which is also the order of the array's dimensions.
  llvm::SmallVector<Wheel, 4> wheels;

  /// How `indices` change along an expression's dimension, if they count.
  static std::optional<Odometer> match(llvm::ArrayRef<mlir::AffineExpr> indices,
                                       unsigned along);
};

/// Where the innermost digits along a dimension go through whole neighbouring
/// dimensions of the array, makes them one index of the last of those, and the
/// others 0. The address stays the same. Returns the first and the last.
std::optional<std::pair<unsigned, unsigned>>
joinDigits(llvm::MutableArrayRef<mlir::AffineExpr> indices,
           llvm::ArrayRef<int64_t> shape, unsigned along);

} // namespace ncd

#endif // NCD_SUPPORT_ODOMETER_H
