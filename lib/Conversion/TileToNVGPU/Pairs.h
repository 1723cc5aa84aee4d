//===- Pairs.h - Instructions that take two narrow elements -----*- C++ -*-===//

#ifndef NCD_LIB_CONVERSION_TILETONVGPU_PAIRS_H
#define NCD_LIB_CONVERSION_TILETONVGPU_PAIRS_H

#include "ThreadBuilder.h"

namespace ncd::tile {

/// A word of four of the eight bytes in two others. Each hexadecimal digit of
/// `choice` is the number of one.
mlir::Value permuteBytes(ThreadBuilder &b, mlir::Value low, mlir::Value high,
                         mlir::Value choice);

/// A thread's results of an element-wise op, computed two neighbours at a time.
/// It is empty if no instruction does that, or if pairing them would cost one.
Values emitInPairs(ThreadBuilder &b, const Arch &arch, mlir::Operation *op,
                   llvm::ArrayRef<Values> operands);

} // namespace ncd::tile

#endif // NCD_LIB_CONVERSION_TILETONVGPU_PAIRS_H
