//===- KernelBuilder.h - Names, scopes and calls ----------------*- C++ -*-===//

#ifndef NCD_LIB_SIMULATOR_PTX_KERNELBUILDER_H
#define NCD_LIB_SIMULATOR_PTX_KERNELBUILDER_H

#include "PTX/Program.h"

#include <map>
#include <span>
#include <unordered_map>

namespace ncd::sim {

/// An index into the kernel's values.
using ValueId = uint32_t;

/// What all kernels of a module can name.
struct ModuleScope {
  explicit ModuleScope(const SyntaxTree &tree);

  const SyntaxTree &tree;
  std::unordered_map<std::string_view, const Variable *> variables;
  std::unordered_map<std::string_view, const Function *> functions;
  /// Inlining could otherwise multiply a small module without bound.
  size_t statementsLeft = size_t(1) << 21;
};

/// Flattens a kernel and its callees into instructions.
class KernelBuilder {
public:
  /// A register, or the address of a variable in the space `in`.
  struct Symbol {
    Space in;
    ValueId id;
  };

  KernelBuilder(ModuleScope &module, Kernel &result)
      : module(module), result(result) {}
  void build(const Function &entry);

  // For the decoder.
  Kernel &getKernel() { return result; }
  const Target &getTarget() const { return module.tree.target; }
  const Value &getValue(ValueId id) const { return values[id]; }
  Symbol lookUp(std::string_view name);
  ValueId addRegister(unsigned bits);
  ValueId getPreset(Value::Kind kind, unsigned bits, uint64_t payload);
  /// The register that stands for the carry flag.
  ValueId getCarry();
  unsigned lookUpLabel(std::string_view name);
  /// Where `ret` goes; nothing in the kernel itself.
  std::optional<unsigned> getReturnLabel() const;
  void append(Instruction inst, std::span<const ValueId> operands,
              std::string kind);
  [[noreturn]] void fail(FaultKind kind, const std::string &cause) const;
  [[noreturn]] void fail(const std::string &cause) const {
    fail(FaultKind::InvalidPTX, cause);
  }

private:
  struct Names {
    std::unordered_map<std::string_view, Symbol> symbols;
    std::unordered_map<std::string_view, const Variable *> ranges;
    std::unordered_map<std::string_view, unsigned> labels;
  };
  /// One inlined call, or the kernel.
  struct Frame {
    const Function *func;
    unsigned returnLabel;
    std::deque<Names> scopes;
  };

  void buildScope(const Scope &body);
  void buildOperation(const Operation &op);
  void buildCall(const Operation &op);
  void bindArguments(const std::vector<Variable> &formals, const Operand *given,
                     Names &into);
  void declare(const Variable &var);
  Symbol placeShared(const Variable &var);
  Symbol placeLocal(const Variable &var);
  Symbol placeParameter(const Variable &var);
  std::optional<Symbol> lookUpIn(Names &in, std::string_view name);
  unsigned addLabel();

  ModuleScope &module;
  Kernel &result;
  std::vector<Value> values;
  std::map<std::tuple<Value::Kind, unsigned, uint64_t>, ValueId> presets;
  std::map<const Variable *, Symbol> sharedVariables;
  std::optional<ValueId> carry;
  std::vector<uint32_t> labelTargets;
  std::deque<Frame> frames;
  uint64_t localTop = 0;
  const Operation *current = nullptr;
  unsigned line = 0;
};

} // namespace ncd::sim

#endif // NCD_LIB_SIMULATOR_PTX_KERNELBUILDER_H
