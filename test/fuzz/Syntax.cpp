//===- Syntax.cpp - Fuzzes the dialects' parsers, verifiers and printers --===//

#include "Reader.h"
#include "ncd/Dialect/Diagram/IR/Diagram.h"
#include "ncd/Dialect/Tile/IR/Tile.h"
#include "ncd/Pipelines/Parse.h"

#include "mlir/Bytecode/BytecodeReader.h"

using namespace mlir;
using namespace ncd;

static std::string print(ModuleOp module, bool generic) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os,
               OpPrintingFlags().assumeVerified().printGenericOpForm(generic));
  return text;
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // The bytecode reader, and the other dialects' parsers, are upstream's.
  if (isBytecode({{data, size}, ""}))
    return -1;
  DialectRegistry registry;
  registry.insert<diagram::DiagramDialect, tile::TileDialect, func::FuncDialect,
                  scf::SCFDialect>();
  fuzz::Reader reader(registry, {data, size});
  OwningOpRef<ModuleOp> module = parseProgram(reader.sources, &reader.context);
  if (!module) {
    reader.accepted(false);
    return 0;
  }
  for (bool generic : {false, true}) {
    std::string text = print(*module, generic);
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text), {});
    bool parses = bool(parseProgram(sources, &reader.context));
    fuzz::require(parses, "what is printed parses: " + reader.errors + text);
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t capacity, unsigned seed) {
  return fuzz::mutateTokensOrBytes(data, size, capacity, seed);
}
