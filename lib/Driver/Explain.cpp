//===- Explain.cpp - What was derived, and what it costs ------------------===//

#include "ncd/Driver/Explain.h"

#include "ncd/Conversion/DiagramToLinalg/DiagramToLinalg.h"
#include "ncd/Conversion/LinalgToTile/LinalgToTile.h"
#include "ncd/Dialect/Diagram/Analysis/Derivation.h"
#include "ncd/Dialect/Diagram/Analysis/Replacements.h"
#include "ncd/Dialect/Tile/IR/Tile.h"
#include "ncd/Dialect/Tile/Transforms/Passes.h"
#include "ncd/Schedule/Text.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace ncd::diagram;
namespace json = llvm::json;

namespace ncd {

static const Prediction &getPrediction(const KernelCost &cost) {
  return cost.numbers.value().prediction;
}

/// Layouts are only assigned on tiles, and may take shared memory that a
/// diagram does not show. So each kernel's record is read once they are.
static std::vector<std::optional<KernelChoice>>
findFinalMappings(const ScheduledProgram &scheduled) {
  OwningOpRef<ModuleOp> module = scheduled.module.get().clone();
  // What cannot be lowered is still explained; compiling it says why.
  ScopedDiagnosticHandler quiet(module->getContext(),
                                [](Diagnostic &) { return success(); });
  PassManager passes(module->getContext());
  passes.addPass(createConvertDiagramToLinalg());
  passes.addPass(tile::createConvertLinalgToTilePass());
  tile::addPlanningPasses(passes);
  llvm::StringMap<KernelChoice> records;
  if (succeeded(passes.run(*module)))
    module->walk([&](tile::KernelOp kernel) {
      records[kernel.getName()] = readChoice<KernelChoice>(kernel);
    });
  std::vector<std::optional<KernelChoice>> found;
  for (const Choice &choice : scheduled.choices) {
    KernelOp kernel = choice.kernel;
    // A kernel with no record has rows that are unaligned at the planned sizes.
    auto record = records.find((kernel.getName() + "_unaligned").str());
    if (record == records.end() || kernel->hasAttr(MappingAttrName))
      record = records.find(kernel.getName());
    found.push_back(record == records.end() ? std::nullopt
                                            : std::optional(record->second));
  }
  return found;
}

Explanation::Explanation(ScheduledProgram program)
    : scheduled(std::move(program)) {
  for (auto [choice, final] :
       llvm::zip(scheduled.choices, findFinalMappings(scheduled))) {
    const Prediction &prediction = getPrediction(kernels.emplace_back(
        choice.kernel, scheduled.sizes, scheduled.gpu, final));
    seconds += prediction.seconds;
    bytes += prediction.readBytes + prediction.writeBytes;
    dramBytes += prediction.dramBytes;
    tensorFlops += prediction.tensorFlops;
    joules += prediction.joules;
  }
}

std::vector<Section> Explanation::describeKernel(size_t index) const {
  const Choice &choice = scheduled.choices[index];
  std::vector<Section> sections{{"Derivation", getDerivation(choice.kernel)},
                                describeLoops(kernels[index])};
  llvm::append_range(sections, describeCost(kernels[index], scheduled.gpu));
  sections.push_back(describeSearch(choice.search));
  llvm::erase_if(sections,
                 [](const Section &section) { return section.lines.empty(); });
  return sections;
}

static std::string countKernels(size_t kernels) {
  return text("{0} kernel{1}", kernels, kernels == 1 ? "" : "s");
}

Section Explanation::describeTotal() const {
  const UnfusedCost &unfused = scheduled.unfused;
  Table table{{"scheduled", countKernels(kernels.size()),
               count(dramBytes) + " bytes", ncd::seconds(seconds)}};
  if (bytes > dramBytes)
    table.back().push_back("and " + count(bytes - dramBytes) +
                           " bytes from L2");
  if (unfused.kernels)
    table.insert(table.begin(), {"unfused", countKernels(unfused.kernels),
                                 count(unfused.bytes) + " bytes",
                                 ncd::seconds(unfused.seconds)});
  Section section{text("Predicted for the {0}", scheduled.gpu.title),
                  layOut(table)};
  if (unfused.kernels && dramBytes > 0)
    section.lines.push_back(text(
        "traffic {0}: {1} of DRAM's ({2}× as much unfused); speed-up: {3}×",
        unfused.bytes >= dramBytes ? "saved" : "added",
        ncd::bytes(std::abs(unfused.bytes - dramBytes)),
        number(unfused.bytes / dramBytes), number(unfused.seconds / seconds)));
  return section;
}

static void printSection(raw_ostream &os, const Section &section,
                         unsigned indent) {
  os.indent(indent) << section.title << "\n";
  for (const std::string &line : section.lines)
    os.indent(indent + 2) << line << "\n";
}

static SetVector<StringAttr> getDynamicAxes(func::FuncOp function) {
  SetVector<StringAttr> axes;
  for (Type type : function.getArgumentTypes())
    for (Axis axis : cast<ArrayType>(type).getAxes())
      if (axis.isDynamic())
        axes.insert(axis.name);
  return axes;
}

static SmallVector<Replacement> getReplacements(func::FuncOp function) {
  FailureOr<AxisSizes> sizes = AxisSizes::compute(function);
  return failed(sizes) ? SmallVector<Replacement>()
                       : findReplacements(function, *sizes);
}

static Section describeReplacements(func::FuncOp function) {
  Section section{"In place"};
  for (auto [argument, result, obstacle] : getReplacements(function))
    section.lines.push_back(
        obstacle.empty()
            ? text("result {0} is written over argument {1}", result,
                   argument.getArgNumber())
            : text("result {0} cannot be written over argument {1}: {2}",
                   result, argument.getArgNumber(), obstacle));
  return section;
}

void Explanation::print(raw_ostream &os) const {
  const Gpu &gpu = scheduled.gpu;
  func::FuncOp function = getEntry(*scheduled.module);
  os << text("@{0} on the {1} ({2}, {3} SMs). Times are predicted, and not "
             "calibrated.\n",
             function.getName(), gpu.title, gpu.target, gpu.sms);
  Parameters sizes;
  for (StringAttr axis : getDynamicAxes(function))
    sizes.emplace_back(axis.str(), scheduled.sizes.get(axis));
  if (!sizes.empty())
    os << "Dynamic axes are costed at " << spell(sizes) << ".\n";
  for (auto [index, choice] : llvm::enumerate(scheduled.choices)) {
    os << text("\nKernel {0} of {1}: {2}\n", index + 1, kernels.size(),
               choice.name);
    for (const Section &section : describeKernel(index))
      printSection(os << "\n", section, 2);
  }
  if (Section section = describeReplacements(function); !section.lines.empty())
    printSection(os << "\n", section, 0);
  printSection(os << "\n", describeTotal(), 0);
  if (std::vector<std::string> notes = getDerivation(function); !notes.empty())
    printSection(os << "\n",
                 {"Storing or recomputing for the backward pass", notes}, 0);
}

void Explanation::printBriefly(raw_ostream &os) const {
  for (const Choice &choice : scheduled.choices)
    printSection(os,
                 {text("Kernel {0} [{1}]", choice.name,
                       spell(choice.search.ranking.front().parameters)),
                  getDerivation(choice.kernel)},
                 0);
  printSection(os, describeTotal(), 0);
}

static json::Value toCount(double value) {
  return value < 0x1p62 ? json::Value(int64_t(std::round(value)))
                        : json::Value(value);
}

static json::Object toJSON(const Parameters &parameters) {
  json::Object object;
  for (const auto &[name, value] : parameters)
    object[json::fixUTF8(name)] = value;
  return object;
}

static json::Object toJSON(const KernelCost::Numbers &numbers) {
  const Prediction &prediction = numbers.prediction;
  const Clocks &clocks = prediction.clocks;
  const Mapping &mapping = numbers.resources.mapping;
  return json::Object{{"global_read_bytes", toCount(prediction.readBytes)},
                      {"global_write_bytes", toCount(prediction.writeBytes)},
                      {"dram_bytes", toCount(prediction.dramBytes)},
                      {"tensor_flops", toCount(prediction.tensorFlops)},
                      {"seconds", prediction.seconds},
                      {"tensor_seconds", prediction.tensorSeconds},
                      {"compute_seconds", prediction.computeSeconds},
                      {"transfer_seconds", prediction.transferSeconds},
                      {"joules", prediction.joules},
                      {"clocks", json::Object{{"tensor", clocks.tensor},
                                              {"special", clocks.special},
                                              {"alu", clocks.alu},
                                              {"issue", clocks.issue},
                                              {"shared", clocks.shared}}},
                      {"blocks", toCount(prediction.blocks)},
                      {"resident_blocks", numbers.resources.residentBlocks},
                      {"threads", mapping.threads},
                      {"cluster", mapping.cluster},
                      {"persistent", mapping.persistentBlocks > 0},
                      {"shared_bytes", mapping.sharedBytes},
                      {"registers", numbers.resources.launchRegisters},
                      {"compute_registers", numbers.resources.registers},
                      {"regime", stringifyRegime(prediction.regime)},
                      {"bottleneck", getBottleneck(prediction)}};
}

static json::Object toJSON(const SymbolicCost &cost) {
  auto spell = [](const Formula &formula) {
    return json::fixUTF8(formula.str());
  };
  json::Object object{{"transfers", spell(cost.transfers)},
                      {"memory", spell(cost.memory)}};
  if (cost.bound)
    object["least_transfers"] = spell(cost.bound->getFormula());
  return object;
}

/// The lines of the source that a kernel comes from: those of its products,
/// then of its reductions, then of the rest.
static json::Array listLines(KernelOp kernel) {
  std::array<SmallVector<FileLineColLoc>, 3> kinds;
  kernel.walk([&](Operation *op) {
    auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
    if (place && isa<ContractOp, ReduceOp, ScanOp, MapOp, KernelOp>(op))
      kinds[isa<ContractOp>(op) ? 0 : 1 + !isa<ReduceOp, ScanOp>(op)].push_back(
          place);
  });
  json::Array lines;
  llvm::StringSet<> seen;
  for (FileLineColLoc place :
       llvm::concat<FileLineColLoc>(kinds[0], kinds[1], kinds[2]))
    if (std::string line =
            text("{0}:{1}", place.getFilename().getValue(), place.getLine());
        seen.insert(line).second)
      lines.push_back(json::fixUTF8(line));
  return lines;
}

/// The most that the arrays between kernels take at one time.
static double findWorkspaceBytes(const ScheduledProgram &scheduled) {
  DenseMap<Value, size_t> lastUse;
  for (auto [index, choice] : llvm::enumerate(scheduled.choices))
    KernelOp(choice.kernel).walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        lastUse[operand] = index;
    });
  // An array that kernels update in turn counts once, as the last of them.
  SetVector<Value> kept(
      llvm::from_range,
      getEntry(*scheduled.module).front().back().getOperands());
  for (size_t next = 0; next < kept.size(); ++next)
    if (auto kernel = kept[next].getDefiningOp<KernelOp>();
        kernel && kernel.getUpdated())
      kept.insert(kernel.getUpdated());
  std::vector<double> live(scheduled.choices.size() + 1);
  for (auto [index, choice] : llvm::enumerate(scheduled.choices)) {
    KernelOp kernel = choice.kernel;
    for (Value array : kernel.getResults())
      for (size_t at = index + bool(kernel.getUpdated());
           !kept.contains(array) && at <= lastUse.lookup_or(array, index); ++at)
        live[at] += scheduled.sizes.getBytes(arrayTypeOf(array));
  }
  return *llvm::max_element(live);
}

static json::Object toJSON(const Choice &choice, const KernelCost &cost) {
  json::Array derivation, runnersUp;
  for (const std::string &line : getDerivation(choice.kernel))
    derivation.push_back(json::fixUTF8(line));
  for (const Candidate &candidate : llvm::drop_begin(choice.search.ranking))
    runnersUp.push_back(
        json::Object{{"parameters", toJSON(candidate.parameters)},
                     {"seconds", candidate.prediction.seconds},
                     {"lost_because", candidate.verdict}});
  return json::Object{
      {"name", json::fixUTF8(choice.name)},
      {"parameters", toJSON(choice.search.ranking.front().parameters)},
      {"derivation", std::move(derivation)},
      {"lines", listLines(choice.kernel)},
      {"formulas", json::Object{{"values", toJSON(cost.values)},
                                {"bytes", toJSON(cost.bytes)}}},
      {"predicted", toJSON(cost.numbers.value())},
      {"runners_up", std::move(runnersUp)}};
}

json::Object Explanation::toJSON() const {
  json::Array list;
  for (auto [choice, cost] : llvm::zip(scheduled.choices, kernels))
    list.push_back(ncd::toJSON(choice, cost));
  func::FuncOp function = getEntry(*scheduled.module);
  json::Array inPlace;
  for (auto [argument, result, obstacle] : getReplacements(function))
    if (obstacle.empty())
      inPlace.push_back(json::Object{{"argument", argument.getArgNumber()},
                                     {"result", result}});
  const Gpu &gpu = scheduled.gpu;
  json::Object object{
      {"version", Plan::version},
      {"gpu", json::Object{{"name", gpu.name},
                           {"target", gpu.target},
                           {"sms", gpu.sms}}},
      {"seconds", seconds},
      {"workspace_bytes", toCount(findWorkspaceBytes(scheduled))},
      {"in_place", std::move(inPlace)},
      {"kernels", std::move(list)}};
  if (const UnfusedCost &unfused = scheduled.unfused; unfused.kernels)
    object["unfused"] = json::Object{{"kernels", unfused.kernels},
                                     {"bytes", toCount(unfused.bytes)},
                                     {"seconds", unfused.seconds}};
  return object;
}

} // namespace ncd
