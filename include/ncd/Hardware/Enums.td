//===- Enums.td - The parts of an SM, by name --------------*- tablegen -*-===//

include "mlir/IR/EnumAttr.td"

def Unit : I32Enum<"Unit", "the instructions of a contraction", [
    I32EnumCase<"Fma", 0, "fma">, I32EnumCase<"Mma", 1, "mma">,
    I32EnumCase<"Wgmma", 2, "wgmma">]> {
  let cppNamespace = "::ncd";
}

def Engine : I32Enum<"Engine", "what moves the bytes of a copy", [
    I32EnumCase<"Threads", 0, "threads">, I32EnumCase<"Async", 1, "async">,
    I32EnumCase<"Gather", 2, "gather">, I32EnumCase<"Tma", 3, "tma">]> {
  let cppNamespace = "::ncd";
}
