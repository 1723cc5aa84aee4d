//===- Products.cpp - Instructions and warps for a product ----------------===//

#include "ncd/Mapping/Products.h"

#include "ncd/Hardware/Gpu.h"
#include "ncd/Mapping/Mapping.h"

#include "mlir/IR/BuiltinOps.h"

#include <numeric>

using namespace mlir;

namespace ncd {

/// The rows of a product that one warp's fragment covers.
static constexpr int64_t FragmentRows = 16;
/// The columns of the widest `wgmma`. Its sums cannot be spilled, and ptxas
/// wants this many registers beside them.
static constexpr int64_t WidestColumns = 256, BesideSums = 32;

bool allowsTf32(Operation *op) {
  auto module = op->getParentOfType<ModuleOp>();
  return module && module->hasAttr("ncd.tf32");
}

Launch Launch::getTypical(const Gpu &gpu, bool tf32) {
  return {&gpu.getArch(), gpu.sms, gpu.sharedBytesPerBlock, 8, 2, 1, 1, tf32};
}

double Placement::getFlopsPerClock(const Gpu &gpu) const {
  if (instruction)
    return gpu.getFlopsPerClock(*instruction);
  return 2 * (sums.isF64() ? gpu.f64OpsPerClock : gpu.aluOpsPerClock);
}

Roles::Roles(const Launch &launch, bool withProducer) {
  constexpr int64_t Schedulers = 4, Step = 8, FewestForProducer = 24;
  int64_t warps = launch.warps;
  producerWarps = !withProducer ? 0 : warps > WarpsPerGroup ? WarpsPerGroup : 1;
  threads = WarpSize * (warps + producerWarps);
  // A warp lives in one scheduler's share of the registers.
  int64_t most = launch.arch->registersPerBlock / WarpSize / Schedulers /
                 llvm::divideCeilSigned(
                     (warps + producerWarps) * launch.resident, Schedulers) /
                 Step * Step;
  registers = launchRegisters = std::min(launch.arch->registersPerThread, most);
  if (producerWarps != WarpsPerGroup)
    return;
  int64_t gain =
      (most - FewestForProducer) * WarpsPerGroup / warps / Step * Step;
  registers = warps % WarpsPerGroup != 0 || warps > 16 ? 0 : most + gain;
  producerRegisters = most - gain * warps / WarpsPerGroup;
}

int64_t Roles::getWidestInstruction() const {
  return std::clamp<int64_t>((launchRegisters - BesideSums) / 32 * 64, 64,
                             WidestColumns);
}

/// A warp reads its rows of one operand and its columns of the other, so the
/// squarest share reads least. Warps that would get a ragged share get none.
static int64_t findSquarestShare(const MatrixProduct &product, int64_t warps,
                                 int64_t most) {
  auto getCost = [&](int64_t alongM) {
    int64_t busy = warps / alongM;
    while (product.n / 8 % busy != 0)
      --busy;
    int64_t rows = product.m / alongM, columns = product.n / busy;
    return std::pair(rows * columns, rows + columns);
  };
  int64_t best = 1;
  for (int64_t alongM = 2; alongM <= most; ++alongM)
    if (most % alongM == 0 && getCost(alongM) <= getCost(best))
      best = alongM;
  return best;
}

static bool fitsWarpgroups(const MatrixProduct &product, const Launch &launch,
                           const Placement &placement) {
  int64_t alongN = launch.warps / placement.warpsAlongM;
  int64_t columns = product.n / alongN;
  int64_t sums = std::min(columns, WidestColumns) *
                 placement.sums.getIntOrFloatBitWidth() / 64;
  // Each warpgroup's columns must start a panel of the swizzle.
  int64_t panel = std::gcd<int64_t>(product.n, 64);
  return product.n % (placement.instruction->n * alongN) == 0 &&
         sums + BesideSums <= Roles(launch, false).registers &&
         (product.rhsAlongK ||
          placement.instruction->places == MatrixInstruction::RowsAlongK ||
          (panel >= 16 && columns % panel == 0));
}

static std::optional<Placement> tryInstruction(const MatrixProduct &product,
                                               const Launch &launch,
                                               Placement placement) {
  const MatrixInstruction &instruction = *placement.instruction;
  bool strict = instruction.places == MatrixInstruction::RowsAlongK;
  bool widened = placement.operands != product.operands;
  placement.unit = instruction.unit;
  placement.lhsRemade = widened || (strict && !product.lhsAlongK);
  placement.rhsRemade = widened || (strict && !product.rhsAlongK);
  // Floats are widened instead of transposed, which takes a store a byte.
  if (instruction.unit > product.given.unit ||
      !instruction.takes(placement.operands, placement.sums) ||
      (placement.operands.isF32() && !launch.tf32) ||
      product.m % instruction.m != 0 || product.n % instruction.n != 0 ||
      product.k % instruction.k != 0 || launch.warps % instruction.warps != 0 ||
      (strict && isa<FloatType>(product.operands) &&
       (placement.lhsRemade || placement.rhsRemade)))
    return std::nullopt;

  bool computed = !product.lhsLoaded || placement.lhsRemade;
  int64_t most = std::gcd(launch.warps, product.m / FragmentRows);
  int64_t given = product.given.warpsAlongM;
  bool idles = instruction.isAsynchronous() && given == launch.warps &&
               product.m < FragmentRows * given;
  placement.warpsAlongM = idles || (given > 0 && most % given == 0 &&
                                    given % instruction.warps == 0)
                              ? given
                          : instruction.warps > 1 || computed || product.chained
                              ? most
                              : findSquarestShare(product, launch.warps, most);
  placement.lhsInRegisters =
      (strict
           ? !placement.lhsRemade
           : instruction.places == MatrixInstruction::EitherOrderOrRegisters) &&
      product.given.lhsInRegisters && computed &&
      placement.warpsAlongM == launch.warps;
  if (instruction.warps > 1 && !fitsWarpgroups(product, launch, placement))
    return std::nullopt;
  return placement;
}

Placement placeProduct(const MatrixProduct &product, const Launch &launch) {
  MLIRContext *context = product.sums.getContext();
  Placement scalar;
  scalar.warpsAlongM = 1;
  scalar.operands = product.operands;
  scalar.sums = product.sums;
  // Of the narrow floats, only f16 has instructions that sum in it.
  if (isa<FloatType>(product.sums) &&
      product.sums.getIntOrFloatBitWidth() < 32 &&
      !(product.sums.isF16() && product.operands.isF16()))
    scalar.sums = Float32Type::get(context);

  Placement wish = scalar;
  for (bool widen : {false, true}) {
    if (widen && !product.operands.isFloat(8))
      break;
    if (widen)
      wish.operands = Float16Type::get(context);
    for (const MatrixInstruction &instruction : launch.arch->instructions) {
      wish.instruction = &instruction;
      if (std::optional<Placement> found =
              tryInstruction(product, launch, wish))
        return *found;
    }
  }
  return scalar;
}

int64_t countBusyWarps(const Outline::Product &product, const Launch &launch) {
  const Placement &placement = product.placement;
  return placement.isAsynchronous() &&
                 placement.warpsAlongM * FragmentRows > product.m
             ? product.m / FragmentRows
             : launch.warps;
}

void concentrateProducts(Outline &outline) {
  // Shared memory keeps up with a `wgmma` of this many columns. Below this
  // depth, the work on the result matters more, and all warps should share it.
  constexpr int64_t FedColumns = 64, LeastDepth = 256, BesideAllSums = 48;
  const Launch &launch = outline.launch;
  auto countRegisters = [](const MatrixProduct &product, int64_t warps) {
    return product.m * product.n / (WarpSize * warps);
  };
  auto placeAlone = [&](MatrixProduct product) {
    product.given.warpsAlongM = launch.warps;
    return placeProduct(product, launch);
  };
  for (const Outline::Product &first : outline.products) {
    int64_t busy = first.m / FragmentRows;
    if (!first.chained || first.given.warpsAlongM > 0 || busy >= launch.warps ||
        !placeAlone(first).isAsynchronous() || launch.warps % busy != 0 ||
        first.n / (launch.warps / busy) >= FedColumns)
      continue;
    // Results of one shape are likely to meet, and so need one layout.
    SmallVector<Outline::Product *> alike;
    int64_t depth = 0, registers = BesideAllSums, others = 0;
    for (Outline::Product &product : outline.products) {
      if (product.loop != first.loop)
        continue;
      bool joins = product.m == first.m && product.n == first.n;
      if (joins)
        alike.push_back(&product);
      depth += joins ? product.k : 0;
      others += joins ? 0 : 1;
      if (&product == &first || product.sum != Outline::Product::Continued)
        registers += countRegisters(product, joins ? busy : launch.warps);
    }
    if (depth < LeastDepth || others == 0 ||
        registers > Roles(launch, true).registers)
      continue;
    for (Outline::Product *product : alike)
      product->placement = placeAlone(*product);
  }
}

Placement placeLargeProduct(Type operands, Type sums, const Gpu &gpu,
                            bool tf32) {
  return placeProduct({operands, sums, 128, 128, 64},
                      Launch::getTypical(gpu, tf32));
}

} // namespace ncd
