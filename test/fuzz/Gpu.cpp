//===- Gpu.cpp - Fuzzes GPU descriptions and plans, and their use ---------===//

#include "Reader.h"
#include "ncd/Driver/Explain.h"

using namespace mlir;
using namespace ncd;

/// A product for tensor cores, with a reduction after it.
static constexpr StringLiteral kProgram = R"mlir(
!mk = !diagram.array<[m: 1024, k: 512], f16>
!kn = !diagram.array<[k: 512, n: 64], f16>
!mn = !diagram.array<[m: 1024, n: 64], f32>
!m = !diagram.array<[m: 1024], f32>
func.func @largest(%a: !mk, %b: !kn) -> !m {
  %c = diagram.contract %a, %b over [k] : !mk, !kn -> !mn
  %d = diagram.reduce max %c over [n] : !mn -> !m
  return %d : !m
})mlir";

static void schedule(const Gpu &gpu, const Plan &plan) {
  DialectRegistry registry;
  registry.insert<diagram::DiagramDialect, func::FuncDialect>();
  fuzz::Reader reader(registry, kProgram);
  OwningOpRef<ModuleOp> program = readProgram(reader.sources, reader.context);
  setGpu(*program, gpu);
  FailureOr<ScheduledProgram> scheduled =
      scheduleProgram(*program, {.plan = plan});
  bool accepted = reader.accepted(succeeded(scheduled));
  fuzz::require(accepted || !plan.kernels.empty(),
                "a valid GPU has a schedule: " + reader.errors);
  if (!accepted)
    return;
  Explanation explanation(std::move(*scheduled));
  explanation.print(llvm::nulls());
  llvm::json::Value report = explanation.toJSON();
  double seconds = report.getAsObject()->getNumber("seconds").value_or(0);
  fuzz::require(std::isfinite(seconds) && seconds > 0, "the time is a time");
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  if (auto gpu = llvm::expectedToOptional(Gpu::parse({data, size})))
    schedule(*gpu, {});
  if (auto plan = llvm::expectedToOptional(Plan::parse({data, size})))
    schedule(llvm::cantFail(Gpu::find("h100")), *plan);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t capacity, unsigned seed) {
  return fuzz::mutateTokensOrBytes(data, size, capacity, seed);
}
