//===- Program.cpp - PTX decoded for execution ----------------------------===//

#include "PTX/KernelBuilder.h"

#include <set>

namespace ncd::sim {

Program::Program(std::string_view ptx) : source(ptx), tree(parsePTX(source)) {
  ModuleScope names(tree);
  std::set<std::string_view> defined;
  for (const Function &func : tree.functions) {
    if (func.body && !defined.insert(func.name).second)
      throw Fault(FaultKind::InvalidPTX, concat(func.name, " is defined twice"),
                  {.line = func.line});
    if (func.isKernel)
      KernelBuilder(names, kernels.emplace_back()).build(func);
  }
}

const Kernel &Program::getKernel(std::string_view name) const {
  for (const Kernel &k : kernels)
    if (k.name == name)
      return k;
  throw Fault(FaultKind::InvalidArgument,
              concat("the module has no kernel named '", name, "'"));
}

std::string abbreviate(const Operation &op) {
  constexpr size_t limit = 160;
  std::string text;
  for (char c : op.text) {
    if (text.size() == limit)
      return text + "...";
    if (c > ' ')
      text += c;
    else if (!text.ends_with(' '))
      text += ' ';
  }
  return text;
}

FaultSite Kernel::getSite(uint32_t pc) const {
  const Operation *op = sources[pc].source;
  return {.kernel = name, .line = op->line, .instruction = abbreviate(*op)};
}

std::string Kernel::describe(uint32_t pc) const {
  const Operation *op = sources[pc].source;
  return concat("the ", op->opcode, " of line ", op->line);
}

uint64_t getLiteralBits(const Operand &literal, Type as) {
  if (as == Type::Pred)
    return literal.value ? allLanes : 0;
  // A decimal literal is an f64, whatever it is used as.
  if (literal.is == Operand::Float64 && getBits(as) == 32)
    as = Type::F32;
  bool converts = (as == Type::F32 && literal.is != Operand::Float32) ||
                  (as == Type::F64 && literal.is != Operand::Float64);
  if (!converts)
    return literal.value & lowBits(getBits(as));
  double number = double(int64_t(literal.value));
  if (literal.is == Operand::Float32)
    number = std::bit_cast<float>(uint32_t(literal.value));
  if (literal.is == Operand::Float64)
    number = std::bit_cast<double>(literal.value);
  return as == Type::F32 ? std::bit_cast<uint32_t>(float(number))
                         : std::bit_cast<uint64_t>(number);
}

} // namespace ncd::sim
