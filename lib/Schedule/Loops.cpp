//===- Loops.cpp - A kernel as pseudocode ---------------------------------===//

#include "Names.h"
#include "ncd/Dialect/Diagram/Analysis/Pieces.h"
#include "ncd/Dialect/Diagram/IR/Merges.h"
#include "ncd/Dialect/Diagram/IR/Origin.h"
#include "ncd/Dialect/Diagram/IR/Scans.h"
#include "ncd/Schedule/Report.h"
#include "ncd/Schedule/Text.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {

static std::string nameGlobal(Value array) {
  if (auto argument = dyn_cast<BlockArgument>(array)) {
    if (isa<KernelOp>(argument.getOwner()->getParentOp()))
      return text("out{0}", argument.getArgNumber());
    StringRef name = getGivenName(argument);
    return name.empty() ? text("arg{0}", argument.getArgNumber()) : name.str();
  }
  if (auto kernel = array.getDefiningOp<KernelOp>())
    return text("{0}.out{1}", kernel.getName(),
                cast<OpResult>(array).getResultNumber());
  return "constant";
}

/// Constants and positions stand for themselves.
static std::string nameLiteral(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto constant = dyn_cast_if_present<ConstantOp>(op)) {
    if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
      return text("{0}", llvm::format("%g", real.getValueAsDouble()));
    if (auto whole = dyn_cast<IntegerAttr>(constant.getValue()))
      return llvm::toString(whole.getValue(), 10,
                            !whole.getType().isInteger(1));
  }
  if (auto index = dyn_cast_if_present<IndexOp>(op))
    return index.getAxis().name.str();
  if (auto extent = dyn_cast_if_present<ExtentOp>(op))
    return text("size({0})", extent.getAxis());
  if (auto piece = dyn_cast_if_present<PieceOp>(op))
    return text("{0}({1})", value == piece.getFirst() ? "first" : "last",
                piece.getAxis());
  return "";
}

Names::Names(const KernelModel &model) {
  llvm::StringSet<> taken;
  for (const KernelModel::Transfer &transfer : model.transfers) {
    names[transfer.array] = nameGlobal(transfer.array);
    if (transfer.back)
      continue;
    std::string name = StringRef(names[transfer.array]).upper();
    while (!taken.insert(name).second)
      name += "'";
    names[model.variables[transfer.variable].value] = name;
  }
  unsigned accumulators = 0, others = 0;
  for (const KernelModel::Variable &variable : model.variables) {
    Value value = variable.value;
    std::string name = get(value).empty() ? nameLiteral(value) : get(value);
    if (auto stream = value.getDefiningOp<StreamOp>())
      name = get(stream.getStep().getArgument(
          cast<OpResult>(value).getResultNumber()));
    else if (isa<BlockArgument>(value) && !getGivenName(value).empty())
      name = getGivenName(value);
    else if (name.empty())
      name = isa<BlockArgument>(value) ? text("a{0}", accumulators++)
                                       : text("t{0}", others++);
    names[value] = name;
    auto tile = llvm::map_range(variable.dims, [&](unsigned dim) {
      return model.dims[dim].axis.getValue();
    });
    axes[value] = tile.empty() ? "" : "[" + llvm::join(tile, ", ") + "]";
  }
}

namespace {

struct LoopPrinter {
  const KernelCost &cost;
  Names names;
  std::vector<std::string> lines;

  std::string list(ValueRange values) const {
    return llvm::join(
        llvm::map_to_vector(values,
                            [&](Value value) { return names.get(value); }),
        ", ");
  }
  void add(unsigned depth, const std::string &line) {
    lines.push_back(std::string(2 * size_t(depth), ' ') + line);
  }
  std::string getSubloop(ContractOp op) const;
  std::string describe(Operation *op) const;
  void printStream(StreamOp op, unsigned depth);
  void printBlock(Block &block, ValueRange results, unsigned depth);
};

} // namespace

static std::string listAxes(ArrayAttr axes) {
  return llvm::join(axes.getAsValueRange<StringAttr>(), ", ");
}

static std::string listRelabels(Operation *op) {
  return llvm::join(
      llvm::map_to_vector(
          getRelabels(op),
          [](RelabelAttr relabel) {
            auto name = dyn_cast<StringAttr>(relabel.getSize());
            return text(
                "{0} by {1}", relabel.getAxis().name.getValue(),
                name ? name.str()
                     : std::to_string(
                           cast<IntegerAttr>(relabel.getSize()).getInt()));
          }),
      ", ");
}

/// The instructions that one warp or warpgroup issues for a matrix product.
std::string LoopPrinter::getSubloop(ContractOp op) const {
  const KernelModel &model = cost.model;
  for (auto [index, product] : llvm::enumerate(model.products)) {
    if (product.op != op || !cost.numbers)
      continue;
    const Placement &placement =
        cost.numbers->resources.mapping.getPlacement(index);
    auto axis = [&](unsigned dim) { return model.dims[dim].axis.getValue(); };
    if (!placement.instruction)
      return text("subloop of each thread: {0} by 1, fma", axis(product.k));
    bool groups = placement.isAsynchronous();
    const Binding &binding = cost.numbers->binding;
    int64_t columns = model.getTile(product.n, binding) *
                      placement.warpsAlongM / binding.warps;
    return text("subloop of each {0}: {1} by {2}, {3} by {4}, {5} by {6}, {7}",
                groups ? "warpgroup" : "warp", axis(product.k),
                placement.instruction->k, axis(product.m),
                placement.instruction->m, axis(product.n),
                groups ? std::min(columns, cost.numbers->resources.mapping.roles
                                               .getWidestInstruction())
                       : placement.instruction->n,
                groups ? "wgmma" : "mma.sync");
  }
  return "";
}

std::string LoopPrinter::describe(Operation *op) const {
  return llvm::TypeSwitch<Operation *, std::string>(op)
      .Case([&](TransferOp transfer) {
        return text("transfer {0} to {1}{2}", names.get(transfer.getSource()),
                    stringifyLevel(transfer.getType().getLevel()),
                    transfer.getIndices().empty()
                        ? ""
                        : ", at " + list(transfer.getIndices()));
      })
      .Case([&](ContractOp product) {
        return text("{0} · {1} over {2}", names.get(product.getLhs()),
                    names.get(product.getRhs()), listAxes(product.getAxes()));
      })
      .Case([&](ReduceOp reduction) {
        return text(
            "{0} of {1} over {2}", stringifyCombiner(reduction.getCombiner()),
            names.get(reduction.getInput()), listAxes(reduction.getAxes()));
      })
      .Case([&](ScanOp scan) {
        std::string line = text("running {0} of {1} along {2}",
                                stringifyScanCombiner(scan.getCombiner()),
                                names.get(scan.getInput()), scan.getAxis());
        if (scan.getDecay())
          line += ", decayed by " + names.get(scan.getDecay());
        if (scan.getStart())
          line += ", from " + names.get(scan.getStart());
        return line + (scan.getBackward() ? ", backward" : "") +
               (scan.getExclusive() ? ", exclusive" : "") +
               (crossesBlocks(scan) ? ", after the earlier blocks" : "");
      })
      .Case([&](MapOp map) {
        SetVector<StringRef> scalars;
        for (Operation &scalar : map.getBody()->without_terminator())
          if (!isa<arith::ConstantOp>(scalar))
            scalars.insert(scalar.getName().stripDialect());
        return text("‹{0}›({1})", llvm::join(scalars, " "),
                    list(map.getInputs()));
      })
      .Default([](Operation *) { return ""; });
}

void LoopPrinter::printStream(StreamOp op, unsigned depth) {
  if (op.getNumResults())
    add(depth, list(op.getResults()) + " = " + list(op.getInits()));
  std::string line = "stream " + listRelabels(op);
  if (op.isBackward())
    line += ", backward";
  if (op->hasAttr(rareAttrName))
    line += ", only if a row fails its check";
  else if (op.getLower())
    line += text(", from {0} to {1}", names.get(op.getLower()),
                 names.get(op.getUpper()));
  if (op.getSplit())
    line +=
        text(", split along {0}", op.getSplitAttr().getAxis().name.getValue());
  KernelOp kernel = cost.model.kernel;
  bool merged = op == findMergedStream(kernel);
  if (merged)
    line += text(", split among {0} blocks",
                 kernel.getParameter("splits").value_or(1));
  add(depth, line + ":");
  printBlock(op.getStep().front(), op.getResults(), depth + 1);
  if (merged)
    add(depth, text("store {0}; the last block to do so merges all in order, "
                    "and goes on alone",
                    list(op.getResults())));
}

void LoopPrinter::printBlock(Block &block, ValueRange results, unsigned depth) {
  for (Operation &op : block) {
    if (auto stream = dyn_cast<StreamOp>(op)) {
      printStream(stream, depth);
    } else if (auto choice = dyn_cast<IfOp>(op)) {
      add(depth, "if " + names.get(choice.getCondition()) + ":");
      printBlock(choice.getThenRegion().front(), choice.getResults(),
                 depth + 1);
      add(depth, "else:");
      printBlock(choice.getElseRegion().front(), choice.getResults(),
                 depth + 1);
    } else if (auto back = dyn_cast<TransferBackOp>(op)) {
      add(depth,
          text(back.adds() ? "add {0} to {1}, after the earlier blocks"
                           : "transfer {0} back to {1}",
               names.get(back.getValue()), names.get(back.getDestination())));
    } else if (isa<YieldOp>(op) && !results.empty()) {
      add(depth, list(results) + " = " + list(op.getOperands()));
    } else if (std::string line = describe(&op); !line.empty()) {
      add(depth, names.getIndexed(op.getResult(0)) + " = " + line);
      if (auto product = dyn_cast<ContractOp>(op))
        if (std::string subloop = getSubloop(product); !subloop.empty())
          add(depth + 1, subloop);
    }
  }
}

Section describeLoops(const KernelCost &cost) {
  LoopPrinter printer{cost, Names(cost.model)};
  GroupOp group = KernelOp(cost.model.kernel).getGroup();
  printer.add(0, group.getAxes().empty()
                     ? "in one block:"
                     : "group " + listRelabels(group) + ":");
  printer.printBlock(*group.getBody(), {}, 1);
  return {"Loops", printer.lines};
}

} // namespace ncd
