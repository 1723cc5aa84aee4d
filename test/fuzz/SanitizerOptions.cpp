//===- SanitizerOptions.cpp - Sanitizers beside an uninstrumented LLVM ----===//

/// LLVM's inline allocators poison their slabs in our code, and its library
/// then hands the memory out without unpoisoning it.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0";
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char *__ubsan_default_options() {
  return "print_stacktrace=1";
}
