//===- Passes.td - Reverse-mode differentiation ------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def DiagramReverse : Pass<"diagram-reverse", "::mlir::ModuleOp"> {
  let summary = "Replace a function by its vector-Jacobian product";
  let description = [{
    The new function takes the arguments, then a cotangent for each float result,
    and gives a gradient for each float argument. Linalg is imported first.

    With `split`, `@f_forward` gives the results and then the arrays that are
    cheaper to store than to recompute, and `@f_backward` takes the arguments,
    everything that `@f_forward` gives, and the cotangents. The costs are those
    of the GPU that the module carries.
  }];
  let options = [
    ListOption<"wrt", "wrt", "unsigned",
               "The arguments that get a gradient; by default every float one">,
    Option<"split", "split", "bool", "false",
           "Make a forward and a backward function">,
    Option<"keep", "keep", "std::string", "",
           "Split, and keep only the 'forward' or the 'backward' function">
  ];
  let dependentDialects = ["::ncd::diagram::DiagramDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::tensor::TensorDialect"];
}
