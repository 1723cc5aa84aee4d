//===- Order.h - The order of a thread's scalar ops -------------*- C++ -*-===//

#ifndef NCD_LIB_CONVERSION_TILETONVGPU_ORDER_H
#define NCD_LIB_CONVERSION_TILETONVGPU_ORDER_H

#include "mlir/IR/Operation.h"

namespace ncd::tile {

/// Thread code does one op on all its elements and then the next, and relies on
/// ptxas to interleave them. ptxas moves nothing across a branch, so this makes
/// blocks with branching math functions finish one element after another.
void finishElementsInTurn(mlir::Operation *function);

/// A rare subtraction is a branch too. Matrices that are made from vectors
/// alone move behind it, so that they take no registers until they are used.
void delayMatricesOfVectors(mlir::Operation *kernel);

/// A branch that masks a matrix only for a reduction takes in that reduction,
/// and the op that makes the matrix. It then needs no registers beside its
/// source.
void reduceInBranches(mlir::Operation *kernel);

} // namespace ncd::tile

#endif // NCD_LIB_CONVERSION_TILETONVGPU_ORDER_H
