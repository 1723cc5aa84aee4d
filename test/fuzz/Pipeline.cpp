//===- Pipeline.cpp - Fuzzes the compiler on valid programs ---------------===//
//
// An input is a program's text, so `ncd compile` can repeat a find. The mutator
// writes a new program, or changes an old one so that it still verifies.
//
//===----------------------------------------------------------------------===//

#include "Programs.h"
#include "Reader.h"
#include "ncd/Driver/Explain.h"
#include "ncd/Pipelines/Parse.h"
#include "ncd/Registration.h"
#include "ncd/Simulator/Simulator.h"

using namespace mlir;
using namespace ncd;

/// The first line of a program that the compiler has no reason to refuse. One
/// that only verifies may have an impossible schedule, or an axis with no size.
static constexpr StringLiteral kMustCompile = "// must compile\n";

static DialectRegistry makeRegistry() {
  DialectRegistry registry;
  registerDialects(registry);
  return registry;
}

static FailureOr<runtime::Bundle> compile(fuzz::Reader &reader) {
  OwningOpRef<ModuleOp> program = readProgram(reader.sources, reader.context);
  if (!program)
    return failure();
  FailureOr<ScheduledProgram> scheduled = scheduleProgram(*program, {});
  if (failed(scheduled))
    return failure();
  FailureOr<runtime::Bundle> bundle = lowerProgram(*scheduled);
  Explanation(std::move(*scheduled)).print(llvm::nulls());
  return bundle;
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  StringRef text(data, size);
  fuzz::Reader reader(makeRegistry(), text);
  FailureOr<runtime::Bundle> bundle = compile(reader);
  if (!reader.accepted(succeeded(bundle))) {
    fuzz::require(!text.starts_with(kMustCompile),
                  "the program compiles: " + reader.errors);
    return 0;
  }
  // The runtime and the simulator must read what the compiler writes.
  std::string file;
  llvm::raw_string_ostream os(file);
  bundle->print(os);
  llvm::Error error = runtime::Bundle::parse(file).takeError();
  std::string message = toString(std::move(error));
  fuzz::require(message.empty(), "the bundle is valid: " + message);
  sim::Module code(bundle->ptx);
  return 0;
}

static bool verifies(const DialectRegistry &registry, StringRef text) {
  fuzz::Reader reader(registry, text);
  return bool(parseProgram(reader.sources, &reader.context));
}

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t capacity, unsigned seed) {
  constexpr unsigned kAttempts = 30;
  fuzz::Random random(seed);
  StringRef old(data, size);
  old.consume_front(kMustCompile);
  DialectRegistry registry = makeRegistry();
  for (unsigned left = random.oneIn(2) ? kAttempts : 0; left; --left) {
    std::string text = fuzz::mutateTokens(old, random);
    if (text != old && text.size() <= capacity && verifies(registry, text))
      return fuzz::store(text, data, capacity);
  }
  std::string text = kMustCompile.str() + fuzz::writeProgram(random);
  return text.size() <= capacity ? fuzz::store(text, data, capacity) : size;
}
