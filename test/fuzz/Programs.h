//===- Programs.h - Random valid diagrams -----------------------*- C++ -*-===//

#ifndef NCD_TEST_FUZZ_PROGRAMS_H
#define NCD_TEST_FUZZ_PROGRAMS_H

#include "Tokens.h"

namespace ncd::fuzz {

/// The text of a small unscheduled diagram. It is never run, so its sizes,
/// types and indices are more extreme than those of test/Property.
std::string writeProgram(Random &random);

} // namespace ncd::fuzz

#endif // NCD_TEST_FUZZ_PROGRAMS_H
