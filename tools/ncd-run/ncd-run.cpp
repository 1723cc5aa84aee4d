//===- ncd-run.cpp - Run a bundle -----------------------------------------===//

#include "ncd/Runtime/Driver.h"
#include "ncd/Runtime/Tool.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/WithColor.h"

using namespace ncd::runtime;
namespace cl = llvm::cl;

static Error run(StringRef path, const RunOptions &options) {
  auto bundle = std::make_shared<Bundle>();
  if (Error error = Bundle::read(path).moveInto(*bundle))
    return error;
  Expected<std::vector<Array>> inputs =
      readInputs(*bundle, options, llvm::errs());
  if (!inputs)
    return inputs.takeError();
  if (options.outputs.empty() && options.report.empty())
    llvm::WithColor::warning() << "without --output, the results are dropped\n";
  return runBundle(bundle, *inputs, options, llvm::errs()).takeError();
}

int main(int argc, char **argv) {
  Tool tool("ncd-run", argc, argv);
  cl::OptionCategory category("Options");
  cl::opt<std::string> bundle(cl::Positional, cl::Required,
                              cl::desc("<bundle>"), cl::cat(category));
  cl::list<std::string> inputs("input", cl::value_desc("file.npy"),
                               cl::desc("An argument; give one for each"),
                               cl::cat(category));
  cl::list<std::string> outputs("output", cl::value_desc("file.npy"),
                                cl::desc("A result; give one for each"),
                                cl::cat(category));
  cl::opt<DeviceKind> device(
      "device", cl::desc("Where to run (default: a GPU if there is one)"),
      cl::values(clEnumValN(DeviceKind::Simulator, "sim", "The simulator"),
                 clEnumValN(DeviceKind::CUDA, "cuda", "The first GPU")),
      cl::init(DeviceKind::Automatic), cl::cat(category));
  cl::opt<std::string> report(
      "report", cl::value_desc("file.json"),
      cl::desc("The launches, and what the simulator counted in each"),
      cl::cat(category));
  cl::opt<uint64_t> seed("seed",
                         cl::desc("How the simulator interleaves warps"),
                         cl::cat(category));
  cl::HideUnrelatedOptions(category);
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &os) { os << "ncd-run " NCD_VERSION "\n"; });
  cl::ParseCommandLineOptions(argc, argv,
                              "Runs a bundle that `ncd compile` wrote\n");

  return tool.finish(run(bundle, {device, seed, inputs, outputs, report}));
}
