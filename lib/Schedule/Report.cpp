//===- Report.cpp - A kernel's derivation and cost, in words --------------===//

#include "ncd/Schedule/Report.h"

#include "Names.h"
#include "ncd/Schedule/Text.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {
namespace {

using Lines = std::vector<std::string>;
constexpr unsigned none = KernelModel::none;

struct Reporter {
  const KernelCost &cost;
  const KernelModel &model;
  const Gpu &gpu;
  Names names;
  /// Null while sizes are unbound.
  const KernelCost::Numbers *numbers;
  /// The values of axes and parameters.
  Formula::Values values;

  /// A block can use all of an SM's shared memory and registers.
  double getChipBytes() const {
    return double(gpu.sharedBytesPerBlock + 4 * gpu.registersPerSm);
  }
  double tile(unsigned dim) const {
    return double(model.getTile(dim, numbers->binding));
  }
  std::string equate(StringRef name, const Formula &formula,
                     StringRef unit) const;
  std::string getType(unsigned variable) const;
  unsigned getMainScope() const;
  unsigned getRows(unsigned scope) const;

  Lines describeTransfers() const;
  void describeBound(Lines &lines) const;
  Lines describeLevels() const;
  void describeRidge(Lines &lines) const;
  Lines describeConfiguration() const;
  void describeFit(Lines &lines) const;
  Lines describeClocks() const;
  void describeCeiling(Lines &lines, unsigned scope, double clocks,
                       double flops) const;
  Lines describeTime() const;
};

} // namespace

std::string Reporter::equate(StringRef name, const Formula &formula,
                             StringRef unit) const {
  if (!numbers)
    return text("{0} = {1} {2}", name, formula.str(), unit);
  return text("{0} = {1} = {2} {3}", name, formula.str(),
              count(formula.evaluate(values)), unit);
}

std::string Reporter::getType(unsigned variable) const {
  return text("{0}",
              arrayTypeOf(model.variables[variable].value).getElementType());
}

Lines Reporter::describeTransfers() const {
  const SymbolicCost &inValues = cost.values, &inBytes = cost.bytes;
  Lines lines{equate("H", inValues.transfers, "values"),
              equate("M", inValues.memory, "values, at least"),
              equate("H(global)", inBytes.transfers, "bytes")};
  auto add = [&](StringRef name, const Formula &formula, StringRef unit) {
    if (!formula.isZero())
      lines.push_back(equate(name, formula, unit));
  };
  add("H(shared)", inBytes.sharedTransfers, "bytes");
  add("H(registers)", inBytes.registerTransfers, "bytes");
  add("M(shared)", inBytes.sharedMemory, "bytes, in one stage");
  add("M(registers)", inBytes.registerMemory, "bytes");
  add("F", inValues.flops, "FLOPs in matrix products");
  describeBound(lines);
  return lines;
}

void Reporter::describeBound(Lines &lines) const {
  const std::optional<TransferBound> &bound = cost.values.bound;
  if (!bound || !cost.bytes.bound)
    return lines.push_back(
        "H*(M) has no closed form: the sizes do not share one array");
  if (bound->alpha.isZero())
    return lines.push_back("H*(M) = H: no size changes it");
  for (const auto &[size, best] : bound->bestSizes)
    lines.push_back(text("best {0} = {1}", size, best.str()));
  lines.push_back(text("H*(M) = {0} values, so β = {1}",
                       bound->getFormula().str(), number(bound->beta)));
  lines.push_back(text("H*(M) = {0} bytes, with M in bytes",
                       cost.bytes.bound->getFormula().str()));
  lines.push_back(
      text("halving the bytes of a value gains {0}× on the term in M",
           number(std::pow(2, 1 + bound->beta))));
  if (!numbers)
    return;
  double chosen = cost.bytes.transfers.evaluate(values);
  double memory = cost.bytes.memory.evaluate(values);
  if (chosen > 0)
    lines.push_back(
        text("H is {0}× H* at its own M of {1}, and {2}× H* at an SM's {3}",
             number(chosen / cost.bytes.bound->evaluate(memory)), bytes(memory),
             number(chosen / cost.bytes.bound->evaluate(getChipBytes())),
             bytes(getChipBytes())));
}

/// Each level's transfers are bounded by the memory of the one below it.
Lines Reporter::describeLevels() const {
  Lines lines;
  if (const std::optional<TransferBound> &bound = cost.bytes.bound) {
    Table table{{"from", "into", "M", "H*(M)", "rate", "time"}};
    double total = 0;
    auto add = [&](const char *from, const char *into, double memory,
                   double rate) {
      double moved = bound->evaluate(memory);
      total += moved / rate;
      table.push_back({from, into, bytes(memory), bytes(moved),
                       quantity(rate, "B/s"), seconds(moved / rate)});
    };
    add("DRAM", "L2", double(gpu.l2Bytes), gpu.dramBytesPerSecond);
    add("L2", "an SM", getChipBytes(), gpu.l2BytesPerSecond);
    lines = layOut(table);
    lines.push_back("weighted total: " + seconds(total));
    auto getSaving = [&](double size, double rate) {
      return bound->getClusterSaving(getChipBytes(), size,
                                     gpu.dramBytesPerSecond, rate);
    };
    if (gpu.cluster2BytesPerSecond > 0 && gpu.cluster4BytesPerSecond > 0 &&
        !bound->alpha.isZero()) {
      double two = getSaving(2, gpu.cluster2BytesPerSecond);
      double four = getSaving(4, gpu.cluster4BytesPerSecond);
      lines.push_back(text("without L2, a cluster of 2 would save {0} and one "
                           "of 4 {1}: {2} is best",
                           seconds(two), seconds(four),
                           std::max(two, four) <= 0 ? "none"
                           : two >= four            ? "2"
                                                    : "4"));
    }
  }
  describeRidge(lines);
  return lines;
}

/// Where arithmetic comes to take as long as DRAM.
void Reporter::describeRidge(Lines &lines) const {
  const std::optional<TransferBound> &bound = cost.bytes.bound;
  Placement placement;
  if (!model.products.empty())
    placement =
        numbers ? numbers->resources.mapping.getPlacement(0)
                : placeLargeProduct(model.products[0].operands,
                                    model.products[0].sums, gpu, model.tf32);
  if (!placement.instruction) {
    double perByte =
        gpu.perSecond(2 * gpu.aluOpsPerClock) / gpu.dramBytesPerSecond;
    double moved = numbers ? cost.bytes.transfers.evaluate(values) : 0;
    double written = 0;
    for (auto [index, transfer] : llvm::enumerate(model.transfers))
      if (numbers && transfer.back)
        written = std::max(written, numbers->counts.elements[index]);
    if (written > 0)
      lines.push_back(text("compute-bound from {0} operations for each element "
                           "of the result; it has {1}",
                           number(perByte * moved / written),
                           number(numbers->prediction.scalarOps / written)));
    return;
  }
  double ridge =
      gpu.perSecond(placement.getFlopsPerClock(gpu)) / gpu.dramBytesPerSecond;
  lines.push_back(text(
      "{0}-bit tensor cores are compute-bound from {1} FLOPs a byte of DRAM",
      placement.operands.getIntOrFloatBitWidth(), number(ridge)));
  if (!bound || bound->alpha.isZero() || !numbers)
    return;
  Formula::Values scratch = values;
  double flops = cost.bytes.flops.evaluate(values);
  if (flops == 0)
    return;
  lines.push_back(text("that takes M ≥ {0:f1} KiB",
                       bound->getMemoryFor(flops / ridge) / 1024));
  if (bound->fixed.getTerms().size() == 1)
    lines.back() +=
        text(", and {0} ≥ {1}",
             (cost.bytes.flops * bound->fixed.power(-1, scratch)).str(),
             number(ridge));
}

Lines Reporter::describeConfiguration() const {
  const Resources &resources = numbers->resources;
  const KernelMapping &mapping = resources.mapping;
  const MatrixInstruction &best = gpu.getArch().instructions.front();
  Lines lines{spell(getParameters(model, numbers->binding))};
  for (const KernelModel::Parameter &parameter : model.parameters)
    if (parameter.divisor > 1)
      lines.push_back(text("{0} must be a multiple of {1}{2}",
                           parameter.name.getValue(), parameter.divisor,
                           parameter.rows && best.warps > 1
                               ? text(", and of {0} for warpgroups", best.m)
                               : ""));
  for (const KernelModel::Transfer &transfer : model.transfers) {
    const KernelModel::Variable &variable = model.variables[transfer.variable];
    for (auto [dim, stride] : llvm::zip(variable.dims, transfer.strides))
      if (stride == 1 && model.dims[dim].parameter != none) {
        std::string line = text("{0} coalesces at multiples of {1}",
                                getTileFormula(model, {dim}).str(),
                                128 / variable.elementBytes);
        if (!llvm::is_contained(lines, line))
          lines.push_back(line);
      }
  }
  Table table{{"variable", "size", "type", "level", "copies", "bytes"}};
  auto add = [&](unsigned index, Level level, int64_t copies, double size) {
    const KernelModel::Variable &variable = model.variables[index];
    if (size > 0)
      table.push_back({names.get(variable.value),
                       (getTileFormula(model, variable.dims) *
                        Formula(1 / double(variable.countSharers())))
                           .str(),
                       getType(index), stringifyLevel(level).str(),
                       number(double(copies)), bytes(size)});
  };
  for (auto [index, buffer, choice] : llvm::zip(
           mapping.bufferVariables, mapping.outline.buffers, mapping.buffers))
    if (index != none)
      add(index, Level::Shared, choice.slots,
          double(buffer.bytes * choice.slots));
  for (auto [index, variable] : llvm::enumerate(model.variables))
    if ((variable.dims.size() == 2 || isa<BlockArgument>(variable.value)) &&
        !variable.value.getDefiningOp<StreamOp>())
      add(index, Level::Registers, 1,
          resources.variables[index] * 4 *
              double(WarpSize * numbers->binding.warps));
  if (table.size() > 1)
    llvm::append_range(lines, layOut(table));
  lines.push_back(text("at its fullest: {0} bytes of shared memory, of {1}; "
                       "{2} registers a thread, of {3}",
                       count(double(mapping.sharedBytes)),
                       count(double(gpu.sharedBytesPerBlock)),
                       resources.registers, mapping.registers));
  describeFit(lines);
  lines.push_back(text("resident on an SM: {0} × {1} warps",
                       resources.residentBlocks, mapping.threads / WarpSize));
  if (mapping.persistentBlocks)
    lines.push_back(text("at most {0} blocks start, and loop over the grid",
                         mapping.persistentBlocks));
  return lines;
}

/// More warps of the same rows each need more of the arrays that have those
/// rows, and share the rest.
void Reporter::describeFit(Lines &lines) const {
  const Resources &resources = numbers->resources;
  if (model.products.empty())
    return;
  const KernelMapping &mapping = resources.mapping;
  bool groups = mapping.getPlacement(0).isAsynchronous();
  const char *unit = groups ? "warpgroup" : "warp";
  double warps = groups ? WarpsPerGroup : 1;
  double units = double(numbers->binding.warps) / warps, own = 0;
  for (auto [index, buffer, choice] : llvm::zip(
           mapping.bufferVariables, mapping.outline.buffers, mapping.buffers))
    if (index != none && buffer.kind != Outline::Buffer::Store &&
        llvm::is_contained(model.variables[index].dims, model.products[0].m))
      own += double(buffer.bytes * choice.slots);
  own = std::min(own, double(mapping.sharedBytes));
  double common = double(mapping.sharedBytes) - own;
  double registers = 4 * WarpSize * warps * double(resources.registers);
  double byShared =
      (double(gpu.sharedBytesPerBlock) - common) / std::max(1.0, own / units);
  double byRegisters = 4 * double(gpu.registersPerSm) / registers;
  lines.push_back(text(
      "shared memory is {0} a block plus {1} a {2}; registers are {3} a {2}",
      bytes(common), bytes(own / units), unit, bytes(registers)));
  lines.push_back(text("that allows {0} and {1} {2}s: so {3}", number(byShared),
                       number(byRegisters), unit,
                       number(std::floor(std::min(byShared, byRegisters)))));
}

/// The stream that takes the most steps, or else the group.
unsigned Reporter::getMainScope() const {
  unsigned main = 0;
  for (auto [index, scope] : llvm::enumerate(model.scopes))
    if (scope.kind == KernelModel::Scope::Stream &&
        (main == 0 ||
         numbers->counts.visits[index] > numbers->counts.visits[main]))
      main = index;
  return main;
}

/// The group's axis that is the rows of a scope's products, if there is one.
unsigned Reporter::getRows(unsigned scope) const {
  for (const KernelModel::Product &product : model.products)
    if (model.isWithin(product.scope, scope) &&
        model.dims[product.m].scope == 0)
      return product.m;
  return none;
}

Lines Reporter::describeClocks() const {
  unsigned scope = getMainScope(), rows = getRows(scope);
  const Counts &counts = numbers->counts;
  if (counts.visits[scope] == 0)
    return {};
  auto getWeight = [&](unsigned inner) {
    return !model.isWithin(inner, scope)
               ? 0
               : counts.visits[inner] / counts.visits[scope] /
                     (rows == none ? 1 : tile(rows));
  };
  std::string each = scope ? "step" : "block";
  if (rows != none)
    each = text("{0} and {1}", model.dims[rows].axis.getValue(), each);
  Table table{{"for each " + each, "unit", "operations", "a clock", "clocks"}};
  auto add = [&](const std::string &what, const std::string &unit,
                 double operations, double rate) {
    if (operations > 0)
      table.push_back({what, unit, number(operations), number(rate),
                       number(operations / rate)});
  };
  double tensorClocks = 0, tensorFlops = 0;
  for (auto [index, product] : llvm::enumerate(model.products)) {
    const Placement &placement = numbers->resources.mapping.getPlacement(index);
    double flops = 2 * tile(product.m) * tile(product.n) * tile(product.k) *
                   getWeight(product.scope);
    bool fma = !placement.instruction;
    double rate = placement.getFlopsPerClock(gpu);
    add(names.get(model.variables[product.lhs].value) + " · " +
            names.get(model.variables[product.rhs].value),
        (fma ? "ALU, " : "tensor, ") + getType(product.lhs), flops, rate);
    tensorClocks += fma ? 0 : flops / rate;
    tensorFlops += fma ? 0 : flops;
  }
  double special = 0, f64 = 0, carried = 0, other = 0;
  for (const KernelModel::Work &work : model.work) {
    double elements =
        model.getElements(work, numbers->binding) * getWeight(work.scope);
    bool accumulates =
        work.dims.size() == 2 &&
        llvm::any_of(work.op->getOperands(), llvm::IsaPred<BlockArgument>);
    special += work.special * elements;
    f64 += work.f64 * elements;
    (accumulates ? carried : other) += work.alu * elements;
  }
  add("exp and the like", "special", special, gpu.specialOpsPerClock);
  add("accumulate", "ALU", carried, gpu.aluOpsPerClock);
  add("maps and reductions", "ALU", other, gpu.aluOpsPerClock);
  add("maps and reductions", "ALU, f64", f64, gpu.f64OpsPerClock);
  Lines lines = table.size() > 1 ? layOut(table) : Lines();
  if (tensorClocks > 0)
    describeCeiling(lines, scope, tensorClocks, tensorFlops);
  return lines;
}

/// The best case, in which the tensor cores hide everything else.
void Reporter::describeCeiling(Lines &lines, unsigned scope, double clocks,
                               double flops) const {
  lines.push_back(
      text("{0} tensor clocks: with the rest hidden, a ceiling of {1}",
           number(clocks), quantity(gpu.perSecond(flops / clocks), "FLOP/s")));
  unsigned rows = getRows(scope);
  if (rows == none || scope == 0)
    return;
  double common = 0, own = 0, share = 1;
  // A subloop's step has its share of the enclosing step's transfers.
  if (unsigned dim = model.scopes[scope].dims.back();
      model.dims[dim].outer != none) {
    share = 1 / double(model.getPieces(dim, numbers->binding));
    scope = model.dims[model.dims[dim].outer].scope;
  }
  for (const KernelModel::Transfer &transfer : model.transfers)
    if (model.getStream(transfer.scope) == scope)
      (llvm::is_contained(transfer.dims, rows) ? own : common) +=
          share * model.getElements(transfer.dims, numbers->binding) *
          double(model.variables[transfer.variable].elementBytes) /
          double(model.variables[transfer.variable].countSharers()) *
          double(gpu.sms) / gpu.dramBytesPerSecond;
  double perRow = clocks / gpu.clockHz;
  lines.push_back(text("a step takes {0}, against {1} of transfer from DRAM",
                       seconds(perRow * tile(rows)), seconds(common + own)));
  if (double gain = perRow - own / tile(rows);
      gain > 0 && model.dims[rows].parameter != none)
    lines.back() +=
        text(": compute-bound from {0} = {1}",
             getTileFormula(model, {rows}).str(), number(common / gain));
}

StringRef getBottleneck(const Prediction &prediction) {
  if (prediction.regime == Regime::Overhead)
    return "the launch and latency";
  if (prediction.regime == Regime::Bandwidth)
    return prediction.readBytes + prediction.writeBytes >
                   3 * prediction.dramBytes
               ? "L2"
               : "global memory";
  const Clocks &clocks = prediction.clocks;
  return std::max<std::pair<double, StringRef>>(
             {{clocks.tensor, "the tensor cores"},
              {clocks.special, "the special-function unit"},
              {clocks.alu, "the ALUs"},
              {clocks.issue, "instruction issue"},
              {clocks.shared, "shared memory"}})
      .second;
}

Lines Reporter::describeTime() const {
  const Prediction &prediction = numbers->prediction;
  const Clocks &clocks = prediction.clocks;
  auto busy = [&](double total) { return seconds(total / gpu.perSecond(1)); };
  Lines lines{
      text("reads {0} bytes, writes {1} bytes, issues {2} tensor FLOPs",
           count(prediction.readBytes), count(prediction.writeBytes),
           count(prediction.tensorFlops)),
      text("{0} of that traffic reaches DRAM", bytes(prediction.dramBytes)),
      text("{0} blocks, {1} waves", count(prediction.blocks),
           number(prediction.waves)),
      text("at peak rates: tensor {0}, special {1}, ALU {2}, issue {3}, shared "
           "{4}",
           busy(clocks.tensor), busy(clocks.special), busy(clocks.alu),
           busy(clocks.issue), busy(clocks.shared)),
      text("compute {0}, transfers {1}, waits {2}, launch {3}",
           seconds(prediction.computeSeconds),
           seconds(prediction.transferSeconds),
           seconds(prediction.stallSeconds), seconds(gpu.launchSeconds)),
      text("predicted: {0}", seconds(prediction.seconds))};
  if (prediction.tensorFlops > 0)
    lines.back() +=
        ", " + quantity(prediction.tensorFlops / prediction.seconds, "FLOP/s");
  lines.push_back(text("regime: {0}; the bottleneck is {1}",
                       stringifyRegime(prediction.regime),
                       getBottleneck(prediction)));
  if (prediction.joules > 0)
    lines.push_back(text(
        "energy: {0}, {1} of it in transfers", quantity(prediction.joules, "J"),
        percent(gpu.watts * gpu.transferEnergyShare *
                prediction.transferSeconds / prediction.joules)));
  return lines;
}

std::vector<Section> describeCost(const KernelCost &cost, const Gpu &gpu) {
  Reporter reporter{cost,
                    cost.model,
                    gpu,
                    Names(cost.model),
                    cost.numbers ? &*cost.numbers : nullptr,
                    cost.values.values};
  if (cost.numbers)
    reporter.values =
        withBinding(reporter.values, cost.model, cost.numbers->binding);
  std::vector<Section> sections{{"Transfers", reporter.describeTransfers()},
                                {"Levels", reporter.describeLevels()}};
  if (cost.numbers) {
    sections.push_back({"Configuration", reporter.describeConfiguration()});
    sections.push_back({"Clocks", reporter.describeClocks()});
    sections.push_back({"Time", reporter.describeTime()});
  }
  return sections;
}

Section describeSearch(const SearchResult &search) {
  Table table;
  auto add = [&](const Candidate &candidate) {
    table.push_back({spell(candidate.parameters),
                     seconds(candidate.prediction.seconds),
                     candidate.verdict.empty() ? "chosen" : candidate.verdict});
  };
  llvm::for_each(search.ranking, add);
  if (search.overBudget)
    add(*search.overBudget);
  return {text("Search, over {0} bindings", count(double(search.evaluated))),
          layOut(table)};
}

} // namespace ncd
