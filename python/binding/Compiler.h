//===- Compiler.h - The compiler, from text to text -------------*- C++ -*-===//
//
// Keeps MLIR's headers out of the module's other files, which nanobind compiles
// with hidden visibility: that would give MLIR's types second identities.
//
//===----------------------------------------------------------------------===//

#ifndef NCD_PYTHON_COMPILER_H
#define NCD_PYTHON_COMPILER_H

#include "ncd/Runtime/Card.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ncd::runtime {
class Device;
} // namespace ncd::runtime

namespace ncd::python {

using Sizes = std::vector<std::pair<std::string, int64_t>>;
using Examples = std::vector<std::pair<std::string, std::vector<int64_t>>>;

/// The options of the `ncd` tool.
struct Options {
  std::string target, gpu;
  int64_t sms = 0;
  std::vector<std::string> pins;
  Sizes sizes;
  /// A plan's JSON, or empty.
  std::string schedule;
  std::optional<runtime::Card> card;
};

/// The outputs, or nothing on an error; and the diagnostics.
using Outcome = std::pair<std::optional<std::vector<std::string>>, std::string>;

/// Gives the text of a program that is stored as bytecode.
Outcome convertBytecode(const std::string &file);

/// Gives a bundle.
Outcome compile(const std::string &program, const Options &options);

/// Gives the explanation as text, and as JSON. With `sizes`, which are of all
/// the dynamic axes, the same kernels are costed at those.
Outcome explain(const std::string &program, const Options &options,
                const Sizes &sizes, const Examples &examples);

/// Gives a line for each schedule that was timed, and the winner's explanation
/// as JSON.
Outcome tune(const std::string &program, const Options &options,
             runtime::Device &device, size_t candidates);

/// Gives an SVG of the math or of its schedule.
Outcome draw(const std::string &program, const Options &options, bool schedule,
             bool open);

/// Gives the vector-Jacobian product, as a private function called `name`.
Outcome reverse(const std::string &program, const std::vector<unsigned> &wrt,
                const std::string &name);

/// Gives its two halves, as private functions called `name_forward` and
/// `name_backward`, and then JSON of what passes between them:
///
///   {"saved": [{"type": ..., "axes": [{"name", "dynamic", "size"}, ...]}],
///    "unread": [the results whose values the backward half never reads]}
///
/// A size is a number, `[argument, dimension]`, or `[size, operator, size]`.
Outcome split(const std::string &program, const std::vector<unsigned> &wrt,
              const std::string &name);

} // namespace ncd::python

#endif // NCD_PYTHON_COMPILER_H
