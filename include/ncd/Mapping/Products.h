//===- Products.h - Placing a kernel's products together --------*- C++ -*-===//

#ifndef NCD_MAPPING_PRODUCTS_H
#define NCD_MAPPING_PRODUCTS_H

#include "ncd/Mapping/Outline.h"

namespace ncd {

/// The warps that issue a product. If `warpsAlongM` of them would reach past
/// its rows, the last warpgroups have none.
int64_t countBusyWarps(const Outline::Product &product, const Launch &launch);

/// Warpgroups that divide a product's columns each read all of its left
/// operand. Where that takes longer than multiplying, and a step's other
/// products give them all work, leaves the product to the first warpgroups.
void concentrateProducts(Outline &outline);

} // namespace ncd

#endif // NCD_MAPPING_PRODUCTS_H
