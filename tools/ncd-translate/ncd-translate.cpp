//===- ncd-translate.cpp - Per-thread code to PTX or a bundle -------------===//

#include "ncd/Pipelines/Parse.h"
#include "ncd/Registration.h"
#include "ncd/Runtime/Tool.h"
#include "ncd/Target/PTX/Translate.h"
#include "ncd/Target/SVG/Translate.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace {
enum class Output : uint8_t { PTX, Bundle, SVG };
} // namespace

static FailureOr<std::string> translate(ModuleOp module, Output output) {
  if (output == Output::PTX)
    return ncd::translateToPTX(module);
  if (output == Output::SVG)
    return ncd::translateToSVG(module);
  FailureOr<ncd::runtime::Bundle> bundle = ncd::translateToBundle(module);
  if (failed(bundle))
    return failure();
  std::string text;
  llvm::raw_string_ostream os(text);
  bundle->print(os);
  return text;
}

// Upstream's mlirTranslateMain would truncate the output before it has read the
// input.
int main(int argc, char **argv) {
  ncd::runtime::Tool tool("ncd-translate", argc, argv);
  cl::OptionCategory category("Options");
  cl::opt<std::string> input(cl::Positional, cl::desc("<input>"), cl::init("-"),
                             cl::cat(category));
  cl::opt<std::string> path("o", cl::desc("The output"), cl::value_desc("file"),
                            cl::init("-"), cl::cat(category));
  cl::opt<Output> output(
      cl::desc("Translation"), cl::Required, cl::cat(category),
      cl::values(clEnumValN(Output::PTX, "mlir-to-ptx", "The kernels, as PTX"),
                 clEnumValN(Output::Bundle, "mlir-to-bundle",
                            "The PTX with its launches, for ncd-run"),
                 clEnumValN(Output::SVG, "mlir-to-svg",
                            "A diagram, scheduled or not, as a picture")));
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(
      argc, argv,
      "Translates a diagram, or the result of `ncd-opt --ncd-to-nvvm`\n");

  auto file = ncd::runtime::readFile(input, ncd::kMaxProgramBytes);
  if (!file)
    return tool.finish(file.takeError());
  ncd::runtime::Heartbeat heartbeat("still translating", llvm::errs());
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(*file), {});
  DialectRegistry registry;
  ncd::registerDialects(registry);
  MLIRContext context(registry);
  context.printOpOnDiagnostic(false);
  SourceMgrDiagnosticHandler handler(sources, &context);
  OwningOpRef<ModuleOp> module = ncd::parseProgram(sources, &context);
  if (!module)
    return 1;
  if (output == Output::SVG)
    ncd::nameArguments(*module, sources);
  FailureOr<std::string> text = translate(*module, output);
  if (failed(text))
    return 1;
  return tool.finish(ncd::runtime::writeFileAtomically(path, *text));
}
