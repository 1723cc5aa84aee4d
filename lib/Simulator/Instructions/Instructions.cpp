//===- Instructions.cpp - The mnemonics that the simulator knows ----------===//

#include "Instructions/Instructions.h"

namespace ncd::sim {

DecodeFn findDecoder(std::string_view name) {
  static const auto table = [] {
    std::unordered_map<std::string_view, DecodeFn> all;
    for (Mnemonics family :
         {getIntegerMnemonics(), getBitMnemonics(), getFloatMnemonics(),
          getCompareMnemonics(), getConvertMnemonics(), getWarpMnemonics(),
          getControlMnemonics(), getMemoryMnemonics(), getAtomicMnemonics(),
          getBarrierMnemonics(), getCopyMnemonics(), getMatrixMnemonics(),
          getWarpgroupMnemonics()})
      for (const Mnemonic &entry : family)
        all[entry.name] = entry.decode;
    return all;
  }();
  auto found = table.find(name);
  return found == table.end() ? nullptr : found->second;
}

void nameKinds(std::string_view pattern, unsigned variant,
               std::set<std::string> &into) {
  constexpr const char *swizzles[] = {"no-swizzle", "swizzle-32", "swizzle-64",
                                      "swizzle-128"};
  std::string name;
  for (char c : pattern) {
    if (c == '\n')
      into.insert(std::exchange(name, {}));
    else if (c == '%')
      name += swizzles[std::exchange(variant, variant >> 2) & 3];
    else
      name += c;
  }
  into.insert(name);
}

} // namespace ncd::sim
