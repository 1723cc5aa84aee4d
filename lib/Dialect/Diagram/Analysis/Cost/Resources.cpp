//===- Resources.cpp - What a block needs of an SM ------------------------===//

#include "ncd/Dialect/Diagram/Analysis/Cost/Resources.h"

#include "Merges.h"
#include "Scans.h"

#include "ncd/Mapping/Products.h"

using namespace mlir;

namespace ncd::diagram {
namespace {

constexpr unsigned none = KernelModel::none;

/// The registers that a thread needs beside its arrays, as seen from ptxas: for
/// addresses and operands in passing, and the least that it needs beside its
/// matrices, into which a few vectors fit.
struct Overhead {
  int64_t beside, besideMatrices;
};
constexpr Overhead warpgroupOverhead{24, 36}, warpOverhead{58, 76},
    thinWarpOverhead{48, 60}, scalarOverhead{20, 20};

struct Allocator {
  const KernelModel &model;
  const Binding &binding;
  const KernelMapping &mapping;
  Resources &result;
  /// The change in what is held, at each position.
  std::vector<double> registerSteps, matrixSteps;

  double getRegisters(const KernelModel::Variable &variable) const;
  void holdRegisters(unsigned variable, unsigned born, unsigned dies);
  void holdArrays();
  int64_t getAddressRegisters() const;
  Overhead getOverhead() const;
  void countRegisters();
  int64_t getSpentRegisters() const;
  void setResidency(const Gpu &gpu);
};

} // namespace

double Allocator::getRegisters(const KernelModel::Variable &variable) const {
  double elements = model.getElements(variable, binding);
  double threads = variable.dims.size() == 1
                       ? double(mapping.spread[variable.dims.front()])
                       : double(WarpSize * binding.warps);
  // Fewer warps hold more of a product's result each.
  for (auto [product, outlined] :
       llvm::zip(model.products, mapping.outline.products))
    if (variable.dims == model.variables[product.result].dims)
      threads =
          double(WarpSize * countBusyWarps(outlined, mapping.outline.launch));
  // Two 16-bit values share a register; narrower ones are widened to that.
  return std::ceil(std::ceil(elements / threads) *
                   double(std::max<int64_t>(variable.elementBytes, 2)) / 4);
}

void Allocator::holdRegisters(unsigned variable, unsigned born, unsigned dies) {
  if (born >= dies)
    return;
  double registers = getRegisters(model.variables[variable]);
  // Along rows, reads of a vector from shared memory interleave with its uses.
  // Beside a product's fragments, they are in the overhead.
  if (const KernelModel::Dims &dims = model.variables[variable].dims;
      dims.size() == 1 && llvm::is_contained(mapping.bufferVariables, variable))
    registers *= model.products.empty() ? 0.5
                 : model.getStream(model.variables[variable].scope) != none ? 0
                                                                            : 1;
  result.variables[variable] = registers;
  registerSteps[born] += registers;
  registerSteps[dies] -= registers;
  if (model.variables[variable].dims.size() == 2) {
    matrixSteps[born] += registers;
    matrixSteps[dies] -= registers;
  }
}

void Allocator::holdArrays() {
  std::vector<bool> inPlace(model.variables.size());
  for (auto [index, product] : llvm::enumerate(model.products)) {
    const Placement &placement = mapping.getPlacement(index);
    const KernelModel::Variable &lhs = model.variables[product.lhs];
    unsigned at = model.variables[product.result].born;
    if (placement.lhsRemade)
      holdRegisters(product.lhs, at, at + 1);
    else if (placement.lhsInRegisters)
      holdRegisters(product.lhs, std::max(lhs.born, lhs.dies), at + 1);
    if (placement.rhsRemade)
      holdRegisters(product.rhs, at, at + 1);
    inPlace[product.result] = product.accumulates && !placement.isPromoted();
  }
  for (unsigned index = 0; index < model.variables.size(); ++index)
    if (const KernelModel::Variable &variable = model.variables[index];
        variable.level == Level::Registers && !variable.free && !inPlace[index])
      holdRegisters(index, variable.born, variable.dies);
  // Until its second sweep, a scan holds its operands too.
  for (const KernelModel::Work &work : model.work)
    if (auto scan = ScanShare::get(model, work, binding, mapping)) {
      registerSteps[work.position - 1] += scan->countRegisters();
      registerSteps[work.position] -= scan->countRegisters();
    }
}

static int64_t getPeak(ArrayRef<double> steps) {
  double held = 0, peak = 0;
  for (double step : steps)
    peak = std::max(peak, held += step);
  return int64_t(std::min(peak, 1e15));
}

/// In a stream, a load whose rows or elements are not a fixed step apart keeps
/// an address or a guard for each access, beyond the few in the overhead.
int64_t Allocator::getAddressRegisters() const {
  constexpr double allowed = 16;
  double accesses = 0;
  for (auto [index, transfer] : llvm::enumerate(model.transfers)) {
    const KernelModel::Variable &variable = model.variables[transfer.variable];
    if (!transfer.box && variable.level == Level::Shared &&
        mapping.getTransfer(index).engine < Engine::Gather &&
        model.getStream(transfer.scope) != none)
      accesses += model.getElements(variable.dims, binding) *
                  double(variable.elementBytes) /
                  double(transfer.alignment * WarpSize * binding.warps);
  }
  return int64_t(std::clamp(1.25 * (accesses - allowed), 0.0, 1e9));
}

Overhead Allocator::getOverhead() const {
  Unit least = Unit::Wgmma;
  for (const Outline::Product &product : mapping.outline.products)
    least = std::min(least, product.placement.unit);
  if (least == Unit::Wgmma)
    return model.products.empty() ? scalarOverhead : warpgroupOverhead;
  // A warp with only 16 rows has fewer operand fragments in passing.
  const Outline::Product &first = mapping.outline.products.front();
  return least == Unit::Mma && first.m <= 16 * first.placement.warpsAlongM
             ? thinWarpOverhead
             : warpOverhead;
}

void Allocator::countRegisters() {
  Overhead overhead = getOverhead();
  result.arrayRegisters = getPeak(registerSteps);
  result.registers = std::max(result.arrayRegisters + overhead.beside,
                              getPeak(matrixSteps) + overhead.besideMatrices) +
                     getAddressRegisters();
  // A delayed product holds its operand through the next step.
  for (auto [index, product] : llvm::enumerate(model.products))
    if (mapping.isOverlapped(index) &&
        mapping.getPlacement(index).lhsInRegisters &&
        (index + 1 == model.products.size() ||
         model.products[index + 1].scope != product.scope)) {
      result.registers += int64_t(getRegisters(model.variables[product.lhs]));
      result.overlapped = true;
    }
  if (binding.mergesInLaunch()) {
    PartBatches batches = getPartBatches(model, binding);
    result.registers =
        std::max(result.registers, (batches.size + 1) * batches.registers +
                                       warpgroupOverhead.beside);
  }
}

/// Outside a loop, ptxas spends spare registers on interleaving a thread's
/// exponentials and the like, once there are more than a few. Anywhere, it
/// spends them on interleaving the shuffles of a scan's runs.
int64_t Allocator::getSpentRegisters() const {
  constexpr double few = 8;
  double functions = 0;
  for (const KernelModel::Work &work : model.work)
    if (model.getStream(work.scope) == none)
      functions += work.special * model.getElements(work.dims, binding) /
                   double(WarpSize * binding.warps);
  double spent = std::max(0.0, 2 * (functions - few));
  for (const KernelModel::Work &work : model.work)
    if (auto scan = ScanShare::get(model, work, binding, mapping))
      spent = std::max(spent, 4 * scan->words * scan->runs);
  return int64_t(std::min(spent, 1e9));
}

void Allocator::setResidency(const Gpu &gpu) {
  result.launchRegisters = mapping.roles.launchRegisters;
  if (mapping.roles.producerWarps == WarpsPerGroup)
    return;
  // The driver keeps 1 KiB of shared memory for each block.
  constexpr int64_t reservedBytes = 1024, registerUnit = 8;
  int64_t warps = mapping.threads / WarpSize;
  result.launchRegisters =
      std::min(result.launchRegisters, result.registers + getSpentRegisters());
  auto registers = int64_t(llvm::alignTo(result.launchRegisters, registerUnit));
  int64_t room = gpu.registersPerSm / WarpSize / 4 / registers * 4;
  result.residentBlocks = std::max<int64_t>(
      1,
      std::min({gpu.blocksPerSm, gpu.warpsPerSm / warps, room / warps,
                gpu.sharedBytesPerSm / (mapping.sharedBytes + reservedBytes)}));
}

Resources::Resources(const KernelModel &model, const Binding &binding,
                     KernelMapping chosen, const Gpu &gpu)
    : mapping(std::move(chosen)), variables(model.variables.size()) {
  std::vector<double> steps(model.scopes.front().end + 2);
  Allocator allocator{model, binding, mapping, *this, steps, steps};
  allocator.holdArrays();
  allocator.countRegisters();
  allocator.setResidency(gpu);
}

} // namespace ncd::diagram
