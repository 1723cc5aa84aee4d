//===- Trials.h - Kernels that are scheduled only to be timed ---*- C++ -*-===//

#ifndef NCD_LIB_SCHEDULE_TRIALS_H
#define NCD_LIB_SCHEDULE_TRIALS_H

#include "Pinner.h"

namespace ncd {

/// A copy of a kernel, just before it.
diagram::KernelOp duplicate(diagram::KernelOp kernel);

/// Searches a streamed kernel under `pins`. Nothing if no binding fits.
std::optional<SearchResult> searchTrial(diagram::KernelOp trial,
                                        Searcher &searcher,
                                        Pinner pins = Pinner());

/// While it lives, what cannot be scheduled merely loses its trial. The search
/// proper reports it.
struct QuietTrials : mlir::ScopedDiagnosticHandler {
  explicit QuietTrials(mlir::MLIRContext *context)
      : ScopedDiagnosticHandler(
            context, [](mlir::Diagnostic &) { return mlir::success(); }) {}
};

} // namespace ncd

#endif // NCD_LIB_SCHEDULE_TRIALS_H
