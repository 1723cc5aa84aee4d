//===- SpecialRegisters.h - %tid and its kin --------------------*- C++ -*-===//

#ifndef NCD_LIB_SIMULATOR_MACHINE_SPECIALREGISTERS_H
#define NCD_LIB_SIMULATOR_MACHINE_SPECIALREGISTERS_H

#include <optional>
#include <string_view>

namespace ncd::sim {

struct Lanes;
class Warp;

std::optional<unsigned> findSpecialRegister(std::string_view name);
/// Whether the register differs between clusters.
bool dependsOnBlock(unsigned number);
void readSpecialRegister(unsigned number, const Warp &w, Lanes &into);

} // namespace ncd::sim

#endif // NCD_LIB_SIMULATOR_MACHINE_SPECIALREGISTERS_H
