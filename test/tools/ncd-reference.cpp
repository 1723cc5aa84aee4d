//===- ncd-reference.cpp - Run or compare programs on the CPU -------------===//
//
//   ncd-reference P.mlir --input a.npy --output o.npy [--exact]
//   ncd-reference P.mlir --against Q.mlir [--exact] [--tolerance T]
//   ncd-reference P.mlir --gradient Q.mlir     checks Q by finite differences
//   ncd-reference P.mlir                       prints the results
//
// Without `--input`, each public function runs on seeded random data. An
// argument's `test.shape = [...]` gives its shape, in which a dynamic size is
// otherwise 5, and `test.range = [low, high]` gives the range of its integers.
//
//===----------------------------------------------------------------------===//

#include "ncd/Dialect/Diagram/IR/Diagram.h"
#include "ncd/Reference/Reference.h"
#include "ncd/Registration.h"
#include "ncd/Runtime/Npy.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"

#include <cmath>
#include <random>

using namespace mlir;
using ncd::runtime::Array;
namespace cl = llvm::cl;

namespace {
struct Options {
  cl::opt<std::string> program{cl::Positional, cl::init("-"),
                               cl::desc("<program>")};
  cl::list<std::string> against{
      "against",
      cl::desc("A program whose functions must give the same results")};
  cl::list<std::string> inputs{"input",
                               cl::desc("A .npy file for each argument")};
  cl::list<std::string> outputs{"output",
                                cl::desc("A .npy file for each result")};
  cl::opt<std::string> gradient{
      "gradient", cl::desc("A program with the reverse of each function")};
  cl::opt<double> jitter{
      "jitter", cl::desc("Take the gradient about this far from the inputs, "
                         "clear of the kinks that equal values make")};
  cl::opt<bool> exact{"exact", cl::desc("Compute every float as an f64")};
  cl::opt<double> tolerance{
      "tolerance", cl::init(1e-5),
      cl::desc("The error allowed, relative to a result's largest element")};
  llvm::ExitOnError check{"error: "};
};
} // namespace

static Array makeInput(Options &options, func::FuncOp function,
                       unsigned number) {
  Type type = function.getArgumentTypes()[number];
  if (auto array = dyn_cast<ncd::diagram::ArrayType>(type))
    type = RankedTensorType::get(array.getShape(), array.getElementType());
  auto tensor = dyn_cast<RankedTensorType>(type);
  auto element = ncd::getRuntimeType(getElementTypeOrSelf(type));
  if (!tensor || !element)
    options.check(llvm::createStringError("an argument is not an array"));
  auto known = element.value_or(ncd::runtime::ElementType::F32);
  if (number < options.inputs.size())
    return options.check(ncd::runtime::readNpy(options.inputs[number], known));

  auto getList = [&](StringRef name, ArrayRef<int64_t> otherwise) {
    auto list = function.getArgAttrOfType<ArrayAttr>(number, name);
    return list ? extractFromIntegerArrayAttr<int64_t>(list)
                : SmallVector<int64_t>(otherwise);
  };
  SmallVector<int64_t> shape = getList("test.shape", tensor.getShape());
  llvm::replace(shape, ShapedType::kDynamic, int64_t(5));
  SmallVector<int64_t> range =
      getList("test.range", {0, tensor.getElementType().isInteger(1) ? 1 : 3});
  std::mt19937_64 random(number + 1);
  std::normal_distribution<double> normal;
  std::uniform_int_distribution<int64_t> uniform(range.front(), range.back());
  std::vector<double> values(ShapedType::getNumElements(shape));
  bool integral = !isFloat(known) || function.getArgAttr(number, "test.range");
  for (double &value : values)
    value = integral ? double(uniform(random)) : normal(random);
  return options.check(
      Array::fromDoubles(known, ArrayRef(shape).vec(), values));
}

static LogicalResult compare(const Array &wanted, const Array &got,
                             double tolerance, const Twine &name) {
  if (wanted.getShape() != got.getShape() ||
      wanted.getType() != got.getType()) {
    llvm::errs() << name << " differs in shape or type\n";
    return failure();
  }
  std::vector<double> left = wanted.toDoubles(), right = got.toDoubles();
  double limit = 0;
  for (double value : left)
    if (std::isfinite(value) && isFloat(wanted.getType()))
      limit = std::max(limit, std::abs(value) * tolerance);
  for (auto [place, a, b] : llvm::enumerate(left, right)) {
    if (a == b || std::abs(a - b) <= limit || (std::isnan(a) && std::isnan(b)))
      continue;
    llvm::errs() << name << " has " << b << " at " << place << ", not " << a
                 << "\n";
    return failure();
  }
  return success();
}

static LogicalResult run(Options &options, func::FuncOp function,
                         ArrayRef<OwningOpRef<ModuleOp>> others) {
  auto precision =
      options.exact ? ncd::Precision::Exact : ncd::Precision::AsWritten;
  std::vector<Array> inputs;
  for (unsigned number : llvm::seq(function.getNumArguments()))
    inputs.push_back(makeInput(options, function, number));
  auto results = ncd::runReference(function, inputs, precision);
  if (failed(results))
    return failure();
  for (auto [path, result] : llvm::zip(options.outputs, *results))
    options.check(ncd::runtime::writeFilesAtomically(
        {{path, [&](raw_ostream &os) { writeNpy(result, os); }}}));
  for (const Array &result : *results) {
    if (!others.empty() || !options.outputs.empty())
      break;
    llvm::outs() << function.getName() << ":";
    for (double value : result.toDoubles())
      llvm::outs() << llvm::format(" %.9g", value);
    llvm::outs() << "\n";
  }
  for (const OwningOpRef<ModuleOp> &other : others) {
    auto twin = other.get().lookupSymbol<func::FuncOp>(function.getName());
    FailureOr<std::vector<Array>> given;
    if (twin)
      given = ncd::runReference(twin, inputs, precision);
    if (failed(given) || given->size() != results->size())
      return emitError(function.getLoc(),
                       "the other program lacks these results");
    for (auto [number, wanted, got] : llvm::enumerate(*results, *given))
      if (failed(
              compare(wanted, got, options.tolerance,
                      "result " + Twine(number) + " of " + function.getName())))
        return failure();
  }
  return success();
}

/// `array + step * direction`, as an f64 array. Integers stay as they are.
static Array move(Options &options, const Array &array, double step = 0,
                  ArrayRef<double> direction = {}) {
  std::vector<double> values = array.toDoubles();
  for (auto [value, change] : llvm::zip(values, direction))
    value += step * change;
  auto type = isFloat(array.getType()) ? ncd::runtime::ElementType::F64
                                       : array.getType();
  return options.check(Array::fromDoubles(type, array.getShape(), values));
}

static double dot(const Array &array, ArrayRef<double> weights) {
  double sum = 0;
  for (auto [value, weight] : llvm::zip(array.toDoubles(), weights))
    sum += value * weight;
  return sum;
}

/// Calls the reverse of `name`, whether or not it was split.
static FailureOr<std::vector<Array>> runReverse(ModuleOp module, StringRef name,
                                                std::vector<Array> inputs,
                                                std::vector<Array> cotangents) {
  auto backward = module.lookupSymbol<func::FuncOp>(name);
  if (auto forward =
          module.lookupSymbol<func::FuncOp>(name.str() + "_forward")) {
    auto kept = ncd::runReference(forward, inputs, ncd::Precision::Exact);
    if (failed(kept))
      return failure();
    llvm::move(*kept, std::back_inserter(inputs));
    backward = module.lookupSymbol<func::FuncOp>(name.str() + "_backward");
  }
  if (!backward)
    return emitError(module.getLoc(), "there is no reverse of ") << name;
  llvm::move(cotangents, std::back_inserter(inputs));
  return ncd::runReference(backward, inputs, ncd::Precision::Exact);
}

/// Compares the slope of `cotangents · results` along a random direction with
/// `gradients · direction`.
static LogicalResult checkGradient(Options &options, func::FuncOp function,
                                   ModuleOp reversed) {
  constexpr double step = 1e-6;
  std::mt19937_64 random;
  auto draw = [&](const Array &like) {
    std::vector<double> values(isFloat(like.getType()) ? like.getNumElements()
                                                       : 0);
    for (double &value : values)
      value = std::normal_distribution<double>()(random);
    return values;
  };
  std::vector<Array> inputs, ahead, behind, cotangents;
  std::vector<std::vector<double>> directions;
  for (unsigned number : llvm::seq(function.getNumArguments())) {
    Array &input = inputs.emplace_back(makeInput(options, function, number));
    if (options.jitter != 0)
      input = move(options, input, options.jitter, draw(input));
    std::vector<double> direction = draw(input);
    ahead.push_back(move(options, input, step, direction));
    behind.push_back(move(options, input, -step, direction));
    if (isFloat(input.getType()))
      directions.push_back(direction);
  }
  auto above = ncd::runReference(function, ahead, ncd::Precision::Exact);
  auto below = ncd::runReference(function, behind, ncd::Precision::Exact);
  if (failed(above) || failed(below))
    return failure();
  double wanted = 0, got = 0, scale = 0;
  for (auto [high, low] : llvm::zip(*above, *below)) {
    if (!isFloat(high.getType()))
      continue;
    std::vector<double> weights = draw(high);
    wanted += (dot(high, weights) - dot(low, weights)) / (2 * step);
    cotangents.push_back(options.check(
        Array::fromDoubles(high.getType(), high.getShape(), weights)));
  }
  auto gradients = runReverse(reversed, function.getName(), std::move(inputs),
                              std::move(cotangents));
  if (failed(gradients))
    return failure();
  for (auto [gradient, direction] : llvm::zip(*gradients, directions)) {
    got += dot(gradient, direction);
    scale += std::abs(dot(gradient, direction));
  }
  if (std::abs(got - wanted) <= options.tolerance * scale + 1e-8)
    return success();
  return emitError(function.getLoc(), "the gradients give a slope of ")
         << got << ", but finite differences give " << wanted;
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Options options;
  cl::ParseCommandLineOptions(argc, argv, "Runs programs on the CPU\n");
  DialectRegistry registry;
  ncd::registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  std::vector<OwningOpRef<ModuleOp>> modules;
  modules.push_back(parseSourceFile<ModuleOp>(options.program, &context));
  for (const std::string &path : options.against)
    modules.push_back(parseSourceFile<ModuleOp>(path, &context));
  if (!options.gradient.empty())
    modules.push_back(parseSourceFile<ModuleOp>(options.gradient, &context));
  if (llvm::any_of(modules, [](const auto &module) { return !module; }))
    return 1;
  bool good = true;
  for (func::FuncOp function : modules.front()->getOps<func::FuncOp>())
    if (function.isPublic())
      good &=
          succeeded(options.gradient.empty()
                        ? run(options, function, ArrayRef(modules).drop_front())
                        : checkGradient(options, function, *modules.back()));
  return good ? 0 : 1;
}
