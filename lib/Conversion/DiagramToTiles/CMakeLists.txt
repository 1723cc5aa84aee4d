ncd_add_library(NCDDiagramToTiles
  Loops.cpp
  Merges.cpp
  Scans.cpp
  Subloops.cpp
  TileMath.cpp
  Transfers.cpp
  LINK NCDDiagramAnalysis NCDMapping
)
