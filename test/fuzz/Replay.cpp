//===- Replay.cpp - Runs a fuzzer on given files, without libFuzzer -------===//

#include <fstream>
#include <iostream>
#include <sstream>

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size);

/// Stands in for libFuzzer's function, since nothing is mutated here.
extern "C" size_t LLVMFuzzerMutate(char *, size_t size, size_t) { return size; }

int main(int argc, char **argv) {
  for (int index = 1; index < argc; ++index) {
    std::ostringstream contents;
    if (!(contents << std::ifstream(argv[index], std::ios::binary).rdbuf())) {
      std::cerr << "cannot read " << argv[index] << "\n";
      return 1;
    }
    std::string data = contents.str();
    LLVMFuzzerTestOneInput(data.data(), data.size());
  }
  return 0;
}
