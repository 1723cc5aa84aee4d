//===- Passes.cpp - The passes that schedule a diagram --------------------===//

#include "ncd/Schedule/Passes.h"

#include "Pinner.h"
#include "ncd/Dialect/Diagram/Analysis/Derivation.h"
#include "ncd/Dialect/Diagram/Build/ArrayBuilder.h"
#include "ncd/Dialect/Diagram/Transforms/Decompose.h"
#include "ncd/Schedule/Report.h"
#include "ncd/Schedule/Schedule.h"

using namespace mlir;
using namespace ncd::diagram;

namespace ncd {

#define GEN_PASS_DEF_DIAGRAMCOSTPASS
#define GEN_PASS_DEF_DIAGRAMFUSEPASS
#define GEN_PASS_DEF_DIAGRAMSEARCHPASS
#define GEN_PASS_DEF_DIAGRAMSETGPUPASS
#define GEN_PASS_DEF_DIAGRAMSTREAMPASS
#define GEN_PASS_DEF_DIAGRAMTILEPASS
#include "ncd/Schedule/Passes.inc"

static void remark(KernelOp kernel, ArrayRef<std::string> lines) {
  for (const std::string &line : lines)
    emitRemark(kernel.getLoc(), kernel.getName() + ": " + line);
}

static void remarkOnDerivations(func::FuncOp function) {
  for (KernelOp kernel : function.getOps<KernelOp>())
    remark(kernel, getDerivation(kernel));
}

namespace {

/// Settles the GPU, and runs on each function.
template <typename Base>
struct GpuPass : Base {
  using Base::Base;

  virtual LogicalResult prepare() { return success(); }
  virtual LogicalResult finish() { return success(); }
  virtual LogicalResult runOnFunction(func::FuncOp function,
                                      const Gpu &gpu) = 0;

  void runOnOperation() override {
    ModuleOp module = this->getOperation();
    FailureOr<Gpu> gpu = getGpu(module, {this->target, this->gpu, this->sms});
    if (failed(gpu) || failed(prepare()))
      return this->signalPassFailure();
    setGpu(module, *gpu);
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal() &&
          (function.isPublic() || isDiagram(function)) &&
          failed(runOnFunction(function, *gpu)))
        return this->signalPassFailure();
    if (failed(finish()))
      this->signalPassFailure();
  }
};

/// Applies a transform to each kernel.
template <typename Base,
          LogicalResult (*transform)(KernelOp, AxisSizes &, const Budget &)>
struct KernelPass : GpuPass<Base> {
  using GpuPass<Base>::GpuPass;

  LogicalResult runOnFunction(func::FuncOp function, const Gpu &gpu) override {
    FailureOr<AxisSizes> sizes = AxisSizes::compute(function);
    if (failed(sizes))
      return failure();
    for (KernelOp kernel : llvm::to_vector(function.getOps<KernelOp>()))
      if (failed(transform(kernel, *sizes, Budget(gpu, function))))
        return failure();
    if (this->remarks)
      remarkOnDerivations(function);
    return success();
  }
};

struct DiagramTilePass
    : KernelPass<impl::DiagramTilePassBase<DiagramTilePass>, tileKernel> {
  using KernelPass::KernelPass;
};

struct DiagramStreamPass
    : KernelPass<impl::DiagramStreamPassBase<DiagramStreamPass>, streamKernel> {
  using KernelPass::KernelPass;
};

struct DiagramSetGpuPass
    : GpuPass<impl::DiagramSetGpuPassBase<DiagramSetGpuPass>> {
  using GpuPass::GpuPass;

  LogicalResult runOnFunction(func::FuncOp, const Gpu &) override {
    return success();
  }
};

struct DiagramFusePass : GpuPass<impl::DiagramFusePassBase<DiagramFusePass>> {
  using GpuPass::GpuPass;

  LogicalResult prepare() override { return decomposeDiagram(getOperation()); }

  LogicalResult runOnFunction(func::FuncOp function, const Gpu &gpu) override {
    if (failed(cutIntoKernels(function, gpu)))
      return failure();
    if (remarks)
      remarkOnDerivations(function);
    return success();
  }
};

struct DiagramSearchPass
    : GpuPass<impl::DiagramSearchPassBase<DiagramSearchPass>> {
  using GpuPass::GpuPass;

  LogicalResult prepare() override {
    Location loc = getOperation().getLoc();
    std::vector<Pin> parsed;
    for (const std::string &spelling : pins)
      if (llvm::Error error =
              Pin::parse(spelling).moveInto(parsed.emplace_back()))
        return emitError(loc, toString(std::move(error)));
    Plan plan;
    if (!schedule.empty())
      if (llvm::Error error = Plan::read(schedule).moveInto(plan))
        return emitError(loc, toString(std::move(error)));
    pinner = Pinner(std::move(parsed), std::move(plan));
    return success();
  }

  LogicalResult finish() override {
    return pinner.checkUsed(getOperation().getLoc());
  }

  LogicalResult runOnFunction(func::FuncOp function, const Gpu &gpu) override {
    Searcher searcher(gpu);
    FailureOr<std::vector<Choice>> choices =
        bindKernels(function, gpu, pinner, searcher);
    if (succeeded(choices) && remarks)
      for (const Choice &choice : *choices)
        remark(choice.kernel, describeSearch(choice.search).lines);
    return choices;
  }

  /// A pin or a plan is for the whole module, and need only suit one function.
  Pinner pinner;
};

struct DiagramCostPass : GpuPass<impl::DiagramCostPassBase<DiagramCostPass>> {
  using GpuPass::GpuPass;

  LogicalResult runOnFunction(func::FuncOp function, const Gpu &gpu) override {
    CostAnalysis analysis(function);
    if (!analysis.isValid())
      return failure();
    if (analysis.getKernels().empty())
      emitRemark(function.getLoc(), "no kernel has a group to cost; run "
                                    "--diagram-fuse and --diagram-tile first");
    for (const KernelCost &cost : analysis.getKernels())
      for (const Section &section : describeCost(cost, gpu))
        remark(cost.model.kernel, section.lines);
    return success();
  }
};

} // namespace
} // namespace ncd
