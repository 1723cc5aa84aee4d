//===- Compare.cpp - One program on several GPUs, or in several types -----===//

#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"
#include "ncd/Driver/Explain.h"
#include "ncd/Schedule/Text.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace ncd::diagram;
namespace json = llvm::json;

namespace ncd {

static FloatType parseFloatType(StringRef name, MLIRContext *context) {
  return llvm::StringSwitch<FloatType>(name)
      .Case("f32", Float32Type::get(context))
      .Case("f16", Float16Type::get(context))
      .Case("bf16", BFloat16Type::get(context))
      .Cases({"fp8", "f8E4M3FN"}, Float8E4M3FNType::get(context))
      .Case("f8E5M2", Float8E5M2Type::get(context))
      .Default(nullptr);
}

/// A cast whose types have changed may now go the other way, or nowhere.
static void repairCast(Operation *op) {
  OpBuilder builder(op);
  Value result = op->getResult(0);
  result.replaceAllUsesWith(convertScalar(builder, op->getLoc(),
                                          op->getOperand(0), result.getType()));
  op->erase();
}

static FloatType getNarrowestFloat(func::FuncOp function) {
  FloatType narrowest;
  for (Type type : function.getArgumentTypes())
    if (auto real = dyn_cast<FloatType>(cast<ArrayType>(type).getElementType()))
      if (!narrowest || real.getWidth() < narrowest.getWidth())
        narrowest = real;
  return narrowest;
}

static LogicalResult retype(ModuleOp program, FloatType to) {
  func::FuncOp function = getEntry(program);
  FloatType from = getNarrowestFloat(function);
  if (!from)
    return emitError(function.getLoc(),
                     "there is no float argument to give the type ")
           << to;
  auto convert = [&](APFloat value) {
    bool inexact = false;
    value.convert(to.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                  &inexact);
    return value;
  };
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](FloatType type) { return type == from ? to : type; });
  replacer.addReplacement([&](FloatAttr value) {
    return value.getType() == from
               ? FloatAttr::get(to, convert(value.getValue()))
               : value;
  });
  // Costs do not depend on a constant's values.
  replacer.addReplacement([&](ElementsAttr values)
                              -> std::pair<Attribute, WalkResult> {
    if (values.getElementType() != from)
      return {values, WalkResult::skip()};
    SmallVector<APFloat> filler(values.getNumElements(), convert(APFloat(1.0)));
    if (!filler.empty())
      filler.front().changeSign();
    return {DenseElementsAttr::get(values.getShapedType().clone(to), filler),
            WalkResult::skip()};
  });
  replacer.recursivelyReplaceElementsIn(program, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  program.walk([](Operation *op) {
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      repairCast(op);
  });
  return verify(program);
}

FailureOr<Comparison> Comparison::compute(ModuleOp program,
                                          const CompileOptions &options,
                                          ArrayRef<std::string> variants) {
  Comparison comparison;
  for (StringRef variant : variants) {
    size_t colon = variant.rfind(':');
    FloatType type =
        parseFloatType(variant.substr(colon + 1), program.getContext());
    StringRef gpu = !type                      ? variant
                    : colon == StringRef::npos ? ""
                                               : variant.take_front(colon);
    CompileOptions varied = options;
    if (!gpu.empty())
      varied.gpu = {.gpu = gpu.str(), .sms = options.gpu.sms};
    OwningOpRef<ModuleOp> copy = program.clone();
    if (type && failed(retype(*copy, type)))
      return failure();
    FailureOr<ScheduledProgram> scheduled = scheduleProgram(*copy, varied);
    if (failed(scheduled))
      return failure();
    comparison.columns.emplace_back(variant.str(),
                                    Explanation(std::move(*scheduled)));
  }
  return comparison;
}

void Comparison::print(raw_ostream &os) const {
  Table table{{""},
              {"GPU"},
              {"kernels"},
              {"traffic"},
              {"predicted time"},
              {"tensor rate"},
              {"energy"},
              {"slowest kernel"},
              {"its bottleneck"}};
  for (const auto &[title, column] : columns) {
    std::vector<std::string> cells{
        title,
        column.scheduled.gpu.title,
        std::to_string(column.kernels.size()),
        bytes(column.bytes),
        seconds(column.seconds),
        quantity(column.seconds > 0 ? column.tensorFlops / column.seconds : 0,
                 "FLOP/s"),
        quantity(column.joules, "J")};
    auto slowest = llvm::max_element(
        column.kernels, [](const KernelCost &a, const KernelCost &b) {
          return a.numbers.value().prediction.seconds <
                 b.numbers.value().prediction.seconds;
        });
    if (slowest != column.kernels.end()) {
      const KernelCost::Numbers &numbers = slowest->numbers.value();
      cells.push_back(spell(getParameters(slowest->model, numbers.binding)));
      cells.push_back(getBottleneck(numbers.prediction).str());
    }
    for (auto [row, cell] : llvm::zip(table, cells))
      row.push_back(cell);
  }
  for (const std::string &line : layOut(table))
    os << line << "\n";
}

json::Object Comparison::toJSON() const {
  json::Array list;
  for (const auto &[title, column] : columns) {
    json::Object object = column.toJSON();
    object["variant"] = json::fixUTF8(title);
    list.push_back(std::move(object));
  }
  return json::Object{{"version", Plan::version},
                      {"variants", std::move(list)}};
}

} // namespace ncd
