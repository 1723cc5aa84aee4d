//===- Compiler.cpp - The compiler, from text to text ---------------------===//

#include "Compiler.h"

#include "ncd/Dialect/Diagram/Analysis/AxisSizes.h"
#include "ncd/Dialect/Diagram/Analysis/Cost/Examples.h"
#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"
#include "ncd/Dialect/Diagram/Transforms/Decompose.h"
#include "ncd/Driver/Draw.h"
#include "ncd/Driver/Explain.h"
#include "ncd/Driver/Tune.h"
#include "ncd/Pipelines/Parse.h"
#include "ncd/Registration.h"
#include "ncd/Reverse/Reverse.h"

using namespace mlir;

namespace ncd::python {

using Outputs = FailureOr<std::vector<std::string>>;

static std::string printed(function_ref<void(raw_ostream &)> print) {
  std::string text;
  llvm::raw_string_ostream os(text);
  print(os);
  return text;
}

/// Runs `action` on the program in a context of its own, so that threads may
/// compile at once.
static Outcome withProgram(const std::string &text,
                           function_ref<Outputs(ModuleOp)> action,
                           Calls calls = Calls::Inline) {
  DialectRegistry registry;
  registerDialects(registry);
  registerPasses();
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, "program"),
                             SMLoc());
  Outcome outcome;
  llvm::raw_string_ostream os(outcome.second);
  SourceMgrDiagnosticHandler handler(sources, &context, os);
  if (OwningOpRef<ModuleOp> program = readProgram(sources, context, calls))
    outcome.first = action(*program);
  return outcome;
}

Outcome convertBytecode(const std::string &file) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  Outcome outcome;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    outcome.second += diagnostic.str();
  });
  if (auto text = convertBytecodeToText({file, "program"}, &context))
    outcome.first = {{text->getBuffer().str()}};
  return outcome;
}

static FailureOr<CompileOptions> parseOptions(ModuleOp program,
                                              const Options &given) {
  CompileOptions options{.gpu = {given.target, given.gpu, given.sms},
                         .sizes = given.sizes,
                         .card = given.card};
  for (const std::string &pin : given.pins)
    if (llvm::Error error =
            Pin::parse(pin).moveInto(options.pins.emplace_back()))
      return emitError(getEntry(program).getLoc(), toString(std::move(error)));
  if (!given.schedule.empty())
    if (llvm::Error error = Plan::parse(given.schedule).moveInto(options.plan))
      return emitError(getEntry(program).getLoc(), toString(std::move(error)));
  return options;
}

Outcome compile(const std::string &text, const Options &given) {
  return withProgram(text, [&](ModuleOp program) -> Outputs {
    FailureOr<CompileOptions> options = parseOptions(program, given);
    if (failed(options))
      return failure();
    FailureOr<runtime::Bundle> bundle = compileProgram(program, *options);
    if (failed(bundle))
      return failure();
    return std::vector{printed([&](raw_ostream &os) { bundle->print(os); })};
  });
}

/// The kernels that `given` leads to, costed at other sizes. Scheduling for
/// those sizes could cut and bind the kernels differently.
static FailureOr<ScheduledProgram>
scheduleAt(ModuleOp program, const Options &given, const Sizes &sizes) {
  FailureOr<CompileOptions> options = parseOptions(program, given);
  if (failed(options))
    return failure();
  FailureOr<ScheduledProgram> planned = scheduleProgram(program, *options);
  if (failed(planned) || sizes.empty())
    return planned;
  auto resize = [&](ModuleOp module) {
    NamedAttrList entries;
    for (const auto &[axis, size] : sizes)
      entries.set(axis, Builder(module).getI64IntegerAttr(size));
    module->setAttr(diagram::NominalSizes::attrName,
                    entries.getDictionary(module.getContext()));
  };
  options->plan = planned->getPlan();
  FailureOr<ScheduledProgram> costed =
      scheduleProgram(program, *options, resize);
  resize(program);
  func::FuncOp math = getEntry(program);
  auto resized = diagram::NominalSizes::compute(math);
  if (failed(costed) || failed(resized))
    return failure();
  costed->unfused = diagram::UnfusedCost::compute(math, *resized, costed->gpu);
  return costed;
}

Outcome explain(const std::string &text, const Options &options,
                const Sizes &sizes, const Examples &examples) {
  return withProgram(text, [&](ModuleOp program) -> Outputs {
    FailureOr<ScheduledProgram> scheduled = scheduleAt(program, options, sizes);
    if (failed(scheduled))
      return failure();
    for (const auto &[name, values] : examples)
      if (failed(diagram::setExample(getEntry(*scheduled->module),
                                     scheduled->sizes, name, values)))
        return failure();
    Explanation explanation(std::move(*scheduled));
    return std::vector{printed([&](raw_ostream &os) { explanation.print(os); }),
                       printed([&](raw_ostream &os) {
                         os << llvm::json::Value(explanation.toJSON());
                       })};
  });
}

Outcome tune(const std::string &text, const Options &given,
             runtime::Device &device, size_t candidates) {
  return withProgram(text, [&](ModuleOp program) -> Outputs {
    FailureOr<CompileOptions> options = parseOptions(program, given);
    if (failed(options))
      return failure();
    std::string log;
    llvm::raw_string_ostream lines(log);
    FailureOr<ScheduledProgram> best = tuneProgram(
        program, *options, candidates,
        [&](const ScheduledProgram &scheduled, runtime::Bundle bundle) {
          return timeOnDevice(device, scheduled, std::move(bundle));
        },
        lines);
    if (failed(best))
      return failure();
    return std::vector{log, printed([&](raw_ostream &os) {
                         os << llvm::json::Value(
                             Explanation(std::move(*best)).toJSON());
                       })};
  });
}

Outcome draw(const std::string &text, const Options &given, bool schedule,
             bool open) {
  auto action = [&](ModuleOp program) -> Outputs {
    FailureOr<CompileOptions> options = parseOptions(program, given);
    if (failed(options))
      return failure();
    FailureOr<std::string> svg =
        drawProgram(program, {.schedule = schedule, .open = open}, *options);
    if (failed(svg))
      return failure();
    return std::vector{*svg};
  };
  return withProgram(text, action, Calls::Keep);
}

static FailureOr<diagram::Reversed>
reverseEntry(ModuleOp program, ArrayRef<unsigned> wrt, bool split) {
  FailureOr<Gpu> gpu = getGpu(program);
  if (failed(gpu) || failed(diagram::decomposeToReverse(program)))
    return failure();
  return diagram::reverse(getEntry(program), *gpu,
                          {llvm::to_vector(wrt), split});
}

static std::string printAsCallee(func::FuncOp function, const Twine &name) {
  function.setName(name.str());
  function.setPrivate();
  auto flags = OpPrintingFlags().enableDebugInfo().useLocalScope();
  return printed([&](raw_ostream &os) { function.print(os, flags); });
}

Outcome reverse(const std::string &text, const std::vector<unsigned> &wrt,
                const std::string &name) {
  return withProgram(text, [&](ModuleOp program) -> Outputs {
    FailureOr<diagram::Reversed> reversed =
        reverseEntry(program, wrt, /*split=*/false);
    if (failed(reversed))
      return failure();
    return std::vector{printAsCallee(reversed->backward, name)};
  });
}

static llvm::json::Value describeSize(AffineExpr size,
                                      const diagram::AxisSizes &sizes) {
  if (auto number = dyn_cast<AffineConstantExpr>(size))
    return number.getValue();
  if (auto symbol = dyn_cast<AffineSymbolExpr>(size)) {
    diagram::AxisSizes::Source source =
        sizes.getSources()[symbol.getPosition()];
    return llvm::json::Array{source.argument, source.dimension};
  }
  auto binary = cast<AffineBinaryOpExpr>(size);
  AffineExpr lhs = binary.getLHS(), rhs = binary.getRHS();
  AffineExprKind kind = size.getKind();
  if (kind == AffineExprKind::CeilDiv)
    lhs = lhs + rhs - 1;
  return llvm::json::Array{describeSize(lhs, sizes),
                           kind == AffineExprKind::Add   ? "+"
                           : kind == AffineExprKind::Mul ? "*"
                           : kind == AffineExprKind::Mod ? "mod"
                                                         : "floordiv",
                           describeSize(rhs, sizes)};
}

static llvm::json::Value describeSaved(diagram::ArrayType type,
                                       const diagram::AxisSizes &sizes) {
  llvm::json::Array axes;
  for (diagram::Axis axis : type.getAxes()) {
    llvm::json::Value size = describeSize(sizes.getSize(axis), sizes);
    axes.push_back(llvm::json::Object{{"name", axis.name.str()},
                                      {"dynamic", axis.isDynamic()},
                                      {"size", std::move(size)}});
  }
  return llvm::json::Object{
      {"type", printed([&](raw_ostream &os) { os << type.getElementType(); })},
      {"axes", std::move(axes)}};
}

/// No array library has a type for indices, so those are saved as i64.
static void saveIndicesAsIntegers(func::FuncOp forward, func::FuncOp backward) {
  Operation *exit = forward.front().getTerminator();
  diagram::ArrayBuilder writer(forward), reader(backward);
  writer.setInsertionPoint(exit);
  reader.setInsertionPointToStart(&backward.front());
  for (OpOperand &saved : exit->getOpOperands()) {
    if (!diagram::elementTypeOf(saved.get()).isIndex())
      continue;
    saved.set(writer.convert(saved.get(), writer.getI64Type()));
    Value argument = backward.getArgument(forward.getNumArguments() +
                                          saved.getOperandNumber());
    argument.setType(saved.get().getType());
    Value indices = reader.convert(argument, reader.getIndexType());
    argument.replaceAllUsesExcept(indices, indices.getDefiningOp());
  }
  for (func::FuncOp half : {forward, backward})
    half.setType(writer.getFunctionType(half.front().getArgumentTypes(),
                                        half.front().back().getOperandTypes()));
}

Outcome split(const std::string &text, const std::vector<unsigned> &wrt,
              const std::string &name) {
  return withProgram(text, [&](ModuleOp program) -> Outputs {
    unsigned numResults = getEntry(program).getNumResults();
    FailureOr<diagram::Reversed> halves =
        reverseEntry(program, wrt, /*split=*/true);
    if (failed(halves))
      return failure();
    func::FuncOp forward = halves->forward, backward = halves->backward;
    saveIndicesAsIntegers(forward, backward);
    auto sizes = diagram::AxisSizes::compute(forward);
    if (failed(sizes))
      return failure();
    llvm::json::Array saved, unread, unused;
    for (Type type : forward.getResultTypes().drop_front(numResults))
      saved.push_back(describeSaved(cast<diagram::ArrayType>(type), *sizes));
    for (unsigned number : llvm::seq(numResults))
      if (backward.getArgument(forward.getNumArguments() + number).use_empty())
        unread.push_back(number);
    for (unsigned number : llvm::seq(forward.getNumArguments()))
      if (backward.getArgument(number).use_empty())
        unused.push_back(number);
    llvm::json::Value between =
        llvm::json::Object{{"saved", std::move(saved)},
                           {"unread", std::move(unread)},
                           {"unused", std::move(unused)}};
    return std::vector{printAsCallee(forward, name + "_forward"),
                       printAsCallee(backward, name + "_backward"),
                       printed([&](raw_ostream &os) { os << between; })};
  });
}

} // namespace ncd::python
