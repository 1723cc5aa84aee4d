//===- Tokens.h - Mutating text a token at a time ---------------*- C++ -*-===//

#ifndef NCD_TEST_FUZZ_TOKENS_H
#define NCD_TEST_FUZZ_TOKENS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <random>

extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t capacity);

namespace ncd::fuzz {

class Random {
public:
  explicit Random(unsigned seed) : engine(seed) {}

  size_t below(size_t bound) { return engine() % bound; }
  bool oneIn(size_t count) { return below(count) == 0; }
  template <typename Range>
  auto pick(const Range &range) {
    return *(std::begin(range) + below(std::size(range)));
  }
  template <typename T>
  T pick(std::initializer_list<T> list) {
    return list.begin()[below(list.size())];
  }

private:
  std::mt19937 engine;
};

/// Changes one token, all tokens like it, or one line. Unlike a change of
/// bytes, this often leaves text that parses.
std::string mutateTokens(llvm::StringRef text, Random &random);

/// Hands a mutator's result to libFuzzer.
size_t store(llvm::StringRef text, char *data, size_t capacity);

/// Half of the time `mutateTokens`, and otherwise libFuzzer's own mutations.
size_t mutateTokensOrBytes(char *data, size_t size, size_t capacity,
                           unsigned seed);

/// Ends the run with a find, unless `holds`.
void require(bool holds, const llvm::Twine &claim);

} // namespace ncd::fuzz

#endif // NCD_TEST_FUZZ_TOKENS_H
