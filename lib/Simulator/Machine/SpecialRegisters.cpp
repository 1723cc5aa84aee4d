//===- SpecialRegisters.cpp - %tid and its kin ----------------------------===//

#include "Machine/SpecialRegisters.h"

#include "Machine/Cluster.h"

namespace ncd::sim {
namespace {

// clang-format off
enum Register {
  Ctaid, Clusterid, Tid, Ntid, Nctaid, Nclusterid, ClusterCtaid, ClusterNctaid,
  FirstScalar, ClusterCtarank = FirstScalar, ClusterNctarank, Laneid, Warpid,
  LanemaskEq, LanemaskLt, LanemaskLe, LanemaskGt, LanemaskGe, DynamicSmemSize,
  WarpSz,
};
constexpr std::string_view names[] = {
  "%ctaid", "%clusterid", "%tid", "%ntid", "%nctaid", "%nclusterid",
  "%cluster_ctaid", "%cluster_nctaid",
  "%cluster_ctarank", "%cluster_nctarank", "%laneid", "%warpid",
  "%lanemask_eq", "%lanemask_lt", "%lanemask_le", "%lanemask_gt",
  "%lanemask_ge", "%dynamic_smem_size", "WARP_SZ",
};
// clang-format on

} // namespace

/// A register's number is three times its `Register`, plus its axis.
std::optional<unsigned> findSpecialRegister(std::string_view name) {
  constexpr std::string_view axes[] = {".x", ".y", ".z"};
  for (unsigned r = 0; r < std::size(names); ++r) {
    if (!name.starts_with(names[r]))
      continue;
    std::string_view suffix = name.substr(names[r].size());
    for (unsigned axis = 0; axis < 3; ++axis)
      if (suffix == (r < FirstScalar ? axes[axis] : ""))
        return 3 * r + axis;
  }
  return std::nullopt;
}

bool dependsOnBlock(unsigned number) { return number / 3 <= Clusterid; }

static uint32_t read(unsigned number, const Warp &w, unsigned lane) {
  const LaunchPlan &plan = w.home.plan;
  auto of = [axis = number % 3](const Dim3 &d) {
    return axis == 0 ? d.x : axis == 1 ? d.y : d.z;
  };
  switch (Register(number / 3)) {
  case Ctaid:
    return of(w.parent.index);
  case Clusterid:
    return of(w.parent.index) / of(plan.cluster);
  case Tid:
    return of(w.getThread(lane));
  case Ntid:
    return of(plan.block);
  case Nctaid:
    return of(plan.grid);
  case Nclusterid:
    return of(plan.getClusterGrid());
  case ClusterCtaid:
    return of(delinearize(w.parent.rank, plan.cluster));
  case ClusterNctaid:
    return of(plan.cluster);
  case ClusterCtarank:
    return w.parent.rank;
  case ClusterNctarank:
    return plan.cluster.count();
  case Laneid:
    return lane;
  case Warpid:
    return w.index;
  case LanemaskEq:
    return Mask(1) << lane;
  case LanemaskLt:
    return lowBits(lane);
  case LanemaskLe:
    return lowBits(lane + 1);
  case LanemaskGt:
    return ~lowBits(lane + 1);
  case LanemaskGe:
    return ~lowBits(lane);
  case DynamicSmemSize:
    return plan.sharedEnd - plan.dynamicSharedStart;
  case WarpSz:
    break;
  }
  return warpSize;
}

void readSpecialRegister(unsigned number, const Warp &w, Lanes &into) {
  if (dependsOnBlock(number)) {
    std::fill_n(into.word, warpSize, read(number, w, 0));
    return;
  }
  for (unsigned lane = 0; lane < warpSize; ++lane)
    into.word[lane] = read(number, w, lane);
}

} // namespace ncd::sim
