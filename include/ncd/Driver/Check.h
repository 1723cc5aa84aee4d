//===- Check.h - Trying a bundle on random data -----------------*- C++ -*-===//

#ifndef NCD_DRIVER_CHECK_H
#define NCD_DRIVER_CHECK_H

#include "ncd/Dialect/Diagram/Analysis/Cost/KernelModel.h"
#include "ncd/Runtime/Bundle.h"

namespace ncd {

/// An array for each argument of a function and of its bundle. Floats are
/// standard normal, and integers are from 1 to 7, so that they can divide and
/// index.
llvm::Expected<std::vector<runtime::Array>>
makeRandomInputs(mlir::func::FuncOp function, const runtime::Bundle &bundle,
                 const diagram::NominalSizes &sizes, uint64_t seed);

/// How far a result and the unfused program's are from the exact answer, at
/// worst.
struct Deviation {
  double fused = 0, unfused = 0;
};

/// In each row, a result may be off by three times as much as the unfused
/// program is there or in the median row, and one rounding or `leeway`, as a
/// share of the row. NaN and infinity must agree with one of the two. The error
/// names the first element that is too far off.
llvm::Expected<Deviation> checkResult(const runtime::Array &result,
                                      const runtime::Array &unfused,
                                      const runtime::Array &exact,
                                      double leeway = 0);

} // namespace ncd

#endif // NCD_DRIVER_CHECK_H
