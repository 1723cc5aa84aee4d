ncd_add_library(NCDTile
  IR/Combiner.cpp
  IR/Layout.cpp
  IR/TileDialect.cpp
  IR/TileOps.cpp
  LINK NCDMapping
)

ncd_add_library(NCDTileAnalysis
  Analysis/Accesses.cpp
  Analysis/HostValues.cpp
  Analysis/Intervals.cpp
  Analysis/SharedMemory.cpp
  Analysis/TensorMaps.cpp
  LINK NCDSupport NCDTile
)

ncd_add_library(NCDTileTransforms
  Transforms/AllocateShared.cpp
  Transforms/AssignLayouts.cpp
  Transforms/ChooseUnits.cpp
  Transforms/ExpandConversions.cpp
  Transforms/Gathering.cpp
  Transforms/GuardAlignment.cpp
  Transforms/HandOver.cpp
  Transforms/HoistReductions.cpp
  Transforms/Map.cpp
  Transforms/Outline.cpp
  Transforms/OverlapContractions.cpp
  Transforms/PackedLoads.cpp
  Transforms/PipelineCopies.cpp
  Transforms/PlaceBarriers.cpp
  Transforms/Plan.cpp
  Transforms/PlanTransfers.cpp
  Transforms/Repeats.cpp
  Transforms/ScheduleBlocks.cpp
  Transforms/SkipRescales.cpp
  Transforms/SpecializeWarps.cpp
  Transforms/SpeculateReferences.cpp
  Transforms/Utils.cpp
  LINK NCDTileAnalysis
)
