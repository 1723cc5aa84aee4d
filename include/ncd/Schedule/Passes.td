//===- Passes.td - The passes that schedule a diagram ------*- tablegen -*-===//

#ifndef NCD_SCHEDULE_PASSES
#define NCD_SCHEDULE_PASSES

include "mlir/Pass/PassBase.td"

/// A pass that needs a GPU's description. It reads the one that the module
/// carries, unless its options name another, which the module carries from then
/// on.
class GpuPass<string name, list<Option> others = []>
    : Pass<name, "::mlir::ModuleOp"> {
  let options = !listconcat([
    Option<"target", "target", "std::string", "", "Such as sm_90a">,
    Option<"gpu", "gpu", "std::string", "",
           "A built-in GPU description, or a file">,
    Option<"sms", "sms", "int64_t", "0", "The number of SMs to plan for">
  ], others);
  let dependentDialects = ["::ncd::diagram::DiagramDialect"];
}

def RemarksOption : Option<"remarks", "remarks", "bool", "false",
                           "Say what was derived for each kernel">;

def DiagramSetGpuPass : GpuPass<"diagram-set-gpu"> {
  let summary = "Choose the GPU that a module is compiled for";
  let description = [{
    Sets the module's `ncd.gpu`, `ncd.target`, `ncd.sms` and `ncd.shared_bytes`.
  }];
}

def DiagramFusePass : GpuPass<"diagram-fuse", [RemarksOption]> {
  let summary = "Move math into kernels";
  let description = [{
    Decomposes calls, concatenations and scatters, and then cuts each function
    where a round trip through global memory is cheaper than staying on chip.
  }];
}

def DiagramTilePass : GpuPass<"diagram-tile", [RemarksOption]> {
  let summary = "Group each kernel's broadcast axes among blocks";
  let description = [{
    The size of a tiled axis's pieces is a new parameter, `g_<axis>`.
  }];
}

def DiagramStreamPass : GpuPass<"diagram-stream", [RemarksOption]> {
  let summary = "Turn each kernel's reductions into streams";
  let description = [{
    Derives the accumulators, and the bounds that masks allow. The size of a
    step is a new parameter, `s_<axis>`.
  }];
}

def DiagramSearchPass : GpuPass<"diagram-search", [RemarksOption,
    ListOption<"pins", "pin", "std::string",
               "Values to keep, each as [kernel:]name=value">,
    Option<"schedule", "schedule", "std::string", "\"\"",
           "A file with a plan, whose choices are kept">]> {
  let summary = "Bind each kernel's parameters, by predicted time";
  let description = [{
    Tiles and streams a kernel that has no group. Then chooses its sizes,
    `warps`, `stages`, `splits` and `cluster`, keeping those that have a value,
    and splits it if that wins, with 1 or 2 `launches`.
  }];
}

def DiagramCostPass : GpuPass<"diagram-cost"> {
  let summary = "Report each kernel's cost, in remarks";
  let description = [{
    A kernel with a group gets formulas for its transfers, memory and FLOPs; one
    whose sizes are bound also gets numbers, its configuration and its time.
  }];
}

#endif // NCD_SCHEDULE_PASSES
