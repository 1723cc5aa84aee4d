//===- HandOver.h - Room for a scalar that a producer is told ---*- C++ -*-===//

#ifndef NCD_INCLUDE_NCD_MAPPING_HANDOVER_H
#define NCD_INCLUDE_NCD_MAPPING_HANDOVER_H

#include "ncd/Mapping/Outline.h"

namespace ncd {

/// The slot and its mbarriers, which are taken for the whole of a kernel.
inline Outline::Buffer outlineHandOver() {
  return {{}, Outline::Buffer::Scratch, 256, 128, {0, INT64_MAX}};
}

} // namespace ncd

#endif // NCD_INCLUDE_NCD_MAPPING_HANDOVER_H
